//! Slack keeps no backlog of events, so each connection starts by reading what it missed.
//!
//! This runs beside the live events. A live post pulls its own channel forward, so that a channel's
//! posts reach the core in order.

use std::collections::VecDeque;
use std::time::Duration;

use petasos_adapter::{Address, ChatId, NotStored, Platform, Readers, SendError};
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
/// Of one list. Slack's pages can be far shorter than was asked for.
const MAX_PAGES: usize = 100;
/// Before anything is given up, it fails this often on one connection.
const FEWEST_TRIES: u32 = 3;
/// So many rate limits in a row count as a failure.
const MAX_WAITS: usize = 10;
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
        for _ in 1..MAX_WAITS {
            match pages.next(&team.slack.api).await {
                Err(Failure { error: SendError::RateLimited(wait), .. }) => {
                    tokio::time::sleep(wait.max(BETWEEN_CALLS)).await;
                }
                outcome => return outcome,
            }
        }
        pages.next(&team.slack.api).await
    }

    async fn back_off(&mut self, team: &Team<'_>, failure: Failure) -> Result<(), NotStored> {
        let asked = if let SendError::RateLimited(wait) = failure.error { wait } else { Duration::ZERO };
        let pause = Duration::from_secs(1 << self.failures.min(6)).min(LONGEST_PAUSE);
        self.failures += 1;
        team.count_wait(pause).await?;
        tracing::warn!("slack: catching up is delayed: {}", failure.error);
        tokio::time::sleep(pause.max(asked)).await;
        Ok(())
    }
}

/// What is read of one channel.
struct Haul {
    messages: Vec<Message>,
    /// For more that are news.
    room: usize,
    is_whole: bool,
}

