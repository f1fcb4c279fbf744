//! What only some wires, providers or models do.

use serde_json::{Value, json};

use super::fake::model_of;
use super::*;

#[test]
fn the_wire_follows_the_mode_then_the_address_then_the_provider() {
    for (section, env, wire, address) in [
        ("", "ANTHROPIC_API_KEY=k", Wire::Messages, "api.anthropic.com"),
        ("", "OPENAI_API_KEY=k", Wire::Responses, "api.openai.com/v1"),
        ("api_mode: Chat_Completions", "OPENAI_API_KEY=k", Wire::Chat, "api.openai.com/v1"),
        (
            "provider: custom, base_url: 'https://api.x.ai/v1'",
            "XAI_API_KEY=k",
            Wire::Responses,
            "api.x.ai/v1",
        ),
        ("provider: minimax", "MINIMAX_API_KEY=k", Wire::Messages, "api.minimax.io/anthropic"),
        ("base_url: 'https://api.minimax.io/v1'", "MINIMAX_API_KEY=k", Wire::Chat, "api.minimax.io/v1"),
        ("base_url: 'http://box/anthropic/v1/messages'", "", Wire::Messages, "box/anthropic/v1"),
        ("base_url: 'http://box/v1', api_mode: codex_responses", "", Wire::Responses, "box/v1"),
        (
            "provider: bedrock",
            "AWS_REGION=eu-west-1",
            Wire::Converse,
            "bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        ("", "AWS_BEARER_TOKEN_BEDROCK=k", Wire::Converse, "bedrock-runtime.us-east-1.amazonaws.com"),
    ] {
        let model = model_of(&format!("model: {{default: m, {section}}}"), env);
        assert_eq!((model.wire, model.server.address()), (wire, address), "{section} with {env}");
    }
}

#[tokio::test]
async fn each_wire_has_its_path_and_names_the_limit_and_the_effort() {
    for (wire, path, limit, effort) in [
        (Wire::Chat, "/v1/chat/completions", "/max_tokens", "/reasoning/effort"),
        (Wire::Responses, "/v1/responses", "/max_output_tokens", "/reasoning/effort"),
        (Wire::Messages, "/v1/messages", "/max_tokens", "/output_config/effort"),
        (
            Wire::Converse,
            "/model/a%2Fclaude-opus-4-7%3A0/converse-stream",
            "/inferenceConfig/maxTokens",
            "/outputConfig/effort",
        ),
    ] {
        let fake = Fake::start(wire).await;
        let model = fake.model("a/claude-opus-4-7:0", "xhigh", "max_tokens: '5000'");
        ask(&model, &[Message::user("Hello")]).await.unwrap();
        let sent = fake.last();
        assert_eq!((sent.path.as_str(), model.output_reserve()), (path, 5000));
        assert_eq!(
            (sent.body.pointer(limit), sent.body.pointer(effort)),
            (Some(&json!(5000)), Some(&json!("xhigh")))
        );
    }
}

#[tokio::test]
async fn each_claude_thinks_in_its_own_way() {
    let fake = Fake::start(Wire::Messages).await;
    let budget = |tokens: u32| json!({"type": "enabled", "budget_tokens": tokens});
    for (name, effort, more, limit, thinking) in [
        ("claude-sonnet-4-20250514", "medium", "", 32_000, budget(8000)),
        ("claude-haiku-4-5", "max", "context_length: 16000", 4000, budget(3000)),
        ("claude-haiku-4-5", "low", "max_tokens: 1000", 1000, Value::Null),
        ("claude-haiku-4-5", "none", "", 32_000, json!({"type": "disabled"})),
        ("claude-3-5-haiku-latest", "high", "", 8192, Value::Null),
        ("claude-opus-4-6", "minimal", "", 32_000, json!({"type": "adaptive"})),
        ("claude-opus-5-5", "none", "", 32_000, Value::Null),
        ("claude-opus-5-5", "", "", 32_000, Value::Null),
        ("claude-opus-5-5", "max", "context_length: 1000000", 64_000, json!({"type": "adaptive"})),
        ("other", "low", "", 8192, budget(4000)),
    ] {
        ask(&fake.model(name, effort, more), &[Message::user("Hello")]).await.unwrap();
        let body = fake.last().body;
        assert_eq!((&body["max_tokens"], &body["thinking"]), (&json!(limit), &thinking), "{name} {effort}");
    }
    let model = fake.model(CLAUDE, "medium", "");
    for (blocks, thinking) in [(&RICH[..], budget(8000)), (&RICH[1..], Value::Null)] {
        ask(&model, &after(&fake, &model, blocks).await).await.unwrap();
        assert_eq!(fake.last().body["thinking"], thinking);
    }
}

#[tokio::test]
async fn openai_has_its_own_words_on_chat_completions_and_its_models_get_guidance() {
    let fake = Fake::start(Wire::Chat).await;
    let section = "default: o3, provider: openai, api_mode: chat_completions, max_tokens: 99";
    let model = model_of(
        &format!("model: {{{section}}}"),
        &format!("OPENAI_API_KEY=k\nOPENAI_BASE_URL={}", fake.origin),
    );
    ask(&model, &[Message::user("Hello")]).await.unwrap();
    let body = fake.last().body;
    assert_eq!(
        (&body["messages"][0]["role"], &body["max_completion_tokens"]),
        (&json!("developer"), &json!(99))
    );
    let guided = [model, fake.model("google/gemini-3-pro", "", ""), fake.model(CLAUDE, "", "")];
    assert_eq!(guided.map(|model| model.guidance().is_some()), [true, true, false]);
}

#[tokio::test]
async fn messages_are_joined_when_a_chat_template_insists() {
    let fake = Fake::start(Wire::Chat).await;
    let mut history = vec![Message::user("One"), Message::user("Two"), said("Three")];
    add(&mut history, Reply { calls: vec![call("a", "todo", "{}")], ..Reply::default() });
    history.push(Message::user("Four"));
    fake.will_refuse(500, "Conversation roles must alternate user/assistant/user/assistant/...");
    ask(&fake.model("other", "", ""), &history).await.unwrap();
    let body = fake.last().body;
    let shown = items(&body["messages"])
        .iter()
        .map(|it| format!("{} {}", it["role"], it["content"]).replace('"', ""));
    let expected = [
        "system Be brief",
        "user One\\n\\nTwo",
        "assistant Three",
        "tool ok",
        "assistant (empty)",
        "user Four",
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn other_servers_get_the_first_version_of_messages_and_its_key_header() {
    let fake = Fake::start(Wire::Messages).await;
    let section =
        format!("default: m, api_mode: anthropic_messages, base_url: '{}/v1', api_key: k", fake.origin);
    ask(&model_of(&format!("model: {{{section}}}"), ""), &[Message::user("Hello")]).await.unwrap();
    let sent = fake.last();
    assert_eq!(sent.path, "/v1/messages");
    assert!(sent.headers["x-api-key"] == "k" && sent.headers["anthropic-version"] == "2023-06-01");
}

#[tokio::test]
async fn plain_json_is_read_like_a_stream() {
    let redacted = json!({"type": "redacted_thinking", "data": SIGNATURE});
    let message = json!({"stop_reason": "tool_use", "content": [
        redacted, {"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "a", "name": "todo", "input": {"x": 1}},
    ]});
    let response = json!({"status": "completed", "error": null, "output": [
        {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": SIGNATURE},
        {"type": "message", "id": "msg", "content": [{"type": "refusal", "refusal": "Hi"}]},
        {"type": "function_call", "id": "fc", "call_id": "a", "name": "todo", "arguments": "{\"x\":1}"},
    ]});
    for (wire, answer) in [(Wire::Messages, message), (Wire::Responses, response)] {
        let fake = Fake::start(wire).await;
        let (model, mut history) = (fake.model(CLAUDE, "", ""), vec![Message::user("Hello")]);
        fake.will(200, answer.to_string());
        let reply = ask(&model, &history).await.unwrap().reply;
        assert_eq!((reply.text.as_str(), &reply.calls[..]), ("Hi", &[call("a", "todo", "{\"x\":1}")][..]));
        add(&mut history, reply);
        ask(&model, &history).await.unwrap();
        assert!(fake.last().raw.contains(SIGNATURE));
    }
}

#[tokio::test]
async fn bedrock_signs_only_for_its_own_address_and_a_bearer_token_wins() {
    let fake = Fake::start(Wire::Converse).await;
    let keys =
        "AWS_ACCESS_KEY_ID=ID\nAWS_SECRET_ACCESS_KEY=example-secret\nAWS_SESSION_TOKEN=example-session";
    let at_fake = format!("{keys}\nBEDROCK_BASE_URL={}", fake.origin);
    let (yaml, hello) = ("model: {default: m, provider: bedrock}", [Message::user("Hello")]);

    fake.will_refuse(403, "The signature does not match.\n\nx-amz-security-token:example-session");
    let error = ask(&model_of(yaml, &at_fake), &hello).await.unwrap_err();
    let is_helpful = |text: &str| text.contains("AWS_ACCESS_KEY_ID") && !text.contains("example-");
    assert!(matches!(&error, ModelError::Unauthorized(text) if is_helpful(text)), "{error}");
    assert!(
        fake.last().headers["authorization"].to_str().unwrap().starts_with("AWS4-HMAC-SHA256 Credential=ID/")
    );

    ask(&model_of(yaml, &format!("{at_fake}\nAWS_BEARER_TOKEN_BEDROCK=token")), &hello).await.unwrap();
    assert_eq!(fake.last().headers["authorization"], "Bearer token");

    ask(&model_of(&format!("{yaml}\nbase_url: {}", fake.origin), keys), &hello).await.unwrap();
    assert!(
        ["authorization", "x-amz-security-token"].iter().all(|name| !fake.last().headers.contains_key(*name))
    );
}

#[tokio::test]
async fn a_damaged_frame_is_never_read() {
    let model = Fake::start(Wire::Converse).await.model(CLAUDE, "", "");
    let stream = stream(Wire::Converse, &[Block::Text("Hi")], End::Done);
    for at in 0..stream.whole_from {
        let mut bytes = stream.bytes.clone();
        bytes[at] ^= 1;
        assert!(matches!(read(&model, &[&bytes]).await.0, Err(Failure::Cut(_))), "{at}");
    }
}
