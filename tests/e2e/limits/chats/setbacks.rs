//! How much may go wrong before a reply or a turn is given up, or the owner is told.

use std::time::{Duration, Instant};

use crate::harness::{ADA, Fault, Reply, Words, World, eventually};
use crate::limits::{count, edge, run};

#[tokio::test]
async fn refusals_of_a_reply() {
    edge(2, "echo: Hello", "could not deliver*not now", async |refusals| {
        let world = World::start().await;
        world.telegram.inject(Fault::Error(403, "Forbidden: not now").on("sendMessage").times(refusals));
        world.telegram.dm(ADA).asks("Hello").await.text
    })
    .await;
}

#[tokio::test]
async fn a_reply_is_tried_again_after_a_wait_of_a_day_or_more() {
    for (failures, wait) in [(1, 86_400), (0, 3 * 86_400)] {
        let mut world = World::start().await;
        let ada = world.telegram.dm(ADA);
        world.telegram.inject(Fault::Error(403, "Forbidden: not now").on("sendMessage").times(failures));
        world.telegram.inject(Fault::RateLimit(wait).on("sendMessage"));
        ada.says("Hello");
        let settled = "SELECT count(*) FROM outbox WHERE not_before IS NOT NULL OR state = 'parked'";
        eventually("the wait", async || (count(&world, settled) > 0).then_some(())).await;
        run(&world, &["outbox", "list", "--json"]).await.has("waiting").lacks("parked");

        world.daemon.stop().await;
        world.home.database().execute("UPDATE outbox SET not_before = not_before - 86400000", []).unwrap();
        world.telegram.heal();
        world.daemon.start().await;
        assert_eq!(ada.next().await.text, "echo: Hello");
    }
}

/// `restarts` has the fourth crash.
#[tokio::test]
async fn a_turn_outlives_three_crashes() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let attempts = [(); 3].map(|()| world.model.will_hold(Reply::say("Never heard.")));
    ada.says("Hello");
    for attempt in attempts {
        attempt.reached().await;
        world.daemon.kill().await;
        world.daemon.start().await;
    }
    ada.hears("echo: Hello").await;
}

#[tokio::test]
#[ignore = "waits 300 s"]
async fn an_outage_of_a_platform() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hello").await;
    let start = Instant::now();
    world.telegram.inject(Fault::CONFLICT.on("getUpdates"));

    tokio::time::sleep(Duration::from_secs(290)).await;
    ada.hears("telegram has been down for 5 min").await;
    assert!(start.elapsed() >= Duration::from_secs(300));
}
