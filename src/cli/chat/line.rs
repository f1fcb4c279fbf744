//! Styled text for the terminal.
//!
//! [`Line::push`] is the only way in, and it lets no control character through. So whatever a model, a tool
//! or a file says, every escape sequence on the screen is our own.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::skin::{Skin, Tone};
use crate::cli::output::harmless;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Style {
    pub(super) tone: Tone,
    pub(super) bold: bool,
    pub(super) italic: bool,
    pub(super) struck: bool,
}

impl From<Tone> for Style {
    fn from(tone: Tone) -> Self {
        Self { tone, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Line(Vec<(Style, String)>);

/// Each line of `text`, wrapped.
pub(super) fn paragraph(tone: Tone, text: &str, width: usize) -> Vec<Line> {
    text.lines().flat_map(|line| Line::of(tone, line).wrap(width)).collect()
}

/// `rows`, with `mark` before the first and as much space before the others.
pub(super) fn hang(mark: &Line, rows: Vec<Line>) -> Vec<Line> {
    let gap = Line::of(Tone::Plain, &" ".repeat(mark.width()));
    rows.into_iter()
        .enumerate()
        .map(|(at, row)| if at == 0 { mark } else { &gap }.clone().then(row))
        .collect()
}

impl Line {
    pub(super) fn of(style: impl Into<Style>, text: &str) -> Self {
        Self::default().and(style, text)
    }

    pub(super) fn and(mut self, style: impl Into<Style>, text: &str) -> Self {
        self.push(style.into(), text);
        self
    }

    pub(super) fn then(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn push(&mut self, style: Style, text: &str) {
        self.append(style, &harmless(text).replace('\t', "    ").replace('\n', " "));
    }

    fn append(&mut self, style: Style, text: &str) {
        match self.0.last_mut() {
            Some((last, known)) if *last == style => known.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push((style, text.to_owned())),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn width(&self) -> usize {
        self.cells().map(|(_, cell)| cell.width()).sum()
    }

    fn cells(&self) -> impl Iterator<Item = (Style, &str)> {
        self.0.iter().flat_map(|(style, text)| text.graphemes(true).map(move |cell| (*style, cell)))
    }

    fn from_cells(cells: &[(Style, &str)]) -> Self {
        let mut line = Self::default();
        cells.iter().for_each(|(style, cell)| line.append(*style, cell));
        line
    }

    /// At least one row. Breaks at spaces, and inside a word only if that is longer than a row.
    pub(super) fn wrap(&self, width: usize) -> Vec<Self> {
        let cells: Vec<(Style, &str)> = self.cells().collect();
        let (mut rows, mut rest) = (Vec::new(), cells.as_slice());
        loop {
            let fit = fitting(rest, width).max(1);
            if fit >= rest.len() {
                rows.push(Self::from_cells(rest));
                return rows;
            }
            let space = rest[..=fit].iter().rposition(|(_, cell)| *cell == " ").filter(|at| *at > 0);
            rows.push(Self::from_cells(&rest[..space.unwrap_or(fit)]));
            rest = &rest[space.map_or(fit, |at| at + 1)..];
        }
    }

    pub(super) fn cut(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let cells: Vec<(Style, &str)> = self.cells().collect();
        Self::from_cells(&cells[..fitting(&cells, width.saturating_sub(1))]).and(Tone::Dim, "…")
    }

    /// Without a skin there is no escape sequence at all.
    pub(super) fn paint(&self, skin: Option<Skin>) -> String {
        let paint = |(style, text): &(Style, String)| {
            let Some(skin) = skin else { return text.clone() };
            let flags = [(style.bold, "1"), (style.italic, "3"), (style.struck, "9")];
            let flags = flags.into_iter().filter_map(|(on, code)| on.then_some(code));
            let codes: Vec<&str> =
                flags.chain([skin.code(style.tone)]).filter(|code| !code.is_empty()).collect();
            if codes.is_empty() { text.clone() } else { format!("\x1b[{}m{text}\x1b[0m", codes.join(";")) }
        };
        self.0.iter().map(paint).collect()
    }
}

fn fitting(cells: &[(Style, &str)], width: usize) -> usize {
    let mut used = 0;
    let fits = |(_, cell): &&(Style, &str)| {
        used += cell.width();
        used <= width
    };
    cells.iter().take_while(fits).count()
}
