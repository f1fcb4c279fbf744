//! The slash commands as the terminal sees them: the common table, skills, and its own.

use std::path::Path;

use strum::VariantNames;

use super::picker::Choice;
use super::reports;
use super::skin::Skin;
use super::talk::{Spoken, Talk};
use super::{clipboard, view};
use crate::cli::assembly;
use crate::config::Change;
use crate::conversation::commands::absence;
use crate::conversation::{BusyMode, Conversations};
use crate::domain::{Command, CommandError, Envelope, text};
use crate::knowledge::skills::slug;

/// Name, arguments and summary.
const OWN: [(&str, &str, &str); 10] = [
    ("history", "", "Show this conversation"),
    ("clear", "", "Clear the screen, and start anew"),
    ("copy", "[number]", "Copy the last answer, or another"),
    ("paste", "", "Take the clipboard's image or text"),
    ("image", "path", "Attach a file to the next message"),
    ("busy", "[steer|queue|interrupt]", "Choose what Enter does while I work"),
    ("config", "", "Show the settings"),
    ("skin", "[name]", "Change the colours"),
    ("debug", "", "Save a report on this machine"),
    ("quit", "", "Leave"),
];
const KEYS: &str = "Enter sends. Alt-Enter or Ctrl-J starts a new line. Tab completes a command, and ↑ recalls what \
    you typed. Ctrl-C interrupts, and Ctrl-D leaves.";

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) summary: String,
    aliases: &'static [&'static str],
    is_skill: bool,
}

#[derive(Default)]
pub(super) struct Table(Vec<Entry>);

/// What is left for the screen to do.
pub(super) enum Effect {
    /// Says this in the conversation.
    Send(String),
    /// CommonMark, and then perhaps the same as `Send`.
    Show(String, Option<&'static str>),
    Recall(Vec<Spoken>),
    Pick(Vec<Choice>),
    Insert(String),
    /// No program took it, so it is for the terminal's own clipboard.
    Copy(String),
    Wear(Skin),
    Clear,
    Quit,
}

fn split(line: &str) -> Option<(String, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Command::is_name(name).then(|| (name.to_lowercase().replace('_', "-"), arguments.trim()))
}

impl Table {
    pub(super) fn new(conversations: &Conversations, envelope: &Envelope) -> Self {
        let entry = |name: &str, summary: &str, aliases, is_skill| Entry {
            name: name.to_lowercase().replace('_', "-"),
            summary: text::one_line(summary, 100),
            aliases,
            is_skill,
        };
        let own = OWN.iter().map(|(name, _, summary)| {
            entry(name, summary, if *name == "quit" { &["exit"][..] } else { &[] }, false)
        });
        let common = conversations
            .commands
            .iter()
            .map(|command| entry(&command.name, &command.summary, command.aliases, false));
        let skills = conversations.workshop.tools.skills();
        let catalogue = skills.current();
        let skills = skills
            .usable(&catalogue, envelope)
            .map(|skill| entry(&slug(&skill.manifest.name), &skill.manifest.description, &[], true));
        let mut entries: Vec<Entry> = own.chain(common).chain(skills).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|a, b| a.name == b.name);
        Self(entries)
    }

    fn named(&self, name: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.name == name || entry.aliases.contains(&name))
    }

    /// A skill's name opens a message.
    pub(super) fn is_command(&self, line: &str) -> bool {
        split(line).and_then(|(name, _)| self.named(&name)).is_some_and(|entry| !entry.is_skill)
    }

    /// The name, if `line` is one alone and nothing has it.
    pub(super) fn unknown(&self, line: &str) -> Option<String> {
        let (name, arguments) = split(line)?;
        let is_meant = arguments.is_empty() || absence(&name).is_some();
        (is_meant && matches!(self.resolve(&name, ""), Ok(None))).then_some(name)
    }

    /// While `typed` is the start of a command's name.
    pub(super) fn completions(&self, typed: &str) -> Vec<&Entry> {
        let Some(start) = typed.strip_prefix('/').filter(|start| start.len() <= 64) else {
            return Vec::new();
        };
        let start = start.to_lowercase().replace('_', "-");
        self.0.iter().filter(|entry| entry.name.starts_with(&start)).collect()
    }

    /// The whole name for a name, an alias or a unique prefix.
    fn resolve(&self, name: &str, arguments: &str) -> Result<Option<&Entry>, String> {
        if let Some(entry) = self.named(name) {
            return Ok(Some(entry));
        }
        match self.completions(&format!("/{name}")).as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            // As in "/s is my mount point".
            _ if !arguments.is_empty() => Ok(None),
            several => {
                let names: Vec<String> = several.iter().map(|entry| format!("/{}", entry.name)).collect();
                Err(format!("/{name} could be {}.", names.join(", ")))
            }
        }
    }
}

fn show(words: &str) -> Effect {
    Effect::Show(text::literal(words), None)
}

