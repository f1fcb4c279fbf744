//! How a platform crate reads its configuration and joins the gateway.

use std::sync::Arc;

use reqwest::Proxy;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::Adapter;

/// One platform's part of `config.yaml` and `.env`.
///
/// A `key` is looked up under `platforms.<name>`, `platforms.<name>.extra` and the top-level
/// `<name>`; the variable wins. A bad value is reported to the operator and reads as unset.
/// Asking for a key is what makes it known, so read every key before returning early.
pub trait Settings {
    fn text(&self, key: &str, variable: Option<&str>) -> Option<String>;
    fn flag(&self, key: &str, variable: Option<&str>) -> Option<bool>;
    fn number(&self, key: &str, variable: Option<&str>) -> Option<u64>;
    /// A YAML list, or entries parted by commas.
    fn list(&self, key: &str, variable: Option<&str>) -> Option<Vec<String>> {
        Some(self.text(key, variable)?.split(',').map(|entry| entry.trim().to_owned()).collect())
    }
    fn url(&self, key: &str, variable: Option<&str>) -> Option<Url>;
    /// The value is masked in logs, chats and tool results from then on.
    fn secret(&self, key: &str, variable: Option<&str>) -> Option<SecretString>;
    /// Reports a value that cannot be used. `problem` says what to do, and holds no secret.
    fn reject(&self, key: &str, variable: Option<&str>, problem: &str);
}

impl dyn Settings + '_ {
    pub fn proxy(&self, variable: &str) -> Result<Option<Proxy>, Unusable> {
        // A secret, because the URL may hold a password.
        let secret = self.secret("proxy_url", Some(variable));
        let text = secret.as_ref().map_or("", |secret| secret.expose_secret().trim());
        if text.is_empty() {
            return Ok(None);
        }
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"));
        url.and_then(|url| Proxy::all(url).ok()).map(Some).ok_or_else(|| {
            let problem = "write a URL that starts with http://, https://, socks5:// or socks5h://";
            self.reject("proxy_url", Some(variable), problem);
            Unusable
        })
    }
}

/// A rejected setting. The operator has been told: running on the default instead would send the token elsewhere.
#[derive(Debug)]
pub struct Unusable;

/// What a platform crate exports.
#[derive(Clone, Copy)]
pub struct Connector {
    pub name: &'static str,
    /// `None` when the platform has no credentials. Opens no connection and loads no certificates.
    pub configure: fn(&dyn Settings) -> Option<Arc<dyn Adapter>>,
    /// What set-up asks for, in this order.
    pub credentials: &'static [Credential],
    /// Tells the owner how to send `code` to the bot that [`Adapter::identify`] named.
    pub first_message: fn(bot: &str, code: &str) -> String,
}

/// A setting without which a platform cannot run.
pub struct Credential {
    pub key: &'static str,
    pub variable: &'static str,
    /// Where to get it, in whole sentences.
    pub hint: &'static str,
}
