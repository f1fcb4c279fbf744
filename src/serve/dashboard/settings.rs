//! `/api/settings`: `config.yaml` and `.env`, one key at a time. Of a secret it says only that it is set.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, put};
use axum::{Extension, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::config::{
    Change, Config, ConfigError, ENV_FILE, Readers, Secrets, YAML_FILE, dotted, is_variable,
};
use crate::serve::http::{self, ApiError, App, Json, Path};

const LONGEST_KEY: usize = 256;
/// The keys of a section that say where its requests go. The first that is set decides.
const DESTINATIONS: [&str; 5] = ["base_url", "api_base", "url", "api", "provider"];
/// The keys of a section that may be sent there.
const CREDENTIALS: [&str; 4] = ["api_key", "api_keys", "extra_headers", "headers"];

#[derive(Deserialize)]
struct Typed {
    value: Value,
}

pub(super) fn routes(readers: Readers) -> Router<App> {
    Router::new()
        .route("/api/settings", get(list))
        .route("/api/settings/{key}", put(set).delete(unset))
        .layer(Extension(readers))
}

async fn list(State(app): State<App>, Extension(readers): Extension<Readers>) -> Result<Response, ApiError> {
    http::blocking(move || {
        let config = Arc::new(Config::load(&app.home).map_err(ApiError::conflict)?);
        readers(&config);
        let keys = config.shown_keys().map_err(ApiError::conflict)?;
        let mut settings = Vec::new();
        for (file, section) in [(YAML_FILE, &keys), (ENV_FILE, &config.shown_variables())] {
            for (key, value) in dotted("", section) {
                let name = key.rsplit('.').next().unwrap_or_default();
                let secret = app.secrets.holds_mask(&value.to_string())
                    || value.is_string() && Secrets::is_secret(name, "");
                let (set, value) = (value.as_str() != Some(""), (!secret).then_some(value));
                settings
                    .push(json!({"key": key, "file": file, "secret": secret, "set": set, "value": value}));
            }
        }
        let warnings: Vec<String> = match config.finish() {
            Ok(warnings) => warnings.iter().map(ToString::to_string).collect(),
            Err(errors) => errors.to_string().lines().map(str::to_owned).collect(),
        };
        let (home, known) = (app.home.path().to_string_lossy(), config.known_names());
        Ok(app.masked(&json!({"home": home, "settings": settings, "known": known, "warnings": warnings})))
    })
    .await
}

async fn set(
    State(app): State<App>,
    Extension(readers): Extension<Readers>,
    Path(key): Path<String>,
    Json(Typed { value }): Json<Typed>,
) -> Result<Response, ApiError> {
    let typed = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if value.is_null() || typed.trim().is_empty() || app.secrets.holds_mask(&typed) {
        return Err(
            ApiError::bad_request("The value is empty or masked. Type one, or unset the key.").param("value")
        );
    }
    http::blocking(move || edit(&app, readers, key.trim(), Some(&typed))).await
}

async fn unset(
    State(app): State<App>,
    Extension(readers): Extension<Readers>,
    Path(key): Path<String>,
) -> Result<Response, ApiError> {
    http::blocking(move || edit(&app, readers, key.trim(), None)).await
}

fn edit(app: &App, readers: Readers, key: &str, typed: Option<&str>) -> Result<Response, ApiError> {
    if key.len() > LONGEST_KEY || key.contains('=') || key.split('.').any(str::is_empty) {
        return Err(ApiError::bad_request("Write a key such as agent.max_turns, or a variable.").param("key"));
    }
    let refused = |error: ConfigError| {
        ApiError::bad_request(format!("{}\nNothing was changed.", app.secrets.mask(&error.to_string())))
    };
    let mut change = Change::default();
    match typed {
        Some(typed) => change.set_typed(&app.home, key, typed).map_err(refused)?,
        None => drop(change.unset(key)),
    }
    if let Some((section, _)) = key.rsplit_once('.').filter(|(_, name)| DESTINATIONS.contains(name)) {
        let before = Config::load(&app.home).map_err(refused)?;
        let after = change.try_out(&app.home, readers).map_err(refused)?.config;
        keep_secrets_in_place(app, section, [&before, &*after])?;
    }
    let (trial, changed) = change.save(&app.home, readers).map_err(refused)?;
    if typed.is_none() && !changed {
        let file = if is_variable(key) { ENV_FILE } else { YAML_FILE };
        return Err(ApiError::not_found(format!("{key} is not in {file}.")));
    }
    let overruled =
        trial.config.overruled_by(key).map(|variable| format!("{variable} is set, and wins over {key}"));
    let warnings: Vec<String> = trial.warnings.iter().map(ToString::to_string).chain(overruled).collect();
    Ok(app.masked(&json!({"message": super::reload(app)?, "warnings": warnings})))
}

/// The page cannot read a secret, so it must not send one to a server that it was not given for.
fn keep_secrets_in_place(app: &App, section: &str, configs: [&Config; 2]) -> Result<(), ApiError> {
    let [before, after] = configs.map(|config| config.shown(section).unwrap_or_default());
    let destination = |keys: &Value| {
        let mut written = DESTINATIONS.iter().filter_map(|name| keys[*name].as_str());
        let written = written.find(|text| !text.is_empty())?;
        Some(
            Url::parse(written)
                .map_or_else(|_| written.to_lowercase(), |url| url.origin().ascii_serialization()),
        )
    };
    let secret = CREDENTIALS.iter().filter(|name| app.secrets.holds_mask(&after[**name].to_string()));
    let names: Vec<String> = secret.map(|name| format!("{section}.{name}")).collect();
    if names.is_empty() || destination(&before) == destination(&after) {
        return Ok(());
    }
    let problem = format!(
        "That would send {} to another server. Remove the secret, make this change, and then set the new one.\n\
         Nothing was changed.",
        names.join(" and ")
    );
    Err(ApiError::new(StatusCode::CONFLICT, "secret_would_move", problem))
}
