//! A request, made ready for a wire. It borrows the history, and holds nothing that varies from call to call.

use std::borrow::Cow;
use std::fs;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::failure::Remedy;
use super::{Effort, Model, Request, Wire};
use crate::domain::{Image, Message, Reply, ToolCall};

/// Set in the opaque data of a reply that was made without the reasoning before it. That stays out
/// from then on, so that a refused signature costs one request and not one in every call.
pub(super) const FRESH_START: &str = "fresh_start";
/// With the system prompt's, these are the four cache marks that Anthropic allows.
pub(super) const MARKED_MESSAGES: usize = 3;
/// Stands where a wire refuses an empty text.
pub(super) const BLANK: &str = "(empty)";
const LOST_IMAGE: &str = "[An image of this message is no longer kept.]";
/// What serde_json reads into a `Value`.
const DEEPEST_JSON: usize = 127;
const LONGEST_NAME: usize = 64;

pub(super) struct Prompt<'a> {
    pub(super) model: &'a Model,
    pub(super) request: Request<'a>,
    /// The server insists that user and assistant take turns, or that words and tools do.
    pub(super) alternates: bool,
    /// The model's, unless the server has refused it.
    pub(super) effort: Option<Effort>,
    /// The first message whose reasoning goes back.
    replay_from: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    User,
    Assistant,
}

/// Neighbouring messages of one role. Never empty.
pub(super) struct Turn<'a> {
    pub(super) role: Role,
    pub(super) pieces: Vec<Piece<'a>>,
}

/// A text or a call that its own model wrote comes with what else the wire said of it, or with null.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Text(&'a str, &'a Value),
    Image(&'a Image),
    Reasoning(&'a Value),
    Call(&'a ToolCall, &'a Value),
    Result { call_id: &'a str, text: &'a str },
}

impl<'a> Piece<'a> {
    pub(super) fn text(text: &'a str) -> Self {
        Self::Text(text, &Value::Null)
    }

    pub(super) fn image(image: &'a Image) -> Self {
        if fs::File::open(&image.path).is_ok() { Self::Image(image) } else { Self::text(LOST_IMAGE) }
    }
}

impl<'a> Prompt<'a> {
    pub(super) fn new(model: &'a Model, request: &Request<'a>) -> Self {
        let mut prompt =
            Self { model, request: *request, alternates: false, effort: model.effort, replay_from: 0 };
        let is_fresh = |at: &usize| prompt.opaque(*at).is_some_and(|data| data[FRESH_START] == true);
        prompt.replay_from = (0..request.messages.len()).rfind(is_fresh).unwrap_or_default();
        prompt
    }

    /// What the model may be shown of a message's opaque data: its own, and none of another's.
    pub(super) fn opaque(&self, at: usize) -> Option<&'a Value> {
        let Message::Assistant(reply) = self.request.messages.get(at)? else { return None };
        let opaque = reply.opaque.as_ref()?;
        (at >= self.replay_from && opaque.author == self.model.id).then_some(&opaque.data)
    }

    /// False if that would leave the request as it is.
    pub(super) fn apply(&mut self, remedy: Remedy) -> bool {
        let name = &self.model.name;
        match remedy {
            Remedy::DropReasoning if (0..self.request.messages.len()).any(|at| self.opaque(at).is_some()) => {
                tracing::warn!("{name} refused its earlier reasoning, so that is left out");
                self.replay_from = usize::MAX;
            }
            Remedy::DropEffort if self.effort.is_some() => {
                tracing::warn!(
                    "{name} refused the reasoning effort and uses its own. Set another with /reasoning"
                );
                self.effort = None;
            }
            Remedy::Alternate
                if matches!(self.model.wire, Wire::Chat | Wire::Converse) && !self.alternates =>
            {
                self.alternates = true;
            }
            Remedy::DropReasoning | Remedy::DropEffort | Remedy::Alternate => return false,
        }
        true
    }

    pub(super) fn dropped_reasoning(&self) -> bool {
        self.replay_from == usize::MAX
    }

    /// A choice without tools is refused.
    pub(super) fn forbids_tools(&self) -> bool {
        !self.request.may_call_tools && !self.request.tools.is_empty()
    }

    /// The history as turns that alternate, from one of the user's on, with no blank text in them.
    pub(super) fn turns(&self) -> Vec<Turn<'a>> {
        let mut turns: Vec<Turn<'a>> = Vec::new();
        for (at, message) in self.request.messages.iter().enumerate() {
            let (role, pieces) = match message {
                Message::User { text, images } => (Role::User, user_pieces(text, images)),
                Message::ToolResult { call_id, text, .. } => {
                    (Role::User, vec![Piece::Result { call_id, text: filled(text) }])
                }
                Message::Assistant(reply) => {
                    let parts =
                        self.opaque(at).and_then(|data| data[<&str>::from(self.model.wire)].as_array());
                    (Role::Assistant, pieces_of(reply, parts.map_or(&[], Vec::as_slice)))
                }
            };
            match turns.last_mut() {
                Some(last) if last.role == role => last.pieces.extend(pieces),
                _ if pieces.is_empty() => {}
                _ => turns.push(Turn { role, pieces }),
            }
        }
        if turns.first().is_none_or(|first| first.role != Role::User) {
            turns.insert(0, Turn { role: Role::User, pieces: vec![Piece::text(BLANK)] });
        }
        turns
    }
}

