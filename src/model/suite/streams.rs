//! One answer, as each wire streams it.

use serde_json::{Value, json};

use crate::model::Wire;
use crate::model::tests::{delta, finish};

#[derive(Clone, Copy)]
pub(super) enum Block {
    /// With this signature, which is empty if the block was cut short.
    Thinking(&'static str),
    Text(&'static str),
    /// Of the tool `todo`: the id, and the arguments.
    Call(&'static str, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Done,
    Limit,
    Filtered,
    /// An error event in place of the end.
    Throttled,
    Failed,
}

pub(super) struct Stream {
    pub(super) bytes: Vec<u8>,
    /// From this length on, the stream holds its stop reason.
    pub(super) whole_from: usize,
}

type Event = (&'static str, Value);

pub(super) fn stream(wire: Wire, blocks: &[Block], end: End) -> Stream {
    let mut events: Vec<Event> = match wire {
        Wire::Chat => vec![("", delta(json!({"role": "assistant"})))],
        Wire::Responses => {
            vec![("response.created", json!({"response": {"status": "in_progress", "error": null}}))]
        }
        Wire::Messages => {
            let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 64, "cache_creation_input_tokens": 16, "output_tokens": 1});
            vec![("message_start", json!({"message": {"content": [], "usage": usage}})), ("ping", json!({}))]
        }
        Wire::Converse => vec![("messageStart", json!({"role": "assistant"}))],
    };
    let write = match wire {
        Wire::Chat => chat,
        Wire::Responses => responses,
        Wire::Messages => messages,
        Wire::Converse => converse,
    };
    events.extend(blocks.iter().enumerate().flat_map(|(index, block)| write(index, *block)));
    let stop_at = events.len();
    events.extend(ending(wire, end));
    let events: Vec<Vec<u8>> = events.into_iter().map(|event| encode(wire, event)).collect();
    let blank_line = if wire == Wire::Converse { 0 } else { 2 };
    Stream { bytes: events.concat(), whole_from: events[..=stop_at].concat().len() - blank_line }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn chat(index: usize, block: Block) -> Vec<Event> {
    let detail = |text: &str, signature: &str| json!({"reasoning_details": [{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": index, "text": text, "signature": signature}]});
    let deltas = match block {
        Block::Thinking(signature) => vec![detail("pl", ""), detail("an", ""), detail("", signature)],
        Block::Text(text) => halves(text).map(|text| json!({"content": text})).into(),
        Block::Call(id, arguments) => {
            let [head, tail] = halves(arguments);
            vec![
                json!({"tool_calls": [{"index": index, "id": id, "function": {"name": "todo", "arguments": head}}]}),
                json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]}),
            ]
        }
    };
    deltas.into_iter().map(|fields| ("", delta(fields))).collect()
}

fn responses(index: usize, block: Block) -> Vec<Event> {
    let (mut item, grows, kind, text) = match block {
        Block::Thinking(signature) => (
            json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "plan"}], "encrypted_content": signature}),
            ("encrypted_content", json!("partial")),
            "response.reasoning_summary_text.delta",
            "plan",
        ),
        Block::Text(text) => (
            json!({"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": text}]}),
            ("content", json!([])),
            "response.output_text.delta",
            text,
        ),
        Block::Call(id, arguments) => (
            json!({"type": "function_call", "call_id": id, "name": "todo", "arguments": arguments}),
            ("arguments", json!("")),
            "response.function_call_arguments.delta",
            arguments,
        ),
    };
    item["id"] = format!("item_{index}").into();
    let mut begun = item.clone();
    begun[grows.0] = grows.1;
    let mut events = vec![("response.output_item.added", json!({"output_index": index, "item": begun}))];
    events.extend(halves(text).map(|text| (kind, json!({"output_index": index, "delta": text}))));
    events.push(("response.output_item.done", json!({"output_index": index, "item": item})));
    events
}

