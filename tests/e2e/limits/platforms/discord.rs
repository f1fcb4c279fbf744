//! Discord's buttons, its queue of events, and what is read after an outage.

use super::{TOLD, connected, remember, told};
use crate::harness::discord::Permission;
use crate::harness::{ADA, BOB, Discord, EVE, Fault, Person, Platform, User, Words, World, eventually};
use crate::limits::count;

#[tokio::test]
async fn buttons() {
    let (world, discord) = connected::<Discord>().await;
    let ada = discord.dm(ADA);
    for notes in [25, 26] {
        remember(&world, notes);
        assert_eq!(ada.asks("/memory").await.has(&format!("Pot {notes}.")).buttons.len(), 25);
    }
    ada.asks("/memory remove 26").await.has("Removed").has("Pot 25.").lacks("Pot 26.");
}

#[tokio::test]
async fn events_that_wait() {
    let (mut world, discord) = connected::<Discord>().await;
    let (ada, bob) = (discord.dm(ADA), discord.dm(BOB));
    ada.asks("Hello").await;
    discord.menu().await;
    let repeat = discord.last_event();
    world.daemon.stop().await;
    // No event is taken while Ada's DM is being caught up.
    discord.inject(Fault::Stall.on("list_messages").times(1));
    world.connect().await;
    discord.failed("list_messages", 1).await;

    // The first that waits is the server's own.
    (1..4096).for_each(|_| repeat());
    // Commands have their own queue, and none is taken after an event that was dropped.
    discord.command(&bob, "help", "");
    discord.called("create_interaction_response", 1).await;
    assert_eq!(discord.connections(), 2);
    ada.says("One too many");

    world.daemon.logs("came faster than they could be stored").await;
    ada.hears("Read.").await;
    world.model.last_request().has("One too many");
    assert_eq!(discord.connections(), 3);
}

#[tokio::test]
#[ignore = "reads 4,000 messages"]
async fn messages_that_are_caught_up() {
    for (missed, is_read) in [(2000, true), (2001, false)] {
        let (mut world, discord) = connected::<Discord>().await;
        let ada = discord.group(ADA);
        ada.asks("@pbot Hello").await;
        world.daemon.stop().await;
        // The bot's answer counts too, unless its event was still taken.
        world.connect().await;
        discord.dm(ADA).asks("Hello").await;
        world.daemon.stop().await;
        (1..missed).for_each(|_| _ = discord.group(EVE).says("Noise"));
        ada.says("@pbot Buried");
        world.connect().await;

        discord.dm(BOB).asks("Hello").await;
        assert_eq!(world.daemon.log().mentions("only the first 2000 messages"), !is_read);
        assert_eq!(count(&world, "SELECT count(*) FROM inbox"), 3 + usize::from(is_read));
        ada.hears(if is_read { "Read." } else { TOLD }).await;
        assert_eq!(told(&world), usize::from(!is_read));
    }
}

/// `user` writes, and `crowd` adds chats of that kind. `other` is in a chat of the other kind. A `user` who
/// is a stranger at first is admitted during the outage.
async fn is_caught_up(
    user: User,
    [quietest, other]: [fn(&Discord, User) -> Person; 2],
    crowd: impl Fn(&Discord),
) -> bool {
    let (mut world, discord) = connected::<Discord>().await;
    let (quietest, other) = (quietest(&discord, user), other(&discord, BOB));
    let answers = usize::from(user.id != EVE.id);
    // From here on, events are taken in the order in which they were sent.
    other.asks("@pbot First").await;
    quietest.says("@pbot Hello");
    crowd(&discord);
    other.asks("@pbot Hello").await;
    eventually("the answer", async || (quietest.screen().len() == answers).then_some(())).await;
    let is_forgotten = world.daemon.log().mentions("no longer caught up");
    world.daemon.stop().await;
    world.home.set_env("DISCORD_ALLOWED_USERS", &format!("{},{},{}", ADA.id, BOB.id, EVE.id));
    quietest.says("@pbot Missed");
    world.connect().await;

    other.asks("@pbot Again").await;
    // That may have come from history, and so before the rest of it.
    other.asks("@pbot And again").await;
    let is_read = count(&world, "SELECT count(*) FROM inbox") == 5 + answers;
    assert!(is_forgotten || is_read);
    if is_read {
        eventually("the answer", async || (quietest.screen().len() == answers + 1).then_some(())).await;
    }
    is_read
}

