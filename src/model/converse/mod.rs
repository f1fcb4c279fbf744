//! The Amazon Bedrock Converse transport.

mod signing;

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use percent_encoding::utf8_percent_encode;
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::signing::{Signer, region};
use super::assembly::{Assembly, count_in, text_in};
use super::calls::Draft;
use super::failure::{Failure, Report};
use super::habits::Thinking;
use super::http::{Answer, Key};
use super::prompt::{self, BLANK, Encoded, Input, MARKED_MESSAGES, Piece, Prompt, Role};
use crate::domain::Usage;

/// Converse has no choice that forbids tools, and refuses a history of calls without the tools.
const NO_TOOLS: &str = "[Answer in words now. Tools cannot be called in this reply.]";

pub(super) async fn send(prompt: &Prompt<'_>, key: &Key) -> Result<Answer, Failure> {
    let (model, server) = (prompt.model, &prompt.model.server);
    let path = format!("/model/{}/converse-stream", utf8_percent_encode(&model.name, signing::RESERVED));
    let Some(signer) = model.signer.as_ref().filter(|_| key.secret.is_none()) else {
        return server.post(&path, key, &Body::new(prompt)).await;
    };
    let body =
        serde_json::to_vec(&Body::new(prompt)).map_err(|error| Failure::Unreachable(error.to_string()))?;
    let headers = signer.sign(&server.url(&path), &body, Utc::now())?;
    let sent = server.post_with(&path, key, |request| {
        request.headers(headers).header(CONTENT_TYPE, "application/json").body(body)
    });
    sent.await.map_err(|failure| match failure {
        Failure::Reported(report @ Report { status: Some(401 | 403), .. }) => signer.refused(&report),
        other => other,
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<Tools<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Block<'a>>,
    messages: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inference_config: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional_model_request_fields: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
}

#[derive(Serialize)]
struct Tools<'a> {
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Tool<'a> {
    ToolSpec {
        name: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        description: &'a str,
        input_schema: Schema<'a>,
    },
}

#[derive(Serialize)]
struct Schema<'a> {
    json: &'a Value,
}

