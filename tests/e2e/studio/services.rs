//! OpenAI's speech and image APIs, ElevenLabs and fal, as their Python SDKs describe them. Each takes
//! only its own key and the fields that it knows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Multipart, Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::harness::{eventually, serve};

pub const OPENAI_KEY: &str = "key-of-the-first-studio";
pub const ELEVENLABS_KEY: &str = "key-of-the-second-studio";
pub const FAL_KEY: &str = "key-of-the-third-studio";

type Answer<T> = Result<T, (StatusCode, Json<Value>)>;

#[derive(Clone)]
pub struct Services {
    asked: Arc<Mutex<Vec<Value>>>,
    held: watch::Sender<bool>,
    pub origin: String,
}

pub fn png(mark: &str) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n", mark.as_bytes()].concat()
}

/// The first and last page headers of two seconds of Ogg Opus, and then `words`.
pub fn opus(words: &str) -> Vec<u8> {
    [b"OggS".as_slice(), &[0; 24], b"OpusHeadOggS\0\x04", &96_000_i64.to_le_bytes(), words.as_bytes()]
        .concat()
}

fn audio(format: &str, words: &str) -> Vec<u8> {
    if format.starts_with("opus") { opus(words) } else { format!("ID3{words}").into() }
}

impl Services {
    pub async fn start() -> Self {
        let services = Self { asked: Arc::default(), held: watch::Sender::new(false), origin: String::new() };
        let download = async |headers: HeaderMap| {
            if headers.contains_key("authorization") {
                Err(StatusCode::BAD_REQUEST)
            } else {
                Ok(png("from fal"))
            }
        };
        let router = Router::new()
            .route("/v1/audio/speech", post(speech))
            .route("/v1/images/generations", post(generation))
            .route("/v1/images/edits", post(edit))
            .route("/v1/text-to-speech/{voice}", post(elevenlabs))
            .route("/fal-ai/{*application}", post(fal))
            .route("/made.png", get(download));
        Self { origin: serve(router.with_state(services.clone())).await, ..services }
    }

    pub fn asked(&self) -> Vec<Value> {
        self.asked.lock().unwrap().clone()
    }

    pub fn last(&self) -> Value {
        self.asked().pop().unwrap()
    }

    pub async fn reached(&self, count: usize) {
        eventually("a call to the service", async || (self.asked().len() >= count).then_some(())).await;
    }

    pub fn hold(&self, held: bool) {
        self.held.send_replace(held);
    }

    /// The first `required` of `fields` must be there, and no others may be.
    async fn take(
        &self,
        headers: &HeaderMap,
        key: (&str, String),
        body: &Value,
        fields: &str,
        required: usize,
    ) -> Answer<()> {
        let keys: Vec<_> = ["authorization", "xi-api-key"]
            .into_iter()
            .filter_map(|name| Some((name, headers.get(name)?.to_str().unwrap().to_owned())))
            .collect();
        let mut noted = body.clone();
        noted["keys"] = json!(keys);
        self.asked.lock().unwrap().push(noted);
        self.held.subscribe().wait_for(|held| !held).await.unwrap();
        let fields: Vec<_> = fields.split(' ').collect();
        let is_whole = fields[..required].iter().all(|field| body[field].is_string())
            && body.as_object().unwrap().keys().all(|field| fields.contains(&field.as_str()));
        if keys != [key] {
            Err((StatusCode::UNAUTHORIZED, Json(json!({"detail": "Invalid key"}))))
        } else if !is_whole || body.to_string().contains("forbidden") {
            Err((StatusCode::UNPROCESSABLE_ENTITY, Json(json!({"detail": [{"msg": "Not acceptable here"}]}))))
        } else {
            Ok(())
        }
    }
}

fn bearer() -> (&'static str, String) {
    ("authorization", format!("Bearer {OPENAI_KEY}"))
}

async fn speech(
    State(services): State<Services>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Answer<Vec<u8>> {
    services.take(&headers, bearer(), &body, "input model voice response_format speed", 3).await?;
    Ok(audio(body["response_format"].as_str().unwrap_or("mp3"), body["input"].as_str().unwrap()))
}

async fn elevenlabs(
    State(services): State<Services>,
    Path(voice): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Answer<Vec<u8>> {
    services
        .take(&headers, ("xi-api-key", ELEVENLABS_KEY.to_owned()), &body, "text model_id voice_settings", 1)
        .await?;
    assert!(["opus_48000_64", "mp3_44100_128"].contains(&query["output_format"].as_str()));
    Ok(audio(&query["output_format"], &format!("{voice}: {}", body["text"].as_str().unwrap())))
}

async fn generation(
    State(services): State<Services>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Answer<Json<Value>> {
    services.take(&headers, bearer(), &body, "prompt model size quality", 2).await?;
    Ok(Json(json!({"created": 1, "data": [{"b64_json": BASE64_STANDARD.encode(png("new"))}]})))
}

async fn edit(
    State(services): State<Services>,
    headers: HeaderMap,
    mut form: Multipart,
) -> Answer<Json<Value>> {
    let mut body = json!({});
    while let Some(field) = form.next_field().await.unwrap() {
        let name = field.name().unwrap().to_owned();
        assert_eq!(name == "image", field.file_name().is_some() && field.content_type() == Some("image/png"));
        body[name] = String::from_utf8_lossy(&field.bytes().await.unwrap()).into();
    }
    services.take(&headers, bearer(), &body, "prompt model image size quality", 3).await?;
    Ok(Json(json!({"created": 1, "data": [{"b64_json": BASE64_STANDARD.encode(png("edited"))}]})))
}

async fn fal(
    State(services): State<Services>,
    Path(application): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Answer<Json<Value>> {
    let fields =
        if application.ends_with("/edit") { "prompt image_urls image_size" } else { "prompt image_size" };
    services.take(&headers, ("authorization", format!("Key {FAL_KEY}")), &body, fields, 1).await?;
    Ok(Json(json!({"images": [{"url": format!("http://{}/made.png", headers["host"].to_str().unwrap())}]})))
}
