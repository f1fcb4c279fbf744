//! `petasos gateway`.

use clap::Subcommand;
use tracing::level_filters::LevelFilter;

use super::{Failure, daemon, heap, output, service};
use crate::config::Home;
use crate::gateway::control;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run in the foreground until SIGTERM or Ctrl-C
    Run {
        /// Log each turn and tool call
        #[arg(short, long, action = clap::ArgAction::Count)]
        verbose: u8,
        /// Log only warnings and errors
        #[arg(short, long, conflicts_with = "verbose")]
        quiet: bool,
        /// Stop the gateway that runs in this home, and take its place
        #[arg(long)]
        replace: bool,
    },
    /// Have the running gateway apply changed settings
    Reload,
    /// Connect a chat platform, and meet the owner
    Setup(super::setup::GatewayOnly),
    #[command(flatten)]
    Service(service::Command),
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        if matches!(self, Self::Run { .. }) {
            heap::restart_with_small_caches();
        }
        // A system service is root's to manage.
        if !matches!(self, Self::Service(_)) {
            home.become_its_user()?;
        }
        match self {
            Self::Run { verbose, quiet, replace } => {
                let level =
                    (verbose > 0).then_some(LevelFilter::DEBUG).or(quiet.then_some(LevelFilter::WARN));
                daemon::run(home, level, replace)
            }
            Self::Setup(setup) => setup.run(home),
            Self::Reload => output::line(control::reload(home)?),
            Self::Service(command) => command.run(home),
        }
    }
}
