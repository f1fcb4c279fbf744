//! Fuzz targets for the assembly of streams on all four wires, and for the filter of `<think>` blocks.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;

use serde_json::{Value, json};

use super::fake::model_of;
use super::streams::frame;
use super::{WIRES, read};
use crate::domain::Message;
use crate::fuzz::run;
use crate::model::failure::Failure;
use crate::model::prompt::{Piece, Prompt};
use crate::model::tests::{delta, finish};
use crate::model::think::ThinkFilter;
use crate::model::{Completion, Model, Request, Wire};

#[rustfmt::skip]
const TEXT: &[&str] = &[
    "<think>", "</think>", "<THINKING>", "</thinking>", "<thought>", "</reasoning>", "<thi", "nk>", "</", "<",
    "`", "``", "```", "~~~", "\n", " ", ".", "。", "é", "word",
];
/// An input is a list of events, in any order. Each has a kind, the index of its block, and a text.
#[rustfmt::skip]
const EVENTS: &[&str] = &[
    "|T0", "|T0Hi ", "|T2", "|D0", "|R0plan", "|R1", "|S0sealed", "|S1sealed", "|C1todo", "|C2read", "|C-", "|A1", "|A2{}", "|A-",
    "{\"a\":", "1}", "|Estop", "|Elength", "|Erefusal", "|U90", "|Z", "|?", "data: ", "event: error\n", ": ping", "\r", "{}", "[1]",
];

