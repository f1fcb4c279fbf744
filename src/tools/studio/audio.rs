//! Local programs that speak or encode. They run outside the sandbox, without the gateway's secrets.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::config::{Config, Node};
use crate::domain::text;
use crate::sandbox::{Ending, Launch};

const LARGEST: u64 = 40_000_000;
const OUTPUT: &str = "{output_path}";
const LONGEST_SPEAKING: Duration = Duration::from_secs(900);
const LONGEST_ENCODING: Duration = Duration::from_secs(60);
const OPUSENC: &str = "opusenc --quiet --ignorelength --downmix-mono --bitrate 32 - -";

/// Each run loads a speech model.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

pub(crate) struct Audio {
    pub(crate) bytes: Vec<u8>,
    pub(super) extension: &'static str,
}

impl Audio {
    /// By its first bytes, since engines do not always give the format that was asked for.
    pub(super) fn of(bytes: Vec<u8>) -> Option<Self> {
        let extension = match bytes[..] {
            [b'O', b'g', b'g', b'S', ..] => "ogg",
            [b'R', b'I', b'F', b'F', ..] => "wav",
            [b'f', b'L', b'a', b'C', ..] => "flac",
            [b'I', b'D', b'3', ..] | [0xff, 0xe0..=0xff, ..] => "mp3",
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => "m4a",
            _ => return None,
        };
        Some(Self { bytes, extension })
    }

    pub(crate) fn name(&self) -> String {
        format!("voice.{}", self.extension)
    }

    fn is_opus(&self) -> bool {
        self.extension == "ogg" && self.bytes.get(28..36) == Some(b"OpusHead".as_slice())
    }

    /// Stays as it is if no encoder is installed, or none takes it.
    pub(super) async fn into_opus(self) -> Self {
        if self.is_opus() {
            return self;
        }
        // With the format named, the bytes cannot pose as a playlist.
        let ffmpeg =
            format!("ffmpeg -v error -f {} -i - -vn -ac 1 -c:a libopus -b:a 32k -f ogg -", self.extension);
        for line in [OPUSENC, ffmpeg.as_str()] {
            let mut words = line.split(' ');
            let launch = Launch::new(words.next().unwrap_or_default()).args(words);
            match run(launch, &self.bytes, LONGEST_ENCODING).await.map(Self::of) {
                Ok(Some(encoded)) if encoded.is_opus() => return encoded,
                Ok(_) => {}
                Err(why) => tracing::debug!("`{line}` {why}"),
            }
        }
        self
    }
}

/// The owner's shell command. The text reaches it on its input and in a file, and is never part of it.
pub(super) struct Program {
    pub(super) name: String,
    template: String,
    format: String,
    patience: Duration,
}

impl Program {
    /// Those under `tts.providers`, and Piper. As in Hermes, the `chosen` one may also stand directly under `tts`.
    pub(super) fn all(config: &Config, chosen: Option<&str>) -> Vec<Self> {
        let mut sections = config.node("tts.providers").entries();
        let beside = chosen.filter(|name| *name != "piper").into_iter().chain(["piper"]);
        sections.extend(beside.map(|name| (name.to_owned(), config.node("tts").child(name))));
        sections.iter().filter_map(|(name, section)| Self::read(config, name, section)).collect()
    }

    fn read(config: &Config, name: &str, section: &Node) -> Option<Self> {
        let name = name.to_lowercase();
        let (template, usual_format) = match section.get::<String>("command") {
            Some(command) => (command, "mp3"),
            None if name == "piper" => {
                section.get::<String>("voice").filter(|voice| voice.ends_with(".onnx"))?;
                let voice = section.get::<std::path::PathBuf>("voice")?;
                (fill("piper -m {voice} -f {output_path}", "{voice}", &voice.to_string_lossy()), "wav")
            }
            None => return None,
        };
        if section.get::<String>("type").is_some_and(|kind| !kind.trim().eq_ignore_ascii_case("command")) {
            section.warn("type", "is ignored: the only type is command");
        }
        let format = section.first::<String>(&["format", "output_format"]).unwrap_or(usual_format.to_owned());
        let format: String = format.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        let speed = section.get("speed").or(config.get("tts.speed")).unwrap_or(1.0_f64).to_string();
        let written = |key: &str| section.get::<String>(key).unwrap_or_default();
        let values = [
            ("{voice}", written("voice")),
            ("{model}", written("model")),
            ("{speed}", speed),
            ("{format}", format.clone()),
        ];
        let template = values.iter().fold(template, |template, (mark, value)| fill(&template, mark, value));
        let patience =
            section.first::<Duration>(&["timeout", "timeout_seconds"]).filter(|wait| !wait.is_zero());
        if patience > Some(LONGEST_SPEAKING) {
            let key = if section.node("timeout").is_set() { "timeout" } else { "timeout_seconds" };
            section.warn(key, format!("is lowered to {} seconds", LONGEST_SPEAKING.as_secs()));
        }
        let patience = patience.unwrap_or(Duration::from_secs(120)).min(LONGEST_SPEAKING);
        Some(Self { name, template, format, patience })
    }

