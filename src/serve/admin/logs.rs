//! The end of the log.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, bounded, failed};
use crate::domain::text;
use crate::gateway::log_tail::{self, Level};
use crate::serve::http::{self, App, Query};

/// More than the log's files hold by default.
const BYTES_SEARCHED: u64 = 32 << 20;
const LONGEST_LINE: usize = 2000;

#[derive(Deserialize)]
pub(super) struct Filter {
    limit: Option<u32>,
    level: Option<Level>,
    #[serde(default)]
    q: String,
}

#[derive(Serialize)]
struct Line {
    level: Option<Level>,
    text: String,
}

pub(super) async fn tail(State(app): State<App>, Query(filter): Query<Filter>) -> Answer {
    let limit = bounded("limit", filter.limit, 200, 2000)? as usize;
    let (least, wanted) =
        (filter.level.filter(|level| *level > Level::Debug), filter.q.trim().to_lowercase());
    http::blocking(move || {
        let keep = |line: String| {
            let level = Some(Level::of(&line)).filter(|level| *level >= least)?;
            // Again, since a secret may have become known after the line was written.
            let line = app.secrets.mask(&line);
            let fits = wanted.is_empty() || line.to_lowercase().contains(&wanted);
            fits.then(|| Line { level, text: text::shorten(&line, LONGEST_LINE).into_owned() })
        };
        let (lines, _) = log_tail::latest(&app.home, limit, BYTES_SEARCHED, keep)
            .map_err(|error| failed(&app, format!("The log cannot be read: {error}.")))?;
        Ok(app.masked(&json!({"data": lines})))
    })
    .await
}
