//! `/usage` and `/insights`.

use std::sync::Arc;

use chrono::Days;

use super::{own, say};
use crate::agent::Workshop;
use crate::domain::{Command, CommandCall, CommandError, Origin, Outcome, Role, Timing, text};
use crate::store::{By, StoreError, Tally, Within};

const MOST_DAYS: u64 = 3660;
const LISTED_DAYS: u32 = 14;
const LISTED: u32 = 5;

pub(super) fn commands(workshop: &Arc<Workshop>) -> Vec<Command> {
    vec![
        own(workshop, "usage", "Show the context in use, tokens and cost", usage).timing(Timing::AtOnce),
        own(workshop, "insights", "Show tokens and cost by day", insights)
            .usage("[days]")
            .timing(Timing::AtOnce),
    ]
}

/// Everyone's spending is for an owner whom nobody else can hear.
fn visible<'a>(call: &CommandCall<'a>) -> Within<'a> {
    let envelope = call.envelope;
    let in_private = !envelope.origin.as_ref().is_some_and(Origin::is_group);
    if envelope.speaker.role == Role::Owner && in_private {
        Within::AllScopes
    } else {
        Within::Scope(&envelope.scope)
    }
}

pub(super) fn today(workshop: &Workshop, call: &CommandCall) -> Result<String, StoreError> {
    let within = visible(call);
    let whose = if matches!(within, Within::AllScopes) { ", for everyone" } else { "" };
    Ok(format!("Today{whose}: {}", brief(&workshop.store.tally(within, workshop.today())?)))
}

/// How full the window is after a request of `used` tokens.
pub(super) fn context(workshop: &Workshop, call: &CommandCall, used: Option<u32>) -> Option<String> {
    let used = used.filter(|used| *used > 0)? as usize;
    let preferences = workshop.preferences_at(call.envelope, call.key).unwrap_or_default();
    let window =
        workshop.model_in(call.envelope, &preferences).ok().and_then(|model| workshop.window(&model));
    Some(match window.filter(|window| *window > 0) {
        Some(window) => format!("Context: {used} of {window} tokens ({}%)", used * 100 / window),
        None => format!("Context: {used} tokens"),
    })
}

fn usage(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let mut lines = Vec::new();
    if let Some(session) = workshop.store.current_session(&call.envelope.scope, call.key)? {
        lines.extend(context(workshop, call, workshop.store.session_health(&session)?.input_tokens));
        lines.push(format!("This conversation: {}", in_full(&workshop.store.session_tally(&session)?)));
    }
    lines.push(today(workshop, call)?);
    let sees_all = matches!(visible(call), Within::AllScopes);
    let standings = workshop.standings(call.envelope)?;
    lines.extend(
        standings.iter().filter(|standing| sees_all || !standing.is_total()).map(ToString::to_string),
    );
    say(list(lines))
}

fn insights(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let days = match call.arguments.trim_start_matches("--days").trim() {
        "" => Some(30),
        days => days.parse().ok().filter(|days| (1..=MOST_DAYS).contains(days)),
    };
    let days = days.ok_or(format!("Give a number of days up to {MOST_DAYS}, as in /insights 7."))?;
    let (within, since) = (visible(call), workshop.today() - Days::new(days - 1));
    let period = if days == 1 { "Today".to_owned() } else { format!("The last {days} days") };
    let mut parts =
        vec![text::literal(&format!("{period}: {}", in_full(&workshop.store.tally(within, since)?)))];
    let sections = [("Days", By::Day), ("Models", By::Model), ("Jobs", By::Job), ("People", By::Speaker)];
    for (heading, by) in sections {
        let tallies =
            workshop.store.tallies(within, since, by, if by == By::Day { LISTED_DAYS } else { LISTED })?;
        if !tallies.is_empty() {
            let lines = tallies.iter().map(|(name, tally)| format!("{name}: {}", brief(tally)));
            parts.push(format!("**{heading}**\n{}", list(lines)));
        }
    }
    say(parts.join("\n\n"))
}

fn list(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("- {}", text::literal(&line))).collect::<Vec<_>>().join("\n")
}

pub(crate) fn brief(tally: &Tally) -> String {
    let about = if tally.estimated_calls > 0 { "about " } else { "" };
    format!("{about}{} tokens, cost {}", text::count(tally.input_tokens + tally.output_tokens), cost(tally))
}

fn in_full(tally: &Tally) -> String {
    let [calls, input, output] = [tally.calls, tally.input_tokens, tally.output_tokens].map(text::count);
    let (noun, cached) = (if tally.calls == 1 { "call" } else { "calls" }, cache_hits(tally));
    let estimates = match tally.estimated_calls {
        0 => String::new(),
        count => format!(" ({count} estimated)"),
    };
    format!(
        "{calls} {noun}{estimates}, {input} tokens in ({cached} from the cache), {output} out, cost {}",
        cost(tally)
    )
}

pub(crate) fn cache_hits(tally: &Tally) -> String {
    format!("{}%", tally.cached_input_tokens * 100 / tally.input_tokens.max(1))
}

pub(crate) fn cost(tally: &Tally) -> String {
    match (tally.cost_usd, tally.unpriced_calls) {
        (None, _) => "unknown".to_owned(),
        (Some(usd), 0) => text::dollars(usd),
        (Some(usd), unpriced) => format!("{} and unknown for {unpriced} of the calls", text::dollars(usd)),
    }
}
