//! Copies of the files that wait in the outbox. They lie outside every grant, so what was checked is
//! what gets sent.

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use petasos_adapter::OutgoingFile;
use tempfile::TempDir;

use super::megabytes;
use crate::config::Home;
use crate::store::Store;

const CAPACITY: u64 = 4_000_000_000;

#[derive(Clone)]
pub(crate) struct Spool {
    pub(super) folder: PathBuf,
}

impl Spool {
    pub(crate) fn new(home: &Home) -> Self {
        Self { folder: home.join(Store::SPOOL) }
    }

    pub(super) fn copy(&self, source: File, limit: u64) -> Result<PathBuf, String> {
        let size = source.metadata().map_err(|error| error.to_string())?.len();
        match size {
            _ if limit == 0 => Err("this platform takes no files from a bot".to_owned()),
            0 => Err("it is empty".to_owned()),
            _ if size > limit => Err(format!(
                "it has {}, and this platform lets a bot send {}",
                megabytes(size),
                megabytes(limit)
            )),
            _ if !self.has_room_for(size) => {
                Err("too many files are waiting to be sent; ask again later".to_owned())
            }
            _ => private_copy(source.take(size), &self.folder)
                .map_err(|error| format!("copying it failed: {error}")),
        }
    }

    pub(super) fn has_room_for(&self, size: u64) -> bool {
        self.files().filter_map(|path| Some(path.metadata().ok()?.len())).sum::<u64>() + size <= CAPACITY
    }

    /// A folder that goes when it is dropped.
    pub(super) fn scratch(&self) -> io::Result<TempDir> {
        make_folder(&self.folder)?;
        TempDir::new_in(&self.folder)
    }

    /// For files that have been sent, or never will be.
    pub(crate) fn release(&self, files: &[OutgoingFile]) {
        for file in files.iter().filter(|file| file.path.parent() == Some(&self.folder)) {
            std::fs::remove_file(&file.path).ok();
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        entries(&self.folder)
    }
}

/// Under a random name, and on disk before the store can name it.
pub(super) fn private_copy(mut source: impl Read, folder: &Path) -> io::Result<PathBuf> {
    make_folder(folder)?;
    let mut copy = tempfile::Builder::new().prefix("").rand_bytes(16).tempfile_in(folder)?;
    io::copy(&mut source, copy.as_file_mut())?;
    copy.as_file().sync_all()?;
    File::open(folder)?.sync_all()?;
    Ok(copy.keep()?.1)
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
