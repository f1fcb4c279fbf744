//! Downloads from addresses that a model or a stranger chose.
//!
//! Each hop gets a client of its own, which knows only the addresses that were checked. So a name
//! cannot resolve to one address for the check and to another for the connection.

use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use mime::Mime;
use percent_encoding::percent_decode_str;
use petasos_adapter::client;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Client, Proxy, Response, StatusCode};
use tokio::task::spawn_blocking;
use url::{Host, Url};

use super::address;
use super::blocklist::Blocklist;
use crate::config::{Config, Secrets};

const MOST_REDIRECTS: usize = 10;
const MOST_URL_BYTES: usize = 8192;
pub(super) const WHOLE_DOWNLOAD: Duration = Duration::from_secs(45);
const AGENT: &str = concat!("Mozilla/5.0 (compatible; petasos/", env!("CARGO_PKG_VERSION"), ")");

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("not a web address: give a full http or https URL of at most {MOST_URL_BYTES} bytes")]
    BadUrl,
    #[error("refused: it holds a secret, which must not leave this machine")]
    HoldsSecret,
    #[error(
        "refused: {host} is a {kind} address. The owner can allow these with security.allow_private_urls"
    )]
    NotPublic { host: String, kind: &'static str },
    #[error("refused: {0} is in the owner's security.website_blocklist")]
    Blocked(String),
    #[error("cannot find the host {0}: check its spelling")]
    UnknownHost(String),
    #[error("the connection failed: {0}")]
    Connection(String),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("more than {MOST_REDIRECTS} redirects")]
    Redirects,
    #[error("larger than the limit of {} MB", .0 / 1_000_000)]
    TooLarge(usize),
    #[error("the server sent compressed data that cannot be unpacked")]
    Packed,
    #[error("no complete answer within {} s", WHOLE_DOWNLOAD.as_secs())]
    TimedOut,
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        Self::Connection(client::cause(error))
    }
}

pub(crate) struct Download {
    /// Where the redirects ended.
    pub(crate) url: Url,
    pub(crate) media_type: Option<Mime>,
    pub(crate) bytes: Vec<u8>,
}

type Rule = fn(IpAddr) -> Option<&'static str>;

pub(crate) struct Fetcher {
    /// None with `security.allow_private_urls`.
    refuses: Option<Rule>,
    blocklist: Blocklist,
    proxies: Vec<Proxy>,
    pub(crate) secrets: Secrets,
}

impl Fetcher {
    pub(crate) fn from_config(config: &Config) -> Self {
        let allowed = config.var("PETASOS_ALLOW_PRIVATE_URLS").or(config.get("security.allow_private_urls"));
        Self {
            refuses: (allowed != Some(true)).then_some(address::not_public),
            blocklist: Blocklist::from_config(config),
            proxies: config.proxies(),
            secrets: config.secrets(),
        }
    }

    pub(crate) fn allowing_private(self, allowed: bool) -> Self {
        Self { refuses: self.refuses.filter(|_| !allowed), ..self }
    }

    pub(crate) fn has_rules_of(&self, other: &Self) -> bool {
        self.refuses.is_some() == other.refuses.is_some() && self.blocklist == other.blocklist
    }

    /// Reads a URL as a model wrote it. One without a scheme means https.
    pub(crate) fn parse(&self, written: &str) -> Result<Url, FetchError> {
        let written = written.trim().trim_start_matches('<').trim_end_matches('>');
        if written.len() > MOST_URL_BYTES {
            return Err(FetchError::BadUrl);
        }
        let has_scheme = written.split('/').next().is_some_and(|start| start.ends_with(':'));
        let url = Url::parse(&format!("{}{written}", if has_scheme { "" } else { "https://" }));
        let url = url.map_err(|_| FetchError::BadUrl)?;
        // Parsing changes a host's case and drops tabs, so either form may hide what the other shows.
        self.refuse_secrets(written).and(self.refuse_secrets(url.as_str()))?;
        Ok(url)
    }

