//! How much is read after an outage on SMS, Mattermost and Matrix, and for how long that is tried.

use std::time::Duration;

use serde_json::json;

use super::{DAY, TOLD, connected, told};
use crate::harness::{ADA, EVE, Fault, Matrix, Mattermost, Platform, Sms, Words, World, eventually};
use crate::limits::count;

#[tokio::test]
#[ignore = "reads 2,000 messages"]
async fn on_sms() {
    for (missed, is_read) in [(1000, true), (1001, false)] {
        let mut world = World::stopped().await;
        let fake = Sms::join(&mut world).await;
        world.connect().await;
        world.daemon.logs("sms: connected").await;
        world.daemon.stop().await;
        let ada = fake.in_private(ADA);
        world.home.set("display.busy_input_mode", "queue");
        ada.says("Oldest");
        ada.says("Second");
        (2..missed).for_each(|_| _ = fake.in_private(EVE).says("Noise"));
        world.daemon.start().await;

        ada.hears_up_to("Second").await;
        let connections = || world.daemon.log().matches("sms: connected").count();
        eventually("the end of catching up", async || (connections() == 2).then_some(())).await;
        ada.says("Last");
        ada.hears_up_to("Last").await;
        let heard = ada.screen().concat();
        assert_eq!((heard.mentions(TOLD), told(&world)), (!is_read, usize::from(!is_read)));
        assert_eq!(heard.mentions("Oldest"), is_read);
        assert_eq!(world.daemon.log().mentions("only the latest 1000"), !is_read);
    }
}

/// Ada has written, and the gateway runs.
async fn texted() -> (World, Sms) {
    let (world, fake) = connected::<Sms>().await;
    fake.in_private(ADA).asks("Hello").await;
    (world, fake)
}

#[tokio::test]
#[ignore = "reads 2,000 messages"]
async fn sms_tells_of_one_gap_a_day() {
    let (mut world, fake) = texted().await;
    let ada = fake.in_private(ADA);
    for hour in [1, 2] {
        world.daemon.stop().await;
        let since = "UPDATE account_notes SET value = ? WHERE name = 'read_up_to'";
        assert_eq!(world.home.database().execute(since, [(DAY + hour * 3600).to_string()]).unwrap(), 1);
        (0..1001).for_each(|_| _ = fake.in_private(EVE).says("Noise"));
        world.daemon.start().await;
        let connections = || world.daemon.log().matches("sms: connected").count() as i64;
        eventually("the end of catching up", async || (connections() > hour).then_some(())).await;
        ada.says("Again");
        ada.hears_up_to("Read.").await;
    }
    assert_eq!(ada.screen().concat().matches(TOLD).count(), 1);
}

/// The larger flood is more than the adapter remembers.
#[tokio::test]
#[ignore = "waits five minutes for the list to be read"]
async fn a_flood_of_texts_that_all_came_by_webhook_is_no_gap() {
    let attempt = async |texts| {
        let (world, fake) = texted().await;
        (0..texts).for_each(|_| _ = fake.in_private(EVE).says("Noise"));
        let read_up_to =
            || count(&world, "SELECT CAST(value AS INTEGER) FROM account_notes WHERE name = 'read_up_to'");
        let before = read_up_to();
        tokio::time::sleep(Duration::from_secs(300)).await;
        eventually("the list to be read", async || (read_up_to() > before).then_some(())).await;

        world.daemon.log().has("only the latest 1000");
        assert_eq!(told(&world), 0);
    };
    tokio::join!(attempt(1101), attempt(2300));
}

#[tokio::test]
#[ignore = "reads 4,000 posts"]
async fn on_mattermost() {
    for (missed, is_read) in [(2000, true), (2001, false)] {
        let (mut world, fake) = connected::<Mattermost>().await;
        let ada = fake.in_channel(ADA);
        ada.asks("@pbot Hello").await;
        world.daemon.stop().await;
        ada.says("@pbot Oldest");
        (1..missed).for_each(|_| _ = fake.in_channel(EVE).says("Noise"));
        world.connect().await;

        ada.hears(if is_read { "Read." } else { "could not fetch" }).await;
        fake.in_private(ADA).asks("Hello").await;
        assert_eq!(world.daemon.log().mentions("too far back"), !is_read);
        assert_eq!(count(&world, "SELECT count(*) FROM inbox"), 2 + usize::from(is_read));
    }
}

#[tokio::test]
async fn on_matrix() {
    for (missed, is_read) in [(2000, true), (2001, false)] {
        let (mut world, fake) = connected::<Matrix>().await;
        world.daemon.logs("matrix: connected").await;
        world.daemon.stop().await;
        let ada = fake.in_private(ADA);
        ada.says("Oldest");
        (1..missed).for_each(|_| _ = fake.event(&ada, "m.room.message", json!({})));
        world.connect().await;

        ada.hears(if is_read { "Read." } else { "could not fetch" }).await;
        ada.asks("Hello").await.has("Read.");
        assert_eq!(world.daemon.log().mentions("too far back"), !is_read);
        assert_eq!(world.model.calls(), 1 + usize::from(is_read));
    }
}

/// `fault` keeps a chat from being read, which the log reports with the words `noted`.
async fn tries_to_fill_a_gap<P: Platform>(fault: Fault, call: &'static str, noted: &str) {
    for (age, is_tried) in [(DAY - 600, true), (DAY + 1, false)] {
        let (mut world, fake) = connected::<P>().await;
        world.daemon.logs(&format!("{}: connected", fake.facts().name)).await;
        world.daemon.stop().await;
        let ada = fake.in_private(ADA);
        fake.inject(fault.clone().on(call));
        ada.says("In the gap");
        world.connect().await;
        world.daemon.logs(noted).await;
        world.daemon.stop().await;
        let backdate = "UPDATE account_notes SET value = json_set(value, '$.waited', ?)
            WHERE name LIKE 'gap:%'";
        assert_eq!(world.home.database().execute(backdate, [age]).unwrap(), 1);
        world.home.set("logging.level", "debug");
        world.connect().await;

        world.daemon.logs(if is_tried { "still cannot be read" } else { "gave up" }).await;
        fake.heal();
        ada.hears(if is_tried { "Read." } else { "could not fetch" }).await;
    }
}

#[tokio::test]
async fn tries_to_fill_a_gap_on_mattermost() {
    let fault = Fault::Error(403, "api.context.permissions.app_error");
    tries_to_fill_a_gap::<Mattermost>(fault, "GET channels/*/posts", "cannot catch up").await;
}

#[tokio::test]
async fn tries_to_fill_a_gap_on_matrix() {
    tries_to_fill_a_gap::<Matrix>(Fault::SERVER_ERROR, "joined_members", "left for later").await;
}
