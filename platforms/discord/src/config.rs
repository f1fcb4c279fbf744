//! The `discord` settings.

use petasos_adapter::{Settings, Unusable};
use reqwest::Proxy;
use secrecy::{ExposeSecret, SecretString};
use serenity::builder::CreateAllowedMentions;
use url::Url;

const TOKEN_VARIABLE: Option<&str> = Some("DISCORD_BOT_TOKEN");
pub(crate) const ORIGIN: &str = "https://discord.com/";
const DISCORDS_DOMAINS: [&str; 4] = ["discord.com", "discord.gg", "discordapp.com", "discordapp.net"];
const MIB: u64 = 1 << 20;
const LARGEST_FILE: u64 = 1024 * MIB;

pub(crate) struct Config {
    pub token: SecretString,
    /// The origin that stands in for Discord's.
    pub base_url: Option<Url>,
    pub proxy: Option<Proxy>,
    pub auto_thread: bool,
    /// Channels where answers stay in the channel; `*` stands for all.
    pub threadless: Vec<String>,
    pub thread_require_mention: bool,
    pub reactions: bool,
    pub pings: CreateAllowedMentions,
    pub link_previews: bool,
    pub max_download: u64,
    pub max_upload: u64,
}

impl Config {
    pub fn read(settings: &dyn Settings) -> Option<Self> {
        let variable = |key: &str| format!("DISCORD_{}", key.to_uppercase());
        let flag = |key| settings.flag(key, Some(&variable(key)));
        let list = |key| settings.list(key, Some(&variable(key))).unwrap_or_default();
        let size = |key, default| match settings.number(key, Some(&variable(key))) {
            None => default,
            Some(0) => LARGEST_FILE,
            Some(bytes) => bytes.min(LARGEST_FILE),
        };
        let may_ping = |whom| {
            let variable = variable(&format!("allow_mention_{whom}"));
            settings.flag(&format!("allow_mentions.{whom}"), Some(&variable)) == Some(true)
        };
        let (token, base_url, proxy) = (token(settings), base_url(settings), settings.proxy("DISCORD_PROXY"));
        Some(Self {
            auto_thread: flag("auto_thread").unwrap_or(true),
            threadless: [list("no_thread_channels"), list("free_response_channels")].concat(),
            thread_require_mention: flag("thread_require_mention").unwrap_or(false),
            reactions: flag("reactions").unwrap_or(true),
            pings: CreateAllowedMentions::new()
                .everyone(may_ping("everyone"))
                .all_roles(may_ping("roles"))
                .all_users(may_ping("users"))
                .replied_user(may_ping("replied_user")),
            link_previews: settings.flag("disable_link_previews", None) == Some(false),
            max_download: size("max_attachment_bytes", 100 * MIB),
            max_upload: size("max_upload_bytes", 10 * MIB),
            // Last, so that every key has been asked for.
            token: token?,
            base_url: base_url.ok()?,
            proxy: proxy.ok()?,
        })
    }

    /// An address that the server named. With `base_url` set, Discord's own are refused.
    pub fn reachable(&self, address: &str) -> Result<Url, String> {
        let url = Url::parse(address).map_err(|error| format!("the server named a bad address ({error})"))?;
        match url.domain() {
            Some(host) if self.base_url.is_some() && is_discords(host) => Err(format!(
                "the server at base_url points to {host}, but with base_url set nothing goes to Discord"
            )),
            _ => Ok(url),
        }
    }
}

fn is_discords(host: &str) -> bool {
    let host = format!(".{}", host.trim_end_matches('.'));
    DISCORDS_DOMAINS.iter().any(|domain| host.ends_with(&format!(".{domain}")))
}

fn token(settings: &dyn Settings) -> Option<SecretString> {
    let secret = settings.secret("token", TOKEN_VARIABLE)?;
    let token = secret.expose_secret().trim();
    let token = token.strip_prefix("Bot ").unwrap_or(token);
    if !token.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        let problem = "copy the token from the Developer Portal's Bot page again: it has only letters, digits, \
                       '.', '_' and '-'";
        settings.reject("token", TOKEN_VARIABLE, problem);
        return None;
    }
    (!token.is_empty()).then(|| token.into())
}

fn base_url(settings: &dyn Settings) -> Result<Option<Url>, Unusable> {
    let text = settings.text("base_url", None).unwrap_or_default();
    if text.trim().is_empty() {
        return Ok(None);
    }
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.as_str() == url.origin().ascii_serialization() + "/"
    };
    let Some(url) = Url::parse(text.trim()).ok().filter(is_origin) else {
        settings.reject("base_url", None, "write an origin without a path, such as http://127.0.0.1:8080");
        return Err(Unusable);
    };
    Ok(Some(url).filter(|url| url.as_str() != ORIGIN))
}

#[cfg(test)]
mod tests {
    use super::is_discords;

    #[test]
    fn discords_hosts_are_known_by_their_domain() {
        for host in ["gateway.discord.gg", "cdn.discordapp.com", "media.discordapp.net.", "discord.com"] {
            assert!(is_discords(host), "{host}");
        }
        for host in ["localhost", "notdiscord.com", "discord.com.example"] {
            assert!(!is_discords(host), "{host}");
        }
    }
}
