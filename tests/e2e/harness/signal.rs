//! A fake of signal-cli 0.14's HTTP daemon in multi-account mode, with `--receive-mode on-connection`.
//!
//! A message's id is its timestamp. Unlike the daemon, it notices at once that a listener has left.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State as Served};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::chat::{Person, Place, SentFile, User};
use super::desk::{Desk, Wording, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, EVE, Facts, Platform, World, net};

/// The account's holder.
pub const HOLDER: User = User { id: 7000, name: "Holder" };
const ACCOUNT: &str = "+15550107000";
pub const GROUP_ID: &str = "+GVyZSBpcyBhIGdyb3VwIGlk/29mIDMyIGJ5dGVzISE=";
const GROUP: Place = Place { chat: 1001, thread: None };
const STYLES: [&str; 5] = ["BOLD", "ITALIC", "SPOILER", "STRIKETHROUGH", "MONOSPACE"];

/// An injected error's status is the negative of the JSON-RPC code, if it is below 100.
const WORDING: Wording = Wording {
    rate_limit: |seconds| failure(-5, json!({"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": seconds})),
    error: |status, kind| match status {
        ..100 => failure(-i64::from(status), json!({"type": kind})),
        _ => StatusCode::from_u16(status).unwrap().into_response(),
    },
};

pub fn number(user: User) -> String {
    format!("+1555010{}", user.id)
}

pub fn uuid(user: User) -> String {
    format!("0000{}-aaaa-4bbb-8ccc-dddddddddddd", user.id)
}

#[derive(Clone, Default)]
pub struct SignalCli {
    desk: Desk,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    clock: i64,
    /// What Signal's server holds until a listener takes it.
    held: Vec<String>,
    next_line_size: usize,
    last_event: Value,
    attachments: HashMap<String, Vec<u8>>,
}

impl State {
    fn tick(&mut self) -> i64 {
        self.clock = chrono::Utc::now().timestamp_millis().max(self.clock + 1);
        self.clock
    }

    fn emit(&mut self, event: &Value) {
        let size = std::mem::take(&mut self.next_line_size).saturating_sub(1);
        self.held.push(format!("event:receive\n{}\n\n", super::stretched(format!("data:{event}"), size)));
    }
}

impl SignalCli {
    /// `shape` may change the envelope before it goes. Returns its timestamp.
    pub fn deliver(&self, person: &Person, text: &str, shape: impl FnOnce(&mut Value)) -> i64 {
        let (user, timestamp) = (person.user, self.state.change(State::tick));
        let mut data = json!({"timestamp": timestamp, "message": text.replacen("@pbot", "\u{FFFC}", 1)});
        if let Some((before, _)) = text.split_once("@pbot") {
            let start = before.encode_utf16().count();
            data["mentions"] = json!([{"name": ACCOUNT, "number": ACCOUNT, "uuid": uuid(HOLDER), "start": start, "length": 1}]);
        }
        if person.place == GROUP {
            data["groupInfo"] =
                json!({"groupId": GROUP_ID, "groupName": "Family", "revision": 3, "type": "DELIVER"});
        }
        let mut envelope = json!({
            "source": number(user), "sourceNumber": number(user), "sourceUuid": uuid(user), "sourceName": user.name,
            "sourceDevice": 1, "timestamp": timestamp, "serverReceivedTimestamp": timestamp,
        });
        if user == HOLDER {
            let to = User { id: person.place.chat, ..HOLDER };
            data["destinationNumber"] = (person.place != GROUP).then(|| number(to)).into();
            envelope["syncMessage"] = json!({"sentMessage": data});
        } else {
            envelope["dataMessage"] = data;
        }
        shape(&mut envelope);
        let event = json!({"account": ACCOUNT, "envelope": envelope});
        self.state.change(|state| {
            state.emit(&event);
            state.last_event = event;
        });
        timestamp
    }

    /// Makes the next event's line this long, with its line break.
    pub fn stretch_next_event(&self, size: usize) {
        self.state.change(|state| state.next_line_size = size);
    }

    fn seat(&self, user: User, place: Place) -> Person {
        Person { user, place, platform: Arc::new(self.clone()) }
    }

