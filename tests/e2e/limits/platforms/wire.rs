//! The largest webhook, answer and event that a platform may send.

use axum::Router;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{connected, last_message};
use crate::harness::feishu::events::VERIFICATION_TOKEN;
use crate::harness::{
    ADA, Feishu, Platform, SignalCli, Slack, Sms, WhatsApp, Words, World, in_time, serve, sms, stretched,
    whatsapp,
};
use crate::limits::{KIB, MIB, letters, run};

/// Where the gateway takes webhooks, once it does.
async fn listener(world: &World) -> String {
    world.daemon.logs("webhooks on ").await;
    world.daemon.log().split("webhooks on ").nth(1).unwrap().lines().next().unwrap().to_owned()
}

async fn post(world: &World, path: &str, header: &str, length: usize, body: &str) -> String {
    let mut stream = TcpStream::connect(listener(world).await).await.unwrap();
    let head =
        format!("POST {path} HTTP/1.1\r\n{header}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    stream.write_all((head + body).as_bytes()).await.unwrap();
    let mut answer = String::new();
    in_time("the webhook's answer", stream.read_to_string(&mut answer)).await.unwrap();
    answer
}

/// The refusal comes before the body.
async fn is_refused_past(limit: usize, world: &World, path: &str, header: &str) {
    post(world, path, header, limit + 1, "")
        .await
        .has("HTTP/1.1 413")
        .has(&format!("may have {limit} bytes"));
}

#[tokio::test]
async fn a_webhook_of_telegram() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_WEBHOOK_URL", "https://bot.example/hook");
    world.home.set_env("TELEGRAM_WEBHOOK_PORT", "0");
    world.home.set_env("TELEGRAM_WEBHOOK_SECRET", "a-secret-of-the-webhook");
    world.daemon.spawn(&["gateway", "run"]);
    let (ada, header) = (world.telegram.dm(ADA), "X-Telegram-Bot-Api-Secret-Token: a-secret-of-the-webhook");
    let update = json!({"update_id": 1, "message": {
        "message_id": 1, "date": chrono::Utc::now().timestamp(), "chat": {"id": ADA.id, "type": "private"},
        "from": {"id": ADA.id, "is_bot": false, "first_name": ADA.name}, "text": "Large",
    }});

    post(&world, "/hook", header, MIB, &stretched(update.to_string(), MIB)).await.has("HTTP/1.1 200");
    ada.hears("Large").await;
    is_refused_past(MIB, &world, "/hook", header).await;
}

#[tokio::test]
async fn a_webhook_of_feishu() {
    let mut world = World::stopped().await;
    let fake = Feishu::join(&mut world).await;
    world.home.set_env("FEISHU_CONNECTION_MODE", "webhook");
    world.home.set_env("FEISHU_WEBHOOK_PORT", "0");
    world.home.set_env("FEISHU_VERIFICATION_TOKEN", VERIFICATION_TOKEN);
    world.daemon.start().await;
    let (ada, path, header) = (fake.in_private(ADA), "/feishu/webhook", "Content-Type: application/json");
    ada.says("Large");

    post(&world, path, header, MIB, &stretched(fake.newest_event().to_string(), MIB))
        .await
        .has("HTTP/1.1 200");
    ada.hears("Large").await;
    is_refused_past(MIB, &world, path, header).await;
}

#[tokio::test]
async fn a_webhook_of_whatsapp() {
    let (world, fake) = connected::<WhatsApp>().await;
    fake.state.change(|state| state.open.insert(ADA.id));
    let (mut event, _) =
        fake.event(whatsapp::NUMBER_ID, ADA, json!({"type": "text", "text": {"body": "Large"}}));
    event["other_changes"] = "".into();
    event["other_changes"] = letters(3 * MIB - event.to_string().len()).into();

    assert_eq!(fake.deliver(&event, whatsapp::APP_SECRET).await, 200);
    fake.in_private(ADA).hears("Read.").await;
    is_refused_past(3 * MIB, &world, whatsapp::PATH, "X-Hub-Signature-256: unread").await;
}

