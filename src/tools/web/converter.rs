//! Runs the page and PDF parsers in a child process.
//!
//! A document can make them overflow the stack, fill the memory or never return, and a thread
//! survives none of that. The child also keeps their code and heap out of the gateway's memory.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Semaphore;
use url::Url;

use super::documents;

const MOST_MEMORY: u64 = 512 << 20;
const MOST_CPU_SECONDS: u64 = 20;
const LONGEST: Duration = Duration::from_secs(40);
const MOST_TEXT: u64 = 20_000_000;

static CHILDREN: Semaphore = Semaphore::const_new(2);

#[derive(Debug, thiserror::Error)]
pub(super) enum ConvertError {
    #[error("cannot start the converter: {0}")]
    Start(#[from] io::Error),
    #[error(
        "the document is damaged, locked with a password, or too complex to read in {} MiB of memory. \
         Try another source",
        MOST_MEMORY >> 20
    )]
    Unreadable,
    #[error(
        "the document is too complex to read in {MOST_CPU_SECONDS} s of processor time. Try another source"
    )]
    TooComplex,
    #[error("the document was not read within {} s. Try again later, or another source", LONGEST.as_secs())]
    TimedOut,
    #[error("the document has more than {} MB of text. Try another source", MOST_TEXT / 1_000_000)]
    TooLong,
}

#[derive(Clone, Copy)]
pub(super) enum Conversion {
    Page,
    Pdf,
}

/// Does a converter's work if this process was started as one.
pub(crate) fn run_if_converter() -> Option<ExitCode> {
    let first = std::env::args_os().nth(1)?;
    let conversion = [Conversion::Page, Conversion::Pdf].into_iter().find(|it| first == it.argument())?;
    Some(conversion.run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

impl Conversion {
    fn argument(self) -> &'static str {
        match self {
            Self::Page => "--convert-page",
            Self::Pdf => "--convert-pdf",
        }
    }

    /// The child's side. Standard input has a line with the URL, then the document.
    fn run(self) -> Result<(), Box<dyn std::error::Error>> {
        // With a second to spare, the kernel sends SIGXCPU, which names the cause, and not SIGKILL.
        for (resource, most, spare) in
            [(Resource::Data, MOST_MEMORY, 0), (Resource::Cpu, MOST_CPU_SECONDS, 1), (Resource::Core, 0, 0)]
        {
            // This fails where the limit is lower already.
            setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most + spare) }).ok();
        }
        let (mut url, mut document) = (String::new(), Vec::new());
        io::stdin().read_line(&mut url)?;
        io::stdin().read_to_end(&mut document)?;
        let text = match self {
            Self::Page => documents::markdown(str::from_utf8(&document)?, &url.trim().parse()?)?,
            Self::Pdf => documents::pdf_text(&document)?,
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    /// The gateway's side. Dropping it ends the child.
    pub(super) async fn of(self, url: &Url, document: &[u8]) -> Result<String, ConvertError> {
        let _turn = CHILDREN.acquire().await;
        let mut command = Command::new(crate::sandbox::own_program()?);
        command.arg(self.argument()).env_clear().kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let exchange = async {
            // The child reads everything before it writes anything.
            let mut input = child.stdin.take()?;
            input.write_all(format!("{url}\n").as_bytes()).await.ok()?;
            input.write_all(document).await.ok()?;
            drop(input);
            let mut text = Vec::new();
            child.stdout.take()?.take(MOST_TEXT + 1).read_to_end(&mut text).await.ok()?;
            Some((text, child.wait().await.ok()?))
        };
        match tokio::time::timeout(LONGEST, exchange).await.map_err(|_| ConvertError::TimedOut)? {
            Some((text, _)) if text.len() as u64 > MOST_TEXT => Err(ConvertError::TooLong),
            Some((text, end)) if end.success() => {
                String::from_utf8(text).map_err(|_| ConvertError::Unreadable)
            }
            Some((_, end)) if end.signal() == Some(Signal::XCPU.as_raw()) => Err(ConvertError::TooComplex),
            Some(_) | None => Err(ConvertError::Unreadable),
        }
    }
}
