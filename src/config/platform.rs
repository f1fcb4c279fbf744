//! One platform's settings, wherever Hermes lets them stand.

use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};
use strum::VariantNames;
use url::Url;

use super::convert::{self, Reader};
use super::settings::Severity;
use super::{Config, Node, Setting};

/// A variable wins, then `platforms.<name>`, its `extra`, the top-level `<name>`, and its `extra`.
pub(crate) struct PlatformConfig<'c> {
    config: &'c Config,
    section: Node<'c>,
}

impl<'c> PlatformConfig<'c> {
    pub(super) fn new(config: &'c Config, name: &str) -> Self {
        let (nested, extra) = (format!("platforms.{name}"), format!("platforms.{name}.extra"));
        let section = Node::root(config).any_of(&[&nested, &extra, name, &format!("{name}.extra")]);
        Self { config, section }
    }

    pub(crate) fn get<T: Setting>(&self, key: &str, variable: Option<&str>) -> Option<T> {
        self.read(key, variable, &Reader::typed())
    }

    pub(crate) fn choice<E: FromStr + VariantNames>(&self, key: &str, variable: Option<&str>) -> Option<E> {
        self.read(key, variable, &Reader::new(&convert::choice))
    }

    pub(crate) fn node(&self, key: &str) -> Node<'c> {
        self.section.node(key)
    }

    fn read<T>(&self, key: &str, variable: Option<&str>, reader: &Reader<'_, T>) -> Option<T> {
        let node = self.node(key);
        let given = |name| self.config.read_variable(name, reader).inspect(|_| node.note_overruled(name));
        let written = node.read(reader);
        variable.and_then(given).or(written)
    }
}

impl petasos_adapter::Settings for PlatformConfig<'_> {
    fn text(&self, key: &str, variable: Option<&str>) -> Option<String> {
        self.get(key, variable)
    }

    fn flag(&self, key: &str, variable: Option<&str>) -> Option<bool> {
        self.get(key, variable)
    }

    fn number(&self, key: &str, variable: Option<&str>) -> Option<u64> {
        self.get(key, variable)
    }

    fn list(&self, key: &str, variable: Option<&str>) -> Option<Vec<String>> {
        self.get(key, variable)
    }

    fn url(&self, key: &str, variable: Option<&str>) -> Option<Url> {
        self.get(key, variable)
    }

    fn secret(&self, key: &str, variable: Option<&str>) -> Option<SecretString> {
        // Spaces alone would make a secret that anyone can give.
        self.get::<SecretString>(key, variable).filter(|secret| !secret.expose_secret().is_empty())
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.config.var(name)
    }

    fn reject(&self, key: &str, variable: Option<&str>, problem: &str) {
        let node = self.node(key);
        match variable.filter(|name| !node.is_set() || self.config.var::<String>(name).is_some()) {
            Some(name) => self.config.report_variable(Severity::Error, name, problem),
            None => node.report(Severity::Error, problem),
        }
    }
}
