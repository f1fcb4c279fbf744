//! `MEMORY.md` and `USER.md` on disk: entries between lines that hold only `§`.
//!
//! Nothing is cached. A writer locks the folder and reads the file again, so other writers' work survives.

use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::config::{self, ConfigError, Home};
use crate::domain::Scope;
use crate::sandbox;

pub(super) const DELIMITER: &str = "\n§\n";
const FOLDER: &str = "memories";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Target {
    /// The agent's own notes.
    Memory,
    /// Who the user is.
    User,
}

impl Target {
    pub(crate) const ALL: [Self; 2] = [Self::User, Self::Memory];

    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Memory => "MEMORY.md",
            Self::User => "USER.md",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("{0}")]
    Unreadable(#[from] ConfigError),
    #[error("cannot change {path}: {source}")]
    Unwritable { path: PathBuf, source: io::Error },
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> FileError {
    move |source| FileError::Unwritable { path: path.to_owned(), source }
}

/// Outside every grant. It may not exist yet.
pub(crate) fn folder(home: &Home, scope: &Scope) -> PathBuf {
    if *scope == Scope::owner() { home.join(FOLDER) } else { sandbox::scope_folder(home, scope).join(FOLDER) }
}

/// As they are on disk, unscanned.
pub(crate) fn entries(home: &Home, scope: &Scope, target: Target) -> Result<Vec<String>, FileError> {
    Ok(parse(&config::read_text(&folder(home, scope).join(target.file_name()))?))
}

/// The entries of a file's text, each once.
pub(crate) fn parse(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let entries = lines.split(|line| line.trim() == "§").map(|lines| lines.join("\n").trim().to_owned());
    let mut seen = HashSet::new();
    entries.filter(|entry| !entry.is_empty() && seen.insert(entry.clone())).collect()
}

/// Appends the entries that the file lacks, past its limit if need be. Returns how many those were.
fn adopt(home: &Home, scope: &Scope, target: Target, new: &[String]) -> Result<usize, FileError> {
    if new.is_empty() {
        return Ok(0);
    }
    edit(home, scope, target, |entries| {
        let before = entries.len();
        *entries = parse(&[entries.as_slice(), new].concat().join(DELIMITER));
        Ok(entries.len() - before)
    })
}

/// Copies the entries of `from` to `into`. Safe to repeat; `from` stays until it is erased.
pub(crate) fn merge(home: &Home, from: &Scope, into: &Scope) -> Result<usize, FileError> {
    Target::ALL.into_iter().map(|target| adopt(home, into, target, &entries(home, from, target)?)).sum()
}

pub(crate) fn erase(home: &Home, scope: &Scope) -> Result<(), FileError> {
    let folder = folder(home, scope);
    let erased = config::lock_folder(&folder).and_then(|_lock| std::fs::remove_dir_all(&folder));
    erased.or_else(
        |error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(unwritable(&folder)(error)) },
    )
}

/// Writes the file only if `change` succeeds and alters the entries.
pub(super) fn edit<T, E: From<FileError>>(
    home: &Home,
    scope: &Scope,
    target: Target,
    change: impl FnOnce(&mut Vec<String>) -> Result<T, E>,
) -> Result<T, E> {
    let folder = folder(home, scope);
    let _lock = lock(&folder).map_err(unwritable(&folder))?;
    let before = entries(home, scope, target)?;
    let mut after = before.clone();
    let outcome = change(&mut after)?;
    if after != before {
        let path = folder.join(target.file_name());
        config::write_atomically(&path, after.join(DELIMITER)).map_err(unwritable(&path))?;
    }
    Ok(outcome)
}

fn lock(folder: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    config::lock_folder(folder)
}
