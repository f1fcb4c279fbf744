//! The recall providers that are services: Honcho and Supermemory.

mod honcho;
mod honcho_tools;
mod service;
mod settings;
mod supermemory;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use parking_lot::Mutex;
use petasos_adapter::http::items;
use serde_json::{Value, json};

use crate::domain::ToolSpec;
pub(super) use honcho::build as honcho;
pub(super) use supermemory::build as supermemory;

const MOST_SESSIONS: usize = 1000;

/// Something small about each recent session, which can be forgotten with no harm.
#[derive(Default)]
struct BySession<T>(Mutex<HashMap<String, T>>);

impl<T: Default> BySession<T> {
    fn with<R>(&self, session: &str, change: impl FnOnce(&mut T) -> R) -> R {
        let mut sessions = self.0.lock();
        if sessions.len() >= MOST_SESSIONS && !sessions.contains_key(session) {
            sessions.clear();
        }
        change(sessions.entry(session.to_owned()).or_default())
    }
}

impl BySession<u32> {
    /// True at the first call, and at every `every`th after it. 0 is never.
    fn is_due(&self, session: &str, every: u32) -> bool {
        self.with(session, |calls| {
            std::mem::replace(calls, calls.wrapping_add(1)).checked_rem(every) == Some(0)
        })
    }
}

fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let parameters = json!({"type": "object", "required": required, "properties": properties});
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}

/// A text that is not blank.
fn given(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn listed(lines: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<String> = lines.into_iter().collect();
    if lines.is_empty() { "Nothing is known about that yet.".to_owned() } else { lines.join("\n") }
}
