//! A fake of QQ's bot platform, after its documentation and `qq-botpy`. This file is the side that tests see.
//!
//! A session keeps its events for a resume. Without a session, a message is lost. In a group or a channel,
//! the bot gets only what mentions it.

mod gateway;
mod rest;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::chat::{Person, Place, SentFile, User};
use super::desk::{Desk, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};
use gateway::Session;

pub const APP_ID: &str = "102000001";
pub const SECRET: &str = "fake-secret-of-the-qq-bot";
const BOT_ID: &str = "9000000001";
const GROUP: i64 = 1;
const CHANNEL: i64 = 2;
const DIRECT: i64 = 3;

#[derive(Clone, Default)]
pub struct Qq {
    desk: Desk,
    state: Shared<State>,
}

/// What QQ allows this bot.
#[derive(Clone, Copy)]
pub struct Terms {
    /// For each chat.
    pub active_messages: usize,
    pub markdown: bool,
    pub guilds: bool,
    /// If not, a resume meets a close that invites another.
    pub resumes: bool,
    pub heartbeat_ms: u64,
}

impl Default for Terms {
    fn default() -> Self {
        Self { active_messages: 4, markdown: true, guilds: true, resumes: true, heartbeat_ms: 41_250 }
    }
}

#[derive(Default)]
struct State {
    origin: String,
    terms: Terms,
    counter: i64,
    /// As the `Authorization` header has them.
    tokens: HashSet<String>,
    session: Option<Session>,
    last_event: (&'static str, Value),
    askings: HashMap<String, Asking>,
    active_sent: HashMap<i64, usize>,
    downloads: HashMap<i64, Vec<u8>>,
    uploads: HashMap<String, (i64, SentFile)>,
}

/// A person's message, as something to reply to.
struct Asking {
    chat: i64,
    until: i64,
    sequences: Vec<u64>,
}

impl State {
    fn next(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    fn dispatch(&mut self, kind: &str, data: &Value) {
        self.session.iter_mut().for_each(|session| session.dispatch(kind, data));
    }
}

fn open_id(id: i64) -> String {
    format!("A{id:031}")
}

impl Qq {
    pub async fn start() -> Self {
        let fake = Self::default();
        let origin = net::serve(rest::router(fake.clone())).await;
        fake.state.change(|state| state.origin = origin);
        fake
    }

    pub fn origin(&self) -> String {
        self.state.read(|state| state.origin.clone())
    }

    pub fn set_terms(&self, terms: Terms) {
        self.state.change(|state| state.terms = terms);
    }

    pub fn in_channel(&self, user: User) -> Person {
        self.seat(user, CHANNEL)
    }

    pub fn in_guild_privately(&self, user: User) -> Person {
        self.seat(user, DIRECT)
    }

    /// Delivers a message that was written `age` seconds ago, with `fields` beside the usual ones.
    pub fn message(&self, user: User, place: Place, text: &str, age: i64, fields: Value) -> i64 {
        let (open, member) =
            (open_id(user.id), json!({"id": user.id.to_string(), "username": user.name, "bot": false}));
        let (kind, mention, mut data) = match place.chat {
            GROUP => (
                "GROUP_AT_MESSAGE_CREATE",
                String::new(),
                json!({"author": {"member_openid": open}, "group_openid": open_id(GROUP)}),
            ),
            CHANNEL => (
                "AT_MESSAGE_CREATE",
                format!("<@!{BOT_ID}>"),
                json!({"author": member, "channel_id": "2", "guild_id": "77"}),
            ),
            DIRECT => (
                "DIRECT_MESSAGE_CREATE",
                String::new(),
                json!({"author": member, "channel_id": "88", "guild_id": "3"}),
            ),
            _ => ("C2C_MESSAGE_CREATE", String::new(), json!({"author": {"user_openid": open}})),
        };
        if matches!(place.chat, GROUP | CHANNEL) && !text.contains("@pbot") {
            return 0;
        }
        self.state.change(|state| {
            let (number, at) = (state.next(), Utc::now() - TimeDelta::seconds(age));
            let id = format!("ROBOT1.0_{number}!");
            let until = at.timestamp() + if place.chat > DIRECT { 3600 } else { 300 };
            let usual =
                json!({"id": id, "content": text.replace("@pbot", &mention), "timestamp": at.to_rfc3339()});
            for more in [usual, fields] {
                data.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            }
            state.askings.insert(id, Asking { chat: place.chat, until, sequences: Vec::new() });
            state.dispatch(kind, &data);
            state.last_event = (kind, data);
            number
        })
    }

    /// Returns its address.
    pub fn hold_file(&self, content: &[u8]) -> String {
        self.state.change(|state| {
            let id = state.next();
            state.downloads.insert(id, content.to_vec());
            format!("{}/download/{id}", state.origin)
        })
    }

    pub fn end_tokens(&self) {
        self.state.change(|state| state.tokens.clear());
    }

    pub fn end_session(&self) {
        self.state.change(|state| state.session = None);
    }

    fn seat(&self, user: User, chat: i64) -> Person {
        Person { user, place: Place { chat, thread: None }, platform: Arc::new(self.clone()) }
    }
}

#[async_trait(?Send)]
impl Platform for Qq {
    /// In a guild, Ada has another id.
    async fn join(world: &mut World) -> Self {
        let fake = Self::start().await;
        world.home.set("platforms.qqbot.extra.base_url", fake.origin());
        world.home.set_env("QQ_APP_ID", APP_ID);
        world.home.set_env("QQ_CLIENT_SECRET", SECRET);
        world
            .home
            .set_env("QQ_ALLOWED_USERS", &format!("{},{},{}", open_id(ADA.id), open_id(BOB.id), ADA.id));
        world.platforms.push(Arc::new(fake.clone()));
        fake
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "qqbot",
            token: ("QQ_CLIENT_SECRET", SECRET),
            connect: "gateway",
            send: "text",
            upload: "media",
            download: "download",
            drops_repeats: true,
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.seat(user, user.id)
    }

    fn in_thread(&self, user: User) -> Person {
        self.seat(user, GROUP)
    }

    fn user_id(&self, user: User) -> String {
        open_id(user.id)
    }

    fn chat_id(&self, place: Place) -> String {
        match place.chat {
            GROUP => format!("group-{}", open_id(GROUP)),
            CHANNEL => format!("channel-{CHANNEL}"),
            DIRECT => format!("direct-{DIRECT}"),
            user => open_id(user),
        }
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        self.message(user, place, text, 0, json!({}))
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let kind = if name.ends_with(".png") { "image/png" } else { "file" };
        let url = self.hold_file(content);
        let url = if place.chat == CHANNEL { url.trim_start_matches("http://") } else { &url };
        let file = json!({"content_type": kind, "filename": name, "size": content.len(), "url": url});
        self.message(user, place, caption, 0, json!({"attachments": [file]}))
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, (kind, data)) = (self.state.clone(), self.state.read(|state| state.last_event.clone()));
        Box::new(move || state.change(|state| state.dispatch(kind, &data)))
    }

    kept_by_desk!();
}
