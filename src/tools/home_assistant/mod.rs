//! The `homeassistant` toolset: four tools that read a home's state and call its services.

mod answers;
mod client;

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::Config;
use crate::domain::{Tool, ToolContext, ToolError, ToolSpec, text};
use answers::{Domain, State};
use client::Server;

/// Their services run commands or code on the server, or send requests from it.
const BLOCKED: [&str; 6] =
    ["command_line", "hassio", "pyscript", "python_script", "rest_command", "shell_command"];
const LONGEST_ID: usize = 255;

#[derive(Clone, Copy)]
enum Action {
    ListEntities,
    GetState,
    ListServices,
    CallService,
}

struct HomeAssistant {
    action: Action,
    server: Result<Arc<Server>, &'static str>,
}

pub(super) fn tools(config: &Config) -> [Arc<dyn Tool>; 4] {
    let server = Server::from_config(config).map(Arc::new);
    [Action::ListEntities, Action::GetState, Action::ListServices, Action::CallService]
        .map(|action| Arc::new(HomeAssistant { action, server: server.clone() }) as Arc<dyn Tool>)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    domain: String,
    area: String,
    offset: usize,
    entity_id: String,
    service: String,
    data: Value,
    return_response: bool,
}

impl Tool for HomeAssistant {
    fn spec(&self) -> ToolSpec {
        let (string, offset) =
            (json!({"type": "string"}), json!({"type": "integer", "description": "To read on after a cut"}));
        let domain = json!({"type": "string", "description": "Such as light, climate or sensor"});
        let (name, description, required, properties): (_, _, &[&str], _) = match self.action {
            Action::ListEntities => (
                "ha_list_entities",
                "List the smart home's devices and sensors in Home Assistant, with their states.",
                &[],
                json!({"domain": domain, "area": {"type": "string", "description": "A room, or part of a name"}, "offset": offset}),
            ),
            Action::GetState => (
                "ha_get_state",
                "Get one Home Assistant entity's state and attributes.",
                &["entity_id"],
                json!({"entity_id": string}),
            ),
            Action::ListServices => (
                "ha_list_services",
                "List what Home Assistant can do. With a domain, also each service's fields.",
                &[],
                json!({"domain": domain, "offset": offset}),
            ),
            Action::CallService => (
                "ha_call_service",
                "Control a smart home device through a Home Assistant service, such as light turn_on.",
                &["domain", "service"],
                json!({
                    "domain": domain, "service": string, "entity_id": string,
                    "data": {"type": "string", "description": "A JSON object, such as {\"brightness\": 128}"},
                    "return_response": {"type": "boolean", "description": "For a service that returns data, such as a forecast"},
                }),
            ),
        };
        ToolSpec {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: json!({"type": "object", "required": required, "properties": properties}),
        }
    }

    fn toolset(&self) -> &str {
        "homeassistant"
    }

    fn missing(&self) -> Option<String> {
        self.server.as_ref().err().map(|missing| (*missing).to_owned())
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let server = self.server.as_ref().map_err(|missing| ToolError::Failed((*missing).to_owned()))?;
        let arguments: Arguments = serde_json::from_value(arguments)?;
        let answer = match self.action {
            Action::ListEntities => list_entities(server, &arguments, context)?,
            Action::GetState => {
                let path = format!("states/{}", entity_id(&arguments.entity_id)?);
                server.ask::<State>(&path, None, context)?.in_full()
            }
            Action::ListServices => list_services(server, &arguments, context)?,
            Action::CallService => call_service(server, &arguments, context)?,
        };
        Ok(answer.to_string())
    }
}

