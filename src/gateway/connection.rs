//! How one adapter's connection is doing. It outlives a reload that leaves the adapter's settings alone.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use petasos_adapter::{Platform, SendError};
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::signs::Pacer;
use crate::domain::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum State {
    Connecting,
    Connected,
    Down,
    /// Its credentials are refused.
    Rejected,
}

impl State {
    pub(super) fn is_down(self) -> bool {
        matches!(self, Self::Down | Self::Rejected)
    }
}

#[derive(Clone, Copy, strum::Display, EnumCount, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum SendOutcome {
    Sent,
    RateLimited,
    NotSent,
    Unconfirmed,
    Refused,
    Unauthorized,
    Moved,
}

/// A platform at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlatformReport {
    pub(crate) platform: Platform,
    pub(crate) state: State,
    pub(crate) since: Timestamp,
    /// The latest proof that receiving works, such as a completed poll.
    pub(crate) last_success_at: Option<Timestamp>,
    pub(crate) last_error: Option<String>,
    pub(crate) last_error_at: Option<Timestamp>,
    /// Why it is down.
    pub(crate) problem: Option<String>,
}

pub(super) struct Connection {
    pub(super) pacer: Pacer,
    pub(super) menu_published: AtomicBool,
    pub(super) stranger_logged_at: AtomicI64,
    /// Fires when a reload replaces or removes the adapter.
    pub(super) retired: CancellationToken,
    report: watch::Sender<PlatformReport>,
    /// In milliseconds. Apart from the report, since each poll sets it.
    last_success: AtomicI64,
    sends: [AtomicU64; SendOutcome::COUNT],
    supervisor: Mutex<Option<tokio::task::JoinHandle<Option<()>>>>,
}

impl Connection {
    pub(super) fn new(platform: Platform) -> Self {
        Self {
            pacer: Pacer::default(),
            menu_published: AtomicBool::new(false),
            stranger_logged_at: AtomicI64::new(0),
            retired: CancellationToken::new(),
            report: watch::Sender::new(PlatformReport {
                platform,
                state: State::Connecting,
                since: Utc::now(),
                last_success_at: None,
                last_error: None,
                last_error_at: None,
                problem: None,
            }),
            last_success: AtomicI64::new(0),
            sends: Default::default(),
            supervisor: Mutex::new(None),
        }
    }

    /// Does nothing if it has a supervisor already.
    pub(super) fn open(&self, supervise: impl FnOnce() -> tokio::task::JoinHandle<Option<()>>) {
        self.supervisor.lock().get_or_insert_with(supervise);
    }

    /// Returns when nothing is received through it any more.
    pub(super) async fn retire(&self) {
        self.retired.cancel();
        let supervisor = self.supervisor.lock().take();
        if let Some(supervisor) = supervisor {
            supervisor.await.ok();
        }
    }

    pub(super) fn state(&self) -> State {
        self.report.borrow().state
    }

    pub(super) fn report(&self) -> PlatformReport {
        let last_success = Some(self.last_success.load(Relaxed)).filter(|time| *time > 0);
        let last_success_at = last_success.and_then(DateTime::from_timestamp_millis);
        PlatformReport { last_success_at, ..self.report.borrow().clone() }
    }

    /// Whether that is news.
    pub(super) fn enter(&self, state: State, problem: Option<String>) -> bool {
        if state == State::Connected {
            self.last_success.store(Utc::now().timestamp_millis(), Relaxed);
        }
        self.report.send_if_modified(|report| {
            let news = report.state != state || report.problem != problem;
            if report.state != state {
                report.since = Utc::now();
            }
            (report.state, report.problem) = (state, problem);
            news
        })
    }

    pub(super) fn note_error(&self, problem: String) {
        self.report.send_modify(|report| {
            (report.last_error, report.last_error_at) = (Some(problem), Some(Utc::now()));
        });
    }

    pub(super) async fn until(&self, holds: impl Fn(State) -> bool) {
        self.report.subscribe().wait_for(|report| holds(report.state)).await.ok();
    }

    pub(super) fn count_send(&self, error: Option<&SendError>) {
        let outcome = match error {
            None => SendOutcome::Sent,
            Some(SendError::RateLimited(_)) => SendOutcome::RateLimited,
            Some(SendError::NotSent(_)) => SendOutcome::NotSent,
            Some(SendError::Unconfirmed(_)) => SendOutcome::Unconfirmed,
            Some(SendError::Refused(_)) => SendOutcome::Refused,
            Some(SendError::Unauthorized(_)) => SendOutcome::Unauthorized,
            Some(SendError::Moved(_)) => SendOutcome::Moved,
        };
        self.sends[outcome as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn sends(&self) -> impl Iterator<Item = (SendOutcome, u64)> {
        SendOutcome::VARIANTS.iter().map(|outcome| (*outcome, self.sends[*outcome as usize].load(Relaxed)))
    }
}
