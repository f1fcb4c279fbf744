//! People, their roles, and strangers who ask to be let in.

use axum::Extension;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Window, done, save};
use crate::config::Readers;
use crate::domain::{Handle, Role, text};
use crate::gateway::pairing;
use crate::gateway::people::People;
use crate::serve::http::{self, ApiError, App, Json, Path, Query};
use crate::store::{Pairing, Store};

#[derive(Deserialize)]
pub(super) struct NewRole {
    /// `null` lets allowlists and pairing decide again, but only if it is written.
    #[serde(deserialize_with = "Option::deserialize")]
    role: Option<Role>,
}

#[derive(Deserialize)]
pub(super) struct Code {
    platform: String,
    code: String,
}

pub(super) async fn list(State(app): State<App>, Query(window): Query<Window>) -> Answer {
    http::blocking(move || {
        window.of(&app, app.gateway.setup().accounts()?, |known| {
            format!("{} {}", known.account, known.name.as_deref().unwrap_or_default())
        })
    })
    .await
}

pub(super) async fn set_role(
    State(app): State<App>,
    Extension(readers): Extension<Readers>,
    Path(account): Path<String>,
    Json(NewRole { role }): Json<NewRole>,
) -> Answer {
    let account: Handle = account.parse().map_err(ApiError::bad_request)?;
    if !app.gateway.setup().knows(&account.platform) {
        return Err(ApiError::bad_request("There is no such platform: write an account as in telegram:7."));
    }
    http::blocking(move || {
        save(&app, readers, &People::role_change(&account, role))?;
        match role {
            Some(role) => done(&app, format!("{account} has the {role} role.")),
            None => done(&app, format!("Allowlists and pairing decide the role of {account}.")),
        }
    })
    .await
}

pub(super) async fn pairings(State(app): State<App>) -> Answer {
    let pairings = app.stored(Store::pairings).await?;
    Ok(app.masked(&json!({"data": pairings})))
}

pub(super) async fn allow(State(app): State<App>, Json(code): Json<Code>) -> Answer {
    http::blocking(move || {
        let platform = code.request(&app)?.platform;
        let paired =
            pairing::approve(app.gateway.setup(), &platform, &code.code)?.map_err(ApiError::conflict)?;
        done(&app, format!("{} is in, with the {} role.", who(&paired), paired.role.unwrap_or(Role::Member)))
    })
    .await
}

pub(super) async fn deny(State(app): State<App>, Json(code): Json<Code>) -> Answer {
    http::blocking(move || {
        let request = code.request(&app)?;
        app.store.deny_pairing(&request)?;
        done(&app, format!("{} was not let in.", who(&request)))
    })
    .await
}

impl Code {
    /// Looked up first, so that a click on a stale page does not count as a wrong guess.
    fn request(&self, app: &App) -> Result<Pairing, ApiError> {
        let found =
            app.store.pairings()?.into_iter().find(|pairing| pairing.awaits(&self.platform, &self.code));
        found.ok_or_else(|| ApiError::not_found("That request has been settled, or has expired."))
    }
}

fn who(pairing: &Pairing) -> String {
    format!("{} ({}:{})", text::one_line(&pairing.user_name, 64), pairing.platform, pairing.user_id)
}