    fn perform(&self, method: &str, params: &Value) -> Result<Value, String> {
        let known: &[&str] = match method {
            "listGroups" => &[],
            "getUserStatus" => &["recipient"],
            "getAttachment" => &["id"],
            "sendTyping" => &["recipient", "groupId"],
            "remoteDelete" => &["recipient", "groupId", "targetTimestamp"],
            "sendReaction" => &["recipient", "groupId", "emoji", "targetAuthor", "targetTimestamp"],
            "send" => &[
                "recipient",
                "groupId",
                "message",
                "textStyle",
                "attachment",
                "voiceNote",
                "quoteTimestamp",
                "quoteAuthor",
            ],
            _ => return Err("Method not implemented".to_owned()),
        };
        let mut names = params.as_object().ok_or("no params")?.keys();
        if let Some(name) = names.find(|name| *name != "account" && !known.contains(&name.as_str())) {
            return Err(format!("the daemon would ignore {name}"));
        }
        let (place, target) =
            (place(params).ok_or("No recipients given"), params["targetTimestamp"].as_i64());
        let (timestamp, transcript) = (self.state.change(State::tick), &self.desk.transcript);
        match method {
            "listGroups" => return Ok(json!([{"id": GROUP_ID, "name": "Family", "isMember": true}])),
            "getUserStatus" => {
                let status = |it: &Value| json!({"recipient": it, "number": it, "uuid": user(it).map(uuid)});
                return Ok(params["recipient"].as_array().ok_or("no list")?.iter().map(status).collect());
            }
            "getAttachment" => {
                let id = params["id"].as_str().ok_or("Missing attachment id parameter")?;
                let bytes = self.state.read(|state| state.attachments.get(id).cloned());
                return Ok(
                    json!({"data": BASE64_STANDARD.encode(bytes.ok_or("Could not find attachment")?)}),
                );
            }
            "sendTyping" => transcript.change(|it| place.map(|place| it.typing.push(place)))?,
            "sendReaction" => {
                let target = place.ok().and(user(&params["targetAuthor"])).and(target).ok_or("no target")?;
                transcript.change(|it| it.reactions.push(target));
            }
            "remoteDelete" => transcript.change(|it| {
                it.posts
                    .iter_mut()
                    .filter(|post| Some(post.id) == target)
                    .for_each(|post| post.deleted = true);
            }),
            _ => self.show(timestamp, place?, params)?,
        }
        Ok(json!({"timestamp": timestamp, "results": [{"type": "SUCCESS"}]}))
    }

    /// A post's markup is the styled stretches, as `STYLE(text)`.
    fn show(&self, timestamp: i64, place: Place, params: &Value) -> Result<(), String> {
        let text = params["message"].as_str().unwrap_or_default();
        let units: Vec<u16> = text.encode_utf16().collect();
        let stretch = |range: &Value| {
            let [start, length, style] = range.as_str()?.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let styled = units.get(start.parse().ok()?..)?.get(..length.parse().ok()?)?;
            Some(format!("{}({})", STYLES.iter().find(|it| **it == style)?, String::from_utf16(styled).ok()?))
        };
        let styles: Option<Vec<String>> =
            params["textStyle"].as_array().into_iter().flatten().map(stretch).collect();
        let file = params["attachment"][0].as_str().map(|uri| {
            let (head, data) = uri.strip_prefix("data:")?.split_once(";base64,")?;
            let (_, name) = url::form_urlencoded::parse(head.split_once(';')?.1.as_bytes()).next()?;
            let kind = if params["voiceNote"] == true { "voice" } else { "document" }.to_owned();
            let bytes = BASE64_STANDARD.decode(data).ok().filter(|bytes| !bytes.is_empty())?.into();
            Some(SentFile { name: name.into_owned(), kind, bytes })
        });
        let file = file.map(|file| file.ok_or("no such file on the daemon's machine")).transpose()?;
        if text.is_empty() && file.is_none() || text.len() > 2000 {
            return Err("the text is empty, or would go as an attachment".to_owned());
        }
        if params["quoteTimestamp"].is_i64() != user(&params["quoteAuthor"]).is_some() {
            return Err("Quote author parameter is missing".to_owned());
        }
        self.desk.post(timestamp, place, text, &styles.ok_or("Invalid textStyle")?.join(" "), file);
        Ok(())
    }
}

fn user(id: &Value) -> Option<User> {
    [ADA, BOB, EVE, HOLDER].into_iter().find(|user| *id == number(*user) || *id == uuid(*user))
}

