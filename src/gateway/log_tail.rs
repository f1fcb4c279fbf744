//! Reading the log's latest lines, across its files.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::log_files::{MOST_BACKUPS, path};
use crate::config::Home;

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

pub(crate) struct Reader {
    file: BufReader<File>,
    /// The start of a line that is still being written.
    unfinished: Vec<u8>,
}

impl Level {
    /// Of a line of text or JSON.
    pub(crate) fn of(line: &str) -> Option<Self> {
        let mut first_words = line.split([' ', '"']).filter(|word| !word.is_empty()).take(8);
        first_words.find_map(|word| match word {
            "DEBUG" => Some(Self::Debug),
            "INFO" => Some(Self::Info),
            "WARN" => Some(Self::Warning),
            "ERROR" => Some(Self::Error),
            _ => None,
        })
    }
}

/// The last `most` lines that `keep` takes among the log's last `bytes`, and the current file, read to its end.
pub(crate) fn latest<T>(
    home: &Home,
    most: usize,
    mut bytes: u64,
    keep: impl Fn(String) -> Option<T>,
) -> io::Result<(VecDeque<T>, Option<Reader>)> {
    let (mut lines, mut current) = (VecDeque::new(), None);
    for age in 0..=MOST_BACKUPS {
        let Some(mut reader) = Reader::open(home, age)? else { continue };
        let length = reader.file.get_ref().metadata()?.len();
        if length > bytes {
            reader.file.seek(SeekFrom::Start(length - bytes - 1))?;
            reader.file.skip_until(b'\n')?;
        }
        bytes = bytes.saturating_sub(length);
        let mut older = VecDeque::new();
        while let Some(line) = reader.line()? {
            older.extend(keep(line));
            if older.len() > most - lines.len() {
                older.pop_front();
            }
        }
        older.append(&mut lines);
        lines = older;
        current.get_or_insert(reader);
        if lines.len() == most || bytes == 0 {
            break;
        }
    }
    Ok((lines, current))
}

/// The file that came after the reader's, if there is one yet.
pub(crate) fn successor(home: &Home, reader: Option<&mut Reader>) -> io::Result<Option<Reader>> {
    let Some(Reader { file, .. }) = reader else { return Reader::open(home, 0) };
    let ours = file.get_ref().metadata()?;
    if ours.len() < file.stream_position()? {
        file.rewind()?;
    }
    let is_ours = |other: Metadata| (other.dev(), other.ino()) == (ours.dev(), ours.ino());
    match (0..=MOST_BACKUPS).find(|age| path(home, *age).metadata().is_ok_and(is_ours)) {
        Some(0) => Ok(None),
        Some(age) => Reader::open(home, age - 1),
        None => Reader::open(home, 0),
    }
}

impl Reader {
    fn open(home: &Home, age: u64) -> io::Result<Option<Self>> {
        match File::open(path(home, age)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => Ok(Some(Self { file: BufReader::new(file?), unfinished: Vec::new() })),
        }
    }

    pub(crate) fn line(&mut self) -> io::Result<Option<String>> {
        self.file.read_until(b'\n', &mut self.unfinished)?;
        let line = self.unfinished.strip_suffix(b"\n").map(|line| String::from_utf8_lossy(line).into_owned());
        if line.is_some() {
            self.unfinished.clear();
        }
        Ok(line)
    }
}
