//! A fake of Feishu's open platform, after `lark-oapi`. This file is the side that tests and their people see.
//!
//! An event is delivered again on each new connection until it is acknowledged.

mod api;
pub mod events;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::chat::{Person, Place, SentFile, User};
use super::desk::{Desk, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};

pub const APP_ID: &str = "cli_a0fake";
pub const APP_SECRET: &str = "fake0app0secret0of0feishu";
const BOT: &str = "ou_bot";
const GROUP: i64 = 1001;

#[derive(Clone, Default)]
pub struct Feishu {
    desk: Desk,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    origin: String,
    /// Only the newest is valid.
    token: u32,
    /// As the API gives them. A message's id is its index.
    messages: Vec<(Place, Value)>,
    files: HashMap<String, SentFile>,
    uuids: HashMap<String, usize>,
    reactions: BTreeMap<String, String>,
    last_event: Value,
    deliveries: usize,
    /// Of the next event: its bytes, and those of each fragment.
    next_sizes: Option<(usize, usize)>,
    unacknowledged: BTreeMap<usize, Value>,
    socket: Option<UnboundedSender<Vec<u8>>>,
    pings: usize,
}

impl State {
    fn add(&mut self, place: Place, sender: Value, kind: &str, content: &str, parent: Option<i64>) -> usize {
        let id = self.messages.len();
        let mut message = json!({
            "message_id": format!("om_{id}"), "chat_id": format!("oc_{}", place.chat), "msg_type": kind,
            "create_time": chrono::Utc::now().timestamp_millis().to_string(), "deleted": false,
            "sender": sender, "body": {"content": content},
        });
        if let Some(parent) = place.thread.or(parent) {
            (message["root_id"], message["parent_id"]) =
                (json!(format!("om_{parent}")), json!(format!("om_{parent}")));
        }
        place.thread.inspect(|root| message["thread_id"] = json!(format!("omt_{root}")));
        self.messages.push((place, message));
        id
    }
}

