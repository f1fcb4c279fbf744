//! From a request to its turn, and from there to its end. Every route that talks goes this way.

use std::io::Cursor;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use petasos_adapter::{EventKey, Post};
use serde_json::Value;

use super::input::{self, Content, Dialogue};
use super::outcome::Finish;
use super::settings::{MODEL_NAME, Settings};
use crate::domain::{Asking, Door, Envelope, SessionId, SessionKey, text};
use crate::gateway::visits::{Happening, Taken, Visit, VisitError, Visitor};
use crate::serve::http::{self, ApiError, App, Entrance};
use crate::store::{ApiRequest, NewRequest, Place, Unplaced};

pub(super) const SESSION_ID: &str = "x-hermes-session-id";
pub(super) const SESSION_KEY: &str = "x-hermes-session-key";
/// The session value that stands in when a request brings no instructions.
pub(super) const INSTRUCTIONS: &str = "api_instructions";
const LONGEST_HEADER: usize = 256;

/// Who asks, and with which headers.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) app: App,
    /// `None` on the dashboard.
    pub(super) settings: Option<Arc<Settings>>,
    headers: HeaderMap,
    path: String,
}

/// What a route wants of a turn.
pub(super) struct Ask {
    /// Of the request's id.
    pub(super) prefix: &'static str,
    pub(super) dialogue: Dialogue,
    pub(super) place: Place,
    pub(super) thread: Option<String>,
    pub(super) asking: Asking,
    /// Whether it can be fetched and continued by its id, and its instructions last.
    pub(super) retrievable: bool,
    pub(super) commands: bool,
}

pub(super) enum Step {
    Seen(Happening),
    /// With the session in which the conversation now is.
    End(SessionId, Finish),
}

pub(super) struct Exchange {
    app: App,
    visit: Arc<Visit>,
    /// `None` for someone who only watches.
    pub(super) request: Option<ApiRequest>,
    pub(super) session: SessionId,
    /// It may have ended before this visit began.
    is_late: bool,
    /// It missed the start of the text, so it is told the whole answer at the end.
    is_repeat: bool,
    /// Commands and what is said meanwhile belong to it too.
    lasts_until_idle: bool,
    /// Nobody could fetch the answer, so the turn stops when the client leaves.
    stops_when_dropped: bool,
    is_over: bool,
}

impl FromRequestParts<App> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let (settings, path) = (head.extensions.get().cloned(), head.uri.path().to_owned());
        Ok(Self { app: app.clone(), settings, headers: head.headers.clone(), path })
    }
}

impl From<VisitError> for ApiError {
    fn from(error: VisitError) -> Self {
        match error {
            VisitError::NoSession(_) => Self::not_found(error),
            VisitError::Busy => Self::conflict(error),
            VisitError::Full => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", error).retry_after(5)
            }
            VisitError::Unfit(_) => Self::bad_request(error),
            VisitError::Closed => Self::new(StatusCode::SERVICE_UNAVAILABLE, "gateway_stopping", error),
            VisitError::Store(error) => error.into(),
        }
    }
}

impl From<Unplaced> for ApiError {
    fn from(why: Unplaced) -> Self {
        match why {
            Unplaced::KeyReused => {
                let problem = "This Idempotency-Key came with another request. Use a new key.";
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", problem)
            }
            Unplaced::NoSuchPlace => {
                Self::not_found("There is no such session or finished response to go on from.")
            }
            Unplaced::Busy => {
                let problem = "A turn is under way in this session. Wait for it, or stop it.";
                Self::new(StatusCode::CONFLICT, "session_busy", problem).retry_after(2)
            }
            Unplaced::TooMany => {
                let problem = "Too many turns are under way (gateway.api_server.max_concurrent_runs).";
                Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", problem).retry_after(1)
            }
        }
    }
}

/// Ids also name files.
pub(super) fn session_id(written: &str) -> Result<SessionId, ApiError> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-:.@".contains(&byte);
    if (1..=128).contains(&written.len()) && written.bytes().all(is_plain) && !written.starts_with('.') {
        return Ok(SessionId::new(written));
    }
    let problem = "A session's id has up to 128 letters, digits and `_-:.@`, and does not start with a dot.";
    Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_session_id", problem))
}

pub(super) async fn post(visit: &Visit, content: Content) -> Result<Post, VisitError> {
    let mut post = Post { text: content.text, ..Post::default() };
    for file in content.files {
        post.attachments.push(visit.upload(&file.name, Cursor::new(file.bytes)).await?);
    }
    Ok(post)
}

