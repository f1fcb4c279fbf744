//! The request body. It borrows the history, and holds nothing that varies from call to call.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::reasoning::Replay;
use crate::domain::{Image, Message, Reply, ToolCall, ToolSpec};
use crate::model::messages::CacheMark;
use crate::model::prompt::{self, BLANK, Encoded, MARKED_MESSAGES, Piece, Prompt};
use crate::model::providers::EffortField;
use crate::model::{Effort, Model};

/// What OpenAI takes on this wire.
const LONGEST_ID: usize = 40;
/// What Google documents for a call that Gemini did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    stream: bool,
    stream_options: Value,
    #[serde(flatten)]
    effort: Option<Value>,
    #[serde(flatten)]
    output_limit: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSpec,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Entry<'a> {
    System {
        content: Content<'a>,
    },
    Developer {
        content: Content<'a>,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<Content<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        /// A blank, where the provider demands reasoning and there is none to replay.
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'static str>,
        #[serde(flatten)]
        reasoning: Option<&'a serde_json::Map<String, Value>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Content<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    ImageUrl {
        image_url: Address<'a>,
    },
}

#[derive(Serialize)]
struct Address<'a> {
    url: Encoded<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

impl<'a> Body<'a> {
    pub(super) fn new(prompt: &Prompt<'a>) -> Self {
        let (model, request) = (prompt.model, prompt.request);
        let history = request.messages.iter().enumerate().map(|(at, message)| match message {
            Message::User { text, images } => Entry::User { content: Content::new(text, images) },
            Message::Assistant(reply) => assistant(reply, model, Replay(prompt.opaque(at))),
            Message::ToolResult { call_id, text, .. } => {
                Entry::Tool { tool_call_id: id_for(model, call_id), content: Content::new(text, &[]) }
            }
        });
        let mut messages: Vec<_> = if prompt.alternates { alternating(history) } else { history.collect() };
        let mut system = Content::new(request.system, &[]);
        if model.provider.passes_cache_marks && model.claude_version().is_some() {
            system.mark();
            let marked = messages.iter_mut().rev().filter_map(Entry::content).filter_map(Content::mark);
            marked.take(MARKED_MESSAGES).for_each(drop);
        }
        match (request.system.trim(), model.provider.has_developer_role) {
            ("", _) => {}
            (_, true) => messages.insert(0, Entry::Developer { content: system }),
            (_, false) => messages.insert(0, Entry::System { content: system }),
        }
        Self {
            model: &model.name,
            tools: request.tools.iter().map(|function| Tool { function }).collect(),
            messages,
            tool_choice: prompt.forbids_tools().then_some("none"),
            stream: true,
            stream_options: json!({"include_usage": true}),
            effort: prompt.effort.map(|effort| effort_fields(model.provider.effort_field, effort)),
            output_limit: model.output_limit().map(|limit| json!({model.provider.output_limit_field: limit})),
        }
    }
}

impl<'a> Entry<'a> {
    fn content(&mut self) -> Option<&mut Content<'a>> {
        match self {
            Self::System { content }
            | Self::Developer { content }
            | Self::User { content }
            | Self::Tool { content, .. } => Some(content),
            Self::Assistant { content, .. } => content.as_mut(),
        }
    }
}

impl<'a> Content<'a> {
    fn new(text: &'a str, images: &'a [Image]) -> Self {
        if images.is_empty() {
            return Self::Text(prompt::filled(text).into());
        }
        let parts = prompt::user_pieces(text, images).into_iter().filter_map(|piece| match piece {
            Piece::Text(text, _) => Some(Part::Text { text: text.into(), cache_control: None }),
            Piece::Image(image) => {
                Some(Part::ImageUrl { image_url: Address { url: Encoded::DataUrl(image) } })
            }
            Piece::Reasoning(_) | Piece::Call(..) | Piece::Result { .. } => None,
        });
        Self::Parts(parts.collect())
    }

