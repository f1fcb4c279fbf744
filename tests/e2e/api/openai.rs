//! Chat completions and responses.

use serde_json::{Value, json};

use super::client::{Client, KEY, start};
use super::{CHAT, RISKY, risky_runs, says, text};
use crate::harness::{Reply, Words, eventually};

const RESPOND: &str = "POST /v1/responses";
const PICTURE: &str = "data:image/png;base64,iVBORw0KGgpwaXhlbHM=";

fn content(completion: &Value) -> &str {
    text(&completion["choices"][0]["message"]["content"])
}

#[tokio::test]
async fn a_clients_history_is_used_and_one_that_we_know_goes_on_in_its_session() {
    let (world, api) = start(&[]).await;
    let mut messages = vec![
        json!({"role": "system", "content": "Speak like a pirate."}),
        json!({"role": "user", "content": "I am Ada"}),
        json!({"role": "assistant", "content": "Ahoy"}),
        json!({"role": "user", "content": [{"type": "text", "text": "/new"}, {"type": "image_url", "image_url": {"url": PICTURE}}]}),
    ];
    world.model.will_call("terminal", json!({"command": "echo walrus"}));
    world.model.will_say(&format!("A walrus. {KEY}"));
    let first = api.ask(CHAT, json!({"messages": messages, "tools": [], "temperature": 0.2})).await;
    let (completion, request) = (first.is(200), world.model.last_request());
    content(&completion).has("A walrus.").lacks(KEY);
    assert_eq!(completion["usage"]["total_tokens"], 220);
    request.system().has("like a pirate");
    request.body.to_string().has("I am Ada").has("/new").has(PICTURE);

    messages
        .extend([completion["choices"][0]["message"].clone(), json!({"role": "user", "content": "Go on"})]);
    let second = api.ask(CHAT, json!({"messages": messages})).await;
    assert_eq!(second.is(200)["usage"]["total_tokens"], 110);
    assert_eq!(second.header("x-hermes-session-id"), first.header("x-hermes-session-id"));
    world.model.last_request().assert_extends(&request);

    // A second try sees nothing of the first, and an edited answer is the client's to decide.
    messages[5]["content"] = json!("Once more");
    api.ask(CHAT, json!({"messages": messages})).await.is(200);
    world.model.last_request().body.to_string().has("echo walrus").lacks("Go on\"");
    messages[4]["content"] = json!("A seal.");
    api.ask(CHAT, json!({"messages": messages})).await.is(200);
    world.model.last_request().body.to_string().has("A seal.").lacks("walrus");

    let named = api.with("x-hermes-session-id", "kitchen").with("x-hermes-session-key", "web:7");
    named.ask(CHAT, says("One")).await.is(200);
    let answer = named.ask(CHAT, says("Two")).await;
    assert_eq!(
        (answer.header("x-hermes-session-id"), answer.header("x-hermes-session-key")),
        ("kitchen", "web:7")
    );
    assert_eq!(world.model.last_request().said(), ["One", "Two"]);
    api.with("x-hermes-session-id", "../up").ask(CHAT, says("Two")).await.fails(400, "invalid_session_id");
}

#[tokio::test]
async fn a_stream_has_the_text_and_the_steps_and_nobody_can_be_asked() {
    let (world, api) = start(&[]).await;
    world.model.will_call("terminal", json!({"command": RISKY}));
    world.model.will(Reply::say("I was not allowed to").finish_reason("length"));
    let mut body = says("Tidy up");
    body["stream"] = json!("true");
    let events = api.stream(CHAT, body).await.rest().await;
    let said: String =
        events.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect();
    assert_eq!(said, "I was not allowed to");
    let steps = events.iter().filter(|event| event["event"] == "hermes.tool.progress");
    assert_eq!(steps.map(|step| text(&step["status"])).collect::<Vec<_>>(), ["running", "completed"]);
    assert_eq!(events.last().unwrap()["choices"][0]["finish_reason"], "length");
    assert_eq!(risky_runs(&world), 0);
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_and_a_failed_turn_is_an_error() {
    let (world, api) = start(&[]).await;
    for (field, value) in [
        ("tools", json!([{"type": "function", "function": {"name": "weather"}}])),
        ("n", json!(2)),
        ("response_format", json!({"type": "json_object"})),
        ("stream", json!("perhaps")),
        ("messages", json!([])),
        ("messages", json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}])),
        ("messages", json!([{"role": "tool", "content": "7"}, {"role": "user", "content": "Hi"}])),
        (
            "messages",
            json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}]),
        ),
    ] {
        let mut body = says("Hello");
        body[field] = value;
        assert_eq!(api.ask(CHAT, body).await.is(400)["error"]["param"], field);
    }
    api.ask(CHAT, json!([1])).await.is(400);
    assert_eq!(world.model.calls(), 0);

    world.model.otherwise(|_| Reply::error(400, "no such model"));
    let failed = api.ask(CHAT, says("Hello")).await;
    failed.fails(502, "provider_failed").has("no such model");
    assert_eq!(failed.header("x-should-retry"), "false");
    api.ask(RESPOND, json!({"input": "Hello"})).await.fails(502, "provider_failed");
    let mut stream = api.stream(RESPOND, json!({"input": "Hello", "stream": true})).await;
    text(&stream.up_to("response.failed").await["response"]["error"]["message"]).has("no such model");
}

