//! The skills: listing, reading, and turning them on and off.

use axum::Extension;
use axum::extract::State;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, done, failed, save};
use crate::config::{Change, Config, Readers};
use crate::knowledge::skills::SKILL_FILE;
use crate::knowledge::skills::hub::Hub;
use crate::serve::http::{self, ApiError, App, Json, Path};

/// Each switch rewrites the whole of `skills.disabled`, so two at once would lose one.
static SWITCHING: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub(super) struct Switch {
    enabled: bool,
}

pub(super) async fn list(State(app): State<App>) -> Answer {
    http::blocking(move || Ok(app.masked(&json!({"data": hub(&app)?.0.list()})))).await
}

pub(super) async fn show(State(app): State<App>, Path(name): Path<String>) -> Answer {
    http::blocking(move || {
        let catalogue = app.gateway.workshop().tools.skills().current();
        let skill = catalogue.find(&name).ok_or_else(|| ApiError::not_found("No such skill is loaded."))?;
        let text = skill.read(SKILL_FILE);
        let text = text.map_err(|why| failed(&app, format!("{SKILL_FILE} cannot be read: {why}.")))?;
        Ok(app.masked(&json!({"name": skill.manifest.name, "text": text})))
    })
    .await
}

pub(super) async fn switch(
    State(app): State<App>,
    Extension(readers): Extension<Readers>,
    Path(written): Path<String>,
    Json(Switch { enabled }): Json<Switch>,
) -> Answer {
    http::blocking(move || {
        let _alone = SWITCHING.lock();
        let (hub, config) = hub(&app)?;
        let (name, disabled) = hub.switched(&config, &written, enabled).map_err(ApiError::not_found)?;
        save(&app, readers, Change::default().set("skills.disabled", disabled))?;
        done(&app, format!("{name} is {}.", if enabled { "on" } else { "off" }))
    })
    .await
}

/// The running skills, with the settings as they are saved.
fn hub(app: &App) -> Result<(Hub, Config), ApiError> {
    let config = Config::load(&app.home).map_err(|error| failed(app, error))?;
    Ok((Hub::from_config(&config, app.gateway.workshop().tools.skills().clone()), config))
}
