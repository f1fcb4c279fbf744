//! Reads one shell word: its quotes, its expansions, and the commands inside it.

use std::ops::Range;

use super::syntax::{Parser, Reading, Unreadable, ends_a_word};

/// In bytes. Each `((` looks ahead for its end, and many could look through the same text.
const LONGEST_ARITHMETIC: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Word {
    /// Without its quotes. Expansions stay as written, so the text can be read as a script again.
    pub(super) text: String,
    pub(super) quoted: bool,
    pub(super) wildcard: bool,
    /// Where in `text` the last expansion ends.
    computed_until: Option<usize>,
    /// The commands of its substitutions.
    pub(super) inner: Range<usize>,
}

impl Word {
    pub(super) fn plain(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub(super) fn is_computed(&self) -> bool {
        self.computed_until.is_some()
    }

    /// Whether it may stand for files that nobody named.
    pub(super) fn is_many(&self) -> bool {
        self.wildcard || !self.inner.is_empty()
    }

    pub(super) fn is_assignment(&self) -> bool {
        let name = self.text.split_once('=').and_then(|(name, _)| name.split(['[', '+']).next());
        name.is_some_and(|name| !name.is_empty() && name.chars().all(is_in_name))
    }

    /// The program that it names, unless that is computed. `$HOME/bin/tool` names `tool`.
    pub(super) fn program(&self) -> Option<&str> {
        let name = self.text.rsplit('/').next().unwrap_or_default();
        let computed = self.computed_until.is_some_and(|end| end > self.text.len() - name.len());
        let expands = (self.wildcard && name.contains(['*', '?', ']'])) || name.contains(',');
        (!computed && !expands).then_some(name)
    }
}

fn is_in_name(sign: char) -> bool {
    sign.is_ascii_alphanumeric() || sign == '_'
}

impl Parser<'_, '_> {
    pub(super) fn word(&mut self) -> Reading<Word> {
        let (before, first) = (self.rest.len(), self.script.commands.len());
        let mut word = Word::default();
        loop {
            let start = self.rest;
            if self.eat("<(") || self.eat(">(") {
                self.list(&[")"])?;
                self.keep_as_written(start, &mut word);
            } else if word.text.ends_with(['=', '?', '*', '+', '@', '!']) && self.eat("(") {
                // An array, or an extended wildcard.
                self.enclosed('(', ')')?;
                self.keep_as_written(start, &mut word);
                word.wildcard = true;
            } else if self.rest.starts_with(|sign| !ends_a_word(sign)) {
                self.unquoted(&mut word)?;
            } else {
                break;
            }
        }
        word.inner = first..self.script.commands.len();
        if self.rest.len() == before { Err(Unreadable::Malformed) } else { Ok(word) }
    }

    /// The whole text, as the body of a here-document.
    pub(super) fn expanded_text(&mut self) -> Reading<Word> {
        let (mut word, first) = (Word::default(), self.script.commands.len());
        while !self.rest.is_empty() {
            self.quoted(&mut word, "$`\\")?;
        }
        word.inner = first..self.script.commands.len();
        Ok(word)
    }

    /// Reads `((…))`, unless the brackets open two subshells.
    pub(super) fn arithmetic(&mut self, word: &mut Word) -> Reading<bool> {
        let start = self.rest;
        let Some(inside) = start.strip_prefix("((") else { return Ok(false) };
        let mut open = 1_usize;
        let end = inside[..inside.floor_char_boundary(LONGEST_ARITHMETIC + 1)].find(|sign| {
            open = open + usize::from(sign == '(') - usize::from(sign == ')');
            open == 0
        });
        if end.is_none() && inside.len() > LONGEST_ARITHMETIC {
            return Err(Unreadable::TooLarge);
        }
        if !end.is_some_and(|end| inside[end..].starts_with("))")) {
            return Ok(false);
        }
        self.eat("(");
        self.enclosed('(', ')')?;
        self.keep_as_written(start, word);
        Ok(true)
    }

