//! What the model is told: JSON that stays whole and small, however large the home is.

use serde::Deserialize;
use serde_json::{Map, Value, json};

/// In bytes. Two of these stay below the size at which a result goes to a file.
const LARGEST_PART: usize = 14_000;
const LARGEST_VALUE: usize = 4000;

#[derive(Deserialize)]
pub(super) struct State {
    pub(super) entity_id: String,
    state: String,
    #[serde(default)]
    attributes: Map<String, Value>,
    last_changed: Option<String>,
    last_updated: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Domain {
    pub(super) domain: String,
    services: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Called {
    Changed(Vec<State>),
    Responded { changed_states: Vec<State>, service_response: Value },
}

impl State {
    /// `words` are in lower case.
    pub(super) fn mentions(&self, words: &str) -> bool {
        let mut names =
            ["friendly_name", "area"].into_iter().filter_map(|key| self.attributes.get(key)?.as_str());
        names.any(|name| name.to_lowercase().contains(words))
    }

    pub(super) fn in_short(&self) -> Value {
        let mut short = json!({"entity_id": self.entity_id, "state": self.state});
        for key in ["friendly_name", "unit_of_measurement"] {
            if let Some(value) = self.attributes.get(key) {
                short[key] = value.clone();
            }
        }
        short
    }

    pub(super) fn in_full(self) -> Value {
        let attributes =
            self.attributes.into_iter().map(|(name, value)| (name, within(value, LARGEST_VALUE)));
        json!({
            "entity_id": self.entity_id, "state": within(self.state.into(), LARGEST_VALUE),
            "attributes": within(attributes.collect(), LARGEST_PART),
            "last_changed": self.last_changed, "last_updated": self.last_updated,
        })
    }
}

impl Domain {
    pub(super) fn in_short(&self) -> Value {
        json!({"domain": self.domain, "services": self.services.keys().collect::<Vec<_>>()})
    }

    pub(super) fn in_full(&self) -> impl ExactSizeIterator<Item = Value> {
        self.services.iter().map(|(name, about)| {
            let mut service = pick(about, &["description", "response"]);
            service.extend([
                ("service".to_owned(), name.as_str().into()),
                ("fields".to_owned(), fields(about).into()),
            ]);
            service.into()
        })
    }
}

/// A section only groups fields on screen, so its fields stand beside the others.
fn fields(about: &Value) -> Map<String, Value> {
    let mut all = Map::new();
    for (name, field) in about["fields"].as_object().into_iter().flatten() {
        if field["fields"].is_object() {
            all.extend(fields(field));
        } else {
            all.insert(name.clone(), pick(field, &["description", "required", "example", "selector"]).into());
        }
    }
    all
}

fn pick(from: &Value, keys: &[&str]) -> Map<String, Value> {
    keys.iter().filter_map(|key| Some(((*key).to_owned(), within(from.get(key)?.clone(), 300)))).collect()
}

/// A value is left out whole, so that no cut can halve a secret.
fn within(value: Value, most: usize) -> Value {
    match value.to_string().len() {
        size if size > most => format!("(left out: {size} bytes)").into(),
        _ => value,
    }
}

/// As many of `items` as fit, from `offset` on.
pub(super) fn page(name: &str, items: impl ExactSizeIterator<Item = Value>, offset: usize) -> Value {
    let (count, mut size) = (items.len(), 0);
    let fitting = items.skip(offset).map(|item| within(item, LARGEST_PART)).take_while(|item| {
        size += item.to_string().len();
        size <= LARGEST_PART
    });
    let shown: Vec<Value> = fitting.collect();
    let next = offset.saturating_add(shown.len());
    let mut page = json!({"count": count, name: shown});
    if next < count {
        page["next_offset"] = next.into();
    }
    page
}

pub(super) fn of_call(service: &str, called: Called) -> Value {
    let (changed, response) = match called {
        Called::Changed(changed) => (changed, None),
        Called::Responded { changed_states, service_response } => (changed_states, Some(service_response)),
    };
    let name = "affected_entities";
    let affected = page(name, changed.iter().map(State::in_short), 0)[name].take();
    let mut answer = json!({"success": true, "service": service, "count": changed.len(), name: affected});
    if let Some(response) = response {
        answer["response"] = within(response, LARGEST_PART);
    }
    answer
}
