//! Files in and out. Both stream, so a file's size does not show in memory.

use petasos_adapter::http::{self, is_passing, patience, string, unless_stalled, within};
use petasos_adapter::{Address, Attachment, DownloadError, MediaKind, MessageId, OutgoingFile, SendError};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use slack_morphism::prelude::*;
use tokio::fs::File;
use url::Url;

use crate::api::{ADD_SCOPES, Api, Caller, Failure};

pub(crate) const MAX_SIZE: u64 = 1_000_000_000;
const MAX_REDIRECTS: usize = 3;

/// Returns the file's id: Slack makes the message later, and does not say which it is.
pub(crate) async fn upload(
    api: &Api,
    to: &Address,
    file: &OutgoingFile,
    nonce: &str,
) -> Result<MessageId, SendError> {
    let route = api.route(to.chat.as_str()).await?;
    let id = store(api, route.bot, file).await.map_err(Failure::before_sending)?;
    // A shared file takes no metadata, so the id of its caption carries the nonce.
    let caption = SlackContextBlock::new(vec![SlackBlockPlainText::new(file.name.clone()).into()]);
    let request =
        SlackApiFilesCompleteUploadExternalRequest::new(vec![SlackApiFilesComplete::new(id.clone().into())])
            .with_channel_id(route.channel.into())
            .opt_thread_ts(to.thread.as_ref().map(|thread| thread.as_str().into()))
            .with_blocks(vec![caption.opt_block_id((!nonce.is_empty()).then(|| nonce.into())).into()]);
    api.post(route.bot, "files.completeUploadExternal", &request).await?;
    Ok(MessageId::new(id))
}

async fn store(api: &Api, bot: Caller, file: &OutgoingFile) -> Result<String, Failure> {
    let refused = |problem: &str| SendError::Refused(format!("{} {problem}", file.name));
    let (body, size) = match http::file_body(file).await? {
        (_, 0) => Err(refused("is empty, and Slack takes no empty file")),
        (_, size) if size > MAX_SIZE => Err(refused("is larger than the 1 GB that Slack takes")),
        fitting => Ok(fitting),
    }?;

    let query = [("filename", file.name.as_str()), ("length", &size.to_string())];
    let slot = api.get(bot, "files.getUploadURLExternal", &query).await?;
    let url = Url::parse(&slot.text("/upload_url")?).ok().filter(|url| api.config.may_visit(url));
    let request = api
        .http
        .client()
        .await?
        .post(url.ok_or_else(|| refused("was to go to an address that is not allowed"))?);
    let request = request.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, size);
    match request.body(body).timeout(patience(size)).send().await?.status() {
        status if status.is_success() => Ok(slot.text("/file_id")?),
        status if is_passing(status) => {
            Err(SendError::NotSent(format!("Slack's file server answered {status}")).into())
        }
        status => Err(refused(&format!("was turned down by Slack's file server: {status}")).into()),
    }
}

/// The source is the channel, which tells the workspace, and the file's address. A file from
/// another organisation comes with only its id.
pub(crate) fn attachment(channel: &str, file: &Value) -> Attachment {
    let first = |keys: &[&str]| keys.iter().find_map(|key| file[key].as_str()).unwrap_or_default();
    Attachment {
        source: format!("{channel} {}", first(&["url_private_download", "url_private", "id"])),
        kind: match file["subtype"].as_str() {
            Some("slack_audio") => MediaKind::Voice,
            _ => MediaKind::of_type(string(file, "/mimetype")),
        },
        name: first(&["name", "title", "id"]).to_owned(),
        size: file["size"].as_u64(),
    }
}

pub(crate) async fn download(
    api: &Api,
    attachment: &Attachment,
    file: &mut File,
) -> Result<(), DownloadError> {
    within(MAX_SIZE, attachment.size.unwrap_or(0))?;
    http::save("Slack", unless_stalled(fetch(api, attachment)).await?, file, MAX_SIZE).await
}

async fn fetch(api: &Api, attachment: &Attachment) -> Result<Response, SendError> {
    let (channel, source) = attachment.source.split_once(' ').unwrap_or_default();
    let bot = api.route(channel).await?.bot;
    let url = match Url::parse(source) {
        Ok(url) => Some(url),
        Err(_) => api
            .get(bot, "files.info", &[("file", source)])
            .await?
            .text("/file/url_private")
            .ok()
            .and_then(|url| url.parse().ok()),
    };
    let url = url.filter(|url| api.config.may_download(url));
    let mut url = url.ok_or_else(|| SendError::Refused("it is not on Slack's file servers".to_owned()))?;
    for _ in 0..=MAX_REDIRECTS {
        let request = api.http.client().await?.get(url.clone()).timeout(patience(MAX_SIZE));
        let response = api.authorize(bot, request).send().await?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let is_sign_in = header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"))
            && !attachment.name.to_ascii_lowercase().contains(".htm");
        let moved_to =
            header(LOCATION).and_then(|to| url.join(to).ok()).filter(|to| api.config.may_download(to));
        match (response.status(), moved_to) {
            (status, _) if status.is_success() && !is_sign_in => return Ok(response),
            (status, Some(to)) if status.is_redirection() => url = to,
            (status, _) if is_passing(status) => {
                return Err(SendError::NotSent(format!("Slack answered {status}")));
            }
            (StatusCode::NOT_FOUND, _) => {
                return Err(SendError::Refused("Slack no longer has it".to_owned()));
            }
            _ => break,
        }
    }
    Err(SendError::Refused(format!(
        "Slack did not hand it over. If the app lacks the scope files:read, {ADD_SCOPES}"
    )))
}
