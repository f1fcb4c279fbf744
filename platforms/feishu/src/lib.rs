//! The Feishu and Lark adapter. Events come over the long connection, or to a webhook.
//!
//! A thread's id is that of its first message, since a bot writes in a thread by replying there.

mod api;
mod config;
mod content;
#[cfg(test)]
mod fuzz;
mod inbound;
mod render;
mod send;
mod socket;
mod webhook;

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Capabilities, ChatId, Connector, Credential, DownloadError,
    Intake, LinkError, MessageId, Outgoing, SendError, Settings, Signal, ThreadId,
};

use api::Api;
use config::Config;
use inbound::Reader;

pub const CONNECTOR: Connector = Connector {
    name: "feishu",
    title: "Feishu / Lark",
    capabilities: CAPABILITIES,
    outage_loses: "Messages of over 7 hours ago; the rest come late, when Feishu next tries",
    tested_against: "A strict fake, which `lark-oapi` can talk to",
    configure,
    credentials: &[
        Credential {
            key: "app_id",
            variable: "FEISHU_APP_ID",
            secret: false,
            hint: "Create a custom app with a bot at https://open.feishu.cn/app, and copy its App ID. \
                   For Lark, use https://open.larksuite.com/app and set FEISHU_DOMAIN=lark in .env.",
        },
        Credential {
            key: "app_secret",
            variable: "FEISHU_APP_SECRET",
            secret: true,
            hint: "Copy the App Secret from the same page. Subscribe the app to im.message.receive_v1 \
                   over the long connection, and publish it.",
        },
    ],
    first_message: |bot, code| format!("Search for {bot} in Feishu or Lark, and send it {code}."),
    ..Connector::USUAL
};

/// No edits: Feishu allows 20 of one message, which a preview would use up before its final text.
const CAPABILITIES: Capabilities = Capabilities {
    max_text: render::MAX_TEXT,
    max_download: 100_000_000,
    max_upload: 30_000_000,
    read_back: true,
    shows_stages: true,
    groups: true,
    catches_up: true,
    ..Capabilities::TEXT_ONLY
};

struct Feishu {
    api: Arc<Api>,
    capabilities: Capabilities,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let config = Config::read(settings)?;
    let capabilities = Capabilities { shows_stages: config.reactions, ..CAPABILITIES };
    Some(Arc::new(Feishu { api: Arc::new(Api::new(config, settings.proxies())), capabilities }))
}

#[async_trait]
impl Adapter for Feishu {
    fn account(&self) -> AccountId {
        AccountId::new(format_args!("feishu-{}", self.api.config.app_id))
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        render::measure(markdown)
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let (chat, thread) =
            written.split_once(':').map_or((written, None), |(chat, thread)| (chat, Some(thread)));
        let is_id = |id: &str, kinds: [&str; 2]| {
            id.split_once('_').is_some_and(|(kind, rest)| {
                kinds.contains(&kind) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            })
        };
        (is_id(chat, ["oc", "ou"]) && thread.is_none_or(|thread| is_id(thread, ["om", "omt"])))
            .then(|| (ChatId::new(chat), thread.map(ThreadId::new)))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        Ok(self.api.bot().await?.name)
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        let reader = Reader::new(self.api.clone(), self.api.bot().await?, intake);
        match &self.api.config.webhook {
            Some(webhook) => webhook::listen(webhook.clone(), reader).await,
            None => socket::listen(&reader).await,
        }
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        self.api.send(to, part).await
    }

    async fn signal(&self, _to: &Address, signal: &Signal) -> Result<(), SendError> {
        match signal {
            Signal::Stage(message, stage) => self.api.show_stage(message, *stage).await,
            Signal::Typing | Signal::Seen(_) | Signal::Delete(_) => Ok(()),
        }
    }

    async fn find_sent(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        self.api.settle(to, part).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        self.api.download(attachment, file).await
    }
}