#[tokio::test]
async fn dms_that_are_caught_up() {
    for (user, dms, is_read) in [(EVE, 200, true), (EVE, 201, false), (ADA, 201, true)] {
        let crowd = |discord: &Discord| {
            (1..dms).for_each(|n| _ = discord.dm(User { id: 20_000 + n, ..EVE }).says("Noise"))
        };
        assert_eq!(is_caught_up(user, [Discord::dm, Discord::group], crowd).await, is_read);
    }
}

#[tokio::test]
async fn guests_do_not_push_out_a_members_dm() {
    let (mut world, discord) = connected::<Discord>().await;
    world.daemon.stop().await;
    world.home.set_env("DISCORD_ALLOW_ALL_USERS", "true");
    world.connect().await;
    let bob = discord.dm(BOB);
    bob.asks("Hello").await;
    (0..200).for_each(|n| _ = discord.dm(User { id: 20_000 + n, ..EVE }).says("/whoami"));
    world.daemon.logs("no longer caught up").await;
    world.daemon.stop().await;
    bob.says("Missed");
    world.connect().await;

    bob.hears("Read.").await;
}

#[tokio::test]
#[ignore = "joins 7,500 servers"]
async fn servers_that_are_caught_up() {
    for (user, servers, is_read) in [(EVE, 2500, true), (EVE, 2501, false), (ADA, 2501, true)] {
        let crowd = |discord: &Discord| (1..servers).for_each(|n| discord.add_server(20_000 + n));
        assert_eq!(is_caught_up(user, [Discord::group, Discord::dm], crowd).await, is_read);
    }
}

/// Whatever reads all of Discord's chats fails from now on.
fn spoil_a_chat(world: &World) {
    let row = "INSERT INTO chats (platform, chat, scope, first_seen, account)
        VALUES ('discord', '1', 'nobody', 0, 'unreadable')";
    world.home.database().execute(row, []).unwrap();
}

#[tokio::test]
async fn a_first_dm_that_is_not_stored_is_looked_for_among_200_others_without_reading_every_chat() {
    let (mut world, discord) = connected::<Discord>().await;
    world.daemon.stop().await;
    world.home.set_env("DISCORD_ALLOW_ALL_USERS", "true");
    world.connect().await;
    (0..200).for_each(|n| _ = discord.dm(User { id: 20_000 + n, ..EVE }).says("/whoami"));
    let answered = || count(&world, "SELECT count(*) FROM outbox WHERE state = 'sent'");
    eventually("the guests' answers", async || (answered() >= 200).then_some(())).await;
    let (bob, database) = (discord.dm(BOB), world.home.database());
    let fail = "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'disk full'); END";
    database.execute_batch(fail).unwrap();
    bob.says("First");
    world.daemon.logs("discord: could not store").await;
    database.execute_batch("DROP TRIGGER full").unwrap();
    bob.hears("Read.").await;

    spoil_a_chat(&world);
    discord.dm(ADA).asks("Hello").await;
    world.daemon.logs("no longer caught up").await;
}

#[tokio::test]
async fn deleted_messages_are_no_gap() {
    let (mut world, discord) = connected::<Discord>().await;
    let (ada, thread) = (discord.channel(ADA), discord.thread(EVE, 30_000));
    ada.asks("@pbot /whoami").await;
    world.daemon.stop().await;
    discord.delete(discord.channel(EVE).says("Spam"));
    discord.delete(thread.says("Spam"));
    world.connect().await;

    discord.dm(BOB).asks("Hello").await;
    assert_eq!(told(&world), 0);
}

#[tokio::test]
async fn a_gap_is_told_of_without_reading_every_chat() {
    let (mut world, discord) = connected::<Discord>().await;
    let ada = discord.group(ADA);
    ada.asks("@pbot Hello").await;
    world.daemon.stop().await;
    spoil_a_chat(&world);
    discord.deny(Permission::ReadMessageHistory);
    ada.says("@pbot Missed");
    world.connect().await;

    ada.hears(TOLD).await;
}
