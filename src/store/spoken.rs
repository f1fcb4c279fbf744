//! A session as people saw it: what they typed and what they were answered.

use std::ops::RangeInclusive;

use rusqlite::params;

use super::{Store, StoreError};
use crate::domain::{SessionId, TurnId};

/// In bytes; the latest messages are kept.
const MOST_TEXT: usize = 256 << 10;

impl Store {
    /// Each text with whether a person wrote it, oldest first. A message is cut at 20,000 characters.
    pub(crate) fn spoken(
        &self,
        session: &SessionId,
        turn: Option<TurnId>,
        ids: RangeInclusive<i64>,
    ) -> Result<Vec<(bool, String)>, StoreError> {
        let sql = "SELECT role = 'user', substr(iif(role = 'user', typed, text), 1, 20000) AS words FROM messages
                   WHERE session_id = ?1 AND (?2 IS NULL OR turn_id = ?2) AND id BETWEEN ?3 AND ?4
                     AND role != 'tool' AND undone_in IS NULL AND NOT sums_up AND words != '' ORDER BY id DESC";
        self.database.read(|db| {
            let mut statement = db.prepare_cached(sql)?;
            let mut rows = statement.query(params![
                session.as_str(),
                turn.map(|turn| turn.0),
                ids.start(),
                ids.end()
            ])?;
            let (mut spoken, mut size) = (Vec::new(), 0);
            while let Some(row) = rows.next()?.filter(|_| size < MOST_TEXT) {
                let text: String = row.get(1)?;
                size += text.len();
                spoken.push((row.get(0)?, text));
            }
            spoken.reverse();
            Ok(spoken)
        })
    }
}
