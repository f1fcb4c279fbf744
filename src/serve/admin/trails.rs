//! What became of each message of a conversation.

use axum::extract::State;
use serde::Deserialize;

use super::{Answer, bounded};
use crate::domain::text;
use crate::serve::http::{self, ApiError, App, Path, Query};

/// In characters. The conversation itself has the whole texts.
const EXCERPT: usize = 300;

#[derive(Deserialize)]
pub(super) struct Paging {
    limit: Option<u32>,
    before: Option<i64>,
}

pub(super) async fn list(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer {
    let limit = bounded("limit", paging.limit, 50, 500)?;
    http::blocking(move || {
        let session = app.store.session_named(&id)?;
        let session = session.ok_or_else(|| ApiError::not_found("There is no such conversation."))?;
        let excerpt = |whole: &str| text::shorten(&app.secrets.mask(whole), EXCERPT).into_owned();
        Ok(app.masked(&app.store.trails(&session, paging.before, limit, &excerpt)?))
    })
    .await
}
