//! The gateway on Synapse itself, with matrix-nio as the people.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::from_script;
use crate::harness::model::Hold;
use crate::harness::{Fault, Reply, Words, World, eventually, in_time, serve};

const PASSWORD: &str = "a-password-for-this-run";

struct Person {
    id: String,
    token: String,
    process: tokio::sync::Mutex<(Child, Lines<BufReader<ChildStdout>>)>,
}

impl Person {
    async fn register(name: &str) -> Self {
        let mut python = Command::new(from_script("INTEROP_MATRIX_PYTHON"));
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/matrix_person.py"));
        let name = format!("{name}{}", rand::random::<u32>());
        python.args([&from_script("INTEROP_MATRIX_URL"), &name, PASSWORD]).env_clear().kill_on_drop(true);
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (id, token) = serde_json::from_value(next(&mut lines).await).unwrap();
        Self { id, token, process: (child, lines).into() }
    }

    async fn does(&self, call: Value) -> Value {
        let (child, lines) = &mut *self.process.lock().await;
        child.stdin.as_mut().unwrap().write_all(format!("{call}\n").as_bytes()).await.unwrap();
        next(lines).await
    }

    async fn posts(&self, room: &Value, content: Value) -> Value {
        self.does(json!(["send", room, "m.room.message", content])).await
    }

    async fn says(&self, room: &Value, text: &str) -> Value {
        self.posts(room, json!({"msgtype": "m.text", "body": text})).await
    }

    async fn sends_file(&self, room: &Value, content: &str, caption: &str) {
        let url = self.does(json!(["upload", content])).await;
        self.posts(room, json!({"msgtype": "m.file", "filename": "notes.bin", "body": caption, "url": url}))
            .await;
    }
}

async fn next(lines: &mut Lines<BufReader<ChildStdout>>) -> Value {
    let line = in_time("matrix-nio", lines.next_line()).await.unwrap();
    serde_json::from_str(&line.expect("matrix-nio has ended; its error is above")).unwrap()
}

/// What passes between the gateway and Synapse.
#[derive(Default)]
struct Wire {
    requests: Vec<String>,
    /// For the next message that the bot sends. It is taken out when it strikes.
    fault: Option<Fault>,
}

async fn relay(wire: Arc<Mutex<Wire>>) -> String {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let forward = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let fault = {
            let mut wire = wire.lock().unwrap();
            wire.requests.push(uri.to_string());
            wire.fault.take_if(|_| uri.path().contains("/send/m.room.message/"))
        };
        if fault == Some(Fault::Stall) {
            std::future::pending::<()>().await;
        }
        let url = format!("{}{uri}", from_script("INTEROP_MATRIX_URL"));
        let Ok(answer) = client.request(method, url).headers(headers).body(body).send().await else {
            return (StatusCode::BAD_GATEWAY, Bytes::new());
        };
        if fault.is_some() {
            std::future::pending::<()>().await;
        }
        (answer.status(), answer.bytes().await.unwrap())
    };
    serve(axum::Router::new().fallback(move |method, uri, headers, body| {
        let forward = forward.clone();
        async move { forward(method, uri, headers, body).await }
    }))
    .await
}

/// Ada is the owner, and has invited the bot to `dm`.
struct Scene {
    world: World,
    wire: Arc<Mutex<Wire>>,
    bot: String,
    ada: Person,
    dm: Value,
}

impl Scene {
    async fn stopped() -> Self {
        let (world, wire) = (World::stopped().await, Arc::<Mutex<Wire>>::default());
        let (bot, ada) = tokio::join!(Person::register("bot"), Person::register("ada"));
        world.home.set_env("MATRIX_HOMESERVER", &relay(wire.clone()).await);
        world.home.set_env("MATRIX_ACCESS_TOKEN", &bot.token);
        world.home.set_env("MATRIX_ALLOWED_USERS", &ada.id);
        let dm = ada.does(json!(["create", [bot.id], false])).await;
        Self { world, wire, bot: bot.id, ada, dm }
    }

    /// Ada writes before the bot has accepted, as people do.
    async fn start(&mut self) {
        self.ada.says(&self.dm, "Hello").await;
        self.world.daemon.start().await;
        self.hears(&self.dm, "echo: Hello").await;
    }

    fn requests(&self, part: &str) -> usize {
        self.wire.lock().unwrap().requests.iter().filter(|request| request.contains(part)).count()
    }

