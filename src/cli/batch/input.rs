//! Reads the prompts one at a time, from JSON Lines or from one JSON array.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::de::{self, Deserializer, SeqAccess};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cli::Failure;
use crate::cli::rationed::Rationed;

/// In bytes.
const LONGEST_LINE: usize = 4 << 20;
const DEEPEST: usize = 64;
const NO_OBJECT: &str = r#"it is not an object such as {"prompt": "..."}"#;
const BOM: &str = "\u{feff}";

pub(super) struct Input {
    pub(super) path: PathBuf,
    reader: BufReader<File>,
    is_array: bool,
}

/// What one line asks for.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) prompt: String,
    pub(super) id: Value,
    /// Its other fields, which are only passed on.
    pub(super) rest: Map<String, Value>,
}

/// Is given each line's number, and what it holds or what is wrong with it.
type Take<'a> = &'a mut dyn FnMut(usize, Result<Entry, String>) -> Result<(), Failure>;

impl Input {
    pub(super) fn open(path: &Path) -> Result<Self, Failure> {
        let failed = |error| unreadable(path, error);
        let mut reader = BufReader::new(File::open(path).map_err(failed)?);
        let start = reader.fill_buf().map_err(failed)?;
        let marks: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];
        if marks.iter().any(|mark| start.starts_with(mark)) || start.iter().take(4).any(|byte| *byte == 0) {
            let problem = "it is UTF-16 (\"Unicode\" in Windows), or no text at all; save it as UTF-8";
            return Err(unreadable(path, problem));
        }
        let mark = if start.starts_with(BOM.as_bytes()) { BOM.len() } else { 0 };
        let is_array = start[mark..].trim_ascii_start().starts_with(b"[");
        reader.consume(mark);
        Ok(Self { path: path.to_owned(), reader, is_array })
    }

    /// What the numbers count.
    pub(super) fn unit(&self) -> &'static str {
        if self.is_array { "item" } else { "line" }
    }

    pub(super) fn read(self, take: Take) -> Result<(), Failure> {
        if self.is_array { self.read_array(take) } else { self.read_lines(take) }
    }

    fn read_lines(mut self, take: Take) -> Result<(), Failure> {
        let failed = |error| unreadable(&self.path, error);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            let mut bounded = self.reader.by_ref().take((LONGEST_LINE + "\r\n".len()) as u64);
            if bounded.read_until(b'\n', &mut line).map_err(failed)? == 0 {
                break;
            }
            let is_whole = line.ends_with(b"\n");
            if (if is_whole { line.trim_ascii_end() } else { &line }).len() > LONGEST_LINE {
                if !is_whole {
                    self.reader.skip_until(b'\n').map_err(failed)?;
                }
                take(number, Err("it is longer than 4 MiB".to_owned()))?;
                continue;
            }
            // Files that were joined have a mark each.
            match str::from_utf8(&line).map(|line| line.trim_start_matches(BOM).trim_end()) {
                Ok("") => {}
                Ok(line) => take(number, Entry::in_line(line))?,
                Err(_) => take(number, Err("it is not UTF-8; save the file as UTF-8".to_owned()))?,
            }
        }
        Ok(())
    }

    fn read_array(self, take: Take) -> Result<(), Failure> {
        let (room, mut failure) = (Cell::new(LONGEST_LINE), None);
        let mut json = serde_json::Deserializer::from_reader(Rationed {
            reader: self.reader,
            room: &room,
            excess: "an item is longer than 4 MiB",
        });
        let read = json.deserialize_seq(Items { take, room: &room, failure: &mut failure });
        read.and_then(|()| json.end()).map_err(|error| {
            let problem = format!("it starts with `[`, so it must be one JSON array, in UTF-8: {error}");
            failure.unwrap_or_else(|| unreadable(&self.path, problem))
        })
    }
}

fn unreadable(path: &Path, problem: impl fmt::Display) -> Failure {
    Failure::Usage(format!("cannot read {}: {problem}", path.display()))
}

fn not_json(line: &str, error: serde_json::Error) -> String {
    let said = error.to_string();
    // Its own line number is always 1.
    let cause = said.rsplit_once(" at line ").map_or(said.as_str(), |(cause, _)| cause);
    let cause = match line.get(error.column().saturating_sub(1)..).and_then(|rest| rest.chars().next()) {
        Some('“' | '”' | '„') => "a typographic quote",
        Some('\u{a0}') => "a no-break space",
        _ => cause,
    };
    format!("it is not one JSON value ({cause}, at column {})", error.column())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl Entry {
    fn in_line(line: &str) -> Result<Self, String> {
        match serde_json::from_str(line) {
            // It may be a piece of an object that was spread over several lines.
            Ok(Value::String(_)) => Err(NO_OBJECT.to_owned()),
            Ok(value) => Self::of(value),
            Err(_) if line.contains("}\r{") => Err("its lines end in CR alone; save it with LF".to_owned()),
            Err(error) => Err(not_json(line, error)),
        }
    }

    fn of(value: Value) -> Result<Self, String> {
        if depth(&value) > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} levels deep"));
        }
        let mut rest = match value {
            Value::Object(fields) => fields,
            Value::String(_) => Map::from_iter([("prompt".to_owned(), value)]),
            _ => return Err(NO_OBJECT.to_owned()),
        };
        let mut take = |name: &str| {
            rest.remove(name).or_else(|| {
                let written = rest.keys().find(|key| key.trim().eq_ignore_ascii_case(name))?.clone();
                rest.remove(&written)
            })
        };
        let (prompt, id) = (take("prompt"), take("id").unwrap_or_default());
        match prompt {
            Some(Value::String(prompt)) if !prompt.trim().is_empty() => Ok(Self { prompt, id, rest }),
            Some(Value::String(_) | Value::Null) => Err("its \"prompt\" is empty".to_owned()),
            Some(_) => Err("its \"prompt\" is not text".to_owned()),
            None => Err("it has no \"prompt\"".to_owned()),
        }
    }
}

struct Items<'a, 'b> {
    take: Take<'a>,
    room: &'b Cell<usize>,
    failure: &'b mut Option<Failure>,
}

impl<'de> de::Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut number = 0;
        while let Some(item) = items.next_element()? {
            number += 1;
            self.room.set(LONGEST_LINE);
            if let Err(failure) = (self.take)(number, Entry::of(item)) {
                *self.failure = Some(failure);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
