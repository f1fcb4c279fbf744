//! Scheduled jobs. `P` is a job's plan, which the store keeps as JSON and never looks into.

use petasos_adapter::text_id;
use rusqlite::{Connection, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::{Columns, Json, Sql};
use super::job_runs::{self, NewRun, OPEN};
use super::{Commit, Store, StoreError};
use crate::domain::{Envelope, SessionKey, Timestamp};

text_id!(pub(crate) JobId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum JobState {
    Scheduled,
    Paused,
    Completed,
}

#[derive(Clone, Debug)]
pub(crate) struct StoredJob<P> {
    pub(crate) id: JobId,
    pub(crate) plan: P,
    pub(crate) state: JobState,
    pub(crate) state_since: Timestamp,
    pub(crate) paused_reason: Option<String>,
    pub(crate) next_run_at: Option<Timestamp>,
    /// In which `next_run_at` was worked out.
    pub(crate) zone: String,
    pub(crate) runs_begun: u32,
    /// Its creator has been told that it fails.
    pub(crate) failing: bool,
    /// As read. A change is refused if another has come between.
    pub(crate) revision: u32,
    pub(crate) created_at: Timestamp,
}

/// A job as it is to be, and the runs that bring it there.
pub(crate) struct JobStep<P> {
    pub(crate) job: StoredJob<P>,
    pub(crate) runs: Vec<NewRun>,
}

impl Store {
    /// Takes the place of a job with the same id. `false` if `creator` has `most` unfinished jobs already.
    pub(crate) fn add_job<P: Serialize>(
        &self,
        job: &StoredJob<P>,
        creator: &Envelope,
        most: u32,
    ) -> Result<bool, StoreError> {
        let handle = creator.speaker.handle();
        self.database.write(Commit::Synced, |db| {
            db.run("DELETE FROM jobs WHERE id = ?", [job.id.as_str()])?;
            if unfinished(db, &handle)? >= most {
                return Ok(false);
            }
            db.run(
                "INSERT INTO jobs (id, scope, creator, plan, state, zone, runs_begun, revision, created_at, state_since)
                 VALUES (?, ?, ?, '', '', '', 0, ?, ?, 0)",
                params![job.id.as_str(), creator.scope.as_str(), handle, job.revision, job.created_at.timestamp_millis()],
            )?;
            update(db, job)
        })
    }

    pub(crate) fn unfinished_jobs(&self, creator: &Envelope) -> Result<u32, StoreError> {
        self.database.read(|db| unfinished(db, &creator.speaker.handle()))
    }

    /// One transaction. A step whose job has changed since it was read gives `None` and does nothing;
    /// the others give the lanes of their errands.
    pub(crate) fn step_jobs<P: Serialize>(
        &self,
        steps: &[JobStep<P>],
    ) -> Result<Vec<Option<Vec<SessionKey>>>, StoreError> {
        let take = |db: &Connection, JobStep { job, runs }: &JobStep<P>| {
            update(db, job)?.then(|| job_runs::add(db, &job.id, runs)).transpose()
        };
        self.database
            .write(Commit::Synced, |db| steps.iter().map(|step| take(db, step)).collect())
            .inspect(|_| self.news.notify_one())
    }

    /// Also stops its run.
    pub(crate) fn remove_job(&self, id: &JobId) -> Result<(), StoreError> {
        let stop = "UPDATE turns SET must_stop = 1 WHERE state != 'ended' AND lane IN (SELECT lane FROM job_runs WHERE job_id = ?)";
        self.database.write(Commit::Synced, |db| {
            [stop, "DELETE FROM jobs WHERE id = ?"]
                .iter()
                .try_for_each(|sql| db.run(sql, [id.as_str()]).map(drop))
        })
    }

    pub(crate) fn job<P: DeserializeOwned>(&self, id: &JobId) -> Result<Option<StoredJob<P>>, StoreError> {
        Ok(self.jobs_where("id = ?", [id.as_str()])?.pop())
    }

    /// Those in the scope of `near` or made by its speaker, or without it all. The oldest first.
    pub(crate) fn jobs<P: DeserializeOwned>(
        &self,
        near: Option<&Envelope>,
    ) -> Result<Vec<StoredJob<P>>, StoreError> {
        match near {
            Some(near) => self.jobs_where(
                "scope = ? OR creator = ? ORDER BY rowid",
                [near.scope.as_str(), &near.speaker.handle()],
            ),
            None => self.jobs_where("true ORDER BY rowid", []),
        }
    }

    pub(crate) fn due_jobs<P: DeserializeOwned>(
        &self,
        now: Timestamp,
        most: u32,
    ) -> Result<Vec<StoredJob<P>>, StoreError> {
        let due = "state = 'scheduled' AND next_run_at <= ? ORDER BY next_run_at LIMIT ?";
        self.jobs_where(due, params![now.timestamp_millis(), most])
    }

    pub(crate) fn jobs_outside_zone<P: DeserializeOwned>(
        &self,
        zone: &str,
    ) -> Result<Vec<StoredJob<P>>, StoreError> {
        self.jobs_where("state = 'scheduled' AND zone != ?", [zone])
    }

    /// Those that were made, resumed or last run after `time`.
    pub(crate) fn jobs_scheduled_after<P: DeserializeOwned>(
        &self,
        time: Timestamp,
    ) -> Result<Vec<StoredJob<P>>, StoreError> {
        let condition = "state = 'scheduled' AND next_run_at > ?1 AND (state_since > ?1
            OR (SELECT started_at FROM job_runs WHERE job_id = jobs.id ORDER BY id DESC LIMIT 1) > ?1)";
        self.jobs_where(condition, [time.timestamp_millis()])
    }

    pub(crate) fn jobs_completed_before(&self, time: Timestamp) -> Result<Vec<JobId>, StoreError> {
        let sql = "SELECT id FROM jobs WHERE state = 'completed' AND state_since < ?";
        self.database.read(|db| db.all(sql, [time.timestamp_millis()], |row| row.text("id").map(JobId::new)))
    }

    /// One look at an index, however many jobs there are.
    pub(crate) fn next_job_time(&self) -> Result<Option<Timestamp>, StoreError> {
        let sql = "SELECT next_run_at FROM jobs WHERE state = 'scheduled' ORDER BY next_run_at LIMIT 1";
        self.database.read(|db| db.one(sql, [], |row| row.time("next_run_at")))
    }

    pub(crate) fn job_output(&self, id: &JobId) -> Result<Option<String>, StoreError> {
        self.database.read(|db| db.value("SELECT text FROM job_outputs WHERE job_id = ?", [id.as_str()]))
    }

    fn jobs_where<P: DeserializeOwned>(
        &self,
        condition: &'static str,
        values: impl Params,
    ) -> Result<Vec<StoredJob<P>>, StoreError> {
        self.database.read(|db| db.all(&format!("SELECT * FROM jobs WHERE {condition}"), values, read))
    }
}

/// A job is completed when its last run begins, and counts until that has ended.
fn unfinished(db: &Connection, creator: &str) -> Result<u32, StoreError> {
    let running = format!("SELECT 1 FROM job_runs WHERE job_id = jobs.id AND status = 'running' AND {OPEN}");
    let sql = format!(
        "SELECT count(*) FROM jobs WHERE creator IN (SELECT ?1 UNION SELECT other FROM same_person WHERE handle = ?1)
             AND (state != 'completed' OR EXISTS ({running}))"
    );
    db.count(&sql, [creator])
}

fn update<P: Serialize>(db: &Connection, job: &StoredJob<P>) -> Result<bool, StoreError> {
    let changed = db.run(
        "UPDATE jobs SET plan = ?, state = ?, state_since = ?, paused_reason = ?, next_run_at = ?, zone = ?,
             runs_begun = ?, revision = revision + 1 WHERE id = ? AND revision = ?",
        params![
            Json(&job.plan),
            job.state.to_string(),
            job.state_since.timestamp_millis(),
            job.paused_reason,
            job.next_run_at.map(|time| time.timestamp_millis()),
            job.zone,
            job.runs_begun,
            job.id.as_str(),
            job.revision,
        ],
    )?;
    Ok(changed > 0)
}

fn read<P: DeserializeOwned>(row: &Row) -> rusqlite::Result<StoredJob<P>> {
    Ok(StoredJob {
        id: JobId::new(row.text("id")?),
        plan: row.json("plan")?,
        state: row.maybe_name("state")?.unwrap_or(JobState::Paused),
        state_since: row.time("state_since")?,
        paused_reason: row.get("paused_reason")?,
        next_run_at: row.maybe_time("next_run_at")?,
        zone: row.get("zone")?,
        runs_begun: row.get("runs_begun")?,
        failing: row.get("failing")?,
        revision: row.get("revision")?,
        created_at: row.time("created_at")?,
    })
}
