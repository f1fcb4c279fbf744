//! The API's own port: CORS, the bearer key and the rate limit, in front of the routes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::{Settings, catalogue, routes};
use crate::serve::http::{self, ApiError, App, Site};

const WINDOW: Duration = Duration::from_secs(60);
const OPEN: [&str; 2] = ["/health", "/v1/health"];
const ON_EVERY_ANSWER: [(&str, &str); 4] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("vary", "origin"),
];
const FOR_LISTED_ORIGINS: [(&str, &str); 3] = [
    ("access-control-allow-methods", "GET, POST, PATCH, DELETE"),
    (
        "access-control-expose-headers",
        "retry-after, x-hermes-session-id, x-hermes-session-key, x-should-retry",
    ),
    ("access-control-max-age", "600"),
];

struct Guard {
    settings: Arc<Settings>,
    /// When it opened, and the requests in it.
    window: Mutex<(Instant, u64)>,
    routes: Arc<dyn Site>,
}

/// `None` if the API server is off.
pub(crate) fn door(app: App, settings: Settings) -> Option<(SocketAddr, Arc<dyn Site>)> {
    let settings = Arc::new(settings);
    let address = settings.key.as_ref().map(|_| settings.address)?;
    let with_health =
        |_: &App| OPEN.into_iter().fold(routes(), |all, path| all.route(path, get(catalogue::health)));
    let window = Mutex::new((Instant::now(), 0));
    Some((address, Arc::new(Guard { settings, window, routes: http::lazy(app, with_health) })))
}

#[async_trait::async_trait]
impl Site for Guard {
    async fn answer(&self, mut request: Request) -> Response {
        let origin = request.headers().get(ORIGIN).cloned();
        let is_listed = |origin: &HeaderValue| {
            self.settings.origins.iter().any(|listed| listed == "*" || listed.as_bytes() == origin.as_bytes())
        };
        if origin.as_ref().is_some_and(|origin| !is_listed(origin)) {
            let problem = "Pages of this origin may not call the API. List it in API_SERVER_CORS_ORIGINS.";
            return ApiError::new(StatusCode::FORBIDDEN, "origin_not_allowed", problem).into_response();
        }
        // OpenAI's clients send headers of their own, which change from version to version.
        let wanted_headers = request.headers().get("access-control-request-headers").cloned();
        let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
            StatusCode::NO_CONTENT.into_response()
        } else if let Err(refusal) = self.admit(&request) {
            refusal.into_response()
        } else {
            request.extensions_mut().insert(self.settings.clone());
            self.routes.answer(request).await
        };
        let status = response.status();
        let headers = response.headers_mut();
        // OpenAI's clients would otherwise repeat a failed turn, and with it what its tools did.
        if status.as_u16() >= 400 && !headers.contains_key(RETRY_AFTER) {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        for (name, value) in
            ON_EVERY_ANSWER.iter().chain(FOR_LISTED_ORIGINS.iter().filter(|_| origin.is_some()))
        {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        if let Some(origin) = origin {
            headers.insert("access-control-allow-origin", origin);
            wanted_headers.map(|wanted| headers.insert("access-control-allow-headers", wanted));
        }
        response
    }
}

impl Guard {
    /// Requests without the key are not counted, or they could shut its holder out.
    fn admit(&self, request: &Request) -> Result<(), ApiError> {
        if OPEN.contains(&request.uri().path()) {
            return Ok(());
        }
        let header =
            request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        let given = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")).map(|(_, key)| key);
        let pair = given.zip(self.settings.key.as_ref());
        if !pair.is_some_and(|(given, key)| http::same_secret(given.trim_ascii(), key.expose_secret())) {
            let problem = "The key is missing or wrong. Send API_SERVER_KEY as `Authorization: Bearer KEY`.";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", problem));
        }
        let mut window = self.window.lock();
        if window.0.elapsed() >= WINDOW {
            *window = (Instant::now(), 0);
        }
        window.1 += 1;
        let limit = self.settings.rate_limit;
        if window.1 <= limit {
            return Ok(());
        }
        let problem = format!("The limit is {limit} requests a minute (platforms.api_server.rate_limit).");
        let wait = WINDOW.saturating_sub(window.0.elapsed()).as_secs() + 1;
        Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", problem).retry_after(wait))
    }
}
