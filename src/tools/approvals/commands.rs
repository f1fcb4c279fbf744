//! The commands that answer a turn's question, and those that manage standing approvals.

use super::YOLO;
use crate::domain::{Answer, Command, CommandCall, CommandError, Need, Outcome, Role, Timing, text};
use crate::store::{OpenQuestion, Permit, Store};
use crate::tools::clarify;

type Run = fn(&Store, &CommandCall) -> Result<Outcome, CommandError>;

const GONE: &str = "That question has been settled, or has expired.";

pub(in crate::tools) fn commands(store: &Store) -> Vec<Command> {
    let command = |name: &str, summary: &str, run: Run| {
        let store = store.clone();
        Command::new(name, summary, move |call| run(&store, call)).timing(Timing::AtOnce)
    };
    vec![
        command("approve", "Allow the command that I asked about", approve)
            .usage("[session|always]")
            .role(Role::Member),
        command("deny", "Refuse the command that I asked about", deny).usage("[reason]").role(Role::Member),
        command("answer", "Answer the question that I asked", answer).usage("text").role(Role::Guest),
        command("approvals", "List or revoke what is always allowed", standing)
            .usage("[revoke number|all]")
            .role(Role::Member),
        command("yolo", "Stop or resume asking about risky commands in this conversation", yolo),
    ]
}

/// The question that the speaker means and may answer, and the rest of the arguments.
fn find<'a>(
    store: &Store,
    call: &CommandCall<'a>,
    about_command: bool,
) -> Result<(OpenQuestion, &'a str), CommandError> {
    let (token, rest) =
        match call.arguments.strip_prefix('#').map(|rest| rest.split_once(' ').unwrap_or((rest, ""))) {
            Some((token, rest)) => (Some(token), rest.trim()),
            None => (None, call.arguments),
        };
    let address =
        |envelope: &crate::domain::Envelope| envelope.origin.as_ref().map(|origin| origin.address.clone());
    let meant = |open: &OpenQuestion| match token {
        Some(token) => open.question.token == token,
        None => {
            open.lane == *call.key
                || address(&open.envelope).is_some_and(|asked| Some(asked) == address(call.envelope))
        }
    };
    let mut open = store.open_questions(&call.envelope.scope)?;
    open.retain(|open| meant(open) && matches!(open.question.need, Need::Command(_)) == about_command);
    open.sort_by_key(|open| open.lane != *call.key);
    if open.len() > 1 && open[0].lane != *call.key {
        return Err("Several questions are waiting here. Use the buttons of the one that you mean.".into());
    }
    let open = open.into_iter().next().ok_or(if token.is_some() {
        GONE
    } else {
        "Nothing is waiting for that here."
    })?;
    let (speaker, asker) = (&call.envelope.speaker, &open.envelope.speaker);
    if speaker.role < Role::Owner && (speaker.handle() != asker.handle() || speaker.role < asker.role) {
        return Err(format!("Only {} or an owner can decide that.", text::one_line(&asker.name, 64)).into());
    }
    Ok((open, rest))
}

/// The question's own message then shows the outcome.
fn settle(
    store: &Store,
    open: &OpenQuestion,
    answer: &Answer,
    permit: Option<Permit>,
) -> Result<Outcome, CommandError> {
    if store.answer_question(open, answer, permit.as_ref())? { Ok(Outcome::Done) } else { Err(GONE.into()) }
}

fn approve(store: &Store, call: &CommandCall) -> Result<Outcome, CommandError> {
    let (open, rest) = find(store, call, true)?;
    let Need::Command(command) = open.question.need.clone() else { return Err(GONE.into()) };
    let permit = |session| Some(Permit { holder: open.envelope.speaker.clone(), session, command });
    // Hermes has "all" for several questions at once. We ask one at a time.
    let (span, permit) = match rest.to_lowercase().trim_start_matches("all ").trim() {
        "" | "once" | "all" => ("once", None),
        "session" => ("for this conversation", permit(Some(open.session.clone()))),
        "always" => ("for good (/approvals lists and revokes)", permit(None)),
        _ => return Err("Send /approve, /approve session or /approve always.".into()),
    };
    let note = format!("Allowed {span} by {}.", text::one_line(&call.envelope.speaker.name, 64));
    settle(store, &open, &Answer::Allowed { note }, permit)
}

fn deny(store: &Store, call: &CommandCall) -> Result<Outcome, CommandError> {
    let (open, reason) = find(store, call, true)?;
    let reason = if reason.eq_ignore_ascii_case("all") { "" } else { reason };
    settle(
        store,
        &open,
        &Answer::Denied { by: text::one_line(&call.envelope.speaker.name, 64), reason: reason.to_owned() },
        None,
    )
}

fn answer(store: &Store, call: &CommandCall) -> Result<Outcome, CommandError> {
    let (open, words) = find(store, call, false)?;
    let Need::Answer { choices, .. } = &open.question.need else { return Err(GONE.into()) };
    if words.is_empty() {
        return Err("Add your answer, or just write it as a message.".into());
    }
    // A button sends its token and its number.
    let chosen = if call.arguments.starts_with('#') { clarify::numbered } else { clarify::typed };
    settle(store, &open, &Answer::Text(chosen(choices, words).to_owned()), None)
}

fn standing(store: &Store, call: &CommandCall) -> Result<Outcome, CommandError> {
    let speaker = &call.envelope.speaker;
    if call.envelope.origin.as_ref().is_some_and(|origin| origin.is_group()) {
        return Err("Ask me that in a private chat.".into());
    }
    let arguments = call.arguments.to_lowercase();
    let number = match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["list"] => {
            let entries = store.permits(speaker)?.into_iter().map(|(number, holder, command)| {
                let whose =
                    holder.map(|holder| format!(", for {}", text::literal(&holder))).unwrap_or_default();
                let outside = if command.unconfined { ", outside the sandbox" } else { "" };
                let folder = text::literal(&command.folder.to_string_lossy());
                format!("Number {number}{whose}, in {folder}{outside}:\n{}", super::shown(&command))
            });
            return Ok(Outcome::Say(match entries.collect::<Vec<_>>().join("\n") {
                list if list.is_empty() => "Nothing is always allowed.".to_owned(),
                list => format!(
                    "{list}\n/approvals revoke with a number takes one back, and with all, all of your own."
                ),
            }));
        }
        ["revoke", "all"] => None,
        ["revoke", number] => Some(number.parse().map_err(|_| "Give a number from /approvals, or all.")?),
        _ => return Err("Send /approvals, or /approvals revoke with a number or all.".into()),
    };
    match store.revoke_permits(speaker, number)? {
        0 => Err("There is no such approval. /approvals lists them.".into()),
        _ => Ok(Outcome::Say("Revoked. I will ask again.".to_owned())),
    }
}

fn yolo(store: &Store, call: &CommandCall) -> Result<Outcome, CommandError> {
    let session = store.current_or_new_session(call.envelope, call.key)?.id;
    let on = match call.arguments.to_lowercase().as_str() {
        "" => store.session_value(&session, YOLO)? != Some(true),
        "on" => true,
        "off" => false,
        _ => return Err("Send /yolo, /yolo on or /yolo off.".into()),
    };
    store.set_session_value(&session, YOLO, &on)?;
    Ok(Outcome::Say(String::from(match on {
        true => {
            "I will not ask about risky commands in this conversation. Leaving the sandbox still asks. /yolo turns this off."
        }
        false => "I will ask about risky commands again.",
    })))
}
