//! Three tools that stand for all the rest, so that the tool list stays short and holds still.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::registry::{Listed, Source};
use super::{Offer, Registry, arguments};
use crate::domain::{ToolCall, ToolError, ToolSpec, text};

pub(super) const SEARCH: &str = "tool_search";
pub(super) const DESCRIBE: &str = "tool_describe";
pub(super) const CALL: &str = "tool_call";
const MOST_MATCHES: usize = 20;

pub(super) fn specs(toolsets: &[String]) -> Vec<ToolSpec> {
    let spec = |name: &str, description: String, required: &str, properties: Value| ToolSpec {
        name: name.to_owned(),
        description,
        parameters: json!({"type": "object", "required": [required], "properties": properties}),
    };
    if toolsets.is_empty() {
        return Vec::new();
    }
    let names = text::shorten(&toolsets.join(", "), 400).into_owned();
    vec![
        spec(
            SEARCH,
            format!("Find more tools by keywords. There are tools for: {names}."),
            "query",
            json!({"query": {"type": "string"}}),
        ),
        spec(
            DESCRIBE,
            format!("Get the arguments of a tool that {SEARCH} found."),
            "name",
            json!({"name": {"type": "string"}}),
        ),
        spec(
            CALL,
            format!("Call a tool that {SEARCH} found."),
            "name",
            json!({"name": {"type": "string"}, "arguments": {"type": "object"}}),
        ),
    ]
}

pub(super) enum Unwrapped {
    /// By the bridge itself.
    Answered(String),
    /// The call that is meant, with its arguments as written.
    Call { name: String, arguments: String },
}

impl Registry {
    /// A call of any other tool passes as it is.
    pub(super) fn through_bridge(&self, call: &ToolCall, offer: &Offer) -> Result<Unwrapped, ToolError> {
        let is_ours = [SEARCH, DESCRIBE, CALL].contains(&call.name.as_str());
        let Some(spec) = offer.specs.iter().find(|spec| is_ours && spec.name == call.name) else {
            return Ok(Unwrapped::Call { name: call.name.clone(), arguments: call.arguments.clone() });
        };
        let given = arguments::read(&call.arguments, &spec.parameters)?;
        let text = |field: &str| given[field].as_str().unwrap_or_default().trim();
        Ok(match call.name.as_str() {
            SEARCH => Unwrapped::Answered(self.search(text("query"), offer)),
            DESCRIBE => Unwrapped::Answered(serde_json::to_string(&self.lookup(text("name"), offer)?.spec)?),
            _ => Unwrapped::Call {
                name: text("name").to_owned(),
                arguments: given.get("arguments").map_or_else(|| "{}".to_owned(), Value::to_string),
            },
        })
    }

    fn search(&self, query: &str, offer: &Offer) -> String {
        let query = query.to_lowercase();
        let words: Vec<&str> =
            query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(20).collect();
        let score = |Listed { spec, tool }: &Listed| {
            let (name, description) =
                (format!("{} {}", spec.name, tool.toolset()).to_lowercase(), spec.description.to_lowercase());
            words
                .iter()
                .map(|word| 3 * usize::from(name.contains(word)) + usize::from(description.contains(word)))
                .sum::<usize>()
        };
        let mut tools = self.bridged(offer);
        let mut lines = Vec::new();
        if tools.iter().any(|tool| score(tool) > 0) {
            tools.retain(|tool| score(tool) > 0);
            tools.sort_by_cached_key(|tool| Reverse(score(tool)));
        } else {
            lines.push(format!("Nothing matches. There are {} tools:", tools.len()));
        }
        let summary = |Listed { spec, .. }: &Listed| {
            format!("{}: {}", spec.name, text::one_line(&spec.description, 160))
        };
        lines.extend(tools.iter().take(MOST_MATCHES).map(summary));
        if tools.len() > MOST_MATCHES {
            lines.push(format!("({} more; narrow the query)", tools.len() - MOST_MATCHES));
        }
        lines.extend(self.bridged_sources(offer).filter_map(|source| match source {
            Source::Server(_, server) => Some(format!("({} is down: {})", server.name(), server.trouble()?)),
            Source::BuiltIn(..) => None,
        }));
        lines.join("\n")
    }
}
