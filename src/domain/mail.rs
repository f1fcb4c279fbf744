//! What waits in the inbox and the outbox. Stored as JSON, so a new field needs a default.

use petasos_adapter::{Address, Button, MessageId, OutgoingFile, Post};
use serde::{Deserialize, Serialize};

use super::{Errand, Origin, Scope, Speaker, Timestamp, Wishes};

/// On whose behalf work is done, and where the answer goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) speaker: Speaker,
    pub(crate) scope: Scope,
    /// `None` where the entrance shows the answer itself, as the terminal does, and for errands.
    pub(crate) origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) errand: Option<Box<Errand>>,
    /// If a visitor sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) visit: Option<Box<Wishes>>,
}

/// A message or command for the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub(crate) envelope: Envelope,
    pub(crate) post: Post,
    pub(crate) sent_at: Timestamp,
    /// It is a button's command, and the origin's message is the one that has the button.
    pub(crate) pressed: bool,
    pub(crate) stopped: Stopped,
    /// Its text nearly fills a message, so the platform may have split it.
    #[serde(default)]
    pub(crate) cut_short: bool,
}

/// What a letter stopped when it arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stopped {
    pub(crate) turn: bool,
    pub(crate) waiting_messages: usize,
}

/// A message for a chat, of any length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub(crate) to: Address,
    pub(crate) scope: Scope,
    pub(crate) markdown: String,
    /// Sent after the text, one message each.
    pub(crate) files: Vec<OutgoingFile>,
    /// Shown under the last part of the text.
    pub(crate) buttons: Vec<Vec<Button>>,
    pub(crate) reply_to: Option<MessageId>,
    pub(crate) quiet: bool,
    /// The message that the first part is written over, where the platform allows.
    pub(crate) replaces: Option<Replaces>,
    /// Our own messages that go once this has arrived.
    pub(crate) removes: Vec<MessageId>,
    /// Better lost than repeated, where the platform cannot say whether it arrived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) at_most_once: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ParcelId(pub(crate) i64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Replaces {
    Message(MessageId),
    /// The last part of a parcel that is ahead in the same chat.
    Parcel(ParcelId),
}

impl Envelope {
    pub(crate) fn terminal() -> Self {
        Self { speaker: Speaker::terminal(), scope: Scope::owner(), origin: None, errand: None, visit: None }
    }

    /// The way in: a platform, a door, or an errand's source.
    pub(crate) fn source(&self) -> &str {
        self.errand.as_ref().map_or(self.speaker.platform.as_str(), |errand| errand.source.into())
    }

    /// The answer as a parcel, if there is a chat to answer in.
    pub(crate) fn reply(&self, markdown: impl Into<String>) -> Option<Parcel> {
        let origin = self.origin.as_ref()?;
        Some(Parcel {
            // Among several speakers, an answer must show what it answers.
            reply_to: origin.is_group().then(|| origin.message.clone()),
            ..Parcel::new(origin.address.clone(), self.scope.clone(), markdown)
        })
    }
}

impl Letter {
    pub(crate) fn new(envelope: Envelope, text: impl Into<String>) -> Self {
        let post = Post { text: text.into(), addressed: true, ..Post::default() };
        Self {
            envelope,
            post,
            sent_at: chrono::Utc::now(),
            pressed: false,
            cut_short: false,
            stopped: Stopped::default(),
        }
    }
}

impl Parcel {
    pub(crate) fn new(to: Address, scope: Scope, markdown: impl Into<String>) -> Self {
        let markdown = markdown.into();
        Self {
            to,
            scope,
            markdown,
            files: Vec::new(),
            buttons: Vec::new(),
            reply_to: None,
            quiet: false,
            replaces: None,
            removes: Vec::new(),
            at_most_once: false,
        }
    }

    pub(crate) fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }
}
