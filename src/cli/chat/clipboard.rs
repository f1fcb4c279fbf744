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

/// Whether some program took it.
pub(super) async fn copy(text: &str) -> bool {
    first(&COPIERS, Some(text)).await.is_some()
}

pub(super) async fn paste() -> Option<Content> {
    match first(&IMAGE_READERS, None).await.filter(|bytes| bytes.starts_with(b"\x89PNG")) {
        Some(image) => Some(Content::Png(image)),
        None => String::from_utf8(first(&TEXT_READERS, None).await?).ok().map(Content::Text),
    }
}

async fn first(programs: &[&str], input: Option<&str>) -> Option<Vec<u8>> {
    for program in programs {
        if let Some(output) = tokio::time::timeout(PATIENCE, run(program, input)).await.ok()? {
            return Some(output);
        }
    }
    None
}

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
        pipe.take(LARGEST).read_to_end(&mut output).await.ok()?;
    }
    (child.wait().await.ok()?.success() && (output.len() as u64) < LARGEST).then_some(output)
}
