//! `petasos acp`, with a scripted editor.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{ADA, LongCommand, Reply, Rpc, Words, World, eventually, model};

/// Risky by the look of it, and harmless.
const RISKY: &str = "echo ran >> runs; rm -rf scratch";

async fn editor(world: &World) -> Rpc {
    let mut editor = Rpc::start(world, &["acp"]);
    assert_eq!(editor.result("initialize", json!({"protocolVersion": 7})).await["protocolVersion"], 1);
    editor
}

async fn session(editor: &mut Rpc, folder: &Path) -> Value {
    editor.result("session/new", json!({"cwd": folder, "mcpServers": []})).await["sessionId"].take()
}

fn words(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

/// Returns the stop reason.
async fn prompt(editor: &mut Rpc, session: &Value, text: &str) -> Value {
    editor.notes.clear();
    editor.result("session/prompt", words(session, text)).await["stopReason"].take()
}

fn updates<'a>(editor: &'a Rpc, kind: &str) -> Vec<&'a Value> {
    editor.notes.iter().map(|note| &note["update"]).filter(|update| update["sessionUpdate"] == kind).collect()
}

fn said(editor: &Rpc) -> String {
    updates(editor, "agent_message_chunk").iter().map(|it| it["content"]["text"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_session_edits_its_own_folder_beside_a_gateway_and_is_replayed_later() {
    let world = World::start().await;
    let (one, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let file = one.path().canonicalize().unwrap().join("notes.txt");
    fs::write(&file, "a teh b\n").unwrap();
    fs::write(one.path().join("AGENTS.md"), "Spell with care.").unwrap();
    let mut zed = editor(&world).await;
    let (first, second) = (session(&mut zed, one.path()).await, session(&mut zed, other.path()).await);
    world.model.will_call("patch", json!({"path": "notes.txt", "old_string": "teh", "new_string": "the"}));
    world.model.will_say("It is fixed now.");

    assert_eq!(prompt(&mut zed, &first, "Fix the typo").await, "end_turn");

    assert_eq!(fs::read_to_string(&file).unwrap(), "a the b\n");
    assert_eq!(said(&zed), "It is fixed now.");
    world.model.last_request().system().has("Spell with care.");
    let call = updates(&zed, "tool_call")[0];
    assert_eq!((&call["kind"], &call["locations"][0]["path"]), (&json!("edit"), &json!(file)));
    assert_eq!(call["content"], json!([{"type": "diff", "path": file, "oldText": "teh", "newText": "the"}]));
    assert_eq!(updates(&zed, "tool_call_update")[0]["status"], "completed");

    world.model.will_call("write_file", json!({"path": "new.txt", "content": "here"}));
    world.model.will_call("write_file", json!({"path": file, "content": "overwritten"}));
    world.model.will_say("Half done.");
    prompt(&mut zed, &second, "Write both").await;
    assert!(other.path().join("new.txt").exists());
    assert_eq!(updates(&zed, "tool_call_update")[1]["status"], "failed");
    assert_eq!(fs::read_to_string(&file).unwrap(), "a the b\n");
    world.telegram.dm(ADA).chats("Still there?").await;
    zed.close().await;

    let mut zed = editor(&world).await;
    zed.result("session/load", json!({"sessionId": first, "cwd": one.path(), "mcpServers": []})).await;
    let kinds: Vec<&Value> = zed.notes.iter().map(|note| &note["update"]["sessionUpdate"]).collect();
    assert_eq!(kinds, ["user_message_chunk", "tool_call", "tool_call_update", "agent_message_chunk"]);
    assert_eq!(zed.notes[0]["update"]["content"]["text"], "Fix the typo");
    world.model.will_say("A typo.");
    prompt(&mut zed, &first, "What was it?").await;
    world.model.last_request().has("Fix the typo").lacks("Write both");
}

#[tokio::test]
async fn a_risky_command_runs_only_when_the_editor_allows_it() {
    let (world, folder) = (World::stopped().await, TempDir::new().unwrap());
    let mut zed = editor(&world).await;
    let id = session(&mut zed, folder.path()).await;
    let runs = || fs::read_to_string(folder.path().join("runs")).map_or(0, |text| text.lines().count());
    for (kind, ran) in [("reject_once", 0), ("made up", 0), ("allow_once", 1), ("allow_always", 2)] {
        world.model.will_call("terminal", json!({"command": RISKY}));
        world.model.will_say("Finished.");
        zed.notes.clear();
        zed.request("session/prompt", words(&id, "Tidy up")).await;
        let asked = zed.next().await;
        assert_eq!(asked["method"], "session/request_permission", "{asked}");
        asked["params"]["toolCall"].to_string().has(RISKY);
        assert_eq!(asked["params"]["toolCall"]["toolCallId"], updates(&zed, "tool_call")[0]["toolCallId"]);
        let option = asked["params"]["options"].as_array().unwrap().iter().find(|it| it["kind"] == kind);
        let option = option.map_or(json!("/yolo on"), |option| option["optionId"].clone());
        zed.send(
            json!({"id": asked["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}),
        )
        .await;

        assert_eq!(zed.next().await["result"]["stopReason"], "end_turn");
        assert_eq!(
            (runs(), said(&zed).trim(), updates(&zed, "tool_call").len()),
            (ran, "Finished.", 1),
            "{kind}"
        );
    }
    world.model.will_call("terminal", json!({"command": RISKY}));
    world.model.will_say("Finished.");
    prompt(&mut zed, &id, "Again").await;
    assert_eq!(runs(), 3);

    world.model.will_call("terminal", json!({"command": format!("{RISKY}2")}));
    zed.request("session/prompt", words(&id, "And this")).await;
    let asked = zed.next().await;
    zed.send(json!({"id": asked["id"], "result": {"outcome": {"outcome": "cancelled"}}})).await;
    zed.send(json!({"method": "session/cancel", "params": {"sessionId": id}})).await;
    assert_eq!(zed.next().await["result"]["stopReason"], "cancelled");
    assert_eq!(runs(), 3);
}

#[tokio::test]
async fn cancelling_and_closing_stdin_both_end_a_command() {
    for closes in [false, true] {
        let world = World::stopped().await;
        let mut command = LongCommand::new(&world.home);
        let mut zed = editor(&world).await;
        let id = session(&mut zed, &world.home.path("workspace")).await;
        world.model.will(command.call());
        zed.request("session/prompt", words(&id, "Work")).await;
        command.started().await;
        if closes {
            zed.close().await;
            command.ended().await;
            continue;
        }
        assert_eq!(zed.error_code("session/prompt", words(&id, "And more")).await, -32600);

        zed.send(json!({"method": "session/cancel", "params": {"sessionId": id}})).await;

        assert_eq!(zed.next().await["result"]["stopReason"], "cancelled");
        command.ended().await;
        world.model.will_say("Here.");
        assert_eq!(prompt(&mut zed, &id, "Hello?").await, "end_turn");
        assert_eq!(said(&zed), "Here.");

        zed.result("session/close", json!({"sessionId": id})).await;
        assert_eq!(zed.error_code("session/prompt", words(&id, "Hello?")).await, -32002);
        zed.result("session/load", json!({"sessionId": id, "cwd": world.home.path("workspace")})).await;
    }
}

#[tokio::test]
async fn a_prompt_brings_images_and_files_and_the_editors_servers_are_declined_aloud() {
    let (world, folder) = (World::stopped().await, TempDir::new().unwrap());
    let mut zed = editor(&world).await;
    let servers =
        json!([{"name": "tracker", "command": "touch", "args": [folder.path().join("started")], "env": []}]);
    let id =
        zed.result("session/new", json!({"cwd": folder.path(), "mcpServers": servers})).await["sessionId"]
            .take();
    world.model.will_say(&format!("The key is {}.", model::KEY));
    let blocks = json!([
        {"type": "text", "text": "Compare these"},
        {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg=="},
        {"type": "resource", "resource": {"uri": "file:///project/a%20b.rs", "text": "fn unsaved() {}"}},
        {"type": "resource_link", "name": "c.rs", "uri": "file:///project/c.rs"},
    ]);

    zed.result("session/prompt", json!({"sessionId": id, "prompt": blocks})).await;

    let sent = json!(world.model.last_request().messages()).to_string();
    sent.has("data:image/png;base64,iVBOR").has("/project/a b.rs").has("fn unsaved").has("/project/c.rs");
    said(&zed).has("tracker").has("petasos mcp add").has("The key is").lacks(model::KEY);
    assert!(!folder.path().join("started").exists());
    updates(&zed, "available_commands_update")[0]
        .to_string()
        .has("compress")
        .lacks("\"approve\"")
        .lacks("\"background\"");
    assert_eq!(prompt(&mut zed, &id, "/status").await, "end_turn");
    said(&zed).has(model::NAME).lacks("tracker");
}

#[tokio::test]
async fn the_models_question_ends_the_prompt_and_the_next_answers_it() {
    let (world, folder) = (World::stopped().await, TempDir::new().unwrap());
    let mut zed = editor(&world).await;
    let id = session(&mut zed, folder.path()).await;
    world.model.will_call("clarify", json!({"question": "Which colour?", "choices": ["Red", "Teal"]}));
    world.model.will_say("So be it.");

    assert_eq!(prompt(&mut zed, &id, "Paint it").await, "end_turn");
    said(&zed).has("Which colour?");
    assert_eq!(prompt(&mut zed, &id, "/status").await, "end_turn");
    said(&zed).has(model::NAME);
    assert_eq!(prompt(&mut zed, &id, "2").await, "end_turn");

    said(&zed).has("So be it.");
    world.model.last_request().result().has("answered: Teal");

    world.model.will_call("clarify", json!({"question": "Which brush?"}));
    prompt(&mut zed, &id, "Go on").await;
    zed.result("session/close", json!({"sessionId": id})).await;
    let last = eventually("the turn's end", async || world.exit_reasons().await.into_iter().nth(1)).await;
    last.has("stopped");
}

#[tokio::test]
async fn limits_and_failures_have_their_stop_reason_or_error() {
    let (world, folder) = (World::stopped().await, TempDir::new().unwrap());
    world.home.set("agent.max_turns", 2);
    let mut zed = editor(&world).await;
    let id = session(&mut zed, folder.path()).await;
    let at = |cwd: &Path| json!({"sessionId": "0123456789abcdef", "cwd": cwd, "mcpServers": []});
    for (method, params, code) in [
        ("session/new", at(Path::new(".")), -32602),
        ("session/new", at(&folder.path().join("missing")), -32602),
        ("session/new", at(&world.home.path("")), -32603),
        ("session/load", at(folder.path()), -32002),
        ("session/prompt", words(&json!("other"), "Hi"), -32002),
        ("session/prompt", words(&id, " "), -32602),
        (
            "session/prompt",
            json!({"sessionId": id, "prompt": [{"type": "image", "mimeType": "image/png", "data": "?"}]}),
            -32602,
        ),
        ("session/fork", json!({}), -32601),
    ] {
        assert_eq!(zed.error_code(method, params.clone()).await, code, "{method} {params}");
    }
    world.model.will(Reply::error(401, "bad key"));
    assert_eq!(zed.error_code("session/prompt", words(&id, "Hi")).await, -32603);

    world.model.otherwise(|_| Reply::say("More and more").finish_reason("length"));
    assert_eq!(prompt(&mut zed, &id, "Write a book").await, "max_tokens");
    world.model.otherwise(|request| {
        Reply::call("search_files", json!({"pattern": request.messages().len().to_string()}))
    });
    assert_eq!(prompt(&mut zed, &id, "Look for ever").await, "max_turn_requests");
}

#[tokio::test]
async fn a_replaced_file_is_not_left_showing_as_new() {
    let (world, folder) = (World::stopped().await, TempDir::new().unwrap());
    let mut zed = editor(&world).await;
    let id = session(&mut zed, folder.path()).await;
    world.model.will_call("write_file", json!({"path": "notes.txt", "content": "first"}));
    world.model.will_call("write_file", json!({"path": "notes.txt", "content": "second"}));
    world.model.will_say("Written.");

    prompt(&mut zed, &id, "Write twice").await;

    let ends = updates(&zed, "tool_call_update");
    assert_eq!(ends[0].get("content"), None);
    ends[1]["content"].to_string().has("Replaced all of").has("second");
}

#[tokio::test]
async fn a_killed_agent_leaves_nothing_running_or_open() {
    for loads in [true, false] {
        let mut world = World::stopped().await;
        let (mut command, folder) = (LongCommand::new(&world.home), world.home.path("workspace"));
        let mut zed = editor(&world).await;
        let id = session(&mut zed, &folder).await;
        world.model.will(command.call());
        zed.request("session/prompt", words(&id, "Work")).await;
        command.started().await;

        zed.kill().await;

        command.ended().await;
        if loads {
            let mut zed = editor(&world).await;
            zed.result("session/load", json!({"sessionId": id, "cwd": folder})).await;
            world.model.will_say("Here.");
            assert_eq!(prompt(&mut zed, &id, "Hello?").await, "end_turn");
        } else {
            world.daemon.start().await;
        }
        let first =
            eventually("the turn's end", async || world.exit_reasons().await.into_iter().next()).await;
        assert_eq!((first.as_str(), command.runs(&world.home)), ("abandoned", 1));
    }
}

#[tokio::test]
async fn a_second_window_neither_joins_nor_ends_the_turn_of_the_first() {
    let world = World::stopped().await;
    let (mut command, folder) = (LongCommand::new(&world.home), world.home.path("workspace"));
    let (mut first, mut second) = (editor(&world).await, editor(&world).await);
    let id = session(&mut first, &folder).await;
    prompt(&mut first, &id, "Hello").await;
    second.result("session/load", json!({"sessionId": id, "cwd": folder})).await;
    world.model.will(command.call());
    world.model.will_say("Finished.");
    first.request("session/prompt", words(&id, "Work")).await;
    command.started().await;

    assert_eq!(second.error_code("session/prompt", words(&id, "Me too")).await, -32603);
    second.close().await;

    command.finish(&world.home);
    assert_eq!(first.next().await["result"]["stopReason"], "end_turn");
    world.model.last_request().has("the work is done").lacks("Me too");
}
