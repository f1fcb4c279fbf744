//! `petasos cron`.

use std::time::{Duration, Instant};

use chrono::{SecondsFormat, Utc};
use clap::{Args, Subcommand};
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::assembly::Assembly;
use super::{Failure, cron_next, output, runtime};
use crate::config::Home;
use crate::cron::{Asker, Change, Job, JobError, Jobs, local_time, run_json, run_summary};
use crate::domain::SessionKey;
use crate::gateway::{DeliveryLock, Gateway, Parts, control};
use crate::store::{DeliveryStatus, JobState, RunStatus, Store};

/// After it, the outbox goes on alone.
const DELIVERY_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

#[derive(Subcommand)]
pub(super) enum Command {
    /// Schedule a task or a reminder
    #[command(alias = "add")]
    Create {
        /// `0 7 * * MON-FRI`, `@daily`, `every 2h`, `30m`, `tomorrow 9am` or an ISO time
        schedule: String,
        prompt: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Change a job. An empty value clears an option
    Edit {
        /// Its id or name
        job: String,
        #[arg(long)]
        schedule: Option<String>,
        #[arg(long)]
        prompt: Option<String>,
        #[arg(long, value_name = "NAME")]
        add_skill: Vec<String>,
        #[arg(long, value_name = "NAME")]
        remove_skill: Vec<String>,
        #[arg(long)]
        clear_skills: bool,
        /// Undo --no-agent
        #[arg(long, conflicts_with = "no_agent")]
        agent: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Show the scheduled jobs
    #[command(alias = "ls")]
    List {
        /// Also the paused and the completed ones
        #[arg(long)]
        all: bool,
        #[arg(long)]
        json: bool,
    },
    /// Keep a job from running
    Pause { job: String },
    /// Let a paused job run again, from its next time
    Resume { job: String },
    /// Run a job now, and wait for its result and delivery
    Run { job: String },
    /// Delete a job, with its runs and output files
    #[command(aliases = ["rm", "delete"])]
    Remove { job: String },
    /// Show the latest runs
    #[command(alias = "history")]
    Runs {
        job: Option<String>,
        #[arg(long, default_value_t = 20)]
        limit: u32,
        #[arg(long)]
        json: bool,
    },
    /// Say whether jobs will run, and which are failing
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Run what is due and wait for it, with or without a gateway
    Tick,
    /// Print a schedule's coming times
    Next(cron_next::Command),
}

#[derive(Args)]
pub(super) struct Options {
    #[arg(long)]
    name: Option<String>,
    /// A comma list of local, origin, all, PLATFORM, PLATFORM:CHAT[:THREAD] and #NAME
    #[arg(long, value_name = "TARGETS")]
    deliver: Option<String>,
    /// Send these words as they are, with no model call
    #[arg(long, value_name = "WORDS", conflicts_with = "prompt")]
    reminder: Option<String>,
    /// Stop after this many runs; 0 is for ever
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// Instead of the setting `timezone`
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    #[arg(long = "skill", value_name = "NAME")]
    skills: Option<Vec<String>>,
    /// A file in the home's scripts/, whose output joins the prompt
    #[arg(long, value_name = "FILE")]
    script: Option<String>,
    /// Send the script's output itself
    #[arg(long)]
    no_agent: bool,
    /// Add that job's latest output to the prompt
    #[arg(long, value_name = "JOB")]
    context_from: Option<Vec<String>>,
    /// Offer only these
    #[arg(long, value_name = "NAMES")]
    toolsets: Option<Vec<String>>,
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    #[arg(long)]
    model: Option<String>,
    #[arg(long)]
    provider: Option<String>,
}

impl Options {
    fn with(self, schedule: Option<String>, prompt: Option<String>) -> Change {
        Change {
            schedule,
            prompt,
            name: self.name,
            timezone: self.timezone,
            repeat: self.repeat.map(i64::from),
            deliver: self.deliver,
            reminder: self.reminder,
            skills: self.skills,
            script: self.script,
            no_agent: self.no_agent.then_some(true),
            context_from: self.context_from,
            enabled_toolsets: self.toolsets,
            workdir: self.workdir,
            model: self.model,
            provider: self.provider,
        }
    }
}

impl From<JobError> for Failure {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Refused(_) | JobError::Schedule(_) => Self::Usage(error.to_string()),
            JobError::NotFound(_) | JobError::Running => Self::Other(error.to_string()),
            JobError::Store(error) => Self::Store(error),
        }
    }
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let assembly = Assembly::load(home)?;
        let (jobs, shell, now) = (assembly.jobs.clone(), Asker::Shell, Utc::now());
        let confirm = |verb: &str, job: Job| {
            if job.state == JobState::Scheduled && !control::wake(home) {
                output::note(
                    "No gateway is running. Jobs run under `petasos gateway run`, or at `petasos cron tick`.",
                );
            }
            output::line(jobs.confirmation(verb, &job))
        };
        match self {
            Self::Create { schedule, prompt, options } => {
                confirm("Created", jobs.create(shell, &options.with(Some(schedule), prompt), now)?)
            }
            Self::Edit { job, schedule, prompt, add_skill, remove_skill, clear_skills, agent, options } => {
                let mut change = options.with(schedule, prompt);
                let kept = if clear_skills { Vec::new() } else { jobs.find(shell, &job)?.plan.skills };
                let skills = change.skills.unwrap_or(kept).into_iter().chain(add_skill);
                change.skills = Some(skills.filter(|skill| !remove_skill.contains(skill)).collect());
                change.no_agent = change.no_agent.or(agent.then_some(false));
                confirm("Changed", jobs.edit(shell, &job, &change, now)?)
            }
            Self::List { all, json } => list(&jobs, all, json),
            Self::Pause { job } => confirm("Paused", jobs.pause(shell, &job, now)?),
            Self::Resume { job } => confirm("Resumed", jobs.resume(shell, &job, now)?),
            Self::Remove { job } => {
                let job = jobs.remove(shell, &job)?;
                output::line(format_args!("Removed job {} \"{}\".", job.id, job.plan.name))
            }
            Self::Run { job } => see_through(home, assembly, &jobs.run_now(shell, &job, now)?.1),
            Self::Tick => {
                jobs.realign(now)?;
                see_through(home, assembly, &jobs.tick(now)?)
            }
            Self::Runs { job, limit, json } => {
                let id = job.map(|job| jobs.find(shell, &job)).transpose()?.map(|job| job.id);
                let runs = assembly.store().job_runs(id.as_ref(), limit)?;
                if json {
                    return output::json(
                        &runs.iter().map(|run| run_json(run, jobs.zone)).collect::<Vec<_>>(),
                    );
                }
                let rows = runs
                    .iter()
                    .map(|run| [run.job.to_string(), local_time(run.slot, jobs.zone), run_summary(run)]);
                output::table(["JOB", "DUE", "RESULT"], rows, "Nothing has run yet.")
            }
            Self::Status { json } => status(home, &jobs, json),
            Self::Next(command) => command.run(home),
        }
    }
}

