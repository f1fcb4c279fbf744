//! Where programs are installed.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const USUAL_FOLDERS: [&str; 5] = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"];

/// The folders of our `PATH`. Relative ones are left out, since they depend on where we were started.
pub(crate) fn on_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// Where a speaker's commands look. A service's `PATH` can be short.
pub(crate) fn for_commands() -> impl Iterator<Item = PathBuf> {
    on_path().into_iter().chain(USUAL_FOLDERS.map(PathBuf::from))
}

/// An absolute `name` is taken as it is.
pub(crate) fn find(name: impl AsRef<Path>, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let name = name.as_ref();
    let in_folders = folders.into_iter().map(|folder| folder.join(name));
    name.is_absolute().then(|| name.to_owned()).into_iter().chain(in_folders).find(|file| {
        file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}
