//! What came of a request, as the store tells it.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::config::Secrets;
use crate::domain::{ExitReason, Message};
use crate::serve::http::ApiError;
use crate::store::{RequestEnd, RequestState};

pub(super) enum Finish {
    Turn(Outcome),
    /// It was a command, or was stopped before its turn.
    NoTurn,
    Broken(ApiError),
}

pub(super) struct Outcome {
    /// Masked, and empty unless the turn answered.
    pub(super) answer: String,
    pub(super) end: RequestEnd,
}

impl Finish {
    /// `None` while the request is under way.
    pub(super) fn of(state: RequestState, secrets: &Secrets) -> Option<Self> {
        Some(match state {
            RequestState::Waiting | RequestState::Working { .. } => return None,
            RequestState::NoTurn => Self::NoTurn,
            RequestState::Deleted => {
                let problem = "This request has run already, and its session has been deleted since.";
                Self::Broken(ApiError::new(StatusCode::GONE, "session_deleted", problem))
            }
            RequestState::Ended(end) => {
                let answer = match (end.reason, end.messages.last()) {
                    (ExitReason::Answered, Some(Message::Assistant(reply))) => {
                        secrets.mask(&reply.text).into_owned()
                    }
                    _ => String::new(),
                };
                Self::Turn(Outcome { answer, end })
            }
        })
    }

    pub(super) fn was_stopped(&self) -> bool {
        match self {
            Self::Turn(outcome) => is_stop(outcome.end.reason),
            Self::NoTurn => true,
            Self::Broken(_) => false,
        }
    }

    /// A turn that gave no answer is an error.
    pub(super) fn answered(self) -> Result<Outcome, ApiError> {
        match self {
            Self::Turn(outcome) => {
                failure(outcome.end.reason, outcome.end.error.as_deref()).map_or(Ok(outcome), Err)
            }
            Self::NoTurn => Err(stopped()),
            Self::Broken(error) => Err(error),
        }
    }
}

impl Outcome {
    pub(super) fn usage(&self) -> Value {
        usage(self.end.input_tokens, self.end.output_tokens)
    }
}

pub(super) fn usage(input: i64, output: i64) -> Value {
    json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output})
}

pub(super) fn is_stop(reason: ExitReason) -> bool {
    matches!(reason, ExitReason::StoppedBetweenCalls | ExitReason::StoppedDuringCall)
}

fn stopped() -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "stopped", "The turn was stopped before it answered.")
}

/// Its code is the exit reason.
pub(super) fn failure(reason: ExitReason, problem: Option<&str>) -> Option<ApiError> {
    let status = match reason {
        ExitReason::Answered | ExitReason::NothingToSay => return None,
        ExitReason::StoppedBetweenCalls | ExitReason::StoppedDuringCall => return Some(stopped()),
        ExitReason::WindowTooSmall => StatusCode::BAD_REQUEST,
        ExitReason::OverBudget => StatusCode::PAYMENT_REQUIRED,
        ExitReason::AccessChanged => StatusCode::FORBIDDEN,
        ExitReason::IdleTimeout => StatusCode::GATEWAY_TIMEOUT,
        ExitReason::ProviderFailed
        | ExitReason::CutStream
        | ExitReason::EmptyReplies
        | ExitReason::OutOfSteps
        | ExitReason::LoopGuard => StatusCode::BAD_GATEWAY,
        ExitReason::InternalError | ExitReason::Parked | ExitReason::Abandoned => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
    };
    Some(ApiError::new(status, reason.into(), problem.unwrap_or("The turn ended without an answer.")))
}

/// What is left to send of `answer`. `None` if the pieces that were sent are not its start.
pub(super) fn remainder<'a>(sent: &str, answer: &'a str) -> Option<&'a str> {
    let whole = (sent.trim() == answer.trim()).then_some("");
    whole.or_else(|| answer.strip_prefix(sent)).or_else(|| answer.strip_prefix(sent.trim_start()))
}
