//! What was typed before: a file that only its owner can read, with one JSON string a line.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::config::{Home, Secrets, write_atomically};

const KEPT: usize = 1000;
const LONGEST_ENTRY: usize = 8192;

pub(super) struct History {
    file: PathBuf,
    secrets: Secrets,
    entries: Vec<String>,
    /// The entry on show, and the text that it took the place of.
    browsing: Option<(usize, String)>,
}

impl History {
    pub(super) fn load(home: &Home, secrets: Secrets) -> Self {
        let file = home.join("chat_history");
        let bytes = std::fs::read(&file).unwrap_or_default();
        // A line that was torn inside a character must not cost all the others.
        let text = String::from_utf8_lossy(&bytes);
        let mut entries: Vec<String> =
            text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        if entries.len() > 2 * KEPT {
            entries.drain(..entries.len() - KEPT);
            write_atomically(&file, entries.iter().map(|entry| record(entry)).collect::<String>()).ok();
        }
        Self { file, secrets, entries, browsing: None }
    }

    /// Leaves out what holds a secret, and, as shells do, what starts with a space.
    pub(super) fn add(&mut self, entry: &str) -> io::Result<()> {
        self.browsing = None;
        let is_repeated = self.entries.last().is_some_and(|last| last == entry);
        if is_repeated || entry.starts_with(' ') || entry.len() > LONGEST_ENTRY || self.holds_secret(entry) {
            return Ok(());
        }
        self.entries.push(entry.to_owned());
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&self.file)?;
        file.write_all(record(entry).as_bytes())
    }

    /// One that the settings have, one that is being assigned, or a word that looks like a key.
    fn holds_secret(&self, entry: &str) -> bool {
        let is_name = |name: &str| Secrets::is_secret(name, "");
        let is_suspect = |word: &str| {
            let is_assigned = word.rsplit(['=', ':']).skip(1).any(is_name);
            let is_label = word.eq_ignore_ascii_case("bearer") || word.starts_with("--") && is_name(word);
            let mut urls = word.split(|sign: char| "=\"'`<>()".contains(sign)).chain([word]);
            let mut runs = word.split(|sign: char| !sign.is_ascii_alphanumeric() && !"_-".contains(sign));
            let is_key = |run: &str| run.len() >= 32 && run.bytes().filter(u8::is_ascii_digit).count() >= 2;
            is_assigned || is_label || urls.any(|url| Secrets::is_secret("", url)) || runs.any(is_key)
        };
        self.secrets.mask(entry) != entry || entry.replace(" =", "=").split_whitespace().any(is_suspect)
    }

    /// The entry before the one on show that contains what had been typed.
    pub(super) fn earlier(&mut self, typed: &str) -> Option<String> {
        let (shown, draft) = self.browsing.clone().unwrap_or_else(|| (self.entries.len(), typed.to_owned()));
        let found = self.entries[..shown].iter().rposition(|entry| entry.contains(&draft))?;
        self.browsing = Some((found, draft));
        Some(self.entries[found].clone())
    }

    /// The way back, which ends at what had been typed.
    pub(super) fn later(&mut self) -> Option<String> {
        let (shown, draft) = self.browsing.take()?;
        let Some(found) = (shown + 1..self.entries.len()).find(|at| self.entries[*at].contains(&draft))
        else {
            return Some(draft);
        };
        self.browsing = Some((found, draft));
        Some(self.entries[found].clone())
    }

    pub(super) fn stop_browsing(&mut self) {
        self.browsing = None;
    }
}

fn record(entry: &str) -> String {
    format!("{}\n", serde_json::Value::from(entry))
}
