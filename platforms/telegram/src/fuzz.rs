//! The fuzz target for Telegram's HTML.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::render::render;

/// Panics where Telegram would refuse the markup, and returns what it would show.
fn shown(part: &str) -> String {
    let rendered = render(part);
    let html = &rendered.html;
    let mut pieces = html.split('<');
    let mut shown = pieces.next().unwrap().to_owned();
    let mut open: Vec<&str> = Vec::new();
    for (tag, text) in pieces.map(|piece| piece.split_once('>').unwrap()) {
        shown.push_str(text);
        if let Some(name) = tag.strip_prefix('/') {
            assert_eq!(open.pop(), Some(name));
            continue;
        }
        assert!(matches!(tag.matches('"').count(), 0 | 2), "{html}");
        let name = tag.split(' ').next().unwrap();
        let allowed: &[&str] = match name {
            "blockquote" => &[],
            "pre" => &["blockquote"],
            "code" => &["blockquote", "pre"],
            "a" | "b" | "i" | "s" => &["blockquote", "a", "b", "i", "s"],
            _ => panic!("unknown tag in {html}"),
        };
        assert!(open.iter().all(|outer| *outer != name && allowed.contains(outer)), "{html}");
        open.push(name);
    }
    let shown = ["&lt;", "&gt;", "&amp;"].iter().fold(shown, |text, entity| text.replace(entity, "?"));
    assert!(open.is_empty() && !shown.contains(['&', '>']) && !shown.trim().is_empty(), "{html}");
    assert!(shown.encode_utf16().count() <= rendered.length(), "{html}");
    shown
}

#[test]
fn telegram() {
    markdown::run(|part| render(part).length(), shown);
}
