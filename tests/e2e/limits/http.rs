//! The ports of the API, the dashboard and webhooks.

mod api;
mod dashboard;
mod templates;

use std::time::Duration;

use ring::hmac;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{KIB, MIB, count, edge, letters, nested, numbered, padded};
use crate::harness::{ADA, Fault, Reply, Words, World, eventually, in_time, stretched};

const KEY: &str = "sixteen-letters!";

struct Port {
    address: String,
    /// The header that lets a request in.
    pass: String,
}

impl Port {
    async fn logged(world: &World, words: &str, pass: String) -> Self {
        let address = async || Some(world.daemon.log().split_once(words)?.1.split_once('\n')?.0.to_owned());
        Self { address: eventually(words, address).await, pass }
    }

    fn head(&self, route: &str, headers: &str, length: usize) -> String {
        let Self { address, pass } = self;
        format!("{route} HTTP/1.0\r\nHost: {address}\r\n{pass}\r\nContent-Length: {length}\r\n{headers}\r\n")
    }

    /// The whole answer. A server that refuses early may close while we still write.
    async fn send(&self, request: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).await.unwrap(), Vec::new());
        stream.write_all(request.as_bytes()).await.ok();
        in_time("the answer", stream.read_to_end(&mut answer)).await.ok();
        String::from_utf8(answer).unwrap()
    }

    async fn ask(&self, route: &str, headers: &str, body: &str) -> String {
        self.send(&(self.head(route, headers, body.len()) + body)).await
    }
}

async fn api() -> (World, Port) {
    let mut world = World::stopped().await;
    world.home.set_env("API_SERVER_KEY", KEY);
    world.home.set_env("API_SERVER_PORT", "0");
    world.model.otherwise(|_| Reply::say("Read."));
    world.daemon.start().await;
    let port = Port::logged(&world, "for the API on ", format!("Authorization: Bearer {KEY}")).await;
    (world, port)
}

async fn webhooks(mut extra: Value) -> (World, Port) {
    let mut world = World::stopped().await;
    (extra["port"], extra["secret"]) = (0.into(), KEY.into());
    extra["routes"]["ci"] = json!({"prompt": "{a}"});
    extra["routes"]["news"] = json!({"deliver": "telegram:7101", "deliver_only": true});
    world.home.set("platforms.webhook", json!({"enabled": true, "extra": extra}));
    world.daemon.start().await;
    let port = Port::logged(&world, "for webhooks on ", format!("X-Gitlab-Token: {KEY}")).await;
    (world, port)
}

fn says(content: impl Into<Value>) -> String {
    json!({"messages": [{"role": "user", "content": content.into()}]}).to_string()
}

