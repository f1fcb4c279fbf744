//! What an editor can send to `petasos acp`.

mod mcp_serve;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{MIB, edge, letters, nested, run};
use crate::harness::{Reply, Rpc, World};

async fn editor(world: &World) -> Mutex<Rpc> {
    let mut editor = Rpc::start(world, &["acp"]);
    editor.result("initialize", json!({"protocolVersion": 1})).await;
    world.model.otherwise(|_| Reply::say("Read."));
    Mutex::new(editor)
}

async fn ask(editor: &Mutex<Rpc>, method: &str, params: Value) -> Value {
    let mut editor = editor.lock().await;
    editor.request(method, params).await;
    editor.next().await
}

async fn open(world: &World, editor: &Mutex<Rpc>, folder: usize) -> Value {
    let folder = world.daemon.current_folder().join(format!("project-{folder}"));
    std::fs::create_dir_all(&folder).unwrap();
    ask(editor, "session/new", json!({"cwd": folder, "mcpServers": []})).await
}

async fn prompt(world: &World, editor: &Mutex<Rpc>, blocks: Vec<Value>) -> String {
    let session = open(world, editor, 0).await["result"]["sessionId"].take();
    ask(editor, "session/prompt", json!({"sessionId": session, "prompt": blocks})).await.to_string()
}

/// A request that lacks its closing brace.
const OPENING: &str = r#"{"id":0,"method":"initialize","params":{"protocolVersion":1}"#;

async fn line(editor: &Mutex<Rpc>, more: String) -> String {
    let mut editor = editor.lock().await;
    editor.write_line(&format!("{OPENING}{more}}}")).await;
    editor.next().await.to_string()
}

#[tokio::test]
async fn one_message() {
    let world = World::stopped().await;
    let editor = editor(&world).await;
    let file = json!({"type": "resource", "resource": {"uri": "file:///a.txt", "blob": "VGVh"}});
    edge(20, "end_turn", "20 images and files", async |n| {
        prompt(&world, &editor, vec![file.clone(); n]).await
    })
    .await;
    edge(127, "protocolVersion", "-32700*127 levels", async |n| {
        line(&editor, format!(r#","a":{}"#, nested(n - 1))).await
    })
    .await;
}

#[tokio::test]
#[ignore = "sends up to 32 MiB at a time"]
async fn the_longest_message() {
    let world = World::stopped().await;
    let editor = editor(&world).await;
    edge(4 * MIB, "end_turn", "4 MiB*as a file", async |n| {
        prompt(&world, &editor, vec![json!({"type": "text", "text": letters(n)})]).await
    })
    .await;
    edge(32 * MIB, "protocolVersion", "32 MiB", async |n| {
        line(&editor, " ".repeat(n - OPENING.len() - 1)).await
    })
    .await;
}

#[tokio::test]
async fn folders() {
    let world = World::stopped().await;
    let editor = editor(&world).await;
    for folder in 1..32 {
        open(&world, &editor, folder).await;
    }
    edge(32, "sessionId", "32 folders*restart", async |n| open(&world, &editor, n).await.to_string()).await;
}

#[tokio::test]
#[ignore = "opens 1,000 sessions"]
async fn sessions() {
    let world = World::stopped().await;
    let editor = editor(&world).await;
    for _ in 1..1000 {
        open(&world, &editor, 0).await;
    }
    edge(1000, "sessionId", "1000 sessions*close some", async |_| open(&world, &editor, 0).await.to_string())
        .await;
}

#[tokio::test]
async fn lines_from_an_agent_that_are_not_acp() {
    let agent = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/providers/agent.py");
    edge(1000, "exit 0*Read.", "does not speak ACP", async |n| {
        let world = World::stopped().await;
        world.home.set("model", json!({"provider": "copilot-acp", "default": "large"}));
        world.home.write("agent/plan.json", json!([[["message", "Read."]]]).to_string());
        world.home.write("agent/noise", "Noise\n".repeat(n - 1));
        // The fake prints one such line itself.
        let folder = world.home.path("agent").display().to_string();
        world.home.write("agent/run.sh", format!("cat '{folder}/noise'; exec python3 '{agent}' '{folder}'"));
        world.home.set_env("HERMES_COPILOT_ACP_COMMAND", "sh");
        world.home.set_env("HERMES_COPILOT_ACP_ARGS", &format!("{folder}/run.sh"));
        run(&world, &["-z", "Hello"]).await
    })
    .await;
}
