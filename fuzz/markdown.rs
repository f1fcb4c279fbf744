//! What every renderer's fuzz target checks: a reply's parts fit, and together show all its words.

#[path = "driver.rs"]
pub(crate) mod driver;

use petasos_adapter::markdown::{Document, Kind};
use petasos_adapter::split;

#[rustfmt::skip]
pub(crate) const WORDS: &[&str] = &[
    "word", "Longer sentence. ", "setup.sh", "12", " ", " ", "\t", "\n", "\n\n", "\r\n", "😀", "🇩🇪", "你好。", "e\u{301}", "\u{a0}",
    "*", "**", "_", "~~", "`", "``", "\\", "\"", ".", ":", "!", "=", "+", "#", "(", ")", "[", "]", "![", "<", ">", "|", "&",
    "\n```rust\n", "\n```\n", "\n~~~\n", "\n> ", "\n- ", "\n  - ", "\n    ", "\n1. ", "\n7) ", "\n# ", "\n---\n",
    "[a link](http://a.b)", "](https://a.b/?c&d)", "](x)", "<http://c.d>", "https://", "<a@b.c>", "\n\n[a]: https://e.f\n", "[a]",
    "\n\n| a | b |\n|-|-|\n", "| c | d |\n", "<b>", "\n<div>", "<!--", "&amp;", "&#10;", "&#64;",
    "@", "@everyone", "<!here>", "<@U12>", "<at ",
];

/// `show` panics at markup that the platform would refuse or obey, and returns what a reader sees.
pub(crate) fn run(measure: fn(&str) -> usize, show: fn(&str) -> String) {
    driver::run(WORDS, move |choice, markdown| {
        let parts = parts(markdown, measure("😀") + limit(choice, markdown), measure);
        let shown: String = parts.iter().map(|part| show(part)).collect();
        let document = Document::parse(markdown, &|_| true);
        let mut letters = [letters(&document.text), letters(&shown)];
        // A wide table may become a list, which changes the order.
        if has_table(&document) {
            letters.iter_mut().for_each(|letters| letters.sort_unstable());
        }
        assert!(is_within(&letters[0], &letters[1]), "words are missing from {shown:?}");
    });
}

/// Small enough to cut a short text. A long one, as when growth is checked, gets a real platform's.
pub(crate) fn limit(choice: u8, markdown: &str) -> usize {
    if markdown.len() > 1000 { 500 } else { 30 + usize::from(choice) }
}

pub(crate) fn parts(markdown: &str, limit: usize, measure: fn(&str) -> usize) -> Vec<String> {
    let parts = split(markdown, limit, &measure);
    for part in &parts {
        assert!(measure(part) <= limit, "{part:?} is over {limit}");
        assert!(!part.trim().is_empty(), "one of {parts:?} is blank");
    }
    parts
}

pub(crate) fn letters(text: &str) -> Vec<char> {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

pub(crate) fn has_table(document: &Document) -> bool {
    document.blocks.iter().any(|block| matches!(block.kind, Kind::Row(_)))
}

pub(crate) fn is_within<T: PartialEq>(wanted: &[T], all: &[T]) -> bool {
    let mut all = all.iter();
    wanted.iter().all(|wanted| all.any(|found| found == wanted))
}
