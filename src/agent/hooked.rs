//! Where a turn meets the hooks. Several moments have two names in Hermes, and both are told.

use serde_json::{Value, json};

use super::{TurnExit, TurnRun, Workshop};
use crate::domain::{Envelope, Letter, Message, text};
use crate::store::{Session, Turn};
use crate::tools::hooks::Occasion;

/// In characters, of a message or an answer in an `agent:` event.
const EXCERPT: usize = 500;

impl TurnRun<'_> {
    fn occasion(&self) -> Occasion<'_> {
        Occasion { cancel: Some(&self.control.cancel), ..occasion(self.turn) }
    }

    pub(super) fn tell_start(&self) {
        let (hooks, turn) = (&self.workshop.tools.hooks, &*self.turn);
        // A sub-agent has no letter, and no end that is told.
        if turn.unread.is_empty() {
            return;
        }
        if self.agent.history.is_empty() {
            let details = || json!({"session_key": turn.lane.as_str(), "model": self.agent.model.name()});
            hooks.tell("session:start", self.occasion(), details);
            hooks.tell("on_session_start", self.occasion(), details);
        }
        hooks.tell(
            "agent:start",
            self.occasion(),
            || json!({"message": self.workshop.excerpt(&asked(turn))}),
        );
    }

    /// Once a step's calls have their results.
    pub(super) fn tell_step(&self, iteration: u32) {
        self.workshop.tools.hooks.tell("agent:step", self.occasion(), || {
            let calls = self.agent.history.iter().rev().find_map(|message| match message {
                Message::Assistant(reply) => Some(&reply.calls),
                _ => None,
            });
            let names: Vec<&str> = calls.into_iter().flatten().map(|call| call.name.as_str()).collect();
            json!({"iteration": iteration, "tool_names": names})
        });
    }

    /// What the hooks have on `text`, ready to go ahead of it.
    pub(super) fn hooks_context(&self, letter: &Letter, text: &str) -> String {
        let occasion = Occasion { envelope: Some(&letter.envelope), ..self.occasion() };
        self.workshop.tools.hooks.context(occasion, || {
            json!({
                "user_message": text,
                "is_first_turn": self.agent.history.is_empty(),
                "model": self.agent.model.name(),
                "turn_id": self.turn.id,
            })
        })
    }
}

impl Workshop {
    /// Once the turn is stored as ended.
    pub(crate) fn tell_end(&self, turn: &Turn, exit: &TurnExit) {
        let tell =
            |event: &str, details: &dyn Fn() -> Value| self.tools.hooks.tell(event, occasion(turn), details);
        if let Some(answer) = exit.answer() {
            tell(
                "post_llm_call",
                &|| json!({"user_message": asked(turn), "assistant_response": answer, "turn_id": turn.id}),
            );
        }
        tell("on_session_end", &|| {
            json!({
                "completed": exit.answer().is_some(),
                "interrupted": matches!(exit, TurnExit::Stopped { .. }),
                "exit_reason": exit.reason(),
                "turn_id": turn.id,
            })
        });
        tell("agent:end", &|| {
            json!({
                "message": self.excerpt(&asked(turn)),
                "response": self.excerpt(exit.answer().unwrap_or_default()),
                "exit_reason": exit.reason(),
            })
        });
    }

    /// `is_reset` if another conversation takes its place.
    pub(crate) fn tell_session_end(&self, envelope: &Envelope, session: &Session, is_reset: bool) {
        let occasion = Occasion { envelope: Some(envelope), session: Some(&session.id), cancel: None };
        let events = ["session:end", "on_session_finalize", "session:reset", "on_session_reset"];
        for event in &events[..if is_reset { 4 } else { 2 }] {
            self.tools.hooks.tell(event, occasion, || json!({"session_key": session.key.as_str()}));
        }
    }

    /// Masked first, since half of a secret is not recognised.
    fn excerpt(&self, whole: &str) -> String {
        text::shorten(&self.secrets.mask(whole), EXCERPT).into_owned()
    }
}

fn occasion(turn: &Turn) -> Occasion<'_> {
    Occasion { envelope: Some(&turn.envelope), session: Some(&turn.session.id), cancel: None }
}

fn asked(turn: &Turn) -> String {
    turn.unread.iter().map(|(_, letter)| letter.post.text.as_str()).collect::<Vec<_>>().join("\n")
}
