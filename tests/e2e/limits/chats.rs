//! What a person can send and get in a chat.

mod at_once;
mod setbacks;

use serde_json::{Value, json};

use super::{MIB, afresh, edge, letters, numbered};
use crate::harness::{ADA, BOB, Discord, EVE, Person, Platform as _, Reply, Words, World};

pub fn png(size: usize) -> Vec<u8> {
    let mut bytes = b"\x89PNG\r\n\x1a\n".to_vec();
    bytes.resize(size, 0);
    bytes
}

/// Delivers the parts of an album or a paste while a turn runs, so that no pause between two ends the wait for more.
/// Needs `display.busy_input_mode: queue`.
pub async fn send_parts(world: &World, person: &Person, parts: Vec<Value>) {
    let turn = world.model.will_hold(Reply::say("Ready."));
    person.says("Wait");
    turn.reached().await;
    let now = chrono::Utc::now().timestamp();
    for mut fields in parts {
        fields["date"] = now.into();
        world.telegram.message(person.user, person.place, fields);
    }
    world.telegram.acknowledged().await;
    turn.release();
    person.hears_up_to("Ready.").await;
}

/// What the person is told of a file, and then what the model is given. The caption must get through.
async fn send(world: &World, person: &Person, kind: &str, content: &[u8]) -> String {
    person.asks("/new").await;
    world.model.will_say("Seen.");
    world.telegram.message(person.user, person.place, world.telegram.media(kind, content, "Look here"));
    let told: String = person.hears_up_to("Seen.").await.into_iter().map(|post| post.text).collect();
    let request = world.model.last_request();
    told + &request.messages().last().unwrap().to_string().has("Look here")[..]
}

#[tokio::test]
async fn files_that_arrive() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.home.set("gateway.max_attachments_mb", 50);
    world.daemon.start().await;

    for (user, kind, limit, works, refusal) in [
        (ADA, "photo", 5_000_000, "data:image/png", "larger than 5 MB*smaller copy"),
        (ADA, "document", 20 * MIB, "attachments/", "larger than*20"),
        (EVE, "document", 50_000, "It reads", "up to 50 kB"),
    ] {
        let content = |size| if kind == "photo" { png(size) } else { letters(size).into_bytes() };
        edge(limit, works, refusal, async |n| {
            send(&world, &world.telegram.dm(user), kind, &content(n)).await
        })
        .await;
    }
}

#[tokio::test]
async fn a_full_attachments_folder_keeps_what_it_has() {
    let world = World::start_with(json!({"gateway.max_attachments_mb": 1})).await;
    let ada = world.telegram.dm(ADA);
    edge(1_000_000, "attachments/", "gateway.max_attachments_mb*delete some", async |n| {
        send(&world, &ada, "document", &vec![1; if n == 1_000_000 { n } else { 1 }]).await
    })
    .await;
    assert_eq!(world.home.path("workspace/attachments").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_voice_note() {
    let mut world = World::stopped().await;
    world.telegram.act_as_local_server();
    world.home.set("platforms.telegram.extra.local_mode", true);
    world.home.set_env("PETASOS_LOCAL_STT_COMMAND", "echo Spoken words {input_path}");
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    edge(25_000_000, "Spoken words", "larger than 25 MB", async |n| {
        send(&world, &ada, "voice", &vec![1; n]).await
    })
    .await;
}

#[tokio::test]
async fn an_album() {
    let world = World::start_with(json!({"display.busy_input_mode": "queue"})).await;
    let ada = world.telegram.dm(ADA);
    world.model.otherwise(|request| {
        Reply::say(&format!(
            "Got {} files.",
            request.texts("user").pop().unwrap().matches("saved as").count()
        ))
    });

    let file = |_| {
        let mut fields = world.telegram.media("document", b"Tea", "");
        fields["media_group_id"] = "trip".into();
        fields
    };
    send_parts(&world, &ada, numbered(31, file)).await;
    ada.hears("Got 30 files").await;
    ada.hears("Got 1 files").await;
}

#[tokio::test]
async fn files_in_an_answer() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    (0..21).for_each(|n| world.home.write(&format!("workspace/{n}.txt"), "Tea"));

    edge(20, "Here", "only the first 20 files*ask for the rest", async |n| {
        world.model.will_say(&format!("Here.\n{}", numbered(n, |n| format!("MEDIA:{n}.txt\n")).concat()));
        let answer = ada.asks("Go").await.text;
        for n in 0..20 {
            ada.gets_file(&format!("{n}.txt")).await;
        }
        answer
    })
    .await;
    ada.chats("That is all").await;
}

#[tokio::test]
async fn commands() {
    let print =
        json!({"type": "exec", "command": "sh -c 'yes q | tr -d \"\\n\" | head -c $0; echo z' \"$@\""});
    let world = World::start_with(json!({"quick_commands.print": print})).await;
    let ada = world.telegram.dm(ADA);

    edge(3660, "3660 days", "up to 3660", async |n| ada.asks(&format!("/insights {n}")).await.text).await;
    edge(200, "now uses", "at most 200 bytes", async |n| {
        ada.asks(&format!("/model {}", letters(n))).await.text
    })
    .await;
    edge(12_000, "z", "q…", async |n| {
        ada.says(&format!("/print {}", n - 1));
        let mut output = String::new();
        while !output.contains(['z', '…']) {
            output += &ada.next().await.text;
        }
        output
    })
    .await;
}

#[tokio::test]
async fn talk_around_a_mention() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.group(ADA), world.telegram.group(BOB));

    // The mention is the last of the 30 messages.
    for (remarks, first_kept) in [(29, 0), (30, 1)] {
        (0..remarks).for_each(|n| _ = bob.says(&format!("Remark {n} of {remarks}")));
        ada.asks("@pbot well?").await;
        let message = world.model.last_request().texts("user").pop().unwrap();
        assert_eq!(message.has(&format!("Remark {first_kept} of")).matches("Remark").count(), 29);
    }
}

