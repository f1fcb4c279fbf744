//! How long files and a lock-out are kept.

use serde_json::json;

use super::{Clock, DAY, HOUR, MINUTE, around};
use crate::harness::{ADA, EVE, Words, World, eventually};

/// Runs the upkeep that follows a start by a minute, with the clock at `lead`. Returns the numbers of
/// attachments and saved results that are left.
async fn upkeep_at(lead: u64, clock: &Clock, world: &mut World) -> [usize; 2] {
    let upkeeps = |world: &World| world.daemon.log().matches("old file(s)").count();
    let before = upkeeps(world);
    world.daemon.stop().await;
    clock.skip_to(lead - MINUTE);
    world.daemon.start().await;
    clock.pass(MINUTE, world).await;
    eventually("the upkeep", async || (upkeeps(world) > before).then_some(())).await;
    ["workspace/attachments", "workspace/.tool-output"].map(|folder| {
        let entries = world.home.path(folder).read_dir().unwrap();
        entries.filter(|entry| entry.as_ref().unwrap().file_name() != ".gitignore").count()
    })
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn attachments_and_saved_results() {
    let (clock, mut world) = Clock::with_stopped_world().await;
    // An upkeep is logged only if it deletes something, so those that spare the files get a conversation.
    world.home.set("sessions.auto_prune", true);
    world.home.set("sessions.retention_days", 1);
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call("terminal", json!({"command": "seq 9000"}));
    ada.sends_file("notes.bin", &[0; 10], "Count");
    ada.hears("echo:").await;

    assert_eq!(upkeep_at(7 * DAY - 10 * MINUTE, &clock, &mut world).await, [1, 1]);
    assert_eq!(upkeep_at(7 * DAY + 1, &clock, &mut world).await, [1, 0]);
    ada.chats("Hello").await;
    assert_eq!(upkeep_at(30 * DAY - 10 * MINUTE, &clock, &mut world).await, [1, 0]);
    assert_eq!(upkeep_at(30 * DAY + 1, &clock, &mut world).await, [0, 0]);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_gateway_that_stays_up_deletes_old_files_too() {
    let (clock, mut world) = Clock::with_stopped_world().await;
    world.home.write("workspace/.tool-output/result", "");
    world.home.write("workspace/attachments/file", "");
    world.daemon.start().await;

    for (days, file) in [(8, "workspace/.tool-output/result"), (23, "workspace/attachments/file")] {
        assert!(world.home.path(file).exists());
        clock.pass(days * DAY, &world).await;
        eventually("the file to go", async || (!world.home.path(file).exists()).then_some(())).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_lock_after_wrong_pairing_codes() {
    for (time, is_within) in around(HOUR) {
        let (clock, mut world) = Clock::with_stopped_world().await;
        world.home.set_env("TELEGRAM_ALLOWED_USERS", "");
        world.daemon.start().await;
        world.telegram.dm(EVE).asks("Let me in").await.has("pairing code");
        let guess = async || world.cli(&["pairing", "approve", "telegram", "WRONG234"]).await.exits(1);
        for _ in 0..5 {
            guess().await;
        }

        clock.skip(time);

        assert_eq!(guess().await.mentions("locked for an hour"), is_within);
    }
}
