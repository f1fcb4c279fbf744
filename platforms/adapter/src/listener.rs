//! The accept loop behind every HTTP port of petasos. TLS is left to a proxy in front.

use std::convert::Infallible;
use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use hyper::body::Body;
pub use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const MAX_HEAD: usize = 32 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

/// The address to listen on, as an operator wrote it: by default this machine alone. The error says what to write.
pub fn host(written: Option<&str>) -> Result<IpAddr, &'static str> {
    match written.map(str::trim) {
        None | Some("" | "localhost") => Ok(LOCALHOST),
        Some(host) => host
            .trim_matches(['[', ']'])
            .parse()
            .map_err(|_| "must be an IP address, such as 127.0.0.1 or 0.0.0.0"),
    }
}

/// Takes one request on each connection, so that none is held idle. Dropping the future closes them all.
///
/// Connections past `most_connections`, which a reload can change, wait in the kernel's queue.
pub async fn serve<Answering, B>(
    listener: &TcpListener,
    most_connections: impl Fn() -> usize,
    lifetime: Duration,
    answer: impl Fn(Request<Incoming>) -> Answering + Clone + Send + 'static,
) -> Infallible
where
    Answering: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if connections.len() < most_connections() => accepted,
        };
        match accepted {
            Ok((stream, _)) => {
                stream.set_nodelay(true).ok();
                let connection = http1::Builder::new()
                    .keep_alive(false)
                    .max_buf_size(MAX_HEAD)
                    .max_header_size(MAX_HEAD)
                    .timer(TokioTimer::new())
                    .header_read_timeout(HEAD_TIMEOUT)
                    .serve_connection(TokioIo::new(stream), service_fn(answer.clone()));
                connections.spawn(timeout(lifetime, connection));
            }
            Err(error) => {
                tracing::warn!("could not take a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
