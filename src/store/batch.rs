//! What a batch reads of a prompt's conversation, and deleting it afterwards.

use super::columns::{Columns, Sql};
use super::compression::LINE;
use super::{Commit, Session, Store, StoreError, Tally, sessions, spend};
use crate::domain::{ExitReason, Message, Scope, SessionKey};

/// A lane's conversation so far.
pub(crate) struct Trace {
    pub(crate) session: Session,
    /// Of its last turn.
    pub(crate) exit: Option<ExitReason>,
    pub(crate) error: Option<String>,
    /// The last that was called.
    pub(crate) model: Option<String>,
    pub(crate) system: Option<String>,
    /// As they were before any compression.
    pub(crate) messages: Vec<Message>,
    /// Of the whole scope.
    pub(crate) usage: Tally,
}

impl Store {
    pub(crate) fn trace(&self, scope: &Scope, lane: &SessionKey) -> Result<Option<Trace>, StoreError> {
        self.database.read(|db| {
            let Some(session) = sessions::routed(db, scope, lane)? else { return Ok(None) };
            let id = [session.id.as_str()];
            let end = "SELECT exit_reason, error FROM turns WHERE session_id = ? ORDER BY id DESC LIMIT 1";
            let end = db.one(end, id, |row| Ok((row.maybe_name("exit_reason")?, row.get("error")?)))?;
            let (exit, error) = end.unwrap_or((None, None));
            let model =
                "SELECT model FROM usage WHERE session_id = ? AND purpose = 'turn' ORDER BY id DESC LIMIT 1";
            let system = format!(
                "{LINE} SELECT text FROM prompts WHERE session_id IN line ORDER BY rowid DESC LIMIT 1"
            );
            // A copy that compression made keeps its original's time.
            let originals = format!(
                "{LINE} SELECT role, text, images, calls, opaque, call_id, tool FROM messages AS later
                 WHERE session_id IN line AND NOT sums_up AND NOT EXISTS (
                     SELECT 1 FROM messages
                     WHERE session_id = (SELECT parent_id FROM sessions WHERE sessions.id = later.session_id)
                       AND created_at = later.created_at AND role = later.role
                       AND call_id IS later.call_id AND calls IS later.calls)
                 ORDER BY id"
            );
            let usage = format!(
                "SELECT {} FROM usage WHERE session_id IN (SELECT id FROM sessions WHERE scope = ?)",
                spend::SUMS
            );
            Ok(Some(Trace {
                exit,
                error,
                model: db.value(model, id)?,
                system: db.value(&system, id)?,
                messages: db.all(&originals, id, |row| self.read_message(row))?,
                usage: db.one(&usage, [scope.as_str()], spend::read_tally)?.unwrap_or_default(),
                session,
            }))
        })
    }

    /// The rest of the name of each scope that starts with `stem` and has a session.
    pub(crate) fn scopes_after(&self, stem: &Scope) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT DISTINCT substr(scope, length(?1) + 1) FROM sessions WHERE scope > ?1 AND scope < ?1 || '~'";
        self.database.read(|db| db.all(sql, [stem.as_str()], |row| row.get(0)))
    }

    /// What they cost stays on record.
    pub(crate) fn delete_sessions_of(&self, scope: &Scope) -> Result<(), StoreError> {
        let sql = "DELETE FROM sessions WHERE scope = ?";
        self.database.write(Commit::Unsynced, |db| db.run(sql, [scope.as_str()]).map(drop))
    }
}
