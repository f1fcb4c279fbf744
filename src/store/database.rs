//! The connections: one writer that commits whatever is waiting as a group, and a few readers.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};
use tokio::sync::watch;

use super::StoreError;
use super::columns::Sql;
use crate::config::Home;

/// Never edit one that has been released.
pub(super) const MIGRATIONS: &[M<'static>] = &[
    M::up(include_str!("migrations/01_core.sql")),
    M::up(include_str!("migrations/02_questions.sql")),
    M::up(include_str!("migrations/03_chats.sql")),
    M::up(include_str!("migrations/04_media.sql")),
    M::up(include_str!("migrations/05_jobs.sql")),
    M::up(include_str!("migrations/06_webhooks.sql")),
    M::up(include_str!("migrations/07_parked.sql")),
    M::up(include_str!("migrations/08_compression.sql")),
    M::up(include_str!("migrations/09_spend.sql")),
    M::up(include_str!("migrations/10_search.sql")),
    M::up(include_str!("migrations/11_facts.sql")),
    M::up(include_str!("migrations/12_import.sql")),
    M::up(include_str!("migrations/13_people.sql")),
    M::up(include_str!("migrations/14_threaded_chats.sql")),
    M::up(include_str!("migrations/15_listing.sql")),
    M::up(include_str!("migrations/16_api_requests.sql")),
    M::up(include_str!("migrations/17_attendants.sql")),
    M::up(include_str!("migrations/18_voice.sql")),
    M::up(include_str!("migrations/19_growth.sql")),
    M::up(include_str!("migrations/20_paired_chats.sql")),
];

pub(super) const FILE: &str = "petasos.db";
const READERS: usize = 3;
const LARGEST_GROUP: usize = 64;
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(10);

/// What a write must survive once it has returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    /// A power loss. For whatever is about to be acknowledged or acted on.
    Synced,
    /// A killed process; it reaches the disk with the next synced commit. For writes that can be
    /// made again with no harm.
    Unsynced,
}

type Verdict = Arc<OnceLock<Result<(), StoreError>>>;

pub(super) struct Database {
    pub(super) home: Home,
    pub(super) full: watch::Sender<bool>,
    opening: Mutex<()>,
    writer: OnceLock<Mutex<Writer>>,
    /// Threads on their way to `writer`. The last to arrive commits for all.
    queued: AtomicUsize,
    readers: [Mutex<Option<Connection>>; READERS],
}

pub(super) struct Writer {
    connection: Connection,
    mode: Commit,
    /// The open transaction's outcome, and how many writes it holds.
    group: Option<(Verdict, usize)>,
}

impl Database {
    pub(super) fn new(home: Home) -> Self {
        Self {
            home,
            full: watch::Sender::new(false),
            opening: Mutex::new(()),
            writer: OnceLock::new(),
            queued: AtomicUsize::new(0),
            readers: Default::default(),
        }
    }

    /// An opening that fails is tried again at the next call.
    pub(super) fn writer(&self) -> Result<&Mutex<Writer>, StoreError> {
        if let Some(writer) = self.writer.get() {
            return Ok(writer);
        }
        let _alone = self.opening.lock();
        if let Some(writer) = self.writer.get() {
            return Ok(writer);
        }
        self.home.create().map_err(|error| StoreError::Failed(error.to_string()))?;
        let writer = Writer::open(&self.path()).inspect_err(|error| self.note(error))?;
        Ok(self.writer.get_or_init(|| Mutex::new(writer)))
    }

    /// For a disk too full to open the store: reads the main file alone, which may be out of date.
    pub(super) fn glance<T>(
        &self,
        operation: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        // Closing this connection would drop the locks of an open one.
        let _alone = self.opening.lock();
        let file = url::Url::from_file_path(self.path()).ok().filter(|_| self.writer.get().is_none());
        let uri = format!("{}?immutable=1", file.ok_or(StoreError::Locked)?);
        operation(&Connection::open_with_flags(
            uri,
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
        )?)
    }

    fn note(&self, error: &StoreError) {
        if *error == StoreError::DiskFull {
            self.full.send_replace(true);
        }
    }

    fn path(&self) -> PathBuf {
        self.home.join(FILE)
    }

