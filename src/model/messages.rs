//! The Anthropic Messages transport.

use std::borrow::Cow;

use reqwest::header::{HeaderMap, HeaderValue};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::{Value, json};

use super::Model;
use super::assembly::{Assembly, count_in, text_in};
use super::calls::Draft;
use super::failure::Failure;
use super::http::{Answer, Key, secret_header};
use super::prompt::{self, Encoded, Input, MARKED_MESSAGES, Piece, Prompt, Role};
use crate::domain::Usage;

pub(super) const PATH: &str = "/messages";
/// What Anthropic's own SDK sends, with the key as a bearer token.
const CURRENT_VERSION: &str = "2026-10-21";
/// What other servers imitate. Some of them look for the key in `x-api-key` alone.
const FIRST_VERSION: &str = "2023-06-01";

pub(super) async fn send(prompt: &Prompt<'_>, key: &Key) -> Result<Answer, Failure> {
    let (model, body) = (prompt.model, Body::new(prompt));
    let path = versioned(model, PATH);
    model.server.post_with(&path, key, |request| request.headers(headers(model, key)).json(&body)).await
}

pub(super) async fn get(model: &Model, key: &Key, path: &str) -> Result<Value, Failure> {
    model.server.get(&versioned(model, path), key, headers(model, key)).await
}

/// Anthropic writes its address without the version, and local servers write theirs with it.
fn versioned(model: &Model, path: &str) -> String {
    if model.server.address().ends_with("/v1") { path.to_owned() } else { format!("/v1{path}") }
}

fn headers(model: &Model, key: &Key) -> HeaderMap {
    let is_current = model.provider.has_current_messages_api;
    let mut headers = HeaderMap::new();
    let version = if is_current { CURRENT_VERSION } else { FIRST_VERSION };
    headers.insert("anthropic-version", HeaderValue::from_static(version));
    let secret = key.secret.as_ref().filter(|_| !is_current);
    if let Some(secret) = secret.and_then(|secret| secret_header(secret.expose_secret())) {
        headers.insert("x-api-key", secret);
    }
    headers
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    max_tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    stream: bool,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Entry<'a> {
    role: Role,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMark>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum CacheMark {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: Input<'a>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: &'a str,
    },
    #[serde(untagged)]
    Unchanged(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: Encoded<'a>,
}

impl<'a> Body<'a> {
    fn new(prompt: &Prompt<'a>) -> Self {
        let (model, request, turns) = (prompt.model, prompt.request, prompt.turns());
        let mark = model.claude_version().map(|_| CacheMark::Ephemeral);
        let system = Marked { block: Block::Text { text: request.system }, cache_control: mark };
        let messages = turns.iter().enumerate().map(|(at, turn)| {
            let mut content: Vec<_> = turn
                .pieces
                .iter()
                .map(|piece| Marked { block: block(*piece), cache_control: None })
                .collect();
            if let Some(last) = content.last_mut().filter(|_| at + MARKED_MESSAGES >= turns.len()) {
                last.cache_control = mark;
            }
            Entry { role: turn.role, content }
        });
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            input_schema: &tool.parameters,
        });
        let thinking = model.thinking(prompt.effort, &turns);
        Self {
            model: &model.name,
            tools: tools.collect(),
            system: if request.system.trim().is_empty() { Vec::new() } else { vec![system] },
            messages: messages.collect(),
            tool_choice: prompt.forbids_tools().then(|| json!({"type": "none"})),
            max_tokens: model.output_reserve(),
            thinking: thinking.config,
            output_config: thinking.effort.map(|effort| json!({"effort": effort})),
            stream: true,
        }
    }
}

fn block(piece: Piece<'_>) -> Block<'_> {
    match piece {
        Piece::Text(text, _) => Block::Text { text },
        Piece::Image(image) => {
            Block::Image { source: Source { media_type: &image.media_type, data: Encoded::Bare(image) } }
        }
        Piece::Reasoning(block) => Block::Unchanged(block),
        Piece::Call(call, _) => Block::ToolUse {
            id: prompt::acceptable_id(&call.id),
            name: prompt::acceptable_name(&call.name),
            input: Input(call),
        },
        Piece::Result { call_id, text } => {
            Block::ToolResult { tool_use_id: prompt::acceptable_id(call_id), content: text }
        }
    }
}

pub(super) fn add_event(assembly: &mut Assembly, event: Value) -> Result<(), Failure> {
    let (index, delta) = (event["index"].as_i64(), &event["delta"]);
    match (text_in(&event["type"]), text_in(&delta["type"])) {
        ("message_start", _) => add_usage(&mut assembly.usage, &event["message"]["usage"]),
        ("content_block_start", _) => add_block(assembly, index, &event["content_block"])?,
        ("content_block_delta", "text_delta") => assembly.add_text(text_in(&delta["text"]))?,
        ("content_block_delta", "input_json_delta") => {
            assembly.add_call(Draft::new(index, "", "", text_in(&delta["partial_json"])), Value::Null)?;
        }
        ("content_block_delta", "thinking_delta") => {
            assembly.extend_reasoning(index, "thinking", text_in(&delta["thinking"]))?;
        }
        ("content_block_delta", "signature_delta") => {
            // Unlike the other deltas, this one is the whole value.
            assembly.reasoning(index).and_then(|block| block.remove("signature"));
            assembly.extend_reasoning(index, "signature", text_in(&delta["signature"]))?;
        }
        ("message_delta", _) => {
            add_usage(&mut assembly.usage, &event["usage"]);
            assembly.stop(delta["stop_reason"].as_str());
        }
        ("message_stop", _) => assembly.close(),
        _ => {}
    }
    Ok(())
}

pub(super) fn add_whole(assembly: &mut Assembly, message: Value) -> Result<(), Failure> {
    for (block, index) in message["content"].as_array().ok_or(Failure::NotAnApi)?.iter().zip(0..) {
        add_block(assembly, Some(index), block)?;
    }
    add_usage(&mut assembly.usage, &message["usage"]);
    assembly.stop(message["stop_reason"].as_str());
    Ok(())
}

fn add_block(assembly: &mut Assembly, index: Option<i64>, block: &Value) -> Result<(), Failure> {
    match text_in(&block["type"]) {
        "text" => assembly.add_text(text_in(&block["text"])),
        "thinking" | "redacted_thinking" => {
            assembly.end_text(Value::Null)?;
            assembly.add_reasoning(index, block.clone())
        }
        "tool_use" => {
            assembly.end_text(Value::Null)?;
            // In a stream the input starts as `{}`, and the deltas replace that.
            let is_given = block["input"].as_object().is_some_and(|input| !input.is_empty());
            let input = if is_given { block["input"].to_string() } else { String::new() };
            assembly.add_call(
                Draft::new(index, text_in(&block["id"]), text_in(&block["name"]), &input),
                Value::Null,
            )
        }
        _ => Ok(()),
    }
}

/// Counts are totals so far, and an event may leave any of them out.
fn add_usage(usage: &mut Usage, counts: &Value) {
    let latest = |name: &str, known: u32| Some(count_in(&counts[name])).filter(|n| *n > 0).unwrap_or(known);
    let uncached = usage.input.saturating_sub(usage.cached_input).saturating_sub(usage.cache_write);
    usage.cached_input = latest("cache_read_input_tokens", usage.cached_input);
    usage.cache_write = latest("cache_creation_input_tokens", usage.cache_write);
    usage.input =
        latest("input_tokens", uncached).saturating_add(usage.cached_input).saturating_add(usage.cache_write);
    usage.output = latest("output_tokens", usage.output);
}
