//! Ending a turn from outside.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// A person asked.
    Stopped,
    Idle,
    /// The process is ending; the turn goes on in the next.
    Shutdown,
}

pub(crate) struct Control {
    pub(crate) cancel: CancellationToken,
    reason: OnceLock<Halt>,
    last_activity: Mutex<Instant>,
    pause: Mutex<Option<Duration>>,
    has_called: AtomicBool,
    /// Of the turn that a sub-agent works for.
    above: Option<Arc<Self>>,
}

impl Control {
    pub(crate) fn new(shutdown: &CancellationToken) -> Self {
        Self {
            cancel: shutdown.child_token(),
            reason: OnceLock::new(),
            last_activity: Mutex::new(Instant::now()),
            pause: Mutex::default(),
            has_called: AtomicBool::new(false),
            above: None,
        }
    }

    /// Halted whenever `above` is, and for the same reason.
    pub(super) fn beneath(above: &Arc<Self>) -> Self {
        Self { above: Some(above.clone()), ..Self::new(&above.cancel) }
    }

    pub(super) fn pause_for(&self, time: Duration) {
        *self.pause.lock() = Some(time);
    }

    /// Ends early if the turn is halted.
    pub(crate) async fn sit_out_pause(&self) {
        let pause = self.pause.lock().take();
        if let Some(time) = pause {
            self.cancel.run_until_cancelled(tokio::time::sleep(time)).await;
        }
    }

    /// True only the first time that it is asked.
    pub(super) fn is_first_call(&self) -> bool {
        !self.has_called.swap(true, Ordering::Relaxed)
    }

    /// The first reason stands.
    pub(crate) fn halt(&self, reason: Halt) {
        self.reason.get_or_init(|| reason);
        self.cancel.cancel();
    }

    pub(crate) async fn until_halted(&self) -> Halt {
        self.cancel.cancelled().await;
        self.halted().unwrap_or(Halt::Shutdown)
    }

    pub(crate) fn halted(&self) -> Option<Halt> {
        let reason = || self.reason.get().copied().or_else(|| self.above.as_ref()?.halted());
        self.cancel.is_cancelled().then(|| reason().unwrap_or(Halt::Shutdown))
    }

    pub(super) fn touch(&self) {
        *self.last_activity.lock() = Instant::now();
    }

    /// Returns when the turn is halted, which it does itself after `limit` without a touch.
    pub(super) async fn watch(&self, limit: Duration) -> Halt {
        loop {
            if let Some(halt) = self.halted() {
                return halt;
            }
            let deadline = *self.last_activity.lock() + limit;
            if deadline <= Instant::now() {
                self.halt(Halt::Idle);
            }
            self.cancel.run_until_cancelled(tokio::time::sleep_until(deadline)).await;
        }
    }
}
