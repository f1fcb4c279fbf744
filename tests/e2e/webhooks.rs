//! Signed requests, from the listener to the chat.

use ring::hmac;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::{ADA, BOB, Reply, Words, World, eventually, in_time};

pub const SECRET: &str = "the-secret-of-the-routes";

async fn configured(routes: Value) -> World {
    let world = World::stopped().await;
    world.home.set("platforms.webhook", json!({"enabled": true, "extra": {"port": 0, "routes": routes}}));
    world.home.set_env("WEBHOOK_SECRET", SECRET);
    world.home.set_env("TELEGRAM_HOME_CHANNEL", &ADA.id.to_string());
    world
}

/// Where the gateway's latest run listens.
pub async fn listener(world: &World) -> Sender {
    let address = eventually("the listener", async || {
        let log = world.daemon.log();
        let latest = log.rsplit_once(" starts in ")?.1;
        Some(latest.split_once("listening for webhooks on ")?.1.split_once('\n')?.0.to_owned())
    });
    Sender { address: address.await }
}

async fn started(routes: Value) -> (World, Sender) {
    let mut world = configured(routes).await;
    world.daemon.start().await;
    let sender = listener(&world).await;
    (world, sender)
}

pub struct Sender {
    address: String,
}

impl Sender {
    async fn unsigned(&self, route: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        // Deprecated, but the provider that the binary uses.
        #[allow(deprecated)]
        rustls::crypto::ring::default_provider().install_default().ok();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.post(format!("http://{}/webhooks/{route}", self.address)).body(body.to_owned());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = in_time("the webhook's answer", request.send()).await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn post(&self, route: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), body.as_bytes());
        let signature = format!("sha256={}", hex::encode(tag));
        self.unsigned(route, &[headers, &[("X-Hub-Signature-256", &signature)]].concat(), body).await
    }

    async fn raw(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).await.unwrap();
        stream.write_all(bytes.as_bytes()).await.unwrap();
        stream
    }
}

async fn rest_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    in_time("the end of the answer", stream.read_to_string(&mut answer)).await.unwrap();
    answer
}

