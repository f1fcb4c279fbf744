//! Asking one model: the retries, what the failed ones cost, and when to stop waiting for it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::budgets::Meter;
use super::turn::Break;
use super::{Event, TurnRun};
use crate::domain::Backoff;
use crate::model::{Completion, Model, ModelError, Progress, Request};
use crate::store::Purpose;

/// With nowhere else to turn, nobody should be left waiting longer than this without a word.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);
/// Models pause to think, so an answer that has begun may be silent this many times as long as one that has not.
const PATIENCE_ONCE_BEGUN: u32 = 4;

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
    /// Nothing came for so long that a stand-in was due. It may only be slow.
    Silence(Duration),
}

/// When a server first and last showed a sign of life.
#[derive(Default)]
struct Signs(Mutex<Option<(Instant, Instant)>>);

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

    /// With the time for which the server was sending. Without a `limit`, only the model's own time-outs apply.
    fn attempt(
        &mut self,
        model: &Model,
        may_call_tools: bool,
        limit: Option<Instant>,
    ) -> Result<(Outcome, Duration), Break> {
        let messages = self.workshop.prefill.before(&self.agent.history);
        let (system, tools) = (&self.agent.system, &self.agent.offer.specs);
        let request = Request { system, tools, messages: &messages, may_call_tools };
        let (mut meter, signs) = (Meter::default(), Signs::default());
        let watch = |progress: Progress| {
            match progress {
                Progress::Wasted(_) => return,
                Progress::KeptOpen => {}
                Progress::Working => self.control.touch(),
                Progress::Text(piece) => {
                    self.control.touch();
                    self.audience.show(Event::Text(piece));
                }
            }
            signs.note();
        };
        self.audience.show(Event::Discard);
        let outcome = self.watched(async {
            tokio::select! {
                biased;
                result = meter.call(model, Some(&self.turn.session.id), &request, watch) => {
                    result.map_or_else(Outcome::Failure, Outcome::Answer)
                }
                Some(length) = signs.silence(limit, self.workshop.persistence.fallback_after) => {
                    Outcome::Silence(length)
                }
            }
        });
        self.spent.extend(self.workshop.bill(model, Purpose::Turn, meter, || self.agent.size()));
        Ok((outcome?, signs.0.lock().map_or(Duration::ZERO, |(first, last)| last - first)))
    }
}

impl Signs {
    fn note(&self) {
        let now = Instant::now();
        self.0.lock().get_or_insert((now, now)).1 = now;
    }

    /// Returns once there has been no sign by `limit`, or none for long after the last, and says how long.
    async fn silence(&self, limit: Option<Instant>, patience: Duration) -> Option<Duration> {
        let (mut due, longest_gap) = (limit?, patience * PATIENCE_ONCE_BEGUN);
        loop {
            sleep_until(due).await;
            let Some((_, last)) = *self.0.lock() else { return Some(patience) };
            due = last + longest_gap;
            if due <= Instant::now() {
                return Some(longest_gap);
            }
        }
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
        | ModelError::ContextOverflow { .. }
        | ModelError::Rejected(_) => None,
    }
}
