//! A list to choose from: conversations, models, skins.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::line::Line;
use super::skin::Tone;

pub(super) struct Choice {
    pub(super) label: String,
    pub(super) detail: String,
    /// Choosing is the same as typing this.
    pub(super) command: String,
}

pub(super) struct Picker {
    choices: Vec<Choice>,
    filter: String,
    selected: usize,
}

impl Picker {
    pub(super) fn new(choices: Vec<Choice>) -> Self {
        Self { choices, filter: String::new(), selected: 0 }
    }

    fn matching(&self) -> impl Iterator<Item = &Choice> {
        let filter = self.filter.to_lowercase();
        self.choices.iter().filter(move |choice| choice.label.to_lowercase().contains(&filter))
    }

    pub(super) fn chosen(&self) -> Option<String> {
        self.matching().nth(self.selected).map(|choice| choice.command.clone())
    }

    pub(super) fn press(&mut self, key: KeyEvent) {
        let count = self.matching().count().max(1);
        self.selected = match key.code {
            KeyCode::Up | KeyCode::BackTab => (self.selected + count - 1) % count,
            KeyCode::Down | KeyCode::Tab => (self.selected + 1) % count,
            KeyCode::Backspace => self.filter.pop().map_or(self.selected, |_| 0),
            KeyCode::Char(sign)
                if !key.modifiers.contains(KeyModifiers::CONTROL) && self.filter.len() < 100 =>
            {
                self.filter.push(sign);
                0
            }
            _ => self.selected,
        };
    }

    /// The first row is where the filter is typed.
    pub(super) fn rows(&self, width: usize, height: usize) -> Vec<Line> {
        let mut rows = vec![Line::of(Tone::Accent, "Find: ").and(Tone::Plain, &self.filter)];
        let first = (self.selected + 1).saturating_sub(height);
        for (at, choice) in self.matching().enumerate().skip(first).take(height) {
            let (tone, mark) = if at == self.selected { (Tone::Accent, "▸ ") } else { (Tone::Plain, "  ") };
            let detail = Line::of(Tone::Dim, &format!("  {}", choice.detail));
            let label = Line::of(tone, mark).and(tone, &choice.label);
            rows.push(label.cut(width.saturating_sub(detail.width()).max(width / 2)).then(detail));
        }
        if rows.len() == 1 {
            rows.push(Line::of(Tone::Dim, "  Nothing matches."));
        }
        rows.push(Line::of(Tone::Dim, "↑↓ move · Enter chooses · Esc closes"));
        rows
    }
}
