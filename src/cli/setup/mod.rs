//! `petasos setup`. Each part tries what it was told, and saves it only once it works, so an
//! interruption leaves the home as the last finished part left it.

mod habits;
mod model;
mod page;
mod platform;

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use secrecy::{ExposeSecret, SecretString};

pub(super) use page::Page;

use super::assembly::{self, Assembly};
use super::{Failure, ask, config, import, output, runtime};
use crate::config::{Change, Config, Home, Secrets};

#[derive(Args)]
pub(super) struct Command {
    /// Only this part [default: model, then gateway]
    part: Option<Part>,
    /// Ask nothing, as when there is no terminal
    #[arg(long)]
    non_interactive: bool,
    #[command(flatten, next_help_heading = "Model")]
    model: model::Flags,
    #[command(flatten, next_help_heading = "Gateway")]
    gateway: platform::Flags,
    #[command(flatten, next_help_heading = "Tools, terminal and agent")]
    habits: habits::Flags,
}

/// `petasos gateway setup`.
#[derive(Args)]
pub(super) struct GatewayOnly {
    /// Ask nothing, as when there is no terminal
    #[arg(long)]
    non_interactive: bool,
    #[command(flatten)]
    gateway: platform::Flags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Model,
    Gateway,
    Tools,
    Terminal,
    Agent,
}

struct Wizard<'h> {
    home: &'h Home,
    asks: bool,
    /// The answers come from the dashboard, and this process is the gateway.
    on_page: bool,
    /// Of every trial so far.
    secrets: Secrets,
}

impl GatewayOnly {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let Self { non_interactive, gateway } = self;
        let (model, habits) = Default::default();
        Command { part: Some(Part::Gateway), non_interactive, model, gateway, habits }.run(home)
    }
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let asks = !self.non_interactive && io::stdin().is_terminal();
        let wizard = Wizard { home, asks, on_page: false, secrets: Secrets::default() };
        let is_wanted = |part: &Part| {
            let (has_flags, is_main) = match part {
                Part::Model => (self.model != Default::default(), true),
                Part::Gateway => (self.gateway != Default::default(), true),
                _ => (self.habits.are_given(*part), false),
            };
            has_flags || self.part.map_or(asks && is_main, |named| named == *part)
        };
        let parts: Vec<Part> = Part::value_variants().iter().copied().filter(is_wanted).collect();
        if parts.is_empty() {
            let problem = "there is no terminal to ask on: give flags such as --provider, --model and --platform. \
                           See `petasos setup --help`";
            return Err(Failure::Usage(problem.to_owned()));
        }
        if self.part.is_none() && wizard.moved_in()? {
            return Ok(());
        }
        runtime::until_interrupted(async {
            for part in parts {
                match part {
                    Part::Model => model::run(&wizard, self.model.clone()).await?,
                    Part::Gateway => platform::run(&wizard, self.gateway.clone()).await?,
                    Part::Tools => habits::search(&wizard, &self.habits).await?,
                    Part::Terminal | Part::Agent => habits::settings(&wizard, &self.habits, part).await?,
                }
            }
            Ok(())
        })?;
        let assembly = Assembly::load(home)?;
        config::note_running(home);
        let next = match assembly.conversations.workshop.models.main() {
            Err(_) => "setup model",
            Ok(_) if assembly.gateway.platforms().next().is_none() => "gateway setup",
            Ok(_) => "gateway run",
        };
        output::line(format_args!(
            "\nThe settings are in {}. Next: {}",
            home.path().display(),
            wizard.command(next)
        ))
    }
}

