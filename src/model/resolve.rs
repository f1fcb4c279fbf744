//! Decides provider, address and keys from the settings. It reads them once, and works without them after.
//!
//! A provider's key variable is sent only to that provider's usual address, or to the one in its
//! own `*_BASE_URL` variable. A section's `api_key` goes wherever that section points.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use reqwest::Proxy;
use secrecy::ExposeSecret;
use strum::VariantNames;
use url::Url;

use super::acp::Agent;
use super::catalogue::{Catalogue, Facts};
use super::converse::Signer;
use super::extras::Extras;
use super::http::{Key, Server};
use super::named::Named;
use super::pool::Strategy;
use super::providers::{self, AGENT, CUSTOM, HOSTED, UNSUPPORTED};
use super::settings::{self, Account, Choice, Keys};
use super::{Login, Model, NoModel, Selection, Shared, Wire};
use crate::config::{Config, Node};
use crate::domain::text::{nearest, one_line};

const INSTEAD: &str = "Use openrouter, or custom with the base_url of an OpenAI-compatible server.";
/// Where local servers listen unless they are told otherwise.
const LOCAL_PORTS: [(&str, u16); 5] =
    [("ollama", 11434), ("lmstudio", 1234), ("vllm", 8000), ("llamacpp", 8080), ("llama.cpp", 8080)];

pub(super) struct Resolver {
    pub(super) main: Choice,
    pub(super) hosted: Vec<Account>,
    custom: Account,
    pub(super) named: Vec<Named>,
    strategies: Vec<(String, Strategy)>,
    agent: (Account, Agent),
    proxies: Vec<Proxy>,
    signer: Signer,
    pub(super) shared: Arc<Shared>,
}

impl Resolver {
    pub(super) fn read(config: &Config) -> Self {
        let main = Choice::main(config);
        let mut hosted: Vec<Account> =
            HOSTED.iter().map(|provider| Account::read(config, provider)).collect();
        // Many machines have this token for `gh` alone, so it counts only once Copilot is chosen.
        let is_chosen = |account: &Account| {
            main.provider.as_deref().is_some_and(|name| account.provider.names.contains(&name))
        };
        for account in &mut hosted {
            if account.provider.has_github_login && is_chosen(account) && !account.has_key() {
                account.keys.all = Keys::in_variables(config, &["GH_TOKEN"]).all;
            }
        }
        let strategies = config.node("credential_pool_strategies").entries().into_iter();
        Self {
            main,
            hosted,
            custom: Account::read(config, &CUSTOM),
            named: Named::all(config),
            strategies: strategies
                .filter_map(|(name, node)| Some((name.to_lowercase(), node.choice("")?)))
                .collect(),
            agent: (Account::read(config, &AGENT), Agent::read(config)),
            proxies: config.proxies(),
            signer: Signer::read(config),
            shared: Arc::new(Shared {
                catalogue: Catalogue::new(config.home()),
                store: OnceLock::new(),
                starter: OnceLock::new(),
            }),
        }
    }

    pub(super) fn main(&self) -> Result<Model, NoModel> {
        self.resolve(&self.main)
    }

    /// The main section, changed by `selection`. What was written for another provider or model is left behind.
    pub(super) fn select(&self, selection: &Selection) -> Result<Model, NoModel> {
        let mut choice = self.main.clone();
        if let Some(provider) =
            settings::provider_name(selection.provider.clone()).filter(|name| !self.is_main(name))
        {
            let own_model = self.named(&provider).and_then(|named| named.defaults.name.clone());
            choice.keys.all.clear();
            choice = Choice {
                provider: Some(provider),
                name: own_model.or(choice.name),
                base_url: None,
                api_mode: None,
                facts: Facts::default(),
                max_tokens: None,
                extras: Extras::default(),
                ..choice
            };
        }
        if selection.name.is_some() && selection.name != choice.name {
            (choice.name, choice.facts) = (selection.name.clone(), Facts::default());
        }
        choice.effort = selection.effort.or(choice.effort);
        choice.is_fast = selection.is_fast.unwrap_or(choice.is_fast);
        self.resolve(&choice)
    }

    pub(super) fn auxiliary(&self, config: &Config, task: &str) -> Option<Model> {
        let section = format!("auxiliary.{task}");
        let node = config.node(&section);
        let choice = Choice::at(&node, &section);
        node.get("enabled").unwrap_or(choice.is_set()).then(|| self.beside_main(choice, &node))?
    }

