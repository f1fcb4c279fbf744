//! What makes an Ogg Opus file a voice message.

use std::io::SeekFrom;
use std::path::Path;

use serde_json::Value;
use serenity::all::MessageFlags;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

const LARGEST_PAGE: u64 = 65_307;
const SAMPLES_PER_SECOND: f64 = 48_000.0;

/// How long it plays, by the sample count on its last page. `None` unless it is Ogg Opus.
pub(crate) async fn seconds(path: &Path) -> Option<f64> {
    let (mut file, mut start, mut end) = (File::open(path).await.ok()?, [0; 36], Vec::new());
    file.read_exact(&mut start)
        .await
        .ok()
        .filter(|_| start.starts_with(b"OggS") && start.ends_with(b"OpusHead"))?;
    let size = file.metadata().await.ok()?.len();
    file.seek(SeekFrom::Start(size.saturating_sub(LARGEST_PAGE))).await.ok()?;
    file.take(LARGEST_PAGE).read_to_end(&mut end).await.ok()?;
    let header = end.windows(14).rfind(|header| header.starts_with(b"OggS\0"))?;
    let samples = i64::from_le_bytes(header[6..].try_into().ok()?);
    (samples > 0).then(|| samples as f64 / SAMPLES_PER_SECOND)
}

/// Whether `message` could be made a voice message, which has no text.
pub(crate) fn mark(message: &mut Value, seconds: f64) -> bool {
    if message["content"].as_str().is_some_and(|text| !text.trim().is_empty()) {
        return false;
    }
    let Some(attachment) = message["attachments"].get_mut(0) else { return false };
    attachment["duration_secs"] = seconds.into();
    // A level line, in Base64: the true one would need a decoder.
    attachment["waveform"] = "gICA".repeat(32).into();
    message["flags"] =
        (message["flags"].as_u64().unwrap_or(0) | MessageFlags::IS_VOICE_MESSAGE.bits()).into();
    true
}
