//! From a claimed turn to its end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use chrono::{TimeDelta, Utc};

use super::Conversations;
use crate::agent::{self, Agent, Audience, Blueprint, Control, Halt, Signature, TurnExit, TurnRun};
use crate::domain::{Message, Parcel, SessionKey};
use crate::store::{ClaimTerms, Claimed, Ending, RunEnd, Spend, StoreError, Turn};

/// No provider keeps a prompt cached for longer.
const CACHE_GOES_COLD: TimeDelta = TimeDelta::hours(1);
pub(crate) const RESET_NOTICE: &str =
    "It has been a while, so this is a new conversation. /resume goes back to the last one.";

/// A turn that has ended, but is not stored as ended yet.
pub(crate) struct Concluded {
    pub(crate) exit: TurnExit,
    spent: Vec<Spend>,
    agent: Option<(Signature, Agent)>,
}

impl Conversations {
    pub(crate) fn claim(&self, lane: &SessionKey, alone: bool) -> Result<Claimed, StoreError> {
        let reset_before = self.reset.cutoff(Utc::now(), self.workshop.zone);
        self.workshop.store.claim(lane, &ClaimTerms { reset_before, alone })
    }

    /// `None` if the turn is to go on later. A panic ends only this turn. Compression changes its session.
    pub(crate) fn run_turn(
        &self,
        turn: &mut Turn,
        control: &Arc<Control>,
        audience: &dyn Audience,
    ) -> Result<Option<Concluded>, StoreError> {
        let workshop = &*self.workshop;
        let mut spent = Vec::new();
        let without_agent = |exit: TurnExit, spent: Vec<Spend>| {
            // So that `/retry` finds the request.
            for (id, letter) in &turn.unread {
                let message = Message::user(letter.post.text.clone());
                workshop.store.record_letter(turn, *id, &letter.post, &message, &[])?;
            }
            Ok(Some(Concluded { exit, spent, agent: None }))
        };
        if let Some(ended) = &turn.after_reset {
            workshop.review_for_memory(&turn.envelope, ended);
            workshop.recall_session_end(&turn.envelope, &ended.id);
            workshop.tell_session_end(&turn.envelope, ended, true);
        }
        if turn.hopeless {
            return without_agent(TurnExit::Parked, spent);
        }
        if turn.must_stop {
            control.halt(Halt::Stopped);
        }
        let preferences = workshop.preferences(&turn.session.id)?;
        let blueprint = match workshop.model_in(&turn.envelope, &preferences) {
            Ok(model) => Blueprint::new(workshop, model, &turn.envelope, &preferences)?,
            Err(missing) => return without_agent(TurnExit::NoModel(missing), spent),
        };
        let signature = blueprint.signature;
        let cold = !turn.resumed && Utc::now() - turn.session.active_at > CACHE_GOES_COLD;
        // Removing a memory drops the stored prompt, perhaps from another process.
        let frozen = workshop.store.prompt(&turn.session, &signature)?;
        let is_current = |agent: &Agent| !cold && frozen.as_deref() == Some(agent.system_prompt());
        let mut agent = match self.cache.take(turn, signature).filter(is_current) {
            Some(agent) => agent.refreshed(blueprint.clone()),
            None => Agent::load(workshop, blueprint.clone(), &turn.session, cold)?,
        };
        let run = TurnRun {
            workshop,
            agent: &mut agent,
            blueprint: &blueprint,
            turn,
            control,
            audience,
            spent: &mut spent,
        };
        let exit = catch_unwind(AssertUnwindSafe(|| run.run())).unwrap_or(Ok(Some(TurnExit::Panicked)))?;
        Ok(exit.map(|exit| {
            // After any other exit, the store may hold results that the agent does not.
            let agent = matches!(exit, TurnExit::Answered { .. }).then_some((signature, agent));
            Concluded { exit, spent, agent }
        }))
    }

    pub(crate) fn tells_of_reset(&self, turn: &Turn) -> bool {
        turn.after_reset.is_some() && self.reset.notify
    }

    /// What the turn's chat is told.
    pub(crate) fn parcels(&self, turn: &Turn, exit: &TurnExit) -> Vec<Parcel> {
        let notice = turn.envelope.reply(RESET_NOTICE).filter(|_| self.tells_of_reset(turn));
        let answer = exit.shown().and_then(|shown| turn.envelope.reply(shown));
        notice.map(Parcel::quiet).into_iter().chain(answer).collect()
    }

    /// Stores the end of the turn together with `parcels`. After an error it can be called again.
    pub(crate) fn finish(
        &self,
        turn: &Turn,
        concluded: &mut Concluded,
        parcels: &[Parcel],
        run: Option<&RunEnd>,
    ) -> Result<(), StoreError> {
        let Concluded { exit, spent, agent } = concluded;
        let (reason, last_word) = (exit.reason(), exit.last_word());
        let in_batch = turn.envelope.scope.is_batch();
        let problem = if in_batch { exit.shortfall() } else { exit.problem() };
        let problem = problem.map(|problem| self.workshop.secrets.mask(&problem).into_owned());
        let ending = Ending { reason, error: problem.as_deref(), last_word: &last_word, spent, parcels, run };
        self.workshop.store.finish_turn(turn, &ending)?;
        self.workshop.recall_turn(turn, exit);
        self.workshop.tell_end(turn, exit);
        match problem {
            Some(problem) => tracing::warn!(%reason, "{problem}"),
            None => tracing::debug!(%reason, "turn ended"),
        }
        if let Some((signature, mut agent)) =
            agent.take().filter(|_| turn.envelope.errand.is_none() && !in_batch)
        {
            agent.remember(Message::Assistant(last_word));
            self.cache.put(turn, signature, agent);
            if turn.session.title.is_none() {
                agent::suggest_title(&self.workshop, turn);
            }
        }
        Ok(())
    }
}
