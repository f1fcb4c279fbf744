//! Finds `MEDIA:<path>` and its two switches in a model's Markdown. Code is left as it is.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

const TAG: &str = "MEDIA:";
const AS_VOICE: &str = "[[audio_as_voice]]";
const AS_DOCUMENT: &str = "[[as_document]]";
const LONGEST_PATH: usize = 1024;
/// Above what a reply may attach, so that the excess shows.
const MOST_PATHS: usize = 100;
/// What a sentence or markup puts after a path.
const CLOSERS: &[char] = &['.', ',', ';', ':', '!', '?', ')', ']', '*', '_', '"', '\'', '。', '，'];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Tags {
    /// Each once, in order.
    pub(super) paths: Vec<String>,
    pub(super) as_voice: bool,
    pub(super) as_document: bool,
}

impl Tags {
    /// Returns `markdown` without its tags.
    pub(super) fn take_from(&mut self, markdown: &str) -> String {
        if ![TAG, AS_VOICE, AS_DOCUMENT].iter().any(|mark| markdown.contains(mark)) {
            return markdown.to_owned();
        }
        let code: Vec<Range<usize>> = Parser::new(markdown)
            .into_offset_iter()
            .filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))))
            .map(|(_, range)| range)
            .collect();
        let is_code = |at: usize| {
            code.get(code.partition_point(|range| range.end <= at)).is_some_and(|range| range.start <= at)
        };
        let (mut text, mut start) = (String::new(), 0);
        for line in markdown.split_inclusive('\n') {
            let rest = self.take_from_line(line, &|at| is_code(start + at));
            if rest.len() == line.len() || !is_leftover(&rest) {
                text.push_str(&rest);
            }
            start += line.len();
        }
        text.trim_start_matches(['\r', '\n']).trim_end().to_owned()
    }

    fn take_from_line(&mut self, line: &str, is_code: &dyn Fn(usize) -> bool) -> String {
        let (mut kept, mut done) = (String::new(), 0);
        for (at, _) in line.match_indices(['M', '[']) {
            if at < done
                || is_code(at)
                || line[at..].starts_with('M') && line[..at].ends_with(char::is_alphanumeric)
            {
                continue;
            }
            let Some(length) = self.take(&line[at..]) else { continue };
            let (mut before, mut after) = (&line[done..at], &line[at + length..]);
            for (open, close) in [("**", "**"), ("*", "*"), ("\"", "\""), ("(", ")"), ("[", "]")] {
                if let Some(bare) = before.strip_suffix(open).zip(after.strip_prefix(close)) {
                    (before, after) = bare;
                }
            }
            kept.push_str(before.trim_end_matches(' '));
            done = line.len() - after.len();
        }
        kept + &line[done..]
    }

    /// The length of the tag that `text` starts with.
    fn take(&mut self, text: &str) -> Option<usize> {
        for (switch, flag) in [(AS_VOICE, &mut self.as_voice), (AS_DOCUMENT, &mut self.as_document)] {
            if text.starts_with(switch) {
                *flag = true;
                return Some(switch.len());
            }
        }
        let after = text.strip_prefix(TAG)?;
        let after = &after[..after.floor_char_boundary(LONGEST_PATH)];
        let written = after.trim_start_matches(' ');
        let gap = after.len() - written.len();
        let (path, length) = quoted(written).or_else(|| bare(written))?;
        let path = path.strip_prefix("file://").unwrap_or(path);
        let is_rooted = ["/", "~/", "./"].iter().any(|root| path.starts_with(root));
        if !(is_rooted || gap == 0 && has_extension(path) && !path.contains("://")) {
            return None;
        }
        if self.paths.len() < MOST_PATHS && !self.paths.iter().any(|known| known == path) {
            self.paths.push(path.to_owned());
        }
        Some(TAG.len() + gap + length)
    }
}

/// A bullet, a list's number or a full stop is not worth a line.
fn is_leftover(line: &str) -> bool {
    let after_digits = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = after_digits.strip_prefix(['.', ')']).unwrap_or(line);
    rest.chars().all(|c| c.is_ascii_punctuation() || c.is_whitespace())
}

fn quoted(text: &str) -> Option<(&str, usize)> {
    [('"', '"'), ('\'', '\''), ('`', '`'), ('<', '>')].into_iter().find_map(|(open, close)| {
        let (path, _) = text.strip_prefix(open)?.split_once(close)?;
        Some((path, path.len() + 2))
    })
}

/// Ends with the first word that has an extension, so that a name may hold spaces; else with the first word.
fn bare(text: &str) -> Option<(&str, usize)> {
    let text = text.split(TAG).next()?.split("[[").next()?;
    let ends = text.match_indices(char::is_whitespace).map(|(end, _)| end).chain([text.len()]);
    let mut paths = ends.map(|end| text[..end].trim_end_matches(CLOSERS)).peekable();
    let first = *paths.peek()?;
    let path = paths.find(|path| has_extension(path)).filter(|_| first.contains('/')).unwrap_or(first);
    Some((path, path.len()))
}

fn has_extension(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| {
        (1..=8).contains(&extension.len())
            && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && extension.bytes().any(|byte| byte.is_ascii_alphabetic())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_leave_the_text() {
        for (markdown, text, paths) in [
            ("Here.\nMEDIA:/a/b.png\nDone.", "Here.\nDone.", &["/a/b.png"][..]),
            ("Here: MEDIA:/a/b.png.", "Here:.", &["/a/b.png"]),
            ("42% MEDIA:/a/b.png", "42%", &["/a/b.png"]),
            ("See **MEDIA: ~/b.pdf** now", "See now", &["~/b.pdf"]),
            ("- MEDIA:\"/a/my file\"\r\n2. MEDIA:`/a/报 告.pdf`\r\n", "", &["/a/my file", "/a/报 告.pdf"]),
            ("MEDIA:/a/Q3 report v1.2 (final).pdf is ready", " is ready", &["/a/Q3 report v1.2 (final).pdf"]),
            ("MEDIA:/a/Makefile MEDIA:out.csv MEDIA:/a/Makefile", "", &["/a/Makefile", "out.csv"]),
            ("[[as_document]]\nMEDIA:file:///a/b.png[[audio_as_voice]]", "", &["/a/b.png"]),
        ] {
            let mut tags = Tags::default();
            assert_eq!(tags.take_from(markdown), text);
            assert_eq!(tags.paths, paths);
            assert_eq!(
                (tags.as_voice, tags.as_document),
                (markdown.contains(AS_VOICE), markdown.contains(AS_DOCUMENT))
            );
        }
    }

    #[test]
    fn code_and_prose_are_no_tags() {
        for markdown in [
            "Write `MEDIA:/a/b.png` or `[[as_document]]`.",
            "```\nMEDIA:/a/b.png\n```",
            "> ~~~\n> MEDIA:/a/b.png",
            "SOCIAL MEDIA: x.com is down",
            "MULTIMEDIA:/a/b.png",
            "MEDIA:https://example.org/b.png",
            "MEDIA:<path>",
            "MEDIA:",
        ] {
            let mut tags = Tags::default();
            assert_eq!(tags.take_from(markdown), markdown);
            assert_eq!(tags, Tags::default());
        }
    }
}
