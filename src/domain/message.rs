//! A conversation in a form that belongs to no provider.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Message {
    /// As sent to the model, with its time and speaker line.
    User {
        text: String,
        images: Vec<Image>,
    },
    Assistant(Reply),
    ToolResult {
        call_id: String,
        tool: String,
        text: String,
    },
}

impl Message {
    pub(crate) fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }
}

/// A picture in a file that nothing changes. It is read for each call, and not held in between.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) path: PathBuf,
    pub(crate) media_type: String,
    pub(crate) size: u64,
}

impl Image {
    /// In bytes. The strictest provider takes no more.
    pub(crate) const LARGEST: u64 = 5_000_000;

    /// By a file's first bytes, if it is a kind of image that models take.
    pub(crate) fn type_of(start: &[u8]) -> Option<&'static str> {
        match start {
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }
}

/// What a model said in one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reply {
    /// What people may see: reasoning is never in here.
    pub(crate) text: String,
    pub(crate) calls: Vec<ToolCall>,
    pub(crate) opaque: Option<Opaque>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// JSON text as the model wrote it, so that later requests repeat the same bytes.
    pub(crate) arguments: String,
}

impl ToolCall {
    /// Begins the id under which an entrance is shown a sub-agent's call.
    pub(crate) const DELEGATED: &str = "subagent-";

    /// The argument that says most about what it does.
    pub(crate) fn subject(&self) -> String {
        const TELLING: [&str; 9] =
            ["command", "query", "pattern", "path", "url", "urls", "goal", "name", "action"];
        let arguments: Value = serde_json::from_str(&self.arguments).unwrap_or_default();
        let subject =
            TELLING.iter().find_map(|name| arguments[name].as_str().or(arguments[name][0].as_str()));
        super::text::shorten(subject.unwrap_or_default(), 500).into_owned()
    }
}

/// Reasoning and signatures, which go back unchanged to the model that made them and to no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Opaque {
    /// The provider and model.
    pub(crate) author: String,
    /// Only the transport that wrote it looks inside.
    pub(crate) data: Value,
}

/// Tokens of one model call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// All of the prompt, cached or not.
    pub(crate) input: u32,
    pub(crate) cached_input: u32,
    /// The part of the prompt that was written to the cache, which some providers charge more for.
    pub(crate) cache_write: u32,
    pub(crate) output: u32,
}
