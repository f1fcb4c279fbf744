//! A provider's tool, as the gate sees it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Handle;

use super::Occasion;
use super::running::{Guarded, Work};
use crate::domain::{Role, Tool, ToolContext, ToolError, ToolSpec};
use crate::knowledge::memory::Memory;

/// A service may run a model of its own to answer.
const LONGEST_CALL: Duration = Duration::from_secs(120);

pub(super) struct ProviderTool {
    pub(super) guarded: Arc<Guarded>,
    pub(super) spec: ToolSpec,
}

impl Tool for ProviderTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn toolset(&self) -> &str {
        "memory"
    }

    fn least_role(&self) -> Role {
        Role::Guest
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        if !Memory::is_open_to(&context.envelope) {
            let reason =
                "recall is closed here: the task delivers to other people, or the speaker's role changed";
            return Err(ToolError::Denied(reason.to_owned()));
        }
        let occasion = Occasion::of(&context.envelope, &context.session);
        let call = self.guarded.provider.call_tool(&occasion, &self.spec.name, arguments);
        let attempt = self.guarded.attempt(Work::Tool, LONGEST_CALL, call);
        let outcome = Handle::current().block_on(context.cancel.run_until_cancelled(attempt));
        Ok(outcome.ok_or(ToolError::Interrupted)??)
    }
}
