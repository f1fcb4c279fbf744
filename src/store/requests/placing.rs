//! Which session a request to the API goes on in, and through which lane.

use chrono::Utc;
use rusqlite::{Connection, params};

use super::{NewRequest, Unplaced};
use crate::config::Secrets;
use crate::domain::{Envelope, Message, SessionId, SessionKey};
use crate::store::columns::{Columns, Sql, now};
use crate::store::sessions::ERRANDS;
use crate::store::{Commit, Session, Store, StoreError, sessions};

/// As for chats: after so many milliseconds of silence, the system prompt is written anew.
const PROMPT_LASTS: i64 = 3_600_000;

pub(crate) enum Place {
    New,
    /// Begun under this id if there is none.
    Session(SessionId),
    /// Where the request of this id ended.
    After(String),
    /// Where the latest request of this thread ended, or else a new session.
    Thread(String),
    /// The same, if `answer` ends with that request's answer.
    Echo {
        thread: String,
        answer: String,
        /// The client got the answer masked.
        secrets: Secrets,
    },
}

/// Where a turn ended.
struct Point {
    session: SessionId,
    message: i64,
    answer: String,
}

/// What a list says of a session.
pub(crate) struct Glance {
    pub(crate) messages: u32,
    /// The start of what a person first wrote.
    pub(crate) opening: Option<String>,
    pub(crate) has_work: bool,
}

impl Store {
    pub(crate) fn glance_at(&self, session: &Session) -> Result<Glance, StoreError> {
        let (id, said) = ([session.id.as_str()], "FROM messages WHERE session_id = ? AND undone_in IS NULL");
        self.database.read(|db| {
            Ok(Glance {
                messages: db.count(&format!("SELECT count(*) {said}"), id)?,
                opening: db.value(
                    &format!("SELECT substr(typed, 1, 2000) {said} AND typed != '' ORDER BY id LIMIT 1"),
                    id,
                )?,
                has_work: route_to(db, &session.id)?.map_or(Ok(false), |lane| has_work(db, &lane))?,
            })
        })
    }

    /// `None` if the id is taken. With `parent`, it starts with a copy of that session's history.
    pub(crate) fn begin_session(
        &self,
        envelope: &Envelope,
        id: Option<&SessionId>,
        parent: Option<&Session>,
    ) -> Result<Option<Session>, StoreError> {
        self.database.write(Commit::Synced, |db| {
            if db.count("SELECT count(*) FROM sessions WHERE id = ?", [id.map(SessionId::as_str)])? > 0 {
                return Ok(None);
            }
            parent.map_or(Ok(()), |parent| self.ensure_idle(db, &parent.id))?;
            let id = begin(db, envelope, id)?;
            parent.map_or(Ok(()), |parent| copy(db, &parent.id, i64::MAX, &id))?;
            sessions::by_id(db, &id).map(Some)
        })
    }

    /// The lane that leads to `session`, or to the child in which it goes on.
    pub(crate) fn lane_leading_to(&self, session: &Session) -> Result<Option<SessionKey>, StoreError> {
        self.database.read(|db| route_to(db, &heir(db, &session.id)?))
    }
}

pub(super) fn settle(
    db: &Connection,
    new: &NewRequest,
    under_way: &[SessionKey],
) -> Result<Result<(SessionId, SessionKey), Unplaced>, StoreError> {
    let is_busy = |session: &SessionId| match route_to(db, session)? {
        Some(lane) => Ok::<_, StoreError>(under_way.contains(&lane) || has_work(db, &lane)?),
        None => Ok(false),
    };
    let point = match &new.place {
        Place::New | Place::Session(_) => None,
        Place::After(id) => match point(db, new, "api_requests.id = ? AND retrievable", id)? {
            None => return Ok(Err(Unplaced::NoSuchPlace)),
            found => found,
        },
        Place::Thread(thread) => point(db, new, "thread = ?", thread)?,
        Place::Echo { thread, answer, secrets } => {
            point(db, new, "thread = ? AND exit_reason = 'answered'", thread)?
                .filter(|point| answer.trim().ends_with(secrets.mask(&point.answer).trim()))
        }
    };
    let session = match (point, &new.place) {
        (Some(point), _) if is_latest(db, &point)? && !is_busy(&point.session)? => point.session,
        // The session has gone on since, which this request must not see.
        (Some(point), _) => {
            let branch = begin(db, &new.envelope, None)?;
            copy(db, &point.session, point.message, &branch)?;
            branch
        }
        (None, Place::Session(id)) => {
            match db.value::<String>("SELECT scope FROM sessions WHERE id = ?", [id.as_str()])? {
                None => seeded(db, new, Some(id))?,
                Some(scope) if scope != new.envelope.scope.as_str() => return Ok(Err(Unplaced::NoSuchPlace)),
                Some(_) => heir(db, id)?,
            }
        }
        (None, _) => seeded(db, new, None)?,
    };
    if is_busy(&session)? {
        return Ok(Err(Unplaced::Busy));
    }
    let lane = take_up(db, &new.envelope, &session)?;
    Ok(Ok((session, lane)))
}

