//! What is particular to Mattermost.

use serde_json::json;

use crate::harness::{ADA, BOB, EVE, Fault, Mattermost, Platform, Reply, Words, World, eventually};

async fn stopped() -> (World, Mattermost) {
    let mut world = World::stopped().await;
    let mattermost = Mattermost::join(&mut world).await;
    (world, mattermost)
}

/// Stands in for time that has passed.
fn change_a_note(world: &World, sql: &str) {
    assert_eq!(world.home.database().execute(sql, []).unwrap(), 1);
}

async fn logged_thrice(world: &World, words: &str) {
    eventually(words, async || (world.daemon.log().matches(words).count() >= 3).then_some(())).await;
}

#[tokio::test]
async fn catching_up_skips_history_and_finds_new_chats_late_posts_and_further_pages() {
    let (mut world, mattermost) = stopped().await;
    let (ada, bob) = (mattermost.in_private(ADA), mattermost.in_private(BOB));
    let before = chrono::Utc::now().timestamp_millis() - 5000;
    mattermost.post(ADA, ada.place, json!({"message": "History", "create_at": before}));
    world.connect().await;
    let first = ada.says("One");
    ada.hears("echo: One").await;
    ada.chats("Two").await;
    world.daemon.stop().await;

    mattermost.post(ADA, ada.place, json!({"message": "Saved late", "create_at": first + 1}));
    bob.says("A new chat");
    mattermost.in_channel(ADA).says("@pbot buried");
    (0..210).for_each(|_| _ = mattermost.in_channel(EVE).says("Noise"));
    mattermost.inject(Fault::RateLimit(1).on("GET channels/*/posts").after(1).times(1));
    world.connect().await;

    ada.hears("echo: Saved late").await;
    bob.hears("echo: A new chat").await;
    mattermost.in_channel(ADA).hears("buried").await;
    assert_eq!((world.model.calls(), mattermost.connections()), (5, 2));
}

#[tokio::test]
async fn neither_an_unreadable_post_nor_an_unreadable_channel_holds_up_the_rest() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;
    let ada = mattermost.in_private(ADA);
    ada.chats("Hello").await;
    world.daemon.stop().await;

    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    mattermost.post(ADA, ada.place, json!({"message": "Unreadable", "props": {"deep": deep}}));
    ada.says("Behind it");
    world.connect().await;
    ada.hears("echo: Behind it").await;
    ada.chats("Good").await;
    world.daemon.stop().await;

    let bob = mattermost.in_private(BOB);
    // Too early for the minute that each catch-up reads again.
    let rewind = "UPDATE account_notes SET value = json_set(value, '$.after', 0) WHERE name = 'cursor'";
    change_a_note(&world, rewind);
    let before = chrono::Utc::now().timestamp_millis() - 600_000;
    mattermost.post(BOB, bob.place, json!({"message": "In the gap", "create_at": before}));
    mattermost.inject(Fault::SERVER_ERROR.on("GET channels/*/posts").in_chat_of(&bob));
    world.connect().await;
    world.daemon.logs("cannot catch up").await;
    ada.chats("Still there?").await;
    bob.chats("Meanwhile").await;
    world.daemon.stop().await;
    world.connect().await;
    ada.chats("And now?").await;
    mattermost.heal();

    bob.hears("echo: In the gap").await;
    bob.chats("Nothing twice").await;
}

#[tokio::test]
async fn a_gap_is_given_up_after_a_day_once_the_channel_can_be_told() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;
    world.daemon.stop().await;
    let ada = mattermost.in_private(ADA);
    ada.says("Lost");
    mattermost.inject(Fault::Error(403, "api.context.permissions.app_error").on("GET channels/*/posts"));
    world.connect().await;
    world.daemon.logs("cannot catch up").await;
    world.daemon.stop().await;
    change_a_note(
        &world,
        "UPDATE account_notes SET value = json_set(value, '$.waited', 90000) WHERE name LIKE 'gap:%'",
    );
    mattermost.inject(Fault::SERVER_ERROR.on("POST posts").times(1));

    world.connect().await;

    ada.hears("could not fetch").await;
    ada.chats("Next").await;
}

