//! What the memory files need from the database: the talk to review, and prompts to drop.

use rusqlite::{Connection, params};

use super::columns::{Sql, now};
use super::{Commit, Session, Store, StoreError};
use crate::domain::Scope;

/// A session value: messages up to this time get no review. Child sessions inherit it.
const REVIEWED: &str = "memory.reviewed";
const MOST_LINES: u32 = 400;

/// What a person or the model said, as the model saw it.
pub(crate) struct Line {
    pub(crate) by_user: bool,
    pub(crate) text: String,
    pub(crate) at: i64,
}

impl Store {
    /// The latest first, each cut to `longest` characters. Without tool results and summaries.
    pub(crate) fn unreviewed(&self, session: &Session, longest: u32) -> Result<Vec<Line>, StoreError> {
        let sql = "SELECT role = 'user', substr(text, 1, ?3), created_at FROM messages
                   WHERE session_id = ?1 AND undone_in IS NULL AND NOT sums_up
                     AND (typed IS NOT NULL OR role = 'assistant' AND text != '')
                     AND created_at > ifnull((SELECT CAST(value AS INTEGER) FROM session_values WHERE session_id = ?1 AND name = ?2), 0)
                   ORDER BY id DESC LIMIT ?4";
        self.database.read(|db| {
            db.all(sql, params![session.id.as_str(), REVIEWED, longest, MOST_LINES], |row| {
                Ok(Line { by_user: row.get(0)?, text: row.get(1)?, at: row.get(2)? })
            })
        })
    }

    /// `false` if the session was deleted meanwhile, or a person removed a memory that the review might bring back.
    pub(crate) fn mark_reviewed(&self, session: &Session, until: i64) -> Result<bool, StoreError> {
        self.database.write(Commit::Unsynced, |db| {
            let id = session.id.as_str();
            mark(db, "parent_id = ?3 AND part > 1", id, until)?;
            Ok(mark(db, "id = ?3", id, until)? > 0)
        })
    }

    /// The session that has taken the place of `session` gets a new prompt at its next turn.
    pub(crate) fn drop_successors_prompts(&self, session: &Session) -> Result<(), StoreError> {
        let sql = "DELETE FROM prompts WHERE session_id != ?
                   AND session_id = (SELECT session_id FROM routes WHERE scope = ? AND key = ?)";
        let names = [session.id.as_str(), session.scope.as_str(), session.key.as_str()];
        self.database.write(Commit::Unsynced, |db| db.run(sql, names).map(drop))
    }

    /// After a person has removed a memory: no stored prompt holds it, and no review saves it again.
    pub(crate) fn drop_prompts_and_reviews(&self, scope: &Scope) -> Result<(), StoreError> {
        let sql = "DELETE FROM prompts WHERE session_id IN (SELECT id FROM sessions WHERE scope = ?)";
        self.database.write(Commit::Synced, |db| {
            db.run(sql, [scope.as_str()])?;
            mark(db, "scope = ?3", scope.as_str(), now()).map(drop)
        })
    }
}

/// Only ever moves the time forward.
fn mark(db: &Connection, condition: &str, value: &str, until: i64) -> Result<usize, StoreError> {
    let sql = format!(
        "INSERT INTO session_values (session_id, name, value) SELECT id, ?1, ?2 FROM sessions WHERE {condition}
         ON CONFLICT DO UPDATE SET value = excluded.value WHERE CAST(value AS INTEGER) < ?2"
    );
    db.run(&sql, params![REVIEWED, until, value])
}
