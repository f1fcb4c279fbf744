use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::services::{OPENAI_KEY, Services, opus};
use crate::harness::discord::Permission;
use crate::harness::{ADA, Discord, EVE, Fault, Person, Platform, Slack, Words, World, eventually};

async fn stopped() -> (World, Services) {
    let (world, services) = (World::stopped().await, Services::start().await);
    let openai = json!({"base_url": format!("{}/v1", services.origin), "api_key": OPENAI_KEY});
    world.home.set("tts", json!({"provider": "openai", "openai": openai, "max_text_length": 150}));
    (world, services)
}

async fn speaking() -> (World, Services, Person) {
    let (mut world, services) = stopped().await;
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/voice tts").await.has("every answer");
    (world, services, ada)
}

async fn answers(world: &World, person: &Person, text: &str) {
    world.model.will_say(text);
    assert_eq!(person.asks("Go").await.text, text);
}

/// The very next post is a voice note of `words`.
async fn hears_aloud(person: &Person, words: &str) {
    let note = person.next().await.file.expect("a voice note");
    assert_eq!(
        (note.kind.as_str(), String::from_utf8_lossy(&note.bytes)),
        ("voice", String::from_utf8_lossy(&opus(words)))
    );
}

#[tokio::test]
async fn only_the_words_are_read_out() {
    let (world, _services, ada) = speaking().await;
    let long = "This is one sentence of many. ".repeat(9);
    for (markdown, words) in [
        (
            "# Plan\n\n- Open `a.txt`\n- **Run** `rm -r x` [it](https://a.test/x)\n\n```sh\nls\n```",
            "Plan.\nOpen a.txt.\nRun it.",
        ),
        (
            "See https://www.a.test/x?y=1.\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\nMEDIA:none.png",
            "See a.test.\na, b.\n1, 2.",
        ),
        (&long, &long[..149]),
    ] {
        world.model.will_say(markdown);
        ada.asks("Go").await;
        hears_aloud(&ada, words).await;
    }
    world.model.will_say(&format!("It is {OPENAI_KEY}."));
    ada.asks("Go").await;
    String::from_utf8_lossy(&ada.gets_file("voice.ogg").await.bytes).has("It is").lacks(OPENAI_KEY);
}

#[tokio::test]
async fn auto_tts_answers_voice_with_voice_until_a_chat_chooses() {
    let (mut world, services) = stopped().await;
    world.home.set("voice.auto_tts", true);
    world.home.set("stt.echo_transcripts", false);
    world.home.set_env("PETASOS_LOCAL_STT_COMMAND", "cat");
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.daemon.start().await;
    let (ada, eve) = (world.telegram.dm(ADA), world.telegram.dm(EVE));
    let speaks = async |person: &Person, answer: &str| {
        world.model.will_say(answer);
        world.telegram.message(person.user, person.place, world.telegram.media("voice", b"Hello", ""));
        person.hears(answer).await;
    };

    speaks(&eve, "For a guest.").await;
    answers(&world, &ada, "Typed.").await;
    speaks(&ada, "Spoken.").await;
    hears_aloud(&ada, "Spoken.").await;
    ada.asks("/voice").await.has("off");
    speaks(&ada, "Silent.").await;
    ada.asks("/new").await;
    ada.asks("/voice status").await.has("off");
    ada.asks("/voice loud").await.has("on, off, tts or status");
    assert_eq!(services.asked().len(), 1);
}

#[tokio::test]
async fn a_slow_or_failing_engine_holds_up_no_text() {
    let (world, services, ada) = speaking().await;
    services.hold(true);
    answers(&world, &ada, "One.").await;
    answers(&world, &ada, "Two.").await;
    services.hold(false);
    hears_aloud(&ada, "One.").await;
    hears_aloud(&ada, "Two.").await;

    answers(&world, &ada, "It is forbidden.").await;
    ada.next().await.has("could not speak").has("Not acceptable here");
}

#[tokio::test]
async fn what_was_stopped_or_cut_off_by_a_crash_is_not_spoken_later() {
    let (mut world, services, ada) = speaking().await;
    services.hold(true);
    answers(&world, &ada, "One.").await;
    services.reached(1).await;
    assert_eq!(ada.asks("/stop").await.text, "Stopped.");

    answers(&world, &ada, "Two.").await;
    services.reached(2).await;
    let waiting = "SELECT count(*) = 0 FROM outbox WHERE state = 'waiting'";
    let is_sent = async || {
        world.home.database().query_row(waiting, [], |row| row.get::<_, bool>(0)).unwrap().then_some(())
    };
    eventually("an empty outbox", is_sent).await;
    world.daemon.kill().await;
    services.hold(false);
    world.daemon.start().await;

    answers(&world, &ada, "Three.").await;
    hears_aloud(&ada, "Three.").await;
    assert_eq!(services.asked().len(), 3);
}

#[tokio::test]
async fn a_voice_note_that_arrived_just_before_a_crash_is_not_repeated() {
    let (mut world, _services, ada) = speaking().await;
    world.telegram.inject(Fault::TakenUnanswered.on("sendVoice").times(1));
    answers(&world, &ada, "One.").await;
    hears_aloud(&ada, "One.").await;

    world.daemon.kill().await;
    world.daemon.start().await;

    answers(&world, &ada, "Two.").await;
    hears_aloud(&ada, "Two.").await;
}

#[tokio::test]
async fn wav_is_encoded_if_an_encoder_takes_it() {
    let mut world = World::stopped().await;
    world.home.set("tts.providers.mine.command", "printf RIFF; cat");
    world.home.write("bin/encoded", opus("encoded"));
    let encoded = world.home.path("bin/encoded");
    for (name, takes) in [("opusenc", "RIFFOne"), ("ffmpeg", "RIFFTwo")] {
        let path = format!("bin/{name}");
        world.home.write(&path, format!("#!/bin/sh\ngrep -q {takes} && cat '{}'", encoded.display()));
        std::fs::set_permissions(world.home.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
    }
    world.daemon.env.insert("PATH", format!("{}:/usr/bin:/bin", world.home.path("bin").display()).into());
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/voice tts").await;

    for text in ["One.", "Two."] {
        answers(&world, &ada, text).await;
        hears_aloud(&ada, "encoded").await;
    }
    answers(&world, &ada, "Three.").await;
    assert_eq!(&*ada.gets_file("voice.wav").await.bytes, b"RIFFThree.");
}

#[tokio::test]
async fn discord_gets_a_voice_message_where_it_allows_one_and_slack_a_file() {
    let (mut world, _services) = stopped().await;
    let (discord, slack) = (Discord::join(&mut world).await, Slack::join(&mut world).await);
    world.connect().await;

    let ada = discord.group(ADA);
    ada.says("@pbot /voice tts");
    ada.hears("every answer").await;
    for kind in ["voice", "audio"] {
        ada.asks("@pbot Go").await.has("echo");
        assert_eq!(ada.gets_file("voice.ogg").await.kind, kind);
        discord.deny(Permission::SendVoiceMessages);
    }

    let ada = slack.dm(ADA);
    ada.asks("/voice tts").await.has("every answer");
    answers(&world, &ada, "One.").await;
    assert_eq!(*ada.gets_file("voice.ogg").await.bytes, *opus("One."));
}
