use std::cell::Cell;

use super::*;

fn read(markdown: &str) -> Document {
    Document::parse(markdown, &|_| true)
}

/// As a platform that counts what the reader sees.
fn shown(markdown: &str) -> usize {
    read(markdown).text.trim_end().encode_utf16().count()
}

/// As a platform that counts the markup too.
fn written(markdown: &str) -> usize {
    markdown.chars().count()
}

fn ink(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn what_fits_is_untouched_and_what_is_blank_is_no_part() {
    assert_eq!(split("_a_  <b>\n\n\n* c", 50, &written), ["_a_  <b>\n\n\n* c"]);
    assert!(split(" \n\t", 50, &written).is_empty());
}

#[test]
fn cuts_prefer_paragraphs_then_sentences_then_words() {
    assert_eq!(
        split("One two three.\n\nFour five. Six seven.", 28, &shown),
        ["One two three.", "Four five. Six seven."]
    );
    assert_eq!(split("One two three. Four five six", 22, &shown), ["One two three.", "Four five six"]);
    assert_eq!(split("One two three four", 15, &shown), ["One two three", "four"]);
    assert_eq!(split("你好世界。今天天气很好", 8, &shown), ["你好世界。", "今天天气很好"]);
}

#[test]
fn a_heading_stays_with_its_text() {
    assert_eq!(
        split("First of all.\n\n## Next\n\nThe rest of it.", 26, &shown),
        ["First of all.", "## Next\n\nThe rest of it."]
    );
}

#[test]
fn emoji_and_flags_stay_whole() {
    for emoji in ["😀", "🇩🇪", "👨‍👩‍👧‍👦"] {
        let text = format!("a{}", emoji.repeat(3000));
        let parts = split(&text, 4096, &shown);
        assert_eq!(parts.concat(), text);
        assert!(
            parts.iter().all(|part| shown(part) <= 4096 && matches!(&*part.replace(emoji, ""), "" | "a"))
        );
    }
}

#[test]
fn a_long_code_block_closes_and_reopens() {
    let code: String = (0..500).map(|line| format!("    print(```{line}```)\n")).collect();
    let parts = split(&format!("~~~python\n{code}~~~"), 4096, &shown);
    let inner =
        parts.iter().map(|part| part.strip_prefix("````python\n").unwrap().strip_suffix("````").unwrap());
    assert_eq!(inner.collect::<String>(), code);
    assert_eq!(parts.len(), 3);
}

#[test]
fn code_links_and_emphasis_move_whole_to_the_next_part() {
    assert_eq!(
        split("Run:\n```sh\nmake a\nmake b\nmake c\n```", 22, &shown),
        ["Run:", "```sh\nmake a\nmake b\nmake c\n```"]
    );
    assert_eq!(split("See **this very long point**", 22, &shown), ["See", "**this very long point**"]);
    let link = "[the page with a very long title](<http://a.b>)";
    assert_eq!(split(&format!("Look at {link}"), 34, &shown), ["Look at", link]);
}

#[test]
fn a_block_that_just_fits_is_not_cut() {
    let code = format!("```\n{}```", "let x = 1;\n".repeat(300));
    assert_eq!(
        split(&format!("Before.\n\n{code}\n\nAfter."), written(&code), &written),
        ["Before.", &code, "After."]
    );
}

#[test]
fn what_must_be_cut_reopens() {
    assert_eq!(split("**one two three four**", 10, &shown), ["**one two**", "**three four**"]);
    assert_eq!(split("> one two three four", 10, &shown), ["> one two", "> three four"]);
    assert_eq!(
        split("1. one\n1. two\n   - three\n1. four", 12, &shown),
        ["1. one\n2. two", "- three\n3. four"]
    );
    assert_eq!(
        split("| a | b |\n|---|---|\n| one | two |\n| `x\\|y` | four |", 13, &shown),
        ["| a | b |\n|-|-|\n| one | two |", "| a | b |\n|-|-|\n| `x\\|y` | four |"]
    );
}

#[test]
fn a_cut_makes_no_markup_out_of_text() {
    assert_eq!(split("It is now 1. # not - so", 10, &shown), ["It is now", "1\\. \\# not -", "so"]);
}

#[test]
fn an_address_that_cannot_fit_is_kept_as_text() {
    let address = format!("https://a.example/{}", "x".repeat(200));
    let parts = split(&format!("[page]({address})"), 60, &written);
    assert_eq!(ink(&parts.concat()), format!("page({address})"));
}

#[test]
fn an_address_that_grows_when_escaped_is_kept_as_text() {
    let escaped = |part: &str| crate::markdown::plain(part).replace('&', "&amp;").len();
    let parts = split(&format!("[page](https://a.example/{})", "&".repeat(60)), 240, &escaped);
    assert!(parts.iter().all(|part| escaped(part) <= 240), "{parts:?}");
}

#[test]
fn a_limit_too_small_for_a_character_still_ends() {
    assert_eq!(split("```\na😀\n```", 0, &written), ["a", "😀"]);
}

#[test]
fn work_grows_with_the_length_whatever_the_shape() {
    let shapes = [
        "word ".repeat(20_000),
        "> ".repeat(20_000) + &"deep ".repeat(4_000),
        "- ".repeat(20_000) + &"deep ".repeat(4_000),
        "*a ".repeat(8_000) + &"b* ".repeat(8_000),
        "[".repeat(50_000),
        ">".repeat(50_000),
        format!("e{}", "\u{301}".repeat(40_000)),
        format!("```\na{}b\n```", " ".repeat(100_000)),
        format!("| {} |\n|-|\n{}", "h".repeat(20_000), "| c |\n".repeat(2_000)),
    ];
    for text in shapes {
        let measured = Cell::new(0);
        let measure = |part: &str| {
            measured.set(measured.get() + part.len());
            written(part)
        };
        let parts = split(&text, 2000, &measure);
        assert!(parts.iter().all(|part| written(part) <= 2000));
        assert!(measured.get() < 60 * text.len(), "measured {} bytes of {:.20}", measured.get(), text);
        let all: String = parts.iter().map(|part| read(part).text).collect();
        assert!(ink(&all) == ink(&read(&text).text), "text changed in {text:.20}");
    }
}
