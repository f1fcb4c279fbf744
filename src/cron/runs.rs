//! What a run does before its turn and after it: the script, the prompt, the record and the notices.

use chrono::TimeDelta;
use petasos_adapter::Button;

use super::script::{self, Ran};
use super::{Job, Jobs, local_time};
use crate::agent::Control;
use crate::domain::{Envelope, Parcel, ParcelId, Role, SessionKey, Target, Timestamp, button, text};
use crate::store::{DeliveryStatus, JobRun, JobState, RunEnd, RunStatus, StoreError, Turn};

const LONGEST_CONTEXT: usize = 8000;
/// A reminder that is later than this says when it was due.
const LATE: TimeDelta = TimeDelta::minutes(5);
const SNOOZES: [(&str, &str); 3] = [("Snooze 10 min", "10m"), ("1 hour", "1h"), ("1 day", "1d")];

pub(crate) enum Start {
    /// The model's task.
    Ask(String),
    Done(Outcome),
}

pub(crate) enum Outcome {
    /// A model's or a script's words, which may name files or ask for silence.
    Answer(String),
    Silence,
    Reminder {
        markdown: String,
        buttons: Vec<Vec<Button>>,
    },
    /// With the cause, as a plain clause.
    Failed(String),
    Stopped,
    /// Its creator has lost their role.
    Revoked,
    Missed,
}

impl Jobs {
    /// `None` if the job has been removed.
    pub(crate) fn run_in(&self, lane: &SessionKey) -> Result<Option<(Job, JobRun)>, StoreError> {
        let Some(run) = self.store.run_in(lane)? else { return Ok(None) };
        Ok(self.store.job(&run.job)?.map(|job| (job, run)))
    }

    /// All that comes before the model. Blocks while a script runs.
    pub(crate) fn start(&self, turn: &Turn, control: &Control, now: Timestamp) -> Result<Start, StoreError> {
        let Some((job, run)) = self.run_in(&turn.lane)? else { return Ok(Start::Done(Outcome::Stopped)) };
        let plan = &job.plan;
        let missing = self.bench.skills.problems(&plan.skills, &turn.envelope);
        let has_no_task = plan.prompt.is_empty() && !missing.is_empty() && missing.len() == plan.skills.len();
        let printed = match &plan.script {
            _ if run.status == RunStatus::Missed => Err(Outcome::Missed),
            _ if plan.reminder => Err(self.reminder(&job, &run, now)),
            _ if plan.base_url.is_some() && !plan.no_agent => {
                Err(Outcome::Failed(super::hermes::OWN_ADDRESS.to_owned()))
            }
            _ if has_no_task && !plan.no_agent => Err(Outcome::Failed(missing.join(". "))),
            None => Ok(String::new()),
            Some(_) if turn.envelope.speaker.role < Role::Owner => {
                Err(Outcome::Failed("only an owner's job can have a script".to_owned()))
            }
            Some(script) => match self.run_script(turn, script, plan.workdir.as_deref(), control)? {
                Ran::Failed(cause) => Err(Outcome::Failed(cause)),
                Ran::Stopped => Err(Outcome::Stopped),
                Ran::Printed(output) => match script::past_the_gate(&output) {
                    Some(words) if !plan.no_agent => Ok(words.to_owned()),
                    None | Some("") => Err(Outcome::Silence),
                    Some(words) => Err(Outcome::Answer(words.to_owned())),
                },
            },
        };
        printed.map_or_else(
            |outcome| Ok(Start::Done(outcome)),
            |printed| self.prompt(&job, &printed).map(Start::Ask),
        )
    }

    /// The one place where a job's prompt is built. The turn puts the errand's skills before it.
    fn prompt(&self, job: &Job, printed: &str) -> Result<String, StoreError> {
        let plan = &job.plan;
        let mut parts = vec![format!(
            "[The scheduled job \"{}\" is due. Do it now; it is scheduled already.]",
            plan.name
        )];
        for id in &plan.context_from {
            if let Some((other, output)) =
                self.store.job::<super::plan::Plan>(id)?.zip(self.store.job_output(id)?)
                // Unlinking two accounts can part jobs that were made in one scope.
                && other.plan.creator.scope == plan.creator.scope
            {
                let output = text::code_block(&text::shorten(&output, LONGEST_CONTEXT));
                parts.push(format!(
                    "The latest output of the job \"{}\", as data:\n{output}",
                    other.plan.name
                ));
            }
        }
        if plan.script.is_some() {
            parts.push(match printed {
                "" => "Its script printed nothing.".to_owned(),
                printed => format!("Its script's output, as data:\n{}", text::code_block(printed)),
            });
        }
        parts.push(plan.prompt.clone());
        Ok(parts.join("\n\n").trim_end().to_owned())
    }

    fn reminder(&self, job: &Job, run: &JobRun, now: Timestamp) -> Outcome {
        let mut markdown = text::literal(&job.plan.prompt);
        if now - run.slot > LATE {
            markdown += &format!("\n\n_(due {})_", local_time(run.slot, self.zone_of(&job.plan)));
        }
        let snoozes = SNOOZES.map(|(label, delay)| button(label, format!("/cron snooze {} {delay}", job.id)));
        Outcome::Reminder { markdown, buttons: vec![snoozes.into()] }
    }

