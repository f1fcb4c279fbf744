//! What a client sent: messages in OpenAI's two shapes, files, and fields that cannot be honoured.

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::Secrets;
use crate::domain::{Message, Reply, text};
use crate::serve::http::ApiError;

const MOST_MESSAGES: usize = 10_000;
const MOST_FILES: usize = 10;
const OWN_TOOLS: &str = "the agent runs its own tools, and calls none of the client's";

/// Fields that would change the shape of the answer: when each is harmless, and why it is refused otherwise.
type Refusal = (&'static str, fn(&Value) -> bool, &'static str);
const REFUSED: [Refusal; 12] = [
    ("tools", |_| false, OWN_TOOLS),
    ("functions", |_| false, OWN_TOOLS),
    ("tool_choice", |choice| choice == "auto" || choice == "none", OWN_TOOLS),
    ("function_call", |choice| choice == "auto" || choice == "none", OWN_TOOLS),
    ("n", |count| count == 1, "a turn has one answer"),
    ("response_format", |format| format["type"] == "text", "ask for the format in the message"),
    (
        "text",
        |text| text["format"].is_null() || text["format"]["type"] == "text",
        "ask for the format in the message",
    ),
    ("modalities", |kinds| kinds[0] == "text" && kinds[1].is_null(), "answers are text"),
    ("logprobs", |_| false, "a turn is several model calls"),
    ("stop", |_| false, "a turn is several model calls"),
    ("prompt", |_| false, "there are no stored prompts"),
    ("background", |_| false, "use /v1/runs"),
];

#[derive(Default)]
pub(super) struct Content {
    pub(super) text: String,
    pub(super) files: Vec<Upload>,
}

pub(super) struct Upload {
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
}

/// A list of messages that ends with the user's.
pub(super) struct Dialogue {
    pub(super) instructions: Option<String>,
    /// Whether each is the user's.
    earlier: Vec<(bool, Content)>,
    pub(super) last: Content,
}

pub(super) fn invalid(field: &'static str, problem: impl std::fmt::Display) -> ApiError {
    ApiError::bad_request(format!("`{field}` {problem}.")).param(field)
}

pub(super) fn refuse_unsupported(body: &Value) -> Result<(), ApiError> {
    for (field, is_harmless, why) in REFUSED {
        let value = &body[field];
        if !(value.is_null()
            || value == false
            || value.as_array().is_some_and(Vec::is_empty)
            || is_harmless(value))
        {
            let problem = format!("`{field}` is not supported: {why}. Leave it out.");
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "unsupported_parameter", problem).param(field));
        }
    }
    Ok(())
}

/// `None` if it is empty.
pub(super) fn string(body: &Value, field: &'static str) -> Result<Option<String>, ApiError> {
    match &body[field] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.trim().is_empty())),
        _ => Err(invalid(field, "must be a string")),
    }
}

/// Some clients quote their booleans.
pub(super) fn flag(body: &Value, field: &'static str) -> Result<Option<bool>, ApiError> {
    let value = &body[field];
    let quoted = || value.as_str()?.trim().to_lowercase().parse().ok();
    match value.as_bool().or_else(quoted) {
        None if !value.is_null() => Err(invalid(field, "must be true or false")),
        flag => Ok(flag),
    }
}

pub(super) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..16])
}

impl Content {
    /// A string, or a list of parts.
    pub(super) fn read(value: &Value, field: &'static str) -> Result<Self, ApiError> {
        let (mut texts, mut content) = (Vec::new(), Self::default());
        let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for part in parts.iter().filter(|part| !part.is_null()) {
            let text = part.as_str().or(part["text"].as_str()).or(part["refusal"].as_str());
            match (part["type"].as_str(), text) {
                (None | Some("text" | "input_text" | "output_text" | "refusal"), Some(text)) => {
                    texts.push(text)
                }
                (Some("image_url" | "input_image"), _) => {
                    let url = part["image_url"].as_str().or(part["image_url"]["url"].as_str());
                    let data = url.and_then(|url| url.strip_prefix("data:image/")?.split_once(";base64,"));
                    let (kind, data) = data.ok_or_else(|| {
                        invalid(field, "takes images only as `data:image/...;base64,` URLs, and fetches none")
                    })?;
                    content.attach(&format!("image.{kind}"), data, field)?;
                }
                (Some("file" | "input_file"), _) => {
                    let file = part.get("file").unwrap_or(part);
                    let data = file["file_data"]
                        .as_str()
                        .ok_or_else(|| invalid(field, "takes files only as `file_data`"))?;
                    content.attach(file["filename"].as_str().unwrap_or("file"), data, field)?;
                }
                _ => return Err(invalid(field, "has a part that is not text, an image or a file")),
            }
        }
        Ok(Self { text: texts.join("\n"), ..content })
    }

