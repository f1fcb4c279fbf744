//! What the agent knows before a conversation starts.

mod context;
pub(crate) mod memory;
mod persona;
pub(crate) mod recall;
mod scan;
pub(crate) mod skills;

pub(crate) use context::ContextFiles;
pub(crate) use persona::persona;
pub(crate) use scan::{Threat, scan};
