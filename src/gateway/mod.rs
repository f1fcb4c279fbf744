//! The daemon: it admits what the platforms hand over, runs the lanes and drains the outbox.
//!
//! The store holds all the work. What lives here is only who is doing it, so a start is the same as
//! a recovery.

mod access;
mod admission;
mod alarms;
mod background;
mod commands;
mod connection;
pub(crate) mod control;
mod courier;
mod delivery;
mod directory;
mod errands;
mod fingerprint;
mod gaps;
mod heartbeat;
mod home_channel;
mod introduction;
mod jobs;
mod lanes;
mod link;
mod live;
mod lock;
pub(crate) mod log_files;
pub(crate) mod log_tail;
mod manners;
pub(crate) mod media;
mod menu;
pub(crate) mod pairing;
mod parts;
pub(crate) mod people;
mod renewal;
mod send_message;
mod setup;
mod signs;
pub(crate) mod status;
mod turns;
pub(crate) mod undelivered;
mod upkeep;
pub(crate) mod visits;
mod vitals;

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dashmap::{DashMap, DashSet};
use petasos_adapter::Platform;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use commands::commands;
pub(crate) use connection::{PlatformReport, State};
pub(crate) use courier::{Courier, Draft, PostError, Receipt};
pub(crate) use directory::{Directory, TargetError};
pub(crate) use introduction::{Bot, OwnerCode, Waiting};
pub(crate) use lock::{DeliveryLock, HomeLock, LockError};
pub(crate) use parts::Parts;
pub(crate) use renewal::Latest;
pub(crate) use send_message::SendMessage;
pub(crate) use setup::Setup;
pub(crate) use vitals::{Figures, Health, Report};

use crate::agent::Control;
use crate::conversation::Conversations;
use crate::cron::Jobs;
use crate::domain::{Backoff, ParcelId, SessionKey, Timestamp, TurnId};
use crate::store::{ChatKey, LetterId, Store, StoreError};
use alarms::Alarms;
use control::Order;
use lanes::Lanes;
use link::Link;
use media::Media;
use vitals::Vitals;

/// Leaves room within the five seconds that a service manager is promised.
const GRACE: Duration = Duration::from_secs(3);
/// How often the store is searched for work that nobody announced.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
const UPKEEP_EVERY: Duration = Duration::from_secs(24 * 3600);
const EXPRESS_COMMANDS_AT_ONCE: usize = 16;

/// The gateway as one reading of the settings made it.
pub(crate) struct Gateway {
    core: Arc<Core>,
    conversations: Conversations,
    setup: Setup,
    media: Media,
    jobs: Arc<Jobs>,
    /// Fires at the next reload, or at shutdown.
    era: CancellationToken,
}

/// What lasts as long as the process.
pub(crate) struct Core {
    store: Store,
    pub(crate) latest: Latest,
    turn_lanes: Lanes<SessionKey>,
    express_lanes: Lanes<SessionKey>,
    chat_lanes: Lanes<ChatKey>,
    turn_slots: Semaphore,
    express_slots: Semaphore,
    running: DashMap<SessionKey, (TurnId, Arc<Control>)>,
    slow_commands: DashMap<LetterId, turns::SlowCommand>,
    /// The lanes and speakers whose `/stop` has ended a command, and is yet to say so.
    stopped_commands: DashSet<(SessionKey, String)>,
    speaking: media::Speaking,
    /// Chats that their platform has told us to leave alone until then.
    holds: DashMap<ChatKey, Instant>,
    /// In a process that only sends: later parcels are not its to deliver.
    last_parcel: OnceLock<ParcelId>,
    watchers: visits::Watchers,
    /// It serves only its own process's visitors.
    is_local: bool,
    vitals: Arc<Vitals>,
    alarms: Alarms,
    /// Fires once the store is open and the work has begun.
    ready: CancellationToken,
    shutdown: CancellationToken,
    tasks: TaskTracker,
}

impl Deref for Gateway {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

impl Gateway {
    pub(crate) fn new(parts: Parts, shutdown: CancellationToken) -> Arc<Self> {
        Self::build(parts, shutdown, false)
    }

    fn build(parts: Parts, shutdown: CancellationToken, is_local: bool) -> Arc<Self> {
        let core = Core {
            store: parts.conversations.workshop.store.clone(),
            latest: Latest::default(),
            turn_slots: Semaphore::new(parts.setup.most_turns as usize),
            express_slots: Semaphore::new(EXPRESS_COMMANDS_AT_ONCE),
            turn_lanes: Lanes::default(),
            express_lanes: Lanes::default(),
            chat_lanes: Lanes::default(),
            running: DashMap::new(),
            slow_commands: DashMap::new(),
            stopped_commands: DashSet::new(),
            speaking: media::Speaking::default(),
            holds: DashMap::new(),
            last_parcel: OnceLock::new(),
            watchers: visits::Watchers::default(),
            is_local,
            vitals: Arc::default(),
            alarms: Alarms::default(),
            ready: CancellationToken::new(),
            shutdown,
            tasks: TaskTracker::new(),
        };
        let gateway = Self::around(Arc::new(core), parts);
        gateway.latest.set(&gateway);
        gateway
    }

    fn around(core: Arc<Core>, Parts { setup, media, conversations, jobs }: Parts) -> Arc<Self> {
        Arc::new(Self { era: core.shutdown.child_token(), core, conversations, setup, media, jobs })
    }

