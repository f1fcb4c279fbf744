//! Files that the gateway saves for a speaker's tools to read.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, statat, unlinkat};
use sha2::{Digest, Sha256};

use super::{Access, SandboxError, Space, paths};

/// Of a name's stem, in bytes. File systems take 255 in all.
const LONGEST_STEM: usize = 120;
const LONGEST_EXTENSION: usize = 16;
pub(super) const OUTPUTS: &str = ".tool-output";
pub(super) const ATTACHMENTS: &str = "attachments";
const OUTPUTS_KEPT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kept {
    /// A tool's result that was too large for the context.
    Output,
    Attachments,
}

impl Space {
    /// A new, empty file with a safe and unique form of `name`. No link is followed.
    pub(crate) fn keep(&self, kind: Kept, name: &str) -> Result<(PathBuf, File), SandboxError> {
        let folder = self.kept_folder(kind);
        let above = paths::folder(&folder, Some(Mode::RWXU)).map_err(SandboxError::at(&folder))?;
        if kind == Kept::Output {
            self.prune_outputs(&folder, &above);
        }
        let (stem, extension) = safe_name(name);
        let mut name = format!("{stem}{extension}");
        let mode = Mode::RUSR | Mode::WUSR;
        let file = paths::new_file(&above, &name, mode).or_else(|error| {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error);
            }
            name = format!("{stem}-{:012x}{extension}", rand::random::<u64>() >> 16);
            paths::new_file(&above, &name, mode)
        });
        Ok((folder.join(name), file.map_err(SandboxError::at(&folder))?))
    }

    /// Saves a large result. The same text gets the same path, so a repeated result reads as one.
    pub(crate) fn keep_result(&self, text: &str) -> Result<PathBuf, SandboxError> {
        let folder = self.kept_folder(Kept::Output);
        let above = paths::folder(&folder, Some(Mode::RWXU)).map_err(SandboxError::at(&folder))?;
        let name = format!("result-{}.txt", hex::encode(&Sha256::digest(text)[..6]));
        unlinkat(&above, &name, AtFlags::empty()).ok();
        self.prune_outputs(&folder, &above);
        let file = paths::new_file(&above, &name, Mode::RUSR | Mode::WUSR);
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(SandboxError::at(&folder))?;
        Ok(folder.join(name))
    }

    /// What the files directly in the folder take, each at least a block.
    pub(crate) fn kept_bytes(&self, kind: Kept) -> u64 {
        let entries = self.kept_folder(kind).read_dir().into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.metadata().ok())
            .fold(0, |sum, file| sum.saturating_add(file.len().max(4096)))
    }

    fn kept_folder(&self, kind: Kept) -> PathBuf {
        let (name, private) = match kind {
            // It may hold what only the owner can read.
            Kept::Output => (OUTPUTS, self.visiting),
            Kept::Attachments => (ATTACHMENTS, false),
        };
        // The other machine may have a folder with the workspace's path.
        let in_workspace = !private && !self.away && self.allows(&self.workspace, Access::Write);
        if in_workspace { &self.workspace } else { &self.home }.join(name)
    }

    /// Makes room for one more. What cannot be deleted now is tried again next time.
    fn prune_outputs(&self, path: &Path, folder: &OwnedFd) {
        let entries = self.folder(path).and_then(|folder| folder.entries()).unwrap_or_default();
        let dated = entries.into_iter().filter_map(|entry| {
            let stat = statat(folder, &entry.name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Some(((stat.st_mtime, stat.st_mtime_nsec), entry.name))
        });
        let mut dated: Vec<_> = dated.collect();
        dated.sort_unstable();
        for (_, name) in dated.iter().rev().skip(OUTPUTS_KEPT - 1) {
            unlinkat(folder, name, AtFlags::empty()).ok();
        }
    }
}

/// A stem, and an extension with its dot, that need no quoting in a shell.
fn safe_name(name: &str) -> (String, String) {
    let last = name.rsplit(['/', '\\']).next().unwrap_or(name);
    let plain: String =
        last.chars().map(|c| if c.is_alphanumeric() || ".-".contains(c) { c } else { '_' }).collect();
    let plain = plain.trim_start_matches(['.', '-']);
    let dot = plain.rfind('.').filter(|dot| plain.len() - dot <= LONGEST_EXTENSION);
    let (stem, extension) = plain.split_at(dot.unwrap_or(plain.len()));
    let stem = if stem.is_empty() { "file" } else { &stem[..stem.floor_char_boundary(LONGEST_STEM)] };
    (stem.to_owned(), extension.to_owned())
}
