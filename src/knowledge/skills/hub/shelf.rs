//! The home's `skills/`: a skill comes, changes and goes by one rename, with its record inside it.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::error::{HubError, at};
use super::package::{self, Digests, Package, RECORD_FILE};
use super::source::Source;
use crate::config::{DRAFT_PREFIX, write_atomically};

const ARCHIVE: &str = ".archive";
/// Far beyond the time limit, so such a draft was left by a crash.
const ABANDONED: Duration = Duration::from_secs(3600);
const MOST_NAMED: usize = 8;
/// Room for the most files of a package, each with the longest path.
const LARGEST_RECORD: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) source: Source,
    /// A commit, or a digest of the files.
    pub(super) revision: String,
    pub(super) installed_at: DateTime<Utc>,
    pub(super) files: Digests,
}

impl Record {
    pub(super) fn of(folder: &Path) -> Result<Option<Self>, HubError> {
        let path = folder.join(RECORD_FILE);
        let damaged = |cause: &dyn Display| {
            HubError::Unclear(format!(
                "{} is damaged ({cause}); install it again with --overwrite",
                path.display()
            ))
        };
        if !path.exists() {
            return Ok(None);
        }
        let file = package::open_plain(&path).map_err(|error| damaged(&error))?;
        let text = io::read_to_string(file.take(LARGEST_RECORD)).map_err(|error| damaged(&error))?;
        if text.is_empty() { Ok(None) } else { serde_json::from_str(&text).map_err(|error| damaged(&error)) }
    }

    pub(super) fn edits(&self, folder: &Path) -> Result<Changes, HubError> {
        Ok(Changes::between(&self.files, &package::digests_in(folder)?))
    }
}

/// Each path that differs, and how.
#[derive(Debug, Default)]
pub(crate) struct Changes(Vec<(String, &'static str)>);

impl Changes {
    pub(super) fn between(old: &Digests, new: &Digests) -> Self {
        let differing = new.iter().filter(|(path, digest)| old.get(*path) != Some(digest));
        let differing =
            differing.map(|(path, _)| (path, if old.contains_key(path) { "changed" } else { "added" }));
        let gone = old.keys().filter(|path| !new.contains_key(*path)).map(|path| (path, "removed"));
        Self(differing.chain(gone).map(|(path, how)| (path.clone(), how)).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(path, _)| path)
    }
}

impl Display for Changes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let named =
            self.0.iter().take(MOST_NAMED).map(|(path, how)| format!("{} {how}", path.escape_debug()));
        let more = (self.0.len() > MOST_NAMED).then(|| format!("and {} more", self.0.len() - MOST_NAMED));
        write!(out, "{}", named.chain(more).collect::<Vec<_>>().join(", "))
    }
}

/// A hidden folder that goes when it is dropped.
pub(super) fn draft_in(parent: &Path) -> Result<TempDir, HubError> {
    fs::create_dir_all(parent).map_err(at(parent))?;
    let prefix = format!("{DRAFT_PREFIX}skill-");
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(&prefix) && age() > Some(ABANDONED) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    tempfile::Builder::new().prefix(&prefix).tempdir_in(parent).map_err(at(parent))
}

/// A whole skill that nobody sees yet.
pub(super) struct Draft {
    _holder: TempDir,
    folder: PathBuf,
}

impl Draft {
    pub(super) fn write(shelf: &Path, package: &Package, record: &Record) -> Result<Self, HubError> {
        let holder = draft_in(shelf)?;
        let folder = holder.path().join("skill");
        package.write_to(&folder)?;
        let json = serde_json::to_vec_pretty(record).map_err(std::io::Error::from);
        json.and_then(|json| write_atomically(folder.join(RECORD_FILE), json)).map_err(at(&folder))?;
        Ok(Self { _holder: holder, folder })
    }

    /// With `keep`, returns where the old folder went.
    pub(super) fn put(self, shelf: &Path, place: &Path, keep: bool) -> Result<Option<PathBuf>, HubError> {
        let parent = place.parent().unwrap_or(shelf);
        fs::create_dir_all(parent).map_err(at(parent))?;
        // What must be kept is never inside a draft, which a failure would delete.
        let exchanged = !keep && renameat_with(CWD, &self.folder, CWD, place, RenameFlags::EXCHANGE).is_ok();
        let old =
            (!exchanged && place.symlink_metadata().is_ok()).then(|| set_aside(shelf, place)).transpose()?;
        if !exchanged && let Err(error) = fs::rename(&self.folder, place) {
            if let Some(old) = old {
                fs::rename(old, place).ok();
            }
            return Err(at(place)(error));
        }
        File::open(parent).and_then(|parent| parent.sync_all()).map_err(at(parent))?;
        Ok(old)
    }
}

pub(crate) fn set_aside(shelf: &Path, folder: &Path) -> Result<PathBuf, HubError> {
    let archive = shelf.join(ARCHIVE);
    if archive.is_symlink() {
        return Err(HubError::Refused(format!("{} is a link; make it a folder", archive.display())));
    }
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let kept = archive.join(format!("{name}-{}", Utc::now().format("%Y%m%d-%H%M%S%.6f")));
    fs::create_dir_all(&archive).and_then(|()| fs::rename(folder, &kept)).map_err(at(folder))?;
    Ok(kept)
}

pub(super) fn delete(shelf: &Path, folder: &Path) -> Result<(), HubError> {
    let bin = draft_in(shelf)?;
    fs::rename(folder, bin.path().join("skill")).map_err(at(folder))
}
