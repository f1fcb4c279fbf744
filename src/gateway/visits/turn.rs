//! A visitor's turn, and how it is shown.

use std::sync::Arc;

use parking_lot::Mutex;
use petasos_adapter::Attachment;
use tokio_util::sync::CancellationToken;

use super::watchers::Watcher;
use super::{Ended, Happening, TurnUsage};
use crate::agent::{Audience, Control, Event, ModelNews, TurnExit, Unpacked};
use crate::conversation::{RESET_NOTICE, Settled};
use crate::domain::{Asking, Envelope, ExitReason, Role, SessionKey, ToolCall, ToolError, text};
use crate::gateway::Gateway;
use crate::model::Model;
use crate::store::{CallState, OpenQuestion, StoreError, TakenCommand, Turn};

/// In characters.
const LONGEST_RESULT: usize = 20_000;

/// Whoever watches the lane, which may be nobody.
struct Onlookers<'a> {
    gateway: &'a Gateway,
    lane: &'a SessionKey,
    envelope: &'a Envelope,
    draft: Mutex<Draft>,
}

/// The text of the model call that is under way.
#[derive(Default)]
struct Draft {
    /// It may be the start of a secret, which cannot be masked yet.
    held: String,
    begun: bool,
}

impl Gateway {
    pub(in crate::gateway) fn visitors_turn(
        &self,
        turn: &mut Turn,
        control: &Arc<Control>,
    ) -> Result<(), StoreError> {
        let (lane, envelope) = (&turn.lane.clone(), &turn.envelope.clone());
        let onlookers = Onlookers { gateway: self, lane, envelope, draft: Mutex::default() };
        onlookers.follow(turn, control).inspect_err(|error| match self.is_local {
            // The next claim abandons it. The daemon's takes it up again.
            true => onlookers.end(Ended {
                session: turn.session.id.clone(),
                reason: ExitReason::Abandoned,
                answer: None,
                cut_off: false,
                problem: Some(error.to_string()),
                usage: TurnUsage::default(),
                files: Vec::new(),
            }),
            false => onlookers.discard(),
        })
    }

    pub(in crate::gateway) fn show_command(&self, taken: &TakenCommand, settled: &Settled) {
        let (markdown, buttons) = match settled {
            Settled::Answer(markdown) => (markdown, &[][..]),
            Settled::Amendment(markdown, buttons) => (markdown, buttons.as_slice()),
            Settled::Done | Settled::Message(_) => return,
        };
        self.watchers.each(&taken.lane, &taken.letter.envelope.scope, |watcher| {
            watcher.show(Happening::Said { markdown: self.masked(markdown), buttons: buttons.to_vec() });
        });
    }

    /// Masked.
    pub(super) fn open_question(
        &self,
        lane: &SessionKey,
        envelope: &Envelope,
    ) -> Result<Option<OpenQuestion>, StoreError> {
        let open = self.store.open_questions(&envelope.scope)?.into_iter().find(|open| open.lane == *lane);
        Ok(open.and_then(|open| {
            let masked = self.masked_json(serde_json::to_value(&open.question).ok()?);
            Some(OpenQuestion { question: serde_json::from_value(masked).ok()?, ..open })
        }))
    }
}

