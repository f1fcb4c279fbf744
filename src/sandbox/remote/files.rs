//! Files on the other machine. Paths are absolute.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Away;
use super::link::{Reply, quote};
use crate::sandbox::SandboxError;

const LARGEST_LISTING: u64 = 16 << 20;
const LARGEST_ARCHIVE: u64 = 256 << 20;

/// Says the file's mode, and prints it.
const FETCH: &str = r#"
[ -e "$path" ] || exit 71
[ ! -d "$path" ] || exit 72
[ -f "$path" ] || exit 73
size=$(wc -c <"$path") || exit 1
[ $size -le "$most" ] || exit 74
printf 'petasos-said %s\0' "$(stat -Lc %a "$path" 2>/dev/null || stat -Lf %Lp "$path" 2>/dev/null)" >&2
exec cat "$path""#;

/// The input is all new content in a row. `draft NUMBER PATH START LENGTH MODE` puts a part of it beside its
/// target, so that a broken connection or a full disk changes nothing.
const DRAFT: &str = r#"
set -e
fail() { printf '%s\n' "$*" >&2; exit 1; }
all=$(mktemp) drafts=
trap 'eval "rm -f \"\$all\" $drafts"' EXIT
cat >"$all"
[ $(wc -c <"$all") -eq "$total" ] || fail 'the transfer was cut short'
draft() {
    target=$2
    [ ! -L "$target" ] || target=$(readlink -f "$target")
    new=${target%/*}/.petasos-$stamp-$1
    eval "target$1=\$target draft$1=\$new"
    drafts="$drafts \"\$draft$1\""
    mkdir -p "${target%/*}/"
    if [ -e "$target" ]; then
        [ -f "$target" ] || fail "$2 is not a regular file"
        [ -w "$target" ] || fail "$2 is read-only"
        cp -p "$target" "$new"
        chmod ug-s "$new"
    fi
    true >"$new"
    [ -z "$5" ] || chmod "$5" "$new"
    [ "$4" -eq 0 ] || tail -c "+$3" "$all" | head -c "$4" >>"$new"
    [ $(wc -c <"$new") -eq "$4" ] || fail "$2 could not be written"
}
"#;

/// Prints what lies below, without what git ignores and without entering hidden folders.
const LIST: &str = r#"
cd "$path" || exit 1
git -c core.fsmonitor=false check-ignore -q . 2>/dev/null
[ $? -ne 1 ] || exec git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard
find . -type d -exec printf '%s/\0' {} + -name '.?*' -prune -o ! -type d -print0 2>/dev/null
exit 0"#;

/// A file's new state.
pub(crate) struct Edit {
    pub(crate) path: PathBuf,
    /// `None` removes it.
    pub(crate) content: Option<Vec<u8>>,
    /// `None` keeps the mode.
    pub(crate) mode: Option<u32>,
}

fn word(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

impl Away {
    /// A nameless copy of a regular file of at most `most` bytes, with its mode.
    pub(crate) fn fetch(&self, path: &Path, most: u64) -> Result<File, SandboxError> {
        let (copy, reply) = self.download(&format!("path={} most={most}{FETCH}", word(path)), most)?;
        match reply.code() {
            Some(0) => {}
            Some(71) => return Err(SandboxError::Missing(path.to_owned())),
            Some(72) => return Err(SandboxError::Folder(path.to_owned())),
            Some(73) => return Err(SandboxError::Special(path.to_owned())),
            Some(74) => {
                return Err(self.remote.failure(format_args!(
                    "{} is over {} MiB, too large to fetch: cut it down with a command",
                    path.display(),
                    most >> 20
                )));
            }
            _ => return Err(self.remote.failure(reply.complaint())),
        }
        let mode = reply.remarks.said().and_then(|mode| u32::from_str_radix(&mode, 8).ok()).unwrap_or(0o644);
        copy.set_permissions(Permissions::from_mode(mode & 0o777)).map_err(SandboxError::at(path))?;
        Ok(copy)
    }

    /// Whether `test` holds with this flag, such as `-L`.
    pub(crate) fn test(&self, flag: &'static str, path: &Path) -> Result<bool, SandboxError> {
        let reply = self.upload(&format!("[ {flag} {} ] || exit 71", word(path)), &mut io::empty())?;
        if reply.code() == Some(71) { Ok(false) } else { self.require_success(&reply).map(|()| true) }
    }

    /// Changes no file until all new content has arrived.
    pub(crate) fn apply(&self, edits: &[Edit]) -> Result<(), SandboxError> {
        let contents: Vec<&[u8]> = edits.iter().filter_map(|edit| edit.content.as_deref()).collect();
        let sized = edits.iter().map(|edit| {
            (edit.path.as_path(), edit.content.as_ref().map(|content| content.len() as u64), edit.mode)
        });
        self.require_success(&self.upload(&changing(sized), &mut contents.concat().as_slice())?)
    }

    pub(crate) fn put(&self, path: &Path, mut file: File) -> Result<(), SandboxError> {
        let size = file.metadata().map_err(SandboxError::at(path))?.len();
        self.require_success(&self.upload(&changing([(path, Some(size), None)].into_iter()), &mut file)?)
    }

    /// The paths below a folder, in order, each with whether it is a folder.
    pub(crate) fn list(&self, folder: &Path) -> Result<BTreeSet<(PathBuf, bool)>, SandboxError> {
        let (mut listing, reply) = self.download(&format!("path={}{LIST}", word(folder)), LARGEST_LISTING)?;
        self.require_success(&reply)?;
        let (mut bytes, mut entries) = (Vec::new(), BTreeSet::new());
        listing.read_to_end(&mut bytes).map_err(SandboxError::at(folder))?;
        for line in String::from_utf8_lossy(&bytes).split('\0') {
            // Git names only files.
            for (height, path) in Path::new(line.strip_prefix("./").unwrap_or(line)).ancestors().enumerate() {
                let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
                if path.is_relative() && path.parent().is_some_and(|above| !above.iter().any(is_hidden)) {
                    entries.insert((path.components().collect(), height > 0 || line.ends_with('/')));
                }
            }
        }
        Ok(entries)
    }

    /// Tar archives in a row, of those `names` below `folder` that are readable regular files under 8 MB.
    pub(crate) fn archive(&self, folder: &Path, names: &[PathBuf]) -> Result<File, SandboxError> {
        let names: Vec<String> = names.iter().map(|name| word(&Path::new(".").join(name))).collect();
        // Without these, Apple's tar adds files, and GNU's reads a backslash in a name as an escape.
        let script = format!(
            "cd {} && command -v tar >&2 || {{ echo 'searching needs the folder, and tar' >&2; exit 1; }}\n\
             COPYFILE_DISABLE=1 TAR_OPTIONS=--no-unquote find {} -prune -type f -size -16384 -exec tar -cf - {{}} + 2>/dev/null\nexit 0",
            word(folder),
            names.join(" ")
        );
        let (archive, reply) = self.download(&script, LARGEST_ARCHIVE)?;
        self.require_success(&reply).map(|()| archive)
    }

    fn download(&self, script: &str, most: u64) -> Result<(File, Reply), SandboxError> {
        let failed = SandboxError::at::<io::Error>(&self.scratch);
        let mut copy = tempfile::tempfile_in(&self.scratch).map_err(&failed)?;
        let reply = self.wait(self.remote.exchange(script, &mut io::empty(), &mut copy, most))?;
        copy.rewind().map_err(&failed)?;
        Ok((copy, reply))
    }

    fn upload(&self, script: &str, source: &mut impl Read) -> Result<Reply, SandboxError> {
        self.wait(self.remote.exchange(script, source, &mut io::sink(), 1 << 20))
    }

    fn require_success(&self, reply: &Reply) -> Result<(), SandboxError> {
        if reply.code() == Some(0) { Ok(()) } else { Err(self.remote.failure(reply.complaint())) }
    }
}

/// Takes each file's path, new length and mode.
fn changing<'p>(files: impl Iterator<Item = (&'p Path, Option<u64>, Option<u32>)>) -> String {
    let (mut drafts, mut commits, mut total) = (String::new(), String::new(), 0);
    for (number, (path, length, mode)) in files.enumerate() {
        let (path, mode) = (word(path), mode.map(|mode| format!("{:o}", mode & 0o777)).unwrap_or_default());
        if let Some(length) = length {
            drafts.push_str(&format!("draft {number} {path} {} {length} '{mode}'\n", total + 1));
            commits.push_str(&format!("mv -f \"$draft{number}\" \"$target{number}\"\n"));
            total += length;
        } else {
            drafts.push_str(&format!("[ -w \"$(dirname {path})\" ] || fail {path} cannot be removed\n"));
            commits.push_str(&format!("rm -f {path}\n"));
        }
    }
    format!("total={total} stamp={:016x}{DRAFT}{drafts}{commits}", rand::random::<u64>())
}
