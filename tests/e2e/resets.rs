//! `session_reset`: when a conversation starts afresh by itself.

use chrono::{DateTime, DurationRound, TimeDelta, Timelike, Utc};
use serde_json::{Value, json};

use crate::harness::{ADA, World};

/// Ada writes, is silent from `since` on, and writes again. Returns how many notices she then gets,
/// and what the model still knows.
async fn after_silence(policy: Value, since: DateTime<Utc>) -> (usize, Vec<String>) {
    let mut world = World::start_with(json!({"timezone": "UTC", "session_reset": policy})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Before").await;

    world.daemon.stop().await;
    world.home.database().execute("UPDATE sessions SET active_at = ?", [since.timestamp_millis()]).unwrap();
    world.daemon.start().await;

    ada.says("After");
    let heard = ada.hears_up_to("echo: After").await;
    let said = world.model.last_request().said();
    assert_eq!(world.sessions().await.len(), if said.len() == 1 { 2 } else { 1 }, "the old history is kept");
    (heard.len() - 1, said)
}

fn kept() -> (usize, Vec<String>) {
    (0, vec!["Before".into(), "After".into()])
}

fn reset(notices: usize) -> (usize, Vec<String>) {
    (notices, vec!["After".into()])
}

fn hours_ago(hours: i64) -> DateTime<Utc> {
    Utc::now() - TimeDelta::hours(hours)
}

#[tokio::test]
async fn by_default_a_session_never_resets() {
    assert_eq!(after_silence(Value::Null, hours_ago(1000)).await, kept());
}

#[tokio::test]
async fn an_idle_session_resets_with_a_notice() {
    let policy = json!({"mode": "idle"});
    assert_eq!(after_silence(policy.clone(), hours_ago(24) + TimeDelta::minutes(10)).await, kept());
    assert_eq!(after_silence(policy, hours_ago(24)).await, reset(1));
}

#[tokio::test]
async fn a_daily_reset_is_due_once_its_hour_has_passed() {
    let due = hours_ago(6).duration_trunc(TimeDelta::hours(1)).unwrap();
    let policy = json!({"mode": "daily", "at_hour": due.hour(), "notify": false});
    assert_eq!(after_silence(policy.clone(), due).await, kept());
    assert_eq!(after_silence(policy, due - TimeDelta::milliseconds(1)).await, reset(0));
}

#[tokio::test]
async fn with_both_policies_either_is_enough() {
    let policy = |idle| json!({"mode": "both", "at_hour": hours_ago(6).hour(), "idle_minutes": idle});
    assert_eq!(after_silence(policy(120), hours_ago(3)).await, reset(1));
    assert_eq!(after_silence(policy(6000), hours_ago(9)).await, reset(1));
}
