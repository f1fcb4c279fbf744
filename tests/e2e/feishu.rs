//! What is particular to Feishu.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::feishu::events::{ENCRYPT_KEY, VERIFICATION_TOKEN, seal};
use crate::harness::{ADA, BOB, EVE, Fault, Feishu, Platform, Reply, Words, World, in_time};

const FULL_DISK: &str =
    "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT raise(ABORT, 'no room'); END";

async fn start(variables: &[(&str, &str)]) -> (World, Feishu) {
    let mut world = World::stopped().await;
    let feishu = Feishu::join(&mut world).await;
    variables.iter().for_each(|(name, value)| world.home.set_env(name, value));
    world.daemon.start().await;
    world.daemon.logs("feishu: connected").await;
    (world, feishu)
}

async fn start_webhook(secrets: &[(&str, &str)]) -> (World, Feishu, String) {
    let mode = [("FEISHU_CONNECTION_MODE", "Webhook"), ("FEISHU_WEBHOOK_PORT", "0")];
    let (world, feishu) = start(&[&mode, secrets].concat()).await;
    let log = world.daemon.log();
    let address = log.split("webhooks on ").nth(1).unwrap().lines().next().unwrap();
    (world, feishu, format!("http://{}/feishu/webhook", address.has("127.0.0.1:")))
}

