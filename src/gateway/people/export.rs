//! All that is one person's, as a gzipped tar file.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::fs::FileType;
use serde::Serialize;
use tar::{Builder, EntryType};

use super::{People, PeopleError, at, await_recall};
use crate::config::archive::{append_file, header};
use crate::config::walk;
use crate::domain::Handle;
use crate::gateway::media::is_own_copy;

struct Archive<W: Write> {
    tar: Builder<GzEncoder<W>>,
    left_out: Vec<PeopleError>,
}

impl People {
    /// Returns what could not be read, and so is missing.
    pub(crate) fn export(
        &self,
        accounts: &[Handle],
        out: impl Write,
    ) -> Result<Vec<PeopleError>, PeopleError> {
        let mut archive =
            Archive { tar: Builder::new(GzEncoder::new(out, Compression::fast())), left_out: Vec::new() };
        let unwritten = at(Path::new("the archive"));
        let mut listed = self.list()?;
        listed.retain(|listed| accounts.contains(&listed.account));
        archive.json("accounts.json", &listed).map_err(&unwritten)?;

        let theirs = self.store.belongings(accounts)?;
        for id in &theirs.sessions {
            let transcript = self.store.transcript(self.store.session_by_id(id)?)?;
            let name = format!("sessions/{}.json", id.as_str().replace(['/', '\\'], "-"));
            archive.json(&name, &transcript).map_err(&unwritten)?;
        }
        for (table, rows) in self.store.records(&theirs)? {
            archive.json(&format!("records/{table}.json"), &rows).map_err(&unwritten)?;
        }
        for job in &theirs.jobs {
            archive
                .folder(&self.jobs.output_folder(job), &format!("job-output/{job}"))
                .map_err(&unwritten)?;
        }
        for file in theirs.files.iter().filter(|file| is_own_copy(&self.home, file)) {
            let name = Path::new("media").join(file.file_name().unwrap_or_default());
            archive.file(File::open(file), file, &name).map_err(&unwritten)?;
        }
        for account in accounts {
            let (scope, name) = (account.scope(), account.file_name());
            let [own, checkpoints] = self.sandbox.folders_of(&scope);
            archive.folder(&own, &format!("files/{name}")).map_err(&unwritten)?;
            archive.folder(&checkpoints, &format!("checkpoints/{name}")).map_err(&unwritten)?;
            match await_recall(self.recall.export(&scope)) {
                Ok(Some(held)) => archive.json(&format!("recall/{name}.json"), &held).map_err(&unwritten)?,
                Ok(None) => {}
                Err(error) => archive.left_out.push(error),
            }
        }
        archive.tar.into_inner().and_then(|gzip| gzip.finish()?.flush()).map_err(&unwritten)?;
        Ok(archive.left_out)
    }
}

/// An `Err` is a failure to write. What cannot be read goes to `left_out`.
impl<W: Write> Archive<W> {
    fn json(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let text = serde_json::to_vec_pretty(value)?;
        let mut header = header(EntryType::Regular, 0o600, chrono::Utc::now().timestamp());
        header.set_size(text.len() as u64);
        self.tar.append_data(&mut header, name, text.as_slice())
    }

    fn file(&mut self, opened: io::Result<File>, path: &Path, name: &Path) -> io::Result<()> {
        self.readable(opened, path).map_or(Ok(()), |file| append_file(&mut self.tar, name, file))
    }

    /// A link is saved as a link, since it may lead to someone else's file.
    fn folder(&mut self, folder: &Path, name: &str) -> io::Result<()> {
        let Some(opened) = self.readable(File::open(folder), folder) else { return Ok(()) };
        walk(opened, &mut |below, entry| {
            let (path, name) = (folder.join(below), Path::new(name).join(below));
            let Some(entry) = self.readable(entry, &path) else { return Ok(false) };
            if entry.kind() == FileType::RegularFile {
                self.file(entry.open(), &path, &name)?;
            } else if entry.kind() == FileType::Symlink
                && let Some(target) = self.readable(entry.link_target(), &path)
            {
                self.tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), name, target)?;
            }
            Ok(true)
        })
    }

    fn readable<T>(&mut self, outcome: io::Result<T>, path: &Path) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.left_out.push(at(path)(error)),
        }
        None
    }
}
