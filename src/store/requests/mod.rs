//! Requests to the API. A row says only where a request went: what came of it is read from the inbox
//! and the journal, so it is the same for a repeat and after a restart.

mod placing;

use rusqlite::{Connection, Row, params};

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError};
use crate::domain::{Envelope, ExitReason, Message, SessionId, SessionKey, Timestamp};
pub(crate) use placing::Place;

/// How long a request counts as under way before its letter has arrived, in milliseconds.
const LETTER_FOLLOWS_WITHIN: i64 = 10_000;

pub(crate) struct NewRequest {
    /// Also the key under which its visit says it.
    pub(crate) id: String,
    pub(crate) idempotency: Option<String>,
    pub(crate) fingerprint: String,
    pub(crate) envelope: Envelope,
    pub(crate) place: Place,
    /// What a new session starts with.
    pub(crate) history: Vec<Message>,
    pub(crate) model: String,
    pub(crate) thread: Option<String>,
    pub(crate) retrievable: bool,
    /// Requests under way. 0 is no limit.
    pub(crate) most_at_once: usize,
}

#[derive(Clone)]
pub(crate) struct ApiRequest {
    pub(crate) id: String,
    pub(crate) lane: SessionKey,
    pub(crate) session: SessionId,
    pub(crate) model: String,
    pub(crate) created_at: Timestamp,
    fingerprint: String,
}

pub(crate) enum Unplaced {
    /// Its idempotency key came with another request.
    KeyReused,
    NoSuchPlace,
    Busy,
    TooMany,
}

pub(crate) enum RequestState {
    Waiting,
    Working {
        stopping: bool,
    },
    Ended(RequestEnd),
    /// It was a command, or was stopped before its turn.
    NoTurn,
    /// With its session.
    Deleted,
}

pub(crate) struct RequestEnd {
    pub(crate) session: SessionId,
    pub(crate) reason: ExitReason,
    pub(crate) cut_off: bool,
    pub(crate) error: Option<String>,
    /// Of its turn, the closing one last. Not masked.
    pub(crate) messages: Vec<Message>,
    pub(crate) input_tokens: i64,
    pub(crate) cached_tokens: i64,
    pub(crate) output_tokens: i64,
    pub(crate) ended_at: Timestamp,
}

impl Store {
    /// Gives the request its session and lane, or finds the request that it repeats.
    pub(crate) fn place_request(&self, new: &NewRequest) -> Result<Result<ApiRequest, Unplaced>, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let repeated =
                db.one("SELECT * FROM api_requests WHERE idempotency = ?", [&new.idempotency], read)?;
            if let Some(first) = repeated {
                return Ok(if first.fingerprint == new.fingerprint {
                    Ok(first)
                } else {
                    Err(Unplaced::KeyReused)
                });
            }
            let under_way = lanes_under_way(db)?;
            if new.most_at_once > 0 && under_way.len() >= new.most_at_once {
                return Ok(Err(Unplaced::TooMany));
            }
            let (session, lane) = match placing::settle(db, new, &under_way)? {
                Ok(placed) => placed,
                Err(why) => return Ok(Err(why)),
            };
            let placed = db.one(
                "INSERT INTO api_requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0) RETURNING *",
                params![
                    new.id,
                    new.idempotency,
                    new.fingerprint,
                    new.envelope.source(),
                    format!("{}:{}", new.envelope.scope, new.id),
                    lane.as_str(),
                    session.as_str(),
                    new.model,
                    new.thread,
                    new.retrievable,
                    now()
                ],
                read,
            )?;
            Ok(placed.ok_or(Unplaced::NoSuchPlace))
        })
    }

    pub(crate) fn api_request(&self, id: &str) -> Result<Option<ApiRequest>, StoreError> {
        self.database.read(|db| db.one("SELECT * FROM api_requests WHERE id = ? AND retrievable", [id], read))
    }

    /// It can then be neither fetched nor continued, and still stops its repeats.
    pub(crate) fn withdraw_request(&self, request: &ApiRequest) -> Result<(), StoreError> {
        let sql = "UPDATE api_requests SET retrievable = 0, thread = NULL WHERE id = ?";
        self.database.write(Commit::Synced, |db| db.run(sql, [&request.id]).map(drop))
    }

    /// For one whose letter was refused, so that it holds neither its lane nor its idempotency key.
    pub(crate) fn drop_request(&self, id: &str) -> Result<(), StoreError> {
        let sql = "DELETE FROM api_requests WHERE id = ?
                   AND NOT EXISTS (SELECT 1 FROM inbox WHERE account = api_requests.account AND event = api_requests.event)";
        self.database.write(Commit::Synced, |db| db.run(sql, [id]).map(drop))
    }

    pub(crate) fn note_cut_off(&self, id: &str) -> Result<(), StoreError> {
        let sql = "UPDATE api_requests SET cut_off = 1 WHERE id = ?";
        self.database.write(Commit::Unsynced, |db| db.run(sql, [id]).map(drop))
    }

    pub(crate) fn request_state(&self, request: &ApiRequest) -> Result<RequestState, StoreError> {
        self.database.read(|db| {
            let db = db.unchecked_transaction()?;
            let letter = db.one(
                "SELECT letter IS NOT NULL, turn_id, cut_off FROM api_requests JOIN inbox USING (account, event)
                 WHERE api_requests.id = ?",
                [&request.id],
                |row| Ok((row.get::<_, bool>(0)?, row.get::<_, Option<i64>>(1)?, row.get(2)?)),
            )?;
            match letter {
                None | Some((true, None, _)) => Ok(RequestState::Waiting),
                Some((false, None, _)) => Ok(RequestState::NoTurn),
                Some((_, Some(turn), cut_off)) => state_of(self, &db, turn, cut_off),
            }
        })
    }
}

