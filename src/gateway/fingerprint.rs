//! A digest of the settings that an adapter reads, by which a reload knows whether to restart it.

use std::cell::RefCell;
use std::fmt::Debug;

use petasos_adapter::Settings;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use url::Url;

pub(super) type Fingerprint = [u8; 32];

pub(super) struct Witness<'a> {
    settings: &'a dyn Settings,
    digest: RefCell<Sha256>,
}

impl<'a> Witness<'a> {
    pub(super) fn new(settings: &'a dyn Settings) -> Self {
        Self { settings, digest: RefCell::default() }
    }

    pub(super) fn fingerprint(self) -> Fingerprint {
        self.digest.into_inner().finalize().into()
    }

    fn saw<T: Debug>(&self, key: &str, value: Option<T>) -> Option<T> {
        self.digest.borrow_mut().update(format!("{key}={value:?}\n"));
        value
    }
}

/// A default method would read past the wrapped one.
#[deny(clippy::missing_trait_methods)]
impl Settings for Witness<'_> {
    fn text(&self, key: &str, variable: Option<&str>) -> Option<String> {
        self.saw(key, self.settings.text(key, variable))
    }

    fn flag(&self, key: &str, variable: Option<&str>) -> Option<bool> {
        self.saw(key, self.settings.flag(key, variable))
    }

    fn number(&self, key: &str, variable: Option<&str>) -> Option<u64> {
        self.saw(key, self.settings.number(key, variable))
    }

    fn list(&self, key: &str, variable: Option<&str>) -> Option<Vec<String>> {
        self.saw(key, self.settings.list(key, variable))
    }

    fn url(&self, key: &str, variable: Option<&str>) -> Option<Url> {
        self.saw(key, self.settings.url(key, variable))
    }

    fn secret(&self, key: &str, variable: Option<&str>) -> Option<SecretString> {
        let secret = self.settings.secret(key, variable);
        self.saw(key, secret.as_ref().map(ExposeSecret::expose_secret));
        secret
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.saw(name, self.settings.variable(name))
    }

    fn reject(&self, key: &str, variable: Option<&str>, problem: &str) {
        self.settings.reject(key, variable, problem);
    }
}
