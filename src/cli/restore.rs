//! `petasos restore`. The whole backup is unpacked and checked before the home is touched, and what
//! the home held is moved aside, never deleted.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use clap::Args;
use flate2::bufread::GzDecoder;
use tar::{Archive, Entry, EntryType};

use super::backup::{self, MARK};
use super::rationed::Rationed;
use super::{Failure, output};
use crate::config::Home;
use crate::domain::text::one_line;
use crate::gateway::HomeLock;
use crate::store::Store;

/// The archive's reader holds an entry's name and attributes in memory.
const LARGEST_HEADER: usize = 1 << 20;
/// An entry's content is padded to whole blocks.
const BLOCK: usize = 512;
const UNPACKING: &str = "restoring-";

#[derive(Args)]
pub(super) struct Command {
    /// Made by `petasos backup`; `-` is stdin
    file: PathBuf,
    /// Replace a home that is in use. What it holds is moved to its backups folder
    #[arg(long)]
    force: bool,
}

impl Command {
    /// The archive is opened as the caller, and the home is written as its own user.
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let failed = |error: io::Error| {
            Failure::Other(format!("cannot restore {}: {error}. The home is as it was", self.file.display()))
        };
        let source: Box<dyn Read> = match self.file == Path::new("-") {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.file).map_err(failed)?),
        };
        home.become_its_user()?;
        home.create()?;
        let _lock = HomeLock::take(home)?;
        if !self.force && !contents(home.path()).map_err(failed)?.is_empty() {
            return Err(Failure::Other(format!(
                "{} is in use. Add --force to replace what it holds, which is then kept in its backups folder",
                home.path().display()
            )));
        }
        clear_leftovers(home);
        let unpacked = backup::scratch(home, UNPACKING).map_err(failed)?;
        let files = unpack(source, unpacked.path()).map_err(failed)?;
        if unpacked.path().join(Store::FILE).symlink_metadata().is_ok_and(|database| database.is_file()) {
            Store::verify(unpacked.path())
                .map_err(|error| failed(io::Error::other(format!("in the backup, {error}"))))?;
        }
        Store::require_closed(home)?;
        if let Some(aside) = swap(home, unpacked.path())? {
            output::note(format_args!("What the home held is in {}.", aside.display()));
        }
        output::line(format_args!(
            "Restored {files} files into {}. Next: petasos doctor",
            home.path().display()
        ))
    }
}

/// What a restore that was killed had unpacked. The home's lock keeps out any other.
fn clear_leftovers(home: &Home) {
    for entry in home.join("run").read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(UNPACKING) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

/// The entries of a home that a restore replaces.
fn contents(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names: Vec<_> =
        folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
    names.retain(|name| !backup::is_local(name.as_ref()));
    names.sort();
    Ok(names)
}

fn unpack(source: impl Read, into: &Path) -> io::Result<usize> {
    let (reader, room) = (GzDecoder::new(BufReader::new(source)), Cell::new(LARGEST_HEADER));
    let mut archive =
        Archive::new(Rationed { reader, room: &room, excess: "an entry's header is over 1 MiB" });
    let mut entries = archive.entries()?;
    if !matches!(entries.next(), Some(Ok(first)) if *first.path_bytes() == *MARK.as_bytes()) {
        return Err(io::Error::other("it is not a file made by `petasos backup`"));
    }
    // The mark holds a version, which fits one block.
    room.set(BLOCK + LARGEST_HEADER);
    let (mut files, mut links, mut folders) = (0, Vec::new(), BTreeSet::from([into.to_owned()]));
    let mut private = DirBuilder::new();
    private.recursive(true).mode(0o700);
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        room.set(
            (entry.size() as usize).div_ceil(BLOCK).saturating_mul(BLOCK).saturating_add(LARGEST_HEADER),
        );
        let name = entry.path()?.into_owned();
        let path = into.join(allowed(&name).map_err(about(&name))?);
        let kind = entry.header().entry_type();
        let folder = if kind == EntryType::Directory { &path } else { path.parent().unwrap_or(into) };
        if folders.insert(folder.to_owned()) {
            private.create(folder).map_err(about(&name))?;
        }
        match kind {
            EntryType::Directory => {
                fs::set_permissions(
                    &path,
                    PermissionsExt::from_mode(entry.header().mode()? & 0o777 | 0o700),
                )?;
            }
            EntryType::Regular => {
                write_file(&mut entry, &path).map_err(about(&name))?;
                files += 1;
            }
            EntryType::Symlink => links.push((entry.link_name()?.unwrap_or_default().into_owned(), name)),
            _ => return Err(about(&name)(io::Error::other("a backup holds no hard link or special file"))),
        }
    }
    // The checksum stands at the very end.
    io::copy(&mut archive.into_inner().reader, &mut io::sink()).map_err(damaged)?;
    // Last, when every folder exists, so that nothing is written through one.
    for (target, name) in links {
        symlink(target, into.join(&name)).map_err(about(&name))?;
    }
    folders.iter().try_for_each(|folder| File::open(folder)?.sync_all()).map(|()| files)
}