impl Onlookers<'_> {
    fn follow(&self, turn: &mut Turn, control: &Arc<Control>) -> Result<(), StoreError> {
        let Gateway { conversations, media, core, .. } = self.gateway;
        if turn.resumed {
            self.show_answer(turn)?;
        } else if conversations.tells_of_reset(turn) {
            self.tell(RESET_NOTICE);
        }
        let spent_before = core.store.latest_spend()?;
        let Some(mut concluded) = conversations.run_turn(turn, control, self)? else {
            self.discard();
            if let Some(open) = self.gateway.open_question(self.lane, self.envelope)? {
                self.each(|watcher| watcher.ask(&open));
            }
            return Ok(());
        };

        let (answer, files, problems) = media.share(turn, control, &concluded.exit);
        if self.gateway.insist(|| conversations.finish(turn, &mut concluded, &[], None)).is_none() {
            return Err(StoreError::Fenced);
        }
        let exit = &concluded.exit;
        core.vitals.count_turn(exit.reason());
        let cut_off = matches!(exit, TurnExit::Answered { hit_output_limit: true, .. });
        if cut_off {
            conversations.workshop.secrets.mask_cut_end(&mut self.draft.lock().held);
        }
        match (exit.answer(), exit) {
            (Some(whole), _) => self.complete(whole),
            // What was read until the stop stays in view.
            (None, TurnExit::Stopped { .. }) => {}
            (None, _) => self.discard(),
        }
        problems.iter().for_each(|problem| self.tell(&format!("⚠️ {}", text::literal(problem))));
        let (tokens, usd) = core.store.spend_of_turn(turn, spent_before)?;
        let [input, cached_input, output] = tokens;
        self.end(Ended {
            session: turn.session.id.clone(),
            reason: exit.reason(),
            answer: answer.map(|answer| self.gateway.masked(&answer)),
            cut_off,
            problem: exit.problem().map(|problem| self.gateway.masked(&problem)),
            usage: TurnUsage { input, cached_input, output, usd },
            files,
        });
        Ok(())
    }

    fn show_answer(&self, turn: &Turn) -> Result<(), StoreError> {
        let calls = self.gateway.store.open_calls(turn)?;
        if let Some((_, CallState::Answered(_, answer))) =
            calls.iter().rfind(|(_, state)| matches!(state, CallState::Answered(..)))
        {
            self.each(|watcher| watcher.settle(|question| self.gateway.masked(&question.settled(answer))));
        }
        Ok(())
    }

    fn end(&self, ended: Ended) {
        self.each(Watcher::drop_question);
        self.publish(Happening::Ended(ended));
    }

    fn write(&self, piece: &str) {
        let mut draft = self.draft.lock();
        draft.held.push_str(piece);
        draft.begun |= !piece.is_empty();
        let safe = self.gateway.secrets().maskable(&draft.held);
        let held = draft.held.split_off(safe);
        self.publish_text(&std::mem::replace(&mut draft.held, held));
    }

    /// Shows the rest of a reply, or all of one that did not come in pieces.
    fn complete(&self, whole: &str) {
        let Draft { held, begun } = std::mem::take(&mut *self.draft.lock());
        self.publish_text(if begun { &held } else { whole });
    }

    fn discard(&self) {
        if std::mem::take(&mut *self.draft.lock()).begun {
            self.publish(Happening::Discard);
        }
    }

    fn announce(&self, call: &ToolCall) {
        let written =
            serde_json::from_str(&call.arguments).unwrap_or_else(|_| call.arguments.as_str().into());
        let arguments = self.gateway.masked_json(written);
        // Masked first: once cut, a secret is no longer recognised.
        let subject = ToolCall { arguments: arguments.to_string(), ..call.clone() }.subject();
        self.publish(Happening::Call { id: call.id.clone(), name: call.name.clone(), arguments, subject });
    }

    fn publish_text(&self, text: &str) {
        if !text.is_empty() {
            self.publish(Happening::Text { text: self.gateway.masked(text) });
        }
    }

    fn publish(&self, happening: Happening) {
        self.each(|watcher| watcher.show(happening.clone()));
    }

    fn each(&self, act: impl Fn(&Watcher)) {
        self.gateway.watchers.each(self.lane, &self.envelope.scope, act);
    }
}

impl Audience for Onlookers<'_> {
    /// The door has checked its key, and no setting can take a shell away.
    fn role(&self) -> Option<Role> {
        Some(self.envelope.speaker.role)
    }

    fn asking(&self) -> Asking {
        self.envelope.visit.as_ref().map_or(Asking::Impossible, |wishes| wishes.asking)
    }

    fn sits_out_outages(&self) -> bool {
        false
    }

    fn show(&self, event: Event) {
        match event {
            Event::Text(piece) => self.write(piece),
            Event::Heard(transcript) => self.tell(&format!("🎙️ {}", text::literal(transcript))),
            Event::Discard => self.discard(),
            Event::Calls(reply) => {
                self.complete(&reply.text);
                reply.calls.iter().for_each(|call| self.announce(call));
            }
            // The gate has masked it.
            Event::Result(call, text) => self.publish(Happening::Result {
                id: call.id.clone(),
                text: text::shorten(text, LONGEST_RESULT).into_owned(),
                failed: ToolError::marks(text),
            }),
        }
    }

    fn tell(&self, notice: &str) {
        self.publish(Happening::Notice { markdown: self.gateway.masked(notice) });
    }

    fn note_model(&self, model: &Model, news: ModelNews) {
        if !self.gateway.is_local {
            self.gateway.note_model(self.envelope, model, news);
        }
    }

    fn unpack(&self, attachment: &Attachment, cancel: &CancellationToken) -> Unpacked {
        self.gateway.media.unpack_held(self.envelope, attachment, cancel)
    }
}
