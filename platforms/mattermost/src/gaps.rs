//! What the cursor has passed unread: one note a channel, kept until it is read or the channel has been told.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use chrono::Utc;
use petasos_adapter::{
    Adapter, Address, ChatId, Intake, LinkError, NotStored, Outgoing, Platform, SendError,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::NAME;
use crate::api::created;
use crate::inbound::{Channel, Reader};

const PREFIX: &str = "gap:";
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const PATIENCE_SECONDS: i64 = 24 * 3600;
const GIVEN_UP: &str = "I could not fetch some earlier posts here from the server. If you are still waiting \
    for an answer, please write again.";

/// Between two of the server's times, in milliseconds.
#[derive(Serialize, Deserialize)]
struct Gap {
    after: i64,
    until: i64,
    /// By our clock, in seconds.
    noted_at: i64,
}

/// By channel.
pub(crate) struct Gaps(BTreeMap<String, Gap>);

impl Gaps {
    pub async fn load(intake: &dyn Intake) -> Result<Self, NotStored> {
        let read = |(name, gap): (String, String)| {
            Some((name.strip_prefix(PREFIX)?.to_owned(), serde_json::from_str(&gap).ok()?))
        };
        Ok(Self(intake.notes().await?.into_iter().filter_map(read).collect()))
    }

    pub fn has(&self, channel: &str) -> bool {
        self.0.contains_key(channel)
    }

    /// Widens the channel's gap, if it has one. What is read twice is a repeat to the core.
    pub async fn add(
        &mut self,
        channel: &str,
        after: i64,
        until: i64,
        intake: &dyn Intake,
    ) -> Result<(), NotStored> {
        let gap = Gap { after, until, noted_at: Utc::now().timestamp() };
        let gap = self.0.entry(channel.to_owned()).or_insert(gap);
        gap.until = gap.until.max(until);
        intake.note(&format!("{PREFIX}{channel}"), Some(&json!(gap).to_string())).await
    }

    /// Runs beside the socket, so that a channel that hangs delays no other's posts.
    pub async fn mend(mut self, reader: &Reader<'_>) -> Result<Infallible, LinkError> {
        let mut wait = FIRST_WAIT;
        while !self.0.is_empty() {
            tokio::time::sleep(wait).await;
            wait = LONGEST_WAIT.min(wait * 2);
            for (id, gap) in std::mem::take(&mut self.0) {
                match settle(reader, &id, &gap).await {
                    Ok(()) => {
                        reader.intake.note(&format!("{PREFIX}{id}"), None).await?;
                        continue;
                    }
                    Err(LinkError::Interrupted(why)) => {
                        tracing::debug!("mattermost: {id} still fails: {why}")
                    }
                    Err(LinkError::RateLimited(pause)) => tokio::time::sleep(pause).await,
                    Err(error) => return Err(error),
                }
                self.0.insert(id, gap);
            }
        }
        std::future::pending().await
    }
}

/// Whether all of the gap was within reach.
async fn read(reader: &Reader<'_>, id: &str, gap: &Gap) -> Result<bool, LinkError> {
    let is_missed = |post: &Value| reader.is_spoken(post) && created(post) <= gap.until;
    let (posts, is_whole) = reader.mattermost.posts_after(id, gap.after, is_missed).await?;
    let channel: Value = reader.mattermost.get(&["channels", id], &[]).await?.parse()?;
    for post in posts {
        reader.hand_over(&post, Channel::of(&channel), false).await?;
    }
    Ok(is_whole)
}

/// Succeeds once the gap is read, or given up.
async fn settle(reader: &Reader<'_>, id: &str, gap: &Gap) -> Result<(), LinkError> {
    let is_overdue = Utc::now().timestamp().saturating_sub(gap.noted_at) > PATIENCE_SECONDS;
    let why = match read(reader, id, gap).await {
        Ok(true) => return Ok(()),
        Ok(false) => "they lie too far back".to_owned(),
        Err(LinkError::Interrupted(why)) if is_overdue => why,
        Err(error) => return Err(error),
    };
    let to = Address { platform: Platform::new(NAME), chat: ChatId::new(id), thread: None };
    let nonce = hex::encode(&Sha256::digest(format!("{id} {}", gap.after))[..12]);
    let notice = Outgoing { markdown: GIVEN_UP.to_owned(), nonce, ..Outgoing::default() };
    match reader.mattermost.send(&to, &notice).await {
        // A refusal is final, as when the bot has been put out.
        Ok(_) | Err(SendError::Refused(_)) => {}
        Err(error) => return Err(error.into()),
    }
    tracing::warn!("mattermost: gave up on missed posts of {id}: {why}");
    Ok(())
}
