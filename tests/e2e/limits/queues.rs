//! What piles up while a chat, an engine or a command is slow.

use std::fs::File;
use std::time::SystemTime;

use axum::Router;
use serde_json::json;

use super::chats::png;
use super::{copy_rows, count, edge};
use crate::harness::{ADA, BOB, Fault, Reply, User, Words, World, eventually, serve};

#[tokio::test]
async fn answers_to_commands() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::RateLimit(3600).on("sendMessage"));
    let waiting_after = async |commands: usize| {
        ada.says("/status");
        let done = || count(&world, "SELECT count(*) FROM inbox WHERE state = 'done'");
        eventually("the command", async || (done() == commands).then_some(())).await;
        let notices = count(&world, "SELECT count(*) FROM outbox WHERE parcel LIKE '%I left some out%'");
        (count(&world, "SELECT count(*) FROM outbox") - notices, notices)
    };
    assert_eq!(waiting_after(1).await, (1, 0));
    let answers = "INSERT INTO outbox (platform, chat, scope, parcel, created_at)
        SELECT platform, chat, scope, parcel, created_at FROM outbox, copies";
    copy_rows(&world, 998, answers);

    assert_eq!(waiting_after(2).await, (1000, 0));
    assert_eq!(waiting_after(3).await, (1000, 1));
    assert_eq!(waiting_after(4).await, (1000, 1));
}

#[tokio::test]
async fn files_that_wait_to_be_sent() {
    edge(4_000_000_000, "Here.", "too many files*ask again later", async |total| {
        let world = World::start().await;
        world.home.write("workspace/plan.txt", "Tea");
        // Sparse, so it takes no room.
        world.home.write("spool/earlier", "");
        File::create(world.home.path("spool/earlier")).unwrap().set_len(total as u64 - 3).unwrap();
        world.model.will_say("Here.\nMEDIA:plan.txt");
        world.telegram.dm(ADA).asks("Go").await.text
    })
    .await;
}

#[tokio::test]
async fn images_that_are_kept() {
    for (total, is_kept) in [(200_000_000, true), (200_000_001, false)] {
        let world = World::start().await;
        let ada = world.telegram.dm(ADA);
        let show = async || {
            world.telegram.message(ADA, ada.place, world.telegram.media("photo", &png(100), "Look"));
            ada.hears("echo").await;
        };
        show().await;
        let gallery = world.home.path("images").read_dir().unwrap().next().unwrap().unwrap().path();
        let first = gallery.read_dir().unwrap().next().unwrap().unwrap().path();
        let later = File::create(gallery.join("later")).unwrap();
        later.set_len(total - 200).unwrap();
        File::open(&first).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();

        show().await;
        assert_eq!((first.exists(), gallery.join("later").exists()), (is_kept, true));
        assert_eq!(
            world.model.last_request().as_ref().matches("data:image/png").count(),
            1 + usize::from(is_kept)
        );
    }
}

#[tokio::test]
async fn answers_that_wait_to_be_spoken() {
    let engine = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let openai = json!({"base_url": engine, "api_key": "key-of-the-silent-engine"});
    let world = World::start_with(json!({"tts": {"provider": "openai", "openai": openai}})).await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/voice tts").await.has("every answer");
    for n in 0..17 {
        ada.chats(&format!("Message {n}")).await;
    }
    world.daemon.logs("not spoken, since 16 others wait").await;
    assert_eq!(world.daemon.log().matches("not spoken").count(), 1);
}

#[tokio::test]
#[ignore = "starts 65 commands"]
async fn background_commands_of_all_members() {
    let members: Vec<_> = (0..5).map(|n| User { id: BOB.id + n, ..BOB }).collect();
    let ids: Vec<_> = [ADA].iter().chain(&members).map(|user| user.id.to_string()).collect();
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOWED_USERS", &ids.join(","));
    world.daemon.start().await;
    let start = async |user: User| {
        world.model.will_call("terminal", json!({"command": "cat", "background": true}));
        world.model.will(Reply::say("Started."));
        world.telegram.dm(user).asks("Go").await.has("Started.");
        world.model.last_request().result()
    };
    for n in 1..64 {
        start(members[n % 5]).await.has("background").lacks("too many");
    }
    edge(64, "background", "too many*try later", async |n| start(members[n % 5]).await).await;
    start(ADA).await.has("background").lacks("too many");
    world.daemon.stop().await;
}
