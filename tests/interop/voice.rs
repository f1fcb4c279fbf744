//! espeak-ng speaks to the agent through Whisper, and Piper speaks its answer.

use std::process::Command;

use super::from_script;
use crate::harness::{ADA, Words, World};

fn output_of(line: &str) -> Vec<u8> {
    let output = Command::new("sh").args(["-c", line]).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[tokio::test]
#[ignore = "needs Whisper, Piper, espeak-ng and opusenc; use tests/interop/run voice"]
async fn a_spoken_sentence_is_heard_and_answered_aloud() {
    let (programs, root) = (from_script("INTEROP_VOICE"), env!("CARGO_MANIFEST_DIR"));
    let whisper =
        format!("'{programs}/bin/python' '{root}/tests/interop/local_whisper.py' hear '{programs}/whisper'");
    let mut world = World::stopped().await;
    world.home.set_env("PETASOS_LOCAL_STT_COMMAND", &format!("env {whisper} {{input_path}}"));
    world.home.set("tts.provider", "piper");
    world.home.set(
        "tts.piper.voice",
        format!("{programs}/piper/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    );
    world.daemon.env.insert("PATH", format!("{programs}/bin:{}", std::env::var("PATH").unwrap()).into());
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/voice on").await.has("piper");

    let note = output_of(
        "espeak-ng -s 140 --stdout 'Please remind me to buy milk tomorrow morning.' | opusenc --quiet --ignorelength - -",
    );
    world.model.will_say("I will **remind you** in the morning.\n\n```\nbanana banana\n```");
    world.telegram.message(ada.user, ada.place, world.telegram.media("voice", &note, ""));

    ada.hears("🎙️").await;
    ada.hears("I will remind you").await;
    let heard = world.model.last_request().texts("user").pop().unwrap();
    heard.to_lowercase().has("remind me to buy milk tomorrow morning");

    let answer = ada.gets_file("voice.ogg").await;
    assert_eq!((answer.kind.as_str(), &answer.bytes[28..36]), ("voice", b"OpusHead".as_slice()));
    world.home.write("answer.ogg", &answer.bytes);
    let spoken = output_of(&format!("{whisper} '{}'", world.home.path("answer.ogg").display()));
    let spoken = String::from_utf8(spoken).unwrap();
    println!("The model read: {heard}\nPiper said: {spoken}");
    spoken.to_lowercase().has("remind you in the morning").lacks("banana");
}
