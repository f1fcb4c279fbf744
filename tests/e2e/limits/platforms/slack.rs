//! Slack's mentions, what is read after an outage, and the posts that wait for that.

mod notices;

use std::time::{Duration, Instant};

use serde_json::json;

use super::{DAY, TOLD, connected, last_message, told};
use crate::harness::{ADA, BOB, EVE, Fault, Person, Platform, Slack, User, Words, World, eventually, slack};
use crate::limits::{count, numbered};

const HISTORY: &str = "conversations.history";
const LEFT_OUT: &str = "some posts are left out";

async fn stopped() -> (World, Slack) {
    let mut world = World::stopped().await;
    let fake = Slack::join(&mut world).await;
    world.home.set("logging.level", "debug");
    (world, fake)
}

async fn catch_up(world: &mut World) {
    let ends = |world: &World| world.daemon.log().matches("slack: caught up").count();
    let before = ends(world);
    world.connect().await;
    eventually("the end of catching up", async || (ends(world) > before).then_some(())).await;
}

/// The gateway has run before.
async fn down() -> (World, Slack) {
    let (mut world, fake) = stopped().await;
    catch_up(&mut world).await;
    world.daemon.stop().await;
    (world, fake)
}

/// Ada has been answered in her DM.
async fn down_after_a_chat() -> (World, Slack, Person) {
    let (mut world, fake) = stopped().await;
    catch_up(&mut world).await;
    let ada = fake.dm(ADA);
    ada.chats("Hello").await;
    fake.acknowledged().await;
    world.daemon.stop().await;
    (world, fake, ada)
}

fn taken(world: &World) -> usize {
    count(world, "SELECT count(*) FROM inbox")
}

