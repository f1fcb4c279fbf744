//! One suite for all four wires.

mod fake;
mod fuzz;
mod quirks;
mod shapes;
mod streams;
mod vendors;

use futures_util::StreamExt;
use serde_json::json;
use tokio_util::bytes::Bytes;

use self::fake::{Fake, KEY};
use self::shapes::{Step, cache_marks, items, steps};
use self::streams::{Block, End, stream};
use super::assembly::Assembly;
use super::failure::Failure;
use super::http::Events;
use super::prompt::Prompt;
use super::{Completion, Model, ModelError, Progress, Request, Wire, wire};
use crate::domain::{Image, Message, Reply, ToolCall, ToolSpec, Usage};

const WIRES: [Wire; 4] = [Wire::Chat, Wire::Responses, Wire::Messages, Wire::Converse];
const CLAUDE: &str = "claude-sonnet-4-5";
const SIGNATURE: &str = "c2lnbmVk";
const ARGUMENTS: &str = r#"{"z": "é", "a": 1.0}"#;
const RICH: [Block; 4] = [
    Block::Thinking(SIGNATURE),
    Block::Text("<think>plan</think>Grüße 🙂"),
    Block::Call("a", ARGUMENTS),
    Block::Call("b", ""),
];
const USAGE: Usage = Usage { input: 90, cached_input: 64, cache_write: 16, output: 7 };

fn call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}

fn said(text: &str) -> Message {
    Message::Assistant(Reply { text: text.into(), ..Reply::default() })
}

fn tools() -> [ToolSpec; 1] {
    [ToolSpec { name: "todo".into(), description: "Plans".into(), parameters: json!({"type": "object"}) }]
}

async fn ask(model: &Model, messages: &[Message]) -> Result<Completion, ModelError> {
    model
        .complete(
            &Request { system: "Be brief", tools: &tools(), messages, may_call_tools: true },
            &mut |_| {},
        )
        .await
}

/// Adds a reply as the store would hand it back, and a result for each call.
fn add(history: &mut Vec<Message>, mut reply: Reply) {
    reply.opaque = serde_json::from_str(&serde_json::to_string(&reply.opaque).unwrap()).unwrap();
    let result = |call: &ToolCall| Message::ToolResult {
        call_id: call.id.clone(),
        tool: call.name.clone(),
        text: "ok".into(),
    };
    let results: Vec<_> = reply.calls.iter().map(result).collect();
    history.push(Message::Assistant(reply));
    history.extend(results);
}

/// A greeting, the answer made of `blocks`, and its results.
async fn after(fake: &Fake, model: &Model, blocks: &[Block]) -> Vec<Message> {
    let mut history = vec![Message::user("Hello")];
    fake.will_stream(blocks, End::Done);
    let reply = ask(model, &history).await.unwrap().reply;
    add(&mut history, reply);
    history
}

async fn read(model: &Model, pieces: &[&[u8]]) -> (Result<Completion, Failure>, String) {
    let pieces: Vec<_> = pieces.iter().map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
    let body = futures_util::stream::iter(pieces).boxed();
    let events = if model.wire == Wire::Converse { Events::from_frames(body) } else { Events::new(body) };
    let (mut assembly, mut preview) = (Assembly::default(), String::new());
    let mut progress = |progress: Progress<'_>| {
        if let Progress::Text(text) = progress {
            preview.push_str(text);
        }
    };
    let read = wire::read_stream(model.wire, events, &mut assembly, &mut progress).await;
    let request = Request { system: "", tools: &[], messages: &[], may_call_tools: true };
    (read.and_then(|()| assembly.finish(&Prompt::new(model, &request))), preview)
}

#[tokio::test]
async fn a_stream_reads_the_same_split_at_any_byte_and_is_cut_if_it_stops_before_its_end() {
    for wire in WIRES {
        let (model, stream) = (Fake::start(wire).await.model(CLAUDE, "", ""), stream(wire, &RICH, End::Done));
        let whole = read(&model, &[&stream.bytes]).await.0.unwrap();
        assert_eq!(
            (whole.reply.text.as_str(), whole.usage, whole.hit_output_limit),
            ("Grüße 🙂", USAGE, false)
        );
        assert_eq!(whole.reply.calls, [call("a", "todo", ARGUMENTS), call("b", "todo", "{}")], "{wire:?}");
        for at in 0..stream.bytes.len() {
            let (head, tail) = stream.bytes.split_at(at);
            assert_eq!(
                read(&model, &[head, tail]).await,
                (Ok(whole.clone()), "Grüße 🙂".into()),
                "{wire:?} {at}"
            );
            match read(&model, &[head]).await.0 {
                Ok(completion) if at >= stream.whole_from => assert_eq!(completion.reply, whole.reply),
                Err(Failure::Cut(_)) if at < stream.whole_from => {}
                other => panic!("{wire:?} stopped at {at} of {}: {other:?}", stream.whole_from),
            }
        }
    }
}

