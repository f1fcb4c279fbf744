//! `/memory`: what the agent has noted in this scope, and removing it.

use std::fmt::Write;
use std::sync::Arc;

use petasos_adapter::Button;

use super::own;
use crate::agent::Workshop;
use crate::domain::{Command, CommandCall, CommandError, Origin, Outcome, Role, SessionId, button, text};
use crate::knowledge::memory::{Listed, Memory, Target};
use crate::knowledge::recall::Occasion;

const USAGE: &str = "Send /memory to see what I have noted, or /memory remove and an entry's number.";
const MOST_LISTED: usize = 200;
/// Discord shows five rows of five.
const MOST_BUTTONS: usize = 25;

pub(super) fn command(workshop: &Arc<Workshop>) -> Command {
    own(workshop, "memory", "Show or remove what I remember", memory).usage("[remove number]").featured()
}

fn memory(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    if !Memory::is_open_to(call.envelope) {
        return Err("Your role has changed meanwhile. Send /memory again.".into());
    }
    let arguments = call.arguments.to_lowercase().replace(',', " ");
    let news = match &arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["list" | "show"] => "",
        ["remove" | "forget" | "delete", names @ ..] if !names.is_empty() => {
            remove(workshop, call, names).map(|()| "Removed.\n\n")?
        }
        _ => return Err(USAGE.into()),
    };
    let entries = list(workshop, call)?;
    let buttons = (entries.iter().zip(1..=MOST_BUTTONS))
        .map(|(entry, number)| button(format!("Remove {number}"), format!("/memory remove {}", tag(entry))));
    Ok(Outcome::Menu {
        markdown: format!("{news}{}", written_out(workshop, call, &entries)),
        buttons: buttons.collect::<Vec<_>>().chunks(5).map(<[Button]>::to_vec).collect(),
    })
}

fn list(workshop: &Workshop, call: &CommandCall) -> Result<Vec<Listed>, CommandError> {
    workshop.memory.list(&call.envelope.scope).map_err(|error| match call.envelope.speaker.role {
        Role::Owner => error.into(),
        Role::Member | Role::Guest => {
            tracing::warn!("{error}");
            "A memory file cannot be read. The owner finds the cause in the log.".into()
        }
    })
}

/// A button names its entry by content, since the numbers shift.
fn tag(entry: &Listed) -> String {
    format!("#{}", entry.id())
}

fn remove(workshop: &Workshop, call: &CommandCall, names: &[&str]) -> Result<(), CommandError> {
    let (scope, entries) = (&call.envelope.scope, list(workshop, call)?);
    let find = |name: &&str| match name.trim_start_matches('#').parse::<u16>() {
        Ok(number) => entries.get(usize::from(number).checked_sub(1)?),
        Err(_) => entries.iter().find(|entry| tag(entry) == *name),
    };
    let chosen: Option<Vec<&Listed>> = names.iter().take(MOST_LISTED).map(find).collect();
    let chosen = chosen.ok_or("There is no such entry, so nothing was removed. /memory lists them.")?;
    let session = workshop.store.current_session(scope, call.key)?.map(|session| session.id);
    let session = session.unwrap_or_else(|| SessionId::generate(chrono::Utc::now()));
    let occasion = Occasion { scope: scope.clone(), session, speaker: call.envelope.speaker.clone() };
    let removed = chosen.into_iter().try_for_each(|entry| workshop.memory.remove(&occasion, entry));
    workshop.store.drop_prompts_and_reviews(scope)?;
    Ok(removed?)
}

fn written_out(workshop: &Workshop, call: &CommandCall, entries: &[Listed]) -> String {
    let in_group = call.envelope.origin.as_ref().is_some_and(Origin::is_group);
    if entries.is_empty() {
        return format!("I have noted nothing about {}.", if in_group { "this group" } else { "you" });
    }
    let (mut page, mut target) = (String::new(), None);
    for (entry, number) in entries.iter().zip(1..=MOST_LISTED) {
        if target.replace(entry.target) != Some(entry.target) {
            page.push_str(match (entry.target, in_group) {
                (Target::User, false) => "\n**About you**\n\n",
                (Target::User, true) => "\n**About the people here**\n\n",
                (Target::Memory, _) => "\n**Notes**\n\n",
            });
        }
        let words = text::one_line(&workshop.secrets.mask(&entry.text), 2200);
        let line = match &entry.threat {
            None => words,
            // What is said in a group can reach the model as background.
            Some(threat) if in_group => format!("⚠️ Not used, since {threat}."),
            Some(threat) => format!("⚠️ Not used, since {threat}: {}", words.replace(text::is_invisible, "")),
        };
        writeln!(page, "{number}. {}", text::literal(&line)).ok();
    }
    if entries.len() > MOST_LISTED {
        writeln!(page, "\nAnd {} more.", entries.len() - MOST_LISTED).ok();
    }
    format!("{}\n/memory remove and a number removes one.", page.trim_start())
}
