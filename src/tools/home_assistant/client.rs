//! Home Assistant's REST API.

use std::time::Duration;

use petasos_adapter::client::{self, cause};
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::config::{Config, Secrets};
use crate::domain::{ToolContext, ToolError, text};

const USUAL_ADDRESS: &str = "http://homeassistant.local:8123";
/// A service call is answered only once the device has acted.
const WHOLE_CALL: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 16_000_000;

pub(super) struct Server {
    url: Url,
    token: SecretString,
    pub(super) secrets: Secrets,
}

impl Server {
    /// Or what to set.
    pub(super) fn from_config(config: &Config) -> Result<Self, &'static str> {
        let (written, token) = (config.var::<String>("HASS_URL"), config.var::<SecretString>("HASS_TOKEN"));
        let token = token
            .ok_or("set HASS_TOKEN in .env to a long-lived access token, and HASS_URL to the address")?;
        let url = Url::parse(written.as_deref().unwrap_or(USUAL_ADDRESS).trim()).ok();
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            config.warn("HASS_URL", format!("must be an address such as {USUAL_ADDRESS}"));
            return Err("correct HASS_URL in .env: it must begin with http:// or https://");
        };
        Ok(Self { url, token, secrets: config.secrets() })
    }

    /// `path` follows `/api/`, and holds only ids that were checked. With a `body`, it is a POST.
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&Value>,
        context: &ToolContext,
    ) -> Result<T, ToolError> {
        let base = self.url.path().trim_end_matches('/').trim_end_matches("/api");
        let url = format!("{}{base}/api/{path}", self.url.origin().ascii_serialization());
        let answer = match self.request(&url, body) {
            Ok(request) => crate::tools::wait(context, read(request))?,
            Err(error) => Err(error),
        };
        let problem = match answer {
            Ok((status, Some(bytes))) if status.is_success() => match serde_json::from_slice(&bytes) {
                Ok(answer) => return Ok(answer),
                Err(_) => "gave an answer that is not its API's. The owner should check HASS_URL".to_owned(),
            },
            Ok((status, Some(bytes))) => self.refusal(status, &bytes),
            Ok((_, None)) => format!("sent more than {} MB", MOST_BYTES / 1_000_000),
            Err(error) if error.is_connect() || error.is_builder() => {
                format!("cannot be reached: {}. The owner should check HASS_URL and HASS_TOKEN", cause(error))
            }
            Err(error) => {
                format!("did not finish answering: {}. Check the state before you try again", cause(error))
            }
        };
        Err(ToolError::Failed(format!("Home Assistant {problem}")))
    }

    /// The token goes to this address alone: through no proxy, and after no redirect.
    fn request(&self, url: &str, body: Option<&Value>) -> reqwest::Result<RequestBuilder> {
        let client = client::builder(&self.url, &[])
            .tls_built_in_root_certs(self.url.scheme() == "https")
            .timeout(WHOLE_CALL)
            .build()?;
        let request = body.map_or_else(|| client.get(url), |body| client.post(url).json(body));
        Ok(request.bearer_auth(self.token.expose_secret()))
    }

    fn refusal(&self, status: StatusCode, bytes: &[u8]) -> String {
        let said: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let advice = match (status.as_u16(), said["message"].as_str()) {
            (401 | 403, _) => "The owner should check HASS_TOKEN, and its user's rights",
            (_, Some(message)) => message,
            (400, None) => "There is no such service, or the data does not fit it: see ha_list_services",
            (500.., None) => "Its log has the cause. Check the state before you try again",
            _ => "The owner should check HASS_URL",
        };
        format!("answered {status}. {}", text::one_line(&self.secrets.mask(advice), 300))
    }
}

/// Without the body if that is too large.
async fn read(request: RequestBuilder) -> reqwest::Result<(StatusCode, Option<Vec<u8>>)> {
    let mut response = request.send().await?;
    Ok((response.status(), client::body(&mut response, MOST_BYTES).await?))
}
