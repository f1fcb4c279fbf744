//! Speech to text over OpenAI's transcription API, which other services imitate.

use std::path::Path;
use std::time::Duration;

use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Key, Server, Timeouts};
use super::settings::{first_key, web_address};
use crate::config::Config;

const PATH: &str = "/audio/transcriptions";
const PATIENCE: Duration = Duration::from_secs(180);
pub(super) const OPENAI: &str = "https://api.openai.com/v1";

/// Name, address, default model, and key variable. In the order in which a key is looked for.
const SERVICES: [(&str, &str, &str, &str); 3] = [
    ("groq", "https://api.groq.com/openai/v1", "whisper-large-v3-turbo", "GROQ_API_KEY"),
    ("openai", OPENAI, "whisper-1", "VOICE_TOOLS_OPENAI_KEY"),
    ("mistral", "https://api.mistral.ai/v1", "voxtral-mini-latest", "MISTRAL_API_KEY"),
];

pub(crate) struct SpeechService {
    pub(crate) name: &'static str,
    model: String,
    language: Option<String>,
    server: Server,
    key: Key,
    /// A server of the owner's own may need no key.
    moved: bool,
}

#[derive(Deserialize)]
struct Transcription {
    text: String,
}

impl SpeechService {
    pub(crate) fn all(config: &Config) -> Vec<Self> {
        SERVICES.into_iter().filter_map(|service| Self::read(config, service)).collect()
    }

    fn read(
        config: &Config,
        (name, usual, model, variable): (&'static str, &str, &str, &str),
    ) -> Option<Self> {
        let (section, upper) = (config.node(&format!("stt.{name}")), name.to_uppercase());
        let url_key = format!("stt.{name}.base_url");
        let url_variable =
            if name == "openai" { "STT_OPENAI_BASE_URL".to_owned() } else { format!("{upper}_BASE_URL") };
        let moved = web_address(config, &url_key, config.get(&url_key)).or(web_address(
            config,
            &url_variable,
            config.var(&url_variable),
        ));
        let url = moved.clone().or(usual.parse().ok())?;
        let written = section
            .get("api_key")
            .map(|secret| Key { secret: Some(secret), setting: format!("stt.{name}.api_key") });
        let key = written
            .or(first_key(config, &[variable]))
            .or(general_key(config, &url).filter(|_| name == "openai"));
        Some(Self {
            name,
            model: section
                .get("model")
                .or(config.var(&format!("STT_{upper}_MODEL")))
                .unwrap_or(model.to_owned()),
            language: section.get("language").or(config.get("stt.language")),
            server: Server::new(
                url,
                config.proxies(),
                Timeouts { first_byte: PATIENCE, idle: PATIENCE, whole_call: PATIENCE },
            ),
            key: key.unwrap_or(Key { secret: None, setting: variable.to_owned() }),
            moved: moved.is_some(),
        })
    }

    /// The variable to set before it can be used.
    pub(crate) fn lacks(&self) -> Option<&str> {
        (self.key.secret.is_none() && !self.moved).then_some(&self.key.setting)
    }

    /// The service tells the format by the extension of `audio`. The error is plain text that holds no key.
    pub(crate) async fn transcribe(&self, audio: &Path) -> Result<String, String> {
        let file = Part::file(audio).await.map_err(|error| error.to_string())?;
        let mut form = Form::new().text("model", self.model.clone());
        if let Some(language) = &self.language {
            form = form.text("language", language.clone());
        }
        let call =
            self.server.post_with(PATH, &self.key, |request| request.multipart(form.part("file", file)));
        let host = self.server.host();
        let failure = match tokio::time::timeout(PATIENCE, call).await {
            Ok(Ok(Answer::Json(bytes))) => match serde_json::from_slice(&bytes) {
                Ok(Transcription { text }) => return Ok(text),
                Err(_) => Failure::NotAnApi,
            },
            Ok(Ok(Answer::Events(_))) => Failure::NotAnApi,
            Err(_) | Ok(Err(Failure::Silent(_))) => {
                return Err(format!("{host} did not answer within {} s", PATIENCE.as_secs()));
            }
            Ok(Err(failure)) => failure,
        };
        Err(match failure {
            // The advice for a refused chat request would mislead here.
            Failure::Reported(report) if matches!(report.status, Some(400 | 413 | 415 | 422)) => {
                format!("{host} refused it ({})", report.quote(&self.key))
            }
            failure => failure.explain(&self.server, &self.key).to_string(),
        })
    }
}

/// `OPENAI_API_KEY` belongs to `OPENAI_BASE_URL` where that is set, and goes to no other server.
pub(super) fn general_key(config: &Config, url: &Url) -> Option<Key> {
    let home = config.var::<Url>("OPENAI_BASE_URL").or(OPENAI.parse().ok())?;
    first_key(config, &["OPENAI_API_KEY"]).filter(|_| home.origin() == url.origin())
}

/// `VOICE_TOOLS_OPENAI_KEY` belongs to the server that transcribes, and goes to no other.
pub(super) fn voice_key(config: &Config, url: &Url) -> Option<Key> {
    let home = config.get::<Url>("stt.openai.base_url").or(config.var("STT_OPENAI_BASE_URL"));
    let home = home.or(OPENAI.parse().ok())?;
    first_key(config, &["VOICE_TOOLS_OPENAI_KEY"]).filter(|_| home.origin() == url.origin())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_general_key_goes_only_to_its_own_server() {
        for (env, has_key) in [
            ("", true),
            ("OPENAI_BASE_URL=http://127.0.0.1:1/v1", false),
            ("STT_OPENAI_BASE_URL=http://127.0.0.1:1/v1", false),
            ("OPENAI_BASE_URL=http://127.0.0.1:1/v1\nSTT_OPENAI_BASE_URL=http://127.0.0.1:1/v1", true),
        ] {
            let config = Config::for_test("", &format!("OPENAI_API_KEY=sk-0123456789\n{env}"));
            for service in SpeechService::all(&config) {
                assert_eq!(service.key.secret.is_some(), has_key && service.name == "openai", "{env}");
            }
        }
    }
}
