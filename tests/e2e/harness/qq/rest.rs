//! The REST API, with its limits on replies and on the bot's own messages.

use axum::extract::{FromRequest, Multipart, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use petasos_adapter::http::string;
use petasos_adapter::markdown;
use serde_json::{Value, json};

use super::{APP_ID, BOT_ID, CHANNEL, DIRECT, Qq, SECRET};
use crate::harness::chat::{Place, SentFile};
use crate::harness::desk::Wording;
use crate::harness::net;

const MOST_REPLIES: usize = 5;
/// The text of an injected error is its code.
const WORDING: Wording = Wording {
    rate_limit: |_| error(429, 20028),
    error: |status, code| error(status, code.parse().unwrap_or(50_055_001)),
};

pub fn router(fake: Qq) -> Router {
    let socket =
        async |State(fake): State<Qq>, request: Request| net::upgrade(request, |socket| fake.talk(socket));
    Router::new()
        .route("/app/getAppAccessToken", post(token))
        .route("/websocket", get(socket))
        .route("/download/{id}", get(download))
        .fallback(api)
        .with_state(fake)
}

fn error(status: u16, code: u64) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"code": code, "message": "请求失败"})))
        .into_response()
}

fn ok(body: Value) -> Result<Response, String> {
    Ok(Json(body).into_response())
}

async fn token(State(fake): State<Qq>, Json(body): Json<Value>) -> Response {
    if body["appId"] != APP_ID || body["clientSecret"] != SECRET {
        return error(200, 100_016);
    }
    fake.state.change(|state| {
        let token = format!("token{}", state.next());
        state.tokens.insert(format!("QQBot {token}"));
        Json(json!({"access_token": token, "expires_in": "7200"})).into_response()
    })
}

async fn download(State(fake): State<Qq>, Path(id): Path<i64>, headers: HeaderMap) -> Response {
    let act = || match headers.contains_key("authorization") {
        true => Err("the token went to a host that an event named".to_owned()),
        false => Ok(fake.state.read(|state| state.downloads[&id].clone()).into_response()),
    };
    fake.desk.attend(WORDING, ("download", json!(id), None), act).await
}

/// A form's picture is `file_image`, in Base64.
async fn read_body(request: Request) -> Value {
    if !request.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        return Json::from_request(request, &()).await.map_or(Value::Null, |Json(body)| body);
    }
    let (mut form, mut body) = (Multipart::from_request(request, &()).await.unwrap(), json!({}));
    while let Some(field) = form.next_field().await.unwrap() {
        let name = field.name().unwrap().to_owned();
        body[&name] = match name.as_str() {
            "file_image" => BASE64_STANDARD.encode(field.bytes().await.unwrap()).into(),
            _ => field.text().await.unwrap().into(),
        };
    }
    body
}

async fn api(State(fake): State<Qq>, request: Request) -> Response {
    let (path, headers) = (request.uri().path().to_owned(), request.headers().clone());
    let mut body = read_body(request).await;
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    if !fake.state.read(|state| state.tokens.contains(header("authorization"))) {
        return error(500, 11244);
    }
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let number = |id: &str| id.trim_start_matches('A').parse::<i64>().ok();
    let chat = match segments[..] {
        ["v2", "users", id, _] => number(id).filter(|id| *id > DIRECT),
        ["v2", "groups", id, _] => number(id).filter(|id| *id == super::GROUP),
        ["channels", "2", "messages"] => Some(CHANNEL),
        ["dms", "3", "messages"] => Some(DIRECT),
        _ => None,
    };
    let method = match segments[segments.len() - 1] {
        "messages" if body["msg_type"] == 7 => "media",
        "messages" => "text",
        last => last,
    };
    let content =
        body.as_object_mut().and_then(|body| body.remove("file_data").or(body.remove("file_image")));
    let content = content.and_then(|content| BASE64_STANDARD.decode(content.as_str()?).ok());
    let act = || match (path.as_str(), method, chat) {
        _ if header("x-union-appid") != APP_ID => Err("the app's id is missing".to_owned()),
        ("/users/@me", ..) => ok(json!({"id": BOT_ID, "username": "pbot"})),
        ("/gateway" | "/gateway/bot", ..) => ok(json!({
            "url": format!("{}/websocket", fake.origin().replace("http", "ws")),
            "shards": 1,
            "session_start_limit": {"total": 1500, "remaining": 1500, "reset_after": 1, "max_concurrency": 5},
        })),
        (_, "files", Some(chat)) => upload(&fake, chat, &body, content.ok_or("no file")?),
        (_, "text" | "media", Some(chat)) => send(&fake, chat, &body, content),
        _ => Err(format!("no route {path}")),
    };
    fake.desk.attend(WORDING, (method, body.clone(), chat), act).await
}