    /// For a section that uses the main model's server unless it names another. One that cannot be
    /// used is a warning.
    pub(super) fn beside_main(&self, mut choice: Choice, node: &Node) -> Option<Model> {
        choice.provider.take_if(|name| name == "main");
        if choice.base_url.is_none() && choice.provider.as_ref().is_none_or(|name| self.is_main(name)) {
            let main = self.main.clone();
            let is_same = choice.name.is_none() || choice.name == main.name;
            choice.extras.headers.extend(main.extras.headers);
            choice = Choice {
                provider: main.provider,
                name: choice.name.or(main.name),
                base_url: main.base_url,
                keys: if choice.keys.all.is_empty() { main.keys } else { choice.keys },
                api_mode: choice.api_mode.or(main.api_mode),
                facts: choice.facts.or(if is_same { main.facts } else { Facts::default() }),
                ..choice
            };
        }
        let model =
            self.resolve(&choice).inspect_err(|why| node.warn("", format!("is not used. {why}"))).ok()?;
        self.warn_of_withheld_key(&choice, &model, node);
        Some(model)
    }

    pub(super) fn warn_of_withheld_key(&self, choice: &Choice, model: &Model, node: &Node) {
        if model.key.secret.is_none()
            && model.login.is_none()
            && let Ok(account) = self.account_for(choice)
            && let Some(Key { setting, .. }) = account.keys.all.first()
        {
            let (provider, section) = (account.provider.name(), &choice.section);
            let advice = format!(
                "is not the address of {provider}, so {setting} is not sent there; to send it, set \
                 {section}.api_key to ${{{setting}}}"
            );
            node.warn("base_url", advice);
        }
    }

    /// Whether `name` means the main section's provider.
    pub(super) fn is_main(&self, name: &str) -> bool {
        let main = self.main.provider.as_deref();
        match (self.named(name), self.named_for(&self.main)) {
            _ if main == Some(name) => true,
            (Some(named), main) => main.is_some_and(|main| main.name == named.name),
            (None, Some(_)) if name == "custom" => true,
            // `ollama` and `vllm` share a row, and are two servers.
            (None, _) if LOCAL_PORTS.iter().any(|(local, _)| *local == name) => {
                let port = self.main.base_url.as_ref().and_then(Url::port);
                port.is_some_and(|port| LOCAL_PORTS.contains(&(name, port)))
            }
            (None, _) => self.account_for(&self.main).is_ok_and(|main| main.provider.names.contains(&name)),
        }
    }

    pub(super) fn named(&self, name: &str) -> Option<&Named> {
        self.named.iter().find(|named| named.is_called(name))
    }

    /// By name, or by address for plain `custom`.
    fn named_for(&self, choice: &Choice) -> Option<&Named> {
        match choice.provider.as_deref() {
            None | Some("custom") => {
                self.named.iter().find(|named| Some(&named.url) == choice.base_url.as_ref())
            }
            Some(name) => self.named(name),
        }
    }

