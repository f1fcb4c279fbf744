//! Scheduled jobs over HTTP.

use serde_json::{Value, json};

use super::client::start;
use super::text;
use crate::harness::{BOB, Words, eventually};

#[tokio::test]
async fn a_job_is_made_changed_run_and_removed() {
    let (world, api) = start(&[]).await;
    api.ask("POST /api/jobs", json!({"schedule": "sometimes", "prompt": "Water"})).await.is(400);
    let script = json!({"schedule": "every 2h", "script": "x.sh"});
    api.ask("POST /api/jobs", script).await.fails(400, "bad_request").has("script");
    let made =
        api.ask("POST /api/jobs", json!({"name": "Plants", "schedule": "every 2h", "prompt": "Water"})).await;
    let path = format!("/api/jobs/{}", text(&made.is(200)["job"]["id"]));
    assert_eq!(world.cli(&["cron", "list", "--json"]).await.list()[0]["name"], "Plants");

    let changed =
        api.ask(&format!("PATCH {path}"), json!({"prompt": "Prune", "enabled": false})).await.is(200);
    assert_eq!(changed["job"]["state"], "paused");
    assert_eq!(api.get("/api/jobs").await["jobs"], json!([]));
    assert_eq!(api.get("/api/jobs?include_disabled=true").await["jobs"][0]["prompt"], "Prune");
    assert_eq!(api.ask(&format!("POST {path}/resume"), Value::Null).await.is(200)["job"]["enabled"], true);
    api.ask(&format!("POST {path}/run"), Value::Null).await.is(200);
    let runs = format!("{path}/runs");
    eventually("the run's end", async || (api.get(&runs).await["runs"][0]["status"] == "ok").then_some(()))
        .await;
    world.model.last_request().said()[0].has("Prune");
    api.ask(&format!("DELETE {path}"), Value::Null).await.is(200);
    api.ask(&format!("GET {path}"), Value::Null).await.fails(404, "job_not_found");
}

#[tokio::test]
async fn a_members_job_is_there_for_the_cookie_and_not_for_the_key() {
    let (world, api) = start(&[]).await;
    world.model.will_call("cronjob", json!({"action": "create", "schedule": "every 2h", "prompt": "Water"}));
    world.model.will_say("Made.");
    world.telegram.dm(BOB).asks("Remind me").await.has("Made.");
    let jobs = world.browser().await.get("/api/jobs").await.json();
    assert_eq!(api.get("/api/jobs").await["jobs"], json!([]));
    for route in ["GET ", "DELETE ", "POST /run", "POST /pause", "GET /runs"] {
        let route = route.replace(' ', &format!(" /api/jobs/{}", text(&jobs["jobs"][0]["id"])));
        api.ask(&route, Value::Null).await.fails(404, "job_not_found");
    }
}