fn place(params: &Value) -> Option<Place> {
    let private = user(&params["recipient"][0]).map(|user| Place { chat: user.id, thread: None });
    private.or((params["groupId"][0] == GROUP_ID).then_some(GROUP))
}

fn failure(code: i64, result: Value) -> Response {
    let data = json!({"response": {"results": [result]}});
    let error = json!({"code": code, "message": format!("Failed for {}", number(ADA)), "data": data});
    Json(json!({"jsonrpc": "2.0", "error": error, "id": 1})).into_response()
}

async fn rpc(Served(signal): Served<SignalCli>, Json(call): Json<Value>) -> Response {
    let (method, params) = (call["method"].as_str().unwrap(), &call["params"]);
    if params["account"] != ACCOUNT {
        return failure(-32602, Value::Null);
    }
    let act = || {
        if call["jsonrpc"] != "2.0" || call["id"].is_null() {
            return Err("not a request that gets an answer".to_owned());
        }
        let body = format!(
            r#"{{"jsonrpc":"2.0","result":{},"id":{}}}"#,
            signal.perform(method, params)?,
            call["id"]
        );
        // In pieces that part Base64's groups of four.
        let pieces: Vec<Result<_, Infallible>> =
            body.as_bytes().chunks(4099).map(Bytes::copy_from_slice).map(Ok).collect();
        Ok(Body::from_stream(futures_util::stream::iter(pieces)).into_response())
    };
    signal.desk.attend(WORDING, (method, params.clone(), place(params).map(|place| place.chat)), act).await
}

async fn events(Served(signal): Served<SignalCli>, Query(query): Query<Value>) -> Response {
    let act = || {
        if query["account"] != ACCOUNT {
            return Err("Account not found".to_owned());
        }
        signal.desk.connected();
        let frames = futures_util::stream::unfold(signal.state.clone(), async |state| {
            state.until(|state| !state.held.is_empty()).await;
            let frames = state.change(|state| std::mem::take(&mut state.held)).join(":\n");
            Some((Ok::<_, Infallible>(frames), state))
        });
        Ok(([("content-type", "text/event-stream")], Body::from_stream(frames)).into_response())
    };
    signal.desk.attend(WORDING, ("events", Value::Null, None), act).await
}

#[async_trait(?Send)]
impl Platform for SignalCli {
    async fn join(world: &mut World) -> Self {
        let signal = Self::default();
        let router = Router::new().route("/api/v1/rpc", post(rpc)).route("/api/v1/events", get(events));
        let origin = net::serve(router.with_state(signal.clone())).await;
        world.home.set("platforms.signal.extra.base_url", origin.as_str());
        world.home.set_env("SIGNAL_HTTP_URL", &origin);
        world.home.set_env("SIGNAL_ACCOUNT", ACCOUNT);
        world.home.set_env("SIGNAL_ALLOWED_USERS", &format!("{},{}", number(ADA), number(BOB)));
        world.home.set_env("SIGNAL_GROUP_ALLOWED_USERS", GROUP_ID);
        world.platforms.push(Arc::new(signal.clone()));
        signal
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "signal",
            token: ("SIGNAL_ACCOUNT", ACCOUNT),
            connect: "events",
            send: "send",
            upload: "send",
            download: "getAttachment",
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.seat(user, Place { chat: user.id, thread: None })
    }

    fn in_thread(&self, user: User) -> Person {
        self.seat(user, GROUP)
    }

    fn user_id(&self, user: User) -> String {
        if user == EVE { uuid(user) } else { number(user) }
    }

    fn chat_id(&self, place: Place) -> String {
        if place == GROUP { format!("group:{GROUP_ID}") } else { number(User { id: place.chat, ..ADA }) }
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        self.deliver(&self.seat(user, place), text, |_| {})
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let id = format!("file{}", self.state.change(State::tick));
        self.state.change(|state| state.attachments.insert(id.clone(), content.to_vec()));
        let mime = if name.ends_with(".png") { "image/png" } else { "application/octet-stream" };
        let file = json!({"contentType": mime, "filename": name, "id": id, "size": content.len()});
        self.deliver(&self.seat(user, place), caption, |envelope| {
            envelope["dataMessage"]["attachments"] = json!([file])
        })
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, event) = (self.state.clone(), self.state.read(|state| state.last_event.clone()));
        Box::new(move || state.change(|state| state.emit(&event)))
    }

    kept_by_desk!();
}
