//! A fake homeserver, written from the client-server API and Synapse's source. This file is the side
//! that tests and their people see.
//!
//! A message's id is its place in the one stream of events, and a sync token is that stream's length.

mod server;
mod state;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::chat::{Person, Place, User};
use super::desk::{Desk, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, EVE, Facts, Platform, World, net};
use state::State;

pub const BOT: &str = "@pbot:petasos.test";
pub const PASSWORD: &str = "the-fake-password-of-the-bot";
const TOKEN: &str = "syt_the_fake_token_of_the_bot";
const GROUP: i64 = 1001;

#[derive(Clone, Default)]
pub struct Matrix {
    desk: Desk,
    state: Shared<State>,
}

pub fn user_id(user: User) -> String {
    format!("@{}:petasos.test", user.name.to_lowercase())
}

pub fn room_id(chat: i64) -> String {
    format!("!r{chat}:petasos.test")
}

pub fn event_id(message: i64) -> String {
    format!("$e{message}")
}

impl Matrix {
    /// The main timeline of a room with Ada, Bob and Eve.
    pub fn group(&self, user: User) -> Person {
        self.seat(user, Place { chat: GROUP, thread: None })
    }

    pub fn thread(&self, person: &Person, root: i64) -> Person {
        self.seat(person.user, Place { thread: Some(root), ..person.place })
    }

    /// A new room with only this person in it.
    pub fn room_of(&self, user: User, chat: i64) -> Person {
        self.state.change(|state| state.create(chat, &[user]));
        self.seat(user, Place { chat, thread: None })
    }

    /// Posts any event, and returns its id.
    pub fn event(&self, person: &Person, kind: &str, content: Value) -> i64 {
        self.state.change(|state| state.post(person.place.chat, &user_id(person.user), kind, None, content))
    }

    pub fn set_state(&self, person: &Person, kind: &str, key: &str, content: Value) {
        self.state
            .change(|state| state.post(person.place.chat, &user_id(person.user), kind, Some(key), content));
    }

    pub fn invite(&self, person: &Person, user: &str) {
        self.set_state(person, "m.room.member", user, json!({"membership": "invite"}));
    }

    pub fn open_invitations(&self) -> usize {
        let sync = self.state.read(|state| state.sync(0, &Value::Null));
        sync["rooms"]["invite"].as_object().map_or(0, |rooms| rooms.len())
    }

    /// Ends every session that a password began.
    pub fn log_out(&self) {
        self.state.change(|state| state.sessions.retain(|token, _| token == TOKEN));
    }

    /// As Synapse does after a day.
    pub fn forget_transactions(&self) {
        self.state.change(|state| state.transactions.clear());
    }

    /// From now on, a download is answered with a redirect.
    pub fn use_media_store(&self) {
        self.state.change(|state| state.has_media_store = true);
    }

    fn seat(&self, user: User, place: Place) -> Person {
        Person { user, place, platform: Arc::new(self.clone()) }
    }

    /// As a client writes it: a mention is a pill, and a thread has its fallback.
    fn compose(&self, user: User, place: Place, text: &str, mut content: Value) -> i64 {
        content["body"] = text.replace("@pbot", "pbot:").into();
        content["m.mentions"] = if text.contains("@pbot") { json!({"user_ids": [BOT]}) } else { json!({}) };
        self.state.change(|state| {
            if let Some(root) = place.thread.map(event_id) {
                let in_thread = |event: &&Value| event["content"]["m.relates_to"]["event_id"] == root;
                let latest =
                    state.events.iter().rfind(in_thread).map_or(json!(root), |it| it["event_id"].clone());
                content["m.relates_to"] = json!({
                    "rel_type": "m.thread", "event_id": root, "is_falling_back": true,
                    "m.in_reply_to": {"event_id": latest},
                });
            }
            state.post(place.chat, &user_id(user), "m.room.message", None, content)
        })
    }
}

#[async_trait(?Send)]
impl Platform for Matrix {
    async fn join(world: &mut World) -> Self {
        let matrix = Self::default();
        matrix.state.change(|state| {
            state.sessions.insert(TOKEN.to_owned(), "BYHAND".to_owned());
            for (chat, people) in
                [(GROUP, &[BOB, ADA, EVE][..]), (ADA.id, &[ADA]), (BOB.id, &[BOB]), (EVE.id, &[EVE])]
            {
                state.create(chat, people);
                state.post(
                    chat,
                    BOT,
                    "m.room.member",
                    Some(BOT),
                    json!({"membership": "join", "displayname": "pbot"}),
                );
            }
            let topic = json!({"msgtype": "m.text", "body": "A topic"});
            state.root = state.post(GROUP, &user_id(BOB), "m.room.message", None, topic);
        });
        let origin = net::serve(server::router(matrix.clone())).await;
        world.home.set_env("MATRIX_HOMESERVER", &format!("{origin}/replaced-by-the-base-url"));
        world.home.set("platforms.matrix.extra.base_url", origin);
        world.home.set_env("MATRIX_ACCESS_TOKEN", TOKEN);
        world.home.set_env("MATRIX_ALLOWED_USERS", &format!("{},{}", user_id(ADA), user_id(BOB)));
        world.platforms.push(Arc::new(matrix.clone()));
        matrix
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "matrix",
            token: ("MATRIX_ACCESS_TOKEN", TOKEN),
            connect: "whoami",
            send: "send",
            upload: "send_file",
            download: "download",
            strict_threads: Some("matrix.thread_require_mention"),
            drops_repeats: true,
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.seat(user, Place { chat: user.id, thread: None })
    }

    fn in_thread(&self, user: User) -> Person {
        self.thread(&self.group(user), self.state.read(|state| state.root))
    }

    fn user_id(&self, user: User) -> String {
        user_id(user)
    }

    fn chat_id(&self, place: Place) -> String {
        room_id(place.chat)
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        self.compose(user, place, text, json!({"msgtype": "m.text"}))
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let url = self.state.change(|state| state.keep(content));
        let kind = if name.ends_with(".png") { "m.image" } else { "m.file" };
        let content = json!({"msgtype": kind, "filename": name, "url": url, "info": {"size": content.len()}});
        self.compose(user, place, if caption.is_empty() { name } else { caption }, content)
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let event =
            self.state.read(|state| state.events.iter().rfind(|event| event["sender"] != BOT).cloned());
        let state = self.state.clone();
        Box::new(move || state.change(|state| state.events.extend(event.clone())))
    }

    kept_by_desk!();
}
