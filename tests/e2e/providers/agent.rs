//! An external ACP agent as the model, against the fake in `agent.py`.

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::harness::{ADA, Words, World, eventually, telegram};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/providers/agent.py");

/// With the settings as Hermes writes them.
pub(super) async fn with_agent(plan: Value) -> World {
    let world = World::stopped().await;
    world
        .home
        .set("model", json!({"provider": "copilot-acp", "default": "large", "base_url": "acp://copilot"}));
    world.home.set_env("HERMES_COPILOT_ACP_COMMAND", "python3");
    let arguments = format!("\"'{SCRIPT}' '{}'\"", world.home.path("agent").display());
    world.home.set_env("HERMES_COPILOT_ACP_ARGS", &arguments);
    world.home.write("agent/plan.json", plan.to_string());
    world.home.write("agent/heard.jsonl", "");
    world
}

/// The agent's own requests were answered with a `method` of null.
pub(super) fn heard(world: &World, method: impl Into<Value>) -> Vec<Value> {
    let (lines, method) = (world.home.read("agent/heard.jsonl"), method.into());
    let all = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    all.filter(|message| message["method"] == method).collect()
}

async fn all_have_ended(world: &World) {
    for hello in heard(world, "initialize") {
        let pid = Pid::from_raw(hello["pid"].as_i64().unwrap() as i32).unwrap();
        eventually("the agent's end", async || test_kill_process(pid).err()).await;
    }
}

#[tokio::test]
async fn it_uses_our_tools_and_gets_nothing_by_itself() {
    let option = |kind| json!({"optionId": kind, "name": kind, "kind": kind});
    let permission = |options| json!({"toolCall": {"toolCallId": "t"}, "options": options});
    let mut world = with_agent(json!([
        [
            ["ask", "session/request_permission", permission(json!([option("allow_once"), option("reject_once")]))],
            ["ask", "session/request_permission", permission(json!([option("allow_always")]))],
            ["ask", "fs/read_text_file", {"path": SCRIPT}],
            ["ask", "terminal/create", {"command": "true"}],
            ["message", "<tool_"],
            ["message", r#"call>{"name": "read_file", "arguments": {"path": "note.txt"}}</tool_call>"#],
        ],
        [["thought", "Musing."], ["message", "It is "], ["message", "on Thursday."]],
    ]))
    .await;
    world.home.write("workspace/note.txt", "dentist at nine");
    world.daemon.env.insert("OPENAI_API_KEY", "a-key-in-the-environment".into());
    world.connect().await;

    world.telegram.dm(ADA).asks("When?").await.has("It is on Thursday.").lacks("Musing").lacks("tool_");

    let prompts = heard(&world, "session/prompt");
    let text = |at: usize| prompts[at]["params"]["prompt"][0]["text"].as_str().unwrap().to_owned();
    text(0).has("When?").has("\"read_file\"").lacks("dentist at nine");
    text(1).has("dentist at nine");
    prompts[0]["env"].to_string().lacks(telegram::TOKEN).lacks("a-key-in").lacks("PETASOS");
    let answers = heard(&world, Value::Null);
    assert_eq!(answers[0]["result"]["outcome"], json!({"outcome": "selected", "optionId": "reject_once"}));
    assert_eq!(answers[1]["result"]["outcome"], json!({"outcome": "cancelled"}));
    assert_eq!([&answers[2]["error"]["code"], &answers[3]["error"]["code"]], [-32601, -32601]);
    assert_eq!(heard(&world, "session/set_config_option")[0]["params"]["value"], "large");
    all_have_ended(&world).await;
    world.cli(&["model"]).await.success().has("large\nsmall");
}

#[tokio::test]
async fn stop_cancels_the_prompt_and_ends_the_program() {
    let mut world = with_agent(json!([[["hang", 0]]])).await;
    world.connect().await;
    let ada = world.telegram.dm(ADA);
    ada.says("Think for ever");
    eventually("the prompt", async || heard(&world, "session/prompt").pop()).await;

    ada.asks("/stop").await;

    let cancel = eventually("the cancellation", async || heard(&world, "session/cancel").pop()).await;
    assert_eq!(cancel["params"], json!({"sessionId": "s1"}));
    all_have_ended(&world).await;
}

#[tokio::test]
async fn each_fault_of_the_program_is_named() {
    for (step, words) in [
        (json!(["exit", "out of cheese"]), "out of cheese"),
        (json!(["fail", {"code": -32000, "message": "Authentication required"}]), "is not logged in"),
        (json!(["thought", "x", 9 << 20]), "size limit"),
    ] {
        let world = with_agent(json!([[step]])).await;
        world.cli(&["-z", "Hi"]).await.exits(1).has(words);
        all_have_ended(&world).await;
    }
    let world = with_agent(json!([])).await;
    for (variable, value, words) in [
        ("PETASOS_COPILOT_ACP_COMMAND", "false", "ended before it spoke ACP"),
        ("PETASOS_COPILOT_ACP_COMMAND", "no-such-agent", "no-such-agent could not be started"),
        ("PETASOS_COPILOT_ACP_ARGS", "--allow-all-tools", "without approval"),
    ] {
        world.home.set_env(variable, value);
        world.cli(&["-z", "Hi"]).await.exits(1).has(words).has(variable);
    }
}