/// `None` for what is no event of this wire.
fn event(wire: Wire, kind: char, index: Option<u32>, text: &str) -> Option<(&'static str, Value)> {
    let (id, count) = (index.map(|index| format!("id{index}")), text.parse::<u64>().ok());
    let call = |id: Option<String>, function| {
        delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
    };
    let item = |item| json!({"type": "response.output_item.done", "item": item});
    let start = |block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let more = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let piece = |delta| Some(("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta})));
    let detail = |field: &str| {
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": index, field: text}]}))
    };
    let data = match (wire, kind) {
        (Wire::Chat, 'T') => delta(json!({"content": text})),
        (Wire::Chat, 'D') => json!({"choices": [{"message": {"content": text}}]}),
        (Wire::Chat, 'R') => detail("text"),
        (Wire::Chat, 'S') => detail("signature"),
        (Wire::Chat, 'C') => call(id, json!({"name": text})),
        (Wire::Chat, 'A') => call(None, json!({"arguments": text})),
        (Wire::Chat, 'E' | 'Z') => finish(text),
        (Wire::Chat, 'U') => json!({"usage": {"prompt_tokens": count, "total_tokens": index}}),
        (Wire::Responses, 'T') => json!({"type": "response.output_text.delta", "delta": text}),
        (Wire::Responses, 'D') => item(json!({"type": "message", "phase": id, "content": [{"text": text}]})),
        (Wire::Responses, 'R' | 'S') => item(json!({"type": "reasoning", "encrypted_content": text})),
        (Wire::Responses, 'C') => item(json!({"type": "function_call", "call_id": id, "name": text})),
        (Wire::Responses, 'A') => item(json!({"type": "function_call", "name": "todo", "arguments": text})),
        (Wire::Responses, 'E' | 'Z') => json!({"type": "response.completed", "response": {"status": text}}),
        (Wire::Messages, 'T') => more(json!({"type": "text_delta", "text": text})),
        (Wire::Messages, 'D') => start(json!({"type": "thinking", "thinking": text})),
        (Wire::Messages, 'R') => more(json!({"type": "thinking_delta", "thinking": text})),
        (Wire::Messages, 'S') => more(json!({"type": "signature_delta", "signature": text})),
        (Wire::Messages, 'C') => start(json!({"type": "tool_use", "id": id, "name": text, "input": {}})),
        (Wire::Messages, 'A') => more(json!({"type": "input_json_delta", "partial_json": text})),
        (Wire::Messages, 'E') => json!({"type": "message_delta", "delta": {"stop_reason": text}}),
        (Wire::Messages, 'U') => {
            json!({"type": "message_delta", "usage": {"input_tokens": count, "cache_read_input_tokens": count}})
        }
        (Wire::Messages, 'Z') => json!({"type": "message_stop"}),
        (Wire::Converse, 'T') => return piece(json!({"text": text})),
        (Wire::Converse, 'R') => return piece(json!({"reasoningContent": {"text": text}})),
        (Wire::Converse, 'S') => return piece(json!({"reasoningContent": {"signature": text}})),
        (Wire::Converse, 'A') => return piece(json!({"toolUse": {"input": text}})),
        (Wire::Converse, 'C') => {
            let start = json!({"toolUse": {"toolUseId": id, "name": text}});
            return Some(("contentBlockStart", json!({"contentBlockIndex": index, "start": start})));
        }
        (Wire::Converse, 'E' | 'Z') => return Some(("messageStop", json!({"stopReason": text}))),
        (Wire::Converse, 'U') => return Some(("metadata", json!({"usage": {"inputTokens": count}}))),
        _ => return None,
    };
    Some(("", data))
}

/// The kind `?` puts its text on the wire as it is. With `halved`, each text comes in two events.
fn written(wire: Wire, script: &str, halved: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    for entry in script.split('|').chain(["Estop", "Z"]) {
        let mut signs = entry.chars();
        let Some(kind) = signs.next() else { continue };
        if kind == '?' {
            bytes.extend(signs.as_str().bytes().chain(*b"\n\n"));
            continue;
        }
        let index =
            if "EUZ".contains(kind) { None } else { signs.next().and_then(|digit| digit.to_digit(10)) };
        let text = signs.as_str();
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        let texts = if halved && kind == 'T' { vec![first, second] } else { vec![text] };
        for (name, data) in texts.into_iter().filter_map(|text| event(wire, kind, index, text)) {
            bytes.extend(if wire == Wire::Converse {
                frame(name, &data)
            } else {
                format!("data: {data}\n\n").into()
            });
        }
    }
    bytes
}

/// Checks the calls' ids and takes them out, since some are made up at random.
fn without_ids(mut completion: Completion) -> Completion {
    let calls = &mut completion.reply.calls;
    let ids: HashSet<String> = calls.iter_mut().map(|call| std::mem::take(&mut call.id)).collect();
    assert!(ids.len() == calls.len() && !ids.contains(""), "{ids:?}");
    assert!(calls.iter().all(|call| !call.arguments.trim().is_empty()), "{calls:?}");
    completion
}

/// The next request must hold all of a reply's text, and each of its calls once.
fn check_replay(model: &Model, completion: &Completion) {
    let messages = [Message::Assistant(completion.reply.clone())];
    let request = Request { system: "", tools: &[], messages: &messages, may_call_tools: true };
    let (mut said, mut calls) = (String::new(), Vec::new());
    for piece in Prompt::new(model, &request).turns().into_iter().skip(1).flat_map(|turn| turn.pieces) {
        match piece {
            Piece::Text(text, _) => said.extend(text.split_whitespace()),
            Piece::Call(call, _) => calls.push(call.clone()),
            _ => {}
        }
    }
    assert_eq!(said, completion.reply.text.split_whitespace().collect::<String>());
    assert_eq!(calls, completion.reply.calls);
}

#[test]
fn streams() {
    let models = WIRES.map(|wire| {
        let mut model = model_of("model: {default: m, base_url: 'http://127.0.0.1:9/v1'}", "");
        model.wire = wire;
        model
    });
    let fixed = AssertUnwindSafe((
        models,
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap(),
    ));
    run(&[TEXT, EVENTS].concat(), move |choice, script| {
        let (models, runtime) = &*fixed;
        let model = &models[usize::from(choice) % models.len()];
        let outcome = |bytes: &[u8], chunk: usize| -> (Result<Completion, Failure>, String) {
            let (outcome, preview) = runtime.block_on(async {
                // A finished stream is drained by a task, which must get its turn.
                tokio::task::yield_now().await;
                read(model, &Vec::from_iter(bytes.chunks(chunk))).await
            });
            outcome.iter().for_each(|completion| check_replay(model, completion));
            (outcome.map(without_ids), preview)
        };
        let bytes = written(model.wire, script, false);
        let whole = outcome(&bytes, usize::MAX);
        assert_eq!(outcome(&bytes, 1 + usize::from(choice) / 4), whole, "cut into chunks");
        assert_eq!(
            outcome(&written(model.wire, script, true), usize::MAX).0,
            whole.0,
            "cut into more events"
        );
    });
}

#[tokio::test]
async fn blocks_keep_their_places_after_reasoning_that_had_no_opening_tag() {
    let mut model = model_of("model: {default: m, base_url: 'http://127.0.0.1:9/v1'}", "");
    model.wire = Wire::Responses;
    let bytes = written(model.wire, "T0A plan.|T0</think>One|D0|R0sealed|T0Two", false);
    let opaque = read(&model, &[&bytes]).await.0.unwrap().reply.opaque.unwrap();
    assert_eq!(opaque.data["codex_responses"][2]["text"], "One\n\n".len());
}

/// What a preview showed, and the final text.
fn filtered<'t>(pieces: impl IntoIterator<Item = &'t str>) -> (String, String) {
    let mut filter = ThinkFilter::default();
    let preview = pieces.into_iter().map(|piece| filter.push(piece).to_owned()).collect();
    (preview, filter.finish())
}

#[test]
fn think() {
    run(TEXT, |choice, text| {
        let (preview, whole) = filtered([text]);
        let (first, second) = text.split_at(text.floor_char_boundary(choice.into()));
        assert_eq!(filtered([first, second]).1, whole);
        assert_eq!(filtered(text.split_inclusive(|_| true)).1, whole);
        let mut signs = text.chars();
        assert!(whole.chars().all(|shown| signs.any(|sign| sign == shown)), "{whole:?} is made up");

        let lower = text.to_ascii_lowercase();
        if !["think", "thought", "reasoning"].iter().any(|name| lower.contains(name)) {
            assert_eq!(whole, text.trim());
        }
        if !lower.contains("</think>") {
            assert!(whole.starts_with(preview.trim_end()), "the preview showed {preview:?}");
            assert_eq!(filtered(["<think>", text, "</think>", text]), (preview, whole));
        }
        if !text.contains('`') {
            let code = format!("```\n{text}\n```");
            assert_eq!(filtered([&*code]).1, code);
        }
    });
}
