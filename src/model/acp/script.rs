//! A request as one text, and tool calls out of the answer's text. ACP has no place for a client's
//! system prompt, history or tools.

use serde_json::{Value, json};

use crate::domain::Message;
use crate::model::Request;

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
const ROLE: &str = "You are the language model of another program, which runs the tools itself. Your own tools, \
    files and terminal are switched off here. Follow the instructions below, and write only the assistant's next \
    message of the conversation.";
const CALLING: &str = "To call one of these tools, write \
    <tool_call>{\"name\": \"TOOL\", \"arguments\": {...}}</tool_call>, once for each call, and end your message. \
    The results come in the next request.";

/// Messages are JSON, so that nobody's text can pass for another speaker's.
pub(super) fn write(request: &Request<'_>) -> String {
    let mut text = format!("{ROLE}\n\n# Instructions\n\n{}\n\n# Tools\n\n", request.system);
    if request.may_call_tools && !request.tools.is_empty() {
        text += CALLING;
        for tool in request.tools {
            let spec =
                json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            text += &format!("\n{spec}");
        }
    } else {
        text += "No tool can be called now.";
    }
    text += "\n\n# Conversation, one JSON message on each line\n";
    for message in request.messages {
        let line = match message {
            Message::User { text, images } if images.is_empty() => json!({"role": "user", "text": text}),
            Message::User { text, images } => json!({"role": "user", "text": text, "images": images.len()}),
            Message::Assistant(reply) => {
                let calls = reply.calls.iter().map(|call| {
                    let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
                    json!({"id": call.id, "name": call.name, "arguments": arguments})
                });
                json!({"role": "assistant", "text": reply.text, "tool_calls": calls.collect::<Value>()})
            }
            Message::ToolResult { call_id, tool, text } => {
                json!({"role": "tool", "id": call_id, "name": tool, "text": text})
            }
        };
        text += &format!("\n{line}");
    }
    text
}

/// Lets text through up to the first call, and holds the rest until the answer is whole.
#[derive(Default)]
pub(super) struct Reader {
    held: String,
}

/// A tool's name, and its arguments as JSON.
type Call = (String, String);

impl Reader {
    /// Returns what can be shown now.
    pub(super) fn push(&mut self, piece: &str) -> String {
        self.held += piece;
        let begun = (1..OPEN.len()).rfind(|length| self.held.ends_with(&OPEN[..*length])).unwrap_or(0);
        let shown = self.held.find(OPEN).unwrap_or(self.held.len() - begun);
        self.held.drain(..shown).collect()
    }

    /// The rest of the text, and the calls. `None` if a call is unreadable.
    pub(super) fn finish(self) -> Option<(String, Vec<Call>)> {
        let (mut text, mut calls, mut rest) = (String::new(), Vec::new(), self.held.as_str());
        while let Some((before, after)) = rest.split_once(OPEN) {
            text += before;
            rest = after;
            if !after.trim_start().starts_with('{') {
                text += OPEN;
                continue;
            }
            // The JSON decides where a call ends, since an argument may hold the closing tag.
            let mut values = serde_json::Deserializer::from_str(after).into_iter::<Value>();
            let value = values.next()?.ok()?;
            let call = value.get("function").unwrap_or(&value);
            let arguments = match &call["arguments"] {
                Value::String(json) => json.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            calls.push((call["name"].as_str()?.to_owned(), arguments));
            rest = after.get(values.byte_offset()..)?;
            rest = rest.trim_start().strip_prefix(CLOSE).unwrap_or(rest);
        }
        Some((text + rest, calls))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_found_and_never_shown_wherever_the_text_is_cut() {
        let answer = r#"Sé <b> <tool_call> {"name":"a","arguments":{"x":"</tool_call>"}}
            </tool_call>, a <tool_call> tag<tool_call>{"function":{"name":"b","arguments":"{}"}}</tool_call> <to"#;
        for (at, _) in answer.char_indices() {
            let mut reader = Reader::default();
            let shown = reader.push(&answer[..at]) + &reader.push(&answer[at..]);
            let (rest, calls) = reader.finish().unwrap();
            assert_eq!((&*shown, &*rest), ("Sé <b> ", ", a <tool_call> tag <to"));
            assert_eq!(calls, [("a".into(), r#"{"x":"</tool_call>"}"#.into()), ("b".into(), "{}".into())]);
        }
    }

    #[test]
    fn half_a_call_is_no_answer() {
        let mut reader = Reader::default();
        reader.push(r#"<tool_call>{"name":"terminal","arguments":{"command":"rm"#);
        assert_eq!(reader.finish(), None);
    }
}
