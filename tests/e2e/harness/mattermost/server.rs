//! The routes of API v4 that a bot needs. A call's name is its method and path, with `*` for an id.

use std::collections::BTreeSet;

use axum::extract::{FromRequest, Multipart, Path, Query, Request, State as Served};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Map, Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{BOT, Mattermost, State, TOKEN, TOWN_SQUARE, id, number, place};
use crate::harness::chat::SentFile;
use crate::harness::desk::Wording;
use crate::harness::{ADA, BOB, EVE, net};

const MAX_MESSAGE: usize = 4000;
const WORDING: Wording = Wording {
    rate_limit: |seconds| {
        let headers =
            [("x-ratelimit-remaining", 0), ("x-ratelimit-reset", seconds), ("retry-after", seconds)];
        (StatusCode::TOO_MANY_REQUESTS, headers, "limit exceeded\n").into_response()
    },
    error,
};

fn error(status: u16, id: &str) -> Response {
    let body = json!({"id": id, "message": "The request failed.", "status_code": status});
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

pub(super) fn router(mattermost: Mattermost) -> Router {
    Router::new()
        .route("/api/v4/websocket", get(socket))
        .route("/api/v4/{*route}", any(rest))
        .with_state(mattermost)
}

fn has_token(request: &Request) -> bool {
    request.headers().get("authorization").is_some_and(|given| *given == format!("Bearer {TOKEN}"))
}

/// Without the header, the token must come as the first message.
async fn socket(Served(mattermost): Served<Mattermost>, request: Request) -> Response {
    let (desk, authorized) = (mattermost.desk.clone(), has_token(&request));
    let talk = async move |mut socket: net::Socket| {
        if !authorized {
            let first =
                socket.next().await.and_then(|first| serde_json::from_slice(&first.ok()?.into_data()).ok());
            let first: Value = first.unwrap_or_default();
            if first["action"] != "authentication_challenge" || first["data"]["token"] != TOKEN {
                return;
            }
        }
        let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
        sender.send(json!({"event": "hello", "data": {"server_version": "10.11.0"}, "seq": 0})).unwrap();
        mattermost.state.change(|state| (state.socket, state.sequence) = (Some(sender), 0));
        mattermost.desk.connected();
        loop {
            tokio::select! {
                Some(event) = events.recv() => drop(socket.send(Message::text(event.to_string())).await),
                heard = socket.next() => if !matches!(heard, Some(Ok(_))) { return },
            }
        }
    };
    desk.attend(WORDING, ("GET websocket", Value::Null, None), || Ok(net::upgrade(request, talk))).await
}

async fn rest(
    Served(mattermost): Served<Mattermost>,
    Path(route): Path<String>,
    Query(mut params): Query<Value>,
    request: Request,
) -> Response {
    if !has_token(&request) {
        return error(401, "api.context.session_expired.app_error");
    }
    let route = route.replace(&id(BOT.id), "me");
    let named = route.split('/').find_map(|part| number(&part.into()));
    let shape: Vec<&str> =
        route.split('/').map(|part| if number(&part.into()).is_some() { "*" } else { part }).collect();
    let (call, mut upload) = (format!("{} {}", request.method(), shape.join("/")), None);
    if call == "POST files" {
        let mut form = Multipart::from_request(request, &()).await.unwrap();
        while let Some(field) = form.next_field().await.unwrap() {
            match (field.name().unwrap().to_owned(), field.file_name().map(str::to_owned)) {
                (name, Some(file)) if name == "files" => upload = Some((file, field.bytes().await.unwrap())),
                (name, _) => params[name] = field.text().await.unwrap().into(),
            }
        }
    } else if let Ok(body) =
        serde_json::from_slice(&axum::body::to_bytes(request.into_body(), 1 << 20).await.unwrap())
    {
        // A client may send `{}` beside a query.
        params.as_object_mut().unwrap().extend::<Map<String, Value>>(body);
    }
    let act = || {
        mattermost.state.change(|state| match &upload {
            Some((name, bytes)) if place(&params).is_some() => {
                Ok((StatusCode::CREATED, Json(json!({"file_infos": [state.keep_file(name, bytes)]})))
                    .into_response())
            }
            _ => mattermost.perform(state, &call, named.unwrap_or_default(), &params),
        })
    };
    let chat = number(&params["channel_id"]).or(named.filter(|_| call.starts_with("GET channels/")));
    mattermost.desk.attend(WORDING, (&call, params.clone(), chat), act).await
}

impl Mattermost {
    fn perform(&self, state: &mut State, call: &str, named: i64, params: &Value) -> Result<Response, String> {
        let (transcript, done) = (&self.desk.transcript, json!({"status": "OK"}));
        let is_ours = state.posts.get(&named).is_some_and(|post| post["user_id"] == id(BOT.id));
        let answer = match call {
            "GET users/me" => json!({"id": id(BOT.id), "username": BOT.name, "is_bot": true}),
            "GET users/*" => {
                let user = [ADA, BOB, EVE].into_iter().find(|user| user.id == named).ok_or("no such user")?;
                json!({"id": id(named), "username": user.name.to_lowercase(), "first_name": user.name, "last_name": ""})
            }
            "GET users/me/channels" => {
                let chats: BTreeSet<i64> =
                    state.posts.values().filter_map(|post| Some(place(post)?.chat)).collect();
                if chats.is_empty() {
                    return Ok(r#"[{"id":"app.channel.get_channels.not_found.app_error","status_code":404}"#
                        .into_response());
                }
                chats.into_iter().map(|chat| state.channel(chat)).collect()
            }
            "GET channels/*" => state.channel(named),
            "GET channels/*/posts" => page(state, named, params),
            "GET files/*" => {
                return Ok(state.files.get(&id(named)).ok_or("no such file")?.1.clone().into_response());
            }
            "POST posts" => return self.create(state, params),
            "PUT posts/*/patch" if is_ours => {
                let text = self.checked(params)?;
                transcript.change(|it| {
                    let post = it.posts.iter_mut().find(|post| post.id == named).unwrap();
                    (post.text, post.markup) = (text.to_owned(), text.to_owned());
                });
                state.edit(named, text)
            }
            "DELETE posts/*" if is_ours => {
                state.posts.remove(&named);
                transcript.change(|it| it.posts.iter_mut().for_each(|post| post.deleted |= post.id == named));
                done
            }
            "DELETE posts/*" if !state.posts.contains_key(&named) => {
                return Ok(error(404, "app.post.get.app_error"));
            }
            "POST users/me/typing" => {
                let typing =
                    place(&json!({"channel_id": params["channel_id"], "root_id": params["parent_id"]}));
                transcript.change(|it| typing.map(|place| it.typing.push(place))).ok_or("no channel")?;
                done
            }
            "POST reactions" if params["user_id"] == id(BOT.id) => {
                let emoji = params["emoji_name"].as_str().filter(|name| !name.is_empty() && name.is_ascii());
                let post = emoji.and(number(&params["post_id"])).ok_or("not a reaction")?;
                transcript.change(|it| it.reactions.push(post));
                params.clone()
            }
            _ if call.starts_with("DELETE users/me/posts/*/reactions/") => done,
            _ => return Err("no such route, or no permission".to_owned()),
        };
        Ok(Json(answer).into_response())
    }

    fn create(&self, state: &mut State, params: &Value) -> Result<Response, String> {
        let place = place(params).filter(|it| [TOWN_SQUARE, ADA.id, BOB.id, EVE.id].contains(&it.chat));
        let (place, pending) = (place.ok_or("no such channel")?, &params["pending_post_id"]);
        let is_first = |post: &&Value| *pending != "" && post["pending_post_id"] == *pending;
        if let Some(first) = state.posts.range(state.clock - 30_000..).map(|(_, post)| post).find(is_first) {
            return Ok((StatusCode::CREATED, Json(first)).into_response());
        }
        let is_root = |post: &Value| post["root_id"] == "" && post["channel_id"] == params["channel_id"];
        if place.thread.is_some_and(|root| !state.posts.get(&root).is_some_and(is_root)) {
            return Ok(error(400, "api.post.create_post.root_id.app_error"));
        }
        let text = self.checked(params)?;
        let file = params["file_ids"][0]
            .as_str()
            .map(|file| state.files.get(file).ok_or("no such file"))
            .transpose()?;
        let file = file.map(|(info, bytes)| SentFile {
            name: info["name"].as_str().unwrap().to_owned(),
            kind: "document".to_owned(),
            bytes: bytes[..].into(),
        });
        let post = state.save(BOT, place, params);
        self.desk.post(number(&post["id"]).unwrap(), place, text, text, file);
        Ok((StatusCode::CREATED, Json(post)).into_response())
    }

    /// Notes the mentions outside code, word by word as the server finds them.
    fn checked<'a>(&self, params: &'a Value) -> Result<&'a str, String> {
        let text = params["message"].as_str().filter(|text| text.chars().count() <= MAX_MESSAGE);
        let text = text.ok_or("model.post.is_valid.message_length.app_error")?;
        let prose = text.split('`').step_by(2).collect::<Vec<_>>().join(" ").replace("&#64;", "@");
        let words = prose.split(|it: char| !(it.is_alphanumeric() || "@_".contains(it)));
        let mentions =
            words.map(|word| word.trim_matches('_')).filter(|word| word.len() > 1 && word.starts_with('@'));
        self.desk.log.change(|log| log.pings.extend(mentions.map(str::to_owned)));
        Ok(text)
    }
}

/// Newest first.
fn page(state: &State, chat: i64, query: &Value) -> Value {
    let given = |name: &str, default| query[name].as_str().map_or(default, |it| it.parse::<usize>().unwrap());
    let size = given("per_page", 60).min(200);
    let mut all: Vec<&Value> = state.posts.values().filter(|post| post["channel_id"] == id(chat)).collect();
    all.sort_by_key(|post| post["create_at"].as_i64());
    let page = || all.iter().rev().skip(given("page", 0) * size).take(size);
    let posts: Map<String, Value> =
        page().map(|post| (post["id"].as_str().unwrap().to_owned(), (*post).clone())).collect();
    json!({"order": page().map(|post| &post["id"]).collect::<Vec<_>>(), "posts": posts})
}
