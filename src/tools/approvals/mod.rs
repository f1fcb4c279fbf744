//! Which commands need a person's leave, and how they are asked for it.

mod commands;

use std::time::Duration;

pub(super) use commands::commands;

use super::judge;
use crate::config::Config;
use crate::domain::{
    Answer, Asking, Need, Question, Role, ShellCommand, ToolContext, ToolError, button, text,
};
use crate::store::Store;

const YOLO: &str = "yolo";
const LONGEST_WAIT: u64 = 7 * 86_400;
/// Nobody reads more before they press a button.
const LONGEST_SHOWN: usize = 8000;

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Mode {
    Manual,
    /// Reads as `Manual`: the sandbox does its job.
    Smart,
    Off,
}

pub(super) struct Approvals {
    asks: bool,
    patience: Duration,
    pub(super) clarify_patience: Duration,
    denied: Vec<String>,
    allowed: Vec<String>,
    store: Store,
}

impl Approvals {
    pub(super) fn from_config(config: &Config, store: &Store) -> Self {
        let seconds = |key: &str, default: u64| {
            Duration::from_secs(config.bounded(key, 1..=LONGEST_WAIT).unwrap_or(default))
        };
        let patterns = |key: &str| config.node(key).items().iter().filter_map(|item| item.value()).collect();
        Self {
            asks: config.choice("approvals.mode") != Some(Mode::Off),
            patience: seconds("approvals.timeout", 15 * 60),
            clarify_patience: seconds("agent.clarify_timeout", 3600),
            denied: patterns("approvals.deny"),
            allowed: patterns("command_allowlist"),
            store: store.clone(),
        }
    }

    /// `None` if the command may run.
    pub(super) fn judge(
        &self,
        command: &ShellCommand,
        caution: Option<&str>,
        context: &ToolContext,
        asking: Asking,
        heard: Option<&Answer>,
    ) -> Result<Option<Question>, ToolError> {
        let refuse = |why: String| Err(ToolError::Denied(format!("the command was not run: {why}")));
        let speaker = &context.envelope.speaker;
        if let Some(pattern) = judge::any_matches(&command.text, &self.denied) {
            return refuse(format!(
                "the owner forbids {pattern:?} in approvals.deny. Do not work around that"
            ));
        }
        if command.unconfined && speaker.role < Role::Owner {
            return refuse("only owners can run a command outside the sandbox".to_owned());
        }
        match heard {
            Some(Answer::Allowed { .. }) => return Ok(None),
            Some(Answer::Denied { reason, .. }) if !reason.is_empty() => {
                return refuse(format!("the user denied it, saying: {reason}"));
            }
            Some(Answer::Denied { .. } | Answer::Stopped) => {
                return refuse("the user denied it. Do not try it another way".to_owned());
            }
            Some(Answer::Expired) => {
                return refuse(
                    "the request for approval expired. Tell the user, and do not ask again unprompted"
                        .to_owned(),
                );
            }
            Some(Answer::Overtaken | Answer::Text(_)) => {
                return refuse("the user wrote a message instead of approving it".to_owned());
            }
            None => {}
        }

        let danger = match &command.reader {
            Some(reader) => judge::danger_of_input(&command.text, reader),
            None => judge::danger(&command.text),
        };
        let danger = danger.or_else(|| caution.map(str::to_owned));
        let session = || self.store.conversation_of(&context.session);
        if !command.unconfined {
            let waived =
                !self.asks || asking == Asking::Waived || judge::all_match(&command.text, &self.allowed);
            if danger.is_none()
                || waived
                || speaker.role == Role::Owner && self.store.session_value(&session()?, YOLO)? == Some(true)
            {
                return Ok(None);
            }
        }
        if self.store.is_permitted(speaker, &session()?, command)? {
            return Ok(None);
        }
        let outside = command.unconfined.then_some("runs outside the sandbox");
        let reason = outside.into_iter().chain(danger.as_deref()).collect::<Vec<_>>().join(" and ");
        if asking != Asking::Possible {
            return refuse(format!(
                "it {reason}, so it needs approval, and nobody can be asked here. The owner can allow this exact command \
                 for good by asking in a chat to run it in {}, and answering \"Always\"",
                command.folder.display()
            ));
        }
        if command.text.chars().count() > LONGEST_SHOWN {
            return refuse(format!(
                "it {reason}, and is too long to show for approval (over {LONGEST_SHOWN} characters). Split off the risky part"
            ));
        }
        Ok(Some(self.question(command, &reason)))
    }

    fn question(&self, command: &ShellCommand, reason: &str) -> Question {
        let token = token();
        let minutes = text::span(chrono::TimeDelta::seconds(self.patience.as_secs() as i64));
        let markdown = format!(
            "May I {} this? It {}.\n\n{}\nIn {}. \"This chat\" and \"Always\" cover only this exact command in this folder.\n\n\
             /approve, /approve session, /approve always or /deny, within {minutes}.",
            if command.reader.is_some() { "type" } else { "run" },
            text::literal(reason),
            shown(command),
            text::literal(&command.folder.to_string_lossy()),
        );
        let approve = |label: &str, span: &str| button(label, format!("/approve #{token} {span}"));
        Question {
            buttons: vec![
                vec![approve("Allow once", "once"), button("Deny", format!("/deny #{token}"))],
                vec![approve("This chat", "session"), approve("Always", "always")],
            ],
            need: Need::Command(command.clone()),
            summary: text::code_block(&text::shorten(&command.text, 500)),
            patience: self.patience,
            markdown,
            token,
        }
    }
}

fn shown(command: &ShellCommand) -> String {
    let reader = command.reader.as_ref().map(|reader| text::code_block(&text::shorten(reader, 500)));
    text::code_block(&command.text) + &reader.map(|it| format!("\nAs input to:\n{it}")).unwrap_or_default()
}

pub(super) fn token() -> String {
    format!("{:08x}", rand::random::<u32>())
}
