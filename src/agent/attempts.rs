//! Asking one model: the retries, what the failed ones cost, and when to stop waiting for it.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::budgets::Meter;
use super::turn::Break;
use super::{Event, TurnRun};
use crate::domain::Backoff;
use crate::model::{Completion, Model, ModelError, Progress, Request};
use crate::store::Purpose;

/// With nowhere else to turn, nobody should be left waiting longer than this without a word.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) attempts: u32,
    pub(super) may_call_tools: bool,
    /// Another model can be asked next.
    pub(super) has_stand_in: bool,
    /// Else the message can wait, with a notice.
    pub(super) may_wait: bool,
}

pub(super) enum Outcome {
    Answer(Completion),
    Failure(ModelError),
    /// Nothing came before a stand-in was due. It may only be slow.
    Silence,
}

impl TurnRun<'_> {
    pub(super) fn try_model(&mut self, model: &Model, terms: Terms) -> Result<Outcome, Break> {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(20));
        let mut deadline = Instant::now() + self.workshop.persistence.fallback_after;
        let mut attempts_left = terms.attempts;
        loop {
            self.check_budget()?;
            let began = Instant::now();
            let limit = Some(deadline).filter(|_| terms.has_stand_in && !model.has_own_timeout());
            let (outcome, sending) = self.attempt(model, terms.may_call_tools, limit)?;
            let Outcome::Failure(error) = &outcome else { return Ok(outcome) };
            self.audience.show(Event::Discard);
            attempts_left -= 1;
            // Time in which an answer was arriving was not lost to the fault.
            deadline += sending;
            // No wait follows a broken stream, so without a stand-in a retry is all there is.
            let in_haste = terms.has_stand_in || terms.may_wait && error.is_outage();
            let likely_end = |wait: Duration| Instant::now() + wait + began.elapsed().saturating_sub(sending);
            let wait =
                retry_in(error, &mut backoff).filter(|wait| !in_haste || likely_end(*wait) <= deadline);
            let Some(wait) = wait.filter(|_| attempts_left > 0) else {
                tracing::warn!("the call to {} failed: {error}", model.name());
                return Ok(outcome);
            };
            tracing::warn!("the model call failed, and is tried again in {wait:.1?}: {error}");
            self.watched(async { sleep(wait).await })?;
        }
    }

    /// With the time for which the server was sending. `limit` ends only a call that has had nothing.
    fn attempt(
        &mut self,
        model: &Model,
        may_call_tools: bool,
        limit: Option<Instant>,
    ) -> Result<(Outcome, Duration), Break> {
        let messages = self.workshop.prefill.before(&self.agent.history);
        let (system, tools) = (&self.agent.system, &self.agent.offer.specs);
        let request = Request { system, tools, messages: &messages, may_call_tools };
        let (mut meter, first_sign, mut sending) = (Meter::default(), OnceLock::new(), Duration::ZERO);
        let mut report = |progress: Progress| {
            self.control.touch();
            meter.note(progress);
            if !matches!(progress, Progress::Wasted(_)) {
                sending = first_sign.get_or_init(Instant::now).elapsed();
            }
            if let Progress::Text(piece) = progress {
                self.audience.show(Event::Text(piece));
            }
        };
        self.audience.show(Event::Discard);
        let outcome = self.watched(async {
            // Boxed, or each turn's stack would hold several copies of it.
            let mut call = Box::pin(model.complete_in(Some(&self.turn.session.id), &request, &mut report));
            let result = match limit {
                None => call.await,
                Some(limit) => match timeout_at(limit, &mut call).await {
                    Ok(result) => result,
                    Err(_) if first_sign.get().is_some() => call.await,
                    Err(_) => return Outcome::Silence,
                },
            };
            result.map_or_else(Outcome::Failure, Outcome::Answer)
        });
        match &outcome {
            Ok(Outcome::Failure(error)) => meter.fail(error),
            Err(Break::Exit(_)) => meter.abandon(),
            Ok(Outcome::Answer(_) | Outcome::Silence) | Err(_) => {}
        }
        self.spent.extend(self.workshop.bill_waste(model, Purpose::Turn, meter, || self.agent.size()));
        Ok((outcome?, sending))
    }
}

fn retry_in(error: &ModelError, backoff: &mut Backoff) -> Option<Duration> {
    match error {
        ModelError::RateLimited { retry_after: Some(wait), .. } => {
            Some(*wait).filter(|wait| *wait <= LONGEST_RETRY_AFTER)
        }
        ModelError::RateLimited { retry_after: None, .. }
        | ModelError::Unavailable(_)
        | ModelError::CutStream(_) => Some(backoff.wait()),
        ModelError::Unauthorized(_)
        | ModelError::OutOfCredit(_)
        | ModelError::ContextOverflow(_)
        | ModelError::Rejected(_) => None,
    }
}
