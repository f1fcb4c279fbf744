//! What is cleared away once a day.

use chrono::Utc;

use crate::config::Config;
use crate::sandbox::Retention;
use crate::store::{Stale, Store, StoreError};

#[derive(Clone)]
pub(super) struct Upkeep {
    files: Retention,
    /// `None` keeps conversations for ever.
    session_days: Option<u32>,
}

impl Upkeep {
    pub(super) fn from_config(config: &Config) -> Self {
        let days = config.bounded("sessions.retention_days", 1..=36_500).unwrap_or(90) as u32;
        Self {
            files: Retention::from_config(config),
            session_days: config.get("sessions.auto_prune").unwrap_or(false).then_some(days),
        }
    }

    pub(super) fn run(&self, store: &Store) -> Result<(), StoreError> {
        // First, since it needs no room on a full disk, and makes some.
        let files = self.files.sweep(Utc::now());
        store.forget_old_receipts()?;
        store.forget_old_runs()?;
        let sessions =
            self.session_days.map_or(Ok(0), |days| store.prune_sessions(Stale { days, source: None }))?;
        if files + sessions > 0 {
            tracing::info!("deleted {files} old file(s) and {sessions} old conversation(s)");
        }
        Ok(())
    }
}
