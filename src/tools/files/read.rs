//! `read_file`.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::masked::Masked;
use super::watch::Watch;
use super::{MOST_OUTPUT, TOOLSET};
use crate::domain::{Footprint, Role, Tool, ToolContext, ToolError, ToolSpec, text};
use crate::sandbox::{SandboxError, Space};
use crate::tools::{Bench, Place};

/// Counting the lines of a larger file is not worth the wait.
const LARGEST_COUNTED: u64 = 4 << 20;

pub(super) struct ReadFile {
    pub(super) bench: Bench,
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<u64>,
    limit: Option<u64>,
    column: Option<u64>,
}

impl Tool for ReadFile {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "read_file".to_owned(),
            description: "Read a text file. Each line is shown as NUMBER|text.".to_owned(),
            parameters: json!({"type": "object", "required": ["path"], "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "First line, from 1"},
                "limit": {"type": "integer", "description": "Lines; default 500"},
                "column": {"type": "integer", "description": "Only to continue a cut line"},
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
        let place = self.bench.place_of(&arguments.path, context)?;
        let path = place.resolve(&arguments.path);
        let failed = SandboxError::at::<io::Error>(&path);
        let file = place.open(&path).map_err(|error| explain(&place, error))?;
        let watch = Watch::new(&context.cancel);
        let size = file.metadata().map_err(&failed)?.len();
        let Some(text) = Masked::new(file, &self.bench.secrets, &watch).map_err(&failed)? else {
            return Err(ToolError::Failed(format!(
                "{} is binary or UTF-16 ({size} bytes), not UTF-8 text: convert it with a command first",
                path.display()
            )));
        };
        Ok(page(&mut BufReader::new(text), &arguments, size).map_err(&failed)?)
    }
}

/// Adds the likely next step.
pub(super) fn explain(place: &Place, error: SandboxError) -> ToolError {
    let hint = match &error {
        SandboxError::Missing(path) if place.away.is_none() => {
            similar_name(&place.space, path).map(|name| format!("Did you mean {name}?"))
        }
        SandboxError::Folder(_) => Some("search_files with target=files lists it.".to_owned()),
        _ => None,
    };
    match hint {
        Some(hint) => ToolError::Failed(format!("{error}. {hint}")),
        None => error.into(),
    }
}

fn similar_name(space: &Space, path: &Path) -> Option<String> {
    let entries = space.folder(path.parent()?).ok()?.entries().ok()?;
    let names = entries.iter().take(2000).filter_map(|entry| entry.name.to_str());
    text::nearest(path.file_name()?.to_str()?, names).map(str::to_owned)
}

fn page(text: &mut impl BufRead, arguments: &Arguments, size: u64) -> io::Result<String> {
    let first = arguments.offset.unwrap_or(1).max(1);
    let passed = skip_lines(text, first - 1)?;
    if text.fill_buf()?.is_empty() {
        return Ok(match passed {
            0 => "[The file is empty.]".to_owned(),
            lines => format!("[The file ends at line {lines}.]"),
        });
    }
    let column = arguments.column.unwrap_or(1).max(1);
    skip_within_line(text, column - 1)?;
    let end = first.saturating_add(arguments.limit.filter(|limit| *limit > 0).unwrap_or(500));
    let (mut page, mut number, mut bytes) = (String::new(), first, Vec::new());
    // Lines that were read and did not fit.
    let mut unshown = 0;
    while number < end {
        bytes.clear();
        if text.by_ref().take(MOST_OUTPUT as u64).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        let whole = bytes.ends_with(b"\n") || text.fill_buf()?.is_empty();
        if number > first && page.len() + bytes.len() > MOST_OUTPUT {
            unshown = 1;
            if !whole && size <= LARGEST_COUNTED {
                text.skip_until(b'\n')?;
            }
            break;
        }
        let line = String::from_utf8_lossy(&bytes);
        if !whole {
            // The cut may fall inside a character.
            let line = line.strip_suffix(char::REPLACEMENT_CHARACTER).unwrap_or(&line);
            let next = column.saturating_add(line.len() as u64);
            return Ok(format!("{number}|{line}\n[Line cut. Continue with offset={number}, column={next}.]"));
        }
        page.push_str(&format!("{number}|{}\n", line.trim_end_matches(['\r', '\n'])));
        number += 1;
    }
    if unshown > 0 || !text.fill_buf()?.is_empty() {
        let total = match size {
            ..=LARGEST_COUNTED => format!("{} lines", number - 1 + unshown + skip_lines(text, u64::MAX)?),
            _ => format!("{size} bytes"),
        };
        page.push_str(&format!("[Cut; the file has {total}. Continue with offset={number}.]"));
    }
    Ok(page.strip_suffix('\n').unwrap_or(&page).to_owned())
}

/// Returns how many there were.
fn skip_lines(text: &mut impl BufRead, most: u64) -> io::Result<u64> {
    let mut lines = 0;
    while lines < most && text.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    Ok(lines)
}

fn skip_within_line(text: &mut impl BufRead, bytes: u64) -> io::Result<()> {
    let mut rest = text.take(bytes);
    while let length @ 1.. = rest.fill_buf()?.iter().take_while(|byte| **byte != b'\n').count() {
        rest.consume(length);
    }
    Ok(())
}
