//! The browser's only way to the network: a SOCKS5 proxy that resolves each name, checks the addresses and
//! connects to those same addresses. It lies below redirects, frames, workers and WebSockets alike.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use petasos_adapter::client::is_loopback;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tower_service::Service;
use url::Url;

use super::link::Link;
use super::settings::Settings;
use crate::tools::web::FetchError;

/// Stands for the services that no flag stops Chromium from calling. It is never looked up.
pub(super) const NOWHERE: &str = "nowhere.invalid";
const MOST_CONNECTIONS: usize = 256;
const GREETING: Duration = Duration::from_secs(5);
const CONNECT: Duration = Duration::from_secs(10);
const GRANTED: [u8; 10] = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];
const DENIED: [u8; 10] = [5, 2, 0, 1, 0, 0, 0, 0, 0, 0];

pub(super) async fn listen() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await
}

/// Dropping this ends every connection.
pub(super) async fn serve(listener: TcpListener, settings: Arc<Settings>, link: Arc<Link>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(connections.spawn(carry(stream, settings.clone(), link.clone()))),
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
        }
    }
}

async fn carry(mut browser: TcpStream, settings: Arc<Settings>, link: Arc<Link>) -> io::Result<()> {
    let (caller, ours) = (browser.peer_addr()?, browser.local_addr()?);
    if !spawn_blocking(move || is_own_user(caller, ours)).await? {
        return Ok(());
    }
    let (host, port) = timeout(GREETING, request(&mut browser)).await??;
    if host == NOWHERE {
        return browser.write_all(&DENIED).await;
    }
    tracing::debug!("the browser asks for {host:?}, port {port}");
    match connect(&host, port, &settings).await {
        Ok(mut server) => {
            browser.set_nodelay(true).and(server.set_nodelay(true))?;
            browser.write_all(&GRANTED).await?;
            tokio::io::copy_bidirectional(&mut browser, &mut server).await.map(drop)
        }
        Err(error) => {
            link.change(|seen| seen.note(&format!("Nothing was loaded from {host}:{port}: {error}")));
            browser.write_all(&DENIED).await
        }
    }
}

