//! The Mattermost adapter: a WebSocket in, with catch-up, and REST out.
//!
//! Internal to petasos.

mod api;
#[cfg(test)]
mod fuzz;
mod gaps;
mod inbound;
mod receive;
mod text;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::http::{FILE_TIMEOUT, Http, form_part, string};
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Cache, Capabilities, ChatId, Connector, Credential,
    DownloadError, Intake, LinkError, MessageId, Outgoing, OutgoingFile, SendError, Settings, Signal, Stage,
    ThreadId, digest,
};
use reqwest::multipart::Form;
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::api::{Bot, judged};

const NAME: &str = "mattermost";
/// The server's default. Its administrator may set another.
const MAX_FILE: u64 = 100 << 20;
/// The prop by which a post of ours is found again.
const NONCE: &str = "petasos_nonce";
/// How far the server's clock may lag behind ours.
const CLOCK_SKEW_MILLIS: i64 = 10 * 60_000;

pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "Mattermost",
    capabilities: Capabilities {
        // Every server takes this many characters.
        max_text: 4000,
        max_download: MAX_FILE,
        max_upload: MAX_FILE,
        typing_lasts: Some(Duration::from_secs(5)),
        edits: true,
        read_back: true,
        shows_stages: true,
        follows_threads: true,
        groups: true,
        catches_up: true,
        ..Capabilities::TEXT_ONLY
    },
    outage_loses: "Edits, and all but the last 2,000 posts of a channel",
    tested_against: "A strict fake, which `mattermostdriver` can use",
    configure,
    credentials: &[
        Credential {
            key: "url",
            variable: "MATTERMOST_URL",
            secret: false,
            hint: "Give the server's address without a team, such as https://chat.example.com.",
        },
        Credential {
            key: "token",
            variable: "MATTERMOST_TOKEN",
            secret: true,
            hint: "Under Integrations, Bot Accounts, add a bot and copy its token. Add the bot to your team.",
        },
    ],
    ..Connector::USUAL
};

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let token = settings.secret("token", Some("MATTERMOST_TOKEN"));
    let url = settings.url("url", Some("MATTERMOST_URL"));
    let url = if settings.text("base_url", None).is_some() { settings.url("base_url", None) } else { url };
    let mode = settings.text("reply_mode", Some("MATTERMOST_REPLY_MODE")).unwrap_or_default();
    let mode = mode.trim().to_lowercase();
    if !["", "off", "false", "thread"].contains(&mode.as_str()) {
        settings.reject("reply_mode", Some("MATTERMOST_REPLY_MODE"), "write thread or off");
    }
    let capabilities = Capabilities {
        shows_stages: settings.flag("reactions", Some("MATTERMOST_REACTIONS")).unwrap_or(true),
        follows_threads: settings.flag("strict_mention", Some("MATTERMOST_STRICT_MENTION")) != Some(true),
        ..CONNECTOR.capabilities
    };
    if settings.secret("proxy_url", Some("MATTERMOST_PROXY")).is_some() {
        settings.reject("proxy_url", Some("MATTERMOST_PROXY"), "is not supported; set HTTPS_PROXY instead");
        return None;
    }
    let token = token?;
    if url.is_none() {
        let problem = "write the server's address, such as https://chat.example.com";
        settings.reject("url", Some("MATTERMOST_URL"), problem);
    }
    Some(Arc::new(Mattermost {
        http: Http::new("Mattermost", url?, settings.proxies()),
        token,
        capabilities,
        opens_threads: mode == "thread",
        bot: OnceCell::new(),
        names: Cache::default(),
        failed_catch_ups: AtomicUsize::new(0),
    }))
}

struct Mattermost {
    http: Http,
    token: SecretString,
    capabilities: Capabilities,
    opens_threads: bool,
    bot: OnceCell<Bot>,
    names: Cache<String>,
    /// In a row.
    failed_catch_ups: AtomicUsize,
}

