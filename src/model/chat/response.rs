//! Reads the chunks of a stream, or one whole answer. No I/O.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::reasoning::Reasoning;
use crate::domain::Usage;
use crate::model::assembly::{Assembly, count_in};
use crate::model::calls::Draft;
use crate::model::failure::Failure;

// Every field is optional, since servers write `null` for any of them.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
    object: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    /// A string, or a list of typed parts.
    content: Option<Value>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Fragment>>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<serde_json::Map<String, Value>>>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    /// A string of JSON text, though some servers put the object itself here.
    arguments: Option<Box<RawValue>>,
}

impl From<Fragment> for Draft {
    fn from(fragment: Fragment) -> Self {
        let Function { name, arguments } = fragment.function.unwrap_or_default();
        let text =
            |raw: Box<RawValue>| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned());
        let [id, name, arguments] = [fragment.id, name, arguments.map(text)].map(Option::unwrap_or_default);
        let mut draft = Self::new(fragment.index, &id, &name, &arguments);
        draft.signature = fragment.extra_content;
        draft
    }
}

pub(in crate::model) fn add_chunk(assembly: &mut Assembly, data: &str) -> Result<(), Failure> {
    let choice = parse(assembly, data.as_bytes())?.into_iter().flatten().next();
    choice.map_or(Ok(()), |choice| add_choice(assembly, choice))
}

pub(in crate::model) fn add_whole(assembly: &mut Assembly, json: &[u8]) -> Result<(), Failure> {
    let choices = parse(assembly, json)?.ok_or(Failure::NotAnApi)?;
    let Some(mut choice) = choices.into_iter().next() else { return Ok(()) };
    // Each entry is a call of its own, whatever index it claims.
    let entries = choice.message.iter_mut().flat_map(|message| message.tool_calls.iter_mut().flatten());
    entries.zip(0..).for_each(|(entry, position)| entry.index = Some(position));
    add_choice(assembly, choice)
}

fn parse(assembly: &mut Assembly, json: &[u8]) -> Result<Option<Vec<Choice>>, Failure> {
    let reported =
        || serde_json::from_slice(json).map_or_else(|_| Failure::unreadable(), Failure::inside_answer);
    if json.starts_with(b"[") {
        return Err(reported());
    }
    let chunk: Chunk = serde_json::from_slice(json).map_err(|_| Failure::unreadable())?;
    if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
        return Err(reported());
    }
    if let Some(usage) = chunk.usage.filter(|usage| usage["prompt_tokens"].is_number()) {
        assembly.usage = read_usage(&usage);
    }
    Ok(chunk.choices)
}

fn add_choice(assembly: &mut Assembly, choice: Choice) -> Result<(), Failure> {
    if let Some(error) = choice.error {
        return Err(Failure::inside_answer(error));
    }
    assembly.stop(choice.finish_reason.as_deref());
    // A whole message after deltas only repeats them.
    let Some(delta) = choice.delta.or(choice.message.filter(|_| assembly.is_empty())) else { return Ok(()) };
    let Delta { reasoning_content, reasoning, reasoning_details, extra_content, .. } = delta;
    assembly.add_fields(Reasoning { reasoning_content, reasoning, reasoning_details, extra_content })?;
    for fragment in delta.tool_calls.into_iter().flatten() {
        assembly.add_call(fragment.into(), Value::Null)?;
    }
    assembly.add_text(&(visible_text(delta.content) + delta.refusal.as_deref().unwrap_or_default()))
}

fn visible_text(content: Option<Value>) -> String {
    match content {
        Some(Value::String(text)) => text,
        Some(Value::Array(parts)) => parts
            .iter()
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ => String::new(),
    }
}

fn read_usage(usage: &Value) -> Usage {
    // OpenAI's, DeepSeek's and Moonshot's names for the same number.
    let cached = [
        &usage["prompt_tokens_details"]["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
    ];
    let input = count_in(&usage["prompt_tokens"]);
    // Gemini bills its reasoning as output, and counts it in the total alone.
    let beyond_input = count_in(&usage["total_tokens"]).saturating_sub(input);
    Usage {
        input,
        cached_input: cached.into_iter().map(count_in).max().unwrap_or_default(),
        cache_write: count_in(&usage["prompt_tokens_details"]["cache_write_tokens"]),
        output: count_in(&usage["completion_tokens"]).max(beyond_input),
    }
}
