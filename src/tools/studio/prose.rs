//! From Markdown to the words that a person would read out.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_segmentation::UnicodeSegmentation;

/// In characters. Inline code up to this length is a word of its sentence, such as a file's name.
const LONGEST_NAME: usize = 30;

/// One line for each block. Code, markup and addresses are left out.
pub(super) fn of(markdown: &str) -> String {
    let (mut text, mut in_code) = (String::new(), false);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(words) if !in_code => text.push_str(&words),
            Event::Code(name) if is_name(&name) => text.push_str(&name.replace('_', " ")),
            Event::SoftBreak => text.push(' '),
            Event::End(TagEnd::TableCell) => text.push_str(", "),
            Event::HardBreak
            | Event::Start(Tag::Item)
            | Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item | TagEnd::TableHead | TagEnd::TableRow,
            ) => text.push('\n'),
            _ => {}
        }
    }
    let lines = text.lines().map(sentence).filter(|line| line.chars().any(char::is_alphanumeric));
    lines.collect::<Vec<_>>().join("\n")
}

fn is_name(code: &str) -> bool {
    code.chars().count() <= LONGEST_NAME && code.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
}

/// With a full stop, at which an engine pauses.
fn sentence(line: &str) -> String {
    let words: Vec<String> = line.split_whitespace().map(without_address).collect();
    let line = words.join(" ");
    let line = line.trim_end_matches(',');
    format!("{line}{}", if line.ends_with(char::is_alphanumeric) { "." } else { "" })
}

/// Of a URL, only the host is worth hearing.
fn without_address(word: &str) -> String {
    let Some(start) = word.find("https://").or(word.find("http://")) else { return word.to_owned() };
    let (before, rest) = word.split_at(start);
    let end = rest.find(|c: char| !c.is_ascii()).unwrap_or(rest.len());
    let address = rest[..end].trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
    let url = url::Url::parse(address).ok();
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or_default();
    format!("{before}{}{}", host.trim_start_matches("www."), &rest[address.len()..])
}

/// At most `limit` characters, which end with a sentence unless that would lose half of them.
pub(super) fn opening(words: &str, limit: usize) -> &str {
    let Some((end, _)) = words.char_indices().nth(limit) else { return words };
    let starts = words.split_sentence_bound_indices().map(|(start, _)| start);
    let cut = starts.take_while(|start| *start <= end).last().filter(|start| *start > end / 2);
    words[..cut.unwrap_or(end)].trim_end()
}