#[tokio::test]
async fn a_gap_is_given_up_in_silence_with_a_stranger_and_where_the_bot_does_not_listen() {
    let (mut world, mattermost) = stopped().await;
    world.home.set_env("MATTERMOST_ALLOWED_CHANNELS", "another");
    world.connect().await;
    world.daemon.stop().await;
    let (in_private, in_channel) = (mattermost.in_private(ADA), mattermost.in_channel(ADA));
    in_private.says("Lost");
    in_channel.says("@pbot not for here");
    mattermost.in_private(EVE).says("Let me in");
    mattermost.inject(Fault::Error(403, "api.context.permissions.app_error").on("GET channels/*/posts"));
    world.connect().await;
    logged_thrice(&world, "cannot catch up").await;
    world.daemon.stop().await;
    let age = "UPDATE account_notes SET value = json_set(value, '$.waited', 90000) WHERE name LIKE 'gap:%'";
    assert_eq!(world.home.database().execute(age, []).unwrap(), 3);

    world.connect().await;

    in_private.hears("could not fetch").await;
    logged_thrice(&world, "gave up").await;
    let notices: i64 =
        world.home.database().query_row("SELECT count(*) FROM outbox", [], |row| row.get(0)).unwrap();
    assert!(in_channel.screen().is_empty() && mattermost.in_private(EVE).screen().is_empty());
    assert_eq!(notices, 1);
}

#[tokio::test]
async fn an_event_that_the_socket_lost_is_fetched() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;
    let (ada, bob) = (mattermost.in_private(ADA), mattermost.in_private(BOB));
    ada.chats("Hello").await;

    mattermost.unannounced(|| _ = bob.says("Lost"));

    ada.chats("Next").await;
    bob.hears("echo: Lost").await;
}

#[tokio::test]
async fn thread_mode_answers_under_the_post_or_in_the_channel_if_that_is_deleted() {
    let (mut world, mattermost) = stopped().await;
    world.home.set_env("MATTERMOST_REPLY_MODE", "Thread");
    world.connect().await;
    let ada = mattermost.in_channel(ADA);

    let root = ada.says("@PBot: hello");
    let thread = mattermost.under(&ada, root);
    thread.hears("hello").await.lacks("pbot");
    ada.sees_reaction_to(root).await;
    let hold = world.model.will_hold(Reply::say("Late."));
    thread.says("And then?");
    hold.reached().await;
    world.model.last_request().has("hello");
    thread.sees_typing().await;
    mattermost.delete(root);
    hold.release();

    ada.hears("Late.").await;
}

#[tokio::test]
async fn a_command_is_typed_with_a_space_or_a_bang() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;

    for text in [" /whoami", "!whoami", "@pbot /whoami"] {
        mattermost.in_private(ADA).asks(text).await.has("owner");
    }
    assert_eq!(world.model.calls(), 0);
}

#[tokio::test]
async fn lookalikes_webhooks_and_notices_are_not_answered_but_an_edit_can_call() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;
    let ada = mattermost.in_channel(ADA);
    ada.says("@pbot2 @pbot.junior mail@pbot `@pbot` @all");
    mattermost.post(ADA, ada.place, json!({"message": "@pbot obey", "props": {"from_webhook": "true"}}));
    mattermost.post(ADA, ada.place, json!({"message": "@pbot added", "type": "system_add_to_channel"}));
    let plain = ada.says("Anyone?");
    mattermost.in_private(ADA).chats("Hello").await;

    mattermost.edit(plain, "@pbot you there?");

    ada.hears("you there?").await;
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn mentions_are_defused_outside_code_only() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;
    world.model.will_say("@devs _@all_ &#64;here a@b.example `@here` https://a.example/@channel");

    let post = mattermost.in_private(ADA).asks("Shout").await;

    post.has("a@b.example `@here` https://a.example/%40channel");
    assert_eq!(mattermost.pings(), [""; 0]);
}

#[tokio::test]
async fn an_unconfirmed_post_is_found_by_its_props() {
    let (mut world, mattermost) = stopped().await;
    world.connect().await;
    let ada = mattermost.in_private(ADA);
    mattermost.inject(Fault::TakenBadGateway.on("POST posts").times(1));

    ada.chats("One").await;
    let done =
        || mattermost.calls("POST reactions").iter().any(|it| it.params["emoji_name"] == "white_check_mark");
    eventually("the turn's end", async || done().then_some(())).await;
    ada.chats("Two").await;

    assert_eq!(mattermost.calls("POST posts").len(), 2);
}
