//! From a webhook's message to an event.

use chrono::Utc;
use petasos_adapter::http::{items, string};
use petasos_adapter::{
    Address, Attachment, Cache, ChatId, ChatKind, Content, EventKey, Inbound, MediaKind, MessageId, Platform,
    Post, Quote, Sender, UserId,
};
use serde_json::Value;

use crate::NAME;

/// The beginnings of recent messages, since a reply names only an id. Each can be quoted only in its own chat.
#[derive(Default)]
pub(crate) struct Quotable(Cache<String>);

impl Quotable {
    pub(crate) fn put(&self, chat: &str, id: &str, text: &str) {
        self.0.put(&format!("{chat} {id}"), text.chars().take(200).collect());
    }

    fn get(&self, chat: &str, id: &str) -> Option<Quote> {
        Some(Quote { author: None, text: self.0.get(&format!("{chat} {id}"))? })
    }
}

/// `None` for what nobody wrote to the bot: reactions, system notices and posts in groups.
pub(crate) fn read(message: &Value, change: &Value, quotable: &Quotable) -> Option<Inbound> {
    let (id, kind) = (message["id"].as_str()?, message["type"].as_str()?);
    if matches!(kind, "reaction" | "system" | "request_welcome" | "revoke") || message["group_id"].is_string()
    {
        return None;
    }
    // Someone with a username may hide their number.
    let from =
        ["/from", "/from_user_id"].map(|key| string(message, key)).into_iter().find(|id| !id.is_empty())?;
    let contact =
        items(&change["contacts"]).iter().find(|one| one["wa_id"] == from || one["user_id"] == from);
    let name = contact.and_then(|contact| contact["profile"]["name"].as_str()).unwrap_or("Someone");
    let (body, about) = (&message[kind], message["context"]["id"].as_str());
    let (content, message_id) =
        match body["button_reply"]["id"].as_str().or(body["list_reply"]["id"].as_str()) {
            Some(data) => (Content::Press(data.to_owned()), about.unwrap_or(id)),
            None => {
                let mut post = post(kind, body);
                quotable.put(from, id, &post.text);
                let context = &message["context"];
                if context["forwarded"] == true || context["frequently_forwarded"] == true {
                    // Another person's words, and so never a command.
                    post.text = format!("[Forwarded] {}", post.text);
                }
                post.quote = about.and_then(|id| quotable.get(from, id));
                (Content::Post(post), id)
            }
        };
    Some(Inbound {
        key: EventKey::new(id),
        address: Address { platform: Platform::new(NAME), chat: ChatId::new(from), thread: None },
        chat_kind: ChatKind::Dm,
        chat_name: None,
        sender: Sender { id: UserId::new(from), name: name.to_owned(), is_bot: false, roles: Vec::new() },
        message: MessageId::new(message_id),
        sent_at: string(message, "/timestamp").parse().unwrap_or_else(|_| Utc::now().timestamp()),
        content,
    })
}

fn post(kind: &str, body: &Value) -> Post {
    let attachments = Vec::from_iter(attachment(kind, body));
    let text = match kind {
        "text" => string(body, "/body").to_owned(),
        "button" => string(body, "/text").to_owned(),
        "sticker" => "[A sticker]".to_owned(),
        "location" => {
            let point = format!("{}, {}", body["latitude"], body["longitude"]);
            let names = ["name", "address"].into_iter().filter_map(|key| body[key].as_str());
            format!("[Location: {}]", names.chain([point.as_str()]).collect::<Vec<_>>().join("; "))
        }
        "contacts" => items(body).iter().map(contact).collect::<Vec<_>>().join("\n"),
        _ if !attachments.is_empty() => string(body, "/caption").to_owned(),
        _ => format!("[A message that a bot cannot read: {}]", body["type"].as_str().unwrap_or(kind)),
    };
    Post { text, addressed: true, attachments, ..Post::default() }
}

fn contact(card: &Value) -> String {
    let phones = items(&card["phones"]).iter().map(|phone| string(phone, "/phone"));
    let emails = items(&card["emails"]).iter().map(|email| string(email, "/email"));
    let facts: Vec<&str> =
        [string(card, "/name/formatted_name")].into_iter().chain(phones).chain(emails).collect();
    format!("[Contact: {}]", facts.join(", "))
}

fn attachment(kind: &str, body: &Value) -> Option<Attachment> {
    let media = match kind {
        "image" | "sticker" => MediaKind::Image,
        "audio" if body["voice"] == true => MediaKind::Voice,
        "audio" => MediaKind::Audio,
        "video" => MediaKind::Video,
        "document" => MediaKind::Document,
        _ => return None,
    };
    let extension = match string(body, "/mime_type").split(';').next().unwrap_or_default() {
        "audio/mpeg" => "mp3",
        "audio/mp4" => "m4a",
        "video/3gpp" => "3gp",
        mime => mime.split_once('/').map_or("bin", |(_, subtype)| subtype),
    };
    let name = body["filename"].as_str().map_or_else(|| format!("{kind}.{extension}"), str::to_owned);
    Some(Attachment { source: body["id"].as_str()?.to_owned(), kind: media, name, size: None })
}
