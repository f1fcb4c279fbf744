//! Reads what `config.yaml` and the variables say about models, and decides nothing.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::catalogue::Facts;
use super::extras::Extras;
use super::http::{Key, Timeouts};
use super::login::{Flow, Login};
use super::providers::Provider;
use super::{Effort, Price, Wire, converse};
use crate::config::{Config, Node};

/// After a key variable's name, this names a comma list of further keys.
pub(crate) const POOL_SUFFIX: &str = "_POOL";
const NOT_WEB: &str = "must start with http:// or https://";

/// One section that names a model, such as `model`, `fallback_model` or `auxiliary.<task>`.
#[derive(Clone)]
pub(super) struct Choice {
    pub(super) section: String,
    /// In lower case. `None` is `auto`.
    pub(super) provider: Option<String>,
    pub(super) name: Option<String>,
    pub(super) base_url: Option<Url>,
    pub(super) keys: Keys,
    pub(super) api_mode: Option<String>,
    pub(super) facts: Facts,
    pub(super) max_tokens: Option<u32>,
    pub(super) timeouts: Option<Timeouts>,
    pub(super) effort: Option<Effort>,
    pub(super) is_fast: bool,
    pub(super) extras: Extras,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
enum Tier {
    #[strum(to_string = "normal", serialize = "default", serialize = "standard", serialize = "off")]
    Normal,
    #[strum(to_string = "fast", serialize = "priority", serialize = "on")]
    Fast,
}

impl Choice {
    pub(super) fn main(config: &Config) -> Self {
        let (root, own) = (config.node(""), Self::at(&config.node("model"), "model"));
        let from_variable = provider_name(config.var("PETASOS_INFERENCE_PROVIDER"));
        Self {
            provider: own.provider.or(provider_name(config.get("provider"))).or(from_variable),
            name: trimmed(config.first(&["model.default", "model.model", "model.name", "model"]))
                .or(trimmed(config.var("PETASOS_INFERENCE_MODEL"))),
            base_url: own.base_url.or(address_in(&root, &["model.api_base", "base_url"])),
            facts: own.facts.or(Facts { context_length: tokens(&root, "context_length"), price: None }),
            effort: config.choice("agent.reasoning_effort").or(own.effort),
            is_fast: config.choice("agent.service_tier") == Some(Tier::Fast),
            ..own
        }
    }

    /// `section` is what messages call `node`.
    pub(super) fn at(node: &Node, section: &str) -> Self {
        let usual = Timeouts::default();
        let patience = node.bounded("timeout", 1..=usual.whole_call.as_secs()).map(Duration::from_secs);
        Self {
            section: section.to_owned(),
            provider: provider_name(node.get("provider")),
            name: trimmed(node.get("model")),
            base_url: address_in(node, &["base_url"]),
            keys: Keys::in_section(node, section),
            api_mode: trimmed(node.get("api_mode")).map(|mode| mode.to_lowercase()),
            facts: Facts { context_length: tokens(node, "context_length"), price: Price::read(node) },
            max_tokens: tokens(node, "max_tokens"),
            timeouts: patience.map(|wait| Timeouts { first_byte: wait, idle: wait, ..usual }),
            effort: node.choice("reasoning_effort"),
            is_fast: false,
            extras: Extras::read(node),
        }
    }

    /// `fallback_providers`, then `fallback_model`. An entry may be a provider's bare name.
    pub(super) fn fallbacks(config: &Config) -> Vec<(Self, Node<'_>)> {
        let mut all = Vec::new();
        for list in ["fallback_providers", "fallback_model"] {
            let items = config.node(list).items();
            let is_sole = items.len() == 1;
            for (index, node) in items.into_iter().enumerate() {
                let section = if is_sole { list.to_owned() } else { format!("{list}[{index}]") };
                let mut choice = Self::at(&node, &section);
                choice.provider = choice.provider.or(provider_name(node.value()));
                if let Some(variable) = node.first::<String>(&["key_env", "api_key_env"]) {
                    choice.keys.all.extend(Keys::in_variables(config, &[&variable]).all);
                }
                all.extend(choice.is_set().then_some((choice, node)));
            }
        }
        all
    }

