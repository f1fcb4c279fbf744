//! A job's script: the owner's own program from `scripts/`, run unconfined with a clean environment.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::runtime::Handle;

use super::Jobs;
use crate::agent::{Control, Halt};
use crate::domain::text;
use crate::sandbox::{Ending, Launch};
use crate::store::{StoreError, Turn};

const JOURNAL: &str = "cron.script";
const MOST_OUTPUT: usize = 64 << 10;
const MOST_ERRORS: usize = 600;
/// Enough for the line that says whether to wake the agent.
const TAIL: usize = 4 << 10;
const LONGEST_WORD: usize = 1 << 10;
/// Only a process outside the tree can hold the output open once the tree is gone.
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ran {
    Printed(String),
    Failed(String),
    Stopped,
}

impl Jobs {
    pub(super) fn script_path(&self, written: &str) -> Result<PathBuf, String> {
        let folder = self.config.home().join("scripts");
        let path =
            folder.join(crate::config::expand_tilde(written.as_ref()).unwrap_or_else(|| written.into()));
        let inside = |path: &PathBuf| folder.canonicalize().is_ok_and(|folder| path.starts_with(folder));
        path.canonicalize().ok().filter(|path| inside(path) && path.is_file()).ok_or_else(|| {
            format!(
                "there is no script {} inside {}: put it there",
                text::one_line(written, 200),
                folder.display()
            )
        })
    }

    /// At most once for a turn: what a crash would mean is stored before the script starts.
    pub(super) fn run_script(
        &self,
        turn: &Turn,
        script: &str,
        folder: Option<&Path>,
        control: &Control,
    ) -> Result<Ran, StoreError> {
        if let Some(earlier) = self.store.session_value(&turn.session.id, JOURNAL)? {
            return Ok(earlier);
        }
        let path = match self.script_path(script) {
            Ok(path) => path,
            Err(problem) => return Ok(Ran::Failed(problem)),
        };
        self.store.set_session_value(&turn.session.id, JOURNAL, &interrupted())?;
        let is_shell = path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("sh") || end.eq_ignore_ascii_case("bash"));
        let launch = (self.bench.sandbox.launch_unconfined(if is_shell { "bash" } else { "python3" }))
            .folder(folder.or(path.parent()).unwrap_or(&path))
            .args([&path]);
        let mut ran = Handle::current().block_on(self.follow(launch, control));
        if let Ran::Failed(cause) = &mut ran
            && is_shell
            && crate::config::read_text(&path).is_ok_and(|text| text.contains("\r\n"))
        {
            cause.push_str(". The file has CRLF line ends, which bash misreads: save it with LF");
        }
        // The result is at hand, and a second try would only find the script interrupted.
        self.store
            .set_session_value(&turn.session.id, JOURNAL, &ran)
            .inspect_err(|error| tracing::error!("{error}"))
            .ok();
        Ok(ran)
    }

    async fn follow(&self, launch: Launch, control: &Control) -> Ran {
        let mut running = match launch.spawn().await {
            Ok(running) => running,
            Err(error) => return Ran::Failed(error.to_string()),
        };
        running.stdin = None;
        let (stdout, stderr) = (
            tokio::spawn(read(running.stdout.take(), MOST_OUTPUT)),
            tokio::spawn(read(running.stderr.take(), 0)),
        );
        let limit = self.settings.script_limit;
        let ending = tokio::select! {
            ending = running.wait() => Ok(ending),
            halt = control.until_halted() => Err(if halt == Halt::Stopped { Ran::Stopped } else { interrupted() }),
            () = tokio::time::sleep(limit) => {
                Err(Ran::Failed(format!("its script timed out after {} s (cron.script_timeout_seconds)", limit.as_secs())))
            }
        };
        running.stop().await;
        let mut texts = [String::new(), String::new()];
        for (text, mut reader) in texts.iter_mut().zip([stdout, stderr]) {
            if let Ok(Ok(bytes)) = tokio::time::timeout(LONGEST_DRAIN, &mut reader).await {
                *text = self.bench.secrets.mask(String::from_utf8_lossy(&bytes).trim()).into_owned();
            }
            reader.abort();
        }
        let [output, errors] = texts;
        match ending {
            Ok(Ending::Exited { code: 0, .. }) => Ran::Printed(output),
            // A service manager that stops us signals the keeper too.
            Ok(Ending::Stopped) => interrupted(),
            Ok(ending) => {
                let words = if errors.is_empty() { &output } else { &errors };
                let words = text::one_line(
                    &words[words.ceil_char_boundary(words.len().saturating_sub(MOST_ERRORS))..],
                    MOST_ERRORS,
                );
                Ran::Failed(format!(
                    "its script ended badly ({ending}){}{words}",
                    if words.is_empty() { "" } else { ": " }
                ))
            }
            Err(ran) => ran,
        }
    }
}

fn interrupted() -> Ran {
    Ran::Failed(
        "its script was interrupted by a restart, with its outcome unknown, and is not run again".to_owned(),
    )
}

/// Reads to the end, and keeps the first `head` bytes and the last few.
async fn read(stream: Option<pipe::Receiver>, head: usize) -> Vec<u8> {
    let Some(mut stream) = stream else { return Vec::new() };
    let (mut kept, mut chunk, mut dropped) = (Vec::new(), vec![0; 16 << 10], 0);
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        kept.extend_from_slice(&chunk[..length]);
        if kept.len() > head + TAIL {
            dropped += kept.drain(head..kept.len() - TAIL).len();
        }
    }
    if dropped > 0 {
        // A word that the gap cuts in two may be a secret, which could then not be masked.
        let word = |side: &mut dyn Iterator<Item = &u8>| {
            side.take(LONGEST_WORD).take_while(|byte| byte.is_ascii_graphic()).count()
        };
        let gap = head - word(&mut kept[..head].iter().rev())..head + word(&mut kept[head..].iter());
        dropped += gap.len();
        kept.splice(gap, format!("\n[{dropped} bytes left out]\n").into_bytes());
    }
    kept
}

/// Splits off a last line such as `{"wakeAgent": false}`. `None` if it says to let the agent sleep.
pub(super) fn past_the_gate(output: &str) -> Option<&str> {
    let (before, last) = output.rsplit_once('\n').unwrap_or(("", output));
    match serde_json::from_str::<serde_json::Value>(last).unwrap_or_default() {
        gate if gate["wakeAgent"] == false => None,
        gate if gate == serde_json::json!({"wakeAgent": true}) => Some(before.trim_end()),
        _ => Some(output),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn the_gap_in_a_long_output_cuts_no_word() {
        let (mut input, output) = pipe::pipe().unwrap();
        let end = format!("{}end", " ".repeat(TAIL - 8));
        input.write_all(format!("start first-secret and second-secret{end}").as_bytes()).await.unwrap();
        drop(input);
        let kept = String::from_utf8(read(Some(output), 12).await).unwrap();
        assert_eq!(kept, format!("start \n[30 bytes left out]\n{end}"));
    }
}
