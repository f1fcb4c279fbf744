//! What a visitor is shown. Every text in it is masked.

use std::path::PathBuf;

use petasos_adapter::Button;
use serde::Serialize;
use serde_json::Value;

use crate::domain::{ExitReason, Need, SessionId, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Happening {
    /// The next piece of what the model writes. Pieces before a `Call` were an aside.
    Text {
        text: String,
    },
    /// The pieces since the last `Call` came to nothing.
    Discard,
    /// `subject` is the argument that says most. A call may still be refused, or asked about.
    Call {
        id: String,
        name: String,
        arguments: Value,
        subject: String,
    },
    /// A long text is shortened.
    Result {
        id: String,
        text: String,
        failed: bool,
    },
    /// The turn waits. To answer, say a button's `data`, or `/approve`, `/deny` or plain words.
    Question {
        token: String,
        markdown: String,
        buttons: Vec<Vec<Button>>,
        expires: Timestamp,
        need: Need,
    },
    /// The question is answered, dropped or expired, and `markdown` takes its place.
    Settled {
        token: String,
        markdown: String,
    },
    /// From the gateway, ahead of the answer.
    Notice {
        markdown: String,
    },
    /// A command's answer.
    Said {
        markdown: String,
        buttons: Vec<Vec<Button>>,
    },
    Ended(Ended),
    /// All that was said in the lane has been dealt with, and all that came of it has been shown.
    Idle,
}

/// A turn's end, which is stored by now.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Ended {
    /// Compression and resets change it.
    pub(crate) session: SessionId,
    pub(crate) reason: ExitReason,
    /// Whole, as CommonMark, without its `MEDIA:` tags.
    pub(crate) answer: Option<String>,
    /// The answer stops at the model's output limit.
    pub(crate) cut_off: bool,
    /// What went wrong and what to do, as plain text. A stop is no problem.
    pub(crate) problem: Option<String>,
    pub(crate) usage: TurnUsage,
    pub(crate) files: Vec<SharedFile>,
}

/// Of all the model calls of one turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct TurnUsage {
    /// Cached or not.
    pub(crate) input: u64,
    pub(crate) cached_input: u64,
    pub(crate) output: u64,
    /// `None` if no price is known.
    pub(crate) usd: Option<f64>,
}

/// A file that the model named with `MEDIA:`, and that the speaker's tools could read just then.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct SharedFile {
    /// Absolute. To send its bytes anywhere, open it through the sandbox again.
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    pub(crate) size: u64,
}

impl Ended {
    /// Why there is no whole answer, as plain text, for someone who only waits for one.
    pub(crate) fn failure(&self) -> Option<String> {
        self.problem.clone().or_else(|| match self.reason {
            ExitReason::StoppedBetweenCalls | ExitReason::StoppedDuringCall => Some("interrupted".to_owned()),
            _ => self.cut_off.then(|| "the answer was cut off at the model's output limit".to_owned()),
        })
    }

    /// The answer, with a `MEDIA:` line for each file.
    pub(crate) fn plain_answer(&self) -> Option<String> {
        let files = self.files.iter().map(|file| format!("MEDIA:{}", file.path.display()));
        let lines = self.answer.iter().filter(|answer| !answer.is_empty()).cloned().chain(files);
        lines.reduce(|all, line| format!("{all}\n{line}"))
    }
}

impl Happening {
    /// Whether a slow reader can do without it.
    pub(super) fn is_piece(&self) -> bool {
        matches!(self, Self::Text { .. } | Self::Call { .. } | Self::Result { .. } | Self::Notice { .. })
    }
}
