//! Home Assistant's REST and WebSocket APIs, which refuse what its components `api` and `websocket_api` refuse.
//!
//! As a platform it has one chat. What a person "says" is the new state of an entity, and Eve's are not watched.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tokio_tungstenite::tungstenite::Message;

use super::chat::{Person, Place, User};
use super::desk::{Desk, Wording, kept_by_desk};
use super::{EVE, Facts, Platform, World, net};

pub const TOKEN: &str = "long-lived-token-0123456789";
const PLACE: Place = Place { chat: 1, thread: None };
const WORDING: Wording = Wording {
    rate_limit: |seconds| {
        ([("retry-after", seconds.to_string())], bare(StatusCode::TOO_MANY_REQUESTS)).into_response()
    },
    error: |status, _| bare(StatusCode::from_u16(status).unwrap()),
};

#[derive(Clone)]
pub struct HomeAssistant {
    pub url: String,
    house: Arc<Mutex<House>>,
    events: broadcast::Sender<Value>,
    desk: Desk,
}

#[derive(Default)]
struct House {
    states: BTreeMap<String, Value>,
    requests: Vec<String>,
    notification_ids: Vec<Value>,
    last_event: Value,
}

impl HomeAssistant {
    /// With the entities of `tests/interop/home_assistant_server.py`.
    pub async fn start() -> Self {
        let (house, events, desk) = (Arc::default(), broadcast::Sender::new(1024), Desk::default());
        let mut server = Self { url: String::new(), house, events, desk };
        let router = axum::Router::new().route("/api/websocket", get(Self::upgrade)).fallback(Self::answer);
        server.url = net::serve(router.with_state(server.clone())).await;
        server.add("input_boolean.lamp", "off", json!({"friendly_name": "Kitchen lamp"}));
        server.add("input_boolean.fan", "off", json!({"friendly_name": "Fan"}));
        server.add("input_number.heat", "17.0", json!({"friendly_name": "Heat", "min": 5.0, "max": 30.0}));
        server.add("schedule.bins", "off", json!({"friendly_name": "Bins"}));
        server
    }

    /// Sets an entity's state, and tells the subscribers.
    pub fn add(&self, id: &str, state: &str, attributes: Value) {
        let time = chrono::Utc::now().to_rfc3339();
        let new = json!({"entity_id": id, "state": state, "attributes": attributes, "last_changed": time, "last_updated": time});
        let mut house = self.house.lock().unwrap();
        let old = house.states.insert(id.to_owned(), new.clone());
        let data = json!({"entity_id": id, "old_state": old, "new_state": new});
        house.last_event = json!({"event_type": "state_changed", "data": data, "time_fired": time});
        self.events.send(house.last_event.clone()).ok();
    }

    pub fn requests(&self) -> Vec<String> {
        self.house.lock().unwrap().requests.clone()
    }

    async fn answer(
        State(server): State<Self>,
        method: Method,
        uri: Uri,
        headers: HeaderMap,
        body: String,
    ) -> Response {
        let answer = server.house.lock().unwrap().answer(&method, &uri, &headers, &body);
        let service = uri.path().trim_start_matches("/api/services/");
        let is_notification = ["persistent_notification/create", "notify/phone"].contains(&service);
        if !is_notification || answer.status() == StatusCode::UNAUTHORIZED {
            return answer;
        }
        let data: Value = serde_json::from_str(&body).unwrap_or_default();
        let logged = json!({"service": service, "data": data});
        server.desk.attend(WORDING, ("notify", logged, None), || server.notify(service, &data)).await
    }

    fn notify(&self, service: &str, data: &Value) -> Result<Response, String> {
        let is_persistent = service.starts_with("persistent");
        let known =
            |key: &String| key == "message" || key == "title" || is_persistent && key == "notification_id";
        let markup = data["message"].as_str().filter(|_| data.as_object().unwrap().keys().all(known));
        let markup = markup.ok_or("the data does not fit the service's schema")?;
        let (ids, id) = (&mut self.house.lock().unwrap().notification_ids, &data["notification_id"]);
        if id.is_null() || !ids.contains(id) {
            ids.push(id.clone());
            self.desk.post(ids.len() as i64, PLACE, markup, markup, None);
        }
        Ok(Json(json!([])).into_response())
    }

    async fn upgrade(State(server): State<Self>, request: Request) -> Response {
        let desk = server.desk.clone();
        let talk = async move |socket| _ = server.talk(socket).await;
        desk.attend(WORDING, ("websocket", Value::Null, None), || Ok(net::upgrade(request, talk))).await
    }

    async fn talk(&self, mut socket: net::Socket) -> Option<()> {
        let mut ask = async |said: Value| -> Option<Value> {
            socket.send(Message::Text(said.to_string())).await.ok()?;
            serde_json::from_str(socket.next().await?.ok()?.to_text().ok()?).ok()
        };
        if ask(json!({"type": "auth_required"})).await? != json!({"type": "auth", "access_token": TOKEN}) {
            ask(json!({"type": "auth_invalid", "message": "Invalid access token or password"})).await;
            return None;
        }
        let command = ask(json!({"type": "auth_ok"})).await?;
        let id = command["id"].as_u64().filter(|id| *id > 0);
        if id.is_none()
            || command != json!({"id": id, "type": "subscribe_events", "event_type": "state_changed"})
        {
            self.desk.refuse(format!("not a subscription: {command}"));
        }
        let (mut events, mut said) =
            (self.events.subscribe(), json!({"id": id, "type": "result", "success": true}));
        self.desk.connected();
        loop {
            socket.send(Message::Text(said.to_string())).await.ok()?;
            said = loop {
                tokio::select! {
                    event = events.recv() => break json!({"id": id, "type": "event", "event": event.ok()?}),
                    heard = socket.next() => drop(heard?.ok()?),
                }
            };
        }
    }
}

#[async_trait(?Send)]
impl Platform for HomeAssistant {
    async fn join(world: &mut World) -> Self {
        let server = Self::start().await;
        world.home.set("platforms.homeassistant.extra.base_url", server.url.as_str());
        world.home.set("platforms.homeassistant.extra.watch_domains", json!(["input_text"]));
        world.home.set_env("HASS_URL", &server.url);
        world.home.set_env("HASS_TOKEN", TOKEN);
        world.platforms.push(Arc::new(server.clone()));
        server
    }

    fn facts(&self) -> Facts {
        let (name, token) = ("homeassistant", ("HASS_TOKEN", TOKEN));
        Facts {
            name,
            token,
            connect: "websocket",
            send: "notify",
            verbatim: false,
            drops_repeats: true,
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        Person { user, place: PLACE, platform: Arc::new(self.clone()) }
    }

    fn user_id(&self, _: User) -> String {
        "homeassistant".to_owned()
    }

    fn chat_id(&self, _: Place) -> String {
        "ha_events".to_owned()
    }

    /// Each time another entity, so that no cooldown applies.
    fn write(&self, user: User, _: Place, text: &str) -> i64 {
        let number = self.house.lock().unwrap().states.len();
        let entity = format!("{}.note_{number}", if user == EVE { "sensor" } else { "input_text" });
        ["", text].iter().for_each(|state| self.add(&entity, state, json!({})));
        number as i64
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (events, event) = (self.events.clone(), self.house.lock().unwrap().last_event.clone());
        Box::new(move || drop(events.send(event.clone())))
    }

    kept_by_desk!();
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
            ("GET", ["config"], _) => Json(json!({"location_name": "Home"})).into_response(),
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