fn list(jobs: &Jobs, all: bool, json: bool) -> Result<(), Failure> {
    let (shown, hidden): (Vec<Job>, _) =
        jobs.list(Asker::Shell)?.into_iter().partition(|job| all || job.state == JobState::Scheduled);
    if json {
        return output::json(&shown.iter().map(|job| jobs.job_json(job)).collect::<Result<Vec<_>, _>>()?);
    }
    let mut rows = Vec::new();
    for job in &shown {
        let (plan, last) = (&job.plan, jobs.last_run(job)?.as_ref().map(run_summary).unwrap_or_default());
        rows.push([
            job.id.to_string(),
            plan.name.clone(),
            plan.schedule.to_string(),
            jobs.outlook(job),
            plan.deliver.clone(),
            last,
        ]);
    }
    output::table(
        ["ID", "NAME", "SCHEDULE", "NEXT", "DELIVER", "LAST RUN"],
        rows,
        "No job is scheduled. See `petasos cron create --help`.",
    )?;
    if !hidden.is_empty() {
        output::note(format_args!("--all also shows {} paused or completed job(s).", hidden.len()));
    }
    Ok(())
}

fn status(home: &Home, jobs: &Jobs, json: bool) -> Result<(), Failure> {
    let (all, running) = (jobs.list(Asker::Shell)?, control::wake(home));
    let count = |state: JobState| all.iter().filter(|job| job.state == state).count();
    let (scheduled, paused) = (count(JobState::Scheduled), count(JobState::Paused));
    let next = all.iter().filter_map(|job| job.next_run_at).min();
    let mut failing = Vec::new();
    for job in all.iter().filter(|job| job.state != JobState::Completed) {
        let last = jobs.last_run(job)?.filter(|run| job.failing || run.delivery_error.is_some());
        failing.extend(last.map(|run| (job, run)));
    }
    if json {
        return output::json(&json!({
            "gateway_running": running,
            "scheduled": scheduled,
            "paused": paused,
            "next_run_at": next.map(|next| next.with_timezone(&jobs.zone).to_rfc3339_opts(SecondsFormat::Secs, false)),
            "failing": failing.iter().map(|(job, _)| &job.id).collect::<Vec<_>>(),
        }));
    }
    output::line(match running {
        true => "The gateway is running, so jobs run on time.",
        false => "The gateway is not running, so jobs wait for it, or for `petasos cron tick`.",
    })?;
    let next =
        next.map(|next| format!(" The next is due {}.", local_time(next, jobs.zone))).unwrap_or_default();
    output::line(format_args!("{scheduled} scheduled, {paused} paused.{next}"))?;
    failing.iter().try_for_each(|(job, run)| {
        output::line(format_args!("Failing: {} ({}): {}", job.plan.name, job.id, run_summary(run)))
    })
}

