//! Files in and out. Both stream, so a file's size does not show in memory.

use petasos_adapter::http::{self, items, patience, unless_stalled, within};
use petasos_adapter::{Attachment, DownloadError, MediaKind, OutgoingFile, SendError};
use reqwest::multipart::Form;
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use serenity::all::{self as discord, CreateAttachment, CreateMessage, Message, MessageFlags, Route};
use tokio::fs::File;

use crate::api::{self, Api, Failure};
use crate::voice;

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
    let (size, limit) = (http::open(file).await?.1, api.config.max_upload);
    if size > limit {
        return Err(refused(format!("is larger than the {} MB that this bot may send", limit >> 20)).into());
    }

    // serenity would hold the bytes in memory, so it is told only the name.
    let message = message.add_file(CreateAttachment::bytes(Vec::new(), file.form_name()));
    let mut message = serde_json::to_value(&message).map_err(|error| refused(error.to_string()))?;
    let mut part = http::form_part(file).await?;
    if voice_seconds.is_some_and(|seconds| voice::mark(&mut message, seconds)) {
        part = part.mime_str("audio/ogg").map_err(|error| refused(error.to_string()))?;
    }
    let form = Form::new().text("payload_json", message.to_string()).part("files[0]", part);
    let request = api.request(Method::POST, route).await?.multipart(form).timeout(patience(size));
    api.exchange(Method::POST, route, request).await
}

/// Links expire, so the source also names the message, which has a fresh one.
pub(crate) fn attachment(message: &Message, file: &discord::Attachment) -> Attachment {
    let is_voice = message.flags.is_some_and(|flags| flags.contains(MessageFlags::IS_VOICE_MESSAGE));
    let kind = if is_voice {
        MediaKind::Voice
    } else {
        MediaKind::of_type(file.content_type.as_deref().unwrap_or_default())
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
    within(limit, attachment.size.unwrap_or(0))?;
    let [channel, message, id, link] = attachment.source.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        return Err(gone());
    };
    let mut response = fetch(api, link).await?;
    if matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
        response = fetch(api, &fresh_link(api, channel, message, id).await?).await?;
    }
    http::save("Discord", response, file, limit).await
}

async fn fetch(api: &Api, link: &str) -> Result<Response, DownloadError> {
    let url = api.config.reachable(link).map_err(DownloadError::Refused)?;
    let request = api.http.client().await?.get(url);
    unless_stalled(request.timeout(patience(api.config.max_download)).send()).await
}

async fn fresh_link(api: &Api, channel: &str, message: &str, id: &str) -> Result<String, DownloadError> {
    let (Ok(channel_id), Ok(message_id)) = (channel.parse(), message.parse()) else { return Err(gone()) };
    let message = api.bare(Method::GET, Route::ChannelMessage { channel_id, message_id }).await;
    let message = message.map_err(|failure| failure.needing("Read Message History"))?;
    let lists = [&message["attachments"], &message["message_snapshots"][0]["message"]["attachments"]];
    let file = lists.into_iter().flat_map(items).find(|file| file["id"] == id);
    file.and_then(|file| api::part(&file["url"])).ok_or_else(gone)
}

fn gone() -> DownloadError {
    DownloadError::Refused("Discord no longer has it".to_owned())
}
