//! Polling: whatever Telegram hands over is handled, once.

use serde_json::json;

use crate::harness::{ADA, BOB, Fault, Reply, Words, World, eventually};

#[tokio::test]
async fn a_backlog_gets_one_turn_for_each_message_in_order() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    ada.says("One");
    ada.says("Two");
    ada.says("Three");

    world.daemon.start().await;

    ada.hears("echo: One").await;
    ada.hears("echo: Two").await;
    ada.hears("echo: Three").await;
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn a_command_that_was_never_acknowledged_runs_once() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    ada.says("/whoami");
    world.telegram.inject(Fault::Stall.on("getUpdates").after(1));
    world.daemon.start().await;
    ada.hears("owner").await;

    world.daemon.stop().await;
    world.telegram.heal();
    world.daemon.start().await;

    ada.chats("Hello").await;
}

#[tokio::test]
async fn what_was_acknowledged_survives_a_kill() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.otherwise(|_| Reply::say("").stalled());

    ada.says("Remember me");
    world.telegram.acknowledged().await;
    world.daemon.kill().await;
    world.model.otherwise(Reply::echo);
    world.daemon.start().await;

    ada.hears("echo: Remember me").await;
}

#[tokio::test]
async fn what_cannot_be_stored_is_not_acknowledged() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let database = world.home.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();

    ada.says("Remember me");
    world.daemon.logs("locked").await;
    world.daemon.kill().await;
    drop(database);
    world.daemon.start().await;

    ada.hears("echo: Remember me").await;
}

#[tokio::test]
async fn a_new_bot_starts_from_its_own_ids() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("To the old bot").await;
    world.telegram.acknowledged().await;

    // Update 12 lies below the first bot's offset, and the third bot repeats the second's ids.
    for (token, first_update) in [("5151:token-of-the-second-bot", 12), ("6161:token-of-the-third-bot", 12)] {
        world.daemon.stop().await;
        world.telegram.replace_bot(token, first_update);
        world.home.set_env("TELEGRAM_BOT_TOKEN", token);
        ada.says("To the new bot");
        world.daemon.start().await;
        ada.hears("echo: To the new bot").await;
    }
}

#[tokio::test]
async fn a_poll_that_is_never_answered_is_replaced() {
    let world = World::start().await;
    world.telegram.inject(Fault::Stall.on("getUpdates").times(1));
    world.telegram.failed("getUpdates", 1).await;

    world.telegram.dm(ADA).chats("Still there?").await;
}

#[tokio::test]
async fn health_follows_the_polls_while_other_calls_still_work() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let shows = async |state: &str| {
        let is_so = async || world.cli(&["status"]).await.success().contains(state).then_some(());
        eventually(state, is_so).await;
    };
    world.telegram.inject(Fault::Stall.on("getUpdates"));

    shows("telegram is down").await;
    ada.says("Sent meanwhile");
    world.telegram.heal();

    ada.hears("echo: Sent meanwhile").await;
    world.cli(&["status"]).await.success().lacks("telegram is down");
}

#[tokio::test]
async fn a_second_poller_is_named_and_the_backlog_kept() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::CONFLICT.on("getUpdates"));
    world.telegram.failed("getUpdates", 1).await;

    ada.says("Sent meanwhile");
    world.daemon.logs("another").await;
    world.telegram.heal();

    ada.hears("echo: Sent meanwhile").await;
    ada.asks("/status").await.has("telegram").has("another");
}

#[tokio::test]
async fn a_conflict_is_met_with_ever_rarer_polls() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_hold(Reply::say("Never heard."));
    ada.says("Think hard");
    ada.sees_typing().await;

    world.telegram.inject(Fault::CONFLICT.on("getUpdates"));
    let before = world.telegram.calls("getUpdates").len();
    // Typing is the clock. It is renewed after 4 s, in which a fixed first wait would allow 16 polls.
    eventually("renewed typing", async || (ada.typing_signals() > 1).then_some(())).await;

    assert!(world.telegram.calls("getUpdates").len() - before <= 8);
}

#[tokio::test]
async fn a_reload_or_restart_never_has_two_polls_in_flight() {
    let world = World::start_with(json!({"platforms.telegram.extra.poll_timeout": 30})).await;
    let ada = world.telegram.dm(ADA);

    world.home.set("platforms.telegram.extra.poll_timeout", 40);
    world.cli(&["gateway", "reload"]).await.success().has("telegram is restarted");
    ada.chats("One").await;
    ada.asks("/restart").await;
    ada.hears("I am back").await;
    ada.chats("Two").await;

    world.daemon.log().lacks("another program");
}

#[tokio::test]
async fn an_outage_at_start_is_waited_out() {
    let mut world = World::stopped().await;
    world.telegram.inject(Fault::SERVER_ERROR.on("getMe").times(1));
    world.telegram.inject(Fault::TakenBadGateway.on("getUpdates").times(1));
    world.telegram.inject(Fault::SERVER_ERROR.on("setMyCommands"));
    world.daemon.start().await;

    world.telegram.dm(ADA).chats("Hello").await;
}

#[tokio::test]
async fn a_turn_goes_on_while_the_adapter_reconnects() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let thinking = world.model.will_hold(Reply::say("Done."));
    ada.says("Think hard");
    thinking.reached().await;

    world.telegram.inject(Fault::SERVER_ERROR.on("getUpdates"));
    world.telegram.failed("getUpdates", 2).await;
    thinking.release();

    ada.hears("Done.").await;
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn updates_from_a_newer_api_block_nothing_and_keep_their_text() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    world.telegram.update("message", json!({"message_id": "not a number"}));
    let entities = json!([{"type": "not_invented_yet", "offset": 0, "length": 5}]);
    world.telegram.message(ADA, ada.place, json!({"text": "Fancy text", "entities": entities}));

    ada.hears("echo: Fancy text").await;
    world.telegram.acknowledged().await;
}

#[tokio::test]
async fn a_burst_longer_than_one_poll_is_answered_in_full() {
    let mut world = World::stopped().await;
    let people = [world.telegram.dm(ADA), world.telegram.dm(BOB)];
    let numbers = || (0..60).map(|number| format!("Number {number}."));
    for text in numbers() {
        for person in &people {
            person.says(&text);
        }
    }
    world.daemon.start().await;

    for person in &people {
        let heard = eventually("the last answer", async || {
            Some(person.screen().concat()).filter(|heard| heard.contains("Number 59."))
        });
        heard.await.lacks("repeat");
    }
    let requests = world.model.requests();
    assert_eq!(requests.last().unwrap().said(), numbers().collect::<Vec<_>>());
}
