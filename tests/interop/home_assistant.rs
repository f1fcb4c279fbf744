//! The `ha_*` tools and the platform against Home Assistant itself.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::from_script;
use crate::harness::{Words, World, eventually};
use crate::home_assistant::{ask, look_and_switch, world_at};

#[tokio::test]
#[ignore = "needs Home Assistant"]
async fn the_real_server_answers_as_the_fake_does() {
    let url = from_script("INTEROP_HASS_URL");
    look_and_switch(&world_at(&url, &from_script("INTEROP_HASS_TOKEN")).await).await;

    let world = world_at(&url, "not-the-token-0123456789").await;
    ask(&world, "ha_list_entities", json!({})).await.has("401").has("HASS_TOKEN");
}

/// Runs one command of the WebSocket API, as the front end would.
async fn command(mut command: Value) -> Value {
    let address = from_script("INTEROP_HASS_URL").replace("http://", "");
    let stream = tokio::net::TcpStream::connect(&address).await.unwrap();
    let (mut socket, _) =
        tokio_tungstenite::client_async(format!("ws://{address}/api/websocket"), stream).await.unwrap();
    command["id"] = json!(1);
    for said in [json!({"type": "auth", "access_token": from_script("INTEROP_HASS_TOKEN")}), command] {
        socket.next().await;
        socket.send(Message::Text(said.to_string())).await.unwrap();
    }
    let answer: Value =
        serde_json::from_str(socket.next().await.unwrap().unwrap().to_text().unwrap()).unwrap();
    assert_eq!(answer["success"], true, "{answer}");
    answer["result"].clone()
}

async fn notification(words: &str) -> Value {
    eventually(&format!("a notification of {words}"), async || {
        let all = command(json!({"type": "persistent_notification/get"})).await;
        all.as_array().unwrap().iter().find(|it| it["message"].as_str().unwrap().contains(words)).cloned()
    })
    .await
}

#[tokio::test]
#[ignore = "needs Home Assistant"]
async fn a_watched_change_is_answered_with_a_notification() {
    let mut world = World::stopped().await;
    world.home.set_env("HASS_URL", &from_script("INTEROP_HASS_URL"));
    world.home.set_env("HASS_TOKEN", "not-the-token-0123456789");
    world.home.set("platforms.homeassistant.extra.watch_entities", json!(["input_boolean.fan"]));
    world.daemon.start().await;
    world.daemon.logs("refused HASS_TOKEN").await;
    world.daemon.stop().await;
    world.home.set_env("HASS_TOKEN", &from_script("INTEROP_HASS_TOKEN"));
    world.daemon.start().await;
    world.daemon.logs("homeassistant: connected").await;

    for entity in ["input_boolean.lamp", "input_boolean.lamp", "input_boolean.fan"] {
        let target = json!({"entity_id": entity});
        command(
            json!({"type": "call_service", "domain": "input_boolean", "service": "toggle", "target": target}),
        )
        .await;
    }

    let answer = notification(r#"from: "off", to: "on", friendly_name: "Fan""#).await;
    answer["notification_id"].as_str().unwrap().has("petasos-");
    world.model.last_request().lacks("input_boolean.lamp");
    world.daemon.stop().await;
    world.cli(&["doctor"]).await.stdout.has("homeassistant").lacks("HASS_TOKEN");
    let send = ["send", "-t", "homeassistant:ha_events", "Disk full"];
    world.home.set_env("HASS_NOTIFY_SERVICE", "pager");
    world.cli(&send).await.exits(1).has("no service notify.pager");
    world.home.set_env("HASS_NOTIFY_SERVICE", "notify.persistent_notification");
    world.cli(&send).await.success();
    notification("Disk full").await;
}
