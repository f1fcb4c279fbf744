//! What callers see when there is no answer. Every text is plain, fits a chat and holds no key.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ModelError {
    #[error("{detail}")]
    RateLimited { retry_after: Option<Duration>, detail: String },
    /// No connection, no answer in time, or a fault of the server.
    #[error("{0}")]
    Unavailable(String),
    /// An answer began and did not end.
    #[error("{0}")]
    CutStream(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    OutOfCredit(String),
    /// With the window in tokens, if the server named it.
    #[error("{detail}")]
    ContextOverflow { window: Option<u32>, detail: String },
    /// The same request would fail again.
    #[error("{0}")]
    Rejected(String),
}

impl ModelError {
    /// The wait that the provider asked for.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::RateLimited { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether it can be expected to pass with nobody's help.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Unavailable(_))
    }

    pub(crate) fn stated_window(&self) -> Option<u32> {
        match self {
            Self::ContextOverflow { window, .. } => *window,
            _ => None,
        }
    }
}

/// The settings name no model that can be called. Says what to set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoModel(pub(super) String);
