//! Files, by way of the homeserver's authenticated media repository.

use petasos_adapter::client::is_loopback;
use petasos_adapter::http::{self, FILE_TIMEOUT, string};
use petasos_adapter::{Attachment, DownloadError, MediaKind, OutgoingFile, SendError};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use serde_json::{Value, json};
use tokio::fs::File;
use url::Url;

use crate::api::Api;

const VOICE: &str = "org.matrix.msc3245.voice";

pub(crate) fn attachment(content: &Value, name: &str) -> Attachment {
    let kind = match string(content, "/msgtype") {
        "m.image" => MediaKind::Image,
        "m.audio" if content[VOICE].is_object() => MediaKind::Voice,
        "m.audio" => MediaKind::Audio,
        "m.video" => MediaKind::Video,
        _ => MediaKind::Document,
    };
    let (source, size) = (string(content, "/url").to_owned(), content["info"]["size"].as_u64());
    Attachment { source, kind, name: name.to_owned(), size }
}

/// Asks our own homeserver, whichever server `source` names.
pub(crate) async fn download(
    api: &Api,
    source: &str,
    file: &mut File,
    limit: u64,
) -> Result<(), DownloadError> {
    let is_name = |name: &str| !name.is_empty() && !name.starts_with('.');
    let parts = source.strip_prefix("mxc://").and_then(|rest| rest.split_once('/'));
    let (server, id) = parts
        .filter(|(server, id)| is_name(server) && is_name(id))
        .ok_or_else(|| DownloadError::Refused("it has no mxc:// address".to_owned()))?;
    let url = api.http.url(&["_matrix", "client", "v1", "media", "download", server, id]);
    let request = async || api.signed(api.http.request(Method::GET, url.clone()).await?).await;
    let refusal = match api.http.download(request().await?, file, limit).await {
        Err(refusal @ DownloadError::Refused(_)) => refusal,
        outcome => return outcome,
    };
    // A homeserver may point to a store of its own, which gets no token.
    let response = request().await?.send().await.map_err(SendError::from)?;
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    let is_like_home = |store: &Url| {
        is_loopback(store) == is_loopback(&url) && ["https", url.scheme()].contains(&store.scheme())
    };
    let store = location.and_then(|location| url.join(location.to_str().ok()?).ok()).filter(is_like_home);
    api.http.download(api.http.request(Method::GET, store.ok_or(refusal)?).await?, file, limit).await
}

/// Returns the content of a message that shows the file.
pub(crate) async fn upload(api: &Api, file: &OutgoingFile) -> Result<Value, SendError> {
    let (body, size) = http::file_body(file).await?;
    let mime = mime_guess::from_path(&file.name).first_or_octet_stream();
    let request = api.http.request(Method::POST, api.http.url(&["_matrix", "media", "v3", "upload"])).await?;
    let request = request.header(CONTENT_TYPE, mime.as_ref()).header(CONTENT_LENGTH, size);
    let request = request.query(&[("filename", &file.name)]).timeout(FILE_TIMEOUT).body(body);
    let kind = match file.kind {
        MediaKind::Image => "m.image",
        MediaKind::Voice | MediaKind::Audio => "m.audio",
        MediaKind::Video => "m.video",
        MediaKind::Document => "m.file",
    };
    let mut content = json!({
        "msgtype": kind,
        "body": file.name,
        "filename": file.name,
        "url": api.call(request).await?.text("/content_uri")?,
        "info": {"mimetype": mime.as_ref(), "size": size},
        "m.mentions": {},
    });
    if file.kind == MediaKind::Voice {
        (content[VOICE], content["org.matrix.msc1767.audio"]) = (json!({}), json!({}));
    }
    Ok(content)
}
