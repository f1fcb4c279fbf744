//! How a platform crate reads its configuration and joins the gateway.

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::Proxy;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{Adapter, Capabilities, client, listener};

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
    /// A variable that belongs to no platform.
    fn variable(&self, name: &str) -> Option<String>;
    /// Reports a value that cannot be used. `problem` says what to do, and holds no secret.
    fn reject(&self, key: &str, variable: Option<&str>, problem: &str);
}

impl dyn Settings + '_ {
    /// Where a webhook listens, given the variables of its host and port. `None` if one was rejected.
    pub fn listen_on(&self, host_variable: &str, port_variable: &str, usual_port: u16) -> Option<SocketAddr> {
        let host = listener::host(self.text("webhook_host", Some(host_variable)).as_deref())
            .inspect_err(|problem| self.reject("webhook_host", Some(host_variable), problem));
        let port = self.number("webhook_port", Some(port_variable)).map_or(Ok(usual_port), u16::try_from);
        let port = port
            .inspect_err(|_| self.reject("webhook_port", Some(port_variable), "write a port up to 65535"));
        Some(SocketAddr::new(host.ok()?, port.ok()?))
    }

    /// `HTTPS_PROXY` and its like. The core reads them too, and reports one that is unusable.
    pub fn proxies(&self) -> Vec<Proxy> {
        client::proxies(|name| self.variable(name), |_| ())
    }

    /// The proxy for this platform alone.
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
    /// As people write it.
    pub title: &'static str,
    /// What stands before `_ALLOWED_USERS` and the like, if not the name in capitals.
    pub prefix: Option<&'static str>,
    /// The variable of its home channel, if not the prefix and `_HOME_CHANNEL`.
    pub home_variable: Option<&'static str>,
    pub admission: Admission,
    /// Turns an id as people write it in a list into the form in which the adapter reports it.
    pub user_id: fn(written: &str) -> String,
    /// Its ids are phone numbers or addresses, and stay out of logs.
    pub private_ids: bool,
    /// Its `_GROUP_ALLOWED_USERS` names the groups to listen in, as in Hermes, and so admits nobody.
    pub group_list_names_groups: bool,
    /// With the default settings.
    pub capabilities: Capabilities,
    /// For the table in the docs: what an outage of the gateway can lose, and what the tests ran against.
    pub outage_loses: &'static str,
    pub tested_against: &'static str,
    /// `None` when the platform has no credentials. Opens no connection and loads no certificates.
    pub configure: fn(&dyn Settings) -> Option<Arc<dyn Adapter>>,
    /// What set-up asks for, in this order.
    pub credentials: &'static [Credential],
    /// Tells the owner how to send `code` to the bot that [`Adapter::identify`] named.
    pub first_message: fn(bot: &str, code: &str) -> String,
}

impl Connector {
    /// What most platforms have in common. Each overrules the rest.
    pub const USUAL: Self = Self {
        name: "",
        title: "",
        prefix: None,
        home_variable: None,
        admission: Admission::Lists,
        user_id: str::to_owned,
        private_ids: false,
        group_list_names_groups: false,
        capabilities: Capabilities::TEXT_ONLY,
        outage_loses: "",
        tested_against: "A strict fake",
        configure: |_| None,
        credentials: &[],
        first_message: |bot, _| format!("Write to {bot}."),
    };
}

/// Who is heard on a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Allowlists and pairing.
    Lists,
    /// Those on the allowlist, as guests unless the settings give them a role. Nobody is paired.
    Mail,
    /// Whatever the adapter hands over, as a guest unless the settings give a role. No person writes here.
    Events,
}

/// A setting without which a platform cannot run.
pub struct Credential {
    pub key: &'static str,
    pub variable: &'static str,
    /// Hidden while it is typed.
    pub secret: bool,
    /// Where to get it, in whole sentences.
    pub hint: &'static str,
}