impl Haul {
    /// `false` if there is no room for it.
    fn add(&mut self, is_news: bool, message: Message) -> bool {
        let Some(room) = self.room.checked_sub(is_news.into()) else { return false };
        self.room = room;
        self.messages.push(message);
        true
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
    pub async fn catch_up(&self, is_renewal: bool) -> Result<(), NotStored> {
        let mut pace = Pace::default();
        let mut waiting: VecDeque<_> =
            self.chats(&mut pace).await?.into_iter().map(|chat| (chat, 1)).collect();
        while let Some((chat, attempt)) = waiting.pop_front() {
            let channel = chat.id.as_str();
            if !self.is_behind(channel) {
                continue;
            }
            match self.missed(channel, &mut pace).await {
                Ok(missed) => {
                    if !self.deliver(channel, &missed, self.connected_at).await? {
                        // The socket has these in order with commands and presses, so it gets a head start.
                        tokio::time::sleep(BETWEEN_CALLS).await;
                        self.deliver(channel, &missed, u64::MAX).await?;
                    }
                }
                // The cursor stays, so that a connection with a working token reads the rest.
                Err(failure) if failure.is_bad_token() => {
                    tracing::warn!("slack: cannot catch up in {}: {}", self.id, failure.error);
                    return Ok(());
                }
                Err(failure) if failure.is_final() => {
                    // With these, Slack would not have sent the chat's events either.
                    let is_unheard = matches!(
                        failure.code.as_str(),
                        "channel_not_found" | "not_in_channel" | "missing_scope"
                    );
                    if !(is_unheard || is_renewal || self.is_first_start) {
                        self.report_gap(channel, &ts(self.since)).await?;
                    }
                    tracing::warn!("slack: cannot catch up in {channel}: {}", failure.error);
                }
                Err(failure) if self.gives_up(attempt) => {
                    self.report_gap(channel, &ts(self.since)).await?;
                    self.mark_caught_up(channel);
                    tracing::warn!(
                        "slack: after a day, gave up on catching up in {channel}: {}",
                        failure.error
                    );
                }
                Err(failure) => {
                    waiting.push_back((chat, attempt + 1));
                    pace.back_off(self, failure).await?;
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
    async fn deliver(&self, channel: &str, haul: &Haul, until: u64) -> Result<bool, NotStored> {
        let missed = &haul.messages;
        let (due, later) = missed.split_at(missed.partition_point(|message| micros(&message.ts) <= until));
        let mut progressed = false;
        for message in due {
            progressed |= self.hand_over(channel, message, None).await?;
        }
        if later.is_empty() {
            if !haul.is_whole {
                // The next connection reads the last minutes again, so the gap is named by its end. While
                // a chat that fails holds the cursor still, it is the beginning that stays the same.
                let last = missed.iter().rfind(|message| !self.is_ours(message));
                let end = last.filter(|_| !self.is_delayed()).map(|message| message.ts.clone());
                self.report_gap(channel, &end.unwrap_or_else(|| ts(self.since))).await?;
            }
            self.mark_caught_up(channel);
        }
        if progressed {
            self.save().await?;
        }
        Ok(later.is_empty())
    }

    async fn report_gap(&self, channel: &str, gap: &str) -> Result<(), NotStored> {
        let chat = Address { platform: Platform::new(crate::NAME), chat: ChatId::new(channel), thread: None };
        self.intake.missed(&chat, Readers::Unknown, gap).await
    }

    fn gives_up(&self, attempt: u32) -> bool {
        self.is_out_of_patience() && attempt >= FEWEST_TRIES
    }

    /// Admitted chats come first, and no number of others keeps them out.
    async fn chats(&self, pace: &mut Pace) -> Result<Vec<Listed>, NotStored> {
        let (mut listed, mut is_whole) = (Vec::new(), true);
        // One call for each kind, since a missing scope fails the whole call.
        for kind in ["im", "mpim", "private_channel", "public_channel"] {
            let (channels, are_all) = self.channels(kind, pace).await?;
            listed.extend(channels);
            is_whole &= are_all;
        }
        let mut chats = Vec::new();
        for admitted in self.intake.admitted_chats(None).await?.into_iter().take(MAX_CHANNELS) {
            match listed.iter().position(|chat| chat.id == admitted.id.as_str()) {
                Some(place) => chats.push(listed.remove(place)),
                // It is another workspace's, or the bot has left it.
                None if is_whole => {}
                None => chats.push(Listed { id: admitted.id.to_string() }),
            }
        }
        chats.extend(listed);
        Ok(chats)
    }

    /// With whether they are all.
    async fn channels(&self, kind: &str, pace: &mut Pace) -> Result<(Vec<Listed>, bool), NotStored> {
        let (mut channels, mut cursor, mut pages, mut attempt) = (Vec::new(), None::<String>, 0, 1);
        while pages < MAX_PAGES {
            let limit = PAGE_SIZE.to_string();
            let mut query = vec![("types", kind), ("exclude_archived", "true"), ("limit", &limit)];
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let answer = self.slack.api.get(self.bot, "users.conversations", &query).await;
            match answer.and_then(|answer| Ok(answer.parse::<Listing>()?)) {
                Ok(listing) => {
                    channels.extend(listing.channels);
                    (cursor, pages, attempt) = (next_cursor(&listing.response_metadata), pages + 1, 1);
                    if channels.len() > MAX_CHANNELS {
                        channels.truncate(MAX_CHANNELS);
                        break;
                    }
                    if cursor.is_none() {
                        return Ok((channels, true));
                    }
                }
                Err(failure) if failure.is_final() || self.gives_up(attempt) => {
                    tracing::warn!("slack: cannot catch up in chats of the kind {kind}: {}", failure.error);
                    return Ok((channels, false));
                }
                Err(failure) => {
                    attempt += 1;
                    pace.back_off(self, failure).await?;
                }
            }
        }
        tracing::warn!("slack: catching up in only {} chats of the kind {kind}", channels.len());
        Ok((channels, false))
    }

    /// The posts and replies since [`Team::since`], oldest first.
    async fn missed(&self, channel: &str, pace: &mut Pace) -> Result<Haul, Failure> {
        let mut haul = Haul { messages: Vec::new(), room: MAX_POSTS, is_whole: true };
        let threads = self.read_posts(channel, &mut haul, pace).await?;
        haul.room = MAX_POSTS;
        haul.is_whole &= threads.len() <= MAX_THREADS;
        for parent in threads.iter().take(MAX_THREADS) {
            if !self.read_replies(channel, parent, &mut haul, pace).await? {
                haul.is_whole = false;
                break;
            }
        }
        if !haul.is_whole {
            tracing::warn!("slack: more was missed in {channel} than is caught up; some posts are left out");
        }
        haul.messages.sort_by_cached_key(|message| micros(&message.ts));
        Ok(haul)
    }

    /// Returns the threads that may have new replies.
    async fn read_posts(
        &self,
        channel: &str,
        haul: &mut Haul,
        pace: &mut Pace,
    ) -> Result<Vec<String>, Failure> {
        let (route, is_new) = (self.route(channel), |ts: &str| micros(ts) > self.since);
        let (mut threads, mut unlisted) = (Vec::new(), self.recent_threads(channel));
        // The last page reaches back before the gap, and shows which older threads have moved.
        let (mut pages, mut reached_gap) = (Pages::new(&route, None), false);
        for _ in 0..MAX_PAGES {
            for message in pace.next(self, &mut pages).await? {
                unlisted.retain(|parent| *parent != message.ts);
                if message.latest_reply.as_deref().is_some_and(is_new) {
                    threads.push(message.ts.clone());
                }
                if is_new(&message.ts) {
                    haul.is_whole &= haul.add(self.is_news(channel, &message), message);
                } else {
                    reached_gap = true;
                }
            }
            reached_gap |= !pages.has_more();
            if reached_gap || !haul.is_whole {
                break;
            }
        }
        haul.is_whole &= reached_gap;
        Ok([unlisted, threads].concat())
    }

    /// Returns whether all of them had room.
    async fn read_replies(
        &self,
        channel: &str,
        parent: &str,
        haul: &mut Haul,
        pace: &mut Pace,
    ) -> Result<bool, Failure> {
        let route = self.route(channel);
        let mut pages = Pages::new(&route, Some(parent));
        pages.oldest = Some(ts(self.since));
        for _ in 0..MAX_PAGES {
            let page = match pace.next(self, &mut pages).await {
                Err(failure) if failure.code == "thread_not_found" => return Ok(true),
                page => page?,
            };
            let mut replies = page.into_iter().filter(|it| it.ts != parent && micros(&it.ts) > self.since);
            let had_room = replies.all(|reply| haul.add(self.is_news(channel, &reply), reply));
            if !had_room || !pages.has_more() {
                return Ok(had_room);
            }
        }
        Ok(false)
    }
}
