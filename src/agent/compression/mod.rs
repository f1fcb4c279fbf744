//! Keeps a conversation inside its model's window.
//!
//! `triggers` decides when, a [`Compressor`] decides what stays, and the store moves the conversation to a
//! child session in one transaction. Until that commits, nothing has changed.

mod plan;
mod scribe;
#[cfg(test)]
mod tests;
mod triggers;

use dashmap::DashMap;

pub(crate) use triggers::compress_now;

use super::budgets::Overrun;
use super::{Agent, Control, Halt, Workshop, size};
use crate::config::Config;
use crate::domain::Envelope;
use crate::model::{Model, ModelError, Task};
use crate::store::{Carried, Entry, Session, StoreError};
use crate::tools;

/// In tokens. Below it, a window is used up to [`SMALL_WINDOW_SHARE`].
const THRESHOLD_FLOOR: usize = 64_000;
const SMALL_WINDOW_SHARE: f64 = 0.85;
/// The most that real tokens are believed to exceed rough ones by.
const DENSEST: f64 = 4.0;
/// Jobs can name any number of models.
const MOST_LEARNED_WINDOWS: usize = 256;

/// A way to shorten a history.
trait Compressor: Send + Sync {
    /// `None` if there is too little to gain.
    fn compress(
        &self,
        history: &[Entry],
        terms: &Terms,
        summarise: &mut Summarise,
    ) -> Result<Option<Vec<Carried>>, Failure>;
}

/// Gives the text that takes the place of these messages.
type Summarise<'a> = dyn FnMut(&[&Entry]) -> Result<String, Failure> + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Threshold,
    /// The next request would not fit, or the last did not.
    Overflow,
    Asked,
}

/// Sizes are in rough tokens.
#[derive(Clone, Copy, Debug)]
struct Terms {
    cause: Cause,
    /// What the threshold leaves for the history.
    room: usize,
    tail: usize,
    /// A smaller gain does not pay for the lost cache.
    least_gain: usize,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Model(#[from] ModelError),
    #[error("the model gave an empty summary")]
    Empty,
    #[error("it is too long for the window of the model that summarises")]
    TooLong,
    #[error("{0}")]
    OverBudget(Box<Overrun>),
    #[error("it was interrupted")]
    Halted(Halt),
    #[error("{0}")]
    Store(#[from] StoreError),
}

pub(super) struct Compression {
    enabled: bool,
    threshold: f64,
    target_ratio: f64,
    compressor: Box<dyn Compressor>,
    /// By model id, as servers stated them in their refusals.
    learned_windows: DashMap<String, u32>,
}

impl Compression {
    pub(super) fn from_config(config: &Config) -> Self {
        let node = config.node("compression");
        let share = |key: &str| {
            let share = node.get::<f64>(key)?;
            if share <= 0.0 || share > 1.0 {
                node.reject(key, "must be a share above 0 and up to 1, such as 0.5");
            }
            Some(share)
        };
        let count = |key: &str, usual: u64| node.bounded(key, 0..=10_000).unwrap_or(usual) as usize;
        if node.get("in_place") == Some(true) {
            node.warn("in_place", "is ignored: a compressed conversation goes on in a linked session");
        }
        Self {
            enabled: node.get("enabled").unwrap_or(true),
            threshold: share("threshold").unwrap_or(0.5),
            target_ratio: share("target_ratio").unwrap_or(0.2),
            compressor: Box::new(plan::HeadAndTail {
                first: count("protect_first_n", 3),
                last: count("protect_last_n", 20),
            }),
            learned_windows: DashMap::new(),
        }
    }

    fn learn(&self, model: &Model, refusal: &ModelError) {
        let Some(window) = refusal.stated_window() else { return };
        if self.learned_windows.len() >= MOST_LEARNED_WINDOWS {
            self.learned_windows.clear();
        }
        self.learned_windows.insert(model.id().to_owned(), window);
    }

    fn threshold(&self, usable: usize) -> usize {
        let share = |share: f64| (usable as f64 * share) as usize;
        share(self.threshold).max(share(SMALL_WINDOW_SHARE).min(THRESHOLD_FLOOR))
    }
}

impl Workshop {
    /// In tokens. `None` until the settings or a refusal have named it.
    pub(crate) fn window(&self, model: &Model) -> Option<usize> {
        let learned = self.compression.learned_windows.get(model.id()).map(|window| *window);
        model.context_length().into_iter().chain(learned).min().map(|window| window as usize)
    }

    /// What a request may take: the window less the room for the answer.
    fn usable(&self, model: &Model, refused_size: Option<usize>) -> Option<usize> {
        let window = self.window(model).into_iter().chain(refused_size).min()?;
        // The model may not know how small its window has turned out to be.
        let most = if model.context_length() == Some(window as u32) { window / 2 } else { window / 8 };
        Some(window - most.min(model.output_reserve() as usize))
    }
}

/// One attempt to compress.
struct Attempt<'a> {
    workshop: &'a Workshop,
    agent: &'a Agent,
    envelope: &'a Envelope,
    session: &'a Session,
    control: &'a Control,
    cause: Cause,
    /// What the summary should dwell on; may be empty.
    topic: &'a str,
}

impl Attempt<'_> {
    /// The child's history.
    fn run(&self) -> Result<Option<Vec<Carried>>, Failure> {
        let (workshop, agent) = (self.workshop, self.agent);
        let (settings, rough) = (&workshop.compression, agent.rough_size());
        let density = (agent.size() as f64 / rough.max(1) as f64).min(DENSEST);
        let in_rough_tokens = |real: usize| (real as f64 / density) as usize;
        // With an unknown window, all that is known to fit is the conversation itself.
        let usable = workshop.usable(&agent.model, agent.refused_size).unwrap_or(agent.size().max(8192));
        let threshold = in_rough_tokens(settings.threshold(usable));
        let terms = Terms {
            cause: self.cause,
            room: threshold.saturating_sub(agent.fixed_size()),
            tail: (threshold as f64 * settings.target_ratio) as usize,
            least_gain: if self.cause == Cause::Threshold { rough / 10 } else { 1 },
        };
        let summarise_with = |model: &Model, leaving: &[&Entry]| {
            let fits = if model.id() == agent.model.id() { None } else { workshop.usable(model, None) };
            let mut scribe = scribe::Scribe {
                attempt: self,
                model,
                request_bytes: size::bytes(in_rough_tokens(fits.unwrap_or(usable))),
                summary_bytes: size::bytes((terms.room / 4).clamp(400, 6000)),
            };
            scribe.summarise(leaving)
        };
        let own = workshop.models.stand_in_for(&agent.model);
        let first = workshop.models.auxiliary(Task::Compression).unwrap_or_else(|| own.clone());
        settings.compressor.compress(&workshop.store.entries(self.session)?, &terms, &mut |leaving| {
            workshop.review_for_memory(self.envelope, self.session);
            let summary = match summarise_with(&first, leaving) {
                // A side model that is broken must not end every long conversation.
                Err(failure @ (Failure::Model(_) | Failure::Empty | Failure::TooLong))
                    if first.id() != own.id() =>
                {
                    let words = workshop.secrets.mask(&failure.to_string()).into_owned();
                    tracing::warn!("auxiliary.compression failed, so {} summarises: {words}", own.name());
                    summarise_with(&own, leaving)
                }
                outcome => outcome,
            }?;
            if !self.session.is_delegated() {
                workshop.recall_compression(self.envelope, &self.session.id, leaving);
            }
            let todo = tools::open_todos(&workshop.store, &self.session.id)?;
            Ok(scribe::framed(&workshop.secrets.mask(&summary), todo))
        })
    }
}
