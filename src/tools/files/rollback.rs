//! `/rollback`.

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::checkpoints::{Checkpoint, Checkpoints};
use super::watch::Watch;
use crate::domain::{Command, CommandCall, CommandError, Outcome, Role, text};
use crate::sandbox::{Access, Sandbox, Space};

const LISTED: usize = 15;
const NAMED: usize = 5;

pub(super) fn command(sandbox: Arc<Sandbox>, checkpoints: Arc<Checkpoints>) -> Command {
    let run = move |call: &CommandCall| run(&sandbox, &checkpoints, call).map(Outcome::Say);
    Command::new("rollback", "List my latest file changes, or undo them", run)
        .usage("[number]")
        .role(Role::Member)
}

fn run(sandbox: &Sandbox, checkpoints: &Checkpoints, call: &CommandCall) -> Result<String, CommandError> {
    if let Some(remote) = sandbox.remote(call.envelope.speaker.role) {
        let name = text::literal(remote.name());
        return Err(
            format!("I keep no checkpoints of files on another machine ({name}). Use git there.").into()
        );
    }
    if !checkpoints.enabled {
        return Err("I keep no checkpoints, because checkpoints.enabled is false in config.yaml.".into());
    }
    let (space, watch) = (sandbox.space(call.envelope)?, Watch::new(&CancellationToken::new()));
    let history = checkpoints.open(&space, &watch)?;
    let mut all = history.list();
    // In a group, an owner may have changed files that members must not even hear of.
    all.retain(|checkpoint| {
        space.is_owner() || checkpoint.paths().all(|path| space.allows(path, Access::Write))
    });
    if all.is_empty() {
        return Ok(
            "There is nothing to roll back. I keep my file edits, but not what commands change.".to_owned()
        );
    }
    if call.arguments.is_empty() {
        return Ok(listing(&space, &all));
    }
    let number = call.arguments.trim_matches(['#', '.']).parse::<usize>().ok().filter(|number| *number > 0);
    let undone = number.and_then(|number| all.get(..number)).ok_or_else(|| {
        format!("Give a number from 1 to {}. /rollback alone lists the checkpoints.", all.len())
    })?;
    let paths = history.restore(undone)?;
    let names = names(&space, paths.iter().map(AsRef::as_ref));
    Ok(format!("Rolled back {names}. /rollback 1 undoes this."))
}

fn listing(space: &Space, all: &[Checkpoint]) -> String {
    let mut listing = String::new();
    for (checkpoint, number) in all.iter().take(LISTED).zip(1_usize..) {
        let (age, cause) = (text::span(chrono::Utc::now() - checkpoint.at), text::literal(&checkpoint.cause));
        listing.push_str(&format!("{number}. {} ({cause}, {age} ago)\n", names(space, checkpoint.paths())));
    }
    if all.len() > LISTED {
        listing.push_str(&format!("\nThe numbers go on to {}.\n", all.len()));
    }
    listing + "\n/rollback with a number undoes that change and all later ones."
}

fn names<'p>(space: &Space, paths: impl Iterator<Item = &'p Path>) -> String {
    let name = |path: &Path| {
        let short = path.strip_prefix(space.workspace()).unwrap_or(path);
        text::literal(&short.to_string_lossy().replace(char::is_control, " "))
    };
    let names: Vec<String> = paths.map(name).collect();
    match names.split_at_checked(NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
