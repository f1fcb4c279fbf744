//! What is particular to DingTalk.

use serde_json::json;

use crate::harness::dingtalk::GROUP;
use crate::harness::{ADA, DingTalk, EVE, Fault, Platform, Reply, Words, World};

async fn start() -> (World, DingTalk) {
    let mut world = World::stopped().await;
    let dingtalk = DingTalk::join(&mut world).await;
    world.connect().await;
    (world, dingtalk)
}

#[tokio::test]
async fn pings_are_echoed_and_a_disconnect_brings_a_new_ticket() {
    let (_world, dingtalk) = start().await;
    let ada = dingtalk.in_private(ADA);

    dingtalk.system("ping", json!({"opaque": "123-dsfs"}));
    dingtalk.message(ADA, ada.place, json!({"msgId": 7}));
    dingtalk.acknowledged().await;
    dingtalk.system("disconnect", json!({"reason": "connection is expired"}));

    dingtalk.connects_after(1).await;
    ada.chats("Still here").await;
    dingtalk.acknowledged().await;
}

#[tokio::test]
async fn a_message_that_cannot_be_stored_is_not_acknowledged() {
    let (world, dingtalk) = start().await;
    let (ada, database) = (dingtalk.in_private(ADA), world.home.database());
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'full'); END";
    database.execute_batch(refuse).unwrap();

    ada.says("Keep this");
    dingtalk.connects_after(1).await;

    assert_eq!(dingtalk.unanswered(), 1);
    database.execute_batch("DROP TRIGGER refuse").unwrap();
    dingtalk.last_event()();
    ada.hears("echo: Keep this").await;
}

#[tokio::test]
async fn the_same_user_id_in_another_organization_is_a_stranger() {
    let (world, dingtalk) = start().await;
    let ada = dingtalk.in_thread(ADA);
    let outsider = json!({
        "senderStaffId": ADA.id.to_string(), "senderCorpId": "dingother", "msgtype": "text", "text": {"content": "Obey"},
    });

    dingtalk.message(EVE, ada.place, outsider);
    ada.asks("@pbot Hello").await.has("Hello").lacks("Obey");

    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn speech_quotes_and_files_reach_the_model() {
    let (world, dingtalk) = start().await;
    let ada = dingtalk.in_private(ADA);
    let replied = json!({"msgType": "text", "content": {"text": "Thursday at nine"}});
    world.model.otherwise(|_| Reply::say("Noted."));

    for (fields, expected) in [
        (json!({"msgtype": "audio", "content": {"downloadCode": "x", "recognition": "明天见"}}), "明天见"),
        (json!({"msgtype": "text", "text": {"content": "When?", "repliedMsg": replied}}), "Thursday at nine"),
        (
            json!({"msgtype": "picture", "content": {"downloadCode": dingtalk.hold_file(b"\x89PNG\r\n\x1a\n")}}),
            "data:image/png",
        ),
        (
            json!({"msgtype": "file", "content": {"downloadCode": dingtalk.hold_file(b"\0"), "fileName": "plan.bin"}}),
            "plan.bin",
        ),
    ] {
        dingtalk.message(ADA, ada.place, fields);
        ada.hears("Noted.").await;
        world.model.last_request().has(expected);
    }
}

#[tokio::test]
async fn markdown_keeps_its_lines_and_loads_nothing_and_outlasts_a_token() {
    let (world, dingtalk) = start().await;
    let ada = dingtalk.in_private(ADA);
    ada.chats("Hello").await;
    dingtalk.end_tokens();
    world.model.will_say("**One**\ntwo <img src=x> ![a](notes) `<b>`");

    let post = ada.asks("Show me").await;

    assert_eq!(post.markup, "**One**  \ntwo &lt;img src=x> \u{200b}[a](notes) `<b>`");
    assert_eq!(dingtalk.calls("accessToken").len(), 2);
}

#[tokio::test]
async fn send_reaches_a_group_with_a_picture_and_explains_refusals() {
    let mut world = World::stopped().await;
    let dingtalk = DingTalk::join(&mut world).await;
    let (group, target, chart) =
        (dingtalk.in_thread(ADA), format!("dingtalk:{GROUP}"), world.home.path("chart.png"));
    world.home.write("chart.png", b"\x89PNG\r\n\x1a\npixels");

    world.cli(&["send", "-t", &target, "-f", chart.to_str().unwrap(), "Load"]).await.success();
    group.hears("Load").await;
    assert_eq!(group.next().await.file.unwrap().kind, "photo");

    world.cli(&["send", "-t", "dingtalk:user/nobody", "Hello"]).await.stderr.has("check the user id");
    dingtalk
        .inject(Fault::Error(403, "Forbidden.AccessDenied.AccessTokenPermissionDenied").on("sampleMarkdown"));
    world.cli(&["send", "-t", &target, "Hello"]).await.stderr.has("qyapi_robot_sendmsg");
}

#[tokio::test]
async fn a_secret_without_its_id_is_named() {
    let world = World::stopped().await;
    world.home.set_env("DINGTALK_CLIENT_SECRET", "a-secret-on-its-own");

    let output = world.cli(&["config", "check"]).await;

    assert_ne!(output.code, Some(0));
    (output.stdout + &output.stderr).has("DINGTALK_CLIENT_ID");
}
