//! The tool calls of one step. Each is journalled as started before it runs, so none runs twice.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::turn::Break;
use super::{Event, TurnRun, history, loop_guard};
use crate::domain::{Backoff, Message, Reply, Role, ToolCall, ToolContext};
use crate::store::{CallState, StoreError};
use crate::tools::{Cleared, Verdict};

const MOST_AT_ONCE: usize = 8;

type Calls = Vec<(ToolCall, CallState)>;

impl TurnRun<'_> {
    /// Repairs names, drops duplicates and stores the step.
    pub(super) fn propose_calls(&mut self, mut reply: Reply) -> Result<Calls, Break> {
        let mut seen = HashSet::new();
        reply.calls.retain_mut(|call| {
            call.name = self.workshop.tools.repair_name(&call.name, &self.agent.offer);
            let meaning = serde_json::from_str::<Value>(&call.arguments)
                .unwrap_or_else(|_| call.arguments.as_str().into());
            seen.insert((call.name.clone(), meaning))
        });
        self.workshop.store.record_step(self.turn, &reply, self.spent)?;
        self.spent.clear();
        self.audience.show(Event::Calls(&reply));
        let calls = reply.calls.iter().map(|call| (call.clone(), CallState::Proposed)).collect();
        self.agent.remember(Message::Assistant(reply));
        Ok(calls)
    }

    /// Brings each call to a result, and adds the results to the history.
    pub(super) fn settle_calls(&mut self, mut calls: Calls) -> Result<(), Break> {
        let (control, limit) = (self.control.clone(), self.workshop.idle_limit);
        let _watchdog = AbortOnDropHandle::new(tokio::spawn(async move { control.watch(limit).await }));
        while calls.iter().any(|(_, state)| matches!(state, CallState::Proposed | CallState::Answered(..))) {
            self.go_on(false)?;
            let context = self.tool_context();
            let batch = self.next_batch(&mut calls, &context)?;
            for (position, text) in self.run_batch(batch, &context)? {
                self.audience.show(Event::Result(&calls[position].0, &text));
                calls[position].1 = CallState::Done(text);
            }
            self.go_on(true)?;
        }

        let (calls, mut texts): (Vec<ToolCall>, Vec<String>) = (calls.into_iter())
            .map(|(call, state)| {
                (call, if let CallState::Done(text) = state { text } else { history::interrupted() })
            })
            .unzip();
        self.workshop.tools.fit(&mut texts, &self.agent.offer, &self.turn.envelope);
        let results: Vec<Message> = (calls.iter().zip(texts))
            .map(|(call, text)| {
                history::result(call, loop_guard::with_warning(&self.agent.history, call, text))
            })
            .collect();
        self.workshop.store.record_results(self.turn, &results)?;
        self.agent.history.extend(results);
        Ok(())
    }

    fn tool_context(&self) -> ToolContext {
        let (mut envelope, control) = (self.turn.envelope.clone(), self.control.clone());
        envelope.speaker.role = envelope.speaker.role.min(self.audience.role().unwrap_or(Role::Guest));
        ToolContext {
            envelope,
            session: self.turn.session.id.clone(),
            turn: self.turn.id,
            cancel: control.cancel.clone(),
            pulse: Arc::new(move || control.touch()),
        }
    }

    /// The next calls that can run side by side. A question waits for all that came before it.
    fn next_batch(&self, calls: &mut Calls, context: &ToolContext) -> Result<Vec<(usize, Cleared)>, Break> {
        let (store, turn) = (&self.workshop.store, &*self.turn);
        let mut batch: Vec<(usize, Cleared)> = Vec::new();
        for (position, (call, state)) in calls.iter_mut().enumerate() {
            let heard = match &*state {
                CallState::Proposed => None,
                CallState::Answered(need, answer) => Some((need, answer)),
                CallState::Started | CallState::Done(_) => continue,
            };
            match self.workshop.tools.check(call, &self.agent.offer, context, self.audience.asking(), heard) {
                Verdict::Run(next)
                    if batch.len() < MOST_AT_ONCE
                        && batch.iter().all(|(_, other)| !other.footprint.overlaps(&next.footprint)) =>
                {
                    batch.push((position, next));
                }
                Verdict::Settled(text) if batch.is_empty() => {
                    self.audience.show(Event::Result(call, &text));
                    *state = CallState::Done(text);
                    store.record_call(turn, position, state)?;
                }
                Verdict::Ask(question) if batch.is_empty() => {
                    store.suspend_turn(turn, position, &question)?;
                    return Err(Break::Suspended);
                }
                Verdict::Run(_) | Verdict::Settled(_) | Verdict::Ask(_) => break,
            }
        }
        Ok(batch)
    }

    /// Calls for which no spare thread is free run in this one.
    fn run_batch(
        &self,
        batch: Vec<(usize, Cleared)>,
        context: &ToolContext,
    ) -> Result<Vec<(usize, String)>, StoreError> {
        let (workshop, turn, runtime) = (self.workshop, &*self.turn, Handle::current());
        let parent = self.as_parent();
        let run = |(position, cleared): (usize, Cleared)| {
            let _runtime = runtime.enter();
            workshop.store.record_call(turn, position, &CallState::Started)?;
            (context.pulse)();
            let delegate =
                |arguments: Value, context: &ToolContext| parent.delegate(position, arguments, context);
            let text = workshop.tools.run(cleared, context, &delegate);
            // The result cannot be had again, so it waits for a full disk to clear.
            let mut backoff = Backoff::default();
            loop {
                match workshop.store.record_call(turn, position, &CallState::Done(text.clone())) {
                    Err(error @ (StoreError::DiskFull | StoreError::Locked))
                        if !context.cancel.is_cancelled() =>
                    {
                        tracing::error!("{error}");
                        runtime
                            .block_on(context.cancel.run_until_cancelled(tokio::time::sleep(backoff.wait())));
                    }
                    outcome => return outcome.map(|()| (position, text)),
                }
            }
        };
        std::thread::scope(|scope| {
            let (mut here, mut elsewhere) = (Vec::new(), Vec::new());
            for call in batch {
                match workshop.spare_threads.try_acquire().ok().filter(|_| !here.is_empty()) {
                    Some(permit) => elsewhere.push(scope.spawn(move || (run(call), permit).0)),
                    None => here.push(call),
                }
            }
            let here: Vec<_> = here.into_iter().filter(|_| !context.cancel.is_cancelled()).map(run).collect();
            let elsewhere = elsewhere
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            here.into_iter().chain(elsewhere).collect()
        })
    }
}
