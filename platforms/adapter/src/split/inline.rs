//! Writes the runs of one block as CommonMark.

use std::ops::Range;

use crate::markdown::{Document, Mark};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Paragraph,
    Cell,
}

/// CommonMark cannot express every mix of styles, least of all beside a cut. Where the markers
/// would show as text, the words go without them.
pub(super) fn styled(document: &Document, range: Range<usize>, place: Place) -> String {
    let is_styled = document.runs(range.clone()).any(|(_, marks)| marks.iter().any(|mark| !is_link(mark)));
    if is_styled {
        let written = write(document, range.clone(), place, &|_| true);
        let alone = if place == Place::Cell { format!("| {written} |\n|-|") } else { written.clone() };
        let read_back = Document::parse(&alone, &|_| true).text;
        if read_back.split_whitespace().eq(document.text[range.clone()].split_whitespace()) {
            return written;
        }
    }
    plain(document, range, place)
}

pub(super) fn plain(document: &Document, range: Range<usize>, place: Place) -> String {
    write(document, range, place, &is_link)
}

pub(super) fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn is_link(mark: &Mark) -> bool {
    matches!(mark, Mark::Link(_))
}

fn write(document: &Document, range: Range<usize>, place: Place, keep: &dyn Fn(&Mark) -> bool) -> String {
    let mut out = String::new();
    let mut open: Vec<Mark> = Vec::new();
    // Markers must touch their words, so white space waits outside them.
    let mut space = String::new();
    for (text, marks) in document.runs(range) {
        let words = text.trim();
        space.push_str(&text[..text.len() - text.trim_start().len()]);
        if words.is_empty() {
            continue;
        }
        let kept = open.iter().take_while(|mark| marks.contains(mark)).count();
        close(document, &mut open, kept, &mut out);
        if !out.is_empty() {
            escape(&space, !open.is_empty(), &mut out);
        }
        space = text[text.trim_end().len()..].to_owned();

        for mark in marks.iter().filter(|mark| keep(mark) && **mark != Mark::Code) {
            if !open.contains(mark) {
                out.push_str(marker(*mark));
                open.push(*mark);
            }
        }
        if marks.contains(&Mark::Code) && keep(&Mark::Code) {
            let fence = "`".repeat(longest_backticks(words) + 1);
            let padding = if fence.len() > 1 { " " } else { "" };
            let code = if place == Place::Cell { words.replace('|', "\\|") } else { words.to_owned() };
            out.extend([&fence, padding, &code, padding, &fence]);
        } else {
            escape(words, !open.is_empty(), &mut out);
        }
    }
    close(document, &mut open, 0, &mut out);
    out
}

fn marker(mark: Mark) -> &'static str {
    match mark {
        Mark::Link(_) => "[",
        Mark::Strike => "~~",
        Mark::Bold => "**",
        Mark::Italic => "*",
        Mark::Code => "`",
    }
}

fn close(document: &Document, open: &mut Vec<Mark>, kept: usize, out: &mut String) {
    for mark in open.drain(kept..).rev() {
        if let Mark::Link(link) = mark {
            end_link(&document.links[link], out);
        } else {
            out.push_str(marker(mark));
        }
    }
}

pub(super) fn end_link(address: &str, out: &mut String) {
    out.push_str("](<");
    for character in address.chars() {
        out.push_str(if "\\<>&|`".contains(character) { "\\" } else { "" });
        out.push(character);
    }
    out.push_str(">)");
}

/// Appends `text` so that it reads as itself. A blank line would end the marks that are open.
fn escape(text: &str, inside_marks: bool, out: &mut String) {
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let starts_line = |text: &str| text.is_empty() || text.ends_with('\n');
        let next = characters.peek();
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '<' | '~' | '|' | '#' => true,
            '_' => !(out.ends_with(char::is_alphanumeric) && next.is_some_and(|c| c.is_alphanumeric())),
            '&' => !next.is_some_and(|c| c.is_whitespace()),
            '!' => next.is_none(),
            '>' | '+' | '-' | '=' | ':' => starts_line(out),
            '.' | ')' => {
                out.ends_with(|c: char| c.is_ascii_digit())
                    && starts_line(out.trim_end_matches(|c: char| c.is_ascii_digit()))
            }
            // An indent would be dropped, or open a code block.
            _ if character.is_whitespace() && starts_line(out) && (character != '\n' || inside_marks) => {
                out.push_str(if character == '\n' { "&#32;\n" } else { "&#32;" });
                continue;
            }
            _ => false,
        };
        out.push_str(if is_markup { "\\" } else { "" });
        out.push(character);
    }
}
