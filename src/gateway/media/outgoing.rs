//! From `MEDIA:` tags to the files of a parcel.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use petasos_adapter::{MediaKind, OutgoingFile};

use super::tags::Tags;
use super::{Media, Spool};
use crate::agent::{Control, TurnExit};
use crate::domain::{Parcel, Role, ToolContext, text};
use crate::sandbox::Kept;
use crate::store::Turn;
use crate::tools::Place;

pub(super) const MOST_FILES: usize = 20;

/// Gives the file at a path as it was written, or why not.
pub(crate) type Opener<'a> = &'a dyn Fn(&str) -> Result<File, String>;

/// Turns the parcel's `MEDIA:` tags into files of at most `limit` bytes each. Returns a plain sentence
/// for each that cannot be sent. Blocks while it copies.
pub(crate) fn attach(parcel: &mut Parcel, spool: &Spool, limit: u64, open: Opener) -> Vec<String> {
    let mut tags = Tags::default();
    parcel.markdown = tags.take_from(&parcel.markdown);
    tags.load(parcel, spool, limit, open)
}

/// As [`attach`], for files that are named outright.
pub(in crate::gateway) fn attach_paths(
    parcel: &mut Parcel,
    paths: &[String],
    spool: &Spool,
    limit: u64,
    open: Opener,
) -> Vec<String> {
    Tags { paths: paths.to_vec(), ..Tags::default() }.load(parcel, spool, limit, open)
}

impl Media {
    /// Gives the turn's answer the files that the model named in it, or before a tool call. They are
    /// stored with the turn's end, so they go once. `role` is the speaker's at this moment.
    pub(in crate::gateway) fn enclose(
        &self,
        turn: &Turn,
        control: &Control,
        role: Role,
        exit: &TurnExit,
        limit: u64,
        parcels: &mut Vec<Parcel>,
    ) {
        if matches!(exit, TurnExit::Stopped { .. } | TurnExit::AccessChanged | TurnExit::Parked) {
            return;
        }
        let (mut tags, mut problems) = (Tags::default(), Vec::new());
        match self.bench.store.asides(turn) {
            Ok(asides) => asides.iter().for_each(|aside| drop(tags.take_from(aside))),
            Err(error) => problems.push(format!("A file may be missing from this answer: {error}")),
        }
        if exit.shown().is_none() && !tags.paths.is_empty() {
            parcels.extend(turn.envelope.reply(""));
        }
        let Some(parcel) = parcels.last_mut() else { return };
        // Anything else may quote a server.
        if exit.answer().is_some() {
            parcel.markdown = tags.take_from(&parcel.markdown);
        }
        let open = |written: &str| self.find(turn, control, role, written).map(|(_, file)| file);
        problems.extend(tags.load(parcel, &self.spool, limit, &open));
        for problem in problems {
            parcel.markdown.push_str(&format!("\n\n⚠️ {}", text::literal(&problem)));
        }
    }

    /// The file, and a path to it on this machine.
    pub(super) fn locate(
        &self,
        turn: &Turn,
        control: &Control,
        role: Role,
        written: &str,
    ) -> Result<(PathBuf, File), String> {
        let (place, mut file) = self.find(turn, control, role, written)?;
        if place.away.is_none() {
            return Ok((place.resolve(written), file));
        }
        let (path, mut copy) = place.space.keep(Kept::Output, written).map_err(|error| error.to_string())?;
        std::io::copy(&mut file, &mut copy).map_err(|error| error.to_string())?;
        place.space.open(&path).map(|file| (path, file)).map_err(|error| error.to_string())
    }

    /// As the speaker's file tools would. A halt ends the wait for another machine.
    fn find(
        &self,
        turn: &Turn,
        control: &Control,
        role: Role,
        written: &str,
    ) -> Result<(Place, File), String> {
        let mut envelope = turn.envelope.clone();
        envelope.speaker.role = envelope.speaker.role.min(role);
        if envelope.speaker.role == Role::Guest {
            return Err("I send no files to guests".to_owned());
        }
        let (session, cancel) = (turn.session.id.clone(), control.cancel.clone());
        let context = ToolContext { envelope, session, turn: turn.id, cancel, pulse: Arc::new(|| ()) };
        let place = self.bench.place_of(written, &context).map_err(|error| error.to_string())?;
        place.open(&place.resolve(written)).map(|file| (place, file)).map_err(|error| error.to_string())
    }
}

pub(super) fn not_attached(name: &str, why: &str) -> String {
    format!(
        "I could not attach {}: {}.",
        text::one_line(name, 100),
        text::one_line(why.trim_end_matches('.'), 400)
    )
}

impl Tags {
    fn load(&self, parcel: &mut Parcel, spool: &Spool, limit: u64, open: Opener) -> Vec<String> {
        let mut problems = Vec::new();
        for written in self.paths.iter().take(MOST_FILES) {
            let name = Path::new(written).file_name().and_then(|name| name.to_str()).unwrap_or(written);
            match open(written).and_then(|file| spool.copy(file, limit)) {
                Ok(path) => {
                    parcel.files.push(OutgoingFile { path, name: name.to_owned(), kind: self.kind(name) })
                }
                Err(why) => problems.push(not_attached(name, &why)),
            }
        }
        problems.extend(self.excess());
        problems
    }

    pub(super) fn excess(&self) -> Option<String> {
        (self.paths.len() > MOST_FILES).then(|| {
            format!("I attached only the first {MOST_FILES} files. Ask for the rest, or for an archive.")
        })
    }

    fn kind(&self, name: &str) -> MediaKind {
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        match extension.as_deref().unwrap_or_default() {
            "ogg" | "oga" | "opus" | "mp3" | "m4a" | "wav" | "flac" if self.as_voice => MediaKind::Voice,
            _ if self.as_document => MediaKind::Document,
            "ogg" | "oga" | "opus" | "mp3" | "m4a" | "wav" | "flac" => MediaKind::Audio,
            "png" | "jpg" | "jpeg" | "webp" | "gif" => MediaKind::Image,
            "mp4" | "m4v" | "mov" | "webm" | "mkv" => MediaKind::Video,
            _ => MediaKind::Document,
        }
    }
}
