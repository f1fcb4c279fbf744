//! The Signal adapter, by way of signal-cli's HTTP daemon: an event stream in, JSON-RPC out.
//!
//! Internal to petasos. The stream has no acknowledgement and no replay: the daemon forgets a
//! message once it has written it.

#[cfg(test)]
mod fuzz;
mod inbound;
mod people;
mod rpc;
mod styles;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use petasos_adapter::http::{self, Http};
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Cache, Capabilities, ChatId, Connector, Credential,
    DownloadError, Intake, LinkError, MediaKind, MessageId, Outgoing, OutgoingFile, SendError, Settings,
    Signal, Stage, ThreadId, digest,
};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

const NAME: &str = "signal";
const GROUP: &str = "group:";
const MAX_DOWNLOAD: u64 = 100 << 20;
/// A file goes as one Base64 string, and the daemon's JSON parser takes 20 million characters.
const MAX_UPLOAD: u64 = 14_000_000;

pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "Signal",
    user_id: people::normal_form,
    private_ids: true,
    group_list_names_groups: true,
    capabilities: Capabilities {
        // In bytes. The daemon moves anything longer into an attachment.
        max_text: 2000,
        max_download: MAX_DOWNLOAD,
        max_upload: MAX_UPLOAD,
        typing_lasts: Some(Duration::from_secs(15)),
        shows_stages: true,
        groups: true,
        catches_up: true,
        ..Capabilities::TEXT_ONLY
    },
    outage_loses: "Messages of about its first 30 seconds; all, without `--receive-mode on-connection`",
    configure,
    credentials: &[
        Credential {
            key: "http_url",
            variable: "SIGNAL_HTTP_URL",
            secret: false,
            hint: "Run `signal-cli daemon --http 127.0.0.1:8080 --receive-mode on-connection`.\n\
                   Its address is then http://127.0.0.1:8080.",
        },
        Credential {
            key: "account",
            variable: "SIGNAL_ACCOUNT",
            secret: false,
            hint: "Give the number that signal-cli is registered or linked with, with + and country code.",
        },
    ],
    first_message: |_, _| "In Signal, write to that number, or to Note to Self if it is your own.".to_owned(),
    ..Connector::USUAL
};

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let list = |key, variable| settings.list(key, Some(variable)).unwrap_or_default();
    let url = settings.url("http_url", Some("SIGNAL_HTTP_URL"));
    let url = if settings.text("base_url", None).is_some() { settings.url("base_url", None) } else { url };
    let account = settings.text("account", Some("SIGNAL_ACCOUNT")).map(|number| people::normal_form(&number));
    let shows_stages = settings.flag("reactions", Some("SIGNAL_REACTIONS")).unwrap_or(true);
    if settings.flag("ignore_stories", Some("SIGNAL_IGNORE_STORIES")) == Some(false) {
        settings.reject("ignore_stories", Some("SIGNAL_IGNORE_STORIES"), "stories are never read; remove it");
    }
    let mut groups = list("group_allow_from", "SIGNAL_GROUP_ALLOWED_USERS");
    groups.extend(list("group_allowed_chats", "SIGNAL_GROUP_ALLOWED_CHATS"));
    let listed = [list("allow_from", "SIGNAL_ALLOWED_USERS"), list("allow_from", "GATEWAY_ALLOWED_USERS")];
    let account = account.filter(|account| !account.is_empty())?;
    if url.is_none() {
        let problem = "write the address of signal-cli's daemon, such as http://127.0.0.1:8080";
        settings.reject("http_url", Some("SIGNAL_HTTP_URL"), problem);
    }
    Some(Arc::new(SignalCli {
        // The daemon is on this machine or its network, and speaks in the clear.
        http: Http::new("signal-cli", url?, Vec::new()),
        account,
        capabilities: Capabilities { shows_stages, ..CONNECTOR.capabilities },
        listed: listed.iter().flatten().map(|written| people::normal_form(written)).collect(),
        groups,
        sent: Cache::default(),
    }))
}