#[async_trait]
impl Adapter for Mattermost {
    fn account(&self) -> AccountId {
        AccountId::new(digest(self.token.expose_secret()))
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        text::without_pings(markdown).chars().count()
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let is_id =
            |id: &str| id.len() == 26 && id.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
        let (channel, root) =
            written.split_once(':').map_or((written, None), |(channel, root)| (channel, Some(root)));
        (is_id(channel) && root.is_none_or(is_id)).then(|| (ChatId::new(channel), root.map(ThreadId::new)))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        Ok(format!("@{}", self.who_am_i().await?.username))
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        receive::receive(self, intake.as_ref()).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        let mut post = json!({
            "channel_id": to.chat,
            "root_id": root(to),
            "message": text::without_pings(&part.markdown),
            // For 30 seconds, the server answers a repeat with the first post.
            "pending_post_id": format!("{}:{}", self.bot().await?.id, part.nonce),
            "props": {NONCE: part.nonce},
        });
        if let Some(file) = &part.file {
            post["file_ids"] = json!([self.upload(to, file).await.map_err(SendError::before_sending)?]);
        }
        let mut answer = self.exchange(Method::POST, &["posts"], Some(&post)).await?;
        if answer.json()["id"] == "api.post.create_post.root_id.app_error" {
            // The thread is deleted. Its channel has the same readers.
            post["root_id"] = "".into();
            answer = self.exchange(Method::POST, &["posts"], Some(&post)).await?;
        }
        Ok(MessageId::new(judged(answer)?.text("/id")?))
    }

    async fn edit(&self, _to: &Address, message: &MessageId, part: &Outgoing) -> Result<(), SendError> {
        let patch = json!({"message": text::without_pings(&part.markdown)});
        self.call(Method::PUT, &["posts", message.as_str(), "patch"], Some(&patch)).await.map(drop)
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        match signal {
            Signal::Typing => {
                let typing = json!({"channel_id": to.chat, "parent_id": root(to)});
                self.call(Method::POST, &["users", "me", "typing"], Some(&typing)).await.map(drop)
            }
            Signal::Seen(post) | Signal::Stage(post, Stage::Working) => self.react(post, "eyes").await,
            Signal::Stage(post, stage) => {
                self.delete(&["users", "me", "posts", post.as_str(), "reactions", "eyes"]).await?;
                self.react(post, if *stage == Stage::Done { "white_check_mark" } else { "x" }).await
            }
            Signal::Delete(post) => self.delete(&["posts", post.as_str()]).await,
        }
    }

    async fn find_sent(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        let bot = self.bot().await?;
        let is_it = |post: &Value| post["user_id"] == bot.id && post["props"][NONCE] == part.nonce;
        let (posts, _) =
            self.posts_after(to.chat.as_str(), part.queued_at - CLOCK_SKEW_MILLIS, is_it).await?;
        Ok(posts.first().map(|post| MessageId::new(string(post, "/id"))))
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        self.http
            .download(self.request(Method::GET, &["files", &attachment.source]).await?, file, MAX_FILE)
            .await
    }
}

impl Mattermost {
    async fn upload(&self, to: &Address, file: &OutgoingFile) -> Result<String, SendError> {
        let form = Form::new().text("channel_id", to.chat.to_string()).part("files", form_part(file).await?);
        let request = self.request(Method::POST, &["files"]).await?.timeout(FILE_TIMEOUT).multipart(form);
        judged(self.http.exchange(request).await?)?.text("/file_infos/0/id")
    }

    async fn react(&self, post: &MessageId, emoji: &str) -> Result<(), SendError> {
        let reaction = json!({"user_id": self.bot().await?.id, "post_id": post, "emoji_name": emoji});
        self.call(Method::POST, &["reactions"], Some(&reaction)).await.map(drop)
    }

    async fn delete(&self, route: &[&str]) -> Result<(), SendError> {
        let answer = self.exchange(Method::DELETE, route, None).await?;
        if answer.status == StatusCode::NOT_FOUND { Ok(()) } else { judged(answer).map(drop) }
    }
}

fn root(to: &Address) -> &str {
    to.thread.as_ref().map_or("", ThreadId::as_str)
}
