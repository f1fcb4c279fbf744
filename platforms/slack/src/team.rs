//! One workspace during one connection: who the bot is there, and how far its posts were handed over.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use petasos_adapter::gaps::PATIENCE_SECONDS;
use petasos_adapter::http::Answer;
use petasos_adapter::{Inbound, Intake, LinkError, NotStored};
use serde::{Deserialize, Serialize};

use crate::api::{ADD_SCOPES, Caller, Failure, Route};
use crate::held::Held;
use crate::history::{Message, micros};
use crate::{Slack, inbound, manifest};

/// Events come out of order, and Slack retries one for five minutes. In microseconds.
const MARGIN: u64 = 6 * 60 * 1_000_000;
const MAX_SEEN: usize = 300;
const MAX_THREADS: usize = 30;

/// Kept as a note of the account. Times are in microseconds.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The first start. Nothing older is ever read from history.
    floor: u64,
    /// Every post that is more than [`MARGIN`] older has been handed over.
    cursor: u64,
    /// The keys that were handed over inside the margin. The core forgets what it turned away, and
    /// might answer it the second time: its sender may have been paired, or its thread joined.
    seen: VecDeque<(u64, String)>,
    /// Where the bot last wrote, as channel and parent. History does not list the replies of an
    /// old parent.
    threads: VecDeque<(String, String)>,
    /// In seconds, between the tries of a catch-up that has not ended since.
    waited: u64,
    #[serde(skip)]
    newest: u64,
    /// The channels that are caught up; `None` when all are, and only then does the cursor move.
    #[serde(skip)]
    caught_up: Option<HashSet<String>>,
}

pub(crate) struct Team<'a> {
    pub slack: &'a Slack,
    pub intake: &'a dyn Intake,
    pub bot: Caller,
    pub id: String,
    pub bot_user: String,
    pub bot_id: String,
    /// Where catching up starts.
    pub since: u64,
    pub is_first_start: bool,
    /// By our clock. Later posts are expected to come as events.
    pub connected_at: u64,
    pub held: Held,
    progress: Mutex<Progress>,
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}

impl<'a> Team<'a> {
    /// Every workspace whose token works. It is an error if none does.
    pub async fn all(slack: &'a Slack, intake: &'a dyn Intake) -> Result<Vec<Self>, LinkError> {
        let (mut teams, mut refusals) = (Vec::<Self>::new(), Vec::new());
        for bot in slack.api.bots() {
            match slack.api.get(bot, "auth.test", &[]).await {
                Ok(identity) => {
                    let team = Self::new(slack, intake, bot, &identity).await?;
                    if teams.iter().all(|other| other.id != team.id) {
                        teams.push(team);
                    }
                }
                Err(failure) if failure.is_final() => refusals.push(failure.error.to_string()),
                Err(failure) => return Err(failure.into()),
            }
        }
        if teams.is_empty() {
            return Err(LinkError::Rejected(refusals.join("; ")));
        }
        refusals.iter().for_each(|refusal| tracing::warn!("slack: {refusal}"));
        Ok(teams)
    }

    async fn new(
        slack: &'a Slack,
        intake: &'a dyn Intake,
        bot: Caller,
        identity: &Answer,
    ) -> Result<Self, LinkError> {
        let field = |pointer| identity.text(pointer).map_err(Failure::from);
        let (id, bot_user) = (field("/team_id")?, field("/user_id")?);
        if let Some(granted) = identity.headers.get("x-oauth-scopes").and_then(|value| value.to_str().ok()) {
            let lacks = |scope: &&str| !granted.split(',').any(|granted| granted.trim() == *scope);
            let missing: Vec<&str> = manifest::SCOPES.split(' ').filter(lacks).collect();
            if !missing.is_empty() {
                tracing::warn!(
                    "slack: in {id} the app lacks the scopes {}: {ADD_SCOPES}",
                    missing.join(", ")
                );
            }
        }
        let noted =
            intake.notes().await?.get(&id).and_then(|note| serde_json::from_str::<Progress>(note).ok());
        let is_first_start = noted.is_none();
        let mut progress = noted.unwrap_or_else(|| Progress { floor: now(), ..Progress::default() });
        progress.caught_up = Some(HashSet::new());
        let team = Self {
            slack,
            intake,
            bot,
            id,
            bot_user,
            bot_id: field("/bot_id").unwrap_or_default(),
            since: progress.cursor.saturating_sub(MARGIN).max(progress.floor),
            is_first_start,
            connected_at: now(),
            held: Held::default(),
            progress: Mutex::new(progress),
        };
        if is_first_start {
            team.save().await?;
        }
        Ok(team)
    }

