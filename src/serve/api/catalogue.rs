//! What the server says about itself.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use super::exchange::Caller;
use super::table;
use crate::domain::{Envelope, Role};
use crate::gateway::Health;
use crate::serve::http::{self, ApiError, App, Json};

const PLATFORM: &str = "petasos";
/// Under Hermes's names.
const FEATURES: &str = "chat_completions chat_completions_streaming responses_api responses_streaming \
    run_submission run_status run_events_sse run_stop run_approval_response tool_progress_events approval_events \
    session_resources session_chat session_chat_streaming session_fork jobs_admin skills_api";
const MISSING_FEATURES: &str = "admin_config_rw memory_write_api audio_api realtime_voice";

pub(super) async fn description() -> Response {
    ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json")).into_response()
}

/// It is open, so it carries no names and no text.
pub(super) async fn health(State(app): State<App>) -> (StatusCode, Json<Value>) {
    let health = app.gateway.health().await;
    let code = if health == Health::Stuck { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (code, Json(json!({"status": health, "platform": PLATFORM})))
}

pub(super) async fn detailed_health(State(app): State<App>) -> Response {
    let (health, figures) = (app.gateway.health().await, app.gateway.figures().await);
    let platforms: Map<String, Value> =
        figures.platforms.iter().map(|(report, _)| (report.platform.to_string(), json!(report))).collect();
    app.masked(&json!({
        "status": health,
        "platform": PLATFORM,
        "version": env!("CARGO_PKG_VERSION"),
        "gateway_state": "running",
        "active_agents": figures.running_turns,
        "platforms": platforms,
        "pid": std::process::id(),
    }))
}

pub(super) async fn models(caller: Caller) -> Json<Value> {
    let (id, created) = (caller.model_name(), chrono::Utc::now().timestamp());
    let model = json!({"id": id, "object": "model", "created": created, "owned_by": PLATFORM, "root": id, "parent": null});
    Json(json!({"object": "list", "data": [model]}))
}

pub(super) async fn capabilities(caller: Caller) -> Json<Value> {
    let flags =
        |names: &'static str, on: bool| names.split(' ').map(move |name| (name.to_owned(), json!(on)));
    let mut features = Value::Object(flags(FEATURES, true).chain(flags(MISSING_FEATURES, false)).collect());
    features["session_continuity_header"] = json!("X-Hermes-Session-Id");
    features["session_key_header"] = json!("X-Hermes-Session-Key");
    features["cors"] = json!(caller.settings.as_ref().is_some_and(|settings| !settings.origins.is_empty()));
    let endpoints: Map<String, Value> = table()
        .into_iter()
        .map(|route| (route.name.to_owned(), json!({"method": <&str>::from(route.verb), "path": route.path})))
        .collect();
    Json(json!({
        "object": "hermes.api_server.capabilities",
        "platform": PLATFORM,
        "model": caller.model_name(),
        "auth": {"type": "bearer", "required": true},
        "runtime": {"mode": "server_agent", "tool_execution": "server", "split_runtime": false},
        "features": features,
        "endpoints": endpoints,
    }))
}

pub(super) async fn skills(caller: Caller) -> Result<Response, ApiError> {
    http::blocking(move || {
        let (skills, envelope) = (caller.app.gateway.workshop().tools.skills(), Envelope::at(caller.door()));
        let catalogue = skills.current();
        let data = skills.usable(&catalogue, &envelope).map(|skill| {
            json!({"name": skill.manifest.name, "description": skill.manifest.description, "category": skill.category})
        });
        Ok(caller.app.masked(&json!({"object": "list", "data": data.collect::<Vec<_>>()})))
    })
    .await
}

pub(super) async fn toolsets(caller: Caller) -> Result<Json<Value>, ApiError> {
    http::blocking(move || {
        let (platform, mut sets) = (caller.door().to_string(), BTreeMap::<String, (bool, Vec<String>)>::new());
        for state in caller.app.gateway.workshop().tools.states(&platform, Role::Owner)? {
            let (enabled, tools) = sets.entry(state.toolset).or_default();
            *enabled |= state.enabled;
            tools.push(state.name);
        }
        let data = sets.iter().map(|(name, (enabled, tools))| json!({"name": name, "label": name, "enabled": enabled, "tools": tools}));
        Ok(Json(json!({"object": "list", "platform": platform, "data": data.collect::<Vec<_>>()})))
    })
    .await
}

pub(super) async fn commands(State(app): State<App>) -> Json<Value> {
    let all = app.gateway.command_table().iter();
    let data = all
        .map(|command| json!({"name": command.name, "usage": command.usage, "description": command.summary}));
    Json(json!({"object": "list", "data": data.collect::<Vec<_>>()}))
}
