//! `execute_code`: a Python script that calls the turn's tools.
//!
//! The script runs as a command does. Its calls travel over two pipes that it inherits, so they need
//! no socket and have no name that another process could open.

mod channel;

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::{Bench, Place, terminal};
use crate::config::Config;
use crate::domain::{Caller, Need, Role, ShellCommand, Tool, ToolContext, ToolError, ToolSpec};
use crate::sandbox::{Ending, Launch};
use channel::Channel;

pub(super) const TOOLSET: &str = "code_execution";
const NAME: &str = "execute_code";
const LONGEST_CODE: usize = 200_000;
const REMOTE_NOTE: &str = " Where the tools work on another machine, the script does not: reach files and the network only through them.";
const LIBRARY: &str = include_str!("hermes_tools.py");

/// Moves the pipes out of the way before Python or a wrapper of it can print.
const FRAME: &str = r#"command -v "$1" >/dev/null || exit 127; PYTHONSAFEPATH=1 exec "$1" -u -c "$2" 3<&0 4>&1 </dev/null >&2"#;
/// The working directory is kept off the import path: in a group, a member could put a `json.py` there.
const LOADER: &str = "import sys; sys.path[:] = filter(None, sys.path); import json, types; \
    library, code = json.loads(open(3, 'rb', closefd=False).readline()); \
    tools = sys.modules['hermes_tools'] = types.ModuleType('hermes_tools'); \
    exec(compile(library, '<hermes_tools>', 'exec'), vars(tools)); tools._run(code)";

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Mode {
    /// In the session's working directory.
    Project,
    /// In the scope's folder for temporary files.
    Strict,
}

pub(super) struct ExecuteCode {
    bench: Bench,
    python: String,
    mode: Mode,
    patience: Duration,
    most_calls: u64,
}

#[derive(Deserialize)]
struct Arguments {
    code: String,
}

impl ExecuteCode {
    pub(super) fn new(config: &Config, bench: &Bench) -> Self {
        Self {
            bench: bench.clone(),
            python: config.get("code_execution.python").unwrap_or_else(|| "python3".to_owned()),
            mode: config.choice("code_execution.mode").unwrap_or(Mode::Project),
            patience: Duration::from_secs(
                config.bounded("code_execution.timeout", 1..=86_400).unwrap_or(300),
            ),
            most_calls: config.bounded("code_execution.max_tool_calls", 0..=100_000).unwrap_or(50),
        }
    }

    /// An owner who sends commands to another machine wants none to run freely on this one. There the
    /// script only steers tools: it gets a folder for temporary files, and no network.
    fn place(&self, context: &ToolContext) -> Result<Place, ToolError> {
        let place = self.bench.place(context)?;
        if self.bench.sandbox.remote(context.envelope.speaker.role).is_none() {
            return Ok(place);
        }
        Ok(Place { space: place.space.scratch(), cwd: place.space.tmp().to_owned(), away: None })
    }

    fn has_remote(&self) -> bool {
        self.bench.sandbox.remote(Role::Owner).is_some()
    }

    fn folder(&self, place: &Place) -> PathBuf {
        let folder = if self.mode == Mode::Strict { place.space.tmp() } else { &place.cwd };
        folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
    }

    fn launch(&self, place: &Place) -> Launch {
        (self.bench.sandbox.launch(&place.space, "/bin/sh"))
            .args(["-c", FRAME, "sh", &self.python, LOADER])
            .envs([("PYTHONUTF8", "1"), ("PYTHONDONTWRITEBYTECODE", "1")])
            .folder(self.folder(place))
    }

    fn no_python(&self) -> ToolError {
        ToolError::Failed(format!(
            "the script was not run: there is no {} on the gateway's machine. The owner can install Python 3.8 or \
             later, or name one that commands may read in code_execution.python",
            self.python
        ))
    }
}

