//! What a recall provider is. Deadlines, queueing, masking and scanning are not its business.

use async_trait::async_trait;
use serde_json::Value;

use crate::domain::{Envelope, Scope, SessionId, Speaker, ToolError, ToolSpec};
use crate::store::StoreError;

/// A provider keeps each scope's data apart, and gives back only that of the scope that it is asked about.
///
/// Any of its futures may be dropped at a deadline. What it is told arrives in order, behind the turn.
#[async_trait]
pub(crate) trait Provider: Send + Sync {
    /// The key or setting that it lacks, and how to supply it. It is not used meanwhile.
    fn missing(&self) -> Option<String> {
        None
    }

    /// What it is working without just now, for `status`. Does not block.
    fn trouble(&self) -> Option<String> {
        None
    }

    /// For the system prompt, so it does no I/O and gives the same text each time.
    fn prompt_block(&self, scope: &Scope) -> String;

    /// Turns from one prefetch to the next, unless `memory.prefetch_every` is set. 0 is never.
    fn cadence(&self) -> u32 {
        1
    }

    /// Notes that bear on what the speaker just wrote, the best first. Each is scanned on its own, and
    /// one that the session has seen is left out. What comes too late is shown with the next message.
    async fn prefetch(&self, occasion: &Occasion, query: &str) -> Result<Vec<String>, RecallError>;

    async fn sync_turn(&self, _occasion: &Occasion, _asked: &str, _answer: &str) -> Result<(), RecallError> {
        Ok(())
    }

    /// `leaving` is about to be replaced by a summary.
    async fn before_compression(&self, _occasion: &Occasion, _leaving: &[Said]) -> Result<(), RecallError> {
        Ok(())
    }

    async fn session_ended(&self, _occasion: &Occasion, _transcript: &[Said]) -> Result<(), RecallError> {
        Ok(())
    }

    /// The built-in memory has changed.
    async fn memory_written(&self, _occasion: &Occasion, _write: &MemoryWrite) -> Result<(), RecallError> {
        Ok(())
    }

    /// Work that was handed to another agent has come back.
    async fn delegated(&self, _occasion: &Occasion, _task: &str, _result: &str) -> Result<(), RecallError> {
        Ok(())
    }

    /// They join the `memory` toolset, for every role.
    fn tools(&self) -> Vec<ToolSpec>;

    /// `arguments` fit the tool's schema.
    async fn call_tool(
        &self,
        occasion: &Occasion,
        name: &str,
        arguments: Value,
    ) -> Result<String, RecallError>;

    /// A real call for `doctor`, which changes nothing. Says in a few words what it found.
    async fn check(&self) -> Result<String, RecallError>;

    /// All that it holds about `scope`.
    async fn export(&self, scope: &Scope) -> Result<Value, RecallError>;

    async fn erase(&self, scope: &Scope) -> Result<(), RecallError>;
}

#[derive(Clone, Debug)]
pub(crate) struct Occasion {
    pub(crate) scope: Scope,
    pub(crate) session: SessionId,
    /// In a group's scope, one of several.
    pub(crate) speaker: Speaker,
}

impl Occasion {
    pub(crate) fn of(envelope: &Envelope, session: &SessionId) -> Self {
        Self { scope: envelope.scope.clone(), session: session.clone(), speaker: envelope.speaker.clone() }
    }
}

/// A message as people saw it: no tool calls, and nothing that the gateway added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Said {
    pub(crate) by_user: bool,
    pub(crate) text: String,
}

/// An addition has only `new`, a removal only `old`, and a replacement both. Each is a whole entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MemoryWrite {
    /// `USER.md` rather than `MEMORY.md`.
    pub(crate) about_user: bool,
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecallError {
    /// The request was at fault, so the provider is not in trouble. Says what to send instead.
    #[error("{0}")]
    Refused(String),
    /// Names what failed and what the owner can do.
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for RecallError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// For reading a tool's arguments.
impl From<serde_json::Error> for RecallError {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(format!("bad arguments: {error}"))
    }
}

impl From<RecallError> for ToolError {
    fn from(error: RecallError) -> Self {
        Self::Failed(error.to_string())
    }
}
