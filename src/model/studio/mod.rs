//! Services that make speech and pictures. A call is one attempt, since each may be paid for.

mod painter;
mod reader;

use std::time::Duration;

use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

pub(crate) use painter::{Aspect, Painter, Painting};
pub(crate) use reader::Reader;

use super::failure::{Failure, Report};
use super::http::{Key, Server, Timeouts, secret_header};
use super::settings::web_address;
use crate::config::Config;

const PATIENCE: Duration = Duration::from_secs(300);
const LARGEST_ANSWER: usize = 40_000_000;

/// Plain text that holds no key.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub(crate) struct Unmade {
    problem: String,
    /// The service may have done the work, and charged for it.
    pub(crate) may_be_charged: bool,
}

/// How a service wants its key.
#[derive(Clone, Copy)]
struct KeyHeader {
    name: &'static str,
    prefix: &'static str,
}

const BEARER: KeyHeader = KeyHeader { name: "authorization", prefix: "Bearer " };

struct Service {
    server: Server,
    key: Key,
    header: KeyHeader,
    /// A server of the owner's own may need no key.
    moved: bool,
}

impl Service {
    /// `key_for` finds the variable whose key belongs to an address. `variable` is the one to recommend.
    fn read(
        config: &Config,
        section: &str,
        (usual, header, variable): (&str, KeyHeader, &str),
        key_for: impl Fn(&Url) -> Option<Key>,
    ) -> Option<Self> {
        let (url_key, setting) = (format!("{section}.base_url"), format!("{section}.api_key"));
        let moved = web_address(config, &url_key, config.get(&url_key));
        let url = moved.clone().or(usual.parse().ok())?;
        let written =
            config.get(&setting).map(|secret| Key { secret: Some(secret), setting: setting.clone() });
        let wanted = if moved.is_some() { setting } else { format!("{variable} or {setting}") };
        let key = written.or(key_for(&url)).unwrap_or(Key { secret: None, setting: wanted });
        let timeouts = Timeouts { first_byte: PATIENCE, idle: PATIENCE, whole_call: PATIENCE };
        Some(Self {
            server: Server::new(url, config.proxies(), timeouts),
            key,
            header,
            moved: moved.is_some(),
        })
    }

    fn lacks(&self) -> Option<&str> {
        (self.key.secret.is_none() && !self.moved).then_some(&self.key.setting)
    }

    async fn post(
        &self,
        path: &str,
        add_body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>, Unmade> {
        let KeyHeader { name, prefix } = self.header;
        let secret = self.key.secret.as_ref();
        let value = secret.and_then(|secret| secret_header(&format!("{prefix}{}", secret.expose_secret())));
        let call = self.server.post_for_bytes(path, LARGEST_ANSWER, |request| match value {
            Some(value) => add_body(request.header(name, value)),
            None => add_body(request),
        });
        let outcome = tokio::time::timeout(PATIENCE, call).await.unwrap_or(Err(Failure::Silent(PATIENCE)));
        outcome.map_err(|failure| self.explain(failure))
    }

    fn explain(&self, failure: Failure) -> Unmade {
        let host = self.server.host();
        let may_be_charged = matches!(failure, Failure::Silent(_) | Failure::Cut(_) | Failure::TooLarge);
        let problem = match failure {
            Failure::Silent(wait) => format!("{host} did not answer within {} s", wait.as_secs()),
            // The advice for a chat request would mislead here.
            Failure::TooLarge => format!("{host} sent more than {} MB", LARGEST_ANSWER / 1_000_000),
            Failure::Reported(report @ Report { status: Some(status @ (400 | 403..)), .. }) => {
                format!("{host} answered HTTP {status}: {}", with_plain_detail(report).quote(&self.key))
            }
            failure => failure.explain(&self.server, &self.key).to_string(),
        };
        Unmade { problem, may_be_charged }
    }

    fn sent_no(&self, what: &str) -> Unmade {
        Unmade {
            problem: format!("the answer of {} holds no {what}", self.server.host()),
            may_be_charged: true,
        }
    }
}

/// ElevenLabs puts its words in an object, and fal in a list.
fn with_plain_detail(report: Report) -> Report {
    let detail = &report.body["detail"];
    match detail["message"].as_str().or(detail[0]["msg"].as_str()).map(Value::from) {
        Some(body) => Report { body, ..report },
        None => report,
    }
}