    pub(crate) fn refuse_secrets(&self, text: &str) -> Result<(), FetchError> {
        let decoded = percent_decode_str(text).decode_utf8_lossy();
        let holds = [text, &decoded].into_iter().any(|form| self.secrets.mask(form) != form);
        if holds { Err(FetchError::HoldsSecret) } else { Ok(()) }
    }

    /// The addresses of `url`'s host, if all of them are allowed. Connect to no others.
    pub(crate) async fn check(&self, url: &Url) -> Result<Vec<SocketAddr>, FetchError> {
        let (Some(host), Some(port), "http" | "https") =
            (url.host(), url.port_or_known_default(), url.scheme())
        else {
            return Err(FetchError::BadUrl);
        };
        if self.blocklist.holds(url) {
            return Err(FetchError::Blocked(host.to_string()));
        }
        let addresses: Vec<SocketAddr> = match host {
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
            Host::Domain(name) => tokio::net::lookup_host((name, port)).await.into_iter().flatten().collect(),
        };
        // A proxy may know names that this machine does not, but then nothing can be checked.
        if addresses.is_empty() && (self.refuses.is_some() || self.proxies.is_empty()) {
            return Err(FetchError::UnknownHost(host.to_string()));
        }
        match self.refuses.and_then(|refuses| addresses.iter().find_map(|address| refuses(address.ip()))) {
            Some(kind) => Err(FetchError::NotPublic { host: host.to_string(), kind }),
            None => Ok(addresses),
        }
    }

    /// Ends within a time limit, or when it is dropped.
    pub(crate) async fn get(&self, written: &str, most_bytes: usize) -> Result<Download, FetchError> {
        let download = self.follow(self.parse(written)?, most_bytes);
        tokio::time::timeout(WHOLE_DOWNLOAD, download).await.map_err(|_| FetchError::TimedOut)?
    }

    async fn follow(&self, mut url: Url, most_bytes: usize) -> Result<Download, FetchError> {
        for _ in 0..=MOST_REDIRECTS {
            let client = self.client(&url, &self.check(&url).await?).await?;
            let request = client.get(url.clone()).header(ACCEPT, "text/html,*/*;q=0.8");
            let response = request.header(ACCEPT_ENCODING, "gzip").send().await?;
            match (response.status(), header(&response, LOCATION)) {
                (status, Some(next)) if status.is_redirection() => {
                    url = url.join(next).map_err(|_| FetchError::BadUrl)?;
                }
                (status, _) if status.is_success() => {
                    let media_type = header(&response, CONTENT_TYPE).and_then(|text| text.parse().ok());
                    return Ok(Download { url, media_type, bytes: body(response, most_bytes).await? });
                }
                (status, _) => return Err(FetchError::Status(status)),
            }
        }
        Err(FetchError::Redirects)
    }

