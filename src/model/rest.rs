//! A model that has just failed rests, so that each message does not find the fault anew.

use std::time::Duration;

use tokio::time::Instant;

use super::http::Timeouts;
use super::{Model, ModelError};

#[derive(Clone)]
pub(super) struct Rest {
    until: Instant,
    cause: ModelError,
}

impl Model {
    /// For the time that the provider named, else for `usual`.
    pub(crate) fn rest(&self, cause: &ModelError, usual: Duration) {
        let until = Instant::now() + cause.retry_after().unwrap_or(usual);
        self.set_rest(Some(Rest { until, cause: cause.clone() }));
    }

    pub(crate) fn end_rest(&self) {
        self.set_rest(None);
    }

    /// Why it rests, if it still does.
    pub(crate) fn resting(&self) -> Option<ModelError> {
        let rest = self.rest.lock();
        rest.as_ref().filter(|rest| rest.until > Instant::now()).map(|rest| rest.cause.clone())
    }

    /// The settings say how long it may be silent.
    pub(crate) fn has_own_timeout(&self) -> bool {
        self.server.timeouts != Timeouts::default()
    }

    /// For a call that was given up after `wait`.
    pub(crate) fn silence(&self, wait: Duration) -> ModelError {
        let (host, seconds) = (self.server.host(), wait.as_secs());
        ModelError::Unavailable(format!(
            "{host} did not answer within {seconds} s. If it is only slow, set its timeout."
        ))
    }

    fn set_rest(&self, rest: Option<Rest>) {
        *self.rest.lock() = rest;
    }
}