fn point(
    db: &Connection,
    new: &NewRequest,
    condition: &'static str,
    value: &str,
) -> Result<Option<Point>, StoreError> {
    let sql = format!(
        "SELECT messages.session_id, messages.id, text FROM api_requests
         CROSS JOIN inbox USING (account, event)
         CROSS JOIN turns ON turns.id = inbox.turn_id
         CROSS JOIN messages ON messages.id = (SELECT max(id) FROM messages WHERE session_id = turns.session_id
                                               AND turn_id = turns.id AND undone_in IS NULL)
         WHERE {condition} AND turns.state = 'ended' AND inbox.scope = ? ORDER BY api_requests.rowid DESC LIMIT 1"
    );
    db.one(&sql, [value, new.envelope.scope.as_str()], |row| {
        Ok(Point {
            session: SessionId::new(row.text("session_id")?),
            message: row.get("id")?,
            answer: row.get("text")?,
        })
    })
}

fn is_latest(db: &Connection, point: &Point) -> Result<bool, StoreError> {
    let sql = "SELECT count(*) FROM sessions WHERE id = ?1 AND NOT compressed
               AND NOT EXISTS (SELECT 1 FROM messages WHERE session_id = ?1 AND id > ?2 AND undone_in IS NULL)";
    Ok(db.count(sql, params![point.session.as_str(), point.message])? > 0)
}

/// The session itself, unless it was compressed.
fn heir(db: &Connection, session: &SessionId) -> Result<SessionId, StoreError> {
    let sql = "WITH RECURSIVE line AS (
                   SELECT id, part, compressed FROM sessions WHERE id = ?
                   UNION ALL SELECT child.id, child.part, child.compressed FROM line JOIN sessions AS child
                       ON child.parent_id = line.id AND line.compressed AND child.part = line.part + 1)
               SELECT id FROM line ORDER BY part DESC, id DESC LIMIT 1";
    Ok(db.value::<String>(sql, [session.as_str()])?.map_or_else(|| session.clone(), SessionId::new))
}

fn route_to(db: &Connection, session: &SessionId) -> Result<Option<SessionKey>, StoreError> {
    let key = db.value::<String>("SELECT key FROM routes WHERE session_id = ?", [session.as_str()])?;
    Ok(key.map(SessionKey::new))
}

fn has_work(db: &Connection, lane: &SessionKey) -> Result<bool, StoreError> {
    Ok(db.count("SELECT count(*) FROM inbox WHERE lane = ? AND letter IS NOT NULL", [lane.as_str()])? > 0)
}

fn new_lane(envelope: &Envelope) -> SessionKey {
    SessionKey::new(format_args!("agent:main:{}:dm:{:016x}", envelope.source(), rand::random::<u64>()))
}

/// A chat keeps its session, and shares its lane. An errand's lane is for that errand alone.
fn take_up(db: &Connection, envelope: &Envelope, session: &SessionId) -> Result<SessionKey, StoreError> {
    let id = session.as_str();
    db.run(
        "DELETE FROM prompts WHERE session_id = (SELECT id FROM sessions WHERE id = ? AND active_at < ?)",
        params![id, now() - PROMPT_LASTS],
    )?;
    // The client asked for this session, so the reset policy must not end it.
    db.run("UPDATE sessions SET active_at = ?, compressed = 0 WHERE id = ?", params![now(), id])?;
    let sql = format!(
        "SELECT routes.key FROM routes JOIN sessions ON id = session_id WHERE id = ?
               AND NOT (routes.key = sessions.key AND source IN ({ERRANDS}))"
    );
    if let Some(key) = db.value::<String>(&sql, [id])? {
        return Ok(SessionKey::new(key));
    }
    let lane = new_lane(envelope);
    sessions::route(db, &envelope.scope, &lane, session).map(|()| lane)
}

fn begin(db: &Connection, envelope: &Envelope, id: Option<&SessionId>) -> Result<SessionId, StoreError> {
    let (id, lane) = (id.cloned().unwrap_or_else(|| SessionId::generate(Utc::now())), new_lane(envelope));
    db.run(
        "INSERT INTO sessions (id, scope, key, source, started_at, active_at) VALUES (?1, ?2, ?3, ?4, ?5, ?5)",
        params![id.as_str(), envelope.scope.as_str(), lane.as_str(), envelope.source(), now()],
    )?;
    sessions::route(db, &envelope.scope, &lane, &id).map(|()| id)
}

fn seeded(db: &Connection, new: &NewRequest, id: Option<&SessionId>) -> Result<SessionId, StoreError> {
    let id = begin(db, &new.envelope, id)?;
    for message in &new.history {
        let (role, text, typed) = match message {
            Message::User { text, .. } => ("user", text, Some(text)),
            Message::Assistant(reply) => ("assistant", &reply.text, None),
            Message::ToolResult { .. } => continue,
        };
        db.run(
            "INSERT INTO messages (session_id, role, text, typed, opens_turn, created_at) VALUES (?, ?, ?, ?, ?, ?)",
            params![id.as_str(), role, text, typed, typed.is_some(), now()],
        )?;
    }
    Ok(id)
}

fn copy(db: &Connection, parent: &SessionId, up_to: i64, child: &SessionId) -> Result<(), StoreError> {
    db.run("UPDATE sessions SET parent_id = ? WHERE id = ?", [parent.as_str(), child.as_str()])?;
    sessions::copy_history(db, parent, up_to, child)
}
