//! The ways in which real servers stream.

use serde_json::{Value, json};

use crate::harness::{ADA, Reply, Words, World};

fn text_chunks(chunks: &[&str]) -> Reply {
    Reply::deltas(chunks.iter().map(|chunk| json!({"content": chunk})).collect())
}

fn fragment(id: &str, name: Option<&str>, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

#[tokio::test]
async fn reasoning_and_signatures_go_back_to_the_provider_and_never_to_the_chat() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let signature = json!({"google": {"thought_signature": "c2lnbmVk"}});
    let mut call = fragment("a", Some("todo"), "{}");
    call["tool_calls"][0]["extra_content"] = signature.clone();
    let thoughts = ["my secret ", "plan"].map(|thought| json!({"reasoning_content": thought}));
    world.model.will(Reply::deltas([&thoughts[..], &[call]].concat()));
    let thinking = world.model.will_hold(Reply::say("Never heard."));

    ada.says("Go");
    thinking.reached().await;
    world.daemon.restart().await;
    assert_eq!(ada.next().await.text, "echo: Go");

    for request in &world.model.requests()[1..] {
        let step = request.messages().iter().find(|message| message["role"] == "assistant").unwrap();
        assert_eq!(step["reasoning_content"], "my secret plan");
        assert_eq!(step["tool_calls"][0]["extra_content"], signature);
    }
}

#[tokio::test]
async fn calls_are_assembled_from_odd_fragments() {
    let world = World::start().await;
    world.home.write("workspace/a", "apple");
    world.home.write("workspace/b", "banana");
    world.model.will(Reply::deltas(vec![
        fragment("first", Some("read_file"), r#"{"path":"#),
        fragment("first", Some("read_file"), r#""a"}"#),
        fragment("second", Some("read_file"), r#"{"path":"#),
        fragment("third", None, r#""b"}"#),
    ]));

    world.telegram.dm(ADA).chats("Read both").await;

    let request = world.model.last_request();
    let names: Vec<&Value> = request.tool_calls().iter().map(|call| &call["function"]["name"]).collect();
    assert_eq!(names, ["read_file", "read_file"]);
    request.texts("tool")[0].has("apple");
    request.texts("tool")[1].has("banana");
}

#[tokio::test]
async fn think_tags_are_hidden_unless_quoted() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    world.model.will(text_chunks(&["<thi", "nk>plan</th", "ink>Hi"]));
    assert_eq!(ada.asks("Split").await.text, "Hi");

    world.model.will(text_chunks(&["<think>plan without an end"]));
    ada.asks("Unclosed").await.lacks("plan");

    world.model.will(text_chunks(&["Write `<thi", "nk>` to open it."]));
    assert_eq!(ada.asks("Quoted").await.text, "Write <think> to open it.");
}

#[tokio::test]
async fn a_stream_may_be_cut_anywhere_and_lack_its_done_line() {
    let world = World::start().await;
    let events = ": keep-alive\r\n\r\n\
        data:{\"choices\":[{\"delta\":{\"content\":\"Grüße 👋\"}}]}\r\n\r\n\
        data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\r\n\r\n";
    world.model.will(Reply::Raw(events.bytes().map(|byte| vec![byte]).collect()));

    assert_eq!(world.telegram.dm(ADA).asks("Hello").await.text, "Grüße 👋");
}

#[tokio::test]
async fn an_error_inside_a_stream_is_a_failure() {
    let world = World::start_with(json!({"agent.api_max_retries": 1})).await;
    let event = json!({"error": {"code": 502, "message": "The upstream went away"}});
    world.model.will(Reply::Raw(vec![format!("data: {event}\n\n").into_bytes()]));

    world.telegram.dm(ADA).asks("Hello").await.has("upstream went away");

    assert_eq!(world.exit_reasons().await, ["provider_failed"]);
}

#[tokio::test]
async fn an_answer_that_is_cut_off_inside_a_secret_shows_none_of_it() {
    let mut world = World::stopped().await;
    world.home.set_env("BANK_PASSWORD", "opensesame0123456789");
    world.daemon.start().await;
    world.model.otherwise(|_| Reply::say("It is opensesame01").finish_reason("length"));

    world.telegram.dm(ADA).asks("What is it?").await.has("It is [masked-secret]").lacks("open");
    let chat = world.cli(&["chat", "-q", "What is it?"]).await;
    format!("{}{}", chat.stdout, chat.stderr).has("It is").lacks("opens");
}
