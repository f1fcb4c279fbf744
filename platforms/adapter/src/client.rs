//! The rules of every HTTP client in petasos, the core's included: proxies, redirects, certificates and
//! bounded bodies.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Response, redirect};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// For the server at `url`. It follows no redirect, which would carry a token or a conversation to an
/// address that nobody configured. A server on this machine is reached without `proxies`.
pub fn builder(url: &Url, proxies: &[Proxy]) -> ClientBuilder {
    let local = is_loopback(url);
    let builder = Client::builder()
        .user_agent(concat!("petasos/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
        // Certificates cost memory, and time at the start.
        .tls_built_in_root_certs(!local || url.scheme() == "https")
        .no_proxy();
    proxies.iter().filter(|_| !local).cloned().fold(builder, ClientBuilder::proxy)
}

/// On the blocking pool, since building reads the system's certificates from disk.
pub async fn build(builder: ClientBuilder) -> Result<Client, String> {
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    built.map_err(|error| error.to_string())?.map_err(cause)
}

/// What the usual variables say. `unusable` is told the name of one that is ignored.
pub fn proxies(variable: impl Fn(&str) -> Option<String>, unusable: impl Fn(&str)) -> Vec<Proxy> {
    let read = |name: &str| variable(name).or(variable(&name.to_lowercase()));
    let exceptions = read("NO_PROXY").and_then(|list| NoProxy::from_string(&list));
    let proxy = |name: &str, make: fn(String) -> reqwest::Result<Proxy>| {
        Some(make(read(name)?).inspect_err(|_| unusable(name)).ok()?.no_proxy(exceptions.clone()))
    };
    [proxy("HTTPS_PROXY", Proxy::https), proxy("HTTP_PROXY", Proxy::http), proxy("ALL_PROXY", Proxy::all)]
        .into_iter()
        .flatten()
        .collect()
}

/// `None` if it is over `limit` bytes.
pub async fn body(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length() > Some(limit as u64) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// The innermost error, which is the one that says something, and never holds the URL.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source()).last();
    innermost.unwrap_or(&error).to_string()
}

/// Whether a connection to it stays on this machine, as one to `0.0.0.0` does too.
pub fn is_loopback(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Domain(name)) => return name == "localhost",
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        None => return false,
    };
    address.is_loopback() || address.is_unspecified()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machine_is_known_however_it_is_written() {
        let is_here = |host: &str| is_loopback(&format!("http://{host}").parse().unwrap());
        for host in ["LocalHost", "127.0.0.2", "0.0.0.0", "[::1]", "[::]", "[::ffff:127.0.0.1]"] {
            assert!(is_here(host), "{host}");
        }
        for host in ["localhost.test", "192.0.2.1", "[2001:db8::1]"] {
            assert!(!is_here(host), "{host}");
        }
    }
}
