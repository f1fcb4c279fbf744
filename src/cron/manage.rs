//! Making, finding and changing jobs: one implementation behind the shell, `/cron` and the tool.

use chrono::{SubsecRound, TimeDelta};
use sha2::{Digest, Sha256};

use super::plan::{Plan, given, zone_named};
use super::{Change, Job, Jobs, Schedule, ScheduleError};
use crate::domain::{Envelope, Origin, Role, SessionKey, Timestamp, text};
use crate::store::{JobId, JobState, JobStep, NewRun, StoreError};

const MOST_FOR_OWNER: u32 = 20_000;
const MOST_CONFLICTS: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum Asker<'a> {
    /// Whoever runs the machine sees every scope.
    Shell,
    Chat(&'a Envelope),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum JobError {
    #[error("{0}")]
    Refused(String),
    #[error("there is no job \"{0}\". List the jobs to see their ids")]
    NotFound(String),
    #[error("the job is running already, and never overlaps itself. Try again when that run has ended")]
    Running,
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) fn refuse<T>(why: String) -> Result<T, JobError> {
    Err(JobError::Refused(why))
}

impl Asker<'_> {
    /// A group sees only what was made in it. In private, people also see what they made elsewhere.
    fn sees(self, job: &Job) -> bool {
        let (Self::Chat(asker), creator) = (self, &job.plan.creator) else { return true };
        let own = asker.speaker.handle() == creator.speaker.handle();
        let within_reach = match asker.scope == creator.scope {
            true => own || asker.scope.is_personal() || asker.speaker.role == Role::Owner,
            false => own && !asker.origin.as_ref().is_some_and(Origin::is_group),
        };
        within_reach && creator.speaker.role <= asker.speaker.role
    }
}

impl Jobs {
    pub(crate) fn list(&self, asker: Asker) -> Result<Vec<Job>, StoreError> {
        let mut jobs =
            self.store.jobs(if let Asker::Chat(envelope) = asker { Some(envelope) } else { None })?;
        jobs.retain(|job| asker.sees(job));
        Ok(jobs)
    }

    /// By its id, its name, or the start of its id.
    pub(crate) fn find(&self, asker: Asker, written: &str) -> Result<Job, JobError> {
        let wanted = written.trim().to_lowercase();
        if let Some(job) = self.store.job(&JobId::new(&wanted))?.filter(|job| asker.sees(job)) {
            return Ok(job);
        }
        let (named, others): (Vec<Job>, _) =
            self.list(asker)?.into_iter().partition(|job| job.plan.name.to_lowercase() == wanted);
        let by_id =
            others.into_iter().filter(|job| wanted.len() >= 4 && job.id.as_str().starts_with(&wanted));
        let mut found = if named.is_empty() { by_id.collect() } else { named };
        if found.iter().any(|job| job.state != JobState::Completed) {
            found.retain(|job| job.state != JobState::Completed);
        }
        if found.len() > 1 {
            let ids: Vec<&str> = found.iter().take(10).map(|job| job.id.as_str()).collect();
            return refuse(format!(
                "several jobs match \"{}\": give one of the ids {}",
                text::title(written),
                ids.join(", ")
            ));
        }
        found.pop().ok_or_else(|| JobError::NotFound(text::title(written)))
    }

    pub(crate) fn create(&self, asker: Asker, change: &Change, now: Timestamp) -> Result<Job, JobError> {
        self.create_as(rand::random(), asker, change, now)
    }

