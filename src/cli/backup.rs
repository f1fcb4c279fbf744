//! `petasos backup`: a home as a gzipped tar file.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::fs::FileType;
use tar::{Builder, EntryType};
use tempfile::TempDir;

use super::{Failure, output};
use crate::config::archive::{append_file, header};
use crate::config::{DRAFT_PREFIX, Home, User, WalkEntry, walk};
use crate::domain::text::one_line;
use crate::serve::dashboard::Token;
use crate::store::Store;
use crate::tools::browser;

/// The first entry, by which `restore` knows a backup.
pub(super) const MARK: &str = "petasos-backup";
/// What belongs to this machine or to other homes: neither saved nor replaced. So a restore never brings
/// back a dashboard link that was reset.
const LOCAL: [&str; 8] =
    [Token::FILE, "run", "logs", "cache", Store::BACKUPS, "profiles", "active_profile", "lost+found"];

#[derive(Args)]
pub(super) struct Command {
    /// Where to write; `-` is stdout [default: petasos-PROFILE-TIME.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Default)]
struct Tally {
    files: usize,
    unreadable: usize,
}

/// Whether this entry of a home is no part of a backup.
pub(super) fn is_local(path: &Path) -> bool {
    let is_handle = |name: &str| !name.contains('/') && (name.ends_with(".lock") || name.ends_with(".sock"));
    path.to_str()
        .is_some_and(|name| LOCAL.contains(&name) || name.starts_with(DRAFT_PREFIX) || is_handle(name))
}

pub(super) fn is_database_log(path: &Path) -> bool {
    let suffix = path.to_str().and_then(|name| name.strip_prefix(Store::FILE));
    suffix.is_some_and(|suffix| ["-wal", "-shm", "-journal"].contains(&suffix))
}

/// A private folder on the home's own disk, deleted when dropped.
pub(super) fn scratch(home: &Home, prefix: &str) -> io::Result<TempDir> {
    DirBuilder::new().recursive(true).mode(0o700).create(home.join("run"))?;
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(home.join("run"))
}

pub(super) fn stamp() -> impl std::fmt::Display {
    chrono::Utc::now().format("%Y%m%d-%H%M%S")
}

impl Command {
    /// The archive is opened as the caller, and the home is read as its own user.
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        if !home.path().is_dir() {
            return Err(Failure::Other(format!(
                "there is nothing to save: {} does not exist",
                home.path().display()
            )));
        }
        let name = PathBuf::from(format!("petasos-{}-{}.tar.gz", home.name(), stamp()));
        let file = match self.output {
            Some(folder) if folder.is_dir() => folder.join(name),
            file => file.unwrap_or(name),
        };
        let tally = match file == Path::new("-") {
            true if io::stdout().is_terminal() => {
                return Err(Failure::Usage("send the backup to a file or a pipe".to_owned()));
            }
            true => {
                let out =
                    std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map_err(output::failed)?;
                home.as_its_user(|| pack(home, &out.into()))?.map_err(|error| failed(&file, error))?
            }
            false => {
                let tally = pack_into(home, &file).map_err(|error| failed(&file, error))?;
                output::line(format_args!(
                    "Saved {} files of {} in {}.",
                    tally.files,
                    home.path().display(),
                    file.display()
                ))?;
                tally
            }
        };
        output::note("The backup holds your keys and conversations, unencrypted: keep it private.");
        for other in home.profiles().iter().filter(|other| *other != home && home.profile().is_none()) {
            output::note(format_args!(
                "It does not hold the profile {0}: petasos -p {0} backup",
                other.name()
            ));
        }
        match tally.unreadable {
            0 => Ok(()),
            count => Err(Failure::Other(format!(
                "the backup lacks {count} item(s) that could not be read. See `petasos doctor`"
            ))),
        }
    }
}

fn failed(file: &Path, error: io::Error) -> Failure {
    Failure::Other(format!("cannot write the backup {}: {error}", file.display()))
}

