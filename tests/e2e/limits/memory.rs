//! What is remembered and recalled.

use axum::{Json, Router};
use serde_json::{Value, json};

use super::{call, copy_rows, edge, letters, numbered, padded};
use crate::harness::{ADA, Reply, Words, World, eventually, serve};

/// So many facts about oolong, each of which ends with `rest`.
fn add_facts(world: &World, count: usize, rest: &str) {
    let facts = format!(
        "INSERT INTO facts (scope, content, category, tags, words, trust, helpful, mirrored, created_at, updated_at)
        SELECT 'owner', 'Oolong ' || n || ' {rest}', 'general', '', 'oolong', 0.5, 0, 0, 0, 0 FROM copies"
    );
    copy_rows(world, count, &facts);
}

#[tokio::test]
async fn results_of_the_fact_store() {
    let world = World::start_with(json!({"memory.provider": "holographic"})).await;
    add_facts(&world, 60, "");
    for limit in [50, 51] {
        let found =
            call(&world, "fact_store", json!({"action": "search", "query": "oolong", "limit": limit})).await;
        assert_eq!(found.matches("Oolong").count(), 50, "{found}");
    }
}

#[tokio::test]
async fn recalled_notes() {
    for (line, notes) in [(2000, 4), (2001, 3)] {
        let world = World::start_with(
            json!({"memory.provider": "holographic", "memory.prefetch_timeout_ms": 30_000}),
        )
        .await;
        add_facts(&world, 5, &letters(line - "- \"Oolong 1  (fact 1, 1970-01-01)\"\n".len()));
        world.model.will_say("Read.");
        world.telegram.dm(ADA).asks("oolong").await;
        assert_eq!(world.model.last_request().texts("user").concat().matches("Oolong").count(), notes);
    }
}

#[tokio::test]
async fn saves_of_a_review() {
    let world = World::start_with(json!({"memory.flush_min_turns": 1})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hello").await;
    let saves = numbered(17, |n| {
        json!({"target": "user", "action": "add", "content": format!("Pot {n}.")}).to_string()
    });
    world.model.will(Reply::calls(&numbered(17, |n| ("memory", saves[n].as_str()))));
    ada.says("/new");
    ada.hears_up_to("Memory updated").await;
    world.home.read("memories/USER.md").has("Pot 15.").lacks("Pot 16.");
}

/// A gateway whose embeddings have this size, and the texts that it has had embedded.
async fn embedding(dimensions: usize) -> (World, tokio::sync::mpsc::UnboundedReceiver<String>) {
    let (heard, texts) = tokio::sync::mpsc::unbounded_channel();
    let embed = async move |Json(body): Json<Value>| {
        heard.send(body["input"].to_string()).ok();
        let count = body["input"].as_array().unwrap().len();
        Json(json!({"data": vec![json!({"embedding": vec![1; dimensions]}); count]}))
    };
    let service = json!({"base_url": serve(Router::new().fallback(embed)).await, "model": "tiny"});
    let settings =
        json!({"memory.provider": "holographic", "plugins.hermes-memory-store.embeddings": service});
    (World::start_with(settings).await, texts)
}

#[tokio::test]
async fn the_size_of_an_embedding() {
    for (dimensions, status) in [(8192, "ok"), (8193, "fail")] {
        let (world, _) = embedding(dimensions).await;
        let checks: Vec<Value> =
            serde_json::from_str(&world.cli(&["doctor", "--json"]).await.stdout).unwrap();
        assert_eq!(checks.iter().find(|check| check["check"] == "recall").unwrap()["status"], status);
    }
}

#[tokio::test]
async fn the_text_that_is_embedded() {
    edge(1000, "qq", "q…", async |n| {
        let (world, mut texts) = embedding(2).await;
        call(&world, "fact_store", json!({"action": "add", "content": padded("Oolong ", n)})).await;
        eventually("the fact", async || texts.recv().await.filter(|text| text.contains("Oolong"))).await
    })
    .await;
}
