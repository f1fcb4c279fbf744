//! Sub-agents. Each is an ordinary turn in a session of its own, run inside its parent's tool call.
//!
//! They take no turn slot, only spare threads, and the parent's own thread works too. So no bound can
//! leave a parent waiting for a child that cannot start.

mod child;
mod report;
mod tool;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use tool::DelegateTask;

use super::{Audience, Blueprint, Control, TurnRun, Workshop};
use crate::config::Config;
use crate::domain::{ToolCall, ToolContext, ToolError};
use crate::model::{Model, Models, Selection};
use crate::store::{CallState, Delegated, StoreError, Turn};
use tool::Task;

const DEEPEST: u64 = 8;
const LONGEST_PULSE: Duration = Duration::from_secs(10);

/// `delegation.*`.
pub(super) struct Settings {
    model: Option<Arc<Model>>,
    /// For when they use their parent's model.
    effort: Selection,
    steps: u32,
    at_once: usize,
    depth: u32,
    timeout: Option<Duration>,
    /// In characters.
    longest_summary: usize,
    waives_approvals: bool,
}

impl Settings {
    pub(super) fn from_config(config: &Config, models: &Models) -> Self {
        let node = config.node("delegation");
        // Hermes raises a 0 to 1, and has no ceilings.
        let count = |key: &str, usual: u64, most: u64| {
            let wanted = node.get::<u64>(key).unwrap_or(usual);
            if wanted > most {
                node.warn(key, format!("must be at most {most}, which is used instead"));
            }
            wanted.clamp(1, most)
        };
        let depth = count("max_spawn_depth", 1, DEEPEST) as u32;
        // It says what stays when a call narrows the toolsets, which no call can.
        node.get::<bool>("inherit_mcp_toolsets");
        let timeout = node.get::<Duration>("child_timeout_seconds").filter(|limit| !limit.is_zero());
        Self {
            model: models.of_section(config, "delegation"),
            effort: Selection { effort: node.choice("reasoning_effort"), ..Selection::default() },
            steps: count("max_iterations", 50, 100_000) as u32,
            at_once: count("max_concurrent_children", 3, tool::MOST_TASKS as u64) as usize,
            depth: if node.get("orchestrator_enabled") == Some(false) { 1 } else { depth },
            timeout,
            longest_summary: match node.get::<u64>("max_summary_chars").unwrap_or(24_000) {
                0 => usize::MAX,
                most => most as usize,
            },
            waives_approvals: node.get("subagent_auto_approve").unwrap_or(false),
        }
    }
}

/// Where a sub-agent stands.
#[derive(Clone)]
pub(super) struct Rank {
    depth: u32,
    /// Shared by all who work for one call of the conversation's own agent.
    steps_left: Arc<AtomicU32>,
}

impl Rank {
    pub(super) fn take_step(&self) -> bool {
        self.steps_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

/// A turn, as its tool calls may share it between threads.
#[derive(Clone, Copy)]
pub(super) struct Parent<'a> {
    workshop: &'a Workshop,
    blueprint: &'a Blueprint,
    turn: &'a Turn,
    control: &'a Arc<Control>,
    audience: &'a dyn Audience,
}

/// One call of the tool.
struct Delegation<'a> {
    parent: Parent<'a>,
    context: &'a ToolContext,
    position: usize,
    model: Arc<Model>,
    rank: Rank,
}

impl TurnRun<'_> {
    pub(super) fn as_parent(&self) -> Parent<'_> {
        let Self { workshop, blueprint, turn, control, audience, .. } = self;
        Parent { workshop, blueprint, turn, control, audience: *audience }
    }

    /// The open step's calls. One that was delegating when the process died keeps what had been finished.
    pub(super) fn recovered_calls(&self) -> Result<Vec<(ToolCall, CallState)>, StoreError> {
        let store = &self.workshop.store;
        let mut calls = store.open_calls(self.turn)?;
        for (position, (_, state)) in calls.iter_mut().enumerate() {
            if *state == CallState::Started {
                let ends = store.recover_delegated(self.turn, position)?;
                if !ends.is_empty() {
                    *state = CallState::Done(self.as_parent().report(ends, Some(report::AFTER_CRASH)));
                }
            }
        }
        Ok(calls)
    }
}

impl Parent<'_> {
    /// Does the work of the `delegate_task` call at `position`.
    pub(super) fn delegate(
        self,
        position: usize,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let (tasks, settings) = (tool::tasks(arguments)?, &self.workshop.delegation);
        let rank = match &self.blueprint.rank {
            Some(above) => Rank { depth: above.depth + 1, ..above.clone() },
            None => Rank { depth: 1, steps_left: Arc::new(settings.steps.into()) },
        };
        // Each child has a watchdog of its own, so one that hangs ends alone.
        let (pulse, pace) = (context.pulse.clone(), LONGEST_PULSE.min(self.workshop.idle_limit / 4));
        let _alive = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(pace).await;
                pulse();
            }
        }));
        let delegation = Delegation { parent: self, context, position, model: self.childs_model()?, rank };
        Ok(self.report(delegation.run_all(&tasks), None))
    }

    fn childs_model(&self) -> Result<Arc<Model>, ToolError> {
        let (workshop, settings) = (self.workshop, &self.workshop.delegation);
        match &settings.model {
            Some(model) => Ok(model.clone()),
            None if settings.effort.effort.is_none() || self.blueprint.rank.is_some() => {
                Ok(self.blueprint.model.clone())
            }
            None => {
                let own =
                    workshop.selection(&self.turn.envelope, &workshop.preferences(&self.turn.session.id)?);
                let model = workshop.models.select(&settings.effort.over(&own));
                model.map_err(|missing| ToolError::Failed(missing.to_string()))
            }
        }
    }
}

impl Delegation<'_> {
    fn run_all(&self, tasks: &[Task]) -> Vec<Delegated> {
        let (workshop, runtime, span) = (self.parent.workshop, Handle::current(), tracing::Span::current());
        let waiting = Mutex::new(tasks.iter().enumerate());
        let next = || waiting.lock().next();
        let work = || {
            let _entered = (runtime.enter(), span.enter());
            std::iter::from_fn(&next).map(|(index, task)| self.run(index, task)).collect::<Vec<_>>()
        };
        let mut ends = std::thread::scope(|scope| {
            let work = &work;
            let others: Vec<_> = (1..tasks.len().min(workshop.delegation.at_once))
                .map_while(|_| workshop.spare_threads.try_acquire().ok())
                .map(|permit| scope.spawn(move || (work(), permit).0))
                .collect();
            let mut ends = work();
            for thread in others {
                ends.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            }
            ends
        });
        ends.sort_by_key(|end| end.index);
        ends
    }
}
