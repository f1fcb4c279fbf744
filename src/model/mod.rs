//! Calls to language models.
//!
//! `resolve` turns settings into a `Model`, and `wire` calls it. A transport (`chat`, `responses`, `messages`,
//! `converse`) only writes a `Prompt` as a body and reads events into an `Assembly`.
//! A call is one attempt for each key: retries, fallbacks, and pairing tool calls with results, belong to the agent.

mod acp;
mod assembly;
mod calls;
mod catalogue;
mod chat;
mod converse;
mod embeddings;
mod error;
mod extras;
mod failure;
mod frames;
mod habits;
mod http;
pub(crate) mod json_rpc;
mod login;
mod messages;
mod named;
mod overflow;
mod pool;
mod price;
mod prompt;
mod providers;
mod resolve;
#[cfg(test)]
mod resolve_tests;
mod responses;
mod rest;
mod selection;
mod settings;
mod speech;
mod studio;
#[cfg(test)]
mod suite;
#[cfg(test)]
mod tests;
mod think;
mod trial;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub(crate) use acp::{Child, Program};
pub(crate) use chat::readable_reasoning;
pub(crate) use embeddings::Embedder;
pub(crate) use error::{ModelError, NoModel};
pub(crate) use http::by_lines;
pub(crate) use login::Login;
pub(crate) use pool::cools_until;
pub(crate) use price::Price;
pub(crate) use selection::{Keyring, Selection};
pub(crate) use settings::POOL_SUFFIX;
pub(crate) use speech::SpeechService;
pub(crate) use studio::{Aspect, Painter, Painting, Reader, Unmade};
pub(crate) use trial::{Hosted, hosted};

use self::settings::Choice;
use self::wire::Wire;
use parking_lot::{Mutex, RwLock};

use crate::config::Config;
use crate::domain::text::nearest;
use crate::domain::{Message, Reply, ToolSpec, Usage};
use crate::store::Store;

/// Every model that the configuration names.
pub(crate) struct Models {
    resolver: resolve::Resolver,
    /// What has been made the default since the settings were read.
    everywhere: RwLock<Selection>,
    selected: Mutex<HashMap<Selection, Arc<Model>>>,
    fallbacks: Vec<Arc<Model>>,
    main: Result<Arc<Model>, NoModel>,
    title: Option<Arc<Model>>,
    compression: Option<Arc<Model>>,
    vision: Option<Arc<Model>>,
}

/// What all models of a process have in common.
struct Shared {
    catalogue: catalogue::Catalogue,
    store: OnceLock<Store>,
    starter: OnceLock<acp::Starter>,
}

/// A side job that can have a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Title,
    Compression,
    Vision,
}

impl Models {
    /// Opens no connection and loads no certificates.
    pub(crate) fn from_config(config: &Config) -> Self {
        let resolver = resolve::Resolver::read(config);
        let main = resolver.main().map(Arc::new);
        if let Ok(main) = &main {
            resolver.warn_of_withheld_key(&resolver.main, main, &config.node("model"));
        }
        let fallbacks = Choice::fallbacks(config).into_iter();
        Self {
            main,
            fallbacks: fallbacks
                .filter_map(|(choice, node)| resolver.beside_main(choice, &node))
                .map(Arc::new)
                .collect(),
            title: resolver.auxiliary(config, "title_generation").map(Arc::new),
            compression: resolver.auxiliary(config, "compression").map(Arc::new),
            vision: resolver.auxiliary(config, "vision").map(Arc::new),
            everywhere: RwLock::default(),
            selected: Mutex::default(),
            resolver,
        }
    }

    /// Without a store for their cool-downs, only the first key of a pool is used.
    pub(crate) fn with_store(self, store: &Store) -> Self {
        self.resolver.shared.store.get_or_init(|| store.clone());
        self
    }

    /// Without a way to start programs, an external agent cannot be called.
    pub(crate) fn with_starter(self, starter: acp::Starter) -> Self {
        self.resolver.shared.starter.get_or_init(|| starter);
        self
    }

    /// Of every provider that has one.
    pub(crate) fn logins(&self) -> impl Iterator<Item = &Login> {
        let named = self.resolver.named.iter().filter_map(|named| named.login.as_ref());
        named.chain(self.resolver.accounts().filter_map(|account| account.login.as_ref()))
    }

    pub(crate) fn login(&self, provider: &str) -> Option<&Login> {
        let name = provider.trim().to_lowercase();
        match self.resolver.named(&name) {
            Some(named) => named.login.as_ref(),
            None => self.resolver.account_called(&name)?.login.as_ref(),
        }
    }

