//! What the sync token has passed unread: one note a room, kept until it is read or the room has been told.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use chrono::Utc;
use petasos_adapter::{Intake, LinkError, NotStored, SendError};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Mutex, Notify};

use crate::history::{self, Reach, Timeline};
use crate::sync::Listener;
use crate::{digest, send};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const PATIENCE_SECONDS: i64 = 24 * 3600;
const GIVEN_UP: &str = "I could not fetch some earlier messages in this room from the homeserver. If you \
    are still waiting for an answer, please write again.";

/// Between two sync tokens.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Gap {
    since: String,
    until: String,
    /// In seconds since the Unix epoch.
    noted_at: i64,
}

pub(crate) struct Gaps<'a> {
    intake: &'a dyn Intake,
    prefix: String,
    /// By room. Locked while a note is written, since the sync loop can widen a gap that is being read.
    open: Mutex<BTreeMap<String, Gap>>,
    added: Notify,
}

impl<'a> Gaps<'a> {
    pub async fn load(intake: &'a dyn Intake, me: &str) -> Result<Self, NotStored> {
        let prefix = format!("gap:{me}:");
        let read = |(name, gap): (String, String)| {
            Some((name.strip_prefix(&prefix)?.to_owned(), serde_json::from_str(&gap).ok()?))
        };
        let open = Mutex::new(intake.notes().await?.into_iter().filter_map(read).collect());
        Ok(Self { intake, prefix, open, added: Notify::new() })
    }

    pub async fn has(&self, room: &str) -> bool {
        self.open.lock().await.contains_key(room)
    }

    /// Widens the room's gap, if it has one. What is read twice is a repeat to the core.
    pub async fn add(&self, room: &str, since: &str, until: &str) -> Result<(), NotStored> {
        let mut open = self.open.lock().await;
        let new = || Gap { since: since.to_owned(), until: String::new(), noted_at: Utc::now().timestamp() };
        let gap = open.entry(room.to_owned()).or_insert_with(new);
        until.clone_into(&mut gap.until);
        self.added.notify_one();
        self.intake.note(&format!("{}{room}", self.prefix), Some(&json!(gap).to_string())).await
    }

    /// Runs beside the sync loop, so that a room that hangs delays no other's news.
    pub async fn mend(&self, listener: &Listener<'_>) -> Result<Infallible, LinkError> {
        let mut wait = FIRST_WAIT;
        loop {
            if self.open.lock().await.is_empty() {
                self.added.notified().await;
                wait = FIRST_WAIT;
            }
            tokio::time::sleep(wait).await;
            wait = LONGEST_WAIT.min(wait * 2);
            let gaps = self.open.lock().await.clone();
            for (room, gap) in gaps {
                match settle(listener, &room, &gap).await {
                    Ok(()) => self.close(&room, &gap).await?,
                    Err(LinkError::Interrupted(why)) => tracing::debug!("matrix: {room} still fails: {why}"),
                    Err(LinkError::RateLimited(pause)) => tokio::time::sleep(pause).await,
                    Err(error) => return Err(error),
                }
            }
        }
    }

    async fn close(&self, room: &str, gap: &Gap) -> Result<(), NotStored> {
        let mut open = self.open.lock().await;
        if open.get(room) == Some(gap) {
            open.remove(room);
            self.intake.note(&format!("{}{room}", self.prefix), None).await?;
        }
        Ok(())
    }
}

/// Succeeds once the gap is read, or given up.
async fn settle(listener: &Listener<'_>, room: &str, gap: &Gap) -> Result<(), LinkError> {
    let api = &listener.matrix.api;
    let read = async {
        let (events, reach) =
            history::news(api, room, Timeline::before(&gap.until), &gap.since, false).await?;
        listener.hear(room, &events).await.map(|()| reach)
    };
    let is_overdue = Utc::now().timestamp().saturating_sub(gap.noted_at) > PATIENCE_SECONDS;
    let why = match read.await {
        Ok(Reach::Whole) => return Ok(()),
        Ok(Reach::Part(why)) => why,
        Err(LinkError::Interrupted(why)) if is_overdue => why,
        Err(error) => return Err(error),
    };
    if listener.room(room).await.ok().is_none_or(|known| listener.attends(room, &known)) {
        let notice = json!({"msgtype": "m.notice", "body": GIVEN_UP, "m.mentions": {}});
        let transaction = digest(&format!("gap {room} {}", gap.since));
        match send::event(api, room, "m.room.message", &transaction, &notice).await {
            // A refusal is final, as when the bot has been put out.
            Ok(_) | Err(SendError::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    tracing::warn!("matrix: gave up on missed events of {room}: {why}");
    Ok(())
}
