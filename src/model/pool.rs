//! Several keys for one provider: which one a call uses, and which are cooling.
//!
//! The store has the state, so that it outlasts a restart and all processes share it. It names keys
//! by a hash. A sole key has no state.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Utc;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::http::Key;
use super::{Completion, Model, ModelError, Progress, Request, wire};
use crate::domain::{SessionId, Timestamp};
use crate::store::{Store, StoreError};

const STANDINGS: &str = "model_keys";
const AFTER_RATE_LIMIT: Duration = Duration::from_hours(1);
const AFTER_NO_CREDIT: Duration = Duration::from_hours(24);
/// Past this, the keys that were handed out longest ago are forgotten.
const MOST_REMEMBERED: usize = 1024;

/// How a conversation that has no working key gets one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(super) enum Strategy {
    #[default]
    FillFirst,
    RoundRobin,
    Random,
    LeastUsed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Standing {
    cooling: Option<Cooling>,
    /// Rises each time that any key is handed out.
    handed_out: u64,
    /// Counted only under `least_used`.
    calls: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cooling {
    since: Timestamp,
    until: Timestamp,
    /// The provider named the time. Otherwise it is a guess.
    named: bool,
}

type Standings = BTreeMap<String, Standing>;

pub(super) fn fingerprint(secret: &SecretString) -> String {
    hex::encode(&Sha256::digest(secret.expose_secret())[..8])
}

/// When a key's cool-down ends, if it has one.
pub(crate) fn cools_until(store: &Store, secret: &SecretString) -> Result<Option<Timestamp>, StoreError> {
    let standings: Standings = store.home_value(STANDINGS)?.unwrap_or_default();
    Ok(cooling(&standings, &fingerprint(secret)).map(|cooling| cooling.until))
}

fn cooling(standings: &Standings, key: &str) -> Option<Cooling> {
    standings.get(key)?.cooling.filter(|cooling| (cooling.since..cooling.until).contains(&Utc::now()))
}

/// One call's way through a pool.
#[derive(Clone)]
struct Draw {
    /// Those not yet tried, in the order of the settings.
    keys: Vec<String>,
    strategy: Strategy,
    /// The session, and the name of the value that holds its key.
    holder: Option<(SessionId, String)>,
    is_first: bool,
}

impl Draw {
    /// `Err` holds how long it is until a key may be tried.
    fn next(&self, store: &Store) -> Result<Result<String, Option<Duration>>, StoreError> {
        let standings: Standings = store.home_value(STANDINGS)?.unwrap_or_default();
        let ready: Vec<&String> = self.keys.iter().filter(|key| cooling(&standings, key).is_none()).collect();
        if ready.is_empty() {
            return Ok(self.least_cold(&standings));
        }
        if let Some((session, name)) = &self.holder
            && let Some(held) = store.session_value::<String>(session, name)?
            && ready.contains(&&held)
        {
            return Ok(Ok(held));
        }
        let key = store.change_home_value(STANDINGS, |standings| self.hand_out(standings, &ready))?;
        if let Some((session, name)) = &self.holder {
            store.set_session_value(session, name, &key)?;
        }
        Ok(key.ok_or(None))
    }

    fn hand_out(&self, standings: &mut Standings, ready: &[&String]) -> Option<String> {
        let rank = |key: &&&String| {
            let standing = standings.get(key.as_str()).cloned().unwrap_or_default();
            match self.strategy {
                Strategy::FillFirst => (0, 0),
                Strategy::RoundRobin => (standing.handed_out, 0),
                Strategy::Random => (rand::random(), 0),
                Strategy::LeastUsed => (standing.calls, standing.handed_out),
            }
        };
        let key = (*ready.iter().min_by_key(rank)?).clone();
        let latest = standings.values().map(|standing| standing.handed_out).max().unwrap_or_default();
        standings.entry(key.clone()).or_default().handed_out = latest + 1;
        standings.retain(|_, standing| {
            standing.handed_out + MOST_REMEMBERED as u64 > latest
                || standing.cooling.is_some_and(|cooling| cooling.until > Utc::now())
        });
        Some(key)
    }

    /// When every key is cooling, each call tries one whose time was only guessed. Otherwise a pool
    /// would stay down for an hour where a sole key is back in seconds.
    fn least_cold(&self, standings: &Standings) -> Result<String, Option<Duration>> {
        let all = || self.keys.iter().filter_map(|key| Some((key, cooling(standings, key)?)));
        let guessed = all().filter(|(_, cooling)| self.is_first && !cooling.named);
        guessed
            .min_by_key(|(_, cooling)| cooling.since)
            .map(|(key, _)| key.clone())
            .ok_or_else(|| all().filter_map(|(_, cooling)| (cooling.until - Utc::now()).to_std().ok()).min())
    }

    fn settle(
        &self,
        store: &Store,
        key: String,
        cooling: Option<Cooling>,
        answered: bool,
    ) -> Result<(), StoreError> {
        let counts = answered && self.strategy == Strategy::LeastUsed;
        let standings: Standings = store.home_value(STANDINGS)?.unwrap_or_default();
        // A guess is disproved by an answer. A named time may come from a later call than this one.
        let recovered = answered && self::cooling(&standings, &key).is_some_and(|cooling| !cooling.named);
        if !counts && !recovered && cooling.is_none() {
            return Ok(());
        }
        store.change_home_value(STANDINGS, |standings: &mut Standings| {
            let standing = standings.entry(key).or_default();
            standing.calls += u64::from(counts);
            standing.cooling = cooling.or(standing.cooling.filter(|_| !recovered));
        })
    }
}

/// Only a limit on the key cools it. A request that was refused says nothing about the key.
fn cooling_after(error: &ModelError) -> Option<Cooling> {
    let (time, named) = match error {
        ModelError::RateLimited { retry_after: Some(time), .. } => (*time, true),
        ModelError::RateLimited { retry_after: None, .. } => (AFTER_RATE_LIMIT, false),
        ModelError::OutOfCredit(_) => (AFTER_NO_CREDIT, false),
        _ => return None,
    };
    let since = Utc::now();
    Some(Cooling { since, until: since + time, named })
}

impl Model {
    /// One attempt with each key that is ready. Dropping the future ends the request. `session` keeps its
    /// key while that works, because a provider's cache of the prompt belongs to the key's account.
    pub(crate) async fn complete_in(
        &self,
        session: Option<&SessionId>,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Completion, ModelError> {
        let Some(store) = self.shared.store.get().filter(|_| !self.spare_keys.is_empty()) else {
            return self.complete_with(&self.key, request, progress).await;
        };
        let keys = [&self.key].into_iter().chain(&self.spare_keys);
        let keys: Vec<(String, &Key)> =
            keys.filter_map(|key| Some((fingerprint(key.secret.as_ref()?), key))).collect();
        let mut draw = Draw {
            keys: keys.iter().map(|(name, _)| name.clone()).collect(),
            strategy: self.strategy,
            holder: session.map(|session| (session.clone(), format!("key:{}", self.server.address()))),
            is_first: true,
        };
        let mut failed: Option<ModelError> = None;
        loop {
            let drawing = draw.clone();
            // The pool's records are not worth an answer.
            let drawn = store.call(move |store| drawing.next(store)).await.unwrap_or_else(|error| {
                tracing::warn!("the keys' cool-downs are ignored: {error}");
                draw.keys.first().cloned().ok_or(None)
            });
            let name = match drawn {
                Ok(name) => name,
                Err(wait) => return Err(self.out_of_keys(failed, wait)),
            };
            let key = keys.iter().find(|(known, _)| *known == name).map_or(&self.key, |(_, key)| key);
            let outcome = self.complete_with(key, request, progress).await;
            let (cooling, answered) = (outcome.as_ref().err().and_then(cooling_after), outcome.is_ok());
            draw.keys.retain(|untried| *untried != name);
            draw.is_first = false;
            let settling = draw.clone();
            if let Err(error) = store.call(move |store| settling.settle(store, name, cooling, answered)).await
            {
                tracing::warn!("a key's cool-down was not saved: {error}");
            }
            match outcome {
                Err(error) if cooling.is_some() || matches!(error, ModelError::Unauthorized(_)) => {
                    tracing::warn!("a key in {} failed: {error}", key.setting);
                    // A limit passes by itself, so it is the better news.
                    failed = failed
                        .filter(|earlier| matches!(earlier, ModelError::RateLimited { .. }))
                        .or(Some(error));
                }
                outcome => return outcome,
            }
        }
    }

    async fn complete_with(
        &self,
        key: &Key,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Completion, ModelError> {
        wire::complete(self, key, request, progress)
            .await
            .map_err(|failure| failure.explain(&self.server, key))
    }

    fn out_of_keys(&self, failed: Option<ModelError>, wait: Option<Duration>) -> ModelError {
        match failed {
            // The pool keeps each key's own time, and another key may be back sooner.
            Some(ModelError::RateLimited { detail, .. }) => {
                ModelError::RateLimited { retry_after: None, detail }
            }
            Some(error) => error,
            None => ModelError::RateLimited {
                retry_after: wait,
                detail: format!("{} is limiting requests on every key. Try again later.", self.server.host()),
            },
        }
    }
}
