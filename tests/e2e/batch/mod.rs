//! `petasos batch`.

mod input;
mod reach;
mod stopping;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{ADA, Output, Reply, Request, Words, World, model};

const RESULTS: &str = "out/trajectories.jsonl";

fn path(world: &World, name: &str) -> PathBuf {
    world.daemon.current_folder().join(name)
}

fn read(world: &World, name: &str) -> String {
    fs::read_to_string(path(world, name)).unwrap()
}

fn write_prompts(world: &World, prompts: &[&str]) {
    let lines: String = prompts.iter().map(|prompt| format!("{}\n", json!({"prompt": prompt}))).collect();
    fs::write(path(world, "in.jsonl"), lines).unwrap();
}

fn arguments<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["batch", "in.jsonl", "-o", "out"], flags].concat()
}

async fn batch(world: &World, flags: &[&str]) -> Output {
    world.cli(&arguments(flags)).await
}

/// In the order of the input.
fn results(world: &World) -> Vec<Value> {
    let mut all: Vec<Value> =
        read(world, RESULTS).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    all.sort_by_key(|result| result["line"].as_u64());
    all
}

fn column(items: &[Value], name: &str) -> Vec<String> {
    items.iter().map(|item| item[name].as_str().unwrap_or("-").to_owned()).collect()
}

fn statistics(world: &World) -> Value {
    serde_json::from_str(&read(world, "out/statistics.json")).unwrap()
}

/// Runs the prompt as a command, and answers with what came of it.
fn shell(request: &Request) -> Reply {
    match request.texts("tool").pop() {
        Some(result) => Reply::say(&result),
        None => Reply::call("terminal", json!({"command": request.said()[0]})),
    }
}

