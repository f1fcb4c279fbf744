//! Rows of Hermes's `messages` table as our messages.

use serde_json::Value;

use super::{parsed, time, word};
use crate::config::Secrets;
use crate::domain::{Message, Reply, Timestamp, ToolCall};
use crate::store::{ImportedMessage, Standing};

const MULTI_PART: &str = "\0json:";
const SUMMARIES: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]"];

/// Reads one session's rows, in order.
pub(super) struct Reader<'a> {
    secrets: &'a Secrets,
    /// Those of the latest reply that have no result yet.
    open_calls: Vec<ToolCall>,
    latest: Timestamp,
    has_summary: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(secrets: &'a Secrets, started_at: Timestamp) -> Self {
        Self { secrets, open_calls: Vec::new(), latest: started_at, has_summary: false }
    }

    /// `None` for bookkeeping. A call without a result, or the reverse, is repaired when a request is made.
    pub(super) fn read(&mut self, row: &Value) -> Result<Option<ImportedMessage>, &'static str> {
        let text = self.secrets.mask(&content(&row["content"])?).into_owned();
        let standing = match (row["active"] == 0, row["compacted"] == 1) {
            (false, _) => Standing::Live,
            (true, true) => Standing::Summarised,
            (true, false) => Standing::Undone,
        };
        // The next compression builds on one summary. Any other is a message like the rest.
        let sums_up = row["role"] != "tool"
            && word(&row["tool_calls"]).is_none()
            && SUMMARIES.iter().any(|start| text.starts_with(start))
            && (standing != Standing::Live || !std::mem::replace(&mut self.has_summary, true));
        let message = match row["role"].as_str() {
            Some("session_meta" | "system") => return Ok(None),
            Some("user" | "assistant") if text.trim().is_empty() && word(&row["tool_calls"]).is_none() => {
                return Ok(None);
            }
            Some("user") => Message::user(text),
            Some("assistant") => {
                self.open_calls = self.calls(row)?;
                Message::Assistant(Reply { text, calls: self.open_calls.clone(), opaque: None })
            }
            Some("tool") => self.result(row, text),
            _ => return Err("its role is unknown"),
        };
        self.latest = time(&row["timestamp"]).unwrap_or(self.latest);
        Ok(Some(ImportedMessage { message, standing, sums_up, at: self.latest }))
    }

    fn calls(&self, row: &Value) -> Result<Vec<ToolCall>, &'static str> {
        let calls = match (word(&row["tool_calls"]), parsed(&row["tool_calls"])) {
            (None, _) => Vec::new(),
            (_, Value::Array(calls)) => calls,
            _ => return Err("its tool calls are not a JSON list"),
        };
        let read = |(position, call): (usize, &Value)| {
            let function = call.get("function").unwrap_or(call);
            let arguments = match &function["arguments"] {
                written @ Value::String(text) if parsed(written).is_object() => text.clone(),
                object @ Value::Object(_) => object.to_string(),
                _ => "{}".to_owned(),
            };
            Ok(ToolCall {
                id: word(&call["id"])
                    .or(word(&call["call_id"]))
                    .unwrap_or(format!("call_{}_{position}", row["id"])),
                name: word(&function["name"]).ok_or("a tool call has no name")?,
                arguments: self.secrets.mask(&arguments).into_owned(),
            })
        };
        calls.iter().enumerate().map(read).collect()
    }

    fn result(&mut self, row: &Value, text: String) -> Message {
        let id = word(&row["tool_call_id"]);
        let position = self.open_calls.iter().position(|call| id.as_ref().is_none_or(|id| *id == call.id));
        let (call_id, tool) = match position.map(|position| self.open_calls.remove(position)) {
            Some(call) => (call.id, call.name),
            None => (id.unwrap_or_default(), word(&row["tool_name"]).unwrap_or_default()),
        };
        Message::ToolResult { call_id, tool, text }
    }
}

fn content(column: &Value) -> Result<String, &'static str> {
    let text = column.as_str().unwrap_or_default();
    match text.strip_prefix(MULTI_PART) {
        Some(json) => {
            serde_json::from_str(json).map(|parts| words_of(&parts)).or(Err("its parts are not JSON"))
        }
        None => Ok(text.to_owned()),
    }
}

/// A picture leaves a note in its place.
fn words_of(part: &Value) -> String {
    match part {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(words_of).collect::<Vec<_>>().join("\n"),
        _ => match (part.get("text").or(part.get("content")), part["type"].as_str()) {
            (Some(inner), _) => words_of(inner),
            (None, Some(kind)) if kind.contains("image") => "[an image, no longer shown]".to_owned(),
            (None, Some(_)) => "[an attachment, no longer shown]".to_owned(),
            (None, None) => part.to_string(),
        },
    }
}
