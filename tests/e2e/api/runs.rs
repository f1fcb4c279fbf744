//! Runs: their events, approvals and stops.

use serde_json::{Value, json};

use super::client::{Client, start};
use super::{RISKY, risky_runs, text};
use crate::harness::{Reply, Words, eventually};

async fn begin(api: &Client, body: Value) -> String {
    format!("/v1/runs/{}", text(&api.ask("POST /v1/runs", body).await.is(202)["run_id"]))
}

async fn reaches(api: &Client, run: &str, status: &str) -> Value {
    eventually(status, async || Some(api.get(run).await).filter(|run| run["status"] == status)).await
}

#[tokio::test]
async fn a_reader_who_comes_late_misses_no_event() {
    let (_world, api) = start(&[]).await;
    let run = begin(&api, json!({"input": "Hello"})).await;
    assert_eq!(reaches(&api, &run, "completed").await["output"], "echo: Hello");
    let route = format!("GET {run}/events");
    let events = api.stream(&route, Value::Null).await.rest().await;
    assert_eq!(events.iter().filter_map(|event| event["delta"].as_str()).collect::<String>(), "echo: Hello");
    assert_eq!(api.stream(&route, Value::Null).await.up_to("run.completed").await["output"], "echo: Hello");
}

#[tokio::test]
async fn an_approval_waits_across_a_crash_and_runs_the_command_once() {
    let (mut world, api) = start(&[]).await;
    world.model.will_call("terminal", json!({"command": RISKY}));
    world.model.will_say("Finished.");
    let run = begin(&api, json!({"input": "Tidy up"})).await;
    reaches(&api, &run, "waiting_for_approval").await;
    world.daemon.kill().await;
    world.daemon.start().await;

    let (api, decide) = (Client::of(&world).await, format!("POST {run}/approval"));
    let mut events = api.stream(&format!("GET {run}/events"), Value::Null).await;
    assert_eq!(events.up_to("approval.request").await["command"], RISKY);
    api.ask(&decide, json!({"choice": "perhaps"})).await.is(400);
    assert_eq!(risky_runs(&world), 0);
    api.ask(&decide, json!({"choice": "once"})).await.is(200);
    assert_eq!(events.up_to("run.completed").await["output"], "Finished.");
    api.ask(&decide, json!({"choice": "once"})).await.fails(409, "approval_not_pending");

    world.model.will_call("terminal", json!({"command": RISKY}));
    let run = begin(&api, json!({"input": "Again"})).await;
    reaches(&api, &run, "waiting_for_approval").await;
    api.ask(&format!("POST {run}/approval"), json!({"choice": "deny"})).await.is(200);
    reaches(&api, &run, "completed").await;
    assert_eq!(risky_runs(&world), 1);
}

#[tokio::test]
async fn a_stop_ends_its_own_run_and_no_later_one() {
    let (world, api) = start(&[]).await;
    let body = json!({"input": "Think", "session_id": "desk"});
    let earlier = begin(&api, body.clone()).await;
    reaches(&api, &earlier, "completed").await;
    let hold = world.model.will_hold(Reply::say("Too late."));
    let run = begin(&api, body.clone()).await;
    hold.reached().await;
    api.ask("POST /v1/runs", body.clone()).await.fails(409, "session_busy");
    assert_eq!(api.ask(&format!("POST {earlier}/stop"), Value::Null).await.is(200)["status"], "completed");
    assert_eq!(api.get(&run).await["status"], "running");
    api.ask(&format!("POST {run}/stop"), Value::Null).await.is(200);
    api.stream(&format!("GET {run}/events"), Value::Null).await.up_to("run.cancelled").await;

    world.model.will(Reply::error(400, "no such model"));
    let run = begin(&api, json!({"input": "Fail"})).await;
    text(&reaches(&api, &run, "failed").await["error"]).has("no such model");
}
