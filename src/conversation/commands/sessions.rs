//! Commands that start, name, list and switch conversations.

use std::sync::Arc;

use super::{own, say};
use crate::agent::Workshop;
use crate::domain::{Command, CommandCall, CommandError, Origin, Outcome, Timing, text};
use crate::store::{Session, SessionFilter, Within};

const LISTED: u32 = 10;

pub(super) fn commands(workshop: &Arc<Workshop>) -> Vec<Command> {
    vec![
        own(workshop, "new", "Start a new conversation", new)
            .aliases(&["reset"])
            .usage("[name]")
            .timing(Timing::AfterStopping)
            .featured(),
        own(workshop, "sessions", "List your conversations", list).timing(Timing::AtOnce).featured(),
        own(workshop, "resume", "Go back to a conversation", resume)
            .usage("[name or number]")
            .timing(Timing::AfterStopping)
            .featured(),
        own(workshop, "title", "Show or set this conversation's name", title).usage("[name]"),
        own(workshop, "branch", "Go on in a copy of this conversation", branch)
            .aliases(&["fork"])
            .usage("[name]"),
    ]
}

fn new(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let left = workshop.store.leave_session(&call.envelope.scope, call.key)?;
    if let Some(left) = &left {
        workshop.review_for_memory(call.envelope, left);
        workshop.recall_session_end(call.envelope, &left.id);
        workshop.tell_session_end(call.envelope, left, true);
    }
    if !call.arguments.is_empty() {
        title(workshop, call)?;
    }
    let stopped = if call.stopped.turn { "Stopped. " } else { "" };
    let way_back = if left.is_some() { " /resume goes back to the last one." } else { "" };
    say(format!("{stopped}This is a new conversation.{way_back}"))
}

fn title(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let name = text::title(call.arguments);
    if name.is_empty() {
        return match current(workshop, call)?.filter(|session| session.title.is_some()) {
            Some(session) => say(format!("This conversation is called {}.", shown(&session))),
            None => say("This conversation has no name yet. Send /title and then a name."),
        };
    }
    workshop.store.rename_session(&workshop.store.current_or_new_session(call.envelope, call.key)?, &name)?;
    say(format!("This conversation is now called \"{}\".", text::literal(&name)))
}

fn list(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let current = current(workshop, call)?.map(|session| session.id);
    let lines: Vec<String> = (find(workshop, call, None)?.iter().zip(1..))
        .map(|(session, number): (&Session, u32)| {
            let when = session.active_at.with_timezone(&workshop.zone).format("%-d %b %H:%M");
            let mark = if current.as_ref() == Some(&session.id) { ", this one" } else { "" };
            format!("{number}. {} ({when}{mark})", shown(session))
        })
        .collect();
    match lines.is_empty() {
        true => say("You have no conversations yet."),
        false => say(format!("{}\n\n/resume with a name or number goes back to one.", lines.join("\n"))),
    }
}

fn resume(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let wanted = call.arguments.trim_matches('"');
    let found = match wanted.parse::<u32>() {
        Ok(number @ 1..=LISTED) => find(workshop, call, None)?.into_iter().nth(number as usize - 1),
        _ if wanted.is_empty() => {
            let current = current(workshop, call)?.map(|session| session.id);
            let here = SessionFilter { key: Some(call.key), limit: Some(2), ..SessionFilter::default() };
            let latest = workshop.store.sessions(Within::Scope(&call.envelope.scope), here)?;
            latest.into_iter().find(|session| current.as_ref() != Some(&session.id))
        }
        _ => find(workshop, call, Some(wanted))?.into_iter().next(),
    };
    let session = found.ok_or_else(|| match wanted {
        "" => "There is no earlier conversation here.".to_owned(),
        name => format!("I found no conversation \"{}\". /sessions lists yours.", text::title(name)),
    })?;
    workshop.store.resume_session(&session, call.key)?;
    say(format!("We are back in {}.", shown(&session)))
}

fn branch(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let parent = current(workshop, call)?.ok_or("There is nothing to copy yet.")?;
    let name = match text::title(call.arguments) {
        name if name.is_empty() => {
            text::title(&format!("Branch of {}", parent.title.as_deref().unwrap_or("a conversation")))
        }
        name => name,
    };
    workshop.store.branch_session(&parent, call.envelope, call.key, &name)?;
    say(format!("We are now in a copy, \"{}\". /resume goes back to the original.", text::literal(&name)))
}

fn current(workshop: &Workshop, call: &CommandCall) -> Result<Option<Session>, CommandError> {
    Ok(workshop.store.current_session(&call.envelope.scope, call.key)?)
}

fn find(workshop: &Workshop, call: &CommandCall, name: Option<&str>) -> Result<Vec<Session>, CommandError> {
    // A group is one scope, and nobody in it should take over a neighbour's conversation.
    let key = call.envelope.origin.as_ref().is_some_and(Origin::is_group).then_some(call.key);
    let filter = SessionFilter {
        key,
        name,
        limit: Some(LISTED),
        without_errands: name.is_none(),
        ..SessionFilter::default()
    };
    Ok(workshop.store.sessions(Within::Scope(&call.envelope.scope), filter)?)
}

fn shown(session: &Session) -> String {
    format!("\"{}\"", text::literal(session.title.as_deref().unwrap_or("Untitled")))
}
