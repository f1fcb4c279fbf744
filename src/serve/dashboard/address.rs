//! Where the dashboard listens, and the names under which it answers.

use std::net::{IpAddr, SocketAddr};

use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use petasos_adapter::listener::{self, LOCALHOST};
use url::{Host, Url};

use super::Token;
use crate::config::Config;
use crate::serve::http::ApiError;

/// For a container, whose first run has no `config.yaml` yet.
const HOST_VARIABLE: &str = "PETASOS_DASHBOARD_HOST";

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) socket: SocketAddr,
    /// Where a proxy shows it.
    public: Option<Url>,
}

impl Address {
    pub(crate) fn from_config(config: &Config) -> Self {
        // So that every process masks it.
        Token::read(config.home(), &config.secrets());
        let (key, variable) = (config.get::<String>("dashboard.host"), config.var::<String>(HOST_VARIABLE));
        let setting = if key.is_some() { "dashboard.host" } else { HOST_VARIABLE };
        let host = listener::host(key.or(variable).as_deref())
            .inspect_err(|problem| config.reject(setting, *problem))
            .unwrap_or(LOCALHOST);
        let public = config.get::<Url>("dashboard.public_url");
        if public.as_ref().is_some_and(|url| !["http", "https"].contains(&url.scheme())) {
            config.reject("dashboard.public_url", "must start with https:// or http://");
        } else if public.as_ref().is_some_and(|url| url.path() != "/") {
            config.warn(
                "dashboard.public_url",
                "its path is ignored: give the dashboard a host name of its own",
            );
        }
        Self { socket: SocketAddr::new(host, config.get("dashboard.port").unwrap_or(8640)), public }
    }

    /// The link that logs in, and how to open it from elsewhere. A browser never sends the fragment, so
    /// no proxy logs it.
    pub(crate) fn link(&self, mut bound: SocketAddr, token: &Token) -> (String, Option<String>) {
        if bound.ip().is_unspecified() {
            bound.set_ip(LOCALHOST);
        }
        let (origin, tunnel) = match &self.public {
            Some(url) => (url.origin().ascii_serialization(), None),
            None => (format!("http://{bound}"), Some(bound).filter(|bound| bound.ip().is_loopback())),
        };
        let tunnel = tunnel.map(|to| {
            format!(
                "If this is a remote server, first run on your own computer: ssh -L {}:{to} USER@SERVER",
                to.port()
            )
        });
        (format!("{origin}/#token={}", token.expose()), tunnel)
    }

    /// Anyone can point a name of their own at this machine. Any port passes, since a tunnel may change it.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<Url, ApiError> {
        let is_own = |ip: IpAddr| ip.is_loopback() || !self.socket.ip().is_loopback();
        let is_known = |url: &Url| match url.host() {
            host if self.public.as_ref().is_some_and(|public| public.host() == host) => true,
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(ip)) => is_own(ip.into()),
            Some(Host::Ipv6(ip)) => is_own(ip.into()),
            None => false,
        };
        let named =
            headers.get(HOST).and_then(|host| Url::parse(&format!("http://{}", host.to_str().ok()?)).ok());
        named.filter(is_known).ok_or_else(|| {
            let problem =
                "The dashboard does not answer under this name. Behind a proxy, set dashboard.public_url.";
            ApiError::new(StatusCode::FORBIDDEN, "foreign_host", problem)
        })
    }

    /// `SameSite` is not enough, since to a browser another port of this machine is the same site.
    pub(super) fn check_caller(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let named = self.check_host(headers)?;
        let public = self.public.as_ref();
        // Under the proxy's name, only the proxy's scheme and port count.
        let is_proxied =
            public.is_some_and(|public| public.domain().is_some() && public.host() == named.host());
        let direct = (!is_proxied).then_some(&named);
        let mut own = public.into_iter().chain(direct).map(|url| url.origin().ascii_serialization());
        let is_own = headers.get(ORIGIN).is_none_or(|origin| own.any(|own| origin == own.as_str()))
            && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
        let problem =
            "Only the dashboard's own pages may ask this. Behind a proxy, set dashboard.public_url.";
        if is_own { Ok(()) } else { Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_origin", problem)) }
    }
}
