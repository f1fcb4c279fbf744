//! Limits of single platforms.

use serde_json::json;

use super::{count, numbered};
use crate::harness::{
    ADA, BOB, Discord, EVE, Mattermost, Platform, Reply, Slack, Sms, Words, World, slack, sms,
};

async fn connected<P: Platform>() -> (World, P) {
    let mut world = World::stopped().await;
    let platform = P::join(&mut world).await;
    world.home.set("model.context_length", 1_000_000);
    world.model.otherwise(|_| Reply::say("Read."));
    world.connect().await;
    (world, platform)
}

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

#[cfg(feature = "email")]
#[tokio::test]
async fn a_mail() {
    use super::{edge, letters};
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

#[tokio::test]
async fn mentions_on_slack() {
    let (world, fake) = connected::<Slack>().await;
    let ada = fake.dm(ADA);
    // The fake knows only people who have written.
    [BOB, EVE].into_iter().for_each(|user| _ = fake.group(user).says("Hello"));
    let (bob, eve) = (slack::user_id(BOB), slack::user_id(EVE));
    for (mentions, shown) in [(20, "@Eve"), (21, eve.as_str())] {
        fake.message(&ada, json!({"text": format!("{}<@{eve}>", format!("<@{bob}> ").repeat(mentions - 1))}));
        ada.hears("Read.").await;
        last_message(&world).has("@Bob").has(shown);
    }
}

#[tokio::test]
#[ignore = "reads 4,000 messages"]
async fn catching_up_on_discord() {
    for (missed, is_read) in [(2000, true), (2001, false)] {
        let (mut world, discord) = connected::<Discord>().await;
        discord.dm(ADA).asks("Hello").await;
        world.daemon.stop().await;
        (1..missed).for_each(|_| _ = discord.group(EVE).says("Noise"));
        discord.group(ADA).says("@pbot Buried");
        world.connect().await;

        world.daemon.logs("only the first 2000 messages").await;
        assert_eq!(count(&world, "SELECT count(*) FROM inbox"), 1 + usize::from(is_read));
        if is_read {
            discord.group(ADA).hears("Read.").await;
        }
    }
}

#[tokio::test]
#[ignore = "reads 2,000 messages"]
async fn catching_up_on_sms() {
    for (missed, is_read) in [(1000, true), (1001, false)] {
        let mut world = World::stopped().await;
        let fake = Sms::join(&mut world).await;
        world.connect().await;
        let ada = fake.in_private(ADA);
        ada.chats("Hello").await;
        world.daemon.stop().await;
        world.home.set("display.busy_input_mode", "queue");
        ada.says("Oldest");
        ada.says("Second");
        (2..missed).for_each(|_| _ = fake.in_private(EVE).says("Noise"));
        // The fake counts a connection only once its list has been read to the end.
        world.daemon.start().await;

        let heard: String = ada.hears_up_to("Second").await.into_iter().map(|post| post.text).collect();
        assert_eq!(heard.mentions("Oldest"), is_read);
        world.daemon.logs("only the latest 1000").await;
    }
}

#[tokio::test]
#[ignore = "reads 2,000 posts"]
async fn catching_up_on_slack() {
    for (missed, is_read) in [(1000, true), (1001, false)] {
        let mut world = World::stopped().await;
        let fake = Slack::join(&mut world).await;
        fake.give_full_pages();
        world.home.set("logging.level", "debug");
        world.connect().await;
        world.daemon.logs("slack: caught up").await;
        let ada = fake.group(ADA);
        fake.thread(&ada, ada.says("@pbot Hello")).hears("Hello").await;
        fake.acknowledged().await;
        world.daemon.stop().await;
        let oldest = fake.thread(&ada, ada.says("@pbot Oldest"));
        (2..missed).for_each(|_| _ = fake.group(EVE).says("Noise"));
        let newest = fake.thread(&ada, ada.says("@pbot Newest"));
        world.connect().await;

        newest.hears("Newest").await;
        world.daemon.logs("some posts are left out").await;
        assert_eq!(count(&world, "SELECT count(*) FROM inbox"), 2 + usize::from(is_read));
        if is_read {
            oldest.hears("Oldest").await;
        }
    }
}

#[tokio::test]
#[ignore = "reads 4,000 posts"]
async fn catching_up_on_mattermost() {
    for (missed, is_read) in [(2000, true), (2001, false)] {
        let (mut world, fake) = connected::<Mattermost>().await;
        let ada = fake.in_channel(ADA);
        fake.in_private(ADA).asks("Hello").await;
        world.daemon.stop().await;
        ada.says("@pbot Oldest");
        (2..missed).for_each(|_| _ = fake.in_channel(EVE).says("Noise"));
        ada.says("@pbot Newest");
        world.connect().await;

        world.daemon.logs("some posts lie too far back").await;
        assert_eq!(count(&world, "SELECT count(*) FROM inbox"), 2 + usize::from(is_read));
    }
}
