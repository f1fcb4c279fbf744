//! The text that is being typed, with the keys of a shell.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use super::line::Line;
use super::skin::Tone;

pub(super) const LONGEST: usize = 1 << 20;
/// Only this much around the cursor is laid out, so that a large paste does not slow each key down.
const IN_VIEW: usize = 4096;

#[derive(Default)]
pub(super) struct Editor {
    text: String,
    cursor: usize,
    killed: String,
}

impl Editor {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn replace(&mut self, text: String) -> String {
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// False, and no change, if the text would grow too long.
    pub(super) fn insert(&mut self, text: &str) -> bool {
        let fits = self.text.len() + text.len() <= LONGEST;
        if fits {
            self.text.insert_str(self.cursor, text);
            self.cursor += text.len();
        }
        fits
    }

    /// Turns a backslash before the cursor into a line break, if there is one.
    pub(super) fn continue_line(&mut self) -> bool {
        let continues = self.text[..self.cursor].ends_with('\\');
        if continues {
            self.text.replace_range(self.cursor - 1..self.cursor, "\n");
        }
        continues
    }

    pub(super) fn press(&mut self, key: KeyEvent) {
        use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
        let held = |modifier| key.modifiers.contains(modifier);
        let at = self.cursor;
        match (key.code, held(KeyModifiers::CONTROL), held(KeyModifiers::ALT)) {
            (Char(character), false, false) => drop(self.insert(character.encode_utf8(&mut [0; 4]))),
            (Left, false, false) | (Char('b'), true, _) => self.cursor = self.before(),
            (Right, false, false) | (Char('f'), true, _) => self.cursor = self.after(),
            (Left | Char('b'), ..) => self.cursor = self.word_start(),
            (Right | Char('f'), ..) => self.cursor = self.word_end(),
            (Home, ..) | (Char('a'), true, _) => self.cursor = self.line_at(at).start,
            (End, ..) | (Char('e'), true, _) => self.cursor = self.line_at(at).end,
            (Backspace, _, true) | (Char('w'), true, _) => self.killed = self.remove(self.word_start()..at),
            (Backspace, ..) | (Char('h'), true, _) => drop(self.remove(self.before()..at)),
            (Delete, ..) | (Char('d'), true, _) => drop(self.remove(at..self.after())),
            (Char('d'), _, true) => self.killed = self.remove(at..self.word_end()),
            (Char('u'), true, _) => self.killed = self.remove(self.line_at(at).start..at),
            (Char('k'), true, _) => self.killed = self.remove(at..self.line_at(at).end),
            (Char('y'), true, _) => drop(self.insert(&self.killed.clone())),
            _ => {}
        }
    }

    /// False if there is no line in that direction.
    pub(super) fn change_line(&mut self, upwards: bool) -> bool {
        let here = self.line_at(self.cursor);
        let there = if upwards { here.start.checked_sub(1) } else { Some(here.end + 1) };
        let Some(there) = there.filter(|at| *at <= self.text.len()).map(|at| self.line_at(at)) else {
            return false;
        };
        let column = self.text[here.start..self.cursor].graphemes(true).count();
        let offset: usize = self.text[there.clone()].graphemes(true).take(column).map(str::len).sum();
        self.cursor = there.start + offset;
        true
    }

    /// At most `height` rows, and the cursor's row and column in them.
    pub(super) fn layout(&self, width: usize, height: usize) -> (Vec<Line>, (usize, usize)) {
        let from = self.text.floor_char_boundary(self.cursor.saturating_sub(IN_VIEW));
        let to = self.text.floor_char_boundary(self.cursor + IN_VIEW);
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), Line::default(), 0, (0, 0));
        // The last cell is the place after the text.
        for (at, cell) in self.text[from..to].grapheme_indices(true).chain([(to - from, "\n")]) {
            let size = Line::of(Tone::Plain, cell).width();
            if used + size > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            if from + at <= self.cursor {
                cursor = (rows.len(), used);
            }
            if cell == "\n" {
                rows.push(std::mem::take(&mut row));
                used = 0;
            } else {
                row.push(Tone::Plain.into(), cell);
                used += size;
            }
        }
        let first = (cursor.0 + 1).saturating_sub(height.max(1));
        (rows.into_iter().skip(first).take(height.max(1)).collect(), (cursor.0 - first, cursor.1))
    }

    fn remove(&mut self, range: Range<usize>) -> String {
        self.cursor = range.start;
        self.text.drain(range).collect()
    }

    fn before(&self) -> usize {
        self.cursor - self.text[..self.cursor].graphemes(true).next_back().map_or(0, str::len)
    }

    fn after(&self) -> usize {
        self.cursor + self.text[self.cursor..].graphemes(true).next().map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        self.text[..self.cursor].trim_end().trim_end_matches(|sign: char| !sign.is_whitespace()).len()
    }

    fn word_end(&self) -> usize {
        let rest =
            self.text[self.cursor..].trim_start().trim_start_matches(|sign: char| !sign.is_whitespace());
        self.text.len() - rest.len()
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let end = self.text[at..].find('\n').map_or(self.text.len(), |length| at + length);
        self.text[..at].rfind('\n').map_or(0, |before| before + 1)..end
    }
}
