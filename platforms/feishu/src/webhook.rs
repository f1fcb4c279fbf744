//! Events that Feishu posts to us. Each is stored before it is answered.

use std::convert::Infallible;
use std::sync::Arc;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use petasos_adapter::LinkError;
use petasos_adapter::http::string;
use petasos_adapter::webhook::{Head, Hook, Listener, Method, Response, StatusCode, carries_secret, status};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::config::Webhook;
use crate::inbound::Reader;

/// Feishu repeats an event for hours. The core knows a repeat for 30 days, so a recorded request must
/// be turned away before then.
const MAX_AGE_DAYS: i64 = 7;

struct Receiver {
    settings: Webhook,
    reader: Reader,
}

pub(crate) async fn listen(settings: Webhook, reader: Reader) -> Result<Infallible, LinkError> {
    let listener = Listener::bind(settings.address, "FEISHU_WEBHOOK_HOST and FEISHU_WEBHOOK_PORT").await?;
    reader.intake.connected();
    Ok(listener.serve(Arc::new(Receiver { settings, reader })).await)
}

#[async_trait]
impl Hook for Receiver {
    fn screen(&self, head: &Head) -> Result<(), StatusCode> {
        if head.uri.path() != self.settings.path {
            return Err(StatusCode::NOT_FOUND);
        }
        if head.method == Method::POST { Ok(()) } else { Err(StatusCode::METHOD_NOT_ALLOWED) }
    }

    async fn answer(&self, head: &Head, body: &[u8]) -> Response<String> {
        // One answer for every failure, so that it tells nothing of a ciphertext's padding.
        let Some(event) = self.genuine(head, body) else { return status(StatusCode::UNAUTHORIZED) };
        let answer = if is_challenge(&event) {
            json!({"challenge": event["challenge"]})
        } else if is_stale(&event) {
            tracing::warn!("refused a Feishu message that is over {MAX_AGE_DAYS} days old");
            return status(StatusCode::BAD_REQUEST);
        } else if let Err(error) = self.reader.take(&event).await {
            tracing::warn!("Feishu must deliver an event again: {error}");
            return status(StatusCode::SERVICE_UNAVAILABLE);
        } else {
            json!({})
        };
        self.reader.intake.connected();
        let mut response = Response::new(answer.to_string());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

impl Receiver {
    fn genuine(&self, head: &Head, body: &[u8]) -> Option<Value> {
        let mut event: Value = serde_json::from_slice(body).ok()?;
        if let Some(key) = &self.settings.encrypt_key {
            event = decrypt(key.expose_secret(), event["encrypt"].as_str()?)?;
            // Feishu does not sign its challenge.
            if !is_challenge(&event) && !is_signed(key.expose_secret(), head, body) {
                return None;
            }
        }
        let given = event["header"]["token"].as_str().or(event["token"].as_str()).unwrap_or_default();
        let token = self.settings.verification_token.as_ref();
        let fits = token.is_none_or(|token| token.expose_secret().as_bytes().ct_eq(given.as_bytes()).into());
        fits.then_some(event)
    }
}

fn is_challenge(event: &Value) -> bool {
    event["type"] == "url_verification"
}

/// By the message's own time, which is sealed with it.
fn is_stale(event: &Value) -> bool {
    let sent =
        string(event, "/event/message/create_time").parse().ok().and_then(DateTime::from_timestamp_millis);
    sent.is_some_and(|sent| Utc::now() - sent > TimeDelta::days(MAX_AGE_DAYS))
}

fn is_signed(key: &str, head: &Head, body: &[u8]) -> bool {
    let header = |name: &str| head.headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
    let signed = [header("x-lark-request-timestamp"), header("x-lark-request-nonce"), key.as_bytes(), body];
    carries_secret(head, "x-lark-signature", &hex::encode(Sha256::digest(signed.concat())))
}

fn decrypt(key: &str, encrypted: &str) -> Option<Value> {
    let bytes = BASE64_STANDARD.decode(encrypted).ok()?;
    let (iv, ciphertext) = bytes.split_at_checked(16)?;
    let cipher = cbc::Decryptor::<aes::Aes256>::new_from_slices(&Sha256::digest(key), iv).ok()?;
    serde_json::from_slice(&cipher.decrypt_padded_vec::<Pkcs7>(ciphertext).ok()?).ok()
}
