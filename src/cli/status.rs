//! `petasos status` and `petasos health`.

use chrono::Utc;

use super::assembly::Assembly;
use super::{Failure, output};
use crate::config::Home;
use crate::conversation::commands::brief;
use crate::domain::{Timestamp, text};
use crate::gateway::control::{self, ControlError};
use crate::gateway::status::{NextJob, PlatformStatus, STUCK, Spending, Status};
use crate::gateway::{Health, HomeLock};
use crate::store::{Queues, Store, StoreError};

pub(super) fn health(home: &Home) -> Result<(), Failure> {
    match control::health(home)? {
        Health::Stuck => Err(Failure::Other(STUCK.to_owned())),
        health => output::line(health),
    }
}

/// Whatever cannot be found out is itself a fault, and the rest is still shown.
pub(super) fn run(home: &Home, json: bool) -> Result<(), Failure> {
    let mut status = Status { home: home.path().display().to_string(), ..Status::default() };
    status.running = HomeLock::is_held(home)?;
    let answer = if status.running { control::status(home) } else { Err(ControlError::NotRunning) };
    let answered = answer.is_ok();
    match answer {
        Ok(report) => status.add_report(report),
        Err(ControlError::NotRunning) if status.running => {
            status
                .faults
                .push("A process holds this home's lock, but does not answer as a gateway.".to_owned());
        }
        Err(error) => status.faults.push(error.to_string()),
    }
    let assembly = Assembly::load(home);
    let today =
        assembly.as_ref().map_or(Utc::now().date_naive(), |loaded| loaded.conversations.workshop.today());
    match assembly {
        Ok(_) if answered => {}
        Ok(assembly) => status.add_settings(&assembly),
        Err(failure) if status.faults.iter().any(|fault| fault.contains(&failure.to_string())) => {}
        Err(failure) => status.faults.push(format!("The settings cannot be used: {failure}")),
    }
    if home.join("petasos.db").exists()
        && let Err(error) = status.add_store(&Store::new(home), today)
        && !(error == StoreError::DiskFull && status.health == Some(Health::DiskFull))
    {
        status.faults.push(error.to_string());
    }
    if json { output::json(&status) } else { status.lines().into_iter().try_for_each(output::line) }
}

impl Status {
    fn add_settings(&mut self, assembly: &Assembly) {
        match assembly.conversations.workshop.models.main() {
            Ok(model) => self.model = Some(model.name().to_owned()),
            Err(missing) => self.faults.push(missing.to_string()),
        }
        self.faults.extend(assembly.conversations.workshop.recall.faults());
        let state = if self.running { "unknown" } else { "stopped" };
        self.platforms.extend(assembly.gateway.platforms().map(|platform| PlatformStatus {
            platform: platform.clone(),
            state: state.to_owned(),
            since: None,
            last_success_at: None,
            last_delivery_at: None,
            last_error: None,
            last_error_at: None,
        }));
        if self.platforms.is_empty() && !assembly.webhooks.enabled {
            self.faults.push("No platform is set up: run `petasos setup`.".to_owned());
        }
    }

    fn lines(&self) -> Vec<String> {
        let age = |time: Timestamp| text::span(Utc::now() - time);
        let row = |label: &str, value: String| format!("{label:<10}{}", text::one_line(&value, 1000));
        let mut lines: Vec<String> =
            self.faults.iter().map(|fault| format!("! {}", text::one_line(fault, 1000))).collect();
        if lines.is_empty() {
            lines.push("No faults.".to_owned());
        }
        lines.extend([String::new(), row("Home", self.home.clone())]);
        lines.push(row(
            "Gateway",
            match (self.pid, self.started_at, &self.version) {
                (Some(pid), Some(start), Some(version)) => {
                    format!("running for {}, process {pid}, version {version}", age(start))
                }
                _ if self.running => "running, but not answering".to_owned(),
                _ => "not running".to_owned(),
            },
        ));
        lines.extend(self.model.clone().map(|model| row("Model", model)));
        for platform in &self.platforms {
            let last_error = platform.last_error_at.zip(platform.last_error.as_ref());
            let facts = [
                platform.since.map(|since| format!(" for {}", age(since))),
                platform.last_success_at.map(|time| format!("; last success {} ago", age(time))),
                platform.last_delivery_at.map(|time| format!("; last delivery {} ago", age(time))),
                last_error
                    .filter(|(_, error)| !self.faults.iter().any(|fault| fault.ends_with(*error)))
                    .map(|(time, error)| format!("; last error {} ago: {error}", age(time))),
            ];
            let facts: String = facts.into_iter().flatten().collect();
            lines.push(row(platform.platform.as_str(), format!("{}{facts}", platform.state)));
        }
        let Queues { inbox, questions, outbox, parked, oldest_in_outbox } = self.queues;
        let turns = self.running_turns;
        let oldest =
            oldest_in_outbox.map(|time| format!(" (the oldest for {})", age(time))).unwrap_or_default();
        lines.push(row(
            "Turns",
            format!("{turns} running, {questions} waiting for a person, {inbox} not begun"),
        ));
        lines.push(row("Outbox", format!("{outbox} waiting{oldest}, {parked} parked")));
        if let Some(Spending { today, month, total }) = &self.spend {
            let periods = [("Today", today), ("Month", month), ("In all", total)];
            lines.extend(periods.map(|(period, tally)| row(period, brief(tally))));
        }
        lines.extend(self.next_jobs.iter().map(|NextJob { id, name, next_run_at }| {
            let when = match *next_run_at > Utc::now() {
                true => format!("in {}", text::span(*next_run_at - Utc::now())),
                false => format!("due for {}", age(*next_run_at)),
            };
            row("Job", format!("{name} ({id}), {when}"))
        }));
        lines
    }
}
