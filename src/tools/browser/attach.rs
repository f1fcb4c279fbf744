//! Connects to a browser that somebody else started.

use std::error::Error;
use std::future::ready;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use petasos_adapter::client;
use reqwest::StatusCode;
use serde_json::Value;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use url::{Position, Url};

use super::link::{LARGEST_MESSAGE, Link};
use super::{BrowserError, word};
use crate::config::Secrets;
use crate::tools::web::{FetchError, body};

pub(super) const USUAL: &str = "http://127.0.0.1:9222";

/// Reads an address as the owner wrote it. `ws` becomes `http`, which is how a WebSocket begins.
pub(super) fn endpoint(written: &str) -> Result<Url, &'static str> {
    let written = written.trim().trim_start_matches('<').trim_end_matches('>');
    let (scheme, rest) = written.split_once("://").unwrap_or(("http", written));
    let scheme = match scheme.to_lowercase().as_str() {
        "http" | "ws" => Some("http"),
        "https" | "wss" => Some("https"),
        _ => None,
    };
    let url = scheme.and_then(|scheme| Url::parse(&format!("{scheme}://{rest}")).ok());
    url.ok_or("a browser's address is an http or ws URL, such as http://127.0.0.1:9222")
}

/// Without its login, path and query, which may hold a token.
pub(super) fn shown(endpoint: &Url) -> &str {
    &endpoint[Position::BeforeHost..Position::AfterPort]
}

pub(super) async fn connect(endpoint: &Url, secrets: Secrets) -> Result<Arc<Link>, BrowserError> {
    let stream = upgrade(endpoint.clone()).await.map_err(|error| {
        BrowserError::Attach(format!(
            "{}: {error}. It must be running, with --remote-debugging-port",
            shown(endpoint)
        ))
    })?;
    let largest = Some(LARGEST_MESSAGE);
    let limits = WebSocketConfig { max_message_size: largest, max_frame_size: largest, ..Default::default() };
    let (sink, frames) = WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await.split();
    let texts = frames.take_while(|frame| ready(frame.is_ok()));
    let texts = texts.filter_map(|frame| ready(frame.ok().filter(Message::is_text).map(Message::into_data)));
    let sink = sink.with(|text: String| ready(Ok::<_, tungstenite::Error>(Message::Text(text))));
    Ok(Link::open(texts, sink, secrets))
}

async fn upgrade(mut url: Url) -> Result<reqwest::Upgraded, Box<dyn Error + Send + Sync>> {
    let client = client::build(client::builder(&url, &[]).http1_only()).await?;
    if matches!(url.path(), "/" | "/json/version") && url.query().is_none() {
        url.set_path("/json/version");
        let answer = client.get(url.clone()).send().await.map_err(FetchError::from)?;
        let version: Value = serde_json::from_slice(&body(answer, 1 << 20).await?).unwrap_or_default();
        let named =
            Url::parse(word(&version["webSocketDebuggerUrl"])).map_err(|_| "that is not a browser")?;
        // The host stays, since a browser in a container knows only its inner address.
        url.set_path(named.path());
        url.set_query(named.query());
    }
    let request = client.get(url).header("Connection", "Upgrade").header("Upgrade", "websocket");
    let request = request.header("Sec-WebSocket-Version", "13").header("Sec-WebSocket-Key", generate_key());
    let answer = request.send().await.map_err(FetchError::from)?;
    if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(FetchError::Status(answer.status()).into());
    }
    Ok(answer.upgrade().await.map_err(FetchError::from)?)
}
