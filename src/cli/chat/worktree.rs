//! `--worktree`: a checkout and a branch of its own for one chat. It is removed only if nothing happened in it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::cli::{Failure, output};

const LONGEST_POINTER: u64 = 8192;

pub(super) struct Worktree {
    repository: PathBuf,
    pub(super) folder: PathBuf,
    branch: String,
    base: String,
    settings: String,
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    // The agent can write hooks, and this git runs outside the sandbox.
    command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
    let ran = command.args(arguments).current_dir(folder).stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| format!("cannot run git: {error}"))?;
    let text = |bytes: &[u8]| crate::cli::output::harmless(String::from_utf8_lossy(bytes).trim());
    if ran.status.success() { Ok(text(&ran.stdout)) } else { Err(text(&ran.stderr)) }
}

/// Where the commits of the worktree at `folder` are kept. Git does not work there without it.
///
/// The agent can rewrite the worktree's `.git`, so the repository must name the worktree in turn.
pub(super) fn shared_git_folder(folder: &Path) -> Option<PathBuf> {
    let named_in = |file: &Path, label: &str| {
        // Reading a pipe would wait for good.
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= LONGEST_POINTER)?;
        let text = std::fs::read_to_string(file).ok()?;
        file.parent()?.join(text.strip_prefix(label)?.trim_end()).canonicalize().ok()
    };
    let pointer = folder.canonicalize().ok()?.join(".git");
    let entry = named_in(&pointer, "gitdir: ")?;
    let shared = entry.parent().filter(|list| list.ends_with("worktrees"))?.parent()?;
    let is_repository = shared.join("HEAD").is_file() && shared.join("objects").is_dir();
    (is_repository && named_in(&entry.join("gitdir"), "")? == pointer).then(|| shared.to_owned())
}

impl Worktree {
    pub(super) fn create(from: &Path) -> Result<Self, Failure> {
        let unfit = |why| Failure::Usage(format!("--worktree needs a git repository with a commit: {why}"));
        let repository = PathBuf::from(git(from, &["rev-parse", "--show-toplevel"]).map_err(unfit)?);
        let base = git(from, &["rev-parse", "--verify", "HEAD"]).map_err(unfit)?;
        let name = format!("petasos-{:08x}", rand::random::<u32>());
        let (branch, place) = (format!("petasos/{name}"), format!(".worktrees/{name}"));
        git(&repository, &["worktree", "add", "-b", &branch, &place, &base])
            .map_err(|why| Failure::Other(format!("cannot make a worktree: {why}")))?;
        // Keeps the folder out of `git status` without a change to the project's own files.
        std::fs::File::create_new(repository.join(".worktrees/.gitignore"))
            .and_then(|mut file| file.write_all(b"*\n"))
            .ok();
        let folder = repository.join(place);
        let settings = git(&folder, &["config", "--list"]).unwrap_or_default();
        Ok(Self { folder, repository, branch, base, settings })
    }

    /// Ignored files count as changes too, and so does any doubt.
    fn is_untouched(&self) -> bool {
        let status =
            ["status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=dirty"];
        // First, since new settings could have `git status` run a program outside the sandbox.
        git(&self.folder, &["config", "--list"]).is_ok_and(|settings| settings == self.settings)
            && git(&self.folder, &status).is_ok_and(|changes| changes.is_empty())
            && git(&self.folder, &["rev-parse", "HEAD", &self.branch]) == Ok(format!("{0}\n{0}", self.base))
            // A commit that was left behind is known only to this log, which goes with the worktree.
            && git(&self.folder, &["rev-list", "--walk-reflogs", "HEAD"])
                .is_ok_and(|visited| visited.lines().all(|commit| commit == self.base))
    }

    /// The folder, if it stays.
    pub(super) fn close(self) -> Option<PathBuf> {
        let remove = || git(&self.repository, &["worktree", "remove", &self.folder.to_string_lossy()]);
        if self.is_untouched() && remove().is_ok() {
            git(&self.repository, &["branch", "-d", &self.branch]).ok();
            return None;
        }
        output::note(format_args!(
            "Kept your changes in {}, on the branch {}.",
            self.folder.display(),
            self.branch
        ));
        Some(self.folder)
    }
}
