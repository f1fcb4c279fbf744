//! The words that every layer shares. No I/O.

mod backoff;
mod command;
mod errand;
mod exit;
mod ids;
mod json;
mod mail;
mod message;
mod people;
pub(crate) mod platforms;
mod question;
pub(crate) mod text;
mod tool;
mod visit;
mod zone;

pub(crate) use backoff::Backoff;
pub(crate) use command::{Command, CommandCall, CommandError, Outcome, Timing};
pub(crate) use errand::{Errand, Source, Target};
pub(crate) use exit::ExitReason;
pub(crate) use ids::{SessionId, SessionKey, Timestamp, TurnId};
pub(crate) use json::TooDeep;
pub(crate) use mail::{Envelope, Letter, Parcel, ParcelId, Replaces, Stopped};
pub(crate) use message::{Image, Message, Opaque, Reply, ToolCall, Usage};
pub(crate) use people::{Handle, Origin, Role, Scope, Speaker};
pub(crate) use question::{Answer, Asking, Question, button};
pub(crate) use tool::{
    Caller, Footprint, Need, ShellCommand, Tool, ToolContext, ToolError, ToolSpec, Toolbox,
};
pub(crate) use visit::{Door, Wishes};
pub(crate) use zone::{UnknownZone, Zone};
