//! What the fake refuses: any field, type or value outside the vendors' SDK types, and a history out of order.
//!
//! The shapes follow `anthropic` 2.25.0, `openai` 3.76.1 and `botocore` 1.45.8, and hold the part of each
//! that a request of ours may use. Limits on ids, blank texts and cache marks are stricter than those types.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::model::Wire;

/// In a shape, `name?` is an optional field, a list holds one or more of any of its entries,
/// `{"either": [..]}` is a choice, and `=a|b` is one of those strings.
fn fits(shape: &Value, value: &Value) -> bool {
    let any_of = |shapes: &[Value], value| shapes.iter().any(|shape| fits(shape, value));
    let text = value.as_str().unwrap_or_default();
    let is_id = |longest| {
        (1..=longest).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    match shape {
        Value::Array(shapes) => value
            .as_array()
            .is_some_and(|items| !items.is_empty() && items.iter().all(|it| any_of(shapes, it))),
        Value::Object(fields) if fields.contains_key("either") => any_of(items(&fields["either"]), value),
        Value::Object(fields) => value.as_object().is_some_and(|given| {
            let shape_of = |name: &String| fields.get(name).or(fields.get(&format!("{name}?")));
            fields.keys().all(|name| name.ends_with('?') || given.contains_key(name))
                && given.iter().all(|(name, value)| shape_of(name).is_some_and(|shape| fits(shape, value)))
        }),
        Value::String(kind) => match kind.as_str() {
            "string" => value.is_string(),
            "text" => !text.trim().is_empty(),
            "count" => value.as_u64().is_some_and(|count| count > 0),
            "object" => value.is_object(),
            "list" => value.is_array(),
            "id" => is_id(64),
            "short id" => is_id(40),
            "arguments" => serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed.is_object()),
            "base64" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
            "data url" => text.starts_with("data:image/") && text.contains(";base64,"),
            words => words.strip_prefix('=').unwrap().split('|').any(|word| word == text),
        },
        exact => exact == value,
    }
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn shape(wire: Wire) -> Value {
    let openai_effort = "=none|minimal|low|medium|high|xhigh|max";
    let effort = json!({"effort": "=low|medium|high|xhigh|max"});
    let thinking =
        json!({"either": [{"type": "=adaptive|disabled"}, {"type": "=enabled", "budget_tokens": "count"}]});
    let mark = json!({"type": "=ephemeral"});
    let text = json!({"type": "=text", "text": "text", "cache_control?": mark});
    match wire {
        // With OpenRouter's cache marks and reasoning, and Gemini's signatures.
        Wire::Chat => {
            let image = json!({"type": "=image_url", "image_url": {"url": "data url"}});
            let call = json!({"type": "=function", "id": "short id", "function": {"name": "id", "arguments": "arguments"},
                "extra_content?": {"google": {"thought_signature": "text"}}});
            json!({
                "model": "text", "stream": true, "stream_options": {"include_usage": true},
                "tools?": [{"type": "=function", "function": {"name": "id", "description": "string", "parameters": "object"}}],
                "tool_choice?": "=none", "max_tokens?": "count", "max_completion_tokens?": "count",
                "reasoning_effort?": openai_effort, "reasoning?": {"effort": openai_effort},
                "messages": [
                    {"role": "=system|developer", "content": {"either": ["string", [text]]}},
                    {"role": "=user", "content": {"either": ["text", [text, image]]}},
                    {"role": "=assistant", "content": {"either": [null, "text", [text]]}, "tool_calls?": [call],
                        "reasoning_details?": ["object"]},
                    {"role": "=tool", "tool_call_id": "short id", "content": {"either": ["text", [text]]}},
                ],
            })
        }
        Wire::Responses => json!({
            "model": "text", "stream": true, "store": false, "instructions?": "text",
            "tools?": [{"type": "=function", "name": "id", "description?": "string", "parameters": "object", "strict": false}],
            "tool_choice?": "=none", "max_output_tokens?": "count", "reasoning?": {"effort": openai_effort},
            "include?": ["=reasoning.encrypted_content"],
            "input": [
                {"type": "=message", "role": "=user", "content": [
                    {"type": "=input_text", "text": "string"},
                    {"type": "=input_image", "image_url": "data url", "detail": "=auto|low|high"},
                ]},
                {"type": "=message", "role": "=assistant", "content": "string", "phase?": "=commentary|final_answer"},
                {"type": "=message", "role": "=assistant", "id": "id", "status": "=completed", "phase?": "=commentary|final_answer",
                    "content": [{"type": "=output_text", "text": "string", "annotations": "list"}]},
                {"type": "=reasoning", "id": "id", "summary": "list", "encrypted_content": "text"},
                {"type": "=function_call", "id?": "id", "call_id": "id", "name": "id", "arguments": "arguments"},
                {"type": "=function_call_output", "call_id": "id", "output": "string"},
            ],
        }),
        Wire::Messages => json!({
            "model": "text", "stream": true, "max_tokens": "count", "system?": [text],
            "tools?": [{"name": "id", "description?": "string", "input_schema": "object"}],
            "tool_choice?": {"type": "=none"}, "thinking?": thinking, "output_config?": effort,
            "messages": [
                {"role": "=user", "content": [
                    text,
                    {"type": "=image", "cache_control?": mark, "source":
                        {"type": "=base64", "media_type": "=image/jpeg|image/png|image/gif|image/webp", "data": "base64"}},
                    {"type": "=tool_result", "tool_use_id": "id", "content": "text", "cache_control?": mark},
                ]},
                {"role": "=assistant", "content": [
                    text,
                    {"type": "=thinking", "thinking": "string", "signature": "text"},
                    {"type": "=redacted_thinking", "data": "text"},
                    {"type": "=tool_use", "id": "id", "name": "id", "input": "object", "cache_control?": mark},
                ]},
            ],
        }),
        Wire::Converse => {
            let (text, mark) = (json!({"text": "text"}), json!({"cachePoint": {"type": "=default"}}));
            json!({
                "system?": [text, mark], "inferenceConfig?": {"maxTokens": "count"}, "outputConfig?": effort,
                "toolConfig?": {"tools": [{"toolSpec": {"name": "id", "description?": "text", "inputSchema": {"json": "object"}}}]},
                "additionalModelRequestFields?": {"thinking": thinking},
                "messages": [
                    {"role": "=user", "content": [
                        text, mark,
                        {"image": {"format": "=png|jpeg|gif|webp", "source": {"bytes": "base64"}}},
                        {"toolResult": {"toolUseId": "id", "content": [text]}},
                    ]},
                    {"role": "=assistant", "content": [
                        text, mark,
                        {"reasoningContent": {"reasoningText": {"text": "string", "signature": "text"}}},
                        {"reasoningContent": {"redactedContent": "base64"}},
                        {"toolUse": {"toolUseId": "id", "name": "id", "input": "object"}},
                    ]},
                ],
            })
        }
    }
}

/// A block or a message, as far as its place in the history matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step<'a> {
    Call(&'a str),
    Result(&'a str),
    Reasoning,
    User,
    Assistant,
}

pub(super) fn steps(wire: Wire, body: &Value) -> Vec<Step<'_>> {
    fn step<'a>(role: &Value, block: &'a Value) -> Step<'a> {
        let first = |pointers: &[&str]| pointers.iter().find_map(|at| block.pointer(at)?.as_str());
        let id = first(&[
            "/call_id",
            "/tool_call_id",
            "/tool_use_id",
            "/toolUse/toolUseId",
            "/toolResult/toolUseId",
            "/id",
        ]);
        let kind = first(&["/type"]).or(block.as_object().unwrap().keys().next().map(String::as_str));
        match kind.unwrap() {
            "function" | "function_call" | "tool_use" | "toolUse" => Step::Call(id.unwrap()),
            "function_call_output" | "tool_result" | "toolResult" => Step::Result(id.unwrap()),
            _ if role == "tool" => Step::Result(id.unwrap()),
            kind if kind.contains("reasoning") || kind.contains("thinking") => Step::Reasoning,
            _ if role == "assistant" => Step::Assistant,
            _ => Step::User,
        }
    }
    let mut steps = Vec::new();
    for message in items(&body["messages"]).iter().chain(items(&body["input"])) {
        let blocks: Vec<&Value> = match wire {
            Wire::Responses => vec![message],
            Wire::Chat => items(&message["reasoning_details"])
                .iter()
                .chain([message])
                .chain(items(&message["tool_calls"]))
                .collect(),
            _ => {
                items(&message["content"]).iter().filter(|block| block.get("cachePoint").is_none()).collect()
            }
        };
        steps.extend(blocks.into_iter().map(|block| step(&message["role"], block)));
    }
    steps
}

