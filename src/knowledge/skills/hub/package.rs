//! A skill's files in memory. Every source fills one, so paths and sizes are checked in one place.

use std::collections::BTreeMap;
use std::fs::{self, File, FileType, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::error::{HubError, at};
use crate::knowledge::skills::SKILL_FILE;

pub(super) const RECORD_FILE: &str = ".source.json";
pub(super) const MOST_FILES: usize = 2000;
pub(super) const MOST_BYTES: usize = 32 << 20;
const MOST_DEPTH: usize = 12;
const LONGEST_PATH: usize = 500;
/// Entries of a folder or an archive, wanted or not.
const MOST_ENTRIES: usize = 100_000;
/// Made by running or viewing a skill, so neither a part of it nor an edit.
const LITTER: [&str; 3] = [RECORD_FILE, "__pycache__", ".DS_Store"];
/// An author's own, which must not land where every sandbox can read.
const PRIVATE: [&str; 2] = [".git", ".env"];

/// Each file's path and digest.
pub(super) type Digests = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Package {
    files: BTreeMap<String, Content>,
    bytes: usize,
}

struct Content {
    bytes: Vec<u8>,
    executable: bool,
}

pub(super) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn has_part(path: &str, names: &[&str]) -> bool {
    path.split('/').any(|part| names.iter().any(|name| name.eq_ignore_ascii_case(part)))
}

/// Whether a source's file belongs in a package. A path that could leave the folder is an error.
pub(super) fn is_wanted(path: &str) -> Result<bool, HubError> {
    let refuse = |problem: &str| Err(HubError::Refused(format!("the path {path:.200?} {problem}")));
    if path.split('/').any(|part| matches!(part, "" | "." | "..")) || path.contains('\\') {
        refuse("does not stay inside the skill's folder")
    } else if has_part(path, &LITTER) || has_part(path, &PRIVATE) {
        Ok(false)
    } else if path.contains(|sign: char| sign.is_control() || sign == char::REPLACEMENT_CHARACTER) {
        refuse("is not plain UTF-8 text")
    } else if path.len() > LONGEST_PATH || path.split('/').count() > MOST_DEPTH {
        refuse(&format!("is over {MOST_DEPTH} levels deep or {LONGEST_PATH} bytes long"))
    } else {
        Ok(true)
    }
}

pub(super) fn not_a_file(path: &str) -> HubError {
    HubError::Refused(format!("{path:?} is a link or a special file; put a plain copy in its place"))
}

pub(super) fn too_large() -> HubError {
    HubError::Refused(format!(
        "a skill or a plugin may have at most {MOST_FILES} files and {} MiB",
        MOST_BYTES >> 20
    ))
}

impl Package {
    pub(super) fn room(&self) -> usize {
        MOST_BYTES - self.bytes
    }

    pub(super) fn add(&mut self, path: &str, content: impl Read, executable: bool) -> Result<(), HubError> {
        if !is_wanted(path)? {
            return Ok(());
        }
        let mut bytes = Vec::new();
        content.take(self.room() as u64 + 1).read_to_end(&mut bytes).map_err(at(Path::new(path)))?;
        if bytes.len() > self.room() || self.files.len() == MOST_FILES {
            return Err(too_large());
        }
        self.bytes += bytes.len();
        let path = if path.eq_ignore_ascii_case(SKILL_FILE) { SKILL_FILE } else { path };
        let executable = executable || bytes.starts_with(b"#!");
        match self.files.insert(path.to_owned(), Content { bytes, executable }) {
            Some(_) => Err(HubError::Refused(format!("it holds {path:?} twice"))),
            None => Ok(()),
        }
    }

    pub(super) fn from_folder(folder: &Path) -> Result<Self, HubError> {
        let mut package = Self::default();
        for (path, kind) in entries(folder, &PRIVATE)? {
            if !kind.is_file() {
                return Err(not_a_file(&path));
            }
            let place = folder.join(&path);
            let file = open_plain(&place)?;
            let mode = file.metadata().map_err(at(&place))?.permissions().mode();
            package.add(&path, file, mode & 0o100 != 0)?;
        }
        Ok(package)
    }

    pub(super) fn from_tar_gz(packed: &[u8]) -> Result<Self, HubError> {
        // Headers and skipped entries count too, or they could be inflated without end.
        let mut unpacked = flate2::read::GzDecoder::new(packed).take(2 * MOST_BYTES as u64);
        let package = Self::from_tar(&mut unpacked);
        // A cut between two entries would pass for the archive's end.
        match unpacked.limit() {
            0 => Err(HubError::Refused(format!(
                "the archive unpacks to {} MiB or more; pack only the skill's own files",
                (2 * MOST_BYTES) >> 20
            ))),
            _ => package,
        }
    }

    fn from_tar(unpacked: impl Read) -> Result<Self, HubError> {
        let broken = |cause| HubError::Refused(format!("the archive is no whole .tar.gz file: {cause}"));
        let (mut archive, mut package) = (tar::Archive::new(unpacked), Self::default());
        for entry in archive.entries().map_err(broken)? {
            let entry = entry.map_err(broken)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let executable = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
            match entry.header().entry_type() {
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => {}
                tar::EntryType::Regular => package.add(path.trim_start_matches("./"), entry, executable)?,
                _ => return Err(not_a_file(&path)),
            }
        }
        Ok(package)
    }

    pub(super) fn get(&self, path: &str) -> Option<&[u8]> {
        self.files.get(path).map(|content| content.bytes.as_slice())
    }

    pub(super) fn digests(&self) -> Digests {
        self.files.iter().map(|(path, content)| (path.clone(), digest(&content.bytes))).collect()
    }

    /// `folder` is new and empty. All is on the disk when this returns.
    pub(super) fn write_to(&self, folder: &Path) -> Result<(), HubError> {
        let mut folders = std::collections::BTreeSet::new();
        for (path, content) in &self.files {
            let place = folder.join(path);
            let mode = if content.executable { 0o755 } else { 0o644 };
            let write = || {
                fs::create_dir_all(place.parent().unwrap_or(folder))?;
                let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&place)?;
                file.write_all(&content.bytes).and_then(|()| file.sync_all())
            };
            write().map_err(at(Path::new(path)))?;
            folders.extend(Path::new(path).ancestors().skip(1));
        }
        folders.iter().try_for_each(|inner| File::open(folder.join(inner))?.sync_all()).map_err(at(folder))
    }
}

