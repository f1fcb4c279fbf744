//! Scheduled jobs: managing them, claiming their slots, and what a run does around its turn.
//!
//! The store holds the truth, and each run is an errand. Whatever decides by the time takes it as an
//! argument.

mod alarm;
mod command;
mod hermes;
mod manage;
mod output;
mod plan;
mod runs;
mod schedule;
mod script;
mod seats;
mod shown;
mod slots;
#[cfg(test)]
mod tests;
mod tool;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use chrono::TimeDelta;
use tokio::sync::{Notify, Semaphore};

pub(crate) use manage::{Asker, JobError};
pub(crate) use plan::{Change, Job};
pub(crate) use runs::{Outcome, Start};
pub(crate) use schedule::{Schedule, ScheduleError};
pub(crate) use shown::{local_time, run_json, run_summary};

use crate::config::Config;
use crate::domain::{Asking, Envelope, Target, Zone};
use crate::store::{Store, StoreError};
use crate::tools::{Bench, Kit, Registry};

/// The gateway, as jobs see it. It may be running in another process, or not at all.
pub(crate) trait Host: Send + Sync {
    /// The chats that one entry of `deliver` means for `creator`, or why there are none.
    fn resolve(&self, entry: &str, creator: &Envelope) -> Result<Result<Vec<Target>, String>, StoreError>;

    fn wake(&self);
}

pub(crate) struct Jobs {
    pub(crate) zone: Zone,
    store: Store,
    bench: Bench,
    config: Arc<Config>,
    host: Box<dyn Host>,
    /// It holds our tool, and so comes later.
    registry: OnceLock<Weak<Registry>>,
    settings: Settings,
    /// Those of the settings before a reload, if there was one.
    seats: OnceLock<Arc<seats::Seats>>,
    changed: Notify,
}

struct Settings {
    grace: TimeDelta,
    most_at_once: usize,
    asking: Asking,
    wraps: bool,
    mirrors: bool,
    /// 0 keeps all.
    outputs_kept: usize,
    script_limit: Duration,
    most_for_member: u32,
    least_gap_for_member: TimeDelta,
}

#[derive(Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum CronMode {
    Deny,
    Approve,
    Allow,
}

impl Jobs {
    pub(crate) fn from_config(config: &Arc<Config>, bench: &Bench, host: impl Host + 'static) -> Arc<Self> {
        let minutes = |key: &str, default: u64| {
            TimeDelta::minutes(config.bounded(key, 1..=1_000_000).unwrap_or(default) as i64)
        };
        let settings = Settings {
            grace: minutes("cron.grace_minutes", 120),
            most_at_once: match config.bounded("cron.max_parallel_jobs", 0..=4096).unwrap_or(32) {
                0 => Semaphore::MAX_PERMITS,
                most => most as usize,
            },
            asking: match config.choice("approvals.cron_mode") {
                Some(CronMode::Approve | CronMode::Allow) => Asking::Waived,
                Some(CronMode::Deny) | None => Asking::Impossible,
            },
            wraps: config.get("cron.wrap_response").unwrap_or(true),
            mirrors: config.get("cron.mirror_delivery").unwrap_or(true),
            outputs_kept: config.bounded("cron.output_retention", 0..=1_000_000).unwrap_or(50) as usize,
            script_limit: Duration::from_secs(
                config.bounded("cron.script_timeout_seconds", 1..=7 * 86_400).unwrap_or(3600),
            ),
            most_for_member: config.bounded("cron.member_max_jobs", 0..=10_000).unwrap_or(20) as u32,
            least_gap_for_member: minutes("cron.member_min_interval_minutes", 15),
        };
        Arc::new(Self {
            zone: crate::agent::zone(config),
            store: bench.store.clone(),
            bench: bench.clone(),
            config: config.clone(),
            host: Box::new(host),
            registry: OnceLock::new(),
            settings,
            seats: OnceLock::new(),
            changed: Notify::new(),
        })
    }

    pub(crate) fn register(self: &Arc<Self>, kit: &mut Kit) {
        kit.tools.push(Arc::new(tool::CronJob(self.clone())));
        kit.commands.push(command::command(self.clone()));
    }

    /// Lets `enabled_toolsets` be checked.
    pub(crate) fn know_toolsets(&self, registry: &Arc<Registry>) {
        self.registry.get_or_init(|| Arc::downgrade(registry));
    }

    /// At a reload: the runs that are under way count towards the new limit.
    pub(crate) fn take_over(&self, earlier: &Self) {
        self.seats.get_or_init(|| earlier.seats().clone()).resize(self.settings.most_at_once);
    }

    fn seats(&self) -> &Arc<seats::Seats> {
        self.seats.get_or_init(|| Arc::new(seats::Seats::new(self.settings.most_at_once)))
    }

    /// Has the scheduler of this process look at the store again.
    pub(crate) fn wake(&self) {
        self.changed.notify_one();
    }

    fn announce_change(&self) {
        self.wake();
        self.host.wake();
    }
}