    fn create_as(&self, id: [u8; 6], asker: Asker, change: &Change, now: Timestamp) -> Result<Job, JobError> {
        let creator = match asker {
            Asker::Chat(envelope) if envelope.errand.is_some() => {
                return refuse("unattended work cannot make jobs".to_owned());
            }
            Asker::Chat(envelope) => envelope.clone(),
            Asker::Shell => Envelope::terminal(),
        };
        let Some(schedule) = given(&change.schedule) else {
            return refuse(
                "give a schedule, such as `tomorrow 9am`, `every 2h` or `0 7 * * MON-FRI`".to_owned(),
            );
        };
        let mut plan = Plan::new(
            creator,
            Schedule::parse(schedule, now, given(&change.timezone).map_or(Ok(self.zone), zone_named)?)?,
        );
        // Also from the shell, since a reminder that is sent nowhere reminds nobody.
        if given(&change.reminder).is_some() && self.host.resolve("origin", &plan.creator)?.is_ok() {
            plan.deliver = "origin".to_owned();
        }
        self.apply(&mut plan, change, asker, now)?;
        let mut job = Job {
            id: JobId::new(hex::encode(id)),
            plan,
            state: JobState::Scheduled,
            state_since: now,
            paused_reason: None,
            next_run_at: None,
            zone: String::new(),
            runs_begun: 0,
            failing: false,
            revision: 0,
            created_at: now,
        };
        self.schedule_after(&mut job, now, now);
        if !self.store.add_job(&job, &job.plan.creator, self.most_jobs(&job))? {
            return Err(self.too_many(&job));
        }
        self.announce_change();
        Ok(job)
    }

    pub(crate) fn edit(
        &self,
        asker: Asker,
        name: &str,
        change: &Change,
        now: Timestamp,
    ) -> Result<Job, JobError> {
        let edit = |job: &mut Job| {
            let before = (job.plan.schedule.clone(), job.plan.timezone.clone());
            self.apply(&mut job.plan, change, asker, now)?;
            let moved = before != (job.plan.schedule.clone(), job.plan.timezone.clone());
            let revived = job.state == JobState::Completed
                && (given(&change.schedule).is_some() || change.repeat.is_some());
            if revived {
                self.check_room_to_revive(job)?;
            }
            if revived || moved && job.plan.schedule.is_once() {
                job.runs_begun = 0;
            }
            if revived || moved && job.state == JobState::Scheduled {
                self.schedule_after(job, now, now);
            }
            complete_if_spent(job, now);
            Ok(Vec::new())
        };
        Ok(self.alter(asker, name, edit)?.0)
    }

    pub(crate) fn pause(&self, asker: Asker, name: &str, now: Timestamp) -> Result<Job, JobError> {
        let pause = |job: &mut Job| {
            refuse_completed(job)?;
            enter(job, JobState::Paused, now);
            Ok(Vec::new())
        };
        Ok(self.alter(asker, name, pause)?.0)
    }

    /// The slots of the pause are not made up.
    pub(crate) fn resume(&self, asker: Asker, name: &str, now: Timestamp) -> Result<Job, JobError> {
        let resume = |job: &mut Job| {
            if job.state == JobState::Paused {
                self.schedule_after(job, now, now);
            }
            refuse_completed(job).map(|()| Vec::new())
        };
        Ok(self.alter(asker, name, resume)?.0)
    }

    /// Counts towards `repeat`, and leaves the next slot where it is. Also gives the run's lane.
    pub(crate) fn run_now(
        &self,
        asker: Asker,
        name: &str,
        now: Timestamp,
    ) -> Result<(Job, Vec<SessionKey>), JobError> {
        self.alter(asker, name, |job| {
            if self.store.job_is_running(&job.id)? {
                return Err(JobError::Running);
            }
            if job.state == JobState::Completed {
                self.check_room_to_revive(job)?;
            }
            Ok(vec![self.begin_run(job, now, now)?])
        })
    }

    /// A run that is under way stops, and delivers nothing.
    pub(crate) fn remove(&self, asker: Asker, name: &str) -> Result<Job, JobError> {
        let job = self.find(asker, name)?;
        self.forget(&job.id)?;
        self.announce_change();
        Ok(job)
    }

    pub(super) fn forget(&self, id: &JobId) -> Result<(), StoreError> {
        self.store.remove_job(id).inspect(|()| self.remove_outputs(id))
    }

