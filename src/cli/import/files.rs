//! The persona, memory, scripts, hooks, plugins, skills and jobs' output, and a word on whatever else the home holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use md5::Md5;
use petasos_adapter::{Platform, UserId};
use rustix::fs::FileType;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Failure, Import, make_folder, unwritable, word};
use crate::config::{DRAFT_PREFIX, Plugin, read_text, walk};
use crate::domain::Handle;
use crate::knowledge::memory;
use crate::store::Fate;
use crate::tools::hooks::Consent;

pub(super) const MEMORIES: [&str; 2] = ["memories/MEMORY.md", "memories/USER.md"];
const BETWEEN_ENTRIES: &str = "\n§\n";
const OUTPUTS: &str = "cron/output";
const RECALL_SETTINGS: [&str; 2] = ["honcho.json", "supermemory.json"];
const SKILL: &str = "SKILL.md";
/// What comes, and what only a running Hermes needs.
const ACCOUNTED_FOR: &str = "config.yaml SOUL.md auth.json state.db state.db-wal state.db-shm sessions memories skills \
    hooks agent-hooks plugins shell-hooks-allowlist.json honcho.json supermemory.json \
    scripts cron platforms pairing channel_directory.json webhook_subscriptions.json profiles active_profile \
    gateway.pid gateway_state.json processes.json memory_store.db memory_store.db-wal memory_store.db-shm";

impl Import {
    pub(super) fn files(&mut self, jobs: &[Value]) -> Result<(), Failure> {
        if self.source.join("SOUL.md").exists() {
            self.copy("persona files", Path::new("SOUL.md"))?;
        }
        for name in RECALL_SETTINGS {
            if self.source.join(name).exists() {
                self.copy("settings of recall services", Path::new(name))?;
            }
        }
        MEMORIES.iter().try_for_each(|name| self.memory(name))?;
        self.listing("scripts").iter().try_for_each(|file| self.copy("scripts", file))?;
        self.hooks_and_plugins()?;
        let mut outputs = self.listing(OUTPUTS);
        for job in jobs {
            let origin = &job["origin"];
            let user = word(&origin["user_id"]).or(word(&origin["chat_id"]));
            if let (Some(id), Some(platform), Some(user)) =
                (word(&job["id"]), word(&origin["platform"]), user)
                && self
                    .store
                    .was_forgotten(&Handle { platform: Platform::new(platform), user: UserId::new(user) })?
            {
                let folder = Path::new(OUTPUTS).join(id);
                outputs.retain(|file| !file.starts_with(&folder));
            }
        }
        outputs.iter().try_for_each(|file| self.copy("outputs of jobs", file))?;
        self.skills(jobs)
    }

    fn hooks_and_plugins(&mut self) -> Result<(), Failure> {
        for (folder, kind) in
            [("hooks", "files of hooks"), ("agent-hooks", "files of hooks"), ("plugins", "files of plugins")]
        {
            self.listing(folder).iter().try_for_each(|file| self.copy(kind, file))?;
        }
        for folder in Plugin::folders(&self.source).iter().filter(|folder| Plugin::runs_in_hermes(folder)) {
            let name = folder.file_name().unwrap_or_default().display();
            self.report.note(format!(
                "The plugin {name} is Python that runs inside Hermes, which is not supported."
            ));
        }
        // Its commands move as those in config.yaml do, so that they still match.
        if let Some(text) = self.text(Consent::FILE) {
            let fate = self.whole(Consent::FILE, &self.moved(&text))?;
            self.report.tell("lists of accepted hooks", Consent::FILE, fate);
        }
        Ok(())
    }

    fn memory(&mut self, name: &str) -> Result<(), Failure> {
        let Some(text) = self.text(name) else { return Ok(()) };
        let before = memory::parse(&read_text(&self.work.join(name))?);
        self.whole(name, &text)?;
        let mut ours = memory::parse(&read_text(&self.work.join(name))?);
        for entry in memory::parse(&text) {
            let (item, here) = (format!("entry of {name}: {entry}"), ours.contains(&entry).then_some(""));
            self.bring(&item, "", here, || {
                ours.push(entry);
                self.write(name, &ours.join(BETWEEN_ENTRIES))
            })?;
        }
        let new = ours.iter().filter(|entry| !before.contains(entry)).count();
        self.report.count("memory entries", new);
        if new > 0 {
            self.report.note(format!(
                "Hermes had one {name} for everybody. It is now the owner's alone; other people and groups start with none."
            ));
        }
        Ok(())
    }

    fn skills(&mut self, jobs: &[Value]) -> Result<(), Failure> {
        let files = self.listing("skills");
        let folders: BTreeSet<&Path> =
            files.iter().filter(|file| file.ends_with(SKILL)).filter_map(|file| file.parent()).collect();
        let mut skills: BTreeMap<&Path, Vec<&PathBuf>> = BTreeMap::new();
        for file in &files {
            if let Some(outermost) = file.ancestors().filter(|above| folders.contains(above)).last() {
                skills.entry(outermost).or_default().push(file);
            }
        }
        let manifest = self.text("skills/.bundled_manifest").unwrap_or_default();
        let bundled: BTreeMap<&str, &str> = manifest
            .lines()
            .filter_map(|line| line.trim().rsplit_once(':'))
            .map(|(name, sum)| (sum, name))
            .collect();
        let usage = self.json("skills/.usage.json").unwrap_or_default();
        let is_used = |name: &str| {
            let loads = |job: &Value| {
                job["skill"] == name || job["skills"].as_array().is_some_and(|all| all.contains(&name.into()))
            };
            usage[name]["use_count"].as_u64() > Some(0) || jobs.iter().any(loads)
        };
        let mut unused = 0;
        for (folder, files) in skills {
            let sum = if bundled.is_empty() { None } else { self.sum_as_hermes(folder, &files).ok() };
            match sum.and_then(|sum| bundled.get(&*sum)) {
                Some(name) if !is_used(name) => unused += 1,
                _ => self.skill(folder, &files)?,
            }
        }
        if unused > 0 {
            self.report.left(format!(
                "{unused} of Hermes's own skills, which nobody changed or used: `petasos skills install FOLDER` adds one"
            ));
        }
        Ok(())
    }

