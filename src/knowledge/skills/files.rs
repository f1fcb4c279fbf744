//! The files of one skill. No path or link leads out of its folder.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::{Shelf, Skill, bundled};
use crate::config::MAX_FILE_BYTES;
use crate::sandbox::{Access, SandboxError, Space};

const MOST_LISTED: usize = 50;
const DEEPEST: usize = 4;

/// Displays as a clause about the file.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("it leads out of the skill's folder")]
    Outside,
    #[error("a skill's dot files are only for an owner, in a private chat")]
    Hidden,
    #[error("it does not exist")]
    Missing,
    #[error("it is larger than the limit of 1 MiB; split it")]
    TooLarge,
    #[error("it is not UTF-8 text; if it is text, save it as UTF-8")]
    NotText,
    #[error("{0}")]
    Disk(String),
}

impl From<SandboxError> for FileError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Denied { .. } => Self::Outside,
            SandboxError::Missing(_) => Self::Missing,
            other => Self::Disk(other.to_string()),
        }
    }
}

impl From<std::io::Error> for FileError {
    fn from(error: std::io::Error) -> Self {
        Self::Disk(error.to_string())
    }
}

/// `written` as plain names below `folder`.
pub(super) fn relative(folder: &Path, written: &str) -> Result<PathBuf, FileError> {
    let path = Path::new(written.trim());
    let parts = path.strip_prefix(folder).unwrap_or(path).components();
    let plain = |part| if let Component::Normal(name) = part { Ok(name) } else { Err(FileError::Outside) };
    parts.filter(|part| *part != Component::CurDir).map(plain).collect()
}

pub(super) fn read(folder: &Path, file: &Path) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let opened = Space::within(folder, Access::Read).open(&folder.join(file))?;
    opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(FileError::TooLarge);
    }
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(FileError::NotText)
}

impl Skill {
    /// One of its files, as it is saved.
    pub(crate) fn read(&self, written: &str) -> Result<String, FileError> {
        let file = relative(&self.folder, written)?;
        let file =
            if file.as_os_str().eq_ignore_ascii_case(&self.file) { self.file.as_ref() } else { &*file };
        if self.shelf != Shelf::Bundled {
            return read(&self.folder, file);
        }
        let found = bundled::FILES.iter().find(|(path, _)| Path::new(path) == self.folder.join(file));
        found.map(|(_, text)| (*text).to_owned()).ok_or(FileError::Missing)
    }

    /// As `read`, for someone who is not to see its dot files, even through a link.
    pub(crate) fn read_shared(&self, written: &str) -> Result<String, FileError> {
        if self.shelf != Shelf::Bundled {
            let path = self.folder.join(relative(&self.folder, written)?);
            let real = path.canonicalize().unwrap_or(path);
            let mut parts = real.strip_prefix(&self.folder).into_iter().flatten();
            if parts.any(|part| part.as_encoded_bytes().starts_with(b".")) {
                return Err(FileError::Hidden);
            }
        }
        self.read(written)
    }

    /// Its other files, with a mark if there are more than are named.
    pub(crate) fn files(&self) -> Vec<String> {
        let paths: Box<dyn Iterator<Item = PathBuf>> = if self.shelf == Shelf::Bundled {
            Box::new(bundled::FILES.iter().map(|(path, _)| PathBuf::from(path)))
        } else {
            let mut walk = ignore::WalkBuilder::new(&self.folder);
            walk.standard_filters(false).hidden(true).max_depth(Some(DEEPEST)).sort_by_file_name(Ord::cmp);
            walk.filter_entry(|entry| !super::catalogue::is_clutter(&entry.file_name().to_string_lossy()));
            let entries = walk.build().flatten();
            Box::new(
                entries
                    .filter(|it| it.file_type().is_some_and(|kind| kind.is_file()))
                    .map(|it| it.into_path()),
            )
        };
        let names = paths.filter_map(|path| Some(path.strip_prefix(&self.folder).ok()?.to_str()?.to_owned()));
        let mut names: Vec<String> = names.filter(|name| *name != self.file).take(MOST_LISTED + 1).collect();
        if let Some(last) = names.get_mut(MOST_LISTED) {
            "and more".clone_into(last);
        }
        names
    }
}
