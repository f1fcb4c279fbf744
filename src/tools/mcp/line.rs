//! The line to one server: whichever connection is current, shared by every call.

use serde_json::Value;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Surroundings;
use super::connection::{CallError, Connection, MOST_CALLS};
use super::http::Problem;
use super::settings::Settings;
use crate::domain::ToolError;

pub(super) const UNKNOWN_OUTCOME: &str =
    "The outcome is unknown: check what happened before you call it again";

pub(super) struct Line {
    pub(super) settings: Settings,
    pub(super) surroundings: Surroundings,
    pub(super) state: watch::Sender<State>,
    /// Cuts short the wait before the next attempt to connect.
    pub(super) wanted: Notify,
    pub(super) stop: CancellationToken,
    slots: Semaphore,
}

pub(super) struct State {
    /// The connection, or why there is none.
    pub(super) link: Result<Connection, String>,
    /// Attempts to connect that failed.
    pub(super) failures: u64,
}

impl State {
    fn live(&self) -> Option<&Connection> {
        self.link.as_ref().ok().filter(|connection| connection.is_live())
    }
}

impl Line {
    pub(super) fn new(settings: Settings, surroundings: Surroundings) -> Self {
        let unstarted = || format!("this command starts no server; try `petasos mcp test {}`", settings.name);
        let trouble = settings.obstacle.clone().unwrap_or_else(unstarted);
        Self {
            settings,
            surroundings,
            state: watch::Sender::new(State { link: Err(trouble), failures: 0 }),
            wanted: Notify::new(),
            stop: CancellationToken::new(),
            slots: Semaphore::new(MOST_CALLS),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.slots.available_permits() == MOST_CALLS
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.state.borrow().link.as_ref().err().cloned()
    }

    /// The current connection. If there is none, the outcome of an attempt that is made at once.
    pub(super) async fn connection(&self) -> Result<Connection, String> {
        if let Some(obstacle) = &self.settings.obstacle {
            return Err(obstacle.clone());
        }
        let mut states = self.state.subscribe();
        let before = states.borrow().failures;
        if states.borrow().live().is_none() {
            self.wanted.notify_one();
        }
        let settled = states.wait_for(|state| state.live().is_some() || state.failures > before);
        match self.stop.run_until_cancelled(settled).await {
            Some(Ok(state)) => state.link.clone(),
            _ => Err("it was stopped".to_owned()),
        }
    }

    pub(super) async fn call(
        &self,
        method: &str,
        params: Value,
        cancel: &CancellationToken,
    ) -> Result<Value, ToolError> {
        let (name, limit) = (&self.settings.name, self.settings.timeout);
        let mut outcome = self.attempt(method, params.clone(), cancel).await?;
        // The one repeat: the server turned the request away unread.
        if let Err(CallError::Transport(Problem::SessionGone)) = outcome {
            outcome = self.attempt(method, params, cancel).await?;
        }
        outcome.map_err(|error| match error {
            CallError::Cancelled => ToolError::Interrupted,
            CallError::Answered { code, message } => {
                ToolError::Failed(format!("{message} (MCP error {code})"))
            }
            CallError::TimedOut => ToolError::Failed(format!(
                "timed out: the MCP server {name} gave no answer in {} s. {UNKNOWN_OUTCOME}",
                limit.as_secs_f64()
            )),
            CallError::Transport(Problem::Other(problem)) => {
                ToolError::Failed(format!("the MCP server {name} failed: {problem}. {UNKNOWN_OUTCOME}"))
            }
            CallError::Transport(problem) => self.unavailable(&problem.to_string()),
        })
    }

    /// The outer error means that nothing was sent.
    async fn attempt(
        &self,
        method: &str,
        params: Value,
        cancel: &CancellationToken,
    ) -> Result<Result<Value, CallError>, ToolError> {
        let ready = async {
            let slot = timeout(self.settings.timeout, self.slots.acquire()).await;
            let slot = slot.map_err(|_| format!("it is busy with {MOST_CALLS} other calls"))?;
            Ok::<_, String>((slot, self.connection().await?))
        };
        let ready = cancel.run_until_cancelled(ready).await.ok_or(ToolError::Interrupted)?;
        let (_slot, connection) = ready.map_err(|trouble| self.unavailable(&trouble))?;
        let outcome =
            connection.request(method, params, Instant::now() + self.settings.timeout, cancel).await;
        match &outcome {
            Err(CallError::Transport(Problem::SessionGone)) => connection.lost.cancel(),
            Err(CallError::Transport(_) | CallError::TimedOut) => connection.doubt.notify_one(),
            Ok(_) | Err(CallError::Answered { .. } | CallError::Cancelled) => {}
        }
        Ok(outcome)
    }

    fn unavailable(&self, trouble: &str) -> ToolError {
        let name = &self.settings.name;
        ToolError::Failed(format!("nothing was run, since the MCP server {name} is not available: {trouble}"))
    }
}