fn state_of(store: &Store, db: &Connection, turn: i64, cut_off: bool) -> Result<RequestState, StoreError> {
    // Spending is recorded by session, so a turn's is what lies between its start and the next one's.
    let sql = "SELECT turns.session_id, exit_reason, error, must_stop, ended_at, ifnull(sum(input), 0) AS input,
                      ifnull(sum(cached_input), 0) AS cached, ifnull(sum(output), 0) AS output
               FROM turns LEFT JOIN usage ON usage.session_id = turns.session_id AND purpose = 'turn'
                   AND at > started_at AND at <= ifnull((SELECT min(started_at) FROM turns AS later
                                                         WHERE later.session_id = turns.session_id AND later.id > ?1), at)
               WHERE turns.id = ?1 GROUP BY turns.id";
    let state = db.one(sql, [turn], |row| {
        let Some(reason) = row.maybe_name("exit_reason")? else {
            return Ok(RequestState::Working { stopping: row.get("must_stop")? });
        };
        Ok(RequestState::Ended(RequestEnd {
            session: SessionId::new(row.text("session_id")?),
            reason,
            cut_off,
            error: row.get("error")?,
            messages: Vec::new(),
            input_tokens: row.get("input")?,
            cached_tokens: row.get("cached")?,
            output_tokens: row.get("output")?,
            ended_at: row.time("ended_at")?,
        }))
    })?;
    let mut state = state.unwrap_or(RequestState::Deleted);
    if let RequestState::Ended(end) = &mut state {
        let sql = "SELECT role, text, images, calls, opaque, call_id, tool FROM messages
                   WHERE session_id = ? AND turn_id = ? ORDER BY id";
        end.messages = db.all(sql, params![end.session.as_str(), turn], |row| store.read_message(row))?;
    }
    Ok(state)
}

/// One for each request.
fn lanes_under_way(db: &Connection) -> Result<Vec<SessionKey>, StoreError> {
    db.all(
        "SELECT inbox.lane FROM inbox INDEXED BY open_letters CROSS JOIN api_requests USING (account, event)
         WHERE letter IS NOT NULL
         UNION ALL
         SELECT lane FROM api_requests WHERE created_at > ?
           AND NOT EXISTS (SELECT 1 FROM inbox WHERE account = api_requests.account AND event = api_requests.event)",
        [now() - LETTER_FOLLOWS_WITHIN],
        |row| row.text("lane").map(SessionKey::new),
    )
}

fn read(row: &Row) -> rusqlite::Result<ApiRequest> {
    Ok(ApiRequest {
        id: row.get("id")?,
        lane: SessionKey::new(row.text("lane")?),
        session: SessionId::new(row.text("session_id")?),
        model: row.get("model")?,
        created_at: row.time("created_at")?,
        fingerprint: row.get("fingerprint")?,
    })
}
