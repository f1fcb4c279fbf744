//! A gateway inside another process, beside the daemon or without it. It is never started, so it has no
//! connections, jobs or deliveries, and it wakes no lane but its own visitors'.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::domain::{Envelope, SessionKey};
use crate::gateway::{GRACE, Gateway, Parts};
use crate::store::{Store, StoreError};

impl Gateway {
    /// Call it inside the runtime, and end with [`Self::leave`].
    pub(crate) fn local(parts: Parts) -> Arc<Self> {
        let gateway = Self::build(parts, CancellationToken::new(), true);
        gateway.ready.cancel();
        gateway.in_this_era(gateway.clone().tend_own_lanes());
        gateway
    }

    /// Takes up turns whose questions are answered or have expired.
    async fn tend_own_lanes(self: Arc<Self>) {
        let mut expiry = None;
        loop {
            self.until_news(expiry).await;
            // Read first, or a question could expire between the two unseen.
            expiry = self.persistently(Store::next_expiry).await.flatten();
            self.conversations.evict_idle_agents();
            let gateway = self.clone();
            self.persistently(move |store| {
                for (lane, envelope) in gateway.watchers.lanes() {
                    if store.lane_has_work(&lane)? {
                        gateway.wake_lane(lane);
                    } else if gateway.watchers.forget(&lane) {
                        gateway.end_session(&lane, &envelope)?;
                    }
                }
                Ok(())
            })
            .await;
        }
    }

    /// Stops what runs and drops what waits, since no other process will take it up.
    pub(crate) async fn leave(self: &Arc<Self>) {
        self.era.cancel();
        self.slow_commands.iter().for_each(|slow| slow.cancel.cancel());
        self.for_own_lanes(|gateway, lane, _| {
            if let Some(turn) = gateway.store.withdraw_attended(lane)? {
                gateway.stop_turn(lane, turn);
                gateway.wake_lane(lane.clone());
            }
            Ok(())
        })
        .await;
        self.tasks.close();
        tokio::time::timeout(GRACE, self.tasks.wait()).await.ok();
        self.shutdown.cancel();
        self.for_own_lanes(|gateway, lane, envelope| {
            gateway.store.abandon_attended(lane)?;
            gateway.end_session(lane, envelope)
        })
        .await;
        self.settle().await;
    }

    async fn for_own_lanes(
        self: &Arc<Self>,
        act: fn(&Arc<Self>, &SessionKey, &Envelope) -> Result<(), StoreError>,
    ) {
        for (lane, envelope) in self.watchers.lanes() {
            let gateway = self.clone();
            if let Err(error) = self.store.call(move |_| act(&gateway, &lane, &envelope)).await {
                tracing::error!("{error}");
            }
        }
    }

    fn end_session(&self, lane: &SessionKey, envelope: &Envelope) -> Result<(), StoreError> {
        if let Some(session) = self.store.current_session(&envelope.scope, lane)? {
            self.conversations.workshop.recall_session_end(envelope, &session.id);
            self.conversations.workshop.tell_session_end(envelope, &session, false);
        }
        Ok(())
    }
}
