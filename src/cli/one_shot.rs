//! `petasos -z`: one turn, and only its answer on stdout.

use std::fmt::Display;
use std::io::Read;

use tracing::level_filters::LevelFilter;

use super::assembly::Assembly;
use super::output::harmless;
use super::{Failure, output, runtime};
use crate::config::Home;
use crate::domain::{Asking, Door};
use crate::gateway::visits::Visitor;

const LONGEST_PROMPT: u64 = 4 << 20;

pub(super) fn run(home: &Home, prompt: String, yolo: bool) -> Result<(), Failure> {
    let prompt = if prompt == "-" { read_stdin()? } else { prompt };
    if prompt.trim().is_empty() {
        return Err(Failure::Usage("the prompt is empty".to_owned()));
    }
    let mut assembly = Assembly::load_in(
        home,
        Some(
            std::env::current_dir()
                .map_err(|error| Failure::Other(format!("cannot use this folder: {error}")))?,
        ),
    )?;
    assembly.logging.level = LevelFilter::ERROR;
    assembly.logging.start();
    assembly.need_model()?;

    let asking = if yolo { Asking::Waived } else { Asking::Impossible };
    let visitor = Visitor { commands: false, ..Visitor::new(Door::Cli, asking) };
    let ended = runtime::run(1, async |interrupted| {
        let local = assembly.into_local_gateway();
        let turn = async {
            local.settle().await;
            local.visit(visitor).await?.answer(&prompt, |notice| output::note(harmless(notice))).await
        };
        let ended = interrupted.run_until_cancelled(turn).await;
        local.close().await;
        let ended = ended.ok_or_else(|| Failure::Other("interrupted".to_owned()))?;
        ended.map_err(|error| Failure::Other(error.to_string()))
    })?;
    ended.plain_answer().map(|answer| output::line(harmless(&answer))).transpose()?;
    ended.failure().map_or(Ok(()), |failure| Err(Failure::Other(harmless(&failure))))
}

pub(super) fn read_stdin() -> Result<String, Failure> {
    let unreadable = |error: &dyn Display| Failure::Usage(format!("cannot read the prompt: {error}"));
    let mut bytes = Vec::new();
    std::io::stdin().take(LONGEST_PROMPT + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    if bytes.len() as u64 > LONGEST_PROMPT {
        return Err(Failure::Usage(
            "the prompt is longer than 4 MiB: save it as a file, and ask about that".to_owned(),
        ));
    }
    String::from_utf8(bytes).map_err(|error| unreadable(&error))
}
