//! Reads shell text into a flat list of simple commands, wherever they stand.
//!
//! It takes what bash takes, and some that bash refuses: only the commands matter here.

use std::ops::Range;

use super::words::Word;

pub(super) const MOST_DEPTH: usize = 32;
const MOST_COMMANDS: usize = 5_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Malformed,
    TooLarge,
}

pub(super) type Reading<T = ()> = Result<T, Unreadable>;

#[derive(Default)]
pub(super) struct Script {
    /// In the order in which they end, so a substitution comes before the command that holds it.
    pub(super) commands: Vec<Simple>,
    /// What commands are given with `<`, `<<` and `<<<`.
    pub(super) inputs: Vec<Input>,
    /// Each function's name, and the commands of its body.
    pub(super) functions: Vec<(String, Range<usize>)>,
}

#[derive(Default)]
pub(super) struct Simple {
    pub(super) words: Vec<Word>,
    /// The files that its output is sent to.
    pub(super) writes: Vec<Word>,
    /// An index into [`Script::inputs`].
    pub(super) input: Option<usize>,
    /// The commands before it in its pipeline.
    pub(super) upstream: Range<usize>,
    pub(super) background: bool,
    /// It stands in a loop over a wildcard, or over another command's output.
    pub(super) repeated: bool,
}

pub(super) enum Input {
    File(Word),
    Text(Word),
}

/// A here-document whose text begins on the next line.
struct Announced {
    input: usize,
    end: Word,
    indented: bool,
}

pub(super) struct Parser<'t, 's> {
    pub(super) rest: &'t str,
    pub(super) script: &'s mut Script,
    depth: usize,
    announced: Vec<Announced>,
}

pub(super) fn parse(text: &str, depth: usize) -> Reading<Script> {
    // A carriage return passes for a blank before a line feed. Elsewhere a shell takes it for a letter.
    let text = text.split("\r\n").map(|line| line.replace('\r', "␍")).collect::<Vec<_>>().join("\r\n");
    let mut script = Script::default();
    Parser { rest: &text, script: &mut script, depth, announced: Vec::new() }.list(&[])?;
    Ok(script)
}

