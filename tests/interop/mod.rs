//! Tests against real programs. They are ignored unless `tests/interop/run` starts them.

mod browser;
mod chromium;
mod clock;
mod cronsim;
mod dingtalk;
mod editors;
#[cfg(feature = "email")]
mod email;
mod feishu;
mod full_disk;
mod home_assistant;
mod llama_server;
#[cfg(feature = "matrix")]
mod matrix;
mod mattermost;
mod mcp_servers;
mod openai;
mod qq;
mod sms;
mod ssh;
mod toolchains;
mod voice;

/// What the script says about a program that it started.
fn from_script(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; use tests/interop/run"))
}
