//! Moving a conversation to a child session with a shorter history. The parent keeps all its messages.

use chrono::Utc;
use rusqlite::{Connection, params};

use super::columns::{Sql, now};
use super::{Commit, Session, Store, StoreError, Turn, sessions};
use crate::domain::{Message, SessionId};

/// Gives the table `line`: a session, and those that were compressed into it.
pub(super) const LINE: &str = "WITH RECURSIVE line (id) AS (
    SELECT ? UNION SELECT parent_id FROM sessions JOIN line USING (id) WHERE part > 1)";

/// A message of the history, with what the store knows about it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) id: i64,
    pub(crate) message: Message,
    /// A person wrote it, or a job's prompt is in it.
    pub(crate) typed: bool,
    pub(crate) opens_turn: bool,
    pub(crate) sums_up: bool,
}

/// A message of the child's history.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Carried {
    /// A copy of the entry with this id, perhaps with a shorter text.
    Copy(i64, Option<String>),
    Summary(String),
    /// The model's reply to the summary, for servers that want the roles to alternate.
    Receipt(&'static str),
}

impl Store {
    pub(crate) fn entries(&self, session: &Session) -> Result<Vec<Entry>, StoreError> {
        let sql = "SELECT id, role, text, images, calls, opaque, call_id, tool, typed IS NOT NULL AS typed, opens_turn, sums_up
                   FROM messages WHERE session_id = ? AND undone_in IS NULL ORDER BY id";
        self.database.read(|db| {
            db.all(sql, [session.id.as_str()], |row| {
                Ok(Entry {
                    id: row.get("id")?,
                    message: self.read_message(row)?,
                    typed: row.get("typed")?,
                    opens_turn: row.get("opens_turn")?,
                    sums_up: row.get("sums_up")?,
                })
            })
        })
    }

    /// The turn goes on in the child, here or after a crash.
    pub(crate) fn compress_turn(&self, turn: &mut Turn, history: &[Carried]) -> Result<(), StoreError> {
        turn.session = self.journal(turn, Commit::Synced, |db| {
            let child = hand_down(db, &turn.session.id, history)?;
            db.run("UPDATE turns SET session_id = ? WHERE id = ?", params![child.id.as_str(), turn.id.0])?;
            Ok(child)
        })?;
        Ok(())
    }

    /// Between turns. Fails if the history has changed since `session` was read.
    pub(crate) fn compress_session(
        &self,
        session: &Session,
        history: &[Carried],
    ) -> Result<Session, StoreError> {
        self.database.write(Commit::Synced, |db| {
            self.ensure_idle(db, &session.id)?;
            if sessions::by_id(db, &session.id)?.revision != session.revision {
                return Err(StoreError::SessionBusy);
            }
            hand_down(db, &session.id, history)
        })
    }
}

fn hand_down(db: &Connection, parent: &SessionId, history: &[Carried]) -> Result<Session, StoreError> {
    let child = SessionId::generate(Utc::now());
    let ids = [child.as_str(), parent.as_str()];
    let part = db.count(
        "UPDATE sessions SET compressed = 1, revision = revision + 1 WHERE id = ? RETURNING part",
        [ids[1]],
    )?;
    let title = sessions::by_id(db, parent)?.title.map(|title| {
        let stem = title.strip_suffix(&format!(" #{part}")).filter(|_| part > 1).unwrap_or(&title);
        format!("{stem} #{}", part + 1)
    });
    db.run(
        "INSERT INTO sessions (id, scope, key, source, title, named, parent_id, revision, part, started_at, active_at)
         SELECT ?1, scope, key, source, ?3, named, id, revision, part + 1, ?4, ?4 FROM sessions WHERE id = ?2",
        params![ids[0], ids[1], title, now()],
    )?;
    let write = |role: &str, text: &str| {
        let sql = "INSERT INTO messages (session_id, role, text, sums_up, created_at) VALUES (?, ?, ?, 1, ?)";
        db.run(sql, params![ids[0], role, text, now()])
    };
    for carried in history {
        match carried {
            Carried::Copy(id, text) => db.run(
                "INSERT INTO messages (session_id, turn_id, role, text, images, typed, speaker, post, opens_turn, calls, opaque, call_id, tool, sums_up, created_at)
                 SELECT ?1, turn_id, role, ifnull(?4, text), images, typed, speaker, post, opens_turn, calls, opaque, call_id, tool, sums_up, created_at
                 FROM messages WHERE session_id = ?2 AND id = ?3",
                params![ids[0], ids[1], id, text],
            ),
            Carried::Summary(text) => write("user", text),
            Carried::Receipt(text) => write("assistant", text),
        }?;
    }
    db.run("INSERT INTO session_values SELECT ?, name, value FROM session_values WHERE session_id = ?", ids)?;
    db.run("UPDATE permits SET session_id = ? WHERE session_id = ?", ids)?;
    db.run("UPDATE routes SET session_id = ? WHERE session_id = ?", ids)?;
    sessions::by_id(db, &child)
}
