//! A recall provider beside the turn, shown with the local fact store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Person, Words, World, eventually, serve};

const RECALLED: &str = "Recalled from memory";
const SECTION: &str = "plugins.hermes-memory-store";

async fn start(settings: Value) -> World {
    let mut world = World::stopped().await;
    world.home.set("memory.provider", "holographic");
    world.home.set("memory.prefetch_timeout_ms", 30_000);
    for (key, value) in settings.as_object().unwrap() {
        world.home.set(key, value.clone());
    }
    world.daemon.start().await;
    world
}

async fn calls(world: &World, person: &Person, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.model.will_say("Done.");
    person.says("Go on");
    person.hears_up_to("Done.").await;
    world.model.last_request().result()
}

/// The user message that the model gets for `text`.
async fn sent(world: &World, person: &Person, text: &str) -> String {
    world.model.will_say("Noted.");
    person.says(text);
    person.hears_up_to("Noted.").await;
    world.model.last_request().texts("user").pop().unwrap()
}

async fn holds(world: &World, condition: &str, count: u32) {
    let sql = format!("SELECT count(*) FROM facts WHERE {condition}");
    let found = || world.home.database().query_row(&sql, [], |row| row.get::<_, u32>(0)).unwrap();
    eventually(condition, async || (found() == count).then_some(())).await;
}

#[tokio::test]
async fn a_fact_comes_back_once_to_its_own_scope_and_the_prefix_holds() {
    let mut world = start(json!({})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    calls(&world, &ada, "fact_store", json!({"action": "add", "content": "The dentist is Dr Okafor"})).await;
    world.model.last_request().system().has("fact store");
    ada.asks("/new").await;

    sent(&world, &ada, "Who is my dentist?").await.has(RECALLED).has("Okafor");
    let before = world.model.last_request();
    world.daemon.restart().await;
    sent(&world, &ada, "Call the dentist").await.lacks(RECALLED);
    world.model.last_request().assert_extends(&before);

    sent(&world, &bob, "Who is the dentist?").await.lacks("Okafor");
    calls(&world, &bob, "fact_store", json!({"action": "list"})).await.has("\"count\":0");
}

#[tokio::test]
async fn without_a_provider_there_is_no_trace_of_one() {
    let world = World::start().await;
    world.telegram.dm(ADA).chats("Hello").await;
    world.model.last_request().lacks("fact_store").lacks(RECALLED);
}

#[tokio::test]
async fn a_conversation_is_mined_when_it_ends_or_is_compressed() {
    let settings = json!({
        format!("{SECTION}.auto_extract"): true,
        "memory.flush_min_turns": 0,
        "compression.protect_first_n": 0,
        "compression.protect_last_n": 1,
        "session_reset.mode": "idle",
    });
    let world = start(settings).await;
    let ada = world.telegram.dm(ADA);
    sent(&world, &ada, "I prefer trains").await;
    ada.asks("/new").await;
    holds(&world, "content = 'I prefer trains'", 1).await;

    sent(&world, &ada, "Hello").await;
    sent(&world, &ada, &format!("We decided on Go. {}", "And so on. ".repeat(300))).await;
    for text in ["So much for that", "I never fly"] {
        sent(&world, &ada, text).await;
    }
    world.model.will_say("A summary.");
    ada.asks("/compress").await;
    holds(&world, "content = 'We decided on Go.'", 1).await;

    world.home.database().execute("UPDATE sessions SET active_at = 0", []).unwrap();
    sent(&world, &ada, "Back again").await;
    holds(&world, "content = 'I never fly'", 1).await;

    world.cli(&["-z", "I always walk"]).await.success();
    holds(&world, "content = 'I always walk'", 1).await;
}

#[tokio::test]
async fn the_built_in_memory_is_mirrored_and_so_is_forgetting() {
    let world = start(json!({})).await;
    let ada = world.telegram.dm(ADA);
    calls(&world, &ada, "memory", json!({"target": "user", "action": "add", "content": "Likes tea"})).await;
    holds(&world, "content = 'Likes tea' AND category = 'user_pref' AND scope = 'owner'", 1).await;
    calls(&world, &ada, "memory", json!({"target": "user", "action": "remove", "old_text": "tea"})).await;
    holds(&world, "true", 0).await;
}

#[tokio::test]
async fn embeddings_find_other_words_and_their_failure_is_shown_and_survived() {
    let down = Arc::new(AtomicBool::new(false));
    let is_down = down.clone();
    let embed = async move |Json(body): Json<Value>| {
        let about_dogs = |text: &Value| ["beagle", "dog"].iter().any(|word| text.to_string().contains(word));
        let texts = body["input"].as_array().unwrap().iter();
        let data: Vec<Value> =
            texts.map(|text| json!({"embedding": if about_dogs(text) { [1, 0] } else { [0, 1] }})).collect();
        let fine = !is_down.load(SeqCst) && body["model"] == "tiny";
        fine.then(|| Json(json!({"data": data}))).ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    let server = serve(Router::new().route("/v1/embeddings", post(embed))).await;
    let embeddings = json!({"base_url": format!("{server}/v1"), "model": "tiny"});
    let world = start(json!({format!("{SECTION}.embeddings"): embeddings})).await;
    let ada = world.telegram.dm(ADA);
    for fact in ["Biscuit is a beagle", "The rent is 900"] {
        calls(&world, &ada, "fact_store", json!({"action": "add", "content": fact})).await;
    }
    holds(&world, "embedded_by = 'tiny'", 2).await;
    ada.asks("/new").await;
    sent(&world, &ada, "What is our dog called?").await.has("Biscuit").lacks("900");
    sent(&world, &world.telegram.dm(BOB), "What is our dog called?").await.lacks("Biscuit");

    down.store(true, SeqCst);
    sent(&world, &ada, "How much is the rent?").await.has("900");
    world.status().await["faults"].to_string().has("holographic").has("503");
    let checks = world.cli(&["doctor", "--json"]).await.stdout;
    let checks: Vec<Value> = serde_json::from_str(&checks).unwrap();
    assert!(checks.iter().any(|check| check["check"] == "recall" && check["status"] == "fail"), "{checks:?}");

    down.store(false, SeqCst);
    sent(&world, &ada, "Thanks").await;
    world.status().await["faults"].to_string().lacks("holographic");
}