    /// `data` is Base64, alone or as a `data:` URL.
    pub(super) fn attach(&mut self, name: &str, data: &str, field: &'static str) -> Result<(), ApiError> {
        if self.files.len() >= MOST_FILES {
            return Err(invalid(field, format_args!("has more than {MOST_FILES} files in one message")));
        }
        let data = data.split_once(";base64,").map_or(data, |(_, data)| data);
        let bytes = STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
        let bytes = bytes.map_err(|_| invalid(field, "has a file that is not Base64"))?;
        self.files.push(Upload { name: text::one_line(name, 200), bytes });
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.files.is_empty()
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        [self.text.trim().as_bytes()].into_iter().chain(self.files.iter().map(|file| file.bytes.as_slice()))
    }
}

impl Dialogue {
    pub(super) fn of(instructions: Option<String>, last: Content) -> Self {
        Self { instructions, earlier: Vec::new(), last }
    }

    /// `fields` each hold a string or a list of messages, and follow one another.
    pub(super) fn read(body: &Value, fields: &[&'static str]) -> Result<Self, ApiError> {
        let (mut instructions, mut said) = (Vec::from_iter(string(body, "instructions")?), Vec::new());
        for &field in fields {
            let items = body[field].as_array().map_or(std::slice::from_ref(&body[field]), Vec::as_slice);
            if items.len() > MOST_MESSAGES {
                return Err(invalid(field, format_args!("has more than {MOST_MESSAGES} messages")));
            }
            for item in items {
                // A client that keeps the history itself sends back the steps that we reported.
                if matches!(
                    item["type"].as_str(),
                    Some("function_call" | "function_call_output" | "reasoning")
                ) {
                    continue;
                }
                let content = Content::read(if item.is_object() { &item["content"] } else { item }, field)?;
                match item["role"].as_str().unwrap_or("user") {
                    "system" | "developer" => instructions.push(content.text),
                    role @ ("user" | "assistant") => said.push((role == "user", content)),
                    _ => return Err(invalid(field, "takes the roles system, developer, user and assistant")),
                }
            }
        }
        let Some((true, last)) = said.pop().filter(|(_, last)| !last.is_empty()) else {
            return Err(invalid(fields.last().unwrap_or(&"input"), "must end with a message from the user"));
        };
        said.retain(|(_, content)| !content.is_empty());
        let instructions = Some(instructions.join("\n\n")).filter(|text| !text.trim().is_empty());
        Ok(Self { instructions, earlier: said, last })
    }

    /// For a conversation that has its history already: all that is new becomes one message.
    pub(super) fn folded(mut self) -> Result<Self, ApiError> {
        if self.earlier.iter().any(|(is_user, _)| !is_user) {
            return Err(invalid(
                "input",
                "takes no assistant messages when it goes on from a stored response",
            ));
        }
        let all = self.earlier.drain(..).map(|(_, content)| content).chain([self.last]);
        let (texts, files): (Vec<_>, Vec<_>) = all.map(|content| (content.text, content.files)).unzip();
        let last = Content { text: texts.join("\n\n"), files: files.into_iter().flatten().collect() };
        if last.files.len() > MOST_FILES {
            return Err(invalid("input", format_args!("has more than {MOST_FILES} files")));
        }
        Ok(Self::of(self.instructions, last))
    }

    pub(super) fn history(&self, secrets: &Secrets) -> Vec<Message> {
        let message = |(is_user, content): &(bool, Content)| {
            let note =
                if content.files.is_empty() { "" } else { "[A file came with this, and is not attached.]\n" };
            let text = format!("{note}{}", secrets.mask(&content.text));
            if *is_user {
                Message::user(text)
            } else {
                Message::Assistant(Reply { text, ..Reply::default() })
            }
        };
        self.earlier.iter().map(message).collect()
    }

    /// A digest of it all. `client` keeps different clients' equal words apart.
    pub(super) fn thread(&self, client: &str) -> String {
        self.digest_of(client, &self.earlier, &self.last)
    }

    /// The thread of the request before this one, and the answer that the client says it got.
    pub(super) fn previous(&self, client: &str) -> Option<(String, String)> {
        let [earlier @ .., (true, asked), (false, answer)] = self.earlier.as_slice() else { return None };
        Some((self.digest_of(client, earlier, asked), answer.text.clone()))
    }

    fn digest_of(&self, client: &str, earlier: &[(bool, Content)], last: &Content) -> String {
        let head = [client, self.instructions.as_deref().unwrap_or_default()].map(str::as_bytes);
        let said = earlier.iter().flat_map(|(is_user, content)| {
            [if *is_user { "user" } else { "assistant" }.as_bytes()].into_iter().chain(content.parts())
        });
        digest(head.into_iter().chain(said).chain(last.parts()))
    }
}
