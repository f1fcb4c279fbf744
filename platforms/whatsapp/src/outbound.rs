//! From a part to the messages that carry it.

use petasos_adapter::markdown::{Mark, Marks, marked};
use petasos_adapter::{Button, MediaKind, OutgoingFile};
use serde_json::{Value, json};

/// Above buttons, and as a caption.
const MAX_SHORT_TEXT: usize = 1024;
const MAX_BUTTONS: usize = 3;
const MAX_LABEL: usize = 20;
const MAX_ROWS: usize = 10;
const MAX_ROW_TITLE: usize = 24;
const MAX_ROW_DESCRIPTION: usize = 72;
const MAX_IMAGE: u64 = 5_000_000;
const MAX_AUDIO_OR_VIDEO: u64 = 16_000_000;

pub(crate) struct Upload {
    pub(crate) id: String,
    pub(crate) kind: &'static str,
    pub(crate) mime: &'static str,
}

pub(crate) fn render(markdown: &str) -> String {
    let around = |mark| match mark {
        Mark::Bold => "*",
        Mark::Italic => "_",
        Mark::Strike => "~",
        Mark::Code => "`",
        Mark::Link(_) => "",
    };
    marked(markdown, Marks { around, fence: "```" })
}

/// In UTF-16 units, the strictest reading of Meta's "characters".
pub(crate) fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

fn shorten(text: &str, limit: usize) -> String {
    if length(text) <= limit {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.len_utf16();
        used < limit
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

pub(crate) fn message(kind: &str, content: Value) -> Value {
    json!({"recipient_type": "individual", "type": kind, kind: content})
}

/// Meta would fetch an address to preview it.
fn text_message(text: &str) -> Value {
    message("text", json!({"body": text, "preview_url": false}))
}

/// A text too long to stand above buttons goes ahead of them, and each ten choices are one list.
pub(crate) fn with_buttons(text: &str, buttons: &[Button]) -> Vec<Value> {
    let apart = buttons.is_empty() || length(text) > MAX_SHORT_TEXT;
    let choices = buttons.chunks(MAX_ROWS).enumerate().map(|(index, buttons)| {
        let above = if apart || index > 0 || text.is_empty() { "Choose:" } else { text };
        let (kind, action) = action(buttons);
        message("interactive", json!({"type": kind, "body": {"text": above}, "action": action}))
    });
    apart.then(|| text_message(text)).into_iter().chain(choices).collect()
}

fn action(buttons: &[Button]) -> (&'static str, Value) {
    let fits = |button: &Button| {
        length(&button.label) <= MAX_LABEL
            && buttons.iter().filter(|other| other.label == button.label).count() == 1
    };
    if buttons.len() <= MAX_BUTTONS && buttons.iter().all(fits) {
        let reply =
            |button: &Button| json!({"type": "reply", "reply": {"id": button.data, "title": button.label}});
        return ("button", json!({"buttons": Value::from_iter(buttons.iter().map(reply))}));
    }
    let row = |Button { label, data }: &Button| {
        let mut row = json!({"id": data, "title": shorten(label, MAX_ROW_TITLE)});
        if length(label) > MAX_ROW_TITLE {
            row["description"] = json!(shorten(label, MAX_ROW_DESCRIPTION));
        }
        row
    };
    ("list", json!({"button": "Choose", "sections": [{"rows": Value::from_iter(buttons.iter().map(row))}]}))
}

pub(crate) fn with_file(text: &str, file: &OutgoingFile, Upload { id, kind, mime }: Upload) -> Vec<Value> {
    let mut media = json!({"id": id});
    if kind == "document" {
        media["filename"] = json!(file.name);
    }
    if kind == "audio" && mime == "audio/ogg" && file.kind == MediaKind::Voice {
        media["voice"] = json!(true);
    }
    let apart = !text.is_empty() && (kind == "audio" || length(text) > MAX_SHORT_TEXT);
    if !text.is_empty() && !apart {
        media["caption"] = json!(text);
    }
    apart.then(|| text_message(text)).into_iter().chain([message(kind, media)]).collect()
}

/// Meta takes a short list of types. Any other file goes as a plain document, under its own name.
pub(crate) fn kind_and_mime(file: &OutgoingFile, size: u64) -> (&'static str, &'static str) {
    let extension = file.name.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
    let guessed = mime_guess::from_ext(&extension).first_raw().unwrap_or("text/plain");
    match extension.as_str() {
        "pdf" | "doc" | "docx" | "xls" | "xlsx" | "ppt" | "pptx" => ("document", guessed),
        _ if file.kind == MediaKind::Document || size > MAX_AUDIO_OR_VIDEO => ("document", "text/plain"),
        "jpg" | "jpeg" | "png" if size <= MAX_IMAGE => ("image", guessed),
        "mp4" | "3gp" => ("video", guessed),
        "ogg" | "opus" => ("audio", "audio/ogg"),
        "mp3" => ("audio", "audio/mpeg"),
        "m4a" => ("audio", "audio/mp4"),
        "aac" => ("audio", "audio/aac"),
        "amr" => ("audio", "audio/amr"),
        _ => ("document", "text/plain"),
    }
}
