//! A keeper's work on Linux: Landlock for files, seccomp for the rest, and `/proc` for the tree.

mod files;
mod filter;
mod limits;
mod questions;
mod tree;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets};

pub(super) use limits::Watch;
pub(super) use tree::signal_tree;

use super::raw::{self, linux as calls};
use super::wire::{self, Confinement, Rights};

/// Whatever loses its parent becomes our child, so that nothing leaves the tree.
pub(super) fn adopt_orphans() -> io::Result<()> {
    rustix::thread::set_name(c"petasos-keeper")?;
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Whether the tree can have processes although the keeper has no children.
pub(super) fn has_strays(_program: Pid) -> bool {
    false
}

/// The outer error says why confinement is impossible, and the inner one why the program did not start.
pub(super) fn spawn_confined(
    mut command: Command,
    confinement: &Confinement,
    terminal: Option<OwnedFd>,
) -> Result<(io::Result<Child>, Watch), String> {
    let abi = landlock_abi(confinement.newest_abi)?;
    drop_privileges().map_err(failed("dropping privileges"))?;
    let mut ruleset = Some(files::ruleset(abi, &confinement.rules, terminal).map_err(failed("Landlock"))?);
    let filter = filter::program(abi, confinement.network);
    // Keeps a signal from interrupting a call that we are carrying out. As old as ABI 2.
    let flags = if abi >= 2 { libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { 0 };
    let watch = Watch::new(confinement).map_err(failed("reading /proc"))?;
    let ceilings = watch.ceilings();

    // The child sends its listener, or no descriptor and then the reason.
    let (mut ours, mut theirs) = UnixStream::pair().map_err(failed("a socket pair"))?;
    let mut confine = move || -> Result<OwnedFd, String> {
        limits::impose(&ceilings).map_err(failed("setting limits"))?;
        calls::close_spare_descriptors_on_exec().map_err(failed("close_range"))?;
        ruleset.take().ok_or("confined twice")?.restrict_self().map_err(failed("Landlock"))?;
        calls::load_filter(&filter, flags).map_err(failed("a seccomp filter with a listener"))
    };
    raw::before_exec(&mut command, move || match confine() {
        Ok(listener) => wire::send_descriptors(&theirs, &[listener.as_fd()]),
        Err(reason) => theirs.write_all(format!("\0{reason}").as_bytes()).and(Err(io::Error::other(reason))),
    });
    let mut child = command.spawn();
    drop(command);

    let Ok([listener]) = wire::receive_descriptors(&ours) else {
        let mut reason = String::new();
        ours.read_to_string(&mut reason).ok();
        return match &mut child {
            Err(_) if reason.is_empty() => Ok((child, watch)),
            Err(_) => Err(reason),
            Ok(child) => {
                Err(child.kill().map_or_else(failed("stopping"), |()| "the listener was lost".into()))
            }
        };
    };
    let writable = confinement.rules.iter().filter(|(_, rights)| *rights == Rights::Write);
    let writable: Vec<PathBuf> = writable.map(|(path, _)| path.into()).collect();
    // Without this thread the listener closes, and each question fails with ENOSYS.
    std::thread::Builder::new().spawn(move || questions::serve(&listener, &writable)).ok();
    Ok((child, watch))
}

fn failed<E: std::fmt::Display>(step: &'static str) -> impl Fn(E) -> String {
    move |error| format!("{step} failed: {error}")
}

fn landlock_abi(newest: i32) -> Result<i32, String> {
    match calls::landlock_abi().map(|abi| abi.min(newest)) {
        Ok(0) => Err("Landlock is ruled out by `terminal.landlock_abi: 0`".to_owned()),
        Ok(abi) => Ok(abi),
        Err(error) => Err(match error.raw_os_error() {
            Some(libc::EOPNOTSUPP) => {
                "Landlock is switched off; add it to the kernel's `lsm=` list".to_owned()
            }
            _ => format!(
                "Landlock is not available ({error}); it needs Linux 5.13, and a container or service \
                 that allows its system calls"
            ),
        }),
    }
}

/// With capabilities, root could read the gateway's memory. `no_new_privs` keeps exec from restoring them.
fn drop_privileges() -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    rustix::thread::set_no_new_privs(true)?;
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}