/// Follows no link, and does not wait for a pipe.
pub(super) fn open_plain(path: &Path) -> Result<File, HubError> {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .map_err(at(path))
}

/// All beneath `root` that is no folder, by relative path, without litter and the names in `skipped`.
pub(super) fn entries(root: &Path, skipped: &[&str]) -> Result<Vec<(String, FileType)>, HubError> {
    let (mut found, mut seen) = (Vec::new(), 0);
    let mut folders = vec![PathBuf::new()];
    while let Some(inner) = folders.pop() {
        let folder = root.join(&inner);
        for entry in fs::read_dir(&folder).map_err(at(&folder))? {
            let entry = entry.map_err(at(&folder))?;
            let (name, path) = (entry.file_name(), inner.join(entry.file_name()));
            seen += 1;
            if seen > MOST_ENTRIES {
                let root = root.display();
                return Err(HubError::Refused(format!("{root} holds over {MOST_ENTRIES} files and folders")));
            }
            match entry.file_type().map_err(at(&folder))? {
                _ if LITTER.iter().chain(skipped).any(|skipped| name == *skipped) => {}
                kind if kind.is_dir() => folders.push(path),
                kind => found.push((path.to_string_lossy().into_owned(), kind)),
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

/// What an installed skill's folder holds now. What no package could hold has an empty digest.
pub(super) fn digests_in(folder: &Path) -> Result<Digests, HubError> {
    let mut room = MOST_BYTES as u64 + 1;
    let read = |(path, kind): (String, FileType)| {
        if !kind.is_file() || room == 0 {
            return Ok((path, String::new()));
        }
        let (place, mut bytes) = (folder.join(&path), Vec::new());
        room -= open_plain(&place)?.take(room).read_to_end(&mut bytes).map_err(at(&place))? as u64;
        Ok((path, digest(&bytes)))
    };
    entries(folder, &[])?.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(path: &str, kind: tar::EntryType, content: &[u8]) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        let packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut builder = tar::Builder::new(packer);
        builder.append(&header, content).unwrap();
        builder.into_inner().unwrap().finish().unwrap()
    }

    fn refusal(result: Result<impl Sized, HubError>) -> String {
        result.err().unwrap().to_string()
    }

    #[test]
    fn an_archive_gives_only_plain_files_inside_its_folder() {
        use tar::EntryType::{Fifo, Link, Regular, Symlink};
        let package = Package::from_tar_gz(&archive("./skill.md", Regular, b"text")).unwrap();
        assert_eq!(package.get(SKILL_FILE), Some(&b"text"[..]));
        for path in ["../up", "/root", "a/../../up", "a\\..\\up"] {
            assert!(refusal(Package::from_tar_gz(&archive(path, Regular, b""))).contains("inside"), "{path}");
        }
        for kind in [Symlink, Link, Fifo] {
            assert!(refusal(Package::from_tar_gz(&archive("a", kind, b""))).contains("link"));
        }
    }

    #[test]
    fn bytes_files_and_depth_are_bounded() {
        assert!(refusal(Package::default().add("endless", std::io::repeat(0), false)).contains("32 MiB"));
        assert!(refusal(is_wanted(&["a"; MOST_DEPTH + 1].join("/"))).contains("deep"));
        let mut package = Package::default();
        (0..MOST_FILES).for_each(|number| package.add(&number.to_string(), &b""[..], false).unwrap());
        assert!(refusal(package.add("more", &b""[..], false)).contains("2000 files"));
    }
}
