//! Work that nobody attends. Stored as JSON, so a new field needs a default.

use std::path::PathBuf;

use petasos_adapter::Address;
use serde::{Deserialize, Serialize};

use super::{Asking, Envelope, Origin, Scope};

/// Unattended work schedules nothing, writes only to its targets, and has nobody to ask.
const NEVER_UNATTENDED: [&str; 3] = ["cronjob", "messaging", "clarify"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Errand {
    pub(crate) source: Source,
    /// Plain text: its session's title, and its name in notices.
    pub(crate) label: String,
    /// Of the scheduled job that it is a run of.
    #[serde(default)]
    pub(crate) job_id: Option<String>,
    /// Where it was asked for. Its speaker's role is checked again as for that chat.
    pub(crate) origin: Option<Origin>,
    pub(crate) targets: Vec<Target>,
    /// CommonMark above the result.
    pub(crate) heading: Option<String>,
    pub(crate) tells_targets_of_failure: bool,
    /// Whether the targets' next turns are told what was delivered.
    pub(crate) mirrored: bool,
    pub(crate) model: Option<String>,
    pub(crate) provider: Option<String>,
    /// With `Some`, it has no others. Naming one does not turn it on where it is off.
    pub(crate) toolsets: Option<Vec<String>>,
    pub(crate) without_toolsets: Vec<String>,
    /// Their instructions stand before its task.
    #[serde(default)]
    pub(crate) skills: Vec<String>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) asking: Asking,
}

/// Its session's source, and its name in `platform_toolsets`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Source {
    Cron,
    Background,
    Webhook,
    Heartbeat,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) address: Address,
    /// Whose chat it is.
    pub(crate) scope: Scope,
}

impl Errand {
    pub(crate) fn new(source: Source, label: &str, targets: Vec<Target>) -> Self {
        Self {
            source,
            label: super::text::title(label),
            job_id: None,
            origin: None,
            targets,
            heading: None,
            tells_targets_of_failure: true,
            mirrored: true,
            model: None,
            provider: None,
            toolsets: None,
            without_toolsets: NEVER_UNATTENDED.map(str::to_owned).into(),
            skills: Vec::new(),
            folder: None,
            asking: Asking::Impossible,
        }
    }

    /// What its spending is counted under, if it recurs.
    pub(crate) fn job(&self) -> Option<String> {
        match self.source {
            Source::Cron => self.job_id.clone(),
            Source::Webhook | Source::Heartbeat => Some(self.label.clone()),
            Source::Background => None,
        }
    }

    /// Under the role and scope of `creator`, and apart from their chat: that gets no typing, preview
    /// or reply, and its talk stays out of the prompt.
    pub(crate) fn on_behalf_of(self, creator: &Envelope) -> Envelope {
        let errand = Self { origin: creator.origin.clone(), ..self };
        Envelope { origin: None, errand: Some(Box::new(errand)), visit: None, ..creator.clone() }
    }
}
