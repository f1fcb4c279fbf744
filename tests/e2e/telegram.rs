//! What only Telegram has: topics, mentions, kinds of message, and other ways to connect.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, ClosedPort, Words, World, eventually};

const SECRET: &str = "the-webhook_secret";

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

fn from_ada(fields: Value) -> Value {
    let mut message = json!({
        "message_id": 1, "date": chrono::Utc::now().timestamp(), "chat": {"id": ADA.id, "type": "private"},
        "from": {"id": ADA.id, "is_bot": false, "first_name": ADA.name},
    });
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    message
}

#[tokio::test]
async fn only_real_topics_part_conversations() {
    let world = World::start().await;
    let (group, seven, first) =
        (world.telegram.group(ADA), world.telegram.topic(ADA, 7), world.telegram.topic(ADA, 1));
    let mut general = first.clone();
    general.place.thread = None;

    group.asks("@pbot apples").await;
    world.telegram.message(ADA, group.place, json!({"text": "@pbot pears", "message_thread_id": 1234}));
    group.hears("pears").await;
    assert_eq!(world.model.last_request().said(), ["apples", "pears"]);

    seven.asks("@pbot plums").await;
    first.says("@pbot figs");
    general.hears("figs").await;
    world.model.last_request().lacks("plums");
}

#[tokio::test]
async fn only_our_whole_name_calls_us() {
    let world = World::start().await;
    let group = world.telegram.group(ADA);
    group.says("/new@other");
    group.says("@pbot2 hello");

    group.sends_file("list.txt", b"milk", "@PBot read this");
    group.hears("read this").await;
    last_message(&world).has("from \"Ada\"");
    group.asks("/title@pbot Weekly shop").await.has("Weekly shop");

    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn replies_quotes_links_places_stickers_and_edits_reach_the_model() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let earlier = from_ada(json!({"text": "Rain on Monday, sun on Friday"}));
    let link = json!([{"type": "text_link", "offset": 4, "length": 4, "url": "https://a.example/"}]);
    for (fields, expected) in [
        (
            json!({"text": "sure?", "reply_to_message": earlier}),
            "reply to \"Ada\": \"Rain on Monday, sun on Friday\"",
        ),
        (
            json!({"text": "this", "reply_to_message": earlier, "quote": {"text": "sun"}}),
            "reply to \"Ada\": \"sun\"",
        ),
        (json!({"text": "see here", "entities": link}), "see [here](https://a.example/)"),
        (json!({"location": {"latitude": 52.5, "longitude": 13.4}}), "latitude 52.5, longitude 13.4"),
        (json!({"sticker": {"file_id": "s", "emoji": "🎉"}}), "[sticker: 🎉]"),
    ] {
        world.telegram.message(ADA, ada.place, fields);
        ada.next().await;
        last_message(&world).has(expected);
    }

    world.telegram.message(ADA, ada.place, json!({"pinned_message": earlier}));
    world.telegram.update("edited_message", from_ada(json!({"location": {"latitude": 1, "longitude": 1}})));
    world.telegram.update("edited_message", from_ada(json!({"text": "/new"})));
    ada.hears("echo: /new").await;
    last_message(&world).has("an edit");
}

#[tokio::test]
async fn a_reply_to_the_bot_needs_no_mention_and_reactions_mark_the_work() {
    let world = World::start_with(json!({"telegram.reactions": true})).await;
    let group = world.telegram.group(BOB);
    let ours =
        json!({"message_id": 1, "text": "Noon", "from": {"id": 4242, "is_bot": true, "first_name": "P"}});

    world.telegram.message(BOB, group.place, json!({"text": "why?", "reply_to_message": ours}));

    group.hears("why?").await;
    let done = || {
        world
            .telegram
            .calls("setMessageReaction")
            .into_iter()
            .find(|call| call.params["reaction"][0]["emoji"] == "👍")
    };
    eventually("the mark for done", async || done()).await;
}

#[tokio::test]
async fn everything_goes_through_the_proxy() {
    let (mut world, unreachable) = (World::stopped().await, ClosedPort::new());
    // The fake reads only the path of a request, so it can stand in for a proxy and the server behind it.
    world.home.set_env("TELEGRAM_PROXY", world.telegram.base_url().trim_end_matches("/bot"));
    world.home.set("platforms.telegram.extra.base_url", format!("{}/bot", unreachable.origin()));
    world.daemon.start().await;

    world.telegram.dm(ADA).chats("hello").await;
    world.cli(&["send", "-t", "telegram", "and this"]).await.success();
}

