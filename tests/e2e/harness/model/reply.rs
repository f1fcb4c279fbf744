//! What the scripted model can answer, and how that looks on the wire.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{Hold, NAME, Request};

/// Stands for the request's number, so that scripted calls get ids that never repeat.
const NUMBER: &str = "{request}";

#[derive(Clone)]
pub enum Reply {
    Stream {
        deltas: Vec<Value>,
        end: End,
    },
    /// The body's chunks, byte for byte.
    Raw(Vec<Vec<u8>>),
    /// Says the first text, and the second when it is released.
    Halting(&'static str, Hold, String),
    Error {
        status: u16,
        message: String,
    },
}

#[derive(Clone, Copy)]
pub enum End {
    /// The `finish_reason`, then usage and `[DONE]`.
    Finish(&'static str),
    Cut,
    Stall,
}

impl Reply {
    pub fn say(text: &str) -> Self {
        let letters: Vec<char> = text.chars().collect();
        let pieces =
            letters.chunks(letters.len() / 8 + 1).map(|piece| json!({"content": String::from_iter(piece)}));
        Self::deltas(pieces.collect())
    }

    /// In place of the usual 100 tokens in and 10 out.
    pub fn with_usage(text: &str, usage: Value) -> Self {
        let choice = json!({"index": 0, "delta": {"content": text}, "finish_reason": "stop"});
        let data = [json!({"choices": [choice]}), json!({"choices": [], "usage": usage})];
        let data = data.iter().map(Value::to_string).chain(["[DONE]".to_owned()]);
        Self::Raw(data.map(|data| format!("data: {data}\n\n").into_bytes()).collect())
    }

    pub fn echo(request: &Request) -> Self {
        Self::say(&format!("echo: {}", request.said().pop().unwrap_or_default()))
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls(&[(tool, &arguments.to_string())])
    }

    /// Several calls in one step. The arguments are text, so they can be malformed.
    pub fn calls(calls: &[(&str, &str)]) -> Self {
        let fragments = calls.iter().enumerate().flat_map(|(index, (tool, arguments))| {
            let (head, tail) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
            let id = format!("call_{NUMBER}_{index}");
            [
                json!({"index": index, "id": id, "type": "function", "function": {"name": tool, "arguments": ""}}),
                json!({"index": index, "function": {"arguments": head}}),
                json!({"index": index, "function": {"arguments": tail}}),
            ]
        });
        Self::deltas(fragments.map(|fragment| json!({"tool_calls": [fragment]})).collect())
    }

    /// One chunk for each `delta` object.
    pub fn deltas(deltas: Vec<Value>) -> Self {
        let calls = deltas.iter().any(|delta| delta.get("tool_calls").is_some());
        Self::Stream { deltas, end: End::Finish(if calls { "tool_calls" } else { "stop" }) }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::Error { status, message: message.to_owned() }
    }

    /// The stream closes without its end.
    pub fn cut(self) -> Self {
        self.ending(End::Cut)
    }

    /// The stream stays open, and nothing more comes.
    pub fn stalled(self) -> Self {
        self.ending(End::Stall)
    }

    pub fn finish_reason(self, reason: &'static str) -> Self {
        self.ending(End::Finish(reason))
    }

    fn ending(self, end: End) -> Self {
        let Self::Stream { deltas, .. } = self else { panic!("only a stream has an end") };
        Self::Stream { deltas, end }
    }

    pub(super) fn into_response(self, number: usize) -> Response {
        let mut pause = None;
        let (chunks, stalls) = match self {
            Self::Halting(first, hold, rest) => {
                pause = Some(hold);
                (
                    events(
                        vec![json!({"content": first}), json!({"content": rest})],
                        End::Finish("stop"),
                        number,
                    ),
                    false,
                )
            }
            Self::Stream { deltas, end } => (events(deltas, end, number), matches!(end, End::Stall)),
            Self::Raw(chunks) => (chunks, false),
            Self::Error { status, message } => {
                let body = Json(json!({"error": {"message": message, "type": "api_error", "code": null}}));
                return (StatusCode::from_u16(status).unwrap(), body).into_response();
            }
        };
        // Yielding lets each chunk leave by itself.
        let chunks = stream::iter(chunks).enumerate().then(move |(index, chunk)| {
            let pause = pause.clone().filter(|_| index == 2);
            async move {
                tokio::task::yield_now().await;
                if let Some(Hold(hold)) = pause {
                    hold.change(|hold| hold.reached = true);
                    hold.until(|hold| hold.released).await;
                }
                Ok::<_, Infallible>(chunk)
            }
        });
        let body = Body::from_stream(chunks.chain(stream::pending().take(usize::from(stalls))));
        ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
    }
}

fn events(deltas: Vec<Value>, end: End, number: usize) -> Vec<Vec<u8>> {
    let chunk = |choices: Value, usage: Value| {
        let id = format!("chatcmpl-{number}");
        json!({"id": id, "object": "chat.completion.chunk", "model": NAME, "choices": choices, "usage": usage})
            .to_string()
    };
    let choice = |delta: Value, reason: Option<&str>| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null)
    };
    let mut data = vec![choice(json!({"role": "assistant", "content": ""}), None)];
    data.extend(deltas.into_iter().map(|delta| choice(delta, None).replace(NUMBER, &number.to_string())));
    if let End::Finish(reason) = end {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        data.extend([choice(json!({}), Some(reason)), chunk(json!([]), usage), "[DONE]".to_owned()]);
    }
    data.into_iter().map(|data| format!("data: {data}\n\n").into_bytes()).collect()
}
