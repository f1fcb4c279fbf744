//! `/api/setup`: the first run. The steps are those of `petasos setup`, which the command line lends.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::serve::http::{self, ApiError, App, Json};

/// All but [`Self::owner`] block. An error is for the person at the page, and holds no secret.
pub(crate) trait Installer: Send + Sync {
    /// The providers and the platforms, of which those in `running` are connected.
    fn choices(&self, running: &[String]) -> Result<Value, String>;

    fn list_models(&self, choice: ModelChoice) -> Result<Vec<String>, String>;

    /// Saves the model once it has answered.
    fn connect_model(&self, choice: ModelChoice) -> Result<(), String>;

    /// Checks the credentials. The bot is saved and started once it has an owner, which may be later.
    fn connect_bot(&self, choice: BotChoice, running: &[String]) -> Result<(), String>;

    /// Of the latest bot.
    fn owner(&self) -> Owner;
}

#[derive(Deserialize)]
pub(crate) struct ModelChoice {
    /// A name or an address.
    pub(crate) provider: String,
    pub(crate) api_key: Option<String>,
    pub(crate) model: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct BotChoice {
    pub(crate) platform: String,
    /// By variable. One that is left out keeps its value.
    #[serde(default)]
    pub(crate) credentials: HashMap<String, String>,
}

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum Owner {
    None,
    Waiting { bot: String, code: String, how: String, note: Option<String> },
    Done { bot: String, people: String },
    Failed { problem: String },
}

type Lent = Extension<Arc<dyn Installer>>;

pub(super) fn routes(installer: Arc<dyn Installer>) -> Router<App> {
    Router::new()
        .route("/api/setup", get(choices))
        .route("/api/setup/models", post(list_models))
        .route("/api/setup/model", post(connect_model))
        .route("/api/setup/bot", post(connect_bot))
        .route("/api/setup/owner", get(owner))
        .layer(Extension(installer))
}

/// The model and the platforms that are in use.
async fn in_use(app: &App) -> (Option<String>, Vec<String>) {
    let report = app.gateway.report().await;
    (report.model, report.platforms.iter().map(|report| report.platform.to_string()).collect())
}

async fn choices(State(app): State<App>, Extension(installer): Lent) -> Result<Response, ApiError> {
    let (model, running) = in_use(&app).await;
    let mut choices = http::blocking(move || installer.choices(&running).map_err(ApiError::conflict)).await?;
    choices["model"] = json!(model);
    Ok(app.masked(&choices))
}

async fn list_models(
    State(app): State<App>,
    Extension(installer): Lent,
    Json(choice): Json<ModelChoice>,
) -> Result<Response, ApiError> {
    let models = http::blocking(move || installer.list_models(choice).map_err(ApiError::bad_request)).await?;
    Ok(app.masked(&json!({"models": models})))
}

async fn connect_model(
    State(app): State<App>,
    Extension(installer): Lent,
    Json(choice): Json<ModelChoice>,
) -> Result<Response, ApiError> {
    let model = choice.model.as_deref().unwrap_or_default().trim().to_owned();
    if model.is_empty() {
        return Err(ApiError::bad_request("Choose a model.").param("model"));
    }
    http::blocking(move || {
        installer.connect_model(choice).map_err(ApiError::bad_request)?;
        super::reload(&app)?;
        Ok(app.masked(&json!({"model": model})))
    })
    .await
}

async fn connect_bot(
    State(app): State<App>,
    Extension(installer): Lent,
    Json(choice): Json<BotChoice>,
) -> Result<Response, ApiError> {
    let (_, running) = in_use(&app).await;
    http::blocking(move || {
        installer.connect_bot(choice, &running).map_err(ApiError::bad_request)?;
        Ok(app.masked(&installer.owner()))
    })
    .await
}

async fn owner(State(app): State<App>, Extension(installer): Lent) -> Response {
    app.masked(&installer.owner())
}
