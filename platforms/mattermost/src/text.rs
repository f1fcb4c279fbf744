//! Mentions, both ways. Everything else is Markdown on both sides.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

const ZERO_WIDTH_SPACE: char = '\u{200B}';

/// A group's name looks like a person's, so no mention outside code is left working.
pub(crate) fn without_pings(markdown: &str) -> String {
    let mut code = code_ranges(markdown).into_iter().peekable();
    let (mut out, mut in_address) = (String::with_capacity(markdown.len()), false);
    for (index, letter) in markdown.char_indices() {
        while code.next_if(|range| range.end <= index).is_some() {}
        let in_code = code.peek().is_some_and(|range| range.start <= index);
        in_address = match letter {
            '/' if out.ends_with(":/") => true,
            _ => in_address && !letter.is_whitespace(),
        };
        let in_word = out.ends_with(|last: char| last.is_ascii_alphanumeric());
        match letter {
            '@' if !in_code && !in_word && in_address => out.push_str("%40"),
            '@' if !in_code && !in_word => out.extend([letter, ZERO_WIDTH_SPACE]),
            ';' if !in_code && ends_in_at_entity(&markdown[..index]) => {
                out.extend([letter, ZERO_WIDTH_SPACE])
            }
            _ => out.push(letter),
        }
    }
    out
}

/// The server decodes entities before it looks for mentions.
fn ends_in_at_entity(text: &str) -> bool {
    let rest = text.trim_end_matches(|it: char| it.is_ascii_alphanumeric());
    let name = text[rest.len()..].trim_start_matches(['x', 'X']).trim_start_matches('0');
    rest.ends_with('&') && name == "commat" || rest.ends_with("&#") && ["64", "40"].contains(&name)
}

/// The server's parser knows no HTML, so beside HTML the two may disagree on what is inline code.
fn code_ranges(markdown: &str) -> Vec<Range<usize>> {
    let has_html = Parser::new(markdown).any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_)));
    let events = Parser::new(markdown).into_offset_iter();
    let is_code = |event: &Event| match event {
        Event::Code(_) => !has_html,
        event => matches!(event, Event::Start(Tag::CodeBlock(_))),
    };
    events.filter(|(event, _)| is_code(event)).map(|(_, range)| range).collect()
}

/// Says whether `username` is mentioned, and takes those mentions out. One in code does not count.
pub(crate) fn without_mention(text: &str, username: &str) -> (String, bool) {
    let (lower, mention) = (text.to_ascii_lowercase(), format!("@{username}"));
    let code = code_ranges(text);
    let (mut out, mut done) = (String::new(), 0);
    for (start, _) in lower.match_indices(&mention) {
        let after = &text[start + mention.len()..];
        let is_longer_name =
            after.trim_start_matches(['.', '-', '_']).starts_with(|next: char| next.is_ascii_alphanumeric());
        let in_word = text[..start].ends_with(|last: char| last.is_ascii_alphanumeric());
        if !is_longer_name && !in_word && !code.iter().any(|range| range.contains(&start)) {
            out.push_str(&text[done..start]);
            done = text.len() - after.trim_start_matches([',', ':']).trim_start_matches(' ').len();
        }
    }
    out.push_str(&text[done..]);
    (out.trim().to_owned(), done > 0)
}
