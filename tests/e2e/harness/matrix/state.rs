//! The homeserver's events, and the views of them that a client can ask for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{BOT, User, event_id, room_id, user_id};

#[derive(Default)]
pub struct State {
    pub events: Vec<Value>,
    /// The message that everyone's thread hangs from.
    pub root: i64,
    /// Each token's device.
    pub sessions: HashMap<String, String>,
    pub logins: usize,
    /// By device and path.
    pub transactions: HashMap<(String, String), i64>,
    pub media: Vec<Arc<[u8]>>,
    pub has_media_store: bool,
    /// A sync from nothing has been answered, and none with a token since.
    pub is_starting: bool,
}

fn passes(event: &Value, filter: &Value) -> bool {
    let lists =
        |list: &str, field: &str| filter[list].as_array().is_none_or(|list| list.contains(&event[field]));
    lists("types", "type") && lists("senders", "sender")
}

impl State {
    pub fn create(&mut self, chat: i64, people: &[User]) {
        self.post(chat, &user_id(people[0]), "m.room.join_rules", Some(""), json!({"join_rule": "invite"}));
        for person in people {
            let (id, content) = (user_id(*person), json!({"membership": "join", "displayname": person.name}));
            self.post(chat, &id, "m.room.member", Some(&id), content);
        }
    }

    pub fn post(&mut self, chat: i64, sender: &str, kind: &str, key: Option<&str>, content: Value) -> i64 {
        let (id, room) = (self.events.len() as i64, room_id(chat));
        let mut event = json!({
            "event_id": event_id(id), "room_id": room, "sender": sender, "type": kind, "content": content,
            "origin_server_ts": chrono::Utc::now().timestamp_millis(),
        });
        if let Some(key) = key {
            event["state_key"] = key.into();
            if let Some(earlier) = self.current(&room).get(&(kind, key)) {
                event["unsigned"]["prev_content"] = earlier["content"].clone();
            }
        }
        self.events.push(event);
        id
    }

    pub fn keep(&mut self, bytes: &[u8]) -> String {
        self.media.push(bytes.into());
        format!("mxc://petasos.test/{}", self.media.len() - 1)
    }

    pub fn find(&self, room: &str, id: &Value) -> Option<&Value> {
        self.events.iter().find(|event| event["room_id"] == room && event["event_id"] == *id)
    }

    /// By type and state key.
    pub fn current(&self, room: &str) -> BTreeMap<(&str, &str), &Value> {
        let events = self.events.iter().filter(|event| event["room_id"] == room);
        events
            .filter_map(|event| Some(((event["type"].as_str()?, event["state_key"].as_str()?), event)))
            .collect()
    }

    pub fn bot_is(&self, room: &str, membership: &str) -> bool {
        self.current(room)
            .get(&("m.room.member", BOT))
            .is_some_and(|it| it["content"]["membership"] == membership)
    }

    /// With their places in the stream, the latest first.
    pub fn before(&self, room: &str, from: usize, to: usize, filter: &Value) -> Vec<(usize, &Value)> {
        let events = (to..from).rev().map(|place| (place, &self.events[place]));
        events.filter(|(_, event)| event["room_id"] == room && passes(event, filter)).collect()
    }

    pub fn sync(&self, since: usize, filter: &Value) -> Value {
        let (now, filter) = (self.events.len(), &filter["room"]["timeline"]);
        let mut answer = json!({"next_batch": format!("s{now}")});
        let rooms: BTreeSet<&str> =
            self.events[since..].iter().map(|it| it["room_id"].as_str().unwrap()).collect();
        for room in rooms {
            let Some(own) = self.current(room).remove(&("m.room.member", BOT)) else { continue };
            let is_new = self.events[since..].contains(own);
            if is_new && self.bot_is(room, "invite") {
                let stripped =
                    ["type", "state_key", "sender", "content"].map(|key| (key.to_owned(), own[key].clone()));
                answer["rooms"]["invite"][room]["invite_state"]["events"] =
                    json!([Value::from_iter(stripped)]);
            } else if is_new && since > 0 && self.bot_is(room, "leave") {
                answer["rooms"]["leave"][room]["timeline"]["events"] = json!([own]);
            } else if self.bot_is(room, "join") {
                // A room that was just joined comes with its past.
                let all = self.before(room, now, if is_new { 0 } else { since }, filter);
                let shown = &all[..all.len().min(filter["limit"].as_u64().unwrap_or(10) as usize)];
                answer["rooms"]["join"][room]["timeline"] = json!({
                    "events": shown.iter().rev().map(|(_, event)| event).collect::<Vec<_>>(),
                    "limited": is_new || shown.len() < all.len(),
                    "prev_batch": format!("s{}", shown.last().map_or(now, |(place, _)| *place)),
                });
            }
        }
        answer
    }
}
