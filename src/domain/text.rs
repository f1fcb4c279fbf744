//! Small operations on people's and models' text.

use std::borrow::Cow;

/// The first `limit` characters, with an ellipsis if there were more.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => Cow::Owned(format!("{}…", text[..end].trim_end())),
        None => Cow::Borrowed(text),
    }
}

/// Text on one line, for titles and lists.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    shorten(&words.take(limit).collect::<Vec<_>>().join(" "), limit).into_owned()
}

/// A name that a person gave to a conversation.
pub(crate) fn title(text: &str) -> String {
    one_line(text, 100)
}

/// A length of time in its largest fitting unit.
pub(crate) fn span(span: chrono::TimeDelta) -> String {
    match span.num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// With its thousands set apart.
pub(crate) fn count(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Only nothing shows as nothing.
pub(crate) fn dollars(amount: f64) -> String {
    match amount {
        _ if amount == 0.0 || amount >= 0.1 => format!("${amount:.2}"),
        ..0.0001 => "under $0.0001".to_owned(),
        _ => format!("${amount:.4}"),
    }
}

/// Makes `text` show as itself inside CommonMark.
pub(crate) fn literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if "\\`*_[]<>#|~&!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// `text` in a fence that it cannot close. What would hide or reorder other text is spelt out.
pub(crate) fn code_block(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let mut block = format!("{fence}\n");
    for character in text.chars() {
        let hides = matches!(character, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
        if hides || character.is_control() && !matches!(character, '\n' | '\t') {
            block.extend(character.escape_unicode());
        } else {
            block.push(character);
        }
    }
    format!("{block}\n{fence}")
}

/// Whether it takes no room on a screen, though a model reads it.
pub(crate) fn is_invisible(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\r' | '\t' | '\u{c}')
        || matches!(character, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(character, '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}')
        || matches!(character, '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// The candidate that `word` most likely misspells, if any is close.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = shorten(word, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 3).clamp(1, 4))
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(shorten("你好世界", 3), "你好世…");
        assert_eq!(shorten("你好世界", 4), "你好世界");
        assert_eq!(one_line(" 第一行\r\n\u{1b}第二行 ", 5), "第一行 第…");
    }

    #[test]
    fn a_code_block_shows_all_of_its_text() {
        assert_eq!(code_block("a ``` b\r\u{202e}c"), "````\na ``` b\\u{d}\\u{202e}c\n````");
    }

    #[test]
    fn only_close_names_are_suggested() {
        assert_eq!(nearest("Stauts", ["start", "status", "stop"]), Some("status"));
        assert_eq!(nearest("weather", ["start", "status", "stop"]), None);
    }
}
