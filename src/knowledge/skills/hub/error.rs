//! Why a skill was not found, fetched or put in place.

use std::io;
use std::path::Path;

use super::review::Review;
use super::{Changes, TIME_LIMIT};

#[derive(Debug, thiserror::Error)]
pub(crate) enum HubError {
    /// What was typed names no source, or several skills, or none.
    #[error("{0}")]
    Unclear(String),
    /// The source could not be read.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0} was not found; check the address")]
    NotFound(String),
    /// What the source holds is not safe to copy, or is no skill.
    #[error("refused: {0}")]
    Refused(String),
    #[error(
        "the scan stopped {name}:\n{review}\nRead those lines. To accept them, repeat this at the shell with --force"
    )]
    Scan { name: String, review: Review },
    #[error("{name} was edited here ({edits}). --overwrite replaces it, and keeps the old folder aside")]
    Edited { name: String, edits: Changes },
    #[error(
        "{0} is already there, from another source. --overwrite replaces it, and keeps the old folder aside"
    )]
    Taken(String),
    #[error("the source took more than {} s; try again, or name the skill's own folder", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error("{path}: {cause}")]
    Disk { path: String, cause: io::Error },
}

pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> HubError + '_ {
    |cause| HubError::Disk { path: path.display().to_string(), cause }
}
