//! Streams as servers write them, read from memory.

use std::sync::LazyLock;

use futures_util::{StreamExt, stream};
use proptest::prelude::*;
use serde_json::{Value, json};
use tokio_util::bytes::Bytes;

use super::*;
use crate::domain::{Message, Reply, ToolCall, ToolSpec, Usage};
use crate::model::assembly::Assembly;
use crate::model::http::{Events, MAX_BYTES};
use crate::model::tests::{DONE, delta, finish, model_from, seeded, sse};
use crate::model::wire::read_stream;
use crate::model::{Completion, Model, Progress, Request, Wire};

static MODEL: LazyLock<Model> = LazyLock::new(|| model_from(LOCAL));

async fn read_after(history: &[Message], pieces: &[&[u8]]) -> (Result<Completion, Failure>, String) {
    let pieces: Vec<_> = pieces.iter().map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
    let (mut assembly, mut preview) = (Assembly::default(), String::new());
    let mut progress = |progress: Progress<'_>| {
        if let Progress::Text(text) = progress {
            preview.push_str(text);
        }
    };
    let read =
        read_stream(Wire::Chat, Events::new(stream::iter(pieces).boxed()), &mut assembly, &mut progress)
            .await;
    let request = Request { system: "", tools: &[], messages: history, may_call_tools: true };
    (read.and_then(|()| assembly.finish(&Prompt::new(&MODEL, &request))), preview)
}

async fn read(stream: &str) -> Result<Completion, Failure> {
    read_after(&[], &[stream.as_bytes()]).await.0
}

