//! The sync loop: invitations, then each room's news, and only then the token.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::Utc;
use petasos_adapter::gaps::{Gaps, Reach};
use petasos_adapter::http::{TIMEOUT, string};
use petasos_adapter::{Cache, Intake, LinkError, SendError, digest};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::history::{self, KINDS, Timeline};
use crate::inbound::{self, Reader};
use crate::invitations::{Invitations, Invited};
use crate::room::Room;
use crate::{Matrix, send};

const POLL: Duration = Duration::from_secs(30);
/// Asking again keeps a room's messages in order. After the last attempt, what is unread becomes a gap.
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
    leave: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Joined {
    timeline: Timeline,
}

pub(crate) struct Listener<'a> {
    pub matrix: &'a Matrix,
    intake: &'a dyn Intake,
    me: &'a str,
    /// Groups only: that a room is private is never taken from memory.
    groups: Cache<Option<Room>>,
    names: Cache<String>,
}

pub(crate) async fn receive(matrix: &Matrix, intake: &dyn Intake) -> Result<Infallible, LinkError> {
    if matrix.config.wants_encryption {
        tracing::warn!(
            "matrix: MATRIX_ENCRYPTION and MATRIX_E2EE_MODE are not supported; only rooms without encryption work"
        );
    }
    let me = &matrix.api.whoami().await?;
    let listener = Listener { matrix, intake, me, groups: Cache::default(), names: Cache::default() };
    let gaps = Gaps::load(intake, me).await?;
    tokio::select! {
        ended = follow(&listener, &gaps) => ended,
        ended = gaps.mend(&listener) => ended,
    }
}

async fn follow(listener: &Listener<'_>, gaps: &Gaps<'_, String>) -> Result<Infallible, LinkError> {
    let Listener { matrix, intake, me, .. } = *listener;
    // A sync from nothing lists every open invitation, also those from people who were allowed since.
    // It never waits, and an unusual time-out keeps Synapse from answering out of its cache.
    let present =
        listener.sync(None, Duration::from_millis(Utc::now().timestamp_subsec_millis().into())).await?;
    let cursor = format!("since:{me}");
    let mut since = intake.notes().await?.remove(&cursor).unwrap_or(present.next_batch);
    intake.note(&cursor, Some(&since)).await?;
    let mut invitations = Invitations::default();
    invitations.sort(present.rooms.invite, me, intake).await?;
    invitations.answer(&matrix.api, POLL).await;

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
        batch.rooms.join.keys().chain(batch.rooms.leave.keys()).for_each(|room| invitations.forget(room));
        listener.hear_all(batch.rooms.join, &since, &batch.next_batch, gaps).await?;
        // Only now, so that the waits between failed attempts grow.
        intake.connected();
        invitations.sort(batch.rooms.invite, me, intake).await?;
        wait = invitations.answer(&matrix.api, POLL).await;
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

    /// A room that fails is no reason to pass over those after it.
    async fn hear_all(
        &self,
        rooms: BTreeMap<String, Joined>,
        since: &str,
        until: &str,
        gaps: &Gaps<'_, String>,
    ) -> Result<(), LinkError> {
        let (api, failures, mut failure) = (&self.matrix.api, &self.matrix.failed_batches, None);
        for (id, joined) in rooms {
            let is_last_attempt =
                failures.load(Ordering::Relaxed) + 1 >= BATCH_ATTEMPTS || gaps.end(&id).await.is_some();
            let heard = match history::news(api, &id, joined.timeline, since, is_last_attempt).await {
                Ok((events, reach)) => self.hear(&id, &events).await.map(|()| reach),
                Err(error) => Err(error.into()),
            };
            let why = match heard {
                Ok(Reach::Whole) => continue,
                Ok(Reach::Part(why)) => why,
                Err(LinkError::Interrupted(why)) if is_last_attempt => why,
                Err(error @ LinkError::Interrupted(_)) => {
                    failure = Some(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            gaps.add(&id, since.to_owned(), until.to_owned()).await?;
            tracing::warn!("matrix: some events of {id} are left for later: {why}");
        }
        if let Some(error) = failure {
            failures.fetch_add(1, Ordering::Relaxed);
            return Err(error);
        }
        failures.store(0, Ordering::Relaxed);
        Ok(())
    }

    pub async fn hear(&self, id: &str, events: &[Value]) -> Result<(), LinkError> {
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
        if !self.attends(id, &room) {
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

    pub fn attends(&self, id: &str, room: &Room) -> bool {
        let allowed = &self.matrix.config.allowed_rooms;
        room.only_reader.is_some() || allowed.is_empty() || allowed.iter().any(|room| room == id)
    }

    pub async fn room(&self, id: &str) -> Result<Room, SendError> {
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
