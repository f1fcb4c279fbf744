//! QQ's message events as [`Inbound`] values.

use chrono::{DateTime, Utc};
use petasos_adapter::http::string;
use petasos_adapter::{
    Address, Attachment, ChatId, ChatKind, Content, EventKey, Inbound, MediaKind, MessageId, Platform, Post,
    Quote, Sender, UserId,
};
use serde_json::Value;

use crate::CONNECTOR;
use crate::chat::Chat;

/// The `message_type` of a message whose first element is the one that it quotes.
const QUOTING: u64 = 103;

/// `None` for what is not a message, or lacks its ids.
pub(crate) fn translate(kind: &str, message: &Value, bot: &str) -> Option<Inbound> {
    let field = |pointer: &str| Some(string(message, pointer)).filter(|text| !text.is_empty());
    let (chat, chat_kind, user) = match kind {
        "C2C_MESSAGE_CREATE" => {
            (Chat::Private(field("/author/user_openid")?), ChatKind::Dm, "/author/user_openid")
        }
        "GROUP_AT_MESSAGE_CREATE" => {
            (Chat::Group(field("/group_openid")?), ChatKind::Group, "/author/member_openid")
        }
        "AT_MESSAGE_CREATE" => (Chat::Channel(field("/channel_id")?), ChatKind::Group, "/author/id"),
        "DIRECT_MESSAGE_CREATE" => (Chat::Direct(field("/guild_id")?), ChatKind::Dm, "/author/id"),
        _ => return None,
    };
    let (id, user) = (field("/id")?, field(user).filter(|user| *user != bot)?);
    let mut text =
        string(message, "/content").replace(&format!("<@!{bot}>"), "").replace(&format!("<@{bot}>"), "");
    if chat.in_guild() {
        text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    }
    let quoted = if message["message_type"] == QUOTING { &message["msg_elements"][0] } else { &Value::Null };
    let mut attachments = Vec::new();
    for file in [message, quoted].into_iter().filter_map(|holder| holder["attachments"].as_array()).flatten()
    {
        match string(file, "/asr_refer_text") {
            "" => attachments.extend(attachment(file)),
            words => text.extend(["\n[A voice message, as QQ heard it] ", words]),
        }
    }
    let quote = Some(string(quoted, "/content").trim()).filter(|text| !text.is_empty());
    let sent_at = DateTime::parse_from_rfc3339(string(message, "/timestamp"));
    Some(Inbound {
        key: EventKey::new(id),
        address: Address { platform: Platform::new(CONNECTOR.name), chat: ChatId::new(chat), thread: None },
        chat_kind,
        chat_name: None,
        sender: Sender {
            id: UserId::new(user),
            name: field("/member/nick").or(field("/author/username")).unwrap_or(user).to_owned(),
            is_bot: message["author"]["bot"] == true,
            roles: Vec::new(),
        },
        message: MessageId::new(id),
        sent_at: sent_at.map_or_else(|_| Utc::now().timestamp(), |at| at.timestamp()),
        content: Content::Post(Post {
            text: text.trim().to_owned(),
            addressed: chat_kind == ChatKind::Group,
            quote: quote.map(|text| Quote { author: None, text: text.to_owned() }),
            attachments,
            ..Post::default()
        }),
    })
}

fn attachment(file: &Value) -> Option<Attachment> {
    // The original of a voice message is in SILK, which few programs read.
    if let Some(wav) = file["voice_wav_url"].as_str().filter(|url| !url.is_empty()) {
        let (source, name) = (wav.to_owned(), "voice.wav".to_owned());
        return Some(Attachment { source, kind: MediaKind::Voice, name, size: None });
    }
    let kind = match string(file, "/content_type") {
        voice if voice.starts_with("voice") => MediaKind::Voice,
        other => MediaKind::of_type(other),
    };
    let name = file["filename"].as_str().unwrap_or("file").to_owned();
    Some(Attachment { source: file["url"].as_str()?.to_owned(), kind, name, size: file["size"].as_u64() })
}
