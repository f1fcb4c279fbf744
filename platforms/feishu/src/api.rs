//! Feishu's HTTP API: the tenant token, and what its error codes mean.

use std::time::Duration;

use petasos_adapter::http::{Answer, Http, string};
use petasos_adapter::{AccessToken, Attachment, Cache, DownloadError, MediaKind, SendError};
use reqwest::{Method, Proxy, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::config::Config;

pub(crate) const CHECK_CREDENTIALS: &str = "Check FEISHU_APP_ID, FEISHU_APP_SECRET and FEISHU_DOMAIN";
const RATE_LIMITED: [i64; 5] = [11_020, 11_021, 230_020, 99_991_400, 99_991_402];
const BAD_TOKEN: [i64; 6] = [99_991_661, 99_991_663, 99_991_664, 99_991_665, 99_991_666, 99_991_668];
const NO_BOT: i64 = 230_006;
/// An earlier request with this `uuid` is still at work.
const BEING_SENT: i64 = 230_049;

pub(crate) struct Api {
    pub config: Config,
    pub http: Http,
    token: AccessToken,
    /// By message, the id of our reaction that shows work.
    pub working: Cache<String>,
}

pub(crate) struct Bot {
    pub open_id: String,
    pub name: String,
}

/// A failed call, with Feishu's code if it gave one.
pub(crate) struct Failure {
    pub code: Option<i64>,
    pub error: SendError,
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        Self { code: None, error }
    }
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Api {
    pub fn new(config: Config, proxies: Vec<Proxy>) -> Self {
        let http = Http::new("Feishu", config.base.clone(), proxies);
        Self { config, http, token: AccessToken::default(), working: Cache::default() }
    }

    /// `route` follows `/open-apis/`.
    pub async fn request(&self, method: Method, route: &[&str]) -> Result<RequestBuilder, SendError> {
        let token = self.token.get(self.new_token()).await?;
        let url = self.http.url(&[&["open-apis"], route].concat());
        Ok(self.http.request(method, url).await?.bearer_auth(token.expose_secret()))
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let outcome = judge(self.http.exchange(request).await?);
        if matches!(&outcome, Err(Failure { code: Some(code), .. }) if BAD_TOKEN.contains(code)) {
            self.token.forget().await;
        }
        outcome
    }

    /// A call that carries the app's secret in place of a token.
    pub async fn log_in(&self, route: &[&str], [id, secret]: [&str; 2]) -> Result<Value, Failure> {
        let body = json!({id: self.config.app_id, secret: self.config.app_secret.expose_secret()});
        let request = self.http.request(Method::POST, self.http.url(route)).await?;
        judge(self.http.exchange(request.json(&body)).await?)
    }

    async fn new_token(&self) -> Result<(SecretString, Duration), SendError> {
        let route = ["open-apis", "auth", "v3", "tenant_access_token", "internal"];
        let answer =
            self.log_in(&route, ["app_id", "app_secret"]).await.map_err(|failure| match failure.error {
                SendError::Refused(why) => SendError::Unauthorized(format!("{why}. {CHECK_CREDENTIALS}")),
                error => error,
            })?;
        let life = Duration::from_secs(answer["expire"].as_u64().unwrap_or_default());
        Ok((string(&answer, "/tenant_access_token").into(), life))
    }

    pub async fn bot(&self) -> Result<Bot, SendError> {
        let answer = self.call(self.request(Method::GET, &["bot", "v3", "info"]).await?).await?;
        match string(&answer, "/bot/open_id") {
            "" => Err(no_bot()),
            id => Ok(Bot { open_id: id.to_owned(), name: string(&answer, "/bot/app_name").to_owned() }),
        }
    }

    pub async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        let (message, key) = attachment.source.split_once(' ').unwrap_or_default();
        let kind = if attachment.kind == MediaKind::Image { "image" } else { "file" };
        let request = self.request(Method::GET, &["im", "v1", "messages", message, "resources", key]).await?;
        self.http.download(request.query(&[("type", kind)]), file, crate::CAPABILITIES.max_download).await
    }
}

fn no_bot() -> SendError {
    let problem =
        "the Feishu app has no bot. Add the Bot feature in the developer console, and publish the app";
    SendError::Unauthorized(problem.to_owned())
}

/// The code decides, since a failure can come with any status.
fn judge(answer: Answer) -> Result<Value, Failure> {
    let body = answer.json();
    let code = body["code"].as_i64();
    let said: String = string(&body, "/msg").chars().take(400).collect();
    let why = |code: i64| format!("Feishu answered with code {code}: {said}");
    let error = match code {
        _ if answer.status.as_u16() == 429 || code.is_some_and(|code| RATE_LIMITED.contains(&code)) => {
            let reset = answer.headers.get("x-ogw-ratelimit-reset");
            let seconds = reset.and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
            SendError::RateLimited(seconds.map_or(answer.wait(), |it| Duration::from_secs(it.clamp(1, 3600))))
        }
        Some(0) => return Ok(body),
        Some(code) if answer.status.is_server_error() || code == BEING_SENT => {
            SendError::Unconfirmed(why(code))
        }
        Some(code) if BAD_TOKEN.contains(&code) => SendError::NotSent(why(code)),
        Some(NO_BOT) => no_bot(),
        Some(code) => SendError::Refused(why(code)),
        None => {
            answer.judged(&format!("Feishu answered 401. {CHECK_CREDENTIALS}"), |_| said.clone())?;
            SendError::Unconfirmed("Feishu's answer is unreadable".to_owned())
        }
    };
    Err(Failure { code, error })
}
