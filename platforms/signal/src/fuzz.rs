//! The fuzz target for Signal's text and its ranges of style.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::styles::{Styled, render};

fn shown(part: &str) -> String {
    let Styled { text, ranges } = render(part);
    let units: Vec<u16> = text.encode_utf16().collect();
    for range in ranges {
        let numbers: Vec<usize> = range.split(':').filter_map(|number| number.parse().ok()).collect();
        let styled = units.get(numbers[0]..numbers[0] + numbers[1]);
        assert!(styled.is_some_and(|units| String::from_utf16(units).is_ok()), "{range} of {text:?}");
    }
    text
}

#[test]
fn signal() {
    markdown::run(|part| render(part).text.len(), shown);
}
