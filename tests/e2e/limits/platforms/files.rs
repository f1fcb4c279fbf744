//! Files in chats, where the limit is not the one that a connector declares.

use std::fs::File;
use std::time::Duration;

use serde_json::json;

use super::{connected, last_message};
use crate::harness::{ADA, Discord, EVE, Feishu, Person, Platform, Reply, Slack, WhatsApp, Words, World};
use crate::limits::chats::png;
use crate::limits::chats::send_parts;
use crate::limits::{MIB, edge, padded};

async fn is_a_photo_up_to(limit: usize, world: &World, ada: &Person) {
    for (size, kind) in [(limit, "photo"), (limit + 1, "document")] {
        world.home.write("workspace/a.png", png(size));
        world.model.will_say("MEDIA:a.png");
        let file = ada.asks("Show me").await.file.unwrap();
        assert_eq!((file.kind.as_str(), file.bytes.len()), (kind, size));
    }
}

#[tokio::test]
async fn a_photo_on_telegram() {
    let world = World::start().await;
    is_a_photo_up_to(10_000_000, &world, &world.telegram.dm(ADA)).await;
}

#[tokio::test]
async fn a_photo_on_feishu() {
    let (world, fake) = connected::<Feishu>().await;
    is_a_photo_up_to(10_000_000, &world, &fake.in_private(ADA)).await;
}

#[tokio::test]
async fn a_photo_on_whatsapp() {
    let (world, fake) = connected::<WhatsApp>().await;
    is_a_photo_up_to(5_000_000, &world, &fake.in_private(ADA)).await;
}

/// `announce` sends a few bytes as a file of some size. No file of `most_out` bytes is really sent.
async fn largest_files(
    world: &World,
    ada: &Person,
    [most_in, most_out]: [usize; 2],
    announce: impl Fn(usize),
) {
    edge(most_in, "saved as", "larger than", async |size| {
        announce(size);
        ada.hears_up_to("Read.").await;
        last_message(world)
    })
    .await;
    File::create(world.home.path("workspace/out.bin")).unwrap().set_len(most_out as u64 + 1).unwrap();
    world.model.will_say("Here.\nMEDIA:out.bin");
    let most = format!("{:.0}", (most_out as f64 / 1e6).floor());
    ada.asks("Send it").await.has("Here.").has("could not attach out.bin").has(&most);
}

#[tokio::test]
async fn the_largest_files_on_a_local_telegram_server() {
    let settings = json!({"platforms.telegram.extra.local_mode": true, "gateway.max_attachments_mb": 5000});
    let world = World::start_with(settings).await;
    world.model.otherwise(|_| Reply::say("Read."));
    let ada = world.telegram.dm(ADA);
    largest_files(&world, &ada, [4000 * MIB, 2000 * MIB], |size| {
        let mut fields = world.telegram.media("document", b"Tea", "Look");
        fields["document"]["file_size"] = size.into();
        world.telegram.message(ADA, ada.place, fields);
    })
    .await;
}

#[tokio::test]
async fn the_largest_files_on_slack() {
    let (world, fake) = connected::<Slack>().await;
    let ada = fake.dm(ADA);
    largest_files(&world, &ada, [1_000_000_000; 2], |size| {
        let mut file = fake.hold_file(&ada, "in.bin", b"Tea");
        file["size"] = size.into();
        fake.message(&ada, json!({"subtype": "file_share", "text": "Look", "files": [file]}));
    })
    .await;
}

#[tokio::test]
async fn the_ceiling_of_discords_settings() {
    let mut world = World::stopped().await;
    let fake = Discord::join(&mut world).await;
    for key in ["max_attachment_bytes", "max_upload_bytes"] {
        world.home.set(&format!("platforms.discord.{key}"), 1024 * MIB + 1);
    }
    world.model.otherwise(|_| Reply::say("Read."));
    world.connect().await;
    let ada = fake.dm(ADA);
    largest_files(&world, &ada, [1024 * MIB; 2], |size| {
        let mut file = fake.hold_file("in.bin", b"Tea");
        file["size"] = size.into();
        fake.message(ADA, ada.place, json!({"content": "Look", "attachments": [file]}));
    })
    .await;
}

#[tokio::test]
#[ignore = "sends the model 60 MB of images"]
async fn the_bytes_of_images_in_a_request() {
    let world = World::start().await;
    world.model.otherwise(|_| Reply::say("Seen."));
    let ada = world.telegram.dm(ADA);
    for (last, shown) in [(2_000_000, 3), (2_000_001, 1)] {
        ada.asks("/new").await;
        for size in [5_000_000, 5_000_000, last] {
            ada.sends_file("shot.png", &png(size), "");
            ada.hears("Seen.").await;
        }
        let request = json!(world.model.last_request().messages()).to_string();
        assert_eq!(request.matches("data:image/png").count(), shown);
        assert_eq!(request.matches("no longer shown").count(), 3 - shown);
    }
}

#[tokio::test]
async fn the_text_of_a_guests_files() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.home.set("model.context_length", 1_000_000);
    world.home.set("display.busy_input_mode", "queue");
    world.model.otherwise(|_| Reply::say("Read."));
    world.daemon.start().await;
    let eve = world.telegram.dm(EVE);
    edge(100_000, "First*Second*Third", "too much text*send it again alone", async |total| {
        let parts = [("First", 40_000), ("Second", 40_000), ("Third", total - 80_000)].map(|(mark, size)| {
            let mut fields = world.telegram.media("document", padded(mark, size).as_bytes(), "");
            fields["media_group_id"] = total.to_string().into();
            fields
        });
        send_parts(&world, &eve, parts.into()).await;
        eve.hears_up_to("Read.").await;
        last_message(&world)
    })
    .await;
}

#[tokio::test]
#[ignore = "waits for five minutes"]
async fn the_time_for_a_local_transcription() {
    let attempt = async |seconds: &str, outcome: &str| {
        let mut world = World::stopped().await;
        world.home.write("listen.sh", "sleep \"$(cat \"$1\")\"\necho Spoken words\n");
        let command = format!("sh {} {{input_path}}", world.home.path("listen.sh").display());
        world.home.set_env("PETASOS_LOCAL_STT_COMMAND", &command);
        world.daemon.start().await;
        let ada = world.telegram.dm(ADA);
        world.telegram.message(ADA, ada.place, world.telegram.media("voice", seconds.as_bytes(), ""));
        // No wait of the harness lasts as long.
        tokio::time::sleep(Duration::from_secs(290)).await;
        ada.hears(outcome).await;
    };
    tokio::join!(attempt("290", "Spoken words"), attempt("310", "did not end within 300 s"));
}
