//! The fuzz target for `MEDIA:` tags.

use super::tags::Tags;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "MEDIA:", "MEDIA:/a/b.png", "[[as_document]]", "[[audio_as_voice]]", "file://", "/é", "~/", ".pdf", "word", "42", "1. ", "- ", "> ",
    " ", " ", "\n", "\n\n", "`", "\n```\n", "    ", "\"", "'", "<", ">", "*", "(", ")", "[", "]", ".", "。",
];

fn taken(markdown: &str) -> (String, Tags) {
    let mut tags = Tags::default();
    (tags.take_from(markdown), tags)
}

/// The words of a line that stand before any tag, and are no list's number.
fn words_before_a_tag(line: &str) -> impl Iterator<Item = char> {
    let line = line.split("MEDIA:").next().and_then(|start| start.split("[[").next()).unwrap().trim_start();
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    after_digits.strip_prefix(['.', ')']).unwrap_or(line).chars().filter(|c| c.is_alphanumeric())
}

#[test]
fn media() {
    crate::fuzz::run(WORDS, |_, markdown| {
        let (text, tags) = taken(markdown);
        let (mut written, mut kept) = (markdown.chars(), text.chars());
        assert!(text.chars().all(|c| written.any(|it| it == c)), "{text:?} is made up");
        let mut words = markdown.lines().flat_map(words_before_a_tag);
        assert!(words.all(|c| kept.any(|it| it == c)), "words are missing from {text:?}");
        for (at, path) in tags.paths.iter().enumerate() {
            assert!(
                markdown.contains(path) && !path.contains('\n') && !tags.paths[..at].contains(path),
                "{path:?}"
            );
        }
        if tags == Tags::default() {
            assert_eq!(text.trim(), markdown.trim());
        }
        if !markdown.contains('\r') {
            assert_eq!(taken(&markdown.replace('\n', "\r\n")).1, tags);
        }
        assert_eq!(taken(&format!("MEDIA:/first.png\n{markdown}")).1.paths[0], "/first.png");
        if !markdown.contains("~~~") {
            let code = format!("~~~\n{markdown}\n~~~");
            assert_eq!(taken(&code), (code, Tags::default()));
        }
    });
}
