//! `search_files`.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch};
use rustix::fs::FileType;
use serde::Deserialize;
use serde_json::{Value, json};

use super::masked::Masked;
use super::walk::{DEEPEST, LARGEST_IGNORE_FILE, Walk};
use super::watch::Watch;
use super::{MOST_OUTPUT, TOOLSET, shown};
use crate::config::Secrets;
use crate::domain::{Footprint, Role, Tool, ToolContext, ToolError, ToolSpec, text};
use crate::sandbox::{Away, SandboxError};
use crate::tools::{Bench, Place};

const LONGEST_PATTERN: usize = 2000;
const LARGEST_AUTOMATON: usize = 10 << 20;
const LONGEST_LINE: usize = 8 << 20;
const SHOWN_OF_A_LINE: usize = 300;
const MOST_CONTEXT: usize = 10;
/// Files that are fetched from another machine at once.
const BATCH: usize = 1000;

pub(super) struct SearchFiles {
    pub(super) bench: Bench,
}

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    #[serde(default)]
    target: Target,
    #[serde(default)]
    path: String,
    #[serde(default)]
    file_glob: String,
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    output_mode: OutputMode,
    #[serde(default)]
    context: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    #[default]
    #[serde(alias = "grep")]
    Content,
    #[serde(alias = "find")]
    Files,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    Content,
    #[serde(alias = "files_with_matches")]
    FilesOnly,
    Count,
}

impl Tool for SearchFiles {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "search_files".to_owned(),
            description: "Search inside files with a regex, or with target=files find them by a name glob (* lists all)."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["pattern"], "properties": {
                "pattern": {"type": "string"},
                "target": {"type": "string", "enum": ["content", "files"]},
                "path": {"type": "string", "description": "Folder or file; default ."},
                "file_glob": {"type": "string", "description": "Only such files, e.g. *.py"},
                "limit": {"type": "integer", "description": "Default 50"},
                "offset": {"type": "integer", "description": "Results to skip"},
                "output_mode": {"type": "string", "enum": ["content", "files_only", "count"]},
                "context": {"type": "integer", "description": "Lines around a match"},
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
        super::footprint(&self.bench, arguments, context)
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let arguments: Arguments = serde_json::from_value(arguments)?;
        let (place, watch) = (self.bench.place_of(&arguments.path, context)?, Watch::new(&context.cancel));
        let start = place.resolve(&arguments.path);
        let mut search = Search::new(&arguments, &self.bench.secrets, &watch)?;
        let mut walk = Walk::default();
        match (place.open(&start), &place.away) {
            (Ok(file), _) => search.take(&shown(&place, &start), || Some(file)),
            (Err(SandboxError::Folder(_)), Some(away)) => search.take_from(away, &place, &start)?,
            (Err(SandboxError::Folder(_) | SandboxError::Denied { .. }), None) => {
                // Whether it ran to the end shows in the page and the watch.
                let _ =
                    walk.through(&place.space.folder(&start)?, Path::new(""), &mut |folder, entry, below| {
                        let searchable = search.regex.is_none() || entry.kind == FileType::RegularFile;
                        if searchable && search.globs.iter().all(|glob| glob.is_match(below)) {
                            let slash = if entry.kind == FileType::Directory { "/" } else { "" };
                            search.take(&(shown(&place, &start.join(below)) + slash), || {
                                folder.open(&entry.name).ok()
                            });
                        }
                        match search.page.is_cut || watch.check().is_err() {
                            true => ControlFlow::Break(()),
                            false => ControlFlow::Continue(()),
                        }
                    });
            }
            (Err(error), _) => return Err(super::read::explain(&place, error)),
        }
        search.skipped += walk.skipped;
        search.notes.extend(walk.cut_rules.map(|below| {
            let (name, kib) = (shown(&place, &start.join(below)), LARGEST_IGNORE_FILE >> 10);
            format!("Only the rules in the first {kib} KiB of {name} were applied.")
        }));
        Ok(search.report())
    }
}

struct Search<'a> {
    globs: Vec<GlobMatcher>,
    /// `None` when only names are wanted.
    regex: Option<RegexMatcher>,
    searcher: Searcher,
    mode: OutputMode,
    secrets: &'a Secrets,
    watch: &'a Watch,
    page: Page,
    notes: Vec<String>,
    skipped: usize,
}

