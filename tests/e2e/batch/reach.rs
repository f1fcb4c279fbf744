//! Prompts that use sub-agents, a browser or another machine, and a recall service that hears of none.

use std::fs;

use axum::Router;
use rustix::process::Signal;
use serde_json::json;

use super::{arguments, batch, column, results, shell, write_prompts};
use crate::harness::{Reply, Words, World, serve};
use crate::recall_services::fakes;
use crate::{browsing, other_machines};

#[tokio::test]
async fn sub_agents_have_their_own_steps_count_in_the_cost_and_leave_nothing() {
    let world = World::stopped().await;
    write_prompts(&world, &["Lead"]);
    world.model.will_call("delegate_task", json!({"goal": "Work"}));
    world.model.will_call("terminal", json!({"command": "echo made > note"}));
    world.model.will_call("terminal", json!({"command": "rm -rf note"}));
    world.model.will_say("It is made.");
    world.model.will_say("Half done.");

    batch(&world, &["--max-turns", "1"]).await.exits(1).has("limit of 1 steps");

    world.model.requests()[3].result().has("nobody can be asked");
    let result = results(&world).remove(0);
    result["messages"].to_string().has("It is made.").lacks("echo made");
    assert_eq!((&result["exit_reason"], &result["api_calls"]), (&json!("out_of_steps"), &json!(5)));
    assert_eq!(super::read(&world, &format!("out/{}/note", result["files"].as_str().unwrap())), "made\n");
    assert!(world.sessions().await.is_empty());
}

#[tokio::test]
async fn a_run_that_is_cut_off_in_a_sub_agent_goes_on_without_it() {
    for signal in [Signal::KILL, Signal::INT] {
        let mut world = World::stopped().await;
        write_prompts(&world, &["Lead"]);
        world.model.will_call("delegate_task", json!({"goal": "Work"}));
        let hold = world.model.will_hold(Reply::say("Too late."));
        world.daemon.spawn(&arguments(&[]));
        hold.reached().await;
        world.daemon.signal(signal);
        assert!(!world.daemon.ended().await.success());

        world.model.will_say("Done.");
        batch(&world, &[]).await.success();

        assert_eq!((column(&results(&world), "answer"), world.model.calls()), (vec!["Done.".to_owned()], 3));
        assert!(world.sessions().await.is_empty());
    }
}

#[tokio::test]
async fn a_finished_prompt_gives_up_its_browser() {
    let (site, mut world) = (serve(Router::new().fallback(async || "Tides")).await, World::stopped().await);
    world.daemon.env.insert("PATH", std::env::var_os("PATH").unwrap());
    let browser =
        json!({"executable_path": browsing::STAND_IN, "allow_private_urls": true, "max_running": 1});
    world.home.set("browser", browser);
    write_prompts(&world, &["a", "b"]);
    world.model.otherwise(move |request| match request.texts("tool").pop() {
        Some(page) => Reply::say(&page),
        None => Reply::call("tool_call", json!({"name": "browser_navigate", "arguments": {"url": site}})),
    });

    batch(&world, &["-j", "1"]).await.success();

    column(&results(&world), "answer").iter().for_each(|page| _ = page.has("Tides"));
    assert_eq!(fs::read_dir(world.home.path("scopes")).into_iter().flatten().count(), 0);
}

#[tokio::test]
async fn on_another_machine_each_prompt_has_a_folder() {
    let (world, far) = other_machines::faked("ssh").await;
    write_prompts(&world, &["echo a >> name; cat name", "echo b >> name; cat name"]);
    world.model.otherwise(shell);

    batch(&world, &[]).await.success();

    let all = results(&world);
    assert_eq!(column(&all, "answer"), ["a\n[exit code 0]", "b\n[exit code 0]"]);
    let run = far.path("home/work/batch").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_to_string(run.join(&column(&all, "key")[1]).join("name")).unwrap(), "b\n");
    assert!(!far.path("home/work/name").exists());
}

#[tokio::test]
async fn a_recall_service_hears_nothing_of_a_batch() {
    let ((origin, held), world) = (fakes::serve(fakes::supermemory).await, World::stopped().await);
    world.home.set("memory.provider", "supermemory");
    world.home.set_env("SUPERMEMORY_BASE_URL", &origin);
    world.home.set_env("SUPERMEMORY_API_KEY", fakes::KEY);
    write_prompts(&world, &["Tell me of the walrus"]);
    world.model.will_call("delegate_task", json!({"goal": "Find the walrus"}));

    batch(&world, &[]).await.success();
    assert_eq!(world.model.calls(), 3);
    world.cli(&["-z", "Tell me of the heron"]).await.success();

    held.lock().unwrap().requests.concat().has("heron").lacks("walrus");
}