fn fragment(index: Option<usize>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    delta(
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

/// Each call as `name arguments`.
async fn calls_of(fragments: &[Value]) -> Vec<String> {
    let calls = read(&(sse(fragments) + DONE)).await.unwrap().reply.calls;
    let ids: std::collections::HashSet<_> =
        calls.iter().map(|call| &call.id).filter(|id| !id.is_empty()).collect();
    assert_eq!(ids.len(), calls.len(), "ids must be unique and not empty: {calls:?}");
    calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect()
}

fn body(yaml: &str, request: Request<'_>) -> Value {
    serde_json::to_value(request::Body::new(&Prompt::new(&model_from(yaml), &request))).unwrap()
}

fn sent(yaml: &str, reply: &Reply) -> Value {
    let messages = [Message::Assistant(reply.clone())];
    body(yaml, Request { system: "", tools: &[], messages: &messages, may_call_tools: true })["messages"][0]
        .take()
}

const LOCAL: &str = "model: {default: m, base_url: 'http://127.0.0.1:9/v1'}";

fn rich_stream() -> String {
    let usage =
        json!({"prompt_tokens": 90, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 64}});
    let events = sse(&[
        delta(json!({"role": "assistant", "content": null, "reasoning_content": "plan"})),
        delta(json!({"content": "<thi"})),
        delta(json!({"content": "nk>plan</think>Grüße 🙂"})),
        fragment(Some(0), Some("a"), Some("read_file"), "{\"path\""),
        fragment(Some(0), None, None, ": \"é\"}"),
        finish("tool_calls"),
        json!({"choices": [], "usage": usage}),
    ]);
    format!(": keep-alive\n\nevent: ping\ndata: alive\n\n{events}{DONE}")
}

#[tokio::test]
async fn a_stream_reads_the_same_when_split_at_any_byte() {
    for stream in [rich_stream(), rich_stream().replace('\n', "\r\n")] {
        let whole = read(&stream).await.unwrap();
        let call =
            ToolCall { id: "a".into(), name: "read_file".into(), arguments: "{\"path\": \"é\"}".into() };
        assert_eq!((whole.reply.text.as_str(), &whole.reply.calls), ("Grüße 🙂", &vec![call]));
        assert_eq!(whole.usage, Usage { input: 90, cached_input: 64, cache_write: 0, output: 7 });
        for at in 0..stream.len() {
            let (head, tail) = stream.as_bytes().split_at(at);
            assert_eq!(read_after(&[], &[head, tail]).await, (Ok(whole.clone()), "Grüße 🙂".into()), "{at}");
        }
    }
}

#[tokio::test]
async fn a_bad_line_after_the_end_does_not_cost_the_answer() {
    assert_eq!(read(&(rich_stream() + "junk\n")).await.unwrap().reply.text, "Grüße 🙂");
}

#[tokio::test]
async fn a_stream_that_stops_at_any_byte_is_cut_until_its_finish_reason_and_whole_after() {
    let stream = rich_stream();
    let last = finish("tool_calls").to_string();
    let whole_from = stream.find(&last).unwrap() + last.len();
    let reply = read(&stream).await.unwrap().reply;
    for at in 0..stream.len() {
        match read_after(&[], &[&stream.as_bytes()[..at]]).await.0 {
            Ok(completion) if at >= whole_from => assert_eq!(completion.reply, reply),
            Err(Failure::Cut(_)) if at < whole_from => {}
            other => panic!("stopped at {at} of {whole_from}: {other:?}"),
        }
    }
}

#[tokio::test]
async fn the_finish_reason_is_heeded() {
    let ending =
        async |text: &str, reason: &str| read(&sse(&[delta(json!({"content": text})), finish(reason)])).await;
    assert!(ending("Hi", "length").await.unwrap().hit_output_limit);
    assert!(!ending("Hi", "stop").await.unwrap().hit_output_limit);
    assert_eq!(ending("", "stop").await.unwrap().reply, Reply::default());
    assert_eq!(ending("", "content_filter").await, Err(Failure::Filtered));
    assert!(matches!(ending("Hi", "error").await, Err(Failure::Cut(_))));
    assert!(matches!(ending("Hi", "").await, Err(Failure::Cut(_))));
}

#[tokio::test]
async fn refusals_and_text_parts_are_text_and_thinking_parts_are_not() {
    let parts = json!([{"type": "thinking", "text": "plan"}, {"type": "text", "text": "No. "}]);
    let stream = sse(&[delta(json!({"content": parts})), delta(json!({"refusal": "I cannot."}))]) + DONE;
    assert_eq!(read(&stream).await.unwrap().reply.text, "No. I cannot.");
}

#[tokio::test]
async fn an_unreadable_chunk_is_never_skipped() {
    let stream = format!("data: {{\"choices\": [\n\n{}{DONE}", sse(&[finish("stop")]));
    assert!(matches!(read(&stream).await, Err(Failure::Cut(_))));
}

#[tokio::test]
async fn endless_lines_text_and_calls_are_refused() {
    let megabyte = "x".repeat(1 << 20);
    let endless_line = vec![megabyte.as_bytes(); MAX_BYTES / megabyte.len() + 1];
    assert_eq!(read_after(&[], &endless_line).await.0, Err(Failure::TooLarge));
    let event = sse(&[delta(json!({"reasoning": megabyte}))]);
    assert_eq!(read_after(&[], &vec![event.as_bytes(); endless_line.len()]).await.0, Err(Failure::TooLarge));
    let calls: Vec<_> = (0..300).map(|index| fragment(Some(index), None, Some("f"), "{}")).collect();
    assert_eq!(read(&sse(&calls)).await, Err(Failure::TooLarge));
}

#[tokio::test]
async fn interleaved_calls_are_joined_by_index() {
    let fragments = [
        fragment(Some(0), Some("a"), Some("f"), ""),
        fragment(Some(1), Some("b"), Some("g"), "{\"y\""),
        fragment(Some(0), None, None, "{\"x\":1}"),
        fragment(Some(1), None, None, ":2}"),
    ];
    assert_eq!(calls_of(&fragments).await, ["f {\"x\":1}", "g {\"y\":2}"]);
}

#[tokio::test]
async fn odd_calls_come_out_whole() {
    let late_name = [fragment(Some(0), Some("a"), None, ""), fragment(Some(0), None, Some("f"), " ")];
    assert_eq!(calls_of(&late_name).await, ["f {}"]);
    let split_name =
        [fragment(Some(0), Some("a"), Some("read_"), ""), fragment(Some(0), None, Some("file"), "{}")];
    assert_eq!(calls_of(&split_name).await, ["read_file {}"]);
    let object = delta(json!({"tool_calls": [{"function": {"name": "f", "arguments": {"x": 1}}}]}));
    assert_eq!(calls_of(&[object]).await, ["f {\"x\":1}"]);
    assert_eq!(calls_of(&[fragment(Some(0), None, None, "")]).await, [""; 0]);
}

#[tokio::test]
async fn a_call_cut_off_by_the_output_limit_never_becomes_valid() {
    for arguments in ["", "{\"path\":\"a\",\"text\":\"ab"] {
        let stream = sse(&[fragment(Some(0), Some("a"), Some("write_file"), arguments), finish("length")]);
        let reply = read(&stream).await.unwrap().reply;
        assert!(serde_json::from_str::<Value>(&reply.calls[0].arguments).is_err());
        assert_eq!(sent(LOCAL, &reply)["tool_calls"][0]["function"]["arguments"], "{}");
    }
}

#[tokio::test]
async fn an_id_from_earlier_in_the_conversation_is_replaced() {
    let stream = sse(&[fragment(Some(0), Some("call_0"), Some("f"), "{}")]) + DONE;
    let first = read(&stream).await.unwrap().reply;
    assert_eq!(first.calls[0].id, "call_0");
    let second = read_after(&[Message::Assistant(first)], &[stream.as_bytes()]).await.0.unwrap().reply;
    assert_ne!(second.calls[0].id, "call_0");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn calls_survive_every_habit_of_numbering_and_naming(
        calls in prop::collection::vec(("[fg]", "[a-z{}é]{0,6}"), 1..4),
        piece_length in 1..12_usize,
        numbering in 0..3_usize,
        habit in 0..6_u8,
    ) {
        let (mut fragments, mut expected) = (Vec::new(), Vec::new());
        for (number, (name, text)) in calls.iter().enumerate() {
            let arguments = json!({"a": {"b": text}}).to_string();
            let characters: Vec<char> = arguments.chars().collect();
            for (part, piece) in characters.chunks(piece_length).enumerate() {
                let (own, fresh) = (format!("id{number}"), format!("id{number}-{part}"));
                let (id, named) = match (habit, part) {
                    (0..=3, 0) | (1, _) => (Some(own.as_str()), true),
                    (2, _) => (None, true),
                    (3, _) => (Some(fresh.as_str()), false),
                    (4, 0) => (Some(""), true),
                    (5, 0) => (Some("same"), true),
                    _ => (None, false),
                };
                let index = [Some(number), Some(0), None][numbering];
                fragments.push(fragment(index, id, named.then_some(name), &String::from_iter(piece)));
            }
            expected.push(format!("{name} {arguments}"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        prop_assert_eq!(runtime.block_on(calls_of(&fragments)), expected);
    }
}

#[tokio::test]
async fn reasoning_returns_to_its_author_alone_also_after_storage() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let call = json!({"id": "", "function": {"name": "f", "arguments": "{}"}, "extra_content": signature});
    let chunks = [
        delta(json!({"reasoning_content": "pl"})),
        delta(json!({"reasoning_content": "an", "tool_calls": [call]})),
    ];
    let mut reply = read(&(sse(&chunks) + DONE)).await.unwrap().reply;
    reply.opaque = serde_json::from_str(&serde_json::to_string(&reply.opaque).unwrap()).unwrap();
    assert_eq!(reply.text, "");

    let call =
        json!({"type": "function", "id": reply.calls[0].id, "function": {"name": "f", "arguments": "{}"}});
    let mut expected = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    assert_eq!(sent(&LOCAL.replace("default: m", "default: other"), &reply), expected);
    expected["reasoning_content"] = "plan".into();
    expected["tool_calls"][0]["extra_content"] = signature;
    assert_eq!(sent(LOCAL, &reply), expected);
}

#[tokio::test]
async fn reasoning_blocks_are_rejoined_and_unsigned_ones_left_out() {
    let block = |text: &str, signature: Option<&str>| json!({"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, "text": text, "signature": signature});
    let encrypted = json!({"type": "reasoning.encrypted", "index": 0, "data": "AAAA"});
    let blocks = [
        block("pl", Some("")),
        block("an", None),
        block("", Some("c2ln")),
        block("cut", None),
        encrypted.clone(),
    ];
    let chunks = blocks.map(|block| delta(json!({"reasoning": block["text"], "reasoning_details": [block]})));
    let reply = read(&(sse(&chunks) + DONE)).await.unwrap().reply;
    let details = json!([block("plan", Some("c2ln")), encrypted]);
    assert_eq!(
        sent(LOCAL, &reply),
        json!({"role": "assistant", "content": "(empty)", "reasoning_details": details})
    );
}

#[test]
fn a_request_is_exactly_these_bytes() {
    let call = |id: &str, name: &str, arguments: &str| ToolCall {
        id: id.into(),
        name: name.into(),
        arguments: arguments.into(),
    };
    let calls = vec![call("a", "todo", "{ \"z\": 1.0, \"a\": 2 }"), call("b", "no such.tool", "[1]")];
    let messages = [
        Message::user("Hi \"you\""),
        Message::Assistant(Reply { text: "On it".into(), calls, opaque: None }),
        Message::ToolResult { call_id: "a".into(), tool: "todo".into(), text: "ok".into() },
    ];
    let tools = [ToolSpec {
        name: "todo".into(),
        description: "Plans".into(),
        parameters: json!({"type": "object"}),
    }];
    let request = Request { system: "Be brief", tools: &tools, messages: &messages, may_call_tools: false };
    let expected = concat!(
        r#"{"model":"m","tools":[{"type":"function","function":{"name":"todo","description":"Plans","#,
        r#""parameters":{"type":"object"}}}],"messages":[{"role":"system","content":"Be brief"},"#,
        r#"{"role":"user","content":"Hi \"you\""},{"role":"assistant","content":"On it","tool_calls":["#,
        r#"{"type":"function","id":"a","function":{"name":"todo","arguments":"{ \"z\": 1.0, \"a\": 2 }"}},"#,
        r#"{"type":"function","id":"b","function":{"name":"no_such_tool","arguments":"{}"}}]},"#,
        r#"{"role":"tool","tool_call_id":"a","content":"ok"}],"tool_choice":"none","stream":true,"#,
        r#""stream_options":{"include_usage":true}}"#,
    );
    assert_eq!(serde_json::to_string(&request::Body::new(&Prompt::new(&MODEL, &request))).unwrap(), expected);

    let bare = body(LOCAL, Request { tools: &[], ..request });
    assert_eq!((bare.get("tools"), bare.get("tool_choice")), (None, None));
}

#[test]
fn each_provider_hears_the_effort_in_its_own_words() {
    for (provider, effort, field, expected) in [
        ("openrouter", "High", "reasoning", json!({"effort": "high"})),
        ("nvidia", "off", "reasoning_effort", json!("none")),
        ("deepseek", "max", "reasoning_effort", json!("max")),
        ("deepseek", "false", "thinking", json!({"type": "disabled"})),
        ("zai", "low", "thinking", json!({"type": "enabled"})),
        ("alibaba", "none", "enable_thinking", json!(false)),
    ] {
        let yaml = format!(
            "model: {{default: m, provider: {provider}, api_key: k}}\nagent: {{reasoning_effort: {effort}}}"
        );
        let request = Request { system: "", tools: &[], messages: &[], may_call_tools: true };
        assert_eq!(body(&yaml, request)[field], expected, "{provider}");
    }
}

#[test]
fn deepseek_and_kimi_get_a_blank_where_there_is_no_reasoning_to_replay() {
    for provider in ["deepseek", "kimi"] {
        let yaml = format!("model: {{default: m, provider: {provider}, api_key: k}}");
        assert_eq!(sent(&yaml, &Reply::default())["reasoning_content"], " ");
    }
}
