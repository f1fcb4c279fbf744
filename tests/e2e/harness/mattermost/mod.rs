//! A fake of Mattermost's REST API and WebSocket. This file is the side that tests and their people see.
//!
//! An id is a number, written with 26 digits. An event that finds no open socket is lost.

mod server;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::chat::{Person, Place, User};
use super::desk::{Desk, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};

pub const TOKEN: &str = "faketokenofthemattermostbot";
const BOT: User = User { id: 7000, name: "pbot" };
const TOWN_SQUARE: i64 = 1001;

pub fn id(number: i64) -> String {
    format!("{number:026}")
}

fn number(id: &Value) -> Option<i64> {
    id.as_str().filter(|id| id.len() == 26)?.parse().ok()
}

fn place(post: &Value) -> Option<Place> {
    Some(Place { chat: number(&post["channel_id"])?, thread: number(&post["root_id"]) })
}

#[derive(Clone, Default)]
pub struct Mattermost {
    pub origin: String,
    desk: Desk,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    clock: i64,
    /// By id, which is the time of arrival.
    posts: BTreeMap<i64, Value>,
    files: HashMap<String, (Value, Vec<u8>)>,
    socket: Option<UnboundedSender<Value>>,
    sequence: u64,
    last_post: Value,
}

impl State {
    fn tick(&mut self) -> i64 {
        self.clock = chrono::Utc::now().timestamp_millis().max(self.clock + 1);
        self.clock
    }

    fn channel(&self, chat: i64) -> Value {
        let posts = self.posts.values().filter(|post| post["channel_id"] == id(chat));
        let last = posts.filter_map(|post| post["create_at"].as_i64()).max().unwrap_or(0);
        let (kind, name) = if chat == TOWN_SQUARE { ("O", "Town Square") } else { ("D", "") };
        let slug =
            if kind == "D" { format!("{}__{}", id(BOT.id), id(chat)) } else { "town-square".to_owned() };
        json!({"id": id(chat), "type": kind, "name": slug, "display_name": name, "last_post_at": last})
    }

    fn announce(&mut self, event: &str, post: &Value) {
        let mut data = json!({"post": post.to_string()});
        if event == "posted" {
            let channel = self.channel(place(post).unwrap().chat);
            data["channel_type"] = channel["type"].clone();
            data["channel_display_name"] = channel["display_name"].clone();
        }
        self.sequence += 1;
        let event = json!({"event": event, "data": data, "broadcast": {"channel_id": post["channel_id"]}, "seq": self.sequence});
        self.socket.iter().for_each(|socket| drop(socket.send(event.clone())));
    }

    /// `fields` overrule the usual ones.
    fn save(&mut self, user: User, place: Place, fields: &Value) -> Value {
        let now = self.tick();
        let mut post = json!({
            "id": id(now), "create_at": now, "update_at": now, "edit_at": 0, "delete_at": 0, "user_id": id(user.id),
            "channel_id": id(place.chat), "root_id": place.thread.map(id).unwrap_or_default(), "message": "",
            "type": "", "props": {}, "pending_post_id": "",
        });
        post.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let files = post["file_ids"].as_array().into_iter().flatten();
        let files: Vec<&Value> = files.map(|file| &self.files[file.as_str().unwrap()].0).collect();
        post["metadata"] = json!({"files": files});
        self.posts.insert(now, post.clone());
        self.announce("posted", &post);
        post
    }

    fn edit(&mut self, message: i64, text: &str) -> Value {
        let now = self.tick();
        let post = self.posts.get_mut(&message).unwrap();
        (post["message"], post["edit_at"], post["update_at"]) = (text.into(), now.into(), now.into());
        let post = post.clone();
        self.announce("post_edited", &post);
        post
    }

    fn keep_file(&mut self, name: &str, content: &[u8]) -> Value {
        let id = id(self.tick());
        let mime = if name.ends_with(".png") { "image/png" } else { "application/octet-stream" };
        let info = json!({"id": id, "name": name, "size": content.len(), "mime_type": mime});
        self.files.insert(id, (info.clone(), content.to_vec()));
        info
    }
}

impl Mattermost {
    pub fn in_channel(&self, user: User) -> Person {
        self.seat(user, Place { chat: TOWN_SQUARE, thread: None })
    }

    pub fn under(&self, person: &Person, root: i64) -> Person {
        self.seat(person.user, Place { thread: Some(root), ..person.place })
    }

    /// Posts a message made of any fields, and returns its id.
    pub fn post(&self, user: User, place: Place, fields: Value) -> i64 {
        self.state.change(|state| {
            state.last_post = state.save(user, place, &fields);
            number(&state.last_post["id"]).unwrap()
        })
    }

    pub fn edit(&self, message: i64, text: &str) {
        self.state.change(|state| state.edit(message, text));
    }

    pub fn delete(&self, message: i64) {
        self.state.change(|state| state.posts.remove(&message));
    }

    /// The socket loses the events that `act` causes.
    pub fn unannounced(&self, act: impl FnOnce()) {
        let socket = self.state.change(|state| state.socket.take());
        act();
        self.state.change(|state| state.socket = socket);
    }

    fn seat(&self, user: User, place: Place) -> Person {
        Person { user, place, platform: Arc::new(self.clone()) }
    }
}

#[async_trait(?Send)]
impl Platform for Mattermost {
    async fn join(world: &mut World) -> Self {
        let mut mattermost = Self::default();
        mattermost.origin = net::serve(server::router(mattermost.clone())).await;
        world.home.set("platforms.mattermost.extra.base_url", mattermost.origin.as_str());
        world.home.set_env("MATTERMOST_URL", &mattermost.origin);
        world.home.set_env("MATTERMOST_TOKEN", TOKEN);
        world.home.set_env("MATTERMOST_ALLOWED_USERS", &format!("{},{}", id(ADA.id), id(BOB.id)));
        world.platforms.push(Arc::new(mattermost.clone()));
        mattermost
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "mattermost",
            token: ("MATTERMOST_TOKEN", TOKEN),
            connect: "GET websocket",
            send: "POST posts",
            upload: "POST posts",
            download: "GET files/*",
            strict_threads: Some("mattermost.strict_mention"),
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.seat(user, Place { chat: user.id, thread: None })
    }

    fn in_thread(&self, user: User) -> Person {
        let person = self.in_channel(user);
        let first = |state: &State| {
            state.posts.iter().find(|(_, it)| place(it) == Some(person.place)).map(|(id, _)| *id)
        };
        self.under(&person, self.state.read(first).unwrap_or_else(|| person.says("Plans")))
    }

    fn user_id(&self, user: User) -> String {
        id(user.id)
    }

    fn chat_id(&self, place: Place) -> String {
        id(place.chat)
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        // Mattermost's app keeps a leading slash for its own commands, so people type a space first.
        let text = if text.starts_with('/') { format!(" {text}") } else { text.to_owned() };
        self.post(user, place, json!({"message": text}))
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let file = self.state.change(|state| state.keep_file(name, content));
        self.post(user, place, json!({"message": caption, "file_ids": [file["id"]]}))
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, post) = (self.state.clone(), self.state.read(|state| state.last_post.clone()));
        Box::new(move || state.change(|state| state.announce("posted", &post)))
    }

    kept_by_desk!();
}
