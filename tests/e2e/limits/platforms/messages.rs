//! What one message from the bot holds.

use serde_json::json;

use super::{connected, remember};
use crate::harness::{
    ADA, DingTalk, Discord, Feishu, HomeAssistant, Matrix, Mattermost, Person, Platform, Post, Qq, SignalCli,
    Slack, Sms, WhatsApp, Words, World,
};
use crate::limits::letters;

/// Kept free in each message, for the mark of a possible repeat.
const MARK: usize = 21;

/// The messages that carry `reply`, which ends with its only `z`.
async fn parts(world: &World, person: &Person, reply: &str) -> Vec<Post> {
    world.model.will_say(reply);
    person.says("Go");
    let parts = person.hears_up_to("z").await;
    let shown: String = parts.iter().map(|part| part.text.as_str()).collect();
    assert_eq!(shown.matches('q').count(), reply.matches('q').count());
    parts
}

async fn is_split_past(limit: usize, world: &World, person: &Person, reply: impl Fn(usize) -> String) {
    for (size, count) in [(limit, 1), (limit + 1, 2)] {
        assert_eq!(parts(world, person, &reply(size)).await.len(), count, "with {size}");
    }
}

fn word(length: usize) -> String {
    letters(length - 1) + "z"
}

macro_rules! longest_messages {
    ($($(#[$feature:meta])* $name:ident: $fake:ty = $letters:expr,)*) => {$(
        $(#[$feature])*
        #[tokio::test]
        async fn $name() {
            let (world, fake) = connected::<$fake>().await;
            is_split_past($letters, &world, &fake.in_private(ADA), word).await;
        }
    )*};
}

longest_messages! {
    on_whatsapp: WhatsApp = 4096 - MARK,
    on_home_assistant: HomeAssistant = 4096 - MARK,
    on_discord: Discord = 2000 - MARK,
    on_signal: SignalCli = 2000 - MARK,
    on_slack: Slack = 4000 - MARK,
    on_mattermost: Mattermost = 4000 - MARK,
    on_qq: Qq = 4000 - MARK,
    // As a JSON string, with its quotes.
    on_dingtalk: DingTalk = 3500 - MARK - 2,
    on_feishu: Feishu = 7000 - MARK,
    // The event holds the text twice, plain and as HTML, in 100 bytes of JSON.
    on_matrix: Matrix = (16_000 - MARK - 100) / 2,
    #[cfg(feature = "email")]
    by_email: crate::harness::Email = 50_000 - MARK,
    by_sms: Sms = 10 * 153 - MARK,
}

#[tokio::test]
async fn on_telegram() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    is_split_past(4096 - MARK, &world, &ada, word).await;
    is_split_past(100, &world, &ada, |spans| "**q** q ".repeat(spans) + "z").await;
}

#[tokio::test]
async fn elements_on_slack() {
    let (world, fake) = connected::<Slack>().await;
    let alternating =
        |elements: usize| format!("{}{}z", &"q "[..elements % 2 * 2], "**q** q ".repeat(elements / 2));
    // The mark takes the room of two.
    is_split_past(198, &world, &fake.dm(ADA), alternating).await;
}

#[tokio::test]
async fn segments_of_a_reply() {
    let mut world = World::stopped().await;
    let ada = Sms::join(&mut world).await.in_private(ADA);
    world.home.set("sms.max_reply_segments", 11);
    world.connect().await;
    // Ten segments, and then one or two.
    let reply = |rest: usize| format!("{}\n\n{}", letters(1400), word(rest));

    assert_eq!(parts(&world, &ada, &reply(160)).await.len(), 2);

    world.model.will_say(&reply(161));
    assert_eq!(ada.asks("Go").await.text, letters(1400));
    ada.hears("one reply may cost 11 SMS segments").await;
}

#[tokio::test]
async fn buttons_on_whatsapp() {
    let (world, fake) = connected::<WhatsApp>().await;
    let ada = fake.in_private(ADA);
    let kind = || fake.calls("message").pop().unwrap().params["interactive"]["type"].clone();
    for (choices, messages, form) in
        [(3, &[3][..], "button"), (4, &[4], "list"), (10, &[10], "list"), (11, &[10, 1], "button")]
    {
        remember(&world, choices);
        ada.says("/memory");
        for buttons in messages {
            assert_eq!(ada.next().await.buttons.len(), *buttons);
        }
        assert_eq!(kind(), form);
    }
    for (length, form) in [(20, "button"), (21, "list")] {
        world
            .model
            .will_call("clarify", json!({"question": "Which?", "choices": [letters(length), "Porto"]}));
        let question = ada.asks("Plan a trip").await.has("Which?").clone();
        assert_eq!(kind(), form);
        ada.presses(&question, &letters(length));
        ada.hears_up_to("Read.").await;
    }
}