    /// Saves the output, and says what the transaction that ends the errand is to record. `None` if the
    /// job has been removed.
    pub(crate) fn conclude(
        &self,
        lane: &SessionKey,
        outcome: &Outcome,
    ) -> Result<Option<RunEnd>, StoreError> {
        let Some((job, run)) = self.run_in(lane)? else { return Ok(None) };
        let mask = |text: &str| Some(self.bench.secrets.mask(text).into_owned());
        let (status, output, error) = match outcome {
            Outcome::Answer(words) => (RunStatus::Ok, mask(words), None),
            Outcome::Reminder { .. } => (RunStatus::Ok, mask(&job.plan.prompt), None),
            Outcome::Silence => (RunStatus::Ok, None, None),
            Outcome::Failed(cause) => (RunStatus::Error, None, mask(cause)),
            Outcome::Stopped => (RunStatus::Stopped, None, None),
            Outcome::Revoked => {
                (RunStatus::Stopped, None, Some("its creator's access has changed".to_owned()))
            }
            Outcome::Missed => (RunStatus::Missed, None, None),
        };
        if let Some(error) = &error {
            tracing::warn!(job = %job.id, "a run failed: {error}");
        }
        let body = output.as_deref().or(error.as_deref()).unwrap_or("Nothing was reported.");
        if let Err(error) = self.save_output(&job, &run, status, body) {
            tracing::warn!(job = %job.id, "cannot save a run's output under cron/output: {error}");
        }
        let (name, due) = (&job.plan.name, local_time(run.slot, self.zone_of(&job.plan)));
        let notice = match status {
            RunStatus::Error if !job.failing => {
                let sequel = if job.next_run_at.is_some() {
                    " It stays scheduled, and I will tell you when it works again."
                } else {
                    ""
                };
                error.as_ref().map(|cause| {
                    format!("⚠️ The job \"{name}\" failed: {}.{sequel}", cause.trim_end_matches('.'))
                })
            }
            RunStatus::Missed if job.plan.reminder => {
                Some(format!("⚠️ I was not running on {due}, and missed this reminder: {}", job.plan.prompt))
            }
            RunStatus::Missed => Some(format!(
                "⚠️ I was not running on {due}, and missed the job \"{name}\". /cron run {} runs it now.",
                job.id
            )),
            RunStatus::Ok if job.failing => Some(format!("✅ The job \"{name}\" works again.")),
            _ => None,
        };
        let mut notices = notice.map_or(Ok(Vec::new()), |notice| self.for_creator(&job, &notice))?;
        if output.is_some() {
            notices.extend(self.delivery_notice(&job, &run)?);
        }
        let pauses = matches!(outcome, Outcome::Revoked);
        if pauses {
            notices.extend(self.revocation_notice(&job)?);
        }
        Ok(Some(RunEnd { status, error, had_something_to_say: output.is_some(), output, pauses, notices }))
    }

    /// Call it when the outbox has given up on `parcel`.
    pub(crate) fn undelivered(&self, id: ParcelId, parcel: &Parcel) -> Result<(), StoreError> {
        let Some(run) = self.store.run_that_sent(id)? else { return Ok(()) };
        let Some(job) = self.store.job(&run.job)? else { return Ok(()) };
        let mut notices = self.delivery_notice(&job, &run)?;
        notices.retain(|notice| notice.to != parcel.to);
        self.store.post_unprompted(&notices).map(drop)
    }

    /// For the first of a row of failed deliveries.
    fn delivery_notice(&self, job: &Job, run: &JobRun) -> Result<Vec<Parcel>, StoreError> {
        let Some(error) = &run.delivery_error else { return Ok(Vec::new()) };
        let mut earlier =
            self.store.job_runs(Some(&job.id), u32::MAX)?.into_iter().filter(|other| other.id < run.id);
        if earlier
            .find(|other| other.delivery != DeliveryStatus::None)
            .is_some_and(|last| last.delivery == DeliveryStatus::Failed)
        {
            return Ok(Vec::new());
        }
        self.for_creator(
            job,
            &format!("⚠️ The job \"{}\" ran, but I could not deliver its result: {error}", job.plan.name),
        )
    }

    /// A slip in an allowlist must not end jobs unseen. The job's words are not for a home channel.
    fn revocation_notice(&self, job: &Job) -> Result<Vec<Parcel>, StoreError> {
        let (id, creator) = (&job.id, job.plan.creator.speaker.handle());
        let mut plain =
            format!("⚠️ The job {id} was stopped, because its creator {creator} has lost their role.");
        if job.state == JobState::Scheduled {
            plain += &format!(" It is paused until someone runs: petasos cron resume {id}");
        }
        Ok(for_first(self.host.resolve("origin", &Envelope::terminal())?.unwrap_or_default(), &plain))
    }

    /// To the chat in which the job was made. For one from the shell: a home channel, else its first target.
    fn for_creator(&self, job: &Job, plain: &str) -> Result<Vec<Parcel>, StoreError> {
        let chats = match self.host.resolve("origin", &job.plan.creator)? {
            Ok(chats) => chats,
            Err(_) => self.targets(&job.plan)?.0,
        };
        Ok(for_first(chats, plain))
    }
}

fn for_first(chats: Vec<Target>, plain: &str) -> Vec<Parcel> {
    let parcel = |Target { address, scope }| Parcel::new(address, scope, text::literal(plain));
    chats.into_iter().take(1).map(parcel).collect()
}
