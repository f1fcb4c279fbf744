//! `petasos gateway install`, `uninstall`, `start`, `stop`, `restart` and `status`.
//!
//! The gateway itself says whether it runs, and the service manager only who looks after it. So the
//! answers also hold for a gateway in a terminal or a container.

mod definition;
mod manager;
mod process;

use clap::{Args, Subcommand};
use serde_json::json;

use super::assembly::Assembly;
use super::dashboard::NO_MODEL_YET;
use super::{Failure, output};
use crate::config::Home;
use crate::gateway::control;
use manager::{Kind, Service};
use process::Process;

const LINGERING: &str = "Lingering is off, so the service will not start at boot, and ends when you log out. \
                         Turn it on with `sudo loginctl enable-linger $USER`.";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make it a service that starts at boot, and start it
    Install {
        #[command(flatten)]
        scope: Scope,
        /// Do not start or restart it now
        #[arg(long)]
        no_start_now: bool,
        /// Print the service's file, and change nothing
        #[arg(long)]
        print: bool,
    },
    /// Stop and remove the service; the home stays
    Uninstall(Scope),
    /// Start the service
    Start(Scope),
    /// Stop the gateway, with or without a service
    Stop(Scope),
    /// Restart the gateway, unless its settings are broken
    Restart(Scope),
    /// Say whether the gateway runs, and under which service
    Status {
        #[command(flatten)]
        scope: Scope,
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub(super) struct Scope {
    /// The machine's service, which is confined and needs root, instead of this user's
    #[arg(long)]
    system: bool,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let (Self::Install { scope, .. }
        | Self::Uninstall(scope)
        | Self::Start(scope)
        | Self::Stop(scope)
        | Self::Restart(scope)
        | Self::Status { scope, .. }) = &self;
        let installed = || Service::find(home, scope.system);
        let needed = || installed()?.ok_or_else(|| no_service(home));
        match self {
            Self::Install { print: true, .. } => {
                output::line(Service::new(home, scope.system)?.definition()?.trim_end())
            }
            Self::Install { no_start_now, .. } => install(home, scope.system, !no_start_now),
            Self::Uninstall(_) => uninstall(home, &needed()?),
            Self::Start(_) => start(home, installed()?),
            Self::Stop(_) => stop(home, installed()?),
            Self::Restart(_) => restart(home, installed()?),
            Self::Status { json, .. } => status(home, installed()?, json),
        }
    }
}

fn install(home: &Home, system: bool, start_now: bool) -> Result<(), Failure> {
    if !home.path().is_dir() {
        return Err(Failure::NotConfigured(format!(
            "there is no home at {}: run `petasos setup` first. Under sudo, name yours: \
             `sudo PETASOS_HOME=$HOME/.petasos petasos gateway install --system`",
            home.path().display()
        )));
    }
    check_settings(home)?;
    let service = Service::new(home, system)?;
    if let Some(other) = Service::find(home, false)?.filter(|other| other.kind != service.kind) {
        return Err(Failure::Other(format!(
            "the {other} serves this home already: remove it first with `petasos gateway uninstall`"
        )));
    }
    service.install()?;
    output::line(format_args!("Installed the {service} as {}.", service.file.display()))?;
    if service.lingers() == Some(false) {
        output::note(LINGERING);
    }
    if service.kind == Kind::System {
        output::note(format_args!(
            "It can write only in {}. For a `terminal.cwd` or `terminal.writable_paths` elsewhere, add \
             ReadWritePaths with `systemctl edit {}`.",
            home.path().display(),
            service.name
        ));
        if definition::owner(home)? == 0 {
            output::note("The home is root's, so the agent runs as root. A user of its own is safer.");
        }
    }
    if !start_now {
        return Ok(());
    }
    match Process::find(home)? {
        Some(process) if !service.state()?.is_up() => output::line(format_args!(
            "A gateway runs outside it ({process}). To hand over: petasos gateway stop && petasos gateway start"
        )),
        _ => launch(home, &service, "started"),
    }
}

