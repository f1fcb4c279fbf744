//! The real binary, as a gateway and as a command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{ClosedPort, Telegram, Terminal, Words, eventually, in_time};

pub struct Daemon {
    /// The whole environment of each later process.
    pub env: BTreeMap<&'static str, OsString>,
    child: Option<Child>,
    telegram: Telegram,
    /// Stands in for `$HOME` and the current folder, and holds the log.
    scratch: TempDir,
    /// The proxy for HTTPS, so that a setting that is ignored cannot lead to a real service.
    dead_end: ClosedPort,
}

impl Daemon {
    pub(super) fn new(home: PathBuf, telegram: Telegram) -> Self {
        let scratch = TempDir::new().unwrap();
        let env = BTreeMap::from([
            ("PETASOS_HOME", home.into()),
            ("HOME", scratch.path().into()),
            ("PATH", std::env::var_os("PATH").unwrap_or_default()),
        ]);
        Self { env, child: None, telegram, scratch, dead_end: ClosedPort::new() }
    }

    /// A handle for one more process on the same home.
    pub fn twin(&self) -> Self {
        Self::new(self.env["PETASOS_HOME"].clone().into(), self.telegram.clone())
    }

    pub fn current_folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Starts the gateway and waits until it polls.
    pub async fn start(&mut self) {
        let polls = self.telegram.calls("getUpdates").len();
        self.spawn(&["gateway", "run"]);
        eventually("the gateway's first poll", async || {
            assert_eq!(self.exit_status(), None, "the gateway ended instead of polling");
            (self.telegram.calls("getUpdates").len() > polls).then_some(())
        })
        .await;
        self.forget_peak_memory();
    }

    /// Starts the binary in the background and waits for nothing.
    pub fn spawn(&mut self, arguments: &[&str]) {
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        self.spawn_logging_to(arguments, log.into());
    }

    pub fn spawn_logging_to(&mut self, arguments: &[&str], stderr: Stdio) {
        assert!(self.child.is_none(), "the gateway is already running");
        self.child = Some(self.command(arguments).stdout(Stdio::null()).stderr(stderr).spawn().unwrap());
    }

    pub fn signal(&mut self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "the gateway had ended by itself");
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub async fn ended(&mut self) -> ExitStatus {
        let status = eventually("the gateway's exit", async || self.exit_status()).await;
        self.child = None;
        status
    }

    /// Asks the latest run's dashboard port, and returns the status code and the body.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let address = eventually("the dashboard's port", async || {
            let log = self.log();
            let latest = log.rsplit_once(" starts in ")?.1;
            Some(latest.rsplit_once("/metrics on ")?.1.split_once('\n')?.0.to_owned())
        });
        let mut stream = TcpStream::connect(address.await).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        in_time(path, stream.read_to_string(&mut answer)).await.unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn in_terminal(&self, arguments: &[&str]) -> Terminal {
        Terminal::run(self.command(arguments))
    }

    /// Sends SIGTERM and expects exit code 0.
    pub async fn stop(&mut self) {
        assert_eq!(self.end_by(Signal::TERM).await.code(), Some(0), "the exit code after SIGTERM");
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.end_by(Signal::KILL).await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.start().await;
    }

    /// The start's peak would hide what a test adds afterwards.
    pub fn forget_peak_memory(&self) {
        #[cfg(target_os = "linux")]
        fs::write(format!("/proc/{}/clear_refs", self.child.as_ref().unwrap().id()), "5").unwrap();
    }

    #[cfg(target_os = "linux")]
    pub fn peak_memory_kb(&self) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.as_ref().unwrap().id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// The stderr of every run so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub async fn logs(&self, words: &str) {
        eventually(&format!("{words:?} in the log"), async || self.log().mentions(words).then_some(())).await;
    }

    pub(super) async fn run(&self, arguments: &[&str]) -> Output {
        let mut command = tokio::process::Command::from(self.command(arguments));
        let what = format!("the end of `petasos {}`", arguments.join(" "));
        let output = in_time(&what, command.kill_on_drop(true).output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    async fn end_by(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.ended().await
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut().expect("the gateway is not started").try_wait().unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        // `tests/interop/installed` names another binary.
        let binary = std::env::var_os("E2E_BINARY").unwrap_or(env!("CARGO_BIN_EXE_petasos").into());
        let mut command = Command::new(binary);
        command.args(arguments).current_dir(self.scratch.path()).stdin(Stdio::null());
        command.env_clear().env("HTTPS_PROXY", self.dead_end.origin()).envs(&self.env);
        command
    }

    fn log_path(&self) -> PathBuf {
        self.scratch.path().join("gateway.log")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Expects exit code 0, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Expects this exit code, and returns stderr.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr
    }

    /// Expects a JSON array.
    #[track_caller]
    pub fn list(self) -> Vec<Value> {
        serde_json::from_str(&self.success()).unwrap()
    }
}
