//! How an installation is doing, put together from the gateway's report and the store.

use chrono::{Datelike, NaiveDate};
use petasos_adapter::Platform;
use serde::Serialize;

use super::{Health, PlatformReport, Report};
use crate::cron::Job;
use crate::domain::{ParcelId, Timestamp};
use crate::store::{JobState, Queues, Store, StoreError, Tally, Within};

const MOST_LISTED: usize = 5;
pub(crate) const STUCK: &str =
    "The gateway is stuck: its store does not answer. See `petasos logs`, or restart it.";
const DISK_FULL: &str =
    "The disk is full, so no message is taken. Free some space, and work resumes by itself.";

#[derive(Default, Serialize)]
pub(crate) struct Status {
    pub(crate) home: String,
    pub(crate) faults: Vec<String>,
    pub(crate) running: bool,
    pub(crate) pid: Option<u32>,
    pub(crate) version: Option<String>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) health: Option<Health>,
    pub(crate) model: Option<String>,
    pub(crate) platforms: Vec<PlatformStatus>,
    pub(crate) running_turns: u32,
    pub(crate) queues: Queues,
    pub(crate) parked: Vec<Parked>,
    pub(crate) next_jobs: Vec<NextJob>,
    /// `None` if there is no record yet, or it cannot be read.
    pub(crate) spend: Option<Spending>,
}

#[derive(Serialize)]
pub(crate) struct Spending {
    pub(crate) today: Tally,
    pub(crate) month: Tally,
    pub(crate) total: Tally,
}

#[derive(Serialize)]
pub(crate) struct PlatformStatus {
    pub(crate) platform: Platform,
    pub(crate) state: String,
    pub(crate) since: Option<Timestamp>,
    pub(crate) last_success_at: Option<Timestamp>,
    pub(crate) last_delivery_at: Option<Timestamp>,
    pub(crate) last_error: Option<String>,
    pub(crate) last_error_at: Option<Timestamp>,
}

#[derive(Serialize)]
pub(crate) struct Parked {
    pub(crate) id: ParcelId,
    pub(crate) to: String,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct NextJob {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) next_run_at: Timestamp,
}

impl Status {
    pub(crate) fn add_report(&mut self, report: Report) {
        match report.health {
            Health::Ok => {}
            Health::DiskFull => self.faults.push(DISK_FULL.to_owned()),
            Health::Stuck => self.faults.push(STUCK.to_owned()),
        }
        for report in report.platforms {
            let PlatformReport {
                platform,
                state,
                since,
                last_success_at,
                last_error,
                last_error_at,
                problem,
            } = report;
            self.faults.extend(problem.map(|problem| format!("{platform} is {state}: {problem}")));
            let (state, since, last_delivery_at) = (state.to_string(), Some(since), None);
            self.platforms.push(PlatformStatus {
                platform,
                state,
                since,
                last_success_at,
                last_delivery_at,
                last_error,
                last_error_at,
            });
        }
        self.faults.extend(report.faults);
        (self.pid, self.version, self.started_at) =
            (Some(report.pid), Some(report.version), Some(report.started_at));
        (self.health, self.model, self.running_turns) =
            (Some(report.health), report.model, report.running_turns);
    }

    pub(crate) fn add_store(&mut self, store: &Store, today: NaiveDate) -> Result<(), StoreError> {
        self.queues = store.queues()?;
        let since = |day| store.tally(Within::AllScopes, day);
        self.spend = Some(Spending {
            today: since(today)?,
            month: since(today.with_day(1).unwrap_or(today))?,
            total: since(NaiveDate::default())?,
        });
        for platform in &mut self.platforms {
            platform.last_delivery_at = store.last_delivery(&platform.platform)?;
        }
        for message in store.parked(MOST_LISTED as u32)? {
            let (id, to, reason) =
                (message.id, message.parcel.to.to_string(), message.reason.unwrap_or_default());
            self.faults.push(format!("Message {} to {to} is parked: {reason}", id.0));
            self.parked.push(Parked { id, to, reason });
        }
        if self.queues.parked > 0 {
            self.faults.push(format!("{} parked in all: see `petasos outbox list`.", self.queues.parked));
        }
        let jobs: Vec<Job> = store.jobs(None)?;
        let scheduled = jobs.into_iter().filter(|job| job.state == JobState::Scheduled);
        self.next_jobs.extend(scheduled.filter_map(|job| {
            Some(NextJob { next_run_at: job.next_run_at?, id: job.id.to_string(), name: job.plan.name })
        }));
        self.next_jobs.sort_by_key(|job| job.next_run_at);
        self.next_jobs.truncate(MOST_LISTED);
        Ok(())
    }
}
