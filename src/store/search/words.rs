//! From text to the tokens of the index, and from a query to those that it asks for.
//!
//! Scripts without spaces are indexed as overlapping pairs of characters, and as single ones. No query
//! can spell a token that starts with `_`, so those are free for the scope and the role.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::domain::text;

const LONGEST_QUERY: usize = 500;
const MOST_TERMS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Spaced,
    Unspaced,
    Other,
}

fn kind(character: char) -> Kind {
    match character {
        'a'..='z' | '0'..='9' => Kind::Spaced,
        _ if character.is_ascii() || !(character.is_alphanumeric() || is_combining_mark(character)) => {
            Kind::Other
        }
        // Thai and Lao, Burmese, Khmer, kana and Han, Hangul (whose particles join the word), rare Han.
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3000}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7ff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}' => Kind::Unspaced,
        _ => Kind::Spaced,
    }
}

/// Without case, accents, optional vowel signs, invisible joiners and differences of width.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let letters = text.nfkd().flat_map(char::to_lowercase).filter_map(|character| match character {
        '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{5b0}'..='\u{5bd}' | '\u{64b}'..='\u{652}' => None,
        '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' => None,
        'ς' => Some('σ'),
        'ı' => Some('i'),
        'ø' => Some('o'),
        'ł' => Some('l'),
        'đ' => Some('d'),
        other => Some(other),
    });
    letters.nfc().collect::<String>().replace('ß', "ss").replace('œ', "oe").replace('æ', "ae")
}

/// Stretches of one kind of character.
fn runs(mut rest: &str) -> impl Iterator<Item = (Kind, &str)> {
    std::iter::from_fn(move || {
        let first = kind(rest.chars().next()?);
        let (run, after) = rest.split_at(rest.find(|next| kind(next) != first).unwrap_or(rest.len()));
        rest = after;
        Some((first, run))
    })
}

/// Each character with the next, and the last alone, which keeps a phrase from running on into the next run.
fn pairs(run: &str) -> impl Iterator<Item = &str> {
    let ends = run.char_indices().map(|(start, _)| start).skip(2).chain([run.len(); 2]);
    run.char_indices().zip(ends).map(|((start, _), end)| &run[start..end])
}

fn single(character: char) -> String {
    match kind(character) {
        Kind::Other => format!("_{:x}", u32::from(character)),
        _ => character.to_string(),
    }
}

/// The tokens of `text` in their order, and the characters that can be searched for alone.
pub(super) fn tokens(text: &str) -> (String, String) {
    let (mut words, mut singles) = (String::with_capacity(text.len()), BTreeSet::new());
    for (kind, run) in runs(&fold(text)) {
        match kind {
            Kind::Spaced => words.extend([run, " "]),
            Kind::Unspaced => words.extend(pairs(run).flat_map(|pair| [pair, " "])),
            Kind::Other => {}
        }
        if kind != Kind::Spaced {
            singles.extend(run.chars().filter(|character| !character.is_whitespace()));
        }
    }
    (words, singles.into_iter().map(|character| single(character) + " ").collect())
}

/// What a person is looking for. Nothing in it is syntax.
pub(crate) struct Terms {
    /// In lower case, with their accents and punctuation.
    written: Vec<String>,
    /// For FTS5.
    pub(super) phrases: Vec<String>,
    folded: String,
    has_words: bool,
}

impl Terms {
    pub(crate) fn new(query: &str) -> Result<Self, String> {
        let too_long = || {
            format!("the query is too long: give at most {MOST_TERMS} words and {LONGEST_QUERY} characters")
        };
        if query.chars().count() > LONGEST_QUERY || query.split_whitespace().count() > MOST_TERMS {
            return Err(too_long());
        }
        let folded = fold(query);
        let mut phrases = Vec::new();
        for term in folded.split_whitespace() {
            // Words that punctuation joins, as in `10.0.0.7`, must stand together.
            let mut joined = Vec::new();
            for (kind, run) in runs(term) {
                match kind {
                    Kind::Spaced => joined.push(run),
                    Kind::Unspaced => {
                        let whole_pairs = pairs(run).take((run.chars().count() - 1).max(1));
                        phrases.push(std::mem::take(&mut joined).join(" "));
                        phrases.push(whole_pairs.collect::<Vec<_>>().join(" "));
                    }
                    Kind::Other => {}
                }
            }
            phrases.push(joined.join(" "));
        }
        phrases.retain(|phrase| !phrase.is_empty());
        let has_words = !phrases.is_empty();
        if !has_words {
            phrases.extend(folded.split_whitespace().flat_map(str::chars).map(single));
        }
        if phrases.is_empty() {
            return Err("the query is empty: give a word to look for".to_owned());
        }
        let phrases: BTreeSet<String> = phrases.iter().map(|phrase| format!("\"{phrase}\"")).collect();
        let written = query.split_whitespace().map(str::to_lowercase).collect();
        Ok(Self { written, phrases: Vec::from_iter(phrases), folded, has_words })
    }

    /// The index knows which symbols a message has, but not their order.
    pub(super) fn confirms(&self, text: &str) -> bool {
        self.has_words || {
            let text = fold(text);
            self.folded.split_whitespace().all(|symbols| text.contains(symbols))
        }
    }

    /// Highest for a short text that has the terms often, side by side and spelt as they were asked for.
    pub(super) fn score(&self, text: &str) -> f32 {
        let text = text.to_lowercase();
        let damping = 0.5 + text.len() as f32 / 500.0;
        let each = self.written.iter().map(|term| match text.matches(term.as_str()).take(8).count() as f32 {
            0.0 => 0.0,
            count => 1.0 + count / (count + damping),
        });
        each.sum::<f32>() + f32::from(text.contains(&self.written.join(" ")))
    }

    /// About `width` characters of `whole` around the longest word that it shares with the query, on one line.
    pub(crate) fn excerpt(&self, whole: &str, width: usize) -> String {
        let folded = fold(whole);
        let sought = runs(&self.folded).filter(|(kind, _)| *kind != Kind::Other || !self.has_words);
        let places = sought.filter_map(|(its_kind, run)| {
            let joins = |neighbour: char| its_kind == Kind::Spaced && kind(neighbour) == Kind::Spaced;
            let mut places = folded.match_indices(run.trim()).map(|(at, found)| (at, at + found.len()));
            let (at, _) = places
                .find(|(at, end)| !folded[..*at].ends_with(joins) && !folded[*end..].starts_with(joins))?;
            Some((run.len(), at))
        });
        let place = places.max().map_or(0, |(_, at)| at);
        // Folding changes lengths, so the place is looked up again in the text as it was written.
        let starts: Vec<usize> = whole.char_indices().map(|(start, _)| start).collect();
        let before = starts.partition_point(|start| fold(&whole[..*start]).len() < place);
        match starts.get(before.saturating_sub(width / 3).min(starts.len().saturating_sub(width))) {
            None | Some(0) => text::one_line(whole, width),
            Some(start) => format!("…{}", text::one_line(&whole[*start..], width)),
        }
    }
}
