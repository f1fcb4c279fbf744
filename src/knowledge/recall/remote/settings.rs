//! A service's own JSON file in the home, as Hermes writes it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};
use url::Url;

use crate::config::{Config, read_text};
use crate::domain::text;

/// A file or value that cannot be read turns the provider off: a default in its place could send
/// conversations to a server, or store them at all, against the owner's wish.
pub(super) struct Settings {
    name: &'static str,
    values: Map<String, Value>,
    asked: BTreeSet<&'static str>,
    problem: Option<String>,
}

impl Settings {
    pub(super) fn read(config: &Config, name: &'static str) -> Self {
        let parsed = match read_text(&config.home().join(name)) {
            Ok(text) if text.trim().is_empty() => Ok(Map::new()),
            Ok(text) => match serde_json::from_str(&text) {
                Ok(Value::Object(values)) => Ok(values),
                Ok(_) => Err(format!("{name} must hold a JSON object")),
                Err(error) => Err(format!("{name} is not valid JSON: {error}")),
            },
            Err(error) => Err(error.to_string()),
        };
        let problem = parsed.as_ref().err().cloned();
        Self { name, values: parsed.unwrap_or_default(), asked: BTreeSet::new(), problem }
    }

    /// The values of the first block under `hosts` that exists overrule the others.
    pub(super) fn prefer_host(&mut self, hosts: &[&str]) {
        let blocks = self.values.remove("hosts").unwrap_or_default();
        let block = hosts.iter().find_map(|host| blocks[host].as_object()).cloned().unwrap_or_default();
        self.values.extend(block.into_iter().filter(|(_, value)| !value.is_null()));
    }

    pub(super) fn value(&mut self, key: &'static str) -> Value {
        self.asked.insert(key);
        self.values.get(key).cloned().unwrap_or_default()
    }

    fn parsed<T>(&mut self, key: &'static str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let parsed = match self.value(key) {
            Value::Null => return None,
            Value::String(text) if text.trim().is_empty() => return None,
            Value::String(text) => parse(text.trim()),
            Value::Array(_) | Value::Object(_) => None,
            other => parse(&other.to_string()),
        };
        if parsed.is_none() {
            self.problem.get_or_insert(format!("{}: {key} must be {wanted}", self.name));
        }
        parsed
    }

    pub(super) fn text(&mut self, key: &'static str) -> Option<String> {
        self.parsed(key, "text", |text| Some(text.to_owned()))
    }

    pub(super) fn url(&mut self, key: &'static str) -> Option<Url> {
        let is_web = |url: &Url| ["http", "https"].contains(&url.scheme());
        self.parsed(key, "a URL that starts with http:// or https://", |text| {
            text.parse().ok().filter(is_web)
        })
    }

    pub(super) fn flag(&mut self, key: &'static str) -> Option<bool> {
        self.parsed(key, "true or false", |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    /// Brought into `range`, as Hermes does.
    pub(super) fn number(&mut self, key: &'static str, range: RangeInclusive<f64>) -> Option<f64> {
        let number = self.parsed(key, "a number", |text| text.parse().ok().filter(|it: &f64| it.is_finite()));
        number.map(|number| number.clamp(*range.start(), *range.end()))
    }

    pub(super) fn choice(&mut self, key: &'static str, choices: &[&'static str]) -> Option<&'static str> {
        let wanted = format!("one of: {}", choices.join(", "));
        self.parsed(key, &wanted, |text| {
            choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text))
        })
    }

    /// Warns of the keys that nobody asked for, and returns what is wrong.
    pub(super) fn finish(self, config: &Config) -> Option<String> {
        let unread: Vec<&str> =
            self.values.keys().map(String::as_str).filter(|key| !self.asked.contains(key)).collect();
        if !unread.is_empty() {
            let keys = text::one_line(&unread.join(", "), 500);
            config.warn("memory.provider", format!("these keys of {} have no effect: {keys}", self.name));
        }
        self.problem
    }
}
