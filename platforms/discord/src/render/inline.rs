//! Styles and links inside a block, and escapes for the text that Discord would take for them.

use std::ops::Range;

use petasos_adapter::markdown::{Document, Mark};

use super::ZERO_WIDTH;

pub(super) fn write(document: &Document, range: Range<usize>, around: Option<Mark>) -> String {
    let mut writer = Writer { document, out: String::new(), open: Vec::new() };
    for (text, marks) in document.runs(range) {
        let mut styles: Vec<Mark> = marks.iter().copied().filter(|mark| *mark != Mark::Code).collect();
        styles.extend(around.filter(|mark| !marks.contains(mark)));
        writer.run(text, &styles, marks.contains(&Mark::Code));
    }
    writer.close_to(0);
    writer.out
}

/// For monospace, where a link has to be spelt out.
pub(super) fn plain(document: &Document, range: Range<usize>) -> String {
    let runs: Vec<_> = document.runs(range).map(|(text, marks)| (text, address(document, marks))).collect();
    let pieces = runs.chunk_by(|a, b| a.1 == b.1).map(|runs| {
        let label: String = runs.iter().map(|(text, _)| *text).collect();
        match runs.first().and_then(|(_, address)| *address) {
            Some(address) if address != label => format!("{label} ({address})"),
            _ => label,
        }
    });
    pieces.collect()
}

fn address<'a>(document: &'a Document, marks: &[Mark]) -> Option<&'a str> {
    match marks {
        [Mark::Link(link), ..] => Some(&document.links[*link]),
        _ => None,
    }
}

struct Writer<'a> {
    document: &'a Document,
    out: String,
    /// Each mark, with the place in `out` where its content begins.
    open: Vec<(Mark, usize)>,
}

impl Writer<'_> {
    fn run(&mut self, text: &str, styles: &[Mark], is_code: bool) {
        self.close_to(self.open.iter().take_while(|(mark, _)| styles.contains(mark)).count());
        // A marker works only next to a word.
        let words = if is_code { text } else { text.trim_start() };
        self.out.push_str(&text[..text.len() - words.len()]);
        if words.is_empty() {
            return;
        }
        for mark in styles {
            if !self.open.iter().any(|(open, _)| open == mark) {
                self.out.push_str(marker(*mark));
                self.open.push((*mark, self.out.len()));
            }
        }
        if is_code && self.out.ends_with('`') {
            self.out.push_str(ZERO_WIDTH);
        }
        match (is_code, words.contains('`')) {
            (true, false) => self.out.extend(["`", words, "`"]),
            (true, true) => {
                self.out.extend(["`` ", &words.replace("``", &format!("`{ZERO_WIDTH}`{ZERO_WIDTH}")), " ``"])
            }
            (false, _) => escape(words, &mut self.out),
        }
    }

    fn close_to(&mut self, depth: usize) {
        if depth == self.open.len() {
            return;
        }
        let space = self.out.split_off(self.out.trim_end().len());
        for (mark, start) in self.open.drain(depth..).rev() {
            let Mark::Link(link) = mark else {
                self.out.push_str(marker(mark));
                continue;
            };
            let (label, address) =
                (self.out.split_off(start.min(self.out.len())), &self.document.links[link]);
            let target =
                address.replace('(', "%28").replace(')', "%29").replace(' ', "%20").replace('`', "%60");
            self.out.push_str(&match label {
                _ if label == *address => label,
                // Discord does not mask a link behind what looks like another.
                _ if label.contains("://") => format!("{label} ({target})"),
                _ => format!("[{label}]({target})"),
            });
        }
        self.out.push_str(&space);
    }
}

fn marker(mark: Mark) -> &'static str {
    match mark {
        Mark::Strike => "~~",
        Mark::Bold => "**",
        Mark::Italic => "*",
        Mark::Link(_) | Mark::Code => "",
    }
}

/// Escapes sparingly, since notifications show the backslashes.
fn escape(text: &str, out: &mut String) {
    let has_link_syntax = text.contains("](");
    for word in text.split_inclusive(|c: char| c.is_whitespace() || c == '<') {
        // Discord takes an address as it stands, up to a space or a `<`.
        let link = ["https://", "http://"].iter().filter_map(|scheme| word.find(scheme)).min();
        let (word, link) = word.split_at(link.unwrap_or(word.len()));
        let mut characters = word.chars().peekable();
        while let Some(character) = characters.next() {
            let (before, after) = (out.chars().next_back(), characters.peek().copied());
            let in_word = [before, after].iter().all(|side| side.is_some_and(|c| c.is_ascii_alphanumeric()));
            let special = match character {
                '\\' | '*' | '`' => true,
                '_' => !in_word,
                '~' | '|' => before == Some(character) || after.is_none_or(|after| after == character),
                '[' => has_link_syntax,
                '#' | '>' | '-' => {
                    before.is_none_or(|before| before == '\n') && after.is_none_or(|c| !c.is_alphanumeric())
                }
                _ => false,
            };
            out.extend(special.then_some('\\').into_iter().chain([character]));
        }
        out.push_str(&link.replace('`', "%60"));
    }
}
