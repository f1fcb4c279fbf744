//! One run of a client, and the shell at its far end.
//!
//! The shell greets, and then reads its script as one escaped line. So nothing that a person or a model
//! wrote is ever an argument, and a client that fails before the greeting has run nothing.

use std::io::{self, Read, Write};
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::Remote;
use crate::domain::text;
use crate::sandbox::{Ending, Launch, Running, SandboxError};

pub(super) const BOOT: &str = r#"echo petasos-ready; read -r line && eval "$(printf %b "$line")""#;
const GREETING: &[u8] = b"petasos-ready\n";
/// Keeps a container from going idle.
pub(super) const IN_USE: &str = r#"true >"${PETASOS_IN_USE:-/dev/null}""#;
/// Of what a login script prints before the greeting.
const MOST_NOISE: u64 = 1 << 20;
const MOST_REMARKS: usize = 16 << 10;
/// An image may have to be pulled.
const LONGEST_START: Duration = Duration::from_secs(900);
const LONGEST_EXCHANGE: Duration = Duration::from_secs(300);

pub(super) struct Link {
    pub(super) client: Running,
    pub(super) input: pipe::Sender,
    pub(super) output: BufReader<pipe::Receiver>,
    pub(super) errors: pipe::Receiver,
}

/// How a script ended.
pub(super) struct Reply {
    pub(super) ending: Ending,
    pub(super) remarks: Remarks,
}

/// The end of an error stream, which the client and the script share.
#[derive(Default)]
pub(super) struct Remarks(Vec<u8>);

/// `text` as one word for a shell.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// One line that `printf %b` turns back into `bytes`.
pub(super) fn escape(bytes: &[u8]) -> String {
    let mut line = String::with_capacity(bytes.len() + 1);
    for byte in bytes {
        match byte {
            b' '..=b'~' if *byte != b'\\' => line.push(char::from(*byte)),
            _ => line.push_str(&format!("\\0{byte:03o}")),
        }
    }
    line + "\n"
}

impl Remarks {
    /// Reads to the end, or until `enough`. May be cancelled, and called again.
    pub(super) async fn gather(&mut self, errors: &mut pipe::Receiver, enough: impl Fn(&Self) -> bool) {
        let mut chunk = vec![0; 4096];
        while !enough(self)
            && let Ok(length @ 1..) = errors.read(&mut chunk).await
        {
            self.0.extend_from_slice(&chunk[..length]);
            self.0.drain(..self.0.len().saturating_sub(MOST_REMARKS));
        }
    }

    /// What a script reported with `printf 'petasos-said %s\0'`.
    pub(super) fn said(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.0);
        Some(text.split_once("petasos-said ")?.1.split_once('\0')?.0.to_owned())
    }

    pub(super) fn last_words(&self) -> String {
        let text = String::from_utf8_lossy(&self.0);
        let text = text.rsplit('\0').next().unwrap_or_default().trim();
        text::one_line(&text[text.ceil_char_boundary(text.len().saturating_sub(500))..], 500)
    }
}

impl Reply {
    pub(super) fn code(&self) -> Option<i32> {
        if let Ending::Exited { code, .. } = self.ending { Some(code) } else { None }
    }

    pub(super) fn complaint(&self) -> String {
        Some(self.remarks.last_words()).filter(|words| !words.is_empty()).unwrap_or(self.ending.to_string())
    }
}

impl Remote {
    /// Starts `script` over there. Dropping the link ends the client.
    pub(super) async fn connect(&self, script: &str) -> Result<Link, SandboxError> {
        // The shell would drop it, and so run other text than was judged.
        if script.contains('\0') {
            return Err(self.failure("a command or a path cannot hold a NUL character"));
        }
        let late = |_| Err(format!("no answer within {} s", LONGEST_START.as_secs()));
        let reached = timeout(LONGEST_START, self.reach()).await.unwrap_or_else(late);
        let mut link = reached.map_err(|why| {
            SandboxError::Remote(format!(
                "nothing was done, because {} (terminal.backend) cannot be reached: {}. The owner should {}",
                self.name(),
                why.trim_end_matches('.'),
                self.client.advice
            ))
        })?;
        let line = escape(format!("{IN_USE}\n{script}").as_bytes());
        let sent = timeout(LONGEST_EXCHANGE, link.input.write_all(line.as_bytes())).await;
        if matches!(sent, Ok(Ok(()))) { Ok(link) } else { Err(self.failure("the connection was lost")) }
    }