#[tokio::test]
async fn a_run_writes_trajectories_tool_statistics_and_cost() {
    let world = World::stopped().await;
    world.home.set("model.price", json!({"input": 1000, "output": 2000}));
    let lines = "{\"id\": 7, \"prompt\": \"/count\", \"expected\": [3]}\n{\"prompt\": \"Hello\"}\n";
    fs::write(path(&world, "in.jsonl"), lines).unwrap();
    world
        .model
        .will(Reply::calls(&[("terminal", r#"{"command": "echo 3"}"#), ("read_file", r#"{"path": "no"}"#)]));
    world.model.will(Reply::deltas(vec![json!({"reasoning_content": "Hm."}), json!({"content": "Three."})]));

    let output = batch(&world, &["-j", "1", "--instructions", "Speak like a pirate."]).await;

    output.stderr.has("[1/2] line 1: done").has("[2/2] line 2: done").lacks("\x1b");
    output.success().has("Completed 2 of 2").has("$0.36").has("read_file: 1 call(s), 1 failed");
    let all = results(&world);
    assert_eq!(column(&all, "answer"), ["Three.", "echo: Hello"]);
    let (first, messages) = (&all[0], all[0]["messages"].as_array().unwrap());
    assert_eq!(column(messages, "role"), ["system", "user", "assistant", "tool", "tool", "assistant"]);
    assert_eq!(
        (&messages[1]["content"], &messages[5]["reasoning_content"]),
        (&json!("/count"), &json!("Hm."))
    );
    assert_eq!(messages[2]["tool_calls"][1]["id"], messages[4]["tool_call_id"]);
    assert_eq!(first["tools"], world.model.last_request().body["tools"]);
    assert_eq!((&first["id"], &first["metadata"]["input"]), (&json!(7), &json!({"expected": [3]})));
    first["metadata"]["model"].as_str().unwrap().has(model::NAME);
    assert_eq!((&first["api_calls"], &first["usage"]["cost_usd"]), (&json!(2), &json!(0.24)));
    world.model.last_request().system().has("pirate");
    read(&world, RESULTS).lacks("pirate");
    let statistics = statistics(&world);
    assert_eq!(statistics["tool_statistics"]["terminal"], json!({"count": 1, "success": 1, "failure": 0}));
    assert_eq!(statistics["usage"]["input_tokens"], 300);
    world.cli(&["usage"]).await.success().has("$0.36");
}

#[tokio::test]
async fn hermes_flags_give_sharegpt_and_a_run_keeps_its_format() {
    let world = World::stopped().await;
    write_prompts(&world, &["Count", "Not this one"]);
    world.model.will(Reply::calls(&[("terminal", r#"{"command": "echo 3"}"#), ("todo", "{}")]));
    world.model.will(Reply::deltas(vec![json!({"reasoning": "Hm."}), json!({"content": "Three."})]));

    let flags =
        "batch --dataset_file=in.jsonl --run_name=r --batch_size=5 --num_workers=2 --max_samples=1 --resume";
    world.cli(&flags.split(' ').collect::<Vec<_>>()).await.success();

    let result: Value = serde_json::from_str(&read(&world, "data/r/trajectories.jsonl")).unwrap();
    let speeches = result["conversations"].as_array().unwrap();
    assert_eq!(column(speeches, "from"), ["system", "human", "gpt", "tool", "gpt"]);
    let said = column(speeches, "value");
    said[0].has("<tools>").has("\"terminal\"");
    said[2]
        .has("<tool_call>\n{\"name\": \"terminal\", \"arguments\": {\"command\":\"echo 3\"}}\n</tool_call>");
    assert_eq!(said[3].matches("<tool_response>").count(), 2);
    assert_eq!(said[4], "<think>\nHm.\n</think>\nThree.");
    world.cli(&["batch", "in.jsonl", "-o", "data/r", "--format", "openai"]).await.exits(2).has("sharegpt");
}

#[tokio::test]
async fn no_more_prompts_run_at_once_than_asked_and_a_second_run_is_refused() {
    let mut world = World::stopped().await;
    write_prompts(&world, &["a", "b", "c", "d"]);
    let holds = [(); 3].map(|()| world.model.will_hold(Reply::say("Done.")));

    world.daemon.spawn(&arguments(&["--workers", "2"]));
    holds[1].reached().await;
    batch(&world, &[]).await.exits(1).has("another batch is writing to out");
    assert_eq!(world.model.calls(), 2);
    holds[1].release();
    holds[2].reached().await;
    assert_eq!(results(&world).len(), 1);
    holds.iter().for_each(|hold| hold.release());

    assert!(world.daemon.ended().await.success());
    assert_eq!(column(&results(&world), "prompt"), ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn beside_a_gateway_prompts_are_kept_from_each_other_and_from_the_owner() {
    let world = World::start_with(json!({"memory.provider": "holographic"})).await;
    world.home.write("memories/MEMORY.md", "The cat is called Mango.");
    world.home.write("workspace/name", "the owner's");
    let trespass = format!("echo c > {}", world.home.path("workspace/name").display());
    write_prompts(&world, &["echo a >> name; cat name", "echo b >> name; cat name", &trespass]);
    world.model.otherwise(shell);

    batch(&world, &["--yolo"]).await.success();

    let all = results(&world);
    assert_eq!(column(&all[..2], "answer"), ["a\n[exit code 0]", "b\n[exit code 0]"]);
    let files = column(&all, "files");
    assert_eq!((read(&world, &format!("out/{}/name", files[1])).as_str(), files[2].as_str()), ("b\n", "-"));
    assert_eq!(world.home.read("workspace/name"), "the owner's");
    let request = world.model.last_request();
    request.lacks("Mango").lacks("fact_store").lacks("messaging");
    assert!(
        !["memory", "session_search", "cronjob", "clarify"].iter().any(|tool| request.tools().contains(tool))
    );
    assert_eq!(world.sessions().await, [Value::Null; 0]);
    let scopes = fs::read_dir(world.home.path("scopes")).unwrap();
    scopes.for_each(|scope| _ = scope.unwrap().file_name().to_string_lossy().lacks("batch"));
    batch(&world, &["-t", "file,memory"]).await.exits(2).has("cannot have the toolset memory");

    world.model.otherwise(Reply::echo);
    world.telegram.dm(ADA).chats("Still there?").await;
    world.model.last_request().has("Mango");
}

#[tokio::test]
async fn approvals_are_denied_unless_waived() {
    let world = World::stopped().await;
    write_prompts(&world, &["echo ran > runs; rm -rf scratch"]);
    world.model.otherwise(shell);

    batch(&world, &[]).await.success();
    let denied = results(&world).remove(0);
    assert_eq!((&denied["tool_stats"]["terminal"]["failure"], &denied["files"]), (&json!(1), &Value::Null));

    fs::write(path(&world, RESULTS), "").unwrap();
    batch(&world, &["--yolo"]).await.success();
    assert_eq!(read(&world, &format!("out/{}/runs", column(&results(&world), "files")[0])), "ran\n");
}

#[tokio::test]
async fn secrets_are_masked_everywhere_in_the_output() {
    let world = World::stopped().await;
    let key = model::KEY;
    let line = json!({"id": key, "prompt": format!("echo {key}"), key: [key]});
    fs::write(path(&world, "in.jsonl"), line.to_string()).unwrap();

    for format in ["openai", "sharegpt"] {
        world.model.will_call("terminal", json!({"command": format!("echo {key}")}));
        world.model.will(Reply::deltas(vec![json!({"reasoning": key}), json!({"content": key})]));
        world.cli(&["batch", "in.jsonl", "-o", format, "--format", format]).await.success();
        read(&world, &format!("{format}/trajectories.jsonl")).has("exit code 0").lacks(key);
    }
}

#[tokio::test]
async fn a_prompt_without_a_whole_answer_is_a_failed_result_and_is_not_run_again() {
    let world = World::stopped().await;
    write_prompts(&world, &["Loop", "Ramble", "Fine"]);
    world.model.will_call("todo", json!({}));
    world.model.will_say("Half done.");
    world.model.will(Reply::say("And then").finish_reason("length"));

    let stderr = batch(&world, &["-j", "1", "--max-turns", "1"]).await.exits(1);

    stderr.has("line 1: failed: it reached the limit of 1 steps").has("line 2: failed").lacks("/retry");
    let all = results(&world);
    assert_eq!(column(&all, "exit_reason"), ["out_of_steps", "answered", "answered"]);
    assert_eq!(
        all.iter().map(|result| result["completed"] == true).collect::<Vec<_>>(),
        [false, false, true]
    );
    batch(&world, &[]).await.exits(1).has("2 prompt(s) ended without a whole answer");
    assert_eq!(world.model.calls(), 4);
}

#[tokio::test]
async fn a_compressed_conversation_is_written_whole() {
    let world = World::stopped().await;
    write_prompts(&world, &["Go"]);
    let steps = std::sync::atomic::AtomicUsize::new(0);
    world.model.otherwise(move |request| match request.system().mentions("You write the summary") {
        true => Reply::say("Goal: the gist of it"),
        false => match steps.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            12 => Reply::error(400, "This model's maximum context length is 16000 tokens."),
            step @ ..17 => Reply::call("terminal", json!({"command": format!("seq {step}000 {step}999")})),
            _ => Reply::say("Done."),
        },
    });

    batch(&world, &[]).await.success();

    let result = results(&world).remove(0);
    let messages = result["messages"].as_array().unwrap();
    assert_eq!((messages.len(), &result["tool_stats"]["terminal"]["count"]), (35, &json!(16)));
    assert!(result["api_calls"].as_u64() >= Some(17));
    let latest = world.model.last_request().texts("tool");
    let first = messages[3]["content"].as_str().unwrap();
    assert!(first.contains("\n500\n") && !latest.iter().any(|text| text == first), "nothing was compressed");
    read(&world, RESULTS).lacks("the gist of it");
}

#[tokio::test]
async fn a_terminal_gets_a_bar() {
    let world = World::stopped().await;
    write_prompts(&world, &["a", "b"]);

    let mut terminal = world.daemon.in_terminal(&arguments(&[]));

    terminal.shows("[##########----------] 1/2").await;
    terminal.shows("Completed 2 of 2").await;
    terminal.exits(0).await;
    terminal.screen().lacks("line 1");
}
