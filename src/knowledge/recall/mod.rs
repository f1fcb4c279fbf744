//! Recall beyond the built-in memory's cap, by one provider that never holds up a turn.

mod provider;
mod remote;
mod selection;

pub(crate) use provider::{MemoryWrite, Occasion, Provider, RecallError, Said};
