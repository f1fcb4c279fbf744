//! The Discord adapter: events from the gateway socket, everything else over REST.
//!
//! Internal to petasos. The socket is serenity's. Requests are serenity's builders, posted with our
//! own client, which sees the status code and the rate-limit figures.

mod api;
mod config;
mod files;
#[cfg(test)]
mod fuzz;
mod menu;
mod receive;
mod render;
mod send;
mod snowflake;
#[cfg(test)]
mod tests;
mod voice;

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Capabilities, Connector, Credential, DownloadError, Intake,
    LinkError, MenuEntry, MessageId, Outgoing, SendError, Settings, Signal, digest,
};
use reqwest::Method;
use secrecy::ExposeSecret;
use serenity::http::Route;
use serenity::model::id::{ApplicationId, UserId};

use crate::api::{Api, Failure};
use crate::config::Config;
use crate::send::Sender;

pub const CONNECTOR: Connector = Connector {
    name: "discord",
    title: "Discord",
    capabilities: Capabilities {
        max_text: render::MAX_TEXT,
        max_download: 100 << 20,
        max_upload: 10 << 20,
        typing_lasts: Some(Duration::from_secs(10)),
        edits: true,
        buttons: true,
        read_back: true,
        shows_stages: true,
        follows_threads: true,
        groups: true,
        catches_up: true,
    },
    outage_loses: "A first-ever DM, slash commands, button presses, edits, and threads archived since",
    configure,
    credentials: &[Credential {
        key: "token",
        variable: "DISCORD_BOT_TOKEN",
        secret: true,
        hint: "At https://discord.com/developers/applications, make an application. On its Bot page,\n\
               turn on Message Content Intent, press Reset Token, and copy the token.",
    }],
    first_message: |_, _| {
        "First add it to a server of yours, with the link on the application's Installation page.".to_owned()
    },
    ..Connector::USUAL
};

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let config = Config::read(settings)?;
    // A token begins with the bot's id, so cursors outlive a reset of the token.
    let account = AccountId::new(digest(config.token.expose_secret().split('.').next().unwrap_or_default()));
    let capabilities = Capabilities {
        max_download: config.max_download,
        max_upload: config.max_upload,
        shows_stages: config.reactions,
        follows_threads: !config.thread_require_mention,
        ..CONNECTOR.capabilities
    };
    let (api, sender) = (Api::new(config, settings.proxies())?, Sender::default());
    Some(Arc::new(Discord { account, capabilities, api, sender, application: OnceLock::new() }))
}

struct Discord {
    account: AccountId,
    capabilities: Capabilities,
    api: Api,
    sender: Sender,
    /// Known from the first connection on.
    application: OnceLock<ApplicationId>,
}

/// Who we are, as the gateway says.
#[derive(Clone, Copy)]
struct Identity {
    user: UserId,
    application: ApplicationId,
}

#[async_trait]
impl Adapter for Discord {
    fn account(&self) -> AccountId {
        self.account.clone()
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        render::render(markdown).encode_utf16().count()
    }

    async fn identify(&self) -> Result<String, LinkError> {
        let me = self.api.bare(Method::GET, Route::UserMe).await?;
        Ok(me["username"].as_str().ok_or_else(|| Failure::from(api::unreadable()))?.to_owned())
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        receive::run(&self.api, intake.as_ref(), &self.application).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        self.sender.send(&self.api, to, part).await
    }

    async fn edit(&self, to: &Address, message: &MessageId, part: &Outgoing) -> Result<(), SendError> {
        send::edit(&self.api, to, message, part).await
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        self.sender.signal(&self.api, to, signal).await
    }

    async fn find_sent(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        self.sender.find(&self.api, to, part).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        files::download(&self.api, attachment, file).await
    }

    async fn publish_menu(&self, entries: &[MenuEntry]) -> Result<(), SendError> {
        let unknown = || SendError::NotSent("not yet connected to Discord".to_owned());
        menu::publish(&self.api, *self.application.get().ok_or_else(unknown)?, entries).await
    }
}

/// At most `limit` UTF-16 units of `text`.
fn clip(text: &str, limit: usize) -> String {
    let fitting = text.chars().scan(0, |units, character| {
        *units += character.len_utf16();
        (*units <= limit).then_some(character)
    });
    fitting.collect()
}
