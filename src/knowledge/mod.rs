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

use crate::config::Config;
use crate::domain::Scope;

/// Warns of the owner's files that would be left out of the prompt for the way they are saved.
pub(crate) fn check_files(config: &Config) {
    let memories = memory::folder(config.home(), &Scope::owner());
    config.check_files(config.home().path(), &[persona::FILE]);
    config.check_files(&memories, &memory::Target::ALL.map(memory::Target::file_name));
}
