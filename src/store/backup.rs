//! Whole copies of the database, and checks of the file as it lies on the disk.
//!
//! Nothing here creates or migrates a home's database.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::columns::Sql;
use super::database::{FILE, LOCK_WAIT, format_of};
use super::{Store, StoreError};
use crate::config::Home;

impl Store {
    /// The database's name in a home. Its side files start with this too.
    pub(crate) const FILE: &str = FILE;
    /// The folder of a home for what was saved before an upgrade or a restore.
    pub(crate) const BACKUPS: &str = "backups";

    /// Copies the database as it stands at one moment. Writers go on meanwhile.
    pub(crate) fn snapshot(home: &Home, to: &Path) -> Result<(), StoreError> {
        copy(&existing(&home.join(FILE))?, to)
    }

    /// Reads all of the database in `folder`, and checks that this version can use it.
    pub(crate) fn verify(folder: &Path) -> Result<(), StoreError> {
        let db = existing(&folder.join(FILE))?;
        format_of(&db)?;
        match db.value::<String>("PRAGMA integrity_check(1)", [])?.filter(|verdict| verdict != "ok") {
            Some(damage) => Err(StoreError::Damaged(crate::domain::text::one_line(&damage, 200))),
            None => Ok(()),
        }
    }

    /// Fails if any process has the database open, since its log must not be moved then.
    pub(crate) fn require_closed(home: &Home) -> Result<(), StoreError> {
        let claim = existing(&home.join(FILE)).and_then(|db| {
            db.busy_timeout(LOCK_WAIT / 10)?;
            Ok(db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?)
        });
        // One that is missing or damaged may go.
        if claim == Err(StoreError::Locked) { claim } else { Ok(()) }
    }
}

/// Saves a database whose `format` is about to change.
pub(super) fn before_migration(db: &Connection, home: &Path, format: u32) -> Result<(), StoreError> {
    let folder = home.join(Store::BACKUPS);
    let unusable = |error: std::io::Error| StoreError::unusable(&folder, error);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(unusable)?;
    let draft =
        tempfile::NamedTempFile::with_prefix_in(".petasos-", &folder).map_err(unusable)?.into_temp_path();
    copy(db, &draft)?;
    let saved = folder.join(format!("petasos-format-{format}.db"));
    draft.persist(&saved).map_err(|failure| unusable(failure.error))?;
    File::open(&folder).and_then(|folder| folder.sync_all()).map_err(unusable)?;
    tracing::info!("the database is being upgraded; a copy of it as it was is in {}", saved.display());
    Ok(())
}

pub(super) fn existing(path: &Path) -> Result<Connection, StoreError> {
    let db = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
        .map_err(|error| StoreError::unusable(path, error))?;
    db.busy_timeout(LOCK_WAIT)?;
    Ok(db)
}

fn copy(from: &Connection, to: &Path) -> Result<(), StoreError> {
    let mut copy = Connection::open(to).map_err(|error| StoreError::unusable(to, error))?;
    // In one step: between steps, each commit of another process would start it over.
    let result = Backup::new(from, &mut copy)?.step(-1)?;
    if result == StepResult::Done { Ok(()) } else { Err(StoreError::Locked) }
}
