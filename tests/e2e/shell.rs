//! Subcommands: results on stdout, all else on stderr, and an honest exit code.

use serde_json::{Value, json};

use crate::harness::{ADA, Reply, Words, World};

#[tokio::test]
async fn version_and_help_need_no_configuration() {
    let world = World::stopped().await;
    world.home.write("config.yaml", "model: [");

    world.cli(&["version"]).await.success().has(env!("CARGO_PKG_VERSION"));
    assert!(world.cli(&["--help"]).await.success().has("gateway").lines().count() <= 40);
    world.cli(&["gatewy"]).await.exits(2).has("gateway");
}

#[tokio::test]
async fn a_one_shot_prints_only_its_answer_and_works_where_it_was_started() {
    let world = World::stopped().await;
    world.model.will_call("write_file", json!({"path": "here.txt", "content": "hi"}));
    world.model.will_say("**Written.**");

    assert_eq!(world.cli(&["-z", "Write it"]).await.success(), "**Written.**\n");

    assert!(world.daemon.current_folder().join("here.txt").exists());
    assert_eq!(world.cli(&["sessions", "list", "--json"]).await.list()[0]["source"], "cli");
}

#[tokio::test]
async fn a_one_shot_shows_control_characters_as_signs() {
    let world = World::stopped().await;
    world.model.will_say("a\u{1b}[2Jb");
    assert_eq!(world.cli(&["-z", "Hello"]).await.success(), "a␛[2Jb\n");
}

#[tokio::test]
async fn a_one_shot_that_fails_prints_no_answer() {
    let world = World::stopped().await;
    world.model.will(Reply::error(401, "Incorrect API key provided"));

    let output = world.cli(&["-z", "Hello"]).await;

    assert_eq!(output.stdout, "");
    output.exits(1).has("key");
}

#[tokio::test]
async fn sessions_are_listed_renamed_exported_and_deleted_beside_a_running_gateway() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    assert!(world.cli(&["sessions", "list", "--json"]).await.list().is_empty());
    ada.chats("Plan a trip").await;

    let listed = world.cli(&["sessions", "list", "--json"]).await.list().remove(0);
    assert_eq!((&listed["title"], &listed["source"]), (&json!("Plan a trip"), &json!("telegram")));
    let id = listed["id"].as_str().unwrap();
    world.cli(&["sessions", "rename", id, "Lisbon"]).await.success();
    world.cli(&["sessions", "list"]).await.success().has(id).has("Lisbon");
    ada.asks("/title").await.has("Lisbon");

    world.cli(&["-z", "Another session"]).await.success();
    let file = world.home.path("export.jsonl");
    world.cli(&["sessions", "export", file.to_str().unwrap(), "--session-id", id]).await.success();
    let exported: Value = serde_json::from_str(&world.home.read("export.jsonl")).unwrap();
    assert_eq!((&exported["id"], &exported["title"]), (&json!(id), &json!("Lisbon")));
    let [question, answer] = exported["messages"].as_array().unwrap().as_slice() else {
        panic!("{exported}")
    };
    assert_eq!((&question["role"], &answer["role"]), (&json!("user"), &json!("assistant")));
    question["content"].as_str().unwrap().has("Plan a trip");
    assert_eq!(answer["content"], "echo: Plan a trip");

    world.cli(&["sessions", "delete", id, "--yes"]).await.success();
    assert_eq!(world.sessions().await.len(), 1);
    ada.chats("Hello").await;
    assert_eq!(world.model.last_request().said(), ["Hello"]);
}

#[tokio::test]
async fn nothing_is_deleted_unasked_and_an_unknown_session_is_a_failure() {
    let world = World::stopped().await;
    world.cli(&["-z", "Hello"]).await.success();
    let id = world.sessions().await[0]["id"].as_str().unwrap().to_owned();

    let unasked = world.cli(&["sessions", "delete", &id]).await;
    assert_ne!(unasked.code, Some(0));
    unasked.stderr.has("--yes");
    assert_eq!(world.sessions().await.len(), 1);

    world.cli(&["sessions", "delete", "nope", "--yes"]).await.exits(1).has("nope");
    world.cli(&["sessions", "rename", "nope", "Title"]).await.exits(1).has("nope");
    world.cli(&["sessions", "export", "-", "--session-id", "nope"]).await.exits(1).has("nope");
}
