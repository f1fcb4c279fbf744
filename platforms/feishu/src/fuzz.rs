//! The fuzz target for Feishu's rich posts.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::render::{measure, post};

fn shown(part: &str) -> String {
    let (post, mut shown) = (post(part), String::new());
    for row in post["zh_cn"]["content"].as_array().unwrap() {
        assert!(row.get(0).is_some(), "{post}");
        for element in row.as_array().unwrap() {
            let text = element["text"].as_str().unwrap_or_default();
            assert!(element["tag"] == "code_block" || !text.contains("<at "), "{post}");
            shown.push_str(text);
        }
    }
    shown
}

#[test]
fn feishu() {
    markdown::run(measure, shown);
}
