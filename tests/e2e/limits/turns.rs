//! Limits of turns, model calls and sub-agents.

mod delegation;
mod waits;
mod window;

use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{AT_NOON, afresh, edge, numbered, run};
use crate::harness::slow_servers::Gate;
use crate::harness::{ADA, BOB, Reply, Words, World, serve};

fn reads(name: impl std::fmt::Display) -> Reply {
    Reply::call("read_file", json!({"path": format!("missing-{name}")}))
}

#[tokio::test]
async fn steps() {
    let world = World::start_with(json!({"agent.max_turns": 5})).await;
    edge(5, "Done.", "Done.*limit of 5 steps*agent.max_turns", async |n| {
        (1..n).for_each(|step| world.model.will(reads(step)));
        world.model.will_say("Done.");
        afresh(&world).await
    })
    .await;
    world.model.last_request().has("You have used all your steps");
}

#[tokio::test]
async fn repeats_of_one_call() {
    for (among, answer, reason) in
        [(12, "repeating the same read_file", "loop_guard"), (13, "echo", "answered")]
    {
        let world = World::start().await;
        // Neither the note after an empty answer nor the nudge at the tenth step starts the count anew.
        (0..4).for_each(|_| world.model.will(reads("again")));
        world.model.will_say(" ");
        (5..among).for_each(|step| world.model.will(reads(step)));
        world.model.will(reads("again"));

        afresh(&world).await.has(answer);

        assert_eq!(world.exit_reasons().await, [reason]);
        let results = world.model.last_request().has("many steps").texts("tool");
        assert_eq!(numbered(4, |n| results[n].mentions("this exact call")), [false, false, true, true]);
    }
}

#[tokio::test]
async fn empty_answers() {
    edge(2, "echo", "empty reply*/retry", async |n| {
        let world = World::start().await;
        (0..n).for_each(|_| world.model.will_say(" "));
        afresh(&world).await
    })
    .await;
}

#[tokio::test]
async fn attempts_at_one_call() {
    let spare = json!({"fallback_model": {"model": "spare"}, "agent.fallback_after_seconds": 600});
    for (settings, outcome) in [
        (json!({}), "Overloaded*/retry"),
        (spare, "I use spare"),
        (
            json!({"agent.outage_wait_seconds": 3600, "agent.fallback_after_seconds": 600}),
            "I keep your message",
        ),
    ] {
        edge(2, "echo: Go", outcome, async |failures| {
            let world = World::start_with(settings.clone()).await;
            (0..failures).for_each(|_| world.model.will(Reply::error(503, "Overloaded")));
            afresh(&world).await
        })
        .await;
    }
}

#[tokio::test]
async fn tool_calls_at_once() {
    let (mut world, gate) = (World::stopped().await, Arc::new(Gate::closed()));
    let held = gate.clone();
    let search = async move || {
        held.pass("a search").await;
        Json(json!({"results": [{"title": "Tides", "url": "https://a.test/"}]}))
    };
    world.home.set_env("SEARXNG_URL", &serve(Router::new().fallback(search)).await);
    world.daemon.start().await;
    let (ada, queries) =
        (world.telegram.dm(ADA), numbered(9, |n| json!({"query": format!("sea {n}")}).to_string()));
    world.model.will(Reply::calls(&numbered(9, |n| ("web_search", queries[n].as_str()))));

    ada.says("Go");
    gate.reached_by(8).await;
    world.telegram.dm(BOB).chats("Hello").await;
    assert_eq!(gate.arrivals().len(), 8);
    gate.open();

    ada.hears("echo: Go").await;
    assert_eq!(world.model.last_request().texts("tool").concat().matches("Tides").count(), 9);
}

#[tokio::test]
async fn budgets() {
    // A scripted call is 110 tokens, and costs 12 cents.
    for (measure, two_calls, a_little_more, earlier) in [
        ("daily_tokens", json!(220), json!(221), "'-1 day'"),
        ("daily_usd", json!(0.24), json!(0.2401), "'-1 day'"),
        ("monthly_usd", json!(0.24), json!(0.2401), "'start of month', '-1 day'"),
    ] {
        for (most, calls) in [(two_calls, 2), (a_little_more, 3)] {
            let key = format!("budgets.total.{measure}");
            let price = json!({"input": 1000, "output": 2000});
            let world =
                World::start_with(json!({&key: most, "model.price": price, "timezone": *AT_NOON})).await;
            (0..calls).for_each(|step| world.model.will(reads(step)));

            afresh(&world).await.has(&key).has("resets on");
            assert_eq!(world.model.calls(), calls);

            let backdate = format!("UPDATE daily_spend SET day = date(day, {earlier})");
            world.home.database().execute(&backdate, []).unwrap();
            world.telegram.dm(ADA).asks("/retry").await.has("echo: Go");
        }
    }
}

/// Logs in with a code that lasts so many seconds, at an issuer that gives every poll this answer.
async fn log_in(lasts: u32, verdict: Value) -> String {
    let code = json!({
        "device_code": "secret", "user_code": "WXYZ", "verification_uri": "https://a.test/", "interval": 1,
        "expires_in": lasts,
    });
    let issuer = Router::new()
        .route("/code", post(async move || Json(code)))
        .route("/token", post(async move || Json(verdict)));
    let (world, origin) = (World::stopped().await, serve(issuer).await);
    let oauth = json!({"device_url": format!("{origin}/code"), "token_url": format!("{origin}/token"), "client_id": "app"});
    world.home.set("custom_providers", json!([{"name": "box", "base_url": origin, "oauth": oauth}]));
    let said = run(&world, &["auth", "add", "box"]).await;
    assert_eq!(world.home.path("logins.json").exists(), said.starts_with("exit 0"), "{said}");
    said
}

#[tokio::test]
async fn the_time_to_approve_a_log_in() {
    for (lasts, minutes) in [(3540, 59), (3600, 60), (3601, 60)] {
        let said = log_in(lasts, json!({"access_token": "token-0123456789"})).await;
        said.has("exit 0").has(&format!("up to {minutes} min"));
    }
    log_in(2, json!({"error": "authorization_pending"}))
        .await
        .has("exit 1")
        .has("expired before it was approved");
}
