//! Everything a test needs to chat with the real binary.

mod browser;
mod chat;
mod daemon;
mod desk;
pub mod dingtalk;
pub mod discord;
#[cfg(feature = "email")]
pub mod email;
pub mod feishu;
mod home;
pub mod home_assistant;
mod hook_port;
mod long_command;
pub mod matrix;
pub mod mattermost;
pub mod model;
mod net;
mod platform;
mod pty;
pub mod qq;
mod rpc;
pub mod signal;
pub mod slack;
pub mod slow_servers;
pub mod sms;
pub mod telegram;
mod wait;
pub mod whatsapp;

use std::sync::Arc;

use serde_json::{Value, json};

pub use browser::Browser;
pub use chat::{ADA, BOB, EVE, Person, Post, User};
pub use daemon::{Daemon, Output};
pub use dingtalk::DingTalk;
pub use discord::Discord;
#[cfg(feature = "email")]
pub use email::Email;
pub use feishu::Feishu;
pub use home::Home;
pub use home_assistant::HomeAssistant;
pub use long_command::LongCommand;
pub use matrix::Matrix;
pub use mattermost::Mattermost;
pub use model::{Model, Reply, Request};
pub use net::{ClosedPort, serve};
pub use platform::{Facts, Platform};
pub use pty::Terminal;
pub use qq::Qq;
pub use rpc::Rpc;
pub use signal::SignalCli;
pub use slack::Slack;
pub use sms::Sms;
pub use telegram::{Fault, Telegram};
pub use wait::{DEADLINE, at_length, eventually, in_time};
pub use whatsapp::WhatsApp;

/// One installation with its surroundings. Ada is the owner, Bob a member and Eve a stranger.
///
/// Dropping it kills the gateway, and fails the test if a fake had to refuse a malformed request.
pub struct World {
    pub daemon: Daemon,
    pub home: Home,
    pub telegram: Telegram,
    pub model: Model,
    /// Telegram, and those that have joined.
    platforms: Vec<Arc<dyn Platform>>,
}

impl World {
    pub async fn start() -> Self {
        Self::start_with(json!({})).await
    }

    /// `settings` maps dotted keys of `config.yaml` to values.
    pub async fn start_with(settings: Value) -> Self {
        let mut world = Self::stopped().await;
        for (key, value) in settings.as_object().unwrap() {
            world.home.set(key, value.clone());
        }
        world.daemon.start().await;
        world
    }

    /// Configured, but the gateway has never run.
    pub async fn stopped() -> Self {
        let (telegram, model, home) = (Telegram::start().await, Model::start().await, Home::new());
        home.set("model.provider", "custom");
        home.set("model.default", model::NAME);
        home.set("model.base_url", model.base_url());
        home.set("model.api_key", model::KEY);
        // Only its own tests wait for a provider to come back.
        home.set("agent.outage_wait_seconds", 0);
        home.set("platforms.telegram.extra.base_url", telegram.base_url());
        home.set("platforms.telegram.extra.base_file_url", telegram.base_file_url());
        home.set("platforms.telegram.extra.poll_timeout", 1);
        home.set("dashboard.port", 0);
        // A review runs in the background, and would take a reply that was scripted for a turn.
        home.set("memory.flush_min_turns", 0);
        // Previews depend on the clock, so only their own tests have them.
        home.set("streaming.enabled", false);
        home.set("display.tool_progress", "off");
        home.set_env("TELEGRAM_BOT_TOKEN", telegram::TOKEN);
        home.set_env("TELEGRAM_ALLOWED_USERS", &format!("{},{}", ADA.id, BOB.id));
        let daemon = Daemon::new(home.path(""), telegram.clone());
        Self { daemon, home, model, platforms: vec![Arc::new(telegram.clone())], telegram }
    }

    /// Starts the gateway, and waits until it listens on every platform.
    pub async fn connect(&mut self) {
        let before: Vec<usize> = self.platforms.iter().map(|platform| platform.connections()).collect();
        self.daemon.start().await;
        for (platform, before) in self.platforms.iter().zip(before) {
            platform.connects_after(before).await;
        }
    }

    /// Runs `petasos` on this home, to its end.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        self.daemon.run(arguments).await
    }

    /// What `status --json` says.
    pub async fn status(&self) -> Value {
        serde_json::from_str(&self.cli(&["status", "--json"]).await.success()).unwrap()
    }

    /// Every stored session, as `sessions export` writes it.
    pub async fn sessions(&self) -> Vec<Value> {
        let export = self.cli(&["sessions", "export", "-"]).await.success();
        export.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Why each finished turn ended, session by session.
    pub async fn exit_reasons(&self) -> Vec<String> {
        let sessions = self.sessions().await;
        let turns = sessions.iter().flat_map(|session| session["turns"].as_array().unwrap());
        turns.filter_map(|turn| turn["exit_reason"].as_str()).map(str::to_owned).collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let mut refusals = self.model.take_refusals();
        refusals.extend(self.platforms.iter().flat_map(|platform| platform.take_refusals()));
        if refusals.is_empty() && !std::thread::panicking() {
            return;
        }
        eprintln!("--- gateway log\n{}", self.daemon.log());
        for platform in &self.platforms {
            eprintln!("--- {}\n{}", platform.facts().name, platform.describe());
        }
        eprintln!("--- model\n{}", self.model.describe());
        eprintln!("--- refused by the fakes\n{}", refusals.join("\n"));
        assert!(std::thread::panicking(), "the gateway sent requests that the real service refuses");
    }
}

/// JSON with spaces after it, up to `size` bytes.
pub fn stretched(json: String, size: usize) -> String {
    let spaces = " ".repeat(size.saturating_sub(json.len()));
    json + &spaces
}

/// Checks of key words, which ignore letter case and show the whole text when they fail.
pub trait Words: AsRef<str> {
    fn mentions(&self, words: &str) -> bool {
        self.as_ref().to_lowercase().contains(&words.to_lowercase())
    }

    #[track_caller]
    fn has(&self, words: &str) -> &Self {
        assert!(self.mentions(words), "expected {words:?} in:\n{}", self.as_ref());
        self
    }

    #[track_caller]
    fn lacks(&self, words: &str) -> &Self {
        assert!(!self.mentions(words), "did not expect {words:?} in:\n{}", self.as_ref());
        self
    }
}

impl<T: AsRef<str> + ?Sized> Words for T {}