struct SignalCli {
    http: Http,
    account: String,
    capabilities: Capabilities,
    /// The allowlists, which say whether a person goes by number or by UUID.
    listed: Vec<String>,
    /// The groups that are heard, or `*`. The account may be a person's own, so none is by default.
    groups: Vec<String>,
    /// The timestamps of our messages, lest a copy of one be taken for a note to self.
    sent: Cache<()>,
}

#[async_trait]
impl Adapter for SignalCli {
    fn account(&self) -> AccountId {
        AccountId::new(digest(&self.account))
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        styles::render(markdown).text.len()
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        if written.starts_with(GROUP) {
            return Some((ChatId::new(written), None));
        }
        let id = people::normal_form(written);
        (people::is_number(&id) || people::is_uuid(&id)).then(|| (ChatId::new(id), None))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        self.call("listGroups", json!({})).await?;
        Ok("signal-cli's account".to_owned())
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        inbound::receive(self, intake.as_ref()).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        let styled = styles::render(&part.markdown);
        let mut params = json!({"message": styled.text, "textStyle": styled.ranges});
        if let Some((timestamp, author)) = part.reply_to.as_ref().and_then(timestamp_and_author) {
            params["quoteTimestamp"] = timestamp.into();
            params["quoteAuthor"] = author.into();
        }
        if let Some(file) = &part.file {
            params["attachment"] = Value::Array(vec![data_uri(file).await?.into()]);
            params["voiceNote"] = (file.kind == MediaKind::Voice).into();
        }
        let timestamp = self.call("send", addressed(to, params)).await?["timestamp"].as_i64();
        let timestamp = timestamp
            .ok_or_else(|| SendError::Unconfirmed("signal-cli's answer is unreadable".to_owned()))?;
        self.sent.put(&timestamp.to_string(), ());
        Ok(MessageId::new(timestamp))
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        // A new reaction takes the place of the last.
        let reaction = |message, emoji: &str| {
            let (timestamp, author) = timestamp_and_author(message)?;
            Some((
                "sendReaction",
                json!({"emoji": emoji, "targetAuthor": author, "targetTimestamp": timestamp}),
            ))
        };
        let call = match signal {
            Signal::Typing => Some(("sendTyping", json!({}))),
            Signal::Seen(message) | Signal::Stage(message, Stage::Working) => reaction(message, "👀"),
            Signal::Stage(message, Stage::Done) => reaction(message, "✅"),
            Signal::Stage(message, Stage::Failed) => reaction(message, "❌"),
            Signal::Delete(message) => (message.as_str().parse::<i64>().ok())
                .map(|timestamp| ("remoteDelete", json!({"targetTimestamp": timestamp}))),
        };
        let Some((method, params)) = call else { return Ok(()) };
        self.call(method, addressed(to, params)).await.map(drop)
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        self.fetch(&attachment.source, file).await
    }
}

fn addressed(to: &Address, mut params: Value) -> Value {
    match to.chat.as_str().strip_prefix(GROUP) {
        Some(group) => params["groupId"] = json!([group]),
        None => params["recipient"] = json!([to.chat.as_str()]),
    }
    params
}

/// The id of a person's message is `timestamp:author`.
fn timestamp_and_author(message: &MessageId) -> Option<(i64, &str)> {
    let (timestamp, author) = message.as_str().split_once(':')?;
    Some((timestamp.parse().ok()?, author))
}

/// A path would not do: the daemon may be on another machine.
async fn data_uri(file: &OutgoingFile) -> Result<String, SendError> {
    let (opened, mut bytes) = (http::open(file).await?.0, Vec::new());
    let read = opened.take(MAX_UPLOAD + 1).read_to_end(&mut bytes).await;
    let size = read.map_err(|error| SendError::Refused(format!("cannot read {}: {error}", file.name)))?;
    if !(1..=MAX_UPLOAD).contains(&(size as u64)) {
        let problem = format!("signal-cli takes files of 1 byte to {} MB", MAX_UPLOAD / 1_000_000);
        return Err(SendError::Refused(problem));
    }
    let name: String = url::form_urlencoded::byte_serialize(file.name.as_bytes()).collect();
    let mime = mime_guess::from_path(&file.name).first_or_octet_stream();
    let mut uri = format!("data:{mime};filename={name};base64,");
    BASE64_STANDARD.encode_string(bytes, &mut uri);
    Ok(uri)
}
