//! What the fake Discord remembers.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::objects::{self, merged};
use super::{BOT, Call, GUILD, Place, Rule, User};
use crate::harness::Fault;

const EPOCH_MILLIS: i64 = 1_420_070_400_000;
pub const GUILDS: u64 = 1;
const GUILD_MESSAGES: u64 = 1 << 9;
const DIRECT_MESSAGES: u64 = 1 << 12;
pub const MESSAGE_CONTENT: u64 = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permission {
    SendMessages,
    SendVoiceMessages,
    CreatePublicThreads,
    ReadMessageHistory,
    MessageContentIntent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hangup {
    /// The connection breaks with no close frame, which clients report as 1006.
    Cut,
    /// So does it here, and the session cannot be resumed.
    CutAndForget,
    /// Opcode 7.
    AskToReconnect,
}

pub struct Session {
    pub id: String,
    pub intents: u64,
    /// An event's sequence number is its index plus one.
    pub events: Vec<Value>,
    /// Dropping it cuts the connection.
    pub socket: Option<UnboundedSender<Value>>,
}

#[derive(Default)]
pub struct State {
    pub token: String,
    pub origin: String,
    pub gateway_url: String,
    pub session: Option<Session>,
    pub last_update: Option<(&'static str, Value)>,
    pub connections: usize,
    /// The number of the connection that gets no hello.
    pub silent_connection: Option<usize>,
    last_id: i64,

    pub people: HashMap<i64, Value>,
    pub roles: HashMap<i64, Vec<String>>,
    pub channels: BTreeMap<i64, Value>,
    /// As history has them: without `guild_id`, `member` and `nonce`.
    pub messages: BTreeMap<i64, Value>,
    /// The ids of each channel's messages, oldest first, deleted ones too.
    pub histories: HashMap<i64, Vec<i64>>,
    pub nonces: HashMap<String, i64>,
    pub files: HashMap<i64, Vec<u8>>,
    pub commands: Vec<Value>,
    /// Each interaction's response, once there is one.
    pub interactions: HashMap<i64, Option<Value>>,
    pub reactions: HashMap<i64, Vec<String>>,
    pub pinged: Vec<String>,

    pub denied: Vec<Permission>,
    pub rules: Vec<Rule>,
    /// By operation and channel.
    pub limited_until: HashMap<(&'static str, Option<i64>), Instant>,
    pub calls: Vec<Call>,
    pub refusals: Vec<String>,
}

impl State {
    pub fn new_id(&mut self) -> i64 {
        self.last_id = ((chrono::Utc::now().timestamp_millis() - EPOCH_MILLIS) << 22).max(self.last_id + 1);
        self.last_id
    }

    /// Without a session the event is lost.
    pub fn dispatch(&mut self, kind: &'static str, mut event: Value) {
        let is_post = kind.starts_with("MESSAGE_");
        if kind == "INTERACTION_CREATE" || is_post && id_of(&event["author"]["id"]) != BOT {
            self.last_update = Some((kind, event.clone()));
        }
        let Some(session) = &mut self.session else { return };
        if is_post {
            let in_guild = event["guild_id"].is_string();
            if session.intents & if in_guild { GUILD_MESSAGES } else { DIRECT_MESSAGES } == 0 {
                return;
            }
            let mentioned =
                event["mentions"].as_array().unwrap().iter().any(|user| id_of(&user["id"]) == BOT);
            if in_guild && !mentioned && session.intents & MESSAGE_CONTENT == 0 {
                (event["content"], event["attachments"]) = (json!(""), json!([]));
            }
        }
        let frame = json!({"op": 0, "s": session.events.len() + 1, "t": kind, "d": event});
        session.events.push(frame.clone());
        session.socket.iter().for_each(|socket| drop(socket.send(frame.clone())));
    }

    pub fn hang_up(&mut self, how: Hangup) {
        let session = self.session.as_mut().expect("the bot has no session");
        match how {
            Hangup::Cut => session.socket = None,
            Hangup::CutAndForget => self.session = None,
            Hangup::AskToReconnect => {
                session.socket.as_ref().unwrap().send(json!({"op": 7, "d": null})).unwrap()
            }
        }
    }

    pub fn post(&mut self, channel: i64, author: Value, fields: Value) -> Value {
        let id = self.new_id();
        let mut message = merged(objects::message(id, channel, author), fields);
        let (bot, content) = (objects::bot(), message["content"].as_str().unwrap());
        let mentioned = |user: &&Value| content.contains(&format!("<@{}>", id_of(&user["id"])));
        message["mentions"] = self.people.values().chain([&bot]).filter(mentioned).cloned().collect();
        self.messages.insert(id, message.clone());
        self.histories.entry(channel).or_default().push(id);
        self.channels.get_mut(&channel).unwrap()["last_message_id"] = id.to_string().into();
        self.announce("MESSAGE_CREATE", id);
        message
    }

    pub fn announce(&mut self, kind: &'static str, message: i64) {
        let mut event = self.messages[&message].clone();
        if self.channels[&id_of(&event["channel_id"])]["guild_id"].is_string() {
            event["guild_id"] = GUILD.to_string().into();
            event["member"] = self.member(id_of(&event["author"]["id"]));
        }
        self.dispatch(kind, event);
    }

    pub fn member(&self, user: i64) -> Value {
        objects::member(self.roles.get(&user).cloned().unwrap_or_default())
    }

    pub fn interact(&mut self, user: User, channel: i64, fields: Value) -> i64 {
        let id = self.new_id();
        let mut event = merged(objects::interaction(id, &self.channels[&channel]), fields);
        if event["channel"]["guild_id"].is_string() {
            event["guild_id"] = GUILD.to_string().into();
            event["member"] =
                merged(self.member(user.id), json!({"user": objects::user(user), "permissions": "0"}));
        } else {
            event["user"] = objects::user(user);
        }
        self.interactions.insert(id, None);
        self.dispatch("INTERACTION_CREATE", event);
        id
    }

    pub fn open_thread(&mut self, parent: i64, id: i64, name: &str) -> Value {
        let thread = objects::thread(parent, id, name);
        self.channels.insert(id, thread.clone());
        self.dispatch("THREAD_CREATE", thread.clone());
        thread
    }

    /// Returns the attachment object.
    pub fn store_file(&mut self, name: &str, content: &[u8]) -> Value {
        let id = self.new_id();
        self.files.insert(id, content.to_vec());
        let url = format!("{}/attachments/{id}", self.origin);
        let kind = match name.rsplit('.').next().unwrap() {
            "png" => "image/png",
            "jpg" | "jpeg" => "image/jpeg",
            "ogg" | "oga" => "audio/ogg",
            _ => "application/octet-stream",
        };
        json!({
            "id": id.to_string(), "filename": name.replace(' ', "_"), "size": content.len(), "url": url,
            "proxy_url": url, "content_type": kind,
        })
    }

    pub fn place(&self, channel: i64) -> Option<Place> {
        let object = self.channels.get(&channel)?;
        Some(match object["thread_metadata"].is_object() {
            true => Place { chat: id_of(&object["parent_id"]), thread: Some(channel) },
            false => Place { chat: channel, thread: None },
        })
    }

    pub fn fault_for(&mut self, operation: &'static str, channel: Option<i64>) -> Option<Fault> {
        let now = Instant::now();
        let limited = self.limited_until.get(&(operation, channel));
        if let Some(rest) = limited.and_then(|until| until.checked_duration_since(now)) {
            return Some(Fault::RateLimit(rest.as_secs() + 1));
        }
        let chat = channel.and_then(|channel| self.place(channel)).map(|place| place.chat);
        let fault = self.rules.iter_mut().find_map(|rule| rule.strikes(operation, chat));
        if let Some(Fault::RateLimit(seconds)) = fault {
            self.limited_until.insert((operation, channel), now + Duration::from_secs(seconds));
        }
        fault
    }
}

/// Discord takes an id as a string or a number. Anything else reads as 0, which names nothing.
pub fn id_of(value: &Value) -> i64 {
    value.as_i64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}
