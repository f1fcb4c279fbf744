//! How much `petasos mcp serve` returns.

use serde_json::{Value, json};

use crate::harness::{Rpc, World};
use crate::limits::{copy_rows, edge, letters};

async fn tool(world: &World, name: &str, arguments: Value) -> Value {
    let mut client = Rpc::start(world, &["mcp", "serve"]);
    let result = client.result("tools/call", json!({"name": name, "arguments": arguments})).await;
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

/// With one conversation, whose id is returned.
async fn world_with_talk() -> (World, Value) {
    let world = World::stopped().await;
    world.cli(&["-z", "Hello"]).await.success();
    let session = world.sessions().await[0]["id"].take();
    (world, session)
}

#[tokio::test]
async fn rows() {
    let (world, session) = world_with_talk().await;
    let messages = "INSERT INTO messages (session_id, role, text, created_at)
        SELECT id, 'user', 'Tide ' || n, 0 FROM sessions, copies";
    copy_rows(&world, 201, messages);
    let sessions = "INSERT INTO sessions (id, scope, key, source, started_at, active_at)
        SELECT n, scope, n, source, 0, 0 FROM sessions, copies";
    copy_rows(&world, 200, sessions);

    for name in ["conversations_list", "messages_read", "messages_search"] {
        for limit in [200, 201] {
            let page =
                tool(&world, name, json!({"session_key": session, "query": "tide", "limit": limit})).await;
            assert_eq!(page["count"], 200, "{name}");
        }
    }
}

#[tokio::test]
async fn chats() {
    let (world, _) = world_with_talk().await;
    for (chats, left_out) in [(1000, 0), (1001, 1)] {
        let insert = "INSERT OR REPLACE INTO chats (platform, chat, scope, first_seen)
            SELECT 'telegram', n, scope, n FROM sessions, copies";
        copy_rows(&world, chats, insert);
        let page = tool(&world, "channels_list", json!({})).await;
        assert_eq!([&page["count"], &page["left_out"]], [1000, left_out]);
    }
}

#[tokio::test]
async fn a_message() {
    let (world, session) = world_with_talk().await;
    edge(2000, "qz", "q…", async |n| {
        world.home.database().execute("UPDATE messages SET text = ?", [letters(n - 1) + "z"]).unwrap();
        tool(&world, "messages_read", json!({"session_key": session})).await.to_string()
    })
    .await;
}
