//! Forgets bookkeeping that has done its job and, when asked, old conversations.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use petasos_adapter::EventKey;
use rusqlite::{Connection, params};
use serde::Serialize;

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError, sessions};
use crate::domain::SessionId;

/// Far longer than any platform repeats an event or our catch-up looks back.
const RECEIPTS_LAST: i64 = TimeDelta::days(30).num_milliseconds();
/// Small enough that turns do not wait long for the writer.
const BATCH: usize = 2000;

const SESSIONS_AT_ONCE: usize = 20;
/// The conversations that `Stale` means. One with a turn under way is never among them.
const STALE: &str = "FROM sessions WHERE active_at < ?1 AND (?2 IS NULL OR source = ?2)
                     AND id NOT IN (SELECT session_id FROM turns WHERE state != 'ended')";

/// Runs of jobs and of the heartbeat that no job lists, and that nobody has named, resumed or imported.
const OLD_RUNS: &str = "FROM sessions WHERE active_at < ? AND source IN ('cron', 'heartbeat') AND NOT named
    AND id NOT IN (SELECT session_id FROM job_runs WHERE session_id IS NOT NULL)
    AND NOT EXISTS (SELECT 1 FROM routes WHERE session_id = sessions.id)
    AND (SELECT min(state = 'ended' AND envelope ->> 'errand' IS NOT NULL) FROM turns WHERE session_id = sessions.id)";

/// Conversations in which nothing has happened for `days`.
#[derive(Clone, Copy)]
pub(crate) struct Stale<'a> {
    pub(crate) days: u32,
    pub(crate) source: Option<&'a str>,
}

#[derive(Serialize)]
pub(crate) struct Totals {
    pub(crate) sessions: u32,
    pub(crate) by_source: BTreeMap<String, u32>,
    pub(crate) messages: u32,
    pub(crate) database_bytes: i64,
}

impl Stale<'_> {
    fn before(&self) -> i64 {
        now() - TimeDelta::days(self.days.into()).num_milliseconds()
    }
}

impl Store {
    pub(crate) fn count_stale(&self, stale: Stale) -> Result<u32, StoreError> {
        self.database
            .read(|db| db.count(&format!("SELECT count(*) {STALE}"), params![stale.before(), stale.source]))
    }

    /// Returns how many went.
    pub(crate) fn prune_sessions(&self, stale: Stale) -> Result<usize, StoreError> {
        let sql = format!("DELETE FROM sessions WHERE id IN (SELECT id {STALE} LIMIT {SESSIONS_AT_ONCE})");
        let (before, mut deleted) = (stale.before(), 0);
        loop {
            match self.database.write(Commit::Synced, |db| db.run(&sql, params![before, stale.source]))? {
                0 => return Ok(deleted),
                count => deleted += count,
            }
        }
    }

    /// A job that runs every minute would otherwise leave half a million conversations a year.
    pub(crate) fn forget_old_runs(&self) -> Result<(), StoreError> {
        let sql = format!("SELECT id {OLD_RUNS} LIMIT {SESSIONS_AT_ONCE}");
        let forget_some = |db: &Connection| {
            let old = db.all(&sql, [now() - RECEIPTS_LAST], |row| row.text("id").map(SessionId::new))?;
            old.iter().try_for_each(|session| sessions::delete(db, session)).map(|()| old.len())
        };
        while self.database.write(Commit::Unsynced, forget_some)? == SESSIONS_AT_ONCE {}
        Ok(())
    }

    pub(crate) fn totals(&self) -> Result<Totals, StoreError> {
        self.database.read(|db| {
            let sources = "SELECT source, count(*) FROM sessions GROUP BY source";
            let by_source = BTreeMap::from_iter(db.all(sources, [], |row| Ok((row.get(0)?, row.get(1)?)))?);
            let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
            Ok(Totals {
                sessions: by_source.values().sum(),
                by_source,
                messages: db.count("SELECT count(*) FROM messages WHERE undone_in IS NULL", [])?,
                database_bytes: db.value(size, [])?.unwrap_or(0),
            })
        })
    }

    /// Records an event that was dealt with outside the inbox, so that a repeat of it does nothing.
    pub(crate) fn note_receipt(&self, account: &str, event: &EventKey) -> Result<(), StoreError> {
        let sql = "INSERT OR IGNORE INTO inbox (account, event, lane, scope, speaker, kind, attended, state, received_at)
                   VALUES (?, ?, '', '', '', 'command', 0, 'done', ?)";
        self.database
            .write(Commit::Synced, |db| db.run(sql, params![account, event.as_str(), now()]).map(drop))
    }

