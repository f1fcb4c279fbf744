use serde_json::json;

use super::services::{ELEVENLABS_KEY, OPENAI_KEY, Services, opus};
use super::{billed, call, pass_on};
use crate::harness::{ADA, Words, World};

#[tokio::test]
async fn elevenlabs_makes_a_voice_note_or_a_file() {
    let (mut world, services) = (World::stopped().await, Services::start().await);
    world.home.set(
        "tts",
        json!({"price": 100_000, "elevenlabs": {"base_url": services.origin, "voice_id": "ann"}}),
    );
    world.home.set_env("ELEVENLABS_API_KEY", ELEVENLABS_KEY);
    world.home.set_env("OPENAI_API_KEY", OPENAI_KEY);
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    let result = call(&world, &ada, "text_to_speech", json!({"text": "Good *day*!!"})).await;
    pass_on(&world, &ada, &result);
    let note = ada.gets_file("voice.ogg").await;
    assert_eq!((note.kind.as_str(), &*note.bytes), ("voice", &*opus("ann: Good day!!")));

    let to_keep = json!({"text": "Hello", "output_path": "talks/hello.mp3"});
    call(&world, &ada, "text_to_speech", to_keep.clone()).await.has("hello.mp3");
    assert_eq!(world.home.read("workspace/talks/hello.mp3"), "ID3ann: Hello.");
    for (arguments, refusal) in [
        (to_keep, "exists already"),
        (json!({"text": "Hello", "output_path": world.home.path("a.mp3")}), "outside what is granted"),
        (json!({"text": "word ".repeat(1000)}), "longer than 4000"),
        (json!({"text": "```\nls\n```"}), "nothing to say"),
    ] {
        call(&world, &ada, "text_to_speech", arguments).await.has(refusal);
    }
    assert_eq!(services.asked().len(), 2);
    assert_eq!(billed(&world, "speech")[0], ("eleven_multilingual_v2".to_owned(), 10, Some(1.0)));
}

#[tokio::test]
async fn openais_keys_do_not_go_to_another_server() {
    let (mut world, services) = (World::stopped().await, Services::start().await);
    let elsewhere = json!({"provider": "openai", "openai": {"base_url": format!("{}/v1", services.origin)}});
    world.home.set("tts", elsewhere.clone());
    world.home.set("image_gen", elsewhere);
    world.home.set_env("OPENAI_API_KEY", OPENAI_KEY);
    world.home.set_env("VOICE_TOOLS_OPENAI_KEY", OPENAI_KEY);
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    call(&world, &ada, "text_to_speech", json!({"text": "Hello"})).await.has("tts.openai.api_key");
    call(&world, &ada, "image_generate", json!({"prompt": "A fox"})).await.has("image_gen.openai.api_key");

    assert_eq!(services.asked().iter().map(|asked| &asked["keys"]).collect::<Vec<_>>(), [&json!([]); 2]);
}

#[tokio::test]
async fn a_command_gets_the_text_as_data() {
    let text = "It's $(echo run); \"this\" {output_path}.";
    for command in ["printf ID3; cat", "(printf ID3; cat \"{input_path}\") > {output_path}"] {
        let mut world = World::stopped().await;
        world.home.set(
            "tts",
            json!({"provider": "mine", "providers": {"mine": {"type": "command", "command": command}}}),
        );
        world.daemon.start().await;

        call(
            &world,
            &world.telegram.dm(ADA),
            "text_to_speech",
            json!({"text": text, "output_path": "a.mp3"}),
        )
        .await;

        assert_eq!(world.home.read("workspace/a.mp3"), format!("ID3{text}"));
        assert_eq!(billed(&world, "speech"), []);
    }
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let world = World::start_with(json!({"tts": {"provider": "edge"}})).await;

    world.cli(&["tools", "list"]).await.success().has("edge is not supported").has("FAL_KEY");
    world.telegram.dm(ADA).asks("/voice on").await.has("edge is not supported").has("tts.providers");
}
