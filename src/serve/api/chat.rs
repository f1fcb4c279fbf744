//! Talking in a stored session, as in a chat: with slash commands, files and questions.

use std::collections::HashMap;

use axum::http::StatusCode;
use axum::response::Response;
use axum::response::sse::Event;
use chrono::Utc;
use petasos_adapter::Button;
use serde_json::{Value, json};

use super::exchange::{self, Ask, Caller, Exchange, INSTRUCTIONS, Step};
use super::input::{self, Content, Dialogue};
use super::outcome::{self, Finish};
use super::{named, seconds, sessions};
use crate::domain::{Asking, ExitReason, Scope, SessionId};
use crate::gateway::visits::{Happening, Visitor};
use crate::serve::http::{self, ApiError, Json, Path};
use crate::store::Place;

struct Stream {
    session: SessionId,
    run: String,
    sequence: usize,
    events: Vec<Event>,
    /// Names by call id.
    calls: HashMap<String, String>,
    /// Otherwise a repeated request is told its end from the store.
    has_seen_an_end: bool,
}

fn content(body: &Value) -> Result<Content, ApiError> {
    let mut content = Content::read(body.get("message").unwrap_or(&body["input"]), "message")?;
    let no_file = || input::invalid("files", "is a list of objects with `name` and `data`");
    let files = body.get("files").filter(|files| !files.is_null());
    for file in files.map(|files| files.as_array().ok_or_else(no_file)).transpose()?.into_iter().flatten() {
        let (name, data) = file["name"].as_str().zip(file["data"].as_str()).ok_or_else(no_file)?;
        content.attach(name, data, "files")?;
    }
    if content.is_empty() { Err(input::invalid("message", "is empty")) } else { Ok(content) }
}

async fn begin(
    caller: &Caller,
    id: String,
    body: &Value,
    asking: Asking,
) -> Result<(String, Exchange), ApiError> {
    let session = sessions::own(&caller.app, id).await?;
    let instructions = input::string(body, "system_message")?.or(input::string(body, "instructions")?);
    let (dialogue, place) = (Dialogue::of(instructions, content(body)?), Place::Session(session.id));
    let ask =
        Ask { prefix: "run_", dialogue, place, thread: None, asking, retrievable: false, commands: true };
    caller.begin(body, ask).await.map(|(request, exchange)| (request.id, exchange))
}

pub(super) async fn whole(
    caller: Caller,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Result<Response, ApiError> {
    let (_, mut exchange) = begin(&caller, id, &body, Asking::Impossible).await?;
    let mut said = String::new();
    let (session, finish) = loop {
        match exchange.next().await {
            Step::Seen(Happening::Said { markdown, .. }) => said = markdown,
            Step::Seen(_) => {}
            Step::End(session, finish) => break (session, finish),
        }
    };
    let (content, usage) = match finish {
        Finish::NoTurn => (said, outcome::usage(0, 0)),
        finish => finish.answered().map(|outcome| (outcome.answer.clone(), outcome.usage()))?,
    };
    let message = json!({"role": "assistant", "content": content});
    let object = "hermes.session.chat.completion";
    let completion = json!({"object": object, "session_id": session, "message": message, "usage": usage});
    Ok(caller.answer(&session, Json(completion)))
}

pub(super) async fn streamed(
    caller: Caller,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Result<Response, ApiError> {
    let (run, exchange) = begin(&caller, id, &body, Asking::Possible).await?;
    let (session, mut stream) = (exchange.session.clone(), Stream::new(&exchange.session, run));
    stream.emit("run.started", json!({}));
    stream.emit("message.started", json!({"message": {"id": stream.message_id(), "role": "assistant"}}));
    let first = std::mem::take(&mut stream.events);
    Ok(caller.answer(&session, exchange.stream(first, move |step| stream.tell(step))))
}

pub(super) async fn watch(caller: Caller, Path(id): Path<String>) -> Result<Response, ApiError> {
    let session = sessions::find(&caller.app, id).await?;
    let (id, is_own) = (session.id.clone(), session.scope == Scope::owner());
    let mut stream = Stream::new(&id, format!("run_{:032x}", rand::random::<u128>()));
    let Some(lane) =
        caller.app.stored(move |store| store.lane_leading_to(&session)).await?.filter(|_| is_own)
    else {
        return Ok(http::events(futures_util::stream::iter(stream.tell(Step::End(id, Finish::NoTurn)))));
    };
    let exchange = Exchange::new(caller.app.clone(), caller.visit(&lane).await?, id, None);
    Ok(exchange.stream(Vec::new(), move |step| stream.tell(step)))
}

/// Beside a turn, whose stream shows what comes of it.
pub(super) async fn say(
    caller: Caller,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let (session, content) = (sessions::own(&caller.app, id).await?, content(&body)?);
    let key = caller
        .header("idempotency-key")?
        .map(|key| input::digest([session.id.as_str(), key].map(str::as_bytes)));
    // The API's limit counts requests, so a turn that began here would slip past it.
    let may_begin = caller.settings.is_none();
    let found = caller.app.stored(move |store| {
        let is_open = may_begin || store.glance_at(&session)?.has_work;
        Ok((
            store.lane_leading_to(&session)?.filter(|_| is_open),
            store.session_value(&session.id, INSTRUCTIONS)?,
        ))
    });
    let (lane, instructions) = found.await?;
    let lane =
        lane.ok_or_else(|| ApiError::conflict("Nothing is going on in this session. Send it to /chat."))?;
    let mut visitor = Visitor { lane, ..Visitor::new(caller.door(), Asking::Possible) };
    visitor.wishes.instructions = instructions;
    let visit = caller.app.gateway.visit(visitor).await?;
    visit.say(exchange::post(&visit, content).await?, key.map(petasos_adapter::EventKey::new)).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({"accepted": true}))))
}

