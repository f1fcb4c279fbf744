//! `/v1/runs`: turns that go on without their client, and can ask for approval.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::Response;
use chrono::Utc;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::exchange::{Ask, Caller, Exchange, Step, finish_of, session_id};
use super::outcome::Finish;
use super::{data, input, responses, seconds};
use crate::domain::{Asking, Need, Question, Scope};
use crate::gateway::visits::Happening;
use crate::serve::http::{ApiError, Json, Path};
use crate::store::{ApiRequest, Place, RequestState};

const PREFIX: &str = "run_";
const CHOICES: [&str; 4] = ["once", "session", "always", "deny"];
const MOST_UNWATCHED: usize = 64;
const UNWATCHED_LAST: Duration = Duration::from_secs(300);
const SETTLED_WITHIN: Duration = Duration::from_secs(10);

/// Runs whose events nobody has asked for yet, so that the first reader misses none. They outlast a reload.
static UNWATCHED: Mutex<VecDeque<Exchange>> = Mutex::new(VecDeque::new());

fn take_unwatched(id: &str) -> Option<Exchange> {
    let mut all = UNWATCHED.lock();
    let place =
        all.iter().position(|exchange| exchange.request.as_ref().is_some_and(|request| request.id == id))?;
    all.remove(place)
}

pub(super) async fn create(caller: Caller, Json(body): Json<Value>) -> Result<Response, ApiError> {
    let session =
        input::string(&body, "session_id")?.map(|id| session_id(&id).map(Place::Session)).transpose()?;
    let ask = responses::read(&caller, &body, session)?;
    let ask = Ask { prefix: PREFIX, asking: Asking::Possible, retrievable: true, ..ask };
    let (request, exchange) = caller.begin(&body, ask).await?;
    let (id, exchange) = (request.id.clone(), take_unwatched(&request.id).unwrap_or(exchange));
    let mut all = UNWATCHED.lock();
    all.truncate(MOST_UNWATCHED - 1);
    all.push_front(exchange);
    tokio::spawn(async move {
        tokio::time::sleep(UNWATCHED_LAST).await;
        take_unwatched(&id);
    });
    let started = Json(json!({"run_id": request.id, "status": "started"}));
    Ok(caller.answer(&request.session, (StatusCode::ACCEPTED, started)))
}

async fn open_question(caller: &Caller, request: &ApiRequest) -> Result<Option<Question>, ApiError> {
    let request = request.clone();
    let found = caller.app.stored(move |store| {
        let open = store.open_questions(&Scope::owner())?.into_iter().find(|open| open.lane == request.lane);
        // Once the run has ended, a question in its lane is a later turn's.
        let is_working = matches!(store.request_state(&request)?, RequestState::Working { .. });
        Ok(open.filter(|_| is_working).map(|open| open.question))
    });
    found.await
}

/// Its status, and the fields that go with it.
fn verdict(finish: Finish) -> (&'static str, Value) {
    if finish.was_stopped() {
        return ("cancelled", json!({}));
    }
    match finish.answered() {
        Ok(outcome) => {
            let (session, time) = (&outcome.end.session, seconds(outcome.end.ended_at));
            (
                "completed",
                json!({"output": outcome.answer, "usage": outcome.usage(), "session_id": session, "updated_at": time}),
            )
        }
        Err(error) => {
            let error = &error.body()["error"];
            ("failed", json!({"error": error["message"], "code": error["code"]}))
        }
    }
}

fn asked(markdown: &str, need: &Need) -> Value {
    match need {
        Need::Command(command) => {
            json!({"description": markdown, "command": command.text, "choices": CHOICES})
        }
        Need::Answer { question, choices } => {
            json!({"description": markdown, "question": question, "answers": choices})
        }
        Need::Nothing => json!({"description": markdown}),
    }
}

pub(super) async fn show(caller: Caller, Path(id): Path<String>) -> Result<Response, ApiError> {
    let request = caller.request(PREFIX, id).await?;
    let (question, known) = (open_question(&caller, &request).await?, request.clone());
    let (status, mut run) =
        match (caller.app.stored(move |store| store.request_state(&known)).await?, question) {
            (RequestState::Working { stopping: true }, _) => ("stopping", json!({})),
            (RequestState::Working { .. }, Some(question)) => {
                ("waiting_for_approval", json!({"approval": asked(&question.markdown, &question.need)}))
            }
            (RequestState::Waiting, _) => ("queued", json!({})),
            (state, _) => Finish::of(state, &caller.app.secrets).map_or(("running", json!({})), verdict),
        };
    (run["object"], run["run_id"], run["status"]) = (json!("hermes.run"), json!(request.id), json!(status));
    (run["model"], run["created_at"]) = (json!(request.model), json!(seconds(request.created_at)));
    if run["session_id"].is_null() {
        run["session_id"] = json!(request.session);
    }
    Ok(caller.app.masked(&run))
}

