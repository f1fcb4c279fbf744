//! The latest messages of each chat, while they can be answered.
//!
//! QQ takes a few replies to a message for a short time, and little else. Each entry is noted in the store
//! too, so that a reply that was queued before a restart is still a reply.

use std::collections::{BTreeMap, HashMap};

use chrono::Utc;
use petasos_adapter::{Inbound, Intake, NotStored};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;

use crate::chat::Chat;

const NOTE: &str = "reply:";
const MOST_CHATS: usize = 2000;
const MOST_MESSAGES: usize = 8;

#[derive(Default)]
pub(crate) struct Windows(Mutex<HashMap<String, Window>>);

#[derive(Default, Serialize, Deserialize)]
struct Window {
    /// Each id with the millisecond of its arrival, oldest first.
    messages: Vec<(String, i64)>,
    /// The second after which the newest takes no reply.
    until: i64,
}

impl Windows {
    /// Returns every note. A send waits meanwhile, and so finds its window.
    pub(crate) async fn load(&self, intake: &dyn Intake) -> Result<BTreeMap<String, String>, NotStored> {
        let mut windows = self.0.lock().await;
        let notes = intake.notes().await?;
        windows.extend(notes.iter().filter_map(|(name, note)| {
            Some((name.strip_prefix(NOTE)?.to_owned(), serde_json::from_str(note).ok()?))
        }));
        Ok(notes)
    }

    /// What to reply to. First comes the message that was the latest at `queued_at`: it is the same for every
    /// attempt, so QQ can tell a repeat.
    pub(crate) async fn messages(&self, chat: Chat<'_>, queued_at: i64) -> Vec<String> {
        let windows = self.0.lock().await;
        let window = windows.get(&chat.to_string()).filter(|window| window.until > Utc::now().timestamp());
        let messages = window.map_or(&[][..], |window| &window.messages);
        let then = messages.iter().rfind(|(_, arrived)| *arrived <= queued_at);
        then.into_iter().chain(messages.last()).map(|(id, _)| id.clone()).collect()
    }

    pub(crate) async fn open(&self, event: &Inbound, intake: &dyn Intake) -> Result<(), NotStored> {
        let (chat, mut windows) = (event.address.chat.as_str(), self.0.lock().await);
        let until = event.sent_at.saturating_add(Chat::read(chat).reply_time());
        // When there are too many, those that close next go too.
        let next = windows.values().map(|window| window.until).min().filter(|_| windows.len() >= MOST_CHATS);
        let limit = Utc::now().timestamp().max(next.unwrap_or_default());
        let closed: Vec<_> = windows.extract_if(|_, window| window.until <= limit).collect();
        for (chat, _) in closed {
            intake.note(&format!("{NOTE}{chat}"), None).await?;
        }
        let window = windows.entry(chat.to_owned()).or_default();
        if until >= window.until && window.messages.iter().all(|(id, _)| id != event.message.as_str()) {
            window.until = until;
            window.messages.push((event.message.to_string(), Utc::now().timestamp_millis()));
            window.messages.drain(..window.messages.len().saturating_sub(MOST_MESSAGES));
        }
        intake.note(&format!("{NOTE}{chat}"), Some(&json!(window).to_string())).await
    }
}
