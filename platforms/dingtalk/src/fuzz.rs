//! The fuzz target for the Markdown that DingTalk gets.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use petasos_adapter::markdown::plain;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::render::render;

fn shown(part: &str) -> String {
    let sent = render(part);
    let is_obeyed =
        |event| matches!(event, Event::Start(Tag::Image { .. }) | Event::Html(_) | Event::InlineHtml(_));
    assert!(!Parser::new_ext(&sent, Options::ENABLE_TABLES).any(is_obeyed), "{sent:?}");
    assert!(markdown::is_within(&markdown::letters(part), &markdown::letters(&sent)), "{sent:?}");
    plain(part)
}

#[test]
fn dingtalk() {
    markdown::run(|part| json!(render(part)).to_string().chars().count(), shown);
}
