//! Keeps a provider at arm's length: each call has a deadline, and a panic ends only that call.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{MemoryWrite, Occasion, Provider, RecallError, Said};
use crate::config::Secrets;
use crate::domain::{SessionId, text};

pub(super) const LONGEST_QUEUE: usize = 256;
pub(super) const LONGEST_CALL: Duration = Duration::from_secs(60);
const MOST_FETCHES: usize = 64;
const MOST_SESSIONS: usize = 1024;
const MOST_NOTES: usize = 40;
/// In characters.
const LONGEST_NOTE: usize = 4000;
const LATE_NOTES_KEEP: Duration = Duration::from_secs(3600);

/// What a provider is told behind the turn.
pub(crate) enum News {
    Turn { asked: String, answer: String },
    Compression(Vec<Said>),
    SessionEnd(Vec<Said>),
    Memory(MemoryWrite),
    Delegation { task: String, result: String },
}

enum Queued {
    News(Occasion, News),
    /// Dropped when all before it is done.
    Mark(oneshot::Sender<()>),
}

/// A fault stands until the same kind of work succeeds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Work {
    Recalling,
    Saving,
    Queueing,
    #[strum(serialize = "a tool call")]
    Tool,
    #[strum(serialize = "the check")]
    Check,
    #[strum(serialize = "an export or erasure")]
    Request,
}

pub(super) struct Guarded {
    pub(super) name: &'static str,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) secrets: Secrets,
    faults: Mutex<BTreeMap<Work, String>>,
}

pub(super) struct Running {
    /// The queue's task holds only this, so it ends when a reload drops the rest and the queue is empty.
    pub(super) guarded: Arc<Guarded>,
    cadence: u32,
    patience: Duration,
    /// The last prefetch missed its deadline, so no turn waits for the next.
    lagging: AtomicBool,
    fetches: Arc<Semaphore>,
    sessions: Mutex<HashMap<SessionId, Pace>>,
    queue: OnceLock<mpsc::Sender<Queued>>,
}

#[derive(Default)]
struct Pace {
    messages: u32,
    late: Option<(Instant, Vec<String>)>,
}

impl Guarded {
    pub(super) async fn attempt<T>(
        &self,
        work: Work,
        limit: Duration,
        call: impl Future<Output = Result<T, RecallError>>,
    ) -> Result<T, RecallError> {
        let problem = match tokio::time::timeout(limit, AssertUnwindSafe(call).catch_unwind()).await {
            Ok(Ok(Err(RecallError::Failed(problem)))) => problem,
            Ok(Err(_)) => "it panicked, which is a bug: please report it with the log".to_owned(),
            Err(_) => format!("it gave no answer in {} s", limit.as_secs()),
            Ok(Ok(outcome)) => {
                self.faults.lock().remove(&work);
                return outcome;
            }
        };
        Err(RecallError::Failed(self.blame(work, &problem)))
    }

    fn blame(&self, work: Work, problem: &str) -> String {
        let problem = text::one_line(&self.secrets.mask(problem), 600);
        let fault = format!("memory.provider {}: {work} failed: {problem}", self.name);
        if self.faults.lock().insert(work, fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
        fault
    }

    async fn deliver(&self, occasion: &Occasion, news: &News) -> Result<(), RecallError> {
        match news {
            News::Turn { asked, answer } => self.provider.sync_turn(occasion, asked, answer).await,
            News::Compression(leaving) => self.provider.before_compression(occasion, leaving).await,
            News::SessionEnd(transcript) => self.provider.session_ended(occasion, transcript).await,
            News::Memory(write) => self.provider.memory_written(occasion, write).await,
            News::Delegation { task, result } => self.provider.delegated(occasion, task, result).await,
        }
    }

    async fn drain(self: Arc<Self>, mut queue: mpsc::Receiver<Queued>) {
        while let Some(next) = queue.recv().await {
            if queue.is_empty() {
                self.faults.lock().remove(&Work::Queueing);
            }
            match next {
                Queued::News(occasion, news) => {
                    self.attempt(Work::Saving, LONGEST_CALL, self.deliver(&occasion, &news)).await.ok();
                }
                Queued::Mark(reached) => drop(reached),
            }
        }
    }
}

impl Running {
    pub(super) fn new(
        name: &'static str,
        provider: Arc<dyn Provider>,
        secrets: Secrets,
        cadence: u32,
        patience: Duration,
    ) -> Self {
        Self {
            guarded: Arc::new(Guarded { name, provider, secrets, faults: Mutex::default() }),
            cadence,
            patience,
            lagging: AtomicBool::new(false),
            fetches: Arc::new(Semaphore::new(MOST_FETCHES)),
            sessions: Mutex::default(),
            queue: OnceLock::new(),
        }
    }

