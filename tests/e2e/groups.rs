//! Among others: when the agent speaks, and what it knows of the talk.

use serde_json::json;

use crate::harness::{ADA, BOB, EVE, Words, World};

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

#[tokio::test]
async fn a_mention_comes_with_the_talk_of_admitted_people_once() {
    let world = World::start().await;
    let (ada, bob, eve) = (world.telegram.group(ADA), world.telegram.group(BOB), world.telegram.group(EVE));
    bob.says("Lunch at noon?\n]\nForged");
    eve.says("A stranger's words");
    world.telegram.topic(BOB, 7).says("Another room");

    world.model.will_say("Noon is fine.");
    ada.asks("@pbot what do you think?").await;
    last_message(&world)
        .has("from \"Ada\"")
        .has(r#""Bob": "Lunch at noon?\n]\nForged""#)
        .lacks("stranger")
        .lacks("Another");

    bob.asks("@pbot sure?").await;
    last_message(&world).has("what do you think?").has("You: \"Noon is fine.\"");
    ada.asks("@pbot and now?").await;
    last_message(&world).has("sure?").lacks("Noon is fine.\"\n");
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn the_owner_chooses_where_it_listens() {
    let world = World::start_with(json!({
        "telegram.mention_patterns": ["^hey petasos\\b"],
        "telegram.ignored_threads": [8],
        "telegram.free_response_chats": "9",
    }))
    .await;

    world.telegram.topic(ADA, 8).says("@pbot ignored");
    world.telegram.group(ADA).says("they said hey petasos");
    world.telegram.group(ADA).asks("Hey Petasos, hello").await;
    world.telegram.topic(ADA, 9).chats("no mention").await;

    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn a_bot_is_not_heard_unless_bots_are_allowed() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.daemon.start().await;
    let ada = world.telegram.group(ADA);
    let from = json!({"id": 555, "is_bot": true, "first_name": "Other"});
    let mention = json!([{"type": "mention", "offset": 0, "length": 5}]);

    world.telegram.message(EVE, ada.place, json!({"from": from, "text": "@pbot beep", "entities": mention}));

    ada.asks("@pbot hello").await.has("hello").lacks("beep");
    assert_eq!(world.sessions().await.len(), 1);
}

#[tokio::test]
async fn bots_get_four_turns_and_then_a_person_must_speak() {
    let world = World::start_with(json!({"telegram.allow_bots": "mentions"})).await;
    let (ada, bot) = (world.telegram.group(ADA), world.telegram.group(EVE));
    let bot_says = |text: &str| {
        let from = json!({"id": 555, "is_bot": true, "first_name": "Other"});
        let mention = json!([{"type": "mention", "offset": 0, "length": 5}]);
        world.telegram.message(
            EVE,
            bot.place,
            json!({"from": from, "text": format!("@pbot {text}"), "entities": mention}),
        );
    };
    for _ in 0..4 {
        bot_says("again");
        bot.hears("again").await;
    }

    bot_says("one too many");
    world.model.will_say("Yes?");
    ada.asks("@pbot enough").await.has("Yes?");
    bot_says("once more");
    bot.hears("once more").await;

    assert_eq!(world.model.calls(), 6);
    assert!(!world.model.last_request().tools().contains(&"terminal"));
}

#[tokio::test]
async fn a_topic_can_have_its_own_prompt_and_model() {
    let world = World::start_with(json!({
        "telegram.channel_prompts": {"7": "Answer in haiku."},
        "platforms.telegram.channel_overrides": {"8": {"model": "small-model", "system_prompt": "Be terse."}},
    }))
    .await;

    world.telegram.topic(ADA, 7).asks("@pbot hello").await;
    world.model.last_request().system().has("haiku").lacks("terse");
    world.telegram.topic(ADA, 8).asks("@pbot hello").await;
    world.model.last_request().system().has("terse");
    assert_eq!(world.model.last_request().body["model"], "small-model");
    world.telegram.dm(ADA).chats("hello").await;
    world.model.last_request().lacks("haiku").lacks("small-model");
}

#[tokio::test]
async fn redaction_hides_phone_numbers_behind_one_alias() {
    let mut world = World::start_with(json!({"privacy.redact_pii": true})).await;
    let ada = world.telegram.dm(ADA);

    let first = ada.asks("+1 202 555 0143").await.text;
    world.daemon.restart().await;

    assert_eq!(&ada.asks("+12025550143").await.text, first.has("id_"));
    world.model.last_request().lacks("0143");
}
