//! A DevTools connection: numbered calls, and the events in between.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::events::Seen;
use super::{BrowserError, word};
use crate::config::Secrets;
use crate::domain::text;

pub(super) const LARGEST_MESSAGE: usize = 64 << 20;
/// The session of the browser itself, as against a tab's or a frame's.
pub(super) const BROWSER: &str = "";

type Answer = Result<Box<RawValue>, String>;

pub(super) struct Link {
    outgoing: mpsc::Sender<String>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
    last_id: AtomicU64,
    pub(super) seen: watch::Sender<Seen>,
    /// Fires when the browser goes away or a tab crashes. Firing it drops the connection.
    pub(super) closed: CancellationToken,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: Option<u64>,
    result: Option<Box<RawValue>>,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    method: String,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    session_id: String,
}

impl Link {
    pub(super) fn open(
        incoming: impl Stream<Item = Vec<u8>> + Send + 'static,
        sink: impl Sink<String> + Send + 'static,
        secrets: Secrets,
    ) -> Arc<Self> {
        let (outgoing, mut queue) = mpsc::channel(1024);
        let link = Arc::new(Self {
            outgoing,
            waiting: Mutex::default(),
            last_id: AtomicU64::new(0),
            seen: watch::Sender::new(Seen::new(secrets)),
            closed: CancellationToken::new(),
        });
        let carried = link.clone();
        tokio::spawn(async move {
            let (mut incoming, mut sink) = (pin!(incoming), pin!(sink));
            let read = async {
                while let Some(message) = incoming.next().await {
                    carried.receive(message);
                }
            };
            let write = async {
                while let Some(message) = queue.recv().await {
                    if sink.send(message).await.is_err() {
                        break;
                    }
                }
            };
            tokio::select! {
                () = read => {}
                () = write => {}
                () = carried.closed.cancelled() => {}
            }
            carried.closed.cancel();
        });
        link
    }

    pub(super) async fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, BrowserError> {
        self.ask(session, method, params).await
    }

    /// A call that is dropped stays in `waiting`, but then its browser is closed too.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<T, BrowserError> {
        let (id, (sender, answer)) = (self.last_id.fetch_add(1, Ordering::Relaxed) + 1, oneshot::channel());
        self.waiting.lock().insert(id, sender);
        let exchange = async {
            self.outgoing.send(written(id, session, method, params)).await.ok()?;
            answer.await.ok()
        };
        let mut seen = self.seen.subscribe();
        // A tab that closes leaves its calls unanswered.
        let left =
            async { seen.wait_for(|seen| session != BROWSER && !seen.has_session(session)).await.is_ok() };
        let answer = tokio::select! {
            biased;
            answer = exchange => answer.ok_or(BrowserError::Gone)?,
            () = self.closed.cancelled() => return Err(BrowserError::Gone),
            _ = left => Err("the tab or frame has closed".to_owned()),
        };
        self.waiting.lock().remove(&id);
        let result = answer.map_err(BrowserError::Refused)?;
        serde_json::from_str(result.get()).map_err(|error| BrowserError::Refused(error.to_string()))
    }

    /// Waits for no answer.
    pub(super) fn tell(&self, session: &str, method: &str, params: Value) {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        self.outgoing.try_send(written(id, session, method, params)).ok();
    }

    pub(super) async fn until(&self, holds: impl FnMut(&Seen) -> bool) -> Result<(), BrowserError> {
        let mut seen = self.seen.subscribe();
        let held = self.closed.run_until_cancelled(async { seen.wait_for(holds).await.is_ok() }).await;
        held.map(drop).ok_or(BrowserError::Gone)
    }

    pub(super) fn change<R: Default>(&self, edit: impl FnOnce(&mut Seen) -> R) -> R {
        let mut result = R::default();
        self.seen.send_modify(|seen| result = edit(seen));
        result
    }

    fn receive(&self, mut bytes: Vec<u8>) {
        mend_surrogates(&mut bytes);
        let (id, answer) = match serde_json::from_slice::<Message>(&bytes) {
            Ok(Message { id: Some(id), result, error, .. }) => {
                (Some(id), result.ok_or_else(|| text::one_line(word(&error["message"]), 300)))
            }
            Ok(event) => {
                return self
                    .change(|seen| seen.take_in(self, &event.session_id, &event.method, &event.params));
            }
            Err(_) => (leading_id(&bytes), Err("too much at once to be read".to_owned())),
        };
        if let Some(caller) = id.and_then(|id| self.waiting.lock().remove(&id)) {
            caller.send(answer).ok();
        }
    }
}

fn written(id: u64, session: &str, method: &str, params: Value) -> String {
    let mut message = json!({"id": id, "method": method, "params": params});
    if session != BROWSER {
        message["sessionId"] = session.into();
    }
    message.to_string()
}

/// Of an answer that was cut short.
fn leading_id(bytes: &[u8]) -> Option<u64> {
    let digits = bytes.strip_prefix(br#"{"id":"#)?.split(|byte| *byte == b',').next()?;
    str::from_utf8(digits).ok()?.trim().parse().ok()
}

/// A page that cuts an emoji in two leaves half a surrogate pair, which `serde_json` refuses.
fn mend_surrogates(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(ahead) = json.get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        at += ahead;
        match (unit(json, at), unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 12,
            (Some(0xd800..=0xdfff), _) => json[at..at + 6].copy_from_slice(br"\ufffd"),
            _ => at += 2,
        }
    }
}
