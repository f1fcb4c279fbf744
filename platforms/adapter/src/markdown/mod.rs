//! A reply as a flat list of blocks and styled runs, which the splitter and the renderers share.
//!
//! The source is CommonMark with tables and strikethrough, read as a chat would show it: raw HTML
//! is text, a line break is a line break, and what a browser would hide (unused link definitions,
//! surplus table cells) is kept. Nothing here recurses, so depth costs no stack.

mod parse;
mod plain;

use std::ops::Range;

pub use plain::{Marks, marked, plain};

/// Lists and quotes that are nested deeper show at this depth.
const MAX_NESTING: usize = 8;

#[derive(Debug, Default)]
pub struct Document {
    /// What the reader sees. A line break follows each block, and a tab parts the cells of a row.
    pub text: String,
    pub blocks: Vec<Block>,
    /// The addresses that [`Mark::Link`] points into.
    pub links: Vec<String>,
    runs: Vec<Run>,
}

#[derive(Debug)]
pub struct Block {
    pub kind: Kind,
    /// In [`Document::text`].
    pub range: Range<usize>,
    /// Outermost first.
    pub nesting: Vec<Container>,
    /// No blank line came before it.
    pub tight: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Paragraph,
    Heading(usize),
    /// The language is empty, or a short word that needs no escaping.
    Code(String),
    Rule,
    /// Holds the index of the block that is the table's header.
    Row(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container {
    pub marker: Marker,
    /// The index of the first block inside it.
    pub first_block: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Quote,
    Bullet,
    Number(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Link(usize),
    Strike,
    Bold,
    Italic,
    Code,
}

#[derive(Debug)]
struct Run {
    range: Range<usize>,
    marks: Vec<Mark>,
}

impl Document {
    /// A link whose address `is_link` turns down becomes the text `label (address)`.
    pub fn parse(markdown: &str, is_link: &dyn Fn(&str) -> bool) -> Self {
        parse::document(markdown, is_link)
    }

    /// The stretches of one style inside `range`. Marks come in the order of [`Mark`]'s variants.
    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = (&str, &[Mark])> {
        let Range { start, end } = range;
        let first = self.runs.partition_point(|run| run.range.end <= start);
        self.runs[first..]
            .iter()
            .take_while(move |run| run.range.start.max(start) < end)
            .map(move |run| (&self.text[run.range.start.max(start)..run.range.end.min(end)], &run.marks[..]))
    }

    pub fn cells(&self, row: &Block) -> impl Iterator<Item = Range<usize>> {
        self.text[row.range.clone()].split('\t').scan(row.range.start, |start, cell| {
            let range = *start..*start + cell.len();
            *start = range.end + 1;
            Some(range)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(markdown: &str) -> String {
        Document::parse(markdown, &|address| address.starts_with("https:")).text
    }

    #[test]
    fn what_a_browser_would_hide_is_kept() {
        assert_eq!(text("<!-- note -->\r\n\r\na <b>c</b>"), "<!-- note -->\na <b>c</b>\n");
        assert_eq!(text("[a][1]\n\n[1]: https://a.example\n[todo]: milk"), "a\n[todo]: milk\n");
        assert_eq!(text("| op |\n|---|\n| a | b |"), "op\na | b\n");
        assert_eq!(text("[](https://a.example) [b](notes/b.txt)"), "https://a.example b (notes/b.txt)\n");
        assert_eq!(text("42."), "42.\n");
        assert_eq!(text("#"), "#\n");
    }

    #[test]
    fn an_address_with_a_line_break_is_text() {
        assert_eq!(text("[a](https://a.example/&#10;b)"), "a (https://a.example/\nb)\n");
    }

    #[test]
    fn items_keep_their_numbers_unless_all_are_the_same() {
        let numbers = |markdown| -> Vec<Marker> {
            Document::parse(markdown, &|_| true).blocks.iter().map(|block| block.nesting[0].marker).collect()
        };
        assert_eq!(numbers("3. a\n7. b"), [3, 7].map(Marker::Number));
        assert_eq!(numbers("1. a\n1. b\n1. c"), [1, 2, 3].map(Marker::Number));
    }
}
