//! The slash commands that every entrance has.

mod absent;
mod compress;
mod flow;
mod help;
mod manner;
mod memory;
mod model;
mod quick;
mod sessions;
mod status;
mod usage;

use std::sync::Arc;

pub(crate) use absent::absence;
pub(crate) use quick::add_quick;
pub(crate) use status::status;
pub(crate) use usage::{brief, cache_hits, cost};

use crate::agent::Workshop;
use crate::domain::{Command, CommandCall, CommandError, Outcome, Role};

pub(crate) fn common(workshop: &Arc<Workshop>) -> Vec<Command> {
    let groups = [
        sessions::commands(workshop),
        flow::commands(workshop),
        compress::commands(workshop),
        usage::commands(workshop),
        vec![model::command(workshop), memory::command(workshop)],
        manner::commands(workshop),
        help::commands(),
    ];
    groups.into_iter().flatten().collect()
}

/// A command that touches only the speaker's own conversation, and so is for everyone.
fn own(
    workshop: &Arc<Workshop>,
    name: &str,
    summary: &str,
    run: impl Fn(&Workshop, &CommandCall) -> Result<Outcome, CommandError> + Send + Sync + 'static,
) -> Command {
    let workshop = workshop.clone();
    Command::new(name, summary, move |call| run(&workshop, call)).role(Role::Guest)
}

fn say(markdown: impl Into<String>) -> Result<Outcome, CommandError> {
    Ok(Outcome::Say(markdown.into()))
}