/// An earlier file of that name stays until the new one is whole.
fn pack_into(home: &Home, file: &Path) -> io::Result<Tally> {
    let file = std::path::absolute(file)?;
    let folder = file.parent().ok_or(ErrorKind::IsADirectory)?;
    if file.symlink_metadata().is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is a link or a special file; name a plain file, or `-` for stdout"));
    }
    let (real, real_home) = (folder.canonicalize()?, home.path().canonicalize()?);
    if real.starts_with(&real_home) && !real.starts_with(real_home.join(Store::BACKUPS)) {
        return Err(io::Error::other("it would lie in the home that it saves; choose a folder outside"));
    }
    let draft = tempfile::NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder)?;
    let tally = home.as_its_user(|| pack(home, draft.as_file())).map_err(io::Error::other)??;
    if let Some(user) =
        User::of(home).filter(|user| folder.metadata().is_ok_and(|found| found.uid() == user.id))
    {
        fchown(draft.as_file(), Some(user.id), Some(user.group)).ok();
    }
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    File::open(folder)?.sync_all().map(|()| tally)
}

fn pack(home: &Home, out: &File) -> io::Result<Tally> {
    let itself = rustix::fs::fstat(out)?;
    let mut archive = Builder::new(GzEncoder::new(BufWriter::new(out), Compression::fast()));
    let mut mark = header(EntryType::Regular, 0o600, chrono::Utc::now().timestamp());
    let version = concat!("petasos ", env!("CARGO_PKG_VERSION"), "\n");
    mark.set_size(version.len() as u64);
    archive.append_data(&mut mark, MARK, version.as_bytes())?;

    let mut tally = Tally::default();
    // Before the files, so that those which it names exist.
    if home.join(Store::FILE).symlink_metadata().is_ok_and(|database| database.is_file()) {
        append_file(&mut archive, Path::new(Store::FILE), snapshot(home)?)?;
        tally.files += 1;
    }
    walk(File::open(home.path())?, &mut |path, entry| {
        let is_left_out = |entry: &WalkEntry| {
            (entry.stat.st_dev, entry.stat.st_ino) == (itself.st_dev, itself.st_ino)
                || path == Path::new(Store::FILE) && entry.kind() == FileType::RegularFile
        };
        if is_local(path)
            || is_database_log(path)
            || browser::is_profile(path)
            || path == Path::new(MARK)
            || entry.as_ref().is_ok_and(is_left_out)
        {
            return Ok(false);
        }
        match entry.and_then(|entry| Content::read(&entry)) {
            Ok(content) => {
                tally.files += usize::from(matches!(content, Content::File(_)));
                content.append(&mut archive, path).map(|()| true)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => {
                output::note(format_args!(
                    "warning: {} is left out: {error}",
                    one_line(&path.to_string_lossy(), 200)
                ));
                tally.unreadable += 1;
                Ok(false)
            }
        }
    })?;
    archive.into_inner()?.finish()?.flush().map(|()| tally)
}

/// The copy has no name by the time it is read, so an interrupted backup does not leave it behind.
fn snapshot(home: &Home) -> io::Result<File> {
    let scratch = scratch(home, DRAFT_PREFIX)?;
    let path = scratch.path().join(Store::FILE);
    Store::snapshot(home, &path).map_err(io::Error::other)?;
    let copy = File::open(path)?;
    copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).map(|()| copy)
}

enum Content {
    File(File),
    Folder(std::fs::Metadata),
    Link(PathBuf),
    /// Sockets, pipes and devices.
    Nothing,
}

impl Content {
    fn read(entry: &WalkEntry) -> io::Result<Self> {
        Ok(match entry.kind() {
            FileType::RegularFile => Self::File(entry.open()?),
            FileType::Directory => Self::Folder(entry.open()?.metadata()?),
            FileType::Symlink => Self::Link(entry.link_target()?),
            _ => Self::Nothing,
        })
    }

    fn append(self, archive: &mut Builder<impl Write>, path: &Path) -> io::Result<()> {
        match self {
            Self::File(file) => append_file(archive, path, file),
            Self::Folder(folder) => archive.append_data(
                &mut header(EntryType::Directory, folder.mode(), folder.mtime()),
                path,
                io::empty(),
            ),
            Self::Link(target) => {
                if path.iter().count() == 1 {
                    let name = one_line(&path.to_string_lossy(), 200);
                    output::note(format_args!(
                        "warning: {name} is a link: the link is saved, and not what it leads to"
                    ));
                }
                archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)
            }
            Self::Nothing => Ok(()),
        }
    }
}
