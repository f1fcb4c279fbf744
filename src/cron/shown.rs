//! Jobs and runs as people and scripts read them. Text is plain, and times are in the job's zone.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::plan::LOCAL;
use super::{Job, Jobs};
use crate::domain::{Timestamp, Zone, text};
use crate::store::{DeliveryStatus, JobRun, JobState, RunStatus, StoreError};

const COMING_RUNS: usize = 3;

pub(crate) fn local_time(time: Timestamp, zone: Zone) -> String {
    time.with_timezone(&zone).format("%a %Y-%m-%d %H:%M %Z").to_string()
}

fn iso(time: Timestamp, zone: Zone) -> String {
    time.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Secs, false)
}

pub(crate) fn run_summary(run: &JobRun) -> String {
    let because =
        |error: &Option<String>| error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    let delivery = match run.delivery {
        DeliveryStatus::None if run.status == RunStatus::Ok => ", nothing sent",
        DeliveryStatus::None => "",
        DeliveryStatus::Pending => ", delivery pending",
        DeliveryStatus::Delivered => ", delivered",
        DeliveryStatus::FailedRetrying => ", delivery failed and is being retried",
        DeliveryStatus::Failed => ", delivery failed",
    };
    let times = if run.slots > 1 { format!(" {} times", run.slots) } else { String::new() };
    format!("{}{times}{}{delivery}{}", run.status, because(&run.error), because(&run.delivery_error))
}

pub(crate) fn run_json(run: &JobRun, zone: Zone) -> Value {
    json!({
        "id": run.id,
        "job_id": run.job,
        "scheduled_at": iso(run.slot, zone),
        "slots": run.slots,
        "started_at": iso(run.started_at, zone),
        "finished_at": run.ended_at.map(|time| iso(time, zone)),
        "status": run.status.to_string(),
        "error": run.error,
        "delivery_status": run.delivery.to_string(),
        "delivery_error": run.delivery_error,
        "session_id": run.session,
    })
}

impl Jobs {
    pub(crate) fn last_run(&self, job: &Job) -> Result<Option<JobRun>, StoreError> {
        Ok(self.store.job_runs(Some(&job.id), 1)?.pop())
    }

    /// When it runs next, or why it does not.
    pub(crate) fn outlook(&self, job: &Job) -> String {
        match (job.next_run_at, &job.paused_reason) {
            (Some(next), _) => local_time(next, self.zone_of(&job.plan)),
            (None, Some(reason)) => format!("{}: {reason}", job.state),
            (None, None) => job.state.to_string(),
        }
    }

    /// For whoever has just made or changed the job.
    pub(crate) fn confirmation(&self, verb: &str, job: &Job) -> String {
        let (plan, zone) = (&job.plan, self.zone_of(&job.plan));
        let kind = if plan.reminder { "reminder" } else { "job" };
        let head = format!("{verb} {kind} {} \"{}\": {}.", job.id, plan.name, plan.schedule);
        let Some(next) = job.next_run_at else { return format!("{head} It is {}.", job.state) };
        let left = plan.most_runs().map_or(COMING_RUNS, |most| most.saturating_sub(job.runs_begun) as usize);
        let times =
            std::iter::once(next).chain(plan.schedule.times_after(next, zone)).take(left.min(COMING_RUNS));
        let times: Vec<String> = times.map(|time| local_time(time, zone)).collect();
        let delivery = match plan.deliver.as_str() {
            LOCAL => "Its output is only saved, under cron/output, and sent nowhere.".to_owned(),
            deliver => format!("Delivers to: {deliver}."),
        };
        format!("{head}\nNext ({zone}): {}.\n{delivery}", times.join("; "))
    }

    /// One line.
    pub(super) fn summary(&self, job: &Job) -> Result<String, StoreError> {
        let next = if job.state == JobState::Scheduled { "next " } else { "" };
        let last =
            self.last_run(job)?.map(|run| format!("; last run {}", text::one_line(&run_summary(&run), 200)));
        Ok(format!(
            "{} ({}): {}; {next}{}{}",
            job.plan.name,
            job.id,
            job.plan.schedule,
            self.outlook(job),
            last.unwrap_or_default()
        ))
    }

    /// With the fields of Hermes's `jobs.json`.
    pub(crate) fn job_json(&self, job: &Job) -> Result<Value, StoreError> {
        let (plan, zone, last) = (&job.plan, self.zone_of(&job.plan), self.last_run(job)?);
        let (last, creator) = (last.as_ref(), &plan.creator);
        let origin = creator.origin.as_ref().map(|origin| {
            json!({
                "platform": origin.address.platform,
                "chat_id": origin.address.chat,
                "chat_name": origin.chat_name,
                "thread_id": origin.address.thread,
                "user_id": creator.speaker.id,
            })
        });
        let mut fields = json!(plan);
        let rest = [
            ("id", json!(job.id)),
            ("creator", json!(creator.speaker.handle())),
            ("scope", json!(creator.scope)),
            ("origin", json!(origin)),
            ("schedule_display", json!(plan.schedule.to_string())),
            ("repeat", json!({"times": plan.most_runs(), "completed": job.runs_begun})),
            ("enabled", json!(job.state == JobState::Scheduled)),
            ("state", json!(job.state.to_string())),
            ("paused_at", json!((job.state == JobState::Paused).then(|| iso(job.state_since, zone)))),
            ("paused_reason", json!(job.paused_reason)),
            ("created_at", json!(iso(job.created_at, zone))),
            ("next_run_at", json!(job.next_run_at.map(|time| iso(time, zone)))),
            ("last_run_at", json!(last.map(|run| iso(run.started_at, zone)))),
            ("last_status", json!(last.map(|run| run.status.to_string()))),
            ("last_error", json!(last.map(|run| &run.error))),
            ("last_delivery_status", json!(last.map(|run| run.delivery.to_string()))),
            ("last_delivery_error", json!(last.map(|run| &run.delivery_error))),
        ];
        rest.into_iter().for_each(|(name, value)| fields[name] = value);
        Ok(fields)
    }
}
