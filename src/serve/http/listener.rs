//! A port whose answers may stream.

use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use axum::extract::Request;
use futures_util::{StreamExt, stream};
use petasos_adapter::listener::{self, Incoming};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Site;
use crate::serve::port::Behind;

const MAX_CONNECTIONS: usize = 256;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// An answer may last as long as a turn, with its waits for approval.
const LONGEST_CONNECTION: Duration = Duration::from_secs(6 * 3600);

#[async_trait::async_trait]
impl Behind for dyn Site {
    async fn listen(listener: TcpListener, current: watch::Receiver<Arc<Self>>) {
        // Ends a connection whose client has read nothing for a minute. Each inherits it from the listener.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&listener, 60_000).ok();
        let answer = move |request: Request<Incoming>| {
            let site = current.borrow().clone();
            async move { Ok(site.answer(request.map(in_time)).await) }
        };
        listener::serve(&listener, || MAX_CONNECTIONS, LONGEST_CONNECTION, answer).await;
    }
}

fn in_time(body: Incoming) -> Body {
    let deadline = Instant::now() + BODY_TIMEOUT;
    let pieces = stream::try_unfold(Body::new(body).into_data_stream(), move |mut rest| async move {
        let piece = timeout_at(deadline, rest.next()).await?.transpose()?;
        Ok::<_, BoxError>(piece.map(|piece| (piece, rest)))
    });
    Body::from_stream(pieces.fuse())
}
