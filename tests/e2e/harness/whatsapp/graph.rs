//! The Graph API's routes and limits.

use std::collections::{HashMap, HashSet};

use axum::extract::{Multipart, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::Utc;
use serde_json::{Value, json};

use super::{AREA, NUMBER_ID, TOKEN, WhatsApp, notification};
use crate::harness::chat::{Button, Place, Post, SentFile};
use crate::harness::desk::Wording;

/// An injected error's text may be its code.
const WORDING: Wording = Wording {
    rate_limit: |_| error(400, 130_429),
    error: |status, text| error(status, text.parse().unwrap_or(if status < 500 { 100 } else { 2 })),
};
const DOCUMENTS: [&str; 4] =
    ["application/pdf", "application/msword", "application/vnd.ms-", "application/vnd.openxmlformats-"];

fn error(status: u16, code: u64) -> Response {
    let error = json!({"message": format!("(#{code}) Failed"), "type": "OAuthException", "code": code});
    (StatusCode::from_u16(status).unwrap(), Json(json!({"error": error}))).into_response()
}

pub(super) fn router(fake: WhatsApp) -> Router {
    let authorize = async |request: Request, next: Next| match request.headers().get("authorization") {
        Some(given) if *given == format!("Bearer {TOKEN}") => next.run(request).await,
        _ => error(401, 190),
    };
    Router::new()
        .route("/v25.0/{id}", get(node))
        .route(&format!("/v25.0/{NUMBER_ID}/messages"), post(messages))
        .route(&format!("/v25.0/{NUMBER_ID}/media"), post(upload))
        .route("/attachments/{id}", get(download))
        .layer(middleware::from_fn(authorize))
        .with_state(fake)
}

async fn node(
    State(fake): State<WhatsApp>,
    Path(id): Path<String>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    if id == "me" {
        return Json(json!({"id": "1", "name": "A system user"})).into_response();
    }
    if id == NUMBER_ID {
        let describe = || {
            fake.port.is_open().then(|| fake.desk.connected());
            Ok(Json(json!({"id": id, "verified_name": "pbot"})).into_response())
        };
        return fake.desk.attend(WORDING, ("number", json!(query), None), describe).await;
    }
    fake.state.read(|state| {
        let Some((mime, content)) = state.media.get(&id) else { return error(400, 100) };
        let url = format!("{}/attachments/{id}", state.media_origin.as_ref().or(fake.origin.get()).unwrap());
        Json(json!({"id": id, "url": url, "mime_type": mime, "file_size": content.len()})).into_response()
    })
}

async fn download(State(fake): State<WhatsApp>, Path(id): Path<String>) -> Response {
    let content = || Ok(fake.state.read(|state| state.media[&id].1.to_vec()).into_response());
    fake.desk.attend(WORDING, ("download", json!(id), None), content).await
}

/// The type of message that carries a type of file, and the largest size in MB.
fn carrier(mime: &str) -> Option<(&'static str, usize)> {
    match mime {
        "image/jpeg" | "image/png" => Some(("image", 5)),
        "audio/aac" | "audio/amr" | "audio/mp4" | "audio/mpeg" | "audio/ogg" => Some(("audio", 16)),
        "video/mp4" | "video/3gpp" => Some(("video", 16)),
        _ => (mime == "text/plain" || DOCUMENTS.iter().any(|start| mime.starts_with(start)))
            .then_some(("document", 100)),
    }
}

async fn upload(State(fake): State<WhatsApp>, mut form: Multipart) -> Response {
    let (mut fields, mut file) = (json!({}), None);
    while let Some(field) = form.next_field().await.unwrap() {
        match field.name().unwrap().to_owned().as_str() {
            "file" => file = field.content_type().map(str::to_owned).zip(field.bytes().await.ok()),
            name => fields[name] = json!(field.text().await.unwrap()),
        }
    }
    let keep = || {
        let (mime, content) = file.ok_or("no file with a type")?;
        let (_, megabytes) = carrier(&mime).ok_or("an unsupported type")?;
        require(fields["messaging_product"] == "whatsapp" && fields["type"] == mime, "the form's fields")?;
        require(content.len() <= megabytes << 20, "the size")?;
        Ok(Json(json!({"id": fake.store(&mime, &content)})).into_response())
    };
    fake.desk.attend(WORDING, ("media", fields.clone(), None), keep).await
}

fn require(holds: bool, what: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("invalid: {what}")) }
}

fn text(value: &Value, limit: usize) -> Result<String, String> {
    let text = value.as_str().filter(|text| (1..=limit).contains(&text.encode_utf16().count()));
    text.map(str::to_owned).ok_or_else(|| format!("{value} is no text of 1 to {limit} characters"))
}

