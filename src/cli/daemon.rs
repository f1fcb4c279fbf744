//! The life of the gateway's process: its start, reloads, restart and stop.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use petasos_adapter::webhook::Hook;
use rustix::process::WaitOptions;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use super::assembly::{self, Assembly, Lasting};
use super::dashboard::NO_MODEL_YET;
use super::logging::{Format, Log};
use super::setup::Page;
use super::{Failure, notify, output, runtime};
use crate::config::Home;
use crate::gateway::control::{self, Order};
use crate::gateway::{Gateway, HomeLock, LockError, Parts};
use crate::serve::Port;
use crate::serve::api;
use crate::serve::dashboard::{Address, Dashboard, Token};
use crate::serve::http::{App, Entrance, Site};
use crate::serve::webhooks::Webhooks;
use crate::store::StoreError;
use crate::tools::hooks::Occasion;

const HANDOVER: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(25);

#[derive(PartialEq)]
enum End {
    Stop,
    Restart,
}

/// The settings that only a start applies.
#[derive(Clone, Copy)]
struct Fixed {
    most_turns: u32,
    log_format: Format,
}

struct Daemon<'a> {
    home: &'a Home,
    program: &'a PathBuf,
    /// From the command line, which beats the settings.
    level: Option<LevelFilter>,
    fixed: Fixed,
    log: Log,
    lasting: Lasting,
    shutdown: CancellationToken,
    pages: Dashboard,
    dashboard: Port<dyn Site>,
    api: Port<dyn Site>,
    webhooks: Port<dyn Hook>,
    /// Why the latest reload changed nothing.
    refusal: Option<String>,
    hook_faults: Vec<String>,
}

pub(super) fn run(home: &Home, level: Option<LevelFilter>, replace: bool) -> Result<(), Failure> {
    let mut assembly = Assembly::load(home)?;
    assembly.logging.level = level.unwrap_or(assembly.logging.level);
    let log = assembly.logging.start();
    home.create()?;
    let lock = Arc::new(if replace { take_over(home)? } else { HomeLock::take(home)? });
    log.keep(home, &assembly.logging);
    match assembly.store().open() {
        Ok(()) | Err(StoreError::DiskFull) => {}
        Err(error) => return Err(error.into()),
    }
    tracing::info!("petasos {} starts in {}", env!("CARGO_PKG_VERSION"), home.path().display());

    let (fixed, program) = (Fixed::of(&assembly), own_program());
    let end = runtime::run(fixed.most_turns, async |signalled| {
        let hang_ups =
            signal(SignalKind::hangup()).map_err(|error| Failure::Other(format!("cannot start: {error}")))?;
        let shutdown = signalled.child_token();
        let page = Page::new(home, lock.clone(), shutdown.clone());
        let daemon = Daemon {
            home,
            program: &program,
            level,
            fixed,
            log,
            lasting: assembly.lasting.clone(),
            shutdown,
            pages: Dashboard::new(assembly::readers, Arc::new(page)),
            dashboard: Port::new("the dashboard, /health and /metrics", "dashboard.port"),
            api: Port::new("the API", "API_SERVER_PORT"),
            webhooks: Port::new("webhooks", "WEBHOOK_PORT"),
            refusal: None,
            hook_faults: Vec::new(),
        };
        let end = assembly.mcp.clone().run_beside(daemon.live(assembly, &lock, hang_ups)).await?;
        Ok(if signalled.is_cancelled() { End::Stop } else { end })
    })?;
    if end == End::Stop {
        return Ok(());
    }
    reap_children();
    // The process keeps its id, so neither systemd, Docker nor a shell sees it end. The lock goes with the exec.
    let error = std::process::Command::new(&program)
        .arg0(std::env::args_os().next().unwrap_or_default())
        // The home is named, since `profile use` may have chosen another meanwhile.
        .env("PETASOS_HOME", home.path())
        .args(home.profile().is_none().then_some("--profile=default"))
        .args(["gateway", "run"])
        .args(level.map(|level| if level == LevelFilter::WARN { "--quiet" } else { "--verbose" }))
        .exec();
    Err(Failure::Other(format!("cannot restart {}: {error}", program.display())))
}

