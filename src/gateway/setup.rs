//! What the configuration says about the gateway.

use std::sync::Arc;

use chrono::TimeDelta;
use petasos_adapter::{Connector, Platform};

use super::Gateway;
use super::access::Access;
use super::directory::Directory;
use super::heartbeat::Heartbeat;
use super::home_channel::HomeChannels;
use super::link::Link;
use super::upkeep::Upkeep;
use crate::config::Config;
use crate::conversation::KeyRules;
use crate::domain::{Origin, Role, Scope, SessionKey, Speaker};
use crate::store::{Pairing, Store, StoreError};

pub(crate) struct Setup {
    pub(super) links: Arc<[Arc<Link>]>,
    pub(super) access: Access,
    pub(super) keys: KeyRules,
    pub(super) heartbeat: Option<Heartbeat>,
    pub(super) upkeep: Upkeep,
    pub(super) homes: Arc<HomeChannels>,
    /// How long a platform may be down before the owner is told.
    pub(super) outage_patience: TimeDelta,
    pub(crate) directory: Directory,
    pub(crate) most_turns: u32,
}

impl Setup {
    /// With `running`, it keeps that gateway's adapters where their settings are the same.
    pub(crate) fn from_config(
        config: &Config,
        store: &Store,
        connectors: &[Connector],
        running: Option<&Gateway>,
    ) -> Self {
        let running = running.map_or(&[][..], |gateway| &gateway.setup.links);
        let platforms: Vec<Platform> =
            connectors.iter().map(|connector| Platform::new(connector.name)).collect();
        let links: Arc<[Arc<Link>]> =
            connectors.iter().filter_map(|connector| Link::configure(config, connector, running)).collect();
        let in_use: Vec<&Platform> = links.iter().map(|link| &link.platform).collect();
        let homes = Arc::new(HomeChannels::from_config(config, store, connectors, &links));
        Self {
            access: Access::from_config(config, store, connectors, &in_use),
            keys: KeyRules::from_config(config),
            heartbeat: Heartbeat::from_config(config),
            upkeep: Upkeep::from_config(config),
            directory: Directory {
                platforms: platforms.into(),
                links: links.clone(),
                homes: homes.clone(),
                store: store.clone(),
            },
            homes,
            outage_patience: TimeDelta::seconds(
                config.bounded("gateway.outage_notice_seconds", 0..=604_800).unwrap_or(300) as i64,
            ),
            most_turns: config.bounded("gateway.max_concurrent_turns", 1..=4096).unwrap_or(256) as u32,
            links,
        }
    }

    pub(crate) fn platforms(&self) -> impl Iterator<Item = &Platform> {
        self.links.iter().map(|link| &link.platform)
    }

    /// The role, scope and lane that a message would have. A stranger has no role, and a guest's scope.
    pub(crate) fn place(
        &self,
        speaker: &Speaker,
        origin: &Origin,
    ) -> Result<(Option<Role>, Scope, SessionKey), StoreError> {
        let role = self.access.role(speaker, origin)?;
        let scope = self.access.scope(speaker, role, origin)?;
        Ok((role, scope, self.keys.key(&origin.address, origin.kind, &speaker.id)))
    }

    pub(crate) fn names_an_owner(&self) -> bool {
        self.access.owner_named
    }

    pub(crate) fn describe_access(&self, platform: &Platform, paired: &[Pairing]) -> String {
        self.access.describe(platform, paired)
    }
}
