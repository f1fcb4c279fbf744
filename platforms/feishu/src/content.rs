//! A message's content as text and attachments.

use petasos_adapter::http::{items, string};
use petasos_adapter::{Attachment, MediaKind, Post};
use serde_json::Value;

pub(crate) struct Content<'m> {
    pub message: &'m str,
    pub kind: &'m str,
    /// JSON, in a string.
    pub body: &'m str,
    pub mentions: &'m Value,
    pub bot: &'m str,
}

impl Content<'_> {
    pub fn read(&self) -> Post {
        let body: Value = serde_json::from_str(self.body).unwrap_or_default();
        let mut attachments = Vec::new();
        let text = match self.kind {
            "text" => string(&body, "/text").to_owned(),
            "post" => self.rich_text(&body, &mut attachments),
            "location" => {
                let [name, north, east] = ["/name", "/latitude", "/longitude"].map(|at| string(&body, at));
                format!("[Location: {name}, at {north}, {east}]")
            }
            kind => match self.attachment(kind, &body) {
                Some(attachment) => {
                    attachments.push(attachment);
                    String::new()
                }
                None => format!("[A message of the type {kind}, which cannot be read]"),
            },
        };
        let text = self.with_names(&text).trim().to_owned();
        let addressed = items(self.mentions).iter().any(|mention| self.is_bot(mention));
        Post { may_be_command: text.starts_with('/'), text, addressed, attachments, ..Post::default() }
    }

    /// An event nests the id, and a fetched message does not.
    fn is_bot(&self, mention: &Value) -> bool {
        mention["id"]["open_id"] == self.bot || mention["id"] == self.bot
    }

    /// Mentions stand in the text as `@_user_1` and so on.
    fn with_names(&self, text: &str) -> String {
        const PLACEHOLDER: &str = "@_user_";
        let mut pieces = text.split(PLACEHOLDER);
        let mut out = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let number = |mention: &Value| {
                string(mention, "/key")
                    .strip_prefix(PLACEHOLDER)
                    .filter(|it| piece.starts_with(it))
                    .map(str::len)
            };
            let known = items(self.mentions).iter().filter_map(|mention| Some((number(mention)?, mention)));
            match known.max_by_key(|(length, _)| *length) {
                Some((length, mention)) if self.is_bot(mention) => {
                    out += piece[length..].trim_start_matches(' ')
                }
                Some((length, mention)) => out.extend(["@", string(mention, "/name"), &piece[length..]]),
                None => out.extend([PLACEHOLDER, piece]),
            }
        }
        out.replace("@_all", "@all")
    }

    fn rich_text(&self, body: &Value, attachments: &mut Vec<Attachment>) -> String {
        let in_a_language = || body.as_object()?.values().find(|post| post["content"].is_array());
        let post = if body["content"].is_array() { body } else { in_a_language().unwrap_or(body) };
        let mut element = |element: &Value| {
            let (tag, text) = (string(element, "/tag"), string(element, "/text"));
            attachments.extend(self.attachment(tag, element));
            match (tag, string(element, "/href"), string(element, "/user_id")) {
                ("a", address, _) if address != text => format!("[{text}]({address})"),
                ("at", _, user) if user == self.bot => String::new(),
                ("at", _, user) if user.starts_with("@_") => user.to_owned(),
                ("at", ..) => format!("@{}", string(element, "/user_name")),
                ("code_block", ..) => {
                    format!("```{}\n{}\n```", string(element, "/language").to_lowercase(), text.trim_end())
                }
                ("emotion", ..) => format!(":{}:", string(element, "/emoji_type")),
                ("hr", ..) => "---".to_owned(),
                _ => text.to_owned(),
            }
        };
        let rows = items(&post["content"]).iter().map(|row| items(row).iter().map(&mut element).collect());
        std::iter::once(string(post, "/title").to_owned()).chain(rows).collect::<Vec<String>>().join("\n")
    }

    /// `kind` is a message's type, or a tag in a post.
    fn attachment(&self, kind: &str, fields: &Value) -> Option<Attachment> {
        let (kind, key, unnamed) = match kind {
            "image" | "img" => (MediaKind::Image, "image_key", "image.jpg"),
            "audio" => (MediaKind::Voice, "file_key", "voice.ogg"),
            "media" => (MediaKind::Video, "file_key", "video.mp4"),
            "file" => (MediaKind::Document, "file_key", "file"),
            _ => return None,
        };
        let name = fields["file_name"].as_str().unwrap_or(unnamed).to_owned();
        Some(Attachment {
            source: format!("{} {}", self.message, fields[key].as_str()?),
            kind,
            name,
            size: None,
        })
    }
}
