//! `/v1/responses`. We keep the history, and the client names the response to go on from.

use axum::response::Response;
use axum::response::sse::Event;
use serde_json::{Value, json};

use super::exchange::{Ask, Caller, Step, finish_of};
use super::input::{self, Dialogue};
use super::named;
use super::outcome::{Finish, Outcome, remainder};
use crate::config::Secrets;
use crate::domain::{Asking, Message};
use crate::gateway::visits::Happening;
use crate::serve::http::{ApiError, Json, Path};
use crate::store::{ApiRequest, Place};

const PREFIX: &str = "resp_";

struct Stream {
    request: ApiRequest,
    secrets: Secrets,
    events: Vec<Event>,
    sequence: usize,
    /// How many items are done.
    index: usize,
    /// Of the message that is open.
    text: Option<String>,
}

/// Runs take the same fields. `session` is the one that the body names.
pub(super) fn read(caller: &Caller, body: &Value, session: Option<Place>) -> Result<Ask, ApiError> {
    input::refuse_unsupported(body)?;
    let previous = input::string(body, "previous_response_id")?;
    let conversation = input::string(body, "conversation")?.map(|name| input::digest([name.as_bytes()]));
    let places = [previous.map(Place::After), conversation.clone().map(Place::Thread)];
    let dialogue = Dialogue::read(body, &["conversation_history", "input"])?;
    let mut places = places.into_iter().flatten();
    let (place, retrievable) = (places.next(), input::flag(body, "store")?.unwrap_or(true));
    if places.next().is_some() {
        return Err(input::invalid("conversation", "cannot be used with `previous_response_id`"));
    }
    let (place, dialogue) = match place {
        // As in Hermes, a history that is spelled out wins.
        Some(_) if body["conversation_history"].get(0).is_some() => (Place::New, dialogue),
        Some(place) => (place, dialogue.folded()?),
        None => (session.or(caller.named_session()?).unwrap_or(Place::New), dialogue),
    };
    let thread = conversation.filter(|_| retrievable);
    Ok(Ask {
        prefix: PREFIX,
        dialogue,
        place,
        thread,
        asking: Asking::Impossible,
        retrievable,
        commands: false,
    })
}

pub(super) async fn create(caller: Caller, Json(body): Json<Value>) -> Result<Response, ApiError> {
    let (ask, streams) = (read(&caller, &body, None)?, input::flag(&body, "stream")?);
    let (request, exchange) = caller.begin(&body, ask).await?;
    let secrets = caller.app.secrets.clone();
    if streams == Some(true) {
        let (session, begun) = (request.session.clone(), response(&request, "in_progress"));
        let mut stream = Stream { request, secrets, events: Vec::new(), sequence: 0, index: 0, text: None };
        stream.emit("created", json!({"response": begun}));
        stream.emit("in_progress", json!({"response": begun}));
        let first = std::mem::take(&mut stream.events);
        return Ok(caller.answer(&session, exchange.stream(first, move |step| stream.tell(step))));
    }
    let (session, finish) = exchange.wait().await;
    Ok(caller.answer(&session, finish.answered().map(|outcome| Json(answered(&request, &outcome, &secrets)))))
}

pub(super) async fn show(caller: Caller, Path(id): Path<String>) -> Result<Json<Value>, ApiError> {
    let request = caller.request(PREFIX, id).await?;
    Ok(Json(match finish_of(&caller.app, &request).await {
        None => response(&request, "in_progress"),
        Some(Finish::Broken(error)) => return Err(error),
        Some(finish) if finish.was_stopped() => response(&request, "cancelled"),
        Some(finish) => match finish.answered() {
            Ok(outcome) => answered(&request, &outcome, &caller.app.secrets),
            Err(error) => failed(&request, &error),
        },
    }))
}

pub(super) async fn delete(caller: Caller, Path(id): Path<String>) -> Result<Json<Value>, ApiError> {
    let request = caller.request(PREFIX, id.clone()).await?;
    caller.app.stored(move |store| store.withdraw_request(&request)).await?;
    Ok(Json(json!({"id": id, "object": "response", "deleted": true})))
}

fn response(request: &ApiRequest, status: &str) -> Value {
    json!({
        "id": request.id,
        "object": "response",
        "created_at": request.created_at.timestamp(),
        "model": request.model,
        "status": status,
        "error": null,
        "output": [],
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
    })
}

fn failed(request: &ApiRequest, error: &ApiError) -> Value {
    let mut response = response(request, "failed");
    response["error"] = json!({"code": "server_error", "message": error.body()["error"]["message"]});
    response
}

