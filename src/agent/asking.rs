//! One model call: the fallbacks behind it, and the wait when nobody answers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::runtime::Handle;

use super::attempts::{Outcome, Terms};
use super::size::Measured;
use super::turn::Break;
use super::{TurnExit, TurnRun, history};
use crate::config::Config;
use crate::domain::{Timestamp, text};
use crate::model::{Completion, Model, ModelError};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// Session values: the fallback that the chat was told of, and the turn that waits and since when.
const STAND_IN: &str = "stand_in";
const OUTAGE: &str = "outage";

/// What a turn has found out about a model, for an entrance that can tell the owner.
#[derive(Clone, Copy)]
pub(crate) enum ModelNews<'a> {
    Answered,
    /// Its key or credit. The turn's chat is told only of its own model's.
    Refused {
        cause: &'a str,
        is_told: bool,
    },
    /// No model answers, so the turn waits, or has just given up.
    Awaited {
        cause: &'a str,
        since: Timestamp,
        gives_up: bool,
    },
}

/// How hard to try.
pub(super) struct Persistence {
    attempts: u32,
    /// How long failures or silence may last, if a fallback or a notice comes next.
    pub(super) fallback_after: Duration,
    /// How long a model that failed is passed over.
    rest: Duration,
    outage_wait: Duration,
}

impl Persistence {
    pub(super) fn from_config(config: &Config) -> Self {
        let seconds = |key, usual| Duration::from_secs(config.bounded(key, 0..=86_400).unwrap_or(usual));
        Self {
            attempts: config.bounded("agent.api_max_retries", 0..=100).map_or(3, |count| count.max(1) as u32),
            fallback_after: Duration::from_secs(
                config.bounded("agent.fallback_after_seconds", 1..=86_400).unwrap_or(15),
            ),
            rest: seconds("agent.fallback_seconds", 60),
            outage_wait: seconds("agent.outage_wait_seconds", 3600),
        }
    }
}