impl Tool for ExecuteCode {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: NAME.to_owned(),
            description: format!(
                "Run a Python script that calls your tools, to do many mechanical steps (loop, filter, retry) in one. \
                 Only what it prints comes back.\n\
                 `from hermes_tools import ...` any tool that you have. Each returns a dict, with \"error\" set if it failed:\n\
                 terminal(command, timeout, workdir) -> output, exit_code\n\
                 read_file(path, offset, limit) -> content (lines as NUMBER|text), total_lines, truncated\n\
                 write_file(path, content), patch(path, old_string, new_string) -> success\n\
                 search_files(pattern, target, path, file_glob, limit) -> matches [{{path, line, content}}], files, truncated\n\
                 web_search(query, limit) -> data.web [{{url, title, description}}]\n\
                 web_extract(urls) -> results [{{url, title, content, error}}]\n\
                 any other, by keyword arguments -> output (its text)\n\
                 Helpers: json_parse, shell_quote, retry(fn). Limits: {} s, {} calls, 50 KB printed. \
                 What needs approval is denied here: call it directly.{}",
                self.patience.as_secs(),
                self.most_calls,
                if self.has_remote() { REMOTE_NOTE } else { "" }
            ),
            parameters: json!({"type": "object", "required": ["code"], "properties": {"code": {"type": "string"}}}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn least_role(&self) -> Role {
        if self.bench.sandbox.is_on() { Role::Member } else { Role::Owner }
    }

    fn missing(&self) -> Option<String> {
        (self.has_remote() && !self.bench.sandbox.is_on()).then(|| {
            "scripts run on this machine, so with a remote terminal.backend they need terminal.sandbox: on".to_owned()
        })
    }

    /// The command that would do the same, so that it is judged, shown and remembered like one.
    fn need(&self, arguments: &Value, context: &ToolContext) -> Result<Need, ToolError> {
        let Arguments { code } = Arguments::deserialize(arguments)?;
        if code.trim().is_empty() {
            return Err(ToolError::Failed("`code` is empty".to_owned()));
        }
        if code.len() > LONGEST_CODE {
            return Err(ToolError::Failed(format!(
                "the script is longer than {LONGEST_CODE} bytes: keep its data in files"
            )));
        }
        let is_taken = code.lines().any(|line| line == "PY");
        let end = if is_taken { hex::encode(Sha256::digest(&code)) } else { "PY".to_owned() };
        let text = format!("python3 <<'{end}'\n{}\n{end}", code.trim_end_matches('\n'));
        let folder = self.folder(&self.place(context)?);
        Ok(Need::Command(ShellCommand { text, folder, unconfined: false, reader: None }))
    }

    fn caution(&self) -> Option<&str> {
        (!self.bench.sandbox.is_on()).then_some("is a script that no sandbox confines")
    }

    fn run(&self, _: Value, _: &ToolContext) -> Result<String, ToolError> {
        Err(ToolError::Failed("a script can run only within a turn".to_owned()))
    }

    fn run_for(
        &self,
        arguments: Value,
        context: &ToolContext,
        caller: &dyn Caller,
    ) -> Result<String, ToolError> {
        let Arguments { code } = serde_json::from_value(arguments)?;
        let (runtime, launch) = (Handle::current(), self.launch(&self.place(context)?));
        let mut running = runtime.block_on(terminal::spawn(launch))?;
        let mut channel = Channel::take_from(&mut running, caller, context, self.most_calls)?;
        // On a task of its own, since this thread is busy while a call runs.
        let watching = runtime.spawn({
            let (context, secrets, patience) = (context.clone(), self.bench.secrets.clone(), self.patience);
            let over = channel.over.clone();
            async move {
                let _ends_calls = over.drop_guard();
                terminal::watch(running, patience, &context, &secrets).await
            }
        });
        channel.serve(&json!([LIBRARY, code.trim_start_matches('\u{feff}')]));
        let watched = runtime.block_on(watching).map_err(|_| ToolError::Interrupted)??;

        let calls = channel.calls;
        let ending = match watched.ending {
            Ending::Exited { code: 127, .. } if watched.output.is_empty() && calls == 0 => {
                return Err(self.no_python());
            }
            Ending::Stopped => format!("stopped at its time limit of {} s", self.patience.as_secs()),
            ending => ending.to_string(),
        };
        let mut lines = vec![watched.output, format!("[{ending}; tool calls: {calls}]")];
        // A script may pass over an error, and the model would take the step for done.
        lines.extend(
            channel
                .first_failure
                .map(|first| format!("[Failed calls: {}. The first: {first}]", channel.failures)),
        );
        Ok(lines.join("\n").trim_start_matches('\n').to_owned())
    }
}
