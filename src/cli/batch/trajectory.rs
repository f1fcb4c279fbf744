//! One line of the output. All text in it is masked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::plan::Task;
use super::statistics::{Figures, ToolCounts};
use crate::agent::repair_history;
use crate::domain::{ExitReason, Message, ToolCall, ToolError, ToolSpec};
use crate::gateway::Gateway;
use crate::model::readable_reasoning;
use crate::store::Trace;

/// Said to a conversation that was cut off after it had called a tool.
pub(super) const GO_ON: &str = "[The work was interrupted. Go on with the task. Do not repeat what is done, and \
    check what a call without a result has changed before you make it again.]";
const TOOLS: &str = "You have the tools below. To use one, write its name and arguments as a JSON object inside \
    <tool_call></tool_call>. Its result comes back inside <tool_response></tool_response>.";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Format {
    Openai,
    Sharegpt,
}

#[derive(Serialize)]
pub(super) struct Record {
    prompt_index: usize,
    line: usize,
    id: Value,
    prompt: String,
    answer: Option<String>,
    pub(super) error: Option<String>,
    #[serde(flatten)]
    pub(super) figures: Figures,
    resumed: bool,
    api_calls: i64,
    files: Option<String>,
    metadata: Value,
    #[serde(flatten)]
    trajectory: Trajectory,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Trajectory {
    Openai { messages: Vec<Value>, tools: Vec<Value> },
    Sharegpt { conversations: Vec<Speech> },
}

#[derive(Serialize)]
struct Speech {
    from: &'static str,
    value: String,
}

/// What a record is made from, beside its conversation.
pub(super) struct Sources<'a> {
    pub(super) gateway: &'a Gateway,
    pub(super) format: Format,
    pub(super) instructions: Option<&'a str>,
    pub(super) tools: &'a [ToolSpec],
}

impl Sources<'_> {
    pub(super) fn record(&self, task: Task, trace: Trace, files: Option<String>) -> Record {
        let Trace { exit, error, model, system, mut messages, usage, .. } = trace;
        let (masked, masked_json) =
            (|text: &str| self.gateway.masked(text), |value| self.gateway.masked_json(value));
        let answer = match (exit, messages.last()) {
            (
                Some(ExitReason::Answered | ExitReason::NothingToSay | ExitReason::OutOfSteps),
                Some(Message::Assistant(reply)),
            ) => Some(masked(&reply.text)),
            // The gateway wrote this last word, not the model.
            _ => messages.pop().and(None),
        };
        repair_history(&mut messages);
        if let Some(Message::User { text, .. }) = messages.first_mut() {
            text.clone_from(&task.entry.prompt);
        }
        let resumed = (messages.iter())
            .any(|message| matches!(message, Message::User { text, .. } if text.ends_with(GO_ON)));
        let tool_stats = self.tool_stats(&messages);

        let system = system.map(|system| match self.instructions {
            Some(added) => system.replacen(&format!("\n\n{}\n\n", masked(added)), "\n\n", 1),
            None => system,
        });
        let system = system.map(|system| json!({"role": "system", "content": system}));
        let messages =
            system.into_iter().chain(messages.iter().map(openai_message)).map(masked_json).collect();
        let tools = self.tools.iter().map(|spec| masked_json(json!({"type": "function", "function": spec})));
        let trajectory = match self.format {
            Format::Openai => Trajectory::Openai { messages, tools: tools.collect() },
            Format::Sharegpt => Trajectory::Sharegpt { conversations: sharegpt(&messages, tools) },
        };
        let exit_reason = exit.map(|exit| exit.to_string()).unwrap_or_default();
        Record {
            prompt_index: task.index,
            line: task.line,
            id: masked_json(task.entry.id),
            prompt: masked(&task.entry.prompt),
            answer,
            figures: Figures { key: task.key, completed: error.is_none(), exit_reason, tool_stats, usage },
            error,
            resumed,
            api_calls: usage.calls,
            files,
            metadata: masked_json(
                json!({"model": model, "timestamp": chrono::Utc::now(), "input": task.entry.rest}),
            ),
            trajectory,
        }
    }

    /// In a repaired history, the results come in the order of the calls.
    fn tool_stats(&self, messages: &[Message]) -> BTreeMap<String, ToolCounts> {
        let (mut calls, mut failures) = (Vec::new(), Vec::new());
        for message in messages {
            match message {
                Message::Assistant(reply) => calls.extend(&reply.calls),
                Message::ToolResult { text, .. } => failures.push(ToolError::marks(text)),
                Message::User { .. } => {}
            }
        }
        let mut stats = BTreeMap::<String, ToolCounts>::new();
        for (call, failed) in calls.into_iter().zip(failures) {
            let counts = stats.entry(self.gateway.masked(&tool_behind(call))).or_default();
            counts.count += 1;
            *(if failed { &mut counts.failure } else { &mut counts.success }) += 1;
        }
        stats
    }
}

