//! Each platform's home channel: where the agent writes when nobody asked.

use std::sync::Arc;

use dashmap::DashMap;
use petasos_adapter::{Address, Admission, ChatId, Connector, Platform, ThreadId};

use super::link::Link;
use crate::config::{Config, ConfigError, Home, set_variables};
use crate::domain::platforms::home_variable;
use crate::domain::{Origin, text};
use crate::store::{Store, StoreError};

pub(crate) struct HomeChannels {
    chosen: DashMap<Platform, Address>,
    connectors: Vec<Connector>,
    home: Home,
    store: Store,
}

impl HomeChannels {
    pub(super) fn from_config(
        config: &Config,
        store: &Store,
        connectors: &[Connector],
        links: &[Arc<Link>],
    ) -> Self {
        let chosen = connectors.iter().filter_map(|connector| {
            let (section, variable) = (config.platform(connector.name), home_variable(connector));
            let read = |key: &str, suffix: &str| {
                section.get::<String>(&format!("home_channel.{key}"), Some(&format!("{variable}{suffix}")))
            };
            // Hermes writes these two beside the id, and they say nothing that we need.
            let _ = (read("name", "_NAME"), section.get::<String>("home_channel.platform", None));
            let (thread, written) =
                (read("thread_id", "_THREAD_ID").map(ThreadId::new), read("chat_id", "")?);
            let platform = Platform::new(connector.name);
            // A number or an address has many spellings, and the adapter reports one.
            let link = links.iter().find(|link| link.platform == platform);
            let known = link.and_then(|link| link.adapter.read_address(&written));
            let (chat, in_id) = known.unwrap_or_else(|| (ChatId::new(written), None));
            Some((platform.clone(), Address { platform, chat, thread: thread.or(in_id) }))
        });
        Self {
            chosen: chosen.collect(),
            connectors: connectors.to_vec(),
            home: config.home().clone(),
            store: store.clone(),
        }
    }

    /// The chosen chat, else the first in which an owner wrote. An event is nobody's writing.
    pub(crate) fn get(&self, platform: &Platform) -> Result<Option<Address>, StoreError> {
        match self.chosen.get(platform) {
            Some(address) => Ok(Some(address.clone())),
            None if self.connector(platform).is_some_and(|it| it.admission == Admission::Events) => Ok(None),
            None => self.store.first_owner_chat(platform),
        }
    }

    fn connector(&self, platform: &Platform) -> Option<&Connector> {
        self.connectors.iter().find(|connector| connector.name == platform.as_str())
    }

    pub(super) fn variable(&self, platform: &Platform) -> Option<String> {
        self.connector(platform).map(home_variable)
    }

    pub(super) fn set(&self, origin: &Origin) -> Result<(), ConfigError> {
        let address = &origin.address;
        let Some(variable) = self.variable(&address.platform) else { return Ok(()) };
        let name = text::one_line(origin.chat_name.as_deref().unwrap_or_default(), 100);
        set_variables(
            &self.home,
            &[
                (&variable, address.chat.as_str()),
                (&format!("{variable}_THREAD_ID"), address.thread.as_ref().map_or("", ThreadId::as_str)),
                (&format!("{variable}_NAME"), &name),
            ],
        )?;
        self.chosen.insert(address.platform.clone(), address.clone());
        Ok(())
    }
}
