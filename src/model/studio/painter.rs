//! Pictures from OpenAI's image API, which other services imitate, or from fal.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{BEARER, KeyHeader, Service, Unmade};
use crate::config::Config;
use crate::model::settings::first_key;
use crate::model::speech::{OPENAI, general_key};

const FAL: (&str, KeyHeader, &str) =
    ("https://fal.run", KeyHeader { name: "authorization", prefix: "Key " }, "FAL_KEY");
/// The models that do not edit at their own name followed by `/edit`.
const FAL_EDITORS: [(&str, &str); 2] = [
    ("fal-ai/gpt-image-2", "openai/gpt-image-2/edit"),
    ("fal-ai/qwen-image", "fal-ai/qwen-image-2/pro/edit"),
];
const PIXELS: [&str; 3] = ["1536x1024", "1024x1024", "1024x1536"];

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Aspect {
    #[serde(alias = "16:9", alias = "3:2", alias = "4:3")]
    Landscape,
    #[serde(alias = "1:1")]
    Square,
    #[serde(alias = "9:16", alias = "2:3", alias = "3:4")]
    Portrait,
}

pub(crate) enum Painting {
    Bytes(Vec<u8>),
    /// Chosen by the service, so it is fetched like any address from outside.
    At(String),
}

pub(crate) struct Painter {
    pub(crate) model: String,
    api: Api,
    service: Service,
}

enum Api {
    OpenAi { quality: Option<String> },
    Fal { editor: String },
}