#[tokio::test]
async fn the_size_of_that_talk() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.group(ADA), world.telegram.group(BOB));
    world.model.otherwise(|_| Reply::say("Read."));
    let given = async |remarks: &[String]| {
        remarks.iter().for_each(|remark| _ = bob.says(remark));
        ada.asks("@pbot well?").await;
        world.model.last_request().texts("user").pop().unwrap()
    };

    edge(4000, "qz", "q…", async |n| given(&[letters(n - 1) + "z"]).await).await;
    for (size, has_oldest) in [(8000, true), (8001, false)] {
        let message = given(&["Oldest".into(), letters(3999), letters(size - 3999 - "Oldest".len())]).await;
        assert_eq!(message.contains("Oldest"), has_oldest);
        assert_eq!(message.matches('q').count(), size - "Oldest".len());
    }
}

#[tokio::test]
async fn messages_that_wait() {
    let world = World::start_with(json!({"display.busy_input_mode": "queue"})).await;
    let ada = world.telegram.dm(ADA);
    let hold = world.model.will_hold(Reply::say("Never."));
    ada.says("Work");
    hold.reached().await;

    (0..1000).for_each(|n| _ = ada.says(&format!("Message {n}")));
    ada.asks("/status").await.has("1000");
    ada.asks("One more").await.has("1,000 messages").has("Send it again");
    ada.asks("/stop").await;
    afresh(&world).await.has("echo: Go");
}

#[tokio::test]
async fn a_paste_in_many_parts() {
    edge(399_999, "Tail came along", "Tail came alone", async |size| {
        let mut world = World::stopped().await;
        world.home.set("display.busy_input_mode", "queue");
        world.home.set("model.context_length", 1_000_000);
        world.model.otherwise(|request| {
            let message = request.texts("user").pop().unwrap();
            Reply::say(match (message.contains("Tail"), message.contains("qq")) {
                (true, true) => "Tail came along",
                (true, false) => "Tail came alone",
                (false, _) => "Read.",
            })
        });
        world.daemon.start().await;
        let ada = world.telegram.dm(ADA);
        // A line break joins the parts.
        let parts = [vec![letters(4000); 99], vec![letters(size - 99 * 4001), "Tail".into()]].concat();
        send_parts(&world, &ada, parts.iter().map(|text| json!({"text": text})).collect()).await;
        let answer = ada.hears_up_to("Tail").await.pop().unwrap().text;
        assert_eq!(world.model.last_request().said().concat().matches('q').count(), size - 99);
        answer
    })
    .await;
}

#[tokio::test]
async fn the_path_of_a_file_in_an_answer() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/plan.txt", "Tea");
    let answer = async |length: usize| {
        world.model.will_say(&format!("Here.\nMEDIA:.{}plan.txt", "/".repeat(length - ".plan.txt".len())));
        ada.asks("Go").await.text
    };
    assert_eq!(answer(1024).await, "Here.");
    ada.gets_file("plan.txt").await;
    answer(1025).await.has("Here.").has("could not");
    ada.chats("That is all").await;
}

#[tokio::test]
async fn the_command_menu() {
    let mut world = World::stopped().await;
    for n in 0..61 {
        world
            .home
            .write(&format!("skills/tea{n}/SKILL.md"), format!("---\ndescription: Tea.\n---\nBoil pot {n}."));
    }
    world.model.otherwise(|_| Reply::say("Read."));
    let discord = Discord::join(&mut world).await;
    world.connect().await;
    let menu = world.telegram.menu().await;
    assert_eq!((menu.len(), discord.menu().await.len()), (60, 60));
    let unlisted = (0..61).find(|n| !menu.contains(&format!("tea{n}"))).unwrap();
    world.telegram.dm(ADA).asks(&format!("/tea{unlisted}")).await.has("Read.");
    world.model.last_request().has(&format!("Boil pot {unlisted}."));
}

#[tokio::test]
async fn the_commands_in_slacks_manifest() {
    let world = World::stopped().await;
    (0..26).for_each(|n| world.home.set(&format!("quick_commands.tea{n}.command"), "true"));
    let manifest: Value = serde_json::from_str(&world.cli(&["slack", "manifest"]).await.success()).unwrap();
    let commands = manifest["features"]["slash_commands"].as_array().unwrap();
    // The first takes the name of any other.
    assert_eq!((commands.len(), &commands[0]["command"]), (25, &json!("/petasos")));
}