    fn resolve(&self, choice: &Choice) -> Result<Model, NoModel> {
        let (named, has_own_key) = (self.named_for(choice), !choice.keys.all.is_empty());
        let filled = named.map(|named| named.fill(choice));
        let choice = filled.as_ref().unwrap_or(choice);
        let section = &choice.section;
        let account = self.account_for(choice)?;
        let local = local_address(choice);
        let agent = std::ptr::eq(account.provider, &AGENT).then(|| self.agent.1.clone());
        let url = choice.base_url.as_ref().or(account.moved_url.as_ref()).filter(|_| agent.is_none());
        let url = url.or(account.usual_url.as_ref());
        let url = url.or(local.as_ref()).ok_or_else(|| {
            NoModel(format!("Set {section}.base_url to your server, such as http://127.0.0.1:11434/v1."))
        })?;
        let url = self.completed(url);
        // A hosted provider keeps its habits when it is reached as `custom`.
        let by_address = self.usual_account_at(url).filter(|_| account.usual_url.is_none());
        let host = by_address.unwrap_or(account);
        let wire = if agent.is_some() { Wire::Chat } else { wire_for(choice, host, url)? };
        let provider = host.provider;
        let login = match agent {
            Some(_) => host.login.as_ref(),
            None => login_for(choice, named, host, url).filter(|_| !has_own_key),
        };
        let no_keys = Keys { all: Vec::new(), setting: choice.keys.setting.clone() };
        let is_bedrock = provider.wire == Wire::Converse
            && [&host.usual_url, &host.moved_url].iter().any(|known| same_origin(known.as_ref(), url));
        let keys = if login.is_some() || agent.is_some() {
            &no_keys
        } else if is_bedrock && wire == Wire::Converse && !host.has_key() {
            &choice.keys
        } else {
            self.keys_for(choice, account, url)?
        };
        let name = choice.name.clone().or(agent.as_ref().map(|_| provider.name().to_owned()));
        let name = name.ok_or_else(|| {
            let setting = if section == "model" { "default" } else { "model" };
            NoModel(format!("No model is chosen. Set {section}.{setting} in config.yaml to a model's name."))
        })?;
        let is_meant =
            |name: &str| named.map_or(provider.names.contains(&name), |named| named.is_called(name));
        let strategy = self.strategies.iter().find(|(name, _)| is_meant(name));
        let mut server = Server::new(url.clone(), self.proxies.clone(), choice.timeouts.unwrap_or_default());
        server.extras = choice.extras.clone();
        let is_fast = choice.is_fast && provider.name() == "openai-api";
        if is_bedrock && !server.extras.body.is_empty() {
            return Err(NoModel(format!("{section}.extra_body is not supported for Bedrock. Remove it.")));
        }
        if is_fast {
            server.extras.body.insert("service_tier".to_owned(), "priority".into());
        }
        let mut all = keys.all.iter().cloned();
        Ok(Model {
            id: format!("{}:{}:{name}", provider.name(), server.address()),
            name,
            provider_name: named.map_or(provider.name(), |named| &named.name).to_owned(),
            written: choice.facts,
            max_tokens: choice.max_tokens,
            effort: choice.effort,
            is_fast,
            wire,
            provider,
            server,
            key: all.next().unwrap_or_else(|| Key { secret: None, setting: keys.setting.clone() }),
            spare_keys: all.collect(),
            strategy: strategy.map(|(_, strategy)| *strategy).unwrap_or_default(),
            signer: is_bedrock.then(|| self.signer.clone()),
            login: login.cloned(),
            agent,
            rest: Mutex::default(),
            shared: self.shared.clone(),
        })
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.hosted.iter().chain([&self.custom, &self.agent.0])
    }

    pub(super) fn account_called(&self, name: &str) -> Option<&Account> {
        self.accounts().find(|account| account.provider.names.contains(&name))
    }

    fn account_for(&self, choice: &Choice) -> Result<&Account, NoModel> {
        if let Some(name) = &choice.provider {
            return self.account_called(name).ok_or_else(|| self.unusable_provider(name));
        }
        if let Some(url) = choice.base_url.as_ref().or(self.custom.moved_url.as_ref()) {
            return Ok(self.usual_account_at(url).unwrap_or(&self.custom));
        }
        let keyed = self.hosted.iter().find(|account| account.has_key());
        keyed.or_else(|| self.hosted.iter().find(|account| account.is_set_up())).ok_or_else(|| {
            NoModel(
                "No model provider is set up. Put OPENROUTER_API_KEY in .env, or set model.provider or \
                 model.base_url in config.yaml; then set model.default to a model's name."
                    .to_owned(),
            )
        })
    }

    /// Hermes's address for Gemini, like a provider's bare host, is only the start of the usual one.
    fn completed<'u>(&'u self, url: &'u Url) -> &'u Url {
        let usual = self.usual_account_at(url).and_then(|account| account.usual_url.as_ref());
        usual.filter(|usual| usual.as_str().starts_with(url.as_str())).unwrap_or(url)
    }

    pub(super) fn usual_account_at(&self, url: &Url) -> Option<&Account> {
        self.hosted.iter().find(|account| same_origin(account.usual_url.as_ref(), url))
    }