pub(super) fn cache_marks(raw: &str) -> usize {
    raw.matches("\"cache_control\"").count() + raw.matches("\"cachePoint\"").count()
}

pub(super) fn check(wire: Wire, raw: &str) -> Result<(), &'static str> {
    let demand = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    let body: Value = serde_json::from_str(raw).map_err(|_| "not JSON")?;
    demand(fits(&shape(wire), &body), "a field is missing, unknown or of the wrong type")?;
    demand(cache_marks(raw) <= 4, "too many cache marks")?;
    demand(body["tool_choice"].is_null() || body["tools"].is_array(), "a choice without tools")?;
    if let Wire::Messages | Wire::Converse = wire {
        let mut turns = items(&body["messages"]).iter().zip(["user", "assistant"].into_iter().cycle());
        demand(turns.all(|(message, role)| message["role"] == role), "roles out of turn")?;
        let first = |pointers: [&str; 2]| pointers.iter().find_map(|at| body.pointer(at)?.as_u64());
        if let Some(budget) =
            first(["/thinking/budget_tokens", "/additionalModelRequestFields/thinking/budget_tokens"])
        {
            let limit = first(["/max_tokens", "/inferenceConfig/maxTokens"]).unwrap_or_default();
            demand((1024..limit).contains(&budget), "a budget out of range")?;
        }
    }
    let (steps, mut open) = (steps(wire, &body), Vec::new());
    for (at, step) in steps.iter().enumerate() {
        match step {
            Step::Call(id) => {
                demand(wire != Wire::Converse || body["toolConfig"].is_object(), "calls without tools")?;
                demand(!steps[..at].contains(step), "an id is used twice")?;
                open.push(id);
            }
            Step::Result(id) => {
                demand(open.contains(&id), "a result without a call")?;
                open.retain(|other| *other != id);
            }
            Step::User => demand(open.is_empty(), "a call without a result")?,
            Step::Reasoning => {
                demand(steps.get(at + 1).is_some_and(|next| *next != Step::User), "lone reasoning")?
            }
            Step::Assistant => {}
        }
    }
    demand(open.is_empty(), "a call without a result")
}

#[test]
fn the_fake_refuses_what_it_should() {
    let user = json!({"role": "user", "content": [{"type": "text", "text": "Hi"}]});
    let with = |role: &str, block: Value| json!([user, {"role": role, "content": [block]}]);
    let checked = |messages: &Value| {
        check(
            Wire::Messages,
            &json!({"model": "m", "stream": true, "max_tokens": 1, "messages": messages}).to_string(),
        )
    };
    assert_eq!(checked(&with("assistant", json!({"type": "text", "text": "Hi"}))), Ok(()));
    for messages in [
        with("user", json!({"type": "text", "text": "Hi"})),
        with("assistant", json!({"type": "text", "text": " "})),
        with("assistant", json!({"type": "text", "text": "Hi", "extra": 1})),
        with("assistant", json!({"type": "thinking", "thinking": "", "signature": "c2ln"})),
        with("assistant", json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
    ] {
        assert!(checked(&messages).is_err(), "{messages}");
    }
}
