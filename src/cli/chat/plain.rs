//! The chat for pipes and dumb terminals: a line in is a message, answers go to stdout, and all else to stderr.

use std::fmt::Display;
use std::io::{BufRead, IsTerminal, Read};

use tokio::sync::mpsc;

use super::commands::{self, Effect};
use super::editor::LONGEST;
use super::markdown;
use super::talk::{self, Talk};
use crate::cli::output::harmless;
use crate::cli::{Failure, output};
use crate::domain::text;
use crate::gateway::visits::Happening;

/// Wide enough that the reader's own window does the wrapping.
const WIDTH: usize = 10_000;

struct Plain<'a> {
    talk: &'a mut Talk,
    quiet: bool,
    /// Started at the first need, so that a query leaves stdin alone.
    lines: Option<mpsc::Receiver<Result<String, Failure>>>,
    fault: Option<String>,
}

pub(super) async fn run(talk: &mut Talk, query: Option<&str>, quiet: bool) -> Result<(), Failure> {
    let mut plain = Plain { talk, quiet, lines: None, fault: None };
    match query {
        Some(query) => drop(plain.take(query).await?),
        None => {
            while let Some(line) = read(&mut plain.lines).await.transpose()? {
                if line.trim().is_empty() {
                    continue;
                }
                match plain.take(&line).await {
                    Ok(true) => {}
                    Ok(false) => break,
                    // A person can try again, and a script must not go on.
                    Err(Failure::Usage(why)) if std::io::stdin().is_terminal() => output::note(why),
                    Err(failure) => return Err(failure),
                }
            }
        }
    }
    plain.fault.map_or(Ok(()), |fault| Err(Failure::Other(fault)))
}

async fn read(
    lines: &mut Option<mpsc::Receiver<Result<String, Failure>>>,
) -> Option<Result<String, Failure>> {
    let start = || {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(
            move || while read_line().is_some_and(|line| sender.blocking_send(line).is_ok()) {},
        );
        lines
    };
    lines.get_or_insert_with(start).recv().await
}

fn read_line() -> Option<Result<String, Failure>> {
    let unreadable = |error: &dyn Display| Failure::Usage(format!("cannot read stdin: {error}"));
    let mut line = Vec::new();
    Some(match std::io::stdin().lock().take(LONGEST as u64 + 1).read_until(b'\n', &mut line) {
        Ok(0) => return None,
        Ok(..=LONGEST) => str::from_utf8(&line)
            .map(|line| line.trim_start_matches('\u{feff}').trim_end().to_owned())
            .map_err(|error| unreadable(&error)),
        Ok(_) => Err(Failure::Usage(
            "a line is longer than 1 MiB: save it as a file, and ask about that".to_owned(),
        )),
        Err(error) => Err(unreadable(&error)),
    })
}

fn unmarked(markdown: &str) -> String {
    markdown::render(markdown, WIDTH).iter().map(|row| row.paint(None)).collect::<Vec<_>>().join("\n")
}

impl Plain<'_> {
    /// False after `/quit`.
    async fn take(&mut self, line: &str) -> Result<bool, Failure> {
        let effect = commands::interpret(self.talk, line).await;
        match effect.map_err(|error| Failure::Usage(harmless(&error.to_string())))? {
            Effect::Quit => return Ok(false),
            Effect::Send(words) | Effect::Insert(words) => self.exchange(&words).await?,
            Effect::Clear => self.exchange("/new").await?,
            Effect::Show(markdown, then) => {
                output::line(unmarked(&markdown))?;
                if let Some(command) = then {
                    self.exchange(command).await?;
                }
            }
            Effect::Recall(all) => all.iter().try_for_each(|spoken| {
                output::line(format_args!(
                    "{}{}\n",
                    if spoken.is_own { "> " } else { "" },
                    harmless(&spoken.text)
                ))
            })?,
            Effect::Pick(choices) => choices.iter().try_for_each(|choice| {
                output::line(harmless(&format!("{}  {}  {}", choice.command, choice.label, choice.detail)))
            })?,
            Effect::Copy(_) => {
                output::note("I found no clipboard. That takes wl-copy, xclip, xsel or pbcopy.")
            }
            Effect::Wear(skin) => output::line(format_args!("The skin is now {skin}."))?,
        }
        Ok(true)
    }

    async fn exchange(&mut self, words: &str) -> Result<(), Failure> {
        self.talk.say(words).await?;
        let mut is_answered = false;
        while self.talk.is_working {
            tokio::select! {
                happening = self.talk.visit.next() => {
                    let Some(happening) = happening else { break };
                    is_answered &= !matches!(happening, Happening::Question { .. } | Happening::Said { .. });
                    if self.talk.note(&happening).await? {
                        self.show(happening)?;
                    }
                }
                line = read(&mut self.lines), if self.talk.asked.is_some() && !is_answered => {
                    let line = line.transpose()?.unwrap_or_else(|| "/stop".to_owned());
                    if !line.is_empty() {
                        is_answered = true;
                        self.talk.say(&line).await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn show(&mut self, happening: Happening) -> Result<(), Failure> {
        match happening {
            Happening::Ended(ended) => {
                ended.answer.as_deref().map(harmless).map(output::line).transpose()?;
                for file in &ended.files {
                    output::note(harmless(&format!("File: {}", file.path.display())));
                }
                // The last one is reported at the exit.
                if let Some(earlier) = talk::fault(&ended).and_then(|fault| self.fault.replace(fault)) {
                    output::note(earlier);
                }
            }
            Happening::Said { markdown, .. } => output::line(unmarked(&markdown))?,
            _ if self.quiet => {}
            Happening::Call { name, subject, .. } => {
                output::note(harmless(&format!("{name} {}", text::one_line(&subject, 200))));
            }
            Happening::Question { markdown, .. } => {
                output::note(unmarked(&markdown));
                self.talk
                    .asked
                    .iter()
                    .flat_map(|asked| asked.rows())
                    .for_each(|row| output::note(row.paint(None)));
            }
            Happening::Notice { markdown } | Happening::Settled { markdown, .. } => {
                output::note(unmarked(&markdown))
            }
            Happening::Text { .. } | Happening::Discard | Happening::Result { .. } | Happening::Idle => {}
        }
        Ok(())
    }
}
