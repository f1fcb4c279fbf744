//! Which chats are asked to write again, and how often.

use super::{HISTORY, LEFT_OUT, TOLD, catch_up, down_after_a_chat, stopped, told};
use crate::harness::{ADA, BOB, EVE, Fault, Platform, World, eventually};

#[tokio::test]
async fn refused_history_is_told_of_once_a_gap_and_only_where_someone_has_written() {
    let (mut world, fake, ada) = down_after_a_chat().await;
    ada.says("Missed");
    fake.dm(BOB);
    fake.dm(EVE).says("Missed");
    fake.inject(Fault::Error(200, "access_denied").on(HISTORY));
    catch_up(&mut world).await;
    ada.hears(TOLD).await;
    ada.chats("Again").await;
    world.daemon.stop().await;
    catch_up(&mut world).await;
    ada.chats("Nothing twice").await;
    assert_eq!(told(&world), 1);

    world.daemon.stop().await;
    let move_on =
        "UPDATE account_notes SET value = json_set(value, '$.floor', value ->> 'cursor') WHERE name = 'T1'";
    assert_eq!(world.home.database().execute(move_on, []).unwrap(), 1);
    world.connect().await;
    ada.hears(TOLD).await;
}

#[tokio::test]
async fn a_missing_scope_a_first_start_and_a_renewal_are_no_gap() {
    let (mut world, fake, _) = down_after_a_chat().await;
    fake.inject(Fault::Error(200, "missing_scope").on(HISTORY));
    catch_up(&mut world).await;
    assert_eq!(told(&world), 0);

    world.daemon.stop().await;
    world.home.database().execute("DELETE FROM account_notes WHERE name = 'T1'", []).unwrap();
    fake.heal();
    fake.inject(Fault::Error(200, "access_denied").on(HISTORY));
    catch_up(&mut world).await;
    assert_eq!(told(&world), 0);

    let ends = || world.daemon.log().matches("slack: caught up").count();
    let before = ends();
    fake.disconnect("refresh_requested");
    eventually("the renewal", async || (ends() > before).then_some(())).await;
    assert_eq!(told(&world), 0);
}

#[tokio::test]
async fn what_a_revoked_token_could_not_read_is_read_later() {
    let (mut world, fake, ada) = down_after_a_chat().await;
    ada.says("Missed");
    fake.inject(Fault::Error(200, "token_revoked").on(HISTORY));
    world.connect().await;
    world.daemon.logs("cannot catch up in T1").await;
    world.daemon.stop().await;
    fake.heal();
    world.connect().await;

    ada.hears("echo: Missed").await;
    assert_eq!(told(&world), 0);
}

#[tokio::test]
#[ignore = "reads 2,800 posts"]
async fn a_busy_channel_is_told_once_while_another_chat_fails() {
    let (mut world, fake) = stopped().await;
    let ada = fake.group(ADA);
    fake.give_full_pages();
    fake.inject(Fault::SERVER_ERROR.on(HISTORY).in_chat_of(&fake.dm(BOB)));
    world.connect().await;
    fake.thread(&ada, ada.says("@pbot Hello")).hears("Hello").await;
    world.daemon.logs("catching up is delayed").await;
    world.daemon.stop().await;
    (0..1400).for_each(|_| _ = fake.group(EVE).says("Noise"));
    world.connect().await;
    ada.hears(TOLD).await;
    let gap = |world: &World| -> String {
        let told = "SELECT value FROM account_notes WHERE name LIKE 'told:%'";
        world.home.database().query_row(told, [], |row| row.get(0)).unwrap()
    };
    let first = gap(&world);
    world.daemon.stop().await;
    fake.group(EVE).says("More noise");
    fake.heal();
    catch_up(&mut world).await;

    assert!(world.daemon.log().matches(LEFT_OUT).count() >= 2);
    assert_eq!(gap(&world), first);
}
