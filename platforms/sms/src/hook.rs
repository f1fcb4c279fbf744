//! The webhook: signed forms that bring a message, or the fate of one that we sent.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Once};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use petasos_adapter::webhook::{Head, Hook, Method, Response, StatusCode, status};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use ring::hmac;
use secrecy::ExposeSecret;
use url::Url;

use crate::inbox::{Inbox, attachment, event};
use crate::twilio::explain;
use crate::{NAME, PUBLIC_URL};

const PATH: &str = "/webhooks/twilio";
const SIGNATURE: &str = "x-twilio-signature";
const MAX_FILES: usize = 10;

/// In the order in which Twilio signs.
type Form<'b> = BTreeSet<(Cow<'b, str>, Cow<'b, str>)>;

pub(crate) struct Webhook {
    signed_urls: [String; 2],
    /// A proxy may pass this on, in place of [`PATH`].
    public_path: Option<String>,
    inbox: Arc<Inbox>,
    /// Anyone can send a wrong signature, and must not fill the log with it.
    warned: Once,
}

/// Twilio signs the address with or without its port, and with neither password nor fragment.
fn signed_urls(written: &str) -> [String; 2] {
    let address = written.split('#').next().unwrap_or_default();
    let (scheme, rest) = address.split_once("://").unwrap_or_default();
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (scheme, server) = (scheme.to_ascii_lowercase(), authority.rsplit('@').next().unwrap_or_default());
    let usual = if scheme == "https" { "443" } else { "80" };
    let (host, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, usual));
    [format!("{scheme}://{host}{tail}"), format!("{scheme}://{host}:{port}{tail}")]
}

impl Webhook {
    pub(crate) fn new(public_url: &str, inbox: Arc<Inbox>) -> Self {
        let public_path = Url::parse(public_url).ok().map(|url| url.path().to_owned());
        Self { signed_urls: signed_urls(public_url), public_path, inbox, warned: Once::new() }
    }

    fn is_signed(&self, head: &Head, form: &Form) -> bool {
        let token = self.inbox.twilio.token.expose_secret();
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, token.as_bytes());
        let given = head.headers.get(SIGNATURE).and_then(|given| BASE64_STANDARD.decode(given).ok());
        let fields: String = form.iter().flat_map(|(name, value)| [name.as_ref(), value.as_ref()]).collect();
        let signs =
            |given: &[u8], url| hmac::verify(&key, format!("{url}{fields}").as_bytes(), given).is_ok();
        given.is_some_and(|given| self.signed_urls.iter().any(|url| signs(&given, url)))
    }

    async fn take(&self, form: &Form<'_>) -> StatusCode {
        let field =
            |name: &str| form.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value.as_ref());
        if matches!(field("MessageStatus"), "failed" | "undelivered") {
            self.inbox.intake.lost(&explain(field("ErrorCode").parse().unwrap_or(0)));
        }
        let (sid, from) = (field("MessageSid"), field("From"));
        // The account's other numbers sign with the same token.
        let is_for_us = self.inbox.twilio.number.as_deref() == Some(field("To"));
        if !is_for_us || field("SmsStatus") != "received" || sid.is_empty() || from.is_empty() {
            return StatusCode::OK;
        }
        // Only the id is taken from a file's address, so that the token goes to the API alone.
        let file = |index| {
            let (_, media) = field(&format!("MediaUrl{index}")).rsplit_once('/')?;
            Some(attachment(sid, media, field(&format!("MediaContentType{index}"))))
        };
        let files = (0..MAX_FILES).map_while(file).collect();
        match self.inbox.take(event(sid, from, field("Body"), Utc::now().timestamp(), files)).await {
            Ok(()) => StatusCode::OK,
            Err(error) => {
                tracing::warn!("{NAME}: {error}; it will be read from Twilio's list");
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }
}

#[async_trait]
impl Hook for Webhook {
    fn max_body(&self) -> usize {
        64 << 10
    }

    fn screen(&self, head: &Head) -> Result<(), StatusCode> {
        let path = head.uri.path();
        match head.method {
            _ if path != PATH && Some(path) != self.public_path.as_deref() => Err(StatusCode::NOT_FOUND),
            Method::POST if head.headers.contains_key(SIGNATURE) => Ok(()),
            Method::POST => Err(StatusCode::FORBIDDEN),
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    async fn answer(&self, head: &Head, body: &[u8]) -> Response<String> {
        let form: Form = url::form_urlencoded::parse(body).collect();
        if !self.is_signed(head, &form) {
            self.warned.call_once(|| {
                tracing::warn!(
                    "{NAME}: a webhook's signature is wrong; {PUBLIC_URL} must be what Twilio calls"
                );
            });
            return status(StatusCode::FORBIDDEN);
        }
        // Instructions for Twilio: none, since the reply goes through the outbox.
        let mut response = Response::new("<Response/>".to_owned());
        *response.status_mut() = self.take(&form).await;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/xml"));
        response
    }
}
