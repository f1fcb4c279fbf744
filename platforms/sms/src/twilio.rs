//! Calls of Twilio's REST API, and what its error codes mean.

use std::time::Duration;

use chrono::{DateTime, Utc};
use petasos_adapter::http::{Answer, Http, string};
use petasos_adapter::{DownloadError, SendError};
use reqwest::header::{DATE, LOCATION};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::{ACCOUNT, CAPABILITIES, NUMBER, TOKEN};

pub(crate) const ORIGIN: &str = "https://api.twilio.com/";
const QUEUE_FULL: u64 = 21611;
const MAX_REDIRECTS: usize = 3;

pub(crate) struct Twilio {
    pub(crate) http: Http,
    pub(crate) account: String,
    pub(crate) token: SecretString,
    pub(crate) number: Option<String>,
}

/// Twilio's own wording holds phone numbers, so only the code is passed on.
pub(crate) fn explain(code: u64) -> String {
    let why = match code {
        21610 => "the recipient has opted out, and must text START to hear from this number again",
        21211 | 21614 | 30005 | 30006 => "the recipient is no mobile number; check it and its country code",
        21212 | 21606 | 21659 | 21660 => "TWILIO_PHONE_NUMBER is no SMS number of this account; correct it",
        21408 | 21612 => "the account may not text that country; see Geo permissions in Twilio's console",
        21608 => "a trial account texts only verified numbers; verify this one in Twilio's console",
        21609 => "Twilio cannot call SMS_WEBHOOK_URL; write a public address",
        30002 => "the account is suspended; see Twilio's console",
        30003 => "the phone is off or out of reach",
        30004 | 30007 => "the carrier or the recipient blocked it",
        30032 | 30034 => {
            "US carriers take messages only from registered numbers; register it in Twilio's console"
        }
        _ => "look the code up in Twilio's list",
    };
    format!("{why} (Twilio error {code})")
}

fn seconds(date: &str) -> Option<i64> {
    Some(DateTime::parse_from_rfc2822(date).ok()?.timestamp())
}

pub(crate) fn created_at(message: &Value) -> i64 {
    seconds(string(message, "/date_created")).unwrap_or(0)
}

/// Twilio's time when it answered.
pub(crate) fn clock(answer: &Answer) -> i64 {
    let date = answer.headers.get(DATE).and_then(|date| seconds(date.to_str().ok()?));
    date.unwrap_or_else(|| Utc::now().timestamp())
}

impl Twilio {
    pub(crate) fn number(&self) -> Result<&str, SendError> {
        let unset = || SendError::Unauthorized(format!("{NUMBER} is not set; add it to .env"));
        self.number.as_deref().ok_or_else(unset)
    }

    fn url(&self, path: &[&str]) -> Url {
        self.http.url(&[&["2010-04-01", "Accounts", self.account.as_str()], path].concat())
    }

    async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, SendError> {
        Ok(self.http.request(method, url).await?.basic_auth(&self.account, Some(self.token.expose_secret())))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Answer, SendError> {
        let answer = self.http.exchange(request).await?;
        let code = answer.json()["code"].as_u64().unwrap_or(0);
        if code == QUEUE_FULL {
            return Err(SendError::RateLimited(Duration::from_secs(60)));
        }
        let refused = format!("Twilio refused {ACCOUNT} and {TOKEN}; copy both from its console");
        answer.judged(&refused, |_| explain(code))
    }

    pub(crate) async fn account(&self) -> Result<Answer, SendError> {
        let url = self.http.url(&["2010-04-01", "Accounts", &format!("{}.json", self.account)]);
        self.call(self.request(Method::GET, url).await?).await
    }

    /// `path` is below the account.
    pub(crate) async fn get(
        &self,
        path: &[&str],
        query: &[(impl serde::Serialize + Sync, impl serde::Serialize + Sync)],
    ) -> Result<Answer, SendError> {
        self.call(self.request(Method::GET, self.url(path)).await?.query(query)).await
    }

    /// Returns the message's id. A carrier's refusal comes later, to `status_url`.
    pub(crate) async fn send(
        &self,
        to: &str,
        text: &str,
        status_url: Option<&str>,
    ) -> Result<String, SendError> {
        let mut form = vec![("From", self.number()?), ("To", to), ("Body", text)];
        form.extend(status_url.map(|url| ("StatusCallback", url)));
        let request = self.request(Method::POST, self.url(&["Messages.json"])).await?;
        self.call(request.form(&form)).await?.text("/sid")
    }

    /// `source` is `MESSAGE/MEDIA`. The API points on to a file server, which gets no credentials.
    pub(crate) async fn download(
        &self,
        source: &str,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        let (message, media) = source.split_once('/').unwrap_or_default();
        let mut url = self.url(&["Messages", message, "Media", media]);
        for hop in 0..=MAX_REDIRECTS {
            let request = async |url| match hop {
                0 => self.request(Method::GET, url).await,
                _ => self.http.request(Method::GET, url).await,
            };
            let response = request(url.clone()).await?.send().await.map_err(SendError::from)?;
            let next = response.headers().get(LOCATION).and_then(|next| url.join(next.to_str().ok()?).ok());
            drop(response);
            match next {
                None => {
                    return self.http.download(request(url).await?, file, CAPABILITIES.max_download).await;
                }
                Some(next) if self.serves_media(&next) => url = next,
                Some(_) => break,
            }
        }
        Err(DownloadError::Refused("it is not on Twilio's own servers".to_owned()))
    }

    fn serves_media(&self, url: &Url) -> bool {
        if self.http.base().as_str() != ORIGIN {
            return url.origin() == self.http.base().origin();
        }
        let is_twilios =
            |host: &str| host.ends_with(".twiliocdn.com") || host == "s3-external-1.amazonaws.com";
        url.scheme() == "https" && url.host_str().is_some_and(is_twilios)
    }
}
