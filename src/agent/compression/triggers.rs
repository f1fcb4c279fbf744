//! When a conversation is compressed: before a request, after a refusal, and when a person asks.

use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Attempt, Cause, Failure};
use crate::agent::size::Measured;
use crate::agent::turn::Break;
use crate::agent::{Agent, Blueprint, Control, TurnExit, TurnRun, Workshop, images};
use crate::domain::{Envelope, Timestamp, text};
use crate::model::{Completion, ModelError};
use crate::store::{Session, StoreError};

/// For one model call.
const MOST_ATTEMPTS: u32 = 3;
const REST: &str = "compression.rest";
const REST_LASTS: TimeDelta = TimeDelta::minutes(10);
const DONE: &str = "🗜️ I compressed the earlier part of this conversation, to make room.";

/// A pause after a failed summary.
#[derive(Serialize, Deserialize)]
struct Rest {
    /// Values pass to child sessions, and this one must not.
    session: String,
    until: Timestamp,
    /// An overflow earns one more try, unless an overflow's try is what failed.
    even_in_overflow: bool,
}

impl TurnRun<'_> {
    /// One answer from the model, with whatever it takes to make the request fit.
    pub(in crate::agent) fn ask(&mut self, may_call_tools: bool) -> Result<Completion, Break> {
        self.make_room_for_images()?;
        let (mut attempts, mut notice) = (0, Some(DONE));
        let mut may_compress = self.workshop.compression.enabled;
        if let Some(cause) = self.due().filter(|_| may_compress) {
            may_compress = self.compress(cause, &mut notice)? || cause == Cause::Threshold;
            attempts += 1;
        }
        loop {
            let refusal = match self.call_model(may_call_tools) {
                Err(Break::Exit(TurnExit::ModelFailed(error))) if images::may_be_about_images(&error) => {
                    error
                }
                outcome => return outcome,
            };
            // A refusal that counts tokens is about the history. Any other may be about bytes, or one image.
            let counts_tokens = refusal.stated_window().is_some();
            if !self.agent.has_stand_in() {
                self.workshop.compression.learn(&self.agent.model, &refusal);
            }
            if !counts_tokens && let Some(completion) = self.ask_without_images(may_call_tools, &refusal)? {
                return Ok(completion);
            }
            if matches!(refusal, ModelError::ContextOverflow { .. })
                && may_compress
                && attempts < MOST_ATTEMPTS
            {
                self.agent.note_overflow(&refusal);
                attempts += 1;
                if self.compress(Cause::Overflow, &mut notice)? {
                    continue;
                }
            }
            if counts_tokens && let Some(completion) = self.ask_without_images(may_call_tools, &refusal)? {
                return Ok(completion);
            }
            return Err(Break::Exit(TurnExit::ModelFailed(refusal)));
        }
    }

    fn due(&self) -> Option<Cause> {
        let usable = self.workshop.usable(&self.agent.model, self.agent.refused_size)?;
        match self.agent.size() {
            size if size > usable => Some(Cause::Overflow),
            size => (size >= self.workshop.compression.threshold(usable)).then_some(Cause::Threshold),
        }
    }

    /// `false` if nothing has changed. Uses `notice` up, so that further attempts for one call are silent.
    fn compress(&mut self, cause: Cause, notice: &mut Option<&str>) -> Result<bool, Break> {
        self.go_on(false)?;
        let (workshop, session) = (self.workshop, &self.turn.session);
        let rest = workshop.store.session_value::<Rest>(&session.id, REST)?;
        let rest = rest.filter(|rest| rest.session == session.id.as_str() && Utc::now() < rest.until);
        if rest.as_ref().is_some_and(|rest| rest.even_in_overflow || cause != Cause::Overflow) {
            return Ok(false);
        }
        let (agent, envelope, control) = (&*self.agent, &self.turn.envelope, &**self.control);
        let history = match (Attempt { workshop, agent, envelope, session, control, cause, topic: "" }).run()
        {
            Ok(Some(history)) => history,
            Ok(None) => return Ok(false),
            Err(Failure::Halted(halt)) => return Err(self.break_for(halt, true)),
            Err(Failure::OverBudget(overrun)) => return Err(Break::Exit(TurnExit::OverBudget(overrun))),
            Err(Failure::Store(error)) => return Err(error.into()),
            Err(failure @ (Failure::Model(_) | Failure::Empty | Failure::TooLong)) => {
                return Ok(self.rest_after(&failure, cause, rest.is_none()).map(|()| false)?);
            }
        };
        let before = self.agent.size();
        workshop.store.compress_turn(self.turn, &history)?;
        let Agent { system, history, .. } =
            Agent::load(workshop, self.blueprint.clone(), &self.turn.session, true)?;
        (self.agent.system, self.agent.history) = (system, history);
        tracing::info!(child = %self.turn.session.id, before, after = self.agent.size(), "compressed");
        notice.take().inspect(|notice| self.audience.tell(notice));
        Ok(true)
    }

    fn rest_after(&self, failure: &Failure, cause: Cause, is_news: bool) -> Result<(), StoreError> {
        let session = &self.turn.session.id;
        let words = self.workshop.secrets.mask(&failure.to_string()).into_owned();
        tracing::warn!("could not summarise the conversation: {words}");
        let (until, even_in_overflow) = (Utc::now() + REST_LASTS, cause == Cause::Overflow);
        let rest = Rest { session: session.to_string(), until, even_in_overflow };
        self.workshop.store.set_session_value(session, REST, &rest)?;
        if is_news {
            self.audience.tell(&text::literal(&format!(
                "⚠️ I could not summarise this long conversation: {}. Nothing is lost; /compress tries again.",
                words.trim_end_matches('.')
            )));
        }
        Ok(())
    }
}

impl Agent {
    /// A refusal may then be a fallback's, which says nothing of this model's window.
    fn has_stand_in(&self) -> bool {
        self.model.resting().is_some()
    }

    /// The request was larger than the window, whatever was believed of either.
    fn note_overflow(&mut self, refusal: &ModelError) {
        let size = self.size();
        match refusal.stated_window() {
            Some(window) => {
                let real = size.max(window as usize / 4 * 5);
                self.measured = Some(Measured { rough: self.rough_size(), real });
                if self.has_stand_in() {
                    self.refused_size = Some(window as usize);
                }
            }
            // A guess, and so not for other conversations.
            None => self.refused_size = Some(size / 4 * 3),
        }
    }
}

/// Between turns. Gives the rough size before and after, or `None` if there is nothing to take out.
pub(crate) fn compress_now(
    workshop: &Workshop,
    blueprint: Blueprint,
    envelope: &Envelope,
    session: &Session,
    control: &Control,
    topic: &str,
) -> Result<Option<(usize, usize)>, Failure> {
    let agent = &Agent::load(workshop, blueprint.clone(), session, false)?;
    let attempt = Attempt { workshop, agent, envelope, session, control, cause: Cause::Asked, topic };
    let Some(history) = attempt.run()? else { return Ok(None) };
    let child = workshop.store.compress_session(session, &history)?;
    Ok(Some((agent.size(), Agent::load(workshop, blueprint, &child, true)?.size())))
}