impl<'a> Search<'a> {
    fn new(arguments: &Arguments, secrets: &'a Secrets, watch: &'a Watch) -> Result<Self, ToolError> {
        let Arguments { pattern, file_glob, .. } = arguments;
        if pattern.len().max(file_glob.len()) > LONGEST_PATTERN {
            return Err(ToolError::Failed(format!("a pattern takes at most {LONGEST_PATTERN} bytes")));
        }
        let (mut globs, mut notes, mut regex) = (Vec::new(), Vec::new(), None);
        if !file_glob.is_empty() {
            globs.push(glob(file_glob)?);
        }
        match arguments.target {
            Target::Files if pattern.contains(['*', '?', '[', '{']) => globs.push(glob(pattern)?),
            Target::Files if pattern.is_empty() || pattern == "." => {}
            Target::Files => globs.push(glob(&format!("*{pattern}*"))?),
            Target::Content => regex = Some(matcher(pattern, &mut notes)?),
        }
        let context = arguments.context.min(MOST_CONTEXT);
        let searcher = SearcherBuilder::new()
            .heap_limit(Some(LONGEST_LINE))
            .bom_sniffing(false)
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .before_context(context)
            .after_context(context)
            .build();
        let limit = arguments.limit.filter(|limit| *limit > 0).unwrap_or(50);
        let page = Page { offset: arguments.offset, limit, ..Page::default() };
        Ok(Self {
            globs,
            regex,
            searcher,
            mode: arguments.output_mode,
            secrets,
            watch,
            page,
            notes,
            skipped: 0,
        })
    }

    /// The files come here, so that patterns and results are the same on every machine.
    fn take_from(&mut self, away: &Away, place: &Place, start: &Path) -> Result<(), SandboxError> {
        let mut entries = away.list(start)?;
        entries.retain(|(below, _)| self.globs.iter().all(|glob| glob.is_match(below)));
        let name = |below: &Path| shown(place, &start.join(below));
        if self.regex.is_none() {
            for (below, is_folder) in entries {
                self.page.add(&format!("{}{}\n", name(&below), if is_folder { "/" } else { "" }));
            }
            return Ok(());
        }
        let files: Vec<PathBuf> =
            entries.into_iter().filter_map(|(below, is_folder)| (!is_folder).then_some(below)).collect();
        for batch in files.chunks(BATCH) {
            let mut archive = tar::Archive::new(away.archive(start, batch)?);
            archive.set_ignore_zeros(true);
            let mut arrived = 0;
            for entry in archive.entries().map_err(SandboxError::at(start))?.map_while(Result::ok) {
                if self.page.is_cut || self.watch.check().is_err() {
                    return Ok(());
                }
                let path = entry.path().map(|path| name(path.strip_prefix(".").unwrap_or(&path)));
                if let (Ok(path), true) = (path, entry.header().entry_type().is_file()) {
                    arrived += 1;
                    self.take(&path, || Some(entry));
                }
            }
            self.skipped += batch.len().saturating_sub(arrived);
        }
        Ok(())
    }

    fn take<R: Read>(&mut self, name: &str, open: impl FnOnce() -> Option<R>) {
        let Some(regex) = &self.regex else {
            self.page.add(&format!("{name}\n"));
            return;
        };
        let mut hits =
            Hits { name, regex, mode: self.mode, page: &mut self.page, before: String::new(), count: 0 };
        let searched = match open().map(|file| Masked::new(file, self.secrets, self.watch)) {
            Some(Ok(Some(text))) => self.searcher.search_reader(regex, text, &mut hits).is_ok(),
            Some(Ok(None)) => true,
            Some(Err(_)) | None => false,
        };
        self.skipped += usize::from(!searched);
        match (self.mode, hits.count) {
            (OutputMode::Content, _) | (_, 0) => {}
            (OutputMode::FilesOnly, _) => self.page.add(&format!("{name}\n")),
            (OutputMode::Count, count) => self.page.add(&format!("{name}:{count}\n")),
        }
    }

