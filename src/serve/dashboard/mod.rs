//! The dashboard's port. Whoever is logged in is an owner, so every request passes the guards here
//! before any router sees it.

mod address;
mod files;
mod login;
mod settings;
mod setup;
mod token;

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

pub(crate) use address::Address;
pub(crate) use setup::{BotChoice, Installer, ModelChoice, Owner};
pub(crate) use token::Token;

use super::http::{self, ApiError, App, Site};
use super::{admin, health};
use crate::config::Readers;
use crate::gateway::control;
use login::Turnstile;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser may give `null` as the origin of the pages' own requests.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// What a reload keeps.
#[derive(Clone)]
pub(crate) struct Dashboard {
    readers: Readers,
    installer: Arc<dyn Installer>,
    turnstile: Arc<Turnstile>,
}

struct Front {
    app: App,
    address: Address,
    turnstile: Arc<Turnstile>,
    guarded: Arc<dyn Site>,
}

impl Dashboard {
    pub(crate) fn new(readers: Readers, installer: Arc<dyn Installer>) -> Self {
        Self { readers, installer, turnstile: Arc::default() }
    }

    pub(crate) fn site(&self, app: App, address: Address) -> Arc<dyn Site> {
        let dashboard = self.clone();
        let guarded = http::lazy(app.clone(), move |_| dashboard.guarded());
        Arc::new(Front { app, address, turnstile: self.turnstile.clone(), guarded })
    }

    /// The routes behind the cookie.
    fn guarded(self) -> Router<App> {
        Router::new()
            .merge(admin::routes(self.readers))
            .merge(settings::routes(self.readers))
            .merge(setup::routes(self.installer))
            .merge(super::api::routes())
    }
}

#[async_trait]
impl Site for Front {
    async fn answer(&self, request: Request) -> Response {
        let mut response = self.admit(request).await.into_response();
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

impl Front {
    async fn admit(&self, request: Request) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        if let Some(response) = health::answer(&self.app.gateway, &head).await {
            return Ok(response);
        }
        if !path.starts_with("/api/") && !path.starts_with("/v1/") {
            let file = files::find(&head).ok_or_else(|| ApiError::not_found("There is no such page."))?;
            return self.address.check_host(&head.headers).map(|_| file);
        }
        self.address.check_caller(&head.headers)?;
        let app = self.app.clone();
        let token = http::blocking(move || Ok(Token::read(&app.home, &app.secrets))).await?;
        if path == "/api/login" {
            return login::answer(&self.turnstile, token, &head, body).await;
        }
        login::check(token.as_ref(), &head.headers)?;
        Ok(self.guarded.answer(Request::from_parts(head, body)).await)
    }
}

/// Applies what was just saved. Blocks.
pub(super) fn reload(app: &App) -> Result<String, ApiError> {
    control::reload(&app.home).map_err(|error| {
        ApiError::new(StatusCode::CONFLICT, "not_reloaded", format!("It is saved, but not in use: {error}"))
    })
}
