//! How a command's text reaches a shell, and how its output comes back.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;

use super::hints::Confined;
use crate::domain::{ShellCommand, ToolError};
use crate::sandbox::{Ending, Launch, LaunchError, Running, Sandbox, Space, Streams};

/// Ctrl-D, which stands for closing a terminal's input.
pub(super) const END_OF_INPUT: &[u8] = b"\x04";
/// Only a process outside the tree can hold the output open once the tree is gone.
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

// The text travels in a variable. As an argument, other users would see it and `pkill -f` would match it.
const TAKE_TEXT: &str = "petasos_command=$PETASOS_COMMAND; unset PETASOS_COMMAND;";
const FOREGROUND: &str = r#"petasos_cwd=${1:-/dev/null}; set --;
    trap '{ command pwd -P >|"$petasos_cwd"; } 2>/dev/null || :' EXIT; eval "$petasos_command""#;
const BACKGROUND: &str = r#"eval "$petasos_command"; petasos_status=$?; wait; exit $petasos_status"#;

pub(super) struct Script {
    pub(super) command: ShellCommand,
    pub(super) pty: bool,
    pub(super) confined: Option<Confined>,
}

impl Script {
    pub(super) fn in_foreground(
        &self,
        sandbox: &Sandbox,
        space: &Space,
        last: Option<&LastFolder>,
    ) -> Launch {
        self.launch(sandbox, space, FOREGROUND).args(last.map(|last| last.0.path()))
    }

    /// Also waits for what the text starts with `&`.
    pub(super) fn in_background(&self, sandbox: &Sandbox, space: &Space) -> Launch {
        self.launch(sandbox, space, BACKGROUND)
    }

    fn launch(&self, sandbox: &Sandbox, space: &Space, frame: &str) -> Launch {
        let shells = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"];
        let shell = shells.into_iter().find(|shell| Path::new(shell).exists()).unwrap_or("/bin/sh");
        let launch = match self.confined {
            Some(_) => sandbox.launch(space, shell),
            None => sandbox.launch_unconfined(shell),
        };
        // On one line, so that the shell's line numbers are those of the text.
        let frame = format!("{TAKE_TEXT} {}", frame.replace('\n', " "));
        let has_locale = ["LANG", "LC_ALL"].iter().any(|name| std::env::var_os(name).is_some());
        launch
            .args(["-c", &frame, shell.rsplit('/').next().unwrap_or(shell)])
            .envs((!has_locale).then_some(("LANG", "C.UTF-8")))
            .envs([
                ("PETASOS_COMMAND", self.command.text.as_str()),
                ("TERM", if self.pty { "xterm" } else { "dumb" }),
                // Nobody is there to turn a page or type a password, and output is wanted as it comes.
                ("PAGER", "cat"),
                ("GIT_TERMINAL_PROMPT", if self.pty { "1" } else { "0" }),
                ("PYTHONUNBUFFERED", "1"),
            ])
            .folder(&self.command.folder)
            .streams(if self.pty { Streams::Terminal } else { Streams::Merged })
    }
}

/// A file to which the shell writes its working directory as it exits.
pub(super) struct LastFolder(NamedTempFile);

impl LastFolder {
    /// A full disk must not keep the command that cleans it from running.
    pub(super) fn new(tmp: &Path) -> Option<Self> {
        NamedTempFile::with_prefix_in(".cwd-", tmp).ok().map(Self)
    }

    /// Through our descriptor, since the command could have put anything at the path.
    pub(super) fn read(self) -> Option<PathBuf> {
        let mut bytes = Vec::new();
        self.0.as_file().take(4097).read_to_end(&mut bytes).ok()?;
        bytes.pop_if(|last| *last == b'\n')?;
        Some(PathBuf::from(OsString::from_vec(bytes))).filter(|folder| folder.is_absolute())
    }
}

pub(in crate::tools) async fn spawn(launch: Launch) -> Result<Running, ToolError> {
    launch.spawn().await.map_err(|error| match error {
        LaunchError::CannotConfine(_) => ToolError::Denied(error.to_string()),
        LaunchError::CannotStart { .. } => ToolError::Failed(error.to_string()),
    })
}

/// Hands all output to `sink`, until the program ends by itself or `stop` returns.
pub(super) async fn follow(
    mut running: Running,
    stop: impl Future<Output = ()>,
    mut sink: impl FnMut(&[u8]),
) -> Ending {
    let Some(mut output) = running.stdout.take() else { return running.stop().await };
    let mut reading = std::pin::pin!(async {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = output.read(&mut chunk).await {
            sink(&chunk[..length]);
        }
    });
    let mut ending = std::pin::pin!(async {
        tokio::select! {
            ending = running.wait() => ending,
            () = stop => running.stop().await,
        }
    });
    tokio::select! {
        () = &mut reading => ending.await,
        ending = &mut ending => {
            tokio::time::timeout(LONGEST_DRAIN, reading).await.ok();
            ending
        }
    }
}
