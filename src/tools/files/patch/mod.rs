//! `patch`: works out every file's new content in memory, and only then changes any.

mod edit;
#[cfg(test)]
mod fuzz;
mod indent;
mod passages;
#[cfg(test)]
mod tests;
mod v4a;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use similar::TextDiff;

use self::edit::Editor;
pub(crate) use self::passages::{Passage, passages};
use self::v4a::Operation;
use super::checkpoints::Checkpoints;
use super::watch::Watch;
use super::{TOOLSET, masked_write, shown};
use crate::config::Secrets;
use crate::domain::{Footprint, Role, Tool, ToolContext, ToolError, ToolSpec, text};
use crate::sandbox::{Edit, SandboxError};
use crate::tools::{Bench, Place};

/// Of all the files of one call together.
const MOST_BYTES: usize = 10 << 20;
const MOST_LINES: usize = 500_000;
const LONGEST_DIFF: usize = 3000;

pub(super) struct Patch {
    pub(super) bench: Bench,
    pub(super) checkpoints: Arc<Checkpoints>,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    mode: String,
    path: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    #[serde(default)]
    patch: String,
}

impl Arguments {
    /// Models forget `mode`, and fill the other mode's arguments with empty text.
    fn is_v4a(&self) -> bool {
        let has_old = self.old_string.as_ref().is_some_and(|old| !old.is_empty());
        !self.patch.trim().is_empty() && (self.mode == "patch" || !has_old)
    }
}

impl Tool for Patch {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "patch".to_owned(),
            description: "Edit files. mode=replace: in path, swap old_string (copied from the file without line \
                          numbers, with enough lines to be unique) for new_string. mode=patch: several edits at once."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["mode"], "properties": {
                "mode": {"type": "string", "enum": ["replace", "patch"]},
                "path": {"type": "string"},
                "old_string": {"type": "string"},
                "new_string": {"type": "string"},
                "replace_all": {"type": "boolean"},
                "patch": {"type": "string", "description": v4a::EXAMPLE},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn footprint(&self, arguments: &Value, context: &ToolContext) -> Footprint {
        match Arguments::deserialize(arguments) {
            Ok(read) if !read.is_v4a() => super::footprint(&self.bench, arguments, context),
            _ => Footprint::Everything,
        }
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let arguments: Arguments = serde_json::from_value(arguments)?;
        let (place, watch) = (self.bench.workplace(context)?, Watch::new(&context.cancel));
        // Taken before reading, so that two edits of one file cannot lose each other.
        let history = self.checkpoints.open(&place.space, &watch)?;
        let mut plan =
            Plan { place: &place, secrets: &self.bench.secrets, watch: &watch, files: BTreeMap::new() };
        plan.follow(arguments).map_err(|error| match error {
            ToolError::Failed(problem) => ToolError::Failed(format!("no file was changed: {problem}")),
            other => other,
        })?;
        plan.files.retain(|_, file| file.old != file.new);
        if plan.files.is_empty() {
            return Ok("Nothing changed: the new text is the same as the old.".to_owned());
        }
        let report = plan.report();
        let mut files: Vec<(PathBuf, Planned)> = plan.files.into_iter().collect();
        // Removals come last, so that a crash during a move leaves both names.
        files.sort_by_key(|(_, file)| file.new.is_none());
        let edits = files.into_iter().map(|(path, file)| Edit { path, content: file.new, mode: file.mode });
        super::apply(&place, &history, "patch", edits.collect())?;
        Ok(report)
    }
}

struct Plan<'a> {
    place: &'a Place,
    secrets: &'a Secrets,
    watch: &'a Watch,
    /// By the path without links.
    files: BTreeMap<PathBuf, Planned>,
}

/// `None` stands for no such file.
#[derive(Default)]
struct Planned {
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
    mode: Option<u32>,
}

