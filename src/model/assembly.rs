//! Builds a completion from what a transport reads. No I/O, and no knowledge of any event's shape.

use serde_json::{Value, json};

use super::calls::{Calls, Draft};
use super::chat::Reasoning;
use super::failure::Failure;
use super::http::MAX_BYTES;
use super::prompt::{FRESH_START, Prompt};
use super::think::ThinkFilter;
use super::{Completion, Progress, Wire};
use crate::domain::{Opaque, Reply, Usage};

const MAX_PARTS: usize = 4096;
/// A reasoning block that has none of these was cut short, and its model would refuse it.
const SEALS: [&str; 4] = ["signature", "data", "redactedContent", "encrypted_content"];
const BROKEN_ENDINGS: [&str; 8] = [
    "error",
    "abort",
    "network_error",
    "insufficient_system_resource",
    "malformed_model_output",
    "malformed_tool_use",
    "function_call_filter",
    "schema_enforcement_failed",
];

/// A reply's blocks, in the order in which they must go back. `item` is what else the wire said of one.
enum Part {
    Reasoning {
        index: Option<i64>,
        block: Value,
    },
    /// Begins at this byte of the reply's text.
    Text {
        from: usize,
        item: Value,
    },
    /// Stands for the reply's next call.
    Call {
        item: Value,
    },
}

#[derive(Default)]
pub(super) struct Assembly {
    pub(super) usage: Usage,
    text: ThinkFilter,
    unreported: String,
    text_length: usize,
    calls: Calls,
    parts: Vec<Part>,
    /// The part that text is being added to.
    open_text: Option<usize>,
    /// Chat Completions has fields for reasoning, not blocks.
    fields: Reasoning,
    stop_reason: Option<String>,
    closed: bool,
    size: usize,
}

impl Assembly {
    pub(super) fn is_empty(&self) -> bool {
        self.size == 0
    }

    pub(super) fn stop(&mut self, reason: Option<&str>) {
        // Gemini adds a detail, as in `content_filter: RECITATION`.
        if let Some(reason) = reason.and_then(|reason| reason.split(':').next()).filter(|it| !it.is_empty()) {
            self.stop_reason = Some(reason.to_lowercase());
        }
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.stop_reason.is_some()
    }

