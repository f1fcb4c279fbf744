//! `/api/sessions`: finding, reading and arranging conversations.

use std::collections::HashSet;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exchange::{Caller, INSTRUCTIONS, session_id};
use super::{input, reaches, seconds};
use crate::domain::{Envelope, Scope, ToolCall, text};
use crate::serve::http::{ApiError, App, Entrance, Json, MaybeJson, Path, Query};
use crate::store::{ListedMessage, Search, Session, SessionQuery, Store, StoreError, Terms, Within};

const MOST_SESSIONS: u32 = 200;
const MOST_MESSAGES: u32 = 1000;
/// Messages, among which a search finds its sessions.
const MOST_HITS: usize = 1000;
const INDEXING_WAIT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
pub(super) struct Listing {
    limit: Option<u32>,
    offset: Option<u32>,
    source: Option<String>,
    scope: Option<String>,
    q: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Paging {
    limit: Option<u32>,
    before: Option<i64>,
}

pub(super) async fn find(app: &App, id: String) -> Result<Session, ApiError> {
    let problem = format!("There is no session \"{}\".", text::title(&id));
    let found = app.stored(move |store| store.session_named(&id)).await?;
    let reached = found.filter(|session| reaches(app, &session.scope));
    reached.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "session_not_found", problem))
}

/// One that the caller may speak in.
pub(super) async fn own(app: &App, id: String) -> Result<Session, ApiError> {
    let problem = "This conversation is someone else's, so it can only be read.";
    let own = Some(find(app, id).await?).filter(|session| session.scope == Scope::owner());
    own.ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, "foreign_session", problem))
}

fn describe(app: &App, session: &Session) -> Result<Value, StoreError> {
    let (glance, mut fields) = (app.store.glance_at(session)?, json!(session));
    (fields["started_at"], fields["last_active"]) =
        (json!(seconds(session.started_at)), json!(seconds(session.active_at)));
    (fields["message_count"], fields["running"]) = (json!(glance.messages), json!(glance.has_work));
    fields["preview"] = json!(glance.opening.map(|words| text::one_line(&app.secrets.mask(&words), 120)));
    fields["can_chat"] = json!(session.scope == Scope::owner());
    Ok(fields)
}

async fn present(app: &App, id: String) -> Result<Response, ApiError> {
    let (session, own) = (find(app, id).await?, app.clone());
    let described = app.stored(move |_| describe(&own, &session)).await?;
    Ok(app.masked(&json!({"object": "hermes.session", "session": described})))
}

pub(super) async fn list(
    State(app): State<App>,
    Query(listing): Query<Listing>,
) -> Result<Response, ApiError> {
    let given = |value: Option<String>| value.filter(|text| !text.trim().is_empty());
    let wanted = given(listing.scope).map(Scope::new);
    if wanted.as_ref().is_some_and(|scope| !reaches(&app, scope)) {
        let problem = "The key reaches only the owner's scope.";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_scope", problem).param("scope"));
    }
    let query = SessionQuery {
        scope: wanted.or((app.entrance == Entrance::Api).then(Scope::owner)),
        source: given(listing.source),
        title: given(listing.q),
        offset: listing.offset.unwrap_or(0),
        limit: listing.limit.unwrap_or(50).min(MOST_SESSIONS),
    };
    let terms = query.title.as_deref().map(Terms::new).transpose().map_err(ApiError::bad_request)?;
    if terms.is_some() {
        tokio::time::timeout(INDEXING_WAIT, app.store.clone().index_all()).await.ok();
    }
    let own = app.clone();
    let page = app.stored(move |store| {
        let (data, has_more) = match &terms {
            Some(terms) => search(&own, &query, terms)?,
            None => {
                let page = store.session_page(&query)?;
                let data: Result<_, _> = page.data.iter().map(|session| describe(&own, session)).collect();
                (data?, page.next.is_some())
            }
        };
        Ok(json!({"object": "list", "data": data, "limit": query.limit, "offset": query.offset, "has_more": has_more}))
    });
    Ok(app.masked(&page.await?))
}

