//! The `stt` section: who turns a voice note into text.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::domain::text;
use crate::model::SpeechService;
use crate::sandbox::{Ending, Launch};
use crate::tools::studio::read_start;

const COMMAND: &str = "PETASOS_LOCAL_STT_COMMAND";
const INPUT: &str = "{input_path}";
const LONGEST_RUN: Duration = Duration::from_secs(300);
/// In bytes: hours of speech.
const MOST_TEXT: u64 = 200_000;

pub(super) enum Transcriber {
    Service(Box<SpeechService>),
    Command {
        words: Vec<String>,
        /// Each run loads a speech model.
        one_at_a_time: Semaphore,
    },
    /// With what to do about it.
    Missing(String),
}

impl Transcriber {
    pub(super) fn from_config(config: &Config) -> Self {
        let (mut services, command) = (SpeechService::all(config).into_iter(), Self::command(config));
        let provider = config.get::<String>("stt.provider").map(|name| name.trim().to_lowercase());
        if config.get("stt.enabled") == Some(false) {
            return Self::Missing("transcription is off (stt.enabled)".to_owned());
        }
        let service = |service| Self::Service(Box::new(service));
        let chosen = match provider.as_deref() {
            None | Some("auto") => {
                command.or(services.find(|service| service.lacks().is_none()).map(service))
            }
            Some("local" | "local_command") => command.or_else(|| {
                config.warn("stt.provider", format!("no speech model is built in; set {COMMAND}"));
                None
            }),
            Some(name) => {
                let problem = match services.find(|service| service.name == name) {
                    Some(found) => match found.lacks() {
                        None => return service(found),
                        Some(variable) => format!("{name} needs a key; set {variable}"),
                    },
                    None => format!("{name} is not supported; choose local, groq, openai or mistral"),
                };
                config.warn("stt.provider", &problem);
                return Self::Missing(format!("stt.provider {problem}"));
            }
        };
        chosen.unwrap_or_else(|| {
            Self::Missing(format!(
                "no transcriber is set up. The owner can set stt.provider to groq, openai or mistral and add its key, or set {COMMAND}"
            ))
        })
    }

    fn command(config: &Config) -> Option<Self> {
        let model = config.get("stt.local.model").unwrap_or("base".to_owned());
        let language = config
            .first(&["stt.local.language", "stt.language"])
            .or(config.var("PETASOS_LOCAL_STT_LANGUAGE"));
        let language = language.unwrap_or("en".to_owned());
        let template = config.var::<String>(COMMAND)?;
        let is_operator = |word: &String| ["|", "&&", "||", ";", ">", "2>&1"].contains(&word.as_str());
        let Some(mut words) =
            shlex::split(&template).filter(|words| !words.is_empty() && !words.iter().any(is_operator))
        else {
            config.warn(COMMAND, "is ignored: it must be one program and its arguments, as no shell runs it; put the rest in a script");
            return None;
        };
        if !template.contains(INPUT) {
            words.push(INPUT.to_owned());
        }
        let words = words.iter().map(|word| word.replace("{model}", &model).replace("{language}", &language));
        Some(Self::Command { words: words.collect(), one_at_a_time: Semaphore::new(1) })
    }

    /// `audio` has a name of our own choice, and is alone in `folder`. Dropping the future ends the work.
    pub(super) async fn transcribe(&self, audio: &Path, folder: &Path) -> Result<String, String> {
        let text = match self {
            Self::Service(service) => service.transcribe(audio).await?,
            Self::Command { words, one_at_a_time } => {
                let _turn = one_at_a_time.acquire().await;
                let too_slow = |_| format!("{COMMAND} did not end within {} s", LONGEST_RUN.as_secs());
                tokio::time::timeout(LONGEST_RUN, run(words, audio, folder)).await.map_err(too_slow)??
            }
            Self::Missing(advice) => return Err(advice.clone()),
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err("no speech was found in it".to_owned()),
            text => Ok(text::shorten(text, MOST_TEXT as usize).into_owned()),
        }
    }
}

/// The transcript is the `.txt` file that the command leaves in `folder`, or else its output.
async fn run(words: &[String], audio: &Path, folder: &Path) -> Result<String, String> {
    let mut words = words.iter().map(|word| {
        word.replace(INPUT, &audio.to_string_lossy()).replace("{output_dir}", &folder.to_string_lossy())
    });
    let launch = Launch::new(words.next().unwrap_or_default()).args(words).folder(folder);
    let mut running = launch.spawn().await.map_err(|error| error.to_string())?;
    drop(running.stdin.take());
    let (output, errors) = tokio::join!(read(running.stdout.take()), read(running.stderr.take()));
    match running.wait().await {
        Ending::Exited { code: 0, .. } => {}
        ending => {
            tracing::warn!(
                "{COMMAND} ended as {ending:?}: {}",
                text::one_line(errors.lines().last().unwrap_or_default(), 500)
            );
            return Err(format!("{COMMAND} failed; the log has the details"));
        }
    }
    let mut files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    match files.find(|path| path != audio && path.extension() == Some(OsStr::new("txt"))) {
        Some(path) => Ok(read(tokio::fs::File::open(path).await.ok()).await),
        None => Ok(output),
    }
}

async fn read(source: Option<impl AsyncRead + Unpin>) -> String {
    String::from_utf8_lossy(&read_start(source, MOST_TEXT).await).into_owned()
}