fn list_entities(server: &Server, arguments: &Arguments, context: &ToolContext) -> Result<Value, ToolError> {
    let (domain, area) =
        (optional(&arguments.domain, |domain| name("domain", domain))?, arguments.area.trim());
    let mut states: Vec<State> = server.ask("states", None, context)?;
    if let Some(domain) = domain {
        states.retain(|state| state.entity_id.split('.').next() == Some(&domain));
    }
    if !area.is_empty() {
        // States do not name their area. Only an administrator may ask this; for others, names must do.
        let question = json!({"template": "{{ area_entities(area) | tojson }}", "variables": {"area": area}});
        let inside: HashSet<String> = server.ask("template", Some(&question), context).unwrap_or_default();
        let area = area.to_lowercase();
        states.retain(|state| inside.contains(&state.entity_id) || state.mentions(&area));
    }
    states.sort_by(|one, other| one.entity_id.cmp(&other.entity_id));
    Ok(answers::page("entities", states.iter().map(State::in_short), arguments.offset))
}

fn list_services(server: &Server, arguments: &Arguments, context: &ToolContext) -> Result<Value, ToolError> {
    let wanted = optional(&arguments.domain, open_domain)?;
    let mut domains: Vec<Domain> = server.ask("services", None, context)?;
    domains.retain(|listed| !BLOCKED.contains(&listed.domain.as_str()));
    domains.sort_by(|one, other| one.domain.cmp(&other.domain));
    let Some(wanted) = wanted else {
        return Ok(answers::page("domains", domains.iter().map(Domain::in_short), arguments.offset));
    };
    let found = domains.iter().find(|listed| listed.domain == wanted).ok_or_else(|| {
        ToolError::Failed(format!("there are no services for {wanted}: leave `domain` out to see all"))
    })?;
    Ok(answers::page("services", found.in_full(), arguments.offset))
}

fn call_service(server: &Server, arguments: &Arguments, context: &ToolContext) -> Result<Value, ToolError> {
    let (domain, service) = (open_domain(&arguments.domain)?, name("service", &arguments.service)?);
    let written = arguments.data.as_str().unwrap_or_default();
    if server.secrets.holds_mask(written) {
        return Err(super::gate::masked_call());
    }
    let data = optional(written, |data| {
        serde_json::from_str::<Map<String, Value>>(data)
            .map_err(|_| ToolError::Failed("nothing was called: `data` must be a JSON object".to_owned()))
    });
    let mut data = data?.unwrap_or_default();
    data.extend(optional(&arguments.entity_id, entity_id)?.map(|id| ("entity_id".to_owned(), id.into())));
    let query = if arguments.return_response { "?return_response" } else { "" };
    let answer = server.ask(&format!("services/{domain}/{service}{query}"), Some(&data.into()), context)?;
    Ok(answers::of_call(&format!("{domain}.{service}"), answer))
}

fn optional<T>(written: &str, read: impl Fn(&str) -> Result<T, ToolError>) -> Result<Option<T>, ToolError> {
    Some(written.trim()).filter(|written| !written.is_empty()).map(read).transpose()
}

fn open_domain(written: &str) -> Result<String, ToolError> {
    let domain = name("domain", written)?;
    if BLOCKED.contains(&domain.as_str()) {
        return Err(ToolError::Denied(format!(
            "{domain} is blocked, since its services run code or send requests from the server. Do not work around that"
        )));
    }
    Ok(domain)
}

/// Nothing in it has a meaning in a URL.
fn is_name(text: &str) -> bool {
    (1..=LONGEST_ID).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn name(what: &str, written: &str) -> Result<String, ToolError> {
    let name = Some(written.trim()).filter(|name| is_name(name)).map(str::to_ascii_lowercase);
    name.ok_or_else(|| ToolError::Failed(format!("`{what}` must be one word of letters, digits and _")))
}

fn entity_id(written: &str) -> Result<String, ToolError> {
    match written.trim().split_once('.') {
        Some((domain, object)) if is_name(domain) && is_name(object) => {
            Ok(written.trim().to_ascii_lowercase())
        }
        _ => Err(ToolError::Failed(format!(
            "{:?} is not an entity id such as light.kitchen: see ha_list_entities",
            text::one_line(written, 80)
        ))),
    }
}