    fn take_parts(&mut self) -> Vec<Part<'a>> {
        match self {
            Self::Text(text) => vec![Part::Text { text: std::mem::take(text), cache_control: None }],
            Self::Parts(parts) => std::mem::take(parts),
        }
    }

    fn append(&mut self, mut more: Self) {
        if let (Self::Text(text), Self::Text(more)) = (&mut *self, &more) {
            return text.to_mut().extend(["\n\n", more]);
        }
        *self = Self::Parts(self.take_parts().into_iter().chain(more.take_parts()).collect());
    }

    /// `None` if there is no text to carry the mark.
    fn mark(&mut self) -> Option<()> {
        if matches!(self, Self::Text(text) if !text.trim().is_empty()) {
            *self = Self::Parts(self.take_parts());
        }
        let Self::Parts(parts) = self else { return None };
        parts.iter_mut().rev().find_map(|part| match part {
            Part::Text { text, cache_control } if !text.trim().is_empty() => {
                *cache_control = Some(CacheMark::Ephemeral);
                Some(())
            }
            _ => None,
        })
    }
}

/// For chat templates that insist on turns. They do not count a tool call or its result as one.
fn alternating<'a>(history: impl Iterator<Item = Entry<'a>>) -> Vec<Entry<'a>> {
    let blank = || Content::new(BLANK, &[]);
    let mut entries = Vec::new();
    for mut entry in history {
        match (entries.last_mut(), &mut entry) {
            (Some(Entry::User { content }), Entry::User { content: more }) => {
                content.append(std::mem::replace(more, blank()));
                continue;
            }
            (Some(Entry::Assistant { content: Some(earlier), .. }), Entry::Assistant { content, .. }) => {
                content.take().into_iter().for_each(|more| earlier.append(more));
                *content = Some(std::mem::replace(earlier, blank()));
                entries.pop();
            }
            (Some(Entry::Tool { .. }), Entry::User { .. }) => entries.push(Entry::Assistant {
                content: Some(blank()),
                tool_calls: Vec::new(),
                reasoning_content: None,
                reasoning: None,
            }),
            (None, Entry::Assistant { .. }) => entries.push(Entry::User { content: blank() }),
            _ => {}
        }
        entries.push(entry);
    }
    entries
}

fn assistant<'a>(reply: &'a Reply, model: &Model, replay: Replay<'a>) -> Entry<'a> {
    let has_reasoning = replay.for_message().is_some_and(|fields| fields.contains_key("reasoning_content"));
    let call = |call: &'a ToolCall| Call {
        id: id_for(model, &call.id),
        function: Function { name: prompt::acceptable_name(&call.name), arguments: prompt::arguments(call) },
        extra_content: replay.for_call(&call.id).map(Cow::Borrowed),
    };
    let mut tool_calls: Vec<_> = reply.calls.iter().map(call).collect();
    if let Some(first) = tool_calls.first_mut().filter(|_| model.demands_signed_calls()) {
        first
            .extra_content
            .get_or_insert_with(|| Cow::Owned(json!({"google": {"thought_signature": NO_SIGNATURE}})));
    }
    Entry::Assistant {
        content: (!reply.text.is_empty() || reply.calls.is_empty()).then(|| Content::new(&reply.text, &[])),
        tool_calls,
        reasoning_content: (model.provider.needs_reasoning_content && !has_reasoning).then_some(" "),
        reasoning: replay.for_message(),
    }
}

/// Others keep their ids: Kimi reads the tool's name from an id such as `functions.todo:0`.
fn id_for<'a>(model: &Model, id: &'a str) -> Cow<'a, str> {
    let is_strict =
        model.provider.needs_plain_ids || model.claude_version().is_some() || model.name.contains("gpt-");
    if is_strict { prompt::id_within(id, LONGEST_ID) } else { id.into() }
}

fn effort_fields(field: EffortField, effort: Effort) -> Value {
    let on = effort != Effort::None;
    match field {
        EffortField::ReasoningEffort => json!({"reasoning_effort": effort}),
        EffortField::Reasoning => json!({"reasoning": {"effort": effort}}),
        EffortField::ThinkingWithEffort if on => {
            json!({"thinking": {"type": "enabled"}, "reasoning_effort": effort})
        }
        EffortField::Thinking | EffortField::ThinkingWithEffort => {
            json!({"thinking": {"type": if on { "enabled" } else { "disabled" }}})
        }
        EffortField::EnableThinking => json!({"enable_thinking": on}),
    }
}