    fn next(&mut self) -> Reading<char> {
        let mut signs = self.rest.chars();
        let sign = signs.next().ok_or(Unreadable::Malformed)?;
        self.rest = signs.as_str();
        Ok(sign)
    }

    fn keep_as_written(&self, start: &str, word: &mut Word) {
        word.text.push_str(&start[..start.len() - self.rest.len()]);
        word.computed_until = Some(word.text.len());
    }

    fn unquoted(&mut self, word: &mut Word) -> Reading {
        if self.eat("\\\n") {
            return Ok(());
        }
        if self.eat("\\") {
            word.text.push(self.next().unwrap_or('\\'));
        } else if self.eat("'") {
            let (text, rest) = self.rest.split_once('\'').ok_or(Unreadable::Malformed)?;
            word.text.push_str(text);
            self.rest = rest;
        } else if self.eat("$'") {
            self.escaped_text(word)?;
        } else if self.eat("\"") || self.eat("$\"") {
            while !self.eat("\"") {
                self.quoted(word, "$`\\\"")?;
            }
        } else {
            word.wildcard |= self.rest.starts_with(['*', '?', '[']);
            return self.quoted(word, "");
        }
        word.quoted = true;
        Ok(())
    }

    /// One sign or expansion, where a backslash guards only `guarded`.
    fn quoted(&mut self, word: &mut Word, guarded: &str) -> Reading {
        let start = self.rest;
        match self.next()? {
            '\\' if self.eat("\n") => {}
            '\\' if self.rest.starts_with(|sign| guarded.contains(sign)) => word.text.push(self.next()?),
            '`' => {
                self.backquoted()?;
                self.keep_as_written(start, word);
            }
            '$' if self.expansion()? => self.keep_as_written(start, word),
            sign => word.text.push(sign),
        }
        Ok(())
    }

    /// What follows a `$`, if that makes it an expansion.
    fn expansion(&mut self) -> Reading<bool> {
        let before = self.rest.len();
        if self.arithmetic(&mut Word::default())? {
            return Ok(true);
        }
        if self.eat("(") {
            self.list(&[")"])?;
        } else if self.eat("{") {
            self.enclosed('{', '}')?;
        } else if let Some(rest) = self.rest.strip_prefix(['@', '*', '#', '?', '$', '!', '-']) {
            self.rest = rest;
        } else {
            self.rest = self.rest.trim_start_matches(is_in_name);
        }
        Ok(self.rest.len() < before)
    }

    /// Passes over text up to the bracket that closes the one just read.
    fn enclosed(&mut self, opening: char, closing: char) -> Reading {
        self.nested(|parser| {
            let (mut open, mut passed) = (1_usize, Word::default());
            while open > 0 {
                open += usize::from(parser.rest.starts_with(opening));
                open -= usize::from(parser.rest.starts_with(closing));
                parser.unquoted(&mut passed)?;
            }
            Ok(())
        })
    }

    fn backquoted(&mut self) -> Reading {
        let mut text = String::new();
        loop {
            match self.next()? {
                '`' => return self.aside(&text).list(&[]).map(drop),
                '\\' if self.rest.starts_with(['`', '\\', '$']) => text.push(self.next()?),
                sign => text.push(sign),
            }
        }
    }

    /// The rest of `$'…'`. A sign given by its number counts as computed.
    fn escaped_text(&mut self, word: &mut Word) -> Reading {
        let mut numbered = false;
        while !self.eat("'") {
            let sign = match (self.eat("\\"), self.next()?) {
                (true, 'n') => '\n',
                (true, 't') => '\t',
                (escaped, sign) => {
                    numbered |= escaped && matches!(sign, 'x' | 'u' | 'U' | '0'..='7');
                    sign
                }
            };
            word.text.push(sign);
        }
        if numbered {
            word.computed_until = Some(word.text.len());
        }
        Ok(())
    }
}
