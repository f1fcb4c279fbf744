//! The routes of the client-server API that a bot uses. Anything else is refused, and fails the test.

use std::collections::HashMap;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{self, Path, Query};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::state::State;
use super::{BOT, Matrix, PASSWORD, event_id};
use crate::harness::chat::{Place, SentFile};
use crate::harness::desk::Wording;

const WORDING: Wording = Wording {
    rate_limit: |seconds| {
        let body = json!({"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": seconds * 1000});
        (StatusCode::TOO_MANY_REQUESTS, Json(body)).into_response()
    },
    error: |status, text| error(status, "M_UNKNOWN", text),
};

fn error(status: u16, code: &str, text: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"errcode": code, "error": text}))).into_response()
}

fn ok(body: Value) -> Result<Response, String> {
    Ok(Json(body).into_response())
}

fn found(body: Option<&Value>) -> Result<Response, String> {
    body.map_or(Ok(error(404, "M_NOT_FOUND", "Event not found.")), |body| ok(body.clone()))
}

fn number(id: &str) -> Option<i64> {
    id.get(2..)?.trim_end_matches(":petasos.test").parse().ok()
}

pub fn router(matrix: Matrix) -> Router {
    Router::new().route("/{*path}", any(answer)).with_state(matrix)
}

struct Request<'a> {
    method: &'a str,
    path: Vec<&'a str>,
    query: HashMap<String, String>,
    headers: HeaderMap,
    bytes: Bytes,
    body: Value,
}

impl Request<'_> {
    fn name(&self) -> &str {
        match self.path[..] {
            ["rooms", _, "send", "m.reaction", _] => "react",
            ["rooms", _, "send", ..] if self.body["m.new_content"].is_object() => "edit",
            ["rooms", _, "send", ..] if self.body["url"].is_string() => "send_file",
            ["rooms", _, name, ..] | ["_matrix", "client", "v1", "media", name, ..] => name,
            ["account", name] | ["_matrix", "media", _, name] | [name, ..] => name,
            [] => "",
        }
    }

    fn position(&self, key: &str) -> Result<Option<usize>, String> {
        let read = |token: &String| {
            token.strip_prefix('s').and_then(|it| it.parse().ok()).ok_or("Invalid stream token")
        };
        Ok(self.query.get(key).map(read).transpose()?)
    }

    fn filter(&self) -> Result<Value, String> {
        self.query
            .get("filter")
            .map_or(Ok(Value::Null), |it| serde_json::from_str(it).map_err(|it| it.to_string()))
    }
}

async fn answer(
    extract::State(matrix): extract::State<Matrix>,
    method: Method,
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    // As nginx does in front of a homeserver.
    if path.contains('\0') {
        return (StatusCode::BAD_REQUEST, "<h1>400 Bad Request</h1>").into_response();
    }
    let path = path.strip_prefix("_matrix/client/v3/").unwrap_or(&path).split('/').collect();
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let request = Request { method: method.as_str(), path, query, headers, bytes, body };
    if let (["sync"], Ok(Some(since))) = (&request.path[..], request.position("since")) {
        let wait = Duration::from_millis(request.query.get("timeout").map_or(0, |it| it.parse().unwrap()));
        _ = tokio::time::timeout(wait, matrix.state.until(|state| state.events.len() > since)).await;
    }
    let chat = request.path.get(1).and_then(|room| number(room));
    let params = json!({"path": request.path.join("/"), "body": request.body, "query": request.query});
    let act = || matrix.state.change(|state| matrix.route(state, &request));
    matrix.desk.attend(WORDING, (request.name(), params, chat), act).await
}