/// Those whose title matches, then those with the best messages.
fn search(app: &App, query: &SessionQuery, terms: &Terms) -> Result<(Vec<Value>, bool), StoreError> {
    let SessionQuery { scope, source, title, .. } = query;
    let (scope, source, title) = (scope.clone(), source.clone(), title.clone());
    let titled =
        app.store.session_page(&SessionQuery { scope, source, title, offset: 0, limit: MOST_SESSIONS })?;
    let within = query.scope.as_ref().map_or(Within::AllScopes, Within::Scope);
    let hits = app.store.search(within, terms, Search { limit: MOST_HITS, ..Search::default() })?;
    let said = hits.iter().filter(|hit| query.source.as_ref().is_none_or(|source| *source == hit.source));
    let ids = titled.data.iter().map(|session| &session.id).chain(said.map(|hit| &hit.session_id));
    let mut seen = HashSet::new();
    let (mut ids, mut page) = (ids.filter(|id| seen.insert(*id)).skip(query.offset as usize), Vec::new());
    for id in ids.by_ref().take(query.limit as usize) {
        let Some(session) = app.store.session_named(id.as_str())? else { continue };
        let (best, mut fields) = (hits.iter().find(|hit| hit.session_id == *id), describe(app, &session)?);
        fields["snippet"] = json!(best.map(|hit| terms.excerpt(&app.secrets.mask(&hit.content), 160)));
        page.push(fields);
    }
    Ok((page, ids.next().is_some()))
}

fn title(body: &Value) -> Result<Option<String>, ApiError> {
    Ok(input::string(body, "title")?.map(|title| text::title(&title)))
}

async fn begin(
    caller: &Caller,
    fields: Option<Map<String, Value>>,
    parent: Option<Session>,
) -> Result<Response, ApiError> {
    let body = Value::Object(fields.unwrap_or_default());
    let id = input::string(&body, "id")?
        .or(input::string(&body, "session_id")?)
        .map(|id| session_id(&id))
        .transpose()?;
    let forked =
        parent.as_ref().and_then(|parent| Some(text::title(&format!("{} (fork)", parent.title.as_ref()?))));
    let (title, instructions) = (title(&body)?.or(forked), input::string(&body, "system_prompt")?);
    let envelope = Envelope::at(caller.door());
    let begun = caller.app.stored(move |store: &Store| {
        let Some(session) = store.begin_session(&envelope, id.as_ref(), parent.as_ref())? else {
            return Ok(None);
        };
        title.iter().try_for_each(|title| store.rename_session(&session, title))?;
        instructions.iter().try_for_each(|text| store.set_session_value(&session.id, INSTRUCTIONS, text))?;
        Ok(Some(session.id.to_string()))
    });
    let taken = || ApiError::new(StatusCode::CONFLICT, "session_exists", "A session has this id already.");
    let id = begun.await?.ok_or_else(taken)?;
    Ok((StatusCode::CREATED, present(&caller.app, id).await?).into_response())
}

pub(super) async fn create(
    caller: Caller,
    MaybeJson(body): MaybeJson<Map<String, Value>>,
) -> Result<Response, ApiError> {
    begin(&caller, body, None).await
}

pub(super) async fn fork(
    caller: Caller,
    Path(id): Path<String>,
    MaybeJson(body): MaybeJson<Map<String, Value>>,
) -> Result<Response, ApiError> {
    begin(&caller, body, Some(own(&caller.app, id).await?)).await
}

pub(super) async fn show(State(app): State<App>, Path(id): Path<String>) -> Result<Response, ApiError> {
    present(&app, id).await
}

pub(super) async fn update(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Result<Response, ApiError> {
    let session = find(&app, id.clone()).await?;
    let is_alone = body.as_object().is_some_and(|fields| fields.len() == 1);
    let title = title(&body)?.filter(|_| is_alone);
    let title = title.ok_or_else(|| input::invalid("title", "is needed, and is all that can be changed"))?;
    app.stored(move |store| store.rename_session(&session, &title)).await?;
    present(&app, id).await
}

pub(super) async fn delete(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Value>, ApiError> {
    let session = find(&app, id.clone()).await?;
    app.stored(move |store| store.delete_session(&session)).await?;
    Ok(Json(json!({"object": "hermes.session.deleted", "id": id, "deleted": true})))
}

pub(super) async fn messages(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(Paging { limit, before }): Query<Paging>,
) -> Result<Response, ApiError> {
    let (session, limit) = (find(&app, id.clone()).await?, limit.unwrap_or(500).min(MOST_MESSAGES));
    let page = app.stored(move |store| store.message_page(&session, before, limit)).await?;
    let data: Vec<Value> = page.data.iter().map(message).collect();
    Ok(app
        .masked(&json!({"object": "list", "session_id": id, "data": data, "has_more": page.next.is_some()})))
}

fn message(message: &ListedMessage) -> Value {
    let call = |call: &ToolCall| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": call.id, "type": "function", "function": function, "subject": call.subject()})
    };
    let mut fields = json!(message);
    fields["timestamp"] = json!(seconds(message.timestamp));
    fields["tool_calls"] =
        json!(message.tool_calls.as_ref().map(|calls| calls.iter().map(call).collect::<Vec<_>>()));
    fields
}
