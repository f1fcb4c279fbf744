//! The `file` toolset and `/rollback`. Every path goes through the speaker's [`crate::sandbox::Space`].

mod checkpoints;
mod masked;
mod patch;
mod read;
mod rollback;
mod search;
mod walk;
mod watch;
mod write;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use self::checkpoints::{Change, Checkpoints, History};
pub(crate) use self::patch::{Passage, passages};
pub(crate) use self::write::REPLACED;
use super::{Bench, Kit, Place};
use crate::config::Config;
use crate::domain::{Footprint, ToolContext, ToolError};
use crate::sandbox::{Access, Edit};

const TOOLSET: &str = "file";
/// Of one result, in bytes.
const MOST_OUTPUT: usize = 30_000;

pub(super) fn register(kit: &mut Kit, config: &Config, bench: &Bench) {
    let checkpoints = Arc::new(Checkpoints::from_config(config));
    kit.tools.push(Arc::new(read::ReadFile { bench: bench.clone() }));
    kit.tools.push(Arc::new(write::WriteFile { bench: bench.clone(), checkpoints: checkpoints.clone() }));
    kit.tools.push(Arc::new(patch::Patch { bench: bench.clone(), checkpoints: checkpoints.clone() }));
    kit.tools.push(Arc::new(search::SearchFiles { bench: bench.clone() }));
    kit.commands.push(rollback::command(bench.sandbox.clone(), checkpoints));
}

/// Where the `path` argument really leads, so that two names for one file keep their order.
fn footprint(bench: &Bench, arguments: &Value, context: &ToolContext) -> Footprint {
    // Learning where a path leads on another machine would cost a connection.
    if bench.sandbox.remote(context.envelope.speaker.role).is_some() {
        return Footprint::Everything;
    }
    let written = arguments["path"].as_str().unwrap_or(".");
    let real = bench
        .place(context)
        .ok()
        .and_then(|place| place.space.locate(&place.resolve(written), Access::List).ok());
    real.map_or(Footprint::Everything, Footprint::Path)
}

/// No checkpoint is kept of another machine's files.
fn apply(place: &Place, history: &History, cause: &str, edits: Vec<Edit>) -> Result<(), ToolError> {
    let change = |Edit { path, content, mode }| Change::text(path, content, mode);
    match &place.away {
        Some(away) => Ok(away.apply(&edits)?),
        None => history.apply(cause, edits.into_iter().map(change).collect()),
    }
}

/// The shortest form that the model can give back.
fn shown(place: &Place, path: &Path) -> String {
    let relative = path
        .strip_prefix(&place.cwd)
        .ok()
        .filter(|rest| !rest.as_os_str().is_empty() && !rest.starts_with("~"));
    relative.unwrap_or(path).display().to_string()
}

fn masked_write() -> ToolError {
    ToolError::Denied(
        "nothing was written: the new text holds the mask of a secret, which would replace the real value. \
         Use patch on the text around it, and leave the mask out"
            .to_owned(),
    )
}
