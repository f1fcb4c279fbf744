//! Notices a model that goes in circles. It reads the history, so a restart does not reset it.

use super::skills::NUDGE;
use super::turn::EMPTY_REPLY;
use crate::domain::{Message, ToolCall};

/// How many recent calls are compared.
const WINDOW: usize = 12;
const WARN_AT: usize = 3;
const STOP_AT: usize = 5;
const WARNING: &str = "\n\n[You have made this exact call several times, with this same result. Try something else, or tell the user.]";

/// `result`, with a warning if `call` has given it before.
pub(super) fn with_warning(history: &[Message], call: &ToolCall, result: String) -> String {
    if repeats(history, call, &result) + 1 >= WARN_AT { result + WARNING } else { result }
}

/// The tool whose call in the last step has been repeated too often.
pub(super) fn stuck_on(history: &[Message]) -> Option<&str> {
    let last_step =
        history.iter().rev().take_while(|message| matches!(message, Message::ToolResult { .. })).count();
    let stuck =
        recent(history).take(last_step).find(|(call, result)| repeats(history, call, result) >= STOP_AT);
    stuck.map(|(call, _)| call.name.as_str())
}

fn repeats(history: &[Message], call: &ToolCall, result: &str) -> usize {
    let same = |other: &ToolCall| other.name == call.name && other.arguments == call.arguments;
    recent(history).take(WINDOW).filter(|(other, text)| same(other) && *text == result).count()
}

/// Calls and their results since a person last spoke, latest first.
fn recent(history: &[Message]) -> impl Iterator<Item = (&ToolCall, &str)> {
    let is_persons = |message: &Message| match message {
        Message::User { text, .. } => text != NUDGE && text != EMPTY_REPLY,
        Message::Assistant(_) | Message::ToolResult { .. } => false,
    };
    let spoke = history.iter().rposition(is_persons).unwrap_or(0);
    let steps = history[spoke..].chunk_by(|_, next| matches!(next, Message::ToolResult { .. }));
    steps.rev().flat_map(|step| {
        let calls = match step.first() {
            Some(Message::Assistant(reply)) => reply.calls.as_slice(),
            _ => &[],
        };
        calls.iter().zip(&step[1..]).filter_map(|(call, result)| match result {
            Message::ToolResult { text, .. } => Some((call, text.strip_suffix(WARNING).unwrap_or(text))),
            _ => None,
        })
    })
}
