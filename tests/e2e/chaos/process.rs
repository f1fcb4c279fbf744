//! The gateway's process, with a disk that can be full for it alone.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::harness::Daemon;

pub struct Process {
    command: Command,
    child: Option<Child>,
    /// A pipe, since a file would be full too.
    log: PipeWriter,
    lines: Arc<Lines>,
}

#[derive(Default)]
struct Lines {
    failed_writes: AtomicUsize,
    panics: AtomicUsize,
}

pub fn log_path(seed: u64, kills: usize) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}-{kills}.log"))
}

impl Process {
    pub fn new(daemon: &Daemon, log_path: PathBuf) -> Self {
        // A full disk sends no signal, so the limit that stands in for it must not either.
        let (gateway, mut command) = (daemon.command(&[]), Command::new("sh"));
        command.args(["-c", "trap '' XFSZ; exec \"$0\" gateway run"]).arg(gateway.get_program());
        command.env_clear().envs(gateway.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(daemon.current_folder()).stdin(Stdio::null()).stdout(Stdio::null());

        let ((reader, log), lines) = (std::io::pipe().unwrap(), Arc::new(Lines::default()));
        fs::create_dir_all(log_path.parent().unwrap()).unwrap();
        let (mut file, counts) = (File::create(log_path).unwrap(), lines.clone());
        std::thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                counts.failed_writes.fetch_add(line.contains("petasos.db is full").into(), Relaxed);
                counts.panics.fetch_add(line.contains("panicked").into(), Relaxed);
                writeln!(file, "{line}").unwrap();
            }
        });
        Self { command, child: None, log, lines }
    }

    pub fn start(&mut self) {
        self.child = Some(self.command.stderr(self.log.try_clone().unwrap()).spawn().unwrap());
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.running().kill().unwrap();
        self.child.take().unwrap().wait().unwrap();
    }

    /// Each write past this many bytes of a file fails. `None` lifts the limit.
    pub fn limit_files(&mut self, bytes: Option<u64>) {
        let usual = getrlimit(Resource::Fsize);
        let limit = Rlimit { current: bytes.or(usual.current), ..usual };
        prlimit(Some(Pid::from_child(self.running())), Resource::Fsize, limit).unwrap();
    }

    pub fn running(&mut self) -> &mut Child {
        let child = self.child.as_mut().unwrap();
        assert_eq!(child.try_wait().unwrap(), None, "the gateway ended by itself");
        child
    }

    pub fn failed_writes(&self) -> usize {
        self.lines.failed_writes.load(Relaxed)
    }

    pub fn panics(&self) -> usize {
        self.lines.panics.load(Relaxed)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
