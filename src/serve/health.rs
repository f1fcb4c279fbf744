//! `/health` and `/metrics` on `dashboard.port`. They need no token, so they carry no names and no text.

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::http::Json;
use super::metrics;
use crate::gateway::{Gateway, Health};

/// `None` for any other path.
pub(super) async fn answer(gateway: &Arc<Gateway>, head: &Parts) -> Option<Response> {
    Some(match (head.uri.path(), matches!(head.method, Method::GET | Method::HEAD)) {
        ("/metrics", true) => {
            ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&gateway.figures().await))
                .into_response()
        }
        ("/health", true) => {
            let health = gateway.health().await;
            let code = if health == Health::Stuck { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            (code, Json(json!({"status": health}))).into_response()
        }
        ("/health" | "/metrics", false) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        _ => return None,
    })
}