    /// Hermes writes sections with `auto` and blanks, and that does not count.
    pub(super) fn is_set(&self) -> bool {
        self.provider.is_some() || self.name.is_some() || self.base_url.is_some()
    }
}

/// The keys of one section or provider, in the order in which they are used.
#[derive(Clone)]
pub(super) struct Keys {
    pub(super) all: Vec<Key>,
    /// Where the first belongs.
    pub(super) setting: String,
}

impl Keys {
    fn in_section(node: &Node, section: &str) -> Self {
        let key = |node: &Node, setting: String| Some(Key { secret: Some(node.value()?), setting });
        let (setting, more) = (format!("{section}.api_key"), node.node("api_keys").items());
        let more =
            more.iter().enumerate().filter_map(|(index, item)| key(item, format!("{setting}s[{index}]")));
        Self { all: key(&node.node("api_key"), setting.clone()).into_iter().chain(more).collect(), setting }
    }

    /// The first of `variables` that is set, then the pool that is named after the first of all.
    pub(super) fn in_variables(config: &Config, variables: &[&str]) -> Self {
        let setting = variables.first().copied().unwrap_or_default().to_owned();
        let mut all: Vec<Key> = first_key(config, variables).into_iter().collect();
        let pool = format!("{setting}{POOL_SUFFIX}");
        if let Some(list) = variables.first().and_then(|_| config.var::<SecretString>(&pool)) {
            let keys = list.expose_secret().split(',').map(str::trim).filter(|key| !key.is_empty());
            all.extend(keys.map(|key| Key { secret: Some(key.into()), setting: pool.clone() }));
        }
        Self { all, setting }
    }

    /// Each with the setting that holds it.
    pub(super) fn secrets(&self) -> impl Iterator<Item = (&str, &SecretString)> {
        self.all.iter().filter_map(|key| Some((key.setting.as_str(), key.secret.as_ref()?)))
    }
}

/// What the variables hold for one provider.
pub(super) struct Account {
    pub(super) provider: &'static Provider,
    pub(super) usual_url: Option<Url>,
    /// From the provider's own variable, such as `GLM_BASE_URL`.
    pub(super) moved_url: Option<Url>,
    pub(super) keys: Keys,
    pub(super) login: Option<Login>,
}

impl Account {
    pub(super) fn read(config: &Config, provider: &'static Provider) -> Self {
        let flow = provider.has_github_login.then(|| Flow::of_github(config, &config.proxies())).flatten();
        let variable = provider.base_url_variable;
        let usual_url = match provider.wire {
            Wire::Converse => provider.base_url.replace("{region}", &converse::region(config)),
            _ => provider.base_url.to_owned(),
        };
        Self {
            provider,
            usual_url: usual_url.parse().ok(),
            moved_url: web_address(config, variable, config.var(variable)),
            keys: Keys::in_variables(config, provider.key_variables),
            login: flow.map(|flow| Login::new(config, provider.name(), flow)),
        }
    }

    pub(super) fn is_set_up(&self) -> bool {
        self.has_key() || self.login.as_ref().is_some_and(Login::exists)
    }

    pub(super) fn has_key(&self) -> bool {
        !self.keys.all.is_empty()
    }
}

pub(super) fn first_key(config: &Config, variables: &[&str]) -> Option<Key> {
    let key =
        |name: &&str| Some(Key { secret: Some(config.var::<SecretString>(name)?), setting: (*name).into() });
    // Not `find_map`: a variable must be read to be known and masked.
    variables.iter().map(key).fold(None, Option::or)
}

pub(super) fn tokens(node: &Node, key: &str) -> Option<u32> {
    node.bounded(key, 1..=u32::MAX.into())?.try_into().ok()
}

fn trimmed(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub(super) fn provider_name(text: Option<String>) -> Option<String> {
    trimmed(text).map(|name| name.to_lowercase()).filter(|name| name != "auto")
}

/// The first of `keys` that is set.
pub(super) fn address_in(node: &Node, keys: &[&str]) -> Option<Url> {
    let read =
        |key: &&str| base_of(node.get(key).filter(is_address)?).ok_or_else(|| node.reject(key, NOT_WEB)).ok();
    keys.iter().map(read).fold(None, Option::or)
}

pub(super) fn web_address(config: &Config, setting: &str, url: Option<Url>) -> Option<Url> {
    base_of(url.filter(is_address)?).ok_or_else(|| config.reject(setting, NOT_WEB)).ok()
}

/// Hermes writes `acp://copilot` where an external agent has no address.
fn is_address(url: &Url) -> bool {
    url.scheme() != "acp"
}

/// People paste the whole address of the endpoint.
fn base_of(mut url: Url) -> Option<Url> {
    let path = url.path().trim_end_matches('/');
    let path = Wire::ENDPOINTS.iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path).to_owned();
    url.set_path(&path);
    matches!(url.scheme(), "http" | "https").then_some(url)
}
