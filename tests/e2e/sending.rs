//! Delivery when Telegram is slow, limiting or failing.

use crate::harness::{ADA, BOB, Fault, Person, Platform, Reply, Words, World, eventually};

/// Three paragraphs, no two of which fit in one message.
fn three_parts() -> String {
    ["alpha ", "beta ", "gamma "].map(|word| word.repeat(500)).join("\n\n")
}

/// A clock: typing that began earlier in another chat would have been renewed before this.
async fn typing_is_renewed_for(world: &World, person: &Person) {
    world.model.will_hold(Reply::say("Never heard."));
    person.says("Think hard");
    eventually("renewed typing", async || (person.typing_signals() > 1).then_some(())).await;
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_in_silence() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let thinking = world.model.will_hold(Reply::say("First."));
    world.telegram.inject(Fault::RateLimit(2).on("sendMessage").times(1));
    ada.says("One");
    ada.sees_typing().await;

    thinking.release();
    world.telegram.failed("sendMessage", 1).await;
    ada.says("Two");

    ada.hears("First.").await.lacks("repeat");
    ada.hears("echo: Two").await;
    let early = |method| world.telegram.calls(method).iter().filter(|call| call.fault.is_some()).count();
    assert_eq!(
        (early("sendMessage"), early("sendChatAction")),
        (1, 0),
        "nothing may be tried during the wait"
    );
}

#[tokio::test]
async fn a_rate_limit_delays_only_its_own_chat() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    world.telegram.inject(Fault::RateLimit(3600).on("sendMessage").in_chat_of(&ada));

    ada.says("Hello");
    world.telegram.failed("sendMessage", 1).await;

    bob.chats("Hello").await;
}

#[tokio::test]
async fn a_part_that_is_refused_once_is_where_the_reply_goes_on() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say(&three_parts());
    world.telegram.inject(Fault::Error(403, "Forbidden: not now").on("sendMessage").after(1).times(1));

    ada.says("Tell me everything");

    for word in ["alpha", "beta", "gamma"] {
        assert_eq!(ada.next().await.lacks("repeat").text.matches(word).count(), 500);
    }
    ada.chats("Thanks").await;
}

#[tokio::test]
async fn only_the_unconfirmed_part_is_repeated_and_it_is_marked() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say(&three_parts());
    world.telegram.inject(Fault::TakenBadGateway.on("sendMessage").after(1).times(1));

    ada.says("Tell me everything");

    ada.hears("alpha").await.lacks("repeat");
    ada.hears("beta").await.lacks("repeat");
    ada.hears("beta").await.has("may be a repeat");
    ada.hears("gamma").await.lacks("repeat");
}

#[tokio::test]
async fn the_repeat_mark_fits_on_a_full_part() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say(&format!("{} end", "x".repeat(5000)));
    world.telegram.inject(Fault::SERVER_ERROR.on("sendMessage").times(1));

    ada.says("Tell me everything");

    let heard: String = ada.hears_up_to("end").await.into_iter().map(|post| post.text).collect();
    assert_eq!(heard.has("may be a repeat").matches('x').count(), 5000);
}

#[tokio::test]
async fn replies_keep_their_order_through_an_outage() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::SERVER_ERROR.on("sendMessage").times(3));

    ada.says("One");
    world.telegram.failed("sendMessage", 1).await;
    ada.says("Two");

    ada.hears("echo: One").await;
    ada.hears("echo: Two").await.lacks("repeat");
}

#[tokio::test]
async fn a_refused_reply_is_given_up_and_blocks_nothing() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    // The digits are a trap for code that reads the text instead of the error code.
    world.telegram.inject(Fault::Error(403, "Forbidden: blocked by user 429401").on("sendMessage").times(3));

    ada.says("One");

    ada.hears("could not deliver").await.has("blocked");
    ada.chats("Two").await;
    ada.asks("/status").await.has("blocked");
}

#[tokio::test]
async fn a_refused_token_keeps_the_reply_for_later() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::UNAUTHORIZED.on("sendMessage"));

    ada.says("Hello");
    world.daemon.logs("TELEGRAM_BOT_TOKEN").await;
    world.daemon.stop().await;
    world.telegram.heal();
    world.daemon.start().await;

    ada.hears("echo: Hello").await.lacks("repeat");
}

#[tokio::test]
async fn a_refused_token_halts_typing_and_sends_and_shows_in_status() {
    // Each poll that works shows that the token does, and allows another try.
    let world = World::start_with(serde_json::json!({"platforms.telegram.extra.poll_timeout": 50})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    let thinking = world.model.will_hold(Reply::say("Done."));
    world.telegram.inject(Fault::UNAUTHORIZED.on("sendChatAction").in_chat_of(&ada));
    ada.says("Think hard");
    world.telegram.failed("sendChatAction", 1).await;

    typing_is_renewed_for(&world, &bob).await;
    assert_eq!(world.telegram.failures("sendChatAction"), 1);
    world.cli(&["status"]).await.success().has("TELEGRAM_BOT_TOKEN");

    world.telegram.inject(Fault::UNAUTHORIZED.on("sendMessage"));
    thinking.release();
    world.telegram.failed("sendMessage", 1).await;
    // The waits between a shell's model calls are the clock: a retry would be due before them.
    (0..2).for_each(|_| world.model.will(Reply::error(500, "Out of order")));
    world.cli(&["-z", "Hello"]).await.success();
    assert_eq!(world.telegram.failures("sendMessage"), 1);
    world.status().await["faults"].to_string().has("TELEGRAM_BOT_TOKEN");
}

#[tokio::test]
async fn typing_that_fails_or_hangs_costs_no_reply() {
    for fault in [Fault::UNAUTHORIZED, Fault::Stall] {
        let world = World::start().await;
        let ada = world.telegram.dm(ADA);
        let thinking = world.model.will_hold(Reply::say("Done."));
        world.telegram.inject(fault.on("sendChatAction"));

        ada.says("Think hard");
        world.telegram.failed("sendChatAction", 1).await;
        thinking.release();

        ada.hears("Done.").await;
    }
}

#[tokio::test]
async fn typing_stops_with_a_turn_that_fails_or_says_nothing() {
    let world = World::start().await;
    let people = [world.telegram.dm(ADA), world.telegram.group(ADA)];
    for (person, end) in people.iter().zip([Reply::error(400, "Bad request"), Reply::say("[SILENT]")]) {
        let thinking = world.model.will_hold(end);
        person.says("@pbot hello");
        thinking.reached().await;
        person.sees_typing().await;
        thinking.release();
    }
    eventually("both ends", async || (world.exit_reasons().await.len() == 2).then_some(())).await;
    let signals = people.each_ref().map(Person::typing_signals);

    typing_is_renewed_for(&world, &world.telegram.dm(BOB)).await;

    assert_eq!(people.each_ref().map(Person::typing_signals), signals);
}
