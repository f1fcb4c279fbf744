//! What adapters remember across restarts.

use std::collections::BTreeMap;

use super::columns::Sql;
use super::{Commit, Store, StoreError, outbox};
use crate::domain::Parcel;

impl Store {
    pub(crate) fn account_notes(&self, account: &str) -> Result<BTreeMap<String, String>, StoreError> {
        let sql = "SELECT name, value FROM account_notes WHERE account = ?";
        Ok(self
            .database
            .read(|db| db.all(sql, [account], |row| Ok((row.get(0)?, row.get(1)?))))?
            .into_iter()
            .collect())
    }

    /// Sets the note and posts `parcel`, unless the note has this value already.
    pub(crate) fn post_once(
        &self,
        account: &str,
        name: &str,
        value: &str,
        parcel: &Parcel,
    ) -> Result<(), StoreError> {
        let sql = "INSERT INTO account_notes VALUES (?, ?, ?)
            ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value";
        let posted = self.database.write(Commit::Synced, |db| match db.run(sql, [account, name, value])? {
            0 => Ok(()),
            _ => outbox::post_unless_waiting(db, parcel),
        });
        posted.inspect(|()| self.news.notify_one())
    }

    /// A power loss can set a cursor back, never forward.
    pub(crate) fn set_account_note(
        &self,
        account: &str,
        name: &str,
        value: Option<&str>,
    ) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| {
            match value {
                Some(value) => {
                    db.run("INSERT OR REPLACE INTO account_notes VALUES (?, ?, ?)", [account, name, value])
                }
                None => db.run("DELETE FROM account_notes WHERE account = ? AND name = ?", [account, name]),
            }
            .map(drop)
        })
    }
}