#[tokio::test]
async fn a_request_to_the_api() {
    const CHAT: &str = "POST /v1/chat/completions";
    let (_world, api) = api().await;
    type Row = (usize, &'static str, fn(usize) -> String);
    let bodies: [Row; 4] = [
        (10_000_000, " 413 *10 MB*send less", |n| stretched(says("Hello"), n)),
        (10, " 400 *more than 10 files", |n| says(vec![json!({"type": "file", "file_data": "VGVh"}); n])),
        (10_000, " 400 *more than 10000 messages", |n| {
            json!({"messages": vec![json!({"role": "user", "content": "Hi"}); n]}).to_string()
        }),
        (127, " 400 *127 levels*flatter", |n| {
            format!(r#"{{"a": {}, {}"#, nested(n - 1), &says("Hello")[1..])
        }),
    ];
    for (limit, refusal, body) in bodies {
        edge(limit, "Read.", refusal, async |n| api.ask(CHAT, "", &body(n)).await).await;
    }
    for (name, limit) in
        [("Idempotency-Key", 256), ("X-Hermes-Session-Key", 256), ("X-Hermes-Session-Id", 128)]
    {
        edge(limit, "Read.", &format!(" 400 *up to {limit}"), async |n| {
            api.ask(CHAT, &format!("{name}: {}\r\n", letters(n)), &says("Hello")).await
        })
        .await;
    }
}

#[tokio::test]
async fn the_head_of_a_request() {
    for (_world, port) in [api().await, webhooks(json!({})).await] {
        let bare = port.head("GET /health", "", 0).len();
        edge(32 * KIB, " 200 ", " 431 ", async |n| {
            port.ask("GET /health", &(padded("Note: ", n - bare - 2) + "\r\n"), "").await
        })
        .await;
        edge(100, " 200 ", " 431 ", async |n| {
            port.ask("GET /health", &"Note: a\r\n".repeat(n - 3), "").await
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "waits 10 s for each port"]
async fn silent_connections_give_way() {
    for ((_world, port), most) in [(api().await, 256), (webhooks(json!({})).await, 128)] {
        let mut silent = Vec::new();
        for _ in 0..most {
            port.ask("GET /health", "", "").await.has(" 200 ");
            silent.push(TcpStream::connect(&port.address).await.unwrap());
        }
        port.ask("GET /health", "", "").await.has(" 200 ");
        assert_eq!(silent[0].try_read(&mut [0]).unwrap(), 0, "it was answered before a place was free");
    }
}

#[tokio::test]
#[ignore = "waits 120 s"]
async fn a_body_that_never_comes() {
    let ((_first, api), (_second, webhooks)) = (api().await, webhooks(json!({})).await);
    let stall = async |port: &Port, route: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(&port.address).await.unwrap(), String::new());
        stream.write_all(port.head(route, "", 10).as_bytes()).await.unwrap();
        timeout(Duration::from_secs(180), stream.read_to_string(&mut answer)).await.unwrap().unwrap();
        answer
    };
    let answers =
        tokio::join!(stall(&api, "POST /v1/chat/completions"), stall(&webhooks, "POST /webhooks/ci"));
    answers.0.has(" 400 ");
    assert_eq!(answers.1, "");
}

#[tokio::test]
async fn the_dashboard() {
    let world = World::start().await;
    let browser = world.browser().await;
    let pass = format!("Origin: http://{}\r\nCookie: {}", browser.address, browser.cookie);
    let port = Port { address: browser.address.clone(), pass };

    for (query, limit) in
        [("logs?limit", 2000), ("outbox?limit", 1000), ("people?limit", 1000), ("overview?days", 366)]
    {
        edge(limit, " 200 ", &format!(" 400 *{limit}"), async |n| {
            port.ask(&format!("GET /api/{query}={n}"), "", "").await
        })
        .await;
    }
    edge(256, " 404 ", " 400 ", async |n| {
        port.ask(&format!("DELETE /api/settings/{}", letters(n)), "", "").await
    })
    .await;
    edge(MIB, " 200 ", " 413 *1 MiB*send less", async |n| {
        port.ask("PUT /api/settings/agent.max_turns", "", &stretched(json!({"value": "5"}).to_string(), n))
            .await
    })
    .await;
    edge(4 * KIB, " 200 ", " 400 ", async |n| {
        port.ask("POST /api/login", "", &stretched(json!({"token": browser.token}).to_string(), n)).await
    })
    .await;
}

#[tokio::test]
async fn a_webhook() {
    const ROUTE: &str = "POST /webhooks/ci";
    let (world, port) = webhooks(json!({})).await;

    edge(127, " 202 ", " 400 *127 levels*flatter", async |n| port.ask(ROUTE, "", &nested(n)).await).await;
    edge(16_000, "qq", "q…", async |n| {
        let mark = format!("Size {n} ");
        port.ask(ROUTE, "", &json!({"a": padded(&mark, n)}).to_string()).await;
        let asked = async || world.model.requests().into_iter().find(|request| request.mentions(&mark));
        eventually("the turn", asked).await.texts("user").concat()
    })
    .await;

    // A signed time ahead of the clock comes nearer while the test runs, and one behind it recedes.
    let stranger = Port { address: port.address.clone(), pass: "Note: a".to_owned() };
    for (ahead, answer) in [(300, " 202 "), (-301, "more than 300 s")] {
        let time = chrono::Utc::now().timestamp() + ahead;
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY.as_bytes()), format!("{time}.{{}}").as_bytes());
        let headers =
            format!("X-Webhook-Timestamp: {time}\r\nX-Webhook-Signature-V2: {}\r\n", hex::encode(tag));
        stranger.ask(ROUTE, &headers, "{}").await.has(answer);
    }
}

#[tokio::test]
async fn the_size_of_a_webhook() {
    for (settings, limit) in [(json!({}), MIB), (json!({"max_body_bytes": 2 * MIB}), 2 * MIB)] {
        let (_world, port) = webhooks(settings).await;
        port.ask("POST /webhooks/ci", "", &stretched("{}".into(), limit)).await.has(" 202 ");
        let refusal = port.send(&port.head("POST /webhooks/ci", "", limit + 1)).await;
        refusal.has(" 413 ").has(&format!("{limit} bytes"));
    }
}

#[tokio::test]
async fn webhooks_for_a_chat_that_takes_nothing() {
    let (world, port) = webhooks(json!({"rate_limit": 1000})).await;
    world.telegram.dm(ADA);
    world.telegram.inject(Fault::RateLimit(3600).on("sendMessage"));
    let post = async |_| port.ask("POST /webhooks/news", "", "{}").await;
    for n in 1..500 {
        post(n).await.has(" 200 ");
    }
    edge(500, " 200 ", " 429 *500 messages*try later", post).await;
}

#[tokio::test]
async fn many_webhooks() {
    for (rate_limit, limit, refusal) in
        [(5, 5, "5 requests a minute*rate_limit"), (1000, 100, "100 turns*waiting")]
    {
        let (world, port) = webhooks(json!({"rate_limit": rate_limit})).await;
        let _holds = numbered(limit, |_| world.model.will_hold(Reply::say("Never.")));
        let post = async |_| port.ask("POST /webhooks/ci", "", "{}").await;
        for n in 1..limit {
            post(n).await.has(" 202 ");
        }
        edge(limit, " 202 ", &format!(" 429 *retry-after*{refusal}"), post).await;
    }
}

#[tokio::test]
#[ignore = "runs a turn on 4 MiB"]
async fn the_longest_message() {
    let (_world, api) = api().await;
    edge(4 * MIB, "Read.", " 400 *4 MiB*as a file", async |n| {
        api.ask("POST /v1/chat/completions", "", &says(letters(n))).await
    })
    .await;
}

#[tokio::test]
async fn how_long_a_repeated_webhook_is_known() {
    let (world, port) = webhooks(json!({})).await;
    let post = async || port.ask("POST /webhooks/ci", "X-Request-Id: first\r\n", "{}").await;
    post().await.has(" 202 ");
    edge(59, "duplicate", " 202 ", async |minutes| {
        let time = chrono::Utc::now().timestamp_millis() - minutes as i64 * 60_000 - 1;
        world.home.database().execute("UPDATE webhook_receipts SET received_at = ?", [time]).unwrap();
        post().await
    })
    .await;
    assert_eq!(count(&world, "SELECT count(*) FROM inbox"), 2);
}
