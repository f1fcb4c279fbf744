//! All that the store holds of one person: finding it, reading it out and erasing it.

use std::path::PathBuf;

use rusqlite::{Connection, Row};
use serde_json::{Value, json};

use super::ledger::{Holds, TABLES, THEIR_JOBS, THEIR_LETTERS, THEIR_PARCELS};
use crate::domain::{ExitReason, Handle, Scope, SessionId, TurnId};
use crate::store::columns::{Columns, Sql, as_json};
use crate::store::database::{FILE, LOCK_WAIT};
use crate::store::{Commit, JobId, Session, Store, StoreError, import, journal, sessions};

const LISTS: &str = "WITH their_accounts AS (SELECT value FROM json_each(?1, '$.accounts')),
                          their_scopes AS (SELECT value FROM json_each(?1, '$.scopes')),
                          their_chats AS (SELECT value FROM json_each(?1, '$.chats')),
                          their_sessions AS (SELECT value FROM json_each(?1, '$.sessions'))";
const PRIVATE_CHATS: &str = "
    SELECT platform || ':' || chat FROM chats WHERE scope IN their_scopes OR account IN their_accounts
    UNION SELECT platform || ':' || chat FROM pairings
          WHERE platform || ':' || user_id IN their_accounts AND chat IS NOT NULL";
/// Owners share a scope, so there a conversation is theirs only if it is in their chat or they took part,
/// and nobody else did. Outside their chat, an imported request with no speaker is someone else's.
const SESSIONS: &str = "
    SELECT id FROM sessions WHERE scope IN their_scopes
    UNION SELECT id FROM sessions WHERE scope = 'owner'
        AND (EXISTS (SELECT 1 FROM turns WHERE session_id = sessions.id AND speaker IN their_accounts)
                 AND NOT EXISTS (SELECT 1 FROM messages WHERE session_id = sessions.id AND turn_id IS NULL
                                     AND typed IS NOT NULL AND speaker IS NULL)
             OR source = 'subagent'
                 AND EXISTS (SELECT 1 FROM messages WHERE session_id = sessions.id AND speaker IN their_accounts)
             OR EXISTS (SELECT 1 FROM their_chats
                        WHERE instr(replace(sessions.key, ':dm:', ':') || ':', 'agent:main:' || value || ':') = 1))
        AND NOT EXISTS (SELECT 1 FROM messages WHERE session_id = sessions.id
                            AND speaker IS NOT NULL AND speaker NOT IN their_accounts)";
const OPEN_TURNS: &str = "state != 'ended' AND (speaker IN their_accounts OR session_id IN their_sessions)";

/// What is one person's, as it stood when it was looked up.
pub(crate) struct Belongings {
    pub(crate) sessions: Vec<SessionId>,
    pub(crate) jobs: Vec<JobId>,
    /// The copies of files that wait to be sent to them, and the images in their conversations.
    pub(crate) files: Vec<PathBuf>,
    /// Their messages in conversations that others share.
    pub(crate) shared_messages: u32,
    /// As JSON, for `LISTS`.
    lists: String,
}

impl Belongings {
    fn find(store: &Store, db: &Connection, accounts: &[Handle]) -> Result<Self, StoreError> {
        let scopes: Vec<Scope> = accounts.iter().map(Handle::scope).collect();
        let mut lists = json!({"accounts": accounts, "scopes": scopes});
        let texts = |lists: &Value, sql: &str| -> Result<Vec<String>, StoreError> {
            db.all(&format!("{LISTS} {sql}"), [lists.to_string()], |row| row.get(0))
        };
        lists["chats"] = json!(texts(&lists, PRIVATE_CHATS)?);
        let sessions = texts(&lists, SESSIONS)?;
        lists["sessions"] = json!(sessions);
        let files = format!(
            "SELECT file.value ->> 'path' FROM (SELECT parcel FROM outbox WHERE {THEIR_PARCELS}), json_each(parcel, '$.files') AS file
             UNION SELECT image.value ->> 'path' FROM messages, json_each(images) AS image
                   WHERE images IS NOT NULL AND session_id IN their_sessions"
        );
        let jobs = texts(&lists, &format!("SELECT id FROM jobs WHERE {THEIR_JOBS}"))?;
        Ok(Self {
            sessions: sessions.iter().map(SessionId::new).collect(),
            jobs: jobs.iter().map(JobId::new).collect(),
            files: texts(&lists, &files)?.iter().map(|file| store.locate(file.as_ref())).collect(),
            shared_messages: db
                .count(&format!("{LISTS} SELECT count(*) {SHARED_MESSAGES}"), [lists.to_string()])?,
            lists: lists.to_string(),
        })
    }

    fn run(&self, db: &Connection, sql: &str) -> Result<(), StoreError> {
        db.run(&format!("{LISTS} {sql}"), [&self.lists]).map(drop)
    }
}

const SHARED_MESSAGES: &str =
    "FROM messages WHERE speaker IN their_accounts AND session_id NOT IN their_sessions";

impl Store {
    pub(crate) fn belongings(&self, accounts: &[Handle]) -> Result<Belongings, StoreError> {
        self.database.read(|db| Belongings::find(self, db, accounts))
    }

    /// For whoever runs the machine, since it asks for no scope.
    pub(crate) fn session_by_id(&self, id: &SessionId) -> Result<Session, StoreError> {
        self.database.read(|db| sessions::by_id(db, id))
    }

