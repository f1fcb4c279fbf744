//! What is remembered and recalled.

mod reviews;
mod services;
mod skills;

use axum::{Json, Router};
use serde_json::{Value, json};

use super::{AT_NOON, call, copy_rows, edge, letters, numbered, padded};
use crate::harness::{ADA, Words, World, eventually, serve};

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
async fn words_and_entities_that_are_looked_up() {
    let world = World::start_with(json!({"memory.provider": "holographic"})).await;
    let ask = async |arguments| call(&world, "fact_store", arguments).await;
    let names = |count| numbered(count, |n| format!("pot{n}"));
    ask(json!({"action": "add", "content": format!("Oolong is in {}", names(17).join(" "))})).await;

    edge(64, "Oolong", "\"count\":0", async |n| {
        let noise = numbered(n - 1, |n| format!("cup{n} ")).concat();
        ask(json!({"action": "search", "query": noise + "oolong"})).await
    })
    .await;
    edge(16, "Oolong", "at most 16 entities*fewer", async |n| {
        ask(json!({"action": "reason", "entities": names(n)})).await
    })
    .await;
    edge(200, "qq", "q…", async |n| {
        ask(json!({"action": "update", "fact_id": 1, "tags": letters(n)})).await
    })
    .await;
}

#[tokio::test]
async fn facts_that_are_compared() {
    edge(500, "upstairs*downstairs", "\"count\":0", async |n| {
        let world = World::start_with(json!({"memory.provider": "holographic"})).await;
        add_facts(&world, n - 2, "");
        for place in ["upstairs", "downstairs"] {
            let fact = format!("The grey cat sleeps {place}");
            call(&world, "fact_store", json!({"action": "add", "content": fact})).await;
        }
        world.home.database().execute("UPDATE facts SET trust = 0.4 WHERE content LIKE '%cat%'", []).unwrap();
        call(&world, "fact_store", json!({"action": "contradict"})).await
    })
    .await;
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

#[tokio::test]
async fn a_message_past_a_budget_is_not_embedded() {
    let (mut world, mut texts) = embedding(2).await;
    world.home.set("timezone", AT_NOON.as_str());
    world.home.set("budgets.total.daily_tokens", 110);
    world.home.set("memory.prefetch_timeout_ms", 30_000);
    world.daemon.restart().await;
    let ada = world.telegram.dm(ADA);

    ada.chats("Oolong").await;
    ada.asks("Sencha").await.has("budget is used up");

    std::iter::from_fn(|| texts.try_recv().ok()).collect::<String>().has("Oolong").lacks("Sencha");
}
