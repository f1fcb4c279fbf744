//! A job of Hermes's `jobs.json` as one of ours, standing where it stood there.

use chrono::{SubsecRound, TimeDelta};
use serde_json::{Value, json};

use super::manage::{complete_if_spent, enter, refuse};
use super::plan::{LOCAL, Plan};
use super::{Job, JobError, Jobs, Schedule};
use crate::domain::{Envelope, Role, Timestamp, text};
use crate::store::{JobId, JobState, StoreError};

pub(super) const OWN_ADDRESS: &str = "a base_url of its own is not supported: give it a provider and a model";

fn word(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::to_owned).or(value.as_number().map(ToString::to_string))?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn words(value: &Value) -> Vec<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(word).collect()
}

fn number(value: &Value) -> Option<u32> {
    word(value)?.parse().ok()
}

fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| Some(["true", "1", "yes"].contains(&&*word(value)?.to_lowercase())))
}

impl Jobs {
    /// The same `record` always gives the same job. It gets no more than `creator` may have.
    pub(crate) fn read_hermes_job(
        &self,
        record: &Value,
        creator: Envelope,
        now: Timestamp,
    ) -> Result<Job, JobError> {
        // It names a folder.
        let is_plain =
            |id: &String| id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let Some(id) = word(&record["id"]).filter(is_plain).map(|id| id.to_lowercase()) else {
            return refuse("its id must be letters and digits".to_owned());
        };
        let plan = self.hermes_plan(record, creator, &id, now)?;
        let (created_at, last_run) =
            (self.time_in(&record["created_at"]), self.time_in(&record["last_run_at"]));
        let mut job = Job {
            id: JobId::new(id),
            state: JobState::Scheduled,
            state_since: now,
            paused_reason: None,
            next_run_at: self.time_in(&record["next_run_at"]).filter(|next| Some(*next) > last_run),
            zone: self.zone.name().to_owned(),
            runs_begun: number(&record["repeat"]["completed"]).unwrap_or(0),
            failing: false,
            revision: 0,
            created_at: created_at.unwrap_or(now),
            plan,
        };
        if job.plan.schedule.is_once() {
            let slot = job.plan.schedule.next_after(Timestamp::MIN_UTC, self.zone);
            // A claim means that Hermes has begun the run.
            let has_run =
                slot <= last_run || record["run_claim"].is_object() || record["fire_claim"].is_object();
            job.runs_begun = job.runs_begun.max(has_run.into());
            job.next_run_at = job.next_run_at.or(slot);
        } else if job.next_run_at.is_none() {
            self.schedule_after(&mut job, last_run.or(created_at).unwrap_or(now), now);
        }
        if record["state"] == "completed" {
            enter(&mut job, JobState::Completed, now);
        } else if record["state"] == "paused" || flag(&record["enabled"]) == Some(false) {
            enter(&mut job, JobState::Paused, now);
            job.paused_reason = word(&record["paused_reason"]).map(|reason| text::one_line(&reason, 200));
        }
        complete_if_spent(&mut job, now);
        Ok(job)
    }

    /// For a job that was changed on both sides: passes over the slots that Hermes has run since. Without a
    /// `record`, Hermes has dropped the job, as it does after the last run. Says whether `job` changed.
    pub(crate) fn catch_up_with_hermes(&self, job: &mut Job, record: Option<&Value>, now: Timestamp) -> bool {
        let Some(next) = job.next_run_at else { return false };
        match record.map(|record| (self.time_in(&record["last_run_at"]), record)) {
            None if next <= now && job.plan.most_runs().is_some() => enter(job, JobState::Completed, now),
            Some((Some(last_run), record)) if next <= last_run => {
                job.runs_begun = job.runs_begun.max(number(&record["repeat"]["completed"]).unwrap_or(0));
                self.schedule_after(job, last_run, now);
                complete_if_spent(job, now);
            }
            // Hermes moves a job on as a run begins, and records the run only when it ends.
            Some((_, record))
                if self.time_in(&record["next_run_at"]) > Some(next)
                    && self
                        .hermes_schedule(&record["schedule"], now)
                        .is_ok_and(|same| same == job.plan.schedule) =>
            {
                job.next_run_at = self.time_in(&record["next_run_at"]);
            }
            _ => return false,
        }
        true
    }

    /// Why the job's runs would fail or reach nobody.
    pub(crate) fn doubts_about(&self, job: &Job) -> Result<Vec<String>, StoreError> {
        let has_url = job.plan.base_url.is_some() && !job.plan.no_agent;
        let url = has_url.then(|| OWN_ADDRESS.to_owned());
        Ok(self.targets(&job.plan)?.1.into_iter().chain(url).collect())
    }

    fn hermes_plan(
        &self,
        record: &Value,
        creator: Envelope,
        id: &str,
        now: Timestamp,
    ) -> Result<Plan, JobError> {
        let mut plan = Plan::new(creator, self.hermes_schedule(&record["schedule"], now)?);
        let deliver = words(&record["deliver"]).join(",");
        // One that cannot be resolved today stays as written, and each run tries again.
        let pinned =
            |entry: &str| self.pinned(entry, &plan.creator).unwrap_or_else(|_| entry.trim().to_owned());
        let deliver: Vec<String> = deliver.split(',').map(pinned).filter(|entry| entry != LOCAL).collect();
        plan.deliver = if deliver.is_empty() { LOCAL.to_owned() } else { deliver.join(",") };
        plan.name = text::title(word(&record["name"]).as_deref().unwrap_or(id));
        plan.prompt = self.bench.secrets.mask(&word(&record["prompt"]).unwrap_or_default()).into_owned();
        plan.repeat = number(&record["repeat"]["times"]).filter(|times| *times > 0);
        plan.skills = words(&record["skills"]);
        plan.skills.extend(word(&record["skill"]).filter(|_| record["skills"][0].is_null()));
        plan.script = word(&record["script"]);
        plan.no_agent = flag(&record["no_agent"]) == Some(true);
        plan.context_from = words(&record["context_from"]).iter().map(JobId::new).collect();
        plan.enabled_toolsets = Some(words(&record["enabled_toolsets"])).filter(|names| !names.is_empty());
        plan.workdir = word(&record["workdir"]).map(Into::into);
        [plan.model, plan.provider, plan.base_url] =
            ["model", "provider", "base_url"].map(|name| word(&record[name]));
        self.apply_task(&mut plan, &Default::default())?;
        if plan.creator.speaker.role < Role::Owner {
            self.check_for_member(&plan, now)?;
        }
        Ok(plan)
    }

    fn hermes_schedule(&self, written: &Value, now: Timestamp) -> Result<Schedule, JobError> {
        let field = |name: &str| word(&written[name]).unwrap_or_default();
        let stored = match &*field("kind") {
            "cron" => return Ok(Schedule::parse(&field("expr"), now, self.zone)?),
            "interval" => json!({"kind": "interval", "minutes": number(&written["minutes"])}),
            _ => {
                let time = self
                    .time_in(&written["run_at"])
                    .map(|time| time.with_timezone(&self.zone).fixed_offset());
                json!({"kind": "once", "run_at": time})
            }
        };
        serde_json::from_value(stored).or_else(|_| refuse("its schedule cannot be read".to_owned()))
    }

    /// Rounded up to what the store keeps.
    fn time_in(&self, value: &Value) -> Option<Timestamp> {
        let text = value.as_str()?;
        let time = text.parse().ok().or_else(|| Schedule::instant(text, self.zone).ok())?;
        Some(Timestamp::checked_add_signed(time, TimeDelta::nanoseconds(999_999))?.trunc_subsecs(3))
    }
}
