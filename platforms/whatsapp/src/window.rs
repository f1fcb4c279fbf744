//! The 24 hours after a person's last message, outside which WhatsApp takes only templates.
//!
//! Meta may accept a message and report its failure afterwards. Where that is likely, a send waits
//! for the first status, so that the outbox keeps what did not arrive.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use chrono::Utc;
use petasos_adapter::http::string;
use petasos_adapter::{Cache, Inbound, Intake, SendError};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::graph::{Failure, Graph, WINDOW_CLOSED};
use crate::{NAME, outbound};

const DAY: i64 = 24 * 3600;
/// Takes in a difference between the clocks.
const MARGIN: i64 = 600;
/// For so many seconds a refusal is repeated without asking Meta.
const STAYS_CLOSED: i64 = 60;
const STATUS_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Template {
    pub(crate) name: String,
    pub(crate) language: String,
}

/// Times are seconds since the Unix epoch, and 0 if unknown.
#[derive(Clone, Default)]
struct Window {
    opened_by: Option<String>,
    opened_at: i64,
    refused_at: i64,
    invited_at: i64,
}

pub(crate) struct Windows {
    graph: Arc<Graph>,
    template: Option<Template>,
    chats: Cache<Window>,
    /// A message's id, and the code of its failure.
    statuses: broadcast::Sender<(String, Option<u64>)>,
    /// Only a process that listens hears statuses.
    listening: AtomicBool,
    /// A send and its status can find a window closed at the same moment.
    closing: Mutex<()>,
}

impl Windows {
    pub(crate) fn new(graph: Arc<Graph>, template: Option<Template>) -> Self {
        let statuses = broadcast::Sender::new(256);
        Self {
            graph,
            template,
            chats: Cache::default(),
            statuses,
            listening: AtomicBool::new(false),
            closing: Mutex::new(()),
        }
    }

    fn of(&self, chat: &str) -> Window {
        self.chats.get(chat).unwrap_or_default()
    }

    pub(crate) fn expect_statuses(&self) {
        self.listening.store(true, Relaxed);
    }

    pub(crate) fn open(&self, event: &Inbound) {
        let (chat, opened_by) = (event.address.chat.as_str(), Some(event.key.to_string()));
        if event.sent_at >= self.of(chat).opened_at {
            self.chats.put(chat, Window { opened_by, opened_at: event.sent_at, ..Window::default() });
        }
    }

    pub(crate) fn latest_message(&self, chat: &str) -> Option<String> {
        self.of(chat).opened_by
    }

    pub(crate) fn refuse_if_closed(&self, chat: &str) -> Result<(), SendError> {
        let closed = Utc::now().timestamp() - self.of(chat).refused_at < STAYS_CLOSED;
        if closed { Err(Failure::Coded(WINDOW_CLOSED).into()) } else { Ok(()) }
    }

    /// A file's format is judged late too.
    pub(crate) async fn send(&self, chat: &str, message: Value, is_file: bool) -> Result<String, SendError> {
        let in_doubt =
            is_file || Utc::now().timestamp().saturating_sub(self.of(chat).opened_at) > DAY - MARGIN;
        // The status can overtake the answer.
        let statuses = (in_doubt && self.listening.load(Relaxed)).then(|| self.statuses.subscribe());
        let mut outcome = self.graph.send(chat, message).await;
        if let (Ok(id), Some(statuses)) = (&outcome, statuses)
            && let Ok(Some(code)) = tokio::time::timeout(STATUS_WAIT, failure_of(id, statuses)).await
        {
            outcome = Err(Failure::Coded(code));
        }
        if matches!(outcome, Err(Failure::Coded(WINDOW_CLOSED))) {
            self.close(chat).await;
        }
        Ok(outcome?)
    }

    pub(crate) async fn hear_status(&self, status: &Value, intake: &dyn Intake) {
        let code = status["errors"][0]["code"].as_u64().unwrap_or(131_000);
        let failure = (status["status"] == "failed").then_some(code);
        if failure.is_some() {
            intake.lost(&SendError::from(Failure::Coded(code)).to_string());
        }
        self.statuses.send((string(status, "/id").to_owned(), failure)).ok();
        let chat = status["recipient_id"].as_str().or(status["recipient_user_id"].as_str());
        // Meta repeats old statuses after downtime, and the person may have written since.
        let is_current = |chat: &&str| {
            string(status, "/timestamp").parse().is_ok_and(|at: i64| at > self.of(chat).opened_at)
        };
        if let Some(chat) = chat.filter(is_current).filter(|_| failure == Some(WINDOW_CLOSED)) {
            self.close(chat).await;
        }
    }

    /// Meta charges for a template, so a person gets at most one a day until they answer.
    async fn close(&self, chat: &str) {
        let _alone = self.closing.lock().await;
        let (now, window) = (Utc::now().timestamp(), self.of(chat));
        let template = self.template.as_ref().filter(|_| now - window.invited_at > DAY);
        let invited_at = if template.is_some() { now } else { window.invited_at };
        self.chats.put(chat, Window { refused_at: now, invited_at, ..window });
        let Some(Template { name, language }) = template else { return };
        let template = outbound::message("template", json!({"name": name, "language": {"code": language}}));
        if let Err(failure) = self.graph.send(chat, template).await {
            tracing::error!("{NAME}: could not send reopen_template: {}", SendError::from(failure));
        }
    }
}

async fn failure_of(message: &str, mut statuses: broadcast::Receiver<(String, Option<u64>)>) -> Option<u64> {
    loop {
        match statuses.recv().await {
            Ok((id, failure)) if id == message => return failure,
            Ok(_) | Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return None,
        }
    }
}
