//! Conversations: where a letter belongs, which agent answers it, and the slash commands.
//!
//! Every entrance drives the same steps: [`Conversations::sort`], the store's `accept`,
//! [`Conversations::claim`], then a turn or a command.

mod cache;
pub(crate) mod commands;
mod dispatch;
mod keys;
mod reset;
mod turns;

use std::sync::Arc;

pub(crate) use dispatch::{BusyMode, Settled};
pub(crate) use keys::KeyRules;
pub(crate) use turns::RESET_NOTICE;

use crate::agent::Workshop;
use crate::config::Config;
use crate::domain::Command;
use cache::AgentCache;
use reset::ResetPolicy;

pub(crate) struct Conversations {
    pub(crate) workshop: Arc<Workshop>,
    pub(crate) commands: Vec<Command>,
    cache: AgentCache,
    reset: ResetPolicy,
}

impl Conversations {
    pub(crate) fn new(config: &Config, workshop: Arc<Workshop>, commands: Vec<Command>) -> Self {
        Self { workshop, commands, cache: AgentCache::default(), reset: ResetPolicy::from_config(config) }
    }

    pub(crate) fn evict_idle_agents(&self) {
        self.cache.evict_idle();
    }
}
