//! The API, with OpenAI's and Hermes's routes. The dashboard serves the same handlers behind its cookie.
//!
//! Every caller is an owner, and speaks in the owner's scope. Only the dashboard reads other scopes.

mod catalogue;
mod chat;
mod completions;
mod door;
mod exchange;
mod input;
mod jobs;
mod outcome;
mod responses;
mod runs;
mod sessions;
mod settings;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::response::sse::Event;
use axum::routing::{MethodFilter, MethodRouter, on};
use serde_json::Value;

pub(crate) use door::door;
pub(crate) use settings::Settings;

use super::http::{App, Entrance};
use crate::domain::{Scope, Timestamp};

const LARGEST_BODY: usize = 10_000_000;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
enum Verb {
    Get,
    Post,
    Patch,
    Delete,
}

struct Route {
    /// Its `operationId` in `openapi.json`.
    name: &'static str,
    verb: Verb,
    path: &'static str,
    handler: MethodRouter<App>,
}

pub(crate) fn routes() -> Router<App> {
    let all = table().into_iter().fold(Router::new(), |all, route| all.route(route.path, route.handler));
    all.layer(DefaultBodyLimit::max(LARGEST_BODY))
}

fn table() -> Vec<Route> {
    use Verb::{Delete, Get, Patch, Post};
    vec![
        route("openapi", Get, "/openapi.json", catalogue::description),
        route("health_detailed", Get, "/health/detailed", catalogue::detailed_health),
        route("models", Get, "/v1/models", catalogue::models),
        route("capabilities", Get, "/v1/capabilities", catalogue::capabilities),
        route("skills", Get, "/v1/skills", catalogue::skills),
        route("toolsets", Get, "/v1/toolsets", catalogue::toolsets),
        route("commands", Get, "/api/commands", catalogue::commands),
        route("chat_completions", Post, "/v1/chat/completions", completions::create),
        route("responses", Post, "/v1/responses", responses::create),
        route("response", Get, "/v1/responses/{id}", responses::show),
        route("response_delete", Delete, "/v1/responses/{id}", responses::delete),
        route("runs", Post, "/v1/runs", runs::create),
        route("run_status", Get, "/v1/runs/{id}", runs::show),
        route("run_events", Get, "/v1/runs/{id}/events", runs::events),
        route("run_approval", Post, "/v1/runs/{id}/approval", runs::approval),
        route("run_stop", Post, "/v1/runs/{id}/stop", runs::stop),
        route("sessions", Get, "/api/sessions", sessions::list),
        route("session_create", Post, "/api/sessions", sessions::create),
        route("session", Get, "/api/sessions/{id}", sessions::show),
        route("session_update", Patch, "/api/sessions/{id}", sessions::update),
        route("session_delete", Delete, "/api/sessions/{id}", sessions::delete),
        route("session_messages", Get, "/api/sessions/{id}/messages", sessions::messages),
        route("session_fork", Post, "/api/sessions/{id}/fork", sessions::fork),
        route("session_chat", Post, "/api/sessions/{id}/chat", chat::whole),
        route("session_chat_stream", Post, "/api/sessions/{id}/chat/stream", chat::streamed),
        route("session_watch", Get, "/api/sessions/{id}/chat/stream", chat::watch),
        route("session_say", Post, "/api/sessions/{id}/say", chat::say),
        route("jobs", Get, "/api/jobs", jobs::list),
        route("job_create", Post, "/api/jobs", jobs::create),
        route("job", Get, "/api/jobs/{id}", jobs::show),
        route("job_update", Patch, "/api/jobs/{id}", jobs::update),
        route("job_delete", Delete, "/api/jobs/{id}", jobs::delete),
        route("job_pause", Post, "/api/jobs/{id}/pause", jobs::pause),
        route("job_resume", Post, "/api/jobs/{id}/resume", jobs::resume),
        route("job_run", Post, "/api/jobs/{id}/run", jobs::run),
        route("job_runs", Get, "/api/jobs/{id}/runs", jobs::runs),
    ]
}

fn route<T: 'static>(
    name: &'static str,
    verb: Verb,
    path: &'static str,
    handler: impl Handler<T, App>,
) -> Route {
    let filter = match verb {
        Verb::Get => MethodFilter::GET,
        Verb::Post => MethodFilter::POST,
        Verb::Patch => MethodFilter::PATCH,
        Verb::Delete => MethodFilter::DELETE,
    };
    Route { name, verb, path, handler: on(filter, handler) }
}

fn reaches(app: &App, scope: &Scope) -> bool {
    app.entrance == Entrance::Dashboard || *scope == Scope::owner()
}

/// As Hermes writes times.
fn seconds(time: Timestamp) -> f64 {
    time.timestamp_millis() as f64 / 1000.0
}

fn data(value: &Value) -> Event {
    Event::default().data(value.to_string())
}

fn named(name: &str, value: &Value) -> Event {
    Event::default().event(name).data(value.to_string())
}
