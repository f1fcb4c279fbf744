//! Files that pages download. Chromium writes them under names of its own making to a folder that no
//! command can reach, and we move them to the speaker's space.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::link::{BROWSER, Link};
use super::word;
use crate::domain::text;
use crate::sandbox::{Kept, SandboxError, Space};

const LARGEST: f64 = 100e6;
/// Between two calls.
const MOST_AT_ONCE: usize = 5;

struct Download {
    id: String,
    name: String,
    done: bool,
}

#[derive(Default)]
pub(super) struct Downloads {
    known: Vec<Download>,
    /// None for an attached browser, which keeps its own downloads.
    pub(super) folder: Option<PathBuf>,
}

impl Downloads {
    /// Returns a note for the model, if a download has failed.
    pub(super) fn take_in(&mut self, link: &Link, event: &Value) -> Option<String> {
        let (id, folder) = (word(&event["guid"]), self.folder.as_ref()?);
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') {
            return None;
        }
        let cancel = || {
            link.tell(BROWSER, "Browser.cancelDownload", json!({"guid": id}));
            fs::remove_file(folder.join(id)).ok();
        };
        let Some(index) = self.known.iter().position(|known| known.id == id) else {
            match event["suggestedFilename"].as_str() {
                Some(name) if self.known.len() < MOST_AT_ONCE => {
                    self.known.push(Download { id: id.to_owned(), name: name.to_owned(), done: false });
                    return None;
                }
                name => {
                    if event["state"] != "canceled" {
                        cancel();
                    }
                    return name.map(|_| format!("Only {MOST_AT_ONCE} downloads are taken at once."));
                }
            }
        };
        let too_large =
            ["totalBytes", "receivedBytes"].iter().any(|size| event[size].as_f64() > Some(LARGEST));
        if too_large || event["state"] == "canceled" {
            cancel();
            let why = if too_large { "is over the limit of 100 MB" } else { "failed" };
            return Some(format!("The download of {} {why}.", self.known.remove(index).name));
        }
        self.known[index].done = event["state"] == "completed";
        None
    }

    pub(super) fn are_under_way(&self) -> bool {
        self.known.iter().any(|download| !download.done)
    }

    /// Where each is now, and the name that the page gave it.
    pub(super) fn take_finished(&mut self) -> Vec<(PathBuf, String)> {
        let Some(folder) = &self.folder else { return Vec::new() };
        let finished = self.known.extract_if(.., |download| download.done);
        finished.map(|download| (folder.join(download.id), download.name)).collect()
    }
}

/// Returns a note for the model.
pub(super) fn hand_over(file: &Path, name: &str, space: &Space) -> String {
    let kept = space.keep(Kept::Attachments, name).and_then(|(path, mut copy)| {
        let copied = File::open(file).and_then(|mut file| io::copy(&mut file, &mut copy));
        copied.map_err(SandboxError::at(&path))?;
        Ok(path)
    });
    fs::remove_file(file).ok();
    match kept {
        Ok(path) => format!("Downloaded to {}", path.display()),
        Err(error) => format!("The download of {} could not be saved: {error}", text::one_line(name, 100)),
    }
}