#[tokio::test]
async fn reasoning_returns_in_order_to_its_author_alone_and_a_restart_changes_no_byte() {
    use Step::{Assistant, Call, Reasoning, Result, User};
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let model = fake.model(CLAUDE, "high", "");
        let blocks =
            [RICH[0], Block::Text("One."), RICH[2], Block::Thinking("Mg=="), Block::Text("Two."), RICH[3]];
        let history = after(&fake, &model, &blocks).await;
        assert_eq!(ask(&model, &history).await.unwrap().usage, USAGE);
        let sent = fake.last();
        assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
        assert!([SIGNATURE, "\"plan\"", "Mg=="].iter().all(|part| sent.raw.contains(part)), "{}", sent.raw);
        assert!(
            sent.raw.contains(ARGUMENTS) || sent.raw.contains(&json!(ARGUMENTS).to_string()),
            "{}",
            sent.raw
        );
        if wire != Wire::Chat {
            let order = [
                User,
                Reasoning,
                Assistant,
                Call("a"),
                Reasoning,
                Assistant,
                Call("b"),
                Result("a"),
                Result("b"),
            ];
            assert_eq!(steps(wire, &sent.body), order);
            assert!(sent.raw.contains("\"One.\"") && sent.raw.contains("\"Two.\""), "{}", sent.raw);
        }

        ask(&fake.model(CLAUDE, "high", ""), &history).await.unwrap();
        assert_eq!(fake.last().raw, sent.raw);
        ask(&fake.model("claude-opus-4-6", "high", ""), &history).await.unwrap();
        assert!(!steps(wire, &fake.last().body).contains(&Reasoning) && !fake.last().raw.contains("item_"));
    }
}

#[tokio::test]
async fn reasoning_without_a_signature_or_a_sequel_is_left_out() {
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let model = fake.model(CLAUDE, "", "");
        let history = after(&fake, &model, &[Block::Thinking(""), RICH[2]]).await;
        ask(&model, &history).await.unwrap();
        assert!(!fake.last().raw.contains("plan\""), "{}", fake.last().raw);

        let mut history = after(&fake, &model, &[RICH[0]]).await;
        history.push(Message::user("Well?"));
        ask(&model, &history).await.unwrap();
    }
}

#[tokio::test]
async fn a_refused_signature_is_stripped_once_and_stays_out() {
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let model = fake.model(CLAUDE, "high", "");
        let refusal = match wire {
            Wire::Responses => "The encrypted content for item item_0 could not be verified.",
            _ => "messages.1.content.0: Invalid `signature` in `thinking` block",
        };
        let mut history = after(&fake, &model, &RICH).await;
        (0..2).for_each(|_| fake.will_refuse(400, refusal));
        assert!(matches!(ask(&model, &history).await, Err(ModelError::Rejected(_))));
        assert_eq!(fake.calls(), 3);

        fake.will_refuse(400, refusal);
        fake.will_stream(&[Block::Thinking("bmV3"), Block::Call("c", "{}")], End::Done);
        let reply = ask(&model, &history).await.unwrap().reply;
        assert!(!fake.last().raw.contains(SIGNATURE));
        add(&mut history, reply);
        ask(&model, &history).await.unwrap();
        assert!(!fake.last().raw.contains(SIGNATURE) && fake.last().raw.contains("bmV3"));

        fake.will_refuse(400, refusal);
        assert!(ask(&model, &history[..1]).await.is_err(), "with nothing to strip, nothing is sent again");
    }
}

#[tokio::test]
async fn any_wires_history_suits_every_other() {
    let long = "chatcmpl-tool-0123456789abcdef0123456789abcdef0123456789abcdef0123456789";
    for from in WIRES {
        let source = Fake::start(from).await;
        let blocks = [
            RICH[0],
            Block::Call("functions.todo:0", "{}"),
            Block::Call("functions_todo_0", "[1]"),
            Block::Call(long, "{"),
        ];
        let mut history = vec![said("A report. "), said(""), Message::user(" ")];
        history.extend(after(&source, &source.model("other", "", ""), &blocks).await);
        add(&mut history, Reply { calls: vec![call("c", "no such.tool", "{}")], ..Reply::default() });
        history.pop();
        history.push(Message::ToolResult { call_id: "c".into(), tool: String::new(), text: String::new() });
        history.extend([Message::user("One more thing"), said(""), Message::user("And another")]);
        for wire in WIRES {
            let fake = Fake::start(wire).await;
            ask(&fake.model(CLAUDE, "high", ""), &history).await.unwrap();
            let raw = fake.last().raw;
            assert!(["A report.", "One more thing", "And another"].iter().all(|text| raw.contains(text)));
            assert!(!raw.contains(SIGNATURE));
        }
    }
}

