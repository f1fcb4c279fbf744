//! The owner's own providers: `providers` and `custom_providers`.

use std::collections::HashMap;

use secrecy::SecretString;
use url::Url;

use super::Price;
use super::catalogue::Facts;
use super::login::{Flow, Login};
use super::settings::{self, Choice, Keys};
use crate::config::{Config, Node};

pub(super) struct Named {
    /// In lower case, with `-` for a space.
    pub(super) name: String,
    pub(super) url: Url,
    pub(super) key_variable: Option<String>,
    pub(super) login: Option<Login>,
    /// What a section gets that names this provider and says nothing else.
    pub(super) defaults: Choice,
    pub(super) models: HashMap<String, Facts>,
}

impl Named {
    pub(super) fn all(config: &Config) -> Vec<Self> {
        let mut entries = Vec::new();
        for (name, node) in config.node("providers").entries() {
            // Only a title, beside the key.
            node.get::<String>("name");
            entries.push((format!("providers.{name}"), name, node));
        }
        for (index, node) in config.node("custom_providers").items().into_iter().enumerate() {
            match node.get("name") {
                Some(name) => entries.push((format!("custom_providers[{index}]"), name, node)),
                None => node.warn("", "has no name, so it cannot be chosen; give it one"),
            }
        }
        entries.iter().filter_map(|(section, name, node)| Self::read(config, section, name, node)).collect()
    }

    fn read(config: &Config, section: &str, name: &str, node: &Node) -> Option<Self> {
        let Some(url) = settings::address_in(node, &["base_url", "url", "api"]) else {
            node.warn("", "has no base_url, and is not used");
            return None;
        };
        let mut defaults = Choice::at(node, section);
        defaults.name = defaults.name.or(node.get("default_model"));
        defaults.api_mode = defaults.api_mode.or(node.get::<String>("transport").map(api_mode));
        let key_variable: Option<String> = node.first(&["key_env", "api_key_env"]);
        if let Some(variable) = &key_variable {
            let from_variable = Keys::in_variables(config, &[variable]);
            if defaults.keys.all.is_empty() {
                defaults.keys = from_variable;
            } else {
                defaults.keys.all.extend(from_variable.all);
            }
        }
        let flow = Flow::read(&node.node("oauth"), &config.proxies());
        let login = flow.map(|flow| Login::new(config, &fold(name), flow));
        Some(Self {
            name: fold(name),
            url,
            key_variable,
            login,
            defaults,
            models: models(&node.node("models")),
        })
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        fold(name.strip_prefix("custom:").unwrap_or(name)) == self.name
    }

    /// `choice`, with its gaps filled from here. Keys and headers stay at this provider's own address.
    pub(super) fn fill(&self, choice: &Choice) -> Choice {
        let (mut filled, defaults) = (choice.clone(), self.defaults.clone());
        filled.provider = Some("custom".to_owned());
        filled.name = filled.name.or(defaults.name);
        filled.api_mode = filled.api_mode.or(defaults.api_mode);
        filled.max_tokens = filled.max_tokens.or(defaults.max_tokens);
        filled.timeouts = filled.timeouts.or(defaults.timeouts);
        filled.effort = filled.effort.or(defaults.effort);
        let of_model = filled.name.as_ref().and_then(|name| self.models.get(name)).copied();
        filled.facts = filled.facts.or(of_model.unwrap_or_default()).or(defaults.facts);
        if filled.base_url.get_or_insert_with(|| self.url.clone()).origin() == self.url.origin() {
            if filled.keys.all.is_empty() {
                filled.keys = defaults.keys;
            }
            let own = std::mem::replace(&mut filled.extras, defaults.extras);
            filled.extras.headers.extend(own.headers);
            filled.extras.body.extend(own.body);
        }
        filled
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = (&str, &SecretString)> {
        self.defaults.keys.secrets()
    }
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace(' ', "-")
}

fn api_mode(transport: String) -> String {
    match transport.trim().to_lowercase().as_str() {
        "openai_chat" => "chat_completions".to_owned(),
        mode => mode.to_owned(),
    }
}

/// A map by name, or a list of names or of sections with an `id`.
fn models(node: &Node) -> HashMap<String, Facts> {
    let facts = |node: &Node| Facts {
        context_length: settings::tokens(node, "context_length"),
        price: Price::read(node),
    };
    let by_name = node.entries();
    if !by_name.is_empty() {
        return by_name.into_iter().map(|(name, node)| (name, facts(&node))).collect();
    }
    let listed = |item: &Node| Some((item.first(&["id", "name"]).or(item.value())?, facts(item)));
    node.items().iter().filter_map(listed).collect()
}
