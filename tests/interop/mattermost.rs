//! The fake Mattermost, used by a client that was written for the real one.

use crate::harness::mattermost::{TOKEN, id};
use crate::harness::{ADA, Mattermost, Platform, World, in_time};

#[tokio::test]
#[ignore = "needs the mattermostdriver package"]
async fn the_python_driver_can_use_the_fake() {
    let mut world = World::stopped().await;
    let mattermost = Mattermost::join(&mut world).await;
    let mut python = tokio::process::Command::new(super::from_script("INTEROP_MATTERMOST_PYTHON"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/mattermost_driver.py"));
    python.env_clear().args([mattermost.origin.rsplit(':').next().unwrap(), TOKEN, &id(ADA.id)]);
    let mut driver = python.kill_on_drop(true).spawn().unwrap();
    mattermost.connects_after(0).await;
    let ada = mattermost.in_private(ADA);

    let asked = ada.sends_file("notes.txt", b"Milk", "Hello");

    assert!(in_time("the driver's end", driver.wait()).await.unwrap().success());
    assert_eq!(*mattermost.under(&ada, asked).hears("Hello, Ada").await.file.unwrap().bytes, *b"Milk");
    ada.sees_reaction_to(asked).await;
}
