//! A whole answer, and what its status means.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::SendError;

const LONGEST_WAIT: u64 = 3600;

pub struct Answer {
    pub(super) service: &'static str,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, SendError> {
        let unreadable = |_| SendError::Unconfirmed(format!("{}'s answer is unreadable", self.service));
        serde_json::from_slice(&self.body).map_err(unreadable)
    }

    /// `Null` if it is not JSON.
    pub fn json(&self) -> Value {
        self.parse().unwrap_or_default()
    }

    /// The string at a JSON pointer.
    pub fn text(&self, pointer: &str) -> Result<String, SendError> {
        let text = self.parse::<Value>()?.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        text.ok_or_else(|| SendError::Unconfirmed(format!("{}'s answer lacks {pointer}", self.service)))
    }

    /// From `Retry-After`, or else a second.
    pub fn wait(&self) -> Duration {
        let seconds = self.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_WAIT))
    }

    /// What the status alone means. `unauthorized` names the variable and the fix, for a 401, and
    /// `reason` gives the platform's own word for a refusal.
    pub fn judged(
        self,
        unauthorized: &str,
        reason: impl FnOnce(&Value) -> String,
    ) -> Result<Self, SendError> {
        let (service, status) = (self.service, self.status);
        Err(match status {
            _ if status.is_success() => return Ok(self),
            StatusCode::TOO_MANY_REQUESTS => SendError::RateLimited(self.wait()),
            StatusCode::UNAUTHORIZED => SendError::Unauthorized(unauthorized.to_owned()),
            _ if status.is_server_error() => SendError::Unconfirmed(format!("{service} answered {status}")),
            _ => match self.parse() {
                Ok(body) => SendError::Refused(format!("{service} answered {status}: {}", reason(&body))),
                // A proxy's page, which says nothing of this message.
                Err(_) if status != StatusCode::PAYLOAD_TOO_LARGE => SendError::NotSent(format!(
                    "the server answered {status}; check its address and any proxy"
                )),
                Err(_) => SendError::Refused(format!("{service} answered {status}")),
            },
        })
    }
}

/// The string at a JSON pointer; empty if there is none.
pub fn string<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Empty for anything but an array.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
