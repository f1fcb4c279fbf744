//! Keeps one server connected for as long as it is configured, and remembers its tools.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::{Condvar, Mutex};
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Surroundings;
use super::connection::{CallError, Connection, Session};
use super::line::Line;
use super::settings::Settings;
use super::stdio::Process;
use super::tool::{self, Remote};
use crate::domain::{Backoff, Tool, Toolbox};

/// How long after the start a turn waits for the first list of tools.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
/// A connection that lasted this long starts the back-off afresh.
const STEADY: Duration = Duration::from_secs(30);
/// Between two listings, however often the server says that its tools changed.
const LISTING_GAP: Duration = Duration::from_millis(250);
/// For closing a session, which must not hold up the gateway's stop.
const GOODBYE: Duration = Duration::from_millis(500);

pub(super) struct Server {
    pub(super) line: Arc<Line>,
    known: Mutex<Known>,
    first_outcome: Condvar,
    task: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Known {
    remotes: Vec<Arc<Remote>>,
    tools: Arc<[Arc<dyn Tool>]>,
    /// Set from the start until the first attempt to connect has ended.
    awaited_until: Option<Instant>,
}

impl Server {
    pub(super) fn new(settings: Settings, surroundings: Surroundings) -> Arc<Self> {
        let line = Arc::new(Line::new(settings, surroundings));
        Arc::new(Self {
            line,
            known: Mutex::default(),
            first_outcome: Condvar::new(),
            task: Mutex::default(),
        })
    }

    pub(super) fn start(self: &Arc<Self>) {
        if self.line.settings.obstacle.is_none() {
            self.known.lock().awaited_until = Some(Instant::now() + FIRST_WAIT);
            self.line.state.send_modify(|state| state.link = Err("it is still connecting".to_owned()));
            *self.task.lock() = Some(tokio::spawn(self.clone().keep_connected()));
        }
    }

    /// Returns when its processes have ended.
    pub(super) async fn stop(&self) {
        self.line.stop.cancel();
        let task = self.task.lock().take();
        if let Some(task) = task {
            task.await.ok();
        }
    }

    pub(super) fn remotes(&self) -> Vec<Arc<Remote>> {
        self.known.lock().remotes.clone()
    }

    async fn keep_connected(self: Arc<Self>) {
        let (line, mut backoff) = (&self.line, BACKOFF);
        while !line.stop.is_cancelled() {
            let (started, mut process) = (Instant::now(), None);
            let (connected, mut trouble) =
                match line.stop.run_until_cancelled(self.connect(&mut process)).await {
                    Some(Ok((connection, session))) => (true, self.hold(connection, session).await),
                    Some(Err(trouble)) => (false, trouble),
                    None => (false, String::new()),
                };
            if let Some(process) = process {
                trouble += &process.end().await;
            }
            if !connected {
                // Whoever asked for an attempt has just had one.
                line.wanted.notified().now_or_never();
            } else if started.elapsed() > STEADY {
                backoff = BACKOFF;
            }
            self.fell(&trouble, connected);
            tokio::select! {
                () = sleep(backoff.wait()) => {}
                () = line.wanted.notified() => {}
                () = line.stop.cancelled() => {}
            }
        }
    }

    async fn connect(&self, process: &mut Option<Process>) -> Result<(Connection, Session), String> {
        let Line { settings, surroundings, .. } = &*self.line;
        let deadline = Instant::now() + settings.connect_timeout;
        let late = || {
            let seconds = settings.connect_timeout.as_secs_f64();
            format!("it gave no answer in {seconds} s; if it is only slow, raise `connect_timeout`")
        };
        let opening = timeout_at(deadline, Connection::open(settings, surroundings, process));
        let (connection, session) = opening.await.map_err(|_| late())??;
        match connection.tools(deadline).await {
            Ok(listed) => self.learn(&connection, &listed),
            Err(CallError::TimedOut) => return Err(late()),
            Err(error) => return Err(format!("it did not list its tools: {error}")),
        }
        Ok((connection, session))
    }

    /// Offers the connection to calls until it ends, and says why it did.
    async fn hold(&self, connection: Connection, session: Session) -> String {
        tracing::info!("MCP server {}: connected, with {} tools", self.name(), self.remotes().len());
        self.line.state.send_modify(|state| state.link = Ok(connection.clone()));
        self.end_first_wait();
        let hang_up = session.cancellation_token();
        let mut closed = std::pin::pin!(session.waiting());
        let trouble = tokio::select! {
            _ = &mut closed => return "it closed the connection".to_owned(),
            trouble = self.follow(&connection) => trouble,
            () = connection.lost.cancelled() => "its session expired".to_owned(),
            () = self.line.stop.cancelled() => String::new(),
        };
        connection.lost.cancel();
        hang_up.cancel();
        timeout(GOODBYE, closed).await.ok();
        trouble
    }

    /// Lists the tools again whenever there is cause, until that shows the connection to be dead.
    async fn follow(&self, connection: &Connection) -> String {
        loop {
            connection.doubt.notified().await;
            match connection.tools(Instant::now() + self.line.settings.connect_timeout).await {
                Ok(listed) => self.learn(connection, &listed),
                Err(CallError::Answered { .. }) => {}
                // It may be at work on a call, which must not fail for another's sake.
                Err(_) if !self.line.is_idle() => {
                    sleep(Duration::from_secs(1)).await;
                    connection.doubt.notify_one();
                }
                Err(error) => return format!("it stopped answering: {error}"),
            }
            sleep(LISTING_GAP).await;
        }
    }

    fn learn(&self, connection: &Connection, listed: &[Value]) {
        let remotes = tool::offered(&self.line, connection, listed);
        let mut known = self.known.lock();
        if known.remotes != remotes {
            known.tools = remotes.iter().map(|remote| remote.clone() as Arc<dyn Tool>).collect();
            known.remotes = remotes;
        }
    }

    fn fell(&self, trouble: &str, was_connected: bool) {
        let trouble = self.line.surroundings.secrets.mask(trouble).into_owned();
        if !self.line.stop.is_cancelled() && self.trouble().as_ref() != Some(&trouble) {
            tracing::warn!("MCP server {} is down, and will be tried again: {trouble}", self.name());
        }
        self.line.state.send_modify(|state| {
            state.link = Err(trouble);
            state.failures += u64::from(!was_connected);
        });
        self.end_first_wait();
    }

    fn end_first_wait(&self) {
        self.known.lock().awaited_until = None;
        self.first_outcome.notify_all();
    }
}

impl Toolbox for Server {
    fn name(&self) -> &str {
        &self.line.settings.name
    }

    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        let mut known = self.known.lock();
        if let Some(end) = known.awaited_until {
            self.first_outcome.wait_while_until(
                &mut known,
                |known| known.awaited_until.is_some(),
                end.into(),
            );
        }
        known.tools.clone()
    }

    fn trouble(&self) -> Option<String> {
        self.line.trouble()
    }
}
