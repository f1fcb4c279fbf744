//! What the fake Slack remembers, and the events that it makes of changes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::{Call, MENTION, Place, Rule, User, user_id};
use crate::harness::Fault;

pub struct Chat {
    pub id: String,
    pub team: usize,
    pub has_bot: bool,
}

impl Chat {
    pub fn team_id(&self) -> String {
        format!("T{}", self.team + 1)
    }

    pub fn is_dm(&self) -> bool {
        self.id.starts_with('D')
    }
}

pub struct Message {
    pub place: Place,
    pub fields: Value,
    pub reactions: Vec<String>,
}

pub struct File {
    pub team: usize,
    pub name: String,
    pub length: usize,
    pub content: Option<Vec<u8>>,
    pub shared: bool,
}

#[derive(Default)]
pub struct State {
    pub origin: String,
    pub socket_origin: String,
    pub chats: BTreeMap<i64, Chat>,
    pub users: HashMap<String, &'static str>,
    pub messages: BTreeMap<i64, Message>,
    /// The ids of the messages in each channel and thread.
    pub places: HashMap<Place, BTreeSet<i64>>,
    pub gives_full_pages: bool,
    pub files: HashMap<String, File>,
    pub withheld: Vec<&'static str>,
    clock: i64,

    /// Each opens one socket.
    pub tickets: HashSet<String>,
    pub socket: Option<UnboundedSender<String>>,
    pub next_frame_size: usize,
    pub sockets_opened: usize,
    pub sockets_closed: usize,
    pub unacknowledged: HashSet<String>,
    pub last_event: Value,

    pub pings: Vec<String>,
    pub whispers: Vec<String>,
    pub rules: Vec<Rule>,
    pub limited_until: HashMap<(String, Option<i64>), Instant>,
    pub calls: Vec<Call>,
    pub refusals: Vec<String>,
}

pub fn ts(id: i64) -> String {
    format!("{}.{:06}", id / 1_000_000, id % 1_000_000)
}