    /// What Hermes records of a skill that it installs, to see later whether it was changed.
    fn sum_as_hermes(&self, folder: &Path, files: &[&PathBuf]) -> io::Result<String> {
        let mut sum = Md5::new();
        for file in files {
            sum.update(file.strip_prefix(folder).unwrap_or(file).as_os_str().as_encoded_bytes());
            feed(&mut sum, &self.source.join(file))?;
        }
        Ok(hex::encode(sum.finalize()))
    }

    /// No file joins a skill that was deleted here, or another one of the same name.
    fn skill(&mut self, folder: &Path, files: &[&PathBuf]) -> Result<(), Failure> {
        let main = folder.join(SKILL);
        let came = self.store.import_mark(&item(&main))?.is_some();
        match (came, file_digest(&self.target.join(&main)).ok()) {
            (true, None) => {}
            (false, Some(ours))
                if file_digest(&self.source.join(&main)).is_ok_and(|theirs| theirs != ours) =>
            {
                self.report.tell("skills", folder.display(), Fate::Kept);
            }
            _ => {
                for file in files {
                    self.copy(if **file == main { "skills" } else { "other files of skills" }, file)?;
                }
            }
        }
        Ok(())
    }

    /// The files below `folder`, in order. A link counts only if it leads to a file below the same folder.
    fn listing(&mut self, folder: &str) -> Vec<PathBuf> {
        let (top, mut files) = (self.source.join(folder), Vec::new());
        let Ok(real) = top.canonicalize() else { return files };
        if !self.source.path().canonicalize().is_ok_and(|source| real.starts_with(source)) {
            self.report.left(format!("{folder}: it is a link that leads out of the Hermes home"));
            return files;
        }
        let mut visit = |below: &Path, entry: io::Result<crate::config::WalkEntry>| {
            let path = Path::new(folder).join(below);
            let is_hermess = folder == "skills" && below.as_os_str().as_encoded_bytes().starts_with(b".");
            let stays_inside =
                || top.join(below).canonicalize().is_ok_and(|to| to.starts_with(&real) && to.is_file());
            match entry.map(|entry| entry.kind()) {
                _ if is_hermess || below.ends_with("__pycache__") || below.ends_with(".git") => {
                    return Ok(false);
                }
                Err(error) => self.report.damaged(path.display(), error),
                Ok(FileType::Directory) => {}
                Ok(FileType::RegularFile) => files.push(path),
                Ok(FileType::Symlink) if stays_inside() => files.push(path),
                Ok(_) => self
                    .report
                    .left(format!("{}: it is neither a file nor a link to one in {folder}/", path.display())),
            }
            Ok(true)
        };
        let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::DIRECTORY;
        let opened = rustix::fs::open(&real, flags, rustix::fs::Mode::empty()).map_err(io::Error::from);
        if let Err(error) = opened.and_then(|start| walk(start, &mut visit)) {
            self.report.damaged(folder, error);
        }
        files.sort();
        files
    }

    fn copy(&mut self, kind: &'static str, name: &Path) -> Result<(), Failure> {
        let (from, to) = (self.source.join(name), self.target.join(name));
        let theirs = match file_digest(&from) {
            Ok(theirs) => theirs,
            Err(error) => {
                self.report.damaged(name.display(), error);
                return Ok(());
            }
        };
        let ours = to.symlink_metadata().is_ok().then(|| file_digest(&to).unwrap_or_default());
        let write = || {
            if self.is_dry() {
                Ok(())
            } else {
                copy_privately(&from, &to).map_err(|error| unwritable(&to, error))
            }
        };
        let fate = self.bring(&item(name), &theirs, ours.as_deref(), write)?;
        self.report.tell(kind, name.display(), fate);
        Ok(())
    }

    pub(super) fn note_the_rest(&mut self) {
        let entries = self.source.path().read_dir().into_iter().flatten().flatten();
        let filled = entries
            .filter(|entry| entry.path().read_dir().map_or(true, |mut inside| inside.next().is_some()));
        let mut names: Vec<String> =
            filled.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| {
            !name.starts_with('.')
                && !name.ends_with(".lock")
                && !ACCOUNTED_FOR.split(' ').any(|known| known == name)
        });
        names.sort();
        if !names.is_empty() {
            self.report.left(format!("files and folders that petasos does not read: {}", names.join(", ")));
        }
    }
}

fn item(name: &Path) -> String {
    format!("file {}", name.display())
}

fn feed(sum: &mut impl Digest, file: &Path) -> io::Result<()> {
    // Opening a pipe would wait for ever.
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut reader = BufReader::new(File::open(file)?);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        sum.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(())
}

fn file_digest(file: &Path) -> io::Result<String> {
    let mut sum = Sha256::new();
    feed(&mut sum, file).map(|()| hex::encode(sum.finalize()))
}

/// Any of them may hold a secret. A crash leaves all of the file or none.
fn copy_privately(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    make_folder(folder)?;
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
    io::copy(&mut File::open(from)?, draft.as_file_mut())?;
    let executable = fs::metadata(from)?.permissions().mode() & 0o100;
    draft.as_file().set_permissions(Permissions::from_mode(0o600 | executable))?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(to).map(drop)?)
}
