//! Writing first: `petasos send`, the `send_message` tool, and the targets that they take.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, EVE, Fault, Output, Person, Reply, User, Words, World, in_time};

async fn send(world: &World, target: &str, text: &str) -> Output {
    world.cli(&["send", "-t", target, text]).await
}

/// Has the model call the tool, and returns the result.
async fn tool(world: &World, speaker: &Person, arguments: Value) -> String {
    world.model.will_call("tool_call", json!({"name": "send_message", "arguments": arguments}));
    world.model.will_say("Finished.");
    speaker.says("@pbot go");
    speaker.hears_up_to("Finished.").await;
    world.model.last_request().result()
}

#[tokio::test]
async fn without_a_gateway_it_delivers_receives_nothing_and_the_next_turn_knows() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    ada.says("What was that?");

    let output = world.cli(&["send", "-t", "telegram:7101", "-s", "a*b", "--json", "Disk full"]).await;

    let report: Value = serde_json::from_str(&output.success()).unwrap();
    let post = ada.hears("Disk full").await;
    post.markup.has("<b>a*b</b>");
    assert_eq!(
        (&report["success"], &report["deliveries"][0]["message_id"]),
        (&json!(true), &json!(post.id.to_string()))
    );
    assert!(world.telegram.calls("getUpdates").is_empty());
    world.daemon.start().await;
    ada.hears("What was that?").await;
    world.model.last_request().has("Disk full");
}

#[tokio::test]
async fn targets_are_homes_ids_and_names_and_an_id_wins() {
    let world = World::start().await;
    send(&world, "telegram", "x").await.exits(1).has("/sethome");
    let (ada, family) = (world.telegram.dm(ADA), world.telegram.group(ADA));
    let impostor = world.telegram.dm(User { name: "7101", ..BOB });
    impostor.chats("hello").await;
    ada.chats("hello").await;
    family.asks("@pbot hello").await;
    let topic = world.telegram.topic(ADA, 7);

    let all = "all, Telegram,origin,telegram:7101,#FAMILY,telegram:family,telegram:-1001000000002:7";
    assert_eq!(send(&world, all, "News").await.success().lines().count(), 3);

    for chat in [&ada, &family, &topic] {
        chat.hears("News").await;
    }
    impostor.chats("nothing came").await;
    for (target, reason) in
        [("telegarm:7", "mean \"telegram\""), ("#famly", "mean \"Family\""), ("all,#", "no known")]
    {
        send(&world, target, "x").await.exits(1).has(reason);
    }
    world.telegram.dm(User { name: "Ada", ..BOB }).chats("renamed").await;
    send(&world, "#ada", "x").await.exits(1).has("telegram:7101").has("telegram:7102");
    let chats = world.cli(&["send", "-l", "--json"]).await.list();
    assert_eq!(
        (chats.len(), &chats[0]["target"], &chats[0]["home"]),
        (3, &json!("telegram:7101"), &json!(true))
    );
    assert_eq!(ada.screen(), ["echo: hello", "News"]);
}

#[tokio::test]
async fn text_comes_from_a_file_or_stdin_and_picks_no_files() {
    let world = World::stopped().await;
    let (ada, note) = (world.telegram.dm(ADA), world.daemon.current_folder().join("note.txt"));
    let tag = format!("MEDIA:{}", note.display());
    fs::write(&note, format!("\u{feff}one\r\n{tag}\r\n")).unwrap();

    assert_eq!(world.cli(&["send", "-qt", "telegram:7101", "-f", "note.txt"]).await.success(), "");
    let mut piped = tokio::process::Command::from(world.daemon.command(&["send", "-qt", "telegram:7101"]));
    assert!(in_time("a send", piped.stdin(File::open(&note).unwrap()).status()).await.unwrap().success());

    assert_eq!(ada.screen(), vec![format!("one\n{tag}"); 2]);
    world.cli(&["send", "-t", "telegram:7101"]).await.exits(2).has("empty");
    world.cli(&["send", "-t", "telegram:7101", "-f", "gone", "Hi"]).await.exits(2).has("gone");
    fs::write(&note, "é".repeat(200_000)).unwrap();
    world.cli(&["send", "-t", "telegram:7101", "-f", "note.txt"]).await.exits(2).has("256 KiB");
    assert_eq!(ada.screen().len(), 2);
}

#[tokio::test]
async fn a_binary_file_and_a_file_beside_text_are_attached() {
    let world = World::stopped().await;
    let (ada, folder) = (world.telegram.dm(ADA), world.daemon.current_folder());
    fs::write(folder.join("dump.bin"), [0xff, 1]).unwrap();
    fs::write(folder.join("note.txt"), "words").unwrap();

    world.cli(&["send", "-t", "telegram:7101", "-f", "dump.bin"]).await.success();
    world.cli(&["send", "-t", "telegram:7101", "-f", "note.txt", "Read this"]).await.success();

    assert_eq!(*ada.gets_file("dump.bin").await.bytes, [0xff, 1]);
    ada.hears("Read this").await;
    assert_eq!(*ada.gets_file("note.txt").await.bytes, *b"words");
    assert_eq!(fs::read_dir(world.home.path("spool")).unwrap().count(), 0);
}

