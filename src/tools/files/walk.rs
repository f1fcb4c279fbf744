//! Visits a tree in order of name, as ripgrep would: no links, hidden folders or ignored files.

use std::ffi::OsStr;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::FileType;

use crate::sandbox::{Entry, Folder};

/// Each level holds a descriptor.
pub(super) const DEEPEST: usize = 40;
const IGNORE_FILE: &str = ".gitignore";
pub(super) const LARGEST_IGNORE_FILE: usize = 64 << 10;

/// Takes an entry, the folder that holds it, and its path below the start.
type Visit<'v> = dyn FnMut(&Folder, &Entry, &Path) -> ControlFlow<()> + 'v;

#[derive(Default)]
pub(super) struct Walk {
    /// One for each level, from the start down.
    ignores: Vec<Gitignore>,
    /// Folders that were unreadable, too large or too deep.
    pub(super) skipped: usize,
    /// The first `.gitignore` that was too large to be read to its end, below the start.
    pub(super) cut_rules: Option<PathBuf>,
}

impl Walk {
    pub(super) fn through(&mut self, folder: &Folder, below: &Path, visit: &mut Visit) -> ControlFlow<()> {
        let Ok(entries) = folder.entries() else {
            self.skipped += 1;
            return ControlFlow::Continue(());
        };
        let rules = self.ignore_rules(folder, below);
        self.ignores.push(rules.unwrap_or_else(Gitignore::empty));
        for entry in entries {
            let (path, is_folder) = (below.join(&entry.name), entry.kind == FileType::Directory);
            let rooted = Path::new("/").join(&path);
            let mut verdicts = self.ignores.iter().rev().map(|rules| rules.matched(&rooted, is_folder));
            if verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore()) {
                continue;
            }
            visit(folder, &entry, &path)?;
            if is_folder && !entry.name.as_encoded_bytes().starts_with(b".") {
                match folder.enter(&entry.name) {
                    Ok(inner) if self.ignores.len() < DEEPEST => self.through(&inner, &path, visit)?,
                    _ => self.skipped += 1,
                }
            }
        }
        self.ignores.pop();
        ControlFlow::Continue(())
    }

    /// Read here and not by the crate, which would follow a link.
    fn ignore_rules(&mut self, folder: &Folder, below: &Path) -> Option<Gitignore> {
        let mut bytes = Vec::new();
        let file = folder.open(OsStr::new(IGNORE_FILE)).ok()?;
        file.take(LARGEST_IGNORE_FILE as u64 + 1).read_to_end(&mut bytes).ok()?;
        if bytes.len() > LARGEST_IGNORE_FILE {
            // Half of a rule is another rule: `*.log` could become `*`.
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
            self.cut_rules.get_or_insert_with(|| below.join(IGNORE_FILE));
        }
        let mut rules = GitignoreBuilder::new(Path::new("/").join(below));
        for line in String::from_utf8_lossy(&bytes).trim_start_matches(super::masked::BOM).lines() {
            // Git passes over a malformed line too.
            rules.add_line(None, line).ok();
        }
        rules.build().ok()
    }
}
