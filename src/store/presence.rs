//! Which processes live. Each holds a kernel lock on a file of its own, which ends with it.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use parking_lot::Mutex;

use super::StoreError;

pub(super) struct Presence {
    folder: PathBuf,
    name: String,
    /// Taken at the first claim, so that a command that only reads leaves no file.
    lock: Mutex<Option<File>>,
}

impl Presence {
    pub(super) fn new(folder: PathBuf) -> Self {
        let name = format!("{}-{:08x}", std::process::id(), rand::random::<u32>());
        Self { folder, name, lock: Mutex::new(None) }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The name under which this process claims turns.
    pub(super) fn announce(&self) -> Result<&str, StoreError> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            *lock = Some(self.take_lock().map_err(|error| StoreError::unusable(&self.folder, error))?);
        }
        Ok(&self.name)
    }

    fn take_lock(&self) -> std::io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        // Others sweep under this lock too, so none finds our file before it is locked.
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        for entry in fs::read_dir(&self.folder)?.flatten() {
            if !self.lives(&entry.file_name().to_string_lossy()) {
                fs::remove_file(entry.path()).ok();
            }
        }
        let file = File::create(self.folder.join(&self.name))?;
        file.lock()?;
        Ok(file)
    }

    pub(super) fn lives(&self, process: &str) -> bool {
        File::open(self.folder.join(process))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
