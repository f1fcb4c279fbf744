//! Systems without a sandbox, such as macOS. The tree is the program's process group.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::wire::{Confinement, Ending};

pub(super) enum Watch {}

impl Watch {
    pub(super) fn excess(&mut self) -> Option<Ending> {
        match *self {}
    }
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub(super) fn has_strays(program: Pid) -> bool {
    test_kill_process_group(program).is_ok()
}

pub(super) fn signal_tree(program: Pid, signal: Signal) -> bool {
    kill_process_group(program, signal).is_ok()
}

pub(super) fn spawn_confined(
    _: Command,
    _: &Confinement,
    _: Option<OwnedFd>,
) -> Result<(io::Result<Child>, Watch), String> {
    Err("the sandbox needs Linux on x86-64 or arm64".to_owned())
}
