//! Limits of single platforms.

mod catching_up;
mod discord;
mod files;
mod messages;
mod slack;
mod wire;

use serde_json::json;

use super::{count, edge, letters, numbered};
use crate::harness::{
    ADA, BOB, HomeAssistant, Platform, Qq, Reply, Sms, WhatsApp, Words, World, eventually, sms, whatsapp,
};

/// In seconds.
const DAY: i64 = 24 * 3600;

const TOLD: &str = "could not fetch";

/// How many chats have been told of a gap, or are about to be.
fn told(world: &World) -> usize {
    count(world, "SELECT count(*) FROM account_notes WHERE name LIKE 'told:%'")
}

async fn connected<P: Platform>() -> (World, P) {
    let mut world = World::stopped().await;
    let platform = P::join(&mut world).await;
    world.home.set("model.context_length", 1_000_000);
    world.model.otherwise(|_| Reply::say("Read."));
    world.connect().await;
    (world, platform)
}

/// Gives the owner so many notes, each of which gets a button in the answer to `/memory`.
fn remember(world: &World, notes: usize) {
    world.home.write("memories/MEMORY.md", numbered(notes, |n| format!("Pot {}.", n + 1)).join("\n§\n"));
}

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

#[cfg(feature = "email")]
#[tokio::test]
async fn a_mail() {
    use crate::harness::Email;
    use crate::harness::email::letter;

    let (world, email) = connected::<Email>().await;
    let read = async |fields: &str, body: &str| {
        email.deliver(&letter(ADA, &format!("Message-ID: <{}@people.example>\n{fields}", body.len()), body));
        email.in_private(ADA).hears("Read.").await;
        last_message(&world)
    };
    edge(200_000, "qq", "rest of this mail is left out", async |n| read("", &letters(n)).await).await;
    let fields = |kib: usize| format!("X-Note: {}\n", letters(1014)).repeat(kib);
    read(&fields(255), "Oolong").await.has("Oolong");
    email.deliver(&letter(ADA, &fields(256), "Sencha"));
    world.daemon.logs("is ignored: its header is too long").await;
    edge(20, "19.bin", "only the first 20 files", async |n| {
        let file = |n| format!("--cut\nContent-Type: application/zip\nContent-Disposition: attachment; filename={n}.bin\n\nTea\n");
        let body = format!("--cut\n\nLook\n{}--cut--", numbered(n, file).concat());
        read("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=cut\n", &body).await
    })
    .await;
}

#[tokio::test]
async fn files_of_an_mms() {
    let (world, fake) = connected::<Sms>().await;
    for files in [10, 11] {
        // The fake does not hold these files, so the model is told of each that could not be fetched.
        let mut event = Sms::event(9000 + files, &sms::number(ADA.id), "Look");
        event.insert("NumMedia".to_owned(), files.to_string());
        for n in 0..files {
            event.insert(format!("MediaUrl{n}"), format!("{}/Media/ME{n:032}", fake.origin()));
            event.insert(format!("MediaContentType{n}"), "application/pdf".to_owned());
        }
        assert_eq!(fake.deliver(&event, sms::PUBLIC_URL).await, 200);
        fake.in_private(ADA).hears_up_to("Read.").await;
        assert_eq!(last_message(&world).matches("could not").count(), 10, "{}", last_message(&world));
        fake.take_refusals().iter().for_each(|refusal| _ = refusal.has("no such file"));
    }
}

#[cfg(feature = "email")]
#[tokio::test]
#[ignore = "reads a mail of 36 MB"]
async fn the_size_of_a_mail() {
    use crate::harness::Email;
    use crate::harness::email::letter;

    let (world, email) = connected::<Email>().await;
    edge(36_000_000, "qq", "larger than 36 MB", async |n| {
        let empty = letter(ADA, "", "").replace('\n', "\r\n");
        email.deliver(&letter(ADA, "", &letters(n - empty.len())));
        email.in_private(ADA).hears("Read.").await;
        last_message(&world)
    })
    .await;
    assert_eq!(email.calls("body").len(), 1);
}

#[tokio::test]
async fn a_value_in_an_event_of_home_assistant() {
    let (world, house) = connected::<HomeAssistant>().await;
    for (length, is_whole) in [(255, true), (256, false)] {
        house.in_private(ADA).asks(&("é".repeat(length - 1) + "z")).await;
        assert_eq!(last_message(&world).has(&"é".repeat(254)).contains("éz"), is_whole);
    }
}

#[tokio::test]
async fn the_time_to_reply_on_qq() {
    let (_world, qq) = connected::<Qq>().await;
    for (ada, seconds) in [(qq.in_thread(ADA), 300), (qq.in_private(ADA), 3600)] {
        for (age, is_reply) in [(seconds + 1, false), (seconds - 60, true)] {
            qq.message(ADA, ada.place, "@pbot Late", age, json!({}));
            ada.hears("Read.").await;
            assert_eq!(qq.calls("text").pop().unwrap().params["msg_id"].is_string(), is_reply, "{age}");
        }
    }
}

/// The fake accepts a late message and then fails it by a status, which the gateway must wait for.
#[tokio::test]
async fn the_time_to_answer_on_whatsapp() {
    let (world, fake) = connected::<WhatsApp>().await;
    fake.state.change(|state| state.open.insert(ADA.id));
    for (user, age) in [(ADA, DAY - 300), (BOB, DAY + 1)] {
        let text = json!({"type": "text", "text": {"body": "Late"}});
        let (mut event, _) = fake.event(whatsapp::NUMBER_ID, user, text);
        let sent = (chrono::Utc::now().timestamp() - age).to_string();
        event["entry"][0]["changes"][0]["value"]["messages"][0]["timestamp"] = sent.into();
        assert_eq!(fake.deliver(&event, whatsapp::APP_SECRET).await, 200);
    }

    fake.in_private(ADA).hears("Read.").await;
    let parked =
        async || Some(world.cli(&["outbox", "list"]).await.success()).filter(|it| it.mentions("parked"));
    eventually("a parked answer", parked).await.has("131047").has(&whatsapp::number(BOB.id));
}
