//! The API server's door: its key, limits, CORS and description.

pub mod client;
mod jobs;
mod openai;
mod runs;
mod sessions;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Reply, Words, World};
use client::{Client, DESCRIPTION, KEY, start};

const CHAT: &str = "POST /v1/chat/completions";
/// Risky by the look of it, and harmless. It counts its runs in the workspace.
const RISKY: &str = "echo ran >> runs; rm -rf scratch";

fn risky_runs(world: &World) -> usize {
    std::fs::read_to_string(world.home.path("workspace/runs")).map_or(0, |text| text.lines().count())
}

fn says(text: &str) -> Value {
    json!({"model": "hermes-agent", "messages": [{"role": "user", "content": text}]})
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[tokio::test]
async fn the_description_and_the_router_agree_and_every_route_needs_the_key() {
    let (world, api) = start(&[]).await;
    assert_eq!(api.get("/openapi.json").await, *DESCRIPTION);
    let (stranger, mut described) = (api.with("authorization", &format!("Bearer {KEY}0")), BTreeSet::new());
    for (path, operations) in DESCRIPTION["paths"].as_object().unwrap() {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let route = format!("{method} {}", path.replace("{id}", "none"));
            let answer = api.ask(&route, Value::Null).await;
            let Some(operation) = operations.get(method.to_lowercase()) else {
                answer.fails(405, "method_not_allowed");
                continue;
            };
            assert!(answer.status != 405 && answer.status < 500, "{route}: {}", answer.text);
            answer.text.lacks("no such route");
            if operation["security"] == json!([]) {
                stranger.ask(&route, Value::Null).await.is(200);
            } else {
                stranger.ask(&route, Value::Null).await.fails(401, "invalid_api_key");
                described.insert(format!("{} {method} {path}", text(&operation["operationId"])));
            }
        }
    }
    let capabilities = api.get("/v1/capabilities").await;
    let routed = capabilities["endpoints"].as_object().unwrap().iter();
    let routed =
        routed.map(|(name, route)| format!("{name} {} {}", text(&route["method"]), text(&route["path"])));
    assert_eq!(described, routed.collect());
    for wrong in ["", "Bearer ", KEY, &format!("Bearer {}", &KEY[..20])] {
        api.with("authorization", wrong).ask(CHAT, says("Hello")).await.fails(401, "invalid_api_key");
    }
    assert_eq!(world.model.calls(), 0);
    world.daemon.log().lacks(KEY).lacks("not supported");
}

#[tokio::test]
async fn it_does_not_start_without_a_good_key() {
    let world = World::stopped().await;
    world.home.set_env("API_SERVER_ENABLED", "true");
    world.cli(&["gateway", "run"]).await.exits(78).has("API_SERVER_KEY");
    world.home.set_env("API_SERVER_KEY", "fifteen-letters");
    world.cli(&["gateway", "run"]).await.exits(78).has("16 characters").lacks("fifteen");
}

#[tokio::test]
async fn only_pages_of_listed_origins_get_in() {
    let listed = "https://chat.example.org";
    let variables = [
        ("API_SERVER_CORS_ORIGINS", "HTTPS://Chat.example.org/, http://localhost:3000"),
        ("API_SERVER_MODEL_NAME", "jeeves"),
    ];
    let (world, api) = start(&variables).await;
    let page = api.with("origin", listed);
    let asking = page.with("authorization", "").with("access-control-request-headers", "authorization");
    let leave = asking.ask("OPTIONS /v1/models", Value::Null).await;
    assert_eq!((leave.status, leave.header("access-control-allow-headers")), (204, "authorization"));
    let models = page.ask("GET /v1/models", Value::Null).await;
    assert_eq!(models.header("access-control-allow-origin"), listed);
    assert_eq!(models.is(200)["data"][0]["id"], "jeeves");

    let refusal = api.with("origin", "https://chat.example.org.test").ask(CHAT, says("Hello")).await;
    refusal.fails(403, "origin_not_allowed");
    assert_eq!((refusal.header("access-control-allow-origin"), world.model.calls()), ("", 0));
}

#[tokio::test]
async fn limits_refuse_and_say_when_to_come_back() {
    let (mut world, api) = start(&[]).await;
    for route in [CHAT, "POST /api/sessions"] {
        api.ask(route, says(&"a".repeat(10_000_000))).await.fails(413, "body_too_large");
    }
    api.ask("POST /api/sessions", json!(["A title"])).await.fails(400, "bad_request");
    world.home.set("gateway.api_server.max_concurrent_runs", 1);
    world.home.set("platforms.api_server.extra.rate_limit", 3);
    world.daemon.restart().await;
    let api = Client::of(&world).await;

    let hold = world.model.will_hold(Reply::say("Done."));
    api.ask("POST /v1/runs", json!({"input": "Work"})).await.is(202);
    hold.reached().await;
    let crowded = api.ask(CHAT, says("Hello")).await;
    crowded.fails(429, "rate_limit_exceeded").has("max_concurrent_runs");
    assert_eq!(crowded.header("retry-after"), "1");

    api.with("authorization", "Bearer wrong").ask("GET /v1/models", Value::Null).await.is(401);
    api.get("/v1/models").await;
    let hurried = api.ask("GET /v1/models", Value::Null).await;
    hurried.fails(429, "rate_limit_exceeded").has("3 requests a minute");
    assert!((1..=61).contains(&hurried.header("retry-after").parse::<u64>().unwrap()));
    api.get("/health").await;
}
