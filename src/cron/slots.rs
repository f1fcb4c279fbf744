//! The scheduler. Each slot is claimed in one transaction with its errand, or with its record as missed.

use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use tokio::sync::SemaphorePermit;

use super::manage::complete_if_spent;
use super::plan::{LOCAL, Plan};
use super::{Job, Jobs, alarm};
use crate::domain::{Backoff, Errand, Letter, SessionKey, Source, Target, Timestamp, text};
use crate::store::{JobState, JobStep, NewRun, RunStatus, StoreError};

/// Small enough that turns do not wait long for the writer.
const BATCH: u32 = 100;
const MOST_MISSES_AT_ONCE: u32 = 10_000;
/// A timer does not notice that the clock was set, or that the machine slept.
const LONGEST_REST: Duration = Duration::from_secs(60);
/// A clock that goes back by less is waited for, so that no slot comes twice.
const CLOCK_WAS_WRONG: TimeDelta = TimeDelta::hours(3);
const COMPLETED_JOBS_LAST: TimeDelta = TimeDelta::days(30);
const WAIT_FOR_LAST_RUN: TimeDelta = TimeDelta::seconds(10);
const LANES: &str = "agent:main:cron:";
const REMINDER: &str = "reminder";

impl Jobs {
    /// Runs until it is dropped.
    pub(crate) async fn keep_time(self: Arc<Self>) {
        let (mut backoff, mut last_look) = (Backoff::default(), None::<Timestamp>);
        loop {
            let (jobs, now) = (self.clone(), Utc::now());
            let next = self.store.call(move |store| {
                if last_look.is_none_or(|last| last > now + CLOCK_WAS_WRONG) {
                    jobs.realign(now)?;
                }
                jobs.tick(Utc::now())?;
                store.next_job_time()
            });
            match next.await {
                Ok(next) => {
                    (backoff, last_look) = (Backoff::default(), Some(Utc::now().max(now)));
                    tokio::select! {
                        () = self.changed.notified() => {}
                        () = alarm::until(next, LONGEST_REST) => {}
                    }
                }
                Err(error) => {
                    tracing::error!("jobs are waiting: {error}");
                    tokio::time::sleep(backoff.wait()).await;
                }
            }
        }
    }

    /// Claims all that is due, and returns the lanes of the runs. Safe beside another process that does the same.
    pub(crate) fn tick(&self, now: Timestamp) -> Result<Vec<SessionKey>, StoreError> {
        let mut lanes = Vec::new();
        loop {
            let due = self.store.due_jobs(now, BATCH)?;
            if due.is_empty() {
                break;
            }
            let steps = due.into_iter().map(|job| self.step(job, now)).collect::<Result<Vec<_>, _>>()?;
            lanes.extend(self.store.step_jobs(&steps)?.into_iter().flatten().flatten());
        }
        self.store
            .jobs_completed_before(now - COMPLETED_JOBS_LAST)?
            .iter()
            .try_for_each(|id| self.forget(id))?;
        Ok(lanes)
    }

    /// Moves the coming slots that were worked out in another zone, or by a clock that was far ahead.
    pub(crate) fn realign(&self, now: Timestamp) -> Result<(), StoreError> {
        self.follow_clock(now).and_then(|()| self.follow_zone(now))
    }

    fn follow_clock(&self, now: Timestamp) -> Result<(), StoreError> {
        let (horizon, mut steps) = (now + CLOCK_WAS_WRONG, Vec::new());
        for mut job in self.store.jobs_scheduled_after::<Plan>(horizon)? {
            let latest = job.plan.schedule.next_after(horizon, self.zone_of(&job.plan));
            if latest.is_some() && job.next_run_at > latest {
                tracing::warn!(job = %job.id, "the clock has been set back, so its next run is moved");
                self.schedule_after(&mut job, now, now);
                steps.push(JobStep { job, runs: Vec::new() });
            }
        }
        self.save_steps(&steps)
    }

    /// For the jobs that follow `timezone`.
    fn follow_zone(&self, now: Timestamp) -> Result<(), StoreError> {
        let mut steps = Vec::new();
        for mut job in self.store.jobs_outside_zone::<Plan>(self.zone.name())? {
            if job.plan.timezone.is_none() && job.next_run_at > Some(now) {
                let next_in = |zone| job.plan.schedule.next_after(now, zone);
                if job.zone.parse().is_ok_and(|before| next_in(before) != next_in(self.zone)) {
                    self.schedule_after(&mut job, now, now);
                }
                job.zone = self.zone.name().to_owned();
                steps.push(JobStep { job, runs: Vec::new() });
            }
        }
        self.save_steps(&steps)
    }

    fn save_steps(&self, steps: &[JobStep<Plan>]) -> Result<(), StoreError> {
        steps.chunks(BATCH as usize).try_for_each(|steps| self.store.step_jobs(steps).map(drop))
    }

