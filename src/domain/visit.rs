//! Ways in that show the answer themselves. Stored as JSON, so a new field needs a default.

use std::path::{Path, PathBuf};

use petasos_adapter::Platform;
use serde::{Deserialize, Serialize};

use super::{Asking, Envelope, Speaker};

/// Its sessions' source, and its name in `platform_toolsets`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Door {
    Cli,
    ApiServer,
    Dashboard,
    Acp,
    Library,
    Batch,
}

impl Door {
    /// What its turns never have. A batch's scope is erased with its answer, and has no chat.
    pub(crate) fn withheld_toolsets(self) -> Vec<String> {
        let of_batch = ["memory", "session_search", "cronjob", "messaging", "clarify"];
        of_batch.into_iter().filter(|_| self == Self::Batch).map(str::to_owned).collect()
    }
}

/// How a visitor wants its turns run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wishes {
    pub(crate) door: Door,
    pub(crate) asking: Asking,
    /// `/model` overrules these two.
    pub(crate) model: Option<String>,
    pub(crate) provider: Option<String>,
    /// With `Some`, it has no others. Naming one does not turn it on where it is off.
    pub(crate) toolsets: Option<Vec<String>>,
    /// Their instructions stand in the system prompt.
    pub(crate) skills: Vec<String>,
    /// Added to the system prompt.
    pub(crate) instructions: Option<String>,
    /// Where tools start, and context files are read. It grants nothing.
    pub(crate) folder: Option<PathBuf>,
    /// In place of `agent.max_turns`.
    pub(crate) most_steps: Option<u32>,
}

impl Wishes {
    pub(crate) fn new(door: Door, asking: Asking) -> Self {
        Self {
            door,
            asking,
            model: None,
            provider: None,
            toolsets: None,
            skills: Vec::new(),
            instructions: None,
            folder: None,
            most_steps: None,
        }
    }
}

impl Envelope {
    /// The owner, at `door`.
    pub(crate) fn at(door: Door) -> Self {
        Self { speaker: Speaker { platform: Platform::new(door), ..Speaker::terminal() }, ..Self::terminal() }
    }

    /// Where an errand or a visitor asked to work.
    pub(crate) fn folder(&self) -> Option<&Path> {
        match &self.errand {
            Some(errand) => errand.folder.as_deref(),
            None => self.visit.as_ref()?.folder.as_deref(),
        }
    }
}
