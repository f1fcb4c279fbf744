//! What a launcher and its keeper tell each other: three descriptors, then lines of JSON.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

/// The binary's first argument when it is to be a keeper.
pub(super) const KEEPER_ARGUMENT: &str = "--keeper";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) program: OsString,
    pub(super) arguments: Vec<OsString>,
    /// A later entry overrides an earlier one.
    pub(super) environment: Vec<(OsString, OsString)>,
    pub(super) folder: Option<OsString>,
    /// The streams are a terminal, which becomes the program's own.
    pub(super) terminal: bool,
    pub(super) confinement: Option<Confinement>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Confinement {
    /// Paths without symbolic links. One that is missing, or has become a link, grants nothing.
    pub(super) rules: Vec<(OsString, Rights)>,
    pub(super) network: bool,
    /// A folder on the disk whose free space is watched.
    pub(super) disk: OsString,
    pub(super) limits: Limits,
    /// Use nothing of a later Landlock ABI.
    pub(super) newest_abi: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Rights {
    List,
    Read,
    Write,
    Device,
    /// Files can be made and opened by name, but not listed.
    SharedMemory,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Limits {
    /// `None` is half of the machine's.
    pub(super) memory_bytes: Option<u64>,
    /// Processes and threads.
    pub(super) tasks: u64,
    pub(super) file_bytes: u64,
    pub(super) free_disk_bytes: u64,
}

/// The keeper's first line. If it is `Ok`, an [`Ending`] follows once the tree is gone.
pub(super) type Start = Result<(), LaunchError>;

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub(crate) enum LaunchError {
    #[error(
        "commands are refused, because they cannot be confined here: {0}. To run the owner's commands \
         without a sandbox, set `terminal.sandbox: off` in config.yaml"
    )]
    CannotConfine(String),
    #[error("cannot start {program}: {reason}")]
    CannotStart { program: String, reason: String },
}

impl Plan {
    pub(super) fn cannot_start(&self, reason: impl fmt::Display) -> LaunchError {
        LaunchError::CannotStart { program: self.program.display().to_string(), reason: reason.to_string() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    /// With `left_others`, processes outlived the program, and were ended.
    Exited {
        code: i32,
        left_others: bool,
    },
    Signalled(i32),
    Stopped,
    OutOfMemory,
    TooManyProcesses,
    DiskNearlyFull,
    /// The keeper was killed or does not answer, so the tree may live on.
    Lost,
    /// It ran on another machine, whose client ended first.
    Disconnected,
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited { code, .. } => write!(out, "exit code {code}"),
            Self::Signalled(signal) => write!(out, "killed by signal {signal}"),
            Self::Stopped => out.write_str("stopped"),
            Self::OutOfMemory => out.write_str("killed for using more memory than terminal.max_memory_mb"),
            Self::TooManyProcesses => {
                out.write_str("killed for having more processes and threads than terminal.max_processes")
            }
            Self::DiskNearlyFull => {
                out.write_str("killed because free disk space fell below terminal.min_free_disk_mb")
            }
            Self::Disconnected => out.write_str(
                "the connection was lost, so its outcome is unknown; the other machine ends it within 90 s",
            ),
            Self::Lost => out.write_str("its keeper process was lost, so it may still be running"),
        }
    }
}

pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Sends at most three.
pub(super) fn send_descriptors(socket: impl AsFd, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// For a process with one thread, since the descriptors are inheritable for a moment.
pub(super) fn receive_descriptors<const N: usize>(socket: impl AsFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let descriptors: Vec<OwnedFd> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
    descriptors.try_into().map_err(|_| io::Error::other("the descriptors did not arrive"))
}
