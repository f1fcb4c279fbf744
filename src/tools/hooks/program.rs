//! One run of a hook, and what its output means.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

use super::{CONTEXT, GUARD, Hook};
use crate::config::read_text;
use crate::domain::text;
use crate::sandbox::Ending;
use crate::tools::Bench;

const MOST_OUTPUT: usize = 256 << 10;
const LONGEST_REASON: usize = 2000;
const LONGEST_COMPLAINT: usize = 400;

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    Nothing,
    Block(String),
    Context(String),
}

impl Hook {
    /// The error is a masked sentence. Dropping the future ends the program's tree.
    pub(super) async fn run(&self, bench: &Bench, input: &str) -> Result<Answer, String> {
        self.outcome(bench, input).await.map_err(|problem| {
            let is_crlf = |text: String| text.contains("\r\n");
            let saved_with_crlf = self.scripts().any(|script| read_text(&script).is_ok_and(is_crlf));
            let hint =
                if saved_with_crlf { " Its file has CRLF line ends, which a shell misreads." } else { "" };
            bench.secrets.mask(&format!("{} failed: {problem}.{hint}", self.label())).into_owned()
        })
    }

    async fn outcome(&self, bench: &Bench, input: &str) -> Result<Answer, String> {
        let (program, arguments) = self.words.split_first().ok_or("it has no command")?;
        let launch = bench.sandbox.launch_unconfined(program).args(arguments).folder(&self.folder);
        let launch = launch.envs([("PETASOS_HOME", bench.sandbox.home().path())]);
        let mut running = launch.spawn().await.map_err(|error| error.to_string())?;
        let (stdin, stdout, stderr) = (running.stdin.take(), running.stdout.take(), running.stderr.take());
        let feed = async move {
            // A hook need not read its input.
            stdin?.write_all(input.as_bytes()).await.ok()
        };
        let work = async { tokio::join!(feed, read(stdout), read(stderr), running.wait()) };
        let Ok((_, output, errors, ending)) = tokio::time::timeout(self.timeout, work).await else {
            running.stop().await;
            return Err(format!("it timed out after {} s", self.timeout.as_secs_f64()));
        };
        let masked = |bytes: &[u8]| bench.secrets.mask(&String::from_utf8_lossy(bytes)).into_owned();
        let answer = match self.is_guard || self.event == CONTEXT {
            true if output.len() > MOST_OUTPUT => Err(format!("it printed over {} KiB", MOST_OUTPUT >> 10)),
            true => understand(&masked(&output), self.is_guard),
            false => Ok(Answer::Nothing),
        };
        match (ending, answer) {
            (Ending::Exited { code: 0, .. }, answer) | (_, answer @ Ok(Answer::Block(_))) => answer,
            (ending, _) => {
                let errors = masked(&errors);
                let last =
                    &errors[errors.ceil_char_boundary(errors.len().saturating_sub(LONGEST_COMPLAINT))..];
                let last = text::one_line(last, LONGEST_COMPLAINT);
                Err(if last.is_empty() { ending.to_string() } else { format!("{ending}: {last}") })
            }
        }
    }
}

/// To the end, keeping one byte more than is allowed.
async fn read(stream: Option<pipe::Receiver>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        (&mut stream).take(MOST_OUTPUT as u64 + 1).read_to_end(&mut bytes).await.ok();
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok();
    }
    bytes
}

fn understand(output: &str, is_guard: bool) -> Result<Answer, String> {
    let output = output.trim_start_matches('\u{feff}').trim();
    if output.is_empty() {
        return Ok(Answer::Nothing);
    }
    let Ok(answer @ Value::Object(_)) = serde_json::from_str::<Value>(output) else {
        return Err(format!("it printed no JSON object, but: {}", text::one_line(output, LONGEST_COMPLAINT)));
    };
    let words = |key: &str| answer[key].as_str().map(str::trim).filter(|words| !words.is_empty());
    for key in ["action", "decision"].into_iter().filter(|key| !answer[*key].is_null()) {
        match words(key).unwrap_or_default().to_lowercase().as_str() {
            "allow" | "approve" | "continue" => {}
            "block" | "deny" if is_guard => {
                let reason = words("reason").or(words("message")).unwrap_or("it gave no reason");
                return Ok(Answer::Block(text::shorten(reason, LONGEST_REASON).into_owned()));
            }
            "block" | "deny" => return Err(format!("only a {GUARD} hook can block")),
            _ => return Err(format!("its `{key}` is neither \"block\" nor \"allow\"")),
        }
    }
    Ok(words("context").map_or(Answer::Nothing, |context| Answer::Context(context.to_owned())))
}
