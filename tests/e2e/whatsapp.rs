//! What is particular to WhatsApp.

use reqwest::Method;
use serde_json::json;

use crate::harness::whatsapp::{APP_SECRET, NUMBER_ID, PATH, VERIFY_TOKEN, number};
use crate::harness::{ADA, BOB, ClosedPort, Fault, Person, Platform, WhatsApp, Words, World};

async fn stopped() -> (World, WhatsApp, Person) {
    let mut world = World::stopped().await;
    let whatsapp = WhatsApp::join(&mut world).await;
    let ada = whatsapp.in_private(ADA);
    (world, whatsapp, ada)
}

async fn start() -> (World, WhatsApp, Person) {
    let (mut world, whatsapp, ada) = stopped().await;
    world.connect().await;
    (world, whatsapp, ada)
}

fn to_ada() -> String {
    format!("whatsapp_cloud:+{}", number(ADA.id))
}

#[tokio::test]
async fn the_handshake_needs_the_verify_token() {
    let (_world, whatsapp, _) = start().await;
    for (mode, token, code, body) in [
        ("subscribe", VERIFY_TOKEN, 200, "1158"),
        ("subscribe", "another", 403, ""),
        ("subscribe", "", 403, ""),
        ("unsubscribe", VERIFY_TOKEN, 403, ""),
    ] {
        let query = [("hub.mode", mode), ("hub.verify_token", token), ("hub.challenge", "1158")];
        let answer = whatsapp.port.request(Method::GET, PATH).query(&query).send().await.unwrap();
        assert_eq!((answer.status().as_u16(), answer.text().await.unwrap().as_str()), (code, body));
    }
}

#[tokio::test]
async fn only_signed_messages_for_our_number_are_heard() {
    let (world, whatsapp, ada) = start().await;
    let event = |number_id| whatsapp.event(number_id, ADA, json!({"type": "text", "text": {"body": "No"}})).0;
    let unsigned = whatsapp.port.request(Method::POST, PATH).json(&event(NUMBER_ID));

    assert_eq!(unsigned.send().await.unwrap().status(), 401);
    assert_eq!(whatsapp.deliver(&event(NUMBER_ID), "another secret").await, 401);
    assert_eq!(whatsapp.deliver(&event("42"), APP_SECRET).await, 200);
    assert_eq!(whatsapp.deliver(&json!({"entry": [7, {"changes": {}}]}), APP_SECRET).await, 200);
    whatsapp.message(ADA, json!({"type": "reaction", "reaction": {"message_id": "wamid.1", "emoji": "👍"}}));

    ada.chats("Yes").await;
    assert_eq!(world.model.calls(), 1);
    world.daemon.log().has("check WHATSAPP_CLOUD_APP_SECRET");
}

#[tokio::test]
async fn a_webhook_may_be_as_large_as_meta_makes_them() {
    let (_world, whatsapp, ada) = start().await;
    ada.chats("Hello").await;
    let (mut event, _) = whatsapp.event(NUMBER_ID, ADA, json!({"type": "text", "text": {"body": "Late"}}));
    event["other_changes"] = "x".repeat(3_000_000).into();

    assert_eq!(whatsapp.deliver(&event, APP_SECRET).await, 200);

    ada.hears("echo: Late").await;
}

#[tokio::test]
async fn a_message_that_cannot_be_stored_is_not_acknowledged() {
    let (world, whatsapp, ada) = start().await;
    ada.chats("Hello").await;
    let (event, _) = whatsapp.event(NUMBER_ID, ADA, json!({"type": "text", "text": {"body": "Keep this"}}));
    let database = world.home.database();
    database
        .execute_batch("CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(ABORT, 'full'); END")
        .unwrap();

    assert_eq!(whatsapp.deliver(&event, APP_SECRET).await, 503);
    database.execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(whatsapp.deliver(&event, APP_SECRET).await, 200);

    ada.hears("echo: Keep this").await;
}

#[tokio::test]
async fn nothing_listens_without_the_app_secret() {
    let (mut world, whatsapp, _) = stopped().await;
    world.home.set_env("WHATSAPP_CLOUD_APP_SECRET", "");

    world.daemon.start().await;

    world.daemon.logs("WHATSAPP_CLOUD_APP_SECRET is not set").await;
    assert!(!whatsapp.port.is_open());
}

#[tokio::test]
async fn markdown_becomes_whatsapps_markup() {
    let (world, _, ada) = start().await;
    world.model.will_say("# Plan\n\n**a** *b* ~~c~~ `d` [e](https://e.example)\n\n```sh\nls\n```");

    let markup = ada.asks("Go").await.markup;

    assert_eq!(markup, "*Plan*\n\n*a* _b_ ~c~ `d` e (https://e.example)\n\n```\nls\n```");
}

#[tokio::test]
async fn what_has_no_text_is_described() {
    let (world, whatsapp, ada) = start().await;
    world.model.will_say("Thursday at nine.");
    let reply = json!({"id": format!("wamid.{}", ada.asks("When?").await.id)});
    let card = json!({"name": {"formatted_name": "Bob"}, "phones": [{"phone": "+1 555"}]});
    let place = json!({"latitude": 38.7, "longitude": -9.1, "name": "Harbour"});
    for (message, words) in [
        (json!({"type": "location", "location": place}), "[Location: Harbour; 38.7, -9.1]"),
        (json!({"type": "contacts", "contacts": [card]}), "[Contact: Bob, +1 555]"),
        (json!({"type": "unsupported", "unsupported": {"type": "poll"}}), "cannot read: poll"),
        (
            json!({"type": "text", "text": {"body": "/new"}, "context": {"forwarded": true}}),
            "[Forwarded] /new",
        ),
        (json!({"type": "text", "text": {"body": "Sure?"}, "context": reply}), "Thursday at nine."),
    ] {
        whatsapp.message(ADA, message);
        ada.hears("echo: ").await;
        world.model.last_request().texts("user").pop().unwrap().has(words);
    }
}

