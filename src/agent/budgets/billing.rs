//! From a model call to its line in the record of spending.

use crate::agent::size::{self, Measured};
use crate::agent::turn::Break;
use crate::agent::{TurnExit, TurnRun, Workshop};
use crate::domain::Usage;
use crate::model::{Completion, Model, ModelError, Progress};
use crate::store::{Purpose, Spend};

/// What one call used up without giving an answer.
#[derive(Default)]
pub(in crate::agent) struct Meter {
    /// All zeros where the server reported none.
    wasted: Vec<Usage>,
    /// An answer has begun that is not yet counted.
    is_open: bool,
}

impl Meter {
    pub(in crate::agent) fn note(&mut self, progress: Progress) {
        self.is_open = !matches!(progress, Progress::Wasted(_));
        if let Progress::Wasted(usage) = progress {
            self.wasted.push(usage);
        }
    }

    /// Providers charge for an answer that broke off, whether or not its usage arrived.
    pub(in crate::agent) fn fail(&mut self, error: &ModelError) {
        if self.is_open && matches!(error, ModelError::CutStream(_)) {
            self.abandon();
        }
    }

    /// They also charge for a prompt whose answer nobody waited for.
    pub(in crate::agent) fn abandon(&mut self) {
        self.wasted.push(Usage::default());
    }
}

impl Workshop {
    pub(in crate::agent) fn bill(
        &self,
        model: &Model,
        purpose: Purpose,
        completion: &Completion,
        request_size: impl FnOnce() -> usize,
    ) -> Spend {
        self.priced(model, purpose, completion.usage, request_size, || size::of_reply(&completion.reply))
    }

    pub(in crate::agent) fn bill_waste(
        &self,
        model: &Model,
        purpose: Purpose,
        meter: Meter,
        request_size: impl Fn() -> usize,
    ) -> Vec<Spend> {
        meter
            .wasted
            .into_iter()
            .map(|usage| self.priced(model, purpose, usage, &request_size, || 0))
            .collect()
    }

    /// What the server did not report is estimated, so that budgets still bind.
    fn priced(
        &self,
        model: &Model,
        purpose: Purpose,
        mut usage: Usage,
        request_size: impl FnOnce() -> usize,
        reply_size: impl FnOnce() -> usize,
    ) -> Spend {
        let estimated = usage.input == 0;
        if estimated {
            let counted = |tokens: usize| u32::try_from(tokens).unwrap_or(u32::MAX);
            usage.input = counted(request_size());
            if usage.output == 0 {
                usage.output = counted(reply_size());
            }
        }
        let usd = model.price().map(|price| price.cost(&usage));
        Spend { model: model.name().to_owned(), purpose, usage, estimated, usd, day: self.today() }
    }
}

impl TurnRun<'_> {
    pub(in crate::agent) fn call_within_budget(&mut self, may_call_tools: bool) -> Result<Completion, Break> {
        let completion = self.call_model(may_call_tools)?;
        if completion.usage.input > 0 {
            let real = completion.usage.input as usize;
            self.agent.measured = Some(Measured { rough: self.agent.rough_size(), real });
        }
        Ok(completion)
    }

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