/// Has the runs in `lanes` carried out, by the gateway or else by this process, and reports on them.
fn see_through(home: &Home, mut assembly: Assembly, lanes: &[SessionKey]) -> Result<(), Failure> {
    let (store, jobs) = (assembly.store().clone(), assembly.jobs.clone());
    let lock = DeliveryLock::open(home)?;
    let mut here = false;
    while !control::wake(home) {
        here = lock.try_take();
        // Else another shell command has the lock, and may be doing our runs too.
        if here || !is_running(&store, lanes)? {
            break;
        }
        std::thread::sleep(POLL);
    }
    if here {
        assembly.logging.level = LevelFilter::ERROR;
        assembly.logging.start();
        let Assembly { gateway, media, conversations, mcp, .. } = assembly;
        runtime::run(gateway.most_turns, async |shutdown| {
            let gateway = Gateway::new(
                Parts { setup: gateway, media, conversations, jobs: jobs.clone() },
                shutdown.clone(),
            );
            let work = async {
                shutdown.run_until_cancelled(mcp.settle()).await;
                gateway.run_jobs_only(&lock, DELIVERY_WAIT).await
            };
            Ok(mcp.run_beside(work).await?)
        })?;
    }
    drop(lock);
    if !here || control::wake(home) {
        watch(home, &store, lanes)?;
    }

    let mut unwell = 0;
    for lane in lanes {
        let Some((job, run)) = jobs.run_in(lane)? else { continue };
        output::line(format_args!("{} ({}): {}", job.plan.name, job.id, run_summary(&run)))?;
        let arrived = matches!(run.delivery, DeliveryStatus::None | DeliveryStatus::Delivered);
        unwell += usize::from(run.status != RunStatus::Ok || !arrived);
    }
    match unwell {
        0 if lanes.is_empty() => output::line("Nothing was due."),
        0 => Ok(()),
        _ => Err(Failure::Other(format!(
            "{unwell} run(s) failed, are unfinished or were not delivered. See `petasos cron runs`"
        ))),
    }
}

fn is_running(store: &Store, lanes: &[SessionKey]) -> Result<bool, Failure> {
    Ok(store.unfinished_lanes()?.iter().any(|lane| lanes.contains(lane)))
}

/// Waits while a gateway does the work. If it stops, the work is left for its next start.
fn watch(home: &Home, store: &Store, lanes: &[SessionKey]) -> Result<(), Failure> {
    let mut seen = Instant::now();
    while is_running(store, lanes)? {
        if seen.elapsed() > Duration::from_secs(1) {
            if !control::wake(home) {
                output::note("The gateway has stopped. The run goes on at its next start.");
                return Ok(());
            }
            seen = Instant::now();
        }
        std::thread::sleep(POLL);
    }
    let deadline = Instant::now() + DELIVERY_WAIT;
    let on_its_way =
        |status: DeliveryStatus| matches!(status, DeliveryStatus::Pending | DeliveryStatus::FailedRetrying);
    for lane in lanes {
        while Instant::now() < deadline && store.run_in(lane)?.is_some_and(|run| on_its_way(run.delivery)) {
            std::thread::sleep(POLL);
        }
    }
    Ok(())
}
