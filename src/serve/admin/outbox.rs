//! Messages that wait or are parked.

use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, bounded, done};
use crate::domain::ParcelId;
use crate::gateway::control;
use crate::gateway::undelivered::{self, Refusal};
use crate::serve::http::{self, ApiError, App, Path, Query};

#[derive(Deserialize)]
pub(super) struct Most {
    limit: Option<u32>,
}

pub(super) async fn list(State(app): State<App>, Query(most): Query<Most>) -> Answer {
    let limit = bounded("limit", most.limit, 100, 1000)?;
    let (messages, left_out) = app.stored(move |store| undelivered::list(store, limit)).await?;
    let data: Vec<Value> = messages.iter().map(undelivered::as_json).collect();
    Ok(app.masked(&json!({"data": data, "left_out": left_out})))
}

pub(super) async fn retry(State(app): State<App>, Path(id): Path<i64>) -> Answer {
    http::blocking(move || {
        undelivered::retry(&app.store, ParcelId(id))?.map_err(|why| refused(id, why))?;
        control::wake(&app.home);
        done(&app, format!("Message {id} is queued again."))
    })
    .await
}

pub(super) async fn give_up(State(app): State<App>, Path(id): Path<i64>) -> Answer {
    http::blocking(move || {
        undelivered::give_up(&app.store, &app.home, ParcelId(id))?.map_err(|why| refused(id, why))?;
        done(&app, format!("Message {id} is dropped."))
    })
    .await
}

fn refused(id: i64, why: Refusal) -> ApiError {
    let message = format!("Message {id} {why}.");
    if why == Refusal::Unknown { ApiError::not_found(message) } else { ApiError::conflict(message) }
}
