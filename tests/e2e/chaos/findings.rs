//! Rare cases that a chaos run meets only by luck, each on its own.

use rustix::process::Signal;
use serde_json::json;

use super::process::{Process, log_path};
use crate::harness::model::Hold;
use crate::harness::{ADA, Discord, Fault, Platform, Reply, Slack, Words, World, discord, slack};

#[tokio::test]
async fn a_part_that_was_written_over_its_preview_stays_after_a_crash() {
    let mut world = World::start_with(json!({"streaming.enabled": true})).await;
    let (ada, hold) = (world.telegram.dm(ADA), Hold::default());
    let rest = format!("{}The end.", "More words. ".repeat(500));
    world.model.will(Reply::Halting("The start of a long answer. ", hold.clone(), rest));
    ada.asks("Take your time").await.has("▍");
    world.telegram.inject(Fault::Stall.on("sendMessage").times(1));
    hold.release();
    world.telegram.failed("sendMessage", 1).await;

    world.daemon.kill().await;
    world.daemon.start().await;

    ada.hears_up_to("The end.").await;
    ada.chats("Thanks").await;
    ada.screen()[0].has("The start").lacks("▍");
}

#[tokio::test]
async fn discord_does_not_take_an_identical_earlier_reply_for_an_unconfirmed_one() {
    let mut world = World::stopped().await;
    let discord = Discord::join(&mut world).await;
    let ada = discord.dm(ADA);
    world.model.otherwise(|_| Reply::say("Noted."));
    world.connect().await;
    ada.asks("One").await;
    discord.inject(Fault::Stall.on(discord::SEND).times(1));
    ada.says("Two");
    discord.failed(discord::SEND, 1).await;

    world.daemon.kill().await;
    world.home.database().execute("UPDATE outbox SET created_at = created_at - 600000", []).unwrap();
    world.model.will_say("The end.");
    world.connect().await;
    ada.says("Three");

    ada.hears_up_to("The end.").await;
    assert_eq!(ada.screen(), ["Noted.", "Noted.", "The end."]);
}

#[tokio::test]
async fn a_new_slack_post_waits_for_the_missed_ones_while_history_fails() {
    let mut world = World::stopped().await;
    let slack = Slack::join(&mut world).await;
    let ada = slack.dm(ADA);
    world.connect().await;
    ada.chats("Hello").await;
    world.daemon.stop().await;
    ada.says("Missed");
    slack.inject(Fault::Stall.on("users.conversations"));
    slack.inject(Fault::SERVER_ERROR.on("conversations.history").times(2));
    world.connect().await;

    ada.says("Live");

    ada.hears("echo: Missed").await;
    ada.hears("echo: Live").await;
}

#[tokio::test]
async fn slack_reads_back_only_the_end_of_a_thread() {
    let mut world = World::stopped().await;
    let slack = Slack::join(&mut world).await;
    let ada = slack.in_thread(ADA);
    world.connect().await;
    slack.inject(Fault::TakenBadGateway.on(slack::SEND).times(1));

    ada.asks("@pbot first").await;
    ada.asks("second").await;

    let reads = slack.calls("conversations.replies");
    assert!(!reads.is_empty() && reads.iter().all(|call| call.params["oldest"].is_string()), "{reads:?}");
}

#[tokio::test]
async fn a_limit_on_the_size_of_files_is_a_full_disk() {
    let world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    let mut gateway = Process::new(&world.daemon, log_path(0, 0));
    gateway.start();
    ada.chats("Hello").await;

    gateway.limit_files(Some(0));
    ada.says("Unstored");
    ada.hears("disk is full").await;
    gateway.limit_files(None);

    ada.hears_up_to("echo: Unstored").await;
}

#[tokio::test]
async fn the_signal_of_that_limit_does_not_end_the_gateway() {
    let mut world = World::start().await;

    world.daemon.signal(Signal::XFSZ);

    world.telegram.dm(ADA).chats("Still there?").await;
}