impl Matrix {
    fn route(&self, state: &mut State, request: &Request) -> Result<Response, String> {
        let token =
            request.headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let media =
            |id: &str| state.media.get(id.parse::<usize>().ok()?).map(|it| it.to_vec().into_response());
        match (request.method, &request.path[..]) {
            ("POST", ["login"]) => return log_in(state, &request.body),
            ("GET", ["store", id]) if token.is_none() => return Ok(media(id).ok_or("no such file")?),
            _ => {}
        }
        let Some(device) = token.and_then(|token| state.sessions.get(token)).cloned() else {
            return Ok(error(401, "M_UNKNOWN_TOKEN", "Invalid access token passed."));
        };
        match (request.method, &request.path[..]) {
            ("GET", ["account", "whoami"]) => ok(json!({"user_id": BOT, "device_id": device})),
            ("GET", ["sync"]) => {
                let since = request.position("since")?;
                if std::mem::replace(&mut state.is_starting, since.is_none()) && since.is_some() {
                    self.desk.connected();
                }
                ok(state.sync(since.unwrap_or(0), &request.filter()?))
            }
            ("POST", ["join", room]) if state.bot_is(room, "invite") && request.body.is_object() => {
                state.post(
                    number(room).unwrap(),
                    BOT,
                    "m.room.member",
                    Some(BOT),
                    json!({"membership": "join"}),
                );
                ok(json!({"room_id": room}))
            }
            ("POST", ["rooms", room, "leave"])
                if state.bot_is(room, "invite") && request.body.is_object() =>
            {
                let content = json!({"membership": "leave", "reason": request.body["reason"]});
                state.post(number(room).unwrap(), BOT, "m.room.member", Some(BOT), content);
                ok(json!({}))
            }
            ("POST", ["_matrix", "media", "v3", "upload"])
                if request.headers.contains_key("content-length") =>
            {
                ok(json!({"content_uri": state.keep(&request.bytes)}))
            }
            ("GET", ["_matrix", "client", "v1", "media", "download", "petasos.test", id]) => {
                match state.has_media_store {
                    true => Ok(Redirect::temporary(&format!("/store/{id}")).into_response()),
                    false => Ok(media(id).ok_or("no such file")?),
                }
            }
            (_, ["rooms", room, ..]) if !state.bot_is(room, "join") => {
                Ok(error(403, "M_FORBIDDEN", "User not in room"))
            }
            ("GET", ["rooms", room, rest @ ..]) => read(state, room, rest, request),
            ("PUT", ["rooms", room, "typing", BOT]) if request.body["typing"].is_boolean() => {
                self.desk
                    .transcript
                    .change(|it| it.typing.push(Place { chat: number(room).unwrap(), thread: None }));
                ok(json!({}))
            }
            ("POST", ["rooms", _, "receipt", "m.read", _]) if request.body.is_object() => ok(json!({})),
            ("PUT", ["rooms", room, verb @ ("send" | "redact"), what, _]) if request.body.is_object() => {
                let key = (device, request.path.join("/"));
                let id = match state.transactions.get(&key) {
                    Some(id) => *id,
                    None if *verb == "send" => self.take(state, room, what, &request.body)?,
                    None => self.redact(state, room, what),
                };
                state.transactions.insert(key, id);
                ok(json!({"event_id": event_id(id)}))
            }
            _ => Err(format!("M_UNRECOGNIZED: {} {}", request.method, request.path.join("/"))),
        }
    }

    fn redact(&self, state: &mut State, room: &str, event: &str) -> i64 {
        let id = number(event).unwrap();
        state.events[id as usize]["content"] = json!({});
        self.desk.transcript.change(|it| it.posts.iter_mut().for_each(|post| post.deleted |= post.id == id));
        state.post(number(room).unwrap(), BOT, "m.room.redaction", None, json!({"redacts": event}))
    }