    pub fn route(&self, channel: &str) -> Route {
        Route { bot: self.bot, channel: channel.to_owned() }
    }

    /// Returns once the core has stored the post or turned it away; `true` if there is progress to save.
    pub async fn hand_over(
        &self,
        channel: &str,
        message: &Message,
        edit: Option<&str>,
    ) -> Result<bool, NotStored> {
        if let Some(parent) = message.parent().filter(|_| self.is_ours(message)) {
            let (thread, threads) =
                ((channel.to_owned(), parent.to_owned()), &mut self.progress.lock().threads);
            let is_news = threads.front() != Some(&thread);
            threads.retain(|known| *known != thread);
            threads.push_front(thread);
            threads.truncate(MAX_THREADS);
            return Ok(is_news);
        }
        let key = inbound::key(channel, message, edit);
        if self.has_seen(&key) {
            return Ok(false);
        }
        let Some(event) = self.post(channel, message, edit).await? else { return Ok(false) };
        self.accept(event).await?;

        let (time, mut progress) = (micros(edit.unwrap_or(&message.ts)), self.progress.lock());
        progress.newest = progress.newest.max(time);
        progress.seen.push_front((time, key));
        progress.seen.truncate(MAX_SEEN);
        Ok(true)
    }

    /// Whether leaving it out would lose anything.
    pub fn is_news(&self, channel: &str, message: &Message) -> bool {
        !self.is_ours(message) && !self.has_seen(&inbound::key(channel, message, None))
    }

    fn has_seen(&self, key: &str) -> bool {
        self.progress.lock().seen.iter().any(|(_, seen)| seen == key)
    }

    pub async fn accept(&self, event: Inbound) -> Result<(), NotStored> {
        self.slack.api.remember(&self.route(event.address.chat.as_str()));
        self.intake.accept(vec![event]).await
    }

    pub async fn save(&self) -> Result<(), NotStored> {
        let note = {
            let mut progress = self.progress.lock();
            if progress.caught_up.is_none() {
                progress.cursor = progress.cursor.max(progress.newest);
            }
            let horizon = progress.cursor.saturating_sub(MARGIN);
            progress.seen.retain(|(time, _)| *time >= horizon);
            serde_json::to_string(&*progress).map_err(|error| NotStored(error.to_string()))?
        };
        self.intake.note(&self.id, Some(&note)).await
    }

    pub fn recent_threads(&self, channel: &str) -> Vec<String> {
        let threads = &self.progress.lock().threads;
        threads.iter().filter(|(place, _)| place == channel).map(|(_, parent)| parent.clone()).collect()
    }

    pub fn is_behind(&self, channel: &str) -> bool {
        self.progress.lock().caught_up.as_ref().is_some_and(|done| !done.contains(channel))
    }

    pub fn mark_caught_up(&self, channel: &str) {
        if let Some(done) = &mut self.progress.lock().caught_up {
            done.insert(channel.to_owned());
        }
    }

    pub async fn count_wait(&self, wait: Duration) -> Result<(), NotStored> {
        self.progress.lock().waited += wait.as_secs();
        self.save().await
    }

    pub fn is_delayed(&self) -> bool {
        self.progress.lock().waited > 0
    }

    pub fn is_out_of_patience(&self) -> bool {
        self.progress.lock().waited > PATIENCE_SECONDS
    }

    pub async fn finish_catching_up(&self) -> Result<(), NotStored> {
        self.progress.lock().caught_up = None;
        self.progress.lock().waited = 0;
        self.save().await
    }
}
