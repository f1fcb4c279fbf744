//! Choosing another model at run time, for a chat, a job or everyone.

use std::sync::Arc;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::providers::{self, UNSUPPORTED};
use super::{Effort, Model, Models, NoModel};
use crate::config::Change;

/// Each holds a pool of connections.
const MOST_SELECTED: usize = 64;

/// How a model differs from the main one. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Selection {
    pub(crate) provider: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) effort: Option<Effort>,
    pub(crate) is_fast: Option<bool>,
}

impl Selection {
    pub(crate) fn of(provider: Option<String>, name: Option<String>) -> Self {
        Self { provider, name, ..Self::default() }
    }

    pub(crate) fn names_model(&self) -> bool {
        self.provider.is_some() || self.name.is_some()
    }

    /// With its gaps filled from `below`. One provider's model is not taken to another.
    pub(crate) fn over(&self, below: &Self) -> Self {
        let stays = self.provider.is_none() || self.provider == below.provider;
        Self {
            provider: self.provider.clone().or(below.provider.clone()),
            name: self.name.clone().or(below.name.clone().filter(|_| stays)),
            effort: self.effort.or(below.effort),
            is_fast: self.is_fast.or(below.is_fast),
        }
    }
}

/// A provider's keys.
pub(crate) struct Keyring {
    pub(crate) provider: String,
    /// The variable for its first key, if it has one.
    pub(crate) variable: Option<String>,
    /// Each with the variable or setting that holds it.
    pub(crate) keys: Vec<(String, SecretString)>,
}

impl Models {
    /// The main model, changed by `selection`.
    pub(crate) fn select(&self, selection: &Selection) -> Result<Arc<Model>, NoModel> {
        let selection = selection.over(&self.everywhere.read());
        if selection == Selection::default() {
            return self.main.clone();
        }
        let mut selected = self.selected.lock();
        if let Some(model) = selected.get(&selection) {
            return Ok(model.clone());
        }
        let model = Arc::new(self.resolver.select(&selection)?);
        if selected.len() >= MOST_SELECTED {
            selected.clear();
        }
        selected.insert(selection, model.clone());
        Ok(model)
    }

    /// What `--provider` and `--model` ask for. Without the first, `name` may start with a provider.
    pub(crate) fn wanted(&self, provider: Option<&str>, name: Option<&str>) -> Selection {
        match provider {
            Some(provider) => Selection::of(Some(provider.to_lowercase()), name.map(str::to_owned)),
            None => self.parse(name.unwrap_or_default()),
        }
    }

    /// Reads `[provider:]name`. Names hold colons too, as in `qwen3:8b`, so only a known provider counts.
    pub(crate) fn parse(&self, written: &str) -> Selection {
        let split =
            written.rmatch_indices(':').map(|(at, _)| (written[..at].to_lowercase(), &written[at + 1..]));
        let mut split = split.filter(|(provider, _)| self.knows(provider));
        let (provider, name) =
            split.next().map_or((None, written), |(provider, name)| (Some(provider), name));
        Selection::of(provider, Some(name.to_owned()).filter(|name| !name.is_empty()))
    }

    fn knows(&self, provider: &str) -> bool {
        self.resolver.named(provider).is_some()
            || providers::all().any(|row| row.names.contains(&provider))
            || UNSUPPORTED.iter().any(|row| row.name == provider)
    }

    /// The providers that are set up, the main one first.
    pub(crate) fn providers(&self) -> Vec<String> {
        let mut names: Vec<String> = self.main.iter().map(|main| main.provider_name.clone()).collect();
        let keyed = self.resolver.hosted.iter().filter(|account| account.is_set_up());
        let named = self.resolver.named.iter().map(|named| named.name.clone());
        for name in keyed.map(|account| account.provider.name().to_owned()).chain(named) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The names under `models` in the settings of `model`'s provider.
    pub(crate) fn written_neighbours(&self, model: &Model) -> Vec<String> {
        let named = self.resolver.named(&model.provider_name).into_iter();
        named.flat_map(|named| named.models.keys().chain(&named.defaults.name)).cloned().collect()
    }

    /// What makes `selection` the main model in `config.yaml`.
    pub(crate) fn change_to(&self, selection: &Selection) -> Result<Change, NoModel> {
        let (model, before, main) = (self.select(selection)?, self.main(), &self.resolver.main);
        let mut change = Change::default();
        let provider =
            selection.provider.as_deref().or(before.as_ref().ok().map(|before| before.provider_name()));
        let saved = self.everywhere.read().provider.clone();
        let stays = |name: &str| saved.as_deref().map_or(self.resolver.is_main(name), |saved| saved == name);
        if let Some(provider) = provider.filter(|name| selection.provider.is_some() && !stays(name)) {
            let is_own =
                main.base_url.as_ref().is_some_and(|url| self.resolver.usual_account_at(url).is_none());
            if is_own || !main.keys.all.is_empty() || !main.extras.headers.is_empty() {
                return Err(NoModel(
                    "The model section of config.yaml holds the address or key of the provider in use, which \
                     this would erase. Move them to an entry under providers first, or run `petasos setup model`."
                        .to_owned(),
                ));
            }
            let old = [
                "model.base_url",
                "model.api_base",
                "base_url",
                "model.api_mode",
                "model.extra_body",
                "model.max_tokens",
            ];
            old.into_iter().fold(&mut change, Change::unset).set("model.provider", provider);
        }
        if before.is_ok_and(|before| before.id != model.id) {
            ["model.context_length", "context_length", "model.price"]
                .into_iter()
                .fold(&mut change, Change::unset);
        }
        change.set("model.default", model.name());
        Ok(change)
    }

    /// Has this process follow a change that was saved in `config.yaml`.
    pub(crate) fn adopt(&self, selection: &Selection) {
        let mut everywhere = self.everywhere.write();
        *everywhere = selection.over(&everywhere);
    }

    /// Of every provider that can have keys.
    pub(crate) fn keyrings(&self) -> Vec<Keyring> {
        fn ring<'k>(
            provider: &str,
            variable: Option<&String>,
            keys: impl Iterator<Item = (&'k str, &'k SecretString)>,
        ) -> Keyring {
            let keys = keys.map(|(setting, key)| (setting.to_owned(), key.clone())).collect();
            Keyring { provider: provider.to_owned(), variable: variable.cloned(), keys }
        }
        let resolver = &self.resolver;
        let named = resolver
            .named
            .iter()
            .map(|named| ring(&named.name, named.key_variable.as_ref(), named.secrets()));
        let hosted = resolver.hosted.iter().map(|account| {
            ring(account.provider.name(), Some(&account.keys.setting), account.keys.secrets())
        });
        named.chain(hosted).chain([ring("model", None, resolver.main.keys.secrets())]).collect()
    }

    pub(crate) fn keyring(&self, provider: &str) -> Result<Keyring, NoModel> {
        let written = provider.trim().to_lowercase();
        let name = match (
            self.resolver.named(&written),
            providers::all().find(|row| row.names.contains(&&*written)),
        ) {
            (Some(named), _) => named.name.as_str(),
            (None, Some(row)) if row.key_variables.is_empty() => "model",
            (None, row) => row.map_or(written.as_str(), |row| row.name()),
        };
        let ring = self.keyrings().into_iter().find(|ring| ring.provider == name);
        ring.ok_or_else(|| self.resolver.unusable_provider(&written))
    }
}
