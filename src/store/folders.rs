//! Where `cd` has left a session's commands.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::columns::Sql;
use super::{Store, StoreError};
use crate::domain::{Role, SessionId};

/// One for each role, so that in a shared session a member cannot move the owner's next command.
fn name(role: Role, machine: Option<&str>) -> String {
    format!("cwd.{role}{}", machine.map(|name| format!(".{name}")).unwrap_or_default())
}

impl Store {
    /// On this machine, unless another is named.
    pub(crate) fn cwd(
        &self,
        session: &SessionId,
        role: Role,
        machine: Option<&str>,
    ) -> Result<Option<PathBuf>, StoreError> {
        self.session_value(session, &name(role, machine))
    }

    pub(crate) fn set_cwd(
        &self,
        session: &SessionId,
        role: Role,
        machine: Option<&str>,
        cwd: &Path,
    ) -> Result<(), StoreError> {
        self.set_session_value(session, &name(role, machine), &cwd.to_string_lossy())
    }

    /// For a session that is taken up in `folder`: takes back a `cd` to a place outside it.
    pub(crate) fn bring_cwd_into(
        &self,
        session: &SessionId,
        role: Role,
        folder: &Path,
    ) -> Result<(), StoreError> {
        match self.cwd(session, role, None)? {
            Some(cwd) if !cwd.starts_with(folder) => self.set_cwd(session, role, None, folder),
            _ => Ok(()),
        }
    }
}

pub(super) fn copy(db: &Connection, from: &SessionId, to: &SessionId) -> Result<(), StoreError> {
    let sql = "INSERT INTO session_values SELECT ?, name, value FROM session_values WHERE session_id = ? AND name GLOB 'cwd.*'";
    db.run(sql, [to.as_str(), from.as_str()]).map(drop)
}
