//! How a tool's call and its result are shown.

use serde_json::Value;

use super::line::Line;
use super::skin::Tone;
use crate::domain::text;

const DIFF_ROWS: usize = 40;
const OUTPUT_ROWS: usize = 4;

pub(super) struct Step {
    pub(super) id: String,
    pub(super) tool: String,
    pub(super) subject: String,
    pub(super) arguments: Value,
}

pub(super) fn diff_tone(line: &str) -> Tone {
    match line.as_bytes().first() {
        Some(b'+') => Tone::Good,
        Some(b'-') => Tone::Bad,
        _ => Tone::Dim,
    }
}

impl Step {
    pub(super) fn heading(&self, tone: Tone, mark: &str) -> Line {
        let subject = text::one_line(&self.subject, 300);
        Line::of(tone, mark).and(Tone::Plain, &format!(" {} ", self.tool)).and(Tone::Dim, &subject)
    }

    /// The heading, and what changed or the start of what came back.
    pub(super) fn finished(&self, result: &str, failed: bool, diffs: bool, width: usize) -> Vec<Line> {
        let dim = |line: &str| Line::of(Tone::Dim, line);
        let (details, most): (Vec<Line>, usize) = match self.tool.as_str() {
            _ if failed => {
                (Line::of(Tone::Bad, &text::one_line(result, 300)).wrap(width.saturating_sub(2)), OUTPUT_ROWS)
            }
            "patch" if diffs => {
                let changes = result.lines().filter(|line| !line.starts_with("Changed "));
                let row = |line: &str| match line.strip_prefix("--- ") {
                    Some(_) => dim(line),
                    None => Line::of(diff_tone(line), line),
                };
                (changes.map(row).collect(), DIFF_ROWS)
            }
            "write_file" if diffs => {
                let content = self.arguments["content"].as_str().unwrap_or_default();
                (
                    content.lines().map(|line| Line::of(Tone::Good, &format!("+{line}"))).collect(),
                    DIFF_ROWS / 4,
                )
            }
            "terminal" => {
                (result.lines().filter(|line| !line.trim().is_empty()).map(dim).collect(), OUTPUT_ROWS)
            }
            _ => (Vec::new(), 0),
        };
        let more = (details.len() > most).then(|| dim(&format!("… and {} more", details.len() - most)));
        let details =
            details.into_iter().take(most).chain(more).map(|row| Line::of(Tone::Plain, "  ").then(row));
        let heading = if failed { self.heading(Tone::Bad, "✗") } else { self.heading(Tone::Good, "✓") };
        std::iter::once(heading).chain(details).map(|row| row.cut(width)).collect()
    }
}