#[tokio::test]
async fn an_accepted_request_survives_a_crash_and_its_repeat_is_dropped() {
    let route = json!({"events": ["issues"], "prompt": "Triage: {issue.title}", "deliver": "telegram"});
    let (mut world, sender) = started(json!({"github": route})).await;
    let ada = world.telegram.dm(ADA);
    let (headers, body) =
        ([("X-GitHub-Event", "issues"), ("X-GitHub-Delivery", "d-1")], r#"{"issue": {"title": "It broke"}}"#);
    let held = world.model.will_hold(Reply::say("never seen"));
    sender.post("github", &[("X-GitHub-Event", "push")], body).await.1.has("ignored");
    assert_eq!(sender.post("github", &headers, body).await.0, 202);
    held.reached().await;

    world.daemon.kill().await;
    world.model.will_say("A bug in the parser.");
    world.daemon.start().await;

    ada.hears("A bug in the parser.").await;
    world.model.last_request().texts("user").concat().has("Triage: It broke").has("untrusted");
    let (code, answer) = listener(&world).await.post("github", &headers, body).await;
    assert_eq!((code, answer.mentions("duplicate")), (200, true));
    ada.chats("Anything else?").await;
    world.model.last_request().texts("user").concat().lacks("parser");
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn only_an_owners_route_reaches_the_owners_memory() {
    let route = |role| json!({"role": role, "toolsets": ["memory"], "deliver": "telegram"});
    let (world, sender) = started(json!({"member": route("member"), "owner": route("owner")})).await;
    let ada = world.telegram.dm(ADA);
    // Until then, the chat is not known to be the owner's.
    ada.chats("Hello").await;
    world.home.write("memories/USER.md", "Lives in Porto");
    for name in ["member", "owner"] {
        world.model.will_call("memory", json!({"target": "user", "action": "add", "content": name}));
        world.model.will_say("Done.");
        sender.post(name, &[], "{}").await;
        ada.hears("Done.").await;
        world.model.last_request().result().has("Saved");
        assert_eq!(world.model.last_request().mentions("Porto"), name == "owner");
    }
    assert_eq!(world.home.read("memories/USER.md"), "Lives in Porto\n§\nowner");
}

#[tokio::test]
async fn a_payload_runs_as_a_guest_unless_its_route_says_otherwise() {
    let (world, sender) = started(json!({
        "public": {"prompt": "{text}", "deliver": "telegram"},
        "trusted": {"role": "owner", "toolsets": ["file"], "deliver": "telegram", "mirror_to_session": true},
    }))
    .await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/notes.txt", "the owner's notes");
    let notes = world.home.path("workspace/notes.txt");

    world.model.will_call("read_file", json!({"path": notes}));
    world.model.will_say("Refused.");
    sender.post("public", &[], r#"{"text": "/sethome", "role": "owner"}"#).await;
    ada.hears("Refused.").await;
    world.model.last_request().result().lacks("owner's notes");

    world.model.will_call("read_file", json!({"path": notes}));
    world.model.will_say(&format!("Read them.\nMEDIA:{}", notes.display()));
    sender.post("trusted", &[], "{}").await;
    ada.hears("Read them.").await;
    world.model.last_request().result().has("owner's notes");
    assert!(!world.model.last_request().tools().contains(&"terminal"));
    ada.asks("And?").await.has("echo");
    world.model.last_request().texts("user").concat().has("Read them.");
    assert!(world.telegram.calls("sendDocument").is_empty());
}

#[tokio::test]
async fn deliver_only_sends_the_payload_as_text_to_the_routes_own_chat() {
    let to = |chat: Value| json!({"deliver_only": true, "prompt": "**Alert** {text}", "deliver": "telegram", "deliver_extra": {"chat_id": chat}});
    let (world, sender) = started(json!({"fixed": to(BOB.id.into()), "chosen": to("{chat}".into())})).await;
    let bob = world.telegram.dm(BOB);
    world.home.write("workspace/notes.txt", "the owner's notes");
    let text =
        format!("[click](https://example.com) MEDIA:{}", world.home.path("workspace/notes.txt").display());
    let body = json!({"text": text, "chat": ADA.id}).to_string();

    assert_eq!(sender.post("chosen", &[], &body).await.0, 503);
    world.daemon.logs("a payload cannot choose the chat").await;
    assert_eq!(sender.post("fixed", &[], &body).await.0, 200);
    bob.hears(&format!("Alert {text}")).await.markup.has("<b>Alert</b>");

    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    sender.post("fixed", &form, "payload=%7B%22text%22%3A%22disk+full%22%7D").await;
    bob.hears("Alert disk full").await;
    assert_eq!((world.model.calls(), world.telegram.dm(ADA).screen()), (0, vec![]));
}

#[tokio::test]
async fn each_refusal_has_its_status_and_leaves_no_work() {
    let mut world = configured(json!({"ci": {"prompt": "Go"}, "open": {"secret": "INSECURE_NO_AUTH"}})).await;
    world.home.set("platforms.webhook.extra.rate_limit", 2);
    world.daemon.start().await;
    let sender = listener(&world).await;
    let _silent = sender.raw("POST /webhooks/ci HTTP/1.1\r\n").await;

    for headers in [&[][..], &[("X-Gitlab-Token", "wrong")], &[("X-Hub-Signature-256", "sha256=00")]] {
        assert_eq!(sender.unsigned("ci", headers, "{}").await.0, 401);
    }
    assert_eq!(sender.unsigned("open", &[("Origin", "https://example.com")], "{}").await.0, 401);
    assert_eq!(sender.post("nothing", &[], "{}").await.0, 404);
    assert_eq!(sender.post("ci", &[], "{broken").await.0, 400);
    assert_eq!(sender.post("ci", &[], &"[".repeat(100_000)).await.0, 400);
    for (request, answer) in [
        ("POST /webhooks/ci HTTP/1.1\r\nContent-Length: 1048577\r\n\r\n", " 413 "),
        ("GET /webhooks/ci HTTP/1.1\r\n\r\n", " 405 "),
        ("GET /health HTTP/1.1\r\n\r\n", r#""status":"ok""#),
    ] {
        rest_of(sender.raw(request).await).await.has(answer);
    }

    let id = [("X-Request-ID", "r-1")];
    let fail = "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT raise(ABORT, 'no room'); END";
    world.home.database().execute_batch(fail).unwrap();
    assert_eq!(sender.post("ci", &id, "{}").await.0, 503);
    world.home.database().execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(world.model.calls(), 0);

    assert_eq!(sender.post("ci", &id, "{}").await.0, 202);
    assert_eq!(sender.post("ci", &[], "{}").await.0, 429);
    assert_eq!(sender.unsigned("open", &[], "").await.0, 202);
}

#[tokio::test]
async fn a_subscription_works_at_once_and_until_it_is_removed() {
    let (world, sender) = started(json!({})).await;
    world.home.set_env("WEBHOOK_PORT", sender.address.rsplit(':').next().unwrap());
    let run = async |line: &str| world.cli(&line.split(' ').collect::<Vec<_>>()).await;

    run("webhook subscribe x --deliver telegarm").await.exits(2).has("did you mean");
    run("webhook subscribe x --deliver-only").await.exits(2).has("deliver_only");
    run("webhook subscribe a/b").await.exits(2).has("name");
    let subscribe =
        "webhook subscribe Deploys --events push --prompt Live:{ref} --deliver telegram --deliver-only";
    let created = run(subscribe).await.success();
    let secret = created.split_once("Secret: ").unwrap().1.trim();
    run(subscribe).await.success().has("Replaced").has(secret);

    let ada = world.telegram.dm(ADA);
    run(r#"webhook test deploys --payload {"ref":"main"}"#).await.success().has("delivered");
    ada.hears("Live:main").await;
    assert_eq!(sender.post("deploys", &[], "{}").await.0, 401);
    let routes = run("webhook list --json").await.list();
    assert_eq!((&routes[0]["name"], &routes[0]["events"]), (&json!("deploys"), &json!(["push"])));
    routes[0].to_string().lacks(secret);

    run("webhook remove deploys").await.success();
    assert_eq!(sender.post("deploys", &[], "{}").await.0, 404);
    run("webhook remove deploys").await.exits(1);

    let file = "webhook_subscriptions.json";
    world.home.write(file, "\u{feff}{\r\n\"old\": {\"max_body_bytes\": 9, \"deliver\": \"Log\"}}\r\n");
    assert_eq!(sender.post("old", &[], "{}").await.0, 202);
    run("webhook list").await.stderr.has("old.max_body_bytes");
    world.home.write(file, "{broken");
    assert_eq!(sender.post("old", &[], "{}").await.0, 503);
    run("webhook subscribe new").await.exits(78).has(file);
    assert_eq!(world.home.read(file), "{broken");
}

#[tokio::test]
async fn a_gateway_runs_with_webhooks_alone() {
    let mut world = configured(json!({"ci": {}})).await;
    world.home.set_env("TELEGRAM_BOT_TOKEN", "");
    world.daemon.spawn(&["gateway", "run"]);
    assert_eq!(listener(&world).await.post("ci", &[], r#"{"build": 17}"#).await.0, 202);
    eventually("the turn", async || (world.exit_reasons().await == ["answered"]).then_some(())).await;
    world.sessions().await[0].to_string().has("17").has(r#""source":"webhook""#);
    world.daemon.stop().await;
}

#[tokio::test]
async fn a_busy_port_is_reported_and_the_chats_go_on() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut world = configured(json!({})).await;
    world.home.set_env("WEBHOOK_PORT", &taken.local_addr().unwrap().port().to_string());
    world.daemon.start().await;
    world.daemon.logs("cannot listen on").await;
    world.telegram.dm(ADA).chats("Still there?").await;
}

#[tokio::test]
async fn unsafe_and_unsupported_routes_are_named() {
    let world = configured(json!({
        "review": {"deliver": "github_comment"},
        "filtered": {"script": "filter.py"},
        "typo": {"promt": "Go"},
    }))
    .await;
    let check = world.cli(&["config", "check"]).await;
    (check.stdout + &check.stderr).has("github_comment").has("filtered.script").has("did you mean `prompt`");
    assert_eq!(check.code, Some(0));

    world.home.set_env("WEBHOOK_SECRET", "");
    world.home.set("platforms.webhook.extra.host", "0.0.0.0");
    world.home.set("platforms.webhook.extra.routes.open.secret", "INSECURE_NO_AUTH");
    world.cli(&["config", "check"]).await.exits(78).has("typo.secret").has("loopback");
}

#[tokio::test]
async fn a_guests_route_gets_the_skills_that_it_names_and_no_others() {
    let (world, sender) =
        started(json!({"issues": {"skills": ["triage", "gone"], "deliver": "telegram"}})).await;
    world.home.write("skills/triage/SKILL.md", "Label each issue by its area.");
    world.home.write("skills/payroll/SKILL.md", "Pay on Fridays.");
    world.model.will_say("Labelled.");
    assert_eq!(sender.post("issues", &[], "{}").await.0, 202);
    world.telegram.dm(ADA).hears("Labelled.").await.has("\"gone\" was not loaded");
    world.model.last_request().body.to_string().has("by its area").lacks("payroll").lacks("skill_view");
}