#[tokio::test]
async fn images_are_sent_and_a_lost_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let image =
        |name: &str| Image { path: folder.path().join(name), media_type: "image/png".into(), size: 7 };
    std::fs::write(image("kept").path, "picture").unwrap();
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let history = [Message::User { text: "Look".into(), images: vec![image("lost"), image("kept")] }];
        ask(&fake.model(CLAUDE, "", ""), &history).await.unwrap();
        assert!(fake.last().raw.contains("cGljdHVyZQ==\"") && fake.last().raw.contains("no longer kept"));
    }
}

#[tokio::test]
async fn forbidden_tools_stay_listed_and_a_history_of_calls_needs_none() {
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let model = fake.model(CLAUDE, "", "");
        let messages = after(&fake, &model, &RICH).await;
        let request = Request { system: "", tools: &tools(), messages: &messages, may_call_tools: false };
        fake.will_stream(&RICH, End::Done);
        let reply = model.complete(&request, &mut |_| {}).await.unwrap().reply;
        let sent = fake.last();
        assert!(sent.raw.contains("Plans"));
        match wire {
            Wire::Converse => assert!(reply.calls.is_empty() && sent.raw.contains("Answer in words")),
            _ => assert!(!sent.body["tool_choice"].is_null()),
        }
        model.complete(&Request { tools: &[], ..request }, &mut |_| {}).await.unwrap();
    }
}

#[tokio::test]
async fn claude_gets_marks_on_the_system_prompt_and_the_last_three_messages() {
    let history: Vec<_> = (0..5).flat_map(|_| [said("Yes"), Message::user("Hello")]).skip(1).collect();
    for wire in [Wire::Chat, Wire::Messages, Wire::Converse] {
        let fake = Fake::start(wire).await;
        ask(&fake.model("us.anthropic.claude-sonnet-4-6", "", ""), &history).await.unwrap();
        let body = fake.last().body;
        let entries = body.get("system").into_iter().chain(items(&body["messages"]));
        let marks: Vec<_> = entries.map(|entry| cache_marks(&entry.to_string())).collect();
        assert_eq!(marks, [1, 0, 0, 0, 0, 0, 0, 1, 1, 1], "{wire:?}");
        ask(&fake.model("other", "", ""), &history).await.unwrap();
        assert_eq!(cache_marks(&fake.last().raw), 0);
    }
}

#[tokio::test]
async fn every_ending_and_error_has_its_kind() {
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let (model, hello) = (fake.model(CLAUDE, "", ""), [Message::user("Hello")]);
        for arguments in ["", r#"{"path":"a","text":"ab"#] {
            fake.will_stream(&[Block::Call("a", arguments)], End::Limit);
            let completion = ask(&model, &hello).await.unwrap();
            assert!(completion.hit_output_limit);
            assert!(!super::prompt::is_json_object(&completion.reply.calls[0].arguments));
        }
        let fails_as = async |kind: &str| {
            let error = format!("{:?}", ask(&model, &hello).await.unwrap_err());
            assert!(error.starts_with(kind) && !error.contains(KEY), "{wire:?}: {error}");
        };
        for (blocks, end, kind) in [
            (&RICH[..0], End::Filtered, "Rejected"),
            (&RICH[..], End::Filtered, "Rejected"),
            (&RICH[..2], End::Throttled, "RateLimited"),
            (&RICH[..2], End::Failed, "Unavailable"),
        ] {
            fake.will_stream(blocks, end);
            fails_as(kind).await;
        }
        for (status, message, kind) in [
            (400, "prompt is too long: 210000 tokens > 200000 maximum", "ContextOverflow"),
            (
                400,
                "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
                "ContextOverflow",
            ),
            (400, "Input is too long for requested model.", "ContextOverflow"),
            (400, "Your input exceeds the context window of this model.", "ContextOverflow"),
            (429, "Too many input tokens per minute, please wait before trying again.", "RateLimited"),
            (400, "Your credit balance is too low to access the API.", "OutOfCredit"),
            (400, "messages.0: not allowed", "Rejected"),
            (403, KEY, "Unauthorized"),
            (529, "Overloaded", "Unavailable"),
        ] {
            fake.will_refuse(status, message);
            fails_as(kind).await;
        }
    }
}
