//! What an adapter keeps in memory because it can be asked again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::time::Instant;

use crate::SendError;

/// A map that starts afresh when it is full.
pub struct Cache<V>(Mutex<HashMap<String, V>>);

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Cache<V> {
    const CAPACITY: usize = 2000;

    pub fn get(&self, key: &str) -> Option<V> {
        self.0.lock().get(key).cloned()
    }

    pub fn put(&self, key: &str, value: V) {
        let mut entries = self.0.lock();
        if entries.len() >= Self::CAPACITY {
            entries.clear();
        }
        entries.insert(key.to_owned(), value);
    }
}

/// A token that the platform hands out for a while.
#[derive(Default)]
pub struct AccessToken(tokio::sync::Mutex<Option<(SecretString, Instant)>>);

impl AccessToken {
    const MARGIN: Duration = Duration::from_secs(45);
    const LONGEST_LIFE: Duration = Duration::from_secs(30 * 86_400);

    /// `renew` gives a token and how long it lasts. It is awaited only if there is none, or it ends soon.
    pub async fn get(
        &self,
        renew: impl Future<Output = Result<(SecretString, Duration), SendError>>,
    ) -> Result<SecretString, SendError> {
        let mut held = self.0.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(token.clone());
        }
        let (token, life) = renew.await.map_err(SendError::before_sending)?;
        *held =
            Some((token.clone(), Instant::now() + life.min(Self::LONGEST_LIFE).saturating_sub(Self::MARGIN)));
        Ok(token)
    }

    /// For when the platform has turned it down early.
    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
