//! Printing that survives a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Failure;
use crate::domain::text;

/// A result, on stdout.
pub(super) fn line(text: impl Display) -> Result<(), Failure> {
    writeln!(io::stdout(), "{text}").map_err(failed)
}

/// Anything else, on stderr.
pub(super) fn note(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

pub(super) fn json(value: &impl Serialize) -> Result<(), Failure> {
    line(serde_json::to_string_pretty(value).map_err(|error| failed(error.into()))?)
}

/// Aligned columns, or `when_empty` on stderr. Cells lose their control characters.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    when_empty: &str,
) -> Result<(), Failure> {
    let cleaned = rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell, 100)));
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned)).chain(cleaned).collect();
    if rows.len() == 1 {
        note(when_empty);
        return Ok(());
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
        line(cells.collect::<String>().trim_end())
    })
}

/// `text` with a visible sign for whatever would steer a terminal or reorder a line. Keeps tabs and line ends.
pub(super) fn harmless(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' | '\t' => Some(character),
        '\r' => None,
        '\0'..='\u{1f}' => char::from_u32(0x2400 + u32::from(character)),
        '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some('\u{fffd}'),
        _ => Some(character),
    };
    text.chars().filter_map(shown).collect()
}

pub(super) fn failed(error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::Other(format!("cannot write the output: {error}")),
    }
}