fn uninstall(home: &Home, service: &Service) -> Result<(), Failure> {
    service.uninstall()?;
    output::line(format_args!("Removed the {service}. Everything in {} stays.", home.path().display()))?;
    match Process::find(home)? {
        Some(process) => output::line(format_args!("A gateway still runs outside it ({process}).")),
        None => Ok(()),
    }
}

fn start(home: &Home, service: Option<Service>) -> Result<(), Failure> {
    if let Some(process) = Process::find(home)? {
        return output::line(format_args!("The gateway is running already ({process})."));
    }
    let service = service.ok_or_else(|| no_service(home))?;
    check_settings(home)?;
    launch(home, &service, "started")
}

fn stop(home: &Home, service: Option<Service>) -> Result<(), Failure> {
    let was_running = Process::find(home)?.is_some();
    // Also when nothing runs, since the service may be between two attempts.
    if let Some(service) = service
        && service.state()?.is_up()
    {
        service.stop()?;
    }
    if let Some(process) = Process::find(home)? {
        process.stop(home)?;
    }
    output::line(if was_running { "The gateway has stopped." } else { "The gateway is already stopped." })
}

fn restart(home: &Home, service: Option<Service>) -> Result<(), Failure> {
    match (Process::find(home)?, service) {
        (None, service) => start(home, service),
        (Some(_), Some(service)) if service.state()?.is_up() => {
            check_settings(home)?;
            launch(home, &service, "restarted")
        }
        (Some(process), _) => {
            output::line(format_args!("The gateway has restarted in place ({}).", process.restart(home)?))
        }
    }
}

fn launch(home: &Home, service: &Service, done: &str) -> Result<(), Failure> {
    service.start_anew()?;
    let process = Process::await_start(home, None)?.ok_or_else(|| {
        Failure::Other(format!("the {service} was started, but no gateway answers: see {}", service.log()))
    })?;
    output::line(format_args!("The gateway has {done} ({process})."))?;
    if control::status(home).is_ok_and(|report| report.model.is_none()) {
        output::note(NO_MODEL_YET);
    }
    Ok(())
}

fn status(home: &Home, service: Option<Service>, as_json: bool) -> Result<(), Failure> {
    let process = Process::find(home)?;
    let state =
        service.as_ref().and_then(|service| service.state().inspect_err(|why| output::note(why)).ok());
    let lingers = service.as_ref().and_then(Service::lingers);
    if as_json {
        let service = service.map(|service| {
            json!({
                "name": service.name,
                "kind": service.kind.to_string(),
                "file": service.file.to_string_lossy(),
                "state": state.as_ref().map(|state| &state.activity),
                "enabled": state.as_ref().map(|state| state.enabled),
                "lingering": lingers,
            })
        });
        return output::json(&json!({
            "running": process.is_some(),
            "answering": process.is_some_and(Process::answers),
            "pid": process.and_then(|process| process.id),
            "home": home.path().to_string_lossy(),
            "service": service,
        }));
    }
    output::line(match process {
        Some(process) if process.answers() => format!("The gateway is running ({process})."),
        Some(process) => format!("The gateway ({process}) does not answer: it is starting, or stuck."),
        None => "The gateway is stopped.".to_owned(),
    })?;
    output::line(match (service, state) {
        (None, _) => "This home has no service; `petasos gateway install` makes one.".to_owned(),
        (Some(service), None) => format!("The state of the {service} is unknown."),
        (Some(service), Some(state)) => {
            let enabled = if state.enabled { "enabled" } else { "disabled" };
            format!("The {service} is {} and {enabled}. Its log: {}", state.activity, service.log())
        }
    })?;
    if lingers == Some(false) { output::line(LINGERING) } else { Ok(()) }
}

/// So that a mistake shows here and not in the journal, and takes no running gateway down.
fn check_settings(home: &Home) -> Result<(), Failure> {
    Assembly::load(home).map(drop)
}

fn no_service(home: &Home) -> Failure {
    Failure::Other(format!(
        "no service is installed for {}: make one with `petasos gateway install`, or use `petasos gateway run`",
        home.path().display()
    ))
}
