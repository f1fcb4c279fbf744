//! The port of a platform that pushes its events.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::Request;
use hyper::body::{Body, Incoming};
pub use hyper::http::request::Parts as Head;
pub use hyper::{Method, Response, StatusCode};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::{LinkError, listener};

const MAX_CONNECTIONS: usize = 128;
const MAX_OF_ALL_BODIES: usize = 128 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[async_trait]
pub trait Hook: Send + Sync {
    fn max_body(&self) -> usize {
        1 << 20
    }

    /// Turns a request away before its body is read.
    fn screen(&self, head: &Head) -> Result<(), StatusCode>;

    /// May be dropped at any point.
    async fn answer(&self, head: &Head, body: &[u8]) -> Response<String>;
}

pub struct Listener(TcpListener);

impl From<TcpListener> for Listener {
    fn from(listener: TcpListener) -> Self {
        Self(listener)
    }
}

impl Listener {
    /// `setting` is what the operator changes if the address cannot be had.
    pub async fn bind(address: SocketAddr, setting: &str) -> Result<Self, LinkError> {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            LinkError::Conflict(format!("cannot listen on {address}: {error}. Check {setting}"))
        })?;
        tracing::info!("listening for webhooks on {}", listener.local_addr().unwrap_or(address));
        Ok(Self(listener))
    }

    /// Dropping the future closes every connection.
    pub async fn serve(&self, hook: Arc<dyn Hook>) -> Infallible {
        let connections = || MAX_CONNECTIONS.min(MAX_OF_ALL_BODIES / hook.max_body());
        let answering = hook.clone();
        let answer = move |request| {
            let hook = answering.clone();
            async move { Ok(respond(request, hook.as_ref()).await.unwrap_or_else(status)) }
        };
        listener::serve(&self.0, connections, REQUEST_TIMEOUT, answer).await
    }
}

async fn respond(request: Request<Incoming>, hook: &dyn Hook) -> Result<Response<String>, StatusCode> {
    let (head, body) = request.into_parts();
    hook.screen(&head)?;
    if body.size_hint().lower() > hook.max_body() as u64 {
        return Ok(too_large(hook));
    }
    let body = match Limited::new(body, hook.max_body()).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Ok(too_large(hook)),
        Err(_) => return Err(StatusCode::BAD_REQUEST),
    };
    Ok(hook.answer(&head, &body).await)
}

fn too_large(hook: &dyn Hook) -> Response<String> {
    let words = format!("A body may have {} bytes. Send less at once.\n", hook.max_body());
    status(StatusCode::PAYLOAD_TOO_LARGE).map(|_| words)
}

/// An answer with no body.
pub fn status(code: StatusCode) -> Response<String> {
    let mut response = Response::default();
    *response.status_mut() = code;
    response
}

/// Compares in constant time.
pub fn carries_secret(head: &Head, header: &str, secret: &str) -> bool {
    head.headers.get(header).is_some_and(|given| given.as_bytes().ct_eq(secret.as_bytes()).into())
}
