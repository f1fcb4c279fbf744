//! How many turns and commands run side by side.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use crate::harness::{ADA, Reply, Words, World, eventually};
use crate::limits::{count, numbered};

#[tokio::test]
#[ignore = "runs 257 turns"]
async fn turns() {
    let world = World::start().await;
    let topics = numbered(257, |n| world.telegram.topic(ADA, n as i64 + 2));
    let holds = numbered(256, |_| world.model.will_hold(Reply::say("Done.")));
    for (topic, hold) in topics.iter().zip(&holds) {
        topic.says("@pbot work");
        hold.reached().await;
    }

    topics[256].says("@pbot me too");
    world.telegram.dm(ADA).asks("/status").await;
    assert_eq!((world.model.calls(), count(&world, "SELECT count(*) FROM turns")), (256, 256));
    holds[0].release();
    topics[0].hears("Done.").await;
    topics[256].hears("me too").await;
}

#[tokio::test]
async fn commands_that_pass_a_turn() {
    let wait = json!({"command": "exec < gate$1; : > begun$1; cat; echo Through", "timeout": 600});
    let world = World::start_with(json!({"quick_commands.wait": wait})).await;
    let path = |name: &str, n: usize| world.home.path(&format!("{name}{n}"));
    let begins = async |n| eventually("the command", async || path("begun", n).exists().then_some(())).await;
    // Each command ends when its named pipe is closed.
    assert!(Command::new("mkfifo").args(numbered(17, |n| path("gate", n))).status().unwrap().success());
    let mut gates = numbered(17, |n| File::options().read(true).write(true).open(path("gate", n)).unwrap());
    let topics = numbered(17, |n| world.telegram.topic(ADA, n as i64 + 2));
    for (n, topic) in topics.iter().enumerate().take(16) {
        topic.says(&format!("/wait@pbot {n}"));
        begins(n).await;
    }

    topics[16].says("/wait@pbot 16");
    world.telegram.dm(ADA).chats("Turns go on").await;
    assert_eq!(count(&world, "SELECT count(*) FROM inbox WHERE state = 'waiting'"), 1);
    gates.remove(0);
    topics[0].next().await.has("Through");
    begins(16).await;
    gates.clear();
    for topic in &topics[1..] {
        topic.hears("Through").await;
    }
}