    /// The stream's last event has come.
    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn report(&mut self, progress: &mut dyn FnMut(Progress<'_>)) {
        progress(match self.unreported.as_str() {
            "" => Progress::Working,
            text => Progress::Text(text),
        });
        self.unreported.clear();
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Failure> {
        self.size += bytes;
        if self.size > MAX_BYTES || self.parts.len() > MAX_PARTS { Err(Failure::TooLarge) } else { Ok(()) }
    }

    pub(super) fn add_text(&mut self, text: &str) -> Result<(), Failure> {
        if text.is_empty() {
            return Ok(());
        }
        self.grow(text.len())?;
        if self.open_text.is_none() {
            if self.text_length > 0 {
                self.show("\n\n");
            }
            self.open_text = Some(self.parts.len());
            self.parts.push(Part::Text { from: self.text_length, item: Value::Null });
        }
        self.show(text);
        Ok(())
    }

    fn show(&mut self, text: &str) {
        let visible = self.text.push(text);
        self.text_length += visible.len();
        self.unreported.push_str(visible);
        if self.text_length != self.text.visible_length() {
            self.text_length = self.text.visible_length();
            for part in &mut self.parts {
                if let Part::Text { from, .. } = part {
                    *from = 0;
                }
            }
        }
    }

    pub(super) fn is_in_text(&self) -> bool {
        self.open_text.is_some()
    }

    /// Any further text is a block of its own.
    pub(super) fn end_text(&mut self, said: Value) -> Result<(), Failure> {
        let Some(Part::Text { item, .. }) = self.open_text.take().and_then(|at| self.parts.get_mut(at))
        else {
            return Ok(());
        };
        *item = said;
        let size = item.to_string().len();
        self.grow(size)
    }

    pub(super) fn add_call(&mut self, piece: Draft, item: Value) -> Result<(), Failure> {
        let before = self.calls.len();
        let mut size = self.calls.add(piece)?;
        if self.calls.len() > before {
            size += item.to_string().len();
            self.parts.push(Part::Call { item });
        }
        self.grow(size)
    }

    /// Goes before an open text: llama.cpp hands over its reasoning only at the end.
    pub(super) fn add_reasoning(&mut self, index: Option<i64>, block: Value) -> Result<(), Failure> {
        self.grow(block.to_string().len())?;
        self.parts.insert(self.open_text.unwrap_or(self.parts.len()), Part::Reasoning { index, block });
        self.open_text = self.open_text.map(|at| at + 1);
        Ok(())
    }

    /// The reasoning block with this index, if it has begun.
    pub(super) fn reasoning(&mut self, wanted: Option<i64>) -> Option<&mut serde_json::Map<String, Value>> {
        self.parts.iter_mut().rev().find_map(|part| match part {
            Part::Reasoning { index, block } if *index == wanted => block.as_object_mut(),
            _ => None,
        })
    }

    pub(super) fn extend_reasoning(
        &mut self,
        index: Option<i64>,
        field: &str,
        piece: &str,
    ) -> Result<(), Failure> {
        match self.reasoning(index).map(|block| block.entry(field).or_insert(Value::Null)) {
            Some(Value::String(text)) => text.push_str(piece),
            Some(other) => *other = piece.into(),
            None => {}
        }
        self.grow(piece.len())
    }

    pub(super) fn add_fields(&mut self, delta: Reasoning) -> Result<(), Failure> {
        let size = self.fields.add(delta);
        self.grow(size)
    }

    pub(super) fn finish(self, prompt: &Prompt<'_>) -> Result<Completion, Failure> {
        let reason = self.stop_reason.as_deref().unwrap_or_default();
        let window_full = reason == "model_context_window_exceeded";
        let hit_output_limit = window_full
            || matches!(
                reason,
                "length" | "max_tokens" | "max_output_tokens" | "model_length" | "pause_turn"
            );
        // What came before a filter stepped in is no answer, and its calls must not run.
        if matches!(reason, "content_filter" | "content_filtered" | "refusal" | "sensitive") {
            return Err(Failure::Filtered);
        }
        if BROKEN_ENDINGS.contains(&reason) {
            return Err(Failure::Cut(format!("it ended with \"{reason}\"")));
        }
        // The text is then the guardrail's own message.
        let guarded = reason == "guardrail_intervened";
        let (wire, text) = (prompt.model.wire, self.text.finish());
        let (mut calls, signatures) = self.calls.finish(prompt.request.messages, hit_output_limit);
        // Converse has no way to forbid calls.
        if guarded || (wire == Wire::Converse && !prompt.request.may_call_tools) {
            calls.clear();
        }
        match text.is_empty() && calls.is_empty() {
            true if guarded => return Err(Failure::Filtered),
            true if window_full => return Err(Failure::WindowFull),
            _ => {}
        }
        let mut data = match wire {
            Wire::Chat => self.fields.into_stored(signatures),
            _ => stored(self.parts).map(|parts| json!({<&str>::from(wire): parts})),
        };
        if prompt.dropped_reasoning() {
            data.get_or_insert_default()[FRESH_START] = true.into();
        }
        let opaque = data.map(|data| Opaque { author: prompt.model.id.clone(), data });
        Ok(Completion { reply: Reply { text, calls, opaque }, usage: self.usage, hit_output_limit })
    }
}

/// `None` if the text and the calls say it all.
fn stored(parts: Vec<Part>) -> Option<Vec<Value>> {
    let stored = parts.into_iter().filter_map(|part| match part {
        Part::Reasoning { block, .. } => is_intact(&block).then(|| json!({"reasoning": block})),
        Part::Text { from, item } => Some(json!({"text": from, "item": item})),
        Part::Call { item } => Some(json!({"call": true, "item": item})),
    });
    let stored: Vec<Value> = stored.collect();
    let matters = |part: &Value| part["reasoning"].is_object() || part["item"]["phase"].is_string();
    stored.iter().any(matters).then_some(stored)
}

fn is_intact(block: &Value) -> bool {
    // Open models on the Responses wire reason in the clear.
    let is_clear = block["content"].get(0).is_some();
    is_clear || SEALS.iter().any(|seal| !text_in(&block[seal]).is_empty())
}

pub(super) fn text_in(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn count_in(value: &Value) -> u32 {
    value.as_u64().map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX))
}
