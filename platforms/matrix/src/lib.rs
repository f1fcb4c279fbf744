//! The Matrix adapter: the client-server API, without end-to-end encryption.
//!
//! Internal to petasos.

mod api;
mod config;
#[cfg(test)]
mod fuzz;
mod gaps;
mod history;
mod html;
mod inbound;
mod invitations;
mod media;
mod room;
mod send;
mod sync;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Cache, Capabilities, ChatId, Connector, Credential,
    DownloadError, Intake, LinkError, MessageId, Outgoing, SendError, Settings, Signal, ThreadId, digest,
};

use crate::api::Api;
use crate::config::Config;
use crate::room::Chat;

const NAME: &str = "matrix";
const TYPING_LASTS: Duration = Duration::from_secs(6);

pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "Matrix",
    home_variable: Some("MATRIX_HOME_ROOM"),
    capabilities: Capabilities {
        // An event holds 65,536 bytes, and an edit carries its text twice.
        max_text: 16_000,
        max_download: 100 << 20,
        max_upload: 100 << 20,
        typing_lasts: Some(TYPING_LASTS),
        edits: true,
        read_back: true,
        shows_stages: true,
        follows_threads: true,
        groups: true,
        catches_up: true,
        ..Capabilities::TEXT_ONLY
    },
    outage_loses: "All but a room's latest 2,000 events",
    tested_against: "Synapse, and a strict fake",
    configure,
    credentials: &[
        Credential {
            key: "homeserver",
            variable: "MATRIX_HOMESERVER",
            secret: false,
            hint: "Register an account for the bot, and give its homeserver, such as https://matrix.example.org.",
        },
        Credential {
            key: "token",
            variable: "MATRIX_ACCESS_TOKEN",
            secret: true,
            hint: "Log the bot's account in to get an access token; docs/matrix.md has the command.",
        },
        // Nobody could send a code first, since a stranger's invitation is not accepted.
        Credential {
            key: "allow_from",
            variable: "MATRIX_ALLOWED_USERS",
            secret: false,
            hint: "Give your own Matrix id, such as @you:example.org. Only those listed can invite the bot.",
        },
    ],
    first_message: |bot, _| format!("Invite {bot} to a room without encryption, and write there."),
    ..Connector::USUAL
};

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let (config, homeserver, login) = Config::read(settings)?;
    let api = Api::new(homeserver, login, settings.proxies());
    Some(Arc::new(Matrix { config, api, marks: Cache::default(), failed_batches: AtomicUsize::new(0) }))
}

struct Matrix {
    config: Config,
    api: Api,
    /// For a message, our latest reaction to it.
    marks: Cache<MessageId>,
    /// How often in a row a room in the next batch could not be read.
    failed_batches: AtomicUsize,
}

#[async_trait]
impl Adapter for Matrix {
    /// Stands for the homeserver. Notes are named after the user, so they outlive a new token.
    fn account(&self) -> AccountId {
        AccountId::new(digest(self.api.http.base().as_str()))
    }

    fn capabilities(&self) -> &Capabilities {
        &self.config.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        send::text(markdown).to_string().len()
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let (chat, thread) = match written.split_once(":$") {
            Some((chat, root)) => (chat, Some(ThreadId::new(format!("${root}")))),
            None => (written, None),
        };
        Chat::read(chat).ok().map(|_| (ChatId::new(chat), thread))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        Ok(self.api.whoami().await?)
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        sync::receive(self, intake.as_ref()).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        send::message(&self.api, to, part).await
    }

    async fn edit(&self, to: &Address, message: &MessageId, part: &Outgoing) -> Result<(), SendError> {
        send::edit(&self.api, to, message, part).await
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        send::signal(self, Chat::read(to.chat.as_str())?.room, signal).await
    }

    async fn find_sent(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        history::find_sent(&self.api, Chat::read(to.chat.as_str())?.room, part).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        media::download(&self.api, &attachment.source, file, self.config.capabilities.max_download).await
    }
}
