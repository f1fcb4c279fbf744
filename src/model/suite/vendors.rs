//! Refusals, endings and counts in the words of particular hosted services.

use std::time::Duration;

use serde_json::Value;

use super::fake::model_of;
use super::streams::frame;
use super::*;
use crate::model::tests::{delta, finish, sse};

async fn refused(status: u16, body: &Value) -> ModelError {
    let fake = Fake::start(Wire::Chat).await;
    fake.will(status, body.to_string());
    ask(&fake.model("other", "", ""), &[Message::user("Hello")]).await.unwrap_err()
}

#[tokio::test]
async fn an_empty_account_and_a_wrong_key_are_known_under_any_status() {
    let error = |message: &str| json!({"error": {"message": message}});
    let capped = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let xai = json!({"code": "invalid-argument", "error": "Incorrect API key provided: ke***89."});
    for (status, body, kind) in [
        (429, capped, "OutOfCredit"),
        (429, json!({"error": {"code": "project_spend_limit_exceeded"}}), "OutOfCredit"),
        (200, json!({"error": {"code": "credit_balance_exhausted"}}), "OutOfCredit"),
        (400, error("You have reached your specified workspace API usage limits."), "OutOfCredit"),
        (429, error("Insufficient balance or no resource package."), "OutOfCredit"),
        (500, error("insufficient balance (1008)"), "OutOfCredit"),
        (403, json!({"error": "Your team has either used all available credits or..."}), "OutOfCredit"),
        (400, json!([error("API key not valid. Please pass a valid API key.")]), "Unauthorized"),
        (400, xai, "Unauthorized"),
        (400, error("Prompt exceeds max length"), "ContextOverflow"),
        (200, json!({"error": {"code": "cyber_policy"}}), "Rejected"),
        (499, error("The operation was cancelled."), "Unavailable"),
    ] {
        let error = format!("{:?}", refused(status, &body).await);
        assert!(error.starts_with(kind) && !error.contains("***"), "{body}: {error}");
    }
}

