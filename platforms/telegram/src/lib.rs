//! The Telegram adapter: the Bot API by long polling or a webhook.
//!
//! Internal to petasos. Requests are teloxide's payloads, posted with our own client, which sees
//! the status code and never puts the token into an error.

mod api;
mod config;
mod files;
#[cfg(test)]
mod fuzz;
mod inbound;
mod poll;
mod render;
mod send;
#[cfg(test)]
mod tests;
mod webhook;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Capabilities, ChatId, Connector, Credential, DownloadError,
    Intake, LinkError, MenuEntry, MessageId, Outgoing, SendError, Settings, Signal, ThreadId, digest,
};
use secrecy::ExposeSecret;

use crate::api::Api;
use crate::config::Config;
use crate::poll::Poller;

pub const CONNECTOR: Connector = Connector {
    name: "telegram",
    title: "Telegram",
    capabilities: Capabilities {
        max_text: render::MAX_TEXT,
        max_download: 20 * 1024 * 1024,
        max_upload: 50 * 1024 * 1024,
        typing_lasts: Some(Duration::from_secs(5)),
        edits: true,
        buttons: true,
        read_back: false,
        shows_stages: false,
        follows_threads: false,
        groups: true,
        catches_up: true,
    },
    outage_loses: "Messages older than 24 hours, and button presses",
    configure,
    credentials: &[Credential {
        key: "token",
        variable: "TELEGRAM_BOT_TOKEN",
        secret: true,
        hint: "Send /newbot to https://t.me/BotFather, and copy the token that it gives you.",
    }],
    first_message: |bot, code| {
        format!("Or open https://t.me/{}?start={code} and press Start.", bot.trim_start_matches('@'))
    },
    ..Connector::USUAL
};

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let config = Config::read(settings)?;
    let account = AccountId::new(digest(config.token.expose_secret()));
    let capabilities = Capabilities {
        max_download: config.max_download(),
        max_upload: config.max_upload(),
        shows_stages: config.reactions,
        ..CONNECTOR.capabilities
    };
    Some(Arc::new(Telegram {
        account,
        capabilities,
        api: Arc::new(Api::new(config, settings.proxies())),
        poller: Default::default(),
    }))
}

struct Telegram {
    account: AccountId,
    capabilities: Capabilities,
    api: Arc<Api>,
    /// Locked while receiving, since Telegram allows one poll at a time.
    poller: tokio::sync::Mutex<Poller>,
}

#[async_trait]
impl Adapter for Telegram {
    fn account(&self) -> AccountId {
        self.account.clone()
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        render::render(markdown).length()
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        send::read_address(written)
    }

    async fn identify(&self) -> Result<String, LinkError> {
        let me = poll::me(&self.api).await?;
        Ok(me.mention().unwrap_or(me.first_name))
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        if let Some(webhook) = &self.api.config.webhook {
            return webhook.run(&self.api, intake).await;
        }
        webhook::withdraw(&self.api, intake.as_ref()).await?;
        self.poller.lock().await.run(&self.api, intake.as_ref()).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        match &part.file {
            Some(file) => {
                let mut envelope = send::envelope(to, part)?;
                envelope.text = render::render(&part.markdown).plain;
                files::upload(&self.api, envelope, file).await
            }
            None => send::message(&self.api, to, part).await,
        }
    }

    async fn edit(&self, to: &Address, message: &MessageId, part: &Outgoing) -> Result<(), SendError> {
        send::edit(&self.api, to, message, part).await
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        send::signal(&self.api, to, signal).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        files::download(&self.api, attachment, file).await
    }

    async fn publish_menu(&self, entries: &[MenuEntry]) -> Result<(), SendError> {
        send::menu(&self.api, entries).await
    }
}
