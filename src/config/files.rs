//! Reading and replacing the small text files that people edit.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::ConfigError;

pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;
/// Starts the name of a file that is still being written.
pub(crate) const DRAFT_PREFIX: &str = ".petasos-";
const TEXT_ENDINGS: [&str; 6] = ["txt", "rtf", "md", "yaml", "yml", "json"];
const MOST_NAMES_COMPARED: usize = 1000;
const MAX_SYMLINKS: usize = 40;
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// The file's text without a byte-order mark. A missing file is empty.
pub(crate) fn read_text(path: &Path) -> Result<String, ConfigError> {
    let fail = |line, problem: &str| ConfigError::in_file(path, line, problem);
    let bytes = match read_bounded(path) {
        Ok(bytes) => bytes,
        // A volume that is not mounted must not pass for "no settings".
        Err(error) if error.kind() == ErrorKind::NotFound && path.is_symlink() => {
            return Err(fail(
                None,
                "links to a file that does not exist; restore that file or delete the link",
            ));
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(fail(
                None,
                "cannot be read by this user; check its owner and mode, and its folder's",
            ));
        }
        Err(error) => return Err(fail(None, &format!("cannot be read: {error}"))),
    };
    if bytes.len() > MAX_FILE_BYTES {
        return Err(fail(None, "is larger than the limit of 1 MiB; shorten it"));
    }
    if bytes.contains(&0) {
        return Err(fail(None, "holds NUL bytes, as UTF-16 (\"Unicode\" in Windows) does; save it as UTF-8"));
    }
    match str::from_utf8(&bytes) {
        // Files that were joined have a mark each.
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n")),
        Err(error) => {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            Err(fail(Some(line), "is not UTF-8; save the file as UTF-8"))
        }
    }
}

/// The files in `folder` that an editor or a habit has kept from having a `wanted` name, such as
/// `Config.yml` or `SOUL.md.txt`, each with what to do.
pub(crate) fn misnamed(folder: &Path, wanted: &[&str]) -> Vec<(PathBuf, String)> {
    let stem = |name: &str| {
        let name = name.to_lowercase();
        let mut parts = name.trim_start_matches('.').split('.').map(str::trim);
        let stem = parts.next()?.to_owned();
        parts.all(|ending| TEXT_ENDINGS.contains(&ending)).then_some(stem)
    };
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MOST_NAMES_COMPARED);
    let found = entries.filter_map(|entry| {
        let (name, path) = (entry.file_name().into_string().ok()?, entry.path());
        let own = Some(stem(&name)?);
        let meant = wanted.iter().find(|meant| name != **meant && stem(meant) == own)?;
        // Notepad's "Save as" leaves the old file beside the new one.
        let is_meant = name == format!("{meant}.txt") || !folder.join(meant).exists();
        (is_meant && path.is_file()).then(|| (path, format!("is not read; rename it to {meant}")))
    });
    found.collect()
}

/// Without the spaces and marks at its ends that come along unseen from a web page or an address book.
pub(super) fn trim_unseen(text: &str) -> &str {
    text.trim_matches(|it: char| {
        it.is_whitespace() || matches!(it, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    })
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    require_regular(&fs::metadata(path)?)?;
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Replaces a file so that a crash leaves either the old content or the new.
///
/// Follows symlinks, and keeps the mode and owner. A new file is 0600; when root makes it, it goes
/// to the folder's owner, so that `sudo petasos` leaves nothing that the service cannot read.
pub(crate) fn write_atomically(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let target = follow_symlinks(path.as_ref())?;
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
    match fs::metadata(&target) {
        Ok(old) => {
            require_regular(&old)?;
            copy_owner(&old, draft.as_file())?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        Err(_) if rustix::process::geteuid().is_root() => {
            // A container's root may lack the right, and then the file is as well off with root.
            copy_owner(&fs::metadata(folder)?, draft.as_file()).ok();
        }
        Err(_) => {}
    }
    draft.write_all(bytes.as_ref())?;
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    File::open(folder)?.sync_all()
}

fn copy_owner(from: &fs::Metadata, to: &File) -> io::Result<()> {
    let own = to.metadata()?;
    if (own.uid(), own.gid()) == (from.uid(), from.gid()) {
        return Ok(());
    }
    fchown(to, Some(from.uid()), Some(from.gid())).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot keep the file's owner and group: {error}"))
    })
}

/// Unlike `canonicalize`, this also finds a target that does not exist yet.
fn follow_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Keeps other editors out until dropped. It locks the folder, since an edit replaces the file.
pub(crate) fn lock_folder(folder: &Path) -> io::Result<File> {
    let handle = File::open(folder)?;
    let started = Instant::now();
    loop {
        match handle.try_lock() {
            Ok(()) => return Ok(handle),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_WAIT => {
                return Err(io::Error::new(ErrorKind::TimedOut, "another process is editing it; try again"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// `None` when the path starts with `~` and the user has no home folder.
pub(crate) fn expand_tilde(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.components().chain(rest.components()).collect()),
        Err(_) => Some(path.to_owned()),
    }
}
