//! Webhook mode. Telegram repeats an update until it gets a 200, which comes only after the core has
//! stored it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::webhook::{Head, Hook, Listener, Method, Response, StatusCode, carries_secret, status};
use petasos_adapter::{Intake, LinkError, Settings, Unusable, digest};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use teloxide::payloads::{DeleteWebhook, GetMe, GetWebhookInfo, SetWebhook};
use teloxide::types::User;
use url::Url;

use crate::api::{Api, Failure};
use crate::inbound::Update;
use crate::poll::{UPDATES, link_error};

const SECRET_HEADER: &str = "x-telegram-bot-api-secret-token";
const DEFAULT_PORT: u16 = 8443;
const CHECK_EVERY: Duration = Duration::from_secs(60);
/// Present while a webhook of ours may be set. Another program's is never removed.
const NOTE: &str = "webhook";

pub(crate) struct Webhook {
    url: Url,
    address: SocketAddr,
    secret: Option<SecretString>,
}

impl Webhook {
    /// Only a Bot API server of one's own takes plain HTTP.
    pub fn read(settings: &dyn Settings, own_server: bool) -> Result<Option<Self>, Unusable> {
        let read = |key: &str, problem: &str, is_valid: &dyn Fn(&str) -> bool| {
            let variable = format!("TELEGRAM_{}", key.to_uppercase());
            let text = match key {
                "webhook_secret" => {
                    settings.secret(key, Some(&variable)).map(|text| text.expose_secret().into())
                }
                _ => settings.text(key, Some(&variable)),
            };
            let text = text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
            if text.as_deref().is_none_or(is_valid) {
                return Ok(text);
            }
            settings.reject(key, Some(&variable), problem);
            Err(Unusable)
        };
        let url = read("webhook_url", "write the https:// address that Telegram is to call", &|text| {
            Url::parse(text).is_ok_and(|url| url.scheme() == "https" || own_server && url.scheme() == "http")
        });
        let address = settings.listen_on("TELEGRAM_WEBHOOK_HOST", "TELEGRAM_WEBHOOK_PORT", DEFAULT_PORT);
        let secret = read("webhook_secret", "use at most 256 letters, digits, '_' and '-'", &|text| {
            text.len() <= 256 && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        });
        let address = address.ok_or(Unusable)?;
        let secret = secret?.map(SecretString::from);
        Ok(url?.and_then(|url| url.parse().ok()).map(|url| Self { url, address, secret }))
    }

    pub async fn run(&self, api: &Api, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        let me = api.call(&GetMe::new()).await.map_err(link_error)?;
        let listener =
            Listener::bind(self.address, "TELEGRAM_WEBHOOK_PORT and TELEGRAM_WEBHOOK_HOST").await?;
        let derived = || digest(&format!("{NOTE}{}", api.config.token.expose_secret())).into();
        let secret = self.secret.clone().unwrap_or_else(derived);
        let receiver = Arc::new(Receiver { me, secret, intake });
        tokio::select! {
            never = listener.serve(receiver.clone()) => Ok(never),
            outcome = self.keep_registered(api, &receiver) => outcome,
        }
    }

    async fn keep_registered(&self, api: &Api, receiver: &Receiver) -> Result<Infallible, LinkError> {
        let request = SetWebhook {
            secret_token: Some(receiver.secret.expose_secret().to_owned()),
            allowed_updates: Some(UPDATES.to_vec()),
            // More would let one person's messages overtake each other.
            max_connections: Some(1),
            ..SetWebhook::new(self.url.clone())
        };
        receiver.intake.note(NOTE, Some("set")).await?;
        api.call::<IgnoredAny, _>(&request).await.map_err(|failure| match failure {
            // Not `Rejected`, which would also hold back all sends: a name may just not resolve yet.
            Failure::Declined { description, .. } => LinkError::Conflict(format!(
                "Telegram refused the webhook ({description}): check TELEGRAM_WEBHOOK_URL"
            )),
            other => link_error(other),
        })?;
        receiver.intake.connected();
        let mut reported = None;
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let report: Report = match api.call(&GetWebhookInfo::new()).await.map_err(link_error) {
                Ok(report) => report,
                Err(error @ LinkError::Rejected(_)) => return Err(error),
                // Updates may still get through to us.
                Err(_) => continue,
            };
            if report.url.parse().ok().as_ref() != Some(&self.url) {
                return Err(LinkError::Conflict(
                    "another program has changed this bot's webhook: stop it, or give each its own bot"
                        .into(),
                ));
            }
            receiver.intake.connected();
            let trouble = report.last_error_message.filter(|_| report.pending_update_count > 0);
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != reported) {
                tracing::warn!(
                    "Telegram cannot reach the webhook ({trouble}): check the proxy in front of it"
                );
            }
            reported = trouble;
        }
    }
}

#[derive(Deserialize)]
struct Report {
    url: String,
    pending_update_count: u64,
    last_error_message: Option<String>,
}

/// Clears the way for polling. Telegram keeps the updates that wait.
pub(crate) async fn withdraw(api: &Api, intake: &dyn Intake) -> Result<(), LinkError> {
    if intake.notes().await?.contains_key(NOTE) {
        api.call::<IgnoredAny, _>(&DeleteWebhook::new()).await.map_err(link_error)?;
        intake.note(NOTE, None).await?;
    }
    Ok(())
}

struct Receiver {
    me: User,
    secret: SecretString,
    intake: Arc<dyn Intake>,
}

#[async_trait]
impl Hook for Receiver {
    /// Any path will do, since a proxy may rewrite it.
    fn screen(&self, head: &Head) -> Result<(), StatusCode> {
        if !carries_secret(head, SECRET_HEADER, self.secret.expose_secret()) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        if head.method == Method::POST { Ok(()) } else { Err(StatusCode::METHOD_NOT_ALLOWED) }
    }

    async fn answer(&self, _: &Head, body: &[u8]) -> Response<String> {
        let update = serde_json::from_slice(body).ok().map(Update::parse);
        let Some(update) = update.filter(|update| update.id().is_some()) else {
            return status(StatusCode::BAD_REQUEST);
        };
        if let Some(event) = update.event(&self.me)
            && let Err(error) = self.intake.accept(vec![event]).await
        {
            tracing::error!("{error}");
            return status(StatusCode::SERVICE_UNAVAILABLE);
        }
        // Telegram makes the call that an answer holds. This one stops a pressed button's spinner.
        let call = update.press_id().and_then(|press| {
            let call = json!({"method": "answerCallbackQuery", "callback_query_id": press});
            Response::builder().header("content-type", "application/json").body(call.to_string()).ok()
        });
        call.unwrap_or_default()
    }
}
