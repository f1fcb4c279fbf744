//! The fuzz target for Slack's rich text.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::render::render;

fn shown(part: &str) -> String {
    let (rendered, mut shown) = (render(part, false), String::new());
    for tag in rendered.plain.split('<').skip(1) {
        assert!(tag.starts_with("@U") || tag.starts_with("@W") || tag.starts_with('#'), "{}", rendered.plain);
    }
    let rich = serde_json::to_value(rendered.rich).unwrap();
    for section in rich.as_array().unwrap() {
        let elements = section["elements"].as_array().unwrap();
        assert!(!elements.is_empty(), "{rich}");
        for element in elements {
            let field = match element["type"].as_str().unwrap() {
                "text" | "link" => "text",
                "user" => "user_id",
                "channel" => "channel_id",
                _ => panic!("a crowd is pinged in {rich}"),
            };
            assert_ne!(element[field], "", "{rich}");
            shown.push_str(element[field].as_str().unwrap());
        }
    }
    assert!(!shown.trim().is_empty(), "{rich}");
    shown
}

#[test]
fn slack() {
    markdown::run(|part| render(part, false).length(), shown);
}
