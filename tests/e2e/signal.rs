//! What is particular to Signal.

use serde_json::{Value, json};

use crate::harness::signal::{HOLDER, number, uuid};
use crate::harness::{ADA, BOB, EVE, Fault, Platform, SignalCli, Words, World};

async fn start(variables: &[(&str, &str)]) -> (World, SignalCli) {
    let mut world = World::stopped().await;
    let signal = SignalCli::join(&mut world).await;
    variables.iter().for_each(|(name, value)| world.home.set_env(name, value));
    world.connect().await;
    (world, signal)
}

fn hide_number(envelope: &mut Value) {
    (envelope["source"], envelope["sourceNumber"]) = (envelope["sourceUuid"].clone(), Value::Null);
}

#[tokio::test]
async fn styles_are_ranges_of_utf16_units() {
    let (world, signal) = start(&[]).await;
    let ada = signal.in_private(ADA);
    world
        .model
        .will_say("😀 **bold 🎉** *a* ~~b~~ `c`\n\n```sh\nls *\npwd\n```\n\n[site](https://a.example)");

    let asked = ada.says("Show me");

    let post = ada.next().await;
    assert_eq!(post.text, "😀 bold 🎉 a b c\n\nls *\npwd\n\nsite (https://a.example)");
    assert_eq!(post.markup, "BOLD(bold 🎉) ITALIC(a) STRIKETHROUGH(b) MONOSPACE(c) MONOSPACE(ls *\npwd)");
    ada.sees_reaction_to(asked).await;
}

#[tokio::test]
async fn a_person_is_one_whether_or_not_their_number_shows() {
    let allowed = format!("+1 (555) 010-7101,{}", uuid(BOB).to_uppercase());
    let (world, signal) = start(&[("SIGNAL_ALLOWED_USERS", &allowed)]).await;

    for person in [ADA, BOB].map(|user| signal.in_private(user)) {
        signal.deliver(&person, "Hidden", hide_number);
        person.hears("echo: Hidden").await;
        person.chats("Shown").await;
        world.model.last_request().has("Hidden");
    }
    assert_eq!(world.sessions().await.len(), 2);
}

#[tokio::test]
async fn a_number_that_a_role_names_is_remembered() {
    let mut world = World::stopped().await;
    let signal = SignalCli::join(&mut world).await;
    world.home.set("access.roles", json!({format!("signal:{}", number(EVE)): "member"}));
    world.connect().await;
    let eve = signal.in_private(EVE);
    eve.chats("Shown").await;
    world.daemon.stop().await;
    world.connect().await;

    signal.deliver(&eve, "Hidden", hide_number);

    eve.hears("echo: Hidden").await;
    world.model.last_request().has("Shown");
}

#[tokio::test]
async fn a_note_to_self_is_answered_and_the_holders_other_talk_is_not() {
    let (world, signal) = start(&[("SIGNAL_ALLOWED_USERS", &number(HOLDER))]).await;
    let (note, mut to_bob) = (signal.in_private(HOLDER), signal.in_private(BOB));
    to_bob.user = HOLDER;

    to_bob.says("Dinner?");
    let answer = note.asks("Buy milk").await.has("echo: Buy milk").clone();
    note.chats("And eggs").await;
    signal
        .deliver(&note, &answer.text, |it| it["syncMessage"]["sentMessage"]["timestamp"] = answer.id.into());
    note.chats("Thanks").await;

    assert_eq!((world.model.calls(), to_bob.screen().len()), (3, 0));
}

#[tokio::test]
async fn a_group_is_heard_only_if_listed_and_a_star_admits_no_stranger() {
    let (mut world, signal) = start(&[("SIGNAL_GROUP_ALLOWED_USERS", "")]).await;
    let ada = signal.in_thread(ADA);
    ada.says("@pbot unheard");
    signal.in_private(ADA).chats("Hello").await;
    world.daemon.stop().await;
    world.home.set_env("SIGNAL_GROUP_ALLOWED_USERS", "*");
    world.connect().await;

    signal.in_thread(EVE).says("@pbot let me in");
    let asked = ada.says("😀 @pbot heard");
    let answer = ada.hears("😀 heard").await;
    assert_eq!(signal.calls("send").pop().unwrap().params["quoteTimestamp"], asked);
    let quote = json!({"id": answer.id, "authorNumber": number(HOLDER), "text": "Quoted words"});
    signal.deliver(&ada, "Why?", |envelope| envelope["dataMessage"]["quote"] = quote);

    ada.hears("Why?").await.has("Quoted words");
    assert_eq!(world.model.calls(), 3);
}

#[tokio::test]
async fn a_list_of_groups_admits_nobody_and_leaves_pairing_on() {
    let (world, signal) = start(&[("SIGNAL_ALLOWED_USERS", ""), ("SIGNAL_GROUP_ALLOWED_USERS", "*")]).await;
    let (in_group, in_private) = (signal.in_thread(EVE), signal.in_private(EVE));

    in_group.says("@pbot let me in");
    in_private.says("Hello");

    in_private.hears("pairing code").await;
    assert_eq!(world.model.calls(), 0);
}

#[tokio::test]
async fn history_receipts_and_reactions_start_no_turn() {
    let (world, signal) = start(&[]).await;
    let ada = signal.in_private(ADA);

    signal.deliver(&ada, "Last year", |it| it["serverReceivedTimestamp"] = 1_600_000_000_000_i64.into());
    signal.deliver(&ada, "", |it| it["dataMessage"]["reaction"] = json!({"emoji": "👍"}));
    signal.deliver(&ada, "", |it| *it = json!({"receiptMessage": {"isRead": true}}));
    signal.deliver(&ada, "", |it| *it = json!("nonsense"));

    ada.chats("Hello").await;
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn a_voice_note_goes_as_one_under_its_own_name() {
    let (world, signal) = start(&[]).await;
    let ada = signal.in_private(ADA);
    world.home.write("workspace/é+1.ogg", "OggS");
    world.model.will_say("[[audio_as_voice]]\nMEDIA:é+1.ogg");

    ada.says("Speak");

    assert_eq!(ada.gets_file("é+1.ogg").await.kind, "voice");
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_no_number() {
    let mut world = World::stopped().await;
    let signal = SignalCli::join(&mut world).await;
    for (code, kind, words) in
        [(4, "IDENTITY_FAILURE", "safety number"), (1, "UNREGISTERED_FAILURE", "not on Signal")]
    {
        signal.heal();
        signal.inject(Fault::Error(code, kind).on("send"));

        let sent = world.cli(&["send", "-t", &format!("signal:{}", uuid(ADA)), "Hello"]).await;

        assert_ne!(sent.code, Some(0));
        sent.stderr.has(words).lacks(&number(ADA));
    }
}
