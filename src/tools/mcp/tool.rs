//! A server's tools, resources and prompts, as tools of ours.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::connection::Connection;
use super::content::Reader;
use super::line::Line;
use super::{names, schema};
use crate::domain::text::{one_line, shorten};
use crate::domain::{Footprint, Role, Tool, ToolContext, ToolError, ToolSpec};
use crate::tools::gate::masked_call;

const MOST_TOOLS: usize = 1000;
const LONGEST_NAME: usize = 256;
const LONGEST_DESCRIPTION: usize = 4000;

pub(crate) struct Remote {
    line: Arc<Line>,
    /// The server's name for it, which `include` and `exclude` go by.
    pub(crate) original: String,
    pub(crate) spec: ToolSpec,
    action: Action,
    read_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Call,
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        (&self.original, &self.spec, self.action, self.read_only)
            == (&other.original, &other.spec, other.action, other.read_only)
    }
}

/// What the settings let through, in an order that does not depend on the server's.
pub(super) fn offered(line: &Arc<Line>, connection: &Connection, listed: &[Value]) -> Vec<Arc<Remote>> {
    let settings = &line.settings;
    let remote = |name: &str, description: &str, parameters, action, read_only| {
        let description = line.surroundings.secrets.mask(description.trim());
        let description = shorten(&description, LONGEST_DESCRIPTION).into_owned();
        let spec = ToolSpec { name: String::new(), description, parameters };
        Remote { line: line.clone(), original: name.to_owned(), spec, action, read_only }
    };
    let named = listed.iter().filter_map(|tool| Some((tool["name"].as_str()?, tool)));
    let admitted: BTreeMap<&str, &Value> = named.filter(|(name, _)| settings.filter.admits(name)).collect();
    if admitted.len() > MOST_TOOLS {
        let server = &settings.name;
        tracing::warn!(
            "MCP server {server}: only {MOST_TOOLS} tools are offered; choose with `tools.include`"
        );
    }
    let mut remotes = Vec::new();
    for (name, tool) in admitted.into_iter().take(MOST_TOOLS) {
        let Some(parameters) =
            schema::acceptable(&tool["inputSchema"]).filter(|_| name.len() <= LONGEST_NAME)
        else {
            let (server, name) = (&settings.name, one_line(name, 100));
            tracing::warn!(
                "MCP server {server}: {name} is not offered, since its name passes {LONGEST_NAME} bytes or its schema {} KiB",
                schema::LARGEST >> 10
            );
            continue;
        };
        let texts = [&tool["description"], &tool["title"]].into_iter().filter_map(Value::as_str);
        let description = texts.chain([name]).find(|text| !text.trim().is_empty()).unwrap_or_default();
        remotes.push(remote(
            name,
            description,
            parameters,
            Action::Call,
            tool["annotations"]["readOnlyHint"] == true,
        ));
    }
    for (capability, wanted, actions) in [
        ("resources", settings.resources, [Action::ListResources, Action::ReadResource]),
        ("prompts", settings.prompts, [Action::ListPrompts, Action::GetPrompt]),
    ] {
        if wanted && connection.has(capability) {
            remotes.extend(actions.into_iter().filter_map(|action| {
                let (name, description, parameters) = action.describe(&settings.name)?;
                Some(remote(name, &description, parameters, action, true))
            }));
        }
    }
    let names = names::assign(&settings.name, remotes.iter().map(|remote| remote.original.as_str()));
    let rename = |(mut remote, name): (Remote, String)| {
        remote.spec.name = name;
        Arc::new(remote)
    };
    remotes.into_iter().zip(names).map(rename).collect()
}

impl Action {
    /// `None` for a tool that the server describes itself.
    fn describe(self, server: &str) -> Option<(&'static str, String, Value)> {
        let text = json!({"type": "string"});
        let paged = json!({"type": "object", "properties": {
            "cursor": {"type": "string", "description": "nextCursor of the page before"},
        }});
        Some(match self {
            Self::Call => return None,
            Self::ListResources => {
                ("list_resources", format!("List the documents and data of {server}."), paged)
            }
            Self::ReadResource => (
                "read_resource",
                format!("Read a resource of {server} by its URI."),
                json!({"type": "object", "required": ["uri"], "properties": {"uri": text}}),
            ),
            Self::ListPrompts => ("list_prompts", format!("List the prompt templates of {server}."), paged),
            Self::GetPrompt => (
                "get_prompt",
                format!("Fill in a prompt template of {server}."),
                json!({"type": "object", "required": ["name"], "properties": {
                    "name": text,
                    "arguments": {"type": "object", "additionalProperties": text},
                }}),
            ),
        })
    }
}

impl Remote {
    async fn perform(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        let call = |method, params| self.line.call(method, params, &context.cancel);
        let page = match arguments["cursor"].as_str() {
            None | Some("") => json!({}),
            Some(cursor) => json!({"cursor": cursor}),
        };
        let needed = |key: &str| {
            arguments[key].as_str().ok_or_else(|| ToolError::Failed(format!("nothing was run: give `{key}`")))
        };
        match self.action {
            Action::Call => call("tools/call", json!({"name": self.original, "arguments": arguments})).await,
            Action::ListResources => {
                let is_first = page == json!({});
                let mut listed = call("resources/list", page).await?;
                // Many servers lack this method.
                if is_first
                    && let Ok(Value::Object(templates)) = call("resources/templates/list", json!({})).await
                    && let Some(listed) = listed.as_object_mut()
                {
                    listed.extend(templates.into_iter().filter(|(key, _)| key == "resourceTemplates"));
                }
                Ok(listed)
            }
            Action::ReadResource => call("resources/read", json!({"uri": needed("uri")?})).await,
            Action::ListPrompts => call("prompts/list", page).await,
            Action::GetPrompt => {
                // A prompt takes only text.
                let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let given = arguments["arguments"].as_object().into_iter().flatten();
                let given: BTreeMap<_, _> = given.map(|(name, value)| (name, text(value))).collect();
                call("prompts/get", json!({"name": needed("name")?, "arguments": given})).await
            }
        }
    }
}

impl Tool for Remote {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn toolset(&self) -> &str {
        &self.line.settings.name
    }

    fn least_role(&self) -> Role {
        self.line.settings.role
    }

    fn footprint(&self, _arguments: &Value, _context: &ToolContext) -> Footprint {
        if self.read_only { Footprint::Nothing } else { Footprint::Everything }
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        if !self.read_only && self.line.surroundings.secrets.holds_mask(&arguments.to_string()) {
            return Err(masked_call());
        }
        let answer = Handle::current().block_on(async {
            tokio::select! {
                answer = self.perform(arguments, context) => answer,
                never = pulse(context) => match never {},
            }
        })?;
        let reader = Reader::new(&self.line.surroundings, context);
        let text = match self.action {
            Action::Call => reader.result(&answer),
            Action::ReadResource => reader.resources(&answer),
            Action::GetPrompt => reader.prompt(&answer),
            Action::ListResources | Action::ListPrompts => answer.to_string(),
        };
        if answer["isError"] == true { Err(ToolError::Failed(text)) } else { Ok(text) }
    }
}

/// The server's `timeout` bounds a call, so the turn's idle limit must not.
async fn pulse(context: &ToolContext) -> Infallible {
    loop {
        (context.pulse)();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
