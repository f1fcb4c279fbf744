use serde_json::json;

use super::{images, last_message, png, send};
use crate::harness::{ADA, BOB, Person, Reply, Words, World};

fn send_album(world: &World, person: &Person, album: &str, captions: &[&str]) {
    for (number, caption) in captions.iter().enumerate() {
        let mut part = world.telegram.media("photo", &png(&number.to_string()), caption);
        part["media_group_id"] = album.into();
        send(world, person, part);
    }
}

#[tokio::test]
async fn an_album_is_one_message_in_every_busy_mode() {
    for mode in ["steer", "queue", "interrupt"] {
        let world = World::start_with(json!({"display.busy_input_mode": mode})).await;
        let ada = world.telegram.dm(ADA);
        let busy = world.model.will_hold(Reply::say("Done."));
        ada.says("Work");
        busy.reached().await;

        send_album(&world, &ada, "trip", &["Which is best?", "", ""]);
        world.telegram.acknowledged().await;
        world.telegram.repeat_last_update();
        world.telegram.acknowledged().await;
        busy.release();

        ada.hears_up_to("Which is best?").await;
        assert_eq!(images(&world.model.last_request()), ["0", "1", "2"].map(png), "{mode}");
        ada.chats("Thanks").await;
        assert_eq!(world.model.calls(), 3, "{mode}");
    }
}

#[tokio::test]
async fn a_split_paste_is_one_message_across_a_crash() {
    let mut world = World::start().await;
    let (ada, long) = (world.telegram.dm(ADA), "word ".repeat(810) + "end");
    world.model.will_say("Got it.");

    ada.says(&long);
    world.telegram.acknowledged().await;
    world.daemon.kill().await;
    ada.says("and the rest");
    world.daemon.start().await;

    ada.hears("Got it.").await;
    ada.chats("Next").await;
    assert_eq!(world.model.last_request().said(), [format!("{long}\nand the rest"), "Next".to_owned()]);
}

#[tokio::test]
async fn a_paste_waits_for_its_rest_but_a_command_or_a_short_message_does_not() {
    let world = World::start().await;
    let (ada, long) = (world.telegram.dm(ADA), "word ".repeat(810) + "end");
    // Only what waits for further parts is ever given a time at which it is due.
    let watch =
        "CREATE TABLE delayed (id); CREATE TRIGGER watch AFTER UPDATE OF due_at ON inbox WHEN new.due_at IS NOT NULL
                 BEGIN INSERT INTO delayed VALUES (new.id); END";
    world.home.database().execute_batch(watch).unwrap();
    let delayed =
        || world.home.database().query_row("SELECT count(*) FROM delayed", [], |row| row.get::<_, u32>(0));

    ada.asks("/whoami").await.has("owner");
    ada.chats("Hello").await;
    assert_eq!(delayed().unwrap(), 0);

    world.model.will_say("Got it.");
    ada.says(&long);
    ada.asks("and the rest").await.has("Got it.");
    assert_eq!(world.model.last_request().said(), ["Hello".to_owned(), format!("{long}\nand the rest")]);
    assert_ne!(delayed().unwrap(), 0);
}

#[tokio::test]
async fn one_mention_brings_all_the_parts_and_nobody_elses() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.group(ADA), world.telegram.group(BOB));
    world.model.otherwise(|_| Reply::say("Seen."));

    send_album(&world, &bob, "his", &["", ""]);
    send_album(&world, &ada, "unrelated", &["", ""]);
    send_album(&world, &ada, "hers", &["", "@pbot compare", ""]);
    ada.hears("Seen.").await;
    assert_eq!(images(&world.model.last_request()), ["0", "1", "2"].map(png));

    let long = "word ".repeat(810) + "end";
    ada.says(&long);
    ada.says("what is this @pbot");
    ada.hears("Seen.").await;
    last_message(&world).has(&format!("]\n{long}\nwhat is this")).lacks("Said in this chat");

    ada.says(&format!("@pbot {long}"));
    bob.says("interjection");
    ada.says("the tail");
    ada.hears("Seen.").await;
    last_message(&world).has("end\nthe tail");
    assert_eq!(world.model.calls(), 3);
}
