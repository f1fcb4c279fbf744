//! The sync loop: invitations, then each room's news, and only then the token.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::Utc;
use petasos_adapter::http::{TIMEOUT, string};
use petasos_adapter::{Cache, Intake, LinkError, SendError};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::history::{self, Events, KINDS, Timeline};
use crate::inbound::{self, Reader};
use crate::room::{Chat, Room};
use crate::{Matrix, digest, send};

const POLL: Duration = Duration::from_secs(30);
const SHORTEST_POLL: Duration = Duration::from_millis(200);
const JOIN_ATTEMPTS: u8 = 5;
/// The last attempt leaves out what cannot be read of a room, which would otherwise silence all the others.
const BATCH_ATTEMPTS: usize = 6;
const ENCRYPTED: &str = "This room is encrypted, and I cannot read or answer encrypted messages. Encryption \
    cannot be turned off again, so please create a room with encryption switched off, and invite me there.";

#[derive(Deserialize)]
struct Batch {
    next_batch: String,
    #[serde(default)]
    rooms: Rooms,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rooms {
    join: BTreeMap<String, Joined>,
    invite: BTreeMap<String, Invited>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Joined {
    timeline: Timeline,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Invited {
    invite_state: Timeline,
}

struct Listener<'a> {
    matrix: &'a Matrix,
    intake: &'a dyn Intake,
    me: &'a str,
    /// Groups only: that a room is private is never taken from memory.
    groups: Cache<Option<Room>>,
    names: Cache<String>,
    /// The rooms that an allowed user has invited us to, and how often joining has failed.
    to_join: HashMap<String, u8>,
}

pub(crate) async fn receive(matrix: &Matrix, intake: &dyn Intake) -> Result<Infallible, LinkError> {
    if matrix.config.wants_encryption {
        tracing::warn!(
            "matrix: MATRIX_ENCRYPTION and MATRIX_E2EE_MODE are not supported; only rooms without encryption work"
        );
    }
    let me = &matrix.api.whoami().await?;
    let mut listener = Listener {
        matrix,
        intake,
        me,
        groups: Cache::default(),
        names: Cache::default(),
        to_join: HashMap::new(),
    };

    // A sync from nothing lists every open invitation, also those from people who were allowed since.
    // It never waits, and an unusual time-out keeps Synapse from answering out of its cache.
    let present =
        listener.sync(None, Duration::from_millis(Utc::now().timestamp_subsec_millis().into())).await?;
    let cursor = format!("since:{me}");
    let mut since = intake.notes().await?.remove(&cursor).unwrap_or(present.next_batch);
    intake.note(&cursor, Some(&since)).await?;
    listener.answer_invitations(present.rooms.invite).await?;

    let mut wait = Duration::ZERO;
    loop {
        let batch = match listener.sync(Some(&since), wait).await {
            Err(SendError::Refused(why)) if wait.is_zero() => {
                // As after the homeserver was set up anew. The token would be refused for ever.
                intake.note(&cursor, None).await?;
                return Err(LinkError::Interrupted(format!("the stored sync token is dropped: {why}")));
            }
            batch => batch?,
        };
        listener.hear_all(batch.rooms.join, &since).await?;
        // Only now, so that the waits between failed attempts grow.
        intake.connected();
        wait = listener.answer_invitations(batch.rooms.invite).await?;
        if batch.next_batch != since {
            since = batch.next_batch;
            intake.note(&cursor, Some(&since)).await?;
        }
    }
}

impl Listener<'_> {
    async fn sync(&self, since: Option<&str>, wait: Duration) -> Result<Batch, SendError> {
        let nothing = json!({"not_types": ["*"]});
        let timeline = json!({"types": KINDS, "limit": if since.is_some() { 10 } else { 1 }});
        let room =
            json!({"timeline": timeline, "state": nothing, "ephemeral": nothing, "account_data": nothing});
        let filter = json!({"presence": nothing, "account_data": nothing, "room": room});
        let mut query = vec![("filter", filter.to_string()), ("timeout", wait.as_millis().to_string())];
        query.extend(since.map(|since| ("since", since.to_owned())));
        let api = &self.matrix.api;
        api.call(api.request(Method::GET, &["sync"]).await?.query(&query).timeout(POLL + TIMEOUT))
            .await?
            .parse()
    }

    /// A stranger's invitation stays open. A room that cannot be joined holds up nothing else.
    /// Returns how long the next sync may wait.
    async fn answer_invitations(
        &mut self,
        invitations: BTreeMap<String, Invited>,
    ) -> Result<Duration, LinkError> {
        for (room, invited) in invitations {
            let Some(inviter) = inviter(&invited.invite_state.events, self.me) else { continue };
            let call = inbound::call(Chat { room: &room, person: Some(&inviter) }, &inviter);
            if self.intake.would_answer(&call).await? {
                self.to_join.entry(room).or_default();
            } else {
                tracing::info!(
                    "matrix: user {inviter:?} is on no allowlist, and their invitation is ignored"
                );
            }
        }
        let mut poll = POLL;
        for (room, failures) in std::mem::take(&mut self.to_join) {
            match self.matrix.api.write(Method::POST, &["join", &room], &json!({})).await {
                Ok(_) => {}
                // Synapse allows ten joins at once, and then one in ten seconds.
                Err(SendError::RateLimited(wait)) => {
                    poll = poll.min(wait.max(SHORTEST_POLL));
                    self.to_join.insert(room, failures);
                }
                Err(error) if matches!(error, SendError::Refused(_)) || failures + 1 == JOIN_ATTEMPTS => {
                    tracing::warn!("matrix: could not join {room}: {error}");
                }
                Err(_) => drop(self.to_join.insert(room, failures + 1)),
            }
        }
        Ok(poll)
    }

    async fn hear_all(&self, rooms: BTreeMap<String, Joined>, since: &str) -> Result<(), LinkError> {
        let failures = &self.matrix.failed_batches;
        let is_last_attempt = failures.load(Ordering::Relaxed) + 1 >= BATCH_ATTEMPTS;
        for (id, joined) in rooms {
            let heard =
                match history::news(&self.matrix.api, &id, joined.timeline, since, is_last_attempt).await {
                    Ok(events) => self.hear(&id, &events).await,
                    Err(error) => Err(error.into()),
                };
            match heard {
                Err(LinkError::Interrupted(why)) if is_last_attempt => {
                    tracing::warn!("matrix: the new events of {id} are left out: {why}");
                }
                Err(error @ LinkError::Interrupted(_)) => {
                    failures.fetch_add(1, Ordering::Relaxed);
                    return Err(error);
                }
                heard => heard?,
            }
        }
        failures.store(0, Ordering::Relaxed);
        Ok(())
    }

    async fn hear(&self, id: &str, events: &[Value]) -> Result<(), LinkError> {
        for event in events.iter().filter(|event| event["state_key"].is_string()) {
            self.groups.put(id, None);
            if event["type"] == "m.room.member" {
                let user = string(event, "/state_key");
                self.names.put(&format!("{id} {user}"), inbound::display_name(&event["content"], user));
            }
        }
        let arrived = events.iter().any(|event| history::is_arrival(event, self.me));
        let is_spoken = |event: &&Value| {
            event["sender"] != self.me
                && (event["state_key"].is_null() || event["type"] == "m.room.encryption")
        };
        let spoken: Vec<&Value> = events.iter().filter(is_spoken).collect();
        if spoken.is_empty() && !arrived {
            return Ok(());
        }
        let room = match self.room(id).await {
            // The bot has been put out since.
            Err(SendError::Refused(_)) => return Ok(()),
            room => room?,
        };
        let allowed = &self.matrix.config.allowed_rooms;
        if room.only_reader.is_none() && !allowed.is_empty() && !allowed.iter().any(|room| room == id) {
            return Ok(());
        }
        if room.encrypted {
            return self.explain_encryption(id, &room, arrived, &spoken).await;
        }
        let reader = Reader { matrix: self.matrix, me: self.me, id, room: &room, names: &self.names };
        let mut heard = Vec::new();
        for event in spoken {
            heard.extend(reader.read(event, self.intake).await?);
        }
        Ok(self.intake.accept(heard).await?)
    }

    async fn room(&self, id: &str) -> Result<Room, SendError> {
        if let Some(room) = self.groups.get(id).flatten() {
            return Ok(room);
        }
        let room = Room::load(&self.matrix.api, id).await?;
        self.groups.put(id, room.only_reader.is_none().then(|| room.clone()));
        Ok(room)
    }

    /// Once for each room, on joining it or when someone writes who would be answered.
    async fn explain_encryption(
        &self,
        id: &str,
        room: &Room,
        arrived: bool,
        spoken: &[&Value],
    ) -> Result<(), LinkError> {
        let note = format!("encrypted:{}:{id}", self.me);
        if self.intake.notes().await?.contains_key(&note) {
            return Ok(());
        }
        let mut is_due = arrived;
        for sender in spoken.iter().map(|event| string(event, "/sender")) {
            is_due =
                is_due || self.intake.would_answer(&inbound::call(room.chat(id, sender), sender)).await?;
        }
        if is_due {
            tracing::warn!("matrix: {id} is encrypted, and cannot be read");
            let notice = json!({"msgtype": "m.notice", "body": ENCRYPTED, "m.mentions": {}});
            match send::event(&self.matrix.api, id, "m.room.message", &digest(&note), &notice).await {
                Ok(_) => self.intake.note(&note, Some("explained")).await?,
                // The next message there brings another attempt.
                Err(error) => tracing::warn!("matrix: could not say so in {id}: {error}"),
            }
        }
        Ok(())
    }
}

/// The homeserver adds the invitation itself after the state that the inviter's server supplied.
fn inviter(state: &Events, me: &str) -> Option<String> {
    for event in state.each().rev() {
        let event = event?;
        if event["type"] == "m.room.member" && event["state_key"] == me {
            return event["sender"].as_str().map(str::to_owned);
        }
    }
    None
}
