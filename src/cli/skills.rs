//! `petasos skills`.

use std::path::Path;
use std::sync::Arc;

use clap::{Args, Subcommand};

use super::output::harmless;
use super::{Failure, output, runtime};
use crate::config::{Config, Home, edit};
use crate::domain::text::one_line;
use crate::knowledge::skills::Skills;
use crate::knowledge::skills::hub::{Hub, HubError, Leave, State, Wish};

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the skills, with their sources
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[arg(long)]
        enabled_only: bool,
    },
    /// Find skills in the hubs of skills.hubs
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// Look in this folder, repository or hub instead
        #[arg(long)]
        source: Option<String>,
        #[command(flatten)]
        shown: Shown,
    },
    /// List what a folder, repository or hub offers, or all the hubs
    Browse {
        source: Option<String>,
        #[command(flatten)]
        shown: Shown,
    },
    /// Fetch a skill, scan it, and put it in place
    #[command(alias = "add")]
    Install {
        /// A folder, OWNER/REPO/PATH, a git or hub URL, any of these with #NAME, or a name in the hubs
        source: String,
        /// A branch, a tag or a full commit id
        #[arg(long = "ref", value_name = "REF")]
        reference: Option<String>,
        /// The folder of skills/ to put it in
        #[arg(long)]
        category: Option<String>,
        #[command(flatten)]
        allowed: Allowed,
    },
    /// Say what `update` would change
    Check { names: Vec<String> },
    /// Fetch these skills again, or all that have a source
    Update {
        names: Vec<String>,
        #[command(flatten)]
        allowed: Allowed,
    },
    /// Take a skill away. One that was written or edited here is kept aside
    #[command(aliases = ["uninstall", "rm"])]
    Remove {
        name: String,
        #[arg(short = 'y', long = "yes", hide = true)]
        _yes: bool,
    },
    /// Turn a skill off, even a bundled one
    Disable { name: String },
    /// Turn it on again
    Enable { name: String },
}

#[derive(Args)]
pub(super) struct Shown {
    /// Show at most this many
    #[arg(long, alias = "size")]
    limit: Option<usize>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct Allowed {
    /// Accept what the scan finds
    #[arg(long)]
    force: bool,
    /// Replace local edits, or another skill of the same name. The old folder is kept aside
    #[arg(long)]
    overwrite: bool,
    /// Hermes asks a question here, and its scripts answer it
    #[arg(short = 'y', long = "yes", hide = true)]
    _yes: bool,
}

impl Allowed {
    fn leave(&self) -> Leave {
        Leave { despite_scan: self.force, overwrite: self.overwrite }
    }
}

impl From<HubError> for Failure {
    fn from(error: HubError) -> Self {
        Self::Other(harmless(&error.to_string()))
    }
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let config = Config::load(home)?;
        let hub = Hub::from_config(&config, Arc::new(Skills::from_config(&config)));
        config.finish()?;
        match self {
            Self::List { json, enabled_only } => list(&hub, json, enabled_only),
            Self::Search { words, source, shown } => search(&hub, &words.join(" "), source, &shown),
            Self::Browse { source, shown } => search(&hub, "", source, &shown),
            Self::Install { source, reference, category, allowed } => {
                let wish =
                    Wish { written: &source, base: Path::new("."), reference, category: category.as_deref() };
                let report =
                    runtime::until_interrupted(async { Ok(hub.install(wish, allowed.leave()).await?) })?;
                output::line(harmless(&report))
            }
            Self::Check { names } => update(&hub, names, None),
            Self::Update { names, allowed } => update(&hub, names, Some(allowed.leave())),
            Self::Remove { name, .. } => output::line(hub.remove(&name)?),
            Self::Disable { name } => switch(&config, &hub, &name, false),
            Self::Enable { name } => switch(&config, &hub, &name, true),
        }
    }
}

fn list(hub: &Hub, as_json: bool, enabled_only: bool) -> Result<(), Failure> {
    let mut rows = hub.list();
    rows.retain(|row| !enabled_only || row.state == State::Enabled);
    if as_json {
        return output::json(&rows);
    }
    let cells = rows.iter().map(|row| {
        let state = format!("{}{}", row.state, if row.edited { ", edited" } else { "" });
        [row.name.clone(), state, row.source.clone(), one_line(&row.description, 60)]
    });
    output::table(["NAME", "STATE", "SOURCE", "DESCRIPTION"], cells, "There are no skills.")?;
    rows.iter().filter_map(|row| row.problem.as_deref()).map(harmless).for_each(output::note);
    Ok(())
}

fn search(hub: &Hub, words: &str, source: Option<String>, shown: &Shown) -> Result<(), Failure> {
    // Hermes's word for the configured ones.
    let source = source.filter(|source| source != "all");
    let mut found = runtime::until_interrupted(async {
        Ok(hub.search(words, source.as_deref(), Path::new(".")).await?)
    })?;
    found.problems.iter().map(|problem| harmless(problem)).for_each(output::note);
    found.offers.truncate(shown.limit.unwrap_or(usize::MAX));
    if shown.json {
        return output::json(&found.offers);
    } else if found.offers.is_empty() {
        output::note("No skill fits.");
    }
    // No table, which would cut the source that `install` needs.
    found.offers.iter().try_for_each(|offer| {
        let about = one_line(&offer.description, 100);
        output::line(harmless(&format!("{}: {about}\n    {}", offer.name, offer.source)))
    })
}

/// One skill's failure does not stop the others.
fn update(hub: &Hub, names: Vec<String>, leave: Option<Leave>) -> Result<(), Failure> {
    let names = if names.is_empty() { hub.updatable() } else { names };
    if names.is_empty() {
        output::note("No skill was installed from a source.");
    }
    runtime::until_interrupted(async {
        let mut failures = Vec::new();
        for name in names {
            match hub.update(&name, leave).await {
                Ok(report) => output::line(harmless(&report))?,
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(Failure::Other(harmless(&failures.join("\n")))) }
    })
}

fn switch(config: &Config, hub: &Hub, written: &str, on: bool) -> Result<(), Failure> {
    let (name, disabled) = hub.switched(config, written, on)?;
    edit::set(config.home(), &["skills", "disabled"], &disabled.into())?;
    let state = if on { "on" } else { "off" };
    output::line(format_args!("{name} is {state}. A running gateway picks this up at /reload."))
}
