//! The fuzz target for both forms of a text on QQ.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use pulldown_cmark::{Event, Parser, Tag};

use crate::send::{plain, rich};

fn shown(part: &str) -> String {
    let (plain, rich) = (plain(part), rich(part));
    assert!(!Parser::new(&rich).any(|event| matches!(event, Event::Start(Tag::Image { .. }))), "{rich:?}");
    for tag in ["<qqbot-", "<@", "<#", "@everyone"] {
        assert!(!plain.contains(tag) && !rich.contains(tag), "{rich:?}");
    }
    plain
}

#[test]
fn qq() {
    markdown::run(|part| rich(part).chars().count().max(plain(part).chars().count()), shown);
}
