//! Home Assistant's REST API, which refuses what `homeassistant/components/api` refuses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub const TOKEN: &str = "long-lived-token-0123456789";

pub struct HomeAssistant {
    pub url: String,
    house: Arc<Mutex<House>>,
}

#[derive(Default)]
struct House {
    states: BTreeMap<String, Value>,
    requests: Vec<String>,
}

impl HomeAssistant {
    /// With the entities of `tests/interop/home_assistant_server.py`.
    pub async fn start() -> Self {
        let house = Arc::<Mutex<House>>::default();
        let shared = house.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            std::future::ready(shared.lock().unwrap().answer(&method, &uri, &headers, &body))
        };
        let server = Self { url: super::serve(axum::Router::new().fallback(answer)).await, house };
        server.add("input_boolean.lamp", "off", json!({"friendly_name": "Kitchen lamp"}));
        server.add("input_boolean.fan", "off", json!({"friendly_name": "Fan"}));
        server.add("input_number.heat", "17.0", json!({"friendly_name": "Heat", "min": 5.0, "max": 30.0}));
        server.add("schedule.bins", "off", json!({"friendly_name": "Bins"}));
        server
    }

    pub fn add(&self, id: &str, state: &str, attributes: Value) {
        let time = "2026-01-05T07:00:00+00:00";
        let state = json!({"entity_id": id, "state": state, "attributes": attributes, "last_changed": time, "last_updated": time});
        self.house.lock().unwrap().states.insert(id.to_owned(), state);
    }

    pub fn requests(&self) -> Vec<String> {
        self.house.lock().unwrap().requests.clone()
    }
}

fn bare(status: StatusCode) -> Response {
    (status, format!("{}: {}", status.as_u16(), status.canonical_reason().unwrap())).into_response()
}

fn explained(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"message": message}))).into_response()
}

impl House {
    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        self.requests.push(format!("{method} {uri}"));
        let Some(path) = uri.path().strip_prefix("/api/") else { return bare(StatusCode::NOT_FOUND) };
        if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {TOKEN}")) {
            return bare(StatusCode::UNAUTHORIZED);
        }
        match (method.as_str(), &path.split('/').collect::<Vec<_>>()[..], serde_json::from_str::<Value>(body)) {
            ("GET", ["states"], _) => Json(self.states.values().collect::<Vec<_>>()).into_response(),
            ("GET", ["states", id], _) => match self.states.get(*id) {
                Some(state) => Json(state).into_response(),
                None => explained(StatusCode::NOT_FOUND, "Entity not found."),
            },
            ("GET", ["services"], _) => Json(json!([
                {"domain": "input_boolean", "services": {"turn_on": {"fields": {}}}},
                {"domain": "input_number", "services": {"set_value": {"fields": {"value": {"required": true}}}}},
                {"domain": "schedule", "services": {"get_schedule": {"fields": {}, "response": {"optional": false}}}},
                {"domain": "shell_command", "services": {"hello": {"fields": {}}}},
            ]))
            .into_response(),
            ("POST", _, Err(_)) => explained(StatusCode::BAD_REQUEST, "The body is not JSON."),
            ("POST", ["template"], Ok(asked)) if asked["template"] == "{{ area_entities(area) | tojson }}" => {
                let is_attic = asked["variables"]["area"].as_str().unwrap().eq_ignore_ascii_case("attic");
                if is_attic { r#"["input_boolean.fan"]"# } else { "[]" }.into_response()
            }
            ("POST", ["services", domain, service], Ok(data)) => {
                self.call(&format!("{domain}.{service}"), &data, uri.query() == Some("return_response"))
            }
            _ => bare(StatusCode::NOT_FOUND),
        }
    }

    fn call(&mut self, service: &str, data: &Value, wants_response: bool) -> Response {
        if wants_response != (service == "schedule.get_schedule") {
            return explained(StatusCode::BAD_REQUEST, "This service needs the opposite return_response.");
        }
        let fields = data.as_object().map_or(0, |fields| fields.len());
        let new = match (service, fields, data["value"].as_f64()) {
            ("input_boolean.turn_on", 1, _) => "on".to_owned(),
            ("input_number.set_value", 2, Some(value)) => format!("{value:.1}"),
            ("schedule.get_schedule", 1, _) => {
                let week = json!({"schedule.bins": {"monday": [{"from": "07:00:00", "to": "08:00:00"}]}});
                return Json(json!({"changed_states": [], "service_response": week})).into_response();
            }
            _ => return bare(StatusCode::BAD_REQUEST),
        };
        // An entity that does not exist is no error.
        let changed = data["entity_id"].as_str().and_then(|id| self.states.get_mut(id)).map(|state| {
            state["state"] = new.into();
            state.clone()
        });
        Json(Vec::from_iter(changed)).into_response()
    }
}
