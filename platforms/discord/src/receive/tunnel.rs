//! Carries the gateway socket through our own HTTP client.
//!
//! serenity dials by itself, with no proxy, no time-out, only its bundled roots and no pause between
//! resumes. So it is given a loopback address with a secret path, and its bytes are passed on.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use petasos_adapter::{LinkError, SendError};
use reqwest::{StatusCode, Upgraded};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use crate::api::{Api, Failure};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 4096;
/// How long serenity has to come back and resume.
const RETURN_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that ends sooner counts as a failure.
const BRIEF: Duration = Duration::from_secs(30);
const MAX_FAILURES: u32 = 4;
const PAUSE_PER_FAILURE: Duration = Duration::from_millis(500);

pub(super) struct Tunnel {
    listener: TcpListener,
    port: u16,
    secret: String,
    gateway: Url,
    opened: AtomicBool,
}

/// serenity's side, waiting for the answer to its handshake.
struct Caller {
    stream: TcpStream,
    key: String,
}

impl Tunnel {
    pub async fn new(mut gateway: Url) -> Result<Self, LinkError> {
        let scheme = if gateway.scheme() == "ws" { "http" } else { "https" };
        gateway.set_scheme(scheme).map_err(|()| broken("its address is not a WebSocket's"))?;
        gateway.set_query(Some(&format!("v={}&encoding=json", serenity::constants::GATEWAY_VERSION)));
        let no_port = |error| broken(format!("could not listen on 127.0.0.1: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(no_port)?;
        let port = listener.local_addr().map_err(no_port)?.port();
        let secret = format!("{:032x}", rand::random::<u128>());
        Ok(Self { listener, port, secret, gateway, opened: AtomicBool::new(false) })
    }

    pub fn address(&self) -> String {
        format!("ws://127.0.0.1:{}/{}", self.port, self.secret)
    }

    pub fn has_opened(&self) -> bool {
        self.opened.load(Ordering::Relaxed)
    }

    /// Carries one connection after another, until they keep failing.
    pub async fn carry(&self, api: &Api) -> Result<Infallible, LinkError> {
        let (mut caller, mut failures) = (self.caller().await?, 0);
        loop {
            let started = Instant::now();
            let opened = timeout(HANDSHAKE_TIMEOUT, self.open(api, &mut caller)).await;
            let remote = opened.map_err(|_| broken("it did not answer"))??;
            self.opened.store(true, Ordering::Relaxed);
            // To resume, serenity may call again before it hangs up.
            let mut next = pin!(self.caller());
            caller = tokio::select! {
                next = &mut next => next,
                () = copy(caller.stream, remote) => {
                    timeout(RETURN_TIMEOUT, next).await.map_err(|_| broken("it closed the connection"))?
                }
            }?;
            failures = if started.elapsed() < BRIEF { failures + 1 } else { 0 };
            if failures == MAX_FAILURES {
                return Err(broken("it keeps closing the connection"));
            }
            sleep(PAUSE_PER_FAILURE * failures.saturating_sub(1)).await;
        }
    }

    async fn caller(&self) -> Result<Caller, LinkError> {
        loop {
            let (mut stream, _) = self.listener.accept().await.map_err(broken)?;
            if let Ok(Some(key)) = timeout(REQUEST_TIMEOUT, self.key(&mut stream)).await {
                return Ok(Caller { stream, key });
            }
        }
    }

    /// The key of a handshake that knows the secret path.
    async fn key(&self, stream: &mut TcpStream) -> Option<String> {
        let mut lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines();
        lines.next_line().await.ok()??.strip_prefix("GET /")?.strip_prefix(&self.secret)?;
        let mut key = None;
        while let Some((name, value)) = lines.next_line().await.ok()??.split_once(':') {
            if name.eq_ignore_ascii_case("sec-websocket-key") {
                key = Some(value.trim().to_owned());
            }
        }
        key
    }

    async fn open(&self, api: &Api, caller: &mut Caller) -> Result<Upgraded, LinkError> {
        let failed = |error: reqwest::Error| Failure::from(SendError::from(error));
        let request = (api.http.client().await.map_err(Failure::from)?.get(self.gateway.clone()))
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", &caller.key);
        let response = request.send().await.map_err(failed)?;
        let (status, proof) = (response.status(), response.headers().get("sec-websocket-accept"));
        let proof =
            proof.and_then(|proof| proof.to_str().ok()).filter(|_| status == StatusCode::SWITCHING_PROTOCOLS);
        let proof = proof.ok_or_else(|| broken(format!("it answered {status}")))?;
        let answer = format!(
            "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Accept: {proof}\r\n\r\n"
        );
        caller.stream.set_nodelay(true).map_err(broken)?;
        caller.stream.write_all(answer.as_bytes()).await.map_err(broken)?;
        Ok(response.upgrade().await.map_err(failed)?)
    }
}

/// Ends when either side does.
async fn copy(mut local: TcpStream, remote: Upgraded) {
    let ((mut from_local, mut to_local), (mut from_remote, mut to_remote)) =
        (local.split(), io::split(remote));
    tokio::select! {
        biased;
        _ = io::copy(&mut from_remote, &mut to_local) => {}
        _ = io::copy(&mut from_local, &mut to_remote) => {}
    }
}

fn broken(why: impl std::fmt::Display) -> LinkError {
    LinkError::Interrupted(format!("no connection to Discord's gateway: {why}"))
}
