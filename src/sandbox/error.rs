use std::io;
use std::path::{Path, PathBuf};

use crate::domain::ToolError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    #[error("the sandbox refused to {verb} {path}: {advice}")]
    Denied { verb: &'static str, path: PathBuf, advice: String },
    #[error("{0} does not exist")]
    Missing(PathBuf),
    #[error("{0} is a folder, not a file")]
    Folder(PathBuf),
    #[error("{0} is a pipe, socket or device, not a regular file")]
    Special(PathBuf),
    #[error(
        "{0} has a second hard link, through which the sandbox could read it. \
         The owner must replace the file with a copy of itself"
    )]
    HardLinked(PathBuf),
    /// On another machine, or on the way to it.
    #[error("{0}")]
    Remote(String),
    #[error("I was stopped first")]
    Stopped,
    #[error("cannot use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

impl SandboxError {
    /// For `map_err`.
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |error| match error.into() {
            source if source.kind() == io::ErrorKind::NotFound => Self::Missing(path.to_owned()),
            source => Self::Io { path: path.to_owned(), source },
        }
    }
}

impl From<SandboxError> for ToolError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Denied { .. } | SandboxError::HardLinked(_) => Self::Denied(error.to_string()),
            SandboxError::Stopped => Self::Interrupted,
            SandboxError::Missing(_)
            | SandboxError::Remote(_)
            | SandboxError::Folder(_)
            | SandboxError::Special(_)
            | SandboxError::Io { .. } => Self::Failed(error.to_string()),
        }
    }
}
