//! The fuzz target for the Markdown that Mattermost gets.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use petasos_adapter::markdown::{Document, Kind, Mark, plain};

use crate::text::without_pings;

fn shown(part: &str) -> String {
    let sent = without_pings(part);
    let document = Document::parse(&sent, &|_| true);
    let blocks = document.blocks.iter().filter(|block| !matches!(block.kind, Kind::Code(_)));
    for (text, marks) in blocks.flat_map(|block| document.runs(block.range.clone())) {
        let pings = text.match_indices('@').any(|(at, _)| {
            let is_letter = |c: char| c.is_ascii_alphanumeric();
            !text[..at].ends_with(is_letter) && text[at + 1..].starts_with(is_letter)
        });
        assert!(!pings || marks.contains(&Mark::Code), "{sent:?}");
    }
    assert!(markdown::is_within(&markdown::letters(part), &markdown::letters(&sent)), "{sent:?}");
    plain(part)
}

#[test]
fn mattermost() {
    markdown::run(|part| without_pings(part).chars().count(), shown);
}