impl Caller {
    pub(super) fn door(&self) -> Door {
        match self.app.entrance {
            Entrance::Dashboard => Door::Dashboard,
            Entrance::Api => Door::ApiServer,
        }
    }

    pub(super) fn model_name(&self) -> &str {
        self.settings.as_ref().map_or(MODEL_NAME, |settings| &settings.model_name)
    }

    pub(super) fn header(&self, name: &str) -> Result<Option<&str>, ApiError> {
        let Some(value) = self.headers.get(name) else { return Ok(None) };
        let text = value.to_str().ok().filter(|text| text.len() <= LONGEST_HEADER).ok_or_else(|| {
            ApiError::bad_request(format!("The header {name} has up to {LONGEST_HEADER} ASCII characters."))
        })?;
        Ok(Some(text.trim()).filter(|text| !text.is_empty()))
    }

    pub(super) fn named_session(&self) -> Result<Option<Place>, ApiError> {
        self.header(SESSION_ID)?.map(|id| session_id(id).map(Place::Session)).transpose()
    }

    /// Adds the session's headers.
    pub(super) fn answer(&self, session: &SessionId, response: impl IntoResponse) -> Response {
        let mut response = response.into_response();
        let values = [HeaderValue::from_str(session.as_str()).ok(), self.headers.get(SESSION_KEY).cloned()];
        for (name, value) in [SESSION_ID, SESSION_KEY].into_iter().zip(values) {
            value.map(|value| response.headers_mut().insert(name, value));
        }
        response
    }

    pub(super) async fn visit(&self, lane: &SessionKey) -> Result<Visit, ApiError> {
        let visitor = Visitor { lane: lane.clone(), ..Visitor::new(self.door(), Asking::Possible) };
        Ok(self.app.gateway.visit(visitor).await?)
    }

    /// The request of this id, if the route with this prefix made it.
    pub(super) async fn request(&self, prefix: &str, id: String) -> Result<ApiRequest, ApiError> {
        let missing = ApiError::not_found(format!("There is no \"{}\".", text::title(&id)));
        let found = self.app.stored(move |store| store.api_request(&id)).await?;
        found.filter(|request| request.id.starts_with(prefix)).ok_or(missing)
    }

    pub(super) async fn begin(&self, body: &Value, ask: Ask) -> Result<(ApiRequest, Exchange), ApiError> {
        let text = body.to_string();
        let (session, client) =
            (self.header(SESSION_ID)?.unwrap_or_default(), self.header(SESSION_KEY)?.unwrap_or_default());
        let model = input::string(body, "model")?;
        let new = NewRequest {
            id: format!("{}{:032x}", ask.prefix, rand::random::<u128>()),
            idempotency: self.header("idempotency-key")?.map(|key| input::digest([key.as_bytes()])),
            fingerprint: input::digest([self.path.as_str(), session, client, &text].map(str::as_bytes)),
            envelope: Envelope::at(self.door()),
            place: ask.place,
            history: ask.dialogue.history(&self.app.secrets),
            model: text::one_line(model.as_deref().unwrap_or(self.model_name()), 200),
            thread: ask.thread,
            retrievable: ask.retrievable,
            most_at_once: self.settings.as_ref().map_or(0, |settings| settings.most_runs),
        };
        let mut visitor = Visitor { commands: ask.commands, ..Visitor::new(self.door(), ask.asking) };
        visitor.wishes.instructions = ask.dialogue.instructions;
        // In a task, so that a client that leaves cannot cut it in half.
        let opening = tokio::spawn(open(self.app.clone(), new, visitor, ask.dialogue.last));
        opening.await.map_err(ApiError::internal)?
    }
}

async fn open(
    app: App,
    new: NewRequest,
    mut visitor: Visitor,
    content: Content,
) -> Result<(ApiRequest, Exchange), ApiError> {
    let is_one_off = new.idempotency.is_none() && visitor.wishes.asking == Asking::Impossible;
    let (given, commands) = (visitor.wishes.instructions.take(), visitor.commands);
    let placing = app.stored(move |store| {
        let request = match store.place_request(&new)? {
            Ok(request) => request,
            Err(why) => return Ok(Err(why)),
        };
        let instructions = match given {
            Some(given) if new.retrievable && request.id == new.id => {
                store.set_session_value(&request.session, INSTRUCTIONS, &given).map(|()| Some(given))?
            }
            None => store.session_value(&request.session, INSTRUCTIONS)?,
            given => given,
        };
        Ok(Ok((request, instructions)))
    });
    let (request, instructions) = placing.await??;
    (visitor.lane, visitor.wishes.instructions) = (request.lane.clone(), instructions);
    let saying = async {
        let visit = app.gateway.visit(visitor).await?;
        let taken = visit.say(post(&visit, content).await?, Some(EventKey::new(&request.id))).await?;
        Ok::<_, VisitError>((visit, taken))
    };
    match saying.await {
        Ok((visit, taken)) => {
            let mut exchange = Exchange::new(app, visit, request.session.clone(), Some(request.clone()));
            exchange.is_repeat = taken == Taken::Repeat;
            exchange.is_late = exchange.is_repeat;
            (exchange.lasts_until_idle, exchange.stops_when_dropped) = (commands, is_one_off);
            Ok((request, exchange))
        }
        Err(error) => {
            app.stored(move |store| store.drop_request(&request.id)).await?;
            Err(error.into())
        }
    }
}

