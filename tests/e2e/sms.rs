//! What is particular to SMS.

use reqwest::Method;
use serde_json::Value;

use crate::harness::sms::{OWN_NUMBER, PATH, PUBLIC_URL, number};
use crate::harness::{ADA, ClosedPort, EVE, Fault, Person, Platform, Sms, Words, World};

async fn stopped() -> (World, Sms, Person) {
    let mut world = World::stopped().await;
    let sms = Sms::join(&mut world).await;
    let ada = sms.in_private(ADA);
    (world, sms, ada)
}

async fn start() -> (World, Sms, Person) {
    let (mut world, sms, ada) = stopped().await;
    world.connect().await;
    (world, sms, ada)
}

#[tokio::test]
async fn only_signed_messages_for_our_number_are_heard() {
    let (world, sms, ada) = start().await;
    let event = Sms::event(900, &number(ADA.id), "Signed");
    let mut for_another = Sms::event(901, &number(ADA.id), "For another number");
    for_another.insert("To".to_owned(), "+15550100001".to_owned());

    assert_eq!(sms.port.request(Method::POST, PATH).form(&event).send().await.unwrap().status(), 403);
    assert_eq!(sms.deliver(&event, "https://bot.example/other").await, 403);
    assert_eq!(sms.deliver(&event, "https://bot.example:8443/webhooks/twilio").await, 403);
    assert_eq!(sms.deliver(&for_another, PUBLIC_URL).await, 200);
    assert_eq!(sms.deliver(&Sms::event(902, OWN_NUMBER, "Our own"), PUBLIC_URL).await, 200);
    ada.chats("First").await;
    assert_eq!(sms.deliver(&event, "https://bot.example:443/webhooks/twilio").await, 200);

    ada.hears("echo: Signed").await;
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn a_message_that_cannot_be_stored_is_not_acknowledged() {
    let (world, sms, ada) = start().await;
    ada.chats("Hello").await;
    let full = "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(ABORT, 'full'); END";
    world.home.database().execute_batch(full).unwrap();

    assert_eq!(sms.deliver(&Sms::event(900, &number(ADA.id), "Keep this"), PUBLIC_URL).await, 503);
}

#[tokio::test]
async fn nothing_listens_without_the_public_address() {
    let (mut world, sms, _) = stopped().await;
    world.home.set_env("SMS_WEBHOOK_URL", "");
    world.home.set_env("SMS_INSECURE_NO_SIGNATURE", "true");

    world.daemon.start().await;

    world.daemon.logs("SMS_WEBHOOK_URL is not set").await;
    assert!(!sms.port.is_open());
}

#[tokio::test]
async fn a_token_without_its_account_is_named() {
    let (world, _, _) = stopped().await;
    world.home.set_env("TWILIO_ACCOUNT_SID", "");

    world.cli(&["config", "check"]).await.exits(78).has("TWILIO_ACCOUNT_SID");
}

#[tokio::test]
async fn text_is_plain_and_as_cheap_as_it_can_be() {
    let (world, _, ada) = start().await;
    for (markdown, text) in [
        ("**It’s** `here` — [map](https://a.example)…", "It's here - map (https://a.example)..."),
        ("It’s здесь", "It’s здесь"),
    ] {
        world.model.will_say(markdown);
        assert_eq!(ada.asks("Where?").await.text, text);
    }
}

#[tokio::test]
async fn a_message_has_ten_segments_and_a_reply_forty() {
    let (mut world, _, ada) = stopped().await;
    world.home.set("sms.max_reply_segments", Value::Null);
    world.connect().await;
    for (word, room) in [("word ", 1530), ("день ", 670)] {
        world.model.will_say(&word.repeat(2000));
        ada.says("Tell me everything");

        let posts = ada.hears_up_to("one reply may cost 40 SMS segments").await;

        let lengths: Vec<usize> = posts.iter().map(|post| post.text.chars().count()).collect();
        assert_eq!(lengths.len(), 5, "{lengths:?}");
        assert!(lengths[..4].iter().all(|length| (room * 9 / 10..=room).contains(length)), "{lengths:?}");
    }
}

#[tokio::test]
async fn an_unconfirmed_send_is_not_taken_for_an_earlier_one_with_the_same_text() {
    let (_world, sms, ada) = start().await;
    ada.chats("Same").await;

    for fault in [Fault::SERVER_ERROR, Fault::TakenBadGateway] {
        sms.inject(fault.on("create").times(1));
        ada.chats("Same").await;
    }

    ada.chats("Other").await;
    assert_eq!(ada.screen().len(), 4);
}

#[tokio::test]
async fn an_earlier_send_with_the_same_text_is_still_known_after_a_crash() {
    let (mut world, sms, ada) = start().await;
    ada.chats("Same").await;
    sms.inject(Fault::Stall.on("create").times(1));
    ada.says("Same");
    sms.failed("create", 1).await;

    world.daemon.kill().await;
    world.home.database().execute("UPDATE outbox SET created_at = created_at - 600000", []).unwrap();
    world.connect().await;

    ada.hears("echo: Same").await;
}

#[tokio::test]
async fn catching_up_reads_every_page_but_no_old_history_and_no_strangers_file() {
    let (mut world, sms, ada) = stopped().await;
    ada.says("Old history");
    world.connect().await;
    ada.chats("Before").await;
    world.daemon.kill().await;

    ada.sends_file("cat.png", b"\x89PNG\r\n\x1a\npixels", "Look");
    for _ in 0..120 {
        sms.in_private(EVE).sends_file("spam.png", b"spam", "Buy");
    }
    world.connect().await;

    ada.hears("Look").await;
    world.model.last_request().has("data:image/png").lacks("Old history");
    ada.chats("After").await;
    assert_eq!((world.model.calls(), sms.calls("media_list").len()), (3, 1));
}

#[tokio::test]
async fn a_message_that_is_still_arriving_is_left_to_its_webhook() {
    let (mut world, sms, ada) = start().await;
    ada.chats("Before").await;
    world.daemon.stop().await;
    sms.state.change(|state| state.still_receiving = true);
    ada.sends_file("cat.png", b"\x89PNG\r\n\x1a\npixels", "Look");
    world.connect().await;

    sms.last_event()();

    ada.hears("Look").await;
    world.model.last_request().has("data:image/png");
}

#[tokio::test]
async fn a_file_is_not_fetched_from_another_server() {
    let (world, sms, ada) = start().await;
    let elsewhere = ClosedPort::new();
    sms.state.change(|state| state.media_origin = Some(elsewhere.origin()));

    ada.sends_file("report.pdf", b"%PDF", "Read this");

    ada.hears_up_to("echo: ").await;
    world.model.last_request().has("own servers");
}

#[tokio::test]
async fn an_opt_out_is_not_answered_and_explains_later_refusals() {
    let (world, _sms, ada) = start().await;
    ada.says("STOP");
    world.daemon.logs("opted out").await;

    let sent = world.cli(&["send", "-t", &format!("sms:{}", number(ADA.id)), "Disk full"]).await;

    sent.exits(1).has("must text START").has("21610");
    assert_eq!(world.model.calls(), 0);
    world.daemon.log().lacks(&number(ADA.id)[1..]);
}

#[tokio::test]
async fn a_carriers_late_refusal_shows_in_the_log_and_the_status() {
    let (world, sms, ada) = start().await;
    sms.state.change(|state| state.fails_late = Some(30034));

    ada.says("Hello");

    world.daemon.logs("a message did not arrive: US carriers").await;
    world.cli(&["status"]).await.stdout.has("did not arrive: US carriers");
}
