//! What is particular to QQ.

use serde_json::json;

use crate::harness::qq::Terms;
use crate::harness::{ADA, Fault, Platform, Qq, Reply, Words, World};

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\npixels";

async fn start(terms: Terms) -> (World, Qq) {
    let mut world = World::stopped().await;
    let qq = Qq::join(&mut world).await;
    qq.set_terms(terms);
    world.connect().await;
    (world, qq)
}

#[tokio::test]
async fn a_session_is_resumed_while_it_lives_and_replaced_after() {
    let (mut world, qq) = start(Terms::default()).await;
    let ada = qq.in_private(ADA);
    ada.chats("One").await;

    qq.ask_to_reconnect();
    ada.chats("Two").await;
    qq.end_tokens();
    qq.close(4004);
    ada.chats("Three").await;
    assert_eq!((qq.calls("identify").len(), qq.calls("gateway").len()), (1, 1));

    world.daemon.stop().await;
    qq.end_session();
    world.connect().await;
    qq.end_tokens();
    ada.chats("Four").await;
    assert_eq!(qq.calls("identify").len(), 2);

    qq.close(4914);
    world.daemon.logs("QQ_SANDBOX").await;
}

#[tokio::test]
async fn a_session_that_never_resumes_is_given_up() {
    let (_world, qq) = start(Terms { resumes: false, ..Terms::default() }).await;
    qq.in_private(ADA).chats("One").await;

    qq.close(4009);

    qq.called("resume", 3).await;
    qq.connects_after(1).await;
    qq.in_private(ADA).chats("Two").await;
    assert_eq!((qq.calls("resume").len(), qq.calls("identify").len()), (3, 2));
}

#[tokio::test]
async fn markdown_names_no_picture_for_qq_to_fetch() {
    let (world, qq) = start(Terms::default()).await;
    world.model.will_say("![a](notes) `vec![1]`\n\n<div>\n![b](notes)\n</div>");

    let post = qq.in_private(ADA).asks("Show me").await;

    post.markup.has("[a](notes)").has("[b](notes)").has("`vec![1]`").lacks("![a]").lacks("![b]");
}

#[tokio::test]
async fn a_message_that_cannot_be_stored_comes_again() {
    let (world, qq) = start(Terms::default()).await;
    let (ada, database) = (qq.in_private(ADA), world.home.database());
    ada.chats("Hello").await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'full'); END";
    database.execute_batch(refuse).unwrap();

    ada.says("Keep this");
    qq.connects_after(1).await;
    database.execute_batch("DROP TRIGGER refuse").unwrap();

    ada.hears("echo: Keep this").await;
}

#[tokio::test]
async fn an_unanswered_heartbeat_ends_the_connection() {
    let (_world, qq) = start(Terms { heartbeat_ms: 1000, ..Terms::default() }).await;

    qq.inject(Fault::Stall.on("heartbeat"));

    qq.connects_after(1).await;
    qq.failed("heartbeat", 1).await;
    assert!(qq.calls("heartbeat")[0].params.as_u64() >= Some(1));
}

#[tokio::test]
async fn replies_are_used_up_first_and_then_the_bots_own_messages() {
    let (world, qq) = start(Terms { active_messages: 1, ..Terms::default() }).await;
    let ada = qq.in_private(ADA);
    world.model.will_say(&format!("{}end", "word ".repeat(4300)));

    ada.says("Tell me everything");

    assert_eq!(ada.hears_up_to("end").await.len(), 6);
    let replies: Vec<bool> = qq.calls("text").iter().map(|call| call.params["msg_id"].is_string()).collect();
    assert_eq!(replies, [true, true, true, true, true, true, false]);
    let target = format!("qqbot:{}", qq.chat_id(ada.place));
    let refused = world.cli(&["send", "-t", &target, "One more"]).await;
    assert_ne!(refused.code, Some(0));
    refused.stderr.has("within 60 minutes").has("write to the bot first");
}

#[tokio::test]
async fn a_late_answer_in_a_group_is_a_message_of_the_bots_own() {
    let (_world, qq) = start(Terms::default()).await;
    let ada = qq.in_thread(ADA);

    qq.message(ADA, ada.place, "@pbot Old", 400, json!({}));

    ada.hears("Old").await;
    assert!(qq.calls("text").pop().unwrap().params["msg_id"].is_null());
}

#[tokio::test]
async fn a_bot_without_guilds_or_markdown_still_chats() {
    let (world, qq) = start(Terms { guilds: false, markdown: false, ..Terms::default() }).await;
    let ada = qq.in_private(ADA);
    world.model.will_say("**Bold** words");

    assert_eq!(ada.asks("Hello").await.markup, "Bold words");
    ada.chats("Again").await;

    assert_eq!(qq.calls("text").len(), 3, "Markdown is tried once");
}

#[tokio::test]
async fn guilds_have_channels_private_chats_and_pictures() {
    let (world, qq) = start(Terms { active_messages: 0, ..Terms::default() }).await;
    let channel = qq.in_channel(ADA);
    world.model.will_say("A <cat> & @everyone");

    channel.sends_file("cat.png", PICTURE, "@pbot what is this?");

    channel.hears("A <cat> & ").await;
    world.model.last_request().has("data:image/png").lacks("<@!");
    assert_eq!(qq.pings(), [""; 0]);
    qq.in_guild_privately(ADA).chats("Hello").await;

    qq.set_terms(Terms::default());
    world.home.write("chart.png", PICTURE);
    for person in [channel, qq.in_thread(ADA)] {
        let (target, chart) = (format!("qqbot:{}", qq.chat_id(person.place)), world.home.path("chart.png"));
        world.cli(&["send", "-t", &target, "-f", chart.to_str().unwrap(), "Load"]).await.success();
        person.hears("Load").await;
        let file = person.next().await.file.unwrap();
        assert_eq!((&*file.kind, &*file.bytes), ("photo", PICTURE));
    }
}

#[tokio::test]
async fn speech_and_quotes_reach_the_model_and_no_other_server_is_asked_for_a_file() {
    let (world, qq) = start(Terms::default()).await;
    let (ada, other) = (qq.in_private(ADA), Qq::start().await);
    world.model.otherwise(|_| Reply::say("Noted."));
    let voice = json!({"content_type": "voice", "url": qq.hold_file(b"silk"), "asr_refer_text": "明天见"});
    let elsewhere = json!({"content_type": "file", "filename": "a.bin", "url": other.hold_file(b"\0")});

    for (fields, expected) in [
        (json!({"attachments": [voice]}), "明天见"),
        (json!({"message_type": 103, "msg_elements": [{"content": "Thursday at nine"}]}), "Thursday at nine"),
        (json!({"attachments": [elsewhere]}), "outside its service"),
    ] {
        qq.message(ADA, ada.place, "This", 0, fields);
        ada.hears_up_to("Noted.").await;
        world.model.last_request().has(expected);
    }
    assert_eq!(other.calls("download").len(), 0);
}

#[tokio::test]
async fn a_secret_without_its_id_is_named() {
    let world = World::stopped().await;
    world.home.set_env("QQ_CLIENT_SECRET", "a-secret-on-its-own");

    let output = world.cli(&["config", "check"]).await;

    assert_ne!(output.code, Some(0));
    (output.stdout + &output.stderr).has("QQ_APP_ID");
}
