//! The webhook: Meta's handshake, and signed events, which are stored before they are answered.

use std::collections::HashMap;
use std::sync::{Arc, Once};

use async_trait::async_trait;
use petasos_adapter::http::items;
use petasos_adapter::webhook::{Head, Hook, Method, Response, StatusCode, status};
use petasos_adapter::{Inbound, Intake};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use subtle::ConstantTimeEq;

use crate::inbound::{self, Quotable};
use crate::window::Windows;
use crate::{APP_SECRET, NAME};

const SIGNATURE: &str = "x-hub-signature-256";

pub(crate) struct Webhook {
    pub(crate) number_id: String,
    pub(crate) path: String,
    pub(crate) app_secret: SecretString,
    pub(crate) verify_token: SecretString,
    pub(crate) windows: Arc<Windows>,
    pub(crate) quotable: Arc<Quotable>,
    pub(crate) intake: Arc<dyn Intake>,
    /// Anyone can send a wrong signature, and must not fill the log with it.
    pub(crate) warned: Once,
}

impl Webhook {
    fn shake_hands(&self, query: &str) -> Response<String> {
        let fields: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let field = |name: &str| fields.get(name).map_or("", |value| value.as_ref());
        let known = field("hub.verify_token").as_bytes().ct_eq(self.verify_token.expose_secret().as_bytes());
        if field("hub.mode") != "subscribe" || !bool::from(known) {
            return status(StatusCode::FORBIDDEN);
        }
        let mut response = Response::new(field("hub.challenge").to_owned());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    }

    fn is_signed(&self, head: &Head, body: &[u8]) -> bool {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.app_secret.expose_secret().as_bytes());
        let given = head.headers.get(SIGNATURE).and_then(|value| value.as_bytes().strip_prefix(b"sha256="));
        let given = given.and_then(|digits| hex::decode(digits).ok());
        given.is_some_and(|given| hmac::verify(&key, body, &given).is_ok())
    }

    async fn take(&self, notification: &Value) -> StatusCode {
        let changes = items(&notification["entry"]).iter().flat_map(|entry| items(&entry["changes"]));
        // One app's webhook serves all its numbers.
        let ours: Vec<&Value> = changes
            .filter(|change| change["field"] == "messages")
            .map(|change| &change["value"])
            .filter(|value| value["metadata"]["phone_number_id"] == self.number_id.as_str())
            .collect();
        let mut events: Vec<Inbound> = Vec::new();
        for value in &ours {
            let messages = items(&value["messages"]).iter();
            events.extend(messages.filter_map(|message| inbound::read(message, value, &self.quotable)));
        }
        events.iter().for_each(|event| self.windows.open(event));
        if !events.is_empty()
            && let Err(error) = self.intake.accept(events).await
        {
            tracing::warn!("{NAME}: {error}; Meta will send it again");
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        for value in ours {
            for report in items(&value["statuses"]) {
                self.windows.hear_status(report, &*self.intake).await;
            }
        }
        StatusCode::OK
    }
}

#[async_trait]
impl Hook for Webhook {
    /// The most that Meta sends.
    fn max_body(&self) -> usize {
        3 << 20
    }

    fn screen(&self, head: &Head) -> Result<(), StatusCode> {
        match head.method {
            _ if head.uri.path() != self.path => Err(StatusCode::NOT_FOUND),
            Method::POST if !head.headers.contains_key(SIGNATURE) => Err(StatusCode::UNAUTHORIZED),
            Method::GET | Method::POST => Ok(()),
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    async fn answer(&self, head: &Head, body: &[u8]) -> Response<String> {
        if head.method == Method::GET {
            return self.shake_hands(head.uri.query().unwrap_or_default());
        }
        if !self.is_signed(head, body) {
            self.warned
                .call_once(|| tracing::warn!("{NAME}: a webhook's signature is wrong; check {APP_SECRET}"));
            return status(StatusCode::UNAUTHORIZED);
        }
        match serde_json::from_slice(body) {
            Ok(notification) => status(self.take(&notification).await),
            Err(_) => status(StatusCode::BAD_REQUEST),
        }
    }
}