impl Plan<'_> {
    fn follow(&mut self, arguments: Arguments) -> Result<(), ToolError> {
        if arguments.is_v4a() {
            return v4a::parse(&arguments.patch)?
                .into_iter()
                .try_for_each(|operation| self.perform(operation));
        }
        let Arguments { path: Some(path), old_string: Some(old), new_string: Some(new), .. } = &arguments
        else {
            return Err(ToolError::Failed(
                "mode=replace needs path, old_string and new_string; mode=patch needs patch".to_owned(),
            ));
        };
        self.edit(path, |editor| editor.replace(old, new, arguments.replace_all))
    }

    fn perform(&mut self, operation: Operation) -> Result<(), ToolError> {
        match operation {
            Operation::Add { content, .. } if self.secrets.holds_mask(&content) => Err(masked_write()),
            Operation::Add { path, content } => self.create(path, content.into_bytes(), None),
            Operation::Update { path, hunks } => self.edit(path, |editor| editor.apply(&hunks)),
            Operation::Delete { path } => self.remove(path).map(drop),
            Operation::Move { from, to } => {
                let (content, mode) = self.remove(from)?;
                self.create(to, content, mode)
            }
        }
    }

    fn edit(
        &mut self,
        written: &str,
        change: impl FnOnce(&Editor) -> Result<String, ToolError>,
    ) -> Result<(), ToolError> {
        let (secrets, watch) = (self.secrets, self.watch);
        let content = self.existing(written)?.new.get_or_insert_default();
        let Some(text) = str::from_utf8(content).ok().filter(|text| !text.contains('\0')) else {
            return Err(ToolError::Failed(format!(
                "{written} is not UTF-8 text: convert it with a command first"
            )));
        };
        let edited = Editor::new(text, secrets, watch).and_then(|editor| change(&editor));
        *content = edited.map(String::into_bytes).map_err(|error| match error {
            ToolError::Failed(problem) => ToolError::Failed(format!("in {written}, {problem}")),
            other => other,
        })?;
        Ok(())
    }

    fn create(&mut self, written: &str, content: Vec<u8>, mode: Option<u32>) -> Result<(), ToolError> {
        let file = self.file(written)?;
        if file.new.is_some() {
            return Err(ToolError::Failed(format!(
                "{written} exists already: update it, or delete it first"
            )));
        }
        (file.new, file.mode) = (Some(content), mode.or(file.mode));
        Ok(())
    }

    fn remove(&mut self, written: &str) -> Result<(Vec<u8>, Option<u32>), ToolError> {
        let path = self.place.resolve(written);
        let is_link =
            self.place.away.as_ref().map_or_else(|| Ok(path.is_symlink()), |away| away.test("-L", &path))?;
        let file = self.existing(written)?;
        if is_link {
            return Err(ToolError::Failed(format!("{written} is a link: move or delete it with a command")));
        }
        Ok((file.new.take().unwrap_or_default(), file.mode))
    }

    fn existing(&mut self, written: &str) -> Result<&mut Planned, ToolError> {
        let place = self.place;
        let missing = || super::read::explain(place, SandboxError::Missing(place.resolve(written)));
        Some(self.file(written)?).filter(|file| file.new.is_some()).ok_or_else(missing)
    }

    fn file(&mut self, written: &str) -> Result<&mut Planned, ToolError> {
        self.watch.check()?;
        let size = |file: &Planned| file.old.iter().chain(&file.new).map(Vec::len).max().unwrap_or(0);
        let room = MOST_BYTES.saturating_sub(self.files.values().map(size).sum());
        let (place, path) = (self.place, self.place.resolve(written));
        let vacant = match self.files.entry(place.writable(&path)?) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let file = match place.open(vacant.key()) {
            Err(SandboxError::Missing(_)) => return Ok(vacant.insert(Planned::default())),
            file => file?,
        };
        let (failed, mut content) = (SandboxError::at::<io::Error>(&path), Vec::new());
        let mode = Some(file.metadata().map_err(&failed)?.mode());
        if file.take(room as u64 + 1).read_to_end(&mut content).map_err(&failed)? > room {
            return Err(too_large());
        }
        Ok(vacant.insert(Planned { old: Some(content.clone()), new: Some(content), mode }))
    }

    fn report(&self) -> String {
        let (mut summary, mut diffs) = (String::new(), String::new());
        for (path, file) in &self.files {
            let name = shown(self.place, path);
            let verb = match (&file.old, &file.new) {
                (Some(old), Some(new)) => {
                    if diffs.len() <= LONGEST_DIFF {
                        diffs.push_str(&format!("--- {name}\n{}", self.diff(old, new)));
                    }
                    "Changed"
                }
                (None, _) => "Created",
                (_, None) => "Deleted",
            };
            summary.push_str(&format!("{verb} {name}.\n"));
        }
        if diffs.len() > LONGEST_DIFF {
            diffs.truncate(diffs.floor_char_boundary(LONGEST_DIFF));
            diffs.push_str("\n[Diff cut. read_file shows the result.]");
        }
        (summary + &diffs).trim_end_matches('\n').to_owned()
    }

    fn diff(&self, old: &[u8], new: &[u8]) -> String {
        let [old, new] =
            [old, new].map(|bytes| self.secrets.mask(&String::from_utf8_lossy(bytes)).into_owned());
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
        let unified = diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string();
        unified.lines().take(LONGEST_DIFF).map(|line| text::shorten(line, 200).into_owned() + "\n").collect()
    }
}

fn too_large() -> ToolError {
    ToolError::Failed(format!(
        "patch takes at most {} MiB in one call and {MOST_LINES} lines in one file: use a command such as sed",
        MOST_BYTES >> 20
    ))
}
