//! The HTTP routes, which refuse what Feishu's reference says that it refuses.

use std::collections::HashMap;

use axum::extract::{FromRequest, Multipart, Query, Request, State as With};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{APP_ID, APP_SECRET, BOT, Feishu, GROUP, events};
use crate::harness::chat::Place;
use crate::harness::desk::Wording;
use crate::harness::{ADA, BOB, EVE, net};

const WORDING: Wording = Wording {
    rate_limit: |seconds| {
        let reset = [("x-ogw-ratelimit-reset", seconds.to_string())];
        (reset, failure(400, 99_991_400, "request trigger frequency limit")).into_response()
    },
    error: |status, text| failure(status, 230_001, text),
};

pub(super) fn router(feishu: Feishu) -> Router {
    let socket =
        async |With(feishu): With<Feishu>, request: Request| net::upgrade(request, |it| feishu.talk(it));
    Router::new().route("/ws/v2", get(socket)).fallback(answer).with_state(feishu)
}

fn failure(status: u16, code: i64, text: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"code": code, "msg": text}))).into_response()
}

fn success(data: Value) -> Result<Response, String> {
    Ok(Json(json!({"code": 0, "msg": "success", "data": data})).into_response())
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn number(id: &str, prefix: &str) -> Result<i64, String> {
    id.strip_prefix(prefix)
        .and_then(|rest| rest.parse().ok())
        .ok_or(format!("{id} is no id of the kind {prefix}"))
}

/// The fields of a JSON body or a form, and the form's file.
async fn read(request: Request) -> (Value, Vec<u8>) {
    if !request.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        // The SDK asks for its token with no content type.
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap_or_default();
        return (serde_json::from_slice(&body).unwrap_or_default(), Vec::new());
    }
    let (mut form, mut fields, mut file) =
        (Multipart::from_request(request, &()).await.unwrap(), json!({}), Vec::new());
    while let Ok(Some(field)) = form.next_field().await {
        let name = field.name().unwrap().to_owned();
        // The SDK gives a file no name.
        let is_file = name == "image" || name == "file";
        match is_file.then(|| field.file_name().unwrap_or_default().to_owned()) {
            Some(file_name) => (fields[name], file) = (json!(file_name), field.bytes().await.unwrap().into()),
            None => fields[name] = json!(field.text().await.unwrap()),
        }
    }
    (fields, file)
}

async fn answer(
    With(feishu): With<Feishu>,
    Query(query): Query<HashMap<String, String>>,
    request: Request,
) -> Response {
    let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
    let token = feishu.state.read(|state| format!("t-{}", state.token));
    let has_token = request.headers().get("authorization").is_some_and(|it| *it == format!("Bearer {token}"));
    let (body, file) = read(request).await;
    let route: Vec<&str> = path.split('/').skip(1).collect();
    let name = match (method.as_str(), &route[..]) {
        ("POST", ["callback", "ws", "endpoint"]) => "endpoint",
        ("POST", ["open-apis", "auth", "v3", "tenant_access_token", "internal"]) => "token",
        _ if !has_token => return failure(400, 99_991_663, "Invalid access token for authorization"),
        ("POST", [.., "messages" | "reply"]) if body["msg_type"] == "post" || body["msg_type"] == "text" => {
            "send"
        }
        ("POST", [.., "messages" | "reply"]) => "send_file",
        ("GET", [.., "resources", _]) => "download",
        ("GET", _) => "look_up",
        _ => &path,
    };
    let knows = |id: &str, secret: &str| body[id] == APP_ID && body[secret] == APP_SECRET;
    let asked = |key: &str| query.get(key).map_or("", String::as_str);
    let act = || match (method.as_str(), &route[..]) {
        _ if name == "endpoint" && !knows("AppID", "AppSecret") => {
            Ok(failure(200, 1_000_040_345, "app_id or app_secret is invalid"))
        }
        _ if name == "endpoint" => {
            let url = format!(
                "{}/ws/v2?device_id=1&service_id={}",
                feishu.origin().replace("http", "ws"),
                events::SERVICE
            );
            success(json!({"URL": url, "ClientConfig": events::client_config()}))
        }
        _ if name == "token" && !knows("app_id", "app_secret") => {
            Ok(failure(200, 10_014, "app secret invalid"))
        }
        _ if name == "token" => {
            Ok(Json(json!({"code": 0, "tenant_access_token": token, "expire": 7200})).into_response())
        }
        ("GET", ["open-apis", "bot", "v3", "info"]) => {
            Ok(Json(json!({"code": 0, "bot": {"app_name": "pbot", "open_id": BOT}})).into_response())
        }
        ("GET", ["open-apis", "contact", "v3", "users", id]) => {
            let id = number(id, "ou_")?;
            let user = [ADA, BOB, EVE].into_iter().find(|user| user.id == id).ok_or("no such user")?;
            success(json!({"user": {"name": user.name}}))
        }
        (_, ["open-apis", "im", "v1", rest @ ..]) => feishu.messaging((&method, rest), &asked, &body, &file),
        _ => Err("no such route".to_owned()),
    };
    feishu.desk.attend(WORDING, (name, json!({"path": path, "body": body}), None), act).await
}

