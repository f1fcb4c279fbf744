//! Why a command failed, and the exit code that says so.

use std::process::ExitCode;

use crate::config::ConfigError;
use crate::gateway::LockError;
use crate::gateway::control::ControlError;
use crate::gateway::visits::VisitError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The files are in order, but lack what this command needs.
    #[error("{0}")]
    NotConfigured(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("{0}")]
    Other(String),
    /// Whoever read our output has stopped, as `head` does.
    #[error("the output was closed")]
    OutputClosed,
}

impl From<VisitError> for Failure {
    fn from(error: VisitError) -> Self {
        Self::Other(error.to_string())
    }
}

impl Failure {
    pub(super) fn report(self) -> ExitCode {
        let code = match self {
            Self::OutputClosed => return ExitCode::SUCCESS,
            Self::Usage(_) => 2,
            Self::Config(_) | Self::NotConfigured(_) => 78,
            Self::Store(_) | Self::Lock(_) | Self::Control(_) | Self::Other(_) => 1,
        };
        self.to_string().lines().for_each(|line| super::output::note(format_args!("error: {line}")));
        ExitCode::from(code)
    }
}
