//! The names of people and channels. A lookup never holds up a message for long, nor fails it.

use std::time::Duration;

use parking_lot::Mutex;
use petasos_adapter::Cache;
use serde_json::Value;
use tokio::time::Instant;

use crate::api::{Api, Caller};

const KEPT_FOR: Duration = Duration::from_secs(6 * 3600);
/// An envelope must be acknowledged within 3 s.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Names {
    known: Cache<(Option<String>, Instant)>,
    resting_until: Mutex<Option<Instant>>,
}

impl Names {
    /// `id` is a user's or a channel's.
    pub async fn of(&self, api: &Api, bot: Caller, id: &str) -> Option<String> {
        let (name, fresh) =
            self.known.get(id).map_or((None, false), |(name, at)| (name, at.elapsed() < KEPT_FOR));
        if fresh || self.resting_until.lock().is_some_and(|until| Instant::now() < until) {
            return name;
        }
        let (method, key) = match id.chars().next()? {
            'U' | 'W' => ("users.info", "user"),
            'C' | 'G' => ("conversations.info", "channel"),
            _ => return None,
        };
        let name = match tokio::time::timeout(PATIENCE, api.get(bot, method, &[(key, id)])).await {
            Ok(Ok(answer)) => {
                let info = answer.parse::<Value>().ok()?[key].take();
                let names = [&info["profile"]["display_name"], &info["real_name"], &info["name"]];
                names.into_iter().filter_map(Value::as_str).find(|name| !name.is_empty()).map(str::to_owned)
            }
            Ok(Err(failure)) if failure.is_final() => None,
            _ => {
                *self.resting_until.lock() = Some(Instant::now() + REST_AFTER_FAILURE);
                return name;
            }
        };
        self.known.put(id, (name.clone(), Instant::now()));
        name
    }
}
