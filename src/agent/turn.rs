//! The turn loop.

use std::sync::Arc;

use petasos_adapter::Attachment;
use tokio_util::sync::CancellationToken;

use super::delegation::Rank;
use super::{Agent, Blueprint, Control, Halt, ModelNews, TurnExit, Unpacked, Workshop, exit, loop_guard};
use crate::domain::{Asking, Message, Reply, Role, ToolCall};
use crate::model::{Completion, Model};
use crate::store::{Spend, StoreError, Turn};

const OUT_OF_STEPS: &str =
    "[You have used all your steps. Call no more tools. Say what is done and what is left.]";
pub(super) const EMPTY_REPLY: &str = "[Your last reply was empty. Answer the user now, in plain text.]";
const MOST_EMPTY_REPLIES: u32 = 3;

/// The entrance, as a turn sees it.
pub(crate) trait Audience: Sync {
    /// The speaker's role at this moment: it can be taken away after a message is accepted.
    fn role(&self) -> Option<Role>;

    fn asking(&self) -> Asking;

    /// Whether a turn may wait for a provider to come back. Someone who is watching would rather be told.
    fn sits_out_outages(&self) -> bool {
        true
    }

    /// Must not block, except for [`Event::Heard`].
    fn show(&self, _event: Event) {}

    /// Gives the person a notice in CommonMark, ahead of the answer.
    fn tell(&self, _notice: &str) {}

    fn note_model(&self, _model: &Model, _news: ModelNews) {}

    /// Fetches a file that the speaker sent. Blocks until then, or until `cancel` fires.
    fn unpack(&self, _attachment: &Attachment, _cancel: &CancellationToken) -> Unpacked {
        Unpacked::failed("could not be fetched from here".to_owned())
    }
}

/// What a turn does, for an entrance that shows it as it happens.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// The next piece of what may become the answer.
    Text(&'a str),
    /// What a voice note says.
    Heard(&'a str),
    /// The pieces so far came to nothing.
    Discard,
    /// The pieces so far were an aside before these calls.
    Calls(&'a Reply),
    /// What one of them came to.
    Result(&'a ToolCall, &'a str),
}

pub(crate) struct TurnRun<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) agent: &'a mut Agent,
    pub(crate) blueprint: &'a Blueprint,
    /// Compression moves it to another session.
    pub(crate) turn: &'a mut Turn,
    pub(crate) control: &'a Arc<Control>,
    pub(crate) audience: &'a dyn Audience,
    /// Model calls that the journal does not have yet.
    pub(crate) spent: &'a mut Vec<Spend>,
}

/// Why the loop was left early.
pub(super) enum Break {
    Exit(TurnExit),
    Pause,
    /// The journal has the question already.
    Suspended,
    Store(StoreError),
}

impl From<StoreError> for Break {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl TurnRun<'_> {
    /// `None` if the turn is to go on later: in the next process, or when a person has answered.
    pub(crate) fn run(mut self) -> Result<Option<TurnExit>, StoreError> {
        match self.steps() {
            Ok(exit) | Err(Break::Exit(exit)) => Ok(Some(exit)),
            Err(Break::Pause) => self.workshop.store.pause_turn(self.turn, self.spent).map(|()| None),
            Err(Break::Suspended) => Ok(None),
            Err(Break::Store(error)) => Err(error),
        }
    }

    fn steps(&mut self) -> Result<TurnExit, Break> {
        let store = &self.workshop.store;
        if self.turn.resumed {
            self.settle_calls(self.recovered_calls()?)?;
        } else {
            self.tell_start();
        }
        self.read(&self.turn.unread.clone())?;
        for steps in self.turn.steps.. {
            if !self.blueprint.rank.as_ref().map_or(steps < self.most_steps(), Rank::take_step) {
                break;
            }
            if self.audience.role() < Some(self.turn.envelope.speaker.role) {
                return Ok(TurnExit::AccessChanged);
            }
            if let Some(tool) = loop_guard::stuck_on(&self.agent.history) {
                return Ok(TurnExit::LoopGuard { tool: tool.to_owned() });
            }
            self.nudge_to_save(steps)?;
            let Completion { reply, hit_output_limit, .. } = self.ask_until_heard()?;
            if reply.calls.is_empty() {
                return Ok(match exit::is_silence(&reply.text) {
                    true => TurnExit::NothingToSay(reply),
                    false => TurnExit::Answered { reply, hit_output_limit },
                });
            }
            let calls = self.propose_calls(reply)?;
            self.settle_calls(calls)?;
            self.tell_step(steps + 1);
            self.read(&store.unread(self.turn)?)?;
        }
        self.sum_up()
    }

    fn ask_until_heard(&mut self) -> Result<Completion, Break> {
        for attempt in 0..MOST_EMPTY_REPLIES {
            if attempt == 1 {
                self.note(EMPTY_REPLY)?;
            }
            let completion = self.ask(true)?;
            if !completion.reply.calls.is_empty() || !completion.reply.text.trim().is_empty() {
                return Ok(completion);
            }
        }
        Err(Break::Exit(TurnExit::EmptyReplies))
    }

    fn sum_up(&mut self) -> Result<TurnExit, Break> {
        self.note(OUT_OF_STEPS)?;
        let summary = match self.ask(false) {
            Ok(Completion { mut reply, .. }) => {
                reply.calls.clear();
                Some(reply).filter(|reply| !reply.text.trim().is_empty())
            }
            Err(Break::Exit(TurnExit::ModelFailed(_))) => None,
            Err(other) => return Err(other),
        };
        Ok(TurnExit::OutOfSteps { steps: self.most_steps(), summary })
    }

    fn most_steps(&self) -> u32 {
        let wished = self.turn.envelope.visit.as_ref().and_then(|wishes| wishes.most_steps);
        wished.unwrap_or(self.workshop.most_steps)
    }

    pub(super) fn note(&mut self, text: &str) -> Result<(), Break> {
        let note = Message::user(text);
        self.workshop.store.record_note(self.turn, &note)?;
        self.agent.remember(note);
        Ok(())
    }

    pub(super) fn go_on(&self, during_call: bool) -> Result<(), Break> {
        self.control.halted().map_or(Ok(()), |halt| Err(self.break_for(halt, during_call)))
    }

    pub(super) fn break_for(&self, halt: Halt, during_call: bool) -> Break {
        match halt {
            Halt::Stopped => Break::Exit(TurnExit::Stopped { during_call }),
            Halt::Idle => Break::Exit(TurnExit::IdleTimeout { seconds: self.workshop.idle_limit.as_secs() }),
            Halt::Shutdown => Break::Pause,
        }
    }
}
