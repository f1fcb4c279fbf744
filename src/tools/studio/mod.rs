//! The toolsets `vision`, `image_gen` and `tts`. They cost money and make files, so guests have none.

mod audio;
mod pictures;
mod prose;
mod speak;
mod speech;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use audio::read_start;
pub(crate) use speech::Speech;

use super::web::Fetcher;
use super::{Bench, Charge, Treasury, wait};
use crate::config::Config;
use crate::domain::{Tool, ToolContext, ToolError};
use crate::model::Unmade;
use crate::sandbox::{Kept, Space};

pub(crate) fn tools(config: &Config, bench: &Bench, speech: &Arc<Speech>) -> [Arc<dyn Tool>; 3] {
    let sources = Arc::new(pictures::Sources { bench: bench.clone(), fetcher: Fetcher::from_config(config) });
    [
        Arc::new(pictures::Analyze(sources.clone())),
        Arc::new(pictures::Generate::new(config, sources)),
        Arc::new(speak::Speak { bench: bench.clone(), speech: speech.clone() }),
    ]
}

fn failed(why: impl ToString) -> ToolError {
    ToolError::Failed(why.to_string())
}

/// Makes a paid call if the budgets allow it. Only one that the service did not take on is free.
fn buy<T>(
    treasury: &dyn Treasury,
    context: &ToolContext,
    charge: &Charge,
    call: impl Future<Output = Result<T, Unmade>>,
) -> Result<T, ToolError> {
    if context.cancel.is_cancelled() {
        return Err(ToolError::Interrupted);
    }
    treasury.allow(&context.envelope, charge)?;
    let outcome = wait(context, call);
    if !matches!(&outcome, Ok(Err(unmade)) if !unmade.may_be_charged) {
        treasury.record(&context.envelope, &context.session, charge)?;
    }
    outcome?.map_err(failed)
}

fn price(config: &Config, key: &str) -> Option<f64> {
    let price = config.get::<f64>(key)?;
    if price < 0.0 {
        config.reject(key, "must be an amount in dollars, such as 0.04");
    }
    Some(price)
}

fn keep(space: &Space, kind: Kept, name: &str, bytes: &[u8]) -> Result<PathBuf, ToolError> {
    let (path, mut file) = space.keep(kind, name)?;
    file.write_all(bytes)
        .map_err(|error| failed(format!("{} could not be written: {error}", path.display())))?;
    Ok(path)
}
