//! The fake DingTalk, used by DingTalk's own Python package.

use serde_json::json;

use crate::harness::dingtalk::{CLIENT_ID, SECRET};
use crate::harness::{ADA, DingTalk, Platform};

#[tokio::test]
#[ignore = "needs the dingtalk-stream package"]
async fn the_official_client_streams_and_moves_files() {
    let dingtalk = DingTalk::start().await;
    let mut python = tokio::process::Command::new(super::from_script("INTEROP_DINGTALK_PYTHON"));
    python.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/dingtalk_client.py"),
        CLIENT_ID,
        SECRET,
    ]);
    python.env_clear().env("DINGTALK_OPENAPI_ENDPOINT", dingtalk.origin());
    let _client = python.kill_on_drop(true).spawn().unwrap();
    dingtalk.connects_after(0).await;
    let (ada, group) = (dingtalk.in_private(ADA), dingtalk.in_thread(ADA));

    dingtalk.system("ping", json!({"opaque": "123"}));
    ada.chats("Hello").await;
    group.sends_file("cat.png", b"pixels", "@pbot look");

    assert_eq!(*group.next().await.file.unwrap().bytes, *b"pixels");
    dingtalk.acknowledged().await;
    assert_eq!(dingtalk.take_refusals(), [""; 0]);
}
