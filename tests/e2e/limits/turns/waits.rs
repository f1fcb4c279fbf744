//! How long a turn waits for its model.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::slow_servers::{FOR_EVER, pause, trickle};
use crate::harness::{ADA, Reply, Words, World, eventually, model, serve};

/// Many short pauses, which add up to more than the 3 s that the tests allow for one.
const STEADY: &[f64] = &[0.25; 16];

/// A gateway whose own model is `server`. A fallback, if the settings name one, is the scripted model.
async fn served_by(server: Router, settings: &Value) -> World {
    let mut world = World::stopped().await;
    world.home.set("model.base_url", serve(server).await);
    settings.as_object().unwrap().iter().for_each(|(key, value)| world.home.set(key, value.clone()));
    if settings.get("fallback_model.model").is_some() {
        world.home.set("fallback_model.base_url", world.model.base_url());
        world.home.set("fallback_model.api_key", model::KEY);
    }
    world.daemon.start().await;
    world
}

/// A model that writes a word after each of these pauses, and then "Done."
fn pausing(pauses: &[f64]) -> Router {
    let event = |text: &str, end: Option<&str>| {
        format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}, "finish_reason": end}]}))
    };
    let mut parts: Vec<_> = pauses.iter().map(|seconds| (*seconds, event("Well. ", None))).collect();
    parts.push((0.0, event("Done.", Some("stop")) + "data: [DONE]\n\n"));
    Router::new().route("/chat/completions", post(async move || trickle(parts)))
}

/// Each case is a model's pauses, and words of what the chat hears first. They run side by side.
async fn check(settings: Value, cases: &[(&[f64], &[&str])]) {
    join_all(cases.iter().map(async |(pauses, expected)| {
        let heard = served_by(pausing(pauses), &settings).await.telegram.dm(ADA).asks("Go").await;
        expected.iter().fold(&heard, |heard, words| heard.has(words));
    }))
    .await;
}

#[tokio::test]
async fn a_turn_in_which_nothing_happens() {
    let ended = &["timed out after 3 s", "agent.gateway_timeout"];
    check(
        json!({"agent.gateway_timeout": 3}),
        &[(STEADY, &["Done."]), (&[FOR_EVER], ended), (&[0.0, FOR_EVER], ended)],
    )
    .await;
}

#[tokio::test]
async fn silence_before_the_fallback() {
    check(
        json!({"agent.fallback_after_seconds": 3, "fallback_model.model": "spare"}),
        &[
            (&[0.5, 6.0], &["Done."]),
            (&[FOR_EVER], &["I use spare", "within 3 s"]),
            (&[0.0, FOR_EVER], &["I use spare", "within 12 s"]),
        ],
    )
    .await;
}

#[tokio::test]
async fn the_rest_of_a_model_that_failed() {
    for (seconds, next) in [(3600, "spare"), (1, model::NAME)] {
        let world = World::start_with(json!({
            "agent.fallback_seconds": seconds, "agent.api_max_retries": 1, "fallback_model.model": "spare",
        }))
        .await;
        let ada = world.telegram.dm(ADA);
        world.model.will(Reply::error(503, "Overloaded"));
        ada.says("One");
        ada.hears_up_to("echo: One").await;

        pause(1.0).await;
        ada.chats("Two").await;

        assert_eq!(world.model.last_request().body["model"], next);
    }
}

#[tokio::test]
async fn a_models_own_timeout() {
    check(
        json!({"model.timeout": 3, "agent.api_max_retries": 1, "agent.outage_wait_seconds": 3600}),
        &[
            (STEADY, &["Done."]),
            (&[FOR_EVER], &["within 3 s", "model.timeout", "I keep your message"]),
            (&[0.0, FOR_EVER], &["nothing came for 3 s", "/retry"]),
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "waits ten minutes"]
async fn the_usual_timeouts_of_a_call() {
    let cases: [(&[f64], f64, &str); 4] = [
        (&[590.0], 580.0, "Done."),
        (&[610.0], 580.0, "did not answer within 600 s"),
        (&[0.0, 290.0], 280.0, "Done."),
        (&[0.0, 310.0], 280.0, "nothing came for 300 s"),
    ];
    join_all(cases.map(async |(pauses, quiet, words)| {
        let world = served_by(pausing(pauses), &json!({"agent.api_max_retries": 1})).await;
        let ada = world.telegram.dm(ADA);
        ada.says("Go");
        pause(quiet).await;
        ada.hears(words).await;
    }))
    .await;
}

#[tokio::test]
async fn waiting_out_an_outage() {
    for (waited, gives_up) in [(3000, false), (3601, true)] {
        let mut world =
            World::start_with(json!({"agent.outage_wait_seconds": null, "agent.api_max_retries": 1})).await;
        let ada = world.telegram.dm(ADA);
        world.model.will(Reply::error(503, "Overloaded"));
        let second_try = world.model.will_hold(Reply::say("Never."));
        ada.asks("Go").await.has("I keep your message").has("60 min");
        second_try.reached().await;
        world.daemon.stop().await;
        let since = (Utc::now() - TimeDelta::seconds(waited)).to_rfc3339();
        let backdate = "UPDATE session_values SET value = json_set(value, '$[1]', ?) WHERE name = 'outage'";
        assert_eq!(world.home.database().execute(backdate, [since]).unwrap(), 1);

        world.model.will(Reply::error(503, "Overloaded"));
        world.daemon.start().await;

        if gives_up {
            ada.hears("Overloaded").await.has("/retry");
            ada.says("/retry");
        }
        ada.hears("echo: Go").await;
    }
}

/// What comes first of a 429 with this `Retry-After`: a message, or the log's word that the call waits.
async fn asked_to_wait(seconds: u32, settings: &Value) -> String {
    let refuse = async move || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]);
    let world = served_by(Router::new().route("/chat/completions", post(refuse)), settings).await;
    let ada = world.telegram.dm(ADA);
    ada.says("Go");
    let waits =
        || world.daemon.log().mentions(&format!("tried again in {seconds}.0s")).then(|| "waits".to_owned());
    eventually("a wait or a word", async || ada.screen().into_iter().next().or_else(waits)).await
}

#[tokio::test]
async fn a_retry_after() {
    let patient = |key: &str, value: Value| json!({"agent.fallback_after_seconds": 600, key: value});
    for (settings, outcome) in [
        (json!({}), "/retry"),
        (patient("fallback_model.model", json!("spare")), "I use spare"),
        (patient("agent.outage_wait_seconds", json!(3600)), "I keep your message"),
    ] {
        assert_eq!(asked_to_wait(120, &settings).await, "waits");
        asked_to_wait(121, &settings).await.has("limiting requests").has(outcome);
    }

    let hasty = json!({"agent.outage_wait_seconds": 3600});
    assert_eq!(asked_to_wait(5, &hasty).await, "waits");
    asked_to_wait(15, &hasty).await.has("I keep your message");
}
