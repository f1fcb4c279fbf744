//! Files in and out. Both stream, so a file's size does not show in memory.

use std::time::Duration;

use petasos_adapter::{Attachment, DownloadError, MediaKind, OutgoingFile, SendError};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method, Response, StatusCode};
use serde_json::Value;
use serenity::all::{self as discord, CreateAttachment, CreateMessage, Message, MessageFlags, Route};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use crate::api::{self, Api, Failure};
use crate::voice;

const CHUNK: usize = 64 << 10;
const STALL: Duration = Duration::from_secs(60);
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

pub(crate) async fn upload(
    api: &Api,
    route: Route<'_>,
    message: CreateMessage,
    file: &OutgoingFile,
) -> Result<Value, Failure> {
    if file.kind == MediaKind::Voice
        && let Some(seconds) = voice::seconds(&file.path).await
    {
        match upload_as(api, route, message.clone(), file, Some(seconds)).await {
            // Voice messages need a permission of their own.
            Err(Failure::Declined { .. }) => {}
            outcome => return outcome,
        }
    }
    upload_as(api, route, message, file, None).await
}

async fn upload_as(
    api: &Api,
    route: Route<'_>,
    message: CreateMessage,
    file: &OutgoingFile,
    voice_seconds: Option<f64>,
) -> Result<Value, Failure> {
    let refused = |problem: String| SendError::Refused(format!("{} {problem}", file.name));
    let unreadable = |error| refused(format!("could not be read: {error}"));
    let metadata = tokio::fs::metadata(&file.path).await.map_err(unreadable)?;
    let (size, limit) = (metadata.len(), api.config.max_upload);
    if !metadata.is_file() {
        return Err(refused("is not a regular file".to_owned()).into());
    }
    if size > limit {
        return Err(refused(format!("is larger than the {} MB that this bot may send", limit >> 20)).into());
    }
    let content = File::open(&file.path).await.map_err(unreadable)?.take(size);
    let content = Body::wrap_stream(ReaderStream::with_capacity(content, CHUNK));
    let name = file.name.replace(|c: char| c.is_control() || "\"\\/".contains(c), "_");

    // serenity would hold the bytes in memory, so it is told only the name.
    let message = message.add_file(CreateAttachment::bytes(Vec::new(), &name));
    let mut message = serde_json::to_value(&message).map_err(|error| refused(error.to_string()))?;
    let mut part = Part::stream_with_length(content, size).file_name(name);
    if voice_seconds.is_some_and(|seconds| voice::mark(&mut message, seconds)) {
        part = part.mime_str("audio/ogg").map_err(|error| refused(error.to_string()))?;
    }
    let form = Form::new().text("payload_json", message.to_string()).part("files[0]", part);
    let request = api.request(Method::POST, route).await?.multipart(form).timeout(transfer_timeout(size));
    api.exchange(Method::POST, route, request).await
}

fn transfer_timeout(size: u64) -> Duration {
    STALL + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND)
}

/// Links expire, so the source also names the message, which has a fresh one.
pub(crate) fn attachment(message: &Message, file: &discord::Attachment) -> Attachment {
    let is_voice = message.flags.is_some_and(|flags| flags.contains(MessageFlags::IS_VOICE_MESSAGE));
    let kind = match file.content_type.as_deref().and_then(|kind| kind.split_once('/')) {
        _ if is_voice => MediaKind::Voice,
        Some(("image", _)) => MediaKind::Image,
        Some(("audio", _)) => MediaKind::Audio,
        Some(("video", _)) => MediaKind::Video,
        _ => MediaKind::Document,
    };
    Attachment {
        source: format!("{} {} {} {}", message.channel_id, message.id, file.id, file.url),
        kind,
        name: file.filename.clone(),
        size: Some(file.size.into()),
    }
}

pub(crate) async fn download(
    api: &Api,
    attachment: &Attachment,
    file: &mut File,
) -> Result<(), DownloadError> {
    let limit = api.config.max_download;
    let within = |size| if size > limit { Err(DownloadError::TooLarge(limit)) } else { Ok(()) };
    within(attachment.size.unwrap_or(0))?;
    let [channel, message, id, link] = attachment.source.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        return Err(gone());
    };
    let mut response = fetch(api, link).await?;
    if matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
        response = fetch(api, &fresh_link(api, channel, message, id).await?).await?;
    }
    let status = response.status();
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(DownloadError::Interrupted(format!("Discord answered {status}")));
    }
    if !status.is_success() {
        return Err(DownloadError::Refused(format!("Discord answered {status}")));
    }
    let not_saved = |error| DownloadError::Refused(format!("could not save it: {error}"));
    let mut received = 0;
    while let Some(chunk) = unless_stalled(response.chunk()).await? {
        received += chunk.len() as u64;
        within(received)?;
        file.write_all(&chunk).await.map_err(not_saved)?;
    }
    file.flush().await.map_err(not_saved)
}

async fn fetch(api: &Api, link: &str) -> Result<Response, DownloadError> {
    let url = api.config.reachable(link).map_err(DownloadError::Refused)?;
    let request = api.client().await.map_err(download_error)?.get(url);
    unless_stalled(request.timeout(transfer_timeout(api.config.max_download)).send()).await
}

async fn fresh_link(api: &Api, channel: &str, message: &str, id: &str) -> Result<String, DownloadError> {
    let (Ok(channel_id), Ok(message_id)) = (channel.parse(), message.parse()) else { return Err(gone()) };
    let message = api.bare(Method::GET, Route::ChannelMessage { channel_id, message_id }).await;
    let message = message.map_err(|failure| download_error(failure.needing("Read Message History")))?;
    let lists = [&message["attachments"], &message["message_snapshots"][0]["message"]["attachments"]];
    let file = lists.into_iter().flat_map(api::items).find(|file| file["id"] == id);
    file.and_then(|file| api::part(&file["url"])).ok_or_else(gone)
}

async fn unless_stalled<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T, DownloadError> {
    let stalled = |_| DownloadError::Interrupted("the download stalled".to_owned());
    tokio::time::timeout(STALL, step).await.map_err(stalled)?.map_err(|error| download_error(error.into()))
}

fn gone() -> DownloadError {
    DownloadError::Refused("Discord no longer has it".to_owned())
}

fn download_error(error: SendError) -> DownloadError {
    match error {
        SendError::NotSent(why) | SendError::Unconfirmed(why) => DownloadError::Interrupted(why),
        SendError::RateLimited(_) => DownloadError::Interrupted(error.to_string()),
        SendError::Refused(why) | SendError::Unauthorized(why) => DownloadError::Refused(why),
        SendError::Moved(_) => DownloadError::Refused(error.to_string()),
    }
}