#[tokio::test]
async fn a_wait_is_read_from_the_body_when_no_header_names_it() {
    let worded =
        |wait: &str| json!({"error": {"message": format!("Please try again in {wait}. See the docs.")}});
    for (body, milliseconds) in [
        (json!([{"error": {"code": 429, "details": [{"links": []}, {"retryDelay": "37s"}]}}]), Some(37_000)),
        (json!({"error": {"message": "Quota exceeded.\nPlease retry in 2.5s."}}), Some(2500)),
        (worded("1m2.5s"), Some(62_500)),
        (worded("250ms"), Some(250)),
        (worded("9999h"), Some(86_400_000)),
        (worded("0s"), None),
        (worded("-3s"), None),
        (worded("a moment"), None),
        (worded("5分"), None),
    ] {
        assert_eq!(
            refused(429, &body).await.retry_after(),
            milliseconds.map(Duration::from_millis),
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_refused_effort_is_left_out_once() {
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let (model, hello) = (fake.model("claude-opus-4-7", "low", ""), [Message::user("Hello")]);
        let by_field =
            json!({"error": {"message": "Unsupported value: 'low'.", "param": "reasoning.effort"}});
        let by_words = json!({"error": "This model does not support parameter reasoningEffort."});
        for refusal in [&by_field, &by_words] {
            fake.will(400, refusal.to_string());
            ask(&model, &hello).await.unwrap();
            assert!(!fake.last().raw.contains("effort"), "{}", fake.last().raw);
        }
        (0..2).for_each(|_| fake.will(400, by_words.to_string()));
        assert!(matches!(ask(&model, &hello).await, Err(ModelError::Rejected(_))));
        assert_eq!(fake.calls(), 6);
    }
}

#[tokio::test]
async fn a_model_that_does_not_reason_is_known_behind_a_prefix() {
    let fake = Fake::start(Wire::Responses).await;
    ask(&fake.model("ft:gpt-4.1:team", "high", ""), &[Message::user("Hello")]).await.unwrap();
    assert!(!fake.last().raw.contains("reasoning"));
}

#[tokio::test]
async fn gemini_gets_a_stand_in_only_where_a_step_has_no_signature_of_its_own() {
    let fake = Fake::start(Wire::Chat).await;
    let env = format!("GEMINI_API_KEY=k\nGEMINI_BASE_URL={}", fake.origin);
    let gemini = |name: &str| model_of(&format!("model: {{default: {name}, provider: gemini}}"), &env);
    let signatures = || {
        let body = fake.last().body;
        let calls = items(&body["messages"]).iter().flat_map(|message| items(&message["tool_calls"]));
        calls.map(|call| call["extra_content"]["google"]["thought_signature"].clone()).collect::<Value>()
    };
    let (model, stand_in) = (gemini("gemini-3-pro"), "skip_thought_signature_validator");
    let mut history = after(&fake, &fake.model("other", "", ""), &RICH).await;
    let signed = json!({"id": "c", "function": {"name": "todo"}, "extra_content": {"google": {"thought_signature": SIGNATURE}}});
    fake.will(200, sse(&[delta(json!({"tool_calls": [signed]})), finish("tool_calls")]));
    let reply = ask(&model, &history).await.unwrap().reply;
    add(&mut history, reply);
    ask(&model, &history).await.unwrap();
    assert_eq!(signatures(), json!([stand_in, null, SIGNATURE]));

    fake.will_refuse(400, "Corrupted thought signature.");
    ask(&model, &history).await.unwrap();
    assert_eq!(signatures(), json!([stand_in, null, stand_in]));
    ask(&gemini("gemini-2.5-pro"), &history).await.unwrap();
    assert_eq!(signatures(), json!([null, null, null]));
}

#[tokio::test]
async fn geminis_endings_are_heeded_and_its_reasoning_is_counted() {
    let model = Fake::start(Wire::Chat).await.model("other", "", "");
    let ending = async |reason: &str| {
        let usage = json!({"usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 105}});
        read(&model, &[sse(&[delta(json!({"content": "Hi"})), finish(reason), usage]).as_bytes()]).await.0
    };
    assert_eq!(ending("stop").await.unwrap().usage.output, 96);
    assert_eq!(ending("content_filter: RECITATION").await, Err(Failure::Filtered));
    assert!(matches!(ending("function_call_filter: MALFORMED_FUNCTION_CALL").await, Err(Failure::Cut(_))));
}

#[tokio::test]
async fn a_paused_turn_is_unfinished_and_output_that_failed_its_schema_is_dropped() {
    let model = Fake::start(Wire::Messages).await.model(CLAUDE, "", "");
    let text = String::from_utf8(stream(Wire::Messages, &RICH, End::Done).bytes).unwrap();
    let ending = async |reason| read(&model, &[text.replace("end_turn", reason).as_bytes()]).await.0;
    assert!(ending("pause_turn").await.unwrap().hit_output_limit);
    assert!(matches!(ending("schema_enforcement_failed").await, Err(Failure::Cut(_))));
}

fn converse_answer(deltas: &[Value], reason: &str) -> Vec<u8> {
    let call = json!({"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "a", "name": "todo"}}});
    let deltas =
        deltas.iter().map(|it| frame("contentBlockDelta", &json!({"contentBlockIndex": 0, "delta": it})));
    let end = [frame("contentBlockStart", &call), frame("messageStop", &json!({"stopReason": reason}))];
    deltas.chain(end).flatten().collect()
}

#[tokio::test]
async fn a_guardrails_message_is_the_answer_and_no_call_runs() {
    let model = Fake::start(Wire::Converse).await.model(CLAUDE, "", "");
    let answer = converse_answer(&[json!({"text": "Blocked."})], "guardrail_intervened");
    assert_eq!(
        read(&model, &[&answer]).await.0.unwrap().reply,
        Reply { text: "Blocked.".into(), ..Reply::default() }
    );
}

#[tokio::test]
async fn redacted_reasoning_in_pieces_goes_back_as_one_blob() {
    let fake = Fake::start(Wire::Converse).await;
    let (model, mut history) = (fake.model(CLAUDE, "", ""), vec![Message::user("Hello")]);
    let pieces = ["c2lnbg==", "ZWQ="].map(|piece| json!({"reasoningContent": {"redactedContent": piece}}));
    fake.will(200, converse_answer(&pieces, "tool_use"));
    let reply = ask(&model, &history).await.unwrap().reply;
    add(&mut history, reply);
    ask(&model, &history).await.unwrap();
    assert!(fake.last().raw.contains(SIGNATURE));
}

#[tokio::test]
async fn words_and_tools_part_when_bedrock_insists() {
    let fake = Fake::start(Wire::Converse).await;
    let model = fake.model("meta.llama4-maverick", "", "");
    let mut history = after(&fake, &model, &RICH[1..3]).await;
    history.push(Message::user("One more thing"));
    fake.will_refuse(400, "Conversation blocks and tool result blocks cannot be provided in the same turn.");
    ask(&model, &history).await.unwrap();
    let sent = fake.last();
    let sizes: Vec<_> = items(&sent.body["messages"]).iter().map(|it| items(&it["content"]).len()).collect();
    assert_eq!(sizes, [1; 7]);
    assert!(sent.raw.contains("Grüße") && sent.raw.contains("One more thing"));
}

#[tokio::test]
async fn an_image_without_a_caption_has_no_blank_text_beside_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "picture").unwrap();
    let image = Image { path: file.path().into(), media_type: "image/png".into(), size: 7 };
    for wire in WIRES {
        let fake = Fake::start(wire).await;
        let history = [Message::User { text: String::new(), images: vec![image.clone()] }];
        ask(&fake.model(CLAUDE, "", ""), &history).await.unwrap();
        assert!(!fake.last().raw.contains("(empty)"));
    }
}