    /// Returns when the work has begun, or at shutdown. On a full disk it waits for room, and meanwhile
    /// answers for its health and tells the owner.
    pub(crate) async fn start(
        self: &Arc<Self>,
        lock: &HomeLock,
        orders: mpsc::Sender<Order>,
    ) -> Result<(), StoreError> {
        let socket = control::bind(&lock.home);
        // It outlasts the shutdown, to answer whoever asked for that.
        tokio::spawn(control::listen(lock.home.clone(), socket, self.latest.clone(), orders));
        self.in_background(Self::keep_watch(self.latest.clone()));
        let opening = async {
            lock.deliveries.take().await;
            let mut backoff = Backoff::default();
            while let Err(error) = self.recover().await {
                match error {
                    StoreError::DiskFull => tracing::error!("{error}"),
                    _ => return Err(error),
                }
                tokio::time::sleep(backoff.wait()).await;
            }
            self.ready.cancel();
            self.begin_era();
            Ok(())
        };
        self.shutdown.run_until_cancelled(opening).await.unwrap_or(Ok(()))
    }

    async fn recover(&self) -> Result<(), StoreError> {
        self.store.call(Store::doubt_begun_sends).await?;
        self.store.call(Store::await_parts_anew).await?;
        self.recall_alarms().await?;
        self.greet_after_restart().await?;
        self.review_people().await
    }

    /// Starts what runs by these settings. Connections that are open stay so.
    fn begin_era(self: &Arc<Self>) {
        self.in_this_era(self.clone().keep_house());
        self.in_this_era(self.clone().sweep_media());
        if let Some(heartbeat) = self.setup.heartbeat.clone() {
            self.in_this_era(heartbeat.run(self.clone()));
        }
        self.in_this_era(self.jobs.clone().keep_time());
        for link in self.setup.links.iter() {
            link.connection.open(|| {
                let supervised = link.clone().supervise(self.latest.clone());
                self.tasks.spawn(self.shutdown.clone().run_until_cancelled_owned(supervised))
            });
        }
    }

    /// Unfinished turns are paused, and go on at the next start.
    pub(crate) async fn stop(&self) {
        self.shutdown.cancel();
        self.tasks.close();
        if tokio::time::timeout(GRACE, self.tasks.wait()).await.is_err() {
            tracing::warn!("some work did not end in time, and is recovered at the next start");
        }
        self.settle().await;
    }

    /// Gives the recall provider and the hooks what is queued for them.
    async fn settle(&self) {
        self.workshop().recall.settle().await;
        self.workshop().tools.hooks.settle().await;
    }

    /// For work that can be dropped at any point.
    fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.shutdown.clone().run_until_cancelled_owned(work));
    }

    /// The same, for work that a reload starts anew.
    fn in_this_era(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.era.clone().run_until_cancelled_owned(work));
    }

    async fn keep_house(self: Arc<Self>) {
        let mut upkeep_due = Instant::now() + SWEEP_EVERY;
        loop {
            // Read first, or a question could expire between the two unseen.
            let expiry = self.persistently(Store::next_expiry).await.flatten();
            self.wake_all().await;
            self.persistently(Store::abandon_orphans).await;
            self.conversations.evict_idle_agents();
            self.holds.retain(|_, until| *until > Instant::now());
            if upkeep_due <= Instant::now() {
                upkeep_due = Instant::now() + UPKEEP_EVERY;
                let upkeep = self.setup.upkeep.clone();
                self.persistently(move |store| upkeep.run(store)).await;
                self.in_this_era(self.store.clone().index_all());
            }
            self.until_news(expiry).await;
        }
    }

    /// Returns when work is stored, the next question expires, or a sweep is due.
    async fn until_news(&self, expiry: Option<Timestamp>) {
        let rest = expiry.map_or(SWEEP_EVERY, |at| (at - chrono::Utc::now()).to_std().unwrap_or_default());
        tokio::time::timeout(rest.min(SWEEP_EVERY), self.store.news()).await.ok();
    }

    async fn wake_all(self: &Arc<Self>) {
        self.halt_stopped().await;
        let work = self.persistently(|store| Ok((store.waiting_chats()?, store.unfinished_lanes()?))).await;
        let (chats, lanes) = work.unwrap_or_default();
        chats.into_iter().for_each(|chat| self.wake_chat(chat));
        for lane in lanes {
            self.wake_express(lane.clone());
            self.wake_lane(lane);
        }
    }

    /// Repeats `operation` until the store takes it, as it will when a full disk has room again.
    /// `None` at shutdown.
    async fn persistently<T: Send + 'static>(
        &self,
        operation: impl Fn(&Store) -> Result<T, StoreError> + Clone + Send + 'static,
    ) -> Option<T> {
        let mut backoff = Backoff::default();
        loop {
            match self.store.call(operation.clone()).await {
                Ok(value) => return Some(value),
                Err(error) => tracing::error!("{error}"),
            }
            self.pause(backoff.wait()).await?;
        }
    }

    /// `None` at shutdown.
    async fn pause(&self, length: Duration) -> Option<()> {
        self.shutdown.run_until_cancelled(tokio::time::sleep(length)).await
    }

    fn link(&self, platform: &Platform) -> Option<&Arc<Link>> {
        self.setup.links.iter().find(|link| link.platform == *platform)
    }

    async fn review_people(&self) -> Result<(), StoreError> {
        let access = self.setup.access.clone();
        self.store.call(move |_| access.release_former_owners()).await?;
        let paired = self.store.call(Store::pairings).await?;
        for link in self.setup.links.iter() {
            tracing::info!("{}: {}", link.platform, self.setup.access.describe(&link.platform, &paired));
        }
        Ok(())
    }
}
