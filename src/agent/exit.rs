//! How a turn can end, and what the store, the person and the model are each told.

use super::budgets::Overrun;
use crate::domain::{ExitReason, Reply, text};
use crate::model::{ModelError, NoModel};

#[must_use]
#[derive(Debug)]
pub(crate) enum TurnExit {
    Answered {
        reply: Reply,
        hit_output_limit: bool,
    },
    NothingToSay(Reply),
    Stopped {
        during_call: bool,
    },
    /// With the model's summary, if it gave one.
    OutOfSteps {
        steps: u32,
        summary: Option<Reply>,
    },
    LoopGuard {
        tool: String,
    },
    EmptyReplies,
    ModelFailed(ModelError),
    NoModel(NoModel),
    OverBudget(Box<Overrun>),
    IdleTimeout {
        seconds: u64,
    },
    AccessChanged,
    Panicked,
    Parked,
}

impl TurnExit {
    pub(crate) fn reason(&self) -> ExitReason {
        match self {
            Self::Answered { .. } => ExitReason::Answered,
            Self::NothingToSay(_) => ExitReason::NothingToSay,
            Self::Stopped { during_call: false } => ExitReason::StoppedBetweenCalls,
            Self::Stopped { during_call: true } => ExitReason::StoppedDuringCall,
            Self::OutOfSteps { .. } => ExitReason::OutOfSteps,
            Self::LoopGuard { .. } => ExitReason::LoopGuard,
            Self::EmptyReplies => ExitReason::EmptyReplies,
            Self::ModelFailed(ModelError::CutStream(_)) => ExitReason::CutStream,
            Self::ModelFailed(ModelError::ContextOverflow { .. }) => ExitReason::WindowTooSmall,
            Self::ModelFailed(_) | Self::NoModel(_) => ExitReason::ProviderFailed,
            Self::IdleTimeout { .. } => ExitReason::IdleTimeout,
            Self::OverBudget(_) => ExitReason::OverBudget,
            Self::AccessChanged => ExitReason::AccessChanged,
            Self::Panicked => ExitReason::InternalError,
            Self::Parked => ExitReason::Parked,
        }
    }

    /// What went wrong and what to do, as plain text. Whoever stopped a turn knows why it ended.
    pub(crate) fn problem(&self) -> Option<String> {
        Some(match self {
            Self::Answered { .. } | Self::NothingToSay(_) | Self::Stopped { .. } => return None,
            Self::OutOfSteps { steps, .. } => {
                format!(
                    "I stopped at the limit of {steps} steps (agent.max_turns). Say \"continue\" to go on."
                )
            }
            Self::LoopGuard { tool } => {
                format!(
                    "I stopped because I kept repeating the same {tool} call with the same result. Tell me what to try instead."
                )
            }
            Self::EmptyReplies => {
                "The model kept giving an empty reply. Send /retry to try again.".to_owned()
            }
            Self::ModelFailed(error) => {
                let advice = match error {
                    ModelError::ContextOverflow { .. } => {
                        "Or send /undo to drop the last exchange, or /compress to summarise the earlier ones."
                    }
                    ModelError::Unauthorized(_) | ModelError::OutOfCredit(_) => {
                        "Send /retry once that is fixed."
                    }
                    _ => "Send /retry to try again.",
                };
                format!("I could not get an answer: {}. {advice}", error.to_string().trim_end_matches('.'))
            }
            Self::OverBudget(overrun) => format!("I stopped because {overrun}. Send /retry then."),
            Self::NoModel(error) => format!("I cannot answer yet: {error}"),
            Self::IdleTimeout { seconds } => {
                format!(
                    "I timed out after {seconds} s without progress (agent.gateway_timeout). Send /retry to try again."
                )
            }
            Self::Panicked => {
                "I hit an internal error; the log has the details. Send /retry to try again.".to_owned()
            }
            Self::AccessChanged => {
                "Your access has changed since you sent that, so I have dropped it.".to_owned()
            }
            Self::Parked => {
                "I could not finish this: I went down each time I tried, so I have set it aside. \
                Send /retry to try again."
                    .to_owned()
            }
        })
    }

    /// What went wrong, as a plain clause, for someone who has no conversation to go on in.
    pub(crate) fn cause(&self) -> Option<String> {
        let cause = match self {
            Self::Answered { .. } | Self::NothingToSay(_) | Self::Stopped { .. } => return None,
            Self::OutOfSteps { steps, .. } => {
                format!("it reached the limit of {steps} steps (agent.max_turns)")
            }
            Self::LoopGuard { tool } => format!("it kept repeating the same {tool} call"),
            Self::EmptyReplies => "the model kept giving an empty reply".to_owned(),
            Self::ModelFailed(error) => error.to_string(),
            Self::NoModel(error) => error.to_string(),
            Self::OverBudget(overrun) => overrun.to_string(),
            Self::IdleTimeout { seconds } => {
                format!("it timed out after {seconds} s without progress (agent.gateway_timeout)")
            }
            Self::AccessChanged => "its creator's access has changed".to_owned(),
            Self::Panicked => "it hit an internal error; the log has the details".to_owned(),
            Self::Parked => "the gateway went down each time it ran".to_owned(),
        };
        Some(cause.trim_end_matches('.').to_owned())
    }

    /// As [`Self::cause`], where half an answer is a failure too.
    pub(crate) fn shortfall(&self) -> Option<String> {
        let cut_off = matches!(self, Self::Answered { hit_output_limit: true, .. });
        self.cause()
            .or_else(|| cut_off.then(|| "the answer was cut off at the model's output limit".to_owned()))
    }

    /// The model's own words, as CommonMark.
    pub(crate) fn answer(&self) -> Option<&str> {
        match self {
            Self::Answered { reply, .. } | Self::OutOfSteps { summary: Some(reply), .. } => Some(&reply.text),
            _ => None,
        }
    }

    /// All that the person is told, as CommonMark.
    pub(crate) fn shown(&self) -> Option<String> {
        let remark = match self {
            Self::Answered { hit_output_limit: true, .. } => Some(
                "The answer was cut off at the model's output limit. Say \"continue\" for the rest."
                    .to_owned(),
            ),
            _ => self.problem().map(|problem| text::literal(&problem)),
        };
        match (self.answer(), remark) {
            (Some(answer), Some(remark)) => Some(format!("{answer}\n\n⚠️ {remark}")),
            (None, Some(remark)) => Some(format!("⚠️ {remark}")),
            (answer, None) => answer.map(str::to_owned),
        }
    }

    /// Closes the turn in the history, so that the next one does not take up an abandoned request.
    pub(crate) fn last_word(&self) -> Reply {
        let text = match self {
            Self::Answered { reply, .. }
            | Self::NothingToSay(reply)
            | Self::OutOfSteps { summary: Some(reply), .. } => {
                return reply.clone();
            }
            Self::Stopped { .. } => {
                "(Stopped by the user. I will not go on with that unless asked.)".to_owned()
            }
            _ => format!(
                "(This turn ended without an answer: {}.)",
                self.reason().to_string().replace('_', " ")
            ),
        };
        Reply { text, ..Reply::default() }
    }
}

/// Whether a reply asks that nothing be sent.
pub(super) fn is_silence(text: &str) -> bool {
    ["[SILENT]", "NO_REPLY"].iter().any(|marker| text.trim().eq_ignore_ascii_case(marker))
}
