//! What an adapter's cursor has passed unread: one note a chat, kept until the gap is read or the core
//! knows that it never will be.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};

use crate::{Address, Intake, LinkError, NotStored, Readers};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const PATIENCE_SECONDS: u64 = 24 * 3600;

/// Between two marks in a chat's history, such as times or sync tokens.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gap<Mark> {
    pub since: Mark,
    pub until: Mark,
    /// By our clock, in seconds since the Unix epoch.
    noted_at: u64,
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
        let gap = open.entry(chat.to_owned()).or_insert(Gap { since, until: until.clone(), noted_at: now() });
        gap.until = until;
        self.added.notify_one();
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
            wait = LONGEST_WAIT.min(wait * 2);
            let gaps = self.open.lock().await.clone();
            for (chat, gap) in gaps {
                match self.settle(past, &chat, &gap).await {
                    Ok(()) => self.close(&chat, &gap).await?,
                    Err(LinkError::Interrupted(why)) => tracing::debug!("{chat} still cannot be read: {why}"),
                    Err(LinkError::RateLimited(pause)) => tokio::time::sleep(pause).await,
                    Err(error) => return Err(error),
                }
            }
        }
    }

    /// Succeeds once the gap is read, or given up.
    async fn settle(&self, past: &impl Past<Mark>, chat: &str, gap: &Gap<Mark>) -> Result<(), LinkError> {
        let is_overdue = now().saturating_sub(gap.noted_at) > PATIENCE_SECONDS;
        let why = match past.read(chat, gap).await {
            Ok(Reach::Whole) => return Ok(()),
            Ok(Reach::Part(why)) => why,
            Err(LinkError::Interrupted(why)) if is_overdue => why,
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

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
