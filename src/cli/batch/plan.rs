//! Which prompts are still to run. They wait in a file without a name, so the input may change meanwhile.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Lines, Seek, Write};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cannot;
use super::input::{Entry, Input};
use super::results::Results;
use crate::cli::output::harmless;
use crate::cli::{Failure, output};
use crate::config::Secrets;

const MOST_PROMPTS: usize = 1_000_000;
/// Hermes gives each line a container of its own with these.
const UNUSED_FIELDS: [&str; 3] = ["image", "docker_image", "cwd"];

/// Names a prompt by its text, its id and how many like it came before, so that lines can move.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Key(u64);

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) key: Key,
    /// Among the prompts, from 0.
    pub(super) index: usize,
    pub(super) line: usize,
    pub(super) entry: Entry,
}

pub(super) struct Plan {
    /// "line" or "item".
    pub(super) unit: &'static str,
    pub(super) prompts: usize,
    pub(super) pending: usize,
    pub(super) failed_earlier: usize,
    pub(super) bad_lines: usize,
    /// Also those past `--max-samples`.
    keys: HashSet<Key>,
    queue: Lines<BufReader<File>>,
}

impl Plan {
    /// Reports each bad line.
    pub(super) fn make(
        input: Input,
        results: &Results,
        most: Option<usize>,
        secrets: &Secrets,
    ) -> Result<Self, Failure> {
        let failed = cannot("write in", &results.folder);
        let mut queue = BufWriter::new(tempfile::tempfile_in(&results.folder).map_err(&failed)?);
        let (unit, path) = (input.unit(), input.path.display().to_string());
        let (mut keys, mut repeats) = (HashSet::new(), HashMap::<Key, u32>::new());
        let (mut prompts, mut pending, mut failed_earlier, mut bad_lines) = (0, 0, 0, 0);
        let (mut unused, mut matched) = (UNUSED_FIELDS.to_vec(), 0);
        let report = |line: usize, problem: &str| {
            output::note(harmless(&secrets.mask(&format!("{path}, {unit} {line}: {problem}"))));
        };
        input.read(&mut |line, entry| {
            let is_wanted = most.is_none_or(|most| prompts < most);
            let entry = match entry {
                Ok(entry) => entry,
                Err(problem) if is_wanted => {
                    bad_lines += 1;
                    report(line, &format!("skipped, since {problem}"));
                    return Ok(());
                }
                Err(_) => return Ok(()),
            };
            if keys.len() == MOST_PROMPTS {
                return Err(Failure::Usage(format!("{path} has more than 1,000,000 prompts; split it")));
            }
            let mut key = Key::of(&entry, 0);
            if keys.contains(&key) {
                key = Key::of(&entry, *repeats.entry(key).and_modify(|count| *count += 1).or_insert(1));
            }
            keys.insert(key);
            let completed = results.has(key);
            matched += usize::from(completed.is_some());
            if !is_wanted {
                return Ok(());
            }
            for field in unused.extract_if(.., |field| entry.rest.contains_key(*field)) {
                report(line, &format!("\"{field}\" has no effect; it is only copied to the result"));
            }
            failed_earlier += usize::from(completed == Some(false));
            if completed.is_none() {
                let task = Task { key, index: prompts, line, entry };
                serde_json::to_writer(&mut queue, &task).map_err(|error| failed(error.into()))?;
                writeln!(queue).map_err(&failed)?;
                pending += 1;
            }
            prompts += 1;
            Ok(())
        })?;
        if keys.is_empty() {
            return Err(Failure::Usage(format!(
                r#"{path} has no prompts. Write one a line, as in {{"prompt": "Hello"}}"#
            )));
        }
        if let strays @ 1.. = results.count().saturating_sub(matched) {
            output::note(format_args!(
                "{strays} earlier result(s) match no prompt of the input now. They stay."
            ));
        }
        let mut queue = queue.into_inner().map_err(|error| failed(error.into_error()))?;
        queue.rewind().map_err(&failed)?;
        let queue = BufReader::new(queue).lines();
        Ok(Self { unit, prompts, pending, failed_earlier, bad_lines, keys, queue })
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.keys.contains(&key)
    }

    pub(super) fn next_task(&mut self) -> io::Result<Option<Task>> {
        self.queue.next().map(|line| Ok(serde_json::from_str(&line?)?)).transpose()
    }
}

impl Key {
    fn of(entry: &Entry, repeat: u32) -> Self {
        let digest = Sha256::digest(format!("{repeat} {} {}", entry.id, entry.prompt));
        Self(u64::from_be_bytes(std::array::from_fn(|at| digest[at])))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = std::num::ParseIntError;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&written, 16).map(Self)
    }
}
