//! The tools' names and descriptions. The names are Hermes's, but for `messages_search`.

use serde_json::{Value, from_value, json};
use strum::VariantArray;

use super::desk::{Desk, MOST_ROWS, Outcome};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Tool {
    ConversationsList,
    ConversationGet,
    MessagesRead,
    MessagesSearch,
    ChannelsList,
    MessagesSend,
}

impl Tool {
    pub(super) fn run(self, desk: &Desk, arguments: Value) -> Outcome {
        match self {
            Self::ConversationsList => desk.conversations(from_value(arguments)?),
            Self::ConversationGet => desk.conversation(from_value(arguments)?),
            Self::MessagesRead => desk.messages(from_value(arguments)?),
            Self::MessagesSearch => desk.search(from_value(arguments)?),
            Self::ChannelsList => desk.channels(from_value(arguments)?),
            Self::MessagesSend => desk.send(from_value(arguments)?),
        }
    }

    fn description(self) -> Value {
        let text = |about: &str| json!({"type": "string", "description": about});
        let number = |about: &str| json!({"type": "integer", "minimum": 0, "description": about});
        let limit = json!({"type": "integer", "minimum": 1, "maximum": MOST_ROWS});
        let (key, platform) =
            (text("A session_key, or a session_id"), text("Only this one, such as telegram"));
        let (about, required, properties): (&str, &[&str], Value) = match self {
            Self::ConversationsList => (
                "List conversations, the latest first.",
                &[],
                json!({"platform": platform, "search": text("Part of a title"), "limit": limit}),
            ),
            Self::ConversationGet => (
                "Get a conversation's title, dates, size and state.",
                &["session_key"],
                json!({"session_key": key}),
            ),
            Self::MessagesRead => (
                "Read what people and the agent said in a conversation: the latest messages, in order.",
                &["session_key"],
                json!({"session_key": key, "limit": limit, "before": number("Only messages before this id"),
                       "around": number("The messages around this id, such as a search's hit")}),
            ),
            Self::MessagesSearch => (
                "Find messages that have all of these words, the best first.",
                &["query"],
                json!({"query": text("Words"), "limit": limit, "offset": number("Skip this many")}),
            ),
            Self::ChannelsList => {
                ("List the chats that messages_send can write to.", &[], json!({"platform": platform}))
            }
            Self::MessagesSend => (
                "Send a message to a chat. One whose status is `queued` is still delivered: do not send it again.",
                &["target", "message"],
                json!({"target": text("From channels_list, or a platform's name for its home channel"),
                       "message": text("Markdown")}),
            ),
        };
        json!({
            "name": self.to_string(),
            "description": about,
            "inputSchema": {"type": "object", "required": required, "properties": properties},
            "annotations": {"readOnlyHint": self != Self::MessagesSend},
        })
    }
}

pub(super) fn descriptions() -> Vec<Value> {
    Tool::VARIANTS.iter().map(|tool| tool.description()).collect()
}
