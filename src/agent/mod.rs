//! The turn: from a letter, through model calls and tools, to a named exit.
//!
//! Plain synchronous code for a blocking thread. It knows no platform and no outbox.

mod asking;
mod attempts;
mod budgets;
mod calls;
mod channels;
mod compression;
mod control;
mod delegation;
mod exit;
mod history;
mod hooked;
mod images;
mod loop_guard;
mod preferences;
mod prefill;
pub(crate) mod privacy;
mod prompt;
mod reading;
mod recalling;
mod review;
mod routing;
mod size;
mod skills;
mod title;
mod turn;

use std::sync::{Arc, Weak};
use std::time::Duration;

use dashmap::DashSet;
use petasos_adapter::{Connector, Platform};
use tokio::sync::Semaphore;

pub(crate) use asking::ModelNews;
pub(crate) use compression::compress_now;
pub(crate) use control::{Control, Halt};
pub(crate) use delegation::DelegateTask;
pub(crate) use exit::TurnExit;
pub(crate) use history::repair as repair_history;
pub(crate) use preferences::Preferences;
pub(crate) use prompt::{Blueprint, Signature};
pub(crate) use reading::Unpacked;
pub(crate) use title::suggest_title;
pub(crate) use turn::{Audience, Event, TurnRun};

use crate::config::{Config, Home, Secrets};
use crate::domain::{Message, SessionKey, Zone};
use crate::knowledge::ContextFiles;
use crate::knowledge::memory::Memory;
use crate::knowledge::recall::Recall;
use crate::model::{Model, Models};
use crate::store::{Session, Store, StoreError};
use crate::tools::{Offer, Registry};

const SPARE_THREADS: usize = 64;

/// What all agents share.
pub(crate) struct Workshop {
    pub(crate) store: Store,
    pub(crate) models: Models,
    pub(crate) tools: Arc<Registry>,
    pub(crate) secrets: Secrets,
    pub(crate) recall: Recall,
    pub(crate) zone: Zone,
    pub(crate) home: Home,
    pub(crate) personalities: preferences::Personalities,
    pub(crate) memory: Arc<Memory>,
    context_files: ContextFiles,
    prefill: prefill::Prefill,
    routing: Option<routing::Routing>,
    instructions: Option<String>,
    channels: channels::Channels,
    connectors: &'static [Connector],
    compression: compression::Compression,
    budgets: budgets::Budgets,
    delegation: delegation::Settings,
    redacts: bool,
    most_steps: u32,
    persistence: asking::Persistence,
    idle_limit: Duration,
    /// For tools and sub-agents that run side by side.
    spare_threads: Semaphore,
    /// The keys whose conversations are being reviewed for memories.
    reviewing: DashSet<SessionKey>,
    /// For work that outlasts a turn.
    itself: Weak<Self>,
}

/// One session's request, ready to grow.
pub(crate) struct Agent {
    model: Arc<Model>,
    offer: Arc<Offer>,
    system: String,
    prefill_size: usize,
    history: Vec<Message>,
    /// The last request that the server counted.
    measured: Option<size::Measured>,
    /// A guess at the window, after a refusal that named none.
    refused_size: Option<usize>,
}

impl Workshop {
    pub(crate) fn new(
        config: &Arc<Config>,
        store: Store,
        tools: Arc<Registry>,
        memory: Arc<Memory>,
        connectors: &'static [Connector],
        recall: Recall,
        owner_chat: budgets::OwnerChat,
    ) -> Arc<Self> {
        let models = Models::from_config(config).with_store(&store).with_starter(crate::sandbox::start_agent);
        let steps = ["agent.max_turns", "max_turns"].map(|key| config.bounded(key, 1..=100_000));
        let steps_variable = config.var::<u64>("PETASOS_MAX_ITERATIONS");
        let idle_limit = config.get::<Duration>("agent.gateway_timeout").unwrap_or(Duration::from_secs(1800));
        let routing = routing::Routing::from_config(config, &models);
        let platforms: Vec<Platform> =
            connectors.iter().map(|connector| Platform::new(connector.name)).collect();
        Arc::new_cyclic(|itself| Self {
            store,
            memory,
            context_files: ContextFiles::from_config(config, tools.sandbox()),
            reviewing: DashSet::new(),
            itself: itself.clone(),
            compression: compression::Compression::from_config(config),
            budgets: budgets::Budgets::from_config(config, &models, routing.as_ref(), owner_chat),
            delegation: delegation::Settings::from_config(config, &models),
            tools,
            spare_threads: Semaphore::new(SPARE_THREADS),
            secrets: config.secrets(),
            recall,
            zone: zone(config),
            home: config.home().clone(),
            personalities: preferences::Personalities::from_config(config),
            prefill: prefill::Prefill::from_config(config),
            routing,
            channels: channels::Channels::from_config(config, &models, &platforms),
            connectors,
            models,
            redacts: config.get("privacy.redact_pii").unwrap_or(false),
            instructions: config.get("agent.system_prompt"),
            most_steps: steps[0]
                .or(steps[1])
                .or(steps_variable)
                .map_or(90, |steps| steps.clamp(1, 100_000) as u32),
            persistence: asking::Persistence::from_config(config),
            // In Hermes, 0 turns the limit off.
            idle_limit: Some(idle_limit)
                .filter(|limit| !limit.is_zero())
                .unwrap_or(Duration::MAX)
                .min(Duration::from_secs(7 * 86_400)),
        })
    }
}

pub(crate) fn zone(config: &Config) -> Zone {
    let configured = config.get::<Zone>("timezone").or(config.var("PETASOS_TIMEZONE"));
    configured.or_else(|| iana_time_zone::get_timezone().ok()?.parse().ok()).unwrap_or(Zone::UTC)
}

impl Agent {
    /// Gives the same request bytes as the agent that last ran `session`, unless `cold`: then no
    /// provider still has them cached, and the prompt may catch up with the world.
    pub(crate) fn load(
        workshop: &Workshop,
        blueprint: Blueprint,
        session: &Session,
        cold: bool,
    ) -> Result<Self, StoreError> {
        let store = &workshop.store;
        let frozen = if cold { None } else { store.prompt(session, &blueprint.signature)? };
        let system = match frozen {
            Some(system) => system,
            None => {
                let system = blueprint.system_prompt(workshop, &session.id);
                store.freeze_prompt(session, &blueprint.signature, &system)?;
                system
            }
        };
        Ok(Self {
            model: blueprint.model,
            offer: blueprint.offer,
            system,
            prefill_size: workshop.prefill.before(&[]).iter().map(size::of_message).sum(),
            history: store.history(session)?,
            measured: None,
            refused_size: None,
        })
    }

    /// The same signature means the same bytes, but the tools behind them may be newer.
    pub(crate) fn refreshed(self, blueprint: Blueprint) -> Self {
        Self { model: blueprint.model, offer: blueprint.offer, ..self }
    }

    pub(crate) fn system_prompt(&self) -> &str {
        &self.system
    }

    pub(crate) fn remember(&mut self, message: Message) {
        self.history.push(message);
    }

    /// Roughly the bytes that it holds.
    pub(crate) fn weight(&self) -> usize {
        self.system.len() + self.history.iter().map(history::weight).sum::<usize>()
    }
}