    /// Of the slots that have passed, the last runs if it is within the grace period. The rest are missed.
    fn step(&self, mut job: Job, now: Timestamp) -> Result<JobStep<Plan>, StoreError> {
        let first = job.next_run_at.unwrap_or(now);
        let later =
            job.plan.schedule.times_after(first, self.zone_of(&job.plan)).take_while(|slot| *slot <= now);
        let (passed, last) = (2..=MOST_MISSES_AT_ONCE).zip(later).last().unwrap_or((1, first));
        self.schedule_after(&mut job, last, now);
        let in_time = now - last <= self.settings.grace && job.next_run_at.is_none_or(|next| next > now);
        let missed = passed - u32::from(in_time);

        let mut runs = Vec::new();
        if missed > 0 {
            tracing::warn!(job = %job.id, "missed {missed} run(s), from {first}");
            let mut record = NewRun { slots: missed, ..record(RunStatus::Missed, first, now) };
            // No later run will make up for it, so an errand tells its creator.
            if job.plan.schedule.is_once() {
                record.errand = Some(self.errand(&job, first, Vec::new()));
            }
            runs.push(record);
        }
        let overlaps = in_time && self.store.job_is_running(&job.id)?;
        if overlaps && job.plan.schedule.is_once() {
            // It has no later slot, so it waits.
            job.next_run_at = Some(now + WAIT_FOR_LAST_RUN);
            job.state = JobState::Scheduled;
        } else if overlaps {
            tracing::warn!(job = %job.id, "a run is skipped, because the last has not ended");
            runs.push(record(RunStatus::Skipped, last, now));
        } else if in_time {
            runs.push(self.begin_run(&mut job, last, now)?);
        }
        Ok(JobStep { job, runs })
    }

    pub(super) fn begin_run(
        &self,
        job: &mut Job,
        slot: Timestamp,
        now: Timestamp,
    ) -> Result<NewRun, StoreError> {
        job.runs_begun = job.runs_begun.saturating_add(1);
        complete_if_spent(job, now);
        let (targets, target_error) = self.targets(&job.plan)?;
        Ok(NewRun {
            errand: Some(self.errand(job, slot, targets)),
            target_error,
            ..record(RunStatus::Running, slot, now)
        })
    }

    /// With the reason, if one of them cannot be had.
    pub(super) fn targets(&self, plan: &Plan) -> Result<(Vec<Target>, Option<String>), StoreError> {
        let (mut targets, mut error) = (Vec::<Target>::new(), None);
        for entry in plan.deliver.split(',').filter(|entry| *entry != LOCAL) {
            let found = self.host.resolve(entry, &plan.creator)?.map_err(|problem| error = Some(problem));
            for target in found.unwrap_or_default() {
                if targets.iter().all(|other| other.address != target.address) {
                    targets.push(target);
                }
            }
        }
        Ok((targets, error))
    }

    fn errand(&self, job: &Job, slot: Timestamp, targets: Vec<Target>) -> (String, Letter) {
        let plan = &job.plan;
        let errand = Errand {
            heading: (self.settings.wraps && !plan.reminder)
                .then(|| format!("**{}**", text::literal(&plan.name))),
            job_id: Some(job.id.to_string()),
            tells_targets_of_failure: false,
            mirrored: self.settings.mirrors,
            model: plan.model.clone(),
            provider: plan.provider.clone(),
            toolsets: plan.enabled_toolsets.clone(),
            skills: if plan.no_agent || plan.reminder { Vec::new() } else { plan.skills.clone() },
            folder: plan.workdir.clone(),
            asking: self.settings.asking,
            ..Errand::new(Source::Cron, &plan.name, targets)
        };
        let kind = if plan.reminder { REMINDER } else { "job" };
        let name = format!("{kind}:{}:{}-{}", job.id, slot.timestamp(), job.revision);
        let envelope = self.bench.skills.warn_in_heading(errand.on_behalf_of(&plan.creator));
        (name, Letter { sent_at: slot, ..Letter::new(envelope, &plan.prompt) })
    }

    pub(crate) fn has_lane(lane: &SessionKey) -> bool {
        lane.as_str().starts_with(LANES)
    }

    /// Waits for room under `cron.max_parallel_jobs`, if `lane` needs any. A reminder takes no time, and needs none.
    pub(crate) async fn seat(&self, lane: &SessionKey) -> Option<SemaphorePermit<'_>> {
        lane.as_str().strip_prefix(LANES).filter(|name| !name.starts_with(REMINDER))?;
        self.seats().take().await
    }
}

fn record(status: RunStatus, slot: Timestamp, now: Timestamp) -> NewRun {
    NewRun { slot, slots: 1, status, started_at: now, errand: None, target_error: None }
}
