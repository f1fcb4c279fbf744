//! `memory.provider`: which provider runs, if any.

use std::sync::Arc;

use super::Provider;
use crate::config::Config;
use crate::domain::text;
use crate::store::Store;

const KEY: &str = "memory.provider";

/// Reads the provider's settings, and makes no call.
type Build = fn(&Config, &Store) -> Arc<dyn Provider>;

const PROVIDERS: &[(&str, Build)] = &[
    ("holographic", super::holographic::build),
    ("honcho", super::remote::honcho),
    ("supermemory", super::remote::supermemory),
];

pub(super) fn chosen(config: &Config, store: &Store) -> Option<(&'static str, Arc<dyn Provider>)> {
    let written = config.get::<String>(KEY)?.trim().to_lowercase();
    if let Some((name, build)) = PROVIDERS.iter().find(|(name, _)| *name == written) {
        return Some((name, build(config, store)));
    }
    if !["", "none", "off", "false", "builtin", "built-in"].contains(&written.as_str()) {
        let names = PROVIDERS.iter().map(|(name, _)| *name);
        let advice = match text::nearest(&written, names.clone()) {
            Some(near) => format!("Did you mean {near}?"),
            None => format!("The providers are: {}", names.collect::<Vec<_>>().join(", ")),
        };
        config.warn(KEY, format!("{written} is not supported, so only the built-in memory runs. {advice}"));
    }
    None
}
