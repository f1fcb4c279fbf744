//! From a model call to its line in the record of spending. Every call goes through a [`Meter`].

use std::time::Duration;

use crate::agent::turn::Break;
use crate::agent::{TurnExit, TurnRun, Workshop, size};
use crate::domain::{SessionId, Usage};
use crate::model::{Completion, Model, ModelError, Progress, Request};
use crate::store::{Purpose, Spend};

/// What the calls to one model have used up, whether they answered, failed or were dropped.
#[derive(Default)]
pub(in crate::agent) struct Meter {
    /// As the server reported it, which may be all zeros, and the rough size of what it wrote.
    used: Vec<(Usage, usize)>,
    /// The bytes of text so far, while a call is under way.
    under_way: Option<usize>,
}

impl Meter {
    /// Can be dropped at any point.
    pub(in crate::agent) async fn call(
        &mut self,
        model: &Model,
        session: Option<&SessionId>,
        request: &Request<'_>,
        mut watch: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Completion, ModelError> {
        let (written, mut has_begun) = (self.under_way.insert(0), false);
        let mut note = |progress: Progress| {
            match progress {
                Progress::Text(piece) => *written += piece.len(),
                Progress::Wasted(usage) => self.used.push((usage, size::tokens(std::mem::take(written)))),
                Progress::Working | Progress::KeptOpen => {}
            }
            has_begun = !matches!(progress, Progress::Wasted(_));
            watch(progress);
        };
        // Boxed, since it is large and a turn's stack is kept small.
        let outcome = Box::pin(model.complete_in(session, request, &mut note)).await;
        match &outcome {
            Ok(completion) => self.used.push((completion.usage, size::of_reply(&completion.reply))),
            Err(ModelError::CutStream(_)) if has_begun => self.give_up(),
            Err(_) => {}
        }
        self.under_way = None;
        outcome
    }

    /// [`Self::call`], given up after `patience`.
    pub(in crate::agent) async fn call_within(
        &mut self,
        patience: Duration,
        model: &Model,
        session: Option<&SessionId>,
        request: &Request<'_>,
        watch: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Completion, ModelError> {
        let outcome = tokio::time::timeout(patience, self.call(model, session, request, watch)).await;
        outcome.unwrap_or_else(|_| Err(model.silence(patience)))
    }

    /// Providers charge for an answer that broke off, and for a prompt whose answer nobody waited for.
    fn give_up(&mut self) {
        self.used.extend(self.under_way.take().map(|written| (Usage::default(), size::tokens(written))));
    }
}

impl Workshop {
    /// May block, to look up the price.
    pub(in crate::agent) fn bill(
        &self,
        model: &Model,
        purpose: Purpose,
        mut meter: Meter,
        request_size: impl Fn() -> usize,
    ) -> Vec<Spend> {
        meter.give_up();
        let priced = |(usage, reply_size)| self.priced(model, purpose, usage, &request_size, reply_size);
        meter.used.into_iter().map(priced).collect()
    }

    /// What the server did not report is estimated, so that budgets still bind.
    fn priced(
        &self,
        model: &Model,
        purpose: Purpose,
        mut usage: Usage,
        request_size: impl FnOnce() -> usize,
        reply_size: usize,
    ) -> Spend {
        let estimated = usage.input == 0;
        if estimated {
            let counted = |tokens: usize| u32::try_from(tokens).unwrap_or(u32::MAX);
            usage.input = counted(request_size());
            if usage.output == 0 {
                usage.output = counted(reply_size);
            }
        }
        let usd = model.price().map(|price| price.cost(&usage));
        Spend { model: model.name().to_owned(), purpose, usage, estimated, usd, day: self.today() }
    }
}

impl TurnRun<'_> {
    /// Before each request, be it a retry or a fallback's.
    pub(in crate::agent) fn check_budget(&mut self) -> Result<(), Break> {
        if !self.spent.is_empty() {
            self.workshop.store.record_spend(&self.turn.envelope, &self.turn.session.id, self.spent)?;
            self.spent.clear();
        }
        match self.workshop.stop_for_budget(&self.turn.envelope)? {
            Some(overrun) => Err(Break::Exit(TurnExit::OverBudget(Box::new(overrun)))),
            None => Ok(()),
        }
    }
}