/// RFC 1928's `CONNECT`, without authentication, which Chromium lacks. It sends every host as a name.
async fn request(browser: &mut TcpStream) -> io::Result<(String, u16)> {
    async fn counted(browser: &mut TcpStream, lead: &[u8]) -> io::Result<Vec<u8>> {
        for expected in lead {
            if browser.read_u8().await? != *expected {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        let mut bytes = vec![0; browser.read_u8().await?.into()];
        browser.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
    counted(browser, &[5]).await?;
    browser.write_all(&[5, 0]).await?;
    let host = counted(browser, &[5, 1, 0, 3]).await?;
    Ok((String::from_utf8_lossy(&host).into_owned(), browser.read_u16().await?))
}

async fn connect(host: &str, port: u16, settings: &Settings) -> Result<TcpStream, FetchError> {
    let scheme = if port == 80 { "http" } else { "https" };
    let written = match host.parse::<IpAddr>() {
        Ok(address) => format!("{scheme}://{}", SocketAddr::from((address, port))),
        Err(_) => format!("{scheme}://{host}:{port}"),
    };
    let url = Url::parse(&written).map_err(|_| FetchError::BadUrl)?;
    let addresses = settings.fetcher.check(&url).await?;
    // Written anew, so that a further proxy is asked for just what was checked.
    let target = format!("{scheme}://{}:{}", url.host_str().unwrap_or_default(), port);
    let target: Uri = target.parse().map_err(|_| FetchError::BadUrl)?;
    let Some(upstream) = settings.upstream().intercept(&target).filter(|_| !is_loopback(&url)) else {
        return first_to_answer(addresses).await.map_err(|error| FetchError::Connection(error.to_string()));
    };
    if upstream.uri().scheme_str() != Some("http") {
        return Err(FetchError::Connection("the browser can use only an http:// proxy".to_owned()));
    }
    let mut tunnel = Tunnel::new(upstream.uri().clone(), HttpConnector::new());
    if let Some(login) = upstream.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    match timeout(CONNECT, tunnel.call(target)).await {
        Ok(Ok(stream)) => Ok(stream.into_inner()),
        Ok(Err(error)) => Err(FetchError::Connection(format!("at the proxy: {error}"))),
        Err(_) => Err(FetchError::Connection("the proxy does not answer".to_owned())),
    }
}

/// Each address gets a head start on the next, so that a dead IPv6 route costs little.
async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut attempts, mut failure) = (JoinSet::new(), io::Error::from(io::ErrorKind::NotFound));
    for (address, place) in addresses.into_iter().zip(0..16) {
        attempts.spawn(async move {
            if place > 0 {
                sleep(Duration::from_millis(250) * place).await;
            }
            timeout(CONNECT, TcpStream::connect(address)).await?
        });
    }
    while let Some(attempt) = attempts.join_next().await {
        match attempt? {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Keeps other users from borrowing our place in a firewall, or our login at a further proxy. Only Linux
/// tells whose a socket is.
fn is_own_user(caller: SocketAddr, ours: SocketAddr) -> bool {
    let user = rustix::process::geteuid().as_raw();
    // The table is read in pieces, and can skip a row that moves meanwhile.
    (0..3).any(|_| match std::fs::read_to_string("/proc/self/net/tcp") {
        Ok(table) => user_of(&table, caller, ours) == Some(user),
        Err(_) => cfg!(not(target_os = "linux")),
    })
}

fn user_of(table: &str, from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let (SocketAddr::V4(from), SocketAddr::V4(to)) = (from, to) else { return None };
    let [from, to] =
        [from, to].map(|end| format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port()));
    // State 01 is an open connection. A closed one is listed as root's.
    let wanted = format!(" {from} {to} 01 ");
    table.lines().find(|row| row.contains(&wanted))?.split_whitespace().nth(7)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use futures_util::{sink, stream};

    use super::*;
    use crate::config::{Config, Secrets};

    #[tokio::test]
    async fn a_page_reaches_a_private_address_only_if_that_is_allowed() {
        for (allowed, host) in [(false, "127.0.0.1"), (false, "localhost"), (true, "127.0.0.1")] {
            let inner = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let config = Config::for_test(&format!("browser: {{allow_private_urls: {allowed}}}"), "");
            let link = Link::open(stream::pending(), sink::drain(), Secrets::default());
            let listener = listen().await.unwrap();
            let mut browser = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            tokio::spawn(serve(listener, Arc::new(Settings::from_config(&config)), link.clone()));

            let (lead, port) = ([5, 1, 0, 5, 1, 0, 3, host.len() as u8], inner.local_addr().unwrap().port());
            browser.write_all(&[&lead[..], host.as_bytes(), &port.to_be_bytes()[..]].concat()).await.unwrap();
            let mut answers = [0; 12];
            browser.read_exact(&mut answers).await.unwrap();

            assert_eq!(answers[2..], if allowed { GRANTED } else { DENIED });
            inner.set_nonblocking(!allowed).unwrap();
            assert_eq!(inner.accept().is_ok(), allowed);
            assert_eq!(link.seen.borrow().notes.concat().contains("loopback"), !allowed);
        }
    }

    #[cfg(target_endian = "little")]
    #[test]
    fn a_connection_belongs_to_the_user_of_its_calling_end() {
        let table = "0: 0100007F:1000 0100007F:2000 01 0:0 00:0 0   998 0 1\n\
                     1: 0100007F:2000 0100007F:1000 01 0:0 00:0 0  1001 0 2\n\
                     2: 0100007F:3000 0100007F:1000 06 0:0 03:0 0     0 0 0\n";
        let at = |port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        assert_eq!(user_of(table, at(0x2000), at(0x1000)), Some(1001));
        assert_eq!(user_of(table, at(0x3000), at(0x1000)), None);
    }
}