    async fn contents(&self, room: &Value) -> Vec<Value> {
        let events = self.ada.does(json!(["read", room, self.bot])).await;
        events.as_array().unwrap().iter().map(|event| event["content"].clone()).collect()
    }

    async fn screen(&self, room: &Value) -> Vec<String> {
        self.contents(room)
            .await
            .iter()
            .filter_map(|content| content["body"].as_str().map(str::to_owned))
            .collect()
    }

    async fn hears(&self, room: &Value, words: &str) -> Value {
        let has_them = |content: &Value| content["body"].as_str().is_some_and(|body| body.mentions(words));
        eventually(&format!("{words:?} in the room"), async || {
            self.contents(room).await.into_iter().find(has_them)
        })
        .await
    }

    async fn chats(&self, text: &str) {
        self.ada.says(&self.dm, text).await;
        self.hears(&self.dm, &format!("echo: {text}")).await;
    }

    async fn sees_bot_join(&self, room: &Value) {
        let is_in = async || {
            self.ada.does(json!(["members", room])).await.to_string().contains(&self.bot).then_some(())
        };
        eventually("the bot to join", is_in).await;
    }

    /// With Ada, the bot and this guest.
    async fn group(&self, guest: &Person) -> Value {
        let room = self.ada.does(json!(["create", [self.bot, guest.id], false])).await;
        guest.does(json!(["join", room])).await;
        self.sees_bot_join(&room).await;
        room
    }