    /// Runs `script` to its end. Fails once it has printed more than `most` bytes.
    pub(super) async fn exchange(
        &self,
        script: &str,
        source: &mut impl Read,
        sink: &mut impl Write,
        most: u64,
    ) -> Result<Reply, SandboxError> {
        let Link { mut client, mut input, mut output, mut errors } = self.connect(script).await?;
        let mut remarks = Remarks::default();
        let sending = async move {
            let mut chunk = vec![0; 64 << 10];
            // A script that has stopped reading says why.
            while let length @ 1.. = source.read(&mut chunk)?
                && input.write_all(&chunk[..length]).await.is_ok()
            {}
            Ok::<_, io::Error>(())
        };
        let receiving = async {
            let (mut chunk, mut room) = (vec![0; 64 << 10], most);
            while let length @ 1.. = output.read(&mut chunk).await? {
                let too_much =
                    || io::Error::other(format!("the answer is over {most} bytes; ask for less at once"));
                room = room.checked_sub(length as u64).ok_or_else(too_much)?;
                sink.write_all(&chunk[..length])?;
            }
            Ok(())
        };
        let ending = async { Ok(tokio::join!(client.wait(), remarks.gather(&mut errors, |_| false)).0) };
        let outcome = timeout(LONGEST_EXCHANGE, async { tokio::try_join!(sending, receiving, ending) }).await;
        let slow = |_| self.failure(format_args!("gave up after {} s", LONGEST_EXCHANGE.as_secs()));
        let ((), (), ending) = outcome.map_err(slow)?.map_err(|error| self.failure(error))?;
        Ok(Reply { ending, remarks })
    }

    async fn reach(&self) -> Result<Link, String> {
        for folder in &self.client.folders {
            std::fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        }
        let first = self.greet().await;
        if first.is_ok() || self.client.up.is_empty() {
            return first;
        }
        let raised = self.raise().await;
        // Another call or process may have raised it meanwhile.
        self.greet().await.map_err(|why| raised.err().unwrap_or(why))
    }

    async fn raise(&self) -> Result<(), String> {
        let (_alone, mut outcome) = (self.raising.lock().await, Ok(()));
        for arguments in &self.client.up {
            let Link { mut client, mut output, mut errors, .. } = self.start(arguments).await?;
            let (mut remarks, mut nowhere) = (Remarks::default(), tokio::io::sink());
            let ignoring = tokio::io::copy(&mut output, &mut nowhere);
            let (ending, ..) = tokio::join!(client.wait(), remarks.gather(&mut errors, |_| false), ignoring);
            let reply = Reply { ending, remarks };
            if reply.code() == Some(0) {
                return Ok(());
            }
            outcome = Err(reply.complaint());
        }
        outcome
    }

    async fn greet(&self) -> Result<Link, String> {
        let (mut link, mut remarks) = (self.start(&self.client.shell).await?, Remarks::default());
        let greeting = async {
            let (mut noise, mut line) = ((&mut link.output).take(MOST_NOISE), Vec::new());
            while !line.ends_with(GREETING) && matches!(noise.read_until(b'\n', &mut line).await, Ok(1..)) {}
            line.ends_with(GREETING)
        };
        let listening = async {
            remarks.gather(&mut link.errors, |_| false).await;
            std::future::pending().await
        };
        if tokio::select! { greeted = greeting => greeted, never = listening => never } {
            return Ok(link);
        }
        let (ending, ()) = tokio::join!(
            async {
                match timeout(Duration::from_secs(2), link.client.wait()).await {
                    Ok(ending) => ending,
                    Err(_) => link.client.stop().await,
                }
            },
            remarks.gather(&mut link.errors, |_| false)
        );
        Err(Reply { ending, remarks }.complaint())
    }

    async fn start(&self, arguments: &[String]) -> Result<Link, String> {
        let variables = self.client.environment.iter().map(|(name, value)| (*name, value.expose_secret()));
        // Python imports from its working directory, so that is not one which commands can write.
        let launch = Launch::new(&self.client.program).args(arguments).envs(variables).folder("/");
        let mut client = launch.spawn().await.map_err(|error| error.to_string())?;
        let (input, output, errors) = client.take_pipes()?;
        Ok(Link { client, input, output: BufReader::new(output), errors })
    }
}
