//! What the settings make of the gateway, and how the layers above reach it.

use std::sync::Arc;

use serde_json::Value;

use super::media::Media;
use super::{Gateway, Setup};
use crate::agent::Workshop;
use crate::config::Secrets;
use crate::conversation::Conversations;
use crate::cron::Jobs;
use crate::domain::Command;
use crate::store::Store;

/// A reload replaces them all.
pub(crate) struct Parts {
    pub(crate) setup: Setup,
    pub(crate) media: Media,
    pub(crate) conversations: Conversations,
    pub(crate) jobs: Arc<Jobs>,
}

impl Gateway {
    pub(crate) fn workshop(&self) -> &Arc<Workshop> {
        &self.conversations.workshop
    }

    pub(crate) fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    pub(crate) fn command_table(&self) -> &[Command] {
        &self.conversations.commands
    }

    pub(crate) fn setup(&self) -> &Setup {
        &self.setup
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.workshop().secrets
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        self.secrets().mask(text).into_owned()
    }

    pub(crate) fn masked_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.masked(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.masked_json(item)).collect(),
            Value::Object(fields) => Value::Object(
                fields
                    .into_iter()
                    .map(|(name, value)| (self.masked(&name), self.masked_json(value)))
                    .collect(),
            ),
            other => other,
        }
    }
}