    fn mention(&self, text: &str) -> Value {
        json!({"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [self.bot]}})
    }
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn a_kill_in_a_turn_or_around_a_send_loses_and_doubles_nothing() {
    let mut scene = Scene::stopped().await;
    scene.world.home.set_env("MATRIX_ACCESS_TOKEN", "");
    scene.world.home.set_env("MATRIX_USER_ID", &scene.bot);
    scene.world.home.set_env("MATRIX_PASSWORD", PASSWORD);
    scene.start().await;

    let hold = scene.world.model.will_hold(Reply::say("Never sent."));
    scene.ada.says(&scene.dm, "In a turn").await;
    hold.reached().await;
    scene.world.daemon.kill().await;
    scene.world.daemon.start().await;
    scene.hears(&scene.dm, "In a turn").await;
    for (fault, text) in [(Fault::Stall, "Before the send"), (Fault::TakenUnanswered, "After the send")] {
        scene.wire.lock().unwrap().fault = Some(fault.clone());
        scene.ada.says(&scene.dm, text).await;
        eventually("the send", async || scene.wire.lock().unwrap().fault.is_none().then_some(())).await;
        if fault == Fault::TakenUnanswered {
            scene.hears(&scene.dm, text).await;
        }
        scene.world.daemon.kill().await;
        scene.world.daemon.start().await;
        scene.hears(&scene.dm, text).await;
    }
    scene.chats("Thanks").await;

    let said = ["Hello", "In a turn", "Before the send", "After the send", "Thanks"];
    assert_eq!(scene.screen(&scene.dm).await, said.map(|text| format!("echo: {text}")));
    assert_eq!(scene.world.model.calls(), 6, "only the turn that was cut off runs twice");
    assert_eq!(
        scene.requests("/send/m.room.message/"),
        6,
        "the message that arrived is found, not sent again"
    );
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn what_is_sent_during_downtime_is_answered_once() {
    let mut scene = Scene::stopped().await;
    scene.start().await;
    let eve = Person::register("eve").await;
    let group = scene.group(&eve).await;
    scene.chats("Before").await;
    scene.world.daemon.stop().await;

    scene.ada.says(&scene.dm, "Meanwhile").await;
    scene.ada.posts(&group, scene.mention("A buried question")).await;
    for _ in 0..120 {
        eve.says(&group, "Chatter").await;
    }
    scene.world.daemon.start().await;
    scene.hears(&scene.dm, "Meanwhile").await;
    scene.hears(&group, "A buried question").await;
    scene.world.daemon.restart().await;
    scene.chats("After").await;

    assert_eq!(
        scene.screen(&scene.dm).await,
        ["Hello", "Before", "Meanwhile", "After"].map(|it| format!("echo: {it}"))
    );
    assert_eq!((scene.screen(&group).await.len(), scene.world.model.calls()), (1, 5));
    assert!(scene.requests("&to=") >= 2, "the gap is longer than a page");
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn a_stranger_gets_no_visit_no_download_and_no_model_call() {
    let mut scene = Scene::stopped().await;
    scene.start().await;
    let eve = Person::register("eve").await;
    let hers = eve.does(json!(["create", [scene.bot], false])).await;
    eve.says(&hers, "Let me in").await;
    let group = scene.group(&eve).await;

    eve.sends_file(&group, "%PDF", &format!("{} open this", scene.bot)).await;
    eve.posts(&group, scene.mention("Answer me")).await;
    scene.ada.posts(&group, scene.mention("And me?")).await;
    scene.hears(&group, "And me?").await;

    scene.world.daemon.log().has("their invitation is ignored");
    scene.world.model.last_request().lacks("Answer me");
    assert_eq!(eve.does(json!(["members", hers])).await, json!([eve.id]));
    assert_eq!(
        (scene.screen(&group).await.len(), scene.world.model.calls(), scene.requests("/download/")),
        (1, 2, 0)
    );
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn a_room_that_grows_is_a_group_whose_thread_is_followed() {
    let mut scene = Scene::stopped().await;
    scene.start().await;
    scene.chats("My PIN is 4711").await;
    let (Scene { world, ada, dm, .. }, eve) = (&scene, Person::register("eve").await);
    let hold = world.model.will_hold(Reply::say("It is 4711."));
    ada.says(dm, "What is it?").await;
    hold.reached().await;
    ada.does(json!(["invite", dm, eve.id])).await;
    hold.release();
    world.daemon.logs("no longer one").await;

    let root = ada.posts(dm, scene.mention("Open a thread")).await;
    assert_eq!(scene.hears(dm, "Open a thread").await["m.relates_to"]["event_id"], root);
    let relation = json!({"rel_type": "m.thread", "event_id": root});
    ada.posts(dm, json!({"msgtype": "m.text", "body": "No mention", "m.relates_to": relation})).await;

    assert_eq!(scene.hears(dm, "No mention").await["m.relates_to"]["event_id"], root);
    world.model.last_request().has("Open a thread").lacks("4711");
    scene.screen(dm).await.concat().lacks("It is 4711");
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn a_file_goes_both_ways_and_a_preview_is_edited() {
    let mut scene = Scene::stopped().await;
    scene.start().await;
    scene.world.model.otherwise(|request| {
        let message = request.texts("user").pop().unwrap();
        let path = message.split_once("saved as ").and_then(|(_, rest)| rest.split_once(']')).unwrap().0;
        Reply::say(&format!("Here.\nMEDIA:{path}"))
    });
    let content = "ü\0".repeat(50_000);
    scene.ada.sends_file(&scene.dm, &content, "Send it back").await;
    let file = scene.hears(&scene.dm, "notes.bin").await;
    assert!(scene.ada.does(json!(["download", file["url"]])).await == content);

    scene.world.home.set("streaming.enabled", Value::Null);
    scene.world.daemon.restart().await;
    let hold = Hold::default();
    scene.world.model.will(Reply::Halting(
        "The first half of a slow answer, ",
        hold.clone(),
        "and **the rest**.".into(),
    ));
    scene.ada.says(&scene.dm, "Take your time").await;
    scene.hears(&scene.dm, "▍").await;
    hold.release();

    let edit = scene.hears(&scene.dm, "and the rest.").await;
    edit["m.new_content"]["formatted_body"].to_string().has("<strong>the rest</strong>");
    assert!(scene.requests("/typing/") > 0);
    scene.contents(&scene.dm).await.iter().map(Value::to_string).collect::<String>().has("✅");
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn an_encrypted_room_gets_one_notice() {
    let mut scene = Scene::stopped().await;
    scene.start().await;
    let room = scene.ada.does(json!(["create", [scene.bot], true])).await;
    scene.hears(&room, "This room is encrypted").await;
    scene.chats("One").await;
    scene.world.daemon.restart().await;

    // Nobody decrypts it, so any ciphertext will do.
    let sealed = json!({"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA", "session_id": "a"});
    scene.ada.does(json!(["send", room, "m.room.encrypted", sealed])).await;
    scene.chats("Two").await;
    let target = format!("matrix:{}", room.as_str().unwrap());
    scene.world.cli(&["send", "-t", &target, "In the clear"]).await.stderr.has("encrypted");

    assert_eq!((scene.screen(&room).await.len(), scene.requests("/send/m.room.message/")), (1, 4));
}