/// A call through the bridge counts for the tool that it names.
fn tool_behind(call: &ToolCall) -> String {
    let arguments = (call.name == "tool_call").then(|| serde_json::from_str::<Value>(&call.arguments).ok());
    arguments
        .flatten()
        .as_ref()
        .and_then(|arguments| arguments["name"].as_str())
        .unwrap_or(&call.name)
        .to_owned()
}

fn openai_message(message: &Message) -> Value {
    match message {
        Message::User { text, .. } => json!({"role": "user", "content": text}),
        Message::ToolResult { call_id, tool, text } => {
            json!({"role": "tool", "tool_call_id": call_id, "name": tool, "content": text})
        }
        Message::Assistant(reply) => {
            let mut message = json!({"role": "assistant", "content": reply.text});
            if let Some(reasoning) = reply.opaque.as_ref().and_then(readable_reasoning) {
                message["reasoning_content"] = reasoning.into();
            }
            if !reply.calls.is_empty() {
                let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
                message["tool_calls"] = reply.calls.iter().map(call).collect();
            }
            message
        }
    }
}

/// With Hermes's tags. The results of one step are one speech.
fn sharegpt(messages: &[Value], tools: impl Iterator<Item = Value>) -> Vec<Speech> {
    let tagged = |tag: &str, inner: &dyn std::fmt::Display| format!("<{tag}>\n{inner}\n</{tag}>");
    let tools: Vec<Value> = tools.map(|mut tool| tool["function"].take()).collect();
    let mut speeches: Vec<Speech> = Vec::new();
    for message in messages {
        let content = message["content"].as_str().unwrap_or_default().to_owned();
        let (from, value) = match message["role"].as_str() {
            Some("system") if tools.is_empty() => ("system", content),
            Some("system") => ("system", format!("{content}\n\n{TOOLS}\n{}", tagged("tools", &json!(tools)))),
            Some("assistant") => {
                let thought = message["reasoning_content"].as_str().map(|text| tagged("think", &text));
                let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| {
                    let (name, written) = (&call["function"]["name"], &call["function"]["arguments"]);
                    let parsed = written.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
                    let arguments = parsed.as_ref().unwrap_or(written);
                    tagged("tool_call", &format!(r#"{{"name": {name}, "arguments": {arguments}}}"#))
                });
                let parts = thought.into_iter().chain(Some(content).filter(|text| !text.is_empty()));
                ("gpt", parts.chain(calls).collect::<Vec<_>>().join("\n"))
            }
            Some("tool") => {
                let (id, name) = (&message["tool_call_id"], &message["name"]);
                (
                    "tool",
                    tagged("tool_response", &json!({"tool_call_id": id, "name": name, "content": content})),
                )
            }
            _ => ("human", content),
        };
        match speeches.last_mut().filter(|last| last.from == "tool" && from == "tool") {
            Some(last) => last.value.extend(["\n", &value]),
            None => speeches.push(Speech { from, value }),
        }
    }
    speeches
}
