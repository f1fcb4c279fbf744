//! What the dashboard shows and does for whoever runs the machine, across all scopes.
//!
//! The work is done by the functions that the shell commands call. Never serve these without the log-in.

mod logs;
mod memory;
mod outbox;
mod overview;
mod people;
mod skills;
mod trails;

use std::fmt::Display;

use axum::response::Response;
use axum::routing::{delete, get, post, put};
use axum::{Extension, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::dashboard;
use super::http::{ApiError, App};
use crate::config::{Change, Readers};

type Answer = Result<Response, ApiError>;

pub(crate) fn routes(readers: Readers) -> Router<App> {
    Router::new()
        .route("/api/overview", get(overview::show))
        .route("/api/outbox", get(outbox::list))
        .route("/api/outbox/{id}/retry", post(outbox::retry))
        .route("/api/outbox/{id}/drop", post(outbox::give_up))
        .route("/api/sessions/{id}/trails", get(trails::list))
        .route("/api/people", get(people::list))
        .route("/api/people/{account}/role", put(people::set_role))
        .route("/api/pairing", get(people::pairings))
        .route("/api/pairing/allow", post(people::allow))
        .route("/api/pairing/deny", post(people::deny))
        .route("/api/scopes", get(memory::scopes))
        .route("/api/memory", get(memory::list).post(memory::add))
        .route("/api/memory/{id}", delete(memory::remove))
        .route("/api/skills", get(skills::list))
        .route("/api/skills/{name}", get(skills::show).put(skills::switch))
        .route("/api/logs", get(logs::tail))
        .layer(Extension(readers))
}

/// A part of a list that is read whole.
#[derive(Deserialize)]
struct Window {
    limit: Option<u32>,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    q: String,
}

impl Window {
    /// `words` are those of a row in which `q` is looked for.
    fn of<T: Serialize>(&self, app: &App, mut rows: Vec<T>, words: impl Fn(&T) -> String) -> Answer {
        let limit = bounded("limit", self.limit, 200, 1000)? as usize;
        let wanted = self.q.trim().to_lowercase();
        rows.retain(|row| words(row).to_lowercase().contains(&wanted));
        let data: Vec<&T> = rows.iter().skip(self.offset).take(limit).collect();
        Ok(app.masked(&json!({"data": data, "total": rows.len()})))
    }
}

fn bounded(name: &'static str, given: Option<u32>, usual: u32, most: u32) -> Result<u32, ApiError> {
    let number = Some(given.unwrap_or(usual)).filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| ApiError::bad_request(format!("`{name}` must be from 1 to {most}.")).param(name))
}

/// The answer to a change.
fn done(app: &App, message: impl Display) -> Answer {
    Ok(app.masked(&json!({"message": message.to_string()})))
}

/// For errors that may quote a file.
fn failed(app: &App, error: impl Display) -> ApiError {
    ApiError::internal(app.secrets.mask(&error.to_string()))
}

/// Saves a change of the settings, and puts it to work. Blocks.
fn save(app: &App, readers: Readers, change: &Change) -> Result<(), ApiError> {
    change
        .save(&app.home, readers)
        .map_err(|error| ApiError::conflict(app.secrets.mask(&error.to_string())))?;
    dashboard::reload(app).map(drop)
}
