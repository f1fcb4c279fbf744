//! A platform's HTTP API: one request, bounded in time and size, and what its status means.

use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::multipart::Part;
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;
use url::{Host, Url};

use crate::{DownloadError, OutgoingFile, SendError};

pub const TIMEOUT: Duration = Duration::from_secs(20);
/// For a request that carries or fetches a file.
pub const FILE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER: usize = 16 << 20;
const LONGEST_WAIT: u64 = 3600;

/// Follows no redirect, so that a token goes only where it was sent.
pub struct Http {
    service: &'static str,
    base: Url,
    direct: bool,
    client: OnceCell<Client>,
}

impl Http {
    /// `service` is the platform's name in messages. Nothing is loaded before the first request.
    pub fn new(service: &'static str, base: Url) -> Self {
        Self { service, direct: is_loopback(&base), base, client: OnceCell::new() }
    }

    /// For a server on the local network, whose token a proxy would see in the clear.
    pub fn without_proxy(self) -> Self {
        Self { direct: true, ..self }
    }

    pub fn service(&self) -> &'static str {
        self.service
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    /// Below the base. Each segment is escaped, so an id cannot name another route.
    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// Checks an address that the platform has named. If `confined`, as with `base_url` set, it must be at the
    /// base. Any other needs a domain, and gets TLS.
    pub fn named(&self, address: Option<Url>, confined: bool) -> Result<Url, SendError> {
        let allowed = |mut url: Url| {
            let fits = if confined {
                url.host() == self.base.host()
                    && url.port_or_known_default() == self.base.port_or_known_default()
            } else {
                url.domain().is_some() && url.set_scheme("https").is_ok()
            };
            fits.then_some(url)
        };
        let refusal = || SendError::Refused(format!("{} named an address outside its service", self.service));
        address.and_then(allowed).ok_or_else(refusal)
    }

    pub async fn client(&self) -> Result<&Client, SendError> {
        let build = async || {
            let builder = Client::builder()
                // A WebSocket upgrade needs it, and a stalled request then holds up no other.
                .http1_only()
                .redirect(redirect::Policy::none())
                .connect_timeout(TIMEOUT / 2)
                .pool_idle_timeout(Duration::from_secs(30))
                .pool_max_idle_per_host(4)
                .tls_built_in_root_certs(!(is_loopback(&self.base) && self.base.scheme() == "http"));
            let builder = if self.direct { builder.no_proxy() } else { builder };
            // Building reads the system's certificates from disk.
            let built = tokio::task::spawn_blocking(|| builder.build()).await;
            Ok(built.map_err(|error| SendError::NotSent(error.to_string()))??)
        };
        self.client.get_or_try_init(build).await
    }

    /// Has [`TIMEOUT`], unless the caller sets another.
    pub async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, SendError> {
        Ok(self.client().await?.request(method, url).timeout(TIMEOUT))
    }

    /// Any status is an answer: see [`Answer::judged`].
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Answer, SendError> {
        let mut response = request.send().await?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > MAX_ANSWER {
                let problem = format!("{}'s answer is over {} MB", self.service, MAX_ANSWER >> 20);
                return Err(SendError::Unconfirmed(problem));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Answer { service: self.service, status, headers, body })
    }

    /// Streams the answer into `file`, and gives up past `limit` bytes.
    pub async fn download(
        &self,
        request: RequestBuilder,
        file: &mut File,
        limit: u64,
    ) -> Result<(), DownloadError> {
        let mut response = request.timeout(FILE_TIMEOUT).send().await.map_err(SendError::from)?;
        let status = response.status();
        if !status.is_success() {
            let passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            let failure = if passing { DownloadError::Interrupted } else { DownloadError::Refused };
            return Err(failure(format!("{} answered {status}", self.service)));
        }
        if response.content_length() > Some(limit) {
            return Err(DownloadError::TooLarge(limit));
        }
        let mut room = limit;
        while let Some(chunk) = response.chunk().await.map_err(SendError::from)? {
            room = room.checked_sub(chunk.len() as u64).ok_or(DownloadError::TooLarge(limit))?;
            file.write_all(&chunk).await?;
        }
        Ok(file.flush().await?)
    }
}

pub struct Answer {
    service: &'static str,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, SendError> {
        let unreadable = |_| SendError::Unconfirmed(format!("{}'s answer is unreadable", self.service));
        serde_json::from_slice(&self.body).map_err(unreadable)
    }

    /// `Null` if it is not JSON.
    pub fn json(&self) -> Value {
        self.parse().unwrap_or_default()
    }

    /// The string at a JSON pointer.
    pub fn text(&self, pointer: &str) -> Result<String, SendError> {
        let text = self.parse::<Value>()?.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        text.ok_or_else(|| SendError::Unconfirmed(format!("{}'s answer lacks {pointer}", self.service)))
    }

    /// From `Retry-After`, or else a second.
    pub fn wait(&self) -> Duration {
        let seconds = self.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_WAIT))
    }

    /// What the status alone means. `unauthorized` names the variable and the fix, for a 401, and
    /// `reason` gives the platform's own word for a refusal.
    pub fn judged(
        self,
        unauthorized: &str,
        reason: impl FnOnce(&Value) -> String,
    ) -> Result<Self, SendError> {
        let (service, status) = (self.service, self.status);
        Err(match status {
            _ if status.is_success() => return Ok(self),
            StatusCode::TOO_MANY_REQUESTS => SendError::RateLimited(self.wait()),
            StatusCode::UNAUTHORIZED => SendError::Unauthorized(unauthorized.to_owned()),
            _ if status.is_server_error() => SendError::Unconfirmed(format!("{service} answered {status}")),
            _ => match self.parse() {
                Ok(body) => SendError::Refused(format!("{service} answered {status}: {}", reason(&body))),
                // A proxy's page, which says nothing of this message.
                Err(_) if status != StatusCode::PAYLOAD_TOO_LARGE => SendError::NotSent(format!(
                    "the server answered {status}; check its address and any proxy"
                )),
                Err(_) => SendError::Refused(format!("{service} answered {status}")),
            },
        })
    }
}

/// Opens a file to send, and gives its length. A `File` is a request's body as it is.
pub async fn open(file: &OutgoingFile) -> Result<(File, u64), SendError> {
    let open = async {
        let opened = File::open(&file.path).await?;
        let length = opened.metadata().await?.len();
        std::io::Result::Ok((opened, length))
    };
    open.await.map_err(|error| SendError::Refused(format!("cannot read {}: {error}", file.name)))
}

/// A file as one field of a form, read as it is sent.
pub async fn form_part(file: &OutgoingFile) -> Result<Part, SendError> {
    let (opened, length) = open(file).await?;
    Ok(Part::stream_with_length(opened, length).file_name(file.name.clone()))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The string at a JSON pointer; empty if there is none.
pub fn string<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
