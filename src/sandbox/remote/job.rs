//! A command on the other machine. `job.sh` is its keeper there, and the client's input is the lifeline.

use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::Away;
use super::link::{IN_USE, Link, Remarks, escape, quote};
use crate::sandbox::{Ending, SandboxError};

/// `job.sh` ends the command after 45 s without one.
const HEARTBEAT: Duration = Duration::from_secs(10);
const LONGEST_STOP: Duration = Duration::from_secs(8);
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

pub(crate) struct Order<'a> {
    /// Text for bash, or else sh. It may write its last working directory to the file `$1`.
    pub(crate) frame: &'a str,
    pub(crate) variables: &'a [(&'a str, &'a str)],
    pub(crate) folder: &'a Path,
    pub(crate) pty: bool,
}

/// Dropping this ends the command's tree.
pub(crate) struct Job {
    pub(crate) stdin: Option<pipe::Sender>,
    typed: pipe::Receiver,
    link: Link,
}

impl Away {
    pub(crate) async fn start(&self, order: Order<'_>) -> Result<Job, SandboxError> {
        let owners = self.remote.variables.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
        let variables = owners.chain(order.variables.iter().copied());
        let exports: String =
            variables.map(|(name, value)| format!("export {name}={}\n", quote(value))).collect();
        let script = format!(
            "folder={} refuge={} pty={} frame={}\nin_use() {{ {IN_USE}; }}\n\
             settings() {{ export LANG=\"${{LANG:-C.UTF-8}}\"\n{exports}}}\n{}",
            quote(&order.folder.to_string_lossy()),
            quote(&self.workspace.to_string_lossy()),
            order.pty,
            quote(order.frame),
            include_str!("job.sh")
        );
        let (stdin, typed) = pipe::pipe().map_err(|error| self.remote.failure(error))?;
        Ok(Job { stdin: Some(stdin), typed, link: self.remote.connect(&script).await? })
    }
}

impl Job {
    /// Hands all output to `sink`, until the command ends by itself or `stop` returns. Also returns its
    /// last working directory.
    pub(crate) async fn follow(
        self,
        stop: impl Future<Output = ()>,
        mut sink: impl FnMut(&[u8]),
    ) -> (Ending, Option<PathBuf>) {
        let Self { stdin, typed, link: Link { mut client, input, mut output, mut errors } } = self;
        drop(stdin);
        let (mut remarks, mut stopped) = (Remarks::default(), false);
        {
            let reading = async {
                let mut chunk = vec![0; 64 << 10];
                while let Ok(length @ 1..) = output.read(&mut chunk).await {
                    sink(&chunk[..length]);
                }
            };
            let stopping = async {
                tokio::select! { () = relay(typed, input) => {}, () = stop => stopped = true }
                // The input is closed now, and the other side answers when the tree is gone.
                tokio::time::sleep(LONGEST_STOP).await;
            };
            let mut ending = std::pin::pin!(async {
                let hearing = remarks.gather(&mut errors, |remarks| remarks.said().is_some());
                tokio::select! { () = hearing => {}, () = stopping => {} }
            });
            let mut reading = std::pin::pin!(reading);
            tokio::select! {
                () = &mut reading => ending.await,
                () = &mut ending => drop(timeout(LONGEST_DRAIN, reading).await),
            }
        }
        let own_ending = timeout(Duration::from_secs(1), client.wait()).await;
        match remarks.said().as_deref().and_then(read_report) {
            Some(_) if stopped => (Ending::Stopped, None),
            Some(report) => report,
            // A service manager that stops us signals the client's keeper too.
            None if own_ending == Ok(Ending::Stopped) => (Ending::Stopped, None),
            None => {
                sink(format!("\n{}\n", remarks.last_words()).as_bytes());
                (Ending::Disconnected, None)
            }
        }
    }
}

/// Passes on what is typed, with heartbeats between. Returns when the client no longer reads.
async fn relay(mut typed: pipe::Receiver, mut input: pipe::Sender) {
    let (mut chunk, mut is_open) = (vec![0; 64 << 10], true);
    loop {
        let line = tokio::select! {
            () = tokio::time::sleep(HEARTBEAT) => "\n".to_owned(),
            read = typed.read(&mut chunk), if is_open => match read {
                Ok(length @ 1..) => format!("d{}", escape(&chunk[..length])),
                _ => {
                    is_open = false;
                    "e\n".to_owned()
                }
            },
        };
        if input.write_all(line.as_bytes()).await.is_err() {
            return;
        }
    }
}

fn read_report(report: &str) -> Option<(Ending, Option<PathBuf>)> {
    let mut parts = report.splitn(3, ' ');
    let ending = Ending::Exited { code: parts.next()?.parse().ok()?, left_others: parts.next()? == "yes" };
    Some((ending, parts.next().map(PathBuf::from).filter(|folder| folder.is_absolute())))
}
