//! A person's folders as a whole: moving them into another scope, and removing them.
//!
//! Commands write in them, so no link is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, RenameFlags, openat, renameat_with, unlinkat};
use rustix::io::Errno;

use super::fence::{CHECKPOINTS, WORKSPACE};
use super::{Sandbox, paths, scope_folder};
use crate::config::walk;
use crate::domain::Scope;

/// Below this, two folders of one name stay apart.
const MOST_LEVELS: u32 = 32;
const LONGEST_STEM: usize = 150;

impl Sandbox {
    /// Of a scope other than the owner's: its own folder, and that of its checkpoints.
    pub(crate) fn folders_of(&self, scope: &Scope) -> [PathBuf; 2] {
        let own = scope_folder(&self.home, scope);
        let checkpoints = self.home.join(CHECKPOINTS).join(own.file_name().unwrap_or_default());
        [own, checkpoints]
    }

    /// Of a scope other than the owner's.
    pub(crate) fn workspace_of(&self, scope: &Scope) -> PathBuf {
        scope_folder(&self.home, scope).join(WORKSPACE)
    }

    /// Overwrites nothing: a name that is taken gets `label` in it. Safe to repeat.
    pub(crate) fn merge_files(&self, from: &Scope, into: &Scope, label: &str) -> io::Result<()> {
        let real = |path: &Path| paths::resolve(path).map(|resolved| resolved.path);
        let [source, checkpoints] = self.folders_of(from);
        let target = match *into == Scope::owner() {
            // Kept apart, since owners' commands and prompts trust their dot files and context files.
            true => self.owner_workspace.join(label),
            false => real(&scope_folder(&self.home, into))?,
        };
        for part in [WORKSPACE, "home"] {
            merge_folder(&real(&source)?.join(part), &target.join(part), label)?;
        }
        // They name the old paths, so they can only be kept, not rolled back to.
        merge_folder(&real(&checkpoints)?, &target.join(format!("checkpoints-{label}")), label)?;
        [source.join("tmp"), checkpoints].iter().try_for_each(|folder| remove_folder(folder))?;
        fs::remove_dir(source).ok();
        Ok(())
    }
}

/// Both paths are without links. A missing `from` is an empty one.
fn merge_folder(from: &Path, into: &Path, label: &str) -> io::Result<()> {
    let source = match paths::folder(from, None) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let target = paths::folder(into, Some(Mode::RWXU))?;
    move_entries(source.as_fd(), target.as_fd(), label, MOST_LEVELS)?;
    fs::remove_dir(from)
}

fn move_entries(from: BorrowedFd, into: BorrowedFd, label: &str, levels: u32) -> io::Result<()> {
    let open = |above, name: &OsStr| {
        openat(above, name, OFlags::RDONLY | OFlags::DIRECTORY | paths::NO_LINK, Mode::empty())
    };
    let listing = Dir::new(open(from, OsStr::new("."))?)?.collect::<Result<Vec<_>, _>>()?;
    for entry in listing {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        if levels > 0
            && let (Ok(source), Ok(target)) = (open(from, name), open(into, name))
        {
            move_entries(source.as_fd(), target.as_fd(), label, levels - 1)?;
            unlinkat(from, name, AtFlags::REMOVEDIR)?;
            continue;
        }
        let names = [
            name.to_owned(),
            labelled(name, label),
            labelled(name, &format!("{:016x}", rand::random::<u64>())),
        ];
        let mut attempts =
            names.iter().map(|new| renameat_with(from, name, into, new, RenameFlags::NOREPLACE));
        attempts.find(|outcome| *outcome != Err(Errno::EXIST)).unwrap_or(Err(Errno::EXIST))?;
    }
    Ok(())
}

fn labelled(name: &OsStr, label: &str) -> OsString {
    let name = Path::new(name);
    let stem = name.file_stem().unwrap_or_default().to_string_lossy();
    let extension =
        name.extension().filter(|end| end.len() <= 16).map(|end| format!(".{}", end.to_string_lossy()));
    format!("{}-{label}{}", &stem[..stem.floor_char_boundary(LONGEST_STEM)], extension.unwrap_or_default())
        .into()
}

/// Also takes read-only folders, such as a Go module cache has. Nothing may be running in it.
pub(crate) fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            walk(File::open(folder)?, &mut |path, entry| {
                if entry.is_ok_and(|entry| entry.kind() == FileType::Directory) {
                    fs::set_permissions(folder.join(path), Permissions::from_mode(0o700))?;
                }
                Ok(true)
            })?;
            fs::remove_dir_all(folder)
        }
        outcome => outcome,
    }
}
