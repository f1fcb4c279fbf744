//! What every fake platform does around its own rules: log each call, and fail it as the test has planned.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::chat::{Place, Post, SentFile, Transcript};
use super::telegram::{Call, Fault, Rule};
use super::wait::Shared;

#[derive(Clone, Default)]
pub struct Desk {
    pub transcript: Shared<Transcript>,
    pub log: Shared<Log>,
}

#[derive(Default)]
pub struct Log {
    pub calls: Vec<Call>,
    pub rules: Vec<Rule>,
    pub limited_until: HashMap<(String, Option<i64>), Instant>,
    pub refusals: Vec<String>,
    pub pings: Vec<String>,
    pub connections: usize,
}

/// How a platform words the faults that a test injects.
#[derive(Clone, Copy)]
pub struct Wording {
    pub rate_limit: fn(seconds: u64) -> Response,
    pub error: fn(status: u16, text: &str) -> Response,
}

impl Desk {
    /// Logs a call, and returns the fault that it meets. A rate limit holds for one method in one chat.
    pub fn note(&self, method: &str, params: Value, chat: Option<i64>) -> Option<Fault> {
        self.log.change(|log| {
            let (bucket, now) = ((method.to_owned(), chat), Instant::now());
            let rest = log.limited_until.get(&bucket).and_then(|until| until.checked_duration_since(now));
            let fault = rest.map(|rest| Fault::RateLimit(rest.as_secs() + 1)).or_else(|| {
                let fault = log.rules.iter_mut().find_map(|rule| rule.strikes(method, chat));
                if let Some(Fault::RateLimit(seconds)) = fault {
                    log.limited_until.insert(bucket, now + Duration::from_secs(seconds));
                }
                fault
            });
            log.calls.push(Call { method: method.to_owned(), params, fault: fault.clone() });
            fault
        })
    }

    /// One HTTP call. An `Err` from `act` says why the real service would refuse it, and fails the test.
    pub async fn attend(
        &self,
        wording: Wording,
        (method, params, chat): (&str, Value, Option<i64>),
        act: impl FnOnce() -> Result<Response, String>,
    ) -> Response {
        let act = || {
            act().unwrap_or_else(|why| {
                self.refuse(format!("{method}: {why}"));
                (wording.error)(400, &why)
            })
        };
        match self.note(method, params, chat) {
            None => return act(),
            Some(Fault::RateLimit(seconds)) => return (wording.rate_limit)(seconds),
            Some(Fault::Error(status, text)) => return (wording.error)(status, text),
            Some(Fault::TakenBadGateway) => {
                act();
                return (StatusCode::BAD_GATEWAY, "<h1>Bad Gateway</h1>").into_response();
            }
            Some(Fault::TakenUnanswered) => drop(act()),
            Some(Fault::Stall) => {}
        }
        std::future::pending().await
    }

    pub fn refuse(&self, why: String) {
        self.log.change(|log| log.refusals.push(why));
    }

    /// The bot has begun to listen.
    pub fn connected(&self) {
        self.log.change(|log| log.connections += 1);
    }

    /// Shows a message from the bot.
    pub fn post(&self, id: i64, place: Place, text: &str, markup: &str, file: Option<SentFile>) {
        let (text, markup) = (text.to_owned(), markup.to_owned());
        let post = Post { id, place, text, markup, buttons: Vec::new(), file, deleted: false };
        self.transcript.change(|transcript| transcript.posts.push(post));
    }
}

/// The methods of `Platform` that a fake's field `desk` answers.
macro_rules! kept_by_desk {
    () => {
        fn transcript(&self) -> &$crate::harness::wait::Shared<$crate::harness::chat::Transcript> {
            &self.desk.transcript
        }

        fn pings(&self) -> Vec<String> {
            self.desk.log.read(|log| log.pings.clone())
        }

        fn connections(&self) -> usize {
            self.desk.log.read(|log| log.connections)
        }

        fn inject(&self, rule: $crate::harness::telegram::Rule) {
            self.desk.log.change(|log| log.rules.push(rule));
        }

        fn heal(&self) {
            self.desk.log.change(|log| {
                log.rules.clear();
                log.limited_until.clear();
            });
        }

        fn take_refusals(&self) -> Vec<String> {
            self.desk.log.change(|log| std::mem::take(&mut log.refusals))
        }

        fn all_calls(&self) -> Vec<$crate::harness::telegram::Call> {
            self.desk.log.read(|log| log.calls.clone())
        }
    };
}
pub(super) use kept_by_desk;
