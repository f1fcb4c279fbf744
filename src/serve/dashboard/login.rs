//! `/api/login`: the token is exchanged for a signed cookie, which no script can read.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::header::{COOKIE, ORIGIN, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use chrono::Utc;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::Token;
use crate::serve::http::{ApiError, Json, same_secret};

const LIFE_SECONDS: i64 = 30 * 24 * 3600;
const MAX_BODY: usize = 4 << 10;
const PAUSE_AFTER_A_WRONG_TOKEN: Duration = Duration::from_secs(1);
const MOST_WAITING: usize = 4;

/// The pause comes before the next try, so hanging up does not shorten it.
pub(super) struct Turnstile {
    queue: Semaphore,
    next_try: Mutex<Instant>,
}

#[derive(Deserialize)]
struct Attempt {
    token: String,
}

impl Default for Turnstile {
    fn default() -> Self {
        Self { queue: Semaphore::new(MOST_WAITING), next_try: Mutex::new(Instant::now()) }
    }
}

impl Turnstile {
    async fn pass(&self, given: &str, token: Option<Token>) -> Result<Token, ApiError> {
        let _place = self.queue.try_acquire().map_err(|_| {
            let problem = "Too many wrong tokens were tried. Try again in a few seconds.";
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", problem)
                .retry_after(MOST_WAITING as u64)
        })?;
        let mut next_try = self.next_try.lock().await;
        sleep_until(*next_try).await;
        token.filter(|token| same_secret(given.trim(), token.expose())).ok_or_else(|| {
            *next_try = Instant::now() + PAUSE_AFTER_A_WRONG_TOKEN;
            let problem = "This link is wrong or has been reset. `petasos dashboard` prints the right one.";
            ApiError::new(StatusCode::UNAUTHORIZED, "wrong_token", problem)
        })
    }
}

pub(super) async fn answer(
    turnstile: &Turnstile,
    token: Option<Token>,
    head: &Parts,
    body: Body,
) -> Result<Response, ApiError> {
    let is_https = head.headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = |token: &Token, value: &str, life: i64| {
        let secure = if is_https { "; Secure" } else { "" };
        let name = cookie_name(token);
        [(SET_COOKIE, format!("{name}={value}; Max-Age={life}; Path=/; HttpOnly; SameSite=Strict{secure}"))]
    };
    let cookie = match head.method {
        Method::POST => {
            let body = to_bytes(body, MAX_BODY).await.unwrap_or_default();
            let attempt: Attempt = serde_json::from_slice(&body)
                .map_err(|_| ApiError::bad_request(r#"Send {"token": "…"}, with the token of the link."#))?;
            let token = turnstile.pass(&attempt.token, token).await?;
            Some(cookie(&token, &ticket(&token, Utc::now().timestamp() + LIFE_SECONDS), LIFE_SECONDS))
        }
        Method::DELETE => token.map(|token| cookie(&token, "", 0)),
        _ => check(token.as_ref(), &head.headers).map(|()| None)?,
    };
    Ok((cookie, Json(json!({"ok": true, "version": env!("CARGO_PKG_VERSION")}))).into_response())
}

pub(super) fn check(token: Option<&Token>, headers: &HeaderMap) -> Result<(), ApiError> {
    let holds_a_ticket = |token: &Token| {
        let prefix = format!("{}=", cookie_name(token));
        // As bytes, since other programs on this host set cookies too.
        let cookies =
            headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(prefix.as_str())).any(
            |given| {
                let expiry = given.split('.').next().and_then(|expiry| expiry.parse::<i64>().ok());
                expiry.is_some_and(|expiry| {
                    expiry > Utc::now().timestamp() && same_secret(given, ticket(token, expiry))
                })
            },
        )
    };
    if token.is_some_and(holds_a_ticket) {
        return Ok(());
    }
    let problem = "You are not logged in. Run `petasos dashboard` on the server, and open its link.";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "not_logged_in", problem))
}

fn ticket(token: &Token, expiry: i64) -> String {
    format!("{expiry}.{}", token.sign(&format!("log-in until {expiry}")))
}

/// Differs between homes, since a browser keeps one set of cookies for all the ports of a host.
fn cookie_name(token: &Token) -> String {
    format!("petasos_{:.8}", token.sign("cookie name"))
}
