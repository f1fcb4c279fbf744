//! The fuzz target for Matrix's HTML.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::{html, send};

const TAGS: &str = "p h1 h2 h3 h4 h5 h6 blockquote ul ol li pre code table tr th td a del strong em br hr";
const ATTRIBUTES: [&str; 5] =
    ["href=\"http://", "href=\"https://", "href=\"mailto:", "start=\"", "class=\"language-"];

fn shown(part: &str) -> String {
    let html = html::render(part);
    let mut pieces = html.split('<');
    let (mut shown, mut open) = (pieces.next().unwrap().to_owned(), Vec::new());
    for (tag, text) in pieces.map(|piece| piece.split_once('>').unwrap()) {
        shown.push_str(text);
        if let Some(name) = tag.strip_prefix('/') {
            assert_eq!(open.pop(), Some(name), "{html}");
            continue;
        }
        let (name, attribute) = tag.split_once(' ').unwrap_or((tag, ""));
        let is_known = ATTRIBUTES.iter().any(|start| attribute.starts_with(start));
        assert!(attribute.is_empty() || is_known && attribute.matches('"').count() == 2, "{html}");
        assert!(TAGS.split(' ').any(|known| known == name), "{html}");
        open.extend(Some(name).filter(|name| !matches!(*name, "br" | "hr")));
    }
    let shown =
        ["&lt;", "&gt;", "&quot;", "&amp;"].iter().fold(shown, |text, entity| text.replace(entity, "?"));
    assert!(open.is_empty() && !shown.contains(['&', '>']), "{html}");
    shown
}

#[test]
fn matrix() {
    markdown::run(|part| send::text(part).to_string().len(), shown);
}
