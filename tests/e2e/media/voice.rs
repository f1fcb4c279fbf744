use axum::extract::Multipart;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{last_message, send};
use crate::harness::{ADA, Words, World, serve};

const KEY: &str = "key-of-the-speech-service";

/// Hears what follows the Ogg signature.
async fn transcribe(headers: HeaderMap, mut form: Multipart) -> (StatusCode, Json<Value>) {
    let (mut model, mut heard) = (String::new(), None);
    while let Some(field) = form.next_field().await.unwrap() {
        match (field.name().unwrap(), field.file_name()) {
            ("model", None) => model = field.text().await.unwrap(),
            ("file", Some(name)) if name.ends_with(".ogg") => {
                heard = field.text().await.unwrap().strip_prefix("OggS").map(str::to_owned);
            }
            _ => {}
        }
    }
    match heard.filter(|_| headers["authorization"] == format!("Bearer {KEY}") && model == "whisper-1") {
        Some(text) => (StatusCode::OK, Json(json!({"text": text}))),
        None => (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": "Invalid file format."}}))),
    }
}

#[tokio::test]
async fn a_voice_note_becomes_what_was_typed() {
    let mut world = World::stopped().await;
    let service = serve(Router::new().route("/v1/audio/transcriptions", post(transcribe))).await;
    world.home.set("stt.provider", "openai");
    world.home.set("stt.openai.base_url", format!("{service}/v1"));
    world.home.set_env("VOICE_TOOLS_OPENAI_KEY", KEY);
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    send(&world, &ada, world.telegram.media("voice", b"OggS Buy milk", ""));
    assert_eq!(ada.next().await.text, "🎙️ Buy milk");
    ada.hears("Buy milk").await;
    world.model.last_request().lacks("OggS");
    assert_eq!(world.sessions().await[0]["messages"][0]["content"], "Buy milk");
    assert_eq!(ada.asks("/retry").await.text, "echo: Buy milk");

    send(&world, &ada, world.telegram.media("voice", b"noise", ""));
    ada.hears("could not be transcribed").await.has("Invalid file format");
    ada.hears("echo").await;
    last_message(&world).has("Invalid file format");

    let topic = world.telegram.topic(ADA, 7);
    send(&world, &topic, world.telegram.media("voice", b"OggS Buy eggs", "@pbot"));
    assert_eq!(topic.next().await.text, "🎙️ Buy eggs");
    topic.hears("Buy eggs").await;
    world.model.last_request().lacks("OggS").lacks("milk");
}

#[tokio::test]
async fn a_local_command_answers_on_its_output_or_in_a_file() {
    for (command, heard) in [
        ("cat", "echo: [Attached"),
        ("cp {input_path} '{output_dir}/the words.txt'", "echo: [Attached"),
        ("false {input_path}", "PETASOS_LOCAL_STT_COMMAND failed"),
        ("", "no transcriber is set up"),
    ] {
        let mut world = World::stopped().await;
        world.home.set("stt.echo_transcripts", false);
        world.home.set_env("HERMES_LOCAL_STT_COMMAND", command);
        world.daemon.start().await;
        let ada = world.telegram.dm(ADA);
        let mut note = world.telegram.media("voice", b"Buy milk\n", "");
        note["voice"]["file_name"] = "a b; $(c).oga".into();

        send(&world, &ada, note);

        assert_eq!(ada.hears(heard).await.mentions("Buy milk"), command.starts_with('c'));
    }
}

#[tokio::test]
async fn hermess_built_in_whisper_is_named_as_missing() {
    let world = World::stopped().await;
    world.home.set("stt.provider", "local");

    world.cli(&["config", "check"]).await.stderr.has("PETASOS_LOCAL_STT_COMMAND");
}