#[tokio::test]
async fn mentions() {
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

/// The fake's pages hold 15, so this also shows that posts are counted and not pages.
#[tokio::test]
#[ignore = "reads 2,000 posts at Slack's pace, for over a minute"]
async fn posts_that_are_caught_up() {
    let attempt = async |missed, is_read: bool| {
        let (mut world, fake) = stopped().await;
        let ada = fake.group(ADA);
        catch_up(&mut world).await;
        fake.thread(&ada, ada.says("@pbot Hello")).hears("Hello").await;
        fake.acknowledged().await;
        world.daemon.stop().await;
        ada.says("@pbot Oldest");
        (2..missed).for_each(|_| _ = fake.group(EVE).says("Noise"));
        ada.says("@pbot Newest");
        catch_up(&mut world).await;

        assert_eq!(taken(&world), 2 + usize::from(is_read));
        assert_eq!(told(&world), usize::from(!is_read));
        assert_eq!(world.daemon.log().mentions(LEFT_OUT), !is_read);
    };
    tokio::join!(attempt(1000, true), attempt(1001, false));
}

#[tokio::test]
#[ignore = "reads 2,000 replies"]
async fn replies_that_are_caught_up() {
    for (missed, is_read) in [(1000, true), (1001, false)] {
        let (mut world, fake) = down().await;
        fake.give_full_pages();
        (1..missed).for_each(|_| _ = fake.in_thread(EVE).says("Noise"));
        fake.in_thread(ADA).says("@pbot Newest");
        catch_up(&mut world).await;

        assert_eq!(taken(&world), usize::from(is_read));
        assert_eq!(world.daemon.log().mentions(LEFT_OUT), !is_read);
        // The bot has never been spoken to there.
        assert_eq!(told(&world), 0);
    }
}

#[tokio::test]
#[ignore = "reads 200 threads at Slack's pace, for two minutes"]
async fn threads_that_are_caught_up() {
    let attempt = async |threads, is_read: bool| {
        let (mut world, fake) = down().await;
        let (ada, eve) = (fake.group(ADA), fake.group(EVE));
        fake.thread(&ada, eve.says("Plans")).says("@pbot Oldest");
        (1..threads).for_each(|_| _ = fake.thread(&eve, eve.says("Plans")).says("Noise"));
        catch_up(&mut world).await;

        assert_eq!(taken(&world), usize::from(is_read));
        assert_eq!(world.daemon.log().mentions(LEFT_OUT), !is_read);
    };
    tokio::join!(attempt(100, true), attempt(101, false));
}

/// Reading them all would take 25 minutes.
#[tokio::test]
async fn chats_that_are_listed_for_catching_up() {
    for (chats, is_cut) in [(1000, false), (1001, true)] {
        let (mut world, fake) = stopped().await;
        numbered(chats, |n| fake.dm(User { id: 20_000 + n as i64, ..EVE }));
        world.connect().await;

        fake.called(HISTORY, 1).await;
        assert_eq!(world.daemon.log().mentions("catching up in only"), is_cut);
        assert_eq!(world.daemon.log().mentions("only 1000 chats of the kind im"), is_cut);
    }
}

#[tokio::test]
async fn strangers_do_not_push_an_admitted_chat_off_the_list() {
    let (mut world, fake) = connected::<Slack>().await;
    let ada = fake.dm(ADA);
    ada.asks("Hello").await;
    world.daemon.stop().await;
    // The fake lists lower ids first.
    numbered(1000, |n| fake.dm(User { id: 1000 + n as i64, ..EVE }));
    ada.says("Missed");
    world.connect().await;

    ada.hears("Read.").await;
    world.daemon.log().has("only 1000 chats of the kind im");
}

#[tokio::test]
async fn tries_to_catch_up() {
    let attempt = async |call, age, given_up: Option<&str>| {
        let (mut world, fake, ada) = down_after_a_chat().await;
        // A chat that is known is read without a list.
        fake.dm(if call == HISTORY { ADA } else { BOB }).says("Missed");
        fake.inject(Fault::SERVER_ERROR.on(call));
        world.connect().await;
        world.daemon.logs("catching up is delayed").await;
        world.daemon.stop().await;
        let failing = "FROM account_notes WHERE name = 'T1' AND value ->> 'waited' > 0";
        let backdate = format!(
            "UPDATE account_notes SET value = json_set(value, '$.waited', ?)
            WHERE name IN (SELECT name {failing})"
        );
        assert_eq!(world.home.database().execute(&backdate, [age]).unwrap(), 1);
        fake.heal();
        fake.inject(Fault::SERVER_ERROR.on(call).times(3));
        catch_up(&mut world).await;

        assert_eq!(taken(&world), 1 + usize::from(given_up.is_none()));
        if given_up.is_some() && call == HISTORY {
            ada.hears(TOLD).await;
        }
        given_up.inspect(|words| _ = world.daemon.log().has(words));
        assert_eq!(count(&world, &format!("SELECT count(*) {failing}")), 0);
    };
    tokio::join!(
        attempt(HISTORY, DAY - 600, None),
        attempt(HISTORY, DAY + 1, Some("gave up on catching up in D00007101")),
        attempt("users.conversations", DAY - 600, None),
        attempt("users.conversations", DAY + 1, Some("cannot catch up in chats of the kind im")),
    );
}

#[tokio::test]
#[ignore = "stores 1,000 posts"]
async fn posts_that_are_held_back() {
    let (mut world, fake) = stopped().await;
    let (ada, bob, eve) = (fake.dm(ADA), fake.dm(BOB), fake.group(EVE));
    fake.give_full_pages();
    fake.inject(Fault::SERVER_ERROR.on(HISTORY));
    world.connect().await;

    // Comes as two events, and is one post.
    eve.says("@pbot Noise");
    (2..1000).for_each(|_| _ = eve.says("Noise"));
    ada.says("Held");
    bob.chats("Ahead").await;
    assert_eq!(taken(&world), 1);

    fake.heal();
    ada.hears("echo: Held").await;
}

#[tokio::test]
#[ignore = "waits for a minute"]
async fn how_long_a_post_is_held_back() {
    let (mut world, fake) = down().await;
    let ada = fake.dm(ADA);
    ada.says("Missed");
    fake.inject(Fault::SERVER_ERROR.on(HISTORY));
    world.connect().await;

    let began = Instant::now();
    ada.chats("Ahead").await;
    assert!(began.elapsed() >= Duration::from_secs(60));

    fake.heal();
    ada.hears("echo: Missed").await;
}
