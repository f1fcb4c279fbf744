//! `petasos batch`: a file of prompts, each in a conversation and a folder of its own.
//!
//! The output is the only record of what is done, and the store holds what is half done. So starting
//! again is resuming.

mod input;
mod leftovers;
mod plan;
mod progress;
mod results;
mod runner;
mod statistics;
mod trajectory;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use clap::Args;
use tracing::level_filters::LevelFilter;

use super::assembly::Assembly;
use super::output::harmless;
use super::{Failure, output, runtime};
use crate::agent::Workshop;
use crate::config::Home;
use crate::domain::{Asking, Door, Wishes};
use input::Input;
use leftovers::Leftovers;
use plan::Plan;
use progress::Progress;
use results::Results;
use runner::Runner;
use statistics::Standing;
use trajectory::Format;

// The names with underscores are those of Hermes's batch runner.
#[derive(Args)]
pub(super) struct Command {
    /// JSON Lines, each like {"prompt": "..."}
    #[arg(required_unless_present = "dataset_file")]
    file: Option<PathBuf>,
    /// The folder for the results. A run that was begun there goes on [default: NAME-output, for NAME.jsonl]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// How many prompts run at a time
    #[arg(short = 'j', long, alias = "num_workers", value_name = "N", default_value = "4")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: u16,
    /// The shape of the trajectories [default: openai]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Use this model
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Use this provider
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Use only these toolsets
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    toolsets: Vec<String>,
    /// Add this to the system prompt, but not to the trajectories
    #[arg(long, alias = "ephemeral_system_prompt", value_name = "TEXT")]
    instructions: Option<String>,
    /// The most steps for one prompt [default: agent.max_turns]
    #[arg(long, alias = "max_turns", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_turns: Option<u32>,
    /// Only the first N prompts
    #[arg(long, alias = "max_samples", value_name = "N")]
    max_samples: Option<usize>,
    /// Run what would need an approval, instead of denying it
    #[arg(long)]
    yolo: bool,
    #[arg(long = "dataset_file", hide = true, conflicts_with = "file")]
    dataset_file: Option<PathBuf>,
    #[arg(long = "run_name", hide = true, conflicts_with = "output")]
    run_name: Option<PathBuf>,
    /// Every run resumes.
    #[arg(long = "resume", hide = true)]
    _resume: bool,
    /// Every result is saved at once.
    #[arg(long = "batch_size", hide = true)]
    _batch_size: Option<u32>,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let file = self.file.clone().or(self.dataset_file.clone()).unwrap_or_default();
        let input = Input::open(&file)?;
        let mut assembly = Assembly::load(home)?;
        assembly.logging.level = LevelFilter::ERROR;
        assembly.logging.start();
        let workshop = assembly.conversations.workshop.clone();
        let wishes = self.wishes(&workshop)?;
        let results = Results::open(&self.folder(&file), self.format, self.run_name.is_some())?;
        let mut plan = Plan::make(input, &results, self.max_samples, &workshop.secrets)?;
        let leftovers = Leftovers::new(&assembly, &results);

        let results = RefCell::new(results);
        let stop = match plan.pending {
            0 => None,
            _ => runtime::run(assembly.gateway.most_turns, async |interrupted| {
                let (lasting, local) = (&assembly.lasting.clone(), assembly.into_local_gateway());
                let (workshop, leftovers, results) = (&*workshop, &leftovers, &results);
                let runner = Runner { gateway: &local, workshop, lasting, wishes, leftovers, results };
                let mut progress = Progress::new(&plan, results);
                let work = async {
                    local.settle().await;
                    runner.run_all(&mut plan, self.workers.into(), &mut progress).await
                };
                let stop = interrupted.run_until_cancelled(work).await;
                drop(progress);
                local.close().await;
                Ok(stop.unwrap_or_else(|| Some("it was interrupted".to_owned())))
            })?,
        };

        let results = results.into_inner();
        let standing = Standing::of(&plan, &results);
        // A line that cannot be read may be one that is half done.
        leftovers.sweep(|key| results.has(key).is_some() || plan.bad_lines == 0 && !plan.has(key))?;
        results.save_statistics(&standing)?;
        // The exit code must not depend on whether anybody reads this.
        output::line(harmless(&standing.summary(&results))).ok();
        standing.verdict(stop).map_err(|problem| Failure::Other(harmless(&problem)))
    }

    fn folder(&self, file: &Path) -> PathBuf {
        let named = self.run_name.as_ref().map(|name| Path::new("data").join(name));
        self.output.clone().or(named).unwrap_or_else(|| {
            format!("{}-output", file.file_stem().unwrap_or_default().to_string_lossy()).into()
        })
    }

    fn wishes(&self, workshop: &Workshop) -> Result<Wishes, Failure> {
        let wanted = workshop.models.wanted(self.provider.as_deref(), self.model.as_deref());
        let model =
            workshop.models.select(&wanted).map_err(|missing| Failure::NotConfigured(missing.to_string()))?;
        if workshop.escapes_budget(&model) {
            output::note("The model's price is unknown, so budgets in dollars do not count this run.");
        }
        let names: Vec<String> = self.toolsets.iter().map(|name| name.trim().to_lowercase()).collect();
        if let Some(name) = names.iter().find(|name| Door::Batch.withheld_toolsets().contains(name)) {
            return Err(Failure::Usage(format!("a batch cannot have the toolset {name}; leave it out")));
        }
        let toolsets = (!names.is_empty()).then(|| workshop.tools.check_toolsets(&names)).transpose();
        Ok(Wishes {
            provider: wanted.provider,
            model: wanted.name,
            toolsets: toolsets.map_err(Failure::Usage)?.map(Vec::from_iter),
            instructions: self.instructions.clone(),
            most_steps: self.max_turns,
            ..Wishes::new(Door::Batch, if self.yolo { Asking::Waived } else { Asking::Impossible })
        })
    }
}

/// For `map_err`.
fn cannot(verb: &str, path: &Path) -> impl Fn(std::io::Error) -> Failure + use<> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| Failure::Other(format!("{what}: {error}"))
}
