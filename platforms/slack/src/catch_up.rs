//! Slack keeps no backlog of events, so each connection starts by reading what it missed.
//!
//! This runs beside the live events. A live post pulls its own channel forward, so that a channel's
//! posts reach the core in order.

use std::collections::VecDeque;
use std::time::Duration;

use petasos_adapter::{NotStored, SendError};
use serde::Deserialize;
use serde_json::Value;

use crate::api::Failure;
use crate::history::{Message, PAGE_SIZE, Pages, micros, next_cursor, ts};
use crate::team::Team;

/// Of each kind: DMs, group DMs, private and public channels.
const MAX_CHANNELS: usize = 1000;
/// For each channel, and again for its replies.
const MAX_POSTS: usize = 1000;
const MAX_THREADS: usize = 100;
/// Slack allows about 50 history calls a minute, and bursts.
const BURST: usize = 40;
const BETWEEN_CALLS: Duration = Duration::from_millis(1500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Pace {
    calls: usize,
    failures: u32,
}

impl Pace {
    async fn next(&mut self, team: &Team<'_>, pages: &mut Pages<'_>) -> Result<Vec<Message>, Failure> {
        self.calls += 1;
        if self.calls > BURST {
            tokio::time::sleep(BETWEEN_CALLS).await;
        }
        loop {
            match pages.next(&team.slack.api).await {
                Err(Failure { error: SendError::RateLimited(wait), .. }) => {
                    tokio::time::sleep(wait.max(BETWEEN_CALLS)).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn back_off(&mut self, failure: Failure) {
        tracing::warn!("slack: catching up is delayed: {}", failure.error);
        let asked = if let SendError::RateLimited(wait) = failure.error { wait } else { Duration::ZERO };
        let pause = Duration::from_secs(1 << self.failures.min(6)).min(LONGEST_PAUSE);
        self.failures += 1;
        tokio::time::sleep(pause.max(asked)).await;
    }
}

#[derive(Deserialize)]
struct Listing {
    channels: Vec<Listed>,
    #[serde(default)]
    response_metadata: Value,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

impl Team<'_> {
    pub async fn catch_up(&self) -> Result<(), NotStored> {
        let (mut pace, mut waiting) = (Pace::default(), VecDeque::new());
        // One call for each kind, since a missing scope fails the whole call.
        for kind in ["im", "mpim", "private_channel", "public_channel"] {
            waiting.extend(self.channels(kind, &mut pace).await);
        }
        while let Some(channel) = waiting.pop_front() {
            if !self.is_behind(&channel) {
                continue;
            }
            match self.missed(&channel, &mut pace).await {
                Ok(missed) => {
                    if !self.deliver(&channel, &missed, self.connected_at).await? {
                        // The socket has these in order with commands and presses, so it gets a head start.
                        tokio::time::sleep(BETWEEN_CALLS).await;
                        self.deliver(&channel, &missed, u64::MAX).await?;
                    }
                }
                Err(failure) if failure.is_final() => {
                    tracing::warn!("slack: cannot catch up in {channel}: {}", failure.error);
                }
                Err(failure) => {
                    waiting.push_back(channel);
                    pace.back_off(failure).await;
                }
            }
        }
        self.finish_catching_up().await?;
        tracing::debug!("slack: caught up in {}", self.id);
        Ok(())
    }

    /// Hands over what came before a live event, which is about the message `ts` if that is not
    /// empty. `false` if history is slower than `patience`, or fails for now.
    pub async fn catch_up_now(&self, channel: &str, ts: &str, patience: Duration) -> Result<bool, NotStored> {
        if !self.is_behind(channel) {
            return Ok(true);
        }
        match tokio::time::timeout(patience, self.missed(channel, &mut Pace::default())).await {
            Ok(Ok(missed)) => {
                self.deliver(channel, &missed, self.connected_at.max(micros(ts))).await.map(|_| true)
            }
            Ok(Err(failure)) => Ok(failure.is_final()),
            Err(_) => Ok(false),
        }
    }

    /// Whether `until` let all of `missed` through, so that the channel is caught up.
    async fn deliver(&self, channel: &str, missed: &[Message], until: u64) -> Result<bool, NotStored> {
        let (due, later) = missed.split_at(missed.partition_point(|message| micros(&message.ts) <= until));
        let mut progressed = false;
        for message in due {
            progressed |= self.hand_over(channel, message, None).await?;
        }
        if later.is_empty() {
            self.mark_caught_up(channel);
        }
        if progressed {
            self.save().await?;
        }
        Ok(later.is_empty())
    }

    async fn channels(&self, kind: &str, pace: &mut Pace) -> Vec<String> {
        let (mut channels, mut cursor, mut pages) = (Vec::new(), None::<String>, 0);
        while pages < MAX_CHANNELS / PAGE_SIZE {
            let limit = PAGE_SIZE.to_string();
            let mut query = vec![("types", kind), ("exclude_archived", "true"), ("limit", &limit)];
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let answer = self.slack.api.get(self.bot, "users.conversations", &query).await;
            match answer.and_then(|answer| Ok(answer.parse::<Listing>()?)) {
                Ok(listing) => {
                    channels.extend(listing.channels.into_iter().map(|channel| channel.id));
                    (cursor, pages) = (next_cursor(&listing.response_metadata), pages + 1);
                    if cursor.is_none() {
                        return channels;
                    }
                }
                Err(failure) if failure.is_final() => {
                    tracing::warn!("slack: cannot catch up in chats of the kind {kind}: {}", failure.error);
                    return channels;
                }
                Err(failure) => pace.back_off(failure).await,
            }
        }
        tracing::warn!("slack: catching up in only {} chats of the kind {kind}", channels.len());
        channels
    }

    /// The posts and replies since [`Team::since`], oldest first.
    async fn missed(&self, channel: &str, pace: &mut Pace) -> Result<Vec<Message>, Failure> {
        let (route, is_new) = (self.route(channel), |ts: &str| micros(ts) > self.since);
        let (mut missed, mut threads, mut quiet) = (Vec::new(), Vec::new(), Vec::new());

        // The last page reaches back before the gap, and shows which older threads have moved.
        let (mut pages, mut reached_gap) = (Pages::new(&route, None), false);
        for _ in 0..MAX_POSTS / PAGE_SIZE {
            for message in pace.next(self, &mut pages).await? {
                let moved = message.latest_reply.as_deref().is_some_and(is_new);
                if moved { &mut threads } else { &mut quiet }.push(message.ts.clone());
                if is_new(&message.ts) { missed.push(message) } else { reached_gap = true }
            }
            reached_gap |= !pages.has_more();
            if reached_gap {
                break;
            }
        }
        let mut unlisted = self.recent_threads(channel);
        unlisted.retain(|parent| !threads.contains(parent) && !quiet.contains(parent));
        threads.splice(..0, unlisted);

        let (most, mut complete) = (missed.len() + MAX_POSTS, reached_gap && threads.len() <= MAX_THREADS);
        for parent in threads.iter().take(MAX_THREADS) {
            let mut pages = Pages::new(&route, Some(parent));
            pages.oldest = Some(ts(self.since));
            for _ in 0..MAX_POSTS / PAGE_SIZE {
                if !pages.has_more() || missed.len() >= most {
                    break;
                }
                match pace.next(self, &mut pages).await {
                    Err(failure) if failure.code == "thread_not_found" => break,
                    page => missed.extend(page?.into_iter().filter(|it| it.ts != *parent && is_new(&it.ts))),
                }
            }
            complete &= missed.len() < most;
        }
        if !complete {
            tracing::warn!("slack: more was missed in {channel} than is caught up; some posts are left out");
        }
        missed.sort_by_cached_key(|message| micros(&message.ts));
        Ok(missed)
    }
}