    /// Their rows, under the name of each table that has any. Conversations are left to [`Self::transcript`].
    pub(crate) fn records(&self, theirs: &Belongings) -> Result<Vec<(&'static str, Vec<Value>)>, StoreError> {
        let listed = TABLES.iter().filter_map(|(table, holds)| match holds {
            Holds::Rows(condition) | Holds::Traces(condition, _) => {
                Some((*table, format!("SELECT * FROM {table} WHERE {condition}")))
            }
            Holds::PartsOf("jobs") => Some((
                *table,
                format!("SELECT * FROM {table} WHERE job_id IN (SELECT id FROM jobs WHERE {THEIR_JOBS})"),
            )),
            Holds::Nothing | Holds::PartsOf(_) | Holds::Bookkeeping(_) => None,
        });
        // Only as typed: what the model was shown has other people's talk in it.
        let shared =
            ("shared_messages", format!("SELECT session_id, speaker, typed, created_at {SHARED_MESSAGES}"));
        let mut records = Vec::new();
        for (name, sql) in listed.chain([shared]) {
            let rows = self.database.read(|db| {
                db.all(&format!("{LISTS} {sql}"), [&theirs.lists], |row| {
                    as_json(row, |blob| hex::encode(blob))
                })
            })?;
            records.extend((!rows.is_empty()).then_some((name, rows)));
        }
        Ok(records)
    }

    /// Pauses their jobs, drops their waiting letters and asks their turns to stop. Whether a turn or
    /// a command of theirs still runs.
    pub(crate) fn stop_person(&self, accounts: &[Handle]) -> Result<bool, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let theirs = Belongings::find(self, db, accounts)?;
            for sql in [
                format!("UPDATE jobs SET state = 'paused', next_run_at = NULL, revision = revision + 1 WHERE state = 'scheduled' AND ({THEIR_JOBS})"),
                format!("UPDATE inbox SET state = 'set_aside', letter = NULL, due_at = NULL WHERE letter IS NOT NULL AND state = 'waiting' AND ({THEIR_LETTERS})"),
                format!("UPDATE turns SET must_stop = 1 WHERE {OPEN_TURNS}"),
            ] {
                theirs.run(db, &sql)?;
            }
            let sql = format!("{LISTS} SELECT process FROM turns WHERE state = 'running' AND {OPEN_TURNS}");
            let processes: Vec<String> = db.all(&sql, [&theirs.lists], |row| row.get(0))?;
            let commands = format!("{LISTS} SELECT count(*) FROM inbox INDEXED BY open_letters WHERE letter IS NOT NULL AND turn_id IS NULL AND ({THEIR_LETTERS})");
            Ok(db.count(&commands, [&theirs.lists])? > 0 || processes.iter().any(|process| self.presence.lives(process)))
        })
    }

    /// One transaction, after which a turn of theirs can write nothing more. Their links stay. Returns what went.
    pub(crate) fn erase_person(&self, accounts: &[Handle]) -> Result<Belongings, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let theirs = Belongings::find(self, db, accounts)?;
            let open = format!("{LISTS} SELECT id, session_id FROM turns WHERE {OPEN_TURNS}");
            let read = |row: &Row| Ok((TurnId(row.get("id")?), SessionId::new(row.text("session_id")?)));
            for (turn, session) in db.all(&open, [&theirs.lists], read)? {
                journal::close_turn(db, turn, &session, ExitReason::Abandoned, None)?;
            }
            for (table, holds) in TABLES.iter().filter(|(table, _)| *table != "links") {
                match holds {
                    Holds::Rows(condition) | Holds::Bookkeeping(condition) => {
                        theirs.run(db, &format!("DELETE FROM {table} WHERE {condition}"))?;
                    }
                    Holds::Traces(condition, blanks) => {
                        theirs.run(db, &format!("UPDATE {table} SET {blanks} WHERE {condition}"))?;
                    }
                    Holds::Nothing | Holds::PartsOf(_) => {}
                }
            }
            import::keep_out(db, accounts)?;
            Ok(theirs)
        })
    }

    /// The last step, so that until then any one account leads to the rest.
    pub(crate) fn erase_links(&self, accounts: &[Handle]) -> Result<(), StoreError> {
        let sql = "DELETE FROM links WHERE handle IN (SELECT value FROM json_each(?))";
        self.database.write(Commit::Synced, |db| db.run(sql, [json!(accounts).to_string()]).map(drop))
    }

    /// Rewrites the file, so that nothing deleted is left in a search index, a free page or the WAL.
    /// Writers wait meanwhile.
    pub(crate) fn scrub(&self) -> Result<(), StoreError> {
        self.open()?;
        // Unlike the others, this connection keeps its temporary copy on disk.
        let db = Connection::open(self.database.home.join(FILE))?;
        db.busy_timeout(LOCK_WAIT)?;
        let indexes = "SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE '%USING fts5(%'
                           OR type = 'table' AND sql LIKE '%USING fts5 (%'";
        for index in db.all(indexes, [], |row| row.get::<_, String>(0))? {
            db.run(&format!("INSERT INTO {index} ({index}) VALUES ('optimize')"), [])?;
        }
        db.execute_batch("VACUUM")?;
        match db.value("PRAGMA wal_checkpoint(TRUNCATE)", [])? {
            Some(true) => Err(StoreError::Locked),
            _ => Ok(()),
        }
    }
}
