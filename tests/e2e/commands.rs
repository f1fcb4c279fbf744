//! Slash commands, and the sessions that they manage.

use serde_json::json;

use crate::harness::{ADA, BOB, Reply, Words, World, eventually, model, telegram};

#[tokio::test]
async fn start_greets_and_help_is_short_and_neither_calls_the_model() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    ada.asks("/start").await.has("/help");
    let help = ada.asks("/help").await;
    let menu = world.telegram.menu().await;

    for name in ["new", "stop", "status"] {
        help.has(&format!("/{name}"));
        assert!(menu.iter().any(|entry| entry == name), "{menu:?}");
    }
    assert!(menu.len() <= 15 && help.text.lines().count() <= 20, "{menu:?} {help:?}");
    assert_eq!(world.model.calls(), 0);
}

#[tokio::test]
async fn a_typo_gets_a_suggestion_and_a_path_is_no_command() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    ada.asks("/stauts").await.has("/status");
    ada.asks(&format!("/WhoAmI@{}", telegram::USERNAME)).await.has("owner");
    ada.chats("/etc/hosts is empty").await;
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn a_command_that_only_hermes_has_is_named_and_never_reaches_the_model() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    ada.asks("/goal Ship the site").await.has("/goal is not supported").has("/background");
    ada.asks("/Codex_Runtime").await.has("not supported");
    world.cli(&["chat", "-q", "/kanban list"]).await.exits(2).has("/kanban");
    assert_eq!(world.model.calls(), 0);
}

#[tokio::test]
async fn status_shows_the_model_the_platform_and_the_last_error() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will(Reply::error(400, "The moon is in the wrong phase"));
    ada.asks("Hello").await;

    ada.asks("/status").await.has(model::NAME).has("telegram").has("connected").has("wrong phase");
}

#[tokio::test]
async fn new_starts_afresh_and_resume_goes_back() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Plan a trip").await;
    ada.asks("/title Lisbon *in* May").await.has("Lisbon *in* May");

    ada.asks("/new Taxes").await;
    ada.chats("Find the form").await;
    assert_eq!(world.model.last_request().said(), ["Find the form"]);
    ada.asks("/sessions").await.has("Lisbon *in* May").has("Taxes");

    ada.asks("/resume Mars").await.has("Mars");
    ada.asks("/resume Lisbon *in* May").await.has("Lisbon");
    world.daemon.restart().await;
    ada.chats("Add a day").await;
    assert_eq!(world.model.last_request().said(), ["Plan a trip", "Add a day"]);
}

#[tokio::test]
async fn a_branch_shares_the_past_but_not_the_future() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Plan a trip").await;
    ada.asks("/title Original").await;

    ada.asks("/branch Cheaper").await.has("Cheaper");
    ada.chats("By train").await;
    assert_eq!(world.model.last_request().said(), ["Plan a trip", "By train"]);

    ada.asks("/resume Original").await;
    ada.chats("By plane").await;
    assert_eq!(world.model.last_request().said(), ["Plan a trip", "By plane"]);
}

#[tokio::test]
async fn retry_asks_again_without_the_old_answer() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/retry").await.has("nothing");
    world.model.will_say("A poor joke.");
    ada.asks("Tell a joke").await;

    ada.asks("/retry").await.has("echo: Tell a joke");

    assert_eq!(world.model.last_request().lacks("A poor joke.").said(), ["Tell a joke"]);
}

#[tokio::test]
async fn undo_drops_whole_turns_and_quotes_them() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/undo").await.has("nothing");
    ada.chats("Keep this").await;
    world.model.will_call("todo", json!({}));
    ada.chats("Drop this").await;

    ada.asks("/undo banana").await.has("/undo");
    ada.asks("/undo").await.has("Drop this");
    ada.chats("Go on").await;

    let request = world.model.last_request();
    assert_eq!(request.said(), ["Keep this", "Go on"]);
    assert!(request.tool_calls().is_empty());
}

#[tokio::test]
async fn only_an_owner_sets_the_home_chat() {
    let world = World::start().await;

    world.telegram.dm(BOB).asks("/sethome").await.has("owner");
    world.telegram.dm(BOB).asks("/help").await.lacks("/sethome");
    world.telegram.dm(ADA).asks("/sethome").await.has("home").lacks("owner");
}

#[tokio::test]
async fn the_title_is_the_first_message() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Plan a trip").await;
    ada.chats("To Lisbon").await;

    ada.asks("/title").await.has("Plan a trip");
}

#[tokio::test]
async fn a_model_writes_the_title_when_one_is_named_for_it() {
    let world = World::start_with(json!({"auxiliary.title_generation.model": "small-model"})).await;
    world.model.otherwise(|request| match request.body["model"].as_str() {
        Some("small-model") => Reply::say("Lisbon holiday"),
        _ => Reply::echo(request),
    });

    world.telegram.dm(ADA).chats("Plan a trip").await;

    let titled = async || (world.sessions().await[0]["title"] == "Lisbon holiday").then_some(());
    eventually("the written title", titled).await;
}