    fn report(mut self) -> String {
        let Page { text, seen, offset, is_cut, .. } = self.page;
        if is_cut {
            self.notes
                .push(format!("Cut; there are more. Continue with offset={seen}, or narrow the search."));
        } else if let Err(error) = self.watch.check() {
            self.notes.push(format!("Incomplete: {error}."));
        } else if seen == 0 {
            self.notes.push(
                "No matches. Links, hidden folders and git-ignored files are searched only when `path` names them."
                    .to_owned(),
            );
        } else if seen <= offset {
            self.notes.push(format!("There are only {seen} results."));
        }
        if self.skipped > 0 {
            self.notes.push(format!(
                "Skipped {} files or folders: unreadable, too large (a line of over {} MiB) or {DEEPEST} levels down. \
                 Name a deeper `path`, or use a command.",
 self.skipped, LONGEST_LINE >> 20
            ));
        }
        let notes = self.notes.iter().map(|note| format!("[{note}]\n"));
        (text + &notes.collect::<String>()).trim_end_matches('\n').to_owned()
    }
}

/// Matches at any depth, in any letter case.
fn glob(written: &str) -> Result<GlobMatcher, ToolError> {
    let anywhere = format!("**/{}", written.trim().trim_start_matches("./").trim_start_matches("**/"));
    let glob = GlobBuilder::new(&anywhere).literal_separator(true).case_insensitive(true).build();
    glob.map(|glob| glob.compile_matcher())
        .map_err(|error| ToolError::Failed(format!("{written} is not a glob such as *.py: {}", error.kind())))
}

fn matcher(pattern: &str, notes: &mut Vec<String>) -> Result<RegexMatcher, ToolError> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).size_limit(LARGEST_AUTOMATON).dfa_size_limit(LARGEST_AUTOMATON);
    builder.build(pattern).or_else(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        notes.push(format!("Searched as plain text, since it fails as a regex for one line: {reason}."));
        let plain = builder.fixed_strings(true).build(pattern);
        plain.map_err(|_| ToolError::Failed(format!("cannot search for this pattern: {reason}")))
    })
}

/// The results that were asked for, as far as they fit.
#[derive(Default)]
struct Page {
    text: String,
    offset: usize,
    limit: usize,
    /// Skipped or shown.
    seen: usize,
    is_cut: bool,
}

impl Page {
    fn add(&mut self, result: &str) {
        if let Some(shown) = self.seen.checked_sub(self.offset) {
            self.is_cut |= shown == self.limit || (shown > 0 && self.text.len() + result.len() > MOST_OUTPUT);
            if self.is_cut {
                return;
            }
            self.text.push_str(result);
        }
        self.seen += 1;
    }
}

/// Receives one file's matches.
struct Hits<'a> {
    name: &'a str,
    regex: &'a RegexMatcher,
    mode: OutputMode,
    page: &'a mut Page,
    /// Context that is shown only if its match is.
    before: String,
    count: usize,
}

impl Hits<'_> {
    fn row(&self, mark: char, number: Option<u64>, line: &[u8], focus: usize) -> String {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_end_matches(['\r', '\n']);
        let from = if focus < SHOWN_OF_A_LINE / 2 {
            0
        } else {
            line.floor_char_boundary(focus - SHOWN_OF_A_LINE / 3)
        };
        let (lead, excerpt) =
            (if from > 0 { "…" } else { "" }, text::shorten(&line[from..], SHOWN_OF_A_LINE));
        format!("{}{mark}{}{mark}{lead}{excerpt}\n", self.name, number.unwrap_or_default())
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, hit: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        if self.mode != OutputMode::Content {
            return Ok(self.mode == OutputMode::Count);
        }
        let is_long = hit.bytes().len() > SHOWN_OF_A_LINE;
        let found = self.regex.find(hit.bytes()).ok().flatten().filter(|_| is_long);
        let row = self.row(':', hit.line_number(), hit.bytes(), found.map_or(0, |found| found.start()));
        self.page.add(&(std::mem::take(&mut self.before) + &row));
        Ok(!self.page.is_cut)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        if self.mode == OutputMode::Content {
            let row = self.row('-', line.line_number(), line.bytes(), 0);
            if *line.kind() == SinkContextKind::Before {
                self.before.push_str(&row);
            } else if self.page.seen > self.page.offset && self.page.text.len() < MOST_OUTPUT {
                self.page.text.push_str(&row);
            }
        }
        Ok(true)
    }
}
