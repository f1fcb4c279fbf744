//! `session_search`: earlier conversations of the speaker's scope, and of no other.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Bench;
use crate::domain::{Footprint, Role, Scope, Timestamp, Tool, ToolContext, ToolError, ToolSpec, text};
use crate::knowledge::memory::Memory;
use crate::store::{Author, Hit, Search, Session, SessionFilter, Sort, Terms, Within};

/// The hits that are looked through for different conversations.
const HITS: usize = 200;
/// In characters: what all the messages of a window share, the text around a match, and a message beside it.
const WINDOW_SIZE: usize = 16_000;
const EXCERPT: usize = 600;
const NEIGHBOUR: usize = 300;
/// How much of the index's backlog a search waits for.
const MOST_BATCHES: usize = 8;
const PARTIAL: &str = "The index is still being built, so later conversations may be missing. Say so, and search again in a few minutes.\n\n";

pub(super) struct SessionSearch {
    bench: Bench,
    /// Held by the task that indexes what a search did not wait for.
    indexing: Arc<Semaphore>,
}

#[derive(Deserialize)]
struct Arguments {
    query: Option<String>,
    limit: Option<i64>,
    sort: Option<Sort>,
    role_filter: Option<String>,
    session_id: Option<String>,
    around_message_id: Option<i64>,
    window: Option<i64>,
}

