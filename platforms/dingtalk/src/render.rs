//! DingTalk reads Markdown as a browser would. So a line break is made a hard one, HTML stays text, and a
//! picture becomes a link, which nobody fetches unasked.

use pulldown_cmark::{Event, Options, Parser, Tag};

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH);

pub(crate) fn render(markdown: &str) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for (event, range) in Parser::new_ext(markdown, OPTIONS).into_offset_iter() {
        let (end, replacement) = match event {
            Event::SoftBreak => (range.start, "  ".to_owned()),
            Event::Start(Tag::Image { .. }) => (range.start + 1, "\u{200b}".to_owned()),
            Event::Html(_) | Event::InlineHtml(_) => (range.end, disarm(&markdown[range.clone()])),
            _ => continue,
        };
        if let Some(before) = markdown.get(copied..range.start) {
            out.extend([before, &replacement]);
            copied = end;
        }
    }
    out.push_str(&markdown[copied..]);
    // A block that is no longer HTML joins the paragraph around it, and can complete a tag there.
    let is_obeyed =
        |event| matches!(event, Event::Start(Tag::Image { .. }) | Event::Html(_) | Event::InlineHtml(_));
    if Parser::new_ext(&out, OPTIONS).any(is_obeyed) { disarm(&out) } else { out }
}

fn disarm(text: &str) -> String {
    text.replace('<', "&lt;").replace("![", "!\\[")
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn escaping_one_tag_makes_no_other() {
        assert_eq!(render("a <!b\n<div>"), "a &lt;!b\n&lt;div>");
    }
}
