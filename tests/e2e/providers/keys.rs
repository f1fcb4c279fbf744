use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::Provider;
use crate::harness::{ADA, Words, World};

async fn pooled(strategy: &str) -> (World, Provider) {
    let provider = Provider::start().await;
    let settings = json!({
        "model.base_url": provider.url(),
        "model.api_key": "k1",
        "model.api_keys": ["k2", "k3"],
        "credential_pool_strategies.custom": strategy,
    });
    (World::start_with(settings).await, provider)
}

#[tokio::test]
async fn limited_keys_cool_across_a_restart_and_a_refused_request_cools_none() {
    let (mut world, provider) = pooled("fill_first").await;
    let ada = world.telegram.dm(ADA);
    provider.refuses("k1", 400, None);
    ada.asks("One").await.has("refused the request");
    world.cli(&["auth", "list"]).await.success().lacks("cooling");

    provider.refuses("k1", 429, None);
    provider.refuses("k2", 402, None);
    ada.asks("Two").await.has("with k3");
    provider.recovers();
    world.daemon.restart().await;
    ada.asks("/new").await;
    ada.asks("Three").await.has("with k3");

    assert_eq!(provider.keys_seen(), ["k1", "k1", "k2", "k3", "k3"]);
    assert_eq!(world.cli(&["auth", "list"]).await.success().matches("cooling").count(), 2);
}

#[tokio::test]
async fn when_all_keys_cool_only_a_guessed_time_gives_way() {
    let (world, provider) = pooled("fill_first").await;
    let ada = world.telegram.dm(ADA);
    provider.refuses("k1", 429, Some(900));
    provider.refuses("k2", 429, None);
    provider.refuses("k3", 429, Some(900));
    ada.asks("One").await.has("limiting requests");

    provider.recovers();
    ada.asks("Two").await.has("with k2");

    assert_eq!(provider.keys_seen(), ["k1", "k2", "k3", "k2", "k2", "k2"]);
}

#[tokio::test]
async fn a_conversation_keeps_the_key_that_its_strategy_gave_it() {
    for (strategy, expected) in
        [("round_robin", "k1 k1 k1 k2 k3 k1"), ("least_used", "k1 k1 k1 k2 k3 k2"), ("random", "")]
    {
        let (world, provider) = pooled(strategy).await;
        let ada = world.telegram.dm(ADA);
        for text in ["a", "b", "c", "/new", "d", "/new", "e", "/new", "f"] {
            ada.asks(text).await;
        }
        let seen = provider.keys_seen();
        assert!(seen[..3].iter().all(|key| *key == seen[0]), "{strategy}: {seen:?}");
        assert!(expected.is_empty() || seen.join(" ") == expected, "{strategy}: {seen:?}");
    }
}

#[tokio::test]
async fn auth_keeps_keys_private_and_they_form_a_pool() {
    let (world, provider) = (World::stopped().await, Provider::start().await);
    let (first, second) = ("first-key-0123456789-aaaa", "second-key-0123456789-bbbb");
    world.home.set("model", json!({"provider": "box", "default": "m"}));
    world.home.set("providers.box", json!({"base_url": provider.url(), "key_env": "BOX_KEY"}));
    std::fs::remove_file(world.home.path(".env")).unwrap();
    for key in [first, second, second] {
        world.cli(&["auth", "add", "box", "--api-key", key]).await.success().lacks(key);
    }

    world.cli(&["auth", "list"]).await.success().has("…aaaa").has("…bbbb").lacks("0123456789");
    assert_eq!(world.home.path(".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    provider.refuses(first, 401, None);
    world.cli(&["-z", "Hi"]).await.success().lacks(second);
    assert_eq!(provider.keys_seen(), [first, second]);

    world.cli(&["auth", "remove", "box", "3"]).await.exits(2).has("no key 3");
    world.cli(&["auth", "remove", "box", "1"]).await.success();
    world.home.read(".env").has(second).lacks(first);
    world.cli(&["auth", "add", "openai-codex"]).await.exits(2).has("not supported");
}
