//! Tells commands from messages, and runs the commands.

use std::panic::{AssertUnwindSafe, catch_unwind};

use petasos_adapter::Button;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Conversations;
use super::commands::absence;
use crate::domain::{Command, CommandCall, Letter, Outcome, Timing, text};
use crate::knowledge::skills::{Unusable, slug};
use crate::store::{LetterKind, Stops, TakenCommand};

/// What a message does when its speaker's turn is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum BusyMode {
    Steer,
    Queue,
    Interrupt,
}

/// What became of a command.
pub(crate) enum Settled {
    /// CommonMark for the speaker.
    Answer(String),
    /// Written over the message whose button was pressed, if one was.
    Amendment(String, Vec<Vec<Button>>),
    Done,
    Message(Box<Letter>),
}

impl Conversations {
    /// How `letter` waits, and what it stops. `/queue` and `/steer` come off its text here, so that it
    /// keeps its place in line.
    pub(crate) fn sort(&self, letter: &mut Letter, busy: BusyMode) -> (LetterKind, Stops) {
        if let Some(line) = self.expand_alias(letter) {
            letter.post.text = line;
        }
        // It stays a message, with its files and its quote. The turn loads the skill.
        let skill = parse(letter).and_then(|(name, _)| self.skill(name, letter));
        if skill == Some(Ok(())) {
            return (LetterKind::Queued, Stops::Nothing);
        }
        let Some((name, arguments)) = parse(letter).filter(|(name, arguments)| {
            arguments.is_empty() || skill.is_some() || self.resembles_command(name)
        }) else {
            return match busy {
                BusyMode::Steer => (LetterKind::Steer, Stops::Nothing),
                BusyMode::Queue => (LetterKind::Message, Stops::Nothing),
                BusyMode::Interrupt => (LetterKind::Message, Stops::Turn),
            };
        };
        let allowed = self.find(name).filter(|command| command.least_role <= letter.envelope.speaker.role);
        match allowed.map_or(Timing::AtOnce, |command| command.timing) {
            Timing::InOrder => (LetterKind::Command, Stops::Nothing),
            Timing::AfterStopping => (LetterKind::Command, Stops::Turn),
            Timing::AfterStoppingAll => (LetterKind::Urgent, Stops::TurnAndWaiting),
            timing @ (Timing::QueuesArgument | Timing::SteersArgument) if !arguments.is_empty() => {
                letter.post.text = arguments.to_owned();
                (
                    if timing == Timing::SteersArgument { LetterKind::Steer } else { LetterKind::Queued },
                    Stops::Nothing,
                )
            }
            Timing::AtOnce | Timing::QueuesArgument | Timing::SteersArgument => {
                (LetterKind::Express, Stops::Nothing)
            }
        }
    }

    /// "/tmp is full" is a message, and "/reusme Taxes" is not.
    fn resembles_command(&self, name: &str) -> bool {
        self.find(name).is_some()
            || absence(name).is_some()
            || text::nearest(name, self.commands.iter().map(|command| command.name.as_str())).is_some()
    }

    /// `stop_slow_command` ends the lane's command that has become stoppable, and says if there was one.
    pub(crate) fn run_command(
        &self,
        taken: &TakenCommand,
        become_stoppable: &dyn Fn() -> CancellationToken,
        stop_slow_command: &dyn Fn() -> bool,
    ) -> Settled {
        let letter = &taken.letter;
        match catch_unwind(AssertUnwindSafe(|| self.outcome(taken, become_stoppable, stop_slow_command))) {
            Ok(Ok(Outcome::Say(answer))) => Settled::Answer(answer),
            Ok(Ok(Outcome::Amend(answer))) => Settled::Amendment(answer, Vec::new()),
            Ok(Ok(Outcome::Menu { markdown, buttons })) => Settled::Amendment(markdown, buttons),
            Ok(Ok(Outcome::Done)) => Settled::Done,
            Ok(Ok(Outcome::Ask(post))) => Settled::Message(Box::new(Letter { post, ..letter.clone() })),
            Ok(Err(problem)) => Settled::Answer(text::literal(&problem)),
            Err(_) => {
                Settled::Answer("That command hit an internal error; the log has the details.".to_owned())
            }
        }
    }

    fn outcome(
        &self,
        taken: &TakenCommand,
        become_stoppable: &dyn Fn() -> CancellationToken,
        stop_slow_command: &dyn Fn() -> bool,
    ) -> Result<Outcome, String> {
        let TakenCommand { letter, lane, cut, .. } = taken;
        let role = letter.envelope.speaker.role;
        let (name, arguments) = parse(letter).unwrap_or_default();
        let Some(command) = self.find(name) else {
            if let Some(Err(why)) = self.skill(name, letter) {
                return Err(format!("I cannot use the skill {name}: {why}."));
            }
            if let Some(absence) = absence(name) {
                return Ok(Outcome::Say(absence));
            }
            let skills = self.workshop.tools.skills();
            let catalogue = skills.current();
            let skills: Vec<String> =
                skills.usable(&catalogue, &letter.envelope).map(|skill| slug(&skill.manifest.name)).collect();
            let names = self
                .commands
                .iter()
                .filter(|command| command.least_role <= role)
                .map(|command| command.name.as_str())
                .chain(skills.iter().map(String::as_str));
            let hint =
                text::nearest(name, names).map_or_else(String::new, |near| format!(" Did you mean /{near}?"));
            return Err(format!("I do not know /{name}.{hint} /help lists what I do."));
        };
        if role < command.least_role {
            return Err(format!("/{name} needs the {} role, and you are a {role}.", command.least_role));
        }
        if *cut {
            return Err(format!(
                "I restarted while running /{name}. It may have worked; if not, send it again."
            ));
        }
        self.workshop.tools.hooks.before_command(&command.name, &letter.envelope, become_stoppable, || {
            json!({"command": command.name, "raw_command": name, "args": arguments, "raw_args": arguments})
        })?;
        let mut stopped = letter.stopped;
        stopped.turn |= command.timing == Timing::AfterStoppingAll && stop_slow_command();
        let call = CommandCall {
            arguments,
            envelope: &letter.envelope,
            key: lane,
            stopped,
            table: &self.commands,
            become_stoppable,
        };
        (command.run)(&call).map_err(|error| error.to_string())
    }

    fn find(&self, name: &str) -> Option<&Command> {
        self.commands.iter().find(|command| command.answers_to(name))
    }

    /// Whether the skill of this name can be used. `None` if a command has the name, or the speaker is to
    /// know of no such skill.
    fn skill(&self, name: &str, letter: &Letter) -> Option<Result<(), Unusable>> {
        let found =
            self.find(name).is_none().then(|| self.workshop.tools.skills().find(name, &letter.envelope))?;
        Some(found.map(drop))
            .filter(|found| !matches!(found, Err(Unusable::Guest | Unusable::Unknown { .. })))
    }

    fn expand_alias(&self, letter: &Letter) -> Option<String> {
        let (name, arguments) = parse(letter)?;
        Some(format!("{} {arguments}", self.find(name)?.stands_for.as_ref()?))
    }
}

/// The name and arguments. A path such as `/etc/hosts` is not a command, and an edit runs none.
fn parse(letter: &Letter) -> Option<(&str, &str)> {
    let line = letter.post.text.trim().strip_prefix('/').filter(|_| !letter.post.edited)?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Command::is_name(name).then(|| (name, arguments.trim()))
}
