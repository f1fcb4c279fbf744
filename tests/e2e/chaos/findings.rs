//! Faults that chaos has brought out, each on its own.

use super::process::{Process, log_path};
use crate::harness::{ADA, Discord, Fault, Platform, Reply, Slack, World, discord, slack};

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

    assert!(slack.calls("conversations.replies").iter().all(|call| call.params["oldest"].is_string()));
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