impl Daemon<'_> {
    async fn live(
        mut self,
        assembly: Assembly,
        lock: &HomeLock,
        mut hang_ups: Signal,
    ) -> Result<End, Failure> {
        let (address, is_new) =
            (assembly.dashboard.clone(), assembly.conversations.workshop.models.main().is_err());
        let tools = Arc::downgrade(&assembly.conversations.workshop.tools);
        let platforms: Vec<String> = assembly.gateway.platforms().map(|name| name.to_string()).collect();
        let (mut gateway, _) = self.apply(assembly, None).await;
        tokio::spawn(notify::feed_watchdog(gateway.latest.clone()));
        let (desk, mut orders) = mpsc::channel(8);
        let reassure = async {
            loop {
                tokio::time::sleep(notify::STILL_STARTING_EVERY).await;
                notify::waiting_for_space();
            }
        };
        tokio::select! {
            started = gateway.start(lock, desk) => started?,
            () = reassure => {}
        }
        let shutdown = self.shutdown.clone();
        if !shutdown.is_cancelled() {
            notify::ready();
            if let Some(tools) = tools.upgrade() {
                tools.hooks.tell("gateway:startup", Occasion::default(), || json!({"platforms": platforms}));
            }
            // Docker and the journal keep stderr, and others than the home's owner can read the journal.
            let is_journal = std::env::var_os("JOURNAL_STREAM").is_some();
            if io::stderr().is_terminal() || is_new && !is_journal {
                self.print_link(&address, &gateway, is_new).await;
            } else if is_new {
                output::note(NO_MODEL_YET);
            }
        }
        let obey = async {
            loop {
                tokio::select! {
                    Some(()) = hang_ups.recv() => drop(self.reload(&mut gateway).await),
                    Some(order) = orders.recv() => match order {
                        Order::Reload(answer) => drop(answer.send(self.reload(&mut gateway).await)),
                        Order::Faults(answer) => drop(answer.send(self.faults())),
                        Order::Dashboard(answer) => {
                            Token::read(self.home, gateway.secrets());
                            answer.send(self.dashboard.bound().await).ok();
                        }
                        Order::Dismiss(whose, done) => {
                            self.lasting.dismiss(&whose).await;
                            done.send(()).ok();
                        }
                        Order::Restart(answer) => {
                            let verdict = self.may_restart();
                            let allowed = verdict.is_ok();
                            answer.send(verdict).ok();
                            if allowed {
                                return End::Restart;
                            }
                        }
                    },
                    else => return End::Stop,
                }
            }
        };
        let end = shutdown.run_until_cancelled(obey).await.unwrap_or(End::Stop);
        match end {
            End::Stop => notify::stopping(),
            End::Restart => notify::reloading(),
        }
        tracing::info!("{}", if end == End::Stop { "stopping" } else { "restarting" });
        drop((orders, self));
        gateway.stop().await;
        Ok(end)
    }

    /// Past the log, which is also a file.
    async fn print_link(&self, address: &Address, gateway: &Gateway, is_new: bool) {
        let Ok(bound) = self.dashboard.bound().await else { return };
        match Token::obtain(self.home, gateway.secrets(), false) {
            Ok(token) => {
                let (link, tunnel) = address.link(bound, &token);
                let purpose =
                    if is_new { "To connect a model and a bot, open" } else { "The dashboard is at" };
                output::note(format!("\n{purpose}:\n\n  {link}\n\n{}", tunnel.unwrap_or_default()));
            }
            Err(error) => tracing::warn!("{error}"),
        }
    }

    /// Puts an assembly to work, in the place of `running`. Also says what that changed.
    async fn apply(&mut self, assembly: Assembly, running: Option<&Gateway>) -> (Arc<Gateway>, Vec<String>) {
        let Assembly { gateway: setup, media, conversations, jobs, sandbox, webhooks, .. } = assembly;
        assembly.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.hook_faults = conversations.workshop.tools.hooks.faults();
        match conversations.workshop.models.main() {
            Ok(model) => tracing::info!("model: {}", model.name()),
            Err(missing) => tracing::warn!("{missing}"),
        }
        if setup.platforms().next().is_none() {
            tracing::info!(
                "no platform is set up: connect one in `petasos dashboard`, or run `petasos setup`"
            );
        }
        tokio::spawn(async move { sandbox.probe().await.inspect_err(|refusal| tracing::warn!("{refusal}")) });
        let door = webhooks
            .enabled
            .then(|| Webhooks::new(webhooks, setup.directory.clone(), &conversations.workshop).into_door());
        let parts = Parts { setup, media, conversations, jobs };
        let (gateway, changes) = match running {
            Some(running) => {
                let servers = self.lasting.mcp.adopt(&assembly.mcp).await;
                let (gateway, platforms) = running.succeed(parts).await;
                (gateway, [platforms, servers].concat())
            }
            None => (Gateway::new(parts, self.shutdown.clone()), Vec::new()),
        };
        let app = App::new(&gateway, self.home, Entrance::Dashboard);
        self.dashboard
            .serve(Some((assembly.dashboard.socket, self.pages.site(app, assembly.dashboard))))
            .await;
        self.api.serve(api::door(App::new(&gateway, self.home, Entrance::Api), assembly.api)).await;
        self.webhooks.serve(door).await;
        (gateway, changes)
    }

    async fn reload(&mut self, gateway: &mut Arc<Gateway>) -> Result<String, String> {
        notify::reloading();
        let outcome = match Assembly::load_beside(self.home, gateway, &self.lasting) {
            Ok(mut assembly) => {
                assembly.logging.level = self.level.unwrap_or(assembly.logging.level);
                self.log.keep(self.home, &assembly.logging);
                let later = self.fixed.differences(Fixed::of(&assembly));
                let warnings: Vec<String> =
                    assembly.warnings.iter().map(|warning| format!("Warning: {warning}")).collect();
                let (next, changes) = self.apply(assembly, Some(gateway)).await;
                *gateway = next;
                let lines = [vec!["The settings are reloaded.".to_owned()], changes, later].concat();
                tracing::info!("{}", lines.join(" "));
                Ok([lines, warnings].concat().join("\n"))
            }
            Err(failure) => {
                let refusal =
                    format!("The reload changed nothing, and the running settings stay.\n{failure}");
                tracing::error!("{}", refusal.replace('\n', " "));
                Err(refusal)
            }
        };
        self.refusal = outcome.clone().err();
        notify::ready();
        outcome
    }

    /// A restart that could not start would leave the owner with no way to reach the gateway.
    fn may_restart(&self) -> Result<String, String> {
        let refusal =
            |why: &dyn std::fmt::Display| format!("I am not restarting, since I would not come back.\n{why}");
        Assembly::load(self.home).map_err(|failure| refusal(&failure))?;
        self.program
            .metadata()
            .map_err(|error| refusal(&format_args!("{}: {error}", self.program.display())))?;
        Ok("Restarting. Unfinished turns go on afterwards.".to_owned())
    }

    fn faults(&self) -> Vec<String> {
        let own = [self.refusal.clone(), self.dashboard.fault(), self.api.fault(), self.webhooks.fault()];
        own.into_iter().flatten().chain(self.lasting.mcp.faults()).chain(self.hook_faults.clone()).collect()
    }
}

