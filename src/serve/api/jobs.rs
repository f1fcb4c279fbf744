//! `/api/jobs`: scheduled jobs, through the same checks as the shell's and the chats'.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use chrono::Utc;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reaches;
use crate::cron::{Asker, Change, Job, JobError, Jobs, run_json};
use crate::serve::http::{self, ApiError, App, Json, Path, Query};
use crate::store::{JobId, JobState};

/// Scripts run unconfined, so they are left to the shell.
const FIELDS: [&str; 14] = [
    "name",
    "schedule",
    "timezone",
    "repeat",
    "deliver",
    "prompt",
    "reminder",
    "skills",
    "skill",
    "context_from",
    "enabled_toolsets",
    "model",
    "provider",
    "enabled",
];
const LONGEST_PAGE: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Listing {
    include_disabled: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

impl From<JobError> for ApiError {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Store(error) => error.into(),
            JobError::NotFound(_) => Self::new(StatusCode::NOT_FOUND, "job_not_found", error),
            JobError::Running => Self::conflict(error),
            JobError::Refused(_) | JobError::Schedule(_) => Self::bad_request(error),
        }
    }
}

async fn answer(
    app: App,
    work: impl FnOnce(&App, &Jobs) -> Result<Value, ApiError> + Send + 'static,
) -> Result<Response, ApiError> {
    http::blocking(move || Ok(app.masked(&work(&app, app.gateway.jobs())?))).await
}

fn find(app: &App, id: &str) -> Result<Job, ApiError> {
    let job: Option<Job> = app.store.job(&JobId::new(id))?;
    let reached = job.filter(|job| reaches(app, &job.plan.creator.scope));
    reached.ok_or_else(|| JobError::NotFound(crate::domain::text::title(id)).into())
}

/// Answers with the job as `change` leaves it.
async fn alter(
    app: App,
    id: String,
    change: impl FnOnce(&Jobs, Job) -> Result<Job, JobError> + Send + 'static,
) -> Result<Response, ApiError> {
    answer(app, move |app, jobs| Ok(json!({"job": jobs.job_json(&change(jobs, find(app, &id)?)?)?}))).await
}

/// Also gives `enabled`.
fn read(mut fields: Map<String, Value>) -> Result<(Change, Option<bool>), ApiError> {
    if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
        let (unknown, known) = (crate::domain::text::title(unknown), FIELDS.join(", "));
        return Err(ApiError::bad_request(format!(
            "\"{unknown}\" cannot be set here. The fields are: {known}."
        )));
    }
    if let Some(skill) = fields.remove("skill").filter(Value::is_string) {
        fields.entry("skills").or_insert(json!([skill]));
    }
    let enabled = serde_json::from_value(fields.remove("enabled").unwrap_or_default());
    let enabled =
        enabled.map_err(|_| ApiError::bad_request("`enabled` is true or false.").param("enabled"))?;
    Ok((serde_json::from_value(fields.into()).map_err(ApiError::bad_request)?, enabled))
}

fn switch(jobs: &Jobs, job: Job, enabled: Option<bool>) -> Result<Job, JobError> {
    match enabled {
        Some(true) => jobs.resume(Asker::Shell, job.id.as_str(), Utc::now()),
        Some(false) => jobs.pause(Asker::Shell, job.id.as_str(), Utc::now()),
        None => Ok(job),
    }
}

pub(super) async fn list(State(app): State<App>, Query(query): Query<Listing>) -> Result<Response, ApiError> {
    let all = query.include_disabled.is_some_and(|flag| flag == "1" || flag.eq_ignore_ascii_case("true"));
    let limit = query.limit.unwrap_or(LONGEST_PAGE).min(LONGEST_PAGE);
    answer(app, move |app, jobs| {
        let is_listed =
            |job: &Job| reaches(app, &job.plan.creator.scope) && (all || job.state == JobState::Scheduled);
        let mut rest = jobs.list(Asker::Shell)?.into_iter().filter(is_listed).skip(query.offset.unwrap_or(0));
        let page: Result<Vec<Value>, _> = rest.by_ref().take(limit).map(|job| jobs.job_json(&job)).collect();
        Ok(json!({"jobs": page?, "has_more": rest.next().is_some()}))
    })
    .await
}

pub(super) async fn create(
    State(app): State<App>,
    Json(fields): Json<Map<String, Value>>,
) -> Result<Response, ApiError> {
    let (change, enabled) = read(fields)?;
    answer(app, move |_, jobs| {
        let job = jobs.create(Asker::Shell, &change, Utc::now())?;
        Ok(json!({"job": jobs.job_json(&switch(jobs, job, enabled)?)?}))
    })
    .await
}

pub(super) async fn show(State(app): State<App>, Path(id): Path<String>) -> Result<Response, ApiError> {
    alter(app, id, |_, job| Ok(job)).await
}

pub(super) async fn update(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(fields): Json<Map<String, Value>>,
) -> Result<Response, ApiError> {
    let (change, enabled) = read(fields)?;
    alter(app, id, move |jobs, job| {
        switch(jobs, jobs.edit(Asker::Shell, job.id.as_str(), &change, Utc::now())?, enabled)
    })
    .await
}

pub(super) async fn pause(State(app): State<App>, Path(id): Path<String>) -> Result<Response, ApiError> {
    alter(app, id, |jobs, job| switch(jobs, job, Some(false))).await
}

pub(super) async fn resume(State(app): State<App>, Path(id): Path<String>) -> Result<Response, ApiError> {
    alter(app, id, |jobs, job| switch(jobs, job, Some(true))).await
}

pub(super) async fn run(State(app): State<App>, Path(id): Path<String>) -> Result<Response, ApiError> {
    alter(app, id, |jobs, job| Ok(jobs.run_now(Asker::Shell, job.id.as_str(), Utc::now())?.0)).await
}

pub(super) async fn delete(State(app): State<App>, Path(id): Path<String>) -> Result<Response, ApiError> {
    answer(app, move |app, jobs| {
        jobs.remove(Asker::Shell, find(app, &id)?.id.as_str())?;
        Ok(json!({"ok": true}))
    })
    .await
}

pub(super) async fn runs(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<Listing>,
) -> Result<Response, ApiError> {
    answer(app, move |app, jobs| {
        let job = find(app, &id)?;
        let runs = app.store.job_runs(Some(&job.id), query.limit.unwrap_or(50).min(LONGEST_PAGE) as u32)?;
        Ok(json!({"runs": runs.iter().map(|run| run_json(run, jobs.zone_of(&job.plan))).collect::<Vec<_>>()}))
    })
    .await
}
