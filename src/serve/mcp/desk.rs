//! What the tools do. Each blocks, and masks a text before it cuts it.

use std::error::Error;
use std::io::Write;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::{Envelope, Scope, SessionKey, text};
use crate::gateway::Courier;
use crate::store::{Author, Hit, Search, Session, SessionFilter, Store, Terms, Within};

pub(super) const MOST_ROWS: u32 = 200;
const USUAL_ROWS: u32 = 50;
const MOST_CHANNELS: usize = 1000;
const LONGEST_CONTENT: usize = 2000;
const SNIPPET: usize = 300;

pub(super) type Outcome = Result<Value, Box<dyn Error + Send + Sync>>;

pub(crate) struct Desk {
    pub(crate) store: Store,
    pub(crate) courier: Courier,
    /// Else only the owners' conversations are shown.
    pub(crate) everyone: bool,
}

#[derive(Deserialize)]
pub(super) struct Listing {
    platform: Option<String>,
    search: Option<String>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct Reading {
    #[serde(alias = "session_id")]
    session_key: String,
    limit: Option<u32>,
    before: Option<i64>,
    around: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct Query {
    query: String,
    limit: Option<u32>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Sending {
    target: String,
    message: String,
}

impl Desk {
    pub(super) fn conversations(&self, Listing { platform, search, limit }: Listing) -> Outcome {
        let (platform, search) = (given(platform), given(search));
        let (source, name, limit) = (platform.as_deref(), search.as_deref(), Some(rows(limit)));
        let filter = SessionFilter { source, name, limit, ..SessionFilter::default() };
        let sessions = self.store.sessions(self.within(&Scope::owner()), filter)?;
        Ok(counted("conversations", sessions.iter().map(|session| self.summary(session))))
    }

    pub(super) fn conversation(&self, reading: Reading) -> Outcome {
        let session = self.find(&reading.session_key)?;
        let (mut summary, health) = (self.summary(&session), self.store.session_health(&session)?);
        summary["message_count"] = health.messages.into();
        summary["working"] = health.working_since.is_some().into();
        summary["waiting_for_answer"] = health.asking.into();
        Ok(summary)
    }

    pub(super) fn messages(&self, Reading { session_key, limit, before, around }: Reading) -> Outcome {
        let (session, limit) = (self.find(&session_key)?, rows(limit));
        let before = before.unwrap_or(i64::MAX);
        let (middle, each_side) = around.map_or((before, limit), |around| (around, (limit - 1) / 2));
        let mut said = self.store.messages_around(&session, middle, each_side)?;
        said.retain(|message| message.id < before && message.role != "tool");
        let latest = said.iter().skip(said.len().saturating_sub(limit as usize));
        let shown = latest.map(|Hit { id, role, timestamp, content, .. }| {
            json!({"id": id, "role": role, "timestamp": timestamp, "content": self.shown(content, LONGEST_CONTENT)})
        });
        let mut page = counted("messages", shown);
        (page["session_key"], page["session_id"]) = (json!(session.key), json!(session.id));
        Ok(page)
    }

    pub(super) fn search(&self, Query { query, limit, offset }: Query) -> Outcome {
        let terms = Terms::new(&query)?;
        while self.store.index_more()? {}
        let search = Search {
            authors: &[Author::User, Author::Assistant],
            limit: rows(limit) as usize,
            offset: offset.unwrap_or(0),
            ..Search::default()
        };
        let hits = self.store.search(self.within(&Scope::owner()), &terms, search)?;
        let shown = hits.iter().map(|hit| {
            json!({"id": hit.id, "session_id": hit.session_id, "platform": hit.source, "role": hit.role,
                   "display_name": self.name(hit.title.as_deref()), "timestamp": hit.timestamp,
                   "snippet": terms.excerpt(&self.courier.secrets.mask(&hit.content), SNIPPET)})
        });
        Ok(counted("messages", shown))
    }

    pub(super) fn channels(&self, listing: Listing) -> Outcome {
        let (mut chats, only) =
            (self.courier.directory.list(&Envelope::terminal())?, given(listing.platform));
        chats.retain(|chat| only.as_deref().is_none_or(|only| chat.address.platform.as_str() == only));
        let shown = chats.iter().take(MOST_CHANNELS).map(|chat| {
            json!({"target": chat.address.to_string(), "platform": chat.address.platform,
                   "name": self.name(chat.name.as_deref()), "home": chat.is_home})
        });
        let mut page = counted("channels", shown);
        page["left_out"] = chats.len().saturating_sub(MOST_CHANNELS).into();
        Ok(page)
    }

    /// Runs `petasos send`, since delivering without a gateway takes a process that has no other work.
    /// The text goes on its stdin, where no `MEDIA:` tag can pick a file.
    pub(super) fn send(&self, Sending { target, message }: Sending) -> Outcome {
        let failed = |error: std::io::Error| format!("cannot run `petasos send`: {error}");
        let mut sender = Command::new(crate::sandbox::own_program().map_err(failed)?)
            .args(["--profile", self.courier.home.name(), "send", "--json", &format!("--to={target}"), "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(failed)?;
        // It stops reading when it refuses the target or the length, and its report says so.
        sender.stdin.take().and_then(|mut stdin| stdin.write_all(message.as_bytes()).ok());
        let report = sender.wait_with_output().map_err(failed)?.stdout;
        serde_json::from_str(&self.courier.secrets.mask(&String::from_utf8_lossy(&report)))
            .map_err(|_| "the outcome is unknown: see `petasos outbox list` before you send it again".into())
    }

    fn within<'a>(&self, owner: &'a Scope) -> Within<'a> {
        if self.everyone { Within::AllScopes } else { Within::Scope(owner) }
    }

    /// A key stands for its latest conversation.
    fn find(&self, written: &str) -> Result<Session, Box<dyn Error + Send + Sync>> {
        let (written, owner) = (written.trim(), Scope::owner());
        let first = |filter: SessionFilter| {
            let found = self.store.sessions(self.within(&owner), SessionFilter { limit: Some(1), ..filter });
            found.map(|mut found| found.pop())
        };
        let by_key =
            first(SessionFilter { key: Some(&SessionKey::new(written)), ..SessionFilter::default() })?;
        let found = match by_key {
            None => first(SessionFilter { name: Some(written), ..SessionFilter::default() })?
                .filter(|session| session.id.as_str() == written),
            found => found,
        };
        Ok(found.ok_or(
            "there is no such conversation: take a session_key or session_id from conversations_list",
        )?)
    }

    fn summary(&self, session: &Session) -> Value {
        json!({"session_key": session.key, "session_id": session.id, "platform": session.source,
               "display_name": self.name(session.title.as_deref()),
               "created_at": session.started_at, "updated_at": session.active_at})
    }

    fn name(&self, name: Option<&str>) -> String {
        self.shown(name.unwrap_or_default(), SNIPPET)
    }

    fn shown(&self, text: &str, longest: usize) -> String {
        text::shorten(&self.courier.secrets.mask(text), longest).into_owned()
    }
}

/// Models fill in what they do not need with empty text.
fn given(filter: Option<String>) -> Option<String> {
    filter.map(|filter| filter.trim().to_ascii_lowercase()).filter(|filter| !filter.is_empty())
}

fn rows(limit: Option<u32>) -> u32 {
    limit.unwrap_or(USUAL_ROWS).clamp(1, MOST_ROWS)
}

fn counted(name: &str, rows: impl Iterator<Item = Value>) -> Value {
    let rows: Vec<Value> = rows.collect();
    json!({"count": rows.len(), name: rows})
}
