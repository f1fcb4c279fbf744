//! Everything that must survive a crash, in one SQLite file. All SQL lives here.
//!
//! The store offers whole operations, each one transaction. Every call blocks: async code goes
//! through [`Store::call`].

mod account_notes;
mod backup;
mod batch;
mod chats;
mod claim;
mod columns;
mod compression;
mod condition;
mod database;
mod delegations;
mod errands;
mod error;
mod facts;
mod folders;
mod import;
mod inbox;
mod job_runs;
mod jobs;
mod journal;
mod listing;
mod media;
mod memory;
mod messages;
mod outbox;
mod pairing;
mod parts;
mod people;
mod permits;
mod presence;
mod previews;
mod questions;
mod requests;
mod search;
mod sessions;
mod spend;
mod spoken;
mod talk;
#[cfg(test)]
mod tests;
mod trail;
mod undelivered;
mod upkeep;
mod values;
mod visits;
mod voice_modes;
mod webhooks;
mod work;

use std::sync::Arc;

use tokio::sync::Notify;

pub(crate) use batch::Trace;
pub(crate) use chats::{KnownChat, Progress};
pub(crate) use claim::{ClaimTerms, Claimed, TakenCommand, Turn};
pub(crate) use compression::{Carried, Entry};
pub(crate) use condition::{Queues, Tokens};
pub(crate) use delegations::{Assignment, Delegated};
pub(crate) use error::StoreError;
pub(crate) use facts::{Fact, FactFilter, FactId, MOST_FACTS, Phrases, StoredFact, fact_words};
pub(crate) use import::{
    Fate, ForeignDatabase, ForeignError, ImportedMessage, ImportedSession, Standing, copy_database,
};
pub(crate) use inbox::{Accepted, Arrival, LetterId, LetterKind, Stops};
pub(crate) use job_runs::{DeliveryStatus, JobRun, NewRun, RunEnd, RunStatus};
pub(crate) use jobs::{JobId, JobState, JobStep, StoredJob};
pub(crate) use journal::{CallState, Ending};
pub(crate) use listing::{ListedMessage, SessionQuery};
pub(crate) use memory::Line;
pub(crate) use messages::Undone;
pub(crate) use outbox::{ChatKey, Delivery, Setback};
pub(crate) use pairing::{Pairing, PairingRefused};
pub(crate) use people::{Belongings, Merger};
pub(crate) use permits::Permit;
pub(crate) use previews::Previews;
pub(crate) use questions::OpenQuestion;
pub(crate) use requests::{ApiRequest, NewRequest, Place, RequestEnd, RequestState, Unplaced};
pub(crate) use search::{Author, Hit, Search, Sort, Terms};
pub(crate) use sessions::{Session, SessionFilter, Within};
pub(crate) use spend::{By, Payer, Purpose, Spend, Spent, Tally};
pub(crate) use talk::Remark;
pub(crate) use undelivered::Undelivered;
pub(crate) use upkeep::Stale;
pub(crate) use voice_modes::VoiceMode;
pub(crate) use webhooks::WebhookWork;
pub(crate) use work::{Started, Work, WorkId};

use crate::config::Home;
use database::{Commit, Database};
use presence::Presence;

#[derive(Clone)]
pub(crate) struct Store {
    database: Arc<Database>,
    presence: Arc<Presence>,
    news: Arc<Notify>,
}

impl Store {
    /// Touches no file until it is used.
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            database: Arc::new(Database::new(home.clone())),
            presence: Arc::new(Presence::new(home.join("run/processes"))),
            news: Arc::default(),
        }
    }

    /// Creates or migrates `petasos.db` now, to fail early.
    pub(crate) fn open(&self) -> Result<(), StoreError> {
        self.database.writer().map(drop)
    }

    /// Returns when this process has stored work for the gateway, outside a lane. For one listener.
    pub(crate) async fn news(&self) {
        self.news.notified().await;
    }

    /// Runs `operation` off the async threads.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.clone();
        let outcome = tokio::task::spawn_blocking(move || operation(&store)).await;
        outcome.map_err(|error| StoreError::Failed(error.to_string()))?
    }
}
