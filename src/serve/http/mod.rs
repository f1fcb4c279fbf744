//! What the dashboard and the API server share: the listener, the handlers' state, errors and streams.

mod error;
mod extract;
mod listener;

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt};
use serde::Serialize;
use subtle::ConstantTimeEq;
use tower_service::Service;

pub(crate) use error::ApiError;
pub(crate) use extract::{Json, MaybeJson, Path, Query};

use crate::config::{Home, Secrets};
use crate::gateway::Gateway;
use crate::store::{Store, StoreError};

/// Unless a route allows more.
const MAX_BODY: usize = 1 << 20;

/// What answers behind a port.
#[async_trait]
pub(crate) trait Site: Send + Sync {
    /// Dropped when the client leaves.
    async fn answer(&self, request: Request) -> Response;
}

/// The handlers' state, by one reading of the settings.
#[derive(Clone)]
pub(crate) struct App {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) home: Home,
    pub(crate) store: Store,
    pub(crate) secrets: Secrets,
    pub(crate) entrance: Entrance,
}

/// The port that a request came through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entrance {
    Dashboard,
    Api,
}

struct Lazy(LazyLock<Router, Box<dyn FnOnce() -> Router + Send>>);

impl App {
    pub(crate) fn new(gateway: &Arc<Gateway>, home: &Home, entrance: Entrance) -> Self {
        let (store, secrets) = (gateway.store().clone(), gateway.secrets().clone());
        Self { gateway: gateway.clone(), home: home.clone(), store, secrets, entrance }
    }

    pub(crate) async fn stored<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, ApiError> {
        Ok(self.store.call(operation).await?)
    }

    /// A JSON answer without secrets.
    pub(crate) fn masked(&self, value: &impl Serialize) -> Response {
        match serde_json::to_string(value) {
            Ok(text) => {
                ([(CONTENT_TYPE, "application/json")], self.secrets.mask(&text).into_owned()).into_response()
            }
            Err(error) => ApiError::internal(error).into_response(),
        }
    }
}

/// Builds the routes at the first request, so that a port that nobody uses costs no memory.
pub(crate) fn lazy(app: App, routes: impl FnOnce(&App) -> Router<App> + Send + 'static) -> Arc<dyn Site> {
    Arc::new(Lazy(LazyLock::new(Box::new(move || {
        routes(&app)
            .fallback(async || ApiError::not_found("There is no such route."))
            .method_not_allowed_fallback(async || {
                let problem = "This route does not take that method.";
                ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", problem)
            })
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .with_state(app)
    }))))
}

#[async_trait]
impl Site for Lazy {
    async fn answer(&self, request: Request) -> Response {
        let mut router = Router::clone(&self.0);
        let Ok(response) = router.call(request).await;
        response
    }
}

/// For work on files.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::internal)?
}

/// Server-sent events, which a proxy neither holds back nor times out.
pub(crate) fn events(stream: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(stream.map(Ok::<_, Infallible>).boxed()).keep_alive(KeepAlive::default());
    ([("x-accel-buffering", "no")], events).into_response()
}

/// Compares in constant time.
pub(crate) fn same_secret(given: impl AsRef<[u8]>, secret: impl AsRef<[u8]>) -> bool {
    given.as_ref().ct_eq(secret.as_ref()).into()
}
