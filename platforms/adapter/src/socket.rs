//! A WebSocket that notices when the other side has gone quiet.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Upgraded};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Bytes, Error, Message};
use url::Url;

use crate::http::{Http, TIMEOUT};
use crate::{Intake, LinkError, SendError};

/// After this much silence we ping, and after as much again we give up.
pub const SILENCE: Duration = Duration::from_secs(15);
const MAX_MESSAGE: usize = 4 << 20;

pub struct Socket {
    service: &'static str,
    stream: WebSocketStream<Upgraded>,
    patient_until: Instant,
    pinged: bool,
    close_code: Option<u16>,
}

impl Socket {
    /// Upgrades a request of `http`, which brings its proxy settings and certificates. The scheme
    /// may be `ws` or `http`, with or without TLS.
    pub async fn open(http: &Http, mut url: Url, headers: HeaderMap) -> Result<Self, LinkError> {
        let service = http.service();
        let scheme = if matches!(url.scheme(), "ws" | "http") { "http" } else { "https" };
        url.set_scheme(scheme).ok();
        let request = (http.client().await?.get(url).headers(headers))
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", generate_key());
        let upgrade = async {
            let response = request.send().await.map_err(SendError::from)?;
            match response.status() {
                StatusCode::SWITCHING_PROTOCOLS => Ok(response.upgrade().await.map_err(SendError::from)?),
                status => Err(LinkError::Interrupted(format!("{service}'s socket answered {status}"))),
            }
        };
        let upgraded = timeout(TIMEOUT, upgrade).await.map_err(|_| silent(service))??;
        let config = WebSocketConfig::default()
            .read_buffer_size(4096)
            .max_message_size(Some(MAX_MESSAGE))
            .max_frame_size(Some(MAX_MESSAGE));
        let stream = WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await;
        Ok(Self { service, stream, patient_until: Instant::now() + SILENCE, pinged: false, close_code: None })
    }

    /// The next text or binary message. Tells `intake` of each ping and pong, which lets held sends
    /// try again. May be dropped and called again, as in a `select!`.
    pub async fn next(&mut self, intake: &dyn Intake) -> Result<Bytes, LinkError> {
        loop {
            let heard = timeout_at(self.patient_until, self.stream.next()).await;
            self.patient_until = Instant::now() + SILENCE;
            let had_pinged = std::mem::replace(&mut self.pinged, heard.is_err());
            match heard {
                Ok(Some(Ok(message @ (Message::Text(_) | Message::Binary(_))))) => {
                    return Ok(message.into_data());
                }
                Ok(Some(Ok(Message::Close(frame)))) => {
                    self.close_code = frame.map(|frame| frame.code.into());
                    return Err(self.closed());
                }
                Ok(None) => return Err(self.closed()),
                Ok(Some(Err(error))) => return Err(self.broken(&error)),
                Ok(Some(Ok(_))) => intake.connected(),
                Err(_) if had_pinged => return Err(silent(self.service)),
                Err(_) => self.write(Message::Ping(Bytes::new())).await?,
            }
        }
    }

    /// As [`Self::next`]; `Null` for what is not JSON.
    pub async fn next_json(&mut self, intake: &dyn Intake) -> Result<Value, LinkError> {
        Ok(serde_json::from_slice(&self.next(intake).await?).unwrap_or_default())
    }

    pub async fn send_json(&mut self, value: &Value) -> Result<(), LinkError> {
        self.write(Message::text(value.to_string())).await
    }

    pub async fn send_binary(&mut self, bytes: Vec<u8>) -> Result<(), LinkError> {
        self.write(Message::binary(bytes)).await
    }

    /// Set once the other side has closed with a code.
    pub fn close_code(&self) -> Option<u16> {
        self.close_code
    }

    async fn write(&mut self, message: Message) -> Result<(), LinkError> {
        let sent = timeout(SILENCE, self.stream.send(message)).await.map_err(|_| silent(self.service))?;
        sent.map_err(|error| self.broken(&error))
    }

    fn closed(&self) -> LinkError {
        let code = self.close_code.map(|code| format!(" with code {code}")).unwrap_or_default();
        LinkError::Interrupted(format!("{} closed the connection{code}", self.service))
    }

    fn broken(&self, error: &Error) -> LinkError {
        LinkError::Interrupted(format!("the connection to {} broke: {error}", self.service))
    }
}

fn silent(service: &str) -> LinkError {
    LinkError::Interrupted(format!("no answer from {service}'s socket"))
}
