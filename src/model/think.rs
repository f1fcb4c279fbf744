//! Takes `<think>` blocks out of text that arrives in pieces.
//!
//! Works a character at a time, so where the pieces are cut makes no difference. A tag inside
//! inline or fenced code is left alone.

/// Each opening tag with its closing tag.
const TAGS: &[(&str, &str)] = &[
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
];
/// Some chat templates end the prompt with `<think>`, so that the answer holds only this half.
const LONE_CLOSING_TAG: &str = "</think>";

#[derive(Default)]
pub(super) struct ThinkFilter {
    visible: String,
    /// How much of `visible` has been handed out.
    shown: usize,
    /// What may be the start of a tag, or an open block with its tag.
    held: String,
    block: Option<(&'static str, &'static str)>,
    had_block: bool,
    code: CodeTracker,
}

impl ThinkFilter {
    /// Returns the text that has become visible.
    pub(super) fn push(&mut self, piece: &str) -> &str {
        piece.chars().for_each(|character| self.step(character));
        let from = std::mem::replace(&mut self.shown, self.visible.len());
        &self.visible[from..]
    }

    /// In bytes. It falls back when the text so far turns out to have been reasoning.
    pub(super) fn visible_length(&self) -> usize {
        self.visible.len()
    }

    /// All of the visible text.
    pub(super) fn finish(mut self) -> String {
        // In "the <think> tag", the tag is a word of the sentence.
        let is_mention = |opening: &str| {
            let follows = |c: char| " ,.;:!?)\"'".contains(c);
            self.code.line_has_text && self.held[opening.len()..].starts_with(follows)
        };
        if self.block.is_none_or(|(opening, _)| is_mention(opening)) {
            self.visible.push_str(&self.held);
        }
        self.visible.truncate(self.visible.trim_end().len());
        self.visible
    }

    fn step(&mut self, character: char) {
        if let Some((_, closing)) = self.block {
            self.held.push(character);
            let tail = self.held.len().checked_sub(closing.len()).and_then(|start| self.held.get(start..));
            if tail.is_some_and(|tail| tail.eq_ignore_ascii_case(closing)) {
                self.held.clear();
                self.block = None;
            }
        } else if character == '<' {
            self.release();
            self.code.end_run();
            if self.code.open.is_some() { self.show(character) } else { self.held.push(character) }
        } else if self.held.is_empty() {
            self.show(character);
        } else {
            self.held.push(character);
            self.match_tag();
        }
    }

    fn match_tag(&mut self) {
        let held = self.held.as_str();
        let begins = |tag: &str| tag.get(..held.len()).is_some_and(|start| start.eq_ignore_ascii_case(held));
        let may_end_reasoning =
            !self.had_block && (!self.code.line_has_text || self.visible.ends_with(['.', '。']));
        if let Some(tags) = TAGS.iter().find(|(opening, _)| opening.eq_ignore_ascii_case(held)) {
            self.block = Some(*tags);
            self.had_block = true;
        } else if may_end_reasoning && held == LONE_CLOSING_TAG {
            *self = Self { had_block: true, ..Self::default() };
        } else if !TAGS.iter().any(|(opening, _)| begins(opening)) && !begins(LONE_CLOSING_TAG) {
            self.release();
        }
    }

    fn release(&mut self) {
        std::mem::take(&mut self.held).chars().for_each(|character| self.show(character));
    }

    fn show(&mut self, character: char) {
        if !(self.visible.is_empty() && character.is_whitespace()) {
            self.visible.push(character);
            self.code.step(character);
        }
    }
}

/// A row of backticks or tildes.
#[derive(Clone, Copy)]
struct Run {
    mark: char,
    length: usize,
    starts_line: bool,
}

impl Run {
    fn is_fence(self) -> bool {
        self.starts_line && self.length >= 3
    }
}

/// Knows whether the text so far ends inside Markdown code.
#[derive(Default)]
struct CodeTracker {
    run: Option<Run>,
    /// The run that opened the code.
    open: Option<Run>,
    opened_on_this_line: bool,
    line_has_text: bool,
}

impl CodeTracker {
    fn step(&mut self, character: char) {
        match &mut self.run {
            Some(run) if run.mark == character => run.length += 1,
            _ => {
                self.end_run();
                if matches!(character, '`' | '~') {
                    self.run = Some(Run { mark: character, length: 1, starts_line: !self.line_has_text });
                }
            }
        }
        if character == '\n' {
            self.open = self.open.filter(|open| open.is_fence());
            self.opened_on_this_line = false;
            self.line_has_text = false;
        } else if !character.is_whitespace() {
            self.line_has_text = true;
        }
    }

    fn end_run(&mut self) {
        let Some(run) = self.run.take() else { return };
        match self.open {
            None if run.mark == '`' || run.is_fence() => {
                self.open = Some(run);
                self.opened_on_this_line = true;
            }
            Some(open) if open.mark == run.mark => {
                let closes_span = self.opened_on_this_line && run.length == open.length;
                if closes_span || (run.starts_line && run.length >= open.length) {
                    self.open = None;
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a preview showed, and the final text.
    fn filtered(pieces: &[&str]) -> (String, String) {
        let mut filter = ThinkFilter::default();
        let preview = pieces.iter().map(|piece| filter.push(piece).to_owned()).collect();
        (preview, filter.finish())
    }

    fn check(text: &str, expected: &str) {
        for (cut, _) in text.char_indices() {
            let (preview, whole) = filtered(&[&text[..cut], &text[cut..]]);
            assert_eq!(whole, expected, "cut at {cut}");
            assert!(expected.starts_with(preview.trim_end()), "the preview showed {preview:?}");
        }
    }

    #[test]
    fn reasoning_is_hidden_wherever_the_text_is_cut() {
        check("<think>plan</think>Hi", "Hi");
        check("\n<THINKING>plan 计划 `</THINKING>\n\n你好", "你好");
        check("One <thought>plan</thought>two<think>plan</think>.", "One two.");
        check("<<think>plan</think>b>", "<b>");
        check("`a` and ``b`c``<think>plan</think>", "`a` and ``b`c``");
        check("A stray ` mark\n<think>plan</think>Hi", "A stray ` mark\nHi");
        check("```\ncode\n```\n<think>plan</think>Hi", "```\ncode\n```\nHi");
    }

    #[test]
    fn a_block_that_never_closes_stays_hidden() {
        check("<think>plan", "");
        check("<think> plan</thi", "");
        check("Hi <think>plan", "Hi");
        check("Hi <think>*plan", "Hi");
        check("Hi\n<think> plan", "Hi");
    }

    #[test]
    fn text_that_only_looks_like_reasoning_survives() {
        for text in [
            "Write `<think>plan</think>` first.",
            "Write ``a`<think>x</think>`` first.",
            "```xml\n<think>plan</think>\nprint('```')\n</think>\n```\nDone",
            "~~~\n<think>\n~~~",
            "The <think> tag starts it.",
            "The </think> tag ends it.",
            "1 < 2, <thinker> and <thi",
        ] {
            check(text, text);
        }
    }

    #[test]
    fn reasoning_without_its_opening_tag_is_dropped_from_the_final_text() {
        assert_eq!(filtered(&["my plan\n</thi", "nk>\n\nHi"]).1, "Hi");
        assert_eq!(filtered(&["That is the plan.</think>Hi"]).1, "Hi");
    }
}
