//! `gateway.sock`, by which shell commands reach the running gateway.
//!
//! A client writes one word on a line, for `dismiss` with an argument, and reads one line of JSON: `{"Ok": …}` or `{"Err": "why"}`.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Gateway, Health, Latest, Report, SWEEP_EVERY};
use crate::config::Home;

const SOCKET: &str = "gateway.sock";
const MOST_CLIENTS: usize = 32;
const LONGEST_REQUEST: u64 = 512;
const LONGEST_ANSWER: u64 = 1 << 20;
/// Longer than the health check takes to fail.
const PATIENCE: Duration = Duration::from_secs(8);
const PATIENCE_WITH_RELOAD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Request {
    Wake,
    Health,
    Status,
    Reload,
    Restart,
    Stop,
    Dismiss,
    Dashboard,
}

/// What only the wiring can do or know.
pub(crate) enum Order {
    Reload(oneshot::Sender<Result<String, String>>),
    Restart(oneshot::Sender<Result<String, String>>),
    Faults(oneshot::Sender<Vec<String>>),
    Dismiss(String, oneshot::Sender<()>),
    Dashboard(oneshot::Sender<Result<SocketAddr, String>>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ControlError {
    #[error("no gateway runs in this home: start one with `petasos gateway run`")]
    NotRunning,
    #[error("the gateway does not answer: see `petasos logs`, or restart it")]
    NoAnswer,
    #[error("cannot reach the gateway through {SOCKET}: {0}. Run this as the home's owner")]
    Unreachable(io::Error),
    #[error("the gateway's answer is unreadable: it may be another version, so restart it")]
    Unreadable,
    #[error("{0}")]
    Refused(String),
}

/// Says that the store has work. Whether a gateway heard it; if not, the work waits in the store.
pub(crate) fn wake(home: &Home) -> bool {
    send(home, Request::Wake, "").is_ok()
}

pub(crate) fn health(home: &Home) -> Result<Health, ControlError> {
    ask(home, Request::Health, "")
}

pub(crate) fn status(home: &Home) -> Result<Report, ControlError> {
    ask(home, Request::Status, "")
}

/// Returns when the new settings apply, with lines that say what changed.
pub(crate) fn reload(home: &Home) -> Result<String, ControlError> {
    ask(home, Request::Reload, "")
}

/// Returns when the restart has begun. It is refused if the settings would not start.
pub(crate) fn restart(home: &Home) -> Result<String, ControlError> {
    ask(home, Request::Restart, "")
}

/// Returns when the stop has begun.
pub(crate) fn stop(home: &Home) -> Result<(), ControlError> {
    ask(home, Request::Stop, "")
}

/// Returns when the background commands of this account or scope have ended, and the recall provider has
/// had what was queued for it.
pub(crate) fn dismiss(home: &Home, whose: &str) -> Result<(), ControlError> {
    ask(home, Request::Dismiss, whose)
}

/// Where the dashboard listens. From then on the gateway masks the token that is in the home.
pub(crate) fn dashboard(home: &Home) -> Result<SocketAddr, ControlError> {
    ask(home, Request::Dashboard, "")
}

fn send(
    home: &Home,
    request: Request,
    argument: &str,
) -> Result<std::os::unix::net::UnixStream, ControlError> {
    let connected = at_socket(home, |path| std::os::unix::net::UnixStream::connect(path));
    let mut stream = connected.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => ControlError::NotRunning,
        _ => ControlError::Unreachable(error),
    })?;
    stream.write_all(format!("{request} {argument}\n").as_bytes()).map_err(|_| ControlError::NoAnswer)?;
    Ok(stream)
}

fn ask<T: DeserializeOwned>(home: &Home, request: Request, argument: &str) -> Result<T, ControlError> {
    let patience = match request {
        Request::Reload | Request::Restart | Request::Dismiss => PATIENCE_WITH_RELOAD,
        Request::Wake | Request::Health | Request::Status | Request::Stop | Request::Dashboard => PATIENCE,
    };
    let stream = send(home, request, argument)?;
    stream.set_read_timeout(Some(patience)).map_err(ControlError::Unreachable)?;
    let mut line = String::new();
    match io::BufReader::new(stream.take(LONGEST_ANSWER)).read_line(&mut line) {
        Ok(0) | Err(_) => Err(ControlError::NoAnswer),
        Ok(_) => serde_json::from_str::<Result<T, String>>(&line)
            .map_err(|_| ControlError::Unreadable)?
            .map_err(ControlError::Refused),
    }
}

