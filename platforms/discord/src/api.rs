//! One REST request, and what its outcome means.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use petasos_adapter::http::{Answer, Http};
use petasos_adapter::{LinkError, SendError};
use reqwest::{Method, Proxy, RequestBuilder};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::http::{RatelimitingBucket, Route};
use tokio::time::Instant;

use crate::clip;
use crate::config::{Config, ORIGIN};

pub(crate) const BAD_TOKEN: &str = "Discord refused the bot token: press Reset Token on the Developer Portal's Bot \
                                    page, and set DISCORD_BOT_TOKEN to the new one";
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DESCRIPTION: usize = 300;
/// A bucket that refills sooner is waited for; otherwise the caller hears of the limit.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const DEFAULT_RETRY: Duration = Duration::from_secs(5);
const MAX_RETRY_SECONDS: f64 = 24.0 * 3600.0;
const ATTEMPTS: u32 = 3;

/// The codes in Discord's error bodies that change what we do.
pub(crate) mod code {
    pub const UNKNOWN_MESSAGE: u64 = 10_008;
    pub const MISSING_ACCESS: u64 = 50_001;
    pub const MISSING_PERMISSIONS: u64 = 50_013;
    pub const REPLY_NEEDS_HISTORY: u64 = 160_002;
    pub const THREAD_EXISTS: u64 = 160_004;
}

/// A route's limit, which is another for reading. `None` is the limit on all routes.
type Bucket = Option<(RatelimitingBucket, bool)>;

pub(crate) struct Api {
    pub config: Config,
    /// Carries no token.
    pub http: Http,
    /// When each empty bucket refills. Discord bans an address that meets too many 429s.
    refills: Mutex<HashMap<Bucket, Instant>>,
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// A 4xx of the API whose meaning depends on the request.
    Declined {
        code: u64,
        description: String,
    },
    Other(SendError),
}

impl Failure {
    pub fn is(&self, wanted: u64) -> bool {
        matches!(self, Self::Declined { code, .. } if *code == wanted)
    }

    /// Discord does not say which permission is missing, so the caller names those it needs.
    pub fn needing(self, permissions: &str) -> SendError {
        match self {
            Self::Declined { code: code::MISSING_ACCESS | code::MISSING_PERMISSIONS, description } => {
                SendError::Refused(format!(
                    "{description}: give the bot View Channel and {permissions} under Edit Channel > Permissions"
                ))
            }
            other => other.into(),
        }
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Declined { code, description } => Self::Refused(format!("{description} ({code})")),
            Failure::Other(error) => error,
        }
    }
}

impl From<Failure> for LinkError {
    fn from(failure: Failure) -> Self {
        match SendError::from(failure) {
            SendError::RateLimited(wait) => Self::RateLimited(wait),
            SendError::Unauthorized(why) => Self::Rejected(why),
            SendError::NotSent(why) | SendError::Unconfirmed(why) => {
                Self::Interrupted(format!("no answer from Discord: {why}"))
            }
            error @ (SendError::Refused(_) | SendError::Moved(_)) => {
                Self::Interrupted(format!("a request to Discord was {error}"))
            }
        }
    }
}

impl Api {
    pub fn new(config: Config, proxies: Vec<Proxy>) -> Option<Self> {
        let http = Http::new("Discord", config.base_url.clone().or_else(|| ORIGIN.parse().ok())?, proxies)
            .through(config.proxy.clone())
            .with_user_agent(serenity::constants::USER_AGENT);
        Some(Self { config, http, refills: Default::default() })
    }

    /// A request with no query and no body.
    pub async fn bare(&self, method: Method, route: Route<'_>) -> Result<Value, Failure> {
        self.call(method, route, &|request| request).await
    }