pub(super) async fn events(caller: Caller, Path(id): Path<String>) -> Result<Response, ApiError> {
    let request = caller.request(PREFIX, id.clone()).await?;
    let exchange = match take_unwatched(&id) {
        Some(exchange) => exchange,
        None => {
            let visit = caller.visit(&request.lane).await?;
            Exchange::new(caller.app.clone(), visit, request.session.clone(), Some(request))
        }
    };
    let mut calls: HashMap<String, (String, Instant)> = HashMap::new();
    Ok(exchange.stream(Vec::new(), move |step| {
        let (name, mut fields) = match step {
            Step::Seen(Happening::Text { text }) => ("message.delta".to_owned(), json!({"delta": text})),
            Step::Seen(Happening::Discard) => ("message.discarded".to_owned(), json!({})),
            Step::Seen(Happening::Call { id, name, subject, .. }) => {
                let fields = json!({"tool": name, "preview": subject});
                calls.insert(id, (name, Instant::now()));
                ("tool.started".to_owned(), fields)
            }
            Step::Seen(Happening::Result { id, failed, .. }) => {
                let (tool, began) = calls.remove(&id).unzip();
                let duration = began.map(|began| began.elapsed().as_secs_f64());
                ("tool.completed".to_owned(), json!({"tool": tool, "duration": duration, "error": failed}))
            }
            Step::Seen(Happening::Question { markdown, need, .. }) => {
                ("approval.request".to_owned(), asked(&markdown, &need))
            }
            Step::Seen(Happening::Settled { markdown, .. }) => {
                ("approval.responded".to_owned(), json!({"description": markdown}))
            }
            Step::Seen(_) => return Vec::new(),
            Step::End(_, finish) => {
                let (status, fields) = verdict(finish);
                (format!("run.{status}"), fields)
            }
        };
        (fields["event"], fields["run_id"], fields["timestamp"]) =
            (json!(name), json!(id), json!(seconds(Utc::now())));
        vec![data(&fields)]
    }))
}

pub(super) async fn approval(
    caller: Caller,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Result<Json<Value>, ApiError> {
    let request = caller.request(PREFIX, id).await?;
    let not_pending =
        || ApiError::new(StatusCode::CONFLICT, "approval_not_pending", "This run is not waiting for that.");
    let Question { token, need, .. } = open_question(&caller, &request).await?.ok_or_else(not_pending)?;
    let written = input::string(&body, "choice")?.unwrap_or_default().trim().to_lowercase();
    let choice = if ["approve", "approved", "allow"].contains(&written.as_str()) { "once" } else { &written };
    let command = match (need, input::string(&body, "answer")?) {
        (Need::Answer { .. }, Some(answer)) => format!("/answer #{token} {answer}"),
        (Need::Answer { .. }, None) => {
            return Err(input::invalid("answer", "is needed, since the run asked a question"));
        }
        _ if choice == "deny" => format!("/deny #{token}"),
        _ if CHOICES.contains(&choice) => format!("/approve #{token} {choice}"),
        _ => return Err(input::invalid("choice", "is once, session, always or deny")),
    };
    let visit = caller.visit(&request.lane).await?;
    visit.say_text(&command).await?;
    // The command answers only if it came too late.
    let was_late = async {
        loop {
            match visit.next().await {
                Some(Happening::Said { .. }) => break true,
                None | Some(Happening::Settled { .. } | Happening::Idle) => break false,
                Some(_) => {}
            }
        }
    };
    if tokio::time::timeout(SETTLED_WITHIN, was_late).await == Ok(true) {
        return Err(not_pending());
    }
    Ok(Json(
        json!({"object": "hermes.run.approval_response", "run_id": request.id, "choice": choice, "resolved": 1}),
    ))
}

pub(super) async fn stop(caller: Caller, Path(id): Path<String>) -> Result<Json<Value>, ApiError> {
    let request = caller.request(PREFIX, id).await?;
    let status = match finish_of(&caller.app, &request).await {
        Some(finish) => verdict(finish).0,
        None => caller.visit(&request.lane).await?.stop().await.map(|()| "stopping")?,
    };
    Ok(Json(json!({"run_id": request.id, "status": status})))
}
