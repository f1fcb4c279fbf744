//! A day's outage, an hour's events, and catching up at Slack's pace.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::net::TcpStream;

use super::{Clock, DAY, HOUR, MINUTE, logged_after};
use crate::harness::{ADA, EVE, Fault, HomeAssistant, Platform, Slack, User, Words, in_time};

/// The waits between tries that the log names, in seconds.
fn waits(log: &str, parcel: &str) -> Vec<f64> {
    let lines = log.lines().filter(|line| line.split(' ').any(|word| word == format!("parcel={parcel}")));
    let waits = lines.filter_map(|line| line.split_once("a send is tried again in ")?.1.split_once("s: "));
    let seconds = |wait: &str| match wait.strip_suffix('m') {
        Some(milliseconds) => milliseconds.parse::<f64>().unwrap() / 1000.0,
        None => wait.parse().unwrap(),
    };
    waits.map(|(wait, _)| seconds(wait)).collect()
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn tries_to_deliver_a_reply() {
    let (clock, mut world) = Clock::with_stopped_world().await;
    world.daemon.start().await;
    let (ada, port) = (world.telegram.dm(ADA), logged_after(&world, "/metrics on ").await);
    world.telegram.inject(Fault::SERVER_ERROR.on("sendMessage"));
    ada.says("Hello");
    world.telegram.failed("sendMessage", 1).await;

    // Only the waits count, so each of some thousands is skipped by itself.
    let database = world.home.database();
    let parked = "SELECT id FROM outbox WHERE state = 'parked'";
    let parcel = in_time("the reply to be parked", async {
        loop {
            if let Ok(id) = database.query_row(parked, [], |row| row.get::<_, i64>(0)) {
                return id.to_string();
            }
            clock.skip(15);
            TcpStream::connect(&port).await.unwrap();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;

    // The log rounds each wait.
    let waits = waits(&world.daemon.log(), &parcel);
    let waited = waits.iter().sum::<f64>() as u64;
    assert!(waited.abs_diff(DAY) < MINUTE, "parked after {waited} s in {} waits", waits.len());
    world.telegram.heal();
    ada.hears("could not deliver").await;
    world.cli(&["outbox", "retry", &parcel]).await.success();
    ada.hears("echo: Hello").await;
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_hour_of_home_assistants_events() {
    let (clock, mut world) = Clock::with_stopped_world().await;
    let house = HomeAssistant::join(&mut world).await;
    world.home.set("platforms.homeassistant.extra.max_events_per_hour", 1);
    world.connect().await;
    let chat = house.in_private(ADA);
    chat.asks("First").await.has("First");

    clock.pass(HOUR - MINUTE, &world).await;
    chat.says("Second");
    world.daemon.logs("max_events_per_hour").await;
    clock.pass(MINUTE, &world).await;

    chat.asks("Third").await.has("Third").lacks("Second");
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn slacks_chats_that_are_caught_up() {
    let attempt = async |chats: i64| {
        let (clock, mut world) = Clock::with_stopped_world().await;
        let slack = Slack::join(&mut world).await;
        world.home.set("logging.level", "debug");
        (0..chats).for_each(|n| _ = slack.dm(User { id: 20_000 + n, ..EVE }));
        clock.speed_up(20);
        world.connect().await;
        while !world.daemon.log().contains("slack: caught up") {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }

        let calls = slack.calls("conversations.history");
        let read: BTreeSet<_> = calls.iter().filter_map(|call| call.params["channel"].as_str()).collect();
        let dms = read.iter().filter(|channel| channel.starts_with('D')).count();
        (dms, world.daemon.log().mentions("only 1000 chats of the kind im"))
    };
    let both = async { tokio::join!(attempt(1000), attempt(1001)) };
    assert_eq!(in_time("the end of catching up", both).await, ((1000, false), (1000, true)));
}