impl TurnRun<'_> {
    pub(super) fn call_model(&mut self, may_call_tools: bool) -> Result<Completion, Break> {
        self.go_on(false)?;
        history::repair(&mut self.agent.history);
        let cheap = if may_call_tools { self.ask_cheaply()? } else { None };
        let mut completion = cheap.map_or_else(|| self.ask_each(may_call_tools), Ok)?;
        if completion.usage.input > 0 {
            let real = completion.usage.input as usize;
            self.agent.measured = Some(Measured { rough: self.agent.rough_size(), real });
        }
        if completion.hit_output_limit {
            self.workshop.secrets.mask_cut_end(&mut completion.reply.text);
        }
        Ok(completion)
    }

    /// The turn's own model, then its fallbacks, until one answers.
    fn ask_each(&mut self, may_call_tools: bool) -> Result<Completion, Break> {
        // A last summary is not worth waiting for.
        let may_wait = may_call_tools
            && self.audience.sits_out_outages()
            && !self.workshop.persistence.outage_wait.is_zero();
        let waiting_since = if self.turn.resumed { self.waiting_since()? } else { None };
        let attempts = if waiting_since.is_some() { 1 } else { self.workshop.persistence.attempts };
        let (mut chain, mut errors) = (self.chain(), Vec::new());
        // Those that were given up for their silence. They get all their time if nobody else answers.
        let mut slow = VecDeque::new();
        while let Some(model) = chain.pop_front().or_else(|| slow.pop_front()) {
            let is_own = Arc::ptr_eq(&model, &self.agent.model);
            let has_stand_in = chain.iter().any(|later| later.resting().is_none());
            // A rest that is only a guess gives way when nobody else is left to ask.
            let outcome = match model.resting() {
                Some(cause) if has_stand_in || cause.retry_after().is_some() => {
                    errors.push(cause);
                    continue;
                }
                _ => self.try_model(&model, Terms { attempts, may_call_tools, has_stand_in, may_wait })?,
            };
            let error = match outcome {
                Outcome::Answer(completion) => {
                    model.end_rest();
                    self.audience.note_model(&model, ModelNews::Answered);
                    self.note_answer(&model, errors.first().filter(|_| !is_own), waiting_since.is_some())?;
                    return Ok(completion);
                }
                // That is mended by making room, not by another model.
                Outcome::Failure(error @ ModelError::ContextOverflow { .. }) if is_own => {
                    return Err(failed(error));
                }
                Outcome::Failure(error) => error,
                Outcome::Silence(length) => {
                    let error = model.silence(length);
                    tracing::warn!("the call to {} is given up: {error}", model.name());
                    slow.push_back(model.clone());
                    error
                }
            };
            if let ModelError::Unauthorized(cause) | ModelError::OutOfCredit(cause) = &error {
                self.audience.note_model(&model, ModelNews::Refused { cause, is_told: is_own });
            }
            if !matches!(error, ModelError::Rejected(_) | ModelError::ContextOverflow { .. }) {
                model.rest(&error, self.workshop.persistence.rest);
            }
            match errors.first_mut().filter(|_| is_own) {
                Some(silence) => *silence = error,
                None => errors.push(error),
            }
        }
        match most_telling(errors) {
            error if may_wait && error.is_outage() => self.wait_out(error, waiting_since),
            error => Err(failed(error)),
        }
    }

    /// Runs a call until it ends or the turn is halted.
    pub(super) fn watched<T>(&self, call: impl Future<Output = T>) -> Result<T, Break> {
        self.control.touch();
        Handle::current().block_on(async {
            tokio::select! {
                biased;
                halt = self.control.watch(self.workshop.idle_limit) => Err(self.break_for(halt, true)),
                outcome = call => Ok(outcome),
            }
        })
    }

    fn chain(&self) -> VecDeque<Arc<Model>> {
        let own = &self.agent.model;
        let fallbacks = self.workshop.models.fallbacks().iter().filter(|model| !model.is_same_as(own));
        [own].into_iter().chain(fallbacks).cloned().collect()
    }

    /// Tells the chat of a fallback once, and anew only after its own model has answered in between.
    fn note_answer(&self, model: &Model, cause: Option<&ModelError>, has_waited: bool) -> Result<(), Break> {
        let (store, session) = (&self.workshop.store, &self.turn.session.id);
        if has_waited {
            store.set_session_value(session, OUTAGE, &())?;
        }
        let stand_in = cause.map(|_| model.id());
        if self.workshop.models.fallbacks().is_empty()
            || store.session_value::<Option<String>>(session, STAND_IN)?.flatten().as_deref() == stand_in
        {
            return Ok(());
        }
        if let Some(cause) = cause {
            let (own, other) = (self.agent.model.name(), model.name());
            self.warn(&format!(
                "{own} is not answering, so I use {other} until it is back. {}",
                reason(cause)
            ));
        }
        Ok(store.set_session_value(session, STAND_IN, &stand_in)?)
    }

    fn waiting_since(&self) -> Result<Option<Timestamp>, Break> {
        let outage =
            self.workshop.store.session_value::<Option<(i64, Timestamp)>>(&self.turn.session.id, OUTAGE)?;
        Ok(outage.flatten().filter(|(turn, _)| *turn == self.turn.id.0).map(|(_, since)| since))
    }

    /// Pauses the turn, which then holds no thread and outlasts a restart. It is taken up again soon.
    fn wait_out(&self, error: ModelError, since: Option<Timestamp>) -> Result<Completion, Break> {
        let limit = self.workshop.persistence.outage_wait;
        let waited = since.and_then(|since| (Utc::now() - since).to_std().ok()).unwrap_or_default();
        let (cause, gives_up) = (&reason(&error), waited >= limit);
        let news = ModelNews::Awaited { cause, since: since.unwrap_or_else(Utc::now), gives_up };
        self.audience.note_model(&self.agent.model, news);
        if gives_up {
            return Err(failed(error));
        }
        if since.is_none() {
            self.workshop.store.set_session_value(
                &self.turn.session.id,
                OUTAGE,
                &(self.turn.id.0, Utc::now()),
            )?;
            let limit = text::span(chrono::TimeDelta::from_std(limit).unwrap_or_default());
            self.warn(&format!(
                "{cause} I keep your message, and answer as soon as the model is back. I try for {limit}; /stop gives up."
            ));
        }
        let pause = waited.clamp(SHORTEST_PAUSE, LONGEST_PAUSE).mul_f64(rand::random_range(0.75..=1.0));
        self.control.pause_for(pause);
        Err(Break::Pause)
    }

    fn warn(&self, words: &str) {
        self.audience.tell(&format!("⚠️ {}", text::literal(&self.workshop.secrets.mask(words))));
    }
}

fn failed(error: ModelError) -> Break {
    Break::Exit(TurnExit::ModelFailed(error))
}

/// Without the advice to try again, which is being followed already.
fn reason(error: &ModelError) -> String {
    let words = error.to_string();
    words.trim_end_matches(" Try again later.").trim_end_matches(" Try again.").to_owned()
}

/// The error that decides what happens next, of one for each model in the chain.
fn most_telling(errors: Vec<ModelError>) -> ModelError {
    let rank = |(index, error): &(usize, ModelError)| match error {
        ModelError::Rejected(_) if *index == 0 => 0,
        error if error.is_outage() => 1,
        ModelError::ContextOverflow { .. } => 2,
        _ => 3,
    };
    let best = errors.into_iter().enumerate().min_by_key(rank);
    best.map_or_else(|| ModelError::Unavailable("No model was asked.".to_owned()), |(_, error)| error)
}
