//! The fake Feishu, used by the official `lark-oapi` package.

use serde_json::json;

use crate::harness::feishu::events::{ENCRYPT_KEY, VERIFICATION_TOKEN, seal};
use crate::harness::feishu::{APP_ID, APP_SECRET};
use crate::harness::{ADA, Feishu, Platform, in_time};

#[tokio::test]
#[ignore = "needs tests/interop/run feishu"]
async fn the_official_sdk_receives_answers_and_opens_a_webhook_request() {
    let feishu = Feishu::start().await;
    let (ada, caption) = (feishu.in_thread(ADA), format!("@pbot {}", "飞书".repeat(500)));
    ada.sends_file("cat.png", b"\x89PNG pixels", &caption);
    let (headers, body) = seal(&feishu.newest_event(), ENCRYPT_KEY);
    let setting = json!({
        "origin": feishu.origin(), "app_id": APP_ID, "app_secret": APP_SECRET,
        "key": ENCRYPT_KEY, "token": VERIFICATION_TOKEN, "headers": headers, "body": body,
    });
    let mut python = tokio::process::Command::new(super::from_script("INTEROP_FEISHU_PYTHON"));
    python
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/feishu_client.py"))
        .arg(setting.to_string());
    let mut python = python.env_clear().kill_on_drop(true).spawn().unwrap();

    tokio::select! {
        status = in_time("the client", python.wait()) => panic!("the client ended: {status:?}"),
        () = feishu.settled() => {}
    }

    ada.hears("Ada wrote 500 times to pbot in Family").await;
    assert_eq!(*ada.next().await.file.unwrap().bytes, *b"\x89PNG pixels");
    assert_eq!(*feishu.in_private(ADA).gets_file("cat.bin").await.bytes, *b"\x89PNG pixels");
    assert_eq!((ada.screen().len(), feishu.take_refusals()), (2, Vec::new()));
}
