//! The `telegram` settings.

use std::time::Duration;

use petasos_adapter::{Settings, Unusable};
use reqwest::Proxy;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::webhook::Webhook;

const TOKEN_VARIABLE: Option<&str> = Some("TELEGRAM_BOT_TOKEN");
const CLOUD: &str = "https://api.telegram.org/bot";
const DEFAULT_POLL_SECONDS: u64 = 25;
const MAX_POLL_SECONDS: u64 = 50;
const MIB: u64 = 1 << 20;

pub(crate) struct Config {
    pub token: SecretString,
    /// Ends in `/bot`; the token follows.
    pub base_url: Url,
    pub base_file_url: Url,
    pub proxy: Option<Proxy>,
    /// The server runs with `--local`: it takes larger files, and hands them over on disk.
    pub local_mode: bool,
    pub poll_timeout: Duration,
    pub link_previews: bool,
    pub reactions: bool,
    /// Without one, we poll.
    pub webhook: Option<Webhook>,
}

impl Config {
    pub fn read(settings: &dyn Settings) -> Option<Self> {
        let token = token(settings);
        let base_url = base(settings, "base_url", "http://127.0.0.1:8081/bot");
        let base_file_url = base(settings, "base_file_url", "http://127.0.0.1:8081/file/bot");
        let proxy = settings.proxy("TELEGRAM_PROXY");
        let poll_timeout = poll_timeout(settings);
        let link_previews = settings.flag("disable_link_previews", None) == Some(false);
        let reactions = settings.flag("reactions", Some("TELEGRAM_REACTIONS")) == Some(true);
        let webhook = Webhook::read(settings, matches!(base_url, Ok(Some(_))));
        let local_mode = settings.flag("local_mode", None) == Some(true);
        if local_mode && matches!(base_url, Ok(None)) {
            settings.reject("local_mode", None, "it needs base_url, the address of your own Bot API server");
            return None;
        }

        let base_url = base_url.ok()?.or_else(|| CLOUD.parse().ok())?;
        let base_file_url = base_file_url.ok()?.or_else(|| base_url.join("file/bot").ok())?;
        let (token, proxy) = (token?, proxy.ok()?);
        Some(Self {
            token,
            base_url,
            base_file_url,
            proxy,
            local_mode,
            poll_timeout,
            link_previews,
            reactions,
            webhook: webhook.ok()?,
        })
    }

    pub fn max_download(&self) -> u64 {
        MIB * if self.local_mode { 4000 } else { 20 }
    }

    pub fn max_upload(&self) -> u64 {
        MIB * if self.local_mode { 2000 } else { 50 }
    }
}

fn token(settings: &dyn Settings) -> Option<SecretString> {
    let secret = settings.secret("token", TOKEN_VARIABLE)?;
    let token = secret.expose_secret().trim();
    if !token.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c)) {
        let problem = "copy the token from @BotFather again: it has only letters, digits, ':', '_' and '-'";
        settings.reject("token", TOKEN_VARIABLE, problem);
        return None;
    }
    (!token.is_empty()).then(|| token.into())
}

fn base(settings: &dyn Settings, key: &str, example: &str) -> Result<Option<Url>, Unusable> {
    let Some(text) = settings.text(key, None).filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    match Url::parse(text.trim().trim_end_matches('/')) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && url.path().ends_with("/bot")
                && url.as_str().ends_with(url.path()) =>
        {
            Ok(Some(url))
        }
        _ => {
            settings.reject(key, None, &format!("write a URL that ends in /bot, such as {example}"));
            Err(Unusable)
        }
    }
}

fn poll_timeout(settings: &dyn Settings) -> Duration {
    let seconds = settings.number("poll_timeout", None).unwrap_or(DEFAULT_POLL_SECONDS);
    if !(1..=MAX_POLL_SECONDS).contains(&seconds) {
        settings.reject("poll_timeout", None, &format!("give 1 to {MAX_POLL_SECONDS} seconds"));
    }
    Duration::from_secs(seconds.clamp(1, MAX_POLL_SECONDS))
}
