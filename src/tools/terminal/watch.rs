//! Follows a program that another tool started, as a command is followed.

use std::time::{Duration, Instant};

use super::output::Output;
use super::{out_of_patience, shell};
use crate::config::Secrets;
use crate::domain::{ToolContext, ToolError};
use crate::sandbox::{Ending, Running};

pub(in crate::tools) struct Watched {
    /// Masked and cut.
    pub(in crate::tools) output: String,
    /// `Stopped` means that its time ran out.
    pub(in crate::tools) ending: Ending,
}

pub(in crate::tools) async fn watch(
    running: Running,
    patience: Duration,
    context: &ToolContext,
    secrets: &Secrets,
) -> Result<Watched, ToolError> {
    let (mut output, began) = (Output::default(), Instant::now());
    let ending = shell::follow(running, out_of_patience(patience, context), |bytes| output.push(bytes)).await;
    if ending == Ending::Stopped && (context.cancel.is_cancelled() || began.elapsed() < patience) {
        return Err(ToolError::Interrupted);
    }
    Ok(Watched { output: output.cut(&output.text(secrets, Some(ending))).trim_end().to_owned(), ending })
}
