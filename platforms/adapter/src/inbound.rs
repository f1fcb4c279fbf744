//! What arrives from a platform. The core stores these values as JSON, so a new field needs a
//! default.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Address, ChatId, EventKey, MessageId, SendError, UserId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inbound {
    pub key: EventKey,
    pub address: Address,
    pub chat_kind: ChatKind,
    pub chat_name: Option<String>,
    pub sender: Sender,
    /// The message itself, or the one whose button was pressed.
    pub message: MessageId,
    /// Seconds since the Unix epoch, by the platform's clock.
    pub sent_at: i64,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatKind {
    Dm,
    Group,
    Forum,
    Channel,
    Thread,
    /// A thread that not everyone in its channel can read.
    PrivateThread,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    pub id: UserId,
    /// Chosen by the sender: for display, never for access.
    pub name: String,
    pub is_bot: bool,
    /// The platform's own role ids, where it has them. The first is the one that everyone on that
    /// server holds, and so names the server.
    pub roles: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Post(Post),
    /// Carries [`crate::Button::data`]. A client can forge it.
    Press(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Post {
    /// Without our own mention. A command for us reads `/name arguments`. What has no text of its
    /// own, such as a location, is described in brackets.
    pub text: String,
    /// It mentions the bot, replies to it, or is what the platform itself takes for a command.
    pub addressed: bool,
    /// It only looks like a command, and so addresses the bot if that has one of this name.
    pub may_be_command: bool,
    pub quote: Option<Quote>,
    pub attachments: Vec<Attachment>,
    /// Shared by the posts of one album.
    pub album: Option<String>,
    /// A new version of an earlier message.
    pub edited: bool,
}

/// The message, or the passage, that a post replies to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub author: Option<String>,
    pub text: String,
}

/// A file that the platform holds. Nothing is fetched until the sender is admitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// What [`crate::Adapter::download`] needs to fetch it.
    pub source: String,
    pub kind: MediaKind,
    /// Chosen by the sender: not safe as a path.
    pub name: String,
    pub size: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MediaKind {
    Image,
    Voice,
    Audio,
    Video,
    Document,
}

impl MediaKind {
    /// From a type such as `image/png`. Only the platform can tell a voice note from other audio.
    pub fn of_type(media_type: &str) -> Self {
        match media_type.split('/').next() {
            Some("image") => Self::Image,
            Some("audio") => Self::Audio,
            Some("video") => Self::Video,
            _ => Self::Document,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("it is larger than the {} MB that this platform lets a bot download", .0 / 1_000_000)]
    TooLarge(u64),
    /// Trying again may help.
    #[error("{0}")]
    Interrupted(String),
    #[error("{0}")]
    Refused(String),
}

impl From<SendError> for DownloadError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::NotSent(why) | SendError::Unconfirmed(why) => Self::Interrupted(why),
            SendError::RateLimited(_) => Self::Interrupted(error.to_string()),
            SendError::Refused(why) | SendError::Unauthorized(why) => Self::Refused(why),
            SendError::Moved(_) => Self::Refused(error.to_string()),
        }
    }
}

impl From<std::io::Error> for DownloadError {
    fn from(error: std::io::Error) -> Self {
        Self::Refused(format!("it could not be saved: {error}"))
    }
}

#[derive(Clone, Debug)]
pub struct AdmittedChat {
    pub id: ChatId,
    /// The private chat of an owner or a member. Of the others there can be any number.
    pub is_members: bool,
}

/// What an adapter knows of who reads a chat.
#[derive(Clone, Debug)]
pub enum Readers {
    /// The chat is private.
    One(UserId),
    /// The bot listens there, and came only because an admitted person asked it to.
    Hosts,
    Unknown,
}

/// The core, as a receiving adapter sees it.
#[async_trait]
pub trait Intake: Send + Sync {
    /// Returns once every event is stored durably or turned away. Repeats do nothing.
    async fn accept(&self, events: Vec<Inbound>) -> Result<(), NotStored>;

    /// Whether `accept` would start work for this event. Ask before doing anything on its sender's
    /// behalf, such as opening a thread.
    async fn would_answer(&self, event: &Inbound) -> Result<bool, NotStored>;

    /// The chats in which the bot has been spoken to, and still would answer. Members' come first.
    /// Without `among`, every known chat is read.
    async fn admitted_chats(&self, _among: Option<Vec<ChatId>>) -> Result<Vec<AdmittedChat>, NotStored> {
        Ok(Vec::new())
    }

    /// Reports that messages there may never be read. An admitted chat is asked to write again, unless
    /// `gap`, which is any name for the unread stretch, is the one that it was last told of.
    async fn missed(&self, _chat: &Address, _readers: Readers, _gap: &str) -> Result<(), NotStored> {
        Ok(())
    }

    /// What this account has noted down, such as cursors.
    async fn notes(&self) -> Result<BTreeMap<String, String>, NotStored>;

    /// `None` removes the note.
    async fn note(&self, name: &str, value: Option<&str>) -> Result<(), NotStored>;

    /// Reports proof that the connection works, such as a completed poll.
    fn connected(&self);

    /// Reports that a message which the platform had accepted did not arrive.
    fn lost(&self, _why: &str) {}
}

/// The events are not stored, so the platform must not be told that they arrived.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("could not store a message: {0}")]
pub struct NotStored(pub String);
