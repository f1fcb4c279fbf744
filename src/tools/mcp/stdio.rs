//! A server that is a program of the owner's, spoken to over its stdin and stdout.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::settings::Program;
use crate::config::Secrets;
use crate::domain::text::one_line;
use crate::sandbox::{Launch, Running};

/// For a program to end by itself once its stdin is closed.
const GRACE: Duration = Duration::from_millis(500);
const LAST_LINES: usize = 10;

pub(super) struct Process {
    running: Running,
    last_words: JoinHandle<VecDeque<String>>,
}

impl Process {
    pub(super) async fn start(
        name: &str,
        program: &Program,
        secrets: &Secrets,
    ) -> Result<(Self, (Receiver, Sender)), String> {
        let launch =
            Launch::new(&program.command).args(&program.args).envs(&program.env).folder(&program.folder);
        let mut running = launch.spawn().await.map_err(|error| error.to_string())?;
        let (stdin, stdout, stderr) = running.take_pipes()?;
        let last_words = tokio::spawn(listen(name.to_owned(), stderr, secrets.clone()));
        Ok((Self { running, last_words }, (stdout, stdin)))
    }

    /// Ends its whole tree. Returns what it left by way of a reason, to follow a sentence.
    pub(super) async fn end(mut self) -> String {
        let by_itself = timeout(GRACE, self.running.wait()).await;
        self.running.stop().await;
        let mut reason = by_itself.map(|ending| format!(" ({ending})")).unwrap_or_default();
        if let Ok(Ok(lines)) = timeout(GRACE, self.last_words).await
            && !lines.is_empty()
        {
            reason += &format!(". Its last output: {}", Vec::from(lines).join(" | "));
        }
        reason
    }
}

/// Logs each line, and returns the last few.
async fn listen(name: String, stderr: Receiver, secrets: Secrets) -> VecDeque<String> {
    let (mut stderr, mut bytes, mut last) = (BufReader::new(stderr), Vec::new(), VecDeque::new());
    while let Ok(1..) = (&mut stderr).take(64 << 10).read_until(b'\n', &mut bytes).await {
        let line = one_line(&secrets.mask(&String::from_utf8_lossy(&bytes)), 300);
        bytes.clear();
        if !line.is_empty() {
            tracing::debug!("MCP server {name}: {line}");
            last.push_back(line);
            last.drain(..last.len().saturating_sub(LAST_LINES));
        }
    }
    last
}
