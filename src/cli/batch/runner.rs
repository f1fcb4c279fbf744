//! Takes prompts through their turns, a few at a time.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::leftovers::Leftovers;
use super::plan::{Key, Plan, Task};
use super::progress::Progress;
use super::results::Results;
use super::trajectory::{GO_ON, Sources};
use crate::agent::Workshop;
use crate::cli::Failure;
use crate::cli::assembly::Lasting;
use crate::domain::{Door, ExitReason, Message, Wishes};
use crate::gateway::Gateway;
use crate::gateway::visits::{Visit, Visitor};
use crate::store::Trace;

/// Prompts in a row that the provider fails, before it counts as down.
const MOST_SETBACKS: u32 = 5;
const REDRAW: Duration = Duration::from_secs(1);

pub(super) struct Runner<'a> {
    pub(super) gateway: &'a Arc<Gateway>,
    pub(super) workshop: &'a Workshop,
    pub(super) lasting: &'a Lasting,
    pub(super) wishes: Wishes,
    pub(super) leftovers: &'a Leftovers,
    pub(super) results: &'a RefCell<Results>,
}

enum Outcome {
    /// It has its result, perhaps with an error.
    Saved(Option<String>),
    /// The provider failed it; `again` if also in the run before.
    Setback { cause: String, again: bool },
    /// No other prompt would fare better.
    Halted(String),
}

#[derive(PartialEq)]
enum Stage {
    /// The model has had its say.
    Over,
    ProviderFailed,
    Cut,
}

impl Runner<'_> {
    /// Returns why it stopped early, if it did. What runs by then is left to end.
    pub(super) async fn run_all(
        &self,
        plan: &mut Plan,
        workers: usize,
        progress: &mut Progress<'_>,
    ) -> Option<String> {
        let (mut running, mut stop, mut setbacks) = (FuturesUnordered::new(), None, 0);
        loop {
            while stop.is_none() && running.len() < workers {
                match plan.next_task() {
                    Ok(Some(task)) => running.push(async move { (task.line, self.run(task).await) }),
                    Ok(None) => break,
                    Err(error) => stop = Some(format!("cannot read the waiting prompts: {error}")),
                }
            }
            progress.draw();
            let Ok(ended) = tokio::time::timeout(REDRAW, running.next()).await else { continue };
            let Some((line, outcome)) = ended else { return stop };
            match outcome.unwrap_or_else(|failure| Outcome::Halted(failure.to_string())) {
                Outcome::Saved(error) => {
                    setbacks = 0;
                    progress.ended(line, error.map(|error| format!("failed: {error}")).as_deref());
                }
                Outcome::Setback { cause, again } => {
                    progress.ended(line, Some(&format!("not finished: {cause}")));
                    // Or a few prompts that the provider always refuses would stop every run at its start.
                    setbacks += u32::from(!again);
                    if setbacks >= MOST_SETBACKS {
                        stop.get_or_insert(format!(
                            "the provider failed {MOST_SETBACKS} prompts in a row: {cause}"
                        ));
                    }
                }
                Outcome::Halted(cause) => {
                    progress.ended(line, Some(&format!("not finished: {cause}")));
                    stop.get_or_insert(cause);
                }
            }
        }
    }

    async fn run(&self, task: Task) -> Result<Outcome, Failure> {
        let (key, mut visitor) = (task.key, Visitor::new(Door::Batch, self.wishes.asking));
        visitor.envelope.scope = self.leftovers.scope(key);
        visitor.lane = Visitor::lane_named(Door::Batch, visitor.envelope.scope.as_str());
        let visitor = Visitor { wishes: self.wishes.clone(), commands: false, ..visitor };
        // This also closes the turn that a killed run left open.
        let visit = self.gateway.visit(visitor).await?;
        let earlier = self.trace(&visit).await?;
        let again = earlier.as_ref().is_some_and(|trace| stage(trace) == Stage::ProviderFailed);
        let trace = match earlier {
            Some(trace) if stage(&trace) == Stage::Over => trace,
            earlier => self.turn(&visit, &task, earlier).await?,
        };
        let envelope = visit.envelope().clone();
        visit.end();
        self.lasting.dismiss(envelope.scope.as_str()).await;

        let cause = || trace.error.clone().unwrap_or_else(|| "its turn was stopped".to_owned());
        match stage(&trace) {
            Stage::Over => {}
            Stage::ProviderFailed => return Ok(Outcome::Setback { cause: cause(), again }),
            Stage::Cut => return Ok(Outcome::Halted(cause())),
        }
        let files = self.with_leftovers(key, Leftovers::keep_files).await?;
        let tools = self.workshop.tools.clone();
        let offer = self.workshop.store.call(move |_| tools.offer(&envelope)).await?;
        let sources = Sources {
            gateway: self.gateway,
            format: self.results.borrow().run.format,
            instructions: self.wishes.instructions.as_deref(),
            tools: &offer.specs,
        };
        let record = sources.record(task, trace, files);
        self.results.borrow_mut().add(&record)?;
        // The sweep at the end tries again, and reports a failure.
        self.with_leftovers(key, Leftovers::erase).await.ok();
        Ok(Outcome::Saved(record.error))
    }

    /// A prompt that has called a tool goes on in its conversation, and any other starts over.
    async fn turn(&self, visit: &Visit, task: &Task, earlier: Option<Trace>) -> Result<Trace, Failure> {
        let has_calls =
            |message: &Message| matches!(message, Message::Assistant(reply) if !reply.calls.is_empty());
        let (store, scope, lane) =
            (&self.workshop.store, visit.envelope().scope.clone(), visit.lane().clone());
        let words = match earlier {
            Some(Trace { session, messages, .. }) if messages.iter().any(has_calls) => {
                // Marks it as in use, so that no automatic reset ends it.
                store.call(move |store| store.resume_session(&session, &lane)).await?;
                GO_ON
            }
            Some(_) => {
                store.call(move |store| store.leave_session(&scope, &lane)).await?;
                &task.entry.prompt
            }
            None => {
                self.with_leftovers(task.key, Leftovers::drop_kept_files).await?;
                &task.entry.prompt
            }
        };
        let ended = visit.answer(words, |_| {}).await?;
        let trace = self.trace(visit).await?.filter(|trace| trace.exit == Some(ended.reason));
        trace.ok_or_else(|| {
            Failure::Other(ended.failure().unwrap_or("its conversation was deleted".to_owned()))
        })
    }

    async fn trace(&self, visit: &Visit) -> Result<Option<Trace>, Failure> {
        let (scope, lane) = (visit.envelope().scope.clone(), visit.lane().clone());
        Ok(self.workshop.store.call(move |store| store.trace(&scope, &lane)).await?)
    }

    async fn with_leftovers<T: Send + 'static>(
        &self,
        key: Key,
        act: fn(&Leftovers, Key) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let leftovers = self.leftovers.clone();
        self.workshop.store.call(move |_| Ok(act(&leftovers, key))).await?
    }
}

fn stage(trace: &Trace) -> Stage {
    use ExitReason::*;
    match trace.exit {
        Some(
            Answered | NothingToSay | OutOfSteps | LoopGuard | EmptyReplies | WindowTooSmall | InternalError,
        ) => Stage::Over,
        Some(ProviderFailed | CutStream | IdleTimeout) => Stage::ProviderFailed,
        Some(OverBudget | StoppedBetweenCalls | StoppedDuringCall | AccessChanged | Parked | Abandoned)
        | None => Stage::Cut,
    }
}
