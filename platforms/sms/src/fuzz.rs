//! The fuzz target for the text of an SMS and its cost.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::segments::{count, measure, render};

fn shown(part: &str) -> String {
    let text = render(part);
    // A segment holds 160 at most, and a little under 153 if a wide character did not fit into its end.
    let likely = measure(&text).div_ceil(160)..=measure(&text).div_ceil(150);
    assert!(likely.contains(&(count(&text) as usize)), "{text:?}");
    text
}

#[test]
fn sms() {
    markdown::run(|part| measure(&render(part)), shown);
}
