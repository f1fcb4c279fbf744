//! Incoming messages, whether a webhook brought them or Twilio's list did.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use petasos_adapter::http::{items, string};
use petasos_adapter::{
    Address, Attachment, Cache, ChatId, ChatKind, Content, EventKey, Inbound, Intake, LinkError, MediaKind,
    MessageId, NotStored, Platform, Post, Readers, SendError, Sender, UserId,
};
use serde_json::Value;

use crate::NAME;
use crate::twilio::{Twilio, clock, created_at};

/// Twilio's time, in seconds, before which nothing is left to read.
const CURSOR: &str = "read_up_to";
/// A proxy in front can fail while the gateway runs.
const READ_EVERY: Duration = Duration::from_secs(300);
/// A message may take so many seconds to appear in the list.
const LIST_LAG: i64 = 120;
/// Is among the `known` until they are forgotten for lack of room.
const MARK: &str = "mark";
const DAY: i64 = 24 * 3600;
const PAGE_SIZE: usize = 100;
const MAX_MISSED: usize = 1000;
/// Twilio itself answers these, and blocks whatever we would say.
const OPT_OUT: [&str; 8] = ["stop", "stopall", "unsubscribe", "cancel", "end", "quit", "revoke", "optout"];

pub(crate) struct Inbox {
    pub(crate) twilio: Arc<Twilio>,
    pub(crate) known: Arc<Cache<()>>,
    pub(crate) intake: Arc<dyn Intake>,
}

pub(crate) fn event(
    sid: &str,
    from: &str,
    text: &str,
    sent_at: i64,
    attachments: Vec<Attachment>,
) -> Inbound {
    Inbound {
        key: EventKey::new(sid),
        address: Address { platform: Platform::new(NAME), chat: ChatId::new(from), thread: None },
        chat_kind: ChatKind::Dm,
        chat_name: None,
        // SMS has no names, and names reach logs.
        sender: Sender {
            id: UserId::new(from),
            name: "Someone".to_owned(),
            is_bot: false,
            roles: Vec::new(),
        },
        message: MessageId::new(sid),
        sent_at,
        content: Content::Post(Post {
            text: text.to_owned(),
            addressed: true,
            attachments,
            ..Post::default()
        }),
    }
}

pub(crate) fn attachment(message: &str, media: &str, mime: &str) -> Attachment {
    let (family, subtype) = mime.split_once('/').unwrap_or(("file", "bin"));
    let kind = MediaKind::of_type(family);
    let extension = match (family, subtype) {
        ("audio", "mpeg") => "mp3",
        (_, "3gpp") => "3gp",
        (_, "vcard" | "x-vcard") => "vcf",
        (_, "plain") => "txt",
        _ => subtype,
    };
    Attachment { source: format!("{message}/{media}"), kind, name: format!("mms.{extension}"), size: None }
}

impl Inbox {
    pub(crate) async fn take(&self, event: Inbound) -> Result<(), NotStored> {
        let key = event.key.clone();
        let opts_out = |text: &str| OPT_OUT.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
        if matches!(&event.content, Content::Post(post) if opts_out(&post.text)) {
            tracing::info!("{NAME}: someone opted out, and hears nothing more until they text START");
        } else if self.twilio.number.as_deref() != Some(event.sender.id.as_str()) {
            self.intake.accept(vec![event]).await?;
        }
        self.known.put(key.as_str(), ());
        Ok(())
    }

    pub(crate) async fn keep_up(&self) -> Result<Infallible, LinkError> {
        loop {
            self.catch_up(READ_EVERY).await?;
        }
    }

    pub(crate) async fn catch_up(&self, after: Duration) -> Result<(), LinkError> {
        self.known.put(MARK, ());
        tokio::time::sleep(after).await;
        let now = clock(&self.twilio.account().await?);
        let noted = self.intake.notes().await?.get(CURSOR).and_then(|time| time.parse().ok());
        if noted.is_none() {
            self.intake.note(CURSOR, Some(&now.to_string())).await?;
        }
        let since = noted.unwrap_or(now);
        let (missed, is_whole) = self.missed(since).await?;
        // A flood cuts the list too, and makes the messages that came by webhook look missed.
        let has_gap = !is_whole && !missed.is_empty() && self.known.get(MARK).is_some();
        for message in missed.iter().rev() {
            let (sid, from) = (string(message, "/sid"), string(message, "/from"));
            let with = |files| event(sid, from, string(message, "/body"), created_at(message), files);
            let has_files = string(message, "/num_media").parse().is_ok_and(|count: u32| count > 0);
            let wanted = has_files && self.intake.would_answer(&with(Vec::new())).await?;
            self.take(with(if wanted { self.files(sid).await? } else { Vec::new() })).await?;
        }
        if has_gap {
            // One list holds every chat, so the rest may be anyone's. Texts cost money: one a day.
            for chat in self.intake.admitted_chats(None).await? {
                let chat = Address { platform: Platform::new(NAME), chat: chat.id, thread: None };
                self.intake.missed(&chat, Readers::Unknown, &(since / DAY).to_string()).await?;
            }
        }
        self.intake.note(CURSOR, Some(&since.max(now - LIST_LAG).to_string())).await?;
        self.intake.connected();
        Ok(())
    }

    /// The latest first, and whether that is all.
    async fn missed(&self, since: i64) -> Result<(Vec<Value>, bool), SendError> {
        let date = DateTime::from_timestamp(since - 1, 0).unwrap_or_default();
        let mut query = vec![
            ("To".to_owned(), self.twilio.number()?.to_owned()),
            ("DateSent>".to_owned(), date.to_rfc3339_opts(SecondsFormat::Secs, true)),
            ("PageSize".to_owned(), PAGE_SIZE.to_string()),
        ];
        let is_missed = |message: &&Value| {
            message["direction"] == "inbound"
                // Its files are not there yet, and its webhook is still to come.
                && message["status"] != "receiving"
                && created_at(message) >= since
                && self.known.get(string(message, "/sid")).is_none()
        };
        let mut missed = Vec::new();
        // The extra page shows whether anything is left.
        for _ in 0..=MAX_MISSED / PAGE_SIZE {
            let page: Value = self.twilio.get(&["Messages.json"], &query).await?.parse()?;
            missed.extend(items(&page["messages"]).iter().filter(is_missed).cloned());
            if missed.len() > MAX_MISSED {
                missed.truncate(MAX_MISSED);
                break;
            }
            let Some((_, next)) = string(&page, "/next_page_uri").split_once('?') else {
                return Ok((missed, true));
            };
            query = url::form_urlencoded::parse(next.as_bytes()).into_owned().collect();
        }
        tracing::warn!("{NAME}: only the latest {MAX_MISSED} missed messages are read");
        Ok((missed, false))
    }

    async fn files(&self, sid: &str) -> Result<Vec<Attachment>, SendError> {
        let page = match self.twilio.get(&["Messages", sid, "Media.json"], &[("PageSize", "20")]).await {
            // They were deleted, which must not hold up the messages behind.
            Err(SendError::Refused(_)) => return Ok(Vec::new()),
            answer => answer?.json(),
        };
        let file = |media: &Value| attachment(sid, string(media, "/sid"), string(media, "/content_type"));
        Ok(items(&page["media_list"]).iter().map(file).collect())
    }
}
