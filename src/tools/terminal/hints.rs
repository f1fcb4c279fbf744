//! Tells the model when the sandbox may be why a command failed, and what the owner can do about it.
//!
//! The kernel reports a refusal only to the program, so these go by its words. They decide nothing.

use std::path::PathBuf;

use rustix::process::Signal;

use crate::domain::text::one_line;
use crate::sandbox::{Ending, Space};

const REFUSALS: [&str; 5] =
    ["permission denied", "operation not permitted", "eacces", "eperm", "no new privileges"];
const NO_NETWORK: [&str; 5] =
    ["could not resolve", "name resolution", "eai_again", "couldn't connect to server", "failed to connect"];
/// The limits that the kernel holds each process to, and the words in which programs report them.
const CEILINGS: [(&str, &[&str]); 2] = [
    ("terminal.max_file_mb", &["file size limit exceeded", "file too large"]),
    (
        "terminal.max_memory_mb",
        &[
            "out of memory",
            "memory exhausted",
            "cannot allocate",
            "memoryerror",
            "memory allocation",
            "bad_alloc",
        ],
    ),
];

/// How a command is confined.
#[derive(Clone)]
pub(super) struct Confined {
    workspace: PathBuf,
    is_owner: bool,
}

impl Confined {
    pub(super) fn of(space: &Space, unconfined: bool) -> Option<Self> {
        let confined = space.confined() && !unconfined;
        confined.then(|| Self { workspace: space.workspace().to_owned(), is_owner: space.is_owner() })
    }

    fn refusal(&self, output: &str) -> Option<String> {
        let signs = REFUSALS.iter().chain(NO_NETWORK.iter().filter(|_| !self.is_owner));
        let line = output.lines().rev().find(|line| {
            let line = line.to_ascii_lowercase();
            // That one is a remote server's.
            !line.contains("(publickey") && signs.clone().any(|sign| has_words(&line, sign))
        })?;
        let remedy = if self.is_owner {
            "The owner can add a path to `terminal.readable_paths` or `terminal.writable_paths` in config.yaml \
             (never the agent's own home), or approve this one command if you call again with `unconfined: true`"
        } else {
            "It has no network. Only owners get the network or other paths; an owner can copy a file in"
        };
        Some(format!(
            "[The sandbox may have refused this: \"{}\". A command can read system files, and read and write {}, \
             $HOME and $TMPDIR. {remedy}]",
            one_line(line, 200),
            self.workspace.display()
        ))
    }
}

fn has_words(line: &str, words: &str) -> bool {
    line.match_indices(words).any(|(at, _)| !line[at + words.len()..].starts_with(char::is_alphanumeric))
}

/// The setting whose limit a confined command that failed may have met.
fn ceiling(output: &str, ending: Ending) -> Option<&'static str> {
    match ending {
        Ending::Signalled(signal) if signal == Signal::XFSZ.as_raw() => Some(CEILINGS[0].0),
        Ending::Exited { code: 1.., .. } | Ending::Signalled(_) => {
            let end = super::output::last(output, 2000).to_ascii_lowercase();
            let met = CEILINGS.iter().find(|(_, signs)| signs.iter().any(|sign| end.contains(sign)));
            met.map(|(setting, _)| *setting)
        }
        _ => None,
    }
}

/// `output` is masked.
pub(super) fn about(output: &str, ending: Option<Ending>, confined: Option<&Confined>) -> Vec<String> {
    let mut hints = Vec::from_iter(confined.and_then(|confined| confined.refusal(output)));
    if let Some(setting) = confined.and(ending).and_then(|ending| ceiling(output, ending)) {
        hints
            .push(format!("[It may have met the limit {setting}, which the owner can raise in config.yaml]"));
    }
    if let Some(Ending::Exited { left_others: true, .. }) = ending {
        hints
            .push("[What it left running was ended. To keep a program running, set `background`]".to_owned());
    }
    hints
}
