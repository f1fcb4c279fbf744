//! The Slack adapter: Socket Mode in, the Web API out.
//!
//! Internal to petasos. Messages, blocks and the manifest are slack-morphism's types. The socket
//! loop and the HTTP client are our own: the crate's listener acknowledges envelopes that it could
//! not parse, leaves tasks running when it is dropped and cannot use a proxy, and its client has
//! no time-outs and holds a whole upload in memory.

mod api;
mod catch_up;
mod config;
mod files;
#[cfg(test)]
mod fuzz;
mod held;
mod history;
mod inbound;
mod manifest;
mod names;
mod render;
mod send;
mod socket;
mod team;
mod text;

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Capabilities, Connector, Credential, DownloadError, Intake,
    LinkError, MenuEntry, MessageId, Outgoing, SendError, Settings, Signal,
};

use crate::api::{Api, Caller, Failure};
use crate::config::Config;
pub use crate::manifest::{SlashCommand, manifest};

const NAME: &str = "slack";
pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "Slack",
    capabilities: Capabilities {
        max_text: render::MAX_TEXT,
        max_download: files::MAX_SIZE,
        max_upload: files::MAX_SIZE,
        typing_lasts: None,
        edits: true,
        buttons: true,
        read_back: true,
        shows_stages: true,
        follows_threads: true,
        groups: true,
        catches_up: true,
    },
    outage_loses: "Slash commands, button presses, edits, and more than 1,000 posts in one chat",
    configure,
    credentials: &[
        Credential {
            key: "token",
            variable: "SLACK_BOT_TOKEN",
            secret: true,
            hint: "At https://api.slack.com/apps, create an app from the output of `petasos slack manifest`.\n\
                   Under Install App, install it, and copy the Bot User OAuth Token (xoxb-…).",
        },
        Credential {
            key: "app_token",
            variable: "SLACK_APP_TOKEN",
            secret: true,
            hint: "Under Basic Information, App-Level Tokens, make one with connections:write (xapp-…).",
        },
    ],
    first_message: |_, _| "In Slack, the app is under Apps; write in its Messages tab.".to_owned(),
    ..Connector::USUAL
};

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let config = Config::read(settings)?;
    let capabilities = Capabilities {
        shows_stages: config.reactions,
        follows_threads: !config.strict_mention,
        ..CONNECTOR.capabilities
    };
    let api = Api::new(config, settings.proxies())?;
    Some(Arc::new(Slack { capabilities, api, names: Default::default(), marks: Default::default() }))
}

struct Slack {
    capabilities: Capabilities,
    api: Api,
    names: names::Names,
    marks: send::Marks,
}

#[async_trait]
impl Adapter for Slack {
    fn account(&self) -> AccountId {
        self.api.config.account()
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        render::render(markdown, self.api.config.mass_pings).length()
    }

    async fn identify(&self) -> Result<String, LinkError> {
        let mut names = Vec::new();
        for bot in self.api.bots() {
            let identity = self.api.get(bot, "auth.test", &[]).await?;
            let field = |pointer| identity.text(pointer).map_err(Failure::from);
            names.push(format!("@{} in {}", field("/user")?, field("/team")?));
        }
        if self.api.config.app_token.is_some() {
            // This only hands out an address, which expires unused.
            self.api.post(Caller::App, "apps.connections.open", &serde_json::json!({})).await?;
        }
        Ok(names.join(", "))
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        socket::receive(self, intake.as_ref()).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        match &part.file {
            Some(file) => files::upload(&self.api, to, file, &part.nonce).await,
            None => send::message(&self.api, to, part).await,
        }
    }

    async fn edit(&self, to: &Address, message: &MessageId, part: &Outgoing) -> Result<(), SendError> {
        send::edit(&self.api, to, message, part).await
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        send::signal(&self.api, &self.marks, to, signal).await
    }

    async fn find_sent(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        send::find(&self.api, to, part).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        files::download(&self.api, attachment, file).await
    }

    /// Slack takes its commands from the app's manifest, which a bot token cannot change.
    async fn publish_menu(&self, _entries: &[MenuEntry]) -> Result<(), SendError> {
        Ok(())
    }
}
