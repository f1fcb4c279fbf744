//! An MCP server's calls: how many at once, how large and how slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::harness::{ADA, Reply, Words, World, eventually, serve, stretched};
use crate::limits::{MIB, edge, numbered, run};
use crate::mcp::{result_of, world_with};

#[derive(Default)]
struct Calls {
    arrived: AtomicUsize,
    answered: AtomicUsize,
    most_at_once: AtomicUsize,
}

/// Its tool `a` waits for a permit and for `seconds`, and fills its answer up to `bytes`. It `streams` on request.
async fn server(handshake: Duration, permits: Arc<Semaphore>, calls: Arc<Calls>) -> String {
    let answer = async move |Json(request): Json<Value>| {
        let number = |name: &str| request["params"]["arguments"][name].as_u64().unwrap_or(0);
        let result = match request["method"].as_str().unwrap() {
            "initialize" => {
                tokio::time::sleep(handshake).await;
                let about = json!({"name": "fake", "version": "1"});
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about})
            }
            "tools/list" => {
                json!({"tools": [{"name": "a", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}]})
            }
            "tools/call" => {
                let arrived = calls.arrived.fetch_add(1, SeqCst) + 1;
                calls.most_at_once.fetch_max(arrived - calls.answered.load(SeqCst), SeqCst);
                permits.acquire().await.unwrap().forget();
                tokio::time::sleep(Duration::from_secs(number("seconds"))).await;
                calls.answered.fetch_add(1, SeqCst);
                json!({"content": [{"type": "text", "text": "It ran"}]})
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        let message = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
        let (kind, start, end) = match request["params"]["arguments"]["streams"] == true {
            true => ("text/event-stream", format!("data: {message}"), "\n\n"),
            false => ("application/json", message, ""),
        };
        let size = (number("bytes") as usize).saturating_sub(end.len());
        ([("content-type", kind)], stretched(start, size) + end).into_response()
    };
    serve(Router::new().route("/", post(answer))).await
}

async fn with_open_server(handshake: u64, mut settings: Value) -> World {
    let permits = Arc::new(Semaphore::new(100));
    settings["url"] = server(Duration::from_secs(handshake), permits, Arc::default()).await.into();
    world_with(settings).await
}

#[tokio::test]
async fn calls_at_once() {
    let (permits, calls) = (Arc::new(Semaphore::new(0)), Arc::new(Calls::default()));
    let world =
        world_with(json!({"url": server(Duration::ZERO, permits.clone(), calls.clone()).await})).await;
    let arrive = async |count| {
        eventually("the calls", async || (calls.arrived.load(SeqCst) >= count).then_some(())).await
    };
    let chats = numbered(9, |topic| world.telegram.topic(ADA, 100 + topic as i64));
    let arguments = numbered(8, |n| json!({"n": n}).to_string());
    let step: Vec<_> = arguments.iter().map(|arguments| ("mcp__fake__a", arguments.as_str())).collect();

    // A step runs eight calls at once.
    for chat in &chats[..8] {
        world.model.will(Reply::calls(&step));
        chat.says("@pbot go");
    }
    arrive(64).await;
    let last = world.model.will_hold(Reply::calls(&step[..1]));
    chats[8].says("@pbot go");
    last.reached().await;
    last.release();
    world.telegram.dm(ADA).chats("Hello").await;
    assert_eq!(calls.arrived.load(SeqCst), 64);

    permits.add_permits(1);
    arrive(65).await;
    permits.add_permits(64);
    for chat in &chats {
        chat.hears_up_to("echo:").await;
    }
    let ran = world
        .model
        .requests()
        .iter()
        .flat_map(|it| it.texts("tool"))
        .filter(|it| it.mentions("It ran"))
        .count();
    assert_eq!((ran, calls.most_at_once.load(SeqCst)), (65, 64));
}

#[tokio::test]
async fn the_time_of_a_call() {
    let patient = with_open_server(0, json!({"timeout": 600})).await;
    result_of(&patient, "a", json!({"seconds": 1})).await.has("It ran");
    let world = with_open_server(0, json!({"timeout": 1})).await;
    result_of(&world, "a", json!({"seconds": 600})).await.has("no answer in 1 s").has("outcome is unknown");

    for key in ["timeout", "connect_timeout"].map(|key| format!("mcp_servers.fake.{key}")) {
        edge(86_400, "exit 0", "at most 86400 seconds", async |seconds| {
            world.home.set(&key, seconds);
            run(&world, &["config", "check"]).await
        })
        .await;
        world.home.set(&key, 1);
    }
}

#[tokio::test]
async fn the_time_to_connect() {
    let inside = with_open_server(1, json!({"connect_timeout": 600})).await;
    let past = with_open_server(600, json!({"connect_timeout": 1})).await;
    result_of(&inside, "a", json!({})).await.has("It ran");
    past.daemon.log().has("no answer in 1 s").has("raise `connect_timeout`");
}

/// A program with the same tool `a`. The line break counts as part of a message.
const PROGRAM: &str = r#"
import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "fake", "version": "1"}},
    "tools/list": {"tools": [{"name": "a", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "It ran"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        message = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]})
        print(message.ljust(request["params"].get("arguments", {}).get("bytes", 0) - 1), flush=True)
"#;

#[tokio::test]
#[ignore = "reads 96 MiB"]
async fn the_largest_message() {
    let program = world_with(json!({"command": "python3", "args": ["-c", PROGRAM]})).await;
    let site = with_open_server(0, json!({})).await;
    for (world, streams) in [(&site, false), (&site, true), (&program, false)] {
        edge(16 * MIB, "It ran", "limit of 16 MiB*outcome is unknown", async |n| {
            result_of(world, "a", json!({"bytes": n, "streams": streams})).await
        })
        .await;
    }
}
