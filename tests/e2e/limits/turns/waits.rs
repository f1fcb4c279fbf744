//! How long a turn waits for its model.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::slow_servers::{FOR_EVER, pause, trickle};
use crate::harness::{ADA, Reply, Words, World, eventually, model, serve};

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

/// What the chat hears first of a model that makes these pauses.
async fn heard(settings: &Value, pauses: &[f64]) -> String {
    served_by(pausing(pauses), settings).await.telegram.dm(ADA).asks("Go").await.text
}

/// Of a model that stops after its first word. On a busy machine, that word may come too late to count.
async fn heard_once_begun(settings: &Value, words: &str) -> String {
    eventually(words, async || Some(heard(settings, &[0.0, FOR_EVER]).await).filter(|it| it.mentions(words)))
        .await
}

#[tokio::test]
async fn a_slow_answer_within_the_limits() {
    let fallback = json!({
        "agent.gateway_timeout": 600, "agent.fallback_after_seconds": 600, "fallback_model.model": "spare",
    });
    for settings in [fallback, json!({"model.timeout": 600})] {
        heard(&settings, &[1.0, 1.0]).await.has("Done.");
    }
}

#[tokio::test]
#[ignore = "needs a machine that never stalls for 10 s"]
async fn an_answer_that_keeps_coming_outlasts_the_limits() {
    let cases: [(Value, &[f64]); 3] = [
        (json!({"agent.gateway_timeout": 12}), &[1.0; 16]),
        (json!({"model.timeout": 12, "agent.api_max_retries": 1}), &[1.0; 16]),
        (json!({"agent.fallback_after_seconds": 12, "fallback_model.model": "spare"}), &[1.0, 16.0]),
    ];
    join_all(cases.map(async |(settings, pauses)| _ = heard(&settings, pauses).await.has("Done."))).await;
}

#[tokio::test]
async fn a_turn_in_which_nothing_happens() {
    for pauses in [&[FOR_EVER][..], &[0.0, FOR_EVER]] {
        let told = heard(&json!({"agent.gateway_timeout": 2}), pauses).await;
        told.has("timed out after 2 s").has("agent.gateway_timeout");
    }
}

#[tokio::test]
async fn silence_before_the_fallback() {
    let settings = json!({"agent.fallback_after_seconds": 2, "fallback_model.model": "spare"});
    heard(&settings, &[FOR_EVER]).await.has("I use spare").has("within 2 s");
    heard_once_begun(&settings, "within 8 s").await.has("I use spare");
}

#[tokio::test]
async fn the_rest_of_a_model_that_failed() {
    for (seconds, next) in [(3600, "spare"), (1, model::NAME)] {
        let world = World::start_with(json!({
            "agent.fallback_seconds": seconds, "agent.api_max_retries": 1, "fallback_model.model": "spare",
            "agent.fallback_after_seconds": 600,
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
    let settings = json!({"model.timeout": 2, "agent.api_max_retries": 1, "agent.outage_wait_seconds": 3600});
    heard(&settings, &[FOR_EVER]).await.has("within 2 s").has("model.timeout").has("I keep your message");
    heard_once_begun(&settings, "nothing came for 2 s").await.has("/retry");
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

    let hasty = json!({"agent.outage_wait_seconds": 3600, "agent.fallback_after_seconds": 100});
    assert_eq!(asked_to_wait(30, &hasty).await, "waits");
    asked_to_wait(100, &hasty).await.has("I keep your message");
}