    /// A client for `url` alone. With no `addresses`, it resolves the name itself, unchecked.
    pub(super) async fn client(&self, url: &Url, addresses: &[SocketAddr]) -> Result<Client, FetchError> {
        let mut builder = client::builder(url, &self.proxies).user_agent(AGENT);
        if let (Some(name), [_, ..]) = (url.domain(), addresses) {
            builder = builder.resolve_to_addrs(name, addresses);
        }
        client::build(builder).await.map_err(FetchError::Connection)
    }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

/// The limit holds before and after unpacking.
pub(crate) async fn body(mut response: Response, most_bytes: usize) -> Result<Vec<u8>, FetchError> {
    let bytes = client::body(&mut response, most_bytes).await?.ok_or(FetchError::TooLarge(most_bytes))?;
    match header(&response, CONTENT_ENCODING).map(str::to_ascii_lowercase).as_deref() {
        Some("gzip" | "x-gzip") => {
            spawn_blocking(move || unpack(&bytes, most_bytes)).await.map_err(|_| FetchError::Packed)?
        }
        Some("br" | "deflate" | "zstd") => Err(FetchError::Packed),
        _ => Ok(bytes),
    }
}

fn unpack(packed: &[u8], most_bytes: usize) -> Result<Vec<u8>, FetchError> {
    let mut bytes = Vec::new();
    let mut reader = flate2::read::GzDecoder::new(packed).take(most_bytes as u64 + 1);
    let size = reader.read_to_end(&mut bytes).map_err(|_| FetchError::Packed)?;
    if size > most_bytes { Err(FetchError::TooLarge(most_bytes)) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::Router;
    use axum::response::Redirect;
    use axum::routing::get;

    use super::*;

    async fn serve(at: (&str, u16), router: Router) -> SocketAddr {
        let listener = tokio::net::TcpListener::bind(at).await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());
        address
    }

    fn fetcher(refuses: Option<Rule>) -> Fetcher {
        Fetcher { refuses, blocklist: Blocklist::default(), proxies: Vec::new(), secrets: Secrets::default() }
    }

    /// Only Linux has a second loopback address without being asked.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn each_redirect_is_checked_before_it_is_followed() {
        let visits = Arc::new(AtomicUsize::new(0));
        let counter = visits.clone();
        let count = async move || counter.fetch_add(1, Ordering::SeqCst).to_string();
        let inner = serve(("127.0.0.2", 0), Router::new().fallback(count)).await;
        let redirect = async move || Redirect::temporary(&format!("http://{inner}/"));
        let outer = format!("http://{}/", serve(("127.0.0.1", 0), Router::new().fallback(redirect)).await);

        let guarded = fetcher(Some(|address| (address == IpAddr::from([127, 0, 0, 2])).then_some("private")));
        let refusal = guarded.get(&outer, 100).await.err().unwrap();
        assert!(matches!(refusal, FetchError::NotPublic { host, .. } if host == "127.0.0.2"));
        assert_eq!(visits.load(Ordering::SeqCst), 0);
        assert_eq!(fetcher(None).get(&outer, 100).await.unwrap().bytes, b"0");
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn the_connection_goes_to_the_checked_address_without_a_second_look_up() {
        let unchecked = serve(("127.0.0.1", 0), Router::new().route("/", get(async || "looked up"))).await;
        let checked =
            serve(("127.0.0.2", unchecked.port()), Router::new().route("/", get(async || "pinned"))).await;
        let url = Url::parse(&format!("http://localhost:{}/", checked.port())).unwrap();

        let client = fetcher(None).client(&url, &[checked]).await.unwrap();

        assert_eq!(client.get(url).send().await.unwrap().text().await.unwrap(), "pinned");
    }

    #[test]
    fn a_blocked_name_takes_in_those_below_it() {
        let yaml =
            "security: {website_blocklist: {enabled: true, domains: ['https://WWW.A.test/x', '*.b.test']}}";
        let blocklist = Blocklist::from_config(&Config::for_test(yaml, ""));
        for (blocked, hosts) in
            [(true, "a.test x.a.test A.TEST. x.b.test"), (false, "aa.test b.test a.test.c")]
        {
            for host in hosts.split(' ') {
                assert_eq!(
                    blocklist.holds(&Url::parse(&format!("http://{host}")).unwrap()),
                    blocked,
                    "{host}"
                );
            }
        }
    }

    #[test]
    fn urls_are_read_as_meant_and_never_carry_a_secret() {
        let fetcher = fetcher(None);
        fetcher.secrets.add("Key-12345678");
        assert_eq!(
            fetcher.parse(" a.test:8080/?u=http://b ").unwrap().as_str(),
            "https://a.test:8080/?u=http://b"
        );
        assert_eq!(fetcher.parse("<HTTP://a.test>").unwrap().as_str(), "http://a.test/");
        for url in [
            "a.test/?k=Key-12345678",
            "a.test/%4Bey%2d12345678",
            "Key-12345678.test",
            "a.test/Key-1\t2345678",
        ] {
            assert!(matches!(fetcher.parse(url), Err(FetchError::HoldsSecret)), "{url}");
        }
    }
}
