//! A project's instructions, from the folder in which the speaker works.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Threat, scan};
use crate::config::{Config, Secrets, misnamed};
use crate::domain::{Envelope, Role, text};
use crate::sandbox::{Access, Sandbox, SandboxError, Space};

const HERMES_NAMES: [&str; 2] = [".hermes.md", "HERMES.md"];
const OTHER_NAMES: [&str; 6] = ["AGENTS.md", "agents.md", "Agents.md", "CLAUDE.md", "claude.md", "Claude.md"];
const PREFACE: &str = "Instructions for the project in your working folder:";
const MOST_BYTES: u64 = 1 << 20;
const MOST_RULE_FILES: usize = 64;
/// In characters.
const USUAL_LIMIT: usize = 20_000;
const HIGHEST_LIMIT: usize = 500_000;

pub(crate) struct ContextFiles {
    sandbox: Arc<Sandbox>,
    secrets: Secrets,
    limit: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("{0}")]
    Sandbox(#[from] SandboxError),
    #[error("it links to a file outside the project")]
    LinksOut,
    #[error("it cannot be read as UTF-8 text: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it holds NUL bytes, as UTF-16 does; save it as UTF-8")]
    Nul,
    #[error("it is larger than 1 MiB")]
    TooLarge,
    #[error("{0}")]
    Threat(#[from] Threat),
}

struct Project<'a> {
    space: &'a Space,
    folder: &'a Path,
    /// The root of its git repository, else `folder`.
    root: &'a Path,
}

impl ContextFiles {
    pub(crate) fn from_config(config: &Config, sandbox: Arc<Sandbox>) -> Self {
        let limit = config.bounded("context_file_max_chars", 0..=10_000_000).filter(|limit| *limit > 0);
        Self { sandbox, secrets: config.secrets(), limit: limit.map(|limit| limit as usize) }
    }

    /// For the system prompt of a model whose window holds `window` tokens. Empty if there are no files.
    pub(crate) fn section(&self, envelope: &Envelope, window: Option<usize>) -> String {
        let space = (envelope.speaker.role > Role::Guest).then(|| self.sandbox.space(envelope));
        // The tools report a space that cannot be made.
        let Some(Ok(space)) = space else { return String::new() };
        let folder = envelope.folder();
        let folder = folder.filter(|folder| folder.is_dir()).unwrap_or(space.workspace());
        // What members write in a group's workspace must not instruct an owner's tools.
        if space.is_visiting() && folder.starts_with(space.workspace()) {
            return String::new();
        }
        let mut granted = folder.ancestors().take_while(|above| space.locate(above, Access::List).is_ok());
        let root = granted.find(|above| above.join(".git").exists()).unwrap_or(folder);
        let Some(found) = (Project { space: &space, folder, root }).first_kind() else {
            for (file, problem) in misnamed(folder, &["HERMES.md", "AGENTS.md", "CLAUDE.md"]) {
                tracing::warn!("{} {problem}", file.display());
            }
            return String::new();
        };
        // 6% of a large window, and at most a quarter of a small one, at four characters a token.
        let fitting = window.map(|window| (window / 25 * 6).clamp(USUAL_LIMIT, HIGHEST_LIMIT).min(window));
        let limit = self.limit.or(fitting).unwrap_or(USUAL_LIMIT);
        format!("{PREFACE}\n\n{}", cut(&self.secrets.mask(&found), limit))
    }
}

impl Project<'_> {
    fn first_kind(&self) -> Option<String> {
        let upwards = self.folder.ancestors().take_while(|above| above.starts_with(self.root));
        let hermes = upwards.flat_map(|above| HERMES_NAMES.map(|name| above.join(name)));
        let mut single = hermes.chain(OTHER_NAMES.map(|name| self.folder.join(name)));
        single.find_map(|path| self.written_out(&path)).or_else(|| {
            let files = self.rule_files();
            let paths = [self.folder.join(".cursorrules")].into_iter().chain(files.iter().take(MOST_RULE_FILES).cloned());
            let mut rules: Vec<String> = paths.filter_map(|path| self.written_out(&path)).collect();
            if files.len() > MOST_RULE_FILES {
                rules.push(format!("[Only the first {MOST_RULE_FILES} files of .cursor/rules are shown. Read the rest there.]"));
            }
            (!rules.is_empty()).then(|| rules.join("\n\n"))
        })
    }

    fn rule_files(&self) -> Vec<PathBuf> {
        let rules = self.folder.join(".cursor/rules");
        let entries = self.space.folder(&rules).and_then(|folder| folder.entries()).unwrap_or_default();
        let paths = entries.into_iter().map(|entry| rules.join(entry.name));
        let is_rule =
            |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("mdc"));
        paths.filter(is_rule).collect()
    }

    /// `None` for a file that is missing or empty.
    fn written_out(&self, path: &Path) -> Option<String> {
        path.symlink_metadata().ok()?;
        let name = text::one_line(&path.strip_prefix(self.root).unwrap_or(path).to_string_lossy(), 100);
        match self.read(path) {
            Ok(text) => (!text.is_empty()).then(|| format!("## {name}\n\n{text}")),
            Err(reason) => {
                tracing::warn!("{} is left out of the prompt: {reason}", path.display());
                Some(format!("[{name} is left out: {reason}. Tell the user if it matters.]"))
            }
        }
    }

    fn read(&self, path: &Path) -> Result<String, Unusable> {
        let real = self.space.locate(path, Access::Read)?;
        // With the sandbox off, nothing else keeps a cloned repository's link from the owner's keys.
        let stays_inside = || {
            self.root.canonicalize().is_ok_and(|root| real.starts_with(root))
                && !self.space.split(&real, Access::Read).is_empty()
        };
        if !self.space.confined() && !stays_inside() {
            return Err(Unusable::LinksOut);
        }
        let file = self.space.open(&real)?;
        if file.metadata()?.len() > MOST_BYTES {
            return Err(Unusable::TooLarge);
        }
        let text = std::io::read_to_string(file.take(MOST_BYTES))?.replace("\r\n", "\n");
        if text.contains('\0') {
            return Err(Unusable::Nul);
        }
        let mut text = text.trim_start_matches('\u{feff}').trim();
        if HERMES_NAMES.iter().any(|name| path.ends_with(name)) {
            text = without_front_matter(text);
        }
        scan(text)?;
        Ok(text.to_owned())
    }
}

fn without_front_matter(text: &str) -> &str {
    let (mut lines, is_fence) = (text.split_inclusive('\n'), |line: &str| line.trim_end() == "---");
    if !(lines.next().is_some_and(is_fence) && lines.any(is_fence)) {
        return text;
    }
    text[text.len() - lines.map(str::len).sum::<usize>()..].trim()
}

/// Keeps the start and the end.
fn cut(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    tracing::warn!("context files are cut from {length} characters to {limit}; see context_file_max_chars");
    let (head, tail) = (limit * 7 / 10, limit / 5);
    format!(
        "{}\n\n[… truncated: {} of {length} characters are left out here. Read the file for the rest …]\n\n{}",
        text.chars().take(head).collect::<String>(),
        length - head - tail,
        text.chars().skip(length - tail).collect::<String>(),
    )
}
