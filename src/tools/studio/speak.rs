//! `text_to_speech`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Bench, Speech, failed, keep};
use crate::domain::{Role, Tool, ToolContext, ToolError, ToolSpec};
use crate::sandbox::{Access, Kept};

pub(super) struct Speak {
    pub(super) bench: Bench,
    pub(super) speech: Arc<Speech>,
}

impl Tool for Speak {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "text_to_speech".to_owned(),
            description: "Speak text aloud into an audio file, which can be sent as a voice note.".to_owned(),
            parameters: json!({"type": "object", "required": ["text"], "properties": {
                "text": {"type": "string", "description": format!("Up to {} characters", self.speech.longest)},
                "output_path": {"type": "string", "description": "A new .ogg or .mp3 file, to keep the audio"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "tts"
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn missing(&self) -> Option<String> {
        self.speech.engine_name().err().map(str::to_owned)
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            text: String,
            output_path: Option<String>,
        }
        let Arguments { text, output_path } = serde_json::from_value(arguments)?;
        let (words, longest) = (self.speech.words_of(&text), self.speech.longest);
        if words.is_empty() {
            return Err(failed("there is nothing to say: code is not read out"));
        } else if words.chars().count() > longest {
            return Err(failed(format!("the text is longer than {longest} characters: speak it in parts")));
        }
        let place = self.bench.place(context)?;
        let wanted =
            output_path.filter(|path| !path.trim().is_empty()).map(|path| place.resolve(path.trim()));
        // Before anything is paid for.
        if let Some(path) = &wanted
            && place.space.locate(path, Access::Write)?.exists()
        {
            return Err(failed(format!("{} exists already: choose another output_path", path.display())));
        }
        let extension = wanted.as_ref().and_then(|path| Some(path.extension()?.to_str()?.to_lowercase()));
        let extension = extension.as_deref().map(|it| if matches!(it, "opus" | "oga") { "ogg" } else { it });

        let as_opus = matches!(extension, None | Some("ogg"));
        let audio = self.speech.say(&*self.bench.paid.treasury()?, context, &words, as_opus)?;
        let (path, remark) = match wanted {
            Some(path) if extension == Some(audio.extension) => {
                place.space.draft(&path, &mut audio.bytes.as_slice(), None)?.commit()?;
                (path, String::new())
            }
            unsuited => (
                keep(&place.space, Kept::Output, &audio.name(), &audio.bytes)?,
                unsuited
                    .map(|_| format!(" elsewhere, since the audio is .{}", audio.extension))
                    .unwrap_or_default(),
            ),
        };
        Ok(format!(
            "Saved{remark}. To send it, put these lines in your answer:\n[[audio_as_voice]]\nMEDIA:\"{}\"",
            path.display()
        ))
    }
}
