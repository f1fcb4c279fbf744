//! The `matrix` settings.

use petasos_adapter::{Capabilities, Settings};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::CONNECTOR;

pub(crate) enum Login {
    Token(SecretString),
    /// The device is the same each time, since transaction ids count for one device.
    Password {
        user: String,
        password: SecretString,
        device: String,
    },
}

pub(crate) struct Config {
    pub capabilities: Capabilities,
    /// Empty for all.
    pub allowed_rooms: Vec<String>,
    pub free_rooms: Vec<String>,
    pub auto_thread: bool,
    pub dm_auto_thread: bool,
    pub hears_notices: bool,
    pub wants_encryption: bool,
}

impl Config {
    /// Also gives the homeserver, and how to log in there.
    pub fn read(settings: &dyn Settings) -> Option<(Self, Url, Login)> {
        let variable = |key: &str| format!("MATRIX_{}", key.to_uppercase());
        let flag = |key, default| settings.flag(key, Some(&variable(key))).unwrap_or(default);
        let text = |key| {
            let text = settings.text(key, Some(&variable(key)))?;
            Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let secret = |key, variable| {
            settings.secret(key, Some(variable)).filter(|secret| !secret.expose_secret().trim().is_empty())
        };
        let rooms = |key| {
            let rooms = settings.list(key, Some(&variable(key))).unwrap_or_default();
            rooms.into_iter().filter(|room| !room.is_empty()).collect()
        };
        let max_download = settings.number("max_media_bytes", Some("MATRIX_MAX_MEDIA_BYTES"));
        let config = Self {
            capabilities: Capabilities {
                max_download: max_download.unwrap_or(CONNECTOR.capabilities.max_download),
                shows_stages: flag("reactions", true),
                follows_threads: !flag("thread_require_mention", false),
                ..CONNECTOR.capabilities
            },
            allowed_rooms: rooms("allowed_rooms"),
            free_rooms: rooms("free_response_rooms"),
            auto_thread: flag("auto_thread", true),
            dm_auto_thread: flag("dm_auto_thread", false),
            hears_notices: flag("process_notices", false),
            wants_encryption: flag("encryption", false)
                | text("e2ee_mode").is_some_and(|mode| !mode.eq_ignore_ascii_case("off")),
        };
        let homeserver = settings.url("homeserver", Some("MATRIX_HOMESERVER"));
        let stand_in = settings.text("base_url", None).filter(|text| !text.trim().is_empty());
        let homeserver = if stand_in.is_some() { settings.url("base_url", None) } else { homeserver };
        let (user, device) = (text("user_id"), text("device_id").unwrap_or_else(|| "petasos".to_owned()));
        let proxy = secret("proxy_url", "MATRIX_PROXY");
        let refuse = |key, variable, problem| {
            settings.reject(key, Some(variable), problem);
            None
        };

        let login =
            match (secret("token", "MATRIX_ACCESS_TOKEN"), secret("password", "MATRIX_PASSWORD"), user) {
                (Some(token), ..) => Login::Token(token.expose_secret().trim().into()),
                (None, Some(password), Some(user)) => Login::Password { user, password, device },
                (None, Some(_), None) => {
                    return refuse(
                        "user_id",
                        "MATRIX_USER_ID",
                        "a password needs its user, such as @bot:example.org",
                    );
                }
                (None, None, _) => return None,
            };
        match homeserver {
            // Going on without the proxy would show this machine's address to the homeserver.
            _ if proxy.is_some() => {
                refuse("proxy_url", "MATRIX_PROXY", "is not supported; set HTTPS_PROXY instead")
            }
            Some(homeserver) => Some((config, homeserver, login)),
            None => {
                refuse("homeserver", "MATRIX_HOMESERVER", "write a URL such as https://matrix.example.org")
            }
        }
    }
}
