use serde_json::json;

use super::{LONG_NAME, Provider};
use crate::harness::{ADA, BOB, Words, World, eventually};

async fn with_box() -> (World, Provider) {
    let provider = Provider::start().await;
    let entry = json!({"name": "box", "base_url": provider.url(), "api_key": "bk",
        "extra_headers": {"X-Team": "blue"}, "extra_body": {"top_k": 5}});
    (World::start_with(json!({"custom_providers": [entry]})).await, provider)
}

#[tokio::test]
async fn an_owner_switches_models_and_the_history_goes_along() {
    let (mut world, provider) = with_box().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Remember plums").await;
    assert_eq!(provider.listings(), 0);

    bob.asks("/model box:model-1").await.has("owner");
    ada.asks("/model openai-codex:x").await.has("not supported");
    ada.asks("/model box:modle-1").await.has("Did you mean model-1?");
    ada.asks("/model model-1")
        .await
        .has("model-1 (box)")
        .has("50,000 tokens")
        .has("price is unknown")
        .lacks("not list");
    world.daemon.restart().await;
    ada.asks("Well?").await.has("from model-1 with bk");

    let (headers, body) = provider.last_call();
    body.to_string().has("Remember plums");
    assert_eq!((headers["x-team"].to_str().unwrap(), &body["top_k"]), ("blue", &json!(5)));
    ada.asks("/status").await.has("model-1").has("of 50000 tokens");
    assert_eq!(provider.listings(), 1);
    bob.chats("Mine is the same").await;
    ada.asks("/model default").await.has("scripted-model");
    ada.chats("Back").await;
}

#[tokio::test]
async fn the_picker_pages_and_takes_names_that_are_too_long_for_a_button() {
    let (world, _provider) = with_box().await;
    let ada = world.telegram.dm(ADA);

    let menu = ada.asks("/model box:").await;
    menu.has("page 1 of 2");
    ada.presses(&menu, &menu.buttons[0].label);
    eventually("the choice", async || ada.now_reads(&menu).mentions("now uses").then_some(())).await;

    ada.asks("/model box: --page 2").await.has("page 2 of 2").has(LONG_NAME);
}

#[tokio::test]
async fn a_global_switch_is_saved_and_erases_no_key() {
    let (world, _provider) = with_box().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    let before = world.home.read("config.yaml");

    ada.asks("/model box:model-1 --global").await.has("would erase");
    assert_eq!(world.home.read("config.yaml"), before);
    ada.asks("/model other —global").await.has("saved");
    bob.chats("Hi").await;

    assert_eq!(world.model.last_request().body["model"], "other");
    world.home.read("config.yaml").has("default: other");
}

#[tokio::test]
async fn the_command_lists_models_and_saves_one() {
    let (world, provider) = (World::stopped().await, Provider::start().await);
    world.home.set("model", "old");
    world.home.set("providers.box.base_url", provider.url());

    world.cli(&["model", "box:"]).await.success().has("model-9");
    world.cli(&["model", "box:model-2"]).await.success();

    world.cli(&["-z", "Hi"]).await.success().has("from model-2");
}

#[tokio::test]
async fn reasoning_personality_and_prefill_shape_the_request() {
    let mut world = World::stopped().await;
    world
        .home
        .set("agent.personalities", json!({"pirate": "Talk like a pirate.", "poet": {"tone": "wistful"}}));
    world.home.set("prefill_messages_file", "prefill.json");
    let prefill = json!([{"role": "user", "content": "Ping"}, {"role": "assistant", "content": "Pong"}]);
    world.home.write("prefill.json", format!("\u{feff}{prefill}\r\n"));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("One").await;

    ada.asks("/reasoning lots").await.has("xhigh");
    ada.asks("/reasoning show").await.has("not supported");
    ada.asks("/reasoning hide").await.has("always hidden").lacks("not supported");
    ada.asks("/reasoning High").await.has("high");
    ada.asks("/personality").await.has("poet");
    ada.asks("/personality Pirate").await.has("now pirate");
    ada.asks("/fast on").await.has("not supported");
    ada.chats("Two").await;

    let request = world.model.last_request();
    assert_eq!(request.body["reasoning_effort"], "high");
    request.system().has("like a pirate");
    assert_eq!(request.texts("assistant"), ["Pong", "echo: One"]);
    json!(world.sessions().await).to_string().lacks("Pong");
    ada.asks("/new").await;
    ada.chats("Three").await;
    world.model.last_request().lacks("pirate").lacks("reasoning_effort");
}

#[tokio::test]
async fn fast_asks_openai_for_its_priority_tier() {
    let provider = Provider::start().await;
    let settings = json!({"model.provider": "openai", "model.api_mode": "chat_completions", "model.base_url": provider.url()});
    let world = World::start_with(settings).await;
    let ada = world.telegram.dm(ADA);

    for (command, tier) in [("/fast on", json!("priority")), ("/fast off", json!(null))] {
        ada.asks(command).await;
        ada.asks("Hi").await;
        assert_eq!(provider.last_call().1["service_tier"], tier);
    }
}

#[tokio::test]
async fn a_cheap_model_answers_simple_messages_or_hands_them_up() {
    let routing = json!({"enabled": true, "cheap_model": {"model": "cheap"}});
    let world = World::start_with(json!({"smart_model_routing": routing})).await;
    let ada = world.telegram.dm(ADA);

    ada.chats("Hi").await;
    world.model.will_say("[HAND_UP]");
    ada.chats("Prove it").await;
    world.model.will_call("write_file", json!({"path": "a.txt", "content": "a"}));
    ada.chats("Save it").await;
    ada.chats("Look at www.example.org").await;

    let is_cheap: Vec<bool> =
        world.model.requests().iter().map(|request| request.body["model"] == "cheap").collect();
    assert_eq!(is_cheap, [true, true, false, true, false, false]);
    world.model.last_request().lacks("HAND_UP");
    assert!(!world.home.path("workspace/a.txt").exists());
}
