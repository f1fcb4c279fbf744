//! Files in and out. Both stream, so a file's size does not show in memory.

use std::path::Path;

use petasos_adapter::http::{self, STALL, patience, unless_stalled, within};
use petasos_adapter::{Attachment, DownloadError, MediaKind, MessageId, OutgoingFile, SendError};
use reqwest::multipart::Form;
use serde::Deserialize;
use serde_json::Value;
use teloxide::payloads::{GetFile, SendMessage};
use teloxide::types::{self as bot, FileId};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use crate::api::{Api, Failure};

const MAX_PHOTO: u64 = 10_000_000;
const CHUNK: usize = 64 << 10;

/// A Bot API method, and the field that takes its file.
type Method = (&'static str, &'static str);
const DOCUMENT: Method = ("sendDocument", "document");

pub(crate) async fn upload(
    api: &Api,
    envelope: SendMessage,
    file: &OutgoingFile,
) -> Result<MessageId, SendError> {
    let size = sendable_size(file, api.config.max_upload()).await?;
    let native = native_method(file, size);
    let sent = match upload_as(api, native, &envelope, file, size).await {
        // Only Telegram can tell an odd aspect ratio, a broken image or a ban on voice notes.
        Err(failure) if native != DOCUMENT && failure.is_bad_request() => {
            upload_as(api, DOCUMENT, &envelope, file, size).await
        }
        outcome => outcome,
    };
    Ok(MessageId::new(sent?))
}

async fn sendable_size(file: &OutgoingFile, limit: u64) -> Result<u64, SendError> {
    let problem = match http::open(file).await?.1 {
        0 => "is empty, and Telegram takes no empty file".to_owned(),
        size if size > limit => format!("is larger than the {} MB that a Telegram bot may send", limit >> 20),
        size => return Ok(size),
    };
    Err(SendError::Refused(format!("{} {problem}", file.name)))
}

fn native_method(file: &OutgoingFile, size: u64) -> Method {
    let extension = file.name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    match (file.kind, extension.as_deref().unwrap_or_default()) {
        (MediaKind::Image, "gif") => DOCUMENT,
        (MediaKind::Image, _) if size <= MAX_PHOTO => ("sendPhoto", "photo"),
        (MediaKind::Voice, "ogg" | "oga" | "opus" | "mp3" | "m4a") => ("sendVoice", "voice"),
        (MediaKind::Audio, "mp3" | "m4a") => ("sendAudio", "audio"),
        (MediaKind::Video, "mp4" | "m4v" | "mov") => ("sendVideo", "video"),
        _ => DOCUMENT,
    }
}

async fn upload_as(
    api: &Api,
    (method, field): Method,
    envelope: &SendMessage,
    file: &OutgoingFile,
    size: u64,
) -> Result<bot::MessageId, Failure> {
    let mut form = Form::new();
    if let Ok(Value::Object(fields)) = serde_json::to_value(envelope) {
        for (key, value) in fields.into_iter().filter(|(key, _)| key != "text") {
            form = form.text(key, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
    }
    if !envelope.text.trim().is_empty() {
        form = form.text("caption", envelope.text.clone());
    }
    let form = form.part(field, http::form_part(file).await.map_err(Failure::Other)?);
    api.upload(method, form, patience(size)).await
}

/// teloxide's `File` cannot hold the sizes that a local server allows.
#[derive(Deserialize)]
struct Stored {
    file_path: Option<String>,
    file_size: Option<u64>,
}

pub(crate) async fn download(
    api: &Api,
    attachment: &Attachment,
    file: &mut File,
) -> Result<(), DownloadError> {
    let limit = api.config.max_download();
    within(limit, attachment.size.unwrap_or(0))?;
    // A local server fetches the whole file before it answers.
    let wait = if api.config.local_mode { patience(attachment.size.unwrap_or(limit)) } else { STALL };
    let stored: Stored = match api.call_within(&GetFile::new(FileId(attachment.source.clone())), wait).await {
        Err(failure) if failure.says("too big") => return Err(DownloadError::TooLarge(limit)),
        outcome => outcome.map_err(SendError::from)?,
    };
    within(limit, stored.file_size.unwrap_or(0))?;
    let path =
        stored.file_path.ok_or_else(|| DownloadError::Refused("Telegram no longer has it".to_owned()))?;

    if api.config.local_mode && Path::new(&path).is_absolute() {
        return copy_local(&path, file, limit).await;
    }
    let response = unless_stalled(api.fetch_file(&path, patience(limit))).await?;
    match http::save("Telegram", response, file, limit).await {
        Err(DownloadError::Refused(why)) if path.starts_with('/') => {
            Err(DownloadError::Refused(format!("{why}; a server that runs with --local needs local_mode")))
        }
        saved => saved,
    }
}

/// The path has the token in it, so errors leave it out.
async fn copy_local(path: &str, file: &mut File, limit: u64) -> Result<(), DownloadError> {
    let source = File::open(path).await.map_err(|error| {
        DownloadError::Refused(format!(
            "could not read the Bot API server's copy ({error}): petasos must see its folder under the same path"
        ))
    })?;
    let mut source = BufReader::with_capacity(CHUNK, source.take(limit + 1));
    within(limit, tokio::io::copy_buf(&mut source, file).await?)?;
    Ok(file.flush().await?)
}
