//! Turns what a server answers into text for the model. What is not text is saved as a file.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Surroundings;
use super::schema::list;
use crate::domain::ToolContext;
use crate::sandbox::Kept;

/// Of one answer.
const MOST_FILES: usize = 20;

pub(super) struct Reader<'a> {
    surroundings: &'a Surroundings,
    context: &'a ToolContext,
    files: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(surroundings: &'a Surroundings, context: &'a ToolContext) -> Self {
        Self { surroundings, context, files: 0 }
    }

    pub(super) fn result(mut self, answer: &Value) -> String {
        let (blocks, structured) = (list(&answer["content"]), &answer["structuredContent"]);
        let mut parts: Vec<String> = blocks.iter().map(|block| self.block(block)).collect();
        if !structured.is_null() && !repeats(structured, blocks) {
            parts.push(structured.to_string());
        }
        parts.join("\n")
    }

    pub(super) fn resources(mut self, answer: &Value) -> String {
        list(&answer["contents"])
            .iter()
            .map(|resource| self.resource(resource))
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(super) fn prompt(mut self, answer: &Value) -> String {
        let message =
            |message: &Value| format!("{}: {}", text(&message["role"]), self.block(&message["content"]));
        list(&answer["messages"]).iter().map(message).collect::<Vec<_>>().join("\n\n")
    }

    fn block(&mut self, block: &Value) -> String {
        match text(&block["type"]) {
            "text" => text(&block["text"]).to_owned(),
            "image" | "audio" => self.file(block, "data"),
            "resource" => {
                format!("[{}]\n{}", text(&block["resource"]["uri"]), self.resource(&block["resource"]))
            }
            "resource_link" => {
                let about = ["uri", "name", "description"].map(|key| text(&block[key]));
                format!("[resource: {}]", about.join(" ").trim())
            }
            other => format!("[content of the type {other:?}, which cannot be shown]"),
        }
    }

    fn resource(&mut self, resource: &Value) -> String {
        resource["text"].as_str().map_or_else(|| self.file(resource, "blob"), str::to_owned)
    }

    fn file(&mut self, holder: &Value, key: &str) -> String {
        let kind = holder["mimeType"].as_str().unwrap_or("application/octet-stream");
        match self.save(kind, text(&holder[key])) {
            Ok(saved) => format!("[{kind}, {saved}]"),
            Err(problem) => format!("[{kind}, not saved: {problem}]"),
        }
    }

    fn save(&mut self, kind: &str, encoded: &str) -> Result<String, Box<dyn std::error::Error>> {
        self.files += 1;
        if self.files > MOST_FILES {
            return Err(format!("the limit is {MOST_FILES} files for one answer").into());
        }
        let bytes =
            BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).map_err(|_| "it is not base64")?;
        let extension = match kind.split(['/', '+', ';']).nth(1).unwrap_or_default() {
            "plain" => "txt",
            "mpeg" => "mp3",
            word if (1..=5).contains(&word.len()) => word,
            _ => "bin",
        };
        let sandbox = self.surroundings.sandbox.lock().clone();
        let space = sandbox.space(&self.context.envelope)?;
        let (path, mut file) = space.keep(Kept::Output, &format!("mcp.{extension}"))?;
        file.write_all(&bytes)?;
        Ok(format!("{} bytes, saved as {}", bytes.len(), path.display()))
    }
}

/// Most servers send a result twice: the structured form is the text parsed, or wraps it.
fn repeats(structured: &Value, blocks: &[Value]) -> bool {
    let wrapped =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|one| one.values().next());
    let forms = || std::iter::once(structured).chain(wrapped);
    let says_it = |block: &Value| {
        let parsed = serde_json::from_str::<Value>(text(&block["text"])).ok();
        forms().any(|form| block.get("text") == Some(form) || parsed.as_ref() == Some(form))
    };
    blocks.iter().any(says_it) || (!blocks.is_empty() && forms().any(|form| list(form) == blocks))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_structured_result_is_shown_only_if_it_says_more() {
        let said = |words: &str| [json!({"type": "text", "text": words})];
        assert!(repeats(&json!({"a": 1, "b": 2}), &said("{ \"b\": 2, \"a\": 1 }")));
        assert!(repeats(&json!({"content": "tea"}), &said("tea")));
        assert!(repeats(&json!({"result": 5}), &said("5")));
        assert!(repeats(&json!({"content": said("tea")}), &said("tea")));
        assert!(!repeats(&json!({"rows": [1, 2]}), &said("Found 2 rows")));
        assert!(!repeats(&json!({"rows": []}), &[]));
    }
}
