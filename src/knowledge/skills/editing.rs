//! Changes that the model makes to installed skills. Each is checked first, and is whole or not made.

use std::path::{Path, PathBuf};

use super::catalogue::{Elsewhere, SUPPORT_FOLDERS, is_clutter, name_of};
use super::files::{self, FileError};
use super::hub::{HubError, set_aside};
use super::manifest::LONGEST_NAME;
use super::wording::LONGEST_INSTRUCTIONS;
use super::{Catalogue, Flaw, SKILL_FILE, Shelf, Skills, parse, slug};
use crate::config::{MAX_FILE_BYTES, lock_folder};
use crate::knowledge::{Threat, scan};
use crate::sandbox::{Access, SandboxError, Space};

pub(crate) enum Edit<'a> {
    Create {
        category: Option<&'a str>,
        text: &'a str,
    },
    /// Without `file`, these two change `SKILL.md`.
    Write {
        file: Option<&'a str>,
        text: &'a str,
    },
    Patch {
        file: Option<&'a str>,
        old: &'a str,
        new: &'a str,
        all: bool,
    },
    RemoveFile(&'a str),
    Delete,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum EditError {
    #[error(
        "a name or category has up to {LONGEST_NAME} of a-z, 0-9, `-`, `_` and `.`, a letter or digit first"
    )]
    Name,
    #[error("{} is taken; patch or edit that skill, or choose another name or category", .0.display())]
    Taken(PathBuf),
    #[error("there is no such skill; see skills_list")]
    Unknown,
    #[error("{0} skills are read-only; create one of the same name, and that is used instead")]
    ReadOnly(Shelf),
    #[error("its folder holds other skills; delete those first")]
    HoldsOthers,
    #[error("file_path must be below references/, templates/, scripts/ or assets/")]
    Place,
    #[error("SKILL.md would be broken: {0}")]
    Flaw(#[from] Flaw),
    #[error("SKILL.md needs `---`, `name: {0}`, `description: …` and `---` lines, and then instructions")]
    Incomplete(String),
    #[error("SKILL.md may have {LONGEST_INSTRUCTIONS} characters; move the details to references/")]
    TooLong,
    #[error("the text is refused, because {0}")]
    Threat(#[from] Threat),
    #[error("old_string is not in the file; skill_view with a file_path shows it as it is saved")]
    NoMatch,
    #[error("old_string is in the file {0} times; add text around it, or set replace_all")]
    Ambiguous(usize),
    #[error("the file cannot be used: {0}")]
    File(#[from] FileError),
    #[error("{0}")]
    Archive(#[from] HubError),
    #[error("the skills folder cannot be changed: {0}")]
    Disk(#[from] std::io::Error),
}

impl From<SandboxError> for EditError {
    fn from(error: SandboxError) -> Self {
        Self::File(error.into())
    }
}

struct Target {
    name: String,
    folder: PathBuf,
    /// `SKILL.md`, as it is spelt there.
    main: PathBuf,
}

impl Skills {
    /// Returns the path that was written or removed, or where a deleted skill went.
    pub(crate) fn edit(&self, name: &str, edit: &Edit) -> Result<PathBuf, EditError> {
        std::fs::create_dir_all(&self.installed)?;
        let root = self.installed.canonicalize()?;
        let _lock = lock_folder(&root)?;
        let catalogue = self.reload();
        let existing = || Target::existing(&catalogue, &root, name);
        let changed = match *edit {
            Edit::Create { category, text } => {
                let target = Target::new(&catalogue, &root, name.trim(), category)?;
                scan(text)?;
                target.write(&target.main, text)
            }
            Edit::Write { file, text } => {
                let target = existing()?;
                scan(text)?;
                target.write(&target.file(file)?, text)
            }
            Edit::Patch { file, old, new, all } => existing()?.patch(file, old, new, all),
            Edit::RemoveFile(file) => existing()?.remove(file),
            Edit::Delete => existing()?.archive(&catalogue, &root),
        }?;
        self.reload();
        Ok(changed)
    }
}

impl Target {
    fn new(
        catalogue: &Catalogue,
        root: &Path,
        name: &str,
        category: Option<&str>,
    ) -> Result<Self, EditError> {
        let category = category.map(str::trim).filter(|category| !category.is_empty());
        if !category.into_iter().chain([name]).all(is_folder_name) {
            return Err(EditError::Name);
        }
        let folder = root.join(category.unwrap_or_default()).join(name);
        let mut installed = catalogue.skills().filter(|skill| skill.shelf == Shelf::Installed);
        match installed.find(|it| slug(&it.manifest.name) == slug(name) || folder.starts_with(&it.folder)) {
            Some(other) => Err(EditError::Taken(other.folder.clone())),
            None if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) => {
                Err(EditError::Taken(folder))
            }
            None => Ok(Self { name: name.to_owned(), folder, main: SKILL_FILE.into() }),
        }
    }

    /// A broken one too, so that it can be mended.
    fn existing(catalogue: &Catalogue, root: &Path, name: &str) -> Result<Self, EditError> {
        match catalogue.installed(root, name) {
            Ok((folder, skill)) => Ok(Self {
                name: skill.map_or_else(|| name_of(folder), |skill| skill.manifest.name.clone()),
                folder: folder.to_owned(),
                main: skill.map_or(SKILL_FILE, |skill| skill.file.as_str()).into(),
            }),
            Err(Elsewhere::On(shelf)) => Err(EditError::ReadOnly(shelf)),
            Err(Elsewhere::Nowhere) => Err(EditError::Unknown),
        }
    }

    fn file(&self, written: Option<&str>) -> Result<PathBuf, EditError> {
        let file = files::relative(&self.folder, written.unwrap_or_default())?;
        if file.as_os_str().is_empty() || file.as_os_str().eq_ignore_ascii_case(SKILL_FILE) {
            return Ok(self.main.clone());
        }
        let supports =
            SUPPORT_FOLDERS.iter().any(|folder| file.parent().is_some_and(|it| it.starts_with(folder)));
        supports.then_some(file).ok_or(EditError::Place)
    }

    /// Through a link, even one that stays inside, `SKILL.md` could be changed unchecked.
    fn unlinked(&self, file: &Path) -> Result<(Space, PathBuf), EditError> {
        let (space, path) = (Space::within(&self.folder, Access::Write), self.folder.join(file));
        if space.locate(&path, Access::Write)? != path {
            return Err(FileError::Disk("it is a link; change the file that it leads to".to_owned()).into());
        }
        Ok((space, path))
    }

    fn write(&self, file: &Path, text: &str) -> Result<PathBuf, EditError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(FileError::TooLarge.into());
        }
        if text.contains('\0') {
            return Err(FileError::NotText.into());
        }
        if file == self.main {
            let (manifest, body) = parse(text, &self.name)?;
            if !manifest.complete || body.is_empty() || slug(&manifest.name) != slug(&self.name) {
                return Err(EditError::Incomplete(self.name.clone()));
            }
            if text.chars().count() > LONGEST_INSTRUCTIONS {
                return Err(EditError::TooLong);
            }
        }
        let (space, path) = self.unlinked(file)?;
        let mode = (file.starts_with("scripts") && !path.exists()).then_some(0o755);
        space.draft(&path, &mut text.as_bytes(), mode)?.commit()?;
        Ok(path)
    }

    fn patch(&self, file: Option<&str>, old: &str, new: &str, all: bool) -> Result<PathBuf, EditError> {
        let file = self.file(file)?;
        let before = files::read(&self.folder, &file)?;
        let ending = if before.contains("\r\n") { "\r\n" } else { "\n" };
        let [old, new] = [old, new].map(|text| text.replace("\r\n", "\n").replace('\n', ending));
        match before.matches(&old).count() {
            count if count == 0 || old.is_empty() => return Err(EditError::NoMatch),
            count if count > 1 && !all => return Err(EditError::Ambiguous(count)),
            count if count.saturating_mul(new.len()) > MAX_FILE_BYTES => {
                return Err(FileError::TooLarge.into());
            }
            _ => {}
        }
        let after = before.replace(&old, &new);
        // The whole, since a threat can be built from pieces. What the owner wrote is not held against a patch.
        let passes = |text: &str| scan(text.trim_start_matches('\u{feff}'));
        passes(if passes(&before).is_ok() { &after } else { &new })?;
        self.write(&file, &after)
    }

    fn remove(&self, file: &str) -> Result<PathBuf, EditError> {
        let file = Some(self.file(Some(file))?).filter(|file| *file != self.main).ok_or(EditError::Place)?;
        let (space, path) = self.unlinked(&file)?;
        space.remove(&path)?;
        Ok(path)
    }

    fn archive(&self, catalogue: &Catalogue, root: &Path) -> Result<PathBuf, EditError> {
        if catalogue
            .skills()
            .any(|skill| skill.folder != self.folder && skill.folder.starts_with(&self.folder))
        {
            return Err(EditError::HoldsOthers);
        }
        Ok(set_aside(root, &self.folder)?)
    }
}

fn is_folder_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= LONGEST_NAME
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "-_.".contains(c))
        && !is_clutter(name)
}
