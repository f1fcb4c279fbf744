//! Keeps glibc's allocator from holding on to memory that many threads have freed.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
mod glibc {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::CommandExt;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    const TUNABLES: &str = "GLIBC_TUNABLES";

    /// Each thread would keep up to 240 KB of freed blocks, and under steady load the pool's threads never end.
    ///
    /// glibc reads this setting only as a program starts, so the program starts again, under the same process id.
    /// Returns if there is no need, or no way.
    pub(in crate::cli) fn restart_with_small_caches() {
        // SAFETY: it only reads what the kernel handed over at the start.
        let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        // glibc hides the variable from a program with file capabilities, which would start again for ever.
        if std::env::var_os(TUNABLES).is_some() || is_privileged {
            return;
        }
        let mut arguments = std::env::args_os();
        let (Some(program), Some(name)) = (path_as_started(), arguments.next()) else { return };
        let _goes_on_as_it_is = Command::new(program)
            .arg0(name)
            .args(arguments)
            .env(TUNABLES, "glibc.malloc.tcache_max=128")
            .exec();
        // SAFETY: it installs no handler. The attempt has made a write to a closed pipe fatal.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    }

    /// With links unresolved, since the process takes its name from it.
    fn path_as_started() -> Option<PathBuf> {
        // SAFETY: if the kernel gives this entry, it points to a string that lasts as long as the process.
        let path = unsafe {
            let start = libc::getauxval(libc::AT_EXECFN) as *const libc::c_char;
            (!start.is_null()).then(|| CStr::from_ptr(start))?
        };
        // A bare name would be looked up on `PATH`.
        Some(Path::new(".").join(OsStr::from_bytes(path.to_bytes())))
    }

    /// The threads would get eight heaps for each core, and under steady load each keeps its own gaps.
    pub(in crate::cli) fn share_among_threads() {
        // SAFETY: it only sets a limit, under the allocator's own lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }

    /// For the end of a busy time.
    pub(in crate::cli) fn give_back() {
        // SAFETY: it takes the allocator's own locks, and touches only free memory.
        unsafe { libc::malloc_trim(0) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod glibc {
    pub(in crate::cli) fn restart_with_small_caches() {}
    pub(in crate::cli) fn share_among_threads() {}
    pub(in crate::cli) fn give_back() {}
}

pub(super) use glibc::{give_back, restart_with_small_caches, share_among_threads};
