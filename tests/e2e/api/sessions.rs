//! Sessions, for the key and for the dashboard's cookie.

use serde_json::{Value, json};

use super::client::{Client, start};
use super::{CHAT, RISKY, risky_runs, says, text};
use crate::harness::{ADA, BOB, Words};

async fn create(api: &Client, body: Value) -> String {
    format!("/api/sessions/{}", text(&api.ask("POST /api/sessions", body).await.is(201)["session"]["id"]))
}

#[tokio::test]
async fn a_session_is_made_talked_in_found_forked_renamed_and_deleted() {
    let (world, api) = start(&[]).await;
    let path =
        create(&api, json!({"id": "zoo", "title": "Zoo", "system_prompt": "Speak like a pirate."})).await;
    api.ask("POST /api/sessions", json!({"id": "zoo"})).await.fails(409, "session_exists");
    let file = json!({"name": "notes.txt", "data": "aGVsbG8="});
    let answer =
        api.ask(&format!("POST {path}/chat"), json!({"message": "Feed the walrus", "files": [file]})).await;
    text(&answer.is(200)["message"]["content"]).has("Feed the walrus");
    world.model.last_request().system().has("like a pirate");
    let messages = api.get(&format!("{path}/messages")).await;
    assert_eq!(messages["data"][0]["content"], "Feed the walrus");
    assert_eq!(messages["data"][0]["attachments"], json!(["notes.txt"]));
    assert_eq!(api.get(&format!("{path}/messages?limit=1")).await["has_more"], true);
    let help = api.ask(&format!("POST {path}/chat"), json!({"message": "/help"})).await.is(200);
    text(&help["message"]["content"]).has("/new");

    create(&api, Value::Null).await;
    let found = api.get("/api/sessions?q=walrus").await;
    assert_eq!(found["data"].as_array().unwrap().len(), 1);
    text(&found["data"][0]["snippet"]).has("walrus");
    assert_eq!(api.get("/api/sessions?limit=1").await["has_more"], true);

    let fork = api.ask(&format!("POST {path}/fork"), Value::Null).await.is(201)["session"].take();
    assert_eq!((&fork["parent_session_id"], &fork["message_count"]), (&json!("zoo"), &json!(2)));
    api.ask(&format!("POST /api/sessions/{}/chat", text(&fork["id"])), json!({"message": "More"}))
        .await
        .is(200);
    assert_eq!(world.model.last_request().said().len(), 2);
    let renamed = api.ask(&format!("PATCH {path}"), json!({"title": "Park"})).await.is(200)["session"].take();
    assert_eq!((&renamed["title"], &renamed["message_count"]), (&json!("Park"), &json!(2)));
    api.ask(&format!("DELETE {path}"), Value::Null).await.is(200);
    api.ask(&format!("GET {path}"), Value::Null).await.fails(404, "session_not_found");
}

#[tokio::test]
async fn a_stream_asks_is_rejoined_and_says_where_the_chat_goes_on() {
    let (world, api) = start(&[]).await;
    let path = create(&api, json!({})).await;
    let (send, watch) = (format!("POST {path}/chat/stream"), format!("GET {path}/chat/stream"));
    assert_eq!(api.stream(&watch, Value::Null).await.next().await.unwrap()["event"], "done");
    world.model.will_call("terminal", json!({"command": RISKY}));
    world.model.will_say("Finished.");
    api.stream(&send, json!({"message": "Tidy up"})).await.up_to("question").await;
    assert_eq!(api.get(&path).await["session"]["running"], true);
    api.ask(&format!("DELETE {path}"), Value::Null).await.is(409);

    let mut events = api.stream(&watch, Value::Null).await;
    let allow = events.up_to("question").await["buttons"][0]["command"].take();
    api.ask(&format!("POST {path}/say"), json!({"message": allow})).await.is(202);
    assert_eq!(events.up_to("assistant.completed").await["content"], "Finished.");
    let same = events.up_to("done").await["session_id"].take();
    assert!(path.ends_with(text(&same)) && risky_runs(&world) == 1);
    api.ask(&format!("POST {path}/say"), json!({"message": "Uncounted"})).await.is(409);

    let next = api.stream(&send, json!({"message": "/new"})).await.up_to("done").await["session_id"].take();
    assert_ne!(next, same);
    api.ask(&format!("POST {path}/chat"), json!({"message": "Back"})).await.is(200);
    assert_eq!(world.model.last_request().said(), ["Tidy up", "Back"]);
}

#[tokio::test]
async fn the_key_sees_the_owners_scope_and_the_cookie_reads_all_but_speaks_only_there() {
    let (world, api) = start(&[]).await;
    world.telegram.dm(ADA).chats("The walrus is mine").await;
    world.telegram.dm(BOB).chats("The walrus is secret").await;
    let browser = world.browser().await;
    let all = browser.get("/api/sessions?q=walrus").await.json();
    let id = |can_chat: bool| {
        text(
            &all["data"].as_array().unwrap().iter().find(|session| session["can_chat"] == can_chat).unwrap()
                ["id"],
        )
    };
    let (adas, bobs, hello) = (id(true), id(false), json!({"message": "Hello"}));

    for list in ["/api/sessions", "/api/sessions?q=walrus"] {
        api.get(list).await.to_string().has(adas).lacks(bobs).lacks("secret");
    }
    api.ask(&format!("GET /api/sessions?scope=person:telegram:{}", BOB.id), Value::Null).await.is(403);
    for route in
        ["GET ", "DELETE ", "GET /messages", "POST /fork", "POST /chat", "POST /say", "GET /chat/stream"]
    {
        let route = route.replace(' ', &format!(" /api/sessions/{bobs}"));
        let body = if route.starts_with("POST") { hello.clone() } else { Value::Null };
        api.ask(&route, body).await.fails(404, "session_not_found");
    }
    api.with("x-hermes-session-id", bobs).ask(CHAT, says("Hello")).await.is(404);

    browser.get(&format!("/api/sessions/{bobs}/messages")).await.is(200).has("secret");
    for action in ["chat", "chat/stream", "say", "fork"] {
        browser.ask(&format!("POST /api/sessions/{bobs}/{action}"), hello.clone()).await.is(403);
    }
    assert_eq!(world.model.calls(), 2);
    browser.ask(&format!("POST /api/sessions/{adas}/chat"), hello).await.is(200);
    world.telegram.dm(ADA).chats("Again").await;
    assert_eq!(world.model.last_request().said(), ["The walrus is mine", "Hello", "Again"]);
}
