//! An HTTP/1 listener whose answers may stream. TLS is left to a proxy in front.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use axum::extract::Request;
use futures_util::{StreamExt, stream};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::Site;
use crate::serve::port::Behind;

const MAX_HEAD: usize = 32 << 10;
/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 256;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// An answer may last as long as a turn, with its waits for approval.
const LONGEST_CONNECTION: Duration = Duration::from_secs(6 * 3600);

#[async_trait::async_trait]
impl Behind for dyn Site {
    async fn listen(listener: TcpListener, current: watch::Receiver<Arc<Self>>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(converse(stream, current.clone()))),
                    Err(error) => {
                        tracing::warn!("could not take a connection: {error}");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }
}

/// One request for each connection, so that none is held idle.
async fn converse(stream: TcpStream, current: watch::Receiver<Arc<dyn Site>>) {
    stream.set_nodelay(true).ok();
    // Ends a connection whose client has read nothing for a minute.
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(&stream, 60_000).ok();
    let service = service_fn(move |request: Request<Incoming>| {
        let site = current.borrow().clone();
        async move { Ok::<_, Infallible>(site.answer(request.map(in_time)).await) }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_HEAD)
        .max_header_size(MAX_HEAD)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    timeout(LONGEST_CONNECTION, connection).await.ok();
}

fn in_time(body: Incoming) -> Body {
    let deadline = Instant::now() + BODY_TIMEOUT;
    let pieces = stream::try_unfold(Body::new(body).into_data_stream(), move |mut rest| async move {
        let piece = timeout_at(deadline, rest.next()).await?.transpose()?;
        Ok::<_, BoxError>(piece.map(|piece| (piece, rest)))
    });
    Body::from_stream(pieces.fuse())
}
