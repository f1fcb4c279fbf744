//! What an adapter's cursor has passed unread: one note a chat, kept until the gap is read or the core
//! knows that it never will be.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};

use crate::{Address, Intake, LinkError, NotStored, Readers};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Of waits between tries to read history. Time in which the gateway is down does not count.
pub const PATIENCE_SECONDS: u64 = 24 * 3600;

/// Between two marks in a chat's history, such as times or sync tokens.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gap<Mark> {
    pub since: Mark,
    pub until: Mark,
    /// In seconds, before the tries that failed.
    #[serde(default)]
    waited: u64,
}

/// How much of a chat's past was read.
pub enum Reach {
    Whole,
    /// With the reason why the rest will never be had.
    Part(String),
}

/// A platform's way back into its chats.
#[async_trait]
pub trait Past<Mark> {
    /// Hands what was said in the gap to the core.
    async fn read(&self, chat: &str, gap: &Gap<Mark>) -> Result<Reach, LinkError>;

    /// For [`Intake::missed`]. `None` where the bot does not listen.
    async fn readers(&self, chat: &str) -> Result<Option<(Address, Readers)>, LinkError>;
}

pub struct Gaps<'a, Mark> {
    intake: &'a dyn Intake,
    prefix: String,
    /// By chat. Locked while a note is written, since a gap can be widened while it is read.
    open: Mutex<BTreeMap<String, Gap<Mark>>>,
    added: Notify,
}

impl<'a, Mark: Clone + Display + PartialEq + Serialize + DeserializeOwned> Gaps<'a, Mark> {
    /// `bot` is its id on the platform.
    pub async fn load(intake: &'a dyn Intake, bot: &str) -> Result<Self, NotStored> {
        let prefix = format!("gap:{bot}:");
        let read = |(name, gap): (String, String)| {
            Some((name.strip_prefix(&prefix)?.to_owned(), serde_json::from_str(&gap).ok()?))
        };
        let open = Mutex::new(intake.notes().await?.into_iter().filter_map(read).collect());
        Ok(Self { intake, prefix, open, added: Notify::new() })
    }

    /// Where the chat's gap ends, if it has one.
    pub async fn end(&self, chat: &str) -> Option<Mark> {
        self.open.lock().await.get(chat).map(|gap| gap.until.clone())
    }

    /// Moves the end of the chat's gap, if it has one. What is read twice is a repeat to the core.
    pub async fn add(&self, chat: &str, since: Mark, until: Mark) -> Result<(), NotStored> {
        let mut open = self.open.lock().await;
        let gap = open.entry(chat.to_owned()).or_insert(Gap { since, until: until.clone(), waited: 0 });
        gap.until = until;
        self.added.notify_one();
        self.save(chat, gap).await
    }

    async fn count_wait(&self, chat: &str, wait: Duration) -> Result<(), NotStored> {
        let mut open = self.open.lock().await;
        let Some(gap) = open.get_mut(chat) else { return Ok(()) };
        gap.waited = gap.waited.saturating_add(wait.as_secs());
        self.save(chat, gap).await
    }

    async fn save(&self, chat: &str, gap: &Gap<Mark>) -> Result<(), NotStored> {
        self.intake.note(&format!("{}{chat}", self.prefix), Some(&serde_json::json!(gap).to_string())).await
    }

    /// Runs beside the connection, so that a chat that hangs delays no other's news.
    pub async fn mend(&self, past: &(impl Past<Mark> + Sync)) -> Result<Infallible, LinkError> {
        let mut wait = FIRST_WAIT;
        loop {
            if self.open.lock().await.is_empty() {
                self.added.notified().await;
                wait = FIRST_WAIT;
            }
            tokio::time::sleep(wait).await;
            let gaps = self.open.lock().await.clone();
            for (chat, gap) in gaps {
                match self.settle(past, &chat, &gap).await {
                    Ok(()) => self.close(&chat, &gap).await?,
                    Err(LinkError::Interrupted(why)) => {
                        self.count_wait(&chat, wait).await?;
                        tracing::debug!("{chat} still cannot be read: {why}");
                    }
                    Err(LinkError::RateLimited(pause)) => tokio::time::sleep(pause).await,
                    Err(error) => return Err(error),
                }
            }
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }

    /// Succeeds once the gap is read, or given up.
    async fn settle(&self, past: &impl Past<Mark>, chat: &str, gap: &Gap<Mark>) -> Result<(), LinkError> {
        let why = match past.read(chat, gap).await {
            Ok(Reach::Whole) => return Ok(()),
            Ok(Reach::Part(why)) => why,
            Err(LinkError::Interrupted(why)) if gap.waited > PATIENCE_SECONDS => why,
            Err(error) => return Err(error),
        };
        if let Some((address, readers)) = past.readers(chat).await? {
            self.intake.missed(&address, readers, &gap.since.to_string()).await?;
        }
        tracing::warn!("gave up on missed messages of {chat}: {why}");
        Ok(())
    }

    async fn close(&self, chat: &str, gap: &Gap<Mark>) -> Result<(), NotStored> {
        let mut open = self.open.lock().await;
        if open.get(chat) == Some(gap) {
            open.remove(chat);
            self.intake.note(&format!("{}{chat}", self.prefix), None).await?;
        }
        Ok(())
    }
}
