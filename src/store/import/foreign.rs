//! Another program's SQLite file, read from a copy: even a reader would make side files beside the original.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Params};
use serde_json::Value;

use crate::store::columns::as_json;

const ATTEMPTS: usize = 5;
/// Its salt changes whenever the log starts over.
const LOG_HEADER: u64 = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ForeignError {
    #[error("cannot be copied: {0}")]
    Copy(#[from] io::Error),
    #[error("{0}")]
    Read(#[from] rusqlite::Error),
}

/// Rows are read one by one, so that a damaged one costs no other, and as JSON objects, so that a column
/// which an older version lacks reads as null.
pub(crate) struct ForeignDatabase(Connection);

/// Copies a database that may be in use, with the rows that are only in its log.
pub(crate) fn copy_database(original: &Path, copy: &Path) -> io::Result<()> {
    let original = &original.canonicalize()?;
    let beside = |file: &Path, suffix: &str| {
        let mut name = file.as_os_str().to_owned();
        name.push(suffix);
        PathBuf::from(name)
    };
    let open = |suffix: &str| match fs::metadata(beside(original, suffix)) {
        Err(error) if error.kind() == ErrorKind::NotFound && !suffix.is_empty() => Ok(None),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => File::open(beside(original, suffix)).map(Some),
    };
    // While one log lasts, it holds every page that a checkpoint writes under our hands.
    let era = || -> io::Result<_> {
        let mut header = Vec::new();
        open("-wal")?.map(|log| log.take(LOG_HEADER).read_to_end(&mut header)).transpose()?;
        let written = original.metadata()?.modified()?;
        Ok((header.is_empty().then_some(written), header))
    };
    for _ in 0..ATTEMPTS {
        let before = era()?;
        for suffix in ["", "-wal", "-journal"] {
            let mut to = File::create(beside(copy, suffix))?;
            open(suffix)?.map(|mut from| io::copy(&mut from, &mut to)).transpose()?;
        }
        if era()? == before {
            return Ok(());
        }
    }
    Err(io::Error::other("it keeps changing; stop the program that writes to it"))
}

impl ForeignDatabase {
    pub(crate) fn open(original: &Path, copy: &Path) -> Result<Self, ForeignError> {
        copy_database(original, copy)?;
        let connection = Connection::open(copy)?;
        connection.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA query_only = ON")?;
        Ok(Self(connection))
    }

    /// The oldest first. A table that does not exist has none.
    pub(crate) fn rows(&self, table: &'static str) -> Result<Vec<i64>, ForeignError> {
        match self.0.table_exists(None, table)? {
            true => self.numbers(&format!("SELECT rowid FROM {table}"), []),
            false => Ok(Vec::new()),
        }
    }

    pub(crate) fn messages_of(&self, session: &str) -> Result<Vec<i64>, ForeignError> {
        self.numbers("SELECT rowid FROM messages WHERE session_id = ?", [session])
    }

    pub(crate) fn row(&self, table: &'static str, number: i64) -> Result<Value, ForeignError> {
        let mut statement = self.0.prepare_cached(&format!("SELECT * FROM {table} WHERE rowid = ?"))?;
        Ok(statement.query_row([number], |row| as_json(row, |blob| String::from_utf8_lossy(blob).into()))?)
    }

    /// Sorted here, so that SQLite can answer from an index and need not touch the rows.
    fn numbers(&self, sql: &str, values: impl Params) -> Result<Vec<i64>, ForeignError> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut numbers = statement.query_map(values, |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
        numbers.sort_unstable();
        Ok(numbers)
    }
}
