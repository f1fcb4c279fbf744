//! The socket replays nothing to a new process, so each connection begins by reading what was missed.
//!
//! The socket opens first and is read last, which leaves no gap between the two.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::Ordering;

use chrono::{DateTime, Utc};
use petasos_adapter::gaps::Gaps;
use petasos_adapter::http::{TIMEOUT, string};
use petasos_adapter::socket::Socket;
use petasos_adapter::{Intake, LinkError, NotStored, SendError};
use reqwest::Method;
use reqwest::header::DATE;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Mattermost;
use crate::api::created;
use crate::inbound::{Channel, Reader};

const CURSOR: &str = "cursor";
/// A post gets its time before it is saved, so it can show up after a later one.
const MARGIN_MILLIS: i64 = 60_000;
const MAX_SEEN: usize = 100;
/// Asking again keeps a channel's posts in order. After the last attempt, what is unread becomes a gap.
const CATCH_UP_ATTEMPTS: usize = 6;

/// Times are the server's, in milliseconds.
#[derive(Serialize, Deserialize)]
struct Cursor {
    /// Everything up to here is handled, in every channel.
    after: i64,
    /// So are these later posts.
    seen: VecDeque<String>,
}

impl Cursor {
    fn has(&self, post: &Value) -> bool {
        self.seen.iter().any(|id| post["id"] == *id)
    }

    fn add(&mut self, post: &Value) {
        if self.seen.len() >= MAX_SEEN {
            self.seen.pop_front();
        }
        self.seen.push_back(string(post, "/id").to_owned());
    }

    async fn save(&mut self, reached: i64, intake: &dyn Intake) -> Result<(), NotStored> {
        // An administrator can date a post in the future.
        self.after = self.after.max(reached.min(Utc::now().timestamp_millis()).saturating_sub(MARGIN_MILLIS));
        intake.note(CURSOR, Some(&serde_json::json!(self).to_string())).await
    }
}

pub(crate) async fn receive(mattermost: &Mattermost, intake: &dyn Intake) -> Result<Infallible, LinkError> {
    let reader = Reader { mattermost, intake, bot: mattermost.who_am_i().await? };
    let mut cursor =
        match intake.notes().await?.get(CURSOR).and_then(|noted| serde_json::from_str(noted).ok()) {
            Some(cursor) => cursor,
            None => Cursor { after: channels(mattermost).await?.1, seen: VecDeque::new() },
        };
    cursor.save(0, intake).await?;

    let request = mattermost.request(Method::GET, &["websocket"]).await?.build().map_err(SendError::from)?;
    let mut socket = Socket::open(&mattermost.http, request.url().clone(), request.headers().clone()).await?;
    // Events flow only from the greeting on.
    let greeting = tokio::time::timeout(TIMEOUT, socket.next_json(intake)).await;
    let greeting =
        greeting.map_err(|_| LinkError::Interrupted("Mattermost's socket did not greet".to_owned()))??;
    let sequence = greeting["seq"].as_u64().unwrap_or_default();
    let gaps = Gaps::load(intake, &reader.bot.id).await?;
    catch_up(&reader, &mut cursor, &gaps).await?;
    // Only now, so that the waits between failed catch-ups grow.
    intake.connected();
    tokio::select! {
        ended = follow(&reader, socket, sequence, cursor) => ended,
        ended = gaps.mend(&reader) => ended,
    }
}