fn messages(index: usize, block: Block) -> Vec<Event> {
    let (start, deltas) = match block {
        Block::Thinking(signature) => {
            let mut deltas =
                Vec::from(halves("plan").map(|text| json!({"type": "thinking_delta", "thinking": text})));
            deltas.push(json!({"type": "signature_delta", "signature": signature}));
            (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
        }
        Block::Text(text) => (
            json!({"type": "text", "text": ""}),
            halves(text).map(|text| json!({"type": "text_delta", "text": text})).into(),
        ),
        Block::Call(id, arguments) => (
            json!({"type": "tool_use", "id": id, "name": "todo", "input": {}}),
            halves(arguments).map(|text| json!({"type": "input_json_delta", "partial_json": text})).into(),
        ),
    };
    let mut events = vec![("content_block_start", json!({"index": index, "content_block": start}))];
    events
        .extend(deltas.iter().map(|delta| ("content_block_delta", json!({"index": index, "delta": delta}))));
    events.push(("content_block_stop", json!({"index": index})));
    events
}

fn converse(index: usize, block: Block) -> Vec<Event> {
    let mut events = Vec::new();
    let deltas: Vec<Value> = match block {
        Block::Thinking(signature) => [("text", "pl"), ("text", "an"), ("signature", signature)]
            .map(|(field, text)| json!({"reasoningContent": {field: text}}))
            .into(),
        Block::Text(text) => halves(text).map(|text| json!({"text": text})).into(),
        Block::Call(id, arguments) => {
            let start = json!({"toolUse": {"toolUseId": id, "name": "todo"}});
            events.push(("contentBlockStart", json!({"contentBlockIndex": index, "start": start})));
            halves(arguments).map(|text| json!({"toolUse": {"input": text}})).into()
        }
    };
    events.extend(
        deltas.iter().map(|delta| ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}))),
    );
    events.push(("contentBlockStop", json!({"contentBlockIndex": index})));
    events
}

fn ending(wire: Wire, end: End) -> Vec<Event> {
    let pick = |words: [&'static str; 5]| words[end as usize];
    let fails = matches!(end, End::Throttled | End::Failed);
    let details = json!({"cached_tokens": 64, "cache_write_tokens": 16});
    match wire {
        Wire::Chat => {
            match pick(["stop", "length", "content_filter", "rate_limit_exceeded", "server_error"]) {
                code if fails => vec![("", json!({"error": {"code": code, "message": "oops"}}))],
                reason => {
                    let usage = json!({"prompt_tokens": 90, "completion_tokens": 7, "prompt_tokens_details": details});
                    vec![("", finish(reason)), ("", json!({"choices": [], "usage": usage}))]
                }
            }
        }
        Wire::Responses => {
            let usage = json!({"input_tokens": 90, "output_tokens": 7, "input_tokens_details": details});
            let word =
                pick(["", "max_output_tokens", "content_filter", "rate_limit_exceeded", "server_error"]);
            vec![match end {
                End::Done => {
                    ("response.completed", json!({"response": {"status": "completed", "usage": usage}}))
                }
                End::Limit | End::Filtered => (
                    "response.incomplete",
                    json!({"response": {"status": "incomplete", "incomplete_details": {"reason": word}, "usage": usage}}),
                ),
                End::Throttled => ("error", json!({"code": word, "message": "oops"})),
                End::Failed => {
                    ("response.failed", json!({"response": {"error": {"code": word, "message": "oops"}}}))
                }
            }]
        }
        Wire::Messages => {
            match pick(["end_turn", "max_tokens", "refusal", "rate_limit_error", "overloaded_error"]) {
                kind if fails => vec![("error", json!({"error": {"type": kind, "message": "oops"}}))],
                reason => vec![
                    (
                        "message_delta",
                        json!({"delta": {"stop_reason": reason}, "usage": {"input_tokens": null, "output_tokens": 7}}),
                    ),
                    ("message_stop", json!({})),
                ],
            }
        }
        Wire::Converse => {
            match pick([
                "end_turn",
                "max_tokens",
                "content_filtered",
                "throttlingException",
                "modelStreamErrorException",
            ]) {
                kind if fails => vec![(kind, json!({"message": "oops"}))],
                reason => {
                    let usage = json!({"inputTokens": 10, "cacheReadInputTokens": 64, "cacheWriteInputTokens": 16, "outputTokens": 7, "totalTokens": 97});
                    vec![
                        ("messageStop", json!({"stopReason": reason})),
                        ("metadata", json!({"usage": usage})),
                    ]
                }
            }
        }
    }
}

fn encode(wire: Wire, (name, mut data): Event) -> Vec<u8> {
    match wire {
        Wire::Chat => format!("data: {data}\n\n").into_bytes(),
        Wire::Converse => frame(name, &data),
        Wire::Responses | Wire::Messages => {
            data["type"] = name.into();
            format!("event: {name}\ndata: {data}\n\n").into_bytes()
        }
    }
}

pub(super) fn frame(name: &str, payload: &Value) -> Vec<u8> {
    let kind = if name.ends_with("Exception") { "exception" } else { "event" };
    let mut headers = Vec::new();
    for (name, value) in [(":message-type", kind), (&format!(":{kind}-type"), name)] {
        headers.extend(
            [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat(),
        );
    }
    let sealed = |mut bytes: Vec<u8>| {
        let mut crc = flate2::Crc::new();
        crc.update(&bytes);
        bytes.extend(crc.sum().to_be_bytes());
        bytes
    };
    let payload = payload.to_string().into_bytes();
    let lengths =
        [headers.len() + payload.len() + 16, headers.len()].map(|length| (length as u32).to_be_bytes());
    sealed([sealed(lengths.concat()), headers, payload].concat())
}
