use serde_json::json;

use super::Provider;
use crate::harness::model::{self, Hold};
use crate::harness::{ADA, BOB, ClosedPort, Reply, Words, World, eventually};

fn waiting() -> serde_json::Value {
    json!({"agent.outage_wait_seconds": 3600, "agent.api_max_retries": 1})
}

#[tokio::test]
async fn fallbacks_take_over_in_order_with_one_notice_until_the_primary_is_back() {
    let (spare, nowhere) = (Provider::start().await, ClosedPort::new());
    let world = World::start_with(json!({
        "agent.api_max_retries": 1,
        "agent.fallback_seconds": 0,
        "fallback_providers": [{"model": "gone", "base_url": nowhere.origin()}],
        "fallback_model": {"provider": "custom", "model": "spare", "base_url": spare.url()},
    }))
    .await;
    let ada = world.telegram.dm(ADA);
    world.model.otherwise(|_| Reply::error(503, "Overloaded"));

    ada.asks("One").await.has("I use spare").has("Overloaded");
    ada.hears("from spare with .").await;
    ada.asks("Two").await.has("from spare");
    world.model.otherwise(Reply::echo);
    ada.chats("Three").await;

    world.model.last_request().has("One").has("from spare");
}

#[tokio::test]
async fn a_long_retry_after_goes_to_the_fallback_and_is_honoured() {
    let main = Provider::start().await;
    main.refuses("one", 429, Some(100));
    let world = World::start_with(json!({
        "model.base_url": main.url(),
        "model.api_key": "one",
        "agent.fallback_seconds": 0,
        "fallback_model": {"model": "spare", "api_key": "two"},
    }))
    .await;
    let ada = world.telegram.dm(ADA);

    ada.asks("One").await.has("limiting requests");
    ada.hears("from spare with two").await;
    ada.asks("Two").await.has("from spare");

    assert_eq!(main.keys_seen(), ["one", "two", "two"]);
}

#[tokio::test]
async fn a_message_waits_out_an_outage_and_a_restart_with_one_notice() {
    let mut world = World::start_with(waiting()).await;
    let ada = world.telegram.dm(ADA);
    world.model.otherwise(|_| Reply::error(503, "Overloaded"));

    ada.asks("Hello").await.has("Overloaded").has("/stop");
    world.daemon.restart().await;
    let calls = world.model.calls();
    eventually("another try", async || (world.model.calls() > calls).then_some(())).await;
    world.model.otherwise(Reply::echo);

    ada.next().await.has("echo: Hello");
    assert_eq!(world.model.last_request().said(), ["Hello"]);
    assert_eq!(world.exit_reasons().await, ["answered"]);
}

#[tokio::test]
async fn a_waiting_message_holds_no_slot_and_can_be_stopped_or_sent_elsewhere() {
    let mut settings = waiting();
    settings["gateway.max_concurrent_turns"] = 1.into();
    let world = World::start_with(settings).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    world.model.otherwise(|request| match request.body["model"] == "other" {
        true => Reply::echo(request),
        false => Reply::error(503, "Overloaded"),
    });

    ada.asks("Hello").await.has("I keep your message");
    bob.asks("Hi").await.has("I keep your message");
    bob.asks("/stop").await.has("stopped");
    ada.says("/model other");

    ada.hears_up_to("echo: Hello").await;
    assert!(world.exit_reasons().await.iter().any(|reason| reason.starts_with("stopped")));
}

#[tokio::test]
async fn the_wait_has_an_end_and_a_one_shot_does_not_wait() {
    let world = World::start_with(json!({"agent.outage_wait_seconds": 1, "agent.api_max_retries": 1})).await;
    let ada = world.telegram.dm(ADA);
    world.model.otherwise(|_| Reply::error(503, "Overloaded"));

    world.cli(&["-z", "Hello"]).await.exits(1).has("Overloaded");
    assert_eq!(world.model.calls(), 1);

    ada.asks("Hello").await.has("I keep your message");
    ada.next().await.has("/retry");
}

fn hasty() -> serde_json::Value {
    json!({"agent.fallback_after_seconds": 3, "fallback_model": {"model": "spare"}})
}

/// Lets the time for a fallback pass, by having another chat's silent call given up.
async fn outlast_patience(world: &World) {
    let _silent = world.model.will_hold(Reply::say("Never."));
    world.telegram.dm(BOB).asks("Hi").await.has("I use spare").has("did not answer within 3 s");
    world.telegram.dm(BOB).hears("echo: Hi").await;
}

#[tokio::test]
async fn an_answer_that_stalls_gives_way_to_the_fallback_and_is_paid_for() {
    let settings = json!({"agent.fallback_after_seconds": 1, "fallback_model": {"model": "spare"}});
    let world = World::start_with(settings).await;
    let ada = world.telegram.dm(ADA);
    world.model.will(Reply::say("Well,").stalled());

    ada.asks("Hi").await.has("I use spare");

    assert_eq!(ada.next().await.text, "echo: Hi");
    ada.asks("/usage").await.has("2 calls (1 estimated)");
}

#[tokio::test]
async fn a_silent_server_gives_way_to_the_fallback_and_one_that_has_begun_does_not() {
    let world = World::start_with(hasty()).await;
    let (ada, thinking) = (world.telegram.dm(ADA), Hold::default());
    world.model.will(Reply::Halting("", thinking.clone(), "Thought through.".to_owned()));
    ada.says("Think");
    eventually("the call", async || (world.model.calls() == 1).then_some(())).await;

    outlast_patience(&world).await;
    thinking.release();

    ada.hears("Thought through.").await;
    assert_eq!(world.model.last_request().body["model"], "spare");
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn a_slow_model_keeps_its_own_timeout() {
    let mut world = World::stopped().await;
    // At the very same address, the main model would take the entry's settings too.
    let entry =
        json!({"base_url": format!("{}?lab", world.model.base_url()), "api_key": model::KEY, "timeout": 600});
    world.home.set("providers.lab", entry);
    hasty().as_object().unwrap().iter().for_each(|(key, value)| world.home.set(key, value.clone()));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/model lab:another-model").await;
    let slow = world.model.will_hold(Reply::say("At last."));
    ada.says("Think");
    slow.reached().await;

    outlast_patience(&world).await;
    slow.release();

    ada.hears("At last.").await;
}

#[tokio::test]
async fn a_slow_model_is_asked_again_when_its_fallback_fails() {
    let world = World::start_with(hasty()).await;
    let _silent = world.model.will_hold(Reply::say("Never."));
    world.model.will(Reply::error(404, "No such model"));

    world.telegram.dm(ADA).chats("Hello").await;

    let asked: Vec<_> = world.model.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(asked, [model::NAME, "spare", model::NAME]);
}
