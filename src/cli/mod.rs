//! The command line. Results go to stdout, and all else to stderr.

mod acp;
mod ask;
mod assembly;
mod auth;
mod backup;
mod batch;
mod chat;
mod completions;
mod config;
mod cron;
mod cron_next;
mod daemon;
mod dashboard;
mod doctor;
mod failure;
mod gateway;
mod heap;
mod help;
mod hooks;
mod import;
mod local;
mod logging;
mod logs;
mod mcp;
mod model;
mod notify;
mod one_shot;
mod outbox;
mod output;
mod pairing;
mod people;
mod plugins;
mod profile;
mod rationed;
mod restore;
mod runtime;
mod send;
mod service;
mod sessions;
mod setup;
mod skills;
mod slack;
mod status;
mod tools;
mod usage;
mod webhook;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

use crate::config::Home;
use failure::Failure;
pub(crate) use local::Local;

/// Keeps an AI agent online in your chats. Start with: petasos setup
#[derive(Parser)]
#[command(name = "petasos", version, disable_help_subcommand = true)]
struct Arguments {
    /// Use this profile's home
    #[arg(short, long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// Print the answer to one prompt; `-` reads stdin
    #[arg(short = 'z', long = "oneshot", value_name = "PROMPT", allow_hyphen_values = true)]
    prompt: Option<String>,
    #[command(flatten)]
    options: chat::Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Choose a model, connect a chat, and become its owner
    Setup(Box<setup::Command>),
    /// Run the agent in your chats
    #[command(subcommand)]
    Gateway(gateway::Command),
    /// Print the link that opens the dashboard
    Dashboard {
        /// Make a new link, and log every browser out
        #[arg(long)]
        reset: bool,
    },
    /// Chat here, and work on this folder; also just `petasos`
    Chat(Box<chat::Command>),
    /// Show what is wrong, and how the gateway and its platforms are doing
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Exit 0 only if this home's gateway runs and is not stuck
    Health,
    /// Show the gateway's log
    Logs(logs::Command),
    /// List, retry and drop messages that are not delivered
    #[command(subcommand)]
    Outbox(outbox::Command),
    /// List models, or choose the default
    Model(model::Command),
    /// Add, list and remove providers' keys
    #[command(subcommand)]
    Auth(auth::Command),
    /// Send a message to a chat, with no model call
    Send(send::Command),
    /// Run a file of prompts, and save the trajectories
    Batch(Box<batch::Command>),
    /// Let people in, or out
    #[command(subcommand)]
    Pairing(pairing::Command),
    /// Set roles, link accounts, and export or erase a person
    #[command(subcommand)]
    People(people::Command),
    /// List, export, rename and delete conversations
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Show tokens and cost
    #[command(alias = "insights")]
    Usage(usage::Command),
    /// Schedule tasks and reminders
    #[command(subcommand)]
    Cron(Box<cron::Command>),
    /// List tools, and turn toolsets on or off
    #[command(alias = "toolsets")]
    Tools(tools::Command),
    /// List, find, install, update and remove skills
    #[command(subcommand)]
    Skills(skills::Command),
    /// List, accept and test the programs that guard or watch the agent
    #[command(subcommand)]
    Hooks(hooks::Command),
    /// List, install, enable and remove plugins
    #[command(subcommand)]
    Plugins(plugins::Command),
    /// Add, list, test and remove webhook routes
    #[command(subcommand)]
    Webhook(webhook::Command),
    /// Add, list, test and remove MCP servers, or be one
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Work inside an editor, over the Agent Client Protocol on stdio
    Acp,
    /// Set up the Slack app
    #[command(subcommand)]
    Slack(slack::Command),
    /// Try the keys, the model and the machine, and say what to fix
    Doctor(doctor::Command),
    /// Show, change and check the settings
    #[command(subcommand)]
    Config(config::Command),
    /// Keep several separate agents
    #[command(subcommand)]
    Profile(profile::Command),
    /// Move in from Hermes Agent
    #[command(subcommand)]
    Import(import::Command),
    /// Save the home in one file, also while the gateway runs
    Backup(backup::Command),
    /// Put a backup in place
    Restore(restore::Command),
    /// Print a shell's completion script
    #[command(alias = "completion")]
    Completions { shell: clap_complete::Shell },
    /// Print the version
    Version,
}

/// The `petasos` binary.
pub fn main() -> ExitCode {
    if let Some(code) = crate::sandbox::run_if_keeper().or_else(crate::tools::run_if_converter) {
        return code;
    }
    let arguments = Arguments::from_arg_matches(&help::interface().get_matches());
    match run(arguments.unwrap_or_else(|error| error.exit())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(Arguments { profile, prompt, options, command }: Arguments) -> Result<(), Failure> {
    // For a command that needs root's rights for a part of its work.
    let home_as_caller = || Home::locate(profile.as_deref());
    let home = || home_as_caller().and_then(|home| home.become_its_user().map(|()| home));
    match (command, prompt) {
        (None, Some(prompt)) if !options.go_beyond_yolo() => one_shot::run(&home()?, prompt, options.yolo),
        (None, prompt) if prompt.is_some() || chat::is_at_terminal() => {
            chat::Command::bare(options, prompt).run(&home()?)
        }
        (_, None) if options.are_given() => {
            Err(Failure::Usage("these options are the chat's: put them after `petasos chat`".to_owned()))
        }
        (None, _) => output::line(help::interface().render_help()),
        (Some(_), Some(_)) => {
            Err(Failure::Usage("-z takes a prompt and no subcommand: put the prompt in quotes".to_owned()))
        }
        (Some(command), None) => match command {
            Command::Chat(command) => command.run(&home()?),
            Command::Model(command) => command.run(&home()?),
            Command::Auth(command) => command.run(&home()?),
            Command::Gateway(command) => command.run(&home_as_caller()?),
            Command::Send(command) => command.run(&home()?),
            Command::Batch(command) => command.run(&home()?),
            Command::Status { json } => status::run(&home()?, json),
            Command::Dashboard { reset } => dashboard::run(&home()?, reset),
            Command::Health => status::health(&home()?),
            Command::Logs(command) => command.run(&home()?),
            Command::Outbox(command) => command.run(&home()?),
            Command::Pairing(command) => command.run(&home()?),
            Command::People(command) => command.run(&home()?),
            Command::Sessions(command) => command.run(&home()?),
            Command::Usage(command) => command.run(&home()?),
            Command::Cron(command) => command.run(&home()?),
            Command::Tools(command) => command.run(&home()?),
            Command::Skills(command) => command.run(&home()?),
            Command::Hooks(command) => command.run(&home()?),
            Command::Plugins(command) => command.run(&home()?),
            Command::Webhook(command) => command.run(&home()?),
            Command::Mcp(command) => command.run(&home()?),
            Command::Acp => acp::run(&home()?),
            Command::Slack(command) => command.run(&home()?),
            Command::Config(command) => command.run(&home()?),
            Command::Setup(command) => command.run(&home()?),
            Command::Doctor(command) => command.run(&home_as_caller()?),
            Command::Profile(command) => command.run(profile.as_deref()),
            Command::Import(command) => command.run(profile.as_deref()),
            Command::Backup(command) => command.run(&home_as_caller()?),
            Command::Restore(command) => command.run(&home_as_caller()?),
            Command::Completions { shell } => completions::print(shell),
            Command::Version => output::line(concat!("petasos ", env!("CARGO_PKG_VERSION"))),
        },
    }
}
