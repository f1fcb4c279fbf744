//! How long a client, a model, a command and a log-in are waited for.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};

use super::{Clock, DAY, HOUR, MINUTE, around, logged_after};
use crate::harness::{ADA, LongCommand, Words, eventually, in_time, serve};

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_connection() {
    const KEY: &str = "sixteen-letters!";
    for (time, is_within) in around(6 * HOUR) {
        let (clock, mut world) = Clock::with_stopped_world().await;
        world.home.set_env("API_SERVER_KEY", KEY);
        world.home.set_env("API_SERVER_PORT", "0");
        world.home.set("terminal.timeout", DAY);
        let mut command = LongCommand::new(&world.home);
        world.model.will(command.call());
        world.daemon.start().await;
        let address = logged_after(&world, "for the API on ").await;
        let body = json!({"stream": true, "messages": [{"role": "user", "content": "Work"}]}).to_string();
        let request = format!(
            "POST /v1/chat/completions HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {KEY}\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut connection, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        connection.write_all(request.as_bytes()).await.unwrap();
        command.started().await;

        clock.pass(time, &world).await;
        command.finish(&world.home);

        in_time("the connection's end", connection.read_to_string(&mut answer)).await.unwrap();
        answer.has(" 200 ");
        assert_eq!(
            [answer.mentions(r#""finish_reason":"stop""#), answer.mentions("[DONE]")],
            [is_within; 2],
            "{answer}"
        );
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_command_that_asks_for_more_time() {
    for (time, is_within) in around(HOUR) {
        let (clock, mut world) = Clock::with_stopped_world().await;
        let (ada, mut command) = (world.telegram.dm(ADA), LongCommand::new(&world.home));
        world.model.will_call("terminal", json!({"command": LongCommand::SCRIPT, "timeout": 2 * HOUR}));
        world.daemon.start().await;
        ada.says("Work");
        command.started().await;
        // Its time runs from when the gateway learns of the start, which may be a moment later.
        ada.asks("/status").await;

        clock.pass(time, &world).await;
        if is_within {
            command.finish(&world.home);
        }

        command.ended().await;
        ada.hears("echo: Work").await;
        let expected = if is_within { "the work is done" } else { "time limit of 3600 s" };
        world.model.last_request().result().has(expected);
    }
}

fn words(text: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}))
}

fn last_words(text: &str) -> String {
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    format!("{}data: {end}\n\ndata: [DONE]\n\n", words(text))
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_model_call_that_never_falls_silent() {
    for (time, is_within) in around(120 * MINUTE) {
        let (model, mut events) = mpsc::channel::<String>(1);
        let events = stream::poll_fn(move |task| events.poll_recv(task)).map(Ok::<_, Infallible>);
        let body = Arc::new(Mutex::new(Some(Body::from_stream(events))));
        let server =
            Router::new().route("/chat/completions", post(async move || body.lock().await.take().unwrap()));
        let (clock, mut world) = Clock::with_stopped_world().await;
        world.home.set("model.base_url", serve(server).await);
        world.home.set("agent.api_max_retries", 1);
        world.daemon.start().await;
        let ada = world.telegram.dm(ADA);
        ada.says("Go");

        for _ in 0..time / MINUTE {
            model.send(words("Well. ")).await.unwrap();
            // There is room again once the server has taken it.
            drop(in_time("the call", model.reserve()).await.unwrap());
            clock.pass(MINUTE, &world).await;
        }

        if is_within {
            model.send(last_words("Done.")).await.unwrap();
            ada.hears("Well. Done.").await;
        } else {
            ada.hears("no end after 7200 s").await.has("/retry");
        }
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_longest_retry_after_is_waited_out_in_silence() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let answer = async move || match counted.fetch_add(1, SeqCst) {
        0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "120")]).into_response(),
        _ => last_words("Done.").into_response(),
    };
    let (clock, mut world) = Clock::with_stopped_world().await;
    world.home.set("model.base_url", serve(Router::new().route("/chat/completions", post(answer))).await);
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.says("Go");
    world.daemon.logs("tried again in 120.0s").await;

    clock.pass(90, &world).await;
    ada.asks("/status").await.lacks("Done.");
    assert_eq!(calls.load(SeqCst), 1);
    clock.pass(30, &world).await;

    ada.hears("Done.").await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_log_in_whose_provider_would_wait_longer() {
    for (time, is_within) in around(HOUR) {
        let (polls, is_approved) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let (counted, verdict) = (polls.clone(), is_approved.clone());
        let code = json!({
            "device_code": "secret", "user_code": "WXYZ", "verification_uri": "https://a.test/",
            "interval": 1, "expires_in": 2 * HOUR,
        });
        let token = async move || {
            counted.fetch_add(1, SeqCst);
            Json(match verdict.load(SeqCst) {
                true => json!({"access_token": "token-0123456789"}),
                false => json!({"error": "authorization_pending"}),
            })
        };
        let issuer =
            Router::new().route("/code", post(async move || Json(code))).route("/token", post(token));
        let ((clock, mut world), origin) = (Clock::with_stopped_world().await, serve(issuer).await);
        let oauth = json!({"device_url": format!("{origin}/code"), "token_url": format!("{origin}/token"), "client_id": "app"});
        world.home.set("custom_providers", json!([{"name": "box", "base_url": origin, "oauth": oauth}]));
        world.daemon.spawn(&["auth", "add", "box"]);
        eventually("a poll", async || (polls.load(SeqCst) > 0).then_some(())).await;

        clock.skip(time);
        is_approved.store(true, SeqCst);

        assert_eq!(world.daemon.ended().await.success(), is_within);
        assert_eq!(world.daemon.log().mentions("expired before it was approved"), !is_within);
        assert_eq!(world.home.path("logins.json").exists(), is_within);
    }
}