/// Does the part of a typed line that needs no screen.
pub(super) async fn interpret(talk: &mut Talk, line: &str) -> Result<Effect, CommandError> {
    let as_typed = || Ok(Effect::Send(line.to_owned()));
    let Some((name, arguments)) = split(line) else { return as_typed() };
    let Some(name) = talk.plan.table.resolve(&name, arguments)?.map(|entry| entry.name.clone()) else {
        return as_typed();
    };
    Ok(match (name.as_str(), arguments) {
        ("quit", _) => Effect::Quit,
        ("clear", _) => Effect::Clear,
        ("help", _) => Effect::Show(help(), Some("/help")),
        ("commands", _) => Effect::Show(help(), Some("/commands")),
        ("history", _) => Effect::Recall(
            Some(talk.spoken()?).filter(|all| !all.is_empty()).ok_or("Nothing has been said yet.")?,
        ),
        ("sessions" | "resume", "") => Effect::Pick(conversations(talk)?),
        ("copy", _) => copy(talk, arguments).await?,
        ("paste", _) => match clipboard::paste().await? {
            clipboard::Content::Text(words) => Effect::Insert(words),
            clipboard::Content::Png(image) => {
                talk.attach_content("clipboard.png", std::io::Cursor::new(image)).await?;
                show("The image goes with your next message.")
            }
        },
        ("image", "") => return Err("Send /image and then a path.".into()),
        ("image", path) => {
            // A file that is dropped on a terminal comes quoted.
            let unquoted =
                shlex::split(path).filter(|words| words.len() == 1).and_then(|mut words| words.pop());
            talk.attach(Path::new(unquoted.as_deref().unwrap_or(path))).await?;
            show("The file goes with your next message.")
        }
        ("busy", _) => busy(talk, &arguments.to_lowercase())?,
        ("config", _) => Effect::Show(text::code_block(&reports::settings(talk)?), None),
        ("debug", _) => {
            let file = reports::save_debug(talk)?;
            show(&format!(
                "Saved {}\nNothing was uploaded. Secrets are masked, but read it before you share it.",
                file.display()
            ))
        }
        ("skin", "") => {
            let choice = |name: &&str| Choice {
                label: (*name).to_owned(),
                detail: String::new(),
                command: format!("/skin {name}"),
            };
            Effect::Pick(Skin::VARIANTS.iter().map(choice).collect())
        }
        ("skin", name) => {
            let skin: Skin =
                name.parse().map_err(|_| format!("The skins are {}.", Skin::VARIANTS.join(", ")))?;
            Change::default()
                .set(view::SKIN_KEY, skin.to_string())
                .save(talk.plan.config.home(), assembly::readers)?;
            Effect::Wear(skin)
        }
        _ => Effect::Send(format!("/{name} {arguments}").trim_end().to_owned()),
    })
}

fn help() -> String {
    let lines = OWN.map(|(name, usage, summary)| {
        format!("- {}: {summary}\n", text::literal(format!("/{name} {usage}").trim_end()))
    });
    format!("{KEYS}\n\n{}", lines.concat())
}

fn conversations(talk: &Talk) -> Result<Vec<Choice>, CommandError> {
    let workshop = &talk.plan.workshop;
    let choices = talk.sessions()?.into_iter().map(|session| Choice {
        label: workshop.secrets.mask(session.title.as_deref().unwrap_or("Untitled")).into_owned(),
        detail: format!(
            "{} · {}",
            session.active_at.with_timezone(&workshop.zone).format("%-d %b %H:%M"),
            session.source
        ),
        command: format!("/resume {}", session.id),
    });
    Ok(Some(choices.collect::<Vec<_>>())
        .filter(|all| !all.is_empty())
        .ok_or("You have no conversations yet.")?)
}

async fn copy(talk: &Talk, number: &str) -> Result<Effect, CommandError> {
    let answers: Vec<Spoken> = talk.spoken()?.into_iter().filter(|spoken| !spoken.is_own).collect();
    let last = answers.len().checked_sub(1).ok_or("There is no answer to copy yet.")?;
    let at = if number.is_empty() {
        Some(last)
    } else {
        number.parse::<usize>().ok().and_then(|number| number.checked_sub(1))
    };
    let answer = at
        .and_then(|at| answers.get(at))
        .ok_or_else(|| format!("Give a number from 1 to {}.", answers.len()))?;
    let words = crate::cli::output::harmless(&answer.text);
    // Through SSH, a program would fill the wrong machine's clipboard.
    let is_copied = std::env::var_os("SSH_CONNECTION").is_none() && clipboard::copy(&words).await;
    Ok(if is_copied { show("Copied.") } else { Effect::Copy(words) })
}

fn busy(talk: &mut Talk, mode: &str) -> Result<Effect, CommandError> {
    if !["", "status"].contains(&mode) {
        talk.busy = mode.parse().map_err(|_| format!("The modes are {}.", BusyMode::VARIANTS.join(", ")))?;
    }
    Ok(show(match talk.busy {
        BusyMode::Steer => "Steer: what you send while I work joins the task.",
        BusyMode::Queue => "Queue: what you send while I work waits for its own turn.",
        BusyMode::Interrupt => "Interrupt: what you send while I work stops the task.",
    }))
}
