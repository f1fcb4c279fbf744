//! The QQ adapter, for the official bot platform: its gateway in, its REST API out.

mod api;
mod chat;
#[cfg(test)]
mod fuzz;
mod gateway;
mod inbound;
mod send;
mod windows;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Capabilities, ChatId, Connector, Credential, DownloadError,
    Intake, LinkError, MessageId, Outgoing, SendError, Settings, ThreadId,
};
use tokio::sync::OnceCell;
use url::Url;

use api::Api;
use chat::Chat;
use windows::Windows;

pub const CONNECTOR: Connector = Connector {
    name: "qqbot",
    title: "QQ",
    prefix: Some("QQ"),
    home_variable: Some("QQBOT_HOME_CHANNEL"),
    capabilities: CAPABILITIES,
    outage_loses: "What is written meanwhile, once QQ has ended the session",
    tested_against: "A strict fake that `qq-botpy` can talk to",
    configure,
    credentials: &[
        Credential {
            key: "app_id",
            variable: "QQ_APP_ID",
            secret: false,
            hint: "Create a bot at q.qq.com. The AppID is in its development settings.",
        },
        Credential {
            key: "client_secret",
            variable: "QQ_CLIENT_SECRET",
            secret: true,
            hint: "The AppSecret is on the same page.",
        },
    ],
    first_message: |bot, _| {
        format!("Add {bot} in QQ with the QR code on its page at q.qq.com, and write to it.")
    },
    ..Connector::USUAL
};

const CAPABILITIES: Capabilities = Capabilities {
    max_text: 4000,
    max_download: 100_000_000,
    // In Base64, this stays within the 10 MB of one request.
    max_upload: 7_000_000,
    catches_up: true,
    ..Capabilities::TEXT_ONLY
};

struct Qq {
    api: Api,
    windows: Windows,
    /// Asked once, because QQ limits that call tightly.
    gateway_url: OnceCell<Url>,
    /// Those that no event has followed.
    vain_resumes: AtomicU32,
    /// Each is cleared when QQ says that this bot lacks the right.
    markdown: AtomicBool,
    guilds: AtomicBool,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let app_id = settings.text("app_id", Some("QQ_APP_ID"));
    let secret = settings.secret("client_secret", Some("QQ_CLIENT_SECRET"));
    let markdown = settings.flag("markdown_support", Some("QQ_MARKDOWN_SUPPORT")).unwrap_or(true);
    let sandbox = settings.flag("sandbox", Some("QQ_SANDBOX")).unwrap_or(false);
    // An unusable address must not fall back to the real service.
    let base = match settings.text("base_url", None) {
        Some(_) => Some(settings.url("base_url", None)?),
        None => None,
    };
    if app_id.is_none() && secret.is_some() {
        settings.reject("app_id", Some("QQ_APP_ID"), "set it to the bot's AppID");
    }
    Some(Arc::new(Qq {
        api: Api::new(app_id?, secret?, base, sandbox, settings.proxies())?,
        windows: Windows::default(),
        gateway_url: OnceCell::new(),
        vain_resumes: 0.into(),
        markdown: markdown.into(),
        guilds: true.into(),
    }))
}

#[async_trait]
impl Adapter for Qq {
    fn account(&self) -> AccountId {
        AccountId::new(&self.api.app_id)
    }

    fn capabilities(&self) -> &Capabilities {
        &CAPABILITIES
    }

    fn measure(&self, markdown: &str) -> usize {
        send::rich(markdown).chars().count().max(send::plain(markdown).chars().count())
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        Chat::read(written).is_well_formed().then(|| (ChatId::new(written), None))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        Ok(self.api.get(&["users", "@me"]).await?.text("/username")?)
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        self.listen(&*intake).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        self.send_part(Chat::read(to.chat.as_str()), part).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        let request = self.api.media_request(&attachment.source).await?;
        self.api.http.download(request, file, CAPABILITIES.max_download).await
    }
}