impl Tool for SessionSearch {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "session_search".to_owned(),
            description: "Recall earlier conversations. `query` searches them, `session_id` reads one, and no arguments lists the latest."
                .to_owned(),
            parameters: json!({"type": "object", "properties": {
                "query": {"type": "string", "description": "A few whole words, no operators"},
                "limit": {"type": "integer", "description": "Conversations, up to 10"},
                "sort": {"type": "string", "enum": ["newest", "oldest"]},
                "role_filter": {"type": "string", "description": "Default user,assistant; also tool"},
                "session_id": {"type": "string"},
                "around_message_id": {"type": "integer"},
                "window": {"type": "integer", "description": "Messages each side, up to 20"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "session_search"
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn footprint(&self, _arguments: &Value, _context: &ToolContext) -> Footprint {
        Footprint::Nothing
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        if !Memory::is_open_to(&context.envelope) {
            let reason = "earlier conversations are closed here: the task delivers to other people, or the speaker's role changed";
            return Err(ToolError::Denied(reason.to_owned()));
        }
        let arguments: Arguments = serde_json::from_value(arguments)?;
        match (given(&arguments.session_id), given(&arguments.query)) {
            (Some(id), _) => self.read(&self.session(&context.envelope.scope, id)?, &arguments, context),
            (None, Some(query)) => {
                let terms = Terms::new(query).map_err(ToolError::Failed)?;
                let caveat = if self.catch_up(context)? { "" } else { PARTIAL };
                Ok(caveat.to_owned() + &self.search(&terms, &arguments, context)?)
            }
            (None, None) => self.latest(arguments.limit.unwrap_or(10).clamp(1, 10) as usize, context),
        }
    }
}

impl SessionSearch {
    pub(super) fn new(bench: Bench) -> Self {
        Self { bench, indexing: Arc::new(Semaphore::new(1)) }
    }

    /// Whether the index is whole. If not, the rest is indexed behind the turn.
    fn catch_up(&self, context: &ToolContext) -> Result<bool, ToolError> {
        for _ in 0..MOST_BATCHES {
            if !self.bench.store.index_more()? {
                return Ok(true);
            }
            (context.pulse)();
            if context.cancel.is_cancelled() {
                return Err(ToolError::Interrupted);
            }
        }
        if let Ok(alone) = self.indexing.clone().try_acquire_owned() {
            let store = self.bench.store.clone();
            tokio::spawn(async move {
                store.index_all().await;
                drop(alone);
            });
        }
        Ok(false)
    }

    fn session(&self, scope: &Scope, id: &str) -> Result<Session, ToolError> {
        let filter = SessionFilter {
            name: Some(id),
            limit: Some(1),
            with_delegated: true,
            ..SessionFilter::default()
        };
        let found = self.bench.store.sessions(Within::Scope(scope), filter)?.pop();
        found.ok_or_else(|| {
            ToolError::Failed("there is no such conversation: find one with `query`".to_owned())
        })
    }

    fn search(
        &self,
        terms: &Terms,
        arguments: &Arguments,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let (store, scope) = (&self.bench.store, &context.envelope.scope);
        let roles = given(&arguments.role_filter).unwrap_or("user,assistant").split([',', ' ']);
        let authors: Vec<Author> = (roles.filter(|role| !role.is_empty()).take(10).map(str::parse))
            .collect::<Result<_, _>>()
            .map_err(|_| ToolError::Failed("`role_filter` takes user, assistant and tool".to_owned()))?;
        if !sees_tool_results(context) && authors.iter().any(|author| matches!(author, Author::Tool)) {
            return Err(ToolError::Denied("in a group, only an owner can search tool results".to_owned()));
        }
        let authors = if authors.is_empty() { vec![Author::User, Author::Assistant] } else { authors };
        let search = Search {
            authors: &authors,
            except: Some(&context.session),
            sort: arguments.sort.unwrap_or_default(),
            limit: HITS,
            ..Search::default()
        };
        let mut parts = Vec::new();
        let mut hits = store.search(Within::Scope(scope), terms, search)?;
        if hits.is_empty() {
            hits = store.search(Within::Scope(scope), terms, Search { any_term: true, ..search })?;
            if hits.is_empty() {
                return Ok("No earlier conversation matches. Try other words.".to_owned());
            }
            parts.push("No message has all the words. These have some.".to_owned());
        }
        let mut seen = HashSet::new();
        let best_of_each = hits.iter().filter(|hit| seen.insert(&hit.session_id));
        for hit in best_of_each.take(arguments.limit.unwrap_or(3).clamp(1, 10) as usize) {
            let session = self.session(scope, hit.session_id.as_str())?;
            let lines =
                store.messages_around(&session, hit.id, 2)?.into_iter().map(|near| match near.id == hit.id {
                    true => {
                        self.line(&near, |content| format!("(match) {}", terms.excerpt(content, EXCERPT)))
                    }
                    false => self.line(&near, |content| text::one_line(content, NEIGHBOUR)),
                });
            parts.push(heading(&session, hit.timestamp) + &lines.collect::<String>());
        }
        Ok(parts.join("\n\n"))
    }

    fn read(
        &self,
        session: &Session,
        arguments: &Arguments,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let store = &self.bench.store;
        let mut messages = match arguments.around_message_id {
            Some(id) => {
                store.messages_around(session, id, arguments.window.unwrap_or(5).clamp(1, 20) as u32)?
            }
            None => store.messages_around(session, 0, 20)?,
        };
        let mut gap = None;
        if arguments.around_message_id.is_none() {
            let (last, mut ending) =
                (messages.last().map(|last| last.id), store.messages_around(session, i64::MAX, 10)?);
            gap = last.filter(|last| ending.first().is_some_and(|first| first.id > *last));
            ending.retain(|message| Some(message.id) > last);
            messages.extend(ending);
        }
        messages.retain(|message| message.role != "tool" || sees_tool_results(context));
        let share = WINDOW_SIZE / messages.len().max(1);
        let mut shown = heading(session, session.started_at);
        for message in &messages {
            shown += &self.line(message, |content| text::one_line(content, share));
            if gap == Some(message.id) {
                shown += "\n… `around_message_id` reads on from here";
            }
        }
        Ok(shown)
    }

    fn latest(&self, limit: usize, context: &ToolContext) -> Result<String, ToolError> {
        let filter = SessionFilter { limit: Some(11), without_errands: true, ..SessionFilter::default() };
        let sessions = self.bench.store.sessions(Within::Scope(&context.envelope.scope), filter)?;
        let mut parts = Vec::new();
        for session in sessions.iter().filter(|session| session.id != context.session).take(limit) {
            let opening = self.bench.store.messages_around(session, 0, 1)?;
            let preview =
                opening.iter().map(|first| self.line(first, |content| text::one_line(content, NEIGHBOUR)));
            parts.push(heading(session, session.active_at) + &preview.collect::<String>());
        }
        Ok(if parts.is_empty() {
            "There are no earlier conversations.".to_owned()
        } else {
            parts.join("\n\n")
        })
    }

    /// Masks before it cuts, since half a secret would not be known for one.
    fn line(&self, message: &Hit, cut: impl Fn(&str) -> String) -> String {
        format!("\n[{}] {}: {}", message.id, message.role, cut(&self.bench.secrets.mask(&message.content)))
    }
}

/// What an owner's tools read while in a group was never shown to it.
fn sees_tool_results(context: &ToolContext) -> bool {
    !context.envelope.scope.is_group() || context.envelope.speaker.role == Role::Owner
}

fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn heading(session: &Session, at: Timestamp) -> String {
    let title = text::title(session.title.as_deref().unwrap_or("untitled"));
    format!("session_id {} ({}, {}): {title}", session.id, session.source, at.format("%Y-%m-%d %H:%M UTC"))
}