    pub(crate) fn main(&self) -> Result<Arc<Model>, NoModel> {
        self.select(&Selection::default())
    }

    pub(crate) fn fallbacks(&self) -> &[Arc<Model>] {
        &self.fallbacks
    }

    /// `model`, or the first fallback that is awake while it rests.
    pub(crate) fn stand_in_for(&self, model: &Arc<Model>) -> Arc<Model> {
        [model]
            .into_iter()
            .chain(&self.fallbacks)
            .find(|model| model.resting().is_none())
            .unwrap_or(model)
            .clone()
    }

    /// The model that a section names, if it names one that can be used.
    pub(crate) fn of_section(&self, config: &Config, section: &str) -> Option<Arc<Model>> {
        let node = config.node(section);
        let choice = Some(Choice::at(&node, section)).filter(Choice::is_set)?;
        self.resolver.beside_main(choice, &node).map(Arc::new)
    }

    /// `None` unless the task has been given a model.
    pub(crate) fn auxiliary(&self, task: Task) -> Option<Arc<Model>> {
        match task {
            Task::Title => self.title.clone(),
            Task::Compression => self.compression.clone(),
            Task::Vision => self.vision.clone(),
        }
    }
}

/// One model at one address.
pub(crate) struct Model {
    id: String,
    name: String,
    /// The name by which people choose its provider.
    provider_name: String,
    /// What the settings say of it.
    written: catalogue::Facts,
    max_tokens: Option<u32>,
    effort: Option<Effort>,
    is_fast: bool,
    wire: Wire,
    provider: &'static providers::Provider,
    server: http::Server,
    key: http::Key,
    spare_keys: Vec<http::Key>,
    strategy: pool::Strategy,
    rest: Mutex<Option<rest::Rest>>,
    shared: Arc<Shared>,
    /// Signs for Bedrock when there is no key.
    signer: Option<converse::Signer>,
    /// Stands in for the keys.
    login: Option<Login>,
    /// Stands in for the server.
    agent: Option<acp::Agent>,
}

impl Model {
    /// Provider, address and model. Holds no key.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn provider_name(&self) -> &str {
        &self.provider_name
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} ({})", self.name, self.provider_name)
    }

    pub(crate) fn effort(&self) -> Option<Effort> {
        self.effort
    }

    pub(crate) fn is_fast(&self) -> bool {
        self.is_fast
    }

    /// The same model under another key is another chance.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let key = |model: &Self| model.key.secret.as_ref().map(pool::fingerprint);
        self.id == other.id && key(self) == key(other)
    }

    /// The one of `names` that this model's name may be a slip for, or a part of.
    pub(crate) fn likely_meant<'n>(&self, names: &'n [String]) -> Option<&'n str> {
        let (part, names) = (self.name.to_lowercase(), names.iter().map(String::as_str));
        nearest(&self.name, names.clone())
            .or(names.filter(|name| name.to_lowercase().contains(&part)).min_by_key(|name| name.len()))
    }

    /// Outside any conversation.
    async fn complete(
        &self,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Completion, ModelError> {
        self.complete_in(None, request, progress).await
    }
}

/// Equal requests to one model are sent as equal bytes.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) system: &'a str,
    pub(crate) tools: &'a [ToolSpec],
    pub(crate) messages: &'a [Message],
    /// When false the tools are still listed, so that the provider's cache of the prompt stays valid.
    pub(crate) may_call_tools: bool,
}

impl<'a> Request<'a> {
    pub(crate) fn without_tools(system: &'a str, messages: &'a [Message]) -> Self {
        Self { system, tools: &[], messages, may_call_tools: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Completion {
    pub(crate) reply: Reply,
    /// All zeros if the server reported none.
    pub(crate) usage: Usage,
    pub(crate) hit_output_limit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress<'a> {
    /// The next piece of the visible text. The completion's text replaces the pieces.
    Text(&'a str),
    /// Any other event.
    Working,
    /// Bytes that are no event, such as a keep-alive comment.
    KeptOpen,
    /// An attempt has failed, and is charged for. All zeros if the server reported nothing.
    Wasted(Usage),
}

/// How long a model should reason.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(crate) enum Effort {
    #[strum(to_string = "none", serialize = "off", serialize = "false")]
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    #[strum(to_string = "max", serialize = "ultra")]
    Max,
}
