//! Twilio's own Python package signs webhooks for the gateway, and calls the fake.

use crate::harness::sms::{ACCOUNT, OWN_NUMBER, PATH, TOKEN, number};
use crate::harness::{ADA, Platform, Sms, World, in_time};

async fn python(sms: &Sms, arguments: &[&str]) {
    let mut python = tokio::process::Command::new(super::from_script("INTEROP_SMS_PYTHON"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/twilio_client.py")).args(arguments);
    python.env_clear().envs([
        ("ACCOUNT", ACCOUNT),
        ("TOKEN", TOKEN),
        ("BOT", OWN_NUMBER),
        ("PERSON", &number(ADA.id)),
        ("API", sms.origin()),
        ("WEBHOOK", &format!("http://{}{PATH}", sms.port.address)),
    ]);
    assert!(in_time("the client's end", python.kill_on_drop(true).status()).await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs the twilio package"]
async fn the_gateway_accepts_the_signatures_that_the_package_accepts() {
    for url in [
        "https://bot.example/webhooks/twilio",
        "https://bot.example:443/webhooks/twilio",
        "https://Bot.example:8443/sms?a=b%20c",
        "http://bot.example",
    ] {
        let mut world = World::stopped().await;
        let sms = Sms::join(&mut world).await;
        world.home.set_env("SMS_WEBHOOK_URL", url);
        world.connect().await;

        python(&sms, &["sign", url]).await;

        sms.in_private(ADA).hears("echo: Olá + 😀 & a=b").await;
    }
}

#[tokio::test]
#[ignore = "needs the twilio package"]
async fn the_rest_client_talks_to_the_fake() {
    let mut world = World::stopped().await;
    let sms = Sms::join(&mut world).await;
    let ada = sms.in_private(ADA);
    ada.says("One");
    ada.says("Two");
    ada.sends_file("cat.png", b"pixels", "Three");

    python(&sms, &["call"]).await;

    ada.hears("Olá").await;
}