pub(super) async fn finish_of(app: &App, request: &ApiRequest) -> Option<Finish> {
    let request = request.clone();
    match app.stored(move |store| store.request_state(&request)).await {
        Ok(state) => Finish::of(state, &app.secrets),
        Err(error) => Some(Finish::Broken(error)),
    }
}

impl Exchange {
    /// Follows `request` from wherever it is by now, or else all that goes on in the lane.
    pub(super) fn new(app: App, visit: Visit, session: SessionId, request: Option<ApiRequest>) -> Self {
        let (visit, lasts_until_idle) = (Arc::new(visit), request.is_none());
        Self {
            app,
            visit,
            request,
            session,
            is_late: true,
            is_repeat: false,
            lasts_until_idle,
            stops_when_dropped: false,
            is_over: false,
        }
    }

    pub(super) async fn next(&mut self) -> Step {
        if std::mem::take(&mut self.is_late)
            && let Some(finish) = self.finish().await
        {
            return self.end(finish).await;
        }
        loop {
            let finish = match self.visit.next().await {
                None => Some(Finish::Broken(VisitError::Closed.into())),
                Some(Happening::Idle) => Some(self.finish().await.unwrap_or(Finish::NoTurn)),
                Some(Happening::Ended(ended)) if !self.lasts_until_idle => {
                    if let Some(request) = self.request.clone().filter(|_| ended.cut_off) {
                        self.app.stored(move |store| store.note_cut_off(&request.id)).await.ok();
                    }
                    self.finish().await
                }
                Some(Happening::Text { .. }) if self.is_repeat => None,
                Some(happening) => return Step::Seen(happening),
            };
            if let Some(finish) = finish {
                return self.end(finish).await;
            }
        }
    }

    pub(super) async fn wait(mut self) -> (SessionId, Finish) {
        loop {
            if let Step::End(session, finish) = self.next().await {
                return (session, finish);
            }
        }
    }

    /// `first`, and then what `tell` makes of each step.
    pub(super) fn stream(
        self,
        first: Vec<Event>,
        mut tell: impl FnMut(Step) -> Vec<Event> + Send + 'static,
    ) -> Response {
        let steps = stream::unfold(self, |mut exchange| async move {
            if exchange.is_over { None } else { Some((exchange.next().await, exchange)) }
        });
        http::events(stream::iter(first).chain(steps.flat_map(move |step| stream::iter(tell(step)))))
    }

    async fn finish(&self) -> Option<Finish> {
        finish_of(&self.app, self.request.as_ref()?).await
    }

    async fn end(&mut self, finish: Finish) -> Step {
        self.is_over = true;
        let session = match (&finish, self.visit.session().await) {
            (Finish::Turn(outcome), _) if !self.lasts_until_idle => Some(outcome.end.session.clone()),
            // After `/new`, the client needs an id to go on with.
            (Finish::NoTurn, Ok(None)) if self.lasts_until_idle => {
                let (envelope, lane) = (self.visit.envelope().clone(), self.visit.lane().clone());
                let begun = self.app.stored(move |store| store.current_or_new_session(&envelope, &lane));
                begun.await.ok().map(|session| session.id)
            }
            (_, current) => current.ok().flatten().map(|session| session.id),
        };
        Step::End(session.unwrap_or_else(|| self.session.clone()), finish)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let Some(request) = self.request.take().filter(|_| self.stops_when_dropped && !self.is_over) else {
            return;
        };
        let (app, visit) = (self.app.clone(), self.visit.clone());
        let stop = async move {
            if finish_of(&app, &request).await.is_none() {
                visit.stop().await.ok();
            }
        };
        tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(stop)).ok();
    }
}
