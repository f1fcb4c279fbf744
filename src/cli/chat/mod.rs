//! `petasos` and `petasos chat`: the owner's chat in a terminal, as a visit to a gateway of its own.

mod app;
mod clipboard;
mod commands;
mod editor;
mod history;
mod keys;
mod line;
mod markdown;
mod picker;
mod plain;
mod question;
mod reports;
mod screen;
mod skin;
mod steps;
mod talk;
#[cfg(test)]
mod tests;
mod view;
mod worktree;

use std::io::{IsTerminal, stdin, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use tracing::level_filters::LevelFilter;

use super::assembly::{self, Assembly};
use super::{Failure, output, runtime};
use crate::config::{Change, Config, Home};
use crate::domain::SessionId;
use talk::Talk;
use worktree::Worktree;

const WRITABLE_KEY: &str = "terminal.writable_paths";

// These also work without `chat`.
#[derive(Args, Default, PartialEq)]
pub(super) struct Options {
    /// Go on with the last chat, or the one of this name
    #[arg(short = 'c', long = "continue", value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    latest: Option<String>,
    /// Go on with this conversation, or pick one
    #[arg(short, long, value_name = "ID", num_args = 0..=1, default_missing_value = "", conflicts_with = "latest")]
    resume: Option<String>,
    /// Use this model
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Use this provider
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Use only these toolsets
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    toolsets: Vec<String>,
    /// Load these skills
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    skills: Vec<String>,
    /// Attach an image to the first message
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Most model calls for one message
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_turns: Option<u32>,
    /// Work in a new git worktree
    #[arg(short, long)]
    worktree: bool,
    /// Skip approvals, but keep the sandbox
    #[arg(long)]
    pub(super) yolo: bool,
}

#[derive(Args, Default)]
pub(super) struct Command {
    /// Answer this, and leave; `-` reads stdin
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    query: Option<String>,
    /// Print only answers, and the session's id on stderr
    #[arg(short = 'Q', long)]
    quiet: bool,
    #[command(flatten)]
    options: Options,
    /// As `-z`: not even the id.
    #[arg(skip)]
    silent: bool,
}

pub(super) fn is_at_terminal() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Makes the chat's keys known to `config`.
pub(super) fn read_settings(config: &Config) {
    view::Looks::from_config(config);
    talk::busy_mode(config);
}

impl Options {
    pub(super) fn are_given(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn go_beyond_yolo(&self) -> bool {
        *self != Self { yolo: self.yolo, ..Self::default() }
    }
}

impl Command {
    /// Without the word `chat`. `prompt` is that of `-z`.
    pub(super) fn bare(options: Options, prompt: Option<String>) -> Self {
        Self { quiet: prompt.is_some(), silent: prompt.is_some(), query: prompt, options }
    }

    pub(super) fn run(mut self, home: &Home) -> Result<(), Failure> {
        if self.query.as_deref() == Some("-") {
            self.query = Some(super::one_shot::read_stdin()?);
        }
        if self.query.as_ref().is_some_and(|query| query.trim().is_empty()) {
            return Err(Failure::Usage("the prompt is empty".to_owned()));
        }
        let here = std::env::current_dir()
            .map_err(|error| Failure::Other(format!("cannot use this folder: {error}")))?;
        let worktree = self.options.worktree.then(|| Worktree::create(&here)).transpose()?;
        let folder = worktree.as_ref().map_or(&here, |tree| &tree.folder);
        let mut session = None;
        let outcome =
            self.settings(home, folder).and_then(|config| self.converse(config, folder, &mut session));
        let kept = worktree.and_then(Worktree::close);
        match session {
            Some(_) if self.silent => {}
            Some(id) if self.quiet => output::note(format_args!("session_id: {id}")),
            Some(id) => output::note(output::harmless(&way_back(home, kept, &id))),
            None => {}
        }
        outcome
    }

    /// The home's settings, with what holds for this run only.
    fn settings(&self, home: &Home, folder: &Path) -> Result<Arc<Config>, Failure> {
        let (saved, git_folder) = (Config::load(home)?, worktree::shared_git_folder(folder));
        if git_folder.is_none() && self.options.max_turns.is_none() {
            return Ok(Arc::new(saved));
        }
        let mut change = Change::default();
        if let Some(most) = self.options.max_turns {
            change.set("agent.max_turns", most);
        }
        if let Some(git_folder) = git_folder {
            let mut writable: Vec<String> = saved.get(WRITABLE_KEY).unwrap_or_default();
            writable.push(git_folder.to_string_lossy().into_owned());
            change.set(WRITABLE_KEY, writable);
        }
        Ok(change.try_out(home, assembly::readers)?.config)
    }

    fn converse(
        &self,
        config: Arc<Config>,
        folder: &Path,
        session: &mut Option<SessionId>,
    ) -> Result<(), Failure> {
        let mut assembly = Assembly::build(config.clone(), Some(folder.to_owned()))?;
        assembly.logging.level = LevelFilter::ERROR;
        assembly.logging.start();
        let is_rich =
            is_at_terminal() && !self.quiet && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let mut plan =
            talk::Plan::new(&assembly, config, &self.options, folder, stdin().is_terminal() && !self.quiet)?;
        if self.silent {
            plan.take_no_commands();
        } else if let Some(name) = self.query.as_deref().and_then(|query| plan.table.unknown(query)) {
            return Err(Failure::Usage(format!("there is no command /{name}; /help lists them")));
        }
        if plan.picks && (!is_rich || self.query.is_some()) {
            return Err(Failure::Usage("-r needs an id here; `petasos sessions list` shows them".to_owned()));
        }
        runtime::run(1, async |signalled| {
            let local = assembly.into_local_gateway();
            let chat = async {
                signalled.run_until_cancelled(local.settle()).await;
                let mut talk = Talk::open(&local, plan).await?;
                for image in &self.options.image {
                    talk.attach(image).await.map_err(Failure::Usage)?;
                }
                let chat = async {
                    match is_rich {
                        true => app::run(&mut talk, self.query.as_deref()).await,
                        false => plain::run(&mut talk, self.query.as_deref(), self.quiet).await,
                    }
                };
                let outcome = signalled.run_until_cancelled(chat).await;
                *session = talk.visit.session().await.ok().flatten().map(|session| session.id);
                outcome.unwrap_or_else(|| match self.query {
                    None if is_rich => Ok(()),
                    _ => Err(Failure::Other("interrupted".to_owned())),
                })
            };
            let outcome = chat.await;
            local.close().await;
            outcome
        })
    }
}

fn way_back(home: &Home, folder: Option<PathBuf>, id: &SessionId) -> String {
    let folder =
        folder.and_then(|folder| Some(format!("cd {} && ", shlex::try_quote(folder.to_str()?).ok()?)));
    let profile = if home.is_active() { String::new() } else { format!(" -p {}", home.name()) };
    format!("\nTo go on with this conversation:\n  {}petasos{profile} -r {id}", folder.unwrap_or_default())
}
