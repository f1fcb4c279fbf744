//! Time limits of tools. Under one setting, work that takes a while gets through, and endless work is ended.

use std::fs::File;
use std::time::Duration;

use serde_json::json;

use super::long_step;
use crate::browsing::{self, Driver, STAND_IN};
use crate::harness::{ADA, Reply, Words, World, eventually};
use crate::limits::call;

#[tokio::test]
async fn a_command() {
    let world = World::start_with(json!({"terminal.timeout": 4})).await;
    let sleep = async |seconds: u32, timeout: Option<u32>| {
        let command = format!("echo so far; sleep {seconds}; echo rested");
        call(&world, "terminal", json!({"command": command, "timeout": timeout})).await
    };
    sleep(1, None).await.has("rested");
    sleep(600, None).await.has("so far").has("time limit of 4 s").lacks("rested");
    sleep(5, Some(3600)).await.has("rested");
}

#[tokio::test]
async fn a_script() {
    let world = World::start_with(json!({"code_execution.timeout": 8})).await;
    let sleep = async |seconds: u32| {
        call(&world, "execute_code", json!({"code": format!("import time; time.sleep({seconds})")})).await
    };
    sleep(1).await.has("exit code 0");
    sleep(600).await.has("time limit of 8 s");
}

#[tokio::test]
async fn a_guard() {
    let guard = json!([{"command": "sh hooks/guard.sh", "timeout": 5}]);
    let mut world = World::stopped().await;
    world.home.set("hooks_auto_accept", true);
    world.home.set("hooks.pre_tool_call", guard);
    world.home.write("hooks/guard.sh", "sleep 1");
    world.daemon.start().await;
    call(&world, "todo", json!({})).await.has("the list is empty");
    world.home.write("hooks/guard.sh", "sleep 600");
    call(&world, "todo", json!({})).await.has("blocked").has("timed out after 5 s");

    for (seconds, is_lowered) in [(300, false), (301, true)] {
        world.home.set("hooks.pre_tool_call", json!([{"command": "true", "timeout": seconds}]));
        assert_eq!(
            crate::limits::run(&world, &["config", "check"]).await.mentions("300 is used"),
            is_lowered
        );
    }
}

#[tokio::test]
async fn an_approval_and_a_question() {
    let cases = [
        (
            "approvals.timeout",
            "terminal",
            json!({"command": "rm -rf scratch"}),
            "once",
            "exit code 0",
            "expired",
        ),
        (
            "agent.clarify_timeout",
            "clarify",
            json!({"question": "Which?", "choices": ["Tea"]}),
            "Tea",
            "answered: Tea",
            "no answer came",
        ),
    ];
    let [approval, question] = cases.map(async |(setting, tool, arguments, button, in_time, too_late)| {
        let world = World::start_with(json!({setting: 5})).await;
        let ada = world.telegram.dm(ADA);
        for is_answered in [true, false] {
            world.model.will_call(tool, arguments.clone());
            let question = ada.asks("Go").await;
            if is_answered {
                ada.presses(&question, button);
            }
            ada.hears_up_to("echo: Go").await;
            world.model.last_request().result().has(if is_answered { in_time } else { too_late });
        }
    });
    tokio::join!(approval, question);
}

#[tokio::test]
async fn a_browser() {
    let settings = json!({"browser.command_timeout": 5, "browser.inactivity_timeout": 5});
    let (site, world) = (browsing::site("Fine").await, browsing::world_with(STAND_IN, settings).await);
    let ada = Driver::of(&world);
    ada.open(&site).await.has("Fine");
    ada.call("snapshot", json!({})).await.has("Fine");
    let calls = browsing::folders(&world)[0].join("calls");
    let was_closed =
        async || std::fs::read_to_string(&calls).unwrap().mentions("Browser.close").then_some(());
    eventually("the idle browser's end", was_closed).await;
    ada.call("snapshot", json!({})).await.has("no page is open");
    ada.open(&format!("{site}/hang")).await.has("did not finish within 5 s");
}

#[tokio::test]
#[ignore = "waits 55 s"]
async fn a_file_tool() {
    let world = World::start().await;
    let write = async |content: &str| {
        long_step(&world, 30, Reply::call("write_file", json!({"path": "note", "content": content}))).await
    };
    write("First").await;
    // As another process does while it changes this scope's files.
    let scope = world.home.path("checkpoints").read_dir().unwrap().next().unwrap().unwrap();
    let lock = File::open(scope.path()).unwrap();

    lock.lock().unwrap();
    write("Second").await.has("stopped after 30 s");
    assert_eq!(world.home.read("workspace/note"), "First");

    let release = async {
        tokio::time::sleep(Duration::from_secs(25)).await;
        lock.unlock().unwrap();
    };
    tokio::join!(write("Third"), release);
    assert_eq!(world.home.read("workspace/note"), "Third");
}