fn buttons(rows: &[Vec<Button>]) -> Value {
    rows.iter().flatten().map(|button| json!({"label": button.label, "command": button.data})).collect()
}

impl Stream {
    fn new(session: &SessionId, run: String) -> Self {
        Self {
            session: session.clone(),
            run,
            sequence: 0,
            events: Vec::new(),
            calls: HashMap::new(),
            has_seen_an_end: false,
        }
    }

    fn message_id(&self) -> String {
        self.run.replacen("run_", "msg_", 1)
    }

    fn emit(&mut self, name: &str, mut fields: Value) {
        self.sequence += 1;
        (fields["session_id"], fields["run_id"]) = (json!(self.session), json!(self.run));
        (fields["seq"], fields["ts"]) = (json!(self.sequence), json!(seconds(Utc::now())));
        fields["message_id"] = json!(self.message_id());
        self.events.push(named(name, &fields));
    }

    fn tell(&mut self, step: Step) -> Vec<Event> {
        match step {
            Step::Seen(happening) => self.show(happening),
            Step::End(session, finish) => {
                self.session = session;
                match finish {
                    Finish::Turn(outcome) if !self.has_seen_an_end => {
                        let end = &outcome.end;
                        self.conclude(end.reason, end.error.as_deref(), &outcome.answer, outcome.usage());
                    }
                    Finish::Broken(error) => self.emit("error", error.body()["error"].take()),
                    Finish::Turn(_) | Finish::NoTurn => {}
                }
                self.emit("done", json!({}));
            }
        }
        std::mem::take(&mut self.events)
    }

    fn show(&mut self, happening: Happening) {
        let (name, fields) = match happening {
            Happening::Text { text } => ("assistant.delta", json!({"delta": text})),
            Happening::Discard => ("assistant.discarded", json!({})),
            Happening::Call { id, name, arguments, subject } => {
                let fields = json!({"call_id": id, "tool_name": name, "preview": subject, "args": arguments});
                self.calls.insert(id, name);
                ("tool.started", fields)
            }
            Happening::Result { id, text, failed } => (
                if failed { "tool.failed" } else { "tool.completed" },
                json!({"call_id": id, "tool_name": self.calls.remove(&id), "output": text}),
            ),
            Happening::Question { token, markdown, buttons: rows, expires, .. } => (
                "question",
                json!({"token": token, "content": markdown, "buttons": buttons(&rows), "expires_at": seconds(expires)}),
            ),
            Happening::Settled { token, markdown } => {
                ("question.settled", json!({"token": token, "content": markdown}))
            }
            Happening::Notice { markdown } => ("notice", json!({"content": markdown})),
            Happening::Said { markdown, buttons: rows } => {
                ("command.answered", json!({"content": markdown, "buttons": buttons(&rows)}))
            }
            Happening::Ended(ended) => {
                let mut answer = ended.answer.unwrap_or_default();
                for file in &ended.files {
                    answer =
                        format!("{answer}\n\n{}", crate::domain::text::literal(&file.path.to_string_lossy()));
                }
                let usage = outcome::usage(ended.usage.input as i64, ended.usage.output as i64);
                (self.session, self.has_seen_an_end) = (ended.session, true);
                return self.conclude(ended.reason, ended.problem.as_deref(), &answer, usage);
            }
            Happening::Idle => return,
        };
        self.emit(name, fields);
    }

    fn conclude(&mut self, reason: ExitReason, problem: Option<&str>, answer: &str, usage: Value) {
        let interrupted = outcome::is_stop(reason);
        if let Some(error) = outcome::failure(reason, problem).filter(|_| !interrupted) {
            return self.emit("error", error.body()["error"].take());
        }
        let completed = !interrupted;
        self.emit(
            "assistant.completed",
            json!({"content": answer, "completed": completed, "interrupted": interrupted}),
        );
        self.emit("run.completed", json!({"completed": completed, "usage": usage, "exit_reason": reason}));
    }
}
