//! One sub-agent, from its brief to its end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::Utc;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::tool::{TOOLSET, Task};
use super::{Delegation, Parent, report};
use crate::agent::{Agent, Audience, Control, Event, Halt, ModelNews, TurnExit, TurnRun};
use crate::domain::{Asking, ExitReason, Message, Reply, Role, ToolCall, ToolError};
use crate::model::Model;
use crate::store::{Assignment, Delegated, Ending, Spend, StoreError, Turn};
use crate::tools::hooks::Occasion;

/// They reach people, outlast the task, or are a way to run more than its steps allow.
const WITHHELD: [&str; 5] = ["clarify", "memory", "messaging", "cronjob", "code_execution"];
/// What entrances are told is running.
const SHOWN_AS: &str = "subagent";

/// The parent's audience, as a child has it: shown the calls, and never asked or spoken to.
struct Overheard<'a> {
    audience: &'a dyn Audience,
    asking: Asking,
    /// Keeps its calls' ids apart from everyone else's.
    mark: String,
}

impl Delegation<'_> {
    pub(super) fn run(&self, index: usize, task: &Task) -> Delegated {
        let Parent { workshop, turn, audience, control, .. } = self.parent;
        let never_begun = |reason: ExitReason, why: String| Delegated {
            index,
            session: None,
            reason,
            summary: None,
            error: Some(why),
        };
        match control.halted() {
            Some(Halt::Shutdown) => return never_begun(ExitReason::Abandoned, report::NOT_BEGUN.to_owned()),
            Some(_) => return never_begun(ExitReason::StoppedBetweenCalls, report::NOT_BEGUN.to_owned()),
            None if self.rank.steps_left.load(Relaxed) == 0 => {
                return never_begun(
                    ExitReason::OutOfSteps,
                    format!("{}: {}", report::NOT_BEGUN, self.no_steps()),
                );
            }
            None => {}
        }
        let is_waived = audience.asking() == Asking::Waived
            || workshop.delegation.waives_approvals && self.context.envelope.speaker.role == Role::Owner;
        let overheard = Overheard {
            audience,
            asking: if is_waived { Asking::Waived } else { Asking::Impossible },
            mark: format!("{}{}-{:08x}-", ToolCall::DELEGATED, turn.id.0, rand::random::<u32>()),
        };
        let arguments = json!({"goal": task.goal}).to_string();
        let whole = ToolCall { id: String::new(), name: SHOWN_AS.to_owned(), arguments };
        overheard.show(Event::Calls(&Reply { calls: vec![whole.clone()], ..Reply::default() }));
        let end = self.journalled(index, task, &overheard).unwrap_or_else(|error| {
            tracing::error!("a sub-agent failed: {error}");
            never_begun(ExitReason::InternalError, error.to_string())
        });
        let failure = end.error.as_ref().map(ToolError::result_for);
        let shown = failure.as_deref().or(end.summary.as_deref()).unwrap_or_default();
        overheard.show(Event::Result(&whole, &workshop.secrets.mask(shown)));
        end
    }

    fn journalled(&self, index: usize, task: &Task, audience: &Overheard) -> Result<Delegated, StoreError> {
        let Parent { workshop, turn: parent, .. } = self.parent;
        let (envelope, goal) = (&self.context.envelope, &*workshop.secrets.mask(&task.goal));
        let (brief, position) = (&self.brief(task), self.position);
        let mut turn =
            workshop.store.begin_delegated(&Assignment { parent, envelope, position, index, goal, brief })?;
        let _span = tracing::error_span!("subagent", session = %turn.session.id, turn = turn.id.0).entered();

        let hooks = &workshop.tools.hooks;
        let occasion = Occasion { envelope: Some(envelope), session: Some(&parent.session.id), cancel: None };
        let about = json!({
            "parent_session_id": parent.session.id,
            "parent_turn_id": parent.id,
            "child_session_id": turn.session.id,
            "child_role": if self.may_delegate(task) { "orchestrator" } else { "leaf" },
            "child_goal": goal,
        });
        hooks.tell("subagent_start", occasion, || about.clone());

        let (control, mut spent) = (Arc::new(Control::beneath(self.parent.control)), Vec::new());
        // Its background commands end with this.
        let _over = control.cancel.clone().drop_guard();
        let timer = workshop.delegation.timeout.map(|limit| {
            let control = control.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(limit).await;
                control.halt(Halt::Idle);
            }))
        });
        let began = std::time::Instant::now();
        let exit =
            catch_unwind(AssertUnwindSafe(|| self.steps(task, &mut turn, &control, audience, &mut spent)))
                .unwrap_or(Ok(Some(TurnExit::Panicked)))?;
        drop(timer);

        let overrun = workshop.delegation.timeout.filter(|limit| began.elapsed() >= *limit);
        let error = match (&exit, overrun) {
            (None, _) => Some(report::CUT_SHORT.to_owned()),
            (Some(TurnExit::IdleTimeout { .. }), Some(limit)) => {
                Some(format!("it timed out after {} s (delegation.child_timeout_seconds)", limit.as_secs()))
            }
            (Some(TurnExit::OutOfSteps { .. }), _) => Some(self.no_steps()),
            (Some(TurnExit::Stopped { .. }), _) => Some("the user stopped it".to_owned()),
            (Some(TurnExit::Answered { hit_output_limit: true, .. }), _) => {
                Some("its summary stops at the model's output limit".to_owned())
            }
            (Some(exit), _) => exit.cause(),
        };
        let error = error.map(|error| workshop.secrets.mask(&error).into_owned());
        let (reason, last_word) = match &exit {
            Some(exit) => (exit.reason(), exit.last_word()),
            None => {
                // The pause has recorded them.
                spent.clear();
                (
                    ExitReason::Abandoned,
                    Reply { text: format!("({}.)", report::CUT_SHORT), ..Reply::default() },
                )
            }
        };
        let ending = Ending {
            reason,
            error: error.as_deref(),
            last_word: &last_word,
            spent: &spent,
            parcels: &[],
            run: None,
        };
        workshop.store.finish_delegated(parent, &turn, &ending)?;
        tracing::info!(%reason, "a sub-agent ended");
        let summary = exit.as_ref().and_then(TurnExit::answer).map(str::to_owned);
        hooks.tell("subagent_stop", occasion, || {
            let mut about = about;
            about["child_status"] = match (&exit, &summary) {
                (None | Some(TurnExit::Stopped { .. }), _) => "interrupted",
                (Some(TurnExit::IdleTimeout { .. }), _) => "timeout",
                (_, Some(_)) => "completed",
                (_, None) => "failed",
            }
            .into();
            about["child_summary"] = json!(summary);
            about["exit_reason"] = json!(reason);
            about["duration_ms"] = (began.elapsed().as_millis() as u64).into();
            about
        });
        if let Some(summary) = summary.as_ref().filter(|_| self.rank.depth == 1) {
            workshop.recall_delegation(parent, goal, summary);
        }
        Ok(Delegated { index, session: Some(turn.session.id), reason, summary, error })
    }

    /// `None` if the process is ending.
    fn steps(
        &self,
        task: &Task,
        turn: &mut Turn,
        control: &Arc<Control>,
        audience: &Overheard,
        spent: &mut Vec<Spend>,
    ) -> Result<Option<TurnExit>, StoreError> {
        let Parent { workshop, blueprint: above, .. } = self.parent;
        let mut withheld = WITHHELD.to_vec();
        if !self.may_delegate(task) {
            withheld.push(TOOLSET);
        }
        let offer = above.offer.without(&withheld);
        let blueprint = &above.beneath(workshop, self.model.clone(), offer, self.rank.clone());
        let agent = &mut Agent::load(workshop, blueprint.clone(), &turn.session, true)?;
        TurnRun { workshop, agent, blueprint, turn, control, audience, spent }.run()
    }

    fn may_delegate(&self, task: &Task) -> bool {
        task.orchestrates() && self.rank.depth < self.parent.workshop.delegation.depth
    }

    fn brief(&self, task: &Task) -> Message {
        let workshop = self.parent.workshop;
        let now = Utc::now().with_timezone(&workshop.zone).format("%a %Y-%m-%d %H:%M");
        let mut text = format!("[{now} {}; from the agent that you work for]\n{}", workshop.zone, task.goal);
        if !task.context.is_empty() {
            text = format!("{text}\n\nContext:\n{}", task.context);
        }
        Message::user(workshop.secrets.mask(&text).into_owned())
    }

    fn no_steps(&self) -> String {
        let steps = self.parent.workshop.delegation.steps;
        format!("the {steps} steps that the sub-agents share are used up (delegation.max_iterations)")
    }
}

impl Overheard<'_> {
    fn marked(&self, call: &ToolCall) -> ToolCall {
        ToolCall { id: format!("{}{}", self.mark, call.id), ..call.clone() }
    }
}

impl Audience for Overheard<'_> {
    fn role(&self) -> Option<Role> {
        self.audience.role()
    }

    fn asking(&self) -> Asking {
        self.asking
    }

    /// It would hold its parent's thread and slot meanwhile. The parent can wait without them.
    fn sits_out_outages(&self) -> bool {
        false
    }

    fn show(&self, event: Event) {
        match event {
            Event::Calls(reply) => {
                let calls = reply.calls.iter().map(|call| self.marked(call)).collect();
                self.audience.show(Event::Calls(&Reply { calls, ..Reply::default() }));
            }
            Event::Result(call, text) => self.audience.show(Event::Result(&self.marked(call), text)),
            Event::Text(_) | Event::Heard(_) | Event::Discard => {}
        }
    }

    fn note_model(&self, model: &Model, news: ModelNews) {
        let news = match news {
            ModelNews::Refused { cause, .. } => ModelNews::Refused { cause, is_told: false },
            news => news,
        };
        self.audience.note_model(model, news);
    }
}