fn answered(request: &ApiRequest, outcome: &Outcome, secrets: &Secrets) -> Value {
    let (end, mut output) = (&outcome.end, Vec::new());
    for step in &end.messages {
        match step {
            Message::Assistant(reply) => {
                output.extend(
                    reply.calls.iter().map(|made| call(&made.id, &made.name, &secrets.mask(&made.arguments))),
                );
            }
            Message::ToolResult { call_id, text, .. } => {
                output.push(call_output(call_id, &secrets.mask(text)))
            }
            Message::User { .. } => {}
        }
    }
    output.push(message(&message_id(request, output.len()), Some(&outcome.answer)));
    let mut response = response(request, if end.cut_off { "incomplete" } else { "completed" });
    response["incomplete_details"] = json!(end.cut_off.then(|| json!({"reason": "max_output_tokens"})));
    (response["output"], response["usage"]) = (output.into(), outcome.usage());
    // Clients require the two counts that the store does not keep apart.
    response["usage"]["input_tokens_details"] =
        json!({"cached_tokens": end.cached_tokens, "cache_write_tokens": 0});
    response["usage"]["output_tokens_details"] = json!({"reasoning_tokens": 0});
    response
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments, "status": "completed"})
}

fn call_output(id: &str, text: &str) -> Value {
    json!({"type": "function_call_output", "id": format!("fco_{id}"), "call_id": id, "output": text, "status": "completed"})
}

fn message_id(request: &ApiRequest, index: usize) -> String {
    format!("msg_{}_{index}", request.id.trim_start_matches(PREFIX))
}

/// Without `text`, it has only begun.
fn message(id: &str, text: Option<&str>) -> Value {
    let status = if text.is_some() { "completed" } else { "in_progress" };
    json!({"type": "message", "id": id, "role": "assistant", "status": status, "content": Vec::from_iter(text.map(part))})
}

fn part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

impl Stream {
    fn tell(&mut self, step: Step) -> Vec<Event> {
        match step {
            Step::Seen(Happening::Text { text }) => self.write(&text),
            Step::Seen(Happening::Discard) => self.close_message(),
            // The items are the conversation's own, as the finished response lists them.
            Step::Seen(Happening::Call { id, .. } | Happening::Result { id, .. })
                if id.starts_with(crate::domain::ToolCall::DELEGATED) => {}
            Step::Seen(Happening::Call { id, name, arguments, .. }) => {
                self.item(&call(&id, &name, &arguments.to_string()))
            }
            Step::Seen(Happening::Result { id, text, .. }) => self.item(&call_output(&id, &text)),
            Step::Seen(_) => {}
            Step::End(_, finish) => match finish.answered() {
                Ok(outcome) => self.close(&outcome),
                Err(error) => self.emit("failed", json!({"response": failed(&self.request, &error)})),
            },
        }
        std::mem::take(&mut self.events)
    }

    fn emit(&mut self, kind: &str, mut fields: Value) {
        let name = format!("response.{kind}");
        (fields["type"], fields["sequence_number"]) = (json!(name), json!(self.sequence));
        self.sequence += 1;
        self.events.push(named(&name, &fields));
    }

    fn emit_in_message(&mut self, kind: &str, mut fields: Value) {
        (fields["output_index"], fields["content_index"]) = (json!(self.index), json!(0));
        fields["item_id"] = json!(message_id(&self.request, self.index));
        self.emit(kind, fields);
    }

    fn emit_item(&mut self, state: &str, item: &Value) {
        self.emit(&format!("output_item.{state}"), json!({"output_index": self.index, "item": item}));
    }

    fn item(&mut self, item: &Value) {
        self.close_message();
        self.emit_item("added", item);
        self.emit_item("done", item);
        self.index += 1;
    }

    fn write(&mut self, text: &str) {
        if self.text.is_none() {
            self.emit_item("added", &message(&message_id(&self.request, self.index), None));
            self.emit_in_message("content_part.added", json!({"part": part("")}));
        }
        self.text.get_or_insert_default().push_str(text);
        if !text.is_empty() {
            self.emit_in_message("output_text.delta", json!({"delta": text, "logprobs": []}));
        }
    }

    fn close_message(&mut self) {
        let Some(text) = self.text.take() else { return };
        self.emit_in_message("output_text.done", json!({"text": text, "logprobs": []}));
        self.emit_in_message("content_part.done", json!({"part": part(&text)}));
        self.emit_item("done", &message(&message_id(&self.request, self.index), Some(&text)));
        self.index += 1;
    }

    fn close(&mut self, outcome: &Outcome) {
        let rest = remainder(self.text.as_deref().unwrap_or_default(), &outcome.answer);
        if rest.is_none() {
            self.close_message();
        }
        self.write(rest.unwrap_or(&outcome.answer));
        let mut response = answered(&self.request, outcome, &self.secrets);
        // Asides were items of the stream, and are none of the stored response.
        if let Some(answer) = response["output"].as_array_mut().and_then(|items| items.last_mut()) {
            answer["id"] = json!(message_id(&self.request, self.index));
        }
        self.close_message();
        self.emit(
            if outcome.end.cut_off { "incomplete" } else { "completed" },
            json!({"response": response}),
        );
    }
}