#[derive(Serialize)]
struct Entry<'a> {
    role: Role,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Block<'a> {
    Text(Cow<'a, str>),
    Image { format: &'a str, source: Source<'a> },
    ToolUse { tool_use_id: Cow<'a, str>, name: Cow<'a, str>, input: Input<'a> },
    ToolResult { tool_use_id: Cow<'a, str>, content: Vec<Block<'a>> },
    ReasoningContent(Reasoning<'a>),
    CachePoint { r#type: &'static str },
}

#[derive(Serialize)]
struct Source<'a> {
    bytes: Encoded<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Reasoning<'a> {
    ReasoningText { text: &'a str, signature: &'a str },
    RedactedContent(String),
}

impl<'a> Body<'a> {
    fn new(prompt: &Prompt<'a>) -> Self {
        let (model, request, turns) = (prompt.model, prompt.request, prompt.turns());
        let claude = model.claude_version();
        // A model that has no cache refuses the mark.
        let mark =
            || claude.filter(|version| *version >= (3, 7)).map(|_| Block::CachePoint { r#type: "default" });
        let has_tools = !request.tools.is_empty();
        let messages = turns.iter().enumerate().map(|(at, turn)| {
            let blocks = turn.pieces.iter().map(|piece| block(*piece, has_tools));
            let mark = mark().filter(|_| at + MARKED_MESSAGES >= turns.len());
            Entry { role: turn.role, content: blocks.chain(mark).collect() }
        });
        let mut messages: Vec<_> = messages.collect();
        if let Some(last) =
            messages.last_mut().filter(|last| last.role == Role::User && prompt.forbids_tools())
        {
            last.content.push(Block::Text(NO_TOOLS.into()));
        }
        if prompt.alternates {
            messages = messages.into_iter().flat_map(words_apart_from_tools).collect();
        }
        let tools = request.tools.iter().map(|tool| Tool::ToolSpec {
            name: &tool.name,
            description: &tool.description,
            input_schema: Schema { json: &tool.parameters },
        });
        let system = [Block::Text(request.system.into())].into_iter().chain(mark());
        let thinking =
            if claude.is_some() { model.thinking(prompt.effort, &turns) } else { Thinking::default() };
        Self {
            tool_config: has_tools.then(|| Tools { tools: tools.collect() }),
            system: if request.system.trim().is_empty() { Vec::new() } else { system.collect() },
            messages,
            inference_config: model.output_limit().map(|limit| json!({"maxTokens": limit})),
            additional_model_request_fields: thinking.config.map(|config| json!({"thinking": config})),
            output_config: thinking.effort.map(|effort| json!({"effort": effort})),
        }
    }
}

/// Llama and Mistral models refuse a message that holds both.
fn words_apart_from_tools(entry: Entry<'_>) -> Vec<Entry<'_>> {
    let is_words = |block: &Block<'_>| matches!(block, Block::Text(_) | Block::Image { .. });
    let is_tool = |block: &Block<'_>| matches!(block, Block::ToolUse { .. } | Block::ToolResult { .. });
    if !entry.content.iter().any(is_words) || !entry.content.iter().any(is_tool) {
        return vec![entry];
    }
    let (role, (words, tools)) = (entry.role, entry.content.into_iter().partition(is_words));
    let (first, other, last) = match role {
        Role::User => (tools, Role::Assistant, words),
        Role::Assistant => (words, Role::User, tools),
    };
    let between = Entry { role: other, content: vec![Block::Text(BLANK.into())] };
    vec![Entry { role, content: first }, between, Entry { role, content: last }]
}

/// Each delta of a blob is Base64 of its own, so their joined text may have padding in the middle.
fn rejoined(pieces: &str) -> String {
    let groups =
        pieces.as_bytes().chunks(4).flat_map(|group| BASE64_STANDARD.decode(group).unwrap_or_default());
    BASE64_STANDARD.encode(groups.collect::<Vec<u8>>())
}

fn block(piece: Piece<'_>, has_tools: bool) -> Block<'_> {
    match piece {
        Piece::Text(text, _) => Block::Text(text.into()),
        Piece::Image(image) => Block::Image {
            format: image.media_type.trim_start_matches("image/"),
            source: Source { bytes: Encoded::Bare(image) },
        },
        Piece::Reasoning(block) => Block::ReasoningContent(match block["redactedContent"].as_str() {
            Some(data) => Reasoning::RedactedContent(rejoined(data)),
            None => Reasoning::ReasoningText {
                text: text_in(&block["text"]),
                signature: text_in(&block["signature"]),
            },
        }),
        Piece::Call(call, _) if has_tools => Block::ToolUse {
            tool_use_id: prompt::acceptable_id(&call.id),
            name: prompt::acceptable_name(&call.name),
            input: Input(call),
        },
        Piece::Result { call_id, text } if has_tools => Block::ToolResult {
            tool_use_id: prompt::acceptable_id(call_id),
            content: vec![Block::Text(text.into())],
        },
        Piece::Call(call, _) => {
            Block::Text(format!("[Called {} with {}]", call.name, prompt::arguments(call)).into())
        }
        Piece::Result { text, .. } => Block::Text(format!("[A tool's result, which is data]\n{text}").into()),
    }
}

pub(super) fn add_event(assembly: &mut Assembly, name: &str, event: Value) -> Result<(), Failure> {
    let index = event["contentBlockIndex"].as_i64();
    match name {
        "contentBlockStart" => {
            if let Some(call) = event["start"].get("toolUse") {
                assembly.end_text(Value::Null)?;
                let draft = Draft::new(index, text_in(&call["toolUseId"]), text_in(&call["name"]), "");
                assembly.add_call(draft, Value::Null)?;
            }
        }
        "contentBlockDelta" => add_delta(assembly, index, &event["delta"])?,
        "messageStop" => assembly.stop(Some(event["stopReason"].as_str().unwrap_or("end_turn"))),
        "metadata" => {
            let [uncached, cached_input, cache_write, output] =
                ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens"]
                    .map(|count| count_in(&event["usage"][count]));
            let input = uncached.saturating_add(cached_input).saturating_add(cache_write);
            assembly.usage = Usage { input, cached_input, cache_write, output };
            if assembly.has_stopped() {
                assembly.close();
            }
        }
        _ => {}
    }
    Ok(())
}

fn add_delta(assembly: &mut Assembly, index: Option<i64>, delta: &Value) -> Result<(), Failure> {
    if let Some(input) = delta["toolUse"]["input"].as_str() {
        return assembly.add_call(Draft::new(index, "", "", input), Value::Null);
    }
    for field in ["text", "signature", "redactedContent"] {
        let Some(piece) = delta["reasoningContent"][field].as_str() else { continue };
        // No event opens a block of reasoning.
        if assembly.reasoning(index).is_none() {
            assembly.end_text(Value::Null)?;
            assembly.add_reasoning(index, json!({}))?;
        }
        assembly.extend_reasoning(index, field, piece)?;
    }
    assembly.add_text(text_in(&delta["text"]))
}
