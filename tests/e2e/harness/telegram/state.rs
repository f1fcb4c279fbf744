//! What the fake Telegram remembers, and the faults that a test can plant in it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Person, Place, USERNAME};

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// A 429. Every call for that chat gets another until these seconds have passed.
    RateLimit(u64),
    /// An error code and its description. The call has no effect.
    Error(u16, &'static str),
    /// No effect, and never an answer.
    Stall,
    /// The call takes effect, but is never answered.
    TakenUnanswered,
    /// The call takes effect, but a proxy answers 502 with a page that is not JSON.
    TakenBadGateway,
}

impl Fault {
    pub const UNAUTHORIZED: Self = Self::Error(401, "Unauthorized");
    pub const SERVER_ERROR: Self = Self::Error(500, "Internal Server Error");
    pub const CONFLICT: Self = Self::Error(
        409,
        "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running",
    );

    /// Every call of this method, until the rule is narrowed.
    pub fn on(self, method: &'static str) -> Rule {
        Rule { fault: self, method, chat: None, skip: 0, times: usize::MAX }
    }
}

pub struct Rule {
    fault: Fault,
    method: &'static str,
    chat: Option<i64>,
    skip: usize,
    times: usize,
}

impl Rule {
    pub fn in_chat_of(self, person: &Person) -> Self {
        Self { chat: Some(person.place.chat), ..self }
    }

    /// Lets this many calls pass first.
    pub fn after(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn strikes(&mut self, method: &str, chat: Option<i64>) -> Option<Fault> {
        if self.method != method || self.times == 0 || self.chat.is_some_and(|own| Some(own) != chat) {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        self.times -= 1;
        Some(self.fault.clone())
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub params: Value,
    pub fault: Option<Fault>,
}

#[derive(Default)]
pub struct State {
    pub token: String,
    pub chats: HashMap<i64, Value>,
    pub places: HashSet<Place>,
    /// The chat of each message, from anyone. A message's id is its index plus one.
    pub messages: Vec<i64>,
    pub files: HashMap<String, Vec<u8>>,
    pub is_local: bool,
    /// Button presses that the bot has not answered.
    pub presses: HashSet<String>,
    pub menu: Option<Vec<String>>,

    /// Polls fail meanwhile. A test makes the webhook's calls itself.
    pub has_webhook: bool,
    pub next_update: i64,
    /// Not yet confirmed by an offset.
    pub updates: VecDeque<Value>,
    pub last_update: Option<Value>,
    pub repeats: Vec<Value>,
    /// Lasts from poll to poll. Empty allows every kind.
    pub allowed_updates: Vec<String>,
    /// Counts polls. A waiting poll that is no longer the latest ends in a conflict.
    pub latest_poll: u64,

    pub rules: Vec<Rule>,
    pub limited_until: HashMap<Option<i64>, Instant>,
    pub calls: Vec<Call>,
    pub refusals: Vec<String>,
}

impl State {
    pub fn push_update(&mut self, kind: &str, content: Value) {
        if self.allowed_updates.is_empty() || self.allowed_updates.iter().any(|allowed| allowed == kind) {
            let update = json!({"update_id": self.next_update, kind: content});
            self.next_update += 1;
            self.last_update = Some(update.clone());
            self.updates.push_back(update);
        }
    }

    pub fn new_message(&mut self, chat: i64) -> i64 {
        self.messages.push(chat);
        self.messages.len() as i64
    }

    pub fn has_message(&self, chat: i64, id: i64) -> bool {
        usize::try_from(id - 1).is_ok_and(|index| self.messages.get(index) == Some(&chat))
    }

    pub fn message_json(&self, id: i64, from: Value, place: Place, mut fields: Value) -> Value {
        fields["message_id"] = id.into();
        if fields["from"].is_null() {
            fields["from"] = from;
        }
        fields["chat"] = self.chats[&place.chat].clone();
        if fields.get("date").is_none() {
            fields["date"] = chrono::Utc::now().timestamp().into();
        }
        if let Some(thread) = place.thread {
            fields["message_thread_id"] = thread.into();
            fields["is_topic_message"] = true.into();
        }
        fields
    }

    pub fn bot_json(&self) -> Value {
        let id: i64 = self.token.split(':').next().unwrap().parse().unwrap();
        json!({"id": id, "is_bot": true, "first_name": "Petasos", "username": USERNAME})
    }

    pub fn fault_for(&mut self, method: &str, params: &Value) -> Option<Fault> {
        let (chat, now) = (integer(&params["chat_id"]), Instant::now());
        let limited = self.limited_until.get(&chat).and_then(|until| until.checked_duration_since(now));
        if let Some(rest) = limited {
            return Some(Fault::RateLimit(rest.as_secs() + 1));
        }
        let fault = self.rules.iter_mut().find_map(|rule| rule.strikes(method, chat));
        if let Some(Fault::RateLimit(seconds)) = fault {
            self.limited_until.insert(chat, now + Duration::from_secs(seconds));
        }
        fault
    }
}

/// Telegram takes a number as such or as a string.
pub fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
