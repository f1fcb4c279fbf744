//! Tells which shell commands a person should be asked about first.
//!
//! It reads the text and runs nothing. It saves people from regret and is no security boundary:
//! a script file or `python -c` can do anything unseen, and only the sandbox confines that.

mod call;
#[cfg(test)]
mod fuzz;
pub(super) mod glob;
mod harm;
mod runners;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

use call::{Call, join};
use runners::Runs;
use syntax::{MOST_DEPTH, Reading, Script, Simple, Unreadable};
use words::Word;

const MOST_BYTES: usize = 1_000_000;
/// Text is read again for each wrapper and shell around it. This bounds the sum.
const MOST_BYTES_READ: usize = 4 * MOST_BYTES;

/// Why a person should be asked before `text` runs, in words that follow "it".
pub(crate) fn danger(text: &str) -> Option<String> {
    let reason = match survey(text) {
        Ok(survey) => survey.dangers.first()?.reason,
        Err(Unreadable::Malformed) => "cannot be read as a shell command",
        Err(Unreadable::TooLarge) => {
            "is too long or too deeply nested to check (5,000 commands, 31 levels, 4,096 bytes of arithmetic)"
        }
    };
    Some(reason.to_owned())
}

/// As [`danger`], for text typed into the command `reader`. Only a shell needs it to be shell text.
pub(crate) fn danger_of_input(text: &str, reader: &str) -> Option<String> {
    let is_shell = |word: &str| word == "ssh" || call::among(runners::SHELLS, word);
    let reads_shell = reader.split(|sign: char| !sign.is_alphanumeric() && sign != '.').any(is_shell);
    let judge = |text: &str| {
        if !reads_shell && matches!(survey(text), Err(Unreadable::Malformed)) { None } else { danger(text) }
    };
    // A terminal takes a carriage return for the Enter key.
    judge(text).or_else(|| judge(&text.replace('\r', "\n")))
}

/// The first pattern that matches the whole text or any simple command in it, in any letter case.
pub(crate) fn any_matches<'p>(text: &str, patterns: &'p [String]) -> Option<&'p str> {
    if patterns.is_empty() {
        return None;
    }
    // Text that cannot be read still runs up to its fault, so its pieces stand in for commands.
    let pieces = |_| text.split(|sign| ";&|()`\n".contains(sign)).map(str::to_owned).collect();
    let commands: Vec<String> = survey(text).map_or_else(pieces, |survey| survey.commands);
    let forms: Vec<String> =
        commands.iter().map(String::as_str).chain([text]).map(|form| form.trim().to_lowercase()).collect();
    patterns.iter().map(String::as_str).find(|pattern| {
        let pattern = pattern.trim().to_lowercase();
        !pattern.is_empty() && forms.iter().any(|form| glob::matches(&pattern, form))
    })
}

/// Whether a pattern is the whole text, or the text has dangers and a pattern covers each of them.
/// It says nothing about the harmless commands beside them.
pub(crate) fn all_match(text: &str, patterns: &[String]) -> bool {
    let patterns = || patterns.iter().map(|pattern| pattern.trim()).filter(|pattern| !pattern.is_empty());
    let covered = |danger: &Danger| {
        danger.forms.iter().any(|form| patterns().any(|pattern| glob::matches(pattern, form)))
    };
    patterns().any(|pattern| pattern == text.trim())
        || survey(text).is_ok_and(|survey| !survey.dangers.is_empty() && survey.dangers.iter().all(covered))
}

#[derive(Default)]
struct Survey {
    /// Each simple command, with and without its wrappers and its program's folder.
    commands: Vec<String>,
    dangers: Vec<Danger>,
    bytes_read: usize,
}

struct Danger {
    reason: &'static str,
    /// The spellings that a pattern may cover. None, if a `*` would have to span several commands.
    forms: Vec<String>,
}

/// Where the survey stands in one simple command.
#[derive(Clone, Copy)]
struct Place<'a> {
    script: &'a Script,
    simple: &'a Simple,
    depth: usize,
    /// A wrapper around these words is dangerous itself, and speaks for them.
    reported: bool,
}

