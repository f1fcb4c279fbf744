//! The names under which a turn's end is stored and counted.

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    strum::Display,
    strum::EnumString,
    strum::EnumCount,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ExitReason {
    Answered,
    NothingToSay,
    StoppedBetweenCalls,
    StoppedDuringCall,
    OutOfSteps,
    LoopGuard,
    EmptyReplies,
    CutStream,
    ProviderFailed,
    WindowTooSmall,
    OverBudget,
    IdleTimeout,
    /// The speaker lost their role.
    AccessChanged,
    InternalError,
    /// The process died in this turn again and again.
    Parked,
    /// Its terminal went away, and someone else continued the session. Or a restart cut a sub-agent short.
    Abandoned,
}
