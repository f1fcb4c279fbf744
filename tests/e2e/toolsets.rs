//! What is offered, and how results are kept small.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::harness::{ADA, BOB, EVE, Reply, Words, World, serve};

fn step(calls: &[(&str, Value)]) -> Reply {
    let arguments: Vec<String> = calls.iter().map(|(_, arguments)| arguments.to_string()).collect();
    Reply::calls(
        &calls.iter().zip(&arguments).map(|((tool, _), text)| (*tool, text.as_str())).collect::<Vec<_>>(),
    )
}

#[tokio::test]
async fn the_first_request_stays_small() {
    let world = World::start().await;
    world.telegram.dm(ADA).chats("Hello").await;

    let size = world.model.last_request().as_ref().len();
    assert!(size < 14_000, "{size} bytes");
}

#[tokio::test]
async fn a_platform_has_only_the_toolsets_that_it_names() {
    let world = World::start_with(json!({"platform_toolsets.telegram": ["Safe", "todo", "flie"]})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call("write_file", json!({"path": "note", "content": "x"}));
    world.model.will_say("I cannot.");
    ada.asks("Write a note").await;

    assert_eq!(
        world
            .model
            .last_request()
            .tools()
            .iter()
            .filter(|tool| !tool.starts_with("web_"))
            .collect::<Vec<_>>(),
        [&"todo", &"vision_analyze"]
    );
    world.model.last_request().result().has("turned off");
    assert!(!world.home.path("workspace/note").exists());
    ada.asks("/tools").await.has("not in platform_toolsets");
    ada.asks("/toolsets").await.has("debugging");
    world.cli(&["config", "check"]).await.stderr.has("did you mean file");
}

#[tokio::test]
async fn an_owner_switches_toolsets_without_a_restart() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.dm(BOB).asks("/tools disable terminal").await.has("owner");
    ada.asks("/tools disable termnal").await.has("did you mean terminal");

    ada.asks("/tools disable terminal").await.has("off");
    ada.chats("One").await;
    assert!(!world.model.last_request().tools().contains(&"terminal"));
    let listed = world.cli(&["tools", "list", "--json", "--platform", "telegram"]).await.list();
    assert_eq!(listed.iter().find(|tool| tool["name"] == "terminal").unwrap()["enabled"], false);

    world.cli(&["tools", "enable", "terminal", "--platform", "telegram"]).await.success();
    ada.chats("Two").await;
    assert!(world.model.last_request().tools().contains(&"terminal"));
}

#[tokio::test]
async fn calls_on_one_path_keep_their_order() {
    let world = World::start().await;
    let write = |path: &str, content: usize| {
        ("write_file", json!({"path": path, "content": format!("version {content}")}))
    };
    let mut calls: Vec<_> =
        (0..20).map(|number| write(["same", &format!("own-{number}")][number % 2], number)).collect();
    calls.push(("read_file", json!({"path": "./same"})));
    world.model.will(step(&calls));
    world.model.will_say("Written.");

    world.telegram.dm(ADA).asks("Write them").await.has("Written.");

    world.model.last_request().result().has("version 18");
    assert_eq!(world.model.last_request().texts("tool").len(), 21);
}

#[tokio::test]
async fn the_largest_results_go_to_files_that_the_model_can_read() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let print = |lines: usize| ("terminal", json!({"command": format!("seq 100001 {}", 100_000 + lines)}));
    world.model.will(step(&[print(3000), print(4400), print(3100), print(10)]));
    world.model.will_say("Counted.");
    ada.asks("Count").await;

    let results = world.model.last_request().texts("tool");
    let cut: Vec<bool> = results.iter().map(|result| result.contains("cut here")).collect();
    assert_eq!(cut, [false, true, false, false]);
    let path =
        results[1].has("100001").has("104400").split_whitespace().find(|word| word.starts_with('/')).unwrap();

    world
        .model
        .will_call("read_file", json!({"path": path.trim_end_matches(':'), "offset": 2000, "limit": 5}));
    world.model.will_say("Read.");
    ada.asks("And the middle?").await;
    world.model.last_request().result().has("102002");
}

#[tokio::test]
async fn independent_calls_run_eight_at_a_time() {
    let counts = Arc::new((Barrier::new(8), AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared = counts.clone();
    let site = serve(Router::new().fallback(async move || {
        let (eight, open, most) = &*shared;
        most.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        eight.wait().await;
        open.fetch_sub(1, SeqCst);
        axum::Json(json!({"results": [{"title": "High water", "url": "https://example.com/"}]}))
    }))
    .await;
    // Searches, because `web_extract` has a limit of its own.
    let mut world = World::stopped().await;
    world.home.set_env("SEARXNG_URL", &site);
    world.daemon.start().await;
    let calls: Vec<_> = (0..16).map(|day| ("web_search", json!({"query": format!("tide {day}")}))).collect();
    world.model.will(step(&calls));

    world.telegram.dm(ADA).chats("Go").await;

    let results = world.model.last_request().texts("tool");
    assert_eq!(results.iter().filter(|result| result.mentions("High water")).count(), 16, "{results:?}");
    assert_eq!(counts.2.load(SeqCst), 8);
}

#[tokio::test]
async fn a_guests_large_result_is_cut_and_not_saved() {
    let site = serve(Router::new().fallback(async || "tide ".repeat(20_000) + "the end")).await;
    let mut world = World::stopped().await;
    world.home.set("security.allow_private_urls", true);
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.daemon.start().await;
    world.model.will_call("web_extract", json!({"urls": [site], "char_limit": 200_000}));

    world.telegram.dm(EVE).chats("Go").await;

    let result = world.model.last_request().result();
    assert!(result.has("ask for less").has("the end").lacks(".tool-output").len() < 33_000);
}

#[tokio::test]
async fn a_loop_is_noticed_although_its_results_go_to_files() {
    let world = World::start().await;
    (0..5).for_each(|_| world.model.will_call("terminal", json!({"command": "seq 100001 106000"})));

    world.telegram.dm(ADA).asks("Count").await;

    world.model.last_request().result().has(".tool-output");
    assert_eq!(world.exit_reasons().await, ["loop_guard"]);
}
