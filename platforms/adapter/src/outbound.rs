//! What goes to a platform, and how a send can end.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ChatId, MediaKind, MessageId};

/// What a platform can do.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// In the unit of [`crate::Adapter::measure`].
    pub max_text: usize,
    pub max_download: u64,
    pub max_upload: u64,
    /// How long one typing signal shows; `None` where there is no such signal.
    pub typing_lasts: Option<Duration>,
    pub edits: bool,
    pub buttons: bool,
    /// Whether [`crate::Adapter::find_sent`] can settle an unconfirmed send.
    pub read_back: bool,
    /// Whether it wants [`Signal::Stage`].
    pub shows_stages: bool,
    /// In a thread where the bot has answered, it needs no further mention.
    pub follows_threads: bool,
    /// It has chats of several people, where the bot hears the talk that is not meant for it too.
    pub groups: bool,
    /// What was written while the gateway was down still reaches it.
    pub catches_up: bool,
}

impl Capabilities {
    /// Text, one to one. A size of 0 means that no file goes that way.
    pub const TEXT_ONLY: Self = Self {
        max_text: 4000,
        max_download: 0,
        max_upload: 0,
        typing_lasts: None,
        edits: false,
        buttons: false,
        read_back: false,
        shows_stages: false,
        follows_threads: false,
        groups: false,
        catches_up: false,
    };
}

/// One message that fits the platform.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outgoing {
    /// CommonMark with tables and strikethrough. With `file`, empty or a few words of caption.
    pub markdown: String,
    pub file: Option<OutgoingFile>,
    /// Rows of buttons.
    pub buttons: Vec<Vec<Button>>,
    /// Sent without the reference if that message is gone.
    pub reply_to: Option<MessageId>,
    /// Arrives without a sound.
    pub quiet: bool,
    /// The same for every attempt at this part; at most 25 ASCII characters.
    pub nonce: String,
    /// Milliseconds since the Unix epoch. No attempt at this part was made earlier.
    pub queued_at: i64,
    /// For a read-back: the latest messages that went to this chat before it, however alike they look.
    pub follows: Vec<MessageId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutgoingFile {
    pub path: PathBuf,
    pub name: String,
    /// A wish: what the platform will not take as this kind goes as a document.
    pub kind: MediaKind,
}

impl OutgoingFile {
    /// Without what would end or escape the name in a form's header.
    pub fn form_name(&self) -> String {
        self.name.replace(|c: char| c.is_control() || "\"\\/".contains(c), "_")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// At most 64 bytes.
    pub data: String,
}

/// A sign in the chat that is not a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    Typing,
    /// Marks a message as received while the agent is busy.
    Seen(MessageId),
    /// Removes one of our own messages. Succeeds if it is already gone.
    Delete(MessageId),
    /// Marks how the work on a person's message stands, in place of any earlier mark.
    Stage(MessageId, Stage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Working,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MenuEntry {
    pub name: String,
    pub summary: String,
}

/// Classified once, where the response is parsed. The text holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error("rate limited for {0:?}")]
    RateLimited(Duration),
    /// The request certainly did not arrive.
    #[error("not sent: {0}")]
    NotSent(String),
    /// A time-out, a 5xx or an unreadable answer: the message may have arrived.
    #[error("not confirmed: {0}")]
    Unconfirmed(String),
    /// This message will never be taken.
    #[error("refused: {0}")]
    Refused(String),
    /// No message will be taken until the credentials change.
    #[error("{0}")]
    Unauthorized(String),
    /// The chat lives on under another id.
    #[error("the chat moved to {0}")]
    Moved(ChatId),
}

impl SendError {
    /// For a step that comes before the message itself, which therefore did not arrive.
    pub fn before_sending(self) -> Self {
        match self {
            Self::Unconfirmed(why) => Self::NotSent(why),
            error => error,
        }
    }
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        // Some platforms put the token in the URL.
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        if error.is_connect() || error.is_builder() { Self::NotSent(text) } else { Self::Unconfirmed(text) }
    }
}
