//! Tool calls as an editor shows them: a title, a kind, the files concerned, and diffs.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::domain::{ToolCall, text};
use crate::tools::{Passage, REPLACED, passages};

const LONGEST_RESULT: usize = 20_000;

/// `cwd` is where relative paths start.
pub(super) fn begun(id: &str, call: &ToolCall, cwd: &Path) -> Value {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let written = |name: &str| arguments[name].as_str().map(str::to_owned);
    let touched = match call.name.as_str() {
        "patch" => passages(&arguments),
        "read_file" | "write_file" => {
            Vec::from_iter(written("path").map(|path| Passage { path, old: None, new: written("content") }))
        }
        _ => Vec::new(),
    };
    let (mut locations, mut diffs) = (Vec::new(), Vec::new());
    // Only the sandbox knows where `~` leads.
    for Passage { path, old, new } in touched.into_iter().filter(|it| !it.path.starts_with('~')) {
        let path: PathBuf = cwd.join(path).components().collect();
        let path = path.to_string_lossy();
        let line = arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        locations.push(json!({"path": path, "line": line}));
        diffs.extend(new.map(|new| json!({"type": "diff", "path": path, "oldText": old, "newText": new})));
    }
    locations.dedup();
    let title = match text::one_line(&call.subject(), 200) {
        subject if subject.is_empty() => call.name.clone(),
        subject => format!("{}: {subject}", call.name),
    };
    json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": kind(&call.name),
           "status": "in_progress", "locations": locations, "content": diffs, "rawInput": arguments})
}

/// New content replaces the old, so an edit that worked sends none, and keeps its diff.
pub(super) fn ended(id: &str, call: &ToolCall, result: &str, failed: bool) -> Value {
    let status = if failed { "failed" } else { "completed" };
    let mut update = json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status});
    let block = |words: &str| text::code_block(&text::shorten(words, LONGEST_RESULT).replace("\r\n", "\n"));
    if failed || kind(&call.name) != "edit" {
        update["content"] = content(&block(result));
    } else if call.name == "write_file" && result.starts_with(REPLACED) {
        // Its diff said that the file was new, and the old text is gone by now.
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let written = block(arguments["content"].as_str().unwrap_or_default());
        update["content"] = content(&format!("{}\n\n{written}", text::literal(result)));
    }
    update
}

pub(super) fn content(markdown: &str) -> Value {
    json!([{"type": "content", "content": {"type": "text", "text": markdown}}])
}

fn kind(tool: &str) -> &'static str {
    match tool {
        "read_file" | "skill_view" => "read",
        "write_file" | "patch" => "edit",
        "search_files" | "session_search" | "tool_search" => "search",
        "terminal" | "process" => "execute",
        "web_search" | "web_extract" => "fetch",
        "todo" => "think",
        _ => "other",
    }
}
