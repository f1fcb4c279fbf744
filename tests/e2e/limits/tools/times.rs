//! Time limits of tools. Work that takes a while gets through a long one, and a short one ends endless work.

use std::fs::File;
use std::time::Duration;

use serde_json::json;

use crate::browsing::{self, Driver, STAND_IN};
use crate::harness::{ADA, Reply, Words, World, eventually};
use crate::limits::{call, long_step};

#[tokio::test]
async fn a_command() {
    let world = World::start_with(json!({"terminal.timeout": 2})).await;
    let sleep = async |seconds: u32, timeout: Option<u32>| {
        let command = format!("echo so far; sleep {seconds}; echo rested");
        call(&world, "terminal", json!({"command": command, "timeout": timeout})).await
    };
    // On a busy machine, its time may be up before it has printed.
    eventually("the output of a command that was ended", async || {
        sleep(600, None).await.has("time limit of 2 s").lacks("rested").mentions("so far").then_some(())
    })
    .await;
    sleep(3, Some(3600)).await.has("rested");
}

#[tokio::test]
async fn a_script() {
    for (limit, seconds, outcome) in [(600, 1, "exit code 0"), (1, 600, "time limit of 1 s")] {
        let world = World::start_with(json!({"code_execution.timeout": limit})).await;
        let code = format!("import time; time.sleep({seconds})");
        call(&world, "execute_code", json!({"code": code})).await.has(outcome);
    }
}

#[tokio::test]
async fn a_guard() {
    let guarded = async |limit: u32, seconds: u32| {
        let guard = json!([{"command": format!("sleep {seconds}"), "timeout": limit}]);
        let world = World::start_with(json!({"hooks_auto_accept": true, "hooks.pre_tool_call": guard})).await;
        call(&world, "todo", json!({})).await
    };
    guarded(300, 1).await.has("the list is empty");
    guarded(1, 600).await.has("blocked").has("timed out after 1 s");

    let world = World::stopped().await;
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
    for (setting, tool, arguments, button, in_time, too_late) in cases {
        for (limit, is_answered) in [(600, true), (1, false)] {
            let world = World::start_with(json!({setting: limit})).await;
            let ada = world.telegram.dm(ADA);
            world.model.will_call(tool, arguments.clone());
            ada.says("Go");
            if is_answered {
                ada.presses(&ada.next().await, button);
            }
            ada.hears_up_to("echo: Go").await;
            world.model.last_request().result().has(if is_answered { in_time } else { too_late });
        }
    }
}

/// The default tests of `browsing` go past both limits.
#[tokio::test]
#[ignore = "needs a machine that never stalls for 5 s"]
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
