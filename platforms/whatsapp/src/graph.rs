//! Calls of the Graph API, and what its error codes mean.

use std::time::Duration;

use petasos_adapter::http::{self, Answer, FILE_TIMEOUT, Http};
use petasos_adapter::{DownloadError, LinkError, OutgoingFile, SendError};
use reqwest::header::USER_AGENT;
use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use crate::outbound::{self, Upload};
use crate::{CAPABILITIES, NUMBER_ID, TOKEN, is_number};

pub(crate) const ORIGIN: &str = "https://graph.facebook.com";
const MEDIA_ORIGIN: &str = "https://lookaside.fbsbx.com";
pub(crate) const WINDOW_CLOSED: u64 = 131_047;

pub(crate) struct Graph {
    pub(crate) http: Http,
    pub(crate) version: String,
    pub(crate) token: SecretString,
    pub(crate) number_id: Option<String>,
}

pub(crate) enum Failure {
    Coded(u64),
    Other(SendError),
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        Self::Other(error)
    }
}

/// Meta's own wording may hold a phone number, so only the code is passed on.
impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        let code = match failure {
            Failure::Coded(code) => code,
            Failure::Other(error) => return error,
        };
        let with_code = |why: &str| format!("{why} (WhatsApp error {code})");
        let refused = |why: &str| Self::Refused(with_code(why));
        match code {
            0 | 190 => Self::Unauthorized(token_refused()),
            3 | 10 | 200..=299 | 131_005 => Self::Unauthorized(with_code(&format!(
                "{TOKEN} lacks a permission; give it whatsapp_business_messaging for this account"
            ))),
            4 | 80_007 => Self::RateLimited(Duration::from_secs(60)),
            130_429 => Self::RateLimited(Duration::from_secs(1)),
            // Too many to one person, who may get one every six seconds.
            131_056 => Self::RateLimited(Duration::from_secs(6)),
            131_016 | 131_057 | 133_004 => Self::NotSent(with_code("the service is unavailable")),
            1 | 2 | 131_000 => Self::Unconfirmed(with_code("the service failed")),
            WINDOW_CLOSED => refused("the 24-hour window is closed; the person must write first"),
            131_026 => refused("the recipient cannot be reached; check that the number uses WhatsApp"),
            131_030 => {
                refused("a test number writes only to listed recipients; add this one under API Setup")
            }
            131_042 => refused("the account's payment failed; see WhatsApp Manager"),
            368 | 130_497 | 131_031 | 131_048 => refused("Meta restricts this account; see WhatsApp Manager"),
            131_052 | 131_053 => refused("the file's format is not supported; convert it"),
            132_000..=132_016 => {
                refused("reopen_template must be approved in its language, with no variables")
            }
            133_010 => refused("the bot's number is not registered; register it with the Cloud API"),
            _ => refused("the request was turned down; look the code up in Meta's list"),
        }
    }
}

fn token_refused() -> String {
    format!("WhatsApp refused {TOKEN}; a temporary token expires, so generate one for a system user")
}

impl Graph {
    pub(crate) fn number_id(&self) -> Result<&str, SendError> {
        let unset = || SendError::Unauthorized(format!("{NUMBER_ID} is not set; add it to .env"));
        self.number_id.as_deref().ok_or_else(unset)
    }

    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, SendError> {
        let url = self.http.url(&[&[self.version.as_str()], path].concat());
        Ok(self.http.request(method, url).await?.bearer_auth(self.token.expose_secret()))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Answer, Failure> {
        let answer = self.http.exchange(request).await?;
        match answer.json()["error"]["code"].as_u64() {
            Some(code) => Err(Failure::Coded(code)),
            None => Ok(answer.judged(&token_refused(), |_| "no error code".to_owned())?),
        }
    }

    /// Before set-up has asked for the number's id, the token alone is checked.
    pub(crate) async fn name(&self) -> Result<String, LinkError> {
        let (node, field) = self.number_id.as_deref().map_or(("me", "name"), |id| (id, "verified_name"));
        match self.call(self.request(Method::GET, &[node]).await?.query(&[("fields", field)])).await {
            Ok(answer) => Ok(answer.text(&format!("/{field}"))?),
            Err(Failure::Coded(33 | 100)) => Err(LinkError::Rejected(format!(
                "{NUMBER_ID} names no number that the token may use; copy the ID from API Setup"
            ))),
            Err(failure) => Err(SendError::from(failure).into()),
        }
    }

    async fn post(&self, mut body: Value) -> Result<Answer, Failure> {
        body["messaging_product"] = json!("whatsapp");
        self.call(self.request(Method::POST, &[self.number_id()?, "messages"]).await?.json(&body)).await
    }

    /// Returns the message's id. A status may still say that it failed.
    pub(crate) async fn send(&self, chat: &str, mut message: Value) -> Result<String, Failure> {
        message[if is_number(chat) { "to" } else { "recipient" }] = json!(chat);
        Ok(self.post(message).await?.text("/messages/0/id")?)
    }

    /// It also marks the person's message as read.
    pub(crate) async fn show_typing(&self, message: &str) -> Result<(), SendError> {
        self.post(json!({"status": "read", "message_id": message, "typing_indicator": {"type": "text"}}))
            .await?;
        Ok(())
    }

    pub(crate) async fn upload(&self, file: &OutgoingFile) -> Result<Upload, SendError> {
        let (kind, mime) = outbound::kind_and_mime(file, http::open(file).await?.1);
        let content = http::form_part(file).await?.mime_str(mime)?;
        let form = Form::new().text("messaging_product", "whatsapp").text("type", mime).part("file", content);
        let request = self.request(Method::POST, &[self.number_id()?, "media"]).await?;
        let answer = self.call(request.multipart(form).timeout(FILE_TIMEOUT)).await.map_err(SendError::from);
        let id = answer.and_then(|answer| answer.text("/id")).map_err(SendError::before_sending)?;
        Ok(Upload { id, kind, mime })
    }

    /// A file's address lasts five minutes, so it is asked for only now.
    pub(crate) async fn download(
        &self,
        media: &str,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        let answer = self.call(self.request(Method::GET, &[media]).await?).await.map_err(SendError::from)?;
        let base = self.http.base().origin().ascii_serialization();
        let trusted = if base == ORIGIN { MEDIA_ORIGIN } else { &base };
        let url = Url::parse(&answer.text("/url")?).ok();
        let url = url.filter(|url| url.origin().ascii_serialization() == trusted);
        let url =
            url.ok_or_else(|| DownloadError::Refused("it is not on WhatsApp's own server".to_owned()))?;
        let request = self.http.request(Method::GET, url).await?.header(USER_AGENT, "petasos");
        let request = request.bearer_auth(self.token.expose_secret());
        self.http.download(request, file, CAPABILITIES.max_download).await
    }
}