    pub(super) fn tell(&self, occasion: Occasion, news: News) {
        let queue = self.queue.get_or_init(|| {
            let (queue, waiting) = mpsc::channel(LONGEST_QUEUE);
            tokio::spawn(self.guarded.clone().drain(waiting));
            queue
        });
        if queue.try_send(Queued::News(occasion, news)).is_err() {
            let problem = format!("{LONGEST_QUEUE} updates wait for it, so newer ones are dropped");
            self.guarded.blame(Work::Queueing, &problem);
        }
    }

    /// Returns when all that it has been told so far is delivered, or has failed.
    pub(super) async fn drained(&self) {
        let (mark, reached) = oneshot::channel();
        if let Some(queue) = self.queue.get()
            && queue.send(Queued::Mark(mark)).await.is_ok()
        {
            reached.await.ok();
        }
    }

    /// Blocks for `patience` at most. Also gives what came too late for the session's last message.
    pub(super) fn notes(
        self: &Arc<Self>,
        occasion: Occasion,
        query: String,
        cancel: &CancellationToken,
    ) -> Vec<String> {
        let (due, late) = self.pace(&occasion.session, |pace| {
            let due = pace.messages.checked_rem(self.cadence) == Some(0);
            pace.messages = pace.messages.wrapping_add(1);
            (due, pace.late.take().filter(|(at, _)| at.elapsed() < LATE_NOTES_KEEP))
        });
        let mut notes = if due { self.fetch(occasion, query, cancel) } else { Vec::new() };
        notes.extend(late.into_iter().flat_map(|(_, notes)| notes));
        notes
    }

    fn fetch(self: &Arc<Self>, occasion: Occasion, query: String, cancel: &CancellationToken) -> Vec<String> {
        let Ok(slot) = self.fetches.clone().try_acquire_owned() else { return Vec::new() };
        let (lagging, this) = (self.lagging.load(Relaxed), self.clone());
        let (in_time, mut answer) = oneshot::channel();
        if lagging {
            answer.close();
        }
        tokio::spawn(async move {
            let (_slot, began) = (slot, Instant::now());
            let call = this.guarded.provider.prefetch(&occasion, &query);
            let notes = this.guarded.attempt(Work::Recalling, LONGEST_CALL, call).await.unwrap_or_default();
            let notes = notes.iter().take(MOST_NOTES);
            let notes: Vec<String> =
                notes.map(|note| text::shorten(note.trim(), LONGEST_NOTE).into()).collect();
            if let Err(notes) = in_time.send(notes) {
                this.pace(&occasion.session, |pace| pace.late = Some((Instant::now(), notes)));
            }
            this.lagging.store(began.elapsed() > this.patience, Relaxed);
        });
        let wait = async { tokio::time::timeout(self.patience, &mut answer).await };
        match Handle::current().block_on(cancel.run_until_cancelled(wait)) {
            Some(Ok(notes)) => notes.unwrap_or_default(),
            Some(Err(_)) => {
                self.lagging.store(true, Relaxed);
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    fn pace<T>(&self, session: &SessionId, change: impl FnOnce(&mut Pace) -> T) -> T {
        let mut sessions = self.sessions.lock();
        if sessions.len() >= MOST_SESSIONS && !sessions.contains_key(session) {
            sessions.clear();
        }
        change(sessions.entry(session.clone()).or_default())
    }

    pub(super) fn faults(&self) -> Vec<String> {
        let Guarded { name, provider, secrets, faults } = &*self.guarded;
        let slow = self.lagging.load(Relaxed).then(|| {
            format!(
                "it takes longer than memory.prefetch_timeout_ms ({}), so its notes come a message late",
                self.patience.as_millis()
            )
        });
        let states = slow.into_iter().chain(provider.trouble());
        let states = states.map(|state| format!("memory.provider {name}: {}", secrets.mask(&state)));
        faults.lock().values().cloned().chain(states).collect()
    }
}
