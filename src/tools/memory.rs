//! `memory`: the model's notes, kept in the speaker's scope.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::{Role, Tool, ToolContext, ToolError, ToolSpec};
use crate::knowledge::memory::{Memory, Operation, Target};
use crate::knowledge::recall::{MemoryWrite, Occasion};
use crate::store::Store;

pub(crate) const NAME: &str = "memory";

struct MemoryTool {
    memory: Arc<Memory>,
    store: Store,
}

#[derive(Deserialize)]
struct Arguments {
    target: Option<Target>,
    #[serde(default)]
    operations: Vec<Operation>,
    #[serde(flatten)]
    single: Operation,
}

pub(crate) fn tool(memory: &Arc<Memory>, store: &Store) -> Arc<dyn Tool> {
    Arc::new(MemoryTool { memory: memory.clone(), store: store.clone() })
}

impl Tool for MemoryTool {
    fn spec(&self) -> ToolSpec {
        let targets: Vec<String> = self.memory.targets().map(|target| target.to_string()).collect();
        let action = json!({"type": "string", "enum": ["add", "replace", "remove"]});
        ToolSpec {
            name: NAME.to_owned(),
            description: "Keep short, lasting facts for later conversations, unasked too: preferences, corrections, \
                how things are set up. No task progress or secrets. Target `user` is about the person, `memory` is \
                for the rest."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["target"], "properties": {
                "target": {"type": "string", "enum": targets},
                "action": action,
                "content": {"type": "string", "description": "The whole new entry"},
                "old_text": {"type": "string", "description": "A unique part of the entry to replace or remove"},
                "operations": {"type": "array", "description": "Several changes at once", "items": {
                    "type": "object",
                    "properties": {"action": action, "content": {"type": "string"}, "old_text": {"type": "string"}},
                }},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "memory"
    }

    fn least_role(&self) -> Role {
        Role::Guest
    }

    fn missing(&self) -> Option<String> {
        let is_off = self.memory.targets().next().is_none();
        is_off.then(|| "turn on memory.memory_enabled or memory.user_profile_enabled".to_owned())
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let ToolContext { envelope, session, .. } = context;
        if !Memory::is_open_to(envelope) {
            let reason = "this memory is closed here: the task delivers to other people, or the speaker's role changed";
            return Err(ToolError::Denied(reason.to_owned()));
        }
        let occasion = Occasion {
            scope: envelope.scope.clone(),
            session: session.clone(),
            speaker: envelope.speaker.clone(),
        };
        let writes = save(&self.memory, &occasion, arguments)?;
        if let Some(Err(error)) = self.memory.notice(envelope, &writes).map(|notice| self.store.post(&notice))
        {
            tracing::warn!("could not tell the chat of a saved memory: {error}");
        }
        // A person may have added to an entry since the model saw it.
        let gone: Vec<&str> = writes.iter().filter_map(|write| write.old.as_deref()).collect();
        Ok(match (writes.is_empty(), gone.is_empty()) {
            (true, _) => "The memory already has that.".to_owned(),
            (false, true) => "Saved.".to_owned(),
            (false, false) => format!("Saved. These entries are gone:\n{}", gone.join("\n§\n")),
        })
    }
}

/// For a call that was made outside a turn.
pub(crate) fn save_call(
    memory: &Memory,
    occasion: &Occasion,
    spec: &ToolSpec,
    arguments: &str,
) -> Result<Vec<MemoryWrite>, ToolError> {
    save(memory, occasion, super::arguments::read(arguments, &spec.parameters)?)
}

fn save(memory: &Memory, occasion: &Occasion, arguments: Value) -> Result<Vec<MemoryWrite>, ToolError> {
    let Arguments { target, mut operations, single } = serde_json::from_value(arguments)?;
    if operations.is_empty() || !single.is_blank() && !operations.contains(&single) {
        operations.push(single);
    }
    let writes = memory.change(occasion, target.unwrap_or(Target::Memory), &operations);
    writes.map_err(|error| ToolError::Failed(format!("nothing was saved: {error}")))
}
