//! Which files the histories and the outbox refer to.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::params;

use super::columns::Sql;
use super::{Commit, Store, StoreError, Turn};

impl Store {
    /// The folder of a home for the images that models are shown, with a folder in it for each scope.
    pub(crate) const IMAGES: &str = "images";
    /// The folder of a home for the files that wait to be sent.
    pub(crate) const SPOOL: &str = "spool";

    /// Where a file in one of those two is now. Its home may have been moved, renamed or restored elsewhere.
    pub(super) fn locate(&self, stored: &Path) -> PathBuf {
        let is_ours = |folder: &&Path| folder.ends_with(Self::IMAGES) || folder.ends_with(Self::SPOOL);
        let home_then = stored.ancestors().take(3).find(is_ours).and_then(Path::parent);
        self.database.home.join(home_then.and_then(|home| stored.strip_prefix(home).ok()).unwrap_or(stored))
    }

    /// Puts `note` in place of the images of some messages. `latest` counts those that have any, from the end.
    pub(crate) fn hide_images(
        &self,
        turn: &Turn,
        latest: Range<usize>,
        note: &str,
    ) -> Result<(), StoreError> {
        let sql = "UPDATE messages SET images = NULL, text = text || ? WHERE id IN (
                       SELECT id FROM messages WHERE session_id = ? AND images IS NOT NULL AND undone_in IS NULL
                       ORDER BY id DESC LIMIT ? OFFSET ?)";
        self.journal(turn, Commit::Unsynced, |db| {
            db.run(sql, params![note, turn.session.id.as_str(), latest.len() as i64, latest.start as i64])
                .map(drop)
        })
    }

    /// What the model said before its tool calls in this turn.
    pub(crate) fn asides(&self, turn: &Turn) -> Result<Vec<String>, StoreError> {
        // The turn's messages are the session's last, so the search ends at the first that is not its own.
        let sql = "SELECT text FROM messages WHERE session_id = ?1 AND role = 'assistant' AND text != '' AND id > ifnull(
                       (SELECT id FROM messages WHERE session_id = ?1 AND turn_id IS NOT ?2 ORDER BY id DESC LIMIT 1), 0)
                   ORDER BY id";
        self.database.read(|db| db.all(sql, params![turn.session.id.as_str(), turn.id.0], |row| row.get(0)))
    }

    pub(crate) fn files_in_use(&self) -> Result<Vec<PathBuf>, StoreError> {
        let sql = "SELECT value ->> 'path' FROM messages, json_each(images) WHERE images IS NOT NULL
                   UNION SELECT value ->> 'path' FROM outbox, json_each(parcel, '$.files')
                         WHERE state = 'waiting' OR state = 'parked' AND ended_at > unixepoch('now', '-3 days') * 1000";
        self.database.read(|db| db.all(sql, [], |row| row.get::<_, String>(0).map(PathBuf::from)))
    }
}