fn buttons(interactive: &Value) -> Result<Vec<Button>, String> {
    let (action, is_list) = (&interactive["action"], interactive["type"] == "list");
    let (choices, most) =
        if is_list { (&action["sections"][0]["rows"], 10) } else { (&action["buttons"], 3) };
    let read = |choice: &Value| {
        if is_list {
            text(&action["button"], 20)?;
            choice.get("description").map(|description| text(description, 72)).transpose()?;
            return Ok(Button { label: text(&choice["title"], 24)?, data: text(&choice["id"], 200)? });
        }
        require(interactive["type"] == "button" && choice["type"] == "reply", "a button's type")?;
        Ok(Button { label: text(&choice["reply"]["title"], 20)?, data: text(&choice["reply"]["id"], 256)? })
    };
    let buttons = choices.as_array().into_iter().flatten().map(read).collect::<Result<Vec<_>, String>>()?;
    let distinct: HashSet<_> = buttons.iter().map(|it| if is_list { &it.data } else { &it.label }).collect();
    require((1..=most).contains(&buttons.len()) && distinct.len() == buttons.len(), "the choices")?;
    Ok(buttons)
}

async fn messages(State(fake): State<WhatsApp>, Json(body): Json<Value>) -> Response {
    let chat = body["to"].as_str().and_then(|to| to.strip_prefix(AREA)?.parse().ok());
    let method = match body["type"].as_str() {
        None => "read",
        Some("text" | "interactive") => "message",
        Some("template") => "template",
        Some("reaction") => "reaction",
        Some(_) => "file_message",
    };
    let act = || {
        require(body["messaging_product"] == "whatsapp", "messaging_product")?;
        if method != "read" {
            return fake.take(chat.ok_or("no recipient")?, &body);
        }
        require(
            body["status"] == "read" && text(&body["message_id"], 200)?.starts_with("wamid."),
            "a receipt",
        )?;
        Ok(Json(json!({"success": true})).into_response())
    };
    fake.desk.attend(WORDING, (method, body.clone(), chat), act).await
}

impl WhatsApp {
    fn file(&self, kind: &str, media: &Value) -> Result<SentFile, String> {
        let id = text(&media["id"], 30)?;
        let (mime, bytes) = self.state.read(|state| state.media.get(&id).cloned()).ok_or("no such media")?;
        require(carrier(&mime).is_some_and(|(own, _)| own == kind), "the type for this file")?;
        require(kind != "audio" || media["caption"].is_null(), "a caption on audio")?;
        require(kind == "document" || media["filename"].is_null(), "a name on media")?;
        require(media["voice"].is_null() || mime == "audio/ogg", "a voice note's type")?;
        let kind = if media["voice"] == true { "voice" } else { kind }.replace("image", "photo");
        Ok(SentFile { name: media["filename"].as_str().unwrap_or_default().to_owned(), kind, bytes })
    }

    fn take(&self, chat: i64, body: &Value) -> Result<Response, String> {
        let kind = body["type"].as_str().unwrap();
        let content = &body[kind];
        let (shown, buttons, file) = match kind {
            "text" => (text(&content["body"], 4096)?, Vec::new(), None),
            "interactive" => (text(&content["body"]["text"], 1024)?, buttons(content)?, None),
            "reaction" => (text(&content["emoji"], 8)?, Vec::new(), None),
            "template" => {
                let (name, language) = (text(&content["name"], 512)?, text(&content["language"]["code"], 6)?);
                (format!("template {name} in {language}"), Vec::new(), None)
            }
            _ => {
                let caption = content.get("caption").map(|caption| text(caption, 1024)).transpose()?;
                (caption.unwrap_or_default(), Vec::new(), Some(self.file(kind, content)?))
            }
        };
        let (failure, at_once) = self.state.read(|state| {
            let closed = kind != "template" && !state.open.contains(&chat);
            (closed.then_some(131_047).or(state.fails_late), state.refuses_at_once)
        });
        let id = self.next_id();
        let (wamid, to, now) = (format!("wamid.{id}"), &body["to"], Utc::now().timestamp().to_string());
        let mut status = json!({"id": wamid, "status": "sent", "timestamp": now, "recipient_id": to});
        match failure {
            Some(code) if at_once => return Ok(error(400, code)),
            Some(code) => {
                status["status"] = json!("failed");
                status["errors"] = json!([{"code": code, "title": "Failed"}]);
            }
            None if kind == "reaction" => {}
            None => {
                let (place, markup) = (Place { chat, thread: None }, shown.clone());
                let post = Post { id, place, text: shown, markup, buttons, file, deleted: false };
                self.desk.transcript.change(|transcript| transcript.posts.push(post));
            }
        }
        self.webhooks.send(notification(NUMBER_ID, json!({"statuses": [status]}))).ok();
        let (contacts, messages) = (json!([{"input": to, "wa_id": to}]), json!([{"id": wamid}]));
        Ok(Json(json!({"messaging_product": "whatsapp", "contacts": contacts, "messages": messages}))
            .into_response())
    }
}
