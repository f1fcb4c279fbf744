//! The scopes, and what the agent has noted in each.

use axum::extract::State;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, Window, done, failed};
use crate::domain::{Scope, SessionId, Speaker};
use crate::knowledge::memory::{Listed, MemoryError, Operation, Target};
use crate::knowledge::recall::Occasion;
use crate::serve::http::{self, ApiError, App, Json, Path, Query};

#[derive(Deserialize)]
pub(super) struct Whose {
    #[serde(default = "Scope::owner")]
    scope: Scope,
}

#[derive(Deserialize)]
pub(super) struct NewEntry {
    #[serde(default = "Scope::owner")]
    scope: Scope,
    target: Target,
    text: String,
}

#[derive(Serialize)]
struct NamedScope {
    scope: Scope,
    name: Option<String>,
}

pub(super) async fn scopes(State(app): State<App>, Query(window): Query<Window>) -> Answer {
    http::blocking(move || {
        let scopes =
            app.store.scopes()?.into_iter().map(|(scope, name)| NamedScope { scope, name }).collect();
        window.of(&app, scopes, |row| format!("{} {}", row.scope, row.name.as_deref().unwrap_or_default()))
    })
    .await
}

pub(super) async fn list(State(app): State<App>, Query(Whose { scope }): Query<Whose>) -> Answer {
    let show = |entry: &Listed| {
        let threat = entry.threat.as_ref().map(ToString::to_string);
        json!({"id": entry.id(), "target": entry.target.to_string(), "text": entry.text, "threat": threat})
    };
    http::blocking(move || {
        let data: Vec<Value> = entries(&app, &scope)?.iter().map(show).collect();
        Ok(app.masked(&json!({"data": data})))
    })
    .await
}

pub(super) async fn add(State(app): State<App>, Json(entry): Json<NewEntry>) -> Answer {
    http::blocking(move || {
        // Or a slip would make a folder that nobody ever reads.
        if app.store.scopes()?.iter().all(|(scope, _)| *scope != entry.scope) {
            return Err(ApiError::not_found("Nobody has chatted in that scope.").param("scope"));
        }
        let memory = &app.gateway.workshop().memory;
        let writes = memory.change(&occasion(entry.scope), entry.target, &[Operation::add(entry.text)]);
        match writes.map_err(|error| refused(&app, error))?.is_empty() {
            true => done(&app, "That is noted already."),
            false => done(&app, "Noted. New conversations know it."),
        }
    })
    .await
}

pub(super) async fn remove(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(Whose { scope }): Query<Whose>,
) -> Answer {
    http::blocking(move || {
        let entry = entries(&app, &scope)?.into_iter().find(|entry| entry.id() == id);
        let entry = entry.ok_or_else(|| ApiError::not_found("That entry is gone, or has been changed."))?;
        let removed = app.gateway.workshop().memory.remove(&occasion(scope.clone()), &entry);
        removed.map_err(|error| refused(&app, error))?;
        app.store.drop_prompts_and_reviews(&scope)?;
        done(&app, "Removed.")
    })
    .await
}

fn entries(app: &App, scope: &Scope) -> Result<Vec<Listed>, ApiError> {
    app.gateway.workshop().memory.list(scope).map_err(|error| failed(app, error))
}

fn occasion(scope: Scope) -> Occasion {
    Occasion { scope, session: SessionId::generate(Utc::now()), speaker: Speaker::terminal() }
}

/// The errors' own words are meant for a model.
fn refused(app: &App, error: MemoryError) -> ApiError {
    match error {
        MemoryError::File(error) => failed(app, error),
        MemoryError::Full { size, limit, .. } => ApiError::conflict(format!(
            "The memory is full: this would make {size} characters, and the limit is {limit}. Remove an entry first."
        )),
        error => ApiError::bad_request(format!(
            "Not saved: {}.",
            error.to_string().replace("`content`", "the text")
        )),
    }
}
