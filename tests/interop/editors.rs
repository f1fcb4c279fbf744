//! The official Python clients of ACP and MCP, which check each message against their schemas.

use serde_json::json;
use tempfile::TempDir;

use super::from_script;
use crate::harness::{ADA, World, in_time};

/// Runs a script that starts `petasos` as the harness would.
async fn client(world: &World, script: &str, argument: &str) {
    let petasos = world.daemon.command(&[]);
    let mut python = tokio::process::Command::new(from_script("INTEROP_EDITORS_PYTHON"));
    python.arg(format!("{}/tests/interop/{script}", env!("CARGO_MANIFEST_DIR")));
    python.arg(petasos.get_program()).arg(argument).env_clear().kill_on_drop(true);
    python.envs(petasos.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = in_time(script, python.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
#[ignore = "needs tests/interop/run editors"]
async fn the_acp_sdk_prompts_approves_cancels_and_loads() {
    let (world, folder) = (World::stopped().await, TempDir::new().unwrap());
    world.model.will_call("write_file", json!({"path": "notes.txt", "content": "one\n"}));
    let patch = "*** Begin Patch\n*** Update File: notes.txt\n-one\n+two\n*** End Patch";
    world.model.will_call("patch", json!({"mode": "patch", "patch": patch}));
    world.model.will_call("terminal", json!({"command": "cat notes.txt; rm -rf scratch"}));
    world.model.will_say("All is done.");
    world.model.will_call("terminal", json!({"command": "sleep 600"}));

    client(&world, "acp_client.py", folder.path().to_str().unwrap()).await;

    assert_eq!(std::fs::read_to_string(folder.path().join("notes.txt")).unwrap(), "two\n");
}

#[tokio::test]
#[ignore = "needs tests/interop/run editors"]
async fn the_mcp_sdk_calls_every_tool() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("The dentist is on Thursday").await;

    client(&world, "mcp_client.py", "dentist").await;

    ada.hears("Found it.").await;
}
