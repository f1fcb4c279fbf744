//! The address rules for an attached browser, which does not use our proxy. It holds each HTTP request of
//! our tabs until we answer, and then resolves the name again by itself.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use url::{Position, Url};

use super::link::Link;
use super::word;
use crate::tools::web::Fetcher;

const MOST_WAITING: usize = 4096;
const MOST_AT_ONCE: usize = 16;

pub(super) struct Requests(mpsc::Sender<Held>);

struct Held {
    session: String,
    id: String,
    origin: Url,
}

impl Requests {
    /// Call it before a tab is opened. The checks end with the link.
    pub(super) fn check_all(link: Arc<Link>, fetcher: Arc<Fetcher>) {
        let (sender, mut queue) = mpsc::channel(MOST_WAITING);
        link.change(|seen| seen.requests = Some(Self(sender)));
        tokio::spawn(async move {
            let mut checks = JoinSet::new();
            loop {
                tokio::select! {
                    () = link.closed.cancelled() => return,
                    Some(_) = checks.join_next() => {}
                    Some(held) = queue.recv(), if checks.len() < MOST_AT_ONCE => {
                        checks.spawn(answer(held, link.clone(), fetcher.clone()));
                    }
                }
            }
        });
    }

    /// One that cannot be checked fails.
    pub(super) fn take_in(&self, link: &Link, session: &str, event: &Value) {
        let (id, url) = (word(&event["requestId"]), Url::parse(word(&event["request"]["url"])));
        let origin = url.and_then(|url| Url::parse(&url.origin().ascii_serialization()));
        let held = origin.map(|origin| Held { session: session.to_owned(), id: id.to_owned(), origin });
        if !held.is_ok_and(|held| self.0.try_send(held).is_ok()) {
            link.tell(session, "Fetch.failRequest", refusal(id));
        }
    }
}

async fn answer(Held { session, id, origin }: Held, link: Arc<Link>, fetcher: Arc<Fetcher>) {
    let (method, params) = match fetcher.check(&origin).await {
        Ok(_) => ("Fetch.continueRequest", json!({"requestId": id})),
        Err(error) => {
            let host = &origin[Position::BeforeHost..Position::AfterPort];
            link.change(|seen| seen.note(&format!("Nothing was loaded from {host}: {error}")));
            ("Fetch.failRequest", refusal(&id))
        }
    };
    // The page may have given up on it.
    link.call(&session, method, params).await.ok();
}

fn refusal(id: &str) -> Value {
    json!({"requestId": id, "errorReason": "BlockedByClient"})
}
