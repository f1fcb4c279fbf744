//! An observer's events, one at a time and in order. A slow observer delays only itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Hook;
use crate::tools::Bench;

const MOST_EVENTS: usize = 256;
const MOST_BYTES: usize = 4 << 20;
/// For an event of a stopped turn, so that a quick hook still records what happened.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    events: VecDeque<(Arc<str>, Option<CancellationToken>)>,
    has_worker: bool,
    /// Since the queue was last empty.
    dropped: usize,
}

pub(super) fn add(
    hook: &Arc<Hook>,
    input: Arc<str>,
    cancel: Option<CancellationToken>,
    bench: &Bench,
    tasks: &TaskTracker,
) {
    let Ok(runtime) = Handle::try_current() else { return };
    let mut waiting = hook.queue.0.lock();
    let bytes: usize = waiting.events.iter().map(|(input, _)| input.len()).sum();
    if waiting.events.len() == MOST_EVENTS || bytes > MOST_BYTES {
        waiting.dropped += 1;
        if waiting.dropped == 1 {
            tracing::warn!("{} is too slow: its queue is full, and it misses events.", hook.label());
        }
        return;
    }
    waiting.events.push_back((input, cancel));
    if !std::mem::replace(&mut waiting.has_worker, true) {
        tasks.spawn_on(work(hook.clone(), bench.clone()), &runtime);
    }
}

async fn work(hook: Arc<Hook>, bench: Bench) {
    while let Some((input, cancel)) = next(&hook) {
        let stopped = async {
            cancel.unwrap_or_default().cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let problem = tokio::select! {
            outcome = hook.run(&bench, &input) => outcome.err(),
            () = stopped => Some(format!("{} was ended, since its turn was stopped.", hook.label())),
        };
        problem.into_iter().for_each(|problem| tracing::warn!("{problem}"));
    }
}

fn next(hook: &Hook) -> Option<(Arc<str>, Option<CancellationToken>)> {
    let mut waiting = hook.queue.0.lock();
    let event = waiting.events.pop_front();
    if event.is_none()
        && let dropped @ 1.. = std::mem::take(&mut *waiting).dropped
    {
        tracing::warn!("{} has caught up, and missed {dropped} events.", hook.label());
    }
    event
}
