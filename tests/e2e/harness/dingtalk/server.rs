//! The side that the robot sees.

use std::collections::HashMap;

use axum::extract::{Multipart, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use petasos_adapter::http::string;
use petasos_adapter::markdown;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{CLIENT_ID, DingTalk, GROUP, GROUP_CHAT, SECRET, TOPIC};
use crate::harness::chat::{Place, SentFile};
use crate::harness::desk::Wording;
use crate::harness::{ADA, BOB, EVE, net};

/// The text of an injected error is its code.
const WORDING: Wording =
    Wording { rate_limit: |_| error(403, "Forbidden.AccessDenied.QpsLimitForAppkeyAndApi"), error };

type Fields = Query<HashMap<String, String>>;

pub fn router(fake: DingTalk) -> Router {
    Router::new()
        .route("/v1.0/{*path}", post(open_api))
        .route("/media/upload", post(upload))
        .route("/files/{code}", get(file))
        .route("/connect", get(connect))
        .with_state(fake)
}

fn error(status: u16, code: &str) -> Response {
    let body = json!({"code": code, "message": "请求失败", "requestid": "1"});
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn ok(body: Value) -> Result<Response, String> {
    Ok(Json(body).into_response())
}

async fn open_api(
    State(fake): State<DingTalk>,
    Path(path): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let chat = match body["openConversationId"].as_str() {
        Some(group) => (group == GROUP).then_some(GROUP_CHAT),
        None => [ADA, BOB, EVE]
            .map(|user| user.id)
            .into_iter()
            .find(|id| body["userIds"] == json!([id.to_string()])),
    };
    let method = body["msgKey"].as_str().or(path.rsplit('/').next()).unwrap();
    let token = headers.get("x-acs-dingtalk-access-token").map_or("", |token| token.to_str().unwrap());
    let act = || match path.as_str() {
        "oauth2/accessToken" if body["appKey"] != CLIENT_ID || body["appSecret"] != SECRET => {
            Ok(error(400, "invalidClientIdOrSecret"))
        }
        "oauth2/accessToken" => fake.state.change(|state| {
            let token = format!("token{}", state.next());
            state.tokens.insert(token.clone());
            ok(json!({"accessToken": token, "expireIn": 7200}))
        }),
        "gateway/connections/open" => open(&fake, &body),
        _ if !fake.state.read(|state| state.tokens.contains(token)) => {
            Ok(error(400, "InvalidAuthentication"))
        }
        _ if body["robotCode"] != CLIENT_ID => Err("no such robot".to_owned()),
        "robot/messageFiles/download" => {
            ok(json!({"downloadUrl": format!("{}/files/{}", fake.origin(), string(&body, "/downloadCode"))}))
        }
        "robot/groupMessages/send" if chat != Some(GROUP_CHAT) => {
            Ok(error(400, "invalid.openConversationId"))
        }
        "robot/oToMessages/batchSend" if chat.is_none_or(|chat| chat == GROUP_CHAT) => {
            ok(json!({"processQueryKey": "none", "invalidStaffIdList": body["userIds"]}))
        }
        "robot/groupMessages/send" | "robot/oToMessages/batchSend" => send(&fake, chat.unwrap(), &body),
        _ => Err(format!("no route {path}")),
    };
    fake.desk.attend(WORDING, (method, body.clone(), chat), act).await
}

fn open(fake: &DingTalk, body: &Value) -> Result<Response, String> {
    if body["clientId"] != CLIENT_ID || body["clientSecret"] != SECRET {
        return Ok(error(401, "authFailed"));
    }
    if body["subscriptions"] != json!([{"type": "CALLBACK", "topic": TOPIC}]) {
        return Err("not subscribed to the robot's messages".to_owned());
    }
    fake.state.change(|state| {
        let ticket = format!("ticket+{}/=", state.next());
        state.tickets.insert(ticket.clone());
        ok(json!({"endpoint": format!("{}/connect", state.origin.replace("http", "ws")), "ticket": ticket}))
    })
}

fn send(fake: &DingTalk, chat: i64, body: &Value) -> Result<Response, String> {
    let fields = body["msgParam"].as_str().filter(|text| text.len() <= 15_000);
    let fields: Value =
        fields.and_then(|text| text.parse().ok()).ok_or("msgParam must be JSON text within 15,000 bytes")?;
    let field = |name: &str| {
        fields[name].as_str().filter(|text| !text.is_empty()).ok_or(format!("{name} is missing"))
    };
    let file = |media: &str, name: &str, kind: &str| {
        let bytes = fake.state.read(|state| state.files.get(media).cloned()).ok_or("no such media")?;
        Ok::<_, String>(Some(SentFile { name: name.to_owned(), kind: kind.to_owned(), bytes: bytes.into() }))
    };
    let (markup, file) = match string(body, "/msgKey") {
        "sampleMarkdown" => (field("title").and(field("text"))?, None),
        "sampleImageMsg" => ("", file(field("photoURL")?, "", "photo")?),
        "sampleFile" => ("", file(field("mediaId")?, field("fileType").and(field("fileName"))?, "document")?),
        other => return Err(format!("no template {other}")),
    };
    let id = fake.state.change(|state| state.next());
    fake.desk.post(id, Place { chat, thread: None }, &markdown::plain(markup), markup, file);
    ok(
        json!({"processQueryKey": format!("key{id}"), "invalidStaffIdList": [], "flowControlledStaffIdList": []}),
    )
}

async fn upload(State(fake): State<DingTalk>, Query(query): Fields, mut form: Multipart) -> Response {
    let mut fields = HashMap::new();
    while let Some(field) = form.next_field().await.unwrap() {
        fields.insert(field.name().unwrap().to_owned(), field.bytes().await.unwrap());
    }
    let act = || {
        if !fake
            .state
            .read(|state| query.get("access_token").is_some_and(|token| state.tokens.contains(token)))
        {
            return ok(json!({"errcode": 40014, "errmsg": "不合法的access_token"}));
        }
        fields.get("type").filter(|kind| *kind == "image" || *kind == "file").ok_or("no such type")?;
        let media = fake.hold_file(fields.get("media").ok_or("media is missing")?);
        ok(json!({"errcode": 0, "errmsg": "ok", "media_id": media}))
    };
    fake.desk.attend(WORDING, ("upload", Value::Null, None), act).await
}

async fn file(State(fake): State<DingTalk>, Path(code): Path<String>, headers: HeaderMap) -> Response {
    if headers.contains_key("x-acs-dingtalk-access-token") {
        fake.desk.refuse("the token went to the file store".to_owned());
    }
    fake.state.read(|state| state.files.get(&code).cloned()).ok_or(StatusCode::NOT_FOUND).into_response()
}

async fn connect(State(fake): State<DingTalk>, Query(query): Fields, request: Request) -> Response {
    if !fake.state.change(|state| query.get("ticket").is_some_and(|ticket| state.tickets.remove(ticket))) {
        fake.desk.refuse("a ticket is unknown, or was used before".to_owned());
        return StatusCode::UNAUTHORIZED.into_response();
    }
    net::upgrade(request, async move |mut socket| {
        let (sender, mut frames) = tokio::sync::mpsc::unbounded_channel();
        fake.state.change(|state| state.socket = Some(sender));
        fake.desk.connected();
        loop {
            tokio::select! {
                Some(frame) = frames.recv() => drop(socket.send(Message::text(frame.to_string())).await),
                heard = socket.next() => match heard {
                    Some(Ok(Message::Text(text))) => check_answer(&fake, &text.parse().unwrap()),
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
    })
}

fn check_answer(fake: &DingTalk, answer: &Value) {
    let frame = fake.state.change(|state| state.unanswered.remove(string(answer, "/headers/messageId")));
    let data = |frame: &Value| string(frame, "/data").parse::<Value>().ok();
    let fits = |frame: Value| match string(&frame, "/headers/topic") {
        "ping" => data(answer) == data(&frame),
        _ => data(answer).is_some_and(|data| data.get("response").is_some()),
    };
    if answer["code"] != 200
        || answer["headers"]["contentType"] != "application/json"
        || !frame.is_some_and(fits)
    {
        fake.desk.refuse(format!("a bad answer to a frame: {answer}"));
    }
}
