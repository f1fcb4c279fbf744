//! What a prompt has in the home while it runs: a scope, with a conversation and folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::cannot;
use super::plan::Key;
use super::results::Results;
use crate::cli::Failure;
use crate::cli::assembly::Assembly;
use crate::domain::Scope;
use crate::sandbox::{Sandbox, remove_folder};
use crate::store::Store;

#[derive(Clone)]
pub(super) struct Leftovers {
    store: Store,
    sandbox: Arc<Sandbox>,
    run: u64,
    output: PathBuf,
}

impl Leftovers {
    pub(super) fn new(assembly: &Assembly, results: &Results) -> Self {
        let (store, sandbox) = (assembly.store().clone(), assembly.sandbox.clone());
        Self { store, sandbox, run: results.run.id, output: results.folder.clone() }
    }

    pub(super) fn scope(&self, key: Key) -> Scope {
        Scope::batch(self.run, key)
    }

    /// Before a prompt starts over, since its result was deleted.
    pub(super) fn drop_kept_files(&self, key: Key) -> Result<(), Failure> {
        let kept = self.output.join(files_of(key));
        remove_folder(&kept).map_err(cannot("remove", &kept))
    }

    /// Moves the prompt's workspace into the output, if anything is in it, and says where. Safe to repeat.
    pub(super) fn keep_files(&self, key: Key) -> Result<Option<String>, Failure> {
        let (workspace, kept) =
            (self.sandbox.workspace_of(&self.scope(key)), self.output.join(files_of(key)));
        if fs::read_dir(&workspace).is_ok_and(|mut entries| entries.next().is_some()) {
            self.drop_kept_files(key)?;
            let moved =
                fs::create_dir_all(self.output.join(FILES)).and_then(|()| fs::rename(&workspace, &kept));
            match moved {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => copy(&workspace, &kept),
                moved => moved,
            }
            .map_err(cannot("save the files of", &workspace))?;
        }
        Ok(kept.exists().then(|| files_of(key)))
    }

    /// The conversation goes last, since [`Self::sweep`] finds the rest by it.
    pub(super) fn erase(&self, key: Key) -> Result<(), Failure> {
        let scope = self.scope(key);
        for folder in self.sandbox.folders_of(&scope) {
            remove_folder(&folder).map_err(cannot("remove", &folder))?;
        }
        Ok(self.store.delete_sessions_of(&scope)?)
    }

    pub(super) fn sweep(&self, is_over: impl Fn(Key) -> bool) -> Result<(), Failure> {
        self.store.abandon_orphans()?;
        let names = self.store.scopes_after(&Scope::batch(self.run, ""))?;
        let keys = names.into_iter().filter_map(|name| Key::try_from(name).ok());
        keys.filter(|key| is_over(*key)).try_for_each(|key| self.erase(key))
    }
}

const FILES: &str = "files";

fn files_of(key: Key) -> String {
    format!("{FILES}/{key}")
}

/// Links stay links. Pipes and sockets are left out.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut folders = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = folders.pop() {
        fs::create_dir(&to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
            if kind.is_dir() {
                folders.push((entry.path(), target));
            } else if kind.is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
            } else if kind.is_file() {
                fs::copy(entry.path(), target)?;
            }
        }
    }
    Ok(())
}
