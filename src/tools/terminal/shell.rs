//! How a command's text reaches a shell, and how its output comes back.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::hints::Confined;
use crate::domain::{ShellCommand, ToolError};
use crate::sandbox::{Ending, Job, Launch, LaunchError, Order, Running, Sandbox, Streams};
use crate::tools::Place;

/// Ctrl-D, which stands for closing a terminal's input.
pub(super) const END_OF_INPUT: &[u8] = b"\x04";
/// Only a process outside the tree can hold the output open once the tree is gone.
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

// The text travels in a variable. As an argument, other users would see it and `pkill -f` would match it.
const TAKE_TEXT: &str = "petasos_command=$PETASOS_COMMAND; unset PETASOS_COMMAND;";
const FOREGROUND: &str = r#"petasos_cwd=${1:-/dev/null}; set --;
    trap '{ command pwd -P >|"$petasos_cwd"; } 2>/dev/null || :' EXIT; eval "$petasos_command""#;
const BACKGROUND: &str = r#"set --; eval "$petasos_command"; petasos_status=$?; wait; exit $petasos_status"#;

#[derive(Clone)]
pub(super) struct Script {
    /// As it is approved. On another machine, its folder begins with that machine's name.
    pub(super) command: ShellCommand,
    pub(super) folder: PathBuf,
    pub(super) pty: bool,
    pub(super) confined: Option<Confined>,
}

impl Script {
    /// Its last working directory is wanted if it `moves_session`.
    pub(super) async fn in_foreground(
        &self,
        sandbox: &Sandbox,
        place: &Place,
        moves_session: bool,
    ) -> Result<Started, ToolError> {
        let last = (moves_session && place.away.is_none()).then(|| LastFolder::new(place.space.tmp()));
        self.start(sandbox, place, FOREGROUND, last.flatten()).await
    }

    /// Also waits for what the text starts with `&`.
    pub(super) async fn in_background(&self, sandbox: &Sandbox, place: &Place) -> Result<Started, ToolError> {
        self.start(sandbox, place, BACKGROUND, None).await
    }

    async fn start(
        &self,
        sandbox: &Sandbox,
        place: &Place,
        frame: &str,
        last: Option<LastFolder>,
    ) -> Result<Started, ToolError> {
        // On one line, so that the shell's line numbers are those of the text.
        let frame = format!("{TAKE_TEXT} {}", frame.replace('\n', " "));
        let variables = [
            ("PETASOS_COMMAND", self.command.text.as_str()),
            ("TERM", if self.pty { "xterm" } else { "dumb" }),
            // Nobody is there to turn a page or type a password, and output is wanted as it comes.
            ("PAGER", "cat"),
            ("GIT_TERMINAL_PROMPT", if self.pty { "1" } else { "0" }),
            ("PYTHONUNBUFFERED", "1"),
        ];
        if let Some(away) = &place.away {
            let order = Order { frame: &frame, variables: &variables, folder: &self.folder, pty: self.pty };
            return Ok(Started::Away(Box::new(away.start(order).await?)));
        }
        let shells = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"];
        let shell = shells.into_iter().find(|shell| Path::new(shell).exists()).unwrap_or("/bin/sh");
        let launch = match self.confined {
            Some(_) => sandbox.launch(&place.space, shell),
            None => sandbox.launch_unconfined(shell),
        };
        let has_locale = ["LANG", "LC_ALL"].iter().any(|name| std::env::var_os(name).is_some());
        let launch = launch
            .args(["-c", &frame, shell.rsplit('/').next().unwrap_or(shell)])
            .args(last.as_ref().map(|last| last.0.path()))
            .envs((!has_locale).then_some(("LANG", "C.UTF-8")))
            .envs(variables)
            .folder(&self.folder)
            .streams(if self.pty { Streams::Terminal } else { Streams::Merged });
        Ok(Started::Here(Box::new(spawn(launch).await?), last))
    }
}

/// Dropping this ends the command's tree.
pub(super) enum Started {
    Here(Box<Running>, Option<LastFolder>),
    Away(Box<Job>),
}

impl Started {
    pub(super) fn take_input(&mut self) -> Option<pipe::Sender> {
        match self {
            Self::Here(running, _) => running.stdin.take(),
            Self::Away(job) => job.stdin.take(),
        }
    }

    /// As [`follow`]. Also returns the last working directory, if that is known.
    pub(super) async fn follow(
        self,
        stop: impl Future<Output = ()>,
        sink: impl FnMut(&[u8]),
    ) -> (Ending, Option<PathBuf>) {
        match self {
            Self::Here(running, last) => {
                (follow(*running, stop, sink).await, last.and_then(LastFolder::read))
            }
            Self::Away(job) => job.follow(stop, sink).await,
        }
    }
}

/// A file to which the shell writes its working directory as it exits.
pub(super) struct LastFolder(NamedTempFile);

impl LastFolder {
    /// A full disk must not keep the command that cleans it from running.
    fn new(tmp: &Path) -> Option<Self> {
        NamedTempFile::with_prefix_in(".cwd-", tmp).ok().map(Self)
    }

    /// Through our descriptor, since the command could have put anything at the path.
    fn read(self) -> Option<PathBuf> {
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
