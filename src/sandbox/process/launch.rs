//! Our side of a keeper: what to start, and the handle on it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::termios::{Winsize, tcsetwinsize};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::wire::{self, Ending, KEEPER_ARGUMENT, LaunchError, Plan, Start};

const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ"];
const LONGEST_START: Duration = Duration::from_secs(60);
const LONGEST_STOP: Duration = Duration::from_secs(10);

pub(crate) struct Launch {
    pub(super) plan: Plan,
    streams: Streams,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Streams {
    /// Three pipes.
    Apart,
    /// Errors join the output, in the order written.
    Merged,
    /// Merged, through a pseudo-terminal. Reading it may end with an error instead of a zero.
    Terminal,
}

/// A running program. Dropping this ends its tree.
pub(crate) struct Running {
    pub(crate) stdin: Option<pipe::Sender>,
    pub(crate) stdout: Option<pipe::Receiver>,
    /// Only with [`Streams::Apart`]. Read it: a program blocks on a full pipe.
    pub(crate) stderr: Option<pipe::Receiver>,
    keeper: Child,
    reports: Lines<BufReader<UnixStream>>,
    ending: Option<Ending>,
}

/// Our ends of a program's streams.
type Ends = (pipe::Sender, pipe::Receiver, Option<pipe::Receiver>);

impl Launch {
    /// A bare name is looked up in the program's own `PATH`.
    pub(crate) fn new(program: impl Into<OsString>) -> Self {
        let plan = Plan { program: program.into(), ..Plan::default() };
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        Self { plan, streams: Streams::Apart }.envs(inherited)
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.plan.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub(crate) fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.plan.environment.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub(crate) fn folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.plan.folder = Some(folder.as_ref().into());
        self
    }

    pub(crate) fn streams(mut self, streams: Streams) -> Self {
        self.plan.terminal = streams == Streams::Terminal;
        Self { streams, ..self }
    }

    /// Returns once the program runs.
    pub(crate) async fn spawn(self) -> Result<Running, LaunchError> {
        match timeout(LONGEST_START, self.hand_over()).await {
            Ok(Ok((running, start))) => start.map(|()| running),
            Ok(Err(error)) => Err(self.plan.cannot_start(format_args!("its keeper failed: {error}"))),
            Err(_) => Err(self.plan.cannot_start("its keeper does not answer")),
        }
    }

    async fn hand_over(&self) -> io::Result<(Running, Start)> {
        let ((stdin, stdout, stderr), streams) = self.streams.open()?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        wire::send_descriptors(&ours, &streams.each_ref().map(AsFd::as_fd))?;
        let keeper = Command::new(super::own_program()?)
            .arg0("petasos")
            .arg(KEEPER_ARGUMENT)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        ours.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(ours)?;
        socket.write_all(&wire::line(&self.plan)?).await?;
        let reports = BufReader::new(socket).lines();
        let mut running =
            Running { stdin: Some(stdin), stdout: Some(stdout), stderr, keeper, reports, ending: None };
        let start = running.report().await?;
        Ok((running, start))
    }
}

impl Streams {
    /// Our ends, and the program's three.
    fn open(self) -> io::Result<(Ends, [OwnedFd; 3])> {
        if self == Self::Terminal {
            return open_terminal();
        }
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let (errors, their_errors) = match self {
            Self::Apart => io::pipe().map(|(ours, theirs)| (Some(ours), theirs))?,
            _ => (None, their_output.try_clone()?),
        };
        let ours = (
            pipe::Sender::from_owned_fd(input.into())?,
            pipe::Receiver::from_owned_fd(output.into())?,
            errors.map(|errors| pipe::Receiver::from_owned_fd(errors.into())).transpose()?,
        );
        Ok((ours, [their_input.into(), their_output.into(), their_errors.into()]))
    }
}

fn open_terminal() -> io::Result<(Ends, [OwnedFd; 3])> {
    let open = |path: &OsStr| {
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).map(OwnedFd::from)
    };
    let ours = open("/dev/ptmx".as_ref())?;
    rustix::pty::grantpt(&ours)?;
    rustix::pty::unlockpt(&ours)?;
    let theirs = open(OsStr::from_bytes(rustix::pty::ptsname(&ours, Vec::new())?.as_bytes()))?;
    tcsetwinsize(&theirs, Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 })?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    let input = pipe::Sender::from_owned_fd_unchecked(ours.try_clone()?)?;
    let output = pipe::Receiver::from_owned_fd_unchecked(ours)?;
    Ok(((input, output, None), [theirs.try_clone()?, theirs.try_clone()?, theirs]))
}

impl Running {
    /// Input, output and errors. Only with [`Streams::Apart`], and only once.
    pub(crate) fn take_pipes(&mut self) -> Result<(pipe::Sender, pipe::Receiver, pipe::Receiver), String> {
        match (self.stdin.take(), self.stdout.take(), self.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((stdin, stdout, stderr)),
            _ => Err("its pipes could not be opened".to_owned()),
        }
    }

    /// Returns when the program has ended and its tree is gone. May be cancelled, and called again.
    pub(crate) async fn wait(&mut self) -> Ending {
        let ending = match self.ending {
            Some(ending) => ending,
            None => self.report().await.unwrap_or(Ending::Lost),
        };
        self.ending = Some(ending);
        self.keeper.wait().await.ok();
        ending
    }

    /// Ends the tree: SIGTERM, and half a second later SIGKILL.
    pub(crate) async fn stop(&mut self) -> Ending {
        self.reports.get_mut().shutdown().await.ok();
        timeout(LONGEST_STOP, self.wait()).await.unwrap_or(Ending::Lost)
    }

    async fn report<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let line = self.reports.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(serde_json::from_str(&line)?)
    }
}