    fn keys_for<'k>(
        &'k self,
        choice: &'k Choice,
        account: &'k Account,
        url: &Url,
    ) -> Result<&'k Keys, NoModel> {
        let is_at_url = |account: &&Account| {
            same_origin(account.usual_url.as_ref(), url) || same_origin(account.moved_url.as_ref(), url)
        };
        // When a variable chose the provider, nothing says that the section's key is for it.
        let is_aimed =
            choice.provider.is_some() || choice.base_url.is_some() || self.custom.moved_url.is_some();
        let written = Some(&choice.keys).filter(|keys| is_aimed && !keys.all.is_empty());
        let owner = [account].into_iter().chain(&self.hosted).filter(is_at_url).find(|owner| owner.has_key());
        let Some(keys) = written.or(owner.map(|owner| &owner.keys)) else {
            let Some(Account { provider, .. }) = self.usual_account_at(url) else { return Ok(&choice.keys) };
            let (name, variables) = (provider.name(), provider.key_variables.join(" or "));
            return Err(NoModel(format!(
                "The provider {name} needs a key. Put {variables} in .env, or run `petasos auth add {name}`."
            )));
        };
        let is_printable = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        match keys.secrets().find(|(_, secret)| !is_printable(secret.expose_secret())) {
            Some((setting, _)) => {
                Err(NoModel(format!("{setting} holds characters that no API key has. Paste it again.")))
            }
            None => Ok(keys),
        }
    }

    pub(super) fn unusable_provider(&self, name: &str) -> NoModel {
        if let Some(row) = UNSUPPORTED.iter().find(|row| row.name == name) {
            return NoModel(format!(
                "The provider {name} is not supported: its log-in needs a client id that petasos does not have. \
                 Use the provider {0} with an API key: `petasos auth add {0}`.",
                row.instead
            ));
        }
        let built_in = providers::all().flat_map(|provider| provider.names.iter().map(|name| &**name));
        let known = built_in.chain(self.named.iter().map(|named| named.name.as_str()));
        let own = name.strip_prefix("custom:");
        let advice = match (nearest(own.unwrap_or(name), known), own) {
            (Some(known), _) => format!("Did you mean {known}?"),
            (None, Some(_)) => "Add it under providers in config.yaml.".to_owned(),
            (None, None) => INSTEAD.to_owned(),
        };
        NoModel(format!("The provider {} is not supported. {advice}", one_line(name, 40)))
    }
}

/// A token stays at its provider's address, like a key. Once it exists, it goes before the keys.
fn login_for<'a>(
    choice: &Choice,
    named: Option<&'a Named>,
    host: &'a Account,
    url: &Url,
) -> Option<&'a Login> {
    let (login, is_at_home, has_key) = match named {
        Some(named) => (&named.login, same_origin(Some(&named.url), url), !choice.keys.all.is_empty()),
        None => {
            let is_at_home =
                [&host.usual_url, &host.moved_url].iter().any(|known| same_origin(known.as_ref(), url));
            (&host.login, is_at_home, host.has_key())
        }
    };
    login.as_ref().filter(|login| is_at_home && (!has_key || login.exists()))
}

fn is_gpt_5_or_later(name: &str) -> bool {
    let major = name.strip_prefix("gpt-").and_then(|rest| rest.split(['.', '-']).next()?.parse::<u32>().ok());
    major >= Some(5) && !name.starts_with("gpt-5-mini")
}

fn same_origin(known: Option<&Url>, url: &Url) -> bool {
    known.is_some_and(|known| known.origin() == url.origin())
}

fn local_address(choice: &Choice) -> Option<Url> {
    let (_, port) = LOCAL_PORTS.iter().find(|(name, _)| choice.provider.as_deref() == Some(name))?;
    format!("http://127.0.0.1:{port}/v1").parse().ok()
}

fn wire_for(choice: &Choice, account: &Account, url: &Url) -> Result<Wire, NoModel> {
    let Some(mode) = &choice.api_mode else {
        if account.provider.has_wire_by_model && choice.name.as_deref().is_some_and(is_gpt_5_or_later) {
            return Ok(Wire::Responses);
        }
        // MiniMax serves Chat Completions under /v1, beside Messages under /anthropic.
        let left_messages = account.usual_url.as_ref().is_some_and(|usual| Wire::at(usual).is_some());
        return Ok(Wire::at(url).unwrap_or(if left_messages { Wire::Chat } else { account.provider.wire }));
    };
    mode.parse().map_err(|_| {
        NoModel(format!(
            "The API mode {} is not supported. Set {}.api_mode to one of {}.",
            one_line(mode, 40),
            choice.section,
            Wire::VARIANTS.join(", ")
        ))
    })
}
