//! The fake QQ, used by Tencent's own Python package.

use crate::harness::qq::{APP_ID, SECRET};
use crate::harness::{ADA, Platform, Qq};

#[tokio::test]
#[ignore = "needs the qq-botpy package"]
async fn the_official_client_replies_in_every_kind_of_chat_and_resumes() {
    let qq = Qq::start().await;
    let mut python = tokio::process::Command::new(super::from_script("INTEROP_QQ_PYTHON"));
    python.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/qq_client.py"),
        &qq.origin(),
        APP_ID,
        SECRET,
    ]);
    let _client = python.env_clear().kill_on_drop(true).spawn().unwrap();
    qq.connects_after(0).await;

    for person in [qq.in_private(ADA), qq.in_thread(ADA), qq.in_channel(ADA), qq.in_guild_privately(ADA)] {
        person.says("@pbot Hello");
        person.hears("echo: Hello").await;
    }
    qq.called("heartbeat", 1).await;
    qq.close(4009);
    qq.in_private(ADA).chats("Meanwhile").await;

    assert_eq!((qq.calls("identify").len(), qq.calls("resume").len()), (1, 1));
    assert_eq!(qq.take_refusals(), [""; 0]);
}