pub(super) fn user_pieces<'a>(text: &'a str, images: &'a [Image]) -> Vec<Piece<'a>> {
    let text = (images.is_empty() || !text.trim().is_empty()).then(|| Piece::text(filled(text)));
    text.into_iter().chain(images.iter().map(Piece::image)).collect()
}

pub(super) fn filled(text: &str) -> &str {
    if text.trim().is_empty() { BLANK } else { text }
}

/// The text and the calls are the reply's own. `parts` only says where they stood among the reasoning.
fn pieces_of<'a>(reply: &'a Reply, parts: &'a [Value]) -> Vec<Piece<'a>> {
    let start_of = |part: &Value| usize::try_from(part["text"].as_u64()?).ok();
    let mut ends = parts.iter().filter_map(start_of).skip(1).map(|end| reply.text.floor_char_boundary(end));
    let (mut pieces, mut calls, mut from) = (Vec::new(), reply.calls.iter(), 0);
    for part in parts {
        if let Some(block) = part.get("reasoning") {
            pieces.push(Piece::Reasoning(block));
        } else if start_of(part).is_some() {
            let to = ends.next().unwrap_or(reply.text.len()).max(from);
            pieces.push(Piece::Text(reply.text[from..to].trim_end(), &part["item"]));
            from = to;
        } else {
            pieces.extend(calls.next().map(|call| Piece::Call(call, &part["item"])));
        }
    }
    let first_call = pieces.iter().position(|piece| matches!(piece, Piece::Call(..)));
    pieces.insert(first_call.unwrap_or(pieces.len()), Piece::text(reply.text[from..].trim_end()));
    pieces.extend(calls.map(|call| Piece::Call(call, &Value::Null)));
    pieces.retain(|piece| !matches!(piece, Piece::Text("", _)));
    // Reasoning that led to nothing is refused.
    while pieces.pop_if(|piece| matches!(piece, Piece::Reasoning(_))).is_some() {}
    pieces
}

/// An image in Base64. It is read while the body is written, so that one at a time is held.
pub(super) enum Encoded<'a> {
    Bare(&'a Image),
    DataUrl(&'a Image),
}

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self::Bare(image) | Self::DataUrl(image)) = self;
        let bytes = fs::read(&image.path).map_err(S::Error::custom)?;
        let data = Base64Display::new(&bytes, &BASE64_STANDARD);
        match self {
            Self::Bare(_) => serializer.collect_str(&data),
            Self::DataUrl(_) => {
                serializer.collect_str(&format_args!("data:{};base64,{data}", image.media_type))
            }
        }
    }
}

pub(super) fn is_json_object(text: &str) -> bool {
    // Skipping a value is cheap but takes any depth, and servers' parsers do not.
    let may_be_too_deep = text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() > DEEPEST_JSON;
    text.trim_start().starts_with('{')
        && match may_be_too_deep {
            true => serde_json::from_str::<Value>(text).is_ok(),
            false => serde_json::from_str::<IgnoredAny>(text).is_ok(),
        }
}

/// Servers parse the history's arguments, so one broken call would fail every later request.
pub(super) fn arguments(call: &ToolCall) -> &str {
    if is_json_object(&call.arguments) { &call.arguments } else { "{}" }
}

/// A call's arguments as an object, with the keys and numbers as the model wrote them.
pub(super) struct Input<'a>(pub(super) &'a ToolCall);

impl Serialize for Input<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(arguments(self.0)).map_err(S::Error::custom)?.serialize(serializer)
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// A model can invent a name that its own server refuses to read back.
pub(super) fn acceptable_name(name: &str) -> Cow<'_, str> {
    if name.is_empty() {
        "unnamed".into()
    } else if name.len() <= LONGEST_NAME && name.chars().all(is_plain) {
        name.into()
    } else {
        name.chars().take(LONGEST_NAME).map(|c| if is_plain(c) { c } else { '_' }).collect()
    }
}

/// An id that another model made may be too long, or hold signs that this wire refuses.
pub(super) fn acceptable_id(id: &str) -> Cow<'_, str> {
    id_within(id, LONGEST_NAME)
}

pub(super) fn id_within(id: &str, longest: usize) -> Cow<'_, str> {
    if (1..=longest).contains(&id.len()) && id.chars().all(is_plain) {
        return id.into();
    }
    format!("call_{}", hex::encode(&Sha256::digest(id)[..12])).into()
}