    /// Applies all of `operation` or none of it.
    pub(super) fn write<T>(
        &self,
        commit: Commit,
        operation: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let writer = self.writer()?;
        self.queued.fetch_add(1, Ordering::SeqCst);
        let mut writer = writer.lock();
        let alone = self.queued.fetch_sub(1, Ordering::SeqCst) == 1;
        // The mode cannot change inside a transaction, so one that others may join is synced.
        let verdict = writer
            .join_group(if alone { commit } else { Commit::Synced })
            .inspect_err(|error| self.note(error))?;

        // Those who wait for this group must get their verdict even if the operation panics.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            writer.connection.run("SAVEPOINT operation", [])?;
            operation(&writer.connection)
        }));
        let kept = writer.end_operation(matches!(outcome, Ok(Ok(_))));
        let full = writer.group.as_ref().is_some_and(|(_, size)| *size >= LARGEST_GROUP);
        if kept.is_err() || full || writer.mode == Commit::Unsynced || self.queued.load(Ordering::SeqCst) == 0
        {
            writer.end_group(kept);
        }
        drop(writer);

        let outcome = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        outcome.and_then(|value| verdict.wait().clone().map(|()| value)).inspect_err(|error| self.note(error))
    }

    /// Each statement sees the latest commit.
    pub(super) fn read<T>(
        &self,
        operation: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut slot = self
            .readers
            .iter()
            .find_map(Mutex::try_lock)
            .unwrap_or_else(|| self.readers[rand::random_range(0..READERS)].lock());
        let connection = match slot.take() {
            Some(connection) => connection,
            None => self.writer().and_then(|_| connect(&self.path()))?,
        };
        operation(slot.insert(connection))
    }
}

impl Writer {
    fn open(path: &Path) -> Result<Self, StoreError> {
        // SQLite gives its side files the mode of this one. An existing file is left alone, because
        // closing any descriptor of it would drop this process's locks.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() == ErrorKind::StorageFull => return Err(StoreError::DiskFull),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(StoreError::unusable(path, error));
            }
            _ => {}
        }
        let mut connection = connect(path)?;
        migrate(&mut connection, path)?;
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
             PRAGMA journal_size_limit = 8388608",
        )?;
        Ok(Self { connection, mode: Commit::Synced, group: None })
    }

    fn join_group(&mut self, commit: Commit) -> Result<Verdict, StoreError> {
        if self.group.is_none() {
            if self.mode != commit {
                self.connection.execute_batch(match commit {
                    Commit::Synced => "PRAGMA synchronous = FULL",
                    Commit::Unsynced => "PRAGMA synchronous = NORMAL",
                })?;
                self.mode = commit;
            }
            self.connection.run("BEGIN IMMEDIATE", [])?;
        }
        let (verdict, size) = self.group.get_or_insert_default();
        *size += 1;
        Ok(verdict.clone())
    }

    /// Fails if SQLite has rolled the whole group back, as it may on a full disk.
    fn end_operation(&self, keep: bool) -> Result<(), StoreError> {
        if !keep {
            self.connection.run("ROLLBACK TO operation", [])?;
        }
        self.connection.run("RELEASE operation", []).map(drop)
    }

    fn end_group(&mut self, intact: Result<(), StoreError>) {
        let outcome = intact.and_then(|()| self.connection.run("COMMIT", []).map(drop));
        if !self.connection.is_autocommit()
            && let Err(error) = self.connection.run("ROLLBACK", [])
        {
            tracing::error!("could not roll back: {error}");
        }
        if let Some((verdict, _)) = self.group.take() {
            verdict.get_or_init(|| outcome);
        }
    }
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    let connection = Connection::open(path).map_err(|error| StoreError::unusable(path, error))?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement on a table with a partial index is compiled anew for each set of arguments.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // The kernel caches the file already.
    connection.execute_batch("PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

/// How many migrations the file has had. A newer one is refused.
pub(super) fn format_of(connection: &Connection) -> Result<u32, StoreError> {
    let known = MIGRATIONS.len() as u32;
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found > known {
        return Err(StoreError::Newer { found, known });
    }
    Ok(found)
}

fn migrate(connection: &mut Connection, path: &Path) -> Result<(), StoreError> {
    let known = MIGRATIONS.len() as u32;
    if format_of(connection)? == known {
        return Ok(());
    }
    // Two processes may meet a new home at once, and the switch to WAL does not wait its turn.
    let folder = path.parent().unwrap_or(path);
    let _one_at_a_time = std::fs::File::open(folder)
        .and_then(|folder| folder.lock().map(|()| folder))
        .map_err(|error| StoreError::unusable(folder, error))?;
    let found = format_of(connection)?;
    if (1..known).contains(&found) {
        super::backup::before_migration(connection, folder, found)?;
    }
    // A turn changes a few bytes in each of some 30 pages, and each is written whole. Only a new file takes this.
    connection.pragma_update(None, "page_size", 2048)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    Migrations::from_slice(MIGRATIONS).to_latest(connection).map_err(|error| match error {
        rusqlite_migration::Error::RusqliteError { err, .. } => err.into(),
        other => StoreError::Failed(other.to_string()),
    })
}
