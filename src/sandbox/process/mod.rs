//! Starts programs so that their whole process tree ends with them, confined or not.
//!
//! For each program the binary runs itself again as a *keeper*, which is the program's parent and
//! watches a socket from us. It ends the tree when the program exits, on [`Running::stop`], when the
//! [`Running`] is dropped, and when this process dies, even by `kill -9`.
//!
//! ```ignore
//! let mut server = Launch::new("npx").args(["-y", "server"]).envs([("TOKEN", token)]).spawn().await?;
//! let (requests, answers, log) = server.take_pipes()?;
//! server.stop().await;
//! ```
//!
//! [`Launch::new`] is unconfined. Its environment holds the given variables, and of ours only `PATH`,
//! `HOME`, the user's name, the locale and the time zone. A unit test's binary cannot be a keeper, so
//! whatever launches is tested end to end.
//!
//! `Sandbox::launch` gives a `Launch` that is confined to a speaker's space. `docs/security.md` has the policy.

mod agent;
mod keeper;
mod launch;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "elsewhere.rs"]
mod platform;
mod raw;
mod system;
mod terms;
mod wire;

pub(crate) use agent::start_agent;
pub(crate) use keeper::run_if_keeper;
pub(crate) use launch::{Launch, Running, Streams};
pub(super) use terms::Terms;
pub(crate) use wire::{Ending, LaunchError};

/// The running binary. On Linux, even after an upgrade has replaced its file.
pub(crate) fn own_program() -> std::io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