impl Wizard<'_> {
    /// Offers a Hermes home to one that has no model yet, and says whether it was imported.
    fn moved_in(&self) -> Result<bool, Failure> {
        let is_new = || Config::load(self.home).is_ok_and(|config| !config.node("model").is_set());
        let Some(hermes) = import::found().filter(|hermes| hermes != self.home && is_new()) else {
            return Ok(false);
        };
        self.say(format_args!(
            "There is a Hermes home in {}. `{}` brings its settings, conversations and jobs, and leaves it as it is.",
            hermes.path().display(),
            self.command("import hermes")
        ));
        let question = || runtime::until_interrupted(ask::line("Import it now? [Y/n]", false));
        let agreed = self.asks && ["", "y", "yes"].contains(&&*question()?.to_lowercase());
        if agreed {
            import::run(&hermes, self.home, false)?;
        }
        Ok(agreed)
    }

    fn say(&self, text: impl Display) {
        let text = self.secrets.mask(&text.to_string()).into_owned();
        if self.on_page { tracing::info!("{text}") } else { output::note(text) }
    }

    /// Only for someone who is about to be asked.
    fn explain(&self, text: impl Display) {
        if self.asks {
            self.say(text);
        }
    }

    /// A command line for this profile.
    fn command(&self, rest: &str) -> String {
        match Home::locate(None).is_ok_and(|usual| usual == *self.home) {
            true => format!("petasos {rest}"),
            false => format!("petasos -p {} {rest}", self.home.name()),
        }
    }

    /// What a flag says, else what is typed, else `usual`. A flag counts once: if its value fails, the
    /// question is asked.
    async fn answer(
        &self,
        flag: &mut Option<String>,
        question: &str,
        usual: &str,
    ) -> Result<String, Failure> {
        let typed = match flag.take() {
            Some(given) => given.trim().to_owned(),
            None if !self.asks => String::new(),
            None if usual.is_empty() => ask::line(question, false).await?,
            None => ask::line(&self.secrets.mask(&format!("{question} [{usual}]")), false).await?,
        };
        Ok(if typed.is_empty() { usual.to_owned() } else { typed })
    }

    /// The same for a value that is not shown. `None` if there is no answer and no `current` one.
    async fn secret(
        &self,
        flag: Option<String>,
        label: &str,
        current: Option<&SecretString>,
    ) -> Result<Option<String>, Failure> {
        let typed = match flag {
            Some(given) => given,
            None if !self.asks => String::new(),
            None if current.is_some() => {
                ask::line(&format!("{label} (not shown; Enter keeps the one you have)"), true).await?
            }
            None => ask::line(&format!("{label} (not shown)"), true).await?,
        };
        let typed = Some(typed.trim().trim_matches(['"', '\''])).filter(|typed| !typed.is_empty());
        Ok(typed.or(current.map(ExposeSecret::expose_secret)).map(str::to_owned))
    }

    /// Returns if the question can be asked again.
    fn setback(&self, problem: Failure) -> Result<(), Failure> {
        match problem {
            _ if self.asks => {
                self.say(format_args!("✗ {problem}"));
                Ok(())
            }
            Failure::Other(text) => Err(Failure::Other(self.secrets.mask(&text).into_owned())),
            other => Err(other),
        }
    }

    fn current(&self) -> Result<Arc<Config>, Failure> {
        self.trial(&Change::default())
    }

    fn trial(&self, change: &Change) -> Result<Arc<Config>, Failure> {
        let config = change.try_out(self.home, assembly::readers)?.config;
        self.secrets.absorb(&config.secrets());
        Ok(config)
    }

    fn save(&self, change: &Change) -> Result<(), Failure> {
        let (trial, _) = change.save(self.home, assembly::readers)?;
        trial.warnings.iter().for_each(|warning| self.say(format_args!("warning: {warning}")));
        Ok(())
    }
}

/// Numbered names, in columns.
fn menu(names: &[impl AsRef<str>]) -> String {
    let width = names.iter().map(|name| name.as_ref().chars().count()).max().unwrap_or(0) + 1;
    let cells: Vec<String> =
        (1..).zip(names).map(|(number, name)| format!("{number:>4}. {:width$}", name.as_ref())).collect();
    let rows = cells.chunks((80 / (width + 6)).max(1)).map(|row| row.concat().trim_end().to_owned());
    rows.collect::<Vec<_>>().join("\n")
}

/// The position of what was typed: a name, or its number in the [`menu`].
fn pick(names: &[impl AsRef<str>], typed: &str) -> Option<usize> {
    let numbered = || typed.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < names.len());
    names.iter().position(|name| name.as_ref().eq_ignore_ascii_case(typed)).or_else(numbered)
}
