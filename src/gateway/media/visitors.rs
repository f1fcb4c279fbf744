//! Files from and for a visitor. What comes in waits in the spool, so a letter never names any other path.

use std::fs;
use std::io::Read;
use std::path::Path;

use petasos_adapter::{Attachment, MediaKind};
use tokio_util::sync::CancellationToken;

use super::incoming::Arrived;
use super::outgoing::MOST_FILES;
use super::tags::Tags;
use super::{Media, megabytes, spool};
use crate::agent::{Control, TurnExit, Unpacked};
use crate::domain::{Envelope, text};
use crate::gateway::visits::SharedFile;
use crate::store::Turn;

const LARGEST_UPLOAD: u64 = 100_000_000;

impl Media {
    /// The sweep removes the copy after an hour, which leaves time for a restart or a `/retry`.
    pub(in crate::gateway) fn hold(&self, name: &str, content: impl Read) -> Result<Attachment, String> {
        let failed = |why: String| format!("cannot take {}: {why}", text::one_line(name, 100));
        // A local gateway has no other occasion.
        self.sweep().map_err(|error| failed(error.to_string()))?;
        if !self.spool.has_room_for(LARGEST_UPLOAD) {
            return Err(failed("too many files are waiting; try again later".to_owned()));
        }
        let copy = spool::private_copy(content.take(LARGEST_UPLOAD + 1), &self.spool.folder);
        let (size, path) = copy
            .and_then(|path| Ok((path.metadata()?.len(), path)))
            .map_err(|error| failed(error.to_string()))?;
        if size > LARGEST_UPLOAD {
            fs::remove_file(path).ok();
            return Err(failed(format!("it is larger than {}", megabytes(LARGEST_UPLOAD))));
        }
        let source = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Images are told by their content.
        Ok(Attachment { source, kind: MediaKind::Document, name: name.to_owned(), size: Some(size) })
    }

    pub(in crate::gateway) fn unpack_held(
        &self,
        envelope: &Envelope,
        attachment: &Attachment,
        cancel: &CancellationToken,
    ) -> Unpacked {
        let (folder, name) = (&self.spool.folder, &attachment.source);
        let path = folder.join(name);
        match path.metadata() {
            Ok(file) if file.is_file() && name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                self.take_in(&Arrived { folder, path, size: file.len() }, attachment, envelope, cancel)
            }
            _ => Unpacked::failed("is no longer here; send it again".to_owned()),
        }
    }

    /// The answer without its tags, the files that the model named in it or before a tool call, and a
    /// plain sentence for each that the speaker's tools could not read.
    pub(in crate::gateway) fn share(
        &self,
        turn: &Turn,
        control: &Control,
        exit: &TurnExit,
    ) -> (Option<String>, Vec<SharedFile>, Vec<String>) {
        let (mut tags, mut files, mut problems) = (Tags::default(), Vec::new(), Vec::new());
        let Some(answer) = exit.answer() else { return (None, files, problems) };
        let mut take = |text: &str| tags.take_from(&self.bench.secrets.mask(text));
        match self.bench.store.asides(turn) {
            Ok(asides) => asides.iter().for_each(|aside| drop(take(aside))),
            Err(error) => problems.push(format!("A file may be missing from this answer: {error}")),
        }
        let answer = take(answer);
        for written in tags.paths.iter().take(MOST_FILES) {
            let name = Path::new(written).file_name().and_then(|name| name.to_str()).unwrap_or(written);
            match self.locate(turn, control, turn.envelope.speaker.role, written) {
                Ok((path, file)) => {
                    let size = file.metadata().map_or(0, |file| file.len());
                    files.push(SharedFile { path, name: name.to_owned(), size });
                }
                Err(why) => problems.push(super::outgoing::not_attached(name, &why)),
            }
        }
        problems.extend(tags.excess());
        (Some(answer), files, problems)
    }
}