/// A picture to edit, and its media type.
type Original = (Vec<u8>, &'static str);

impl Painter {
    /// The error says what to set.
    pub(crate) fn from_config(config: &Config) -> Result<Self, String> {
        let (fal, openai) = (Self::fal(config), Self::openai(config));
        let provider = config.get::<String>("image_gen.provider").map(|name| name.trim().to_lowercase());
        let chosen = match provider.as_deref() {
            None | Some("auto") => {
                let ready = fal.filter(|fal| fal.service.lacks().is_none());
                let advice = "set FAL_KEY, or set image_gen.provider to openai";
                return ready.or(openai.filter(|openai| openai.service.moved)).ok_or(advice.to_owned());
            }
            Some("fal") => fal,
            Some("openai") => openai,
            Some(_) => None,
        };
        let name = provider.unwrap_or_default();
        let problem = match chosen {
            Some(painter) => match painter.service.lacks() {
                Some(setting) => format!("{name} needs a key; set {setting}"),
                None => return Ok(painter),
            },
            None => format!("{name} is not supported; choose fal, or openai with image_gen.openai.base_url"),
        };
        config.warn("image_gen.provider", &problem);
        Err(format!("image_gen.provider {problem}"))
    }

    fn fal(config: &Config) -> Option<Self> {
        let service = Service::read(config, "image_gen.fal", FAL, |_| first_key(config, &[FAL.2]))?;
        let shared = config.get::<String>("image_gen.model").filter(|name| name.contains('/'));
        let model = config.get("image_gen.fal.model").or(shared).or(config.var("FAL_IMAGE_MODEL"));
        let model = model.unwrap_or("fal-ai/flux-2/klein/9b".to_owned());
        let known =
            FAL_EDITORS.iter().find(|(name, _)| *name == model).map(|(_, editor)| (*editor).to_owned());
        let editor = config.get("image_gen.fal.edit_model").or(known).unwrap_or(format!("{model}/edit"));
        Some(Self { model, api: Api::Fal { editor }, service })
    }

    fn openai(config: &Config) -> Option<Self> {
        let usual = (OPENAI, BEARER, "OPENAI_API_KEY");
        let service = Service::read(config, "image_gen.openai", usual, |url| general_key(config, url))?;
        let shared = config.get::<String>("image_gen.model").filter(|name| !name.starts_with("fal-ai/"));
        let written = config.get("image_gen.openai.model").or(shared).or(config.var("OPENAI_IMAGE_MODEL"));
        let written = written.unwrap_or("gpt-image-2.6-flare".to_owned());
        // Hermes writes the quality into the name, as in gpt-image-2-medium.
        let (model, tier) = match written.rsplit_once('-') {
            Some((model, tier @ ("low" | "medium" | "high"))) if model.starts_with("gpt-image") => {
                (model, Some(tier.to_owned()))
            }
            _ => (written.as_str(), None),
        };
        let quality = config.get("image_gen.openai.quality").or(tier);
        Some(Self { model: model.to_owned(), api: Api::OpenAi { quality }, service })
    }

    /// Without `aspect`, a new picture is a landscape, and the service shapes an edited one.
    pub(crate) async fn paint(
        &self,
        prompt: &str,
        aspect: Option<Aspect>,
        original: Option<Original>,
    ) -> Result<Painting, Unmade> {
        let aspect = aspect.or(original.is_none().then_some(Aspect::Landscape));
        let answer = match &self.api {
            Api::OpenAi { quality } => self.ask_openai(prompt, aspect, quality.as_deref(), original).await?,
            Api::Fal { editor } => self.ask_fal(prompt, aspect, editor, original).await?,
        };
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let picture = [&answer["data"][0], &answer["images"][0], &answer["image"]]
            .into_iter()
            .find(|it| it.is_object());
        let painting = picture.and_then(|picture| {
            let url = picture["url"].as_str();
            let inline =
                url.and_then(|url| url.strip_prefix("data:")?.split_once(";base64,")).map(|(_, data)| data);
            match picture["b64_json"].as_str().filter(|data| !data.is_empty()).or(inline) {
                Some(data) => BASE64_STANDARD.decode(data).ok().map(Painting::Bytes),
                None => url.map(|url| Painting::At(url.to_owned())),
            }
        });
        painting.ok_or_else(|| self.service.sent_no("picture"))
    }

    async fn ask_openai(
        &self,
        prompt: &str,
        aspect: Option<Aspect>,
        quality: Option<&str>,
        original: Option<Original>,
    ) -> Result<Vec<u8>, Unmade> {
        let size = aspect.map(|aspect| PIXELS[aspect as usize]);
        let fields =
            [("model", Some(&*self.model)), ("prompt", Some(prompt)), ("size", size), ("quality", quality)];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?.to_owned())));
        let Some((bytes, kind)) = original else {
            let body: Value = fields.collect();
            return self.service.post("/images/generations", |request| request.json(&body)).await;
        };
        let file = Part::bytes(bytes).file_name(kind.replace('/', ".")).mime_str(kind);
        let file = file.map_err(|error| Unmade { problem: error.to_string(), may_be_charged: false })?;
        let form = fields.fold(Form::new(), |form, (name, value)| form.text(name, value)).part("image", file);
        self.service.post("/images/edits", |request| request.multipart(form)).await
    }

    async fn ask_fal(
        &self,
        prompt: &str,
        aspect: Option<Aspect>,
        editor: &str,
        original: Option<Original>,
    ) -> Result<Vec<u8>, Unmade> {
        let application = if original.is_some() { editor } else { &self.model };
        let mut body = json!({"prompt": prompt});
        if let Some(aspect) = aspect {
            let (field, values) = match &self.model {
                name if name.contains("nano-banana") || name.contains("/krea/") => {
                    ("aspect_ratio", ["16:9", "1:1", "9:16"])
                }
                name if name.contains("gpt-image-1") => ("image_size", PIXELS),
                name if name.contains("gpt-image-2") => {
                    ("image_size", ["landscape_4_3", "square_hd", "portrait_4_3"])
                }
                _ => ("image_size", ["landscape_16_9", "square_hd", "portrait_16_9"]),
            };
            body[field] = values[aspect as usize].into();
        }
        if let Some((bytes, kind)) = original {
            body["image_urls"] = json!([format!("data:{kind};base64,{}", BASE64_STANDARD.encode(bytes))]);
        }
        self.service.post(&format!("/{}", application.trim_matches('/')), |request| request.json(&body)).await
    }
}
