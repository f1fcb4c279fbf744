//! The output folder, which one process holds at a time. A prompt is done once its line is there.

use std::collections::HashMap;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cannot;
use super::plan::Key;
use super::statistics::{Figures, Standing, Totals};
use super::trajectory::{Format, Record};
use crate::cli::{Failure, output};
use crate::config::write_atomically;

const TRAJECTORIES: &str = "trajectories.jsonl";
const STATISTICS: &str = "statistics.json";
const RUN: &str = "run.json";

/// What stays the same for as long as the folder is used.
#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    /// Finds its unfinished conversations in the store.
    pub(super) id: u64,
    pub(super) format: Format,
}

pub(super) struct Results {
    pub(super) folder: PathBuf,
    pub(super) run: Run,
    /// Of all lines, and of those that were there at the start.
    pub(super) totals: Totals,
    pub(super) earlier: Totals,
    completed: HashMap<Key, bool>,
    /// `None` after a failed write, since a line behind a torn one could not be read.
    file: Option<File>,
    _lock: File,
}

impl Results {
    /// A new run without a `format` has ShareGPT's if it was started `like_hermes`.
    pub(super) fn open(folder: &Path, format: Option<Format>, like_hermes: bool) -> Result<Self, Failure> {
        let failed = cannot("use the folder", folder);
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(&failed)?;
        let lock = File::open(folder).map_err(&failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Failure::Other(format!(
                "another batch is writing to {}; wait for it, or choose another --output",
                folder.display()
            )),
            TryLockError::Error(error) => failed(error),
        })?;
        let run = Run::open(folder, format, if like_hermes { Format::Sharegpt } else { Format::Openai })?;
        let path = folder.join(TRAJECTORIES);
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(&path);
        let file = file.map_err(cannot("write", &path))?;
        lock.sync_all().ok();
        let mut results = Self {
            folder: folder.to_owned(),
            run,
            totals: Totals::default(),
            earlier: Totals::default(),
            completed: HashMap::new(),
            file: None,
            _lock: lock,
        };
        results.read_back(&file)?;
        Ok(Self { earlier: results.totals.clone(), file: Some(file), ..results })
    }

    fn read_back(&mut self, mut file: &File) -> Result<(), Failure> {
        let path = self.trajectories();
        let (mut reader, mut line, mut whole) = (BufReader::new(file), Vec::new(), 0);
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(cannot("read", &path))? == 0 {
                break;
            }
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            match (serde_json::from_slice(json), line.ends_with(b"\n")) {
                (Ok(figures), ended) => {
                    self.count_in(&figures);
                    if !ended {
                        return writeln!(file).map_err(cannot("repair", &path));
                    }
                }
                (Err(_), true) if json.is_empty() => {}
                (Err(_), true) => {
                    return Err(Failure::Other(format!(
                        "line {number} of {} is damaged. Delete that line, and its prompt runs again",
                        path.display()
                    )));
                }
                (Err(_), false) => {
                    output::note(format_args!("Removed the half-written last line of {}.", path.display()));
                    return file.set_len(whole).map_err(cannot("repair", &path));
                }
            }
            whole += line.len() as u64;
        }
        Ok(())
    }

    fn count_in(&mut self, figures: &Figures) {
        self.completed.insert(figures.key, figures.completed);
        self.totals.add(figures);
    }

    pub(super) fn trajectories(&self) -> PathBuf {
        self.folder.join(TRAJECTORIES)
    }

    /// Whether the prompt got a whole answer, if it has a result.
    pub(super) fn has(&self, key: Key) -> Option<bool> {
        self.completed.get(&key).copied()
    }

    pub(super) fn count(&self) -> usize {
        self.completed.len()
    }

    /// It is on the disk when this returns.
    pub(super) fn add(&mut self, record: &Record) -> Result<(), Failure> {
        let failed = cannot("write", &self.trajectories());
        let mut line = serde_json::to_vec(record).map_err(|error| failed(error.into()))?;
        line.push(b'\n');
        let mut file =
            self.file.take().ok_or_else(|| failed(std::io::Error::other("an earlier write failed")))?;
        file.write_all(&line).and_then(|()| file.sync_data()).map_err(failed)?;
        self.file = Some(file);
        self.count_in(&record.figures);
        Ok(())
    }

    pub(super) fn save_statistics(&self, standing: &Standing) -> Result<(), Failure> {
        #[derive(Serialize)]
        struct Statistics<'a> {
            input: &'a Standing,
            #[serde(flatten)]
            totals: &'a Totals,
        }
        save(&self.folder.join(STATISTICS), &Statistics { input: standing, totals: &self.totals })
    }
}

impl Run {
    fn open(folder: &Path, format: Option<Format>, usual: Format) -> Result<Self, Failure> {
        let (path, shown) = (folder.join(RUN), folder.display());
        let foreign =
            || Failure::Usage(format!("{shown} holds files that are not a batch's; choose another --output"));
        let run: Self = match std::fs::read(&path) {
            Ok(written) => serde_json::from_slice(&written).map_err(|_| foreign())?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(cannot("read", &path)(error)),
            Err(_) if [TRAJECTORIES, STATISTICS].iter().any(|name| folder.join(name).exists()) => {
                return Err(foreign());
            }
            Err(_) => {
                // Small enough for any reader of JSON.
                let run = Self { id: rand::random::<u64>() >> 12, format: format.unwrap_or(usual) };
                save(&path, &run)?;
                run
            }
        };
        match format.filter(|format| *format != run.format) {
            Some(_) => Err(Failure::Usage(format!(
                "{shown} was begun with --format {}; keep to that, or choose another --output",
                run.format
            ))),
            None => Ok(run),
        }
    }
}

fn save(path: &Path, value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(value).map_err(std::io::Error::from);
    json.and_then(|json| write_atomically(path, json + "\n")).map_err(cannot("write", path))
}
