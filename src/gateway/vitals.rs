//! What the gateway can say about itself: the health check, the counters and the status report.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use chrono::Utc;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};

use super::Gateway;
use super::connection::{PlatformReport, SendOutcome};
use crate::domain::{ExitReason, Timestamp};
use crate::store::{Queues, StoreError, Tokens};

const PATIENCE: Duration = Duration::from_secs(5);

/// Kept across reloads.
pub(super) struct Vitals {
    started_at: Timestamp,
    turns: [AtomicU64; ExitReason::COUNT],
    tokens: Mutex<Tokens>,
    /// Held until a check's thread returns, so that checks of a stuck core do not pile up threads.
    checking: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Health {
    Ok,
    /// Passes, since a restart would not cure it.
    DiskFull,
    Stuck,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) pid: u32,
    pub(crate) version: String,
    pub(crate) started_at: Timestamp,
    pub(crate) health: Health,
    pub(crate) model: Option<String>,
    pub(crate) running_turns: u32,
    pub(crate) platforms: Vec<PlatformReport>,
    /// Sentences about what is wrong, beside the platforms and the health.
    pub(crate) faults: Vec<String>,
}

/// Numbers only.
pub(crate) struct Figures {
    pub(crate) started_at: Timestamp,
    pub(crate) disk_full: bool,
    pub(crate) running_turns: u32,
    pub(crate) turns: Vec<(ExitReason, u64)>,
    pub(crate) platforms: Vec<(PlatformReport, Vec<(SendOutcome, u64)>)>,
    pub(crate) refused_models: usize,
    pub(crate) down_models: usize,
    /// `None` while the store cannot be read.
    pub(crate) stored: Option<(Queues, Tokens)>,
}

impl Default for Vitals {
    fn default() -> Self {
        Self {
            started_at: Utc::now(),
            turns: Default::default(),
            tokens: Mutex::default(),
            checking: Arc::default(),
        }
    }
}

impl Vitals {
    pub(super) fn count_turn(&self, reason: ExitReason) {
        self.turns[reason as usize].fetch_add(1, Relaxed);
    }
}

impl Gateway {
    /// The async runtime, the blocking pool and the store's writer must all answer.
    pub(crate) async fn health(&self) -> Health {
        let check = async {
            let alone = self.vitals.checking.clone().lock_owned().await;
            self.store.call(move |store| (store.ping_writer(), alone).0).await
        };
        match tokio::time::timeout(PATIENCE, check).await {
            Ok(Ok(())) if !self.store.is_full() => Health::Ok,
            Ok(Ok(()) | Err(StoreError::DiskFull)) => Health::DiskFull,
            Ok(Err(error)) => {
                tracing::error!("the health check failed: {error}");
                Health::Stuck
            }
            Err(_) => {
                tracing::error!("the health check got no answer from the store in {PATIENCE:?}");
                Health::Stuck
            }
        }
    }

    pub(crate) async fn report(&self) -> Report {
        let workshop = &self.conversations.workshop;
        let model = workshop.models.main();
        let mut faults: Vec<String> = model.as_ref().err().map(ToString::to_string).into_iter().collect();
        faults.extend(self.alarms.model_faults());
        faults.extend(workshop.recall.faults());
        Report {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: self.vitals.started_at,
            health: self.health().await,
            model: model.ok().map(|model| model.name().to_owned()),
            running_turns: self.running_turns(),
            platforms: self.setup.links.iter().map(|link| link.connection.report()).collect(),
            faults,
        }
    }

    pub(crate) async fn figures(&self) -> Figures {
        let vitals = self.vitals.clone();
        let stored = async {
            let alone = vitals.checking.clone().lock_owned().await;
            let read = self.store.call(move |store| {
                let (mut tokens, _alone) = (vitals.tokens.lock(), alone);
                *tokens = store.tokens(*tokens)?;
                Ok((store.queues()?, *tokens))
            });
            read.await.ok()
        };
        let turns = ExitReason::VARIANTS.iter().zip(&self.vitals.turns);
        let connections = self.setup.links.iter().map(|link| &link.connection);
        let (refused_models, down_models) = self.alarms.refused_and_down();
        Figures {
            stored: tokio::time::timeout(PATIENCE, stored).await.ok().flatten(),
            started_at: self.vitals.started_at,
            disk_full: self.store.is_full(),
            running_turns: self.running_turns(),
            turns: turns.map(|(reason, count)| (*reason, count.load(Relaxed))).collect(),
            platforms: connections.map(|one| (one.report(), one.sends().collect())).collect(),
            refused_models,
            down_models,
        }
    }

    fn running_turns(&self) -> u32 {
        // A suspect turn takes every slot.
        (self.setup.most_turns - self.turn_slots.available_permits() as u32).min(self.running.len() as u32)
    }
}
