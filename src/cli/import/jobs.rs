//! Scheduled jobs, each under the role and in the scope of whoever made it.

use std::collections::{HashMap, HashSet};

use chrono::Utc;
use serde_json::{Value, json};

use super::people::{Hold, Places};
use super::{Assembly, Failure, Import, digest, word};
use crate::cron::{Asker, Job, JobError};
use crate::domain::{Envelope, Role, Speaker};
use crate::store::{Fate, JobId, JobState, JobStep};

const FILE: &str = "cron/jobs.json";

/// Changes when the job is edited, paused or run.
fn version(job: &Job) -> String {
    let next = job.next_run_at.map(|time| time.timestamp_millis());
    digest(json!([job.plan, job.state.to_string(), next, job.runs_begun]).to_string())
}

fn item(id: &JobId) -> String {
    format!("job {id}")
}

impl Import {
    /// `None` if the list is missing or damaged.
    pub(super) fn read_jobs(&mut self) -> Option<Vec<Value>> {
        let mut file = self.json(FILE).filter(|file| !file.is_null())?;
        match file.get_mut("jobs").map(Value::take).unwrap_or(file) {
            Value::Array(jobs) => Some(jobs),
            _ => {
                self.report.damaged(FILE, "it holds no list of jobs");
                None
            }
        }
    }

    pub(super) fn jobs(
        &mut self,
        assembly: &Assembly,
        places: &Places,
        records: &[Value],
    ) -> Result<(), Failure> {
        let mut scopes = HashMap::new();
        for record in records {
            let creator =
                places.of(&record["origin"])?.map_or_else(Envelope::terminal, |place| place.envelope);
            scopes.insert(word(&record["id"]), creator.scope);
        }
        for record in records {
            let name = word(&record["name"]).or(word(&record["id"])).unwrap_or_default();
            if !record.is_object() {
                self.report.damaged(FILE, "an entry is not a JSON object");
                continue;
            }
            let id = JobId::new(word(&record["id"]).unwrap_or_default().to_lowercase());
            match places.of(&record["origin"])?.and_then(|place| place.hold) {
                Some(Hold::Forgotten) => continue,
                Some(Hold::OwnerUnknown) if self.store.import_mark(&item(&id))?.is_none() => {
                    self.report.left(format!("the job {name}: it waits until an owner is known"));
                    continue;
                }
                _ => {}
            }
            let mut record = record.clone();
            for field in ["prompt", "script", "workdir"] {
                record[field] = record[field].as_str().map(|text| self.moved(text)).into();
            }
            // No job reads the output of one from another scope.
            let (own, sources) = (scopes.get(&word(&record["id"])), record["context_from"].take());
            let sources = sources.as_array().cloned().unwrap_or_else(|| vec![sources]);
            let (sources, others): (Vec<String>, Vec<String>) =
                sources.iter().filter_map(word).partition(|other| scopes.get(&Some(other.clone())) == own);
            record["context_from"] = sources.into();
            for other in others {
                self.report
                    .left(format!("what the job {name} reads from {other}, which is gone or someone else's"));
            }
            match self.convert(assembly, places, &record)? {
                Ok(job) => self.job(assembly, &job, &record)?,
                Err(problem) => self.report.left(format!("the job {name}: {problem}")),
            }
        }
        let listed = scopes.into_keys().flatten().map(|id| JobId::new(id.to_lowercase())).collect();
        self.end_dropped_jobs(assembly, &listed)
    }

    fn convert(
        &self,
        assembly: &Assembly,
        places: &Places,
        record: &Value,
    ) -> Result<Result<Job, String>, Failure> {
        let mut creator =
            places.of(&record["origin"])?.map_or_else(Envelope::terminal, |place| place.envelope);
        let (is_nobodys, handle) = (creator.speaker.id.as_str().is_empty(), creator.speaker.handle());
        if is_nobodys {
            creator.speaker = Speaker::terminal();
        } else if creator.speaker.role == Role::Guest {
            return Ok(Err(format!(
                "{handle} made it, and is no member here. Give them a role, and import again"
            )));
        }
        let mut job = match assembly.jobs.read_hermes_job(record, creator, Utc::now()) {
            Ok(job) => job,
            Err(JobError::Store(error)) => return Err(error.into()),
            Err(problem) => return Ok(Err(format!("{problem} (made by {handle})"))),
        };
        if is_nobodys && job.state == JobState::Scheduled {
            let reason = "Hermes did not note who made it, and it would run as the owner".to_owned();
            (job.state, job.next_run_at, job.paused_reason) = (JobState::Paused, None, Some(reason));
        }
        Ok(Ok(job))
    }

    fn job(&mut self, assembly: &Assembly, job: &Job, record: &Value) -> Result<(), Failure> {
        let (here, name) = (self.store.job(&job.id)?, &job.plan.name);
        let write = || Ok(self.store.add_job(job, &job.plan.creator, u32::MAX).map(drop)?);
        let fate = self.bring(&item(&job.id), &version(job), here.as_ref().map(version).as_deref(), write)?;
        self.store.set_import_mark(&self.provenance(&job.id), "")?;
        self.report.tell("jobs", format_args!("the job {name}"), fate);
        if let Some(mut here) = here.filter(|_| fate == Fate::Kept)
            && assembly.jobs.catch_up_with_hermes(&mut here, Some(record), Utc::now())
        {
            self.store.step_jobs(&[JobStep { job: here, runs: Vec::new() }])?;
        }
        if fate == Fate::Brought && job.state != JobState::Completed {
            let mut doubts = assembly.jobs.doubts_about(job)?;
            doubts.extend(job.paused_reason.iter().map(|reason| format!("it is paused: {reason}")));
            if self.points_back(&json!([record["prompt"], record["script"], record["workdir"]]).to_string()) {
                doubts.push("it points into the old home".to_owned());
            }
            doubts.iter().for_each(|doubt| self.report.note(format_args!("The job {name}: {doubt}")));
        }
        Ok(())
    }

    /// Hermes deletes a job after its last run, which must not come again here.
    fn end_dropped_jobs(&mut self, assembly: &Assembly, listed: &HashSet<JobId>) -> Result<(), Failure> {
        for mut job in assembly.jobs.list(Asker::Shell)? {
            if listed.contains(&job.id) || self.store.import_mark(&self.provenance(&job.id))?.is_none() {
                continue;
            }
            if job.state != JobState::Completed
                && self.store.import_mark(&item(&job.id))? == Some(version(&job))
            {
                (job.state, job.state_since, job.next_run_at) = (JobState::Completed, Utc::now(), None);
            } else if !assembly.jobs.catch_up_with_hermes(&mut job, None, Utc::now()) {
                continue;
            }
            self.report.note(format_args!("The job {} has ended in Hermes, and so here.", job.plan.name));
            self.store.step_jobs(&[JobStep { job, runs: Vec::new() }])?;
        }
        Ok(())
    }

    fn provenance(&self, id: &JobId) -> String {
        // However the folder was spelt.
        let source = self.source.path().canonicalize().unwrap_or_else(|_| self.source.path().to_owned());
        format!("job {id} from {}", source.display())
    }
}
