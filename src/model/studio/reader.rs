//! Text to speech, over OpenAI's speech API or ElevenLabs's.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use url::Url;

use super::{BEARER, KeyHeader, Service, Unmade};
use crate::config::Config;
use crate::model::settings::first_key;
use crate::model::speech::{OPENAI, general_key, voice_key};

const ELEVENLABS: (&str, KeyHeader, &str) =
    ("https://api.elevenlabs.io/v1", KeyHeader { name: "xi-api-key", prefix: "" }, "ELEVENLABS_API_KEY");

pub(crate) struct Reader {
    pub(crate) name: &'static str,
    pub(crate) model: String,
    voice: String,
    speed: Option<f64>,
    service: Service,
}

impl Reader {
    /// In the order in which one is chosen. The key that is there for chatting serves only a `named` provider.
    pub(crate) fn all(config: &Config, named: bool) -> Vec<Self> {
        let read = |name: &'static str, service: Option<Service>, [model, voice]: [(&str, &str); 2]| {
            let section = config.node(&format!("tts.{name}"));
            let [model, voice] =
                [model, voice].map(|(key, usual)| section.get(key).unwrap_or(usual.to_owned()));
            Some(Self {
                name,
                model,
                voice,
                speed: section.get("speed").or(config.get("tts.speed")),
                service: service?,
            })
        };
        let openai_key = |url: &Url| voice_key(config, url).or(general_key(config, url).filter(|_| named));
        let readers = [
            read(
                "elevenlabs",
                Service::read(config, "tts.elevenlabs", ELEVENLABS, |_| first_key(config, &[ELEVENLABS.2])),
                [("model_id", "eleven_multilingual_v2"), ("voice_id", "pNInz6obpgDQGcFmaJgB")],
            ),
            read(
                "openai",
                Service::read(config, "tts.openai", (OPENAI, BEARER, "VOICE_TOOLS_OPENAI_KEY"), openai_key),
                [("model", "gpt-4o-mini-tts"), ("voice", "alloy")],
            ),
        ];
        readers.into_iter().flatten().collect()
    }

    /// What to set before it can be used.
    pub(crate) fn lacks(&self) -> Option<&str> {
        self.service.lacks()
    }

    /// Asks for Ogg Opus, or else for MP3. A server may send something else.
    pub(crate) async fn read(&self, text: &str, as_opus: bool) -> Result<Vec<u8>, Unmade> {
        if self.name == "openai" {
            let format = if as_opus { "opus" } else { "mp3" };
            let mut body =
                json!({"model": self.model, "voice": self.voice, "input": text, "response_format": format});
            if let Some(speed) = self.speed {
                body["speed"] = speed.into();
            }
            return self.service.post("/audio/speech", |request| request.json(&body)).await;
        }
        let mut body = json!({"model_id": self.model, "text": text});
        if let Some(speed) = self.speed {
            body["voice_settings"] = json!({"speed": speed});
        }
        // ElevenLabs's own clients take the address without its version.
        let version = if self.service.server.address().ends_with("/v1") { "" } else { "/v1" };
        let path = format!("{version}/text-to-speech/{}", utf8_percent_encode(&self.voice, NON_ALPHANUMERIC));
        let query = [("output_format", if as_opus { "opus_48000_64" } else { "mp3_44100_128" })];
        self.service.post(&path, |request| request.query(&query).json(&body)).await
    }
}