impl Feishu {
    fn messaging<'q>(
        &self,
        route: (&str, &[&str]),
        asked: &impl Fn(&str) -> &'q str,
        body: &Value,
        file: &[u8],
    ) -> Result<Response, String> {
        let text = |field: &str| body[field].as_str().ok_or(format!("{field} is required"));
        let message = |id: &str| {
            let index = number(id, "om_")?;
            let found = self.state.read(|state| state.messages.get(index as usize).cloned());
            found.map(|(place, message)| (index, place, message)).ok_or("no such message".to_owned())
        };
        match route {
            ("GET", ["chats", id]) => {
                require(number(id, "oc_")? == GROUP, "not a group").and(success(json!({"name": "Family"})))
            }
            ("GET", ["messages", id]) => success(json!({"items": [message(id)?.2]})),
            ("GET", ["messages", id, "resources", key]) => {
                require(message(id)?.2["body"].to_string().contains(key), "the file is not in this message")?;
                require(
                    asked("type") == if key.starts_with("img") { "image" } else { "file" },
                    "wrong type",
                )?;
                Ok(self.state.read(|state| state.files[*key].bytes.to_vec()).into_response())
            }
            ("POST", ["images"]) if !file.starts_with(b"\x89PNG") => {
                Ok(failure(400, 234_011, "Can't recognize the image format"))
            }
            ("POST", ["images"]) => {
                require(text("image_type")? == "message", "wrong image_type")?;
                success(json!({"image_key": self.hold("photo", text("image")?, file)}))
            }
            ("POST", ["files"]) => {
                require(!file.is_empty() && text("file").is_ok(), "no file")?;
                require(["stream", "opus"].contains(&text("file_type")?), "wrong file_type")?;
                let kind = if body["file_type"] == "opus" { "voice" } else { "document" };
                success(json!({"file_key": self.hold(kind, text("file_name")?, file)}))
            }
            ("POST", ["messages"]) => {
                let place = match (asked("receive_id_type"), text("receive_id")?) {
                    ("chat_id", id) => Place { chat: number(id, "oc_")?, thread: None },
                    ("open_id", id) => Place { chat: number(id, "ou_")?, thread: None },
                    ("thread_id", id) => Place { chat: GROUP, thread: Some(number(id, "omt_")?) },
                    _ => return Err("wrong receive_id_type".to_owned()),
                };
                if ![GROUP, ADA.id, BOB.id, EVE.id].contains(&place.chat) {
                    return Ok(failure(400, 230_002, "The bot can not be outside the group"));
                }
                self.show(place, None, body)
            }
            ("POST", ["messages", id, "reply"]) => match message(id)? {
                (.., parent) if parent["deleted"] == true => {
                    Ok(failure(400, 230_011, "The message is recalled"))
                }
                (id, place, _) => {
                    let thread = place.thread.or((body["reply_in_thread"] == true).then_some(id));
                    self.show(Place { thread, ..place }, Some(id), body)
                }
            },
            ("POST", ["messages", id, "reactions"]) => {
                let emoji = body["reaction_type"]["emoji_type"].as_str().ok_or("emoji_type is required")?;
                let reaction = format!("{}-{emoji}", message(id)?.0);
                self.state.change(|state| state.reactions.insert(reaction.clone(), emoji.to_owned()));
                success(json!({"reaction_id": reaction}))
            }
            ("DELETE", ["messages", _, "reactions", reaction]) => {
                self.state.change(|state| state.reactions.remove(*reaction)).ok_or("no such reaction")?;
                success(json!({}))
            }
            _ => Err("no such route".to_owned()),
        }
    }

    fn show(&self, place: Place, parent: Option<i64>, body: &Value) -> Result<Response, String> {
        let (kind, markup) = (
            body["msg_type"].as_str().unwrap_or_default(),
            body["content"].as_str().ok_or("content is no string")?,
        );
        let content: Value = serde_json::from_str(markup).map_err(|_| "content is not JSON")?;
        let uuid = body["uuid"].as_str();
        require(body.to_string().len() <= 30_000, "over 30 KB")?;
        require(uuid.is_none_or(|uuid| (1..=50).contains(&uuid.len())), "a uuid has up to 50 characters")?;
        let file = |key: &str, kind: &str| {
            let file = self.state.read(|state| state.files.get(content[key].as_str()?).cloned());
            file.filter(|file| file.kind == kind).ok_or(format!("no such {key}"))
        };
        let (text, file) = match kind {
            "text" => (content["text"].as_str().ok_or("no text")?.to_owned(), None),
            "post" => (read_post(&content)?, None),
            "image" => (String::new(), Some(file("image_key", "photo")?)),
            "audio" => (String::new(), Some(file("file_key", "voice")?)),
            "file" => (String::new(), Some(file("file_key", "document")?)),
            _ => return Err("wrong msg_type".to_owned()),
        };
        let id = self.state.change(|state| {
            if let Some(id) = uuid.and_then(|uuid| state.uuids.get(uuid)) {
                return *id;
            }
            let id = state.add(
                place,
                json!({"id": APP_ID, "id_type": "app_id", "sender_type": "app"}),
                kind,
                markup,
                parent,
            );
            state.uuids.extend(uuid.map(|uuid| (uuid.to_owned(), id)));
            self.desk.log.change(|log| log.pings.extend(text.split("<at ").skip(1).map(str::to_owned)));
            self.desk.post(id as i64, place, &text, markup, file);
            id
        });
        success(self.state.read(|state| state.messages[id].1.clone()))
    }
}

fn read_post(post: &Value) -> Result<String, String> {
    let element = |element: &Value| {
        let is_style =
            |style: &Value| ["bold", "italic", "underline", "lineThrough"].iter().any(|it| style == it);
        require(element["style"].as_array().is_none_or(|styles| styles.iter().all(is_style)), "wrong style")?;
        match (element["tag"].as_str(), element["text"].as_str()) {
            (Some("text" | "md" | "code_block"), Some(text)) => Ok(text.to_owned()),
            (Some("a"), Some(text)) if element["href"].as_str().is_some_and(|it| it.starts_with("http")) => {
                Ok(text.to_owned())
            }
            (Some("at"), _) => Ok(format!("<at {}>", element["user_id"])),
            (Some("hr"), _) => Ok("---".to_owned()),
            _ => Err(format!("wrong element {element}")),
        }
    };
    let rows = post["zh_cn"]["content"].as_array().filter(|rows| !rows.is_empty()).ok_or("no content")?;
    let row = |row: &Value| row.as_array().ok_or("a row is no array")?.iter().map(element).collect();
    Ok(rows.iter().map(row).collect::<Result<Vec<String>, String>>()?.join("\n"))
}
