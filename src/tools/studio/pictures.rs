//! `vision_analyze` and `image_generate`.

use std::io::Read;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Bench, Charge, Fetcher, buy, failed, keep, price, wait};
use crate::config::Config;
use crate::domain::{Footprint, Image, Role, Tool, ToolContext, ToolError, ToolSpec, text};
use crate::model::{Aspect, Painter, Painting};
use crate::sandbox::Kept;
use crate::store::Purpose;

const PRICE: &str = "image_gen.price";
const LARGEST_PICTURE: u64 = 25_000_000;
/// In characters, of a prompt or a question.
const LONGEST_TEXT: usize = 32_000;
/// What a picture counts as against `daily_tokens`.
const TOKENS: u32 = 5000;

/// Bounds the pictures in memory, across all chats.
static PICTURES: Semaphore = Semaphore::const_new(4);

pub(super) struct Sources {
    pub(super) bench: Bench,
    pub(super) fetcher: Fetcher,
}

impl Sources {
    /// The image at a URL or at a path in the speaker's space, with its media type.
    fn load(
        &self,
        written: &str,
        most: u64,
        context: &ToolContext,
    ) -> Result<(Vec<u8>, &'static str), ToolError> {
        let written = written.trim();
        let unusable = |why: &str| failed(format!("cannot use {}: {why}", text::one_line(written, 200)));
        let scheme = written.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        let bytes = if let Some("http" | "https") = scheme.as_deref() {
            let download = wait(context, self.fetcher.get(written, most as usize))?;
            download.map_err(|error| unusable(&error.to_string()))?.bytes
        } else {
            let file = self.bench.open(written.strip_prefix("file://").unwrap_or(written), context)?;
            let mut bytes = Vec::new();
            file.take(most + 1).read_to_end(&mut bytes).map_err(|error| unusable(&error.to_string()))?;
            bytes
        };
        match Image::type_of(&bytes) {
            None => Err(unusable("it is not a JPEG, PNG, GIF or WebP image")),
            Some(_) if bytes.len() as u64 > most => Err(unusable(&format!(
                "larger than the limit of {} MB; scale it down first",
                most / 1_000_000
            ))),
            Some(kind) => Ok((bytes, kind)),
        }
    }
}

fn check_length(name: &str, words: &str) -> Result<(), ToolError> {
    match words.trim().chars().count() {
        1..=LONGEST_TEXT => Ok(()),
        _ => Err(failed(format!("{name} must have 1 to {LONGEST_TEXT} characters"))),
    }
}

pub(super) struct Analyze(pub(super) Arc<Sources>);

impl Tool for Analyze {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "vision_analyze".to_owned(),
            description: "Look at an image (photo, picture, screenshot) in a file or at a URL, and answer a \
                          question about it. Not needed for images that you are shown."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["image_url", "question"], "properties": {
                "image_url": {"type": "string", "description": "A path, or an http(s) URL"},
                "question": {"type": "string"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "vision"
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            image_url: String,
            question: String,
        }
        let Arguments { image_url, question } = serde_json::from_value(arguments)?;
        check_length("question", &question)?;
        let (bytes, _) = self.0.load(&image_url, Image::LARGEST, context)?;
        self.0.bench.paid.look(context, &bytes, &question)
    }
}

pub(super) struct Generate {
    sources: Arc<Sources>,
    painter: Result<Painter, String>,
    price: Option<f64>,
}

impl Generate {
    pub(super) fn new(config: &Config, sources: Arc<Sources>) -> Self {
        Self { sources, painter: Painter::from_config(config), price: price(config, PRICE) }
    }
}

impl Tool for Generate {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "image_generate".to_owned(),
            description:
                "Draw a picture from a prompt, or edit the image in image_url. Each call costs money."
                    .to_owned(),
            parameters: json!({"type": "object", "required": ["prompt"], "properties": {
                "prompt": {"type": "string"},
                "aspect_ratio": {"type": "string", "enum": ["landscape", "square", "portrait"]},
                "image_url": {"type": "string", "description": "The path or URL of an image to edit"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "image_gen"
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn missing(&self) -> Option<String> {
        self.painter.as_ref().err().cloned()
    }

    /// Under a budget pictures are drawn in turn, since each is billed only when it is done.
    fn footprint(&self, arguments: &Value, context: &ToolContext) -> Footprint {
        let is_limited =
            self.sources.bench.paid.treasury().is_ok_and(|treasury| treasury.limits(&context.envelope));
        if is_limited || arguments["image_url"].is_string() {
            Footprint::Everything
        } else {
            Footprint::Nothing
        }
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            prompt: String,
            aspect_ratio: Option<Aspect>,
            image_url: Option<String>,
        }
        let Arguments { prompt, aspect_ratio, image_url } = serde_json::from_value(arguments)?;
        check_length("prompt", &prompt)?;
        let (painter, Sources { bench, fetcher }) = (self.painter.as_ref().map_err(failed)?, &*self.sources);
        let (space, prompt) = (bench.place(context)?.space, bench.secrets.mask(&prompt));
        let _room = wait(context, PICTURES.acquire())?;
        let original = image_url.filter(|written| !written.trim().is_empty());
        let original =
            original.map(|written| self.sources.load(&written, LARGEST_PICTURE, context)).transpose()?;

        let model = painter.model.clone();
        let charge =
            Charge { model, purpose: Purpose::Image, tokens: TOKENS, usd: self.price, price_key: PRICE };
        let call = painter.paint(&prompt, aspect_ratio, original);
        let bytes = match buy(&*bench.paid.treasury()?, context, &charge, call)? {
            Painting::Bytes(bytes) => bytes,
            Painting::At(url) => {
                let download = wait(context, fetcher.get(&url, LARGEST_PICTURE as usize))?;
                download
                    .map_err(|error| failed(format!("the picture was made, but not downloaded: {error}")))?
                    .bytes
            }
        };
        let kind = Image::type_of(&bytes)
            .ok_or_else(|| failed("the service sent no JPEG, PNG, GIF or WebP image"))?;
        let path = keep(&space, Kept::Attachments, &kind.replace("image/", "picture."), &bytes)?;
        Ok(format!("Saved. To send it, put this line in your answer:\nMEDIA:\"{}\"", path.display()))
    }
}