impl Fixed {
    fn of(assembly: &Assembly) -> Self {
        Self { most_turns: assembly.gateway.most_turns, log_format: assembly.logging.format }
    }

    fn differences(self, other: Self) -> Vec<String> {
        let changed = [
            ("gateway.max_concurrent_turns", self.most_turns != other.most_turns),
            ("logging.format", self.log_format != other.log_format),
        ];
        let keys = changed.into_iter().filter(|(_, changed)| *changed);
        keys.map(|(key, _)| format!("{key} changes only with a restart.")).collect()
    }
}

/// Asks through the socket, since a process id in a file may be another container's.
fn take_over(home: &Home) -> Result<HomeLock, Failure> {
    let (deadline, mut asked) = (Instant::now() + HANDOVER, false);
    loop {
        match HomeLock::take(home) {
            Err(LockError::Held { .. }) if Instant::now() < deadline => {
                asked = asked || control::stop(home).is_ok()
            }
            Err(LockError::Held { pid, .. }) => {
                return Err(Failure::Other(format!(
                    "the gateway in this home (process {pid}) does not stop: kill it"
                )));
            }
            taken => return Ok(taken?),
        }
    }
}

/// By the path that it was started under, so that a restart after an upgrade runs the new version.
fn own_program() -> PathBuf {
    let written = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match written.components().count() > 1 && written.is_file() {
        true => written,
        false => std::env::current_exe().unwrap_or(written),
    }
}

/// The commands' keepers are ending, and the program that follows would never collect them.
fn reap_children() {
    let deadline = Instant::now() + Duration::from_secs(1);
    while let Ok(reaped) = rustix::process::wait(WaitOptions::NOHANG)
        && Instant::now() < deadline
    {
        if reaped.is_none() {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}
