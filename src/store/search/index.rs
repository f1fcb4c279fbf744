//! Filling the index, checking it and starting it afresh. Triggers take text out: see the migration.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, params};

use super::{CONTENT, words};
use crate::store::backup::existing;
use crate::store::columns::{Columns, Sql};
use crate::store::sessions::ERRANDS;
use crate::store::{Commit, Store, StoreError};

/// Small enough that turns do not wait long for the writer.
const BATCH_MESSAGES: u32 = 1000;
const BATCH_BYTES: usize = 256 << 10;
/// Another process that waits for the writer tries every 100 ms, and would seldom hit a short gap.
const LONGEST_REST: Duration = Duration::from_millis(110);
/// A summary and a search's result only repeat other messages.
const WANTED: &str = "NOT sums_up AND tool IS NOT 'session_search'";

pub(super) fn scope_mark(scope: &str) -> String {
    format!("_s{}", hex::encode(scope))
}

impl Store {
    /// Indexes one batch of the messages that wait for it, and returns whether more do.
    pub(crate) fn index_more(&self) -> Result<bool, StoreError> {
        if !self.database.read(is_behind)? {
            return Ok(false);
        }
        let began = Instant::now();
        let more =
            self.database.write(Commit::Unsynced, |db| index_batch(db).and_then(|()| is_behind(db)))?;
        if more {
            std::thread::sleep(began.elapsed().min(LONGEST_REST));
        }
        Ok(more)
    }

    /// Until no message waits.
    pub(crate) async fn index_all(self) {
        let warn = |error: &StoreError| tracing::warn!("could not index messages for search: {error}");
        while self.call(Self::index_more).await.inspect_err(warn) == Ok(true) {}
    }

    /// `None` if the database in `folder` has no index yet, or cannot be read at all. Migrates nothing.
    pub(crate) fn index_is_sound(folder: &Path) -> Option<bool> {
        let db = existing(&folder.join(Self::FILE)).ok()?;
        let up_to: i64 = db.value("SELECT up_to FROM search_progress", []).ok()??;
        let is_whole = format!(
            "SELECT (SELECT count(*) FROM search_index WHERE rowid <= ?1) = count(*) FROM messages
             WHERE id <= ?1 AND id NOT IN search_again AND {WANTED}"
        );
        let verdict = db.value::<String>("PRAGMA integrity_check(search_index)", []);
        Some(verdict == Ok(Some("ok".to_owned())) && db.value(&is_whole, [up_to]) == Ok(Some(true)))
    }

    pub(crate) fn rebuild_index(&self) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            // Emptied by hand, since FTS5's own commands read what may be damaged.
            Ok(db.execute_batch(
                "DELETE FROM search_index_content; DELETE FROM search_again; UPDATE search_progress SET up_to = 0;
                 INSERT INTO search_index (search_index) VALUES ('rebuild')",
            )?)
        })?;
        while self.index_more()? {}
        Ok(())
    }
}

fn is_behind(db: &Connection) -> Result<bool, StoreError> {
    let sql = "SELECT EXISTS (SELECT 1 FROM messages WHERE id > up_to) OR EXISTS (SELECT 1 FROM search_again)
               FROM search_progress";
    Ok(db.count(sql, [])? > 0)
}

fn index_batch(db: &Connection) -> Result<(), StoreError> {
    let waiting = "SELECT id FROM search_again
                   UNION ALL SELECT id FROM messages WHERE id > (SELECT up_to FROM search_progress) ORDER BY id LIMIT ?";
    let read = format!(
        "SELECT {CONTENT} AS content, role, scope, source IN ({ERRANDS}, 'subagent') AS errand
         FROM messages JOIN sessions ON sessions.id = session_id WHERE messages.id = ? AND {WANTED}"
    );
    let (mut bytes, mut last) = (0, 0);
    for id in db.all(waiting, [BATCH_MESSAGES], |row| row.get::<_, i64>(0))? {
        let columns = db.one(&read, [id], |row| {
            let (words, singles) = words::tokens(row.text("content")?);
            let kind = if row.get("errand")? { "errand" } else { "chat" };
            Ok((words, format!("{singles}_{kind} _{} {}", row.text("role")?, scope_mark(row.text("scope")?))))
        })?;
        if let Some((words, marks)) = columns {
            db.run(
                "INSERT INTO search_index (rowid, words, marks) VALUES (?, ?, ?)",
                params![id, words, marks],
            )?;
            bytes += words.len();
        }
        last = id;
        if bytes > BATCH_BYTES {
            break;
        }
    }
    db.run("DELETE FROM search_again WHERE id <= ?", [last])?;
    db.run("UPDATE search_progress SET up_to = max(up_to, ?)", [last]).map(drop)
}
