//! The question that a turn waits on.
//!
//! An approval takes Enter after its key, so that words typed ahead cannot grant one.

use chrono::Utc;
use petasos_adapter::Button;

use super::line::Line;
use super::skin::Tone;
use crate::domain::{Need, Timestamp};

/// For an approval's buttons, in their order.
const WORDS: [&str; 4] = ["yes", "no", "session", "always"];

pub(super) struct Asked {
    pub(super) token: String,
    expires: Timestamp,
    /// Empty unless it is an approval. Other questions number their own choices, and take any words.
    buttons: Vec<Button>,
}

impl Asked {
    pub(super) fn new(token: &str, buttons: &[Vec<Button>], expires: Timestamp, need: &Need) -> Self {
        let buttons = if matches!(need, Need::Command(_)) { buttons.concat() } else { Vec::new() };
        Self { token: token.to_owned(), expires, buttons }
    }

    pub(super) fn is_approval(&self) -> bool {
        !self.buttons.is_empty()
    }

    pub(super) fn command_for(&self, typed: &str) -> Option<&str> {
        let typed = typed.trim().to_lowercase();
        let mut choices = self.buttons.iter().zip(WORDS).zip(1_u8..);
        let chosen =
            choices.find(|((_, word), number)| [*word, &word[..1], &number.to_string()].contains(&&*typed));
        chosen.map(|((button, _), _)| button.data.as_str())
    }

    pub(super) fn rows(&self) -> Vec<Line> {
        let choices = self.buttons.iter().zip(WORDS).zip(1_u8..).map(|((button, word), number)| {
            Line::of(Tone::Accent, &format!("  {number} or {}  ", &word[..1])).and(Tone::Plain, &button.label)
        });
        let seconds = (self.expires - Utc::now()).num_seconds().max(0);
        let what = if self.is_approval() { "Choose, then Enter" } else { "Answer, then Enter" };
        choices
            .chain([Line::of(Tone::Warning, &format!("{what} · {}:{:02} left", seconds / 60, seconds % 60))])
            .collect()
    }
}
