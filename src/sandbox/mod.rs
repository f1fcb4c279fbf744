//! Who may touch which files. Commands and file tools get the same grants.

mod belongings;
mod draft;
mod error;
mod fence;
mod folder;
mod kept;
mod paths;
mod policy;
mod process;
pub(crate) mod programs;
mod remote;
mod retention;
mod space;
#[cfg(test)]
mod tests;

pub(crate) use belongings::remove_folder;
pub(crate) use error::SandboxError;
pub(crate) use fence::SCOPES;
pub(crate) use fence::{Access, Grant};
pub(crate) use folder::{Entry, Folder};
pub(crate) use kept::Kept;
pub(crate) use policy::{Sandbox, scope_folder};
pub(crate) use process::{
    Ending, Launch, LaunchError, Running, Streams, own_program, run_if_keeper, start_agent,
};
pub(crate) use remote::{Away, Edit, Job, Order, Remote};
pub(crate) use retention::Retention;
pub(crate) use space::Space;
