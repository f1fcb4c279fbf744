//! The fuzz target for Discord's Markdown.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use petasos_adapter::markdown::{Document, Kind};

use crate::render::render;

/// Discord opens or closes a code block at any three backticks, wherever they stand in a line.
fn shown(part: &str) -> String {
    let rendered = render(part);
    let blocks = Document::parse(part, &|_| true).blocks;
    let boxes = blocks
        .iter()
        .enumerate()
        .filter(|(index, block)| matches!(block.kind, Kind::Code(_)) || block.kind == Kind::Row(*index));
    assert_eq!(rendered.matches("```").count(), 2 * boxes.count(), "{rendered:?}");
    assert!(!rendered.trim().is_empty());
    rendered
}

#[test]
fn discord() {
    markdown::run(|part| render(part).encode_utf16().count(), shown);
}
