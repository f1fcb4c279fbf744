//! What engines that speak and draw are given, what they may return, and how long they may take.

use std::time::Duration;

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::harness::{Reply, Words, World, serve};
use crate::limits::chats::png;
use crate::limits::{call_bridged, edge, letters, long_step, padded, run};

async fn with_command(engine: Value) -> World {
    World::start_with(json!({"tts": {"provider": "mine", "providers": {"mine": engine}}})).await
}

async fn with_service(service: Router) -> World {
    let openai = json!({"base_url": serve(service).await, "api_key": "key-of-the-studio"});
    let section = json!({"provider": "openai", "openai": openai});
    World::start_with(json!({"tts": section, "image_gen": section, "security.allow_private_urls": true}))
        .await
}

/// Into an MP3 file, which needs no encoder. Without a last full stop, the text would gain one.
async fn speak(world: &World, text: impl std::fmt::Display) -> String {
    std::fs::remove_file(world.home.path("workspace/a.mp3")).ok();
    call_bridged(world, "text_to_speech", json!({"text": format!("Say {text}."), "output_path": "a.mp3"}))
        .await
}

fn number_in(text: &Value) -> usize {
    text.as_str().unwrap().trim_matches(|sign: char| !sign.is_ascii_digit()).parse().unwrap()
}

#[tokio::test]
async fn text_to_speak() {
    let world = with_command(json!({"command": "printf ID3"})).await;
    edge(4000, "saved", "longer than 4000 characters*in parts", async |n| {
        speak(&world, letters(n - "Say .".len())).await
    })
    .await;
}

#[tokio::test]
async fn a_speech_commands_time() {
    let within = async |limit: u32| {
        with_command(json!({"command": "sleep $(tr -cd 0-9); printf ID3", "timeout": limit})).await
    };
    speak(&within(600).await, 1).await.has("saved");
    let world = within(1).await;
    speak(&world, 600).await.has("did not end within 1 s").has("`timeout`");

    for key in ["timeout", "timeout_seconds"] {
        edge(900, "exit 0", &format!("mine.{key}: is lowered to 900"), async |seconds| {
            world.home.set("tts.providers.mine", json!({"command": "true", key: seconds}));
            run(&world, &["config", "check"]).await
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "makes 160 MB of audio"]
async fn the_largest_audio() {
    let command =
        with_command(json!({"command": "printf ID3; head -c $(($(tr -cd 0-9) - 3)) /dev/zero"})).await;
    let read = async |Json(body): Json<Value>| padded("ID3", number_in(&body["input"]));
    for world in [command, with_service(Router::new().fallback(read)).await] {
        edge(40_000_000, "saved", "more than 40 MB", async |n| speak(&world, n).await).await;
    }
}

/// A service whose picture is at a URL. Its prompt is the picture's size, or with `is_slow` its seconds.
fn painter(is_slow: bool) -> Router {
    let paint = async move |headers: axum::http::HeaderMap, Json(body): Json<Value>| {
        let number = number_in(&body["prompt"]);
        if is_slow {
            tokio::time::sleep(Duration::from_secs(number as u64)).await;
        }
        Json(json!({"data": [{"url": format!("http://{}/{number}", headers["host"].to_str().unwrap())}]}))
    };
    Router::new()
        .route("/images/generations", post(paint))
        .route("/{size}", get(async |Path(size): Path<usize>| png(size)))
}

async fn draw(world: &World, number: usize) -> String {
    let call = json!({"name": "image_generate", "arguments": {"prompt": number.to_string()}});
    long_step(world, 300, Reply::call("tool_call", call)).await
}

#[tokio::test]
async fn a_drawn_picture() {
    let world = with_service(painter(false)).await;
    edge(25_000_000, "MEDIA:", "made, but not downloaded*25 MB", async |n| draw(&world, n).await).await;
}

#[tokio::test]
#[ignore = "waits 5 minutes"]
async fn a_drawings_time() {
    let taking = async |seconds| draw(&with_service(painter(true)).await, seconds).await;
    let (inside, past) = tokio::join!(taking(290), taking(310));
    inside.has("MEDIA:");
    past.has("did not answer within 300 s");
}
