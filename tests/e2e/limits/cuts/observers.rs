//! The events that wait for an observer which is stuck on an earlier one.

use serde_json::json;

use crate::harness::{Words, World, eventually};
use crate::limits::{MIB, call};

/// Sets off `count` events, each with a text of `size`.
async fn set_off(world: &World, count: usize, size: usize) {
    let code =
        format!("import hermes_tools\nfor _ in range({count}): hermes_tools.call('todo', note='q' * {size})");
    call(world, "execute_code", json!({"code": code}))
        .await
        .has(&format!("exit code 0; tool calls: {count}]"));
}

/// Returns the size of the event at which the observer is stuck.
async fn stuck_at_a_text_of(size: usize) -> (World, usize) {
    let command = "sh -c 'wc -c >> sizes; while [ -e hold ]; do sleep 0.05; done'";
    let mut world = World::stopped().await;
    world.home.set("hooks_auto_accept", true);
    world.home.set("hooks.post_tool_call", json!([{"command": command, "matcher": "todo", "timeout": 300}]));
    world.home.set("code_execution.max_tool_calls", 1000);
    ["hold", "sizes"].iter().for_each(|name| world.home.write(name, ""));
    world.daemon.start().await;
    set_off(&world, 1, size).await;
    let size = eventually("the observer", async || world.home.read("sizes").trim().parse().ok()).await;
    (world, size)
}

async fn takes_only(world: &World, count: usize, size: usize) {
    set_off(world, count, size).await;
    world.daemon.log().lacks("queue is full");
    set_off(world, 1, size).await;
    world.daemon.logs("queue is full").await;
}

#[tokio::test]
async fn their_number() {
    takes_only(&stuck_at_a_text_of(1).await.0, 256, 1).await;
}

#[tokio::test]
#[ignore = "runs a hook 70 times on 4 MiB"]
async fn their_size() {
    let (world, size) = stuck_at_a_text_of(60_000).await;
    // The event that passes the limit is the last to be taken.
    let count = 4 * MIB / size + 1;
    takes_only(&world, count, 60_000).await;

    std::fs::remove_file(world.home.path("hold")).unwrap();

    world.daemon.logs("has caught up, and missed 1 events").await;
    assert_eq!(world.home.read("sizes").lines().count(), 1 + count);
}
