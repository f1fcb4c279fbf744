//! Sessions, and which one each key leads to.
//!
//! A [`Session`] is found only through a scope, so holding one is the right to read it.

use chrono::Utc;
use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError};
use crate::domain::{Envelope, Scope, SessionId, SessionKey, Timestamp};

/// The sources of sessions in which no person talks, as a list for SQL.
pub(super) const ERRANDS: &str = "'cron', 'background', 'webhook', 'heartbeat'";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) title: Option<String>,
    pub(crate) source: String,
    pub(crate) scope: Scope,
    #[serde(rename = "session_key")]
    pub(crate) key: SessionKey,
    #[serde(rename = "parent_session_id")]
    pub(crate) parent: Option<SessionId>,
    pub(crate) started_at: Timestamp,
    #[serde(rename = "last_active")]
    pub(crate) active_at: Timestamp,
    #[serde(skip)]
    pub(crate) revision: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Within<'a> {
    Scope(&'a Scope),
    /// For whoever runs the machine. Never for a tool or a chat command.
    AllScopes,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SessionFilter<'a> {
    pub(crate) key: Option<&'a SessionKey>,
    pub(crate) source: Option<&'a str>,
    /// The start of an id, or part of a title in any letter case.
    pub(crate) name: Option<&'a str>,
    pub(crate) limit: Option<u32>,
    pub(crate) without_errands: bool,
    /// Else sub-agents' sessions are found only by their source.
    pub(crate) with_delegated: bool,
}

pub(crate) struct SessionHealth {
    pub(crate) messages: u32,
    pub(crate) working_since: Option<Timestamp>,
    pub(crate) asking: bool,
    /// The size of the last request.
    pub(crate) input_tokens: Option<u32>,
    pub(crate) last_error: Option<(Timestamp, String)>,
}

impl Store {
    pub(crate) fn current_session(
        &self,
        scope: &Scope,
        key: &SessionKey,
    ) -> Result<Option<Session>, StoreError> {
        self.database.read(|db| routed(db, scope, key))
    }

    /// Exact matches first, then the latest first. Within a scope, a compressed session is found only by its
    /// whole id: its child stands for it.
    pub(crate) fn sessions(&self, within: Within, filter: SessionFilter) -> Result<Vec<Session>, StoreError> {
        let (in_scope, scope) = match within {
            Within::Scope(scope) => ("scope = ?1", Some(scope.as_str())),
            Within::AllScopes => ("?1 IS NULL", None),
        };
        let sql = format!(
            "SELECT * FROM sessions
             WHERE {in_scope} AND (?2 IS NULL OR key = ?2) AND (?3 IS NULL OR source = ?3)
               AND (?4 IS NULL OR instr(id, ?4) = 1 OR instr(lower(title), lower(?4)))
               AND (?1 IS NULL OR NOT compressed OR id = ?4)
               AND NOT (?6 AND source IN ({ERRANDS}))
               AND (?7 OR ?3 IS NOT NULL OR source != 'subagent')
             ORDER BY ifnull(id = ?4 OR lower(title) = lower(?4), 0) DESC, active_at DESC, rowid DESC LIMIT ?5"
        );
        let (key, limit) = (filter.key.map(SessionKey::as_str), filter.limit.map_or(-1, i64::from));
        self.database.read(|db| {
            db.all(
                &sql,
                params![
                    scope,
                    key,
                    filter.source,
                    filter.name,
                    limit,
                    filter.without_errands,
                    filter.with_delegated
                ],
                read,
            )
        })
    }