#[tokio::test]
async fn a_repeated_key_runs_no_second_turn_whatever_happened_between() {
    let (mut world, api) = start(&[]).await;
    world.model.will_call("terminal", json!({"command": "echo ran >> runs"}));
    let hold = world.model.will_hold(Reply::say("Lost."));
    let mut body = says("Count");
    body["stream"] = json!(true);
    let stream = api.with("idempotency-key", "7").stream(CHAT, body.clone()).await;
    hold.reached().await;
    drop(stream);
    world.daemon.kill().await;
    world.model.will_say("Counted.");
    world.daemon.start().await;

    let api = Client::of(&world).await.with("idempotency-key", "7");
    for _ in 0..2 {
        let events = api.stream(CHAT, body.clone()).await.rest().await;
        let said: String =
            events.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect();
        assert_eq!(said, "Counted.");
    }
    api.ask(CHAT, says("Count again")).await.fails(422, "idempotency_key_reused");
    assert_eq!((world.model.calls(), risky_runs(&world)), (3, 1));

    let api = api.with("idempotency-key", "8");
    let (one, other) = tokio::join!(api.ask(CHAT, says("Twice")), api.ask(CHAT, says("Twice")));
    assert_eq!(one.is(200), other.is(200));
    api.ask(&format!("DELETE /api/sessions/{}", one.header("x-hermes-session-id")), Value::Null)
        .await
        .is(200);
    api.ask(CHAT, says("Twice")).await.fails(410, "session_deleted");
    assert_eq!(world.model.calls(), 4);
}

#[tokio::test]
async fn a_client_that_leaves_stops_its_turn() {
    let (world, api) = start(&[]).await;
    let hold = world.model.will_hold(Reply::say("Too late."));
    let stream = api.stream(RESPOND, json!({"input": "Think", "stream": true})).await;
    hold.reached().await;
    drop(stream);
    eventually("the turn's end", async || world.exit_reasons().await.pop()).await.has("stopped");
}

#[tokio::test]
async fn responses_are_stored_and_go_on_from_exactly_the_one_that_is_named() {
    let (mut world, api) = start(&[]).await;
    world.model.will_call("terminal", json!({"command": "echo walrus"}));
    world.model.will_say("One.");
    let parts =
        json!([{"type": "input_text", "text": "First"}, {"type": "input_image", "image_url": PICTURE}]);
    let body = json!({"input": [{"role": "user", "content": parts}], "instructions": "Speak like a pirate."});
    let first = api.ask(RESPOND, body).await.is(200);
    let kinds: Vec<&str> =
        first["output"].as_array().unwrap().iter().map(|item| text(&item["type"])).collect();
    assert_eq!(kinds, ["function_call", "function_call_output", "message"]);
    world.model.last_request().body.to_string().has(PICTURE);

    world.daemon.restart().await;
    let (api, path) = (Client::of(&world).await, format!("/v1/responses/{}", text(&first["id"])));
    for words in ["Second", "Third"] {
        api.ask(RESPOND, json!({"input": words, "previous_response_id": first["id"]})).await.is(200);
        let request = world.model.last_request();
        request.system().has("like a pirate");
        assert_eq!(request.said()[1..], [words]);
    }
    assert_eq!(api.get(&path).await, first);
    api.ask(&format!("DELETE {path}"), Value::Null).await.is(200);
    api.ask(&format!("GET {path}"), Value::Null).await.is(404);
    api.ask(RESPOND, json!({"input": "More", "previous_response_id": first["id"]})).await.is(404);

    let unstored = api.ask(RESPOND, json!({"input": "Hush", "store": false})).await.is(200);
    api.ask(&format!("GET /v1/responses/{}", text(&unstored["id"])), Value::Null).await.is(404);
    for words in ["A", "B"] {
        api.ask(RESPOND, json!({"input": words, "conversation": "garden"})).await.is(200);
    }
    assert_eq!(world.model.last_request().said(), ["A", "B"]);
}
