//! The API server, asked by OpenAI's own Python package.

use serde_json::json;

use crate::api::client::{KEY, start};
use crate::harness::{Reply, in_time};

#[tokio::test]
#[ignore = "needs the openai package"]
async fn the_official_client_chats_streams_and_reads_errors() {
    let (world, api) = start(&[]).await;
    world.model.otherwise(|request| match request.said().pop().unwrap_or_default().as_str() {
        "Fail" => Reply::error(400, "no such model"),
        "Look" if request.messages().last().unwrap()["role"] == "user" => {
            Reply::call("terminal", json!({"command": "echo walrus"}))
        }
        _ => Reply::say(&request.said().join(" + ")),
    });
    let mut python = tokio::process::Command::new(super::from_script("INTEROP_OPENAI_PYTHON"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/openai_client.py"));
    python.env_clear().env("OPENAI_BASE_URL", format!("{}/v1", api.origin)).env("OPENAI_API_KEY", KEY);
    assert!(in_time("the client's end", python.kill_on_drop(true).status()).await.unwrap().success());
    let failed = world.exit_reasons().await.into_iter().filter(|reason| reason == "provider_failed");
    assert_eq!(failed.count(), 4, "the client must not repeat a failed turn by itself");
}