    fn take(&self, state: &mut State, room: &str, kind: &str, content: &Value) -> Result<i64, String> {
        // The rest of an event's 65,536 bytes is ids, hashes and signatures.
        if content.to_string().len() > 64_000 {
            return Err("M_TOO_LARGE".to_owned());
        }
        let (chat, relation) = (number(room).unwrap(), &content["m.relates_to"]);
        let parent = state.find(room, &relation["event_id"]);
        match (relation["rel_type"].as_str(), parent) {
            (Some(_), None) => return Err("Can't send relation to unknown event".to_owned()),
            (Some("m.thread" | "m.replace"), Some(parent)) => {
                let own = &parent["content"]["m.relates_to"]["rel_type"];
                if relation["rel_type"] == "m.thread" && own.is_string() || own == "m.replace" {
                    return Err("the parent has a relation of its own".to_owned());
                }
            }
            _ => {}
        }
        let parent = relation["event_id"].as_str().and_then(number);
        if kind == "m.reaction" {
            self.desk.transcript.change(|transcript| transcript.reactions.extend(parent));
            return Ok(state.post(chat, BOT, kind, None, content.clone()));
        }
        let shown = content.get("m.new_content").unwrap_or(content);
        for content in [content, shown] {
            if !content["body"].is_string() || !content["msgtype"].is_string() {
                return Err("'body' or 'msgtype' not a string type".to_owned());
            }
            self.desk.log.change(|log| log.pings.extend(pings(content)));
        }
        let (text, html) =
            (shown["body"].as_str().unwrap(), shown["formatted_body"].as_str().unwrap_or_default());
        let file = content["url"].as_str().map(|url| SentFile {
            name: content["filename"].as_str().unwrap_or(text).to_owned(),
            kind: content["msgtype"].as_str().unwrap().to_owned(),
            bytes: state.media[url.strip_prefix("mxc://petasos.test/").unwrap().parse::<usize>().unwrap()]
                .clone(),
        });
        let id = state.post(chat, BOT, kind, None, content.clone());
        if relation["rel_type"] == "m.replace" {
            self.desk.transcript.change(|transcript| {
                let post = transcript.posts.iter_mut().find(|post| Some(post.id) == parent).unwrap();
                (post.text, post.markup) = (text.to_owned(), html.to_owned());
            });
        } else {
            self.desk.post(id, Place { chat, thread: parent }, text, html, file);
        }
        Ok(id)
    }
}

/// Without `m.mentions`, the older push rules look at the text.
fn pings(content: &Value) -> Option<String> {
    match content.get("m.mentions") {
        Some(mentions) => (*mentions != json!({})).then(|| mentions.to_string()),
        None => content["body"].as_str()?.contains("@room").then(|| "@room".to_owned()),
    }
}

fn log_in(state: &mut State, body: &Value) -> Result<Response, String> {
    if body["type"] != "m.login.password" || body["identifier"]["type"] != "m.id.user" {
        return Err("Invalid login submission".to_owned());
    }
    if body["identifier"]["user"] != BOT || body["password"] != PASSWORD {
        return Ok(error(403, "M_FORBIDDEN", "Invalid username or password"));
    }
    state.logins += 1;
    let token = format!("syt_session_{}", state.logins);
    let device = body["device_id"].as_str().map_or(format!("NEW{}", state.logins), str::to_owned);
    // The specification has a log-in end the device's earlier session.
    state.sessions.retain(|_, own| *own != device);
    state.sessions.insert(token.clone(), device.clone());
    ok(json!({"access_token": token, "device_id": device, "user_id": BOT}))
}

fn read(state: &State, room: &str, path: &[&str], request: &Request) -> Result<Response, String> {
    let current = state.current(room);
    let content = |kind, key| found(current.get(&(kind, key)).map(|event| &event["content"]));
    match *path {
        ["state"] => ok(json!(current.values().collect::<Vec<_>>())),
        ["state", kind] => content(kind, ""),
        ["state", kind, key] => content(kind, key),
        ["event", id] => found(state.find(room, &id.into())),
        ["joined_members"] => {
            let joined = current.iter().filter(|(_, event)| event["content"]["membership"] == "join");
            ok(json!({"joined": Value::from_iter(joined.map(|((_, user), _)| (*user, json!({}))))}))
        }
        ["messages"] if request.query.get("dir").is_some_and(|dir| dir == "b") => {
            let (from, to) =
                (request.position("from")?.unwrap_or(state.events.len()), request.position("to")?);
            let mut events = state.before(room, from, to.unwrap_or(0), &request.filter()?);
            events.truncate(request.query.get("limit").map_or(10, |limit| limit.parse().unwrap()));
            let chunk: Vec<_> = events.iter().map(|(_, event)| event).collect();
            let mut page = json!({"start": format!("s{from}"), "chunk": chunk});
            if let Some((place, _)) = events.last() {
                page["end"] = format!("s{place}").into();
            }
            ok(page)
        }
        _ => Err(format!("M_UNRECOGNIZED: {path:?}")),
    }
}
