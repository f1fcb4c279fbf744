use std::fs::File;
use std::time::SystemTime;

use serde_json::json;

use super::{files_in, open_to_guests, png};
use crate::harness::{ADA, BOB, EVE, Fault, Reply, Words, World, eventually};

fn tag(world: &World, name: &str) -> String {
    format!("MEDIA:{}", world.home.path(name).display())
}

#[tokio::test]
async fn tags_become_attachments_of_their_kind() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    for name in ["chart.png", "my song.mp3"] {
        world.home.write(&format!("workspace/{name}"), name);
    }
    world.home.write("workspace/poster.png", vec![1; 11_000_000]);
    let chart = tag(&world, "workspace/chart.png");

    world
        .model
        .will_say(&format!("Here.\n{chart}\nMEDIA:\"my song.mp3\"\nMEDIA:poster.png\n`MEDIA:/as/code.txt`"));
    assert_eq!(ada.asks("Show me").await.text, "Here.\nMEDIA:/as/code.txt");
    let photo = ada.gets_file("chart.png").await;
    assert_eq!((photo.kind.as_str(), &*photo.bytes), ("photo", b"chart.png".as_slice()));
    assert_eq!(ada.gets_file("my song.mp3").await.kind, "audio");
    assert_eq!(ada.gets_file("poster.png").await.kind, "document");
    world.model.last_request().system().has("MEDIA:");

    world.model.will_say(&format!("[[as_document]] [[audio_as_voice]]\n{chart}\nMEDIA:'my song.mp3'"));
    ada.says("Again");
    assert_eq!(ada.gets_file("chart.png").await.kind, "document");
    assert_eq!(ada.gets_file("my song.mp3").await.kind, "voice");
    ada.chats("Thanks").await;
    assert_eq!(files_in(&world, "spool"), 0);
}

#[tokio::test]
async fn words_too_long_for_a_caption_are_a_message_of_their_own() {
    let world = World::start().await;
    let (ada, words) = (world.telegram.dm(ADA), "word ".repeat(300) + "end");
    world.home.write("workspace/a.png", png("a"));
    world.model.will_say(&format!("{words}\nMEDIA:a.png"));

    assert_eq!(ada.asks("Show me").await.text, words);

    assert_eq!(ada.gets_file("a.png").await.kind, "photo");
    assert!(world.telegram.calls("sendPhoto")[0].params["caption"].is_null());
}

#[tokio::test]
async fn a_file_named_before_a_tool_call_goes_once_also_after_a_crash() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/a.png", png("a"));
    let call =
        json!({"index": 0, "id": "c1", "type": "function", "function": {"name": "todo", "arguments": "{}"}});
    world.model.will(Reply::deltas(vec![json!({"content": "MEDIA:a.png"}), json!({"tool_calls": [call]})]));
    let next_step = world.model.will_hold(Reply::say("Lost."));
    world.model.will_say("Done.");

    ada.says("Draw");
    next_step.reached().await;
    world.daemon.kill().await;
    world.daemon.start().await;

    ada.hears("Done.").await;
    ada.gets_file("a.png").await;
    ada.chats("Thanks").await;
    ada.chats("Nothing more came").await;
}

#[tokio::test]
async fn what_may_not_or_cannot_be_sent_is_named() {
    let world = open_to_guests().await;
    let (ada, bob, eve) = (world.telegram.dm(ADA), world.telegram.dm(BOB), world.telegram.dm(EVE));
    world.home.write("workspace/diary.txt", "private");
    world.home.write("workspace/empty.txt", "");
    File::create(world.home.path("workspace/film.mp4")).unwrap().set_len(60_000_000).unwrap();
    std::os::unix::fs::symlink(world.home.path(".env"), world.home.path("workspace/link.txt")).unwrap();

    for (person, file, why) in [
        (&ada, "workspace/gone.txt", "does not exist"),
        (&ada, "workspace/empty.txt", "it is empty"),
        (&ada, "workspace/film.mp4", "it has 60 MB"),
        (&ada, ".env", "refused"),
        (&ada, "workspace/link.txt", "refused"),
        (&bob, "workspace/diary.txt", "refused"),
        (&eve, "workspace/diary.txt", "guests"),
    ] {
        world.model.will_say(&format!("Here.\n{}", tag(&world, file)));
        let name = file.rsplit('/').next().unwrap();
        person.asks("Send it").await.has("Here.").has(&format!("could not attach {name}")).has(why);
        person.chats("Nothing more came").await;
    }
    world.model.last_request().system().lacks("MEDIA:");
}

#[tokio::test]
async fn a_waiting_file_outlives_a_swap_and_a_sweep_and_is_marked_if_in_doubt() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/a.txt", "checked");
    world.telegram.inject(Fault::Stall.on("sendDocument").times(1));
    world.model.will_say("MEDIA:a.txt");
    ada.says("Send it");
    world.telegram.failed("sendDocument", 1).await;
    world.daemon.kill().await;

    world.home.write("workspace/a.txt", "swapped");
    world.home.write("spool/stray", "left by a crash");
    for entry in world.home.path("spool").read_dir().unwrap() {
        File::open(entry.unwrap().path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    world.telegram.inject(Fault::SERVER_ERROR.on("sendDocument"));
    world.daemon.start().await;
    eventually("the sweep", async || (!world.home.path("spool/stray").exists()).then_some(())).await;
    world.telegram.heal();

    assert_eq!(&*ada.hears("may be a repeat").await.file.unwrap().bytes, b"checked");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_of_50_mb_passes_both_ways_in_little_memory() {
    let world = World::start_with(json!({"platforms.telegram.extra.local_mode": true})).await;
    let ada = world.telegram.dm(ADA);
    world.telegram.act_as_local_server();
    let content = b"0123456789".repeat(5_000_000);
    ada.chats("Warm up").await;
    let before = world.daemon.peak_memory_kb();

    world.model.will_say("MEDIA:attachments/big.bin");
    ada.sends_file("big.bin", &content, "Send it back");
    assert!(*ada.gets_file("big.bin").await.bytes == content);

    let added = world.daemon.peak_memory_kb().saturating_sub(before);
    println!("the peak of resident memory rose by {added} kB, from {before} kB");
    assert!(added < 20_000, "{added} kB");
}