fn allowed(name: &Path) -> io::Result<&Path> {
    let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
    match name.iter().next().map(Path::new) {
        Some(top) if stays_inside && !backup::is_local(top) && !backup::is_database_log(top) => Ok(name),
        _ => Err(io::Error::other("a backup may not write there")),
    }
}

fn write_file(entry: &mut Entry<impl Read>, path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let disk = rustix::fs::fstatvfs(&file)?;
    if entry.size() > disk.f_bavail.saturating_mul(disk.f_frsize) {
        return Err(io::Error::other("the disk has no room for it"));
    }
    match io::copy(entry, &mut file) {
        Ok(size) if size == entry.size() => {}
        Ok(_) => return Err(damaged(io::ErrorKind::UnexpectedEof.into())),
        // An error of the system is about our disk, and any other about the archive.
        Err(error) => return Err(if error.raw_os_error().is_some() { error } else { damaged(error) }),
    }
    file.set_permissions(PermissionsExt::from_mode(entry.header().mode()? & 0o777))?;
    if let Some(changed) = UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?)) {
        file.set_modified(changed)?;
    }
    file.sync_all()
}

fn damaged(error: io::Error) -> io::Error {
    io::Error::other(format!("the backup is damaged or cut short ({})", one_line(&error.to_string(), 100)))
}

fn about(name: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", one_line(&name.to_string_lossy(), 200)))
}

/// Moves the old entries out and the new ones in, and moves all back if one fails. The home itself may
/// be a mount point, and cannot be renamed. Returns where the old entries went, if there were any.
fn swap(home: &Home, unpacked: &Path) -> Result<Option<PathBuf>, Failure> {
    let name = format!("before-restore-{}-{}", backup::stamp(), std::process::id());
    let aside = home.join(Store::BACKUPS).join(name);
    let mut done = Vec::new();
    let mut attempt = || {
        let (old, new) = (contents(home.path())?, contents(unpacked)?);
        if !old.is_empty() {
            DirBuilder::new().recursive(true).mode(0o700).create(&aside)?;
        }
        for (names, from, to) in [(&old, home.path(), aside.as_path()), (&new, unpacked, home.path())] {
            for name in names {
                fs::rename(from.join(name), to.join(name)).map_err(about(name.as_ref()))?;
                done.push((from.join(name), to.join(name)));
            }
        }
        File::open(home.path())?.sync_all().map(|()| !old.is_empty())
    };
    let error = match attempt() {
        Ok(was_used) => return Ok(was_used.then_some(aside)),
        Err(error) => error,
    };
    let state = match done.iter().rev().try_for_each(|(from, to)| fs::rename(to, from)) {
        Ok(()) => "The home is as it was".to_owned(),
        Err(_) => format!("What is missing from the home is in {}", aside.display()),
    };
    fs::remove_dir(&aside).ok();
    Err(Failure::Other(format!("cannot move {error}. {state}")))
}
