//! The commands that run in the background, and the latest that have ended. Kept in memory only, since
//! they end with this process.

use std::sync::Arc;

use chrono::Utc;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::notices::Notices;
use super::output::Output;
use super::shell::{Script, Started};
use crate::domain::{Envelope, Role, Timestamp, ToolError, text};
use crate::sandbox::Ending;

/// Of running commands, and again of ended ones.
const MOST_IN_A_SCOPE: usize = 16;
/// Running commands of all members, so that they cannot crowd out an owner. Also the ended ones of everybody.
const MOST_IN_ALL: usize = 64;

pub(crate) struct Runs {
    /// Begins each id, so that one from before a restart is known as such.
    prefix: String,
    /// Oldest first.
    runs: Mutex<Vec<Arc<Run>>>,
}

pub(super) struct Run {
    pub(super) id: String,
    pub(super) script: Script,
    pub(super) starter: Envelope,
    pub(super) input: tokio::sync::Mutex<Option<pipe::Sender>>,
    /// Ends it. Fired by `process`, or by the end of the sub-agent that started it.
    pub(super) kill: CancellationToken,
    began: Timestamp,
    open_line: Mutex<String>,
    output: Mutex<Output>,
    ending: watch::Sender<Option<Ending>>,
}

impl Run {
    /// What was written to it since the last line break.
    pub(super) fn open_line(&self) -> MutexGuard<'_, String> {
        self.open_line.lock()
    }

    pub(super) fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock()
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        *self.ending.borrow()
    }

    pub(super) async fn ended(&self) {
        self.ending.subscribe().wait_for(Option::is_some).await.ok();
    }

    pub(super) fn status(&self) -> String {
        match self.ending() {
            Some(ending) => format!("ended: {ending}"),
            None => format!("running for {}", text::span(Utc::now() - self.began)),
        }
    }

    fn is_visible_to(&self, asker: &Envelope) -> bool {
        self.starter.scope == asker.scope && self.starter.speaker.role <= asker.speaker.role
    }
}

impl Runs {
    pub(crate) fn new() -> Self {
        Self { prefix: format!("proc_{:06x}", rand::random::<u32>() >> 8), runs: Mutex::default() }
    }

    /// Returns the new id.
    pub(super) async fn start(
        &self,
        script: Script,
        starting: impl Future<Output = Result<Started, ToolError>>,
        notices: Notices,
        starter: &Envelope,
        kill: CancellationToken,
    ) -> Result<String, ToolError> {
        let run = Arc::new(Run {
            id: format!("{}{:06x}", self.prefix, rand::random::<u32>() >> 8),
            script,
            starter: starter.clone(),
            input: tokio::sync::Mutex::default(),
            kill,
            began: Utc::now(),
            open_line: Mutex::default(),
            output: Mutex::default(),
            ending: watch::Sender::new(None),
        });
        self.admit(&run)?;
        let withdraw = |_: &ToolError| self.runs.lock().retain(|other| !Arc::ptr_eq(other, &run));
        let mut running = starting.await.inspect_err(withdraw)?;
        *run.input.lock().await = running.take_input();
        let (id, mut herald) = (run.id.clone(), notices.about(run.clone()));
        tokio::spawn(async move {
            let keep = |bytes: &[u8]| {
                run.output().push(bytes);
                herald.saw(bytes);
            };
            let (ending, _) = running.follow(run.kill.cancelled(), keep).await;
            run.ending.send_replace(Some(ending));
            herald.ended(ending);
            *run.input.lock().await = None;
        });
        Ok(id)
    }

    /// Ends and forgets those that an account started, or that run in a scope.
    pub(crate) async fn dismiss(&self, whose: &str) {
        let is_theirs =
            |Envelope { speaker, scope, .. }: &Envelope| speaker.handle() == whose || scope.as_str() == whose;
        let theirs: Vec<_> = self.runs.lock().extract_if(.., |run| is_theirs(&run.starter)).collect();
        theirs.iter().for_each(|run| run.kill.cancel());
        let ended = futures_util::future::join_all(theirs.iter().map(|run| run.ended()));
        tokio::time::timeout(std::time::Duration::from_secs(10), ended).await.ok();
    }

    pub(super) fn visible_to(&self, asker: &Envelope) -> Vec<Arc<Run>> {
        self.runs.lock().iter().filter(|run| run.is_visible_to(asker)).cloned().collect()
    }

    pub(super) fn find(&self, id: &str, asker: &Envelope) -> Result<Arc<Run>, ToolError> {
        self.visible_to(asker).into_iter().find(|run| run.id == id).ok_or_else(|| {
            let is_an_id = id.strip_prefix("proc_").is_some_and(|hex| hex.len() == 12 && hex::decode(hex).is_ok());
            ToolError::Failed(if is_an_id && !id.starts_with(&self.prefix) {
                format!(
                    "{id} is from before the agent last restarted. A restart ends every background process, and \
                     its output is gone. Check what it had done before you start it again"
                )
            } else {
                format!("there is no process {:?} here; action `list` shows those there are", text::shorten(id, 40))
            })
        })
    }

    /// Takes a place before the command starts, so that two calls cannot take the same one.
    fn admit(&self, new: &Arc<Run>) -> Result<(), ToolError> {
        let mut runs = self.runs.lock();
        let same_scope = |run: &Run| run.starter.scope == new.starter.scope;
        let of_member = |run: &Run| run.starter.speaker.role < Role::Owner;
        let running = || runs.iter().filter(|run| run.ending().is_none());
        if running().filter(|run| same_scope(run)).count() >= MOST_IN_A_SCOPE {
            return Err(ToolError::Failed(format!(
                "{MOST_IN_A_SCOPE} background processes are running, which is the limit: end one with `process`"
            )));
        }
        if of_member(new) && running().filter(|run| of_member(run)).count() >= MOST_IN_ALL {
            return Err(ToolError::Failed(
                "too many background processes run on this machine; try later".into(),
            ));
        }
        forget_oldest(&mut runs, MOST_IN_A_SCOPE, same_scope);
        forget_oldest(&mut runs, MOST_IN_ALL, |_| true);
        runs.push(new.clone());
        Ok(())
    }
}

fn forget_oldest(runs: &mut Vec<Arc<Run>>, keep: usize, among: impl Fn(&Run) -> bool) {
    let counts = |run: &Run| among(run) && run.ending().is_some();
    let excess = runs.iter().filter(|run| counts(run)).count().saturating_sub(keep);
    runs.extract_if(.., |run| counts(run)).take(excess).for_each(drop);
}