    /// The key's next message starts a new session. Returns the one that it leaves.
    pub(crate) fn leave_session(
        &self,
        scope: &Scope,
        key: &SessionKey,
    ) -> Result<Option<Session>, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let left = routed(db, scope, key)?;
            db.run("DELETE FROM routes WHERE scope = ? AND key = ?", [scope.as_str(), key.as_str()])?;
            Ok(left)
        })
    }

    pub(crate) fn current_or_new_session(
        &self,
        envelope: &Envelope,
        key: &SessionKey,
    ) -> Result<Session, StoreError> {
        self.database.write(Commit::Synced, |db| {
            routed(db, &envelope.scope, key)?.map_or_else(|| start(db, envelope, key), Ok)
        })
    }

    /// Continues `session` under `key`. The key that had it starts afresh.
    pub(crate) fn resume_session(&self, session: &Session, key: &SessionKey) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            self.ensure_idle(db, &session.id)?;
            // Or the reset policy would end it again at once.
            db.run(
                "UPDATE sessions SET active_at = ?, compressed = 0 WHERE id = ?",
                params![now(), session.id.as_str()],
            )?;
            route(db, &session.scope, key, &session.id)
        })
    }

    /// Continues under `key` in a copy of `parent`.
    pub(crate) fn branch_session(
        &self,
        parent: &Session,
        envelope: &Envelope,
        key: &SessionKey,
        title: &str,
    ) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            self.ensure_idle(db, &parent.id)?;
            let child = start(db, envelope, key)?;
            let ids = [child.id.as_str(), parent.id.as_str()];
            db.run(
                "UPDATE sessions SET parent_id = ?2, title = ?3, named = 1 WHERE id = ?1",
                [ids[0], ids[1], title],
            )?;
            copy_history(db, &parent.id, i64::MAX, &child.id)
        })
    }

    pub(crate) fn rename_session(&self, session: &Session, title: &str) -> Result<(), StoreError> {
        let sql = "UPDATE sessions SET title = ?, named = 1 WHERE id = ?";
        self.database.write(Commit::Synced, |db| db.run(sql, [title, session.id.as_str()]).map(drop))
    }

    /// Sets a title unless a person has chosen one.
    pub(crate) fn suggest_title(&self, session: &SessionId, title: &str) -> Result<(), StoreError> {
        let sql = "UPDATE sessions SET title = ? WHERE id = ? AND NOT named";
        self.database.write(Commit::Unsynced, |db| db.run(sql, [title, session.as_str()]).map(drop))
    }

    pub(crate) fn delete_session(&self, session: &Session) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            self.ensure_idle(db, &session.id)?;
            delete(db, &session.id)
        })
    }

    pub(crate) fn session_health(&self, session: &Session) -> Result<SessionHealth, StoreError> {
        let id = [session.id.as_str()];
        self.database.read(|db| {
            Ok(SessionHealth {
                messages: db.count("SELECT count(*) FROM messages WHERE session_id = ? AND undone_in IS NULL", id)?,
                working_since: db.one("SELECT started_at FROM turns WHERE session_id = ? AND state != 'ended'", id, |row| {
                    row.time("started_at")
                })?,
                asking: db.count("SELECT count(*) FROM questions CROSS JOIN turns ON turns.id = turn_id WHERE session_id = ?", id)? > 0,
                input_tokens: db.value("SELECT input FROM usage WHERE session_id = ? AND purpose = 'turn' ORDER BY id DESC LIMIT 1", id)?,
                last_error: db.one(
                    "SELECT ended_at, error FROM turns WHERE session_id = ? AND error IS NOT NULL ORDER BY id DESC LIMIT 1",
                    id,
                    |row| Ok((row.time("ended_at")?, row.get("error")?)),
                )?,
            })
        })
    }
}

pub(super) fn read(row: &Row) -> rusqlite::Result<Session> {
    Ok(Session {
        id: SessionId::new(row.text("id")?),
        title: row.get("title")?,
        source: row.get("source")?,
        scope: Scope::new(row.text("scope")?),
        key: SessionKey::new(row.text("key")?),
        parent: row.get::<_, Option<String>>("parent_id")?.map(SessionId::new),
        started_at: row.time("started_at")?,
        active_at: row.time("active_at")?,
        revision: row.get("revision")?,
    })
}

pub(super) fn by_id(db: &Connection, id: &SessionId) -> Result<Session, StoreError> {
    let found = db.one("SELECT * FROM sessions WHERE id = ?", [id.as_str()], read)?;
    found.ok_or_else(|| StoreError::Damaged(format!("session {id} is missing")))
}

pub(super) fn routed(
    db: &Connection,
    scope: &Scope,
    key: &SessionKey,
) -> Result<Option<Session>, StoreError> {
    db.one(
        "SELECT * FROM sessions WHERE id = (SELECT session_id FROM routes WHERE scope = ? AND key = ?)",
        [scope.as_str(), key.as_str()],
        read,
    )
}

pub(super) fn start(db: &Connection, envelope: &Envelope, key: &SessionKey) -> Result<Session, StoreError> {
    let id = SessionId::generate(Utc::now());
    let title = envelope.errand.as_ref().map(|errand| &errand.label);
    db.run(
        "INSERT INTO sessions (id, scope, key, source, started_at, active_at, title) VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)",
        params![id.as_str(), envelope.scope.as_str(), key.as_str(), envelope.source(), now(), title],
    )?;
    route(db, &envelope.scope, key, &id)?;
    by_id(db, &id)
}

/// With its sub-agents' sessions.
pub(super) fn delete(db: &Connection, session: &SessionId) -> Result<(), StoreError> {
    super::delegations::delete(db, session)?;
    db.run("DELETE FROM sessions WHERE id = ?", [session.as_str()]).map(drop)
}

/// Up to the message `last`, with the prompt and what features remember.
pub(super) fn copy_history(
    db: &Connection,
    from: &SessionId,
    last: i64,
    to: &SessionId,
) -> Result<(), StoreError> {
    let ids = [to.as_str(), from.as_str()];
    db.run(
        "INSERT INTO messages (session_id, role, text, images, typed, speaker, post, opens_turn, calls, opaque, call_id, tool, sums_up, created_at)
         SELECT ?, role, text, images, typed, speaker, post, opens_turn, calls, opaque, call_id, tool, sums_up, created_at
         FROM messages WHERE session_id = ? AND id <= ? AND undone_in IS NULL ORDER BY id",
        params![ids[0], ids[1], last],
    )?;
    db.run("INSERT INTO prompts SELECT ?, signature, text FROM prompts WHERE session_id = ?", ids)?;
    db.run("INSERT INTO session_values SELECT ?, name, value FROM session_values WHERE session_id = ?", ids)
        .map(drop)
}

pub(super) fn route(
    db: &Connection,
    scope: &Scope,
    key: &SessionKey,
    session: &SessionId,
) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO routes (scope, key, session_id) VALUES (?, ?, ?)";
    db.run(sql, [scope.as_str(), key.as_str(), session.as_str()]).map(drop)
}
