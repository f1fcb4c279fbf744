//! Where the dashboard's token, the API's key and the model's secrets must not get to.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::api::client::{self, KEY};
use crate::harness::{Browser, Words, World, model, serve};

const HEADER: &str = "the-secret-of-the-old-proxy";

#[tokio::test]
async fn a_check_of_another_server_carries_no_secret_of_the_old_one() {
    let seen = Arc::new(Mutex::new(String::new()));
    let record = seen.clone();
    let other = serve(Router::new().fallback(move |headers: HeaderMap| {
        for (name, value) in &headers {
            record.lock().unwrap().push_str(&format!("{name}: {}\n", value.to_str().unwrap()));
        }
        async { Json(json!({"data": [{"id": "other-model"}]})) }
    }));
    let other = format!("{}/v1", other.await);
    let mut world = World::stopped().await;
    world.home.set("model.extra_headers.X-Api-Key", HEADER);
    world.home.set("model.api_keys", json!(["the-spare-key-of-the-old-one"]));
    world.daemon.start().await;

    let listed = world.browser().await.ask("POST /api/setup/models", json!({"provider": other})).await;

    listed.is(200).has("other-model");
    let seen = seen.lock().unwrap().clone();
    seen.has("host: ").lacks(HEADER).lacks(model::KEY).lacks("spare-key");
}

#[tokio::test]
async fn a_changed_address_takes_no_secret_along() {
    let (world, other) = (World::start().await, model::Model::start().await);
    let browser = world.browser().await;
    let put = async |key: &str, value: String| {
        browser.ask(&format!("PUT /api/settings/{key}"), json!({"value": value})).await
    };

    let before = world.home.read("config.yaml");
    put("model.base_url", other.base_url()).await.is(409).has("model.api_key").lacks(model::KEY);
    browser.ask("DELETE /api/settings/model.base_url", Value::Null).await.is(409);
    assert_eq!(world.home.read("config.yaml"), before);

    put("model.base_url", format!("{}/", world.model.base_url())).await.is(200);
    browser.ask("DELETE /api/settings/model.api_key", Value::Null).await.is(200);
    put("model.base_url", other.base_url()).await.is(200);
    assert!(!browser.get("/api/settings").await.json()["known"].as_array().unwrap().contains(&json!("")));
}

#[tokio::test]
async fn the_key_opens_no_route_of_the_operator_and_the_cookie_none_of_the_api() {
    let (world, api) = client::start(&[]).await;
    let browser = world.browser().await;
    let visitor = Browser { cookie: String::new(), ..browser.clone() };
    let with_key = format!("Host: {}\r\nAuthorization: Bearer {KEY}", browser.address);
    for name in
        "overview outbox people pairing scopes memory skills logs settings setup setup/owner".split(' ')
    {
        let route = format!("GET /api/{name}");
        browser.ask(&route, Value::Null).await.is(200);
        visitor.ask_with(&route, &with_key, Value::Null).await.is(401);
        api.ask(&route, Value::Null).await.fails(404, "not_found");
    }
    let with_token = api.with("authorization", &format!("Bearer {}", browser.token));
    let refused = with_token.with("cookie", &browser.cookie).ask("GET /api/sessions", Value::Null).await;
    refused.fails(401, "invalid_api_key");
}

#[tokio::test]
async fn a_restore_does_not_bring_back_a_link_that_was_reset() {
    let world = World::stopped().await;
    world.home.set("dashboard.port", 8640);
    world.cli(&["dashboard"]).await.success();
    world.cli(&["backup", "-o", "saved.tar.gz"]).await.success();
    let link = world.cli(&["dashboard", "--reset"]).await.success();

    world.cli(&["restore", "saved.tar.gz", "--force"]).await.success();

    assert_eq!(world.cli(&["dashboard"]).await.success(), link);
}

#[tokio::test]
async fn the_journal_is_told_how_to_get_the_link_but_not_the_link() {
    let mut world = World::stopped().await;
    world.home.set("model", Value::Null);
    world.daemon.env.insert("JOURNAL_STREAM", "8:1".into());
    world.daemon.start().await;
    world.daemon.logs("No model is connected yet: run `petasos dashboard`").await;
    world.browser().await.get("/api/setup").await.is(200);
    world.daemon.log().lacks("#token");
}

#[tokio::test]
async fn a_container_names_the_host_in_a_variable() {
    let mut world = World::stopped().await;
    world.home.set("dashboard.port", 8640);
    world.daemon.env.insert("PETASOS_DASHBOARD_HOST", "everywhere".into());
    world.cli(&["gateway", "run"]).await.exits(78).has("PETASOS_DASHBOARD_HOST");
    world.daemon.env.insert("PETASOS_DASHBOARD_HOST", "127.0.0.2".into());
    world.cli(&["dashboard"]).await.success().has("http://127.0.0.2:8640/#token=");
    world.home.set("dashboard.host", "127.0.0.1");
    world.cli(&["dashboard"]).await.success().has("http://127.0.0.1:8640/#token=");
}
