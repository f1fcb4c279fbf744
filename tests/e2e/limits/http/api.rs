//! How much the API takes at once, returns at once and keeps for a late reader.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::{Port, api, says};
use crate::harness::{Reply, Words, World, eventually, in_time};
use crate::limits::{copy_rows, count, numbered};

fn body(answer: &str) -> Value {
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

async fn start_run(api: &Port) -> String {
    api.ask("POST /v1/runs", "", r#"{"input": "Work"}"#).await
}

fn events_of(started: &str) -> String {
    format!("GET /v1/runs/{}/events", body(started.has(" 202 "))["run_id"].as_str().unwrap())
}

async fn turns_end(world: &World, turns: usize) {
    let ended = || count(world, "SELECT count(*) FROM turns WHERE state = 'ended'");
    eventually("the end of the turn", async || (ended() == turns).then_some(())).await;
}

/// The route of its events, which nobody has read.
async fn finished_run(world: &World, api: &Port) -> String {
    let before = count(world, "SELECT count(*) FROM turns");
    let route = events_of(&start_run(api).await);
    turns_end(world, before + 1).await;
    route
}

#[tokio::test]
async fn a_page_of_the_api() {
    let (world, api) = api().await;
    api.ask("POST /v1/chat/completions", "X-Hermes-Session-Id: long\r\n", &says("Hello")).await.has("Read.");
    let session: String =
        world.home.database().query_row("SELECT id FROM sessions", [], |row| row.get(0)).unwrap();
    let messages = "INSERT INTO messages (session_id, role, text, created_at) SELECT id, 'user', n, 0 FROM sessions, copies";
    copy_rows(&world, 1000, messages);
    for _ in 0..200 {
        api.ask("POST /api/sessions", "", "{}").await.has(" 201 ");
    }
    world.cli(&["cron", "create", "every 2h", "Rest"]).await.success();
    let jobs = "INSERT INTO jobs (id, scope, creator, plan, state, zone, runs_begun, created_at, state_since)
        SELECT n, scope, creator, plan, 'paused', zone, 0, 0, 0 FROM jobs, copies";
    copy_rows(&world, 1000, jobs);
    let runs = "INSERT INTO job_runs (job_id, slot, slots, status, started_at, ended_at)
        SELECT '1', n, 1, 'ok', n, n FROM copies";
    copy_rows(&world, 1001, runs);

    for (path, list, limit) in [
        ("sessions?".to_owned(), "data", 200),
        (format!("sessions/{session}/messages?"), "data", 1000),
        ("jobs?include_disabled=1&".to_owned(), "jobs", 1000),
        ("jobs/1/runs?".to_owned(), "runs", 1000),
    ] {
        for asked in [limit, limit + 1] {
            let answer = api.ask(&format!("GET /api/{path}limit={asked}"), "", "").await;
            assert_eq!(body(answer.has(" 200 "))[list].as_array().unwrap().len(), limit, "{path}");
        }
    }
}

#[tokio::test]
async fn turns_at_once() {
    let (world, api) = api().await;
    let holds = numbered(10, |_| world.model.will_hold(Reply::say("Done.")));
    for hold in &holds {
        start_run(&api).await.has(" 202 ");
        hold.reached().await;
    }
    start_run(&api).await.has(" 429 ").has("retry-after").has("max_concurrent_runs");

    holds[0].release();
    turns_end(&world, 1).await;
    api.ask("POST /v1/chat/completions", "", &says("Hello")).await.has("Read.");
}

#[tokio::test]
#[ignore = "waits a minute"]
async fn requests_in_a_minute() {
    let (_world, api) = api().await;
    let ask = async || api.ask("GET /v1/models", "", "").await;
    for _ in 0..600 {
        ask().await.has(" 200 ");
    }
    let refusal = ask().await;
    let wait = refusal.has(" 429 ").has("600 requests a minute").split_once("retry-after: ").unwrap().1;
    sleep(Duration::from_secs(wait.lines().next().unwrap().parse().unwrap())).await;
    ask().await.has(" 200 ");
}

#[tokio::test]
async fn runs_that_nobody_reads() {
    let (world, api) = api().await;
    let mut runs = Vec::new();
    for _ in 0..65 {
        runs.push(finished_run(&world, &api).await);
    }
    api.ask(&runs[1], "", "").await.has("message.delta").has("run.completed");
    api.ask(&runs[0], "", "").await.lacks("message.delta").has("run.completed").has("Read.");
}

#[tokio::test]
#[ignore = "waits 300 s"]
async fn a_late_reader_of_a_run() {
    let (world, api) = api().await;
    let runs = [finished_run(&world, &api).await, finished_run(&world, &api).await];
    sleep(Duration::from_secs(285)).await;
    api.ask(&runs[0], "", "").await.has("message.delta").has("run.completed");
    sleep(Duration::from_secs(16)).await;
    api.ask(&runs[1], "", "").await.lacks("message.delta").has("run.completed").has("Read.");
}

#[tokio::test]
async fn events_that_nobody_reads() {
    let (world, api) = api().await;
    // Each call is two events, and a text before them is one more.
    for (preface, count) in [("", 256), ("Wait.", 257)] {
        let calls = (0..128).map(|n| {
            let function = json!({"name": "read_file", "arguments": json!({"path": format!("absent{n}")}).to_string()});
            json!({"tool_calls": [{"index": n, "id": format!("call_{n}"), "type": "function", "function": function}]})
        });
        world.model.will(Reply::deltas([json!({"content": preface})].into_iter().chain(calls).collect()));
        let answer = world.model.will_hold(Reply::say("Done."));
        let route = events_of(&start_run(&api).await);
        answer.reached().await;

        let (mut stream, mut events) = (TcpStream::connect(&api.address).await.unwrap(), String::new());
        stream.write_all(api.head(&route, "", 0).as_bytes()).await.unwrap();
        let mut stream = BufReader::new(stream);
        while !events.contains("data: ") {
            assert_ne!(in_time("the first event", stream.read_line(&mut events)).await.unwrap(), 0);
        }
        answer.release();
        in_time("the last event", stream.read_to_string(&mut events)).await.unwrap();
        events.lacks("Wait.").has("run.completed").has("Done.");
        assert_eq!(events.matches(r#""event":"tool."#).count(), 256, "of {count}");
    }
}