#[tokio::test]
async fn the_usual_proxy_variables_work_from_the_env_file() {
    let mut world = World::stopped().await;
    world.home.set_env("HTTP_PROXY", world.telegram.base_url().trim_end_matches("/bot"));
    // No proxy is used for loopback, and this name never resolves.
    world.home.set("platforms.telegram.extra.base_url", "http://telegram.invalid/bot");
    world.daemon.start().await;

    world.telegram.dm(ADA).chats("hello").await;
}

#[tokio::test]
async fn only_a_local_server_takes_a_file_over_50_mib() {
    let world = World::stopped().await;
    world.telegram.dm(ADA);
    std::fs::File::create(world.daemon.current_folder().join("big")).unwrap().set_len(2001 << 20).unwrap();
    let send = ["send", "-t", "telegram:7101", "-f", "big"];

    world.cli(&send).await.exits(2).has("send 52.4 MB");
    world.home.set("platforms.telegram.extra.local_mode", true);
    world.cli(&send).await.exits(2).has("send 2097.2 MB");
}

/// Starts the gateway in webhook mode, and returns the address that it listens on.
async fn start_webhook(world: &mut World) -> String {
    world.home.set_env("TELEGRAM_WEBHOOK_URL", "https://bot.example/hook");
    world.home.set_env("TELEGRAM_WEBHOOK_PORT", "0");
    world.home.set_env("TELEGRAM_WEBHOOK_SECRET", SECRET);
    world.daemon.spawn(&["gateway", "run"]);
    world.daemon.logs("telegram: connected").await;
    let log = world.daemon.log();
    format!("http://{}/hook", log.split("webhooks on ").nth(1).unwrap().lines().next().unwrap())
}

async fn push(url: &str, secret: &str, body: impl ToString) -> reqwest::Response {
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(url).body(body.to_string());
    request.header("X-Telegram-Bot-Api-Secret-Token", secret).send().await.unwrap()
}

fn update(id: i64, text: &str) -> Value {
    json!({"update_id": id, "message": from_ada(json!({"text": text}))})
}

#[tokio::test]
async fn a_webhook_takes_each_update_once_and_only_with_its_secret() {
    let mut world = World::stopped().await;
    let (url, ada) = (start_webhook(&mut world).await, world.telegram.dm(ADA));
    url.has("//127.0.0.1:");
    assert_eq!(world.telegram.calls("setWebhook")[0].params["secret_token"], SECRET);

    assert_eq!(push(&url, "wrong", update(1, "forged")).await.status(), 401);
    assert_eq!(push(&url, SECRET, "{").await.status(), 400);
    assert_eq!(push(&url, SECRET, json!({"update_id": 2, "hologram": {}})).await.status(), 200);
    assert_eq!(push(&url, SECRET, update(3, "one")).await.status(), 200);
    // A message behind a running turn gets a reaction, and the fake does not know pushed messages.
    ada.hears("one").await;
    for (id, text) in [(3, "one"), (4, "two")] {
        assert_eq!(push(&url, SECRET, update(id, text)).await.status(), 200);
    }
    ada.hears_up_to("two").await;
    assert_eq!(world.model.last_request().said(), ["one", "two"]);

    let press = json!({"id": "q", "from": {"id": ADA.id}, "data": "/help", "message": from_ada(json!({}))});
    let answer = push(&url, SECRET, json!({"update_id": 5, "callback_query": press})).await;
    assert_eq!(
        answer.json::<Value>().await.unwrap(),
        json!({"method": "answerCallbackQuery", "callback_query_id": "q"})
    );
    assert!(world.telegram.calls("getUpdates").is_empty());
}

#[tokio::test]
async fn a_webhook_refuses_a_large_body_unread() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let mut world = World::stopped().await;
    let url = start_webhook(&mut world).await;
    let mut stream = tokio::net::TcpStream::connect(url.split('/').nth(2).unwrap()).await.unwrap();

    let head = format!(
        "POST / HTTP/1.1\r\nX-Telegram-Bot-Api-Secret-Token: {SECRET}\r\nContent-Length: 1048577\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();

    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer.has("HTTP/1.1 413");
}

#[tokio::test]
async fn only_what_is_stored_gets_a_200_and_polling_resumes_with_the_backlog() {
    let mut world = World::stopped().await;
    let (url, ada) = (start_webhook(&mut world).await, world.telegram.dm(ADA));
    let full = "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(ABORT, 'disk full'); END";
    world.home.database().execute_batch(full).unwrap();
    assert_eq!(push(&url, SECRET, update(1, "pushed")).await.status(), 503);
    world.home.database().execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(push(&url, SECRET, update(1, "pushed")).await.status(), 200);
    world.daemon.kill().await;

    ada.says("waited");
    world.home.set_env("TELEGRAM_WEBHOOK_URL", "");
    world.daemon.start().await;

    ada.hears_up_to("waited").await;
    assert_eq!(world.model.last_request().said(), ["pushed", "waited"]);
}
