//! `petasos hooks`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::{Value, json};

use super::assembly::Assembly;
use super::output::harmless;
use super::{Failure, output, runtime};
use crate::config::{Home, Secrets, read_text};
use crate::tools::hooks::{Answer, Consent, Hook, Hooks, State, known_event};

const RELOAD: &str = "A running gateway picks this up at /reload.";

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the hooks, and whether each can run
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let hooks of config.yaml run: those with this command, or all that wait
    Accept { command: Option<String> },
    /// Take that back
    #[command(aliases = ["remove", "rm"])]
    Revoke { command: String },
    /// Run an event's hooks, accepted or not, on a made-up event
    Test {
        #[arg(value_parser = known_event)]
        event: String,
        /// The tool that is called
        #[arg(long, value_name = "NAME", default_value = "terminal")]
        for_tool: String,
        /// A JSON object with details, such as {"tool_input": {"command": "ls"}}
        #[arg(long, value_name = "FILE")]
        payload_file: Option<PathBuf>,
    },
    /// Exit 0 only if every hook is accepted and in a safe place
    Doctor,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let assembly = Assembly::load(home)?;
        let workshop = &assembly.conversations.workshop;
        let (hooks, secrets) = (&workshop.tools.hooks, &workshop.secrets);
        match self {
            Self::List { json } => list(hooks, secrets, json),
            Self::Accept { command } => accept(home, hooks, secrets, command.as_deref()),
            Self::Revoke { command } => match Consent::revoke(home, &command).map_err(Failure::Other)? {
                true => output::line(format_args!(
                    "Revoked. A guard blocks its calls until it is accepted or deleted from config.yaml. {RELOAD}"
                )),
                false => {
                    Err(Failure::Other("no such command was accepted; see `petasos hooks list`".to_owned()))
                }
            },
            Self::Test { event, for_tool, payload_file } => {
                test(hooks, &event, &for_tool, payload_file.as_deref())
            }
            Self::Doctor => match hooks.faults().as_slice() {
                [] => output::line(format_args!("Hooks that are ready: {}.", hooks.all.len())),
                faults => Err(Failure::Other(faults.join("\n"))),
            },
        }
    }
}

fn state(hook: &Hook) -> &'static str {
    match hook.state {
        State::Ready => "ready",
        State::NotAccepted => "not accepted",
        State::Unusable(_) => "unusable",
    }
}

fn list(hooks: &Hooks, secrets: &Secrets, as_json: bool) -> Result<(), Failure> {
    let mask = |text: &str| secrets.mask(text).into_owned();
    if as_json {
        let rows = hooks.all.iter().map(|hook| {
            json!({
                "event": hook.event,
                "command": mask(&hook.command),
                "matcher": hook.matcher,
                "timeout": hook.timeout.as_secs_f64(),
                "source": hook.source,
                "state": state(hook),
                "problem": hook.fault().as_deref().map(mask),
            })
        });
        return output::json(&rows.collect::<Vec<_>>());
    }
    let rows = hooks.all.iter().map(|hook| {
        let matcher = hook.matcher.clone().unwrap_or_default();
        [hook.event.clone(), matcher, state(hook).to_owned(), hook.source.clone(), mask(&hook.command)]
    });
    output::table(["EVENT", "MATCHER", "STATE", "SOURCE", "COMMAND"], rows, "There are no hooks.")?;
    hooks.faults().iter().for_each(output::note);
    Ok(())
}

fn accept(home: &Home, hooks: &Hooks, secrets: &Secrets, command: Option<&str>) -> Result<(), Failure> {
    let mut named =
        hooks.all.iter().filter(|hook| command.is_none_or(|it| it.trim() == hook.command)).peekable();
    if command.is_some() && named.peek().is_none() {
        return Err(Failure::Other("no hook has that command; see `petasos hooks list`".to_owned()));
    }
    let waiting: Vec<_> = named.filter(|hook| hook.state == State::NotAccepted).collect();
    for hook in &waiting {
        Consent::accept(home, hook).map_err(Failure::Other)?;
        output::line(harmless(&format!("Accepted for {}: {}", hook.event, secrets.mask(&hook.command))))?;
    }
    output::note(if waiting.is_empty() { "No hook waits to be accepted." } else { RELOAD });
    Ok(())
}

fn test(hooks: &Hooks, event: &str, tool: &str, payload: Option<&Path>) -> Result<(), Failure> {
    let event = event.replace('*', "test");
    let mut details = match event.ends_with("_tool_call") {
        true => json!({"tool_name": tool, "tool_input": {"command": "echo hello"}}),
        false => match event.strip_prefix("command:") {
            Some(name) => json!({"command": name, "raw_command": name, "args": "", "raw_args": ""}),
            None => json!({"message": "Hello", "user_message": "Hello"}),
        },
    };
    if let Some(file) = payload {
        let Ok(Value::Object(given)) = serde_json::from_str(&read_text(file)?) else {
            return Err(Failure::Usage(format!("{} must be a file with one JSON object", file.display())));
        };
        // `args` is Hermes's name for it here.
        given.into_iter().for_each(|(key, value)| {
            details
                [if key == "args" && event.ends_with("_tool_call") { "tool_input" } else { key.as_str() }] =
                value
        });
    }
    let chosen: Vec<_> = hooks.on(&event, details["tool_name"].as_str()).collect();
    if chosen.is_empty() {
        return Err(Failure::Other("no hook would run; see `petasos hooks list`".to_owned()));
    }
    runtime::until_interrupted(async {
        let mut failures = Vec::new();
        for hook in chosen {
            let outcome = match hook.state {
                State::Unusable(_) => Err(hook.fault().unwrap_or_default()),
                State::Ready | State::NotAccepted => hooks.try_out(hook, &event, details.clone()).await,
            };
            let verdict = match outcome {
                Ok(Answer::Block(reason)) => format!("blocks the call: {reason}"),
                Ok(_) if hook.is_guard => "lets the call pass".to_owned(),
                Ok(Answer::Context(context)) => format!("adds: {context}"),
                Ok(Answer::Nothing) => "ran".to_owned(),
                Err(problem) => {
                    failures.push(problem);
                    continue;
                }
            };
            output::line(harmless(&format!("The hook of {} ({}) {verdict}", hook.source, state(hook))))?;
        }
        if failures.is_empty() { Ok(()) } else { Err(Failure::Other(harmless(&failures.join("\n")))) }
    })
}
