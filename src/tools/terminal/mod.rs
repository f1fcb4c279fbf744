//! `terminal` runs a shell command, and `process` manages those that run in the background.

mod background;
mod hints;
mod notices;
mod output;
mod process;
mod shell;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;

use super::{Bench, Place};
use crate::config::Config;
use crate::domain::{Need, Role, ShellCommand, Tool, ToolContext, ToolError, ToolSpec};
use crate::sandbox::Ending;
pub(crate) use background::Runs;
use hints::Confined;
use notices::Notices;
use output::Output;
use shell::{END_OF_INPUT, Script, Started};
pub(super) use {shell::spawn, watch::watch};

/// The kernel takes 128 KiB in one variable.
const LONGEST_COMMAND: usize = 120_000;
/// What a call may ask for, unless `terminal.timeout` is longer.
const LONGEST_WAIT: u64 = 3600;
const PULSE: Duration = Duration::from_millis(250);

pub(super) fn tools(config: &Config, bench: &Bench, runs: &Arc<Runs>) -> [Arc<dyn Tool>; 2] {
    let timeout = config.bounded("terminal.timeout", 1..=86_400).unwrap_or(180);
    let desk = Desk { bench: bench.clone(), runs: runs.clone(), timeout };
    [Arc::new(Terminal(desk.clone())), Arc::new(process::Process(desk))]
}

/// What the two tools share.
#[derive(Clone)]
struct Desk {
    bench: Bench,
    runs: Arc<Runs>,
    timeout: u64,
}

impl Desk {
    fn least_role(&self) -> Role {
        if self.bench.sandbox.is_on() { Role::Member } else { Role::Owner }
    }

    fn patience(&self, seconds: Option<u64>) -> Duration {
        patience(seconds, self.timeout)
    }
}

/// In seconds, what a call has `asked` for and what `terminal.timeout` gives.
fn patience(asked: Option<u64>, usual: u64) -> Duration {
    let asked = asked.filter(|seconds| *seconds > 0).unwrap_or(usual);
    Duration::from_secs(asked.min(usual.max(LONGEST_WAIT)))
}

fn out_of_time(patience: Duration, usual: u64) -> String {
    let advice = match patience.as_secs() < usual.max(LONGEST_WAIT) {
        true => "Raise `timeout`, or set `background`",
        false => "No `timeout` gives more: set `background`",
    };
    format!("[stopped at its time limit of {} s. {advice}]", patience.as_secs())
}

/// Returns when the time is up or the turn is stopped. Shows meanwhile that the call is alive.
async fn out_of_patience(patience: Duration, context: &ToolContext) {
    let pulsing = async {
        while tokio::time::timeout(PULSE, context.cancel.cancelled()).await.is_err() {
            (context.pulse)();
        }
    };
    tokio::time::timeout(patience, pulsing).await.ok();
}

/// Another machine can take minutes to come up.
async fn unless_stopped(
    starting: impl Future<Output = Result<Started, ToolError>>,
    context: &ToolContext,
) -> Result<Started, ToolError> {
    tokio::select! {
        started = starting => started,
        () = out_of_patience(Duration::from_secs(LONGEST_WAIT), context) => Err(ToolError::Interrupted),
    }
}

struct Terminal(Desk);

#[derive(Deserialize)]
struct Arguments {
    command: String,
    background: Option<bool>,
    timeout: Option<u64>,
    workdir: Option<String>,
    pty: Option<bool>,
    notify_on_complete: Option<bool>,
    watch_patterns: Option<Vec<String>>,
    unconfined: Option<bool>,
}

impl Arguments {
    fn workdir(&self) -> Option<&str> {
        self.workdir.as_deref().map(str::trim).filter(|folder| !folder.is_empty())
    }

    fn script(&self, place: &Place) -> Result<Script, ToolError> {
        // Another machine has no sandbox to leave, and the flag must not lead back to this one.
        let unconfined = self.unconfined == Some(true) && place.away.is_none();
        if unconfined && !place.space.is_owner() {
            return Err(ToolError::Denied("only owners may run a command unconfined".to_owned()));
        }
        if self.command.trim().is_empty() {
            return Err(ToolError::Failed("`command` is empty".to_owned()));
        }
        if self.command.len() > LONGEST_COMMAND {
            return Err(ToolError::Failed(format!(
                "the command is longer than {LONGEST_COMMAND} bytes: save it as a file, and run that"
            )));
        }
        let folder = self.workdir().map_or_else(|| place.cwd.clone(), |written| place.resolve(written));
        let (approved, folder, confined) = match &place.away {
            Some(away) => (format!("{}:{}", away.name(), folder.display()).into(), folder, None),
            None => {
                // An approval is for the real folder, not for a link that can be pointed elsewhere.
                let real = folder.canonicalize().unwrap_or(folder);
                (real.clone(), real, Confined::of(&place.space, unconfined))
            }
        };
        let command = ShellCommand { text: self.command.clone(), folder: approved, unconfined, reader: None };
        Ok(Script { command, folder, pty: self.pty == Some(true), confined })
    }
}

