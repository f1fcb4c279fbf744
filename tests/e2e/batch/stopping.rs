//! Runs that end early, and go on.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::{arguments, batch, column, path, read, results, statistics, write_prompts};
use crate::harness::{LongCommand, Reply, Words, World};

/// Ends a run by `signal` while its second prompt is in a command, and runs it again.
async fn cut_off_in_a_command(signal: Signal) -> World {
    let mut world = World::stopped().await;
    let mut command = LongCommand::new(&world.home);
    let shared = world.home.path("workspace");
    world.home.set("terminal.writable_paths", json!([shared]));
    write_prompts(&world, &["before", "work", "after"]);
    world.model.will_say("First.");
    let script = format!("echo half > notes; cd {}; {}", shared.display(), LongCommand::SCRIPT);
    world.model.will_call("terminal", json!({"command": script}));

    world.daemon.spawn(&arguments(&["-j", "1", "--yolo"]));
    command.started().await;
    world.daemon.signal(signal);
    assert!(!world.daemon.ended().await.success());
    command.ended().await;
    assert_eq!(column(&results(&world), "answer"), ["First."]);

    world.model.will_say("Second.");
    batch(&world, &["-j", "1", "--yolo"]).await.success().has("Completed 3 of 3");
    let all = results(&world);
    assert_eq!(column(&all, "answer"), ["First.", "Second.", "echo: after"]);
    assert_eq!((command.runs(&world.home), world.model.calls()), (1, 4));
    assert_eq!(world.model.requests()[2].tool_calls().len(), 1, "the model must see the call that it made");
    assert_eq!((&all[1]["resumed"], &all[1]["api_calls"]), (&json!(true), &json!(2)));
    assert_eq!(read(&world, &format!("out/{}/notes", column(&all, "files")[1])), "half\n");
    assert!(world.sessions().await.is_empty());
    world
}

#[tokio::test]
async fn after_a_kill_no_prompt_and_no_tool_runs_twice() {
    let world = cut_off_in_a_command(Signal::KILL).await;
    world.model.requests()[2].result().has("interrupted");
    results(&world)[1]["messages"][3]["content"].as_str().unwrap().has("interrupted");
}

#[tokio::test]
async fn ctrl_c_ends_the_tools_and_keeps_what_is_done() {
    let world = cut_off_in_a_command(Signal::INT).await;
    world.daemon.log().has("interrupted").has("2 prompt(s) are not finished");
}

#[tokio::test]
async fn an_answer_that_could_not_be_saved_is_not_asked_for_again() {
    let world = World::stopped().await;
    write_prompts(&world, &["touch made"]);
    world.model.otherwise(super::shell);
    let answered = world.model.will_hold(Reply::call("terminal", json!({"command": "touch made"})));

    let block = async {
        answered.reached().await;
        fs::write(path(&world, "out/files"), "in the way").unwrap();
        answered.release();
    };
    tokio::join!(batch(&world, &[]), block).0.exits(1).has("out/files").has("not finished");
    fs::remove_file(path(&world, "out/files")).unwrap();
    batch(&world, &[]).await.success();

    assert_eq!((world.model.calls(), &results(&world)[0]["resumed"]), (2, &json!(false)));
    assert_eq!(read(&world, &format!("out/{}/made", column(&results(&world), "files")[0])), "");
}

#[tokio::test]
async fn a_spent_budget_stops_the_run_until_there_is_more() {
    let world = World::stopped().await;
    world.home.set("budgets.total.daily_tokens", 200);
    write_prompts(&world, &["a", "b", "c", "d", "e"]);

    let stderr = batch(&world, &["-j", "1"]).await.exits(1);

    stderr
        .has("stopped early: today's budget is used up")
        .has("3 prompt(s) are not finished")
        .lacks("line 4");
    assert_eq!((results(&world).len(), &statistics(&world)["input"]["unfinished"]), (2, &json!(3)));
    world.home.set("budgets.total.daily_tokens", 2000);
    batch(&world, &[]).await.success();
    assert_eq!((results(&world).len(), world.model.calls()), (5, 5));
    assert_eq!(results(&world)[2]["messages"].as_array().unwrap().len(), 3, "it starts over cleanly");
}

#[tokio::test]
async fn a_failing_provider_stops_the_run_and_refused_prompts_do_not_block_the_next() {
    let world = World::stopped().await;
    world.home.set("agent.api_max_retries", 1);
    write_prompts(&world, &[["refused"; 5].as_slice(), &["fine"; 20]].concat());
    world.model.otherwise(|_| Reply::error(503, "The server is down"));

    batch(&world, &["-j", "1"])
        .await
        .exits(1)
        .has("5 prompts in a row")
        .has("server is down")
        .lacks("line 6");
    assert!(results(&world).is_empty());

    world.model.otherwise(|request| match request.said() == ["refused"] {
        true => Reply::error(400, "Not this one"),
        false => Reply::echo(request),
    });
    batch(&world, &["-j", "1"]).await.exits(1).has("5 prompt(s) are not finished").lacks("stopped early");
    assert_eq!(results(&world).len(), 20);

    write_prompts(&world, &["fine"; 20]);
    batch(&world, &[]).await.success();
    assert!(world.sessions().await.is_empty(), "prompts that left the input leave the store");
}
