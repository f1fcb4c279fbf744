//! Files in and out. Both stream, so a file's size does not show in memory.

use std::time::Duration;

use reqwest::multipart::Part;
use reqwest::{Body, Response, StatusCode};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use crate::{DownloadError, OutgoingFile, SendError};

/// How long a download may stand still.
pub const STALL: Duration = Duration::from_secs(60);
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;
const CHUNK: usize = 64 << 10;

/// The time that a file of this size may take.
pub fn patience(size: u64) -> Duration {
    STALL + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND)
}

/// Opens a file to send, and gives its length.
pub async fn open(file: &OutgoingFile) -> Result<(File, u64), SendError> {
    let unreadable = |error| SendError::Refused(format!("cannot read {}: {error}", file.name));
    // First, since opening a pipe would wait for its writer.
    let metadata = tokio::fs::metadata(&file.path).await.map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(SendError::Refused(format!("{} is not a regular file", file.name)));
    }
    Ok((File::open(&file.path).await.map_err(unreadable)?, metadata.len()))
}

/// A file as a request's body, and its length.
pub async fn file_body(file: &OutgoingFile) -> Result<(Body, u64), SendError> {
    let (opened, length) = open(file).await?;
    Ok((Body::wrap_stream(ReaderStream::with_capacity(opened.take(length), CHUNK)), length))
}

/// A file as one field of a form.
pub async fn form_part(file: &OutgoingFile) -> Result<Part, SendError> {
    let (body, length) = file_body(file).await?;
    Ok(Part::stream_with_length(body, length).file_name(file.form_name()))
}

/// Whether asking again may help.
pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

pub async fn unless_stalled<T, E: Into<SendError>>(
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, DownloadError> {
    let stalled = |_| DownloadError::Interrupted("the download stalled".to_owned());
    Ok(tokio::time::timeout(STALL, step).await.map_err(stalled)?.map_err(Into::into)?)
}

pub fn within(limit: u64, size: u64) -> Result<(), DownloadError> {
    if size > limit { Err(DownloadError::TooLarge(limit)) } else { Ok(()) }
}

/// Streams what `service` has answered into `file`, and gives up past `limit` bytes.
pub async fn save(
    service: &str,
    mut response: Response,
    file: &mut File,
    limit: u64,
) -> Result<(), DownloadError> {
    let status = response.status();
    if !status.is_success() {
        let failure = if is_passing(status) { DownloadError::Interrupted } else { DownloadError::Refused };
        return Err(failure(format!("{service} answered {status}")));
    }
    within(limit, response.content_length().unwrap_or(0))?;
    let mut received = 0;
    while let Some(chunk) = unless_stalled(response.chunk()).await? {
        received += chunk.len() as u64;
        within(limit, received)?;
        file.write_all(&chunk).await?;
    }
    Ok(file.flush().await?)
}
