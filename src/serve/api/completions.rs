//! `/v1/chat/completions`. The client keeps the history, and sends all of it each time.

use std::collections::HashMap;

use axum::response::Response;
use axum::response::sse::Event;
use serde_json::{Value, json};

use super::exchange::{Ask, Caller, SESSION_KEY, Step};
use super::input::{self, Dialogue};
use super::outcome::{Outcome, remainder};
use super::{data, named};
use crate::domain::Asking;
use crate::gateway::visits::Happening;
use crate::serve::http::{ApiError, Json};
use crate::store::{ApiRequest, Place};

const PROGRESS: &str = "hermes.tool.progress";

struct Chunks {
    request: ApiRequest,
    /// Since the last tool call.
    sent: String,
    /// Names by call id.
    calls: HashMap<String, String>,
    usage_apart: bool,
}

pub(super) async fn create(caller: Caller, Json(body): Json<Value>) -> Result<Response, ApiError> {
    input::refuse_unsupported(&body)?;
    let (dialogue, streams) = (Dialogue::read(&body, &["messages"])?, input::flag(&body, "stream")?);
    let client = format!("{} {}", caller.header(SESSION_KEY)?.unwrap_or_default(), body["user"]);
    // A history that we recognise goes on in its session, with its tool results and its cached prompt.
    let known = dialogue.previous(&client).map(|(thread, answer)| Place::Echo {
        thread,
        answer,
        secrets: caller.app.secrets.clone(),
    });
    let ask = Ask {
        prefix: "chatcmpl-",
        place: caller.named_session()?.or(known).unwrap_or(Place::New),
        // A named session holds more than the body shows.
        thread: caller.named_session()?.is_none().then(|| dialogue.thread(&client)),
        dialogue,
        asking: Asking::Impossible,
        retrievable: false,
        commands: false,
    };
    let (request, exchange) = caller.begin(&body, ask).await?;
    if streams == Some(true) {
        let (session, usage_apart) =
            (request.session.clone(), body["stream_options"]["include_usage"] == true);
        let mut chunks = Chunks { request, sent: String::new(), calls: HashMap::new(), usage_apart };
        let first = data(&chunks.chunk(json!({"role": "assistant", "content": ""}), None));
        return Ok(caller.answer(&session, exchange.stream(vec![first], move |step| chunks.tell(step))));
    }
    let (session, finish) = exchange.wait().await;
    let completion = finish.answered().map(|outcome| {
        let message = json!({"role": "assistant", "content": outcome.answer, "refusal": null});
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(&outcome), "logprobs": null});
        let mut completion = envelope(&request, "chat.completion", json!([choice]));
        completion["usage"] = usage(&outcome);
        Json(completion)
    });
    Ok(caller.answer(&session, completion))
}

fn envelope(request: &ApiRequest, object: &str, choices: Value) -> Value {
    let created = request.created_at.timestamp();
    json!({"id": request.id, "object": object, "created": created, "model": request.model, "choices": choices})
}

fn finish_reason(outcome: &Outcome) -> &'static str {
    if outcome.end.cut_off { "length" } else { "stop" }
}

fn usage(Outcome { end, .. }: &Outcome) -> Value {
    json!({
        "prompt_tokens": end.input_tokens,
        "completion_tokens": end.output_tokens,
        "total_tokens": end.input_tokens + end.output_tokens,
        "prompt_tokens_details": {"cached_tokens": end.cached_tokens},
    })
}

impl Chunks {
    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        envelope(&self.request, "chat.completion.chunk", json!([choice]))
    }

    fn text(&self, text: &str) -> Option<Event> {
        (!text.is_empty()).then(|| data(&self.chunk(json!({"content": text}), None)))
    }

    /// What was sent cannot be taken back, so what follows starts a paragraph.
    fn set_apart(&mut self) -> Option<Event> {
        self.text("\n\n").filter(|_| !std::mem::take(&mut self.sent).is_empty())
    }

    /// It is an empty chunk too, since OpenAI's clients take every event for one.
    fn progress(&self, fields: &[(&str, &str)]) -> Event {
        let mut chunk = self.chunk(json!({}), None);
        fields.iter().for_each(|(name, value)| chunk[*name] = json!(value));
        named(PROGRESS, &chunk)
    }

    fn tell(&mut self, step: Step) -> Vec<Event> {
        match step {
            Step::Seen(Happening::Text { text }) => {
                self.sent.push_str(&text);
                Vec::from_iter(self.text(&text))
            }
            Step::Seen(Happening::Discard) => Vec::from_iter(self.set_apart()),
            Step::Seen(Happening::Call { id, name, subject, .. }) => {
                let label = if subject.is_empty() { &name } else { &subject };
                let progress = self.progress(&[
                    ("tool", &name),
                    ("label", label),
                    ("toolCallId", &id),
                    ("status", "running"),
                ]);
                self.calls.insert(id, name);
                self.set_apart().into_iter().chain([progress]).collect()
            }
            Step::Seen(Happening::Result { id, .. }) => {
                Vec::from_iter(self.calls.remove(&id).map(|name| {
                    self.progress(&[("tool", &name), ("toolCallId", &id), ("status", "completed")])
                }))
            }
            Step::Seen(_) => Vec::new(),
            Step::End(_, finish) => {
                let mut events =
                    finish.answered().map_or_else(|error| vec![data(&error.body())], |end| self.close(&end));
                events.push(Event::default().data("[DONE]"));
                events
            }
        }
    }

    fn close(&mut self, outcome: &Outcome) -> Vec<Event> {
        let mut events: Vec<Event> = match remainder(&self.sent, &outcome.answer) {
            Some(rest) => Vec::from_iter(self.text(rest)),
            None => self.set_apart().into_iter().chain(self.text(&outcome.answer)).collect(),
        };
        let mut last = self.chunk(json!({}), Some(finish_reason(outcome)));
        if self.usage_apart {
            events.push(data(&last));
            last["choices"] = json!([]);
        }
        last["usage"] = usage(outcome);
        events.push(data(&last));
        events
    }
}
