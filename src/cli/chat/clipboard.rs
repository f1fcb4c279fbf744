//! The desktop's clipboard, through the programs that come with it.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(3);
const LARGEST: u64 = 20 << 20;

const COPIERS: [&str; 4] = ["pbcopy", "wl-copy", "xclip -selection clipboard", "xsel --clipboard --input"];
const IMAGE_READERS: [&str; 3] =
    ["pngpaste -", "wl-paste --type image/png", "xclip -selection clipboard -t image/png -o"];
const TEXT_READERS: [&str; 4] =
    ["pbpaste", "wl-paste --no-newline", "xclip -selection clipboard -o", "xsel --clipboard --output"];

pub(super) enum Content {
    Png(Vec<u8>),
    Text(String),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unread {
    #[error(
        "I found no clipboard to read. That takes wl-paste, xclip, xsel or pbpaste on this machine; \
         /image attaches a file."
    )]
    NoProgram,
    #[error("The clipboard did not answer in {} s. Try again; /image attaches a file.", PATIENCE.as_secs())]
    Slow,
    #[error("The clipboard holds more than {} MiB. Save it as a file; /image attaches that.", LARGEST >> 20)]
    TooLarge,
}

/// Whether some program took it.
pub(super) async fn copy(text: &str) -> bool {
    first(&COPIERS, Some(text)).await.is_ok()
}

pub(super) async fn paste() -> Result<Content, Unread> {
    match first(&IMAGE_READERS, None).await {
        Ok(image) if image.starts_with(b"\x89PNG") => Ok(Content::Png(image)),
        Err(Unread::TooLarge) => Err(Unread::TooLarge),
        Ok(_) | Err(Unread::NoProgram | Unread::Slow) => {
            let text = String::from_utf8(first(&TEXT_READERS, None).await?);
            text.map(Content::Text).map_err(|_| Unread::NoProgram)
        }
    }
}

async fn first(programs: &[&str], input: Option<&str>) -> Result<Vec<u8>, Unread> {
    for program in programs {
        match tokio::time::timeout(PATIENCE, run(program, input)).await.map_err(|_| Unread::Slow)? {
            Some(output) if output.len() as u64 > LARGEST => return Err(Unread::TooLarge),
            Some(output) => return Ok(output),
            None => {}
        }
    }
    Err(Unread::NoProgram)
}

/// A program that prints too much is ended after the first byte past the limit.
async fn run(program: &str, input: Option<&str>) -> Option<Vec<u8>> {
    let mut words = program.split(' ');
    // A copier stays behind to serve the text, and would hold a pipe from it open.
    let (stdin, stdout) =
        if input.is_some() { (Stdio::piped(), Stdio::null()) } else { (Stdio::null(), Stdio::piped()) };
    let mut command = Command::new(words.next()?);
    let mut child = command
        .args(words)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    let mut output = Vec::new();
    if let Some((mut pipe, text)) = child.stdin.take().zip(input) {
        pipe.write_all(text.as_bytes()).await.ok()?;
    }
    if let Some(pipe) = child.stdout.take() {
        pipe.take(LARGEST + 1).read_to_end(&mut output).await.ok()?;
    }
    (output.len() as u64 > LARGEST || child.wait().await.ok()?.success()).then_some(output)
}
