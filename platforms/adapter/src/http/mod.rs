//! A platform's HTTP API: one request, bounded in time and size, and what its status means.

mod answer;
mod files;

use std::time::Duration;

use reqwest::{Client, Method, Proxy, RequestBuilder};
use tokio::fs::File;
use tokio::sync::Mutex;
use url::Url;

pub use self::answer::{Answer, items, string};
pub use self::files::{
    STALL, file_body, form_part, is_passing, open, patience, save, unless_stalled, within,
};
use crate::{DownloadError, SendError, client};

pub const TIMEOUT: Duration = Duration::from_secs(20);
/// For a request that carries or fetches a file.
pub const FILE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER: usize = 16 << 20;
/// Shorter than servers keep a connection open, since a send on a closed one ends unconfirmed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 8;

pub struct Http {
    service: &'static str,
    base: Url,
    proxies: Vec<Proxy>,
    own_proxy: Option<Proxy>,
    user_agent: Option<&'static str>,
    max_answer: usize,
    /// Built on first use, and again after a time-out.
    client: Mutex<Option<Client>>,
}

impl Http {
    /// `service` is the platform's name in messages. Nothing is loaded before the first request.
    pub fn new(service: &'static str, base: Url, proxies: Vec<Proxy>) -> Self {
        let client = Mutex::default();
        Self { service, base, proxies, own_proxy: None, user_agent: None, max_answer: MAX_ANSWER, client }
    }

    /// One that is set for this platform alone. It replaces the others, and serves for loopback too.
    pub fn through(self, own_proxy: Option<Proxy>) -> Self {
        Self { own_proxy, ..self }
    }

    pub fn with_user_agent(self, user_agent: &'static str) -> Self {
        Self { user_agent: Some(user_agent), ..self }
    }

    pub fn with_max_answer(self, max_answer: usize) -> Self {
        Self { max_answer, ..self }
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

    pub async fn client(&self) -> Result<Client, SendError> {
        let mut slot = self.client.lock().await;
        if let Some(client) = &*slot {
            return Ok(client.clone());
        }
        let mut builder = client::builder(&self.base, &self.proxies)
            // A WebSocket upgrade needs it, and a stalled request then holds up no other.
            .http1_only()
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
        if let Some(proxy) = &self.own_proxy {
            builder = builder.no_proxy().proxy(proxy.clone()).tls_built_in_root_certs(true);
        }
        if let Some(user_agent) = self.user_agent {
            builder = builder.user_agent(user_agent);
        }
        Ok(slot.insert(client::build(builder).await.map_err(SendError::NotSent)?).clone())
    }

    /// Has [`TIMEOUT`], unless the caller sets another.
    pub async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, SendError> {
        Ok(self.client().await?.request(method, url).timeout(TIMEOUT))
    }

    /// Any status is an answer: see [`Answer::judged`].
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Answer, SendError> {
        let read = async {
            let mut response = request.send().await?;
            reqwest::Result::Ok((client::body(&mut response, self.max_answer).await?, response))
        };
        match read.await {
            Ok((Some(body), mut response)) => {
                let headers = std::mem::take(response.headers_mut());
                Ok(Answer { service: self.service, status: response.status(), headers, body })
            }
            Ok((None, _)) => Err(SendError::Unconfirmed(format!(
                "{}'s answer is over {} MB",
                self.service,
                self.max_answer >> 20
            ))),
            Err(error) => {
                // Whatever cut this connection off has probably cut the idle ones too.
                if error.is_timeout() {
                    *self.client.lock().await = None;
                }
                Err(error.into())
            }
        }
    }

    /// Streams the answer into `file`, and gives up past `limit` bytes.
    pub async fn download(
        &self,
        request: RequestBuilder,
        file: &mut File,
        limit: u64,
    ) -> Result<(), DownloadError> {
        let response = request.timeout(FILE_TIMEOUT).send().await.map_err(SendError::from)?;
        save(self.service, response, file, limit).await
    }
}