fn survey(text: &str) -> Reading<Survey> {
    if text.len() > MOST_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let mut survey = Survey::default();
    survey.script(text, 0)?;
    Ok(survey)
}

impl Survey {
    fn spend(&mut self, bytes: usize, depth: usize) -> Reading {
        self.bytes_read += bytes;
        if self.bytes_read > MOST_BYTES_READ || depth > MOST_DEPTH {
            Err(Unreadable::TooLarge)
        } else {
            Ok(())
        }
    }

    /// Returns how many commands `text` has.
    fn script(&mut self, text: &str, depth: usize) -> Reading<usize> {
        self.spend(text.len(), depth)?;
        let script = syntax::parse(text, depth)?;
        if has_fork_bomb(&script) {
            self.dangers.push(Danger { reason: "starts copies of itself without end", forms: Vec::new() });
        }
        for simple in &script.commands {
            self.command(&simple.words, Place { script: &script, simple, depth, reported: false })?;
            for file in &simple.writes {
                let forms = || vec![format!("> {}", file.text)];
                self.dangers
                    .extend(harm::of_writing(&file.text).map(|reason| Danger { reason, forms: forms() }));
            }
        }
        Ok(script.commands.len())
    }

    /// Returns whether `words` are one command, with no script of several inside.
    fn command(&mut self, words: &[Word], place: Place) -> Reading<bool> {
        let (written, first) = (join(words), self.dangers.len());
        self.spend(written.len(), place.depth)?;
        let Some((name, arguments)) = words.split_first() else { return Ok(true) };
        let mut forms = vec![written];
        let (reason, runs) = match name.program() {
            _ if name.is_assignment() => {
                let rest = words.iter().position(|word| !word.is_assignment()).unwrap_or(words.len());
                (None, Runs::Commands(vec![&words[rest..]]))
            }
            None => (Some("runs a program whose name is only known when it runs"), Runs::Nothing),
            Some(program) => {
                if program != name.text {
                    forms.push(format!("{program} {}", join(arguments)).trim_end().to_owned());
                }
                let call = Call { program, arguments, simple: place.simple, script: place.script };
                self.spend(call.input_size(), place.depth)?;
                (harm::of(&call), runners::runs(&call))
            }
        };
        self.commands.extend(forms.iter().cloned());
        let reason = reason.filter(|_| !place.reported);
        self.dangers.extend(reason.map(|reason| Danger { reason, forms: Vec::new() }));

        let inside = Place { depth: place.depth + 1, reported: place.reported || reason.is_some(), ..place };
        let single = self.follow(runs, inside)? && words.iter().all(|word| word.inner.is_empty());
        if single {
            // The dangers are its own, or those of the one command that it wraps.
            let own = if reason.is_some() { first..first + 1 } else { first..self.dangers.len() };
            self.spend(own.len() * forms[0].len(), place.depth)?;
            for danger in self.dangers[own].iter_mut().filter(|it| reason.is_some() || !it.forms.is_empty()) {
                danger.forms.extend(forms.iter().cloned());
            }
        }
        Ok(single)
    }

    fn follow(&mut self, runs: Runs, place: Place) -> Reading<bool> {
        match runs {
            Runs::Nothing => Ok(true),
            Runs::Commands(commands) => {
                commands.into_iter().try_fold(true, |single, words| Ok(self.command(words, place)? && single))
            }
            Runs::Script(text) => Ok(self.script(&text, place.depth)? <= 1),
            Runs::Hidden(reason) => {
                self.dangers.push(Danger { reason, forms: Vec::new() });
                Ok(false)
            }
        }
    }
}

fn has_fork_bomb(script: &Script) -> bool {
    script.functions.iter().any(|(name, body)| {
        script.commands[body.clone()].iter().any(|command| {
            let forks =
                command.background || command.upstream.start >= body.start && !command.upstream.is_empty();
            forks && command.words.first().is_some_and(|word| word.text == *name)
        })
    })
}
