//! A plain conversation, and the prompt behind it.

use serde_json::json;

use crate::harness::{ADA, BOB, Reply, Words, World, model, telegram};

#[tokio::test]
async fn a_first_message_gets_only_its_answer_from_one_model_call() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say("Thursday at nine.");

    ada.says("When is the dentist?");
    ada.hears("Thursday at nine.").await;
    ada.chats("Thanks").await;

    assert_eq!(world.model.calls(), 2);
    let request = world.model.last_request();
    assert_eq!(request.body["model"], model::NAME);
    assert_eq!(request.said(), ["When is the dentist?", "Thanks"]);
    assert_eq!(request.texts("assistant"), ["Thursday at nine."]);
    assert_eq!(world.exit_reasons().await, ["answered", "answered"]);
}

#[tokio::test]
async fn the_bot_types_while_the_model_thinks() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let thinking = world.model.will_hold(Reply::say("Done."));

    ada.says("Think hard");
    ada.sees_typing().await;
    thinking.release();
    ada.hears("Done.").await;
}

#[tokio::test]
async fn a_slow_turn_delays_nobody_else() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    let thinking = world.model.will_hold(Reply::say("Done."));

    ada.says("My secret plan");
    thinking.reached().await;
    bob.chats("Hello").await;
    world.model.last_request().lacks("secret plan");
    thinking.release();
    ada.hears("Done.").await;
}

#[tokio::test]
async fn the_time_goes_into_the_message_and_in_a_group_so_does_the_speaker() {
    let world = World::start_with(json!({"timezone": "UTC"})).await;
    let before = chrono::Utc::now();
    world.telegram.dm(ADA).chats("Hello").await;
    let minutes = (before.timestamp() / 60..=chrono::Utc::now().timestamp() / 60)
        .map(|minute| chrono::DateTime::from_timestamp(minute * 60, 0).unwrap().format("%H:%M").to_string());

    let message = world.model.last_request().texts("user").concat();
    let (line, text) = message.split_once('\n').unwrap();
    assert!(line.starts_with('[') && line.ends_with(']'), "{line}");
    assert!(minutes.into_iter().any(|minute| line.contains(&minute)), "{line}");
    assert_eq!(text, "Hello");

    let bob = world.telegram.group(BOB);
    bob.asks(&format!("@{} Hello all", telegram::USERNAME)).await.has("Hello all");
    world.model.last_request().texts("user")[0].lines().next().unwrap().has("Bob");
}

#[tokio::test]
async fn each_topic_is_its_own_conversation() {
    let world = World::start().await;
    let (cooking, hiking) = (world.telegram.topic(ADA, 7), world.telegram.topic(ADA, 8));

    cooking.asks(&format!("@{} Soup?", telegram::USERNAME)).await.has("Soup?");
    hiking.asks(&format!("@{} Boots?", telegram::USERNAME)).await.has("Boots?");
    world.model.last_request().lacks("Soup?");
}

#[tokio::test]
async fn the_soul_opens_the_prompt() {
    let mut world = World::stopped().await;
    world.home.write("SOUL.md", "\u{feff}You are a lighthouse keeper.\r\n");
    world.daemon.start().await;

    world.telegram.dm(ADA).chats("Who are you?").await;
    let system = world.model.last_request().system();
    assert!(system.starts_with("You are a lighthouse keeper."), "{system}");
}

#[tokio::test]
async fn the_prefix_holds_still_across_tools_edits_restarts_and_a_new_day() {
    // These zones are 25 hours apart, so the date differs whenever the test runs.
    let mut world = World::start_with(json!({"timezone": "Pacific/Pago_Pago"})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call("terminal", json!({"command": "echo hi"}));

    ada.chats("One").await;
    world.home.write("SOUL.md", "You are a pirate.");
    ada.chats("Two").await;
    world.home.set("timezone", "Pacific/Kiritimati");
    world.daemon.restart().await;
    ada.chats("Three").await;

    let requests = world.model.requests();
    assert_eq!(requests.len(), 4);
    for pair in requests.windows(2) {
        pair[1].assert_extends(&pair[0]);
    }
    let messages = requests[3].texts("user");
    let day = |message: &str| message.split(':').next().unwrap().rsplit_once(' ').unwrap().0.to_owned();
    assert_ne!(day(&messages[2]), day(&messages[1]));

    ada.asks("/new").await;
    ada.chats("Four").await;
    world.model.last_request().system().has("pirate");
}

#[tokio::test]
async fn another_model_takes_over_the_same_history() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("One").await;

    world.home.set("model.default", "bigger-model");
    world.daemon.restart().await;
    ada.chats("Two").await;

    let request = world.model.last_request();
    assert_eq!(request.body["model"], "bigger-model");
    assert_eq!(request.said(), ["One", "Two"]);
}