async fn post(url: &str, headers: &[(&str, String)], body: impl ToString) -> (u16, String) {
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(url).body(body.to_string());
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

#[tokio::test]
async fn fragments_are_joined_and_bad_frames_block_nothing() {
    let (world, feishu) = start(&[]).await;
    let ada = feishu.in_private(ADA);

    feishu.babble();
    ada.chats(&"飞书".repeat(900)).await;
    feishu.settled().await;

    let too_large = json!({"text": "Too large", "padding": "x".repeat(300_000)});
    feishu.message(&ada, "text", too_large, None);
    ada.chats("Still here").await;
    world.daemon.log().has("256 fragments");
}

#[tokio::test]
async fn what_is_not_stored_is_not_acknowledged() {
    let (world, feishu) = start(&[]).await;
    let ada = feishu.in_private(ADA);
    world.home.database().execute_batch(FULL_DISK).unwrap();

    ada.says("Keep this");
    feishu.connects_after(1).await;
    assert_eq!(feishu.unacknowledged(), 1);
    world.home.database().execute_batch("DROP TRIGGER full").unwrap();

    ada.hears_up_to("echo: Keep this").await;
    feishu.settled().await;
}

#[tokio::test]
async fn an_encrypted_webhook_takes_only_what_is_signed_and_stores_it_first() {
    let (world, feishu, url) = start_webhook(&[("FEISHU_ENCRYPT_KEY", ENCRYPT_KEY)]).await;
    let (ada, challenge) = (feishu.in_private(ADA), json!({"type": "url_verification", "challenge": "c7"}));
    assert_eq!(post(&url, &[], seal(&challenge, ENCRYPT_KEY).1).await, (200, r#"{"challenge":"c7"}"#.into()));
    ada.says("Forged");
    let forged = feishu.newest_event();
    ada.says("Genuine");
    let (headers, body) = seal(&feishu.newest_event(), ENCRYPT_KEY);

    let (other_headers, other_body) = seal(&forged, "another key");
    assert_eq!(post(&url, &other_headers, other_body).await.0, 401);
    let cut_short = json!({"encrypt": "AAAA"}).to_string();
    for body in
        [seal(&forged, ENCRYPT_KEY).1, forged.to_string(), challenge.to_string(), cut_short, "{".into()]
    {
        assert_eq!(post(&url, &headers, &body).await.0, 401, "{body}");
    }
    assert_eq!(post(&url, &[], &body).await.0, 401);
    assert_eq!(post(&format!("{url}s"), &headers, &body).await.0, 404);
    world.home.database().execute_batch(FULL_DISK).unwrap();
    assert_eq!(post(&url, &headers, &body).await.0, 503);
    world.home.database().execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(post(&url, &headers, &body).await.0, 200);

    ada.hears_up_to("echo: Genuine").await;
    assert_eq!((world.model.calls(), feishu.connections()), (1, 0));
}

#[tokio::test]
async fn a_recorded_request_is_refused_before_its_message_could_be_forgotten() {
    let (world, feishu, url) = start_webhook(&[("FEISHU_ENCRYPT_KEY", ENCRYPT_KEY)]).await;
    let ada = feishu.in_private(ADA);

    for (text, seconds_past, status) in [("Recorded", 1, 400), ("Late", -600, 200)] {
        ada.says(text);
        let age = chrono::TimeDelta::days(7) + chrono::TimeDelta::seconds(seconds_past);
        let (mut event, sent) = (feishu.newest_event(), chrono::Utc::now() - age);
        event["event"]["message"]["create_time"] = json!(sent.timestamp_millis().to_string());
        let (headers, body) = seal(&event, ENCRYPT_KEY);
        assert_eq!(post(&url, &headers, body).await.0, status);
    }

    ada.hears_up_to("Late").await;
    assert!(!last_message(&world).contains("Recorded") && world.model.calls() == 1);
}

#[tokio::test]
async fn a_plain_webhook_needs_the_verification_token() {
    let (_world, feishu, url) = start_webhook(&[("FEISHU_VERIFICATION_TOKEN", VERIFICATION_TOKEN)]).await;
    let challenge = |token| json!({"type": "url_verification", "challenge": "c7", "token": token});
    assert_eq!(post(&url, &[], challenge("")).await, (401, String::new()));
    post(&url, &[], challenge(VERIFICATION_TOKEN)).await.1.has("c7");
    let ada = feishu.in_private(ADA);

    ada.says("Forged");
    let mut forged = feishu.newest_event();
    forged["header"]["token"] = json!("a guess");
    assert_eq!(post(&url, &[], forged).await.0, 401);
    ada.says("Genuine");
    assert_eq!(post(&url, &[], feishu.newest_event()).await.0, 200);

    ada.hears("echo: Genuine").await;
}

#[tokio::test]
async fn a_stalled_look_up_does_not_outlast_feishus_patience_with_a_webhook() {
    let (_world, feishu, url) = start_webhook(&[("FEISHU_VERIFICATION_TOKEN", VERIFICATION_TOKEN)]).await;
    let ada = feishu.in_private(ADA);
    feishu.inject(Fault::Stall.on("look_up"));
    ada.says("Hello");

    // As Feishu does: hang up after three seconds, and try again.
    let attempt = || tokio::time::timeout(Duration::from_secs(3), post(&url, &[], feishu.newest_event()));
    in_time("the webhook's answer", async { while attempt().await.is_err() {} }).await;

    ada.hears("echo: Hello").await;
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    for (variable, value, advice) in [
        ("FEISHU_CONNECTION_MODE", "webhook", "FEISHU_ENCRYPT_KEY"),
        ("FEISHU_CONNECTION_MODE", "poll", "websocket or webhook"),
        ("FEISHU_DOMAIN", "example.com", "feishu or lark"),
    ] {
        let mut world = World::stopped().await;
        Feishu::join(&mut world).await;
        world.home.set_env(variable, value);
        // Counts as none.
        world.home.set("platforms.feishu.extra.verification_token", " ");

        let output = world.cli(&["config", "check"]).await;

        assert_ne!(output.code, Some(0));
        (output.stdout + &output.stderr).has(variable).has(advice);
    }
}

#[tokio::test]
async fn a_rich_post_is_read_and_markdown_becomes_one() {
    let (world, feishu) = start(&[]).await;
    let ada = feishu.group(ADA);
    world.model.will_say("# Plan\n\n- **one** [a](https://a.example) [b](notes.txt)\n\n```rust\nlet a;\n```");
    let words = json!([
        {"tag": "at", "user_id": "@pbot"}, {"tag": "text", "text": " ask "}, {"tag": "at", "user_id": "@Bob"},
        {"tag": "text", "text": " about "}, {"tag": "a", "text": "this", "href": "https://b.example"},
    ]);
    let code = json!([{"tag": "code_block", "language": "GO", "text": "go run\n"}]);

    feishu.message(&ada, "post", json!({"title": "Today", "content": [words, code]}), None);

    let answer: Value = serde_json::from_str(&ada.next().await.markup).unwrap();
    last_message(&world).has("Today\nask @Bob about [this](https://b.example)\n```go\ngo run\n```");
    let rows = &answer["zh_cn"]["content"];
    assert_eq!(rows[0], json!([{"tag": "text", "text": "Plan", "style": ["bold"]}]));
    assert_eq!(rows[2][3], json!({"tag": "a", "text": "a", "href": "https://a.example"}));
    rows[2].to_string().has("• ").has("b (notes.txt)");
    assert_eq!(rows[4], json!([{"tag": "code_block", "language": "RUST", "text": "let a;"}]));
}

#[tokio::test]
async fn a_reply_with_many_styles_is_split_to_fit_a_request() {
    let (world, feishu) = start(&[]).await;
    world.model.will_say(&format!("{}End", "**粗** \"*斜*\" ".repeat(300)));

    feishu.in_private(ADA).says("Show off");

    let parts = feishu.in_private(ADA).hears_up_to("End").await;
    assert_eq!(parts.iter().map(|part| part.text.matches('斜').count()).sum::<usize>(), 300);
}

#[tokio::test]
async fn a_reply_needs_no_mention_of_the_bot_and_brings_a_file_along() {
    let (world, feishu) = start(&[]).await;
    let (ada, bob, eve) = (feishu.group(ADA), feishu.group(BOB), feishu.group(EVE));
    world.model.otherwise(|_| Reply::say("Noted well."));
    let key = feishu.hold("document", "plan.bin", &[0, 255]);
    let file = feishu.message(&bob, "file", json!({"file_key": key, "file_name": "plan.bin"}), None);

    feishu.message(&eve, "text", json!({"text": "@pbot read it"}), Some(file));
    feishu.message(&ada, "text", json!({"text": "@pbot read it"}), Some(file));
    let answer = ada.next().await;
    last_message(&world).has("plan.bin").has("saved as");
    feishu.message(&ada, "text", json!({"text": "Why?"}), Some(answer.id));
    ada.next().await;

    last_message(&world).has("Why?").has("Noted well.");
    assert_eq!(feishu.calls("download").len(), 1);
    feishu.describe().lacks(&feishu.user_id(EVE));
}

#[tokio::test]
async fn an_answer_outlives_its_question_and_the_tenant_token() {
    let (world, feishu) = start(&[]).await;
    let (ada, hold) = (feishu.group(ADA), world.model.will_hold(Reply::say("Late.")));
    let question = ada.says("@pbot think");
    feishu.shows_reactions(&["Typing"]).await;
    feishu.recall(question);
    hold.release();
    ada.hears("Late.").await;
    feishu.shows_reactions(&[]).await;

    feishu.revoke_token();
    feishu.in_private(ADA).chats("Again").await;
}

#[tokio::test]
async fn send_reaches_people_and_threads_with_each_kind_of_file() {
    let mut world = World::stopped().await;
    let feishu = Feishu::join(&mut world).await;
    for (target, person, name, content, kind) in [
        ("feishu:ou_7101", feishu.in_private(ADA), "a.png", &b"\x89PNG\r\n\x1a\n"[..], "photo"),
        ("feishu:oc_1001:om_0", feishu.in_thread(ADA), "b.png", b"No picture", "document"),
        ("feishu:oc_1001:omt_0", feishu.in_thread(ADA), "c.txt", b"Words", "document"),
    ] {
        world.home.write(name, content);
        let path = world.home.path(name);
        world.cli(&["send", "-t", target, &format!("MEDIA:{}", path.display())]).await.success();
        assert_eq!(person.gets_file(name).await.kind, kind);
    }
    world.cli(&["send", "-t", "feishu:oc_404", "Hello"]).await.exits(1).has("230002");
}
