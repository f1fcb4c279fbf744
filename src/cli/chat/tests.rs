use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use proptest::prelude::*;

use super::editor::Editor;
use super::line::Line;
use super::markdown::{render, settled};

fn shown(markdown: &str, width: usize) -> String {
    render(markdown, width).iter().map(|row| row.paint(None)).collect::<Vec<_>>().join("\n")
}

#[test]
fn markdown_fits_the_window() {
    let table = "| Name | Size |\n|-|-|\n| 你好 | twelve |";
    for (markdown, width, expected) in [
        ("# Title\nSome **bold** words here", 12, "Title\n\nSome bold\nwords here"),
        ("9. one two three\n   - inner\n10. ten", 12, "9. one two\n   three\n   • inner\n10. ten"),
        ("> [a](http://b) <http://c>", 40, "│ a (http://b) http://c"),
        ("```\na row of code stays whole\n```", 12, "a row of code stays whole"),
        (table, 20, "Name │ Size\n─────┼───────\n你好 │ twelve"),
        (table, 12, "Name: 你好\nSize: twelve"),
        ("a&#27;[2J \x1b]0;b\x07 \u{9b}c", 40, "a␛[2J ␛]0;b␇ \u{fffd}c"),
    ] {
        assert_eq!(shown(markdown, width), expected);
    }
}

#[test]
fn only_blocks_that_cannot_change_are_settled() {
    assert_eq!(settled("One.\n\n```\na\n\nb\n"), "One.\n\n".len());
    assert_eq!(settled("- a\n\n- b\n\n-"), 0);
    assert_eq!(settled("| a |\n|-|\n|"), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_text_becomes_a_control_character(markdown in "(&#27;|```|[-a你 \n\r\t\x07\x1b\u{9b}>|*<\\[\\]()]){0,60}", width in 1..30_usize) {
        prop_assert!(markdown.is_char_boundary(settled(&markdown)));
        prop_assert!(!shown(&markdown, width).contains(|sign: char| sign.is_control() && sign != '\n'));
    }

    #[test]
    fn the_cursor_stays_in_view(text in "[a你\u{301} \n\t]{0,60}", keys in "[abdefhkuwy]{0,20}") {
        let mut editor = Editor::default();
        editor.insert(&text);
        for (at, key) in keys.chars().enumerate() {
            let modifier = if at % 3 == 0 { KeyModifiers::ALT } else { KeyModifiers::CONTROL };
            editor.press(KeyEvent::new(KeyCode::Char(key), modifier));
            editor.change_line(at % 2 == 0);
            let (rows, (row, column)) = editor.layout(10, 3);
            prop_assert!(row < rows.len() && rows.len() <= 3 && column <= 10);
            prop_assert!(rows.iter().map(Line::width).all(|width| width <= 10));
        }
    }
}
