//! Reloads and restarts.
//!
//! A reload makes a new [`Gateway`] that shares the old one's lanes, slots and holds. Work that is
//! under way keeps the one that it began with, and each next piece of work takes the latest.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Gateway, Parts, control};
use crate::config::Home;
use crate::domain::{Command, Outcome, Parcel, Timing, text};
use crate::store::{Store, StoreError};

/// Holds the message for whoever asked for the restart.
const GREETING: &str = "after_restart";

/// For tasks that outlive a reload, and must not keep the settings from before it in memory.
#[derive(Clone, Default)]
pub(crate) struct Latest(Arc<Mutex<Weak<Gateway>>>);

impl Latest {
    /// `None` once the daemon has ended.
    pub(crate) fn get(&self) -> Option<Arc<Gateway>> {
        self.0.lock().upgrade()
    }

    pub(super) fn set(&self, gateway: &Arc<Gateway>) {
        *self.0.lock() = Arc::downgrade(gateway);
    }
}

impl Gateway {
    pub(super) fn latest(self: &Arc<Self>) -> Arc<Self> {
        self.latest.get().unwrap_or_else(|| self.clone())
    }

    /// Hands over to a gateway with new settings. Also returns what became of each platform.
    pub(crate) async fn succeed(&self, mut parts: Parts) -> (Arc<Self>, Vec<String>) {
        // The slots and the pool are sized once.
        parts.setup.most_turns = self.setup.most_turns;
        parts.jobs.take_over(&self.jobs);
        let next = Self::around(self.core.clone(), parts);
        let mut changes = Vec::new();
        for old in self.setup.links.iter() {
            let new = next.link(&old.platform);
            if new.is_none_or(|new| !Arc::ptr_eq(&new.connection, &old.connection)) {
                // First, since a platform may allow only one connection.
                old.connection.retire().await;
                changes.push(format!("{} is {}.", old.platform, new.map_or("stopped", |_| "restarted")));
            }
        }
        let added = next.setup.platforms().filter(|platform| self.link(platform).is_none());
        changes.extend(added.map(|platform| format!("{platform} is started.")));
        self.latest.set(&next);
        self.era.cancel();
        next.review_people().await.ok();
        next.begin_era();
        (next, changes)
    }

    pub(super) async fn greet_after_restart(&self) -> Result<(), StoreError> {
        let greeting = self.store.call(|store| {
            if store.home_value::<Option<Parcel>>(GREETING)?.flatten().is_some()
                && let Some(parcel) = store.change_home_value(GREETING, Option::<Parcel>::take)?
            {
                store.post(&parcel)?;
            }
            Ok(())
        });
        greeting.await
    }
}

pub(super) fn commands(home: &Home, store: &Store) -> [Command; 2] {
    let here = home.clone();
    let reload = Command::new("reload", "Apply changed settings", move |_| {
        Ok(Outcome::Say(text::literal(&control::reload(&here)?).replace('\n', "\n\n")))
    });
    let (home, store) = (home.clone(), store.clone());
    // A stop waits for this command to be closed, and for an answer that is first in its chat.
    let restart = Command::new("restart", "Restart the gateway", move |call| {
        let answer = control::restart(&home)?;
        store.change_home_value(GREETING, |greeting| *greeting = call.envelope.reply("I am back."))?;
        Ok(Outcome::Say(text::literal(&answer)))
    });
    [reload.timing(Timing::AtOnce), restart.timing(Timing::AtOnce)]
}
