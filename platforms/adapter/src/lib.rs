//! What the core and a chat platform say to each other.
//!
//! Internal to petasos: nothing here is a stable interface.
//!
//! Adapters translate and the core decides. An adapter turns platform events into
//! [`Inbound`] values and one [`Outgoing`] part into one request. It does not split, retry,
//! pace, reconnect or judge who may speak.

// The fuzz targets share a file with those of the platforms.
#[cfg(test)]
extern crate self as petasos_adapter;

mod cache;
pub mod client;
#[cfg(test)]
mod fuzz;
pub mod gaps;
pub mod http;
mod ids;
mod inbound;
pub mod listener;
pub mod markdown;
mod outbound;
mod settings;
pub mod socket;
mod split;
pub mod webhook;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use cache::{AccessToken, Cache};
pub use ids::{AccountId, Address, ChatId, EventKey, MessageId, Platform, ThreadId, UserId, digest};
pub use inbound::{
    AdmittedChat, Attachment, ChatKind, Content, DownloadError, Inbound, Intake, MediaKind, NotStored, Post,
    Quote, Readers, Sender,
};
pub use outbound::{Button, Capabilities, MenuEntry, Outgoing, OutgoingFile, SendError, Signal, Stage};
pub use settings::{Admission, Connector, Credential, Settings, Unusable};
pub use split::split;

/// One bot account on one platform. Every request that it makes has a time-out.
#[async_trait]
pub trait Adapter: Send + Sync {
    /// Changes with the credentials, so that one bot's cursors never apply to another.
    fn account(&self) -> AccountId;

    fn capabilities(&self) -> &Capabilities;

    /// The length of `markdown` once rendered, in the unit of [`Capabilities::max_text`].
    fn measure(&self, markdown: &str) -> usize;

    /// Reads `chat[:thread]` if it has the shape of this platform's ids; anything else may be a name.
    /// The default takes numbers, and codes of capitals and digits such as `C024BE91L`.
    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let (chat, thread) =
            written.split_once(':').map_or((written, None), |(chat, thread)| (chat, Some(thread)));
        let is_code =
            chat.len() >= 9 && chat.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        let is_thread = |thread: &str| {
            !thread.is_empty() && thread.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        };
        ((is_code || chat.parse::<i64>().is_ok()) && thread.is_none_or(is_thread))
            .then(|| (ChatId::new(chat), thread.map(ThreadId::new)))
    }

    /// Checks the credentials that are set, and returns the bot's name. Takes no event, and disturbs
    /// no other connection.
    async fn identify(&self) -> Result<String, LinkError>;

    /// Hands events to `intake` until the connection fails; the core then backs off and calls
    /// again. An event is acknowledged only after `intake` has stored it. The future may be
    /// dropped at any point.
    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError>;

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError>;

    /// Replaces the text and buttons of a sent message. An edit that changes nothing succeeds.
    async fn edit(&self, _to: &Address, _message: &MessageId, _part: &Outgoing) -> Result<(), SendError> {
        Err(SendError::Refused("this platform cannot edit a message".to_owned()))
    }

    /// A sign that the platform lacks succeeds.
    async fn signal(&self, _to: &Address, _signal: &Signal) -> Result<(), SendError> {
        Ok(())
    }

    /// Looks for the message that an earlier attempt at `part` may have left. Called only where
    /// [`Capabilities::read_back`] is set.
    async fn find_sent(&self, _to: &Address, _part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        Ok(None)
    }

    /// Streams an attachment into `file`, and gives up past [`Capabilities::max_download`].
    async fn download(
        &self,
        _attachment: &Attachment,
        _file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        Err(DownloadError::Refused("this platform has no files".to_owned()))
    }

    /// Shows the commands in the platform's own menu, where a bot can change that.
    async fn publish_menu(&self, _entries: &[MenuEntry]) -> Result<(), SendError> {
        Ok(())
    }
}

/// Why an adapter stopped receiving. The text names the cause and the fix, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("{0}")]
    Interrupted(String),
    #[error("rate limited for {0:?}")]
    RateLimited(Duration),
    /// Another program is taking this bot's events.
    #[error("{0}")]
    Conflict(String),
    /// Bad credentials or missing rights: only the operator can help.
    #[error("{0}")]
    Rejected(String),
    #[error(transparent)]
    NotStored(#[from] NotStored),
}

impl From<SendError> for LinkError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::RateLimited(wait) => Self::RateLimited(wait),
            SendError::Unauthorized(why) => Self::Rejected(why),
            SendError::NotSent(why) | SendError::Unconfirmed(why) => Self::Interrupted(why),
            SendError::Refused(_) | SendError::Moved(_) => Self::Interrupted(error.to_string()),
        }
    }
}