/// A socket's path holds about 100 bytes. Linux can reach a deeper home through a descriptor.
fn at_socket<T>(home: &Home, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match open(&home.join(SOCKET)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput && cfg!(target_os = "linux") => {
            let folder = File::open(home.path())?;
            open(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
        }
        outcome => outcome,
    }
}

/// Only for the holder of the home's lock.
pub(super) fn bind(home: &Home) -> Option<UnixListener> {
    fs::remove_file(home.join(SOCKET)).ok();
    let listener = at_socket(home, |path| UnixListener::bind(path));
    fs::set_permissions(home.join(SOCKET), Permissions::from_mode(0o600)).ok();
    let warn = |error: &io::Error| {
        tracing::warn!(
            "cannot listen on {}: {error}. Until it works, shell commands take up to {SWEEP_EVERY:?}",
            home.join(SOCKET).display()
        );
    };
    listener.inspect_err(warn).ok()
}

pub(super) async fn listen(
    home: Home,
    mut bound: Option<UnixListener>,
    latest: Latest,
    orders: mpsc::Sender<Order>,
) {
    let mut clients = JoinSet::new();
    loop {
        let Some(listener) = &bound else {
            tokio::time::sleep(SWEEP_EVERY).await;
            bound = bind(&home);
            continue;
        };
        while clients.try_join_next().is_some() {}
        if clients.len() == MOST_CLIENTS {
            clients.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(clients.spawn(converse(stream, latest.clone(), orders.clone()))),
            Err(error) => {
                tracing::warn!("the control socket failed: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn converse(mut stream: UnixStream, latest: Latest, orders: mpsc::Sender<Order>) -> Option<()> {
    let (mut word, mut reader) = (String::new(), BufReader::new((&mut stream).take(LONGEST_REQUEST)));
    timeout(PATIENCE, reader.read_line(&mut word)).await.ok()?.ok()?;
    let gateway = latest.get()?;
    let _awaited_by_a_stop = gateway.tasks.token();
    let (word, argument) = word.trim().split_once(' ').unwrap_or((word.trim(), ""));
    let answer = match word.parse() {
        Ok(request) => answer(&gateway, request, argument, &orders).await,
        Err(_) => {
            Err("unknown request: write wake, health, status, reload, restart, stop, dismiss or dashboard"
                .to_owned())
        }
    };
    let line = format!("{}\n", gateway.secrets().mask(&json!(answer).to_string()));
    timeout(PATIENCE, stream.write_all(line.as_bytes())).await.ok()?.ok()
}

async fn answer(
    gateway: &Arc<Gateway>,
    request: Request,
    argument: &str,
    orders: &mpsc::Sender<Order>,
) -> Result<Value, String> {
    let is_steady = gateway.ready.is_cancelled() && !gateway.shutdown.is_cancelled();
    let unsteady = || "the gateway is starting or stopping: see `petasos status`".to_owned();
    Ok(match request {
        Request::Wake => {
            if is_steady {
                gateway.jobs.wake();
                timeout(PATIENCE, gateway.wake_all()).await.ok();
            }
            Value::Null
        }
        Request::Health => json!(gateway.health().await),
        Request::Status => {
            let mut report = gateway.report().await;
            match is_steady {
                true => {
                    let faults = timeout(Duration::from_secs(2), order(orders, Order::Faults)).await;
                    report.faults.extend(faults.ok().flatten().unwrap_or_default());
                }
                false => report.faults.push("The gateway is starting or stopping.".to_owned()),
            }
            json!(report)
        }
        Request::Reload | Request::Restart | Request::Dashboard if !is_steady => return Err(unsteady()),
        Request::Reload => json!(order(orders, Order::Reload).await.ok_or_else(unsteady)??),
        Request::Restart => json!(order(orders, Order::Restart).await.ok_or_else(unsteady)??),
        Request::Dashboard => json!(order(orders, Order::Dashboard).await.ok_or_else(unsteady)??),
        // None has begun yet, or all are being ended.
        Request::Dismiss if !is_steady => Value::Null,
        Request::Dismiss => {
            gateway.conversations.workshop.recall.settle().await;
            json!(order(orders, |done| Order::Dismiss(argument.to_owned(), done)).await.ok_or_else(unsteady)?)
        }
        Request::Stop => {
            gateway.shutdown.cancel();
            Value::Null
        }
    })
}

async fn order<T>(
    orders: &mpsc::Sender<Order>,
    order: impl FnOnce(oneshot::Sender<T>) -> Order,
) -> Option<T> {
    let (reply, answer) = oneshot::channel();
    orders.send(order(reply)).await.ok()?;
    answer.await.ok()
}
