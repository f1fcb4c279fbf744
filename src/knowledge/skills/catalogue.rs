//! Finding the skills: in the home, in external folders and in the binary. The first of a name wins.

use std::collections::BTreeMap;
use std::fs::DirEntry;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::manifest::{self, Manifest, slug};
use super::{SKILL_FILE, bundled, files};

const DEEPEST: usize = 6;
const MOST_FOLDERS: usize = 20_000;
pub(super) const NOT_SKILLS: [&str; 4] = ["node_modules", "venv", "site-packages", "__pycache__"];
/// In a skill, these hold its files and never another skill.
pub(super) const SUPPORT_FOLDERS: [&str; 4] = ["references", "templates", "scripts", "assets"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Shelf {
    /// The home's `skills/`, the only one that is ever written.
    Installed,
    External,
    Bundled,
}

#[derive(Clone, Debug)]
pub(crate) struct Skill {
    pub(crate) manifest: Manifest,
    /// The folders between the shelf and its own, such as `devops`. May be empty.
    pub(crate) category: String,
    pub(crate) shelf: Shelf,
    /// Without links. A bundled skill's is relative, and is not on the disk.
    pub(crate) folder: PathBuf,
    /// `SKILL.md`, in the letter case in which it was saved.
    pub(super) file: String,
    /// If its folder has a dot entry, such as `.env` or `.git`: the other entries, without links.
    pub(super) shared_parts: Option<Vec<PathBuf>>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the skill in {} is not loaded: {reason}", folder.display())]
pub(crate) struct Broken {
    pub(crate) folder: PathBuf,
    pub(crate) reason: String,
}

/// Why a name leads to no folder in the home.
pub(super) enum Elsewhere {
    On(Shelf),
    Nowhere,
}

/// Inode, size, and the time of the last change.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
pub(crate) struct Catalogue {
    by_slug: BTreeMap<String, Skill>,
    pub(crate) broken: Vec<Broken>,
    /// Of each folder and file that was read.
    stamps: Vec<(PathBuf, Stamp)>,
}

impl Catalogue {
    pub(super) fn read(installed: &Path, external: &[PathBuf]) -> Self {
        let mut catalogue = Self::default();
        // Members write in `scopes`, and the home's own files are no skill's.
        let home = installed.parent().and_then(|home| home.canonicalize().ok());
        let is_private = |real: &Path| {
            home.as_ref().is_some_and(|home| home.starts_with(real) || real.starts_with(home.join("scopes")))
        };
        let written = [(installed, Shelf::Installed)].into_iter();
        let mut roots: Vec<(PathBuf, Shelf)> = Vec::new();
        for (root, shelf) in written.chain(external.iter().map(|root| (root.as_path(), Shelf::External))) {
            catalogue.watch(root);
            match root.canonicalize() {
                Ok(real) if roots.iter().any(|(known, _)| real == *known) => {}
                Ok(real) if is_private(&real) => {
                    catalogue
                        .refuse(root, "the folder holds people's files; name one with only skills".into());
                }
                Ok(real) => roots.push((real, shelf)),
                Err(error) if error.kind() == ErrorKind::NotFound && !root.is_symlink() => {}
                Err(error) => catalogue.refuse(root, format!("the folder cannot be read: {error}")),
            }
        }
        for (root, shelf) in &roots {
            catalogue.walk(root, *shelf, &roots);
        }
        for (path, text) in bundled::FILES.iter().filter(|(path, _)| Path::new(path).ends_with(SKILL_FILE)) {
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            catalogue.add(Path::new(""), folder, Shelf::Bundled, SKILL_FILE, text, None);
        }
        catalogue
    }

    /// By name, disabled and unfit ones included.
    pub(crate) fn skills(&self) -> impl Iterator<Item = &Skill> {
        self.by_slug.values()
    }

    /// By its name in any spelling, by its folder's name, or as `category/folder`.
    pub(crate) fn find(&self, name: &str) -> Option<&Skill> {
        let wanted = slug(name);
        self.by_slug.get(&wanted).or_else(|| {
            self.skills().find(|skill| {
                let folder = name_of(&skill.folder);
                !wanted.is_empty()
                    && (slug(&folder) == wanted || slug(&format!("{}/{folder}", skill.category)) == wanted)
            })
        })
    }

    /// The folder of a skill in the home, and the skill unless it is broken.
    pub(super) fn installed(&self, shelf: &Path, name: &str) -> Result<(&Path, Option<&Skill>), Elsewhere> {
        let shelf = shelf.canonicalize().ok();
        let broken = self.broken.iter().map(|broken| &broken.folder).find(|folder| {
            folder.parent().zip(shelf.as_ref()).is_some_and(|(above, shelf)| above.starts_with(shelf))
                && slug(&name_of(folder)) == slug(name)
        });
        match (self.find(name), broken) {
            (Some(skill), _) if skill.shelf == Shelf::Installed => Ok((&skill.folder, Some(skill))),
            (_, Some(folder)) => Ok((folder, None)),
            (Some(skill), None) => Err(Elsewhere::On(skill.shelf)),
            (None, None) => Err(Elsewhere::Nowhere),
        }
    }

    /// Lists no folder and reads no file.
    pub(super) fn is_current(&self) -> bool {
        self.stamps.iter().all(|(path, then)| stamp(path) == *then)
    }

    fn walk(&mut self, root: &Path, shelf: Shelf, roots: &[(PathBuf, Shelf)]) {
        let mut waiting = vec![(root.to_owned(), 0)];
        for _ in 0..MOST_FOLDERS {
            let Some((folder, depth)) = waiting.pop() else { return };
            self.watch(&folder);
            let mut entries: Vec<_> = match folder.read_dir() {
                Ok(entries) => entries.flatten().collect(),
                Err(error) => {
                    self.refuse(&folder, format!("the folder cannot be read: {error}"));
                    continue;
                }
            };
            entries.sort_by_cached_key(DirEntry::file_name);
            let named = |wanted: &str| {
                let mut names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
                names.find(|name| name.eq_ignore_ascii_case(wanted))
            };
            let mut file = named(SKILL_FILE);
            // A file in `skills/` itself would make all others its parts.
            if let Some(file) = file.take_if(|_| depth == 0 && shelf == Shelf::Installed) {
                self.refuse(&folder, format!("{file} needs a folder of its own; move it into one"));
            } else if let Some(file) = &file {
                self.load(root, &folder, shelf, file, shared_parts(&entries));
            } else if let Some(file) = named("SKILL.md.txt").or_else(|| named("SKILL.txt")) {
                self.refuse(&folder, format!("its file is called {file}; rename it to {SKILL_FILE}"));
            }
            for entry in entries.iter().rev() {
                let (path, name) = (entry.path(), name_of(&entry.path()));
                let supports = file.is_some() && SUPPORT_FOLDERS.contains(&name.as_str());
                if is_clutter(&name) || supports {
                    continue;
                }
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() && depth < DEEPEST => waiting.push((path, depth + 1)),
                    Ok(kind) if kind.is_dir() && path.join(SKILL_FILE).exists() => {
                        self.refuse(&path, format!("it lies more than {DEEPEST} folders deep; move it up"));
                    }
                    Ok(kind) if kind.is_symlink() && file.is_none() => self.note_link(&path, roots),
                    _ => {}
                }
            }
        }
        if !waiting.is_empty() {
            self.refuse(root, format!("only {MOST_FOLDERS} folders are searched; name a narrower one"));
        }
    }

    /// What a link leads to would become readable for every member.
    fn note_link(&mut self, link: &Path, roots: &[(PathBuf, Shelf)]) {
        let Ok(real) = link.canonicalize() else { return };
        if real.is_dir() && !roots.iter().any(|(root, _)| real.starts_with(root)) {
            self.refuse(link, format!("it is a link; add {} to skills.external_dirs", real.display()));
        }
    }

    fn load(&mut self, root: &Path, folder: &Path, shelf: Shelf, file: &str, parts: Option<Vec<PathBuf>>) {
        self.watch(&folder.join(file));
        match files::read(folder, file.as_ref()) {
            Ok(text) => self.add(root, folder, shelf, file, &text, parts),
            Err(error) => self.refuse(folder, format!("{file} cannot be used: {error}")),
        }
    }

    fn add(
        &mut self,
        root: &Path,
        folder: &Path,
        shelf: Shelf,
        file: &str,
        text: &str,
        shared_parts: Option<Vec<PathBuf>>,
    ) {
        let manifest = match manifest::parse(text, &name_of(folder)) {
            Ok((manifest, _)) => manifest,
            Err(flaw) => return self.refuse(folder, flaw.to_string()),
        };
        let key = slug(&manifest.name);
        match self.by_slug.get(&key) {
            Some(first) if first.shelf == shelf && first.folder != folder => {
                self.refuse(folder, format!("{} has the same name; rename one", first.folder.display()));
            }
            Some(_) => {}
            None => {
                let between = folder.strip_prefix(root).ok().and_then(Path::parent).unwrap_or(Path::new(""));
                let category = crate::domain::text::one_line(&between.to_string_lossy(), 100);
                let skill = Skill {
                    manifest,
                    category,
                    shelf,
                    folder: folder.into(),
                    file: file.into(),
                    shared_parts,
                };
                self.by_slug.insert(key, skill);
            }
        }
    }

    fn watch(&mut self, path: &Path) {
        self.stamps.push((path.to_owned(), stamp(path)));
    }

    fn refuse(&mut self, folder: &Path, reason: String) {
        self.broken.push(Broken { folder: folder.to_owned(), reason });
    }
}

fn shared_parts(entries: &[DirEntry]) -> Option<Vec<PathBuf>> {
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_shared =
        |entry: &&DirEntry| !is_hidden(entry) && entry.file_type().is_ok_and(|it| !it.is_symlink());
    entries.iter().any(is_hidden).then(|| entries.iter().filter(is_shared).map(DirEntry::path).collect())
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}

pub(super) fn is_clutter(name: &str) -> bool {
    name.starts_with('.') || NOT_SKILLS.contains(&name)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
