//! Turns that do not simply end in an answer. Each tells the user once, and stores its reason.

use serde_json::json;

use crate::harness::{ADA, ClosedPort, LongCommand, Post, Reply, Request, Words, World};

/// Runs one turn to its notice, and checks that the chat goes on afterwards with nothing between.
async fn notice_for(world: &World, reason: &str) -> (Post, usize) {
    let ada = world.telegram.dm(ADA);
    let notice = ada.asks("Go").await;
    let calls = world.model.calls();
    world.model.otherwise(Reply::echo);
    ada.chats("Hello").await;
    assert_eq!(world.exit_reasons().await, [reason, "answered"]);
    (notice, calls)
}

fn may_call_tools(request: &Request) -> bool {
    !request.tools().is_empty() && request.body["tool_choice"] != "none"
}

#[tokio::test]
async fn retries_do_not_use_up_steps() {
    let world = World::start_with(json!({"agent.max_turns": 2})).await;
    world.model.will(Reply::error(503, "Overloaded"));
    world.model.will(Reply::error(429, "Slow down"));
    world.model.will_call("todo", json!({}));
    world.model.will(Reply::say("Half an ans").cut());

    world.telegram.dm(ADA).chats("Go").await;

    assert_eq!(world.model.calls(), 5);
    world.model.last_request().lacks("Half an ans");
    assert_eq!(world.exit_reasons().await, ["answered"]);
}

#[tokio::test]
async fn an_outage_is_explained_after_three_attempts() {
    let world = World::start().await;
    world.model.otherwise(|_| Reply::error(503, "Overloaded"));

    let (notice, calls) = notice_for(&world, "provider_failed").await;

    notice.has("Overloaded").has("/retry");
    assert_eq!(calls, 3);
}

#[tokio::test]
async fn retry_answers_the_message_that_failed() {
    let world = World::start_with(json!({"agent.api_max_retries": 1})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will(Reply::error(503, "Overloaded"));
    ada.asks("Hello").await.has("Overloaded");

    ada.asks("/retry").await.has("echo: Hello");

    assert_eq!(world.model.last_request().said(), ["Hello"]);
}

#[tokio::test]
async fn a_wrong_key_is_not_retried() {
    let world = World::start().await;
    world.model.otherwise(|_| Reply::error(401, "No"));

    let (notice, calls) = notice_for(&world, "provider_failed").await;

    notice.has("key");
    assert_eq!(calls, 1);
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_is_explained() {
    let nowhere = ClosedPort::new();
    let world =
        World::start_with(json!({"model.base_url": nowhere.origin(), "agent.api_max_retries": 1})).await;

    world.telegram.dm(ADA).asks("Hello").await.has("/retry");

    assert_eq!(world.exit_reasons().await, ["provider_failed"]);
}

#[tokio::test]
async fn a_call_from_a_cut_stream_never_runs() {
    let world = World::start().await;
    world.model.otherwise(|_| Reply::call("write_file", json!({"path": "a.txt", "content": "a"})).cut());

    let (notice, _) = notice_for(&world, "cut_stream").await;

    notice.has("/retry");
    assert!(!world.home.path("workspace/a.txt").exists());
}

#[tokio::test]
async fn empty_replies_are_retried_without_running_tools_again() {
    let world = World::start().await;
    let command = LongCommand::new(&world.home);
    command.finish(&world.home);
    world.model.will(command.call());
    world.model.will_say(" \n");
    world.model.otherwise(|_| Reply::deltas(vec![json!({"reasoning_content": "my plan"})]));

    let (notice, calls) = notice_for(&world, "empty_replies").await;

    notice.has("empty").lacks("my plan");
    assert!((3..=6).contains(&calls), "{calls} calls");
    assert_eq!(command.runs(&world.home), 1);
}

#[tokio::test]
async fn a_model_may_choose_silence() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let silence = world.model.will_hold(Reply::say("[SILENT]"));
    ada.says("No need to answer");
    silence.reached().await;
    silence.release();

    ada.chats("Hello").await;

    assert_eq!(world.exit_reasons().await, ["nothing_to_say", "answered"]);
}

#[tokio::test]
async fn when_the_steps_run_out_one_last_call_asks_for_a_summary() {
    let world = World::start_with(json!({"agent.max_turns": 3})).await;
    world.model.otherwise(|request| match request.tool_calls().len() {
        step if may_call_tools(request) => {
            Reply::call("terminal", json!({"command": format!("echo {step} >> log")}))
        }
        _ => Reply::say("I got halfway."),
    });

    let (notice, calls) = notice_for(&world, "out_of_steps").await;

    notice.has("I got halfway.").has("steps");
    assert_eq!(calls, 4);
    assert_eq!(world.home.read("workspace/log"), "0\n1\n2\n");
}

#[tokio::test]
async fn a_call_in_place_of_the_summary_does_not_run() {
    let world = World::start_with(json!({"agent.max_turns": 1})).await;
    world.model.will_call("todo", json!({}));
    world.model.will_call("write_file", json!({"path": "a.txt", "content": "a"}));

    let (notice, _) = notice_for(&world, "out_of_steps").await;

    notice.has("steps");
    assert!(!world.home.path("workspace/a.txt").exists());
}

#[tokio::test]
async fn a_call_that_fails_again_and_again_meets_the_loop_guard() {
    let world = World::start().await;
    world.model.otherwise(|_| Reply::call("read_file", json!({"path": "missing.txt"})));

    let (notice, calls) = notice_for(&world, "loop_guard").await;

    notice.has("repeat");
    assert!(calls <= 10, "{calls} calls");
}

#[tokio::test]
async fn a_repeated_call_that_makes_progress_is_no_loop() {
    let world = World::start().await;
    for _ in 0..12 {
        world.model.will_call("terminal", json!({"command": "echo tick >> log; wc -l < log"}));
    }
    world.model.will_say("Twelve.");

    world.telegram.dm(ADA).asks("Count to twelve").await.has("Twelve.");
}

#[tokio::test]
async fn a_history_too_large_for_the_window_is_explained() {
    let world = World::start().await;
    let refusal =
        "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.";
    world.model.otherwise(|_| Reply::error(400, refusal));

    let (notice, _) = notice_for(&world, "window_too_small").await;

    notice.has("/new");
}

#[tokio::test]
async fn a_turn_in_which_nothing_happens_times_out() {
    let world = World::start_with(json!({"agent.gateway_timeout": 2})).await;
    world.model.will(Reply::say("Half an ans").stalled());

    world.telegram.dm(ADA).asks("Go").await.has("/retry");

    assert_eq!(world.exit_reasons().await, ["idle_timeout"]);
}
