//! Device-code log-ins, against an issuer that refuses what RFC 8628 forbids, and rotates refresh tokens.

use std::collections::{HashMap, VecDeque};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Form, Json, Router};
use serde_json::{Value, json};

use super::{Provider, agent};
use crate::harness::{ADA, Words, World, serve};

type Issuer = Arc<Mutex<Grants>>;
type Fields = Form<HashMap<String, String>>;

#[derive(Default)]
struct Grants {
    origin: String,
    /// What the polls are told before they get a token.
    verdicts: VecDeque<&'static str>,
    pause: Duration,
    last_poll: Option<Instant>,
    issued: usize,
    refreshes: usize,
    refusal: Option<(StatusCode, &'static str)>,
}

fn access(number: usize) -> String {
    format!("access-0123456789-number-{number}")
}

async fn invite(State(issuer): State<Issuer>, headers: HeaderMap, Form(form): Fields) -> Json<Value> {
    assert_eq!((&*form["client_id"], &*form["scope"]), ("our-app", "read:user"));
    assert_eq!(headers["accept"], "application/json");
    let mut grants = issuer.lock().unwrap();
    (grants.pause, grants.last_poll) = (Duration::from_secs(1), Some(Instant::now()));
    let expires_in = if grants.verdicts.len() > 9 { 2 } else { 900 };
    Json(json!({
        "device_code": "device-secret", "user_code": "WXYZ-1234", "interval": 1, "expires_in": expires_in,
        "verification_uri": format!("{}/approve", grants.origin),
    }))
}

async fn token(State(issuer): State<Issuer>, Form(form): Fields) -> (StatusCode, Json<Value>) {
    // Like a distant server, so that processes without a lock would overlap.
    tokio::time::sleep(Duration::from_millis(200)).await;
    let mut grants = issuer.lock().unwrap();
    let error = |status, code: &str| (status, Json(json!({"error": code})));
    assert_eq!(form["client_id"], "our-app");
    if form["grant_type"] == "refresh_token" {
        grants.refreshes += 1;
        if let Some((status, code)) = grants.refusal {
            return error(status, code);
        }
        if form["refresh_token"] != format!("refresh-number-{}", grants.issued) {
            return error(StatusCode::BAD_REQUEST, "invalid_grant");
        }
    } else {
        assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:device_code");
        assert_eq!(form["device_code"], "device-secret");
        if grants.last_poll.replace(Instant::now()).unwrap().elapsed() < grants.pause {
            return error(StatusCode::BAD_REQUEST, "polled_too_soon");
        }
        match grants.verdicts.pop_front() {
            Some("slow_down") => {
                grants.pause += Duration::from_secs(5);
                // As GitHub sends its errors.
                return error(StatusCode::OK, "slow_down");
            }
            Some(verdict) => return error(StatusCode::BAD_REQUEST, verdict),
            None => {}
        }
    }
    grants.issued += 1;
    let (access, refresh) = (access(grants.issued), format!("refresh-number-{}", grants.issued));
    let tokens =
        json!({"access_token": access, "refresh_token": refresh, "token_type": "bearer", "expires_in": 3600});
    (StatusCode::OK, Json(tokens))
}

async fn issuer() -> (Issuer, String) {
    let issuer = Issuer::default();
    let router = Router::new()
        .route("/login/device/code", post(invite))
        .route("/login/oauth/access_token", post(token));
    let origin = serve(router.with_state(issuer.clone())).await;
    issuer.lock().unwrap().origin = origin.clone();
    (issuer, origin)
}

async fn own_provider() -> (World, Provider, Issuer) {
    let (world, provider, (issuer, origin)) =
        (World::stopped().await, Provider::start().await, issuer().await);
    let oauth = json!({
        "device_url": format!("{origin}/login/device/code"), "token_url": format!("{origin}/login/oauth/access_token"),
        "client_id": "our-app", "scope": "read:user",
    });
    world.home.set("model", json!({"provider": "box", "default": "m"}));
    world.home.set("custom_providers", json!([{"name": "Box", "base_url": provider.url(), "oauth": oauth}]));
    (world, provider, issuer)
}

fn has_come(world: &World, time: &str) {
    let mut logins: Value = serde_json::from_str(&world.home.read("logins.json")).unwrap();
    logins["box"][time] = "2020-01-01T00:00:00Z".into();
    world.home.write("logins.json", logins.to_string());
}

#[tokio::test]
async fn a_log_in_is_awaited_kept_private_used_and_removed() {
    let (mut world, provider, issuer) = own_provider().await;
    issuer.lock().unwrap().verdicts = ["authorization_pending", "slow_down"].into();
    world.connect().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("One").await.has("petasos auth add box");

    let output = world.cli(&["auth", "add", "Box"]).await;
    output.stderr.clone().has("/approve").has("WXYZ-1234").lacks("device-secret");
    output.success().has("Logged in").lacks("number-1");

    assert_eq!(world.home.path("logins.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.cli(&["auth", "list"]).await.success().has("log-in").has("ready").lacks("0123456789");
    ada.asks("Two").await.has("from m with").lacks("0123456789");
    assert_eq!(provider.keys_seen(), [access(1)]);
    world.daemon.log().lacks("0123456789-number");

    world.cli(&["auth", "remove", "box"]).await.success();
    world.home.read("logins.json").lacks("number-1");
    ada.asks("Three").await.has("petasos auth add box");
}

#[tokio::test]
async fn a_denied_or_expired_log_in_stores_nothing() {
    let (world, _, issuer) = own_provider().await;
    for (verdicts, words) in [
        (vec!["access_denied"], "denied"),
        (vec!["expired_token"], "expired"),
        (vec!["authorization_pending"; 99], "expired"),
    ] {
        issuer.lock().unwrap().verdicts = verdicts.into();
        world.cli(&["auth", "add", "box"]).await.exits(1).has(words).has("petasos auth add box");
    }
    assert!(!world.home.path("logins.json").exists());
    world.cli(&["auth", "add", "nous", "--type", "oauth"]).await.exits(2).has("Add an API key");
}

#[tokio::test]
async fn a_token_is_renewed_once_for_all_processes_until_that_is_refused() {
    let (world, provider, issuer) = own_provider().await;
    let (refreshes, ask) = (|| issuer.lock().unwrap().refreshes, || world.cli(&["-z", "Hi"]));
    world.cli(&["auth", "add", "box"]).await.success();

    has_come(&world, "renew_from");
    for output in futures_util::future::join_all((0..4).map(|_| world.cli(&["model"]))).await {
        output.success();
    }
    assert_eq!(refreshes(), 1);

    provider.refuses(&access(2), 401, None);
    ask().await.success();
    assert_eq!(provider.keys_seen(), [2, 3].map(access));

    provider.refuses(&access(3), 401, None);
    provider.refuses(&access(4), 401, None);
    ask().await.exits(1).has("petasos auth add box");
    assert_eq!(refreshes(), 3);
    provider.recovers();

    // An issuer that is down costs nothing while the token lasts.
    has_come(&world, "renew_from");
    issuer.lock().unwrap().refusal = Some((StatusCode::SERVICE_UNAVAILABLE, "down"));
    ask().await.success();

    has_come(&world, "expires");
    issuer.lock().unwrap().refusal = Some((StatusCode::BAD_REQUEST, "invalid_grant"));
    for _ in 0..2 {
        ask().await.exits(1).has("has ended").has("petasos auth add box");
    }
    assert_eq!(refreshes(), 5);
    world.cli(&["auth", "list", "box"]).await.success().has("ended");
}

#[tokio::test]
async fn a_token_goes_to_no_other_address_and_to_no_tool() {
    let ((world, ..), elsewhere) = (own_provider().await, Provider::start().await);
    world.cli(&["auth", "add", "box"]).await.success();
    world.home.set("model.base_url", elsewhere.url());
    world.cli(&["-z", "Hi"]).await.success();
    assert_eq!(elsewhere.keys_seen(), [""]);

    world.home.set("model.base_url", world.model.base_url());
    world.home.set("model.default", crate::harness::model::NAME);
    world.home.set("model.api_key", crate::harness::model::KEY);
    world.model.will_call("read_file", json!({"path": world.home.path("logins.json")}));
    world.model.will_say("No.");
    world.cli(&["-z", "Read it"]).await.success();
    world.model.last_request().result().lacks("access_token");
}

#[tokio::test]
async fn github_needs_an_app_of_the_owner_and_serves_both_copilot_providers() {
    let world = agent::with_agent(json!([[["message", "Hello."]]])).await;
    let (provider, (_, origin)) = (Provider::start().await, issuer().await);
    world.home.set_env("COPILOT_GITHUB_URL", &origin);
    world.home.set_env("COPILOT_API_BASE_URL", &provider.url());
    world.cli(&["auth", "add", "copilot"]).await.exits(78).has("COPILOT_CLIENT_ID");
    world.cli(&["config", "set", "COPILOT_CLIENT_ID", "our-app"]).await.success();

    for name in ["copilot", "copilot-acp"] {
        world.cli(&["auth", "add", name]).await.success();
        world.cli(&["-z", "Hi"]).await.success().has("Hello.");
    }
    let given = agent::heard(&world, "initialize")
        .into_iter()
        .map(|hello| hello["env"]["COPILOT_GITHUB_TOKEN"].clone());
    assert_eq!(given.collect::<Value>(), json!([null, access(2)]));

    world.home.set("model", json!({"default": "m"}));
    world.cli(&["-z", "Hi"]).await.success();
    assert_eq!(provider.keys_seen(), [access(1)]);
}
