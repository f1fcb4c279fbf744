//! The `browser` toolset: Chromium, driven over its DevTools protocol.
//!
//! A browser that we start has no debugging port, and reaches the network only through `proxy`.

mod actions;
mod attach;
mod chromium;
mod command;
mod downloads;
mod events;
mod keys;
mod link;
mod page;
mod pool;
mod proxy;
mod requests;
mod settings;
mod snapshot;
mod tools;

use std::sync::Arc;

pub(crate) use chromium::is_profile;
pub(crate) use pool::Browsers;

use super::web::FetchError;
use super::{Bench, Kit};
use crate::config::Config;
use crate::domain::ToolError;

pub(crate) fn register(kit: &mut Kit, config: &Config, bench: &Bench, browsers: &Arc<Browsers>) {
    let settings = Arc::new(settings::Settings::from_config(config));
    kit.tools.extend(tools::all(&settings, bench, browsers));
    kit.commands.push(command::command(settings, browsers.clone()));
}

#[derive(Debug, thiserror::Error)]
enum BrowserError {
    #[error(
        "no page is open. The browser closes when it is idle, is stopped or crashes. Call browser_navigate"
    )]
    NotOpen,
    #[error("the browser crashed or was closed. browser_navigate starts it again")]
    Gone,
    #[error("the browser did not finish within {0} s, and was closed. browser_navigate starts it again")]
    Hung(u64),
    #[error("stopped")]
    Stopped,
    #[error("cannot start the browser: {0}")]
    Start(String),
    #[error("cannot attach to the browser: {0}")]
    Attach(String),
    #[error("the browser answered: {0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Address(#[from] FetchError),
}

impl From<BrowserError> for ToolError {
    fn from(error: BrowserError) -> Self {
        match error {
            BrowserError::Stopped => Self::Interrupted,
            other => Self::Failed(other.to_string()),
        }
    }
}

/// A string in a message of the browser's, or an empty one.
fn word(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