    /// Dropping the future ends the command.
    pub(super) async fn speak(&self, words: &str, scratch: &Path) -> Result<Vec<u8>, String> {
        let _turn = ONE_AT_A_TIME.acquire().await;
        let prepare = || -> io::Result<TempDir> {
            DirBuilder::new().recursive(true).mode(0o700).create(scratch)?;
            let folder = TempDir::new_in(std::path::absolute(scratch)?)?;
            std::fs::write(folder.path().join("text.txt"), words).map(|()| folder)
        };
        let folder =
            prepare().map_err(|error| format!("the text could not be saved for {}: {error}", self.name))?;
        let (input, output) =
            (folder.path().join("text.txt"), folder.path().join(format!("speech.{}", self.format)));
        let paths = [("{input_path}", &input), ("{text_path}", &input), (OUTPUT, &output)];
        let line = paths
            .iter()
            .fold(self.template.clone(), |line, (mark, path)| fill(&line, mark, &path.to_string_lossy()));

        let launch = Launch::new("/bin/sh").args(["-c", line.as_str()]).folder(folder.path());
        let printed = run(launch, words.as_bytes(), self.patience).await.map_err(|why| {
            tracing::warn!("the speech command {} {why}", self.name);
            match why {
                Failure::Late(_) => {
                    format!("the speech command {} {why}; the owner can raise its `timeout`", self.name)
                }
                Failure::Other(_) => {
                    format!("the speech command {} failed; the log has the details", self.name)
                }
            }
        })?;
        let bytes = match self.template.contains(OUTPUT) {
            true => read_start(tokio::fs::File::open(output).await.ok(), LARGEST + 1).await,
            false => printed,
        };
        if bytes.len() as u64 > LARGEST {
            return Err(format!("{} made more than {} MB of audio", self.name, LARGEST / 1_000_000));
        }
        Ok(bytes)
    }
}

/// Puts `value` for each `mark`, as one word: in quotes, unless the mark has its own.
fn fill(template: &str, mark: &str, value: &str) -> String {
    let quoted = shlex::try_quote(value).unwrap_or_default();
    let bare = template.replace(&format!("\"{mark}\""), mark).replace(&format!("'{mark}'"), mark);
    bare.replace(mark, &quoted)
}

/// A clause on how a program failed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("did not end within {} s", .0.as_secs_f64())]
    Late(Duration),
    /// May quote the program, so it is only for the log.
    #[error("{0}")]
    Other(String),
}

/// Returns the program's output.
async fn run(launch: Launch, input: &[u8], patience: Duration) -> Result<Vec<u8>, Failure> {
    let mut running =
        launch.spawn().await.map_err(|error| Failure::Other(format!("did not start: {error}")))?;
    let (stdin, stdout, stderr) = (running.stdin.take(), running.stdout.take(), running.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // It may read the file instead.
            stdin.write_all(input).await.ok();
        }
    };
    let whole = async {
        tokio::join!(feed, read_start(stdout, LARGEST + 1), read_start(stderr, 100_000), running.wait())
    };
    match timeout(patience, whole).await {
        Ok(((), output, _, Ending::Exited { code: 0, .. })) => Ok(output),
        Ok(((), _, errors, ending)) => {
            let errors = String::from_utf8_lossy(&errors);
            let last = text::one_line(errors.lines().last().unwrap_or_default(), 500);
            Err(Failure::Other(format!("ended as {ending:?}: {last}")))
        }
        Err(_) => Err(Failure::Late(patience)),
    }
}

/// Reads to the end, so that the program never blocks, and keeps the start.
pub(crate) async fn read_start(source: Option<impl AsyncRead + Unpin>, most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut source) = source {
        (&mut source).take(most).read_to_end(&mut bytes).await.ok();
        tokio::io::copy(&mut source, &mut tokio::io::sink()).await.ok();
    }
    bytes
}
