//! The OpenAI Responses transport. The server stores nothing: each request carries the whole history.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::assembly::{Assembly, count_in, text_in};
use super::calls::Draft;
use super::failure::Failure;
use super::http::{Answer, Key};
use super::prompt::{self, Encoded, Piece, Prompt, Role};
use crate::domain::Usage;

pub(super) const PATH: &str = "/responses";
/// These refuse every field about reasoning.
const WITHOUT_REASONING: [&str; 3] = ["gpt-3", "gpt-4", "chatgpt-"];

pub(super) async fn send(prompt: &Prompt<'_>, key: &Key) -> Result<Answer, Failure> {
    prompt.model.server.post(PATH, key, &Body::new(prompt)).await
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    store: bool,
    stream: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// The default is strict, which makes every optional parameter a required one.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: Role,
        content: Content<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: Cow<'a, str>,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: &'a str,
    },
    #[serde(untagged)]
    Unchanged(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    InputImage { image_url: Encoded<'a>, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

impl<'a> Body<'a> {
    fn new(prompt: &Prompt<'a>) -> Self {
        let (model, request) = (prompt.model, prompt.request);
        let mut input = Vec::new();
        for turn in prompt.turns() {
            turn.pieces.into_iter().for_each(|piece| add_piece(&mut input, turn.role, piece));
        }
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
            strict: false,
        });
        let reasons = !WITHOUT_REASONING.iter().any(|family| model.name.contains(family));
        Self {
            model: &model.name,
            tools: tools.collect(),
            instructions: request.system,
            input,
            tool_choice: prompt.forbids_tools().then_some("none"),
            max_output_tokens: model.output_limit(),
            reasoning: prompt.effort.filter(|_| reasons).map(|effort| json!({"effort": effort})),
            include: reasons.then_some(["reasoning.encrypted_content"]),
            store: false,
            stream: true,
        }
    }
}

fn add_piece<'a>(input: &mut Vec<Item<'a>>, role: Role, piece: Piece<'a>) {
    let part = match piece {
        Piece::Text(text, _) if role == Role::User => Part::InputText { text },
        Piece::Image(image) => Part::InputImage { image_url: Encoded::DataUrl(image), detail: "auto" },
        // The server pairs reasoning with the item after it by that item's id.
        Piece::Text(text, item) => {
            let id = item["id"].as_str();
            let content = match id {
                Some(_) => Content::Parts(vec![Part::OutputText { text, annotations: [] }]),
                None => Content::Text(text),
            };
            let (status, phase) = (id.map(|_| "completed"), item["phase"].as_str());
            return input.push(Item::Message { role, content, id, status, phase });
        }
        Piece::Reasoning(item) => return input.push(Item::Unchanged(item)),
        Piece::Call(call, item) => {
            return input.push(Item::FunctionCall {
                id: item["id"].as_str(),
                call_id: prompt::acceptable_id(&call.id),
                name: prompt::acceptable_name(&call.name),
                arguments: prompt::arguments(call),
            });
        }
        Piece::Result { call_id, text } => {
            return input
                .push(Item::FunctionCallOutput { call_id: prompt::acceptable_id(call_id), output: text });
        }
    };
    match input.last_mut() {
        Some(Item::Message { role: Role::User, content: Content::Parts(parts), .. }) => parts.push(part),
        _ => {
            let content = Content::Parts(vec![part]);
            input.push(Item::Message { role, content, id: None, status: None, phase: None });
        }
    }
}

pub(super) fn add_event(assembly: &mut Assembly, mut event: Value) -> Result<(), Failure> {
    match text_in(&event["type"]) {
        "response.output_text.delta" | "response.refusal.delta" => {
            assembly.add_text(text_in(&event["delta"]))
        }
        // Calls and reasoning count only here: the copy in `output_item.added` may be partial.
        "response.output_item.done" => add_item(assembly, &event["item"]),
        "response.completed" | "response.incomplete" => add_end(assembly, &event["response"]),
        "response.failed" => Err(Failure::inside_answer(event["response"].take())),
        _ => Ok(()),
    }
}

pub(super) fn add_whole(assembly: &mut Assembly, response: Value) -> Result<(), Failure> {
    if response["output"].is_array() { add_end(assembly, &response) } else { Err(Failure::NotAnApi) }
}

fn add_item(assembly: &mut Assembly, item: &Value) -> Result<(), Failure> {
    match text_in(&item["type"]) {
        "message" => {
            if !assembly.is_in_text() {
                for part in item["content"].as_array().into_iter().flatten() {
                    assembly.add_text(part["text"].as_str().unwrap_or(text_in(&part["refusal"])))?;
                }
            }
            assembly.end_text(json!({"id": item["id"], "phase": item["phase"]}))
        }
        "function_call" => {
            let [id, name, arguments] = ["call_id", "name", "arguments"].map(|field| text_in(&item[field]));
            assembly.add_call(Draft::whole(id, name, arguments), json!({"id": item["id"]}))
        }
        "reasoning" => assembly.add_reasoning(None, item.clone()),
        _ => Ok(()),
    }
}

fn add_end(assembly: &mut Assembly, response: &Value) -> Result<(), Failure> {
    if assembly.is_empty() {
        response["output"].as_array().into_iter().flatten().try_for_each(|item| add_item(assembly, item))?;
    }
    let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    assembly.usage = Usage {
        input: count_in(&usage["input_tokens"]),
        cached_input: count_in(&details["cached_tokens"]),
        cache_write: count_in(&details["cache_write_tokens"]),
        output: count_in(&usage["output_tokens"]),
    };
    assembly.stop(match response["incomplete_details"]["reason"].as_str() {
        reason @ Some("content_filter") => reason,
        _ => (response["status"] == "incomplete").then_some("length"),
    });
    assembly.close();
    Ok(())
}
