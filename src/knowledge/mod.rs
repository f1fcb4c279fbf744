//! What the agent knows before a conversation starts.

mod persona;
pub(crate) mod recall;

pub(crate) use persona::persona;