    /// The same words once more, in the asker's chat. Anyone in a chat that gets a reminder may snooze it.
    pub(super) fn snooze(
        &self,
        asker: &Envelope,
        id: &str,
        delay: &str,
        now: Timestamp,
    ) -> Result<Job, JobError> {
        let gone = || JobError::Refused("that reminder is gone. Ask me for a new one".to_owned());
        let job: Job =
            self.store.job(&JobId::new(id))?.filter(|job: &Job| job.plan.reminder).ok_or_else(gone)?;
        let here = asker.origin.as_ref().ok_or_else(gone)?;
        let got_it = job.runs_begun > 0
            && self.targets(&job.plan)?.0.iter().any(|target| target.address == here.address);
        if !got_it && !Asker::Chat(asker).sees(&job) {
            return Err(gone());
        }
        let (reminder, timezone) = (Some(job.plan.prompt), job.plan.timezone);
        let change = Change { schedule: Some(delay.to_owned()), reminder, timezone, ..Change::default() };
        // A second press on the same message replaces the first.
        let digest = Sha256::digest(format!("{} {} {}", here.address, here.message, asker.speaker.handle()));
        self.create_as(std::array::from_fn(|index| digest[index]), Asker::Chat(asker), &change, now)
    }

    /// Starts over if the scheduler, or someone else, changes the job meanwhile.
    fn alter(
        &self,
        asker: Asker,
        name: &str,
        change: impl Fn(&mut Job) -> Result<Vec<NewRun>, JobError>,
    ) -> Result<(Job, Vec<SessionKey>), JobError> {
        for _ in 0..MOST_CONFLICTS {
            let mut job = self.find(asker, name)?;
            let step = JobStep { runs: change(&mut job)?, job };
            if let Some(lanes) = self.store.step_jobs(std::slice::from_ref(&step))?.pop().flatten() {
                self.announce_change();
                return Ok((step.job, lanes));
            }
        }
        refuse("the job keeps being changed by someone else. Try again".to_owned())
    }

    /// Gives the job its first slot after `time`, or completes it.
    pub(super) fn schedule_after(&self, job: &mut Job, time: Timestamp, now: Timestamp) {
        let zone = self.zone_of(&job.plan);
        // The store keeps milliseconds, and a slot that it rounded down would seem to come twice.
        let next = job
            .plan
            .schedule
            .next_after(time, zone)
            .map(|next| (next + TimeDelta::nanoseconds(999_999)).trunc_subsecs(3));
        enter(job, if next.is_some() { JobState::Scheduled } else { JobState::Completed }, now);
        (job.next_run_at, job.zone) = (next, zone.name().to_owned());
    }

    fn most_jobs(&self, job: &Job) -> u32 {
        if job.plan.creator.speaker.role == Role::Owner {
            MOST_FOR_OWNER
        } else {
            self.settings.most_for_member
        }
    }

    fn check_room_to_revive(&self, job: &Job) -> Result<(), JobError> {
        let counted = u32::from(self.store.job_is_running(&job.id)?);
        let others = self.store.unfinished_jobs(&job.plan.creator)?.saturating_sub(counted);
        if others < self.most_jobs(job) { Ok(()) } else { Err(self.too_many(job)) }
    }

    fn too_many(&self, job: &Job) -> JobError {
        let setting =
            if job.plan.creator.speaker.role == Role::Owner { "" } else { " (cron.member_max_jobs)" };
        JobError::Refused(format!(
            "the limit is {} jobs for one person{setting}: remove one first",
            self.most_jobs(job)
        ))
    }
}

fn refuse_completed(job: &Job) -> Result<(), JobError> {
    match job.state {
        JobState::Completed => refuse("the job has no runs left: give it a new schedule".to_owned()),
        JobState::Scheduled | JobState::Paused => Ok(()),
    }
}

pub(super) fn complete_if_spent(job: &mut Job, now: Timestamp) {
    if job.plan.most_runs().is_some_and(|most| job.runs_begun >= most) {
        enter(job, JobState::Completed, now);
    }
}

pub(super) fn enter(job: &mut Job, state: JobState, now: Timestamp) {
    if job.state != state {
        (job.state, job.state_since, job.paused_reason, job.next_run_at) = (state, now, None, None);
    }
}