impl Tool for Terminal {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "terminal".to_owned(),
            description: "Run a bash command; returns its output and exit code. `cd` persists between calls, \
                variables do not. A sandbox lets it write only in the workspace, $HOME and $TMPDIR (not /tmp). \
                All it starts ends with it, so for servers and long jobs set background, not `&`."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["command"], "properties": {
                "command": {"type": "string"},
                "timeout": {"type": "integer", "description": format!("Seconds, default {}", self.0.timeout)},
                "workdir": {"type": "string", "description": "Folder for this call only"},
                "background": {"type": "boolean", "description": "Return at once, with a session_id for `process`"},
                "notify_on_complete": {"type": "boolean", "description": "Tell the chat when a background run ends (default true)"},
                "watch_patterns": {"type": "array", "items": {"type": "string"}, "description": "Tell the chat when a background run prints one"},
                "pty": {"type": "boolean", "description": "For interactive programs"},
                "unconfined": {"type": "boolean", "description": "Ask the owner to run it outside the sandbox; only if the sandbox is in the way"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "terminal"
    }

    fn least_role(&self) -> Role {
        self.0.least_role()
    }

    fn need(&self, arguments: &Value, context: &ToolContext) -> Result<Need, ToolError> {
        let script = Arguments::deserialize(arguments)?.script(&self.0.bench.workplace(context)?)?;
        Ok(Need::Command(script.command))
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let arguments: Arguments = serde_json::from_value(arguments)?;
        let (bench, place) = (&self.0.bench, self.0.bench.workplace(context)?);
        let script = arguments.script(&place)?;
        if arguments.background != Some(true) {
            return self.run_to_end(&script, &arguments, &place, context);
        }
        // A sub-agent's commands end with it, and tell the chat nothing.
        let is_own = bench.store.conversation_of(&context.session)? == context.session;
        let at_end = is_own && arguments.notify_on_complete != Some(false);
        let notices =
            Notices::new(bench, at_end, arguments.watch_patterns.filter(|_| is_own).unwrap_or_default())?;
        let kill = if is_own { Default::default() } else { context.cancel.child_token() };
        let starting = unless_stopped(script.in_background(&bench.sandbox, &place), context);
        let id = Handle::current().block_on(self.0.runs.start(
            script.clone(),
            starting,
            notices,
            &context.envelope,
            kill,
        ))?;
        let notice =
            if at_end && context.envelope.origin.is_some() { " The chat is told when it ends." } else { "" };
        Ok(format!(
            "Started in the background. session_id: {id}\nUse `process` to read its output or end it.{notice}"
        ))
    }
}

impl Terminal {
    fn run_to_end(
        &self,
        script: &Script,
        arguments: &Arguments,
        place: &Place,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let (bench, patience) = (&self.0.bench, self.0.patience(arguments.timeout));
        // An unconfined shell must not write to a path that a confined one can swap.
        let moves_session = arguments.workdir().is_none() && !script.command.unconfined;
        let starting = script.in_foreground(&bench.sandbox, place, moves_session);
        let (mut output, began) = (Output::default(), Instant::now());
        let (ending, last_folder) = Handle::current().block_on(async {
            let mut running = unless_stopped(starting, context).await?;
            if let Some(mut input) = running.take_input().filter(|_| script.pty) {
                input.write_all(END_OF_INPUT).await.ok();
            }
            let stop = out_of_patience(patience, context);
            Ok::<_, ToolError>(running.follow(stop, |bytes| output.push(bytes)).await)
        })?;
        // A service manager that stops us signals the keeper too.
        if ending == Ending::Stopped && (context.cancel.is_cancelled() || began.elapsed() < patience) {
            return Err(ToolError::Interrupted);
        }

        let text = output.cut(&output.text(&bench.secrets, Some(ending)));
        let mut lines = vec![text.trim_end().to_owned()];
        lines.push(match ending {
            Ending::Stopped => out_of_time(patience, self.0.timeout),
            ending => format!("[{ending}]"),
        });
        lines.extend(hints::about(&text, Some(ending), script.confined.as_ref()));
        if let Some(folder) = last_folder.filter(|folder| moves_session && *folder != place.cwd) {
            bench.set_cwd(context, place, &folder)?;
            lines.push(format!("[the working directory is now {}]", folder.display()));
        }
        Ok(lines.join("\n").trim_start_matches('\n').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_gets_at_most_an_hour_unless_the_setting_is_longer() {
        for (asked, usual, told) in [
            (3599, 180, "3599 s. Raise"),
            (3600, 180, "3600 s. No `timeout`"),
            (3601, 180, "3600 s. No `timeout`"),
            (3601, 7200, "3601 s. Raise"),
            (7201, 7200, "7200 s. No `timeout`"),
        ] {
            let text = out_of_time(patience(Some(asked), usual), usual);
            assert!(text.contains(told), "{text}");
        }
    }
}
