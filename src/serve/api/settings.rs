//! `platforms.api_server`, and Hermes's `API_SERVER_*` variables.

use std::net::SocketAddr;

use petasos_adapter::Settings as _;
use petasos_adapter::listener::{self, LOCALHOST};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::config::Config;

/// Hermes's, which front ends have saved with their chats.
pub(super) const MODEL_NAME: &str = "hermes-agent";
const SHORTEST_KEY: usize = 16;

pub(crate) struct Settings {
    /// `None` keeps the port closed.
    pub(super) key: Option<SecretString>,
    pub(super) address: SocketAddr,
    /// As browsers write them, or `*`.
    pub(super) origins: Vec<String>,
    pub(super) model_name: String,
    /// Requests in a minute.
    pub(super) rate_limit: u64,
    /// 0 is no limit.
    pub(super) most_runs: usize,
}

impl Settings {
    pub(crate) fn from_config(config: &Config) -> Self {
        let section = config.platform("api_server");
        let host = listener::host(section.get::<String>("host", Some("API_SERVER_HOST")).as_deref())
            .inspect_err(|problem| section.reject("host", Some("API_SERVER_HOST"), problem))
            .unwrap_or(LOCALHOST);
        let key: Option<SecretString> = section.get("key", Some("API_SERVER_KEY"));
        let enabled = section.get("enabled", Some("API_SERVER_ENABLED")).unwrap_or(key.is_some());
        if enabled && key.as_ref().is_none_or(|key| key.expose_secret().chars().count() < SHORTEST_KEY) {
            let problem =
                "the API server needs a key of 16 characters or more; `openssl rand -hex 32` makes one";
            section.reject("key", Some("API_SERVER_KEY"), problem);
        }
        let listed: Option<Vec<String>> = section.get("cors_origins", Some("API_SERVER_CORS_ORIGINS"));
        let origins = listed.into_iter().flatten().filter_map(|written| {
            let origin = origin(written.trim());
            if origin.is_none() {
                let problem = "must list origins, such as https://chat.example.org";
                section.reject("cors_origins", Some("API_SERVER_CORS_ORIGINS"), problem);
            }
            origin
        });
        Self {
            key: key.filter(|_| enabled),
            address: SocketAddr::new(host, section.get("port", Some("API_SERVER_PORT")).unwrap_or(8642)),
            origins: origins.collect(),
            model_name: section
                .get("model_name", Some("API_SERVER_MODEL_NAME"))
                .unwrap_or_else(|| MODEL_NAME.to_owned()),
            rate_limit: section.node("rate_limit").bounded("", 1..=1_000_000).unwrap_or(600),
            most_runs: config.bounded("gateway.api_server.max_concurrent_runs", 0..=10_000).unwrap_or(10)
                as usize,
        }
    }
}

fn origin(written: &str) -> Option<String> {
    match Url::parse(written) {
        _ if written == "*" => Some(written.to_owned()),
        Ok(url) if url.origin().is_tuple() => Some(url.origin().ascii_serialization()),
        // Such as a browser extension's.
        Ok(url) => url.host_str().map(|host| format!("{}://{host}", url.scheme())),
        Err(_) => None,
    }
}
