//! One request to the Bot API, and what its outcome means. The only place that sees the token.

use std::time::Duration;

use petasos_adapter::http::{self, Http};
use petasos_adapter::{ChatId, SendError};
use reqwest::{Proxy, RequestBuilder, Response, header, multipart::Form};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use teloxide::requests::Payload;
use url::Url;

use crate::config::Config;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A full batch is 100 updates, each with up to two messages of 4096 escaped characters.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_DESCRIPTION: usize = 300;
const DEFAULT_RETRY_SECONDS: u64 = 5;
const MAX_RETRY_SECONDS: u64 = 24 * 60 * 60;
/// For the refusals that a person can lift. They change only the wording, never the next step.
const REMEDIES: [(&str, &str); 9] = [
    ("chat not found", "check the id; a person must write to the bot first, and a group must have added it"),
    ("can't initiate", "that person must write to the bot first"),
    ("blocked by the user", "that person must unblock the bot"),
    ("kicked", "add the bot to the chat again"),
    ("not a member", "add the bot to the chat"),
    ("rights", "an administrator must let the bot post there"),
    ("chat_write_forbidden", "an administrator must let the bot post there"),
    ("topic_closed", "reopen the topic"),
    ("thread not found", "check the topic's id; it may have been deleted"),
];

pub(crate) struct Api {
    pub config: Config,
    calls: Http,
    files: Http,
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// A 4xx of the Bot API whose meaning depends on the request.
    Declined {
        code: u16,
        description: String,
    },
    Other(SendError),
}

impl Failure {
    pub fn is_bad_request(&self) -> bool {
        matches!(self, Self::Declined { code: 400, .. })
    }

    /// Telegram tells one 400 from another only by its description.
    pub fn says(&self, phrase: &str) -> bool {
        matches!(self, Self::Declined { code: 400, description } if description.to_lowercase().contains(phrase))
    }
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Declined { code, description } => {
                let words = description.to_lowercase();
                let remedy = REMEDIES.iter().find(|(phrase, _)| words.contains(phrase));
                let remedy = remedy.map(|(_, remedy)| format!(": {remedy}")).unwrap_or_default();
                Self::Refused(format!("{description} ({code}){remedy}"))
            }
            Failure::Other(error) => error,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer<'a> {
    ok: Option<bool>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error_code: Option<u16>,
    description: String,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub fn new(config: Config, proxies: Vec<Proxy>) -> Self {
        let at =
            |base: &Url| Http::new("Telegram", base.clone(), proxies.clone()).through(config.proxy.clone());
        let (calls, files) =
            (at(&config.base_url).with_max_answer(MAX_ANSWER_BYTES), at(&config.base_file_url));
        Self { config, calls, files }
    }

    /// `T` names only what the caller needs, so a result with unknown parts still counts as one.
    pub async fn call<T: DeserializeOwned, P: Payload + Serialize>(&self, payload: &P) -> Result<T, Failure> {
        self.call_within(payload, CALL_TIMEOUT).await
    }

    pub async fn call_within<T: DeserializeOwned, P: Payload + Serialize>(
        &self,
        payload: &P,
        timeout: Duration,
    ) -> Result<T, Failure> {
        // teloxide capitalises the names, which Telegram's own manual does not.
        let (initial, rest) = P::NAME.split_at(1);
        let request = self.post(&(initial.to_lowercase() + rest)).await?;
        parse(&self.exchange(request.json(payload).timeout(timeout)).await?)
    }

    pub async fn upload<T: DeserializeOwned>(
        &self,
        method: &str,
        form: Form,
        timeout: Duration,
    ) -> Result<T, Failure> {
        parse(&self.exchange(self.post(method).await?.multipart(form).timeout(timeout)).await?)
    }

    pub async fn fetch_file(&self, path: &str, timeout: Duration) -> Result<Response, SendError> {
        let url = self.url(&self.files, path.trim_start_matches('/'));
        Ok(self.files.client().await?.get(url).timeout(timeout).send().await?)
    }

    fn url(&self, server: &Http, path: &str) -> String {
        format!("{}{}/{path}", server.base(), self.config.token.expose_secret())
    }

    async fn post(&self, method: &str) -> Result<RequestBuilder, Failure> {
        Ok(self.calls.client().await.map_err(Failure::Other)?.post(self.url(&self.calls, method)))
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Box<RawValue>, Failure> {
        let response = self.calls.exchange(request).await.map_err(Failure::Other)?;
        match serde_json::from_slice(&response.body).unwrap_or_default() {
            Answer { ok: Some(true), result: Some(result), .. } => Ok(result.to_owned()),
            answer => Err(self.classify(&response, answer)),
        }
    }

    fn classify(&self, response: &http::Answer, answer: Answer<'_>) -> Failure {
        let status = response.status;
        let code = answer.error_code.unwrap_or(status.as_u16());
        let description =
            if answer.description.is_empty() { status.to_string() } else { self.masked(&answer.description) };
        if let Some(chat) = answer.parameters.migrate_to_chat_id {
            return Failure::Other(SendError::Moved(ChatId::new(chat)));
        }
        Failure::Other(match code {
            429 => {
                let from_header = || response.headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok();
                let seconds =
                    answer.parameters.retry_after.or_else(from_header).unwrap_or(DEFAULT_RETRY_SECONDS);
                SendError::RateLimited(Duration::from_secs(seconds.min(MAX_RETRY_SECONDS)))
            }
            404 if description.contains("method not found") => {
                return Failure::Declined { code, description };
            }
            401 | 404 => SendError::Unauthorized(format!(
                "Telegram refused the bot token ({code}): set TELEGRAM_BOT_TOKEN to the token from @BotFather{}",
                if code == 404 { ", and check base_url if you set one" } else { "" }
            )),
            400..500 if answer.ok.is_some() || code == 413 => return Failure::Declined { code, description },
            300..500 => {
                SendError::NotSent(format!("a proxy, or another server than the Bot API, answered {status}"))
            }
            500.. => SendError::Unconfirmed(format!("Telegram answered {description}")),
            _ => unreadable(),
        })
    }

    /// A relay may repeat the URL in its description, with or without the colon escaped.
    fn masked(&self, description: &str) -> String {
        let secret =
            self.config.token.expose_secret().split(':').max_by_key(|half| half.len()).unwrap_or_default();
        description.replace(secret, "***").chars().take(MAX_DESCRIPTION).collect()
    }
}

fn parse<T: DeserializeOwned>(result: &RawValue) -> Result<T, Failure> {
    serde_json::from_str(result.get()).map_err(|_| Failure::Other(unreadable()))
}

fn unreadable() -> SendError {
    SendError::Unconfirmed("the answer was not the Bot API's: check base_url and any proxy".to_owned())
}
