//! From an attachment to what a model can use. It is examined in a private folder, and only then
//! copied to where commands can reach it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::{Adapter, Attachment, DownloadError, MediaKind};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Media, megabytes};
use crate::agent::Unpacked;
use crate::domain::{Backoff, Envelope, Image, Role};
use crate::sandbox::{Kept, SandboxError};

const ATTEMPTS: u32 = 4;
/// What transcription services take.
const LARGEST_VOICE_NOTE: u64 = 25_000_000;
const LARGEST_INLINE_TEXT: u64 = 50_000;
const STOPPED: &str = "I was stopped first";
const NOT_FOR_GUESTS: &str =
    "could not be read: from guests I take only images, voice notes, and text files of up to 50 kB";

/// A download, in a folder of its own.
pub(super) struct Arrived<'a> {
    pub(super) folder: &'a Path,
    pub(super) path: PathBuf,
    pub(super) size: u64,
}

impl Media {
    /// Blocks until the file is in place, or `cancel` fires.
    pub(in crate::gateway) fn unpack(
        &self,
        adapter: &dyn Adapter,
        envelope: &Envelope,
        attachment: &Attachment,
        cancel: &CancellationToken,
    ) -> Unpacked {
        let is_guest = envelope.speaker.role == Role::Guest;
        let of_use = if attachment.kind == MediaKind::Voice { LARGEST_VOICE_NOTE } else { Image::LARGEST };
        if is_guest && attachment.size > Some(of_use) {
            return Unpacked::failed(NOT_FOR_GUESTS.to_owned());
        }
        let folder = match self.spool.scratch() {
            Ok(folder) => folder,
            Err(error) => return Unpacked::failed(format!("could not be saved: {error}")),
        };
        let path = folder.path().join(private_name(attachment));
        let file = match until_cancelled(cancel, download(adapter, attachment, &path)) {
            Ok(size) => Arrived { folder: folder.path(), path, size },
            Err(why) => return Unpacked::failed(format!("could not be downloaded: {why}")),
        };
        self.take_in(&file, attachment, envelope, cancel)
    }

    pub(super) fn take_in(
        &self,
        file: &Arrived,
        attachment: &Attachment,
        envelope: &Envelope,
        cancel: &CancellationToken,
    ) -> Unpacked {
        let mut unpacked =
            self.examine(file, attachment.kind, envelope, cancel).unwrap_or_else(Unpacked::failed);
        if envelope.speaker.role > Role::Guest {
            match self.save(file, &attachment.name, envelope) {
                Ok(path) => {
                    let sent = self.send_away(&path, envelope, cancel).inspect_err(|why| {
                        unpacked.problems.push(format!("could not be copied to where commands run: {why}"))
                    });
                    unpacked.path = Some(sent.unwrap_or(path));
                }
                Err(why) => unpacked.problems.push(format!("could not be saved: {why}")),
            }
        }
        unpacked
    }

    fn examine(
        &self,
        file: &Arrived,
        kind: MediaKind,
        envelope: &Envelope,
        cancel: &CancellationToken,
    ) -> Result<Unpacked, String> {
        let unreadable = |error: io::Error| format!("could not be read: {error}");
        let mut unpacked = Unpacked::default();
        let start = file.start().map_err(unreadable)?;
        match (kind, Image::type_of(&start)) {
            (MediaKind::Voice, _) if file.size > LARGEST_VOICE_NOTE => {
                return Err(format!(
                    "could not be transcribed: it is larger than {}",
                    megabytes(LARGEST_VOICE_NOTE)
                ));
            }
            (MediaKind::Voice, _) => {
                let transcript =
                    until_cancelled(cancel, self.transcriber.transcribe(&file.path, file.folder));
                unpacked.transcript =
                    Some(transcript.map_err(|why| format!("could not be transcribed: {why}"))?);
            }
            (_, Some(_)) if file.size > Image::LARGEST => {
                return Err(format!(
                    "could not be looked at: it is larger than {}; a smaller copy would do",
                    megabytes(Image::LARGEST)
                ));
            }
            (_, Some(media_type)) => {
                let image = File::open(&file.path)
                    .and_then(|source| self.gallery.add(&envelope.scope, source, media_type));
                unpacked.image = Some(image.map_err(unreadable)?);
            }
            (MediaKind::Image, None) => {
                return Err("could not be looked at: it is not a JPEG, PNG, GIF or WebP image".to_owned());
            }
            (_, None) if envelope.speaker.role == Role::Guest => {
                let (text, _, malformed) = encoding_rs::UTF_8.decode(&start);
                if file.size > LARGEST_INLINE_TEXT || malformed || text.contains('\0') {
                    return Err(NOT_FOR_GUESTS.to_owned());
                }
                unpacked.content = Some(text.replace("\r\n", "\n"));
            }
            (_, None) => {}
        }
        Ok(unpacked)
    }

