//! `delegate_task` as the model sees it. The turn that calls it does the work.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::{Caller, Role, Tool, ToolContext, ToolError, ToolSpec};

pub(super) const TOOLSET: &str = "delegation";
pub(super) const MOST_TASKS: usize = 32;

pub(crate) struct DelegateTask;

#[derive(Deserialize)]
struct Arguments {
    #[serde(flatten)]
    sole: Task,
    #[serde(default)]
    tasks: Vec<Task>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Task {
    pub(super) goal: String,
    pub(super) context: String,
    role: Option<String>,
}

impl Task {
    pub(super) fn orchestrates(&self) -> bool {
        self.role.as_ref().is_some_and(|role| role.trim().eq_ignore_ascii_case("orchestrator"))
    }
}

/// Beside a list, `context` and `role` are for all of it.
pub(super) fn tasks(arguments: Value) -> Result<Vec<Task>, ToolError> {
    let refuse = |why: String| Err(ToolError::Failed(format!("nothing was started: {why}")));
    let Arguments { sole, mut tasks } = serde_json::from_value(arguments)?;
    if tasks.is_empty() {
        tasks.push(Task { goal: sole.goal, ..Task::default() });
    }
    if tasks.len() > MOST_TASKS {
        return refuse(format!("one call takes at most {MOST_TASKS} tasks"));
    }
    if tasks.iter().any(|task| task.goal.trim().is_empty()) {
        return refuse("give a `goal`, or `tasks` with a `goal` in each".to_owned());
    }
    for task in &mut tasks {
        task.context = format!("{}\n\n{}", sole.context, task.context).trim().to_owned();
        task.role = task.role.take().or_else(|| sole.role.clone());
    }
    Ok(tasks)
}

impl Tool for DelegateTask {
    fn spec(&self) -> ToolSpec {
        let text = json!({"type": "string"});
        let role = json!({"type": "string", "enum": ["leaf", "orchestrator"]});
        ToolSpec {
            name: "delegate_task".to_owned(),
            description: "Hand a task, or several to do in parallel, to sub-agents, and wait for their summaries. \
                Good for research or other work that would fill your context. They have your tools, but know nothing \
                of this conversation, and cannot ask, remember, send or schedule. All share one browser page. \
                Check what they claim to have done."
                .to_owned(),
            parameters: json!({"type": "object", "properties": {
                "goal": {"type": "string", "description": "One task, complete in itself"},
                "context": {"type": "string", "description": "All that they must know: paths, errors, limits"},
                "tasks": {"type": "array", "description": "Instead of `goal`", "items": {
                    "type": "object", "required": ["goal"],
                    "properties": {"goal": text, "context": text, "role": role},
                }},
                "role": {
                    "type": "string", "enum": role["enum"],
                    "description": "An orchestrator may delegate in turn, where the owner allows that",
                },
                "background": {"type": "boolean", "description": "Has no effect"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn run(&self, _: Value, _: &ToolContext) -> Result<String, ToolError> {
        Err(ToolError::Denied("only a turn can delegate".to_owned()))
    }

    fn run_for(
        &self,
        arguments: Value,
        context: &ToolContext,
        caller: &dyn Caller,
    ) -> Result<String, ToolError> {
        caller.delegate(arguments, context)
    }
}
