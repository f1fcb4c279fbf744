//! Messages, edits and signs, as events in a room.

use std::sync::atomic::{AtomicU64, Ordering};

use chrono::Utc;
use petasos_adapter::markdown::plain;
use petasos_adapter::{Address, MessageId, Outgoing, SendError, Signal, Stage, digest};
use reqwest::Method;
use serde_json::{Value, json};

use crate::api::Api;
use crate::room::Chat;
use crate::{Matrix, TYPING_LASTS, html, media};

/// The field by which a message is known again once its transaction id is forgotten.
pub(crate) const NONCE: &str = "petasos.nonce";

/// With an empty `m.mentions`, no name and no `@room` in the text notifies anyone.
pub(crate) fn text(markdown: &str) -> Value {
    json!({
        "msgtype": "m.text",
        "body": plain(markdown),
        "format": "org.matrix.custom.html",
        "formatted_body": html::render(markdown),
        "m.mentions": {},
    })
}

/// A repeated `transaction` posts nothing, and returns the first one's event.
pub(crate) async fn event(
    api: &Api,
    room: &str,
    kind: &str,
    transaction: &str,
    content: &Value,
) -> Result<MessageId, SendError> {
    let answer = api.write(Method::PUT, &["rooms", room, "send", kind, transaction], content).await?;
    answer.text("/event_id").map(MessageId::new)
}

pub(crate) async fn message(api: &Api, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
    let chat = Chat::read(to.chat.as_str())?;
    chat.check(api).await.map_err(SendError::before_sending)?;
    let mut content = match &part.file {
        Some(file) => media::upload(api, file).await.map_err(SendError::before_sending)?,
        None => text(&part.markdown),
    };
    if part.file.is_some() && !part.markdown.is_empty() {
        content["body"] = plain(&part.markdown).into();
    }
    content[NONCE] = part.nonce.as_str().into();
    let reply_to = part.reply_to.as_ref().map(MessageId::as_str);
    if let Some(root) = &to.thread {
        // Clients without threads show it as a reply.
        content["m.relates_to"] = json!({
            "rel_type": "m.thread",
            "event_id": root,
            "is_falling_back": reply_to.is_none_or(|message| message == root.as_str()),
            "m.in_reply_to": {"event_id": reply_to.unwrap_or(root.as_str())},
        });
    } else if let Some(message) = reply_to {
        content["m.relates_to"] = json!({"m.in_reply_to": {"event_id": message}});
    }
    event(api, chat.room, "m.room.message", &part.nonce, &content).await
}

pub(crate) async fn edit(
    api: &Api,
    to: &Address,
    message: &MessageId,
    part: &Outgoing,
) -> Result<(), SendError> {
    let chat = Chat::read(to.chat.as_str())?;
    chat.check(api).await.map_err(SendError::before_sending)?;
    let content = json!({
        "msgtype": "m.text",
        "body": format!("* {}", plain(&part.markdown)),
        "m.mentions": {},
        "m.new_content": text(&part.markdown),
        "m.relates_to": {"rel_type": "m.replace", "event_id": message},
    });
    event(api, chat.room, "m.room.message", &fresh_transaction(), &content).await.map(drop)
}

pub(crate) async fn signal(matrix: &Matrix, room: &str, signal: &Signal) -> Result<(), SendError> {
    let api = &matrix.api;
    match signal {
        Signal::Typing => {
            let body = json!({"typing": true, "timeout": TYPING_LASTS.as_secs() * 1000});
            api.write(Method::PUT, &["rooms", room, "typing", api.user().await?], &body).await.map(drop)
        }
        Signal::Seen(message) => {
            let path = ["rooms", room, "receipt", "m.read", message.as_str()];
            api.write(Method::POST, &path, &json!({})).await.map(drop)
        }
        Signal::Delete(message) => redact(api, room, message).await,
        Signal::Stage(message, stage) => {
            let key = match stage {
                Stage::Working => "👀",
                Stage::Done => "✅",
                Stage::Failed => "❌",
            };
            let content =
                json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": message, "key": key}});
            let mark = event(api, room, "m.reaction", &fresh_transaction(), &content).await?;
            let earlier = matrix.marks.get(message.as_str());
            matrix.marks.put(message.as_str(), mark);
            match earlier {
                Some(earlier) => redact(api, room, &earlier).await,
                None => Ok(()),
            }
        }
    }
}

async fn redact(api: &Api, room: &str, event: &MessageId) -> Result<(), SendError> {
    let path = ["rooms", room, "redact", event.as_str(), &digest(event.as_str())];
    api.write(Method::PUT, &path, &json!({})).await.map(drop)
}

/// For what does no harm when it is repeated.
fn fresh_transaction() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{:x}.{:x}", Utc::now().timestamp_micros(), COUNT.fetch_add(1, Ordering::Relaxed))
}
