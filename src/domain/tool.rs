//! What a tool is. The gate in `tools` decides whether a call reaches it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Envelope, Role, SessionId, ToolCall, TurnId};

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolSpec {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A JSON Schema for an object.
    pub(crate) parameters: Value,
}

pub(crate) trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    fn toolset(&self) -> &str;

    fn least_role(&self) -> Role {
        Role::Owner
    }

    /// A line for the system prompt, for what the description of one tool cannot say.
    fn guidance(&self) -> Option<&str> {
        None
    }

    /// The key or program that it lacks, and how to supply it. It is not offered meanwhile.
    fn missing(&self) -> Option<String> {
        None
    }

    /// What the gate must settle before this call runs.
    fn need(&self, _arguments: &Value, _context: &ToolContext) -> Result<Need, ToolError> {
        Ok(Need::Nothing)
    }

    /// Why its commands ask first, whatever their text says, in words that follow "it".
    fn caution(&self) -> Option<&str> {
        None
    }

    fn footprint(&self, _arguments: &Value, _context: &ToolContext) -> Footprint {
        Footprint::Everything
    }

    /// Runs on a blocking thread, and returns soon after `context.cancel` fires.
    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError>;

    /// What the gate calls. A tool that acts through the turn that called it does its work here.
    fn run_for(
        &self,
        arguments: Value,
        context: &ToolContext,
        _caller: &dyn Caller,
    ) -> Result<String, ToolError> {
        self.run(arguments, context)
    }
}

/// The turn that called a tool, as that tool may use it.
pub(crate) trait Caller: Sync {
    /// Passes a call through the whole gate and runs it, unless it names one of `barred`, even by way
    /// of the bridge. Secrets are masked in the result and in the error.
    fn call(&self, call: &ToolCall, context: &ToolContext, barred: &[&str]) -> Result<String, String>;

    /// Whether `command` could run without a person's leave, and if not, why.
    fn clear(&self, command: &ShellCommand, context: &ToolContext) -> Result<(), String>;

    /// Runs sub-agents, given the arguments of `delegate_task`.
    fn delegate(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError>;
}

/// A toolset whose tools come and go, such as an MCP server's.
pub(crate) trait Toolbox: Send + Sync {
    fn name(&self) -> &str;

    /// The tools last seen, as the same `Arc` until they change. Blocks for a few seconds at most,
    /// while the first connection is being made.
    fn tools(&self) -> Arc<[Arc<dyn Tool>]>;

    /// Why its tools do not work just now. Does not block.
    fn trouble(&self) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Need {
    Nothing,
    /// Leave to run shell text, which the gate judges.
    Command(ShellCommand),
    /// A person's answer, which becomes the call's result.
    Answer {
        question: String,
        choices: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShellCommand {
    pub(crate) text: String,
    pub(crate) folder: PathBuf,
    pub(crate) unconfined: bool,
    /// The running command that would read `text` as its input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reader: Option<String>,
}

/// What a call touches. Calls of one step run side by side unless their footprints overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Footprint {
    Nothing,
    /// An absolute path, and all below it.
    Path(PathBuf),
    /// Any path.
    Everything,
}

impl Footprint {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nothing, _) | (_, Self::Nothing) => false,
            (Self::Path(one), Self::Path(other)) => one.starts_with(other) || other.starts_with(one),
            (Self::Everything, _) | (_, Self::Everything) => true,
        }
    }
}

/// On whose behalf a tool runs.
#[derive(Clone)]
pub(crate) struct ToolContext {
    pub(crate) envelope: Envelope,
    pub(crate) session: SessionId,
    pub(crate) turn: TurnId,
    pub(crate) cancel: CancellationToken,
    /// A long call shows with this that it is alive, or the turn's idle time-out ends it.
    pub(crate) pulse: Arc<dyn Fn() + Send + Sync>,
}

/// Goes to the model as the call's result, so it says what to do next.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("bad arguments: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Failed(String),
    #[error("interrupted, outcome unknown: check what happened before you run it again")]
    Interrupted,
}

impl ToolError {
    /// A history keeps a result as text alone, since that is all that most protocols carry.
    const MARK: &str = "Error: ";

    /// The result of a call that failed for `cause`.
    pub(crate) fn result_for(cause: impl std::fmt::Display) -> String {
        format!("{}{cause}", Self::MARK)
    }

    /// Whether a result is one of [`Self::result_for`]. Only for showing and counting.
    pub(crate) fn marks(result: &str) -> bool {
        result.starts_with(Self::MARK)
    }
}
