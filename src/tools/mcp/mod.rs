//! The MCP client. Each enabled entry of `mcp_servers` is one toolbox.
//!
//! A `server` keeps a `connection` open over `stdio` or `http`, and every `tool` calls through its
//! `line`. A call that may have reached the server is never sent again.

mod connection;
mod content;
mod http;
mod line;
mod names;
mod schema;
mod server;
mod settings;
mod stdio;
mod tool;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use reqwest::Proxy;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub(crate) use names::plain;
pub(crate) use settings::{NO_OAUTH, Settings, Transport, header};

use super::Toolboxes;
use crate::config::{Config, ConfigError, Home, Secrets};
use crate::domain::text::{literal, one_line};
use crate::domain::{Command, Outcome, Toolbox};
use crate::sandbox::Sandbox;
use server::Server;
use tool::Remote;

/// How long `/reload-mcp` and `-z` wait for servers to connect.
const SETTLING: Duration = Duration::from_secs(30);

/// Each server, and what became of it.
type Changes = Vec<(Arc<Server>, &'static str)>;

/// What all servers share.
#[derive(Clone)]
struct Surroundings {
    secrets: Secrets,
    proxies: Arc<Mutex<Vec<Proxy>>>,
    /// Says where a speaker's files go. It does not confine the servers.
    sandbox: Arc<Mutex<Arc<Sandbox>>>,
}

/// The configured servers. Nothing runs outside [`Self::run_beside`].
pub(crate) struct Servers {
    home: Home,
    surroundings: Surroundings,
    current: Mutex<Vec<Arc<Server>>>,
    /// Held through a reload.
    reloading: tokio::sync::Mutex<()>,
}

impl Servers {
    pub(crate) fn from_config(config: &Config, sandbox: Arc<Sandbox>) -> Arc<Self> {
        let surroundings = Surroundings {
            secrets: config.secrets(),
            proxies: Arc::new(Mutex::new(config.proxies())),
            sandbox: Arc::new(Mutex::new(sandbox)),
        };
        let enabled = Settings::all(config).into_iter().filter(|settings| settings.enabled);
        let current =
            Mutex::new(enabled.map(|settings| Server::new(settings, surroundings.clone())).collect());
        Arc::new(Self { home: config.home().clone(), surroundings, current, reloading: Default::default() })
    }

    pub(crate) fn toolboxes(self: &Arc<Self>) -> Toolboxes {
        let servers = self.clone();
        Arc::new(move || servers.current().into_iter().map(|server| server as Arc<dyn Toolbox>).collect())
    }

    /// Runs the servers for as long as `work` takes, and returns when their processes have ended.
    pub(crate) async fn run_beside<T>(&self, work: impl Future<Output = T>) -> T {
        self.start();
        let outcome = work.await;
        self.stop().await;
        outcome
    }

    pub(crate) fn start(&self) {
        self.current().iter().for_each(Server::start);
    }

    pub(crate) async fn stop(&self) {
        join_all(self.current().iter().map(|server| server.stop())).await;
    }

    /// Waits until each server is connected or has failed an attempt.
    pub(crate) async fn settle(&self) {
        let servers = self.current();
        tokio::time::timeout(SETTLING, join_all(servers.iter().map(|server| server.line.connection())))
            .await
            .ok();
    }

    /// Connects once, apart from the running servers, and ends the connection again.
    pub(crate) async fn try_out(
        &self,
        settings: Settings,
        interrupted: &CancellationToken,
    ) -> Result<Vec<Arc<Remote>>, String> {
        let server = Server::new(settings, self.surroundings.clone());
        server.start();
        let outcome = tokio::select! {
            outcome = server.line.connection() => outcome,
            () = interrupted.cancelled() => Err("interrupted".to_owned()),
        };
        server.stop().await;
        outcome.map(|_| server.remotes())
    }

    pub(crate) fn reload_command(self: &Arc<Self>) -> Command {
        let servers = self.clone();
        Command::new("reload-mcp", "Read the MCP servers' settings again", move |_| {
            let wanted = servers.read_again().map_err(|error| format!("Nothing was changed.\n{error}"))?;
            Ok(Outcome::Say(Handle::current().block_on(servers.reload(wanted))))
        })
        .aliases(&["reload_mcp"])
    }

    fn read_again(&self) -> Result<Vec<Settings>, ConfigError> {
        let config = Config::load(&self.home)?;
        let all = Settings::all(&config);
        self.surroundings.secrets.absorb(&config.secrets());
        // Its warnings are of no use here, since only one section was read.
        config.finish()?;
        Ok(all.into_iter().filter(|settings| settings.enabled).collect())
    }

    /// Takes the settings of `other`, which never runs, and says which servers that changed.
    pub(crate) async fn adopt(&self, other: &Self) -> Vec<String> {
        let (ours, theirs) = (&self.surroundings, &other.surroundings);
        ours.proxies.lock().clone_from(&theirs.proxies.lock());
        ours.sandbox.lock().clone_from(&theirs.sandbox.lock());
        let wanted = other.current().iter().map(|server| server.line.settings.clone()).collect();
        let (present, removed) = self.change_to(wanted).await;
        let changed = present.iter().filter(|(_, change)| *change != "unchanged");
        let changes = changed.chain(&removed);
        changes.map(|(server, change)| format!("The MCP server {} is {change}.", server.name())).collect()
    }

    /// A sentence for each server that is not connected.
    pub(crate) fn faults(&self) -> Vec<String> {
        let fault = |server: &Arc<Server>| {
            Some(format!("The MCP server {} is down: {}", server.name(), one_line(&server.trouble()?, 500)))
        };
        self.current().iter().filter_map(fault).collect()
    }

    async fn reload(&self, wanted: Vec<Settings>) -> String {
        let (present, removed) = self.change_to(wanted).await;
        self.settle().await;
        let present = present.iter().map(|(server, change)| {
            let state = server.trouble().map_or_else(
                || format!("{} tools", server.remotes().len()),
                |trouble| format!("not available: {}", one_line(&trouble, 500)),
            );
            format!("{} ({change}): {state}", server.name())
        });
        let lines = present.chain(removed.iter().map(|(old, change)| format!("{} ({change})", old.name())));
        let report: String = lines.map(|line| format!("- {}\n", literal(&line))).collect();
        if report.is_empty() { "No MCP server is enabled.".to_owned() } else { report }
    }

    /// Returns the servers that run now, and those that are gone.
    async fn change_to(&self, wanted: Vec<Settings>) -> (Changes, Changes) {
        let _alone = self.reloading.lock().await;
        let (kept, ended): (Vec<_>, Vec<_>) =
            self.current().into_iter().partition(|server| wanted.contains(&server.line.settings));
        // First, since the old process may hold a port or a lock that the new one needs.
        join_all(ended.iter().map(|server| server.stop())).await;
        let (mut servers, mut changes) = (Vec::new(), Vec::new());
        for settings in wanted {
            let same_name = |server: &&Arc<Server>| server.name() == settings.name;
            if let Some(server) = kept.iter().find(same_name) {
                server.line.state.borrow().link.iter().for_each(|connection| connection.doubt.notify_one());
                changes.push("unchanged");
                servers.push(server.clone());
            } else {
                changes.push(if ended.iter().any(|old| same_name(&old)) { "restarted" } else { "added" });
                let server = Server::new(settings, self.surroundings.clone());
                server.start();
                servers.push(server);
            }
        }
        self.current.lock().clone_from(&servers);
        let removed =
            ended.into_iter().filter(|old| servers.iter().all(|server| server.name() != old.name()));
        let removed = removed.map(|old| (old, "removed")).collect();
        (servers.into_iter().zip(changes).collect(), removed)
    }

    fn current(&self) -> Vec<Arc<Server>> {
        self.current.lock().clone()
    }
}
