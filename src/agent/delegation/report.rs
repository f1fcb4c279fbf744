//! What the parent is told: each child's summary, and why it ended.

use serde::Serialize;

use super::Parent;
use crate::agent::size;
use crate::domain::{ExitReason, SessionId};
use crate::store::Delegated;

pub(super) const NOT_BEGUN: &str = "it was not started";
pub(super) const CUT_SHORT: &str =
    "a restart interrupted it, outcome unknown: check what it did before you do it again";
pub(super) const AFTER_CRASH: &str =
    "A restart interrupted this call. A task that is not listed was not started.";
/// In characters. Small enough that the report is not cut again as one large result.
const ALL_SUMMARIES: usize = 24_000;
const LEAST_SHARE: usize = 400;

#[derive(Serialize)]
struct Report {
    results: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
struct Entry {
    task_index: usize,
    exit_reason: ExitReason,
    summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<SessionId>,
}

impl Parent<'_> {
    pub(super) fn report(&self, ends: Vec<Delegated>, note: Option<&'static str>) -> String {
        let Self { workshop, blueprint, turn, .. } = self;
        let room = workshop.window(&blueprint.model).map_or(usize::MAX, |window| size::bytes(window / 4));
        let summaries = ends.iter().filter(|end| end.summary.is_some()).count().max(1);
        let share =
            (room.min(ALL_SUMMARIES) / summaries).max(LEAST_SHARE).min(workshop.delegation.longest_summary);
        // Masked first: once cut or escaped, a secret is no longer recognised.
        let fitted = |summary: String| {
            workshop.tools.cut(&workshop.secrets.mask(&summary), share, &blueprint.offer, &turn.envelope)
        };
        let entry = |end: Delegated| Entry {
            task_index: end.index,
            exit_reason: end.reason,
            summary: end.summary.map(fitted),
            error: end.error.or_else(|| (end.reason == ExitReason::Abandoned).then(|| CUT_SHORT.to_owned())),
            session_id: end.session,
        };
        serde_json::to_string(&Report { results: ends.into_iter().map(entry).collect(), note })
            .unwrap_or_default()
    }
}
