//! The skills as their list shows them: where each came from, and whether it can be used.

use serde::Serialize;

use super::Hub;
use super::shelf::Record;
use crate::knowledge::skills::catalogue::name_of;
use crate::knowledge::skills::{Shelf, Skill, Unusable};

#[derive(Clone, Copy, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum State {
    Enabled,
    Disabled,
    Unavailable,
    #[serde(rename = "not set up")]
    #[strum(serialize = "not set up")]
    NotSetUp,
    #[default]
    Broken,
}

/// A row of the list of skills.
#[derive(Default, Serialize)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) description: String,
    category: String,
    pub(crate) state: State,
    /// Why it is `broken`, `unavailable` or `not set up`, or that its record is damaged.
    pub(crate) problem: Option<String>,
    /// Where it was installed from, else `local`, `external` or `bundled`.
    pub(crate) source: String,
    revision: Option<String>,
    pub(crate) edited: bool,
    folder: Option<String>,
}

impl Hub {
    /// On the platform `source`, with a sentence on what this machine lacks for it.
    pub(super) fn state(&self, skill: &Skill, source: &str) -> (State, Option<String>) {
        let name = &skill.manifest.name;
        match (self.skills.admits(skill, source), self.skills.lacks(skill)) {
            (Err(Unusable::Disabled), _) => (State::Disabled, None),
            (Err(why), _) => (State::Unavailable, Some(format!("{name} cannot be used: {why}."))),
            (Ok(()), Some(lacking)) => (State::NotSetUp, Some(format!("{name} needs {lacking}."))),
            (Ok(()), None) => (State::Enabled, None),
        }
    }

    pub(crate) fn list(&self) -> Vec<Listed> {
        let catalogue = self.skills.current();
        let loaded = catalogue.skills().map(|skill| {
            let record = if skill.shelf == Shelf::Installed { Record::of(&skill.folder) } else { Ok(None) };
            let (problem, record) = (record.as_ref().err().map(ToString::to_string), record.ok().flatten());
            let (state, obstacle) = self.state(skill, "");
            Listed {
                name: skill.manifest.name.clone(),
                description: skill.manifest.description.clone(),
                category: skill.category.clone(),
                state,
                problem: problem.or(obstacle),
                source: match (&record, skill.shelf) {
                    (Some(record), _) => record.source.to_string(),
                    (None, Shelf::Installed) => "local".to_owned(),
                    (None, shelf) => shelf.to_string(),
                },
                edited: record
                    .as_ref()
                    .is_some_and(|it| !it.edits(&skill.folder).is_ok_and(|it| it.is_empty())),
                revision: record.map(|record| record.revision),
                folder: (skill.shelf != Shelf::Bundled).then(|| skill.folder.display().to_string()),
            }
        });
        let broken = catalogue.broken.iter().map(|broken| Listed {
            name: name_of(&broken.folder),
            state: State::Broken,
            problem: Some(broken.to_string()),
            folder: Some(broken.folder.display().to_string()),
            ..Listed::default()
        });
        loaded.chain(broken).collect()
    }
}