#[tokio::test]
async fn a_webhook_of_twilio() {
    let (world, fake) = connected::<Sms>().await;
    let mut event = Sms::event(9000, &sms::number(ADA.id), "Large");
    let length = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&event).finish().len();
    event.insert("Other".to_owned(), letters(64 * KIB - length - "&Other=".len()));

    assert_eq!(fake.deliver(&event, sms::PUBLIC_URL).await, 200);
    fake.in_private(ADA).hears("Read.").await;
    is_refused_past(64 * KIB, &world, sms::PATH, "X-Twilio-Signature: unread").await;
}

/// What `doctor` says of a platform whose every answer is `answer`, with this size.
async fn checked(world: &World, platform: &str, answer: serde_json::Value, size: usize) -> String {
    let answer = axum::body::Bytes::from(stretched(answer.to_string(), size));
    let origin = serve(Router::new().fallback(async move || answer)).await;
    let path = if platform == "telegram" { "bot" } else { "api" };
    world.home.set(&format!("platforms.{platform}.extra.base_url"), format!("{origin}/{path}"));
    run(world, &["doctor"]).await
}

#[tokio::test]
async fn an_answer_of_slack() {
    let mut world = World::stopped().await;
    Slack::join(&mut world).await;
    let me =
        json!({"ok": true, "team": "Acme", "user": "largebot", "team_id": "T1", "user_id": "U1", "url": ""});
    checked(&world, "slack", me.clone(), 16 * MIB).await.has("largebot").lacks("answer is over");
    checked(&world, "slack", me, 16 * MIB + 1).await.has("Slack's answer is over 16 MB").lacks("largebot");
}

#[tokio::test]
#[ignore = "reads answers of 64 MiB"]
async fn an_answer_of_telegram() {
    let world = World::stopped().await;
    let me = json!({"ok": true, "result": {
        "id": 1, "is_bot": true, "first_name": "Bot", "username": "largebot", "can_join_groups": true,
        "can_read_all_group_messages": true, "supports_inline_queries": false, "has_main_web_app": false,
    }});
    checked(&world, "telegram", me.clone(), 64 * MIB).await.has("largebot").lacks("answer is over");
    checked(&world, "telegram", me, 64 * MIB + 1).await.has("answer is over 64 MB").lacks("largebot");
}

#[tokio::test]
async fn a_message_on_a_socket() {
    let (world, fake) = connected::<Slack>().await;
    let ada = fake.dm(ADA);
    for (size, connections) in [(4 * MIB, 1), (4 * MIB + 1, 2)] {
        fake.stretch_next_frame(size);
        // The new connection finds it in history.
        ada.asks(&size.to_string()).await.has("Read.");
        last_message(&world).has(&size.to_string());
        assert_eq!(fake.connections(), connections);
    }
    world.daemon.log().has("Message too long");
}

#[tokio::test]
async fn an_event_of_signal() {
    let (world, fake) = connected::<SignalCli>().await;
    let ada = fake.in_private(ADA);
    fake.stretch_next_event(4 * MIB);
    ada.asks("Large").await;
    fake.stretch_next_event(4 * MIB + 1);
    ada.says("Too large");

    ada.asks("Small").await;
    assert_eq!(world.model.last_request().said(), ["Large", "Small"]);
    assert_eq!(world.daemon.log().matches("skipped an event of over 4 MiB").count(), 1);
}

#[tokio::test]
async fn an_event_of_feishu_in_fragments() {
    for (size, fragment) in [(MIB, MIB / 3), (256 * 10, 10)] {
        let (world, fake) = connected::<Feishu>().await;
        let ada = fake.in_private(ADA);
        fake.stretch_next_event(size, fragment);
        ada.asks("Large").await;
        world.daemon.log().lacks("dropped an event");
        fake.stretch_next_event(size + 1, fragment);
        ada.says("Too large");

        ada.asks("Small").await;
        assert_eq!(world.model.last_request().said(), ["Large", "Small"]);
        world.daemon.log().has("dropped an event from Feishu of over 1 MiB or 256 fragments");
    }
}