#[tokio::test]
async fn what_is_not_confirmed_exits_1_and_goes_later_once() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::UNAUTHORIZED.on("sendMessage").times(1));
    send(&world, "telegram:7101", "First").await.exits(1).has("token").has("stays in the outbox");
    world.telegram.inject(Fault::RateLimit(1).on("sendMessage"));
    world.cli(&["send", "-t", "telegram:7101", "--timeout", "1", "Second"]).await.exits(1).has("outbox");

    world.telegram.heal();
    world.daemon.start().await;

    ada.hears_up_to("Second").await;
    assert_eq!(ada.screen(), ["First", "Second"]);
}

#[tokio::test]
async fn a_refusal_names_its_remedy_and_counts_as_never_said() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::Error(403, "Forbidden: bot was blocked by the user").on("sendMessage"));
    send(&world, "telegram:7101", "Unheard").await.exits(1).has("unblock").has("not be tried again");

    world.telegram.heal();
    world.daemon.start().await;
    ada.says("Back again");
    ada.hears_up_to("Back again").await;
    world.model.last_request().lacks("Unheard");
}

#[tokio::test]
async fn senders_side_by_side_double_nothing() {
    let world = World::stopped().await;
    let (ada, texts) = (world.telegram.dm(ADA), ["a", "b", "c", "d"]);

    for output in futures_util::future::join_all(texts.map(|text| send(&world, "telegram:7101", text))).await
    {
        output.success();
    }

    let mut screen = ada.screen();
    screen.sort();
    assert_eq!(screen, texts);
}

#[tokio::test]
async fn a_gateway_that_starts_meanwhile_takes_over() {
    let world = World::stopped().await;
    let (ada, mut gateway) = (world.telegram.dm(ADA), world.daemon.twin());
    world.telegram.inject(Fault::RateLimit(1).on("sendMessage"));

    let (output, ()) = tokio::join!(send(&world, "telegram:7101", "Once"), async {
        world.telegram.failed("sendMessage", 1).await;
        gateway.start().await;
        world.telegram.heal();
    });

    output.success();
    assert_eq!(ada.screen(), ["Once"]);
}

#[tokio::test]
async fn an_owner_reaches_everyone_a_member_only_their_own_and_a_guest_nobody() {
    let world = World::start_with(json!({"access.roles": {"\"telegram:7666\"": "guest"}})).await;
    let (ada, bob, family) = (world.telegram.dm(ADA), world.telegram.dm(BOB), world.telegram.group(BOB));
    bob.chats("hello").await;

    tool(&world, &ada, json!({"target": "#bob", "message": "Dinner"})).await.has("telegram:7102: sent");
    bob.hears("Dinner").await;
    tool(&world, &family, json!({"target": "all", "message": "Note"})).await.has("sent");
    bob.hears("Note").await;

    tool(&world, &family, json!({"action": "list"})).await.has("Family").has("Bob").lacks("7101");
    for target in ["telegram:7101", "#ada", "#adb", "telegram:-1001000000001", "telegram:7102:5"] {
        tool(&world, &bob, json!({"target": target, "message": "x"}))
            .await
            .has("Error")
            .lacks("did you mean");
    }
    let file = format!("Look\nMEDIA:{}", world.home.path("config.yaml").display());
    tool(&world, &bob, json!({"target": "origin", "message": file})).await.has("nothing was sent");
    tool(&world, &world.telegram.dm(EVE), json!({"target": "origin", "message": "x"})).await.has("Error");
    ada.chats("nothing came").await;
}

#[tokio::test]
async fn a_turn_sends_only_so_many() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    let target = |number| if number < 10 { "origin,telegram:7102" } else { "telegram:7102" };
    let call = |number| json!({"name": "send_message", "arguments": {"target": target(number), "message": format!("n{number}")}});
    let calls: Vec<String> = (0..11).map(|number| call(number).to_string()).collect();
    world
        .model
        .will(Reply::calls(&calls.iter().map(|call| ("tool_call", call.as_str())).collect::<Vec<_>>()));
    world.model.will_say("Finished.");
    ada.says("go");
    ada.hears_up_to("Finished.").await;

    world.model.last_request().result().has("20 messages");
    assert_eq!(bob.screen().len(), 10);
    tool(&world, &ada, json!({"target": "telegram:7102", "message": "more"})).await.has(": sent");
}

#[tokio::test]
async fn under_redaction_an_alias_stands_for_the_id() {
    let world = World::start_with(json!({"privacy.redact_pii": true})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    bob.chats("hello").await;

    let list = tool(&world, &ada, json!({"action": "list"})).await;
    let alias = list.lacks(":710").lines().find_map(|line| line.strip_suffix(" \"Bob\"")).unwrap();

    assert_eq!(tool(&world, &ada, json!({"target": alias, "message": "Hi"})).await, format!("{alias}: sent"));
    bob.hears("Hi").await;
}
