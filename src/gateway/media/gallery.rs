//! The images that models are shown. They lie outside every grant, so each request repeats the same bytes.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::spool::{Spool, entries, private_copy};
use crate::config::Home;
use crate::domain::{Image, Scope};
use crate::store::Store;

const SCOPE_CAPACITY: u64 = 200_000_000;

pub(super) struct Gallery {
    folder: PathBuf,
}

pub(in crate::gateway) fn gallery_of(home: &Home, scope: &Scope) -> PathBuf {
    Gallery::new(home).folder_of(scope)
}

/// Whether the gateway made this file, as an image for the model or a copy that waits to be sent.
pub(in crate::gateway) fn is_own_copy(home: &Home, file: &Path) -> bool {
    let folders = [Gallery::new(home).folder, Spool::new(home).folder];
    let real = file.canonicalize();
    real.is_ok_and(|file| {
        folders.iter().flat_map(|folder| folder.canonicalize()).any(|folder| file.starts_with(folder))
    })
}

impl Gallery {
    pub(super) fn new(home: &Home) -> Self {
        Self { folder: home.join(Store::IMAGES) }
    }

    fn folder_of(&self, scope: &Scope) -> PathBuf {
        self.folder.join(hex::encode(&Sha256::digest(scope.as_str())[..10]))
    }

    /// The scope's oldest images make way.
    pub(super) fn add(&self, scope: &Scope, source: File, media_type: &str) -> io::Result<Image> {
        let folder = self.folder_of(scope);
        let size = source.metadata()?.len();
        let mut older: Vec<_> =
            entries(&folder).filter_map(|path| Some((path.metadata().ok()?, path))).collect();
        older.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
        let mut used = size;
        for (metadata, path) in older {
            used += metadata.len();
            if used > SCOPE_CAPACITY {
                std::fs::remove_file(path).ok();
            }
        }
        Ok(Image { path: private_copy(source, &folder)?, media_type: media_type.to_owned(), size })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        entries(&self.folder).flat_map(|scope| entries(&scope))
    }
}
