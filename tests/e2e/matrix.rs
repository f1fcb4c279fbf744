//! What is particular to Matrix.

use serde_json::{Value, json};

use crate::harness::matrix::{BOT, PASSWORD, event_id, room_id, user_id};
use crate::harness::{ADA, BOB, EVE, Fault, Matrix, Platform, Reply, Words, World, eventually};

async fn stopped() -> (World, Matrix) {
    let mut world = World::stopped().await;
    let matrix = Matrix::join(&mut world).await;
    (world, matrix)
}

async fn start() -> (World, Matrix) {
    let (mut world, matrix) = stopped().await;
    world.connect().await;
    (world, matrix)
}

fn text(body: &str, relation: Value) -> Value {
    json!({"msgtype": "m.text", "body": body, "m.relates_to": relation})
}

#[tokio::test]
async fn a_first_start_leaves_history_alone_and_a_gap_is_filled() {
    let (mut world, matrix) = stopped().await;
    let (ada, bob) = (matrix.in_private(ADA), matrix.in_thread(BOB));
    ada.says("From last year");
    world.connect().await;
    ada.chats("Hello").await;
    world.daemon.stop().await;

    bob.says("@pbot a buried question");
    (0..230).for_each(|_| _ = matrix.group(EVE).says("Chatter"));
    matrix.inject(Fault::SERVER_ERROR.on("messages").after(1).times(1));
    world.connect().await;

    bob.hears("a buried question").await;
    ada.chats("Again").await;
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn only_an_allowed_invitation_is_taken_with_what_was_said_since() {
    let (mut world, matrix) = start().await;
    let (ada, eve) = (matrix.room_of(ADA, 1), matrix.room_of(EVE, 2));
    world.daemon.stop().await;
    matrix.invite(&eve, BOT);
    ada.says("A note to myself");
    matrix.invite(&ada, BOT);
    ada.says("Are you there?");
    matrix.inject(Fault::SERVER_ERROR.on("join").times(1));
    world.connect().await;

    assert_eq!(ada.next().await.text, "echo: Are you there?");
    ada.chats("Good").await;
    assert!(matrix.calls("join").iter().all(|call| call.params["path"] == format!("join/{}", room_id(1))));

    world.daemon.stop().await;
    world.home.set_env("MATRIX_ALLOWED_USERS", &format!("{},{}", user_id(ADA), user_id(EVE)));
    world.connect().await;
    eve.chats("And now?").await;
}

#[tokio::test]
async fn a_room_that_others_can_read_is_no_longer_private() {
    for (kind, key, content) in [
        ("m.room.member", user_id(EVE), json!({"membership": "invite"})),
        ("m.room.member", user_id(EVE), json!({"membership": "join"})),
        ("m.room.join_rules", String::new(), json!({"join_rule": "public"})),
        ("m.room.history_visibility", String::new(), json!({"history_visibility": "world_readable"})),
    ] {
        let (world, matrix) = start().await;
        let ada = matrix.in_private(ADA);
        ada.chats("My PIN is 4711").await;
        let hold = world.model.will_hold(Reply::say("It is 4711."));
        ada.says("What is it?");
        hold.reached().await;

        matrix.set_state(&ada, kind, &key, content);
        hold.release();
        world.daemon.logs("no longer one").await;
        matrix.thread(&ada, ada.says("@pbot hello")).hears("hello").await;

        world.model.last_request().lacks("4711");
        assert!(!ada.screen().concat().mentions("It is 4711"), "{:?}", ada.screen());
    }
}

#[tokio::test]
async fn an_encrypted_room_gets_one_notice_and_nothing_else() {
    let (mut world, matrix) = start().await;
    let [ada, bob, eve] = [ADA, BOB, EVE].map(|user| matrix.in_private(user));
    for person in [&eve, &ada] {
        matrix.set_state(person, "m.room.encryption", "", json!({"algorithm": "m.megolm.v1.aes-sha2"}));
        matrix.event(person, "m.room.encrypted", json!({"ciphertext": "AwgA"}));
    }
    ada.hears("This room is encrypted").await;
    bob.chats("One").await;
    world.daemon.stop().await;
    matrix.forget_transactions();

    matrix.event(&ada, "m.room.encrypted", json!({"ciphertext": "AwgB"}));
    world.connect().await;
    bob.chats("Two").await;
    let sent = world.cli(&["send", "-t", &format!("matrix:{}", room_id(ADA.id)), "In the clear"]).await;

    sent.stderr.has("encrypted");
    assert_eq!((ada.screen().len(), eve.screen().len()), (1, 0));
}

#[tokio::test]
async fn a_password_logs_the_same_device_in_again() {
    let (mut world, matrix) = stopped().await;
    world.home.set_env("MATRIX_ACCESS_TOKEN", "");
    world.home.set_env("MATRIX_USER_ID", BOT);
    world.home.set_env("MATRIX_PASSWORD", "not-the-password");
    let sent = world.cli(&["send", "-t", &format!("matrix:{}", room_id(ADA.id)), "Queued"]).await;
    sent.stderr.has("MATRIX_PASSWORD").lacks("not-the-password");
    world.home.set_env("MATRIX_PASSWORD", PASSWORD);
    world.connect().await;

    let ada = matrix.in_private(ADA);
    ada.hears("Queued").await;

    matrix.log_out();
    ada.chats("Hello").await;

    let logins = matrix.calls("login");
    assert!(logins.len() >= 3 && logins.iter().all(|call| call.params["body"]["device_id"] == "petasos"));
}

#[tokio::test]
async fn a_send_is_not_doubled_once_its_transaction_is_forgotten() {
    let (mut world, matrix) = start().await;
    let ada = matrix.in_private(ADA);
    matrix.inject(Fault::TakenUnanswered.on("send").times(1));
    ada.chats("Once").await;

    world.daemon.kill().await;
    matrix.forget_transactions();
    world.connect().await;

    ada.chats("Next").await;
}

#[tokio::test]
async fn a_mention_or_a_reply_calls_the_bot_and_opens_a_thread() {
    let (world, matrix) = start().await;
    let ada = matrix.group(ADA);
    let says = |body: &str, relation| matrix.event(&ada, "m.room.message", text(body, relation));
    says("@pbot:petasos.test.example is someone else", Value::Null);
    matrix.event(&ada, "m.room.message", json!({"msgtype": "m.notice", "body": BOT}));

    matrix.thread(&ada, says(&format!("{BOT}: by id"), Value::Null)).hears("by id").await.lacks("test: by");
    let root = ada.says("@pbot by pill");
    matrix.thread(&ada, root).hears("by pill").await.lacks("pbot: by");
    let help = ada.asks("!help").await;
    let reply = says(
        &format!("> <{BOT}> a copy\n\nby reply"),
        json!({"m.in_reply_to": {"event_id": event_id(help.id)}}),
    );

    matrix.thread(&ada, reply).hears("by reply").await.lacks("a copy");
    ada.sees_reaction_to(root).await;
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn an_edit_counts_only_from_the_author() {
    let (world, matrix) = start().await;
    let (ada, bob) = (matrix.in_thread(ADA), matrix.in_thread(BOB));
    let message = event_id(ada.says("Just talk"));
    for (person, body) in [(&bob, "forged"), (&ada, "corrected")] {
        let mut edit = text("* edited", json!({"rel_type": "m.replace", "event_id": message}));
        edit["m.new_content"] = json!({"msgtype": "m.text", "body": body, "m.mentions": {"user_ids": [BOT]}});
        matrix.event(person, "m.room.message", edit);
    }

    ada.hears("corrected").await;
    world.model.last_request().lacks("forged");
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn rooms_can_be_listed_as_allowed_and_as_free() {
    let (mut world, matrix) = stopped().await;
    let (ada, elsewhere) = (matrix.group(ADA), matrix.in_private(BOB));
    matrix.invite(&elsewhere, &user_id(EVE));
    world.home.set("matrix.allowed_rooms", json!([room_id(ada.place.chat)]));
    world.home.set_env("MATRIX_FREE_RESPONSE_ROOMS", &room_id(ada.place.chat));
    world.connect().await;

    elsewhere.says("@pbot not here");
    ada.asks("No mention").await.has("No mention");

    matrix.in_private(ADA).chats("In private").await;
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn an_unreadable_event_holds_up_no_other() {
    let (_world, matrix) = start().await;
    let ada = matrix.in_private(ADA);
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    for content in [json!({"msgtype": "m.text", "body": deep}), json!({"body": 7}), json!({})] {
        matrix.event(&ada, "m.room.message", content);
    }

    ada.chats("Still there?").await;
}

#[tokio::test]
async fn a_reply_to_an_id_that_the_proxy_refuses_is_read_without_its_quote() {
    let (_world, matrix) = start().await;
    let ada = matrix.in_private(ADA);

    matrix.event(&ada, "m.room.message", text("To what?", json!({"m.in_reply_to": {"event_id": "$\0"}})));

    ada.hears("echo: To what?").await;
}

#[tokio::test]
async fn a_room_that_the_homeserver_fails_on_holds_up_no_other_and_is_read_later() {
    let (mut world, matrix) = start().await;
    let (ada, bob, group) = (matrix.in_private(ADA), matrix.in_private(BOB), matrix.in_thread(ADA));
    ada.chats("Hello").await;
    world.daemon.stop().await;

    matrix.inject(Fault::SERVER_ERROR.on("joined_members").in_chat_of(&group));
    matrix.inject(Fault::SERVER_ERROR.on("messages").in_chat_of(&bob));
    group.says("@pbot unreadable");
    bob.says("In the gap");
    (0..12).for_each(|_| _ = matrix.event(&bob, "m.room.message", json!({})));
    bob.says("After a gap");
    world.connect().await;

    bob.hears("echo: After a gap").await;
    ada.chats("Still there?").await;
    bob.chats("Meanwhile").await;
    world.daemon.stop().await;
    world.connect().await;
    ada.chats("And now?").await;
    matrix.heal();

    group.hears("unreadable").await;
    bob.hears("echo: In the gap").await;
    bob.chats("Nothing twice").await;
}

#[tokio::test]
async fn a_room_is_told_of_a_gap_that_is_given_up() {
    let (mut world, matrix) = start().await;
    let ada = matrix.in_private(ADA);
    ada.chats("Hello").await;
    world.daemon.stop().await;
    ada.says("Lost");
    (0..2100).for_each(|_| _ = matrix.event(&ada, "m.room.message", json!({})));
    world.connect().await;
    ada.hears("could not fetch").await;
    world.daemon.logs("gave up").await;
    ada.chats("Next").await;
}

#[tokio::test]
async fn a_gap_is_given_up_in_silence_with_someone_who_is_no_longer_admitted() {
    let (mut world, matrix) = start().await;
    let bob = matrix.in_private(BOB);
    bob.chats("Hello").await;
    world.daemon.stop().await;
    world.home.set_env("MATRIX_ALLOWED_USERS", &user_id(ADA));
    (0..2100).for_each(|_| _ = matrix.event(&bob, "m.room.message", json!({})));
    world.connect().await;
    world.daemon.logs("gave up").await;
    world.daemon.stop().await;

    world.home.set_env("MATRIX_ALLOWED_USERS", &user_id(BOB));
    world.connect().await;
    bob.chats("Back again").await;
}

#[tokio::test]
async fn a_gap_is_given_up_after_a_day_once_the_room_can_be_told() {
    let (mut world, matrix) = start().await;
    let ada = matrix.in_private(ADA);
    matrix.inject(Fault::SERVER_ERROR.on("joined_members"));
    ada.says("Lost");
    world.daemon.logs("left for later").await;
    world.daemon.stop().await;
    let age = "UPDATE account_notes SET value = json_set(value, '$.waited', 90000) WHERE name LIKE 'gap:%'";
    assert_eq!(world.home.database().execute(age, []).unwrap(), 1);
    matrix.inject(Fault::SERVER_ERROR.on("send").times(1));

    world.connect().await;

    ada.hears("could not fetch").await;
}

#[tokio::test]
async fn a_room_that_cannot_be_loaded_does_not_count_as_admitted() {
    for is_put_out in [false, true] {
        let (mut world, matrix) = start().await;
        matrix.inject(Fault::SERVER_ERROR.on("joined_members"));
        matrix.in_private(BOB).says("Lost");
        world.daemon.logs("left for later").await;
        world.daemon.stop().await;
        let age =
            "UPDATE account_notes SET value = json_set(value, '$.waited', 90000) WHERE name LIKE 'gap:%'";
        assert_eq!(world.home.database().execute(age, []).unwrap(), 1);
        if is_put_out {
            matrix.inject(Fault::Error(403, "M_FORBIDDEN").on("state"));
        } else {
            world.home.set_env("MATRIX_ALLOWED_USERS", &user_id(ADA));
        }

        world.connect().await;

        world.daemon.logs("gave up").await;
        let notices = world.home.database().query_row("SELECT count(*) FROM outbox", [], |row| row.get(0));
        assert_eq!(notices, Ok(0));
    }
}

#[tokio::test]
async fn strangers_invitations_past_twenty_are_declined() {
    let (mut world, matrix) = start().await;
    let settles =
        async || eventually("20 invitations", async || (matrix.open_invitations() == 20).then_some(())).await;
    matrix.inject(Fault::RateLimit(0).on("leave").times(1));
    (1..=23).for_each(|chat| matrix.invite(&matrix.room_of(EVE, chat), BOT));
    settles().await;
    world.daemon.stop().await;
    (24..=26).for_each(|chat| matrix.invite(&matrix.room_of(EVE, chat), BOT));
    let ada = matrix.room_of(ADA, 99);
    matrix.invite(&ada, BOT);

    world.connect().await;

    ada.chats("Hello").await;
    settles().await;
    assert_eq!(matrix.calls("leave").iter().filter(|call| call.fault.is_none()).count(), 6);
}

#[tokio::test]
async fn a_rate_limit_does_not_use_up_the_attempts_to_join() {
    let (_world, matrix) = start().await;
    let ada = matrix.room_of(ADA, 1);
    matrix.inject(Fault::RateLimit(0).on("join").times(5));
    matrix.invite(&ada, BOT);

    ada.chats("Hello").await;
}

#[tokio::test]
async fn a_file_comes_from_the_homeservers_store_without_the_token() {
    let (world, matrix) = start().await;
    let ada = matrix.in_private(ADA);
    matrix.use_media_store();

    ada.sends_file("cat.png", b"\x89PNG\r\n\x1a\npixels", "");

    ada.next().await;
    world.model.last_request().has("data:image/png;base64,");
}

#[tokio::test]
async fn every_tag_in_the_html_is_ours() {
    let (world, matrix) = start().await;
    world.model.will_say(
        "**a** <img src=x> [b](javascript:c) [d](https://e.example/?f=\"&g)\n\n\
         1. one\n   - inner\n2. two\n\n> quoted\n\n```sh\n<&>\n```\n\n| h |\n|---|\n| <i> |",
    );

    let html = matrix.in_private(ADA).asks("Show me").await.markup;

    html.has("<p><strong>a</strong> &lt;img src=x&gt; b (javascript:c) <a href=\"https://e.example/?f=")
        .lacks("=\"&")
        .has("<ol start=\"1\"><li>one<ul><li>inner</li></ul></li><li>two</li></ol>")
        .has("<blockquote><p>quoted</p></blockquote><pre><code class=\"language-sh\">&lt;&amp;&gt;</code></pre>")
        .has("<table><tr><th>h</th></tr><tr><td>&lt;i&gt;</td></tr></table>");
}

#[tokio::test]
async fn set_up_asks_who_may_invite_the_bot() {
    let (mut world, matrix) = stopped().await;
    let (ada, owner) = (matrix.room_of(ADA, 1), user_id(ADA));
    ["MATRIX_ACCESS_TOKEN", "MATRIX_ALLOWED_USERS"]
        .iter()
        .for_each(|variable| world.home.set_env(variable, ""));
    let mut arguments = vec!["gateway", "setup", "--platform", "matrix"];
    for answer in ["https://matrix.petasos.test", matrix.facts().token.1, &owner] {
        arguments.extend(["--token", answer]);
    }

    world.cli(&arguments).await.exits(0).has(BOT);
    world.connect().await;
    matrix.invite(&ada, BOT);

    ada.chats("Hello").await;
    assert!(world.model.last_request().tools().contains(&"terminal"));
}
