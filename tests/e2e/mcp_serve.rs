//! `petasos mcp serve`, with a scripted client.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Rpc, Words, World};

async fn tool(client: &mut Rpc, name: &str, arguments: Value) -> Value {
    let result = client.result("tools/call", json!({"name": name, "arguments": arguments})).await;
    let answer: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(result["isError"], answer["error"].is_string(), "{result}");
    answer
}

#[tokio::test]
async fn it_reads_the_owners_conversations_and_others_only_when_told() {
    let world = World::start().await;
    world.model.will_say("The dentist is on Thursday.");
    world.telegram.dm(ADA).asks("When is the dentist?").await;
    world.model.will_say("Noted.");
    world.telegram.dm(BOB).asks("My dentist is a private matter").await;
    let bobs = json!({"session_key": format!("agent:main:telegram:dm:{}", BOB.id)});

    let mut client = Rpc::start(&world, &["mcp", "serve"]);
    let hello = client.result("initialize", json!({"protocolVersion": "2025-03-26"})).await;
    assert_eq!(hello["protocolVersion"], "2025-03-26");
    let list = tool(&mut client, "conversations_list", json!({"platform": " Telegram", "search": ""})).await;
    assert_eq!(list["count"], 1);
    let key = &list["conversations"][0]["session_key"];
    assert_eq!(tool(&mut client, "conversation_get", json!({"session_key": key})).await["message_count"], 2);
    let last = tool(&mut client, "messages_read", json!({"session_key": key, "limit": 1})).await;
    assert_eq!(
        (&last["count"], &last["messages"][0]["content"]),
        (&json!(1), &json!("The dentist is on Thursday."))
    );
    let earlier = json!({"session_key": last["session_id"], "before": last["messages"][0]["id"]});
    let earlier = tool(&mut client, "messages_read", earlier).await;
    assert_eq!(
        (&earlier["count"], &earlier["messages"][0]["content"]),
        (&json!(1), &json!("When is the dentist?"))
    );
    let found = tool(&mut client, "messages_search", json!({"query": "dentist"})).await;
    found.to_string().has("Thursday").lacks("private");
    tool(&mut client, "messages_read", bobs.clone()).await.to_string().has("no such conversation");
    client.close().await;

    let mut client = Rpc::start(&world, &["mcp", "serve", "--everyone"]);
    tool(&mut client, "messages_read", bobs).await.to_string().has("private matter");
}

#[tokio::test]
async fn what_became_a_secret_later_is_masked_and_long_messages_are_cut() {
    let world = World::stopped().await;
    world.model.will_say(&format!("The door opens with plum-orchard-4471. {}", "word ".repeat(2000)));
    world.cli(&["-z", "How do I get in?"]).await.success();
    let mut client = Rpc::start(&world, &["mcp", "serve"]);
    let found = tool(&mut client, "messages_search", json!({"query": "door"})).await;
    found.to_string().has("plum-orchard-4471");

    world.home.set_env("DOOR_PASSWORD", "plum-orchard-4471");

    let hit = &found["messages"][0];
    let read =
        tool(&mut client, "messages_read", json!({"session_key": hit["session_id"], "around": hit["id"]}))
            .await;
    assert!(read.to_string().has("The door opens").lacks("plum-orchard-4471").len() < 3000);
    let found = tool(&mut client, "messages_search", json!({"query": "door"})).await;
    found.to_string().has("The door opens").lacks("plum-orchard-4471");
}

#[tokio::test]
async fn it_sends_with_or_without_a_gateway_and_attaches_no_file() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    let target = format!("telegram:{}", ADA.id);
    let mut client = Rpc::start(&world, &["mcp", "serve"]);
    let message = format!("The build is green.\nMEDIA:{}", world.home.path("config.yaml").display());

    let report = tool(&mut client, "messages_send", json!({"target": target, "message": message})).await;

    assert_eq!(report["deliveries"][0]["status"], "sent", "{report}");
    ada.hears("The build is green").await;
    assert!(world.telegram.calls("sendDocument").is_empty());
    world.daemon.start().await;
    ada.asks("Thanks").await.has("The build is green");
    tool(&mut client, "channels_list", json!({})).await.to_string().has(&target);
    tool(&mut client, "messages_send", json!({"target": target, "message": "Deployed."})).await;
    ada.hears("Deployed.").await;
    for wrong in
        [json!({"target": "--list", "message": "x"}), json!({"target": target, "message": " "}), json!({})]
    {
        assert!(tool(&mut client, "messages_send", wrong).await["error"].is_string());
    }
}

#[tokio::test]
async fn bad_messages_get_their_error_and_the_next_one_works() {
    let world = World::stopped().await;
    let mut client = Rpc::start(&world, &["mcp", "serve"]);
    for (line, code) in [("\r\n{nope", -32700), ("[]", -32600), (&"x".repeat(33 << 20), -32600)] {
        client.write_line(line).await;
        assert_eq!(client.next().await["error"]["code"], code);
    }
    assert_eq!(client.error_code("resources/list", json!({})).await, -32601);
    assert_eq!(client.error_code("tools/call", json!({"name": "events_poll"})).await, -32602);
    assert_eq!(tool(&mut client, "conversations_list", Value::Null).await["count"], 0);
}
