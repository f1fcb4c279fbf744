//! A scripted model behind OpenAI's streaming Chat Completions.
//!
//! Each request takes the next scripted reply. With none left, the model answers `echo: ` and the
//! latest thing that the user said.

mod reply;
mod request;

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Router;
use axum::extract::State as Served;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::Value;

use super::net;
use super::wait::Shared;
pub use reply::Reply;
pub use request::Request;

pub const NAME: &str = "scripted-model";
pub const KEY: &str = "key-of-the-scripted-model-0123456789";

type Improviser = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    script: VecDeque<(Reply, Option<Hold>)>,
    improviser: Option<Improviser>,
    requests: Vec<Request>,
    calls: usize,
    refusals: Vec<String>,
}

pub struct Model {
    origin: String,
    state: Shared<State>,
}

impl Model {
    pub async fn start() -> Self {
        let state = Shared::default();
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/models", get(list))
            .with_state(state.clone());
        Self { origin: net::serve(router).await, state }
    }

    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    pub fn will(&self, reply: Reply) {
        self.state.change(|state| state.script.push_back((reply, None)));
    }

    pub fn will_say(&self, text: &str) {
        self.will(Reply::say(text));
    }

    pub fn will_call(&self, tool: &str, arguments: Value) {
        self.will(Reply::call(tool, arguments));
    }

    /// Scripts a reply that waits until it is released.
    pub fn will_hold(&self, reply: Reply) -> Hold {
        let hold = Hold::default();
        self.state.change(|state| state.script.push_back((reply, Some(hold.clone()))));
        hold
    }

    /// Takes the place of the echo.
    pub fn otherwise(&self, improvise: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.change(|state| state.improviser = Some(Arc::new(improvise)));
    }

    pub fn calls(&self) -> usize {
        self.state.read(|state| state.calls)
    }

    /// For a long run, whose requests would fill the memory.
    pub fn forget_requests(&self) {
        self.state.change(|state| state.requests.clear());
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.read(|state| state.requests.clone())
    }

    pub fn last_request(&self) -> Request {
        self.state.read(|state| state.requests.last().cloned()).expect("the model was never called")
    }

    /// The requests that were refused as malformed. A test that expects some must take them.
    pub fn take_refusals(&self) -> Vec<String> {
        self.state.change(|state| std::mem::take(&mut state.refusals))
    }

    pub(super) fn describe(&self) -> String {
        let latest = self.requests().pop().map(|request| request.messages().to_vec()).unwrap_or_default();
        let lines: String = latest.iter().map(|message| format!("{:.400}\n", message.to_string())).collect();
        format!("{} calls; the latest:\n{lines}", self.calls())
    }
}

#[derive(Clone, Default)]
pub struct Hold(Shared<Progress>);

#[derive(Default)]
struct Progress {
    reached: bool,
    released: bool,
}

impl Hold {
    /// Waits until a request is being held.
    pub async fn reached(&self) {
        self.0.wait("the model call that is to be held", |hold| hold.reached.then_some(())).await;
    }

    pub fn release(&self) {
        self.0.change(|hold| hold.released = true);
    }
}

fn lacks_key(headers: &HeaderMap) -> bool {
    headers.get(header::AUTHORIZATION).is_none_or(|key| *key != format!("Bearer {KEY}"))
}

async fn list(headers: HeaderMap) -> Response {
    if lacks_key(&headers) {
        return Reply::error(401, "Incorrect API key provided").into_response(0);
    }
    axum::Json(serde_json::json!({"data": [{"id": NAME}, {"id": "another-model"}]})).into_response()
}

async fn complete(Served(state): Served<Shared<State>>, headers: HeaderMap, body: String) -> Response {
    if lacks_key(&headers) {
        return Reply::error(401, "Incorrect API key provided").into_response(0);
    }
    let (reply, hold, number) = state.change(|state| {
        let (reply, hold) = match Request::read(body) {
            Ok(request) => {
                let improvised = || match &state.improviser {
                    Some(improvise) => (improvise(&request), None),
                    None => (Reply::echo(&request), None),
                };
                let next = state.script.pop_front().unwrap_or_else(improvised);
                state.requests.push(request);
                state.calls += 1;
                next
            }
            Err(reason) => {
                state.refusals.push(format!("model: {reason}"));
                (Reply::error(400, &reason), None)
            }
        };
        (reply, hold, state.calls)
    });
    if let Some(Hold(hold)) = hold {
        hold.change(|hold| hold.reached = true);
        hold.until(|hold| hold.released).await;
    }
    reply.into_response(number)
}
