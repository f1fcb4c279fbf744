//! Who can read a room, and the chat ids that follow from that.
//!
//! Any room can gain a member at any time. So a private chat has an id of its own, which names the
//! person as well as the room, and is checked before each send. What was meant for one person, such
//! as a reminder or an answer under way, then cannot reach a room that has grown.

use std::collections::HashMap;

use petasos_adapter::http::string;
use petasos_adapter::{ChatId, SendError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::api::Api;
use crate::history::Events;

/// Written `!room:server`, or `@person:server/!room:server` if it is private.
#[derive(Clone, Copy)]
pub(crate) struct Chat<'a> {
    pub room: &'a str,
    pub person: Option<&'a str>,
}

impl<'a> Chat<'a> {
    pub fn read(id: &'a str) -> Result<Self, SendError> {
        // A user's name may hold a slash, but a server's may not.
        let private = id.strip_prefix('@').and_then(|_| {
            let server = id.find(':')?;
            Some(id.split_at(server + id[server..].find('/')?))
        });
        let chat = match private {
            Some((person, rest)) => Self { room: &rest[1..], person: Some(person) },
            None => Self { room: id, person: None },
        };
        let unreadable = || SendError::Refused("a Matrix room's id looks like !abc:example.org".to_owned());
        (chat.room.len() > 1 && chat.room.starts_with('!')).then_some(chat).ok_or_else(unreadable)
    }

    pub fn id(self) -> ChatId {
        self.person
            .map_or_else(|| ChatId::new(self.room), |person| ChatId::new(format!("{person}/{}", self.room)))
    }

    /// Whether a message for this chat may go to its room as that is now.
    pub async fn check(self, api: &Api) -> Result<(), SendError> {
        let room = match self.person {
            Some(_) => Room::from_state(api, self.room).await?,
            None => Room { encrypted: is_encrypted(api, self.room).await?, ..Room::default() },
        };
        let problem = if room.encrypted {
            "the room is encrypted, and petasos cannot encrypt; use a room without encryption"
        } else if room.only_reader.as_deref() != self.person {
            "this was meant for a private chat, and the room is no longer one"
        } else {
            return Ok(());
        };
        Err(SendError::Refused(problem.to_owned()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Room {
    pub name: Option<String>,
    pub encrypted: bool,
    /// Set if, besides the bot, only this person is in it or invited, and nobody can walk or look in.
    pub only_reader: Option<String>,
}

impl Room {
    pub async fn load(api: &Api, id: &str) -> Result<Self, SendError> {
        #[derive(Deserialize)]
        struct Members {
            joined: HashMap<String, IgnoredAny>,
        }
        // The whole state of a large room is many megabytes.
        let members = api.get(&["rooms", id, "joined_members"], &[]).await?;
        if members.parse().is_ok_and(|members: Members| members.joined.len() <= 2) {
            return Self::from_state(api, id).await;
        }
        let name = name(&api.look_up(&["rooms", id, "state", "m.room.name"]).await?);
        Ok(Self { name, encrypted: is_encrypted(api, id).await?, only_reader: None })
    }

    pub async fn from_state(api: &Api, id: &str) -> Result<Self, SendError> {
        let me = api.user().await?;
        let state: Events = api.get(&["rooms", id, "state"], &[]).await?.parse()?;
        let (mut room, mut readers, mut open) = (Self::default(), Vec::new(), false);
        for event in state.each() {
            let Some(event) = event else {
                open = true;
                continue;
            };
            let (content, key) = (&event["content"], string(&event, "/state_key"));
            match string(&event, "/type") {
                "m.room.name" => room.name = name(content),
                "m.room.encryption" => room.encrypted = true,
                "m.room.join_rules" => {
                    open |= !matches!(string(content, "/join_rule"), "invite" | "knock" | "private")
                }
                "m.room.history_visibility" => open |= content["history_visibility"] == "world_readable",
                "m.room.member"
                    if key != me && matches!(string(content, "/membership"), "join" | "invite") =>
                {
                    readers.push(key.to_owned());
                }
                _ => {}
            }
        }
        room.only_reader = readers.pop().filter(|_| readers.is_empty() && !open);
        Ok(room)
    }

    pub fn chat<'a>(&'a self, id: &'a str, sender: &str) -> Chat<'a> {
        Chat { room: id, person: self.only_reader.as_deref().filter(|reader| *reader == sender) }
    }
}

fn name(content: &Value) -> Option<String> {
    content["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned)
}

async fn is_encrypted(api: &Api, room: &str) -> Result<bool, SendError> {
    Ok(api.look_up(&["rooms", room, "state", "m.room.encryption"]).await?.is_object())
}