impl Parser<'_, '_> {
    /// A parser of other text, whose commands join this script.
    pub(super) fn aside<'t>(&mut self, text: &'t str) -> Parser<'t, '_> {
        Parser { rest: text, script: self.script, depth: self.depth, announced: Vec::new() }
    }

    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Reading<T>) -> Reading<T> {
        if self.depth >= MOST_DEPTH {
            return Err(Unreadable::TooLarge);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub(super) fn eat(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the first of `signs` that stands here. A reserved word must stand alone.
    fn eat_any(&mut self, signs: &[&'static str]) -> Option<&'static str> {
        let stands = |sign: &&str| {
            self.rest.strip_prefix(*sign).is_some_and(|after| {
                sign.starts_with(ends_a_word) || after.chars().next().is_none_or(ends_a_word)
            })
        };
        signs.iter().copied().find(stands).filter(|sign| self.eat(sign))
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\r") || self.eat("\\\n") {}
        if self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|sign| sign != '\n');
        }
    }

    fn skip_lines(&mut self) -> Reading {
        self.skip_blanks();
        while self.eat("\n") {
            for document in std::mem::take(&mut self.announced) {
                self.here_document(document)?;
            }
            self.skip_blanks();
        }
        Ok(())
    }

    fn here_document(&mut self, Announced { input, end, indented }: Announced) -> Reading {
        let mut text = String::new();
        while !self.rest.is_empty() {
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            let line = if indented { line.trim_start_matches('\t') } else { line };
            // A carriage return in the end marker has become a sign, while the one that ends its line has not.
            if line.trim_end_matches('\r') == end.text || line.replace('\r', "␍") == end.text {
                break;
            }
            text.extend([line, "\n"]);
        }
        let body = if end.quoted { Word::plain(text) } else { self.aside(&text).expanded_text()? };
        self.script.inputs[input] = Input::Text(body);
        Ok(())
    }

    /// Reads commands up to one of `ends`, which it returns; with none, to the end of the text.
    pub(super) fn list(&mut self, ends: &[&'static str]) -> Reading<&'static str> {
        self.nested(|parser| {
            loop {
                parser.skip_lines()?;
                if let Some(end) = parser.eat_any(ends) {
                    return Ok(end);
                }
                if parser.rest.is_empty() {
                    return if ends.is_empty() { Ok("") } else { Err(Unreadable::Malformed) };
                }
                if parser.eat_any(&[";", "&&", "||", "then", "else", "elif", "do"]).is_none() {
                    parser.pipeline()?;
                }
            }
        })
    }

    fn pipeline(&mut self) -> Reading {
        let first = self.script.commands.len();
        loop {
            let stage = self.script.commands.len();
            self.command()?;
            for command in self.script.commands[stage..].iter_mut().filter(|it| it.upstream.is_empty()) {
                command.upstream = first..stage;
            }
            if self.rest.starts_with("||") || self.eat_any(&["|&", "|"]).is_none() {
                break;
            }
            self.skip_lines()?;
        }
        if !self.rest.starts_with("&&") && self.eat("&") {
            self.script.commands[first..].iter_mut().for_each(|command| command.background = true);
        }
        Ok(())
    }

    fn command(&mut self) -> Reading {
        let (before, first) = (self.rest.len(), self.script.commands.len());
        while self.eat_any(&["!", "time -p", "time", "coproc"]).is_some() {
            self.skip_blanks();
        }
        let openers = ["(", "{", "if", "while", "until", "for", "select", "case", "[[", "function"];
        let compound = self.arithmetic(&mut Word::default())?
            || self.eat_any(&openers).map(|opener| self.compound(opener)).transpose()?.is_some();
        let body = first..self.script.commands.len();
        let simple = self.simple(compound)?;
        if self.rest.len() == before {
            return Err(Unreadable::Malformed);
        }
        if let [name] = simple.words.as_slice()
            && self.rest.starts_with('(')
        {
            return self.function(name.text.clone());
        }
        if self.rest.starts_with('(') {
            return Err(Unreadable::Malformed);
        }
        for command in &mut self.script.commands[body] {
            command.input = command.input.or(simple.input);
        }
        if !(simple.words.is_empty() && simple.writes.is_empty()) {
            self.script.commands.push(simple);
        }
        if self.script.commands.len() > MOST_COMMANDS { Err(Unreadable::TooLarge) } else { Ok(()) }
    }

    fn compound(&mut self, opener: &str) -> Reading {
        self.skip_blanks();
        match opener {
            "(" => self.list(&[")"]).map(drop),
            "{" => self.list(&["}"]).map(drop),
            "if" => self.list(&["fi"]).map(drop),
            "while" | "until" => self.list(&["done"]).map(drop),
            "case" => self.case(),
            "[[" => self.words_until("]]"),
            "function" => self.word().and_then(|name| self.function(name.text)),
            _ => self.for_loop(),
        }
    }

    fn function(&mut self, name: String) -> Reading {
        self.skip_blanks();
        if self.eat("(") {
            self.words_until(")")?;
        }
        self.skip_lines()?;
        let first = self.script.commands.len();
        self.nested(Self::command)?;
        self.script.functions.push((name, first..self.script.commands.len()));
        Ok(())
    }

    fn for_loop(&mut self) -> Reading {
        let mut repeated = false;
        if !self.arithmetic(&mut Word::default())? {
            self.word()?;
            self.skip_lines()?;
            if self.eat_any(&["in"]).is_some() {
                repeated = self.simple(false)?.words.iter().any(Word::is_many);
            }
        }
        let first = self.script.commands.len();
        self.list(&["done"])?;
        self.script.commands[first..].iter_mut().for_each(|command| command.repeated |= repeated);
        Ok(())
    }

    fn case(&mut self) -> Reading {
        self.words_until("in")?;
        loop {
            self.skip_lines()?;
            if self.eat_any(&["esac"]).is_some() {
                return Ok(());
            }
            self.words_until(")")?;
            if self.list(&[";;&", ";;", ";&", "esac"])? == "esac" {
                return Ok(());
            }
        }
    }

    /// Passes over words and operators that run nothing, apart from their substitutions.
    fn words_until(&mut self, end: &'static str) -> Reading {
        loop {
            self.skip_lines()?;
            if self.eat_any(&[end]).is_some() {
                return Ok(());
            }
            if self.eat_any(&["(", ")", "|", "&", "<", ">"]).is_none() {
                self.word()?;
            }
        }
    }

    /// After a compound command, only redirections belong to it.
    fn simple(&mut self, after_compound: bool) -> Reading<Simple> {
        let mut simple = Simple::default();
        loop {
            self.skip_blanks();
            if self.redirection(&mut simple)? {
                continue;
            }
            if after_compound || !self.at_word() {
                return Ok(simple);
            }
            simple.words.push(self.word()?);
        }
    }

    fn redirection(&mut self, simple: &mut Simple) -> Reading<bool> {
        let start = self.rest;
        self.rest = start.trim_start_matches(|sign: char| sign.is_ascii_digit());
        let signs = ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];
        let Some(sign) = (!self.at_word()).then(|| self.eat_any(&signs)).flatten() else {
            self.rest = start;
            return Ok(false);
        };
        self.skip_blanks();
        let (target, input) = (self.word()?, self.script.inputs.len());
        let given = match sign {
            "<<" | "<<-" => {
                self.announced.push(Announced { input, end: target, indented: sign == "<<-" });
                Input::Text(Word::default())
            }
            "<<<" => Input::Text(target),
            "<" | "<&" => Input::File(target),
            _ => {
                simple.writes.push(target);
                return Ok(true);
            }
        };
        self.script.inputs.push(given);
        simple.input = Some(input);
        Ok(true)
    }

    fn at_word(&self) -> bool {
        self.rest.starts_with(|sign| !ends_a_word(sign))
            || self.rest.starts_with("<(")
            || self.rest.starts_with(">(")
    }
}

pub(super) fn ends_a_word(sign: char) -> bool {
    " \t\r\n;&|()<>".contains(sign)
}
