//! The first tools, and calls that are not quite right.

use serde_json::{Value, json};

use crate::harness::{ADA, LongCommand, Reply, Words, World};

/// What the model gets back for one call in Ada's chat.
async fn result_of(world: &World, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.telegram.dm(ADA).chats("Go").await;
    world.model.last_request().result()
}

#[tokio::test]
async fn the_todo_list_outlives_a_restart() {
    let mut world = World::start().await;
    let todos = json!([{"id": "1", "content": "Buy milk", "status": "pending"}]);
    result_of(&world, "todo", json!({"todos": todos})).await;

    world.daemon.restart().await;

    result_of(&world, "todo", json!({})).await.has("Buy milk");
}

#[tokio::test]
async fn arguments_are_coerced_to_the_schema() {
    let world = World::start().await;
    world.home.write("workspace/lines.txt", "alpha\nbeta\ngamma\n");

    let arguments = json!({"path": "lines.txt", "offset": "2", "limit": "1"});
    result_of(&world, "read_file", arguments).await.has("beta").lacks("alpha").lacks("gamma");

    let todos = json!([{"id": 1, "content": "Buy milk", "status": "pending"}]).to_string();
    result_of(&world, "todo", json!({"todos": todos, "merge": "false"})).await;
    result_of(&world, "todo", json!({})).await.has("Buy milk");
}

#[tokio::test]
async fn a_near_miss_is_repaired_and_other_mistakes_are_explained() {
    let world = World::start().await;
    world.home.write("workspace/note.txt", "milk");

    for name in ["ReadFile", "read-file", "read_files"] {
        result_of(&world, name, json!({"path": "note.txt"})).await.has("milk");
    }
    result_of(&world, "teleport", json!({})).await.has("teleport").has("read_file");
    result_of(&world, "read_file", json!({})).await.has("path");
}

#[tokio::test]
async fn a_duplicate_call_runs_once() {
    let world = World::start().await;
    let [one, two] = ["one", "two"].map(|word| json!({"command": format!("echo {word} >> log")}).to_string());
    world.model.will(Reply::calls(&[("terminal", &one), ("terminal", &one), ("terminal", &two)]));

    world.telegram.dm(ADA).chats("Go").await;

    let log = world.home.read("workspace/log");
    assert_eq!((log.matches("one").count(), log.matches("two").count()), (1, 1));
}

#[tokio::test]
async fn cut_arguments_run_nothing() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let cut = Reply::calls(&[("write_file", r#"{"path":"a.txt","content":"ab"#)]);

    for reply in [cut.clone(), cut.finish_reason("length")] {
        world.model.will(reply);
        ada.chats("Write it").await;
        world.model.last_request().result().has("JSON");
    }

    assert!(!world.home.path("workspace/a.txt").exists());
}

#[tokio::test]
async fn a_stop_between_two_calls_leaves_each_with_a_result() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let mut command = LongCommand::new(&world.home);
    let long = json!({"command": LongCommand::SCRIPT}).to_string();
    world.model.will(Reply::calls(&[("terminal", &long), ("terminal", r#"{"command":"true"}"#)]));
    ada.says("Do both");
    command.started().await;

    ada.asks("/stop").await;
    ada.chats("Hello").await;

    assert_eq!(world.model.last_request().texts("tool").len(), 2);
}

#[tokio::test]
async fn a_call_without_its_result_and_a_result_without_its_call_are_mended() {
    for damage in ["DELETE FROM messages WHERE role = 'tool'", "DELETE FROM messages WHERE calls IS NOT NULL"]
    {
        let mut world = World::start().await;
        result_of(&world, "todo", json!({})).await;
        world.daemon.stop().await;
        assert_eq!(world.home.database().execute(damage, []).unwrap(), 1);
        world.daemon.start().await;

        world.telegram.dm(ADA).chats("And now?").await;

        let request = world.model.last_request();
        assert_eq!(request.tool_calls().len(), request.texts("tool").len());
    }
}
