//! What the chat hears about a background command: watched words in its output, and its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::background::Run;
use super::output;
use crate::domain::{ToolError, text};
use crate::sandbox::Ending;
use crate::tools::Bench;

const MOST_PATTERNS: usize = 16;
const LONGEST_PATTERN: usize = 200;
/// For each pattern.
const MOST_ALERTS: u32 = 5;
const PAUSE_BETWEEN_ALERTS: Duration = Duration::from_secs(60);
const EXCERPT_BYTES: usize = 800;
const EXCERPT_LINES: usize = 12;

pub(super) struct Notices {
    bench: Bench,
    at_end: bool,
    patterns: Vec<Pattern>,
}

struct Pattern {
    words: String,
    alerts: u32,
    not_before: Instant,
}

impl Notices {
    pub(super) fn new(bench: &Bench, at_end: bool, mut patterns: Vec<String>) -> Result<Self, ToolError> {
        patterns.retain(|words| !words.trim().is_empty());
        let is_unfit = |words: &String| words.len() > LONGEST_PATTERN || words.contains('\n');
        if patterns.len() > MOST_PATTERNS || patterns.iter().any(is_unfit) {
            return Err(ToolError::Failed(format!(
                "`watch_patterns` takes at most {MOST_PATTERNS} plain strings, each one line of up to \
                 {LONGEST_PATTERN} bytes"
            )));
        }
        let patterns =
            patterns.into_iter().map(|words| Pattern { words, alerts: 0, not_before: Instant::now() });
        Ok(Self { bench: bench.clone(), at_end, patterns: patterns.collect() })
    }

    pub(super) fn about(self, run: Arc<Run>) -> Herald {
        Herald { notices: self, run, recent: Vec::new() }
    }
}

pub(super) struct Herald {
    notices: Notices,
    run: Arc<Run>,
    /// The end of the unfinished line, since a pattern may arrive in two pieces.
    recent: Vec<u8>,
}

impl Herald {
    /// Call it once the run's output holds `bytes`.
    pub(super) fn saw(&mut self, bytes: &[u8]) {
        let now = Instant::now();
        let is_armed = |pattern: &Pattern| pattern.alerts < MOST_ALERTS && pattern.not_before <= now;
        if !self.notices.patterns.iter().any(is_armed) {
            return self.recent.clear();
        }
        self.recent.extend_from_slice(bytes);
        let fresh = output::plain(&self.recent);
        let line_start = self.recent.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        self.recent.drain(..line_start.max(self.recent.len().saturating_sub(4 * LONGEST_PATTERN)));
        let mut found = Vec::new();
        for pattern in &mut self.notices.patterns {
            if is_armed(pattern) && fresh.contains(&pattern.words) {
                (pattern.alerts, pattern.not_before) = (pattern.alerts + 1, now + PAUSE_BETWEEN_ALERTS);
                found.push((pattern.words.clone(), pattern.alerts == MOST_ALERTS));
            }
        }
        for (words, is_last) in found {
            let all = self.run.output().text(&self.notices.bench.secrets, None);
            let line = all.lines().rfind(|line| line.contains(&words)).unwrap_or_default();
            let mut news = format!("printed \"{}\"", text::literal(&self.notices.bench.secrets.mask(&words)));
            if is_last {
                news += &format!(". This is the last of {MOST_ALERTS} alerts for these words");
            }
            tokio::task::spawn_blocking(self.notice(&news, &text::shorten(line, 300)));
        }
    }

    pub(super) fn ended(mut self, ending: Ending) {
        if std::mem::take(&mut self.notices.at_end) && !self.run.kill.is_cancelled() {
            let all = self.run.output().text(&self.notices.bench.secrets, Some(ending));
            let lines: Vec<&str> = output::last(all.trim_end(), EXCERPT_BYTES).lines().collect();
            let excerpt = lines[lines.len().saturating_sub(EXCERPT_LINES)..].join("\n");
            let news = format!("has ended: {}", text::literal(&ending.to_string()));
            tokio::task::spawn_blocking(self.notice(&news, &excerpt));
        }
    }

    /// The blocking work of posting it.
    fn notice(&self, news: &str, excerpt: &str) -> impl FnOnce() + use<> {
        let Bench { store, secrets, .. } = self.notices.bench.clone();
        let command = text::literal(&text::one_line(&secrets.mask(&self.run.script.command.text), 100));
        let mut markdown = format!("The background command \"{command}\" {news}.");
        if !excerpt.trim().is_empty() {
            markdown += &format!("\n\n{}", text::code_block(excerpt));
        }
        let parcel = self.run.starter.reply(markdown);
        move || {
            if let Some(Err(error)) = parcel.map(|parcel| store.post(&parcel)) {
                tracing::warn!(%error, "could not tell the chat about a background command");
            }
        }
    }
}

/// Dropped before the end, it is being shut down. The notice waits in the outbox for the next start.
impl Drop for Herald {
    fn drop(&mut self) {
        if self.notices.at_end {
            self.notice("was ended because the agent stopped or restarted", "")();
        }
    }
}
