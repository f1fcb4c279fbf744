//! A room's past: what a sync left out, and what an earlier attempt may have sent.

use petasos_adapter::gaps::Reach;
use petasos_adapter::http::string;
use petasos_adapter::{MessageId, Outgoing, SendError};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::Api;
use crate::send::NONCE;

pub(crate) const KINDS: [&str; 8] = [
    "m.room.message",
    "m.sticker",
    "m.room.encrypted",
    "m.room.encryption",
    "m.room.member",
    "m.room.name",
    "m.room.join_rules",
    "m.room.history_visibility",
];
/// Of 100 events each.
const MAX_PAGES: usize = 20;
const MAX_NEWS: usize = 100 * MAX_PAGES;
/// How far the homeserver's clock may lag behind ours, in milliseconds.
const CLOCK_SLACK: i64 = 600_000;

/// Parsed one by one, since anyone in a room can post JSON that is nested too deeply to read.
#[derive(Default, Deserialize)]
pub(crate) struct Events(Vec<Box<RawValue>>);

impl Events {
    /// `None` for one that is unreadable.
    pub fn each(&self) -> impl DoubleEndedIterator<Item = Option<Value>> {
        self.0.iter().map(|event| serde_json::from_str(event.get()).ok())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Timeline {
    pub events: Events,
    limited: bool,
    prev_batch: Option<String>,
}

impl Timeline {
    /// One that leaves out everything up to this sync token.
    pub fn before(token: &str) -> Self {
        Self { events: Events::default(), limited: true, prev_batch: Some(token.to_owned()) }
    }
}

#[derive(Deserialize)]
struct Page {
    /// The latest first.
    chunk: Events,
    end: Option<String>,
}

async fn page(
    api: &Api,
    room: &str,
    filter: Value,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<Page, SendError> {
    let filter = filter.to_string();
    let mut query = vec![("dir", "b"), ("limit", "100"), ("filter", &filter)];
    query.extend(from.map(|from| ("from", from)).into_iter().chain(to.map(|to| ("to", to))));
    api.get(&["rooms", room, "messages"], &query).await?.parse()
}

fn is_membership(event: &Value, user: &str, membership: &str) -> bool {
    event["type"] == "m.room.member"
        && event["state_key"] == user
        && event["content"]["membership"] == membership
}

/// A new display name is a join too, but follows another.
pub(crate) fn is_arrival(event: &Value, user: &str) -> bool {
    is_membership(event, user, "join") && string(event, "/unsigned/prev_content/membership") != "join"
}

/// All that is new in a room, oldest first. In a room that the bot has just joined, that begins with its
/// invitation: people write before it has accepted, but what they said before they asked is not for it.
/// The last attempt makes do with the pages that it gets.
pub(crate) async fn news(
    api: &Api,
    room: &str,
    timeline: Timeline,
    since: &str,
    is_last_attempt: bool,
) -> Result<(Vec<Value>, Reach), SendError> {
    let me = api.user().await?;
    let mut events: Vec<Value> = timeline.events.each().rev().flatten().collect();
    let (mut from, mut pages) = (timeline.prev_batch, 0);
    let mut reach = Reach::Whole;
    loop {
        let arrival = events.iter().position(|event| is_arrival(event, me));
        let invitation = arrival.and_then(|arrival| {
            Some(arrival + events[arrival..].iter().position(|event| is_membership(event, me, "invite"))?)
        });
        let is_whole = invitation.is_some() || from.is_none() || !timeline.limited && arrival.is_none();
        // The extra page shows whether anything is left.
        if is_whole || pages > MAX_PAGES || events.len() > MAX_NEWS {
            let first = invitation.or(arrival);
            events.truncate(first.map_or(usize::MAX, |first| first + 1));
            if events.len() > MAX_NEWS || first.is_none() && !is_whole {
                events.truncate(MAX_NEWS);
                reach = Reach::Part("they lie too far back".to_owned());
            }
            events.reverse();
            return Ok((events, reach));
        }
        let to = arrival.is_none().then_some(since);
        match page(api, room, json!({"types": KINDS}), from.as_deref(), to).await {
            Ok(page) => {
                events.extend(page.chunk.each().flatten());
                from = page.end.filter(|end| Some(end) != from.as_ref());
            }
            Err(error @ (SendError::RateLimited(_) | SendError::Unauthorized(_))) => return Err(error),
            Err(error) if is_last_attempt => {
                reach = Reach::Part(error.to_string());
                from = None;
            }
            Err(error) => return Err(error),
        }
        pages += 1;
    }
}

/// A homeserver forgets a transaction id after a while, and an outage can last longer.
pub(crate) async fn find_sent(
    api: &Api,
    room: &str,
    part: &Outgoing,
) -> Result<Option<MessageId>, SendError> {
    let (me, mut from) = (api.user().await?, None);
    for _ in 0..MAX_PAGES {
        let filter = json!({"types": ["m.room.message"], "senders": [me]});
        let page = page(api, room, filter, from.as_deref(), None).await?;
        for event in page.chunk.each().flatten().filter(|event| event["sender"] == me) {
            if event["content"][NONCE] == part.nonce {
                return Ok(Some(MessageId::new(string(&event, "/event_id"))));
            }
            if event["origin_server_ts"].as_i64() < Some(part.queued_at - CLOCK_SLACK) {
                return Ok(None);
            }
        }
        from = page.end;
        if from.is_none() {
            break;
        }
    }
    Ok(None)
}
