//! The `tts` section: who turns text into speech.

use std::path::PathBuf;

use super::audio::{Audio, Program};
use super::{Charge, Treasury, buy, failed, price, prose, wait};
use crate::config::{Config, Secrets};
use crate::domain::{ToolContext, ToolError};
use crate::model::Reader;
use crate::store::Purpose;

const PRICE: &str = "tts.price";
const CHOICES: &str = "choose openai, elevenlabs or piper, or give a command under tts.providers";

pub(crate) struct Speech {
    /// The error says what to set.
    engine: Result<Engine, String>,
    /// In characters.
    pub(super) longest: usize,
    /// In dollars for a million characters.
    price: Option<f64>,
    secrets: Secrets,
    /// Outside every grant.
    scratch: PathBuf,
}

enum Engine {
    Service(Box<Reader>),
    Program(Program),
}

impl Speech {
    pub(crate) fn from_config(config: &Config) -> Self {
        Self {
            engine: Engine::from_config(config),
            longest: config.bounded("tts.max_text_length", 20..=10_000).unwrap_or(4000) as usize,
            price: price(config, PRICE),
            secrets: config.secrets(),
            scratch: config.home().join("spool"),
        }
    }

    /// The error says what to set.
    pub(crate) fn engine_name(&self) -> Result<&str, &str> {
        match &self.engine {
            Ok(Engine::Service(reader)) => Ok(reader.name),
            Ok(Engine::Program(program)) => Ok(&program.name),
            Err(advice) => Err(advice),
        }
    }

    /// What a person would read out. Masked on both sides, since markup can join or part a secret.
    pub(super) fn words_of(&self, markdown: &str) -> String {
        self.secrets.mask(&prose::of(&self.secrets.mask(markdown))).into_owned()
    }

    /// The start of an answer as a voice note. `None` if it has no words. Blocks.
    pub(crate) fn read_out(
        &self,
        treasury: &dyn Treasury,
        context: &ToolContext,
        markdown: &str,
    ) -> Result<Option<Audio>, ToolError> {
        match prose::opening(&self.words_of(markdown), self.longest) {
            "" => Ok(None),
            words => self.say(treasury, context, words, true).map(Some),
        }
    }

    /// `as_opus` is a wish, which may need an encoder.
    pub(super) fn say(
        &self,
        treasury: &dyn Treasury,
        context: &ToolContext,
        words: &str,
        as_opus: bool,
    ) -> Result<Audio, ToolError> {
        let bytes = match self.engine.as_ref().map_err(failed)? {
            Engine::Program(program) => {
                wait(context, program.speak(words, &self.scratch))?.map_err(failed)?
            }
            Engine::Service(reader) => {
                let tokens = words.chars().count() as u32;
                let (model, usd) =
                    (reader.model.clone(), self.price.map(|price| price * f64::from(tokens) / 1e6));
                let charge = Charge { model, purpose: Purpose::Speech, tokens, usd, price_key: PRICE };
                buy(treasury, context, &charge, reader.read(words, as_opus))?
            }
        };
        let audio = Audio::of(bytes)
            .ok_or_else(|| failed("the speech engine gave no Ogg, MP3, WAV, FLAC or M4A audio"))?;
        if as_opus { wait(context, audio.into_opus()) } else { Ok(audio) }
    }
}

impl Engine {
    fn from_config(config: &Config) -> Result<Self, String> {
        let provider = config.get::<String>("tts.provider").map(|name| name.trim().to_lowercase());
        let provider = provider.filter(|name| name != "auto");
        let mut readers = Reader::all(config, provider.is_some()).into_iter();
        let mut programs = Program::all(config, provider.as_deref()).into_iter();
        let service = |reader| Self::Service(Box::new(reader));
        let Some(name) = provider else {
            let ready = programs.next().map(Self::Program);
            let ready = ready.or(readers.find(|reader| reader.lacks().is_none()).map(service));
            return ready.ok_or_else(|| format!("set tts.provider: {CHOICES}"));
        };
        let problem = match (readers.find(|it| it.name == name), programs.find(|it| it.name == name)) {
            (Some(reader), _) => match reader.lacks() {
                Some(setting) => format!("{name} needs a key; set {setting}"),
                None => return Ok(service(reader)),
            },
            (None, Some(program)) => return Ok(Self::Program(program)),
            (None, None) if name == "piper" => {
                "piper needs a voice; set tts.piper.voice to the path of its .onnx file".to_owned()
            }
            (None, None) if name == "edge" => format!(
                "edge is not supported; {CHOICES}, such as `edge-tts --file {{input_path}} --write-media {{output_path}}`"
            ),
            (None, None) => format!("{name} is not supported; {CHOICES}"),
        };
        config.warn("tts.provider", &problem);
        Err(format!("tts.provider {problem}"))
    }
}