    pub(crate) fn forget_old_receipts(&self) -> Result<(), StoreError> {
        for (table, ended, time) in [
            // Before their letters, which are what stops a repeat.
            ("api_requests", "true", "created_at"),
            ("inbox", "(letter IS NULL OR attended)", "received_at"),
            ("outbox", "state = 'sent'", "ended_at"),
            // A run that is still listed takes its delivery's status from them.
            (
                "outbox",
                "state = 'parked' AND id NOT IN (SELECT value FROM job_runs, json_each(parcels))",
                "ended_at",
            ),
            ("talk", "true", "at"),
            ("loose_parts", "true", "at"),
        ] {
            let sql = format!(
                "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {ended} AND {time} < ? LIMIT {BATCH})"
            );
            while self.database.write(Commit::Unsynced, |db| db.run(&sql, [now() - RECEIPTS_LAST]))? == BATCH
            {
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Home;

    #[test]
    fn an_old_parked_parcel_stays_only_for_a_listed_run() {
        let home = tempfile::TempDir::new().unwrap();
        let store = Store::new(&Home::at(home.path()));
        let rows = "
            INSERT INTO outbox (platform, chat, scope, state, created_at, ended_at) VALUES
                ('', '', '', 'parked', 0, 0), ('', '', '', 'parked', 0, 0),
                ('', '', '', 'parked', 0, unixepoch() * 1000), ('', '', '', 'waiting', 0, NULL);
            INSERT INTO jobs (id, scope, creator, plan, state, zone, runs_begun, created_at, state_since)
                VALUES ('a', '', '', '', '', '', 1, 0, 0);
            INSERT INTO job_runs (job_id, slot, slots, status, parcels, started_at) VALUES ('a', 0, 1, 'ok', '[2]', 0)";
        for sql in rows.split(';') {
            store.database.write(Commit::Unsynced, |db| db.run(sql, [])).unwrap();
        }
        store.forget_old_receipts().unwrap();
        let kept = store.database.read(|db| db.all("SELECT id FROM outbox", [], |row| row.get::<_, i64>(0)));
        assert_eq!(kept.unwrap(), [2, 3, 4]);
    }

    #[test]
    fn an_old_run_is_forgotten_unless_someone_may_want_it() {
        let home = tempfile::TempDir::new().unwrap();
        let store = Store::new(&Home::at(home.path()));
        let rows = r#"
            WITH RECURSIVE many (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM many WHERE n < 50)
            INSERT INTO sessions (id, scope, key, source, started_at, active_at)
                SELECT value, '', '', 'cron', 0, 0
                FROM json_each('["chat", "helper", "imported", "listed", "named", "open", "recent", "resumed", "spoken"]')
                UNION ALL SELECT n, '', '', iif(n % 2, 'cron', 'heartbeat'), 0, 0 FROM many;
            INSERT INTO turns (session_id, lane, speaker, envelope, attended, state, process, started_at)
                SELECT id, id, '', '{"errand": {}}', 0, iif(id = 'open', 'paused', 'ended'), '', 0
                FROM sessions WHERE id != 'imported'
                UNION ALL VALUES ('spoken', '', '', '{}', 0, 'ended', '', 0);
            UPDATE sessions SET source = 'telegram' WHERE id = 'chat';
            UPDATE sessions SET source = 'subagent', parent_id = '1' WHERE id = 'helper';
            UPDATE sessions SET named = 1 WHERE id = 'named';
            UPDATE sessions SET active_at = unixepoch('now', '-29 days') * 1000 WHERE id = 'recent';
            INSERT INTO routes VALUES ('', '', 'resumed');
            INSERT INTO jobs (id, scope, creator, plan, state, zone, runs_begun, created_at, state_since)
                VALUES ('a', '', '', '', '', '', 1, 0, 0);
            INSERT INTO job_runs (job_id, slot, slots, status, session_id, started_at)
                VALUES ('a', 0, 1, 'ok', 'listed', 0), ('a', 0, 1, 'missed', NULL, 0)"#;
        store.database.write(Commit::Unsynced, |db| Ok(db.execute_batch(rows)?)).unwrap();
        store.forget_old_runs().unwrap();
        let sql = "SELECT id FROM sessions ORDER BY id";
        let kept: Vec<String> = store.database.read(|db| db.all(sql, [], |row| row.get(0))).unwrap();
        assert_eq!(kept, ["chat", "imported", "listed", "named", "open", "recent", "resumed", "spoken"]);
    }
}