/// Only a string with six decimals is a `ts`.
pub fn message_id(ts: &Value) -> Option<i64> {
    let (seconds, fraction) = ts.as_str()?.split_once('.').filter(|(_, fraction)| fraction.len() == 6)?;
    format!("{seconds}{fraction}").parse().ok()
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The bot's user and its own id, which differ from workspace to workspace.
pub fn bot(team: usize) -> (String, String) {
    (format!("U0BOT{team}"), format!("B0BOT{team}"))
}

impl State {
    pub fn tick(&mut self) -> i64 {
        self.clock = chrono::Utc::now().timestamp_micros().max(self.clock + 1);
        self.clock
    }

    pub fn chat_key(&self, id: &Value) -> Option<i64> {
        self.chats.iter().find(|(_, chat)| *id == chat.id).map(|(key, _)| *key)
    }

    /// What Slack makes of typed text.
    pub fn markup(&self, place: Place, text: &str) -> String {
        let text = escape(text).replace(MENTION, &format!("<@{}>", bot(self.chats[&place.chat].team).0));
        self.users
            .iter()
            .fold(text, |text, (id, name)| text.replace(&format!("@{name}"), &format!("<@{id}>")))
    }

    pub fn post_as(&mut self, user: User, place: Place, mut fields: Value) -> i64 {
        fields["user"] = user_id(user).into();
        self.post(place, fields)
    }

    /// Tells the app, of its own messages too, and twice of one that mentions it in a channel.
    pub fn post(&mut self, place: Place, mut fields: Value) -> i64 {
        let id = self.tick();
        (fields["type"], fields["ts"]) = ("message".into(), ts(id).into());
        if let Some(parent) = place.thread {
            fields["thread_ts"] = ts(parent).into();
            fields["parent_user_id"] = self.messages[&parent].fields["user"].clone();
        }
        self.messages.insert(id, Message { place, fields, reactions: Vec::new() });
        self.places.entry(place).or_default().insert(id);
        let (mut event, chat) = (self.message_json(id, false), &self.chats[&place.chat]);
        let mention = format!("<@{}>", bot(chat.team).0);
        let mentions = !chat.is_dm() && event["text"].as_str().is_some_and(|text| text.contains(&mention));
        self.announce(place, event.clone());
        if mentions {
            event["type"] = "app_mention".into();
            self.announce(place, event);
        }
        id
    }

    pub fn change_message(&mut self, id: i64, changes: Value) {
        let before = self.message_json(id, false);
        let message = self.messages.get_mut(&id).unwrap();
        message.fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let (place, time) = (message.place, ts(self.tick()));
        let event = json!({
            "type": "message", "subtype": "message_changed", "hidden": true, "ts": time,
            "message": self.message_json(id, false), "previous_message": before,
        });
        self.announce(place, event);
    }

    pub fn delete(&mut self, id: i64) {
        let place = self.messages.remove(&id).unwrap().place;
        self.places.get_mut(&place).unwrap().remove(&id);
    }

    pub fn message_json(&self, id: i64, with_metadata: bool) -> Value {
        let mut message = self.messages[&id].fields.clone();
        if let Some(replies) = self.places.get(&Place { thread: Some(id), ..self.messages[&id].place })
            && let Some(latest) = replies.last()
        {
            message["thread_ts"] = ts(id).into();
            message["latest_reply"] = ts(*latest).into();
            message["reply_count"] = replies.len().into();
        }
        if let Some(metadata) = message.get_mut("metadata").filter(|_| !with_metadata) {
            *metadata = json!({"event_type": metadata["event_type"]});
        }
        message
    }

    pub fn new_file(&mut self, chat: i64, name: &str, content: &[u8]) -> String {
        let (id, team) = (format!("F{}", self.tick()), self.chats[&chat].team);
        let file = File {
            team,
            name: name.into(),
            length: content.len(),
            content: Some(content.into()),
            shared: true,
        };
        self.files.insert(id.clone(), file);
        id
    }

    pub fn file_json(&self, id: &str) -> Value {
        let file = &self.files[id];
        let mimetype = match file.name.rsplit('.').next().unwrap() {
            "png" => "image/png",
            "jpg" => "image/jpeg",
            "ogg" => "audio/ogg",
            "txt" => "text/plain",
            _ => "application/octet-stream",
        };
        let url = format!("{}/files-pri/{id}", self.origin);
        json!({
            "id": id, "name": file.name, "title": file.name, "size": file.length, "mimetype": mimetype,
            "mode": "hosted", "is_external": false, "url_private": url, "url_private_download": url,
        })
    }

    fn announce(&mut self, place: Place, mut event: Value) {
        let (time, chat) = (self.tick(), &self.chats[&place.chat]);
        if !chat.has_bot {
            return;
        }
        let (user, _) = bot(chat.team);
        let is_own = event["user"] == user || event["message"]["user"] == user;
        (event["channel"], event["event_ts"]) = (chat.id.clone().into(), event["ts"].clone());
        if event["type"] == "message" {
            event["channel_type"] = if chat.is_dm() { "im" } else { "channel" }.into();
        }
        let wrapper = json!({
            "type": "event_callback", "token": "unused", "team_id": chat.team_id(), "api_app_id": "A0FAKE",
            "event": event, "event_id": format!("Ev{time}"), "event_time": time / 1_000_000,
            "authorizations": [{"team_id": chat.team_id(), "user_id": user, "is_bot": true}],
        });
        if !is_own {
            self.last_event = wrapper.clone();
        }
        self.push("events_api", wrapper, 0);
    }

    pub fn push(&mut self, kind: &str, payload: Value, retry: u32) {
        let id = format!("envelope-{}", self.tick());
        if self.socket.is_some() {
            self.unacknowledged.insert(id.clone());
        }
        self.say(json!({
            "envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": kind == "slash_commands",
            "retry_attempt": retry, "retry_reason": if retry > 0 { "timeout" } else { "" },
        }));
    }

    pub fn say(&mut self, frame: Value) {
        let frame = crate::harness::stretched(frame.to_string(), std::mem::take(&mut self.next_frame_size));
        self.socket.take_if(|socket| socket.send(frame).is_err());
    }

    pub fn fault_for(&mut self, method: &str, params: &Value) -> Option<Fault> {
        let chat = self.chat_key(&params["channel"]).or(self.chat_key(&params["channel_id"]));
        let (bucket, now) = ((method.to_owned(), chat), Instant::now());
        if let Some(rest) =
            self.limited_until.get(&bucket).and_then(|until| until.checked_duration_since(now))
        {
            return Some(Fault::RateLimit(rest.as_secs() + 1));
        }
        let fault = self.rules.iter_mut().find_map(|rule| rule.strikes(method, chat));
        if let Some(Fault::RateLimit(seconds)) = fault {
            self.limited_until.insert(bucket, now + Duration::from_secs(seconds));
        }
        fault
    }
}
