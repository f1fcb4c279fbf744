//! What a conversation has chosen for itself, and the model that follows from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Workshop;
use crate::config::{Config, Node};
use crate::domain::{Envelope, SessionId, SessionKey};
use crate::model::{Model, NoModel, Selection};
use crate::store::StoreError;

const VALUE: &str = "preferences";
const BUILT_IN: [(&str, &str); 4] = [
    ("concise", "Answer in as few words as will do. Leave out greetings and summaries."),
    ("creative", "Offer unusual ideas and several ways to go, in lively language."),
    ("teacher", "Explain step by step, with a small example, and check that you were understood."),
    ("technical", "Be exact. Assume an expert, and give the details, numbers and trade-offs."),
];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Preferences {
    pub(crate) model: Selection,
    /// A name that no personality has, such as `none`, turns the usual one off.
    pub(crate) personality: Option<String>,
}

pub(crate) struct Personalities {
    /// Prompts by name, in lower case.
    pub(crate) all: BTreeMap<String, String>,
    usual: Option<String>,
}

impl Personalities {
    pub(super) fn from_config(config: &Config) -> Self {
        let mut all = BTreeMap::from(BUILT_IN.map(|(name, prompt)| (name.to_owned(), prompt.to_owned())));
        for (name, node) in
            ["personalities", "agent.personalities"].iter().flat_map(|key| config.node(key).entries())
        {
            all.extend(prompt_in(&node).map(|prompt| (name.to_lowercase(), prompt)));
        }
        let usual = config.get::<String>("display.personality").map(|name| name.trim().to_lowercase());
        if usual
            .as_ref()
            .is_some_and(|name| !all.contains_key(name) && !["none", "default"].contains(&name.as_str()))
        {
            config.warn("display.personality", "names no personality; add it under agent.personalities");
        }
        Self { all, usual }
    }

    /// The name and the prompt.
    pub(crate) fn chosen(&self, preferences: &Preferences) -> Option<(&String, &String)> {
        self.all.get_key_value(preferences.personality.as_ref().or(self.usual.as_ref())?)
    }
}

fn prompt_in(node: &Node) -> Option<String> {
    let parts = [("system_prompt", ""), ("tone", "Tone: "), ("style", "Style: ")];
    let lines: Vec<String> = parts
        .iter()
        .filter_map(|(key, label)| Some(format!("{label}{}", node.get::<String>(key)?)))
        .collect();
    let description = node.get("description");
    node.value().or((!lines.is_empty()).then(|| lines.join("\n"))).or(description)
}

impl Workshop {
    pub(crate) fn preferences(&self, session: &SessionId) -> Result<Preferences, StoreError> {
        Ok(self.store.session_value(session, VALUE)?.unwrap_or_default())
    }

    /// Of the conversation under `key`, if one has begun.
    pub(crate) fn preferences_at(
        &self,
        envelope: &Envelope,
        key: &SessionKey,
    ) -> Result<Preferences, StoreError> {
        let session = self.store.current_session(&envelope.scope, key)?;
        session.map_or_else(|| Ok(Preferences::default()), |session| self.preferences(&session.id))
    }

    pub(crate) fn prefer(
        &self,
        envelope: &Envelope,
        key: &SessionKey,
        preferences: &Preferences,
    ) -> Result<(), StoreError> {
        let session = self.store.current_or_new_session(envelope, key)?;
        self.store.set_session_value(&session.id, VALUE, preferences)?;
        // Marks it as in use, or an automatic reset at the next message would undo the choice.
        match self.store.resume_session(&session, key) {
            Err(StoreError::SessionBusy) => Ok(()),
            outcome => outcome,
        }
    }

    pub(crate) fn model_in(
        &self,
        envelope: &Envelope,
        preferences: &Preferences,
    ) -> Result<Arc<Model>, NoModel> {
        self.models.select(&self.selection(envelope, preferences))
    }

    /// The conversation's own choice, then its job's, its visitor's or its chat's.
    pub(crate) fn selection(&self, envelope: &Envelope, preferences: &Preferences) -> Selection {
        let of_job =
            envelope.errand.as_ref().map(|job| Selection::of(job.provider.clone(), job.model.clone()));
        let of_job = of_job.or_else(|| {
            envelope.visit.as_ref().map(|wishes| Selection::of(wishes.provider.clone(), wishes.model.clone()))
        });
        preferences
            .model
            .over(of_job.as_ref().or(self.channels.model(envelope)).unwrap_or(&Selection::default()))
    }
}
