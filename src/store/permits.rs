//! Exact commands that a person has allowed for a session, or for good.

use rusqlite::{Connection, params};

use super::columns::{Columns, Json, Sql, now};
use super::{Commit, Store, StoreError};
use crate::domain::{Role, SessionId, ShellCommand, Speaker};

pub(crate) struct Permit {
    pub(crate) holder: Speaker,
    /// `None` is for good.
    pub(crate) session: Option<SessionId>,
    pub(crate) command: ShellCommand,
}

/// Owners share theirs.
fn holder(speaker: &Speaker) -> String {
    if speaker.role == Role::Owner { Role::Owner.to_string() } else { speaker.handle() }
}

impl Store {
    pub(crate) fn is_permitted(
        &self,
        speaker: &Speaker,
        session: &SessionId,
        command: &ShellCommand,
    ) -> Result<bool, StoreError> {
        let sql = "SELECT count(*) FROM permits WHERE holder = ? AND command = ? AND (session_id IS NULL OR session_id = ?)";
        self.database
            .read(|db| Ok(db.count(sql, params![holder(speaker), Json(command), session.as_str()])? > 0))
    }

    /// Those that are for good, with their numbers, and their holders if that is not the speaker. An owner
    /// sees everyone's.
    pub(crate) fn permits(
        &self,
        speaker: &Speaker,
    ) -> Result<Vec<(u32, Option<String>, ShellCommand)>, StoreError> {
        let sql = "SELECT id, nullif(holder, ?1) AS other, command FROM permits
                   WHERE ?1 IN (holder, 'owner') AND session_id IS NULL ORDER BY id";
        self.database.read(|db| {
            db.all(sql, [holder(speaker)], |row| {
                Ok((row.get("id")?, row.get("other")?, row.json("command")?))
            })
        })
    }

    /// An owner can name anyone's number. Without one, all of the speaker's own go, those for a session
    /// included. Returns how many.
    pub(crate) fn revoke_permits(&self, speaker: &Speaker, number: Option<u32>) -> Result<usize, StoreError> {
        let sql =
            "DELETE FROM permits WHERE iif(?2 IS NULL, holder = ?1, id = ?2 AND ?1 IN (holder, 'owner'))";
        self.database.write(Commit::Synced, |db| db.run(sql, params![holder(speaker), number]))
    }
}

pub(super) fn grant(db: &Connection, permit: &Permit) -> Result<(), StoreError> {
    db.run(
        "INSERT INTO permits (holder, session_id, command, granted_at) VALUES (?, ?, ?, ?)",
        params![
            holder(&permit.holder),
            permit.session.as_ref().map(SessionId::as_str),
            Json(&permit.command),
            now()
        ],
    )
    .map(drop)
}
