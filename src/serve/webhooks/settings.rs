//! `platforms.webhook`, and the file of routes that `petasos webhook subscribe` keeps.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use petasos_adapter::listener::{self, LOCALHOST};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::route::{self, Flaw, Route};
use crate::config::{self, Config, Home, Node};

const SUBSCRIPTIONS: &str = "webhook_subscriptions.json";
/// The most that GitHub sends.
const LARGEST_BODY: u64 = 25 << 20;

pub(crate) struct Settings {
    pub(crate) enabled: bool,
    pub(crate) address: SocketAddr,
    /// For routes that have none of their own.
    pub(super) secret: Option<SecretString>,
    /// For each route, in a minute.
    pub(super) rate_limit: u64,
    pub(super) max_body: usize,
    /// These win over subscriptions.
    pub(crate) configured: BTreeMap<String, Result<Route, Flaw>>,
    pub(crate) subscriptions: Subscriptions,
}

impl Settings {
    pub(crate) fn from_config(config: &Config) -> Self {
        let section = config.platform("webhook");
        let host = listener::host(section.get::<String>("host", None).as_deref())
            .inspect_err(|problem| section.node("host").reject("", *problem))
            .unwrap_or(LOCALHOST);
        let mut settings = Self {
            enabled: section.get("enabled", Some("WEBHOOK_ENABLED")).unwrap_or(false),
            address: SocketAddr::new(host, section.get("port", Some("WEBHOOK_PORT")).unwrap_or(8644)),
            secret: section.get("secret", Some("WEBHOOK_SECRET")),
            rate_limit: section.node("rate_limit").bounded("", 1..=100_000).unwrap_or(30),
            max_body: section.node("max_body_bytes").bounded("", 1..=LARGEST_BODY).unwrap_or(1 << 20)
                as usize,
            configured: BTreeMap::new(),
            subscriptions: Subscriptions::of(config.home()),
        };
        for (name, node) in section.node("routes").entries() {
            if !route::is_name(&name) {
                node.reject("", "a route's name has up to 64 letters, digits, `-`, `_` and `.`");
            }
            let route = settings.read_route(&node);
            settings.configured.insert(name, route);
        }
        settings
    }

    fn read_route(&self, node: &Node) -> Result<Route, Flaw> {
        let mut written: Map<String, Value> = Map::new();
        for (key, value) in node.entries() {
            written.insert(key, value.value().unwrap_or_default());
        }
        let route = match node.get::<SecretString>("secret") {
            // A variable that is not set must not let the shared secret in.
            None if node.node("secret").is_set() => {
                Err(Flaw { key: "secret", problem: "has no value, so this route is off", unsupported: true })
            }
            secret => {
                written.insert("secret".to_owned(), secret.as_ref().map(ExposeSecret::expose_secret).into());
                Route::read(&written.clone().into(), self)
            }
        };
        match &route {
            Err(flaw) if flaw.unsupported || !self.enabled => node.warn(flaw.key, flaw.problem),
            Err(flaw) => node.reject(flaw.key, flaw.problem),
            Ok(_) => {
                for (key, problem) in ignored_keys(&written) {
                    node.child(key).warn("", problem);
                }
            }
        }
        route
    }

    /// Reads the file each time, so that a change needs no restart.
    pub(crate) fn route(&self, name: &str) -> Result<Option<Route>, String> {
        let route = match self.configured.get(name) {
            Some(route) => Some(route.clone()),
            None => self.subscriptions.read()?.get(name).map(|written| Route::read(written, self)),
        };
        route.transpose().map_err(|flaw| format!("the route {name} is off: {flaw}"))
    }
}

/// Each with a sentence that says so.
pub(crate) fn ignored_keys(written: &Map<String, Value>) -> Vec<(&str, String)> {
    let set = written.iter().filter(|(_, value)| route::is_set(value)).map(|(key, _)| key.as_str());
    let problem = |key: &str| match crate::domain::text::nearest(key, route::KEYS) {
        Some(near) => format!("unknown key; did you mean `{near}`?"),
        None => "is not supported, and has no effect".to_owned(),
    };
    set.filter(|key| !route::KEYS.contains(key)).map(|key| (key, problem(key))).collect()
}

pub(crate) struct Subscriptions(Home);

impl Subscriptions {
    pub(crate) fn of(home: &Home) -> Self {
        Self(home.clone())
    }

    fn path(&self) -> PathBuf {
        self.0.join(SUBSCRIPTIONS)
    }

    pub(crate) fn read(&self) -> Result<Map<String, Value>, String> {
        let text = config::read_text(&self.path()).map_err(|error| error.to_string())?;
        if text.trim().is_empty() {
            return Ok(Map::new());
        }
        serde_json::from_str(&text).map_err(|error| {
            let (path, line) = (self.path(), error.line());
            format!("{}:{line}: must be a JSON object of routes; repair or delete it", path.display())
        })
    }

    /// Keeps the entries and keys that it does not know.
    pub(crate) fn change<T>(&self, edit: impl FnOnce(&mut Map<String, Value>) -> T) -> Result<T, String> {
        let failed = |error: std::io::Error| format!("cannot write {}: {error}", self.path().display());
        self.0.create().map_err(|error| error.to_string())?;
        let _lock = config::lock_folder(self.0.path()).map_err(failed)?;
        let mut routes = self.read()?;
        let outcome = edit(&mut routes);
        let text = format!("{:#}\n", Value::Object(routes));
        if text.len() > config::MAX_FILE_BYTES {
            return Err(format!("{SUBSCRIPTIONS} would pass its limit of 1 MiB; remove some routes"));
        }
        config::write_atomically(self.path(), text).map_err(failed).map(|()| outcome)
    }
}