#[tokio::test]
async fn a_reply_quotes_nothing_from_another_chat() {
    let (world, whatsapp, ada) = start().await;
    world.model.will_say("The door code is 4711.");
    let adas = json!({"id": format!("wamid.{}", ada.asks("The code?").await.id)});

    whatsapp.message(BOB, json!({"type": "text", "text": {"body": "What is this?"}, "context": adas}));

    whatsapp.in_private(BOB).hears_up_to("echo: ").await;
    world.model.last_request().has("What is this?").lacks("door code");
}

#[tokio::test]
async fn an_id_with_letters_in_place_of_a_number_is_an_address() {
    let (world, whatsapp, _) = stopped().await;
    whatsapp.inject(Fault::Error(400, "131026").on("message"));

    world.cli(&["send", "-t", "whatsapp_cloud:US.13a9Z", "Disk full"]).await.exits(1).has("131026");

    assert_eq!(whatsapp.calls("message")[0].params["recipient"], "US.13a9Z");
}

#[tokio::test]
async fn choices_keep_to_the_limits_of_buttons_and_lists() {
    let (world, whatsapp, ada) = start().await;
    let (long_label, long_question) = ("The night train that leaves from Lisbon", "Which? ".repeat(160));
    for (question, choice, kind) in
        [("Which?", "Lisbon", "button"), ("Which?", long_label, "list"), (&long_question, "Lisbon", "button")]
    {
        world.model.will_call("clarify", json!({"question": question, "choices": [choice, "Porto"]}));
        world.model.will_say("Booked.");
        let mut post = ada.asks("Plan a trip").await.has("Which?").clone();
        if question == long_question {
            post = ada.hears("Choose").await;
        }
        assert_eq!(whatsapp.calls("message").pop().unwrap().params["interactive"]["type"], kind);

        ada.presses(&post, &choice[..6]);

        ada.hears_up_to("Booked.").await;
        world.model.last_request().result().has(choice);
    }
}

#[tokio::test]
async fn files_take_the_form_that_whatsapp_allows() {
    let (world, whatsapp, ada) = start().await;
    let note = json!({"id": whatsapp.store("audio/ogg", b"OggS"), "mime_type": "audio/ogg; codecs=opus", "voice": true});
    whatsapp.message(ADA, json!({"type": "audio", "audio": note}));
    ada.hears_up_to("echo: ").await;
    world.model.last_request().has("audio.ogg").has("voice");

    for (name, size, kind) in
        [("a.png", 9, "photo"), ("b.png", 6 << 20, "document"), ("c.ogg", 9, "voice"), ("d.mp3", 9, "audio")]
    {
        world.home.write(&format!("workspace/{name}"), vec![255; size]);
        let tag = if kind == "voice" { "[[audio_as_voice]]\n" } else { "" };
        world.model.will_say(&format!("{tag}MEDIA:{name}"));
        let file = ada.asks("Send it").await.file.unwrap();
        assert_eq!((file.kind.as_str(), file.bytes.len()), (kind, size));
    }

    whatsapp.state.change(|state| state.fails_late = Some(131_053));
    let broken = world.home.path("workspace/a.png");
    world.cli(&["send", "-t", &to_ada(), "-f", broken.to_str().unwrap()]).await.exits(1).has("131053");
}

#[tokio::test]
async fn the_token_follows_no_file_to_another_server() {
    let (world, whatsapp, ada) = start().await;
    let elsewhere = ClosedPort::new();
    whatsapp.state.change(|state| state.media_origin = Some(elsewhere.origin()));

    ada.sends_file("report.pdf", b"%PDF", "Read this");

    ada.hears_up_to("echo: ").await;
    world.model.last_request().has("own server");
}

#[tokio::test]
async fn a_message_outside_the_window_is_parked_and_the_template_goes_once() {
    for at_once in [false, true] {
        let (mut world, whatsapp, ada) = stopped().await;
        world.home.set("whatsapp_cloud.reopen_template", "news");
        whatsapp.state.change(|state| state.refuses_at_once = at_once);
        world.connect().await;

        world.cli(&["send", "-t", &to_ada(), "Disk full"]).await.exits(1).has("24-hour window");

        world.cli(&["outbox", "list"]).await.success().has("parked").has("131047");
        ada.hears("template news in en_US").await;
        ada.says("What is it?");
        ada.hears_up_to("echo: What").await;
        world.cli(&["outbox", "retry", "--all"]).await.success();
        ada.hears_up_to("Disk full").await;
        assert_eq!(whatsapp.calls("template").len(), 1);
        world.daemon.log().lacks(&number(ADA.id));
    }
}

#[tokio::test]
async fn a_failure_that_no_send_waits_for_shows_in_the_log_and_the_status() {
    let (mut world, _whatsapp, _) = stopped().await;
    world.cli(&["send", "-t", &to_ada(), "Disk full"]).await.success();

    world.connect().await;

    world.daemon.logs("a message did not arrive: refused: the 24-hour window is closed").await;
    world.cli(&["status"]).await.stdout.has("did not arrive: refused");
}

#[tokio::test]
async fn the_code_decides_and_not_the_status() {
    let (world, whatsapp, ada) = start().await;
    whatsapp.inject(Fault::Error(503, "131016").on("message").times(1));
    ada.chats("Not marked as a repeat").await;

    whatsapp.inject(Fault::Error(400, "190").on("message"));
    ada.says("Again");

    world.daemon.logs("WhatsApp refused WHATSAPP_CLOUD_ACCESS_TOKEN").await;
}