fn upload(fake: &Qq, chat: i64, body: &Value, bytes: Vec<u8>) -> Result<Response, String> {
    let kind = match body["file_type"].as_u64().filter(|_| body["srv_send_msg"] == false) {
        Some(1) if bytes.starts_with(b"\x89PNG") || bytes.starts_with(b"\xff\xd8") => "photo",
        Some(2) => "video",
        Some(4) => "document",
        _ => return Err("a bad file type, or a file that would be sent at once".to_owned()),
    };
    let file =
        SentFile { name: string(body, "/file_name").to_owned(), kind: kind.to_owned(), bytes: bytes.into() };
    fake.state.change(|state| {
        let info = format!("info{}", state.next());
        state.uploads.insert(info.clone(), (chat, file));
        ok(json!({"file_uuid": info, "file_info": info, "ttl": 3600}))
    })
}

fn send(fake: &Qq, chat: i64, body: &Value, picture: Option<Vec<u8>>) -> Result<Response, String> {
    let (content, rich) = (string(body, "/content"), string(body, "/markdown/content"));
    let (markup, text, file) = match body["msg_type"].as_u64() {
        _ if matches!(chat, CHANNEL | DIRECT) => {
            let text = content.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
            let file = |bytes: Vec<u8>| SentFile {
                name: String::new(),
                kind: "photo".to_owned(),
                bytes: bytes.into(),
            };
            (content, text, picture.map(file))
        }
        Some(0) => (content, content.to_owned(), None),
        Some(2) if !fake.state.read(|state| state.terms.markdown) => return Ok(error(403, 50056)),
        Some(2) if content.is_empty() => (rich, markdown::plain(rich), None),
        Some(7) if !content.is_empty() => {
            let upload =
                fake.state.read(|state| state.uploads.get(string(body, "/media/file_info")).cloned());
            let (_, file) =
                upload.filter(|(owner, _)| *owner == chat).ok_or("no such upload in this chat")?;
            (content, content.trim().to_owned(), Some(file))
        }
        _ => return Err("the content does not fit msg_type".to_owned()),
    };
    if markup.chars().count() > 5000 || (markup.is_empty() && file.is_none()) {
        return Err("empty, or too long".to_owned());
    }
    if let Err(code) = fake.state.change(|state| count(state, chat, body)) {
        return Ok(error(400, code));
    }
    let pings = ["<qqbot-at-", "<@", "@everyone"].into_iter().filter(|tag| markup.contains(tag));
    fake.desk.log.change(|log| log.pings.extend(pings.map(str::to_owned)));
    let id = fake.state.change(|state| state.next());
    fake.desk.post(id, Place { chat, thread: None }, &text, markup, file);
    ok(json!({"id": format!("ROBOT1.0_{id}!"), "timestamp": chrono::Utc::now().to_rfc3339()}))
}

/// Counts a message against its limit, or gives the code of the refusal.
fn count(state: &mut super::State, chat: i64, body: &Value) -> Result<(), u64> {
    let Some(id) = body["msg_id"].as_str() else {
        let sent = state.active_sent.entry(chat).or_default();
        if *sent >= state.terms.active_messages {
            return Err(22009);
        }
        *sent += 1;
        return Ok(());
    };
    let asking = state.askings.get_mut(id).filter(|asking| asking.chat == chat).ok_or(40_034_024_u64)?;
    let sequence = body["msg_seq"].as_u64().unwrap_or(1);
    match chat {
        _ if asking.until < chrono::Utc::now().timestamp() => return Err(40_034_005),
        CHANNEL | DIRECT => {}
        _ if asking.sequences.contains(&sequence) => return Err(40_054_005),
        _ if asking.sequences.len() == MOST_REPLIES => return Err(40_034_128),
        _ => asking.sequences.push(sequence),
    }
    Ok(())
}
