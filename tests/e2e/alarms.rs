//! What the owner is told unasked.

use serde_json::json;

use crate::harness::{ADA, BOB, Fault, Platform as _, Reply, Slack, Words, World};

#[tokio::test]
async fn a_refused_token_is_told_once_on_another_platform_and_so_is_its_mending() {
    let mut world = World::stopped().await;
    let slack = Slack::join(&mut world).await;
    world.home.set("gateway.outage_notice_seconds", 0);
    world.connect().await;
    let ada = slack.dm(ADA);
    ada.chats("Hello").await;

    let token = "4242:AAEanother-token_of_the_test_bot_98765";
    world.telegram.replace_bot(token, 1);
    ada.hears("telegram is down:").await.has("TELEGRAM_BOT_TOKEN");
    assert_eq!(world.status().await["platforms"][0]["state"], "rejected");
    ada.chats("So I see").await;

    world.daemon.stop().await;
    world.daemon.spawn(&["gateway", "run"]);
    ada.chats("No second alarm").await;
    world.home.set_env("TELEGRAM_BOT_TOKEN", token);
    world.cli(&["gateway", "reload"]).await.success().has("telegram is restarted").lacks("slack");
    ada.hears("telegram is back").await;
    ada.chats("Good").await;
}

#[tokio::test]
async fn a_platform_that_cannot_receive_may_still_carry_its_own_alarm() {
    let world = World::start_with(json!({"gateway.outage_notice_seconds": 1})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hello").await;
    world.telegram.inject(Fault::CONFLICT.on("getUpdates"));
    ada.hears("another program is polling").await;
    world.telegram.heal();
    ada.hears("telegram is back").await;
    ada.chats("Good").await;
}

#[tokio::test]
async fn the_owner_hears_once_that_others_meet_a_refused_key() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Hello").await;
    for _ in 0..2 {
        world.model.will(Reply::error(401, "revoked"));
        bob.asks("Hello?").await.has("could not get an answer");
    }
    ada.hears("The model is refused").await;
    world.status().await["faults"].to_string().has("is refused");
    bob.chats("And now?").await;
    ada.hears("answers again").await;
    ada.chats("Good").await;
}

#[tokio::test]
async fn the_owner_hears_once_that_others_wait_for_the_model() {
    let waiting = json!({"agent.outage_wait_seconds": 3600, "agent.api_max_retries": 1, "gateway.outage_notice_seconds": 1});
    let world = World::start_with(waiting).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Hello").await;
    world.model.otherwise(|_| Reply::error(503, "Overloaded"));

    bob.asks("Anyone?").await.has("I keep your message");
    world.status().await["faults"].to_string().has("had to wait");
    world.daemon.get("/metrics").await.1.has("models_down 1").has("models_refused 0");
    ada.hears("The model is down").await.has("Overloaded");
    world.model.otherwise(Reply::echo);

    bob.hears("echo: Anyone?").await;
    ada.hears("answers again").await;
    ada.chats("Good").await;
    assert_eq!(world.status().await["faults"], json!([]));
}

#[tokio::test]
async fn a_refusal_is_put_down_to_the_model_that_met_it_and_no_other_ends_it() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Hello").await;
    ada.asks("/model another-model").await;
    world.model.will(Reply::error(402, "No credit"));
    ada.asks("Hello?").await.has("out of credit");

    bob.chats("Mine works").await;

    world.status().await["faults"].to_string().has("another-model").has("is refused");
    ada.chats("Topped up").await;
    assert_eq!(world.status().await["faults"], json!([]));
}

#[tokio::test]
async fn a_fallback_does_not_hide_a_refused_key_from_the_owner() {
    let world = World::start_with(json!({"fallback_model": {"model": "spare"}})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Hello").await;
    world.model.will(Reply::error(402, "No credit"));

    bob.asks("Hi").await.has("I use spare");
    bob.hears("echo: Hi").await;

    ada.hears("The model is refused").await;
    world.daemon.get("/metrics").await.1.has("models_refused 1");
}