async fn follow(
    reader: &Reader<'_>,
    mut socket: Socket,
    mut sequence: u64,
    mut cursor: Cursor,
) -> Result<Infallible, LinkError> {
    let Reader { mattermost, intake, .. } = *reader;
    loop {
        let event = socket.next_json(intake).await?;
        if let Some(next) = event["seq"].as_u64()
            && next > std::mem::replace(&mut sequence, next).saturating_add(1)
        {
            return Err(LinkError::Interrupted("Mattermost's socket skipped an event".to_owned()));
        }
        let data = &event["data"];
        let Ok(post) = serde_json::from_str::<Value>(string(data, "/post")) else { continue };
        match string(&event, "/event") {
            "posted" if !cursor.has(&post) => {
                let channel = Channel {
                    kind: string(data, "/channel_type"),
                    name: string(data, "/channel_display_name"),
                };
                reader.hand_over(&post, channel, false).await?;
                cursor.add(&post);
                cursor.save(created(&post), intake).await?;
            }
            // Pinning a post sends this event too, with the time of its last edit, if any.
            "post_edited" if reader.is_spoken(&post) && is_fresh_edit(&post) => {
                match mattermost.get(&["channels", string(&post, "/channel_id")], &[]).await {
                    Ok(channel) => reader.hand_over(&post, Channel::of(&channel.json()), true).await?,
                    Err(error) => tracing::warn!("mattermost: skipped an edit: {error}"),
                }
            }
            _ => {}
        }
    }
}

fn is_fresh_edit(post: &Value) -> bool {
    let time = |field: &str| post[field].as_i64().unwrap_or_default();
    time("edit_at") > 0 && time("update_at").saturating_sub(time("edit_at")) < MARGIN_MILLIS
}

/// A channel that fails is no reason to pass over those after it.
async fn catch_up(reader: &Reader<'_>, cursor: &mut Cursor, gaps: &Gaps<'_, i64>) -> Result<(), LinkError> {
    let (channels, now) = channels(reader.mattermost).await?;
    let (after, failures) = (cursor.after, &reader.mattermost.failed_catch_ups);
    let is_last_attempt = failures.load(Ordering::Relaxed) + 1 >= CATCH_UP_ATTEMPTS;
    let mut failure = None;
    for channel in channels.iter().filter(|channel| channel["last_post_at"].as_i64() > Some(after)) {
        let id = string(channel, "/id");
        let is_new = |post: &Value| reader.is_spoken(post) && !cursor.has(post);
        let why = match reader.mattermost.posts_after(id, after, is_new).await {
            Ok((posts, is_whole)) => {
                for post in posts {
                    reader.hand_over(&post, Channel::of(channel), false).await?;
                    cursor.add(&post);
                }
                if is_whole {
                    continue;
                }
                "some posts lie too far back".to_owned()
            }
            Err(SendError::Refused(why)) => why,
            Err(SendError::Unconfirmed(why) | SendError::NotSent(why)) => {
                if !is_last_attempt && gaps.end(id).await.is_none() {
                    failure = Some(LinkError::Interrupted(why));
                    continue;
                }
                why
            }
            Err(error) => return Err(error.into()),
        };
        gaps.add(id, after, gaps.end(id).await.map_or(now, |end| end.max(now))).await?;
        tracing::warn!("mattermost: cannot catch up in {id} for now: {why}");
    }
    if let Some(error) = failure {
        failures.fetch_add(1, Ordering::Relaxed);
        return Err(error);
    }
    failures.store(0, Ordering::Relaxed);
    Ok(cursor.save(now, reader.intake).await?)
}

/// The bot's channels and DMs in every team, and the server's time.
async fn channels(mattermost: &Mattermost) -> Result<(Vec<Value>, i64), SendError> {
    let answer = mattermost.get(&["users", "me", "channels"], &[]).await?;
    let date =
        answer.headers.get(DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
    let channels: Vec<Value> = match answer.parse() {
        Ok(channels) => channels,
        // For a bot with no channel, the server writes `[` and then an error.
        Err(_) if String::from_utf8_lossy(&answer.body).contains("app.channel.get_channels.not_found") => {
            Vec::new()
        }
        Err(error) => return Err(error),
    };
    // The header counts whole seconds.
    let now = date.map_or_else(|| Utc::now().timestamp_millis(), |date| date.timestamp_millis());
    let times = channels.iter().filter_map(|channel| channel["last_post_at"].as_i64());
    let now = times.filter(|at| *at < now + MARGIN_MILLIS).fold(now, i64::max);
    Ok((channels, now))
}
