//! The `ha_*` tools.

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::harness::home_assistant::{HomeAssistant, TOKEN};
use crate::harness::{ADA, BOB, ClosedPort, Words, World, in_time, serve};
use crate::terminal::call;

pub async fn world_at(url: &str, token: &str) -> World {
    let mut world = World::stopped().await;
    world.home.set_env("HASS_URL", url);
    world.home.set_env("HASS_TOKEN", token);
    world.daemon.start().await;
    world
}

pub async fn ask(world: &World, tool: &str, arguments: Value) -> String {
    call(world, &world.telegram.dm(ADA), "tool_call", json!({"name": tool, "arguments": arguments})).await
}

async fn read(world: &World, tool: &str, arguments: Value) -> Value {
    let answer = ask(world, tool, arguments).await;
    serde_json::from_str(&answer).expect(&answer)
}

/// Also runs against the real server.
pub async fn look_and_switch(world: &World) {
    let list = async |filter| ask(world, "ha_list_entities", filter).await;
    list(json!({})).await.has("Kitchen lamp").has("input_number.heat");
    list(json!({"domain": "Input_Boolean"})).await.has("Kitchen lamp").lacks("heat");
    list(json!({"area": "KITCHEN"})).await.has("input_boolean.lamp").lacks("fan");
    list(json!({"area": "attic"})).await.has("input_boolean.fan").lacks("lamp");
    assert_eq!(read(world, "ha_list_entities", json!({"area": "\") }}{{ 1"})).await["count"], 0);
    ask(world, "ha_list_services", json!({})).await.has("turn_on").lacks("shell_command");
    ask(world, "ha_list_services", json!({"domain": "input_number"})).await.has("set_value").has("required");

    let on = json!({"domain": "input_boolean", "service": "turn_on", "entity_id": "input_boolean.lamp", "data": ""});
    assert_eq!(read(world, "ha_call_service", on).await["affected_entities"][0]["state"], "on");
    let heat = |data: Value| json!({"domain": "input_number", "service": "set_value", "entity_id": "input_number.heat", "data": data});
    for (data, state) in [(json!({"value": 21}), "21.0"), (json!("{\"value\": 19.5}"), "19.5")] {
        read(world, "ha_call_service", heat(data)).await;
        let now = read(world, "ha_get_state", json!({"entity_id": "input_number.heat"})).await;
        assert_eq!((&now["state"], &now["attributes"]["max"]), (&json!(state), &json!(30.0)));
    }
    ask(world, "ha_call_service", heat(json!({"warmth": 1}))).await.has("400").has("ha_list_services");
    ask(world, "ha_get_state", json!({"entity_id": "light.none"})).await.has("Entity not found");

    let mut week = json!({"domain": "schedule", "service": "get_schedule", "entity_id": "schedule.bins"});
    ask(world, "ha_call_service", week.clone()).await.has("400").has("return_response");
    week["return_response"] = true.into();
    ask(world, "ha_call_service", week).await.has("monday").has("07:00");
}

#[tokio::test]
async fn an_owner_looks_at_the_home_and_switches_things() {
    let server = HomeAssistant::start().await;
    let world = world_at(&format!("{}/api/", server.url), TOKEN).await;

    look_and_switch(&world).await;

    world.cli(&["config", "check"]).await.stderr.lacks("HASS_");
}

#[tokio::test]
async fn blocked_domains_odd_ids_and_members_reach_no_server() {
    let server = HomeAssistant::start().await;
    let world = world_at(&server.url, TOKEN).await;

    for domain in [
        "shell_command",
        " Shell_Command",
        "command_line",
        "python_script",
        "pyscript",
        "hassio",
        "rest_command",
    ] {
        ask(&world, "ha_call_service", json!({"domain": domain, "service": "hello"})).await.has("blocked");
    }
    for (domain, service) in
        [("light/../shell_command", "hello"), ("light", "on?x"), ("..", "states"), ("light", "")]
    {
        ask(&world, "ha_call_service", json!({"domain": domain, "service": service})).await.has("one word");
    }
    for id in ["../config", "light.a/b", "light.a%2f", "light.a#", "light", "light.küche"] {
        ask(&world, "ha_get_state", json!({"entity_id": id})).await.has("not an entity id");
    }
    for (data, words) in
        [("[1]", "JSON object"), ("{", "JSON object"), (r#"{"a": "[masked-secret]"}"#, "mask")]
    {
        ask(&world, "ha_call_service", json!({"domain": "light", "service": "on", "data": data}))
            .await
            .has(words);
    }
    call(&world, &world.telegram.dm(BOB), "ha_list_entities", json!({})).await.has("not allowed");

    assert_eq!(server.requests(), [""; 0]);
}

#[tokio::test]
async fn a_large_home_comes_in_pages_and_without_secrets() {
    let server = HomeAssistant::start().await;
    (0..600).for_each(|number| {
        server.add(&format!("sensor.s{number:03}"), "1", json!({"friendly_name": "Sensor"}))
    });
    server.add(
        "camera.door",
        "idle",
        json!({"picture": "x".repeat(100_000), "note": TOKEN, "brand": "Acme"}),
    );
    let world = world_at(&server.url, TOKEN).await;

    let (mut seen, mut pages, mut offset) = (Vec::new(), 0, json!(0));
    while !offset.is_null() {
        let page = read(&world, "ha_list_entities", json!({"domain": "sensor", "offset": offset})).await;
        seen.extend(page["entities"].as_array().unwrap().iter().map(|entity| entity["entity_id"].clone()));
        (offset, pages) = (page["next_offset"].clone(), pages + 1);
    }
    assert_eq!(seen, (0..600).map(|number| json!(format!("sensor.s{number:03}"))).collect::<Vec<_>>());
    assert!(pages > 1);
    ask(&world, "ha_get_state", json!({"entity_id": "camera.door"}))
        .await
        .has("Acme")
        .has("left out")
        .lacks(TOKEN);
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let (server, closed) = (HomeAssistant::start().await, ClosedPort::new());
    let target = format!("{}/api/states", server.url);
    let other = Router::new()
        .route("/moved/api/states", get(async move || Redirect::temporary(&target)))
        .route("/page/api/states", get(async || "<html>"))
        .route("/flood/api/states", get(async || " ".repeat(16_000_001)));
    let other = serve(other).await;

    for (url, token, words) in [
        (format!("{other}/moved"), TOKEN, "307 Temporary Redirect. The owner should check HASS_URL"),
        (format!("{other}/page"), TOKEN, "not its API's"),
        (format!("{other}/flood"), TOKEN, "more than 16 MB"),
        (closed.origin(), TOKEN, "cannot be reached"),
        ("localhost:1".to_owned(), TOKEN, "must begin with http"),
        (server.url.clone(), "", "set HASS_TOKEN"),
        (server.url.clone(), "another-token-0123456789", "check HASS_TOKEN"),
    ] {
        ask(&world_at(&url, token).await, "ha_list_entities", json!({})).await.has(words);
    }
    assert_eq!(server.requests().len(), 1, "the redirect must not be followed");
}

#[tokio::test]
async fn stop_ends_the_wait_for_an_answer() {
    let (arrived, mut arrivals) = mpsc::channel(1);
    let silent = Router::new().fallback(async move || {
        arrived.send(()).await.unwrap();
        std::future::pending::<()>().await;
    });
    let world = world_at(&serve(silent).await, TOKEN).await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call("ha_list_entities", json!({}));
    ada.says("What is on?");
    in_time("the request", arrivals.recv()).await;

    ada.asks("/stop").await;

    ada.chats("Hello").await;
    world.model.last_request().result().has("interrupted");
}