impl Feishu {
    pub async fn start() -> Self {
        let feishu = Self::default();
        let origin = net::serve(api::router(feishu.clone())).await;
        feishu.state.change(|state| {
            state.origin = origin;
            let sender = json!({"id": format!("ou_{}", BOB.id), "id_type": "open_id", "sender_type": "user"});
            state.add(Place { chat: GROUP, thread: None }, sender, "text", r#"{"text":"Plans"}"#, None);
        });
        feishu
    }

    pub fn origin(&self) -> String {
        self.state.read(|state| state.origin.clone())
    }

    pub fn group(&self, user: User) -> Person {
        self.seat(user, GROUP, None)
    }

    /// Posts any content, perhaps as a reply. `@pbot` and `@Bob` in it become mentions.
    pub fn message(&self, person: &Person, kind: &str, content: Value, parent: Option<i64>) -> i64 {
        let (mut content, mut mentions) = (content.to_string(), Vec::new());
        for (name, id) in [("pbot", BOT.to_owned()), (BOB.name, self.user_id(BOB))] {
            if content.contains(&format!("@{name}")) {
                let key = format!("@_user_{}", mentions.len() + 1);
                content = content.replace(&format!("@{name}"), &key);
                mentions.push(json!({"key": key, "id": {"open_id": id}, "name": name}));
            }
        }
        let user = self.user_id(person.user);
        self.state.change(|state| {
            let sender = json!({"id": user, "id_type": "open_id", "sender_type": "user"});
            let id = state.add(person.place, sender, kind, &content, parent);
            let stored = &state.messages[id].1;
            let mut message = json!({
                "chat_type": if person.place.chat == GROUP { "group" } else { "p2p" },
                "message_type": kind, "content": content, "mentions": mentions,
            });
            for field in ["message_id", "root_id", "parent_id", "thread_id", "chat_id", "create_time"] {
                stored.get(field).inspect(|value| message[field] = (*value).clone());
            }
            let sender = json!({"sender_id": {"open_id": user}, "sender_type": "user"});
            let header = json!({
                "event_id": format!("e{id}"), "event_type": "im.message.receive_v1", "app_id": APP_ID,
                "token": events::VERIFICATION_TOKEN,
            });
            state.last_event =
                json!({"schema": "2.0", "header": header, "event": {"sender": sender, "message": message}});
            state.push(state.last_event.clone());
            id as i64
        })
    }

    /// Keeps a person's file, and returns its key.
    pub fn hold(&self, kind: &str, name: &str, content: &[u8]) -> String {
        let file = SentFile { name: name.to_owned(), kind: kind.to_owned(), bytes: content.into() };
        self.state.change(|state| {
            let key = format!("{}_v3_{}", if kind == "photo" { "img" } else { "file" }, state.files.len());
            state.files.insert(key.clone(), file);
            key
        })
    }

    pub fn stretch_next_event(&self, size: usize, fragment: usize) {
        self.state.change(|state| state.next_sizes = Some((size, fragment)));
    }

    pub fn recall(&self, message: i64) {
        self.state.change(|state| state.messages[message as usize].1["deleted"] = json!(true));
    }

    pub fn revoke_token(&self) {
        self.state.change(|state| state.token += 1);
    }

    pub fn newest_event(&self) -> Value {
        self.state.read(|state| state.last_event.clone())
    }

    pub fn unacknowledged(&self) -> usize {
        self.state.read(|state| state.unacknowledged.len())
    }

    /// Waits for a ping, and until every event is acknowledged.
    pub async fn settled(&self) {
        let settled = |state: &State| (state.pings > 0 && state.unacknowledged.is_empty()).then_some(());
        self.state.wait("a ping and every acknowledgement", settled).await;
    }

    pub async fn shows_reactions(&self, names: &[&str]) {
        let shown = |state: &State| state.reactions.values().eq(names).then_some(());
        self.state.wait(&format!("the reactions {names:?}"), shown).await;
    }

    fn seat(&self, user: User, chat: i64, thread: Option<i64>) -> Person {
        Person { user, place: Place { chat, thread }, platform: Arc::new(self.clone()) }
    }
}

#[async_trait(?Send)]
impl Platform for Feishu {
    async fn join(world: &mut World) -> Self {
        let feishu = Self::start().await;
        world.home.set("platforms.feishu.extra.base_url", feishu.origin());
        world.home.set_env("FEISHU_APP_ID", APP_ID);
        world.home.set_env("FEISHU_APP_SECRET", APP_SECRET);
        world.home.set_env("FEISHU_ALLOWED_USERS", &[ADA, BOB].map(|user| feishu.user_id(user)).join(","));
        world.platforms.push(Arc::new(feishu.clone()));
        feishu
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "feishu",
            token: ("FEISHU_APP_SECRET", APP_SECRET),
            connect: "endpoint",
            send: "send",
            upload: "send_file",
            download: "download",
            drops_repeats: true,
            captions: false,
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.seat(user, user.id, None)
    }

    fn in_thread(&self, user: User) -> Person {
        self.seat(user, GROUP, Some(0))
    }

    fn user_id(&self, user: User) -> String {
        format!("ou_{}", user.id)
    }

    fn chat_id(&self, place: Place) -> String {
        format!("oc_{}", place.chat)
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        self.message(&self.seat(user, place.chat, place.thread), "text", json!({"text": text}), None)
    }

    /// As a rich post, since only that has both words and a file.
    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let file = match name.ends_with(".png") {
            true => json!({"tag": "img", "image_key": self.hold("photo", name, content)}),
            false => {
                json!({"tag": "file", "file_key": self.hold("document", name, content), "file_name": name})
            }
        };
        let words = match caption.strip_prefix("@pbot") {
            Some(rest) => {
                json!([{"tag": "at", "user_id": "@pbot", "user_name": "pbot"}, {"tag": "text", "text": rest}])
            }
            None => json!([{"tag": "text", "text": caption}]),
        };
        let post = json!({"title": "", "content": [words, [file]]});
        self.message(&self.seat(user, place.chat, place.thread), "post", post, None)
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, mut event) = (self.state.clone(), self.newest_event());
        event["header"]["event_id"] = json!("again");
        Box::new(move || state.change(|state| state.push(event.clone())))
    }

    kept_by_desk!();
}
