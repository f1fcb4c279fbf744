//! Reasoning and signatures: gathered from a stream, kept in `Opaque`, and replayed to their author.
//!
//! The stored form is `{"message": {field: value}, "calls": {call id: extra_content}}`.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// The fields of a message or a delta that go back as they came.
#[derive(Default)]
pub(in crate::model) struct Reasoning {
    pub(super) reasoning_content: Option<String>,
    pub(super) reasoning: Option<String>,
    /// OpenRouter's blocks, which carry the signatures.
    pub(super) reasoning_details: Option<Vec<Object>>,
    /// Gemini's thought signature.
    pub(super) extra_content: Option<Value>,
}

impl Reasoning {
    /// Returns about how many bytes were added.
    pub(in crate::model) fn add(&mut self, delta: Self) -> usize {
        let mut size = 0;
        for (whole, piece) in
            [(&mut self.reasoning_content, delta.reasoning_content), (&mut self.reasoning, delta.reasoning)]
        {
            if let Some(piece) = piece {
                size += piece.len();
                whole.get_or_insert_default().push_str(&piece);
            }
        }
        for block in delta.reasoning_details.into_iter().flatten() {
            size += add_block(self.reasoning_details.get_or_insert_default(), block);
        }
        self.extra_content = delta.extra_content.or(self.extra_content.take());
        size
    }

    /// `signatures` maps call ids to their `extra_content`.
    pub(in crate::model) fn into_stored(self, signatures: Object) -> Option<Value> {
        // The blocks repeat the plain text.
        let plain = self.reasoning.filter(|text| !text.is_empty() && self.reasoning_details.is_none());
        let blocks: Vec<Object> = self.reasoning_details.into_iter().flatten().filter(is_intact).collect();
        let fields = [
            ("reasoning_content", self.reasoning_content.map(Value::from)),
            ("reasoning", plain.map(Value::from)),
            ("reasoning_details", (!blocks.is_empty()).then(|| blocks.into())),
            ("extra_content", self.extra_content),
        ];
        let message: Object =
            fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        (!message.is_empty() || !signatures.is_empty())
            .then(|| json!({"message": message, "calls": signatures}))
    }
}

/// The part that people can read. `None` for the data of another wire.
pub(crate) fn readable_reasoning(opaque: &crate::domain::Opaque) -> Option<String> {
    let message = &opaque.data["message"];
    let blocks = message["reasoning_details"].as_array().into_iter().flatten();
    let text = match message["reasoning_content"].as_str().or(message["reasoning"].as_str()) {
        Some(plain) => plain.to_owned(),
        None => blocks.filter_map(|block| block["text"].as_str().or(block["summary"].as_str())).collect(),
    };
    Some(text).filter(|text| !text.trim().is_empty())
}

fn text_of<'a>(block: &'a Object, field: &str) -> &'a str {
    block.get(field).and_then(Value::as_str).unwrap_or_default()
}

/// Text and summaries arrive a few words at a time, and a signature covers the whole block.
fn add_block(blocks: &mut Vec<Object>, piece: Object) -> usize {
    let growing = match text_of(&piece, "type") {
        "reasoning.text" => Some("text"),
        "reasoning.summary" => Some("summary"),
        _ => None,
    };
    let continued = blocks.last_mut().zip(growing).filter(|(last, field)| {
        let is_sealed = !text_of(last, "signature").is_empty() && !text_of(&piece, field).is_empty();
        !is_sealed && ["type", "index"].iter().all(|key| last.get(*key) == piece.get(*key))
    });
    let Some((last, field)) = continued else {
        let size = piece.iter().map(|(key, value)| key.len() + value.to_string().len()).sum::<usize>();
        blocks.push(piece);
        return size + size_of::<Object>();
    };
    let mut size = 0;
    for (key, value) in piece {
        match (last.get_mut(&key), value) {
            (Some(Value::String(text)), Value::String(more)) if key == field || text.is_empty() => {
                size += more.len();
                text.push_str(&more);
            }
            (None | Some(Value::Null), value) if !value.is_null() => {
                size += key.len() + value.to_string().len();
                last.insert(key, value);
            }
            _ => {}
        }
    }
    size
}

/// Claude refuses thinking without its signature, as when the output limit cut it short.
fn is_intact(block: &Object) -> bool {
    text_of(block, "type") != "reasoning.text"
        || !text_of(block, "format").starts_with("anthropic")
        || !text_of(block, "signature").is_empty()
}

/// The stored form of a reply's reasoning, if it is to go back.
#[derive(Clone, Copy)]
pub(super) struct Replay<'a>(pub(super) Option<&'a Value>);

impl<'a> Replay<'a> {
    pub(super) fn for_message(self) -> Option<&'a Object> {
        self.0?.get("message")?.as_object()
    }

    pub(super) fn for_call(self, id: &str) -> Option<&'a Value> {
        self.0?.get("calls")?.get(id)
    }
}