    /// Moves a saved file to the other machine, if the speaker works on one. Returns where it is then.
    fn send_away(
        &self,
        saved: &Path,
        envelope: &Envelope,
        cancel: &CancellationToken,
    ) -> Result<PathBuf, SandboxError> {
        let Some(remote) = self.bench.sandbox.remote(envelope.speaker.role) else {
            return Ok(saved.to_owned());
        };
        let space = self.bench.sandbox.space(envelope)?;
        let away = remote.visit(&space, cancel, Arc::new(|| ()))?;
        let folder = away.workspace.join(format!("attachments/{:08x}", rand::random::<u32>()));
        let path = folder.join(saved.file_name().unwrap_or_default());
        away.put(&path, space.open(saved)?)?;
        space.remove(saved).ok();
        Ok(path)
    }

    /// A full folder refuses: its files are the person's, and not ours to delete.
    fn save(&self, file: &Arrived, name: &str, envelope: &Envelope) -> Result<PathBuf, String> {
        let space = self.bench.sandbox.space(envelope).map_err(|error| error.to_string())?;
        if space.kept_bytes(Kept::Attachments).saturating_add(file.size) > self.scope_capacity {
            return Err(format!(
                "the attachments folder would pass {} (gateway.max_attachments_mb). Have me delete some files there, and send it again",
                megabytes(self.scope_capacity)
            ));
        }
        let (path, mut kept) = space.keep(Kept::Attachments, name).map_err(|error| error.to_string())?;
        let copied = File::open(&file.path).and_then(|mut source| io::copy(&mut source, &mut kept));
        if let Err(error) = copied.and_then(|_| kept.sync_all()) {
            space.remove(&path).ok();
            return Err(error.to_string());
        }
        Ok(path)
    }
}

impl Arrived<'_> {
    fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        File::open(&self.path)?.take(LARGEST_INLINE_TEXT).read_to_end(&mut start)?;
        Ok(start)
    }
}

/// Nothing in it is the sender's choice. Transcribers go by the extension, and know Ogg only as `.ogg`.
fn private_name(attachment: &Attachment) -> String {
    let name = attachment.name.to_lowercase();
    let known = [".mp3", ".mp4", ".m4a", ".wav", ".webm", ".flac", ".aac"];
    format!("voice{}", known.into_iter().find(|extension| name.ends_with(extension)).unwrap_or(".ogg"))
}

fn until_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    Handle::current().block_on(cancel.run_until_cancelled(work)).unwrap_or_else(|| Err(STOPPED.to_owned()))
}

/// Returns the size.
async fn download(adapter: &dyn Adapter, attachment: &Attachment, path: &Path) -> Result<u64, String> {
    let failed = |error: io::Error| error.to_string();
    let (mut backoff, mut attempts) = (Backoff::new(Duration::from_millis(500), Duration::from_secs(4)), 1);
    loop {
        // A new file, since a write of the last attempt may still be on its way.
        tokio::fs::remove_file(path).await.ok();
        let mut file = tokio::fs::File::create(path).await.map_err(failed)?;
        match adapter.download(attachment, &mut file).await {
            Ok(()) => return Ok(file.metadata().await.map_err(failed)?.len()),
            Err(DownloadError::Interrupted(why)) if attempts < ATTEMPTS => {
                tracing::warn!("a download is tried again: {why}")
            }
            Err(error) => return Err(error.to_string()),
        }
        attempts += 1;
        tokio::time::sleep(backoff.wait()).await;
    }
}
