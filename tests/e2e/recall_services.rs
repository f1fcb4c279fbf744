//! Honcho and Supermemory beside real turns.

#[path = "../../src/knowledge/recall/remote/tests/fakes.rs"]
pub(crate) mod fakes;

use serde_json::json;

use crate::harness::{ADA, BOB, Reply, Words, World, eventually};

async fn remembers_each_scope_apart(name: &str, service: fakes::Answer) {
    let (origin, held) = fakes::serve(service).await;
    let mut world = World::stopped().await;
    world.home.set("memory.provider", name);
    world.home.set("memory.prefetch_timeout_ms", 30_000);
    world.home.set_env(&format!("{}_BASE_URL", name.to_uppercase()), &origin);
    world.home.set_env(&format!("{}_API_KEY", name.to_uppercase()), fakes::KEY);
    world.daemon.start().await;
    world.model.otherwise(|_| Reply::say("Noted."));
    let places = [world.telegram.dm(ADA), world.telegram.dm(BOB), world.telegram.group(ADA)];
    let facts = ["owner-fact", "member-fact", "group-fact"];
    let holds = |fact: &str| held.lock().unwrap().rows.iter().any(|row| row.to_string().contains(fact));
    for (person, fact) in places.iter().zip(facts) {
        person.asks(&format!("@pbot keep {fact} and {}", fakes::KEY)).await;
        eventually(fact, async || holds(fact).then_some(())).await;
    }

    for (person, fact) in places.iter().zip(facts) {
        person.asks("/new").await;
        person.asks("@pbot what do you know?").await;
        let before = world.model.last_request();
        before.texts("user")[0].has("Recalled from memory").has(fact);
        world.model.will_call(&format!("{name}_search"), json!({"query": "fact"}));
        person.asks("@pbot look it up").await;
        let after = world.model.last_request();
        after.assert_extends(&before);
        after.result().has(fact);
        let seen = after.body.to_string();
        assert_eq!(facts.iter().filter(|any| seen.contains(**any)).collect::<Vec<_>>(), [&fact]);
    }

    world.status().await["faults"].to_string().lacks(name);
    let held = held.lock().unwrap();
    assert_eq!(held.refusals, [""; 0]);
    held.requests.concat().lacks(fakes::KEY).lacks("telegram");
}

#[tokio::test]
async fn honcho() {
    remembers_each_scope_apart("honcho", fakes::honcho).await;
}

#[tokio::test]
async fn supermemory() {
    remembers_each_scope_apart("supermemory", fakes::supermemory).await;
}