    /// `fill` adds the query or the body. An empty answer is `null`.
    pub async fn call(
        &self,
        method: Method,
        route: Route<'_>,
        fill: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Value, Failure> {
        let request = self.request(method.clone(), route).await?;
        self.exchange(method, route, fill(request)).await
    }

    /// For a request that may be repeated, and that receiving waits for: the core would repeat it
    /// only by connecting anew.
    pub async fn insist(
        &self,
        method: Method,
        route: Route<'_>,
        fill: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Value, Failure> {
        for attempt in 1..ATTEMPTS {
            let wait = match self.call(method.clone(), route, fill).await {
                Err(Failure::Other(SendError::RateLimited(wait))) if wait <= LONGEST_PAUSE => wait,
                Err(Failure::Other(SendError::NotSent(_) | SendError::Unconfirmed(_))) => {
                    Duration::from_millis(250) * attempt
                }
                outcome => return outcome,
            };
            tokio::time::sleep(wait).await;
        }
        self.call(method, route, fill).await
    }

    pub async fn request(&self, method: Method, route: Route<'_>) -> Result<RequestBuilder, SendError> {
        let url = route.path().replacen(ORIGIN, self.http.base().as_str(), 1);
        let request = self.http.client().await?.request(method, url).timeout(CALL_TIMEOUT);
        Ok(request.header("authorization", format!("Bot {}", self.config.token.expose_secret())))
    }

    pub async fn exchange(
        &self,
        method: Method,
        route: Route<'_>,
        request: RequestBuilder,
    ) -> Result<Value, Failure> {
        let bucket = Some((route.ratelimiting_bucket(), method == Method::GET));
        // An interaction cannot wait, and the limit on all routes does not bind it.
        if !matches!(route, Route::InteractionResponse { .. }) {
            self.await_refill(bucket).await?;
        }
        let response = self.http.exchange(with_length(request).map_err(SendError::from)?).await?;
        if number(&response, "x-ratelimit-remaining") == Some(0.0) {
            self.empty(bucket, seconds(number(&response, "x-ratelimit-reset-after")));
        }
        match serde_json::from_slice(if response.body.is_empty() { b"null" } else { &response.body }) {
            Ok(answer) if response.status.is_success() => Ok(answer),
            answer => Err(self.classify(bucket, &response, &answer.unwrap_or_default())),
        }
    }

    fn refills(&self) -> MutexGuard<'_, HashMap<Bucket, Instant>> {
        let mut refills = self.refills.lock();
        refills.retain(|_, at| *at > Instant::now());
        refills
    }

    fn empty(&self, bucket: Bucket, wait: Duration) {
        self.refills().insert(bucket, Instant::now() + wait);
    }

    async fn await_refill(&self, bucket: Bucket) -> Result<(), SendError> {
        let refill = [bucket, None].iter().filter_map(|bucket| self.refills().get(bucket).copied()).max();
        match refill.map(|at| at.saturating_duration_since(Instant::now())) {
            Some(wait) if wait > LONGEST_PAUSE => return Err(SendError::RateLimited(wait)),
            Some(wait) => tokio::time::sleep(wait).await,
            None => {}
        }
        Ok(())
    }

    fn classify(&self, bucket: Bucket, response: &Answer, answer: &Value) -> Failure {
        let status = response.status;
        let description = answer["message"].as_str().map_or_else(
            || status.to_string(),
            |text| clip(&text.replace(self.config.token.expose_secret(), "***"), MAX_DESCRIPTION),
        );
        Failure::Other(match (status.as_u16(), answer["code"].as_u64()) {
            (429, _) => {
                let wait = seconds(answer["retry_after"].as_f64().or(number(response, "retry-after")));
                self.empty(bucket.filter(|_| answer["global"] != true), wait);
                SendError::RateLimited(wait)
            }
            (401, _) => SendError::Unauthorized(BAD_TOKEN.to_owned()),
            (400..500, Some(code)) => return Failure::Declined { code, description },
            (413, None) => SendError::Refused(description),
            (300..500, _) => SendError::NotSent(format!(
                "a proxy, or another server than Discord's API, answered {status}"
            )),
            (500.., _) => SendError::Unconfirmed(format!("Discord answered {description}")),
            _ => unreadable(),
        })
    }
}

/// Discord answers 411 to a POST or PUT that does not state its length.
fn with_length(request: RequestBuilder) -> reqwest::Result<RequestBuilder> {
    let (client, request) = request.build_split();
    let mut request = request?;
    if request.body().is_none() && request.method() != Method::GET {
        request.headers_mut().insert("content-length", 0.into());
    }
    Ok(RequestBuilder::from_parts(client, request))
}

fn number(response: &Answer, header: &str) -> Option<f64> {
    response.headers.get(header)?.to_str().ok()?.parse().ok()
}

fn seconds(figure: Option<f64>) -> Duration {
    let wait = figure.and_then(|seconds| Duration::try_from_secs_f64(seconds.min(MAX_RETRY_SECONDS)).ok());
    wait.unwrap_or(DEFAULT_RETRY)
}

/// One part of an answer or event, so that a surprise in another part does no harm.
pub(crate) fn part<T: DeserializeOwned>(value: &Value) -> Option<T> {
    serde_json::from_value(value.clone()).ok()
}

pub(crate) fn unreadable() -> SendError {
    SendError::Unconfirmed("the answer was not Discord's: check base_url and any proxy".to_owned())
}
