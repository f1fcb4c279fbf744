//! What is particular to Slack.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use petasos_adapter::{
    Adapter, Address, Attachment, ChatId, Content, Inbound, Intake, LinkError, MediaKind, NotStored,
    Outgoing, OutgoingFile, Platform, Settings,
};
use serde_json::{Value, json};

use crate::harness::slack::{APP_TOKEN, BOT_TOKENS, SEND, ts};
use crate::harness::{ADA, BOB, EVE, Fault, Platform as _, Reply, Slack, Words, World, eventually, in_time};

struct Office {
    world: World,
    slack: Slack,
}

impl Office {
    async fn stopped(settings: Value) -> Self {
        let mut world = World::stopped().await;
        let slack = Slack::join(&mut world).await;
        world.home.set("logging.level", "debug");
        settings.as_object().unwrap().iter().for_each(|(key, value)| world.home.set(key, value.clone()));
        Self { world, slack }
    }

    async fn open(settings: Value) -> Self {
        let mut office = Self::stopped(settings).await;
        office.start().await;
        office
    }

    async fn start(&mut self) {
        self.world.connect().await;
    }

    /// Waits until the gateway has read history to its end this many times.
    async fn caught_up(&self, times: usize) {
        let done =
            async || (self.world.daemon.log().matches("slack: caught up").count() >= times).then_some(());
        eventually("the end of catching up", done).await;
    }

    fn told_to_model(&self) -> String {
        self.world.model.last_request().texts("user").join("\n")
    }
}

#[tokio::test]
async fn a_mention_is_one_turn_and_opens_a_thread_that_needs_no_more() {
    let office = Office::open(json!({})).await;
    let (slack, model) = (&office.slack, &office.world.model);
    let (ada, bob) = (slack.group(ADA), slack.group(BOB));
    bob.says("Lunch is at noon");
    let hold = model.will_hold(Reply::say("At noon."));

    let question = ada.says("@pbot when do @Bob & I eat?");
    slack.last_event()();
    hold.reached().await;
    slack.acknowledged().await;
    slack.shows_reactions(question, &["eyes"]).await;
    hold.release();

    slack.thread(&ada, question).hears("At noon.").await;
    office.told_to_model().has("when do @Bob & I eat?").has("Lunch is at noon").lacks("U0BOT");
    slack.shows_reactions(question, &["white_check_mark"]).await;
    slack.thread(&bob, question).asks("Thanks").await.has("Thanks");
    office.told_to_model().has("when do @Bob");
    assert_eq!((model.calls(), ada.screen().len()), (2, 0));
}

#[tokio::test]
async fn commands_work_by_slash_and_by_bang_but_not_where_the_bot_is_absent() {
    let office = Office::open(json!({"slack.reply_in_thread": false})).await;
    let (slack, ada) = (&office.slack, office.slack.group(ADA));
    ada.asks("/whoami").await.has("U7101");
    ada.asks("/status").await.has("slack: connected");
    ada.asks("/petasos").await.has("/new");
    ada.says("!whoami is for some other bot");
    let answer = ada.asks("@pbot hello").await.has("hello").clone();
    slack.thread(&ada, answer.id).asks("!whoami").await.has("U7101");
    let elsewhere = slack.thread(&ada, ada.says("Among ourselves"));
    elsewhere.says("!important is a word in CSS");
    elsewhere.asks("!whoami").await.has("U7101");
    ada.asks("@pbot bye").await;
    assert_eq!(office.world.model.calls(), 2);

    slack.channel_without_bot(ADA).says("/new");
    slack.acknowledged().await;
    slack.whispers().concat().has("/invite");
}

#[tokio::test]
async fn an_edit_is_a_new_turn_but_a_preview_or_a_join_is_not() {
    let office = Office::open(json!({})).await;
    let (slack, ada) = (&office.slack, office.slack.dm(ADA));
    let message = ada.says("Monday");
    ada.hears("Monday").await;

    slack.edit(&ada, message, "Tuesday");
    ada.hears("Tuesday").await;
    slack.unfurl(message);
    slack.message(&ada, json!({"subtype": "channel_join", "text": "joined"}));
    slack.message(
        &ada,
        json!({"text": "Newer", "blocks": [{"type": "hologram"}], "metadata": {"event_type": 1}}),
    );

    ada.hears("Newer").await;
    assert_eq!(office.world.model.calls(), 3);
}

#[tokio::test]
async fn crowds_are_pinged_if_the_operator_allows_it() {
    let office = Office::open(json!({"slack.allow_mentions.everyone": true})).await;
    office.world.model.will_say("Hi <!channel> @here <@U7102>");
    office.slack.dm(ADA).asks("Shout").await.has("channel");
    assert_eq!(office.slack.pings(), ["U7102", "channel", "here"]);
}

#[tokio::test]
async fn history_is_not_answered_on_a_first_start_and_is_in_order_after_downtime() {
    let mut office = Office::stopped(json!({"display.busy_input_mode": "queue"})).await;
    let (slack, ada) = (office.slack.clone(), office.slack.dm(ADA));
    ada.says("Before your time");
    office.start().await;
    office.caught_up(1).await;
    ada.chats("Hello").await;

    office.world.daemon.stop().await;
    (1..=20).for_each(|number| _ = ada.says(&format!("missed {number}.")));
    slack.inject(Fault::Stall.on("users.conversations"));
    office.start().await;
    ada.says("live");

    ada.hears_up_to("live").await;
    let told = office.told_to_model();
    let mut order: Vec<_> = (1..=20).map(|number| told.find(&format!("missed {number}.")).unwrap()).collect();
    order.push(told.find("live").unwrap());
    assert!(order.is_sorted(), "{told}");
    told.lacks("Before your time");
}

#[tokio::test]
async fn missed_replies_are_found_in_old_and_new_threads_despite_failures() {
    let mut office = Office::stopped(json!({})).await;
    let (slack, ada) = (office.slack.clone(), office.slack.group(ADA));
    let old = slack.thread(&ada, ada.says("Long ago"));
    (0..20).for_each(|_| _ = ada.says("Chatter"));
    let newer = slack.thread(&ada, ada.says("Lately"));
    office.start().await;
    office.caught_up(1).await;
    old.says("Not for the bot");
    old.asks("@pbot hello").await;
    slack.acknowledged().await;

    office.world.daemon.stop().await;
    old.says("Still there?");
    newer.says("@pbot and here?");
    slack.inject(Fault::SERVER_ERROR.on("conversations.history").times(1));
    slack.inject(Fault::RateLimit(1).on("conversations.replies").times(1));
    office.start().await;

    old.hears("Still there?").await.lacks("Not for the bot");
    newer.hears("and here?").await;
    office.caught_up(2).await;
    assert_eq!(office.world.model.calls(), 3);
}

#[tokio::test]
async fn a_renewed_or_cut_socket_loses_and_repeats_nothing() {
    let office = Office::open(json!({})).await;
    let (slack, ada) = (&office.slack, office.slack.dm(ADA));
    ada.chats("Hello").await;

    slack.disconnect("refresh_requested");
    slack.connects_after(1).await;
    ada.chats("Renewed").await;
    office.world.daemon.log().lacks("WARN slack");
    slack.cut_socket();
    ada.chats("Into the gap").await;

    assert_eq!(office.world.model.calls(), 3);
}

#[tokio::test]
async fn what_was_turned_away_is_not_answered_after_a_restart() {
    let mut office = Office::open(json!({})).await;
    let eve = office.slack.dm(EVE);
    eve.says("As a stranger");
    office.slack.acknowledged().await;

    office.world.daemon.stop().await;
    office.world.home.set_env("SLACK_ALLOWED_USERS", "U7666");
    office.start().await;

    eve.chats("As the owner").await;
}

#[tokio::test]
async fn an_unconfirmed_reply_is_found_at_the_end_of_a_long_thread() {
    let office = Office::open(json!({})).await;
    let (slack, ada) = (&office.slack, office.slack.group(ADA));
    let ada = slack.thread(&ada, ada.says("A long story"));
    (0..20).for_each(|_| _ = ada.says("And then"));
    slack.inject(Fault::TakenBadGateway.on(SEND).times(1));

    ada.asks("@pbot first").await.has("first");
    ada.asks("second").await.has("second");

    assert_eq!(slack.calls(SEND).len(), 2);
}

#[tokio::test]
async fn a_reply_finds_its_workspace_after_a_crash_and_a_bad_token_stops_no_other() {
    let mut office = Office::stopped(json!({})).await;
    office.world.home.set_env("SLACK_BOT_TOKEN", &format!("xoxb-gone-for-good,{}", BOT_TOKENS.join(", ")));
    office.start().await;
    let (slack, bob) = (office.slack.clone(), office.slack.dm_in_second_workspace(BOB));
    slack.inject(Fault::SERVER_ERROR.on(SEND).in_chat_of(&bob));
    bob.says("From afar");
    slack.failed(SEND, 1).await;

    office.world.daemon.kill().await;
    slack.heal();
    office.start().await;

    bob.hears("From afar").await;
    slack.dm(ADA).chats("From nearby").await;
    office.world.daemon.log().has("token 1 of SLACK_BOT_TOKEN").lacks("gone-for-good");
}

#[tokio::test]
async fn what_is_wrong_with_the_app_is_named_with_its_fix() {
    let mut office = Office::stopped(json!({})).await;
    for (bot, app, words) in [
        (BOT_TOKENS[0], "", "SLACK_APP_TOKEN is not set"),
        (BOT_TOKENS[0], BOT_TOKENS[1], "refused SLACK_APP_TOKEN (not_allowed_token_type): create one"),
        ("xoxb-mistyped", APP_TOKEN, "refused SLACK_BOT_TOKEN (invalid_auth): copy"),
        (BOT_TOKENS[0], APP_TOKEN, "lacks the scopes mpim:read, users:read: paste"),
    ] {
        ["mpim:read", "users:read"].into_iter().for_each(|scope| office.slack.withhold_scope(scope));
        office.world.home.set_env("SLACK_BOT_TOKEN", bot);
        office.world.home.set_env("SLACK_APP_TOKEN", app);
        office.world.daemon.start().await;
        office.world.daemon.logs(words).await;
        office.world.daemon.stop().await;
    }
    office.start().await;
    office.slack.dm(ADA).says("Nameless, but heard");
    office.slack.dm(ADA).hears("but heard").await;
    office.slack.disconnect("link_disabled");
    office.world.daemon.logs("Socket Mode is off").await;

    office.world.home.set("platforms.slack.extra.base_url", "http://127.0.0.1:1");
    office.world.cli(&["config", "check"]).await.exits(78).has("ends in /api");
}

#[tokio::test]
async fn the_manifest_has_the_commands_that_slack_allows() {
    let world = World::stopped().await;
    let printed = world.cli(&["slack", "manifest", "--name", "Jeeves"]).await.success();
    let manifest: Value = serde_json::from_str(&printed).unwrap();

    let commands = manifest["features"]["slash_commands"].as_array().unwrap();
    let has = |name: &str| commands.iter().any(|command| command["command"] == name);
    assert!(has("/petasos") && has("/new") && has("/stop") && !has("/status") && commands.len() <= 25);
    assert_eq!(manifest["features"]["bot_user"]["display_name"], "Jeeves");
    assert_eq!(manifest["settings"]["socket_mode_enabled"], true);
    printed.lacks("null");
    world.cli(&["slack", "manifest", "--name", " "]).await.exits(2);
}

/// The core, for tests of the adapter alone.
#[derive(Default)]
struct Desk {
    base_url: String,
    full: AtomicBool,
    events: Mutex<Vec<Inbound>>,
}

impl Desk {
    async fn new() -> (Arc<Self>, Slack, Arc<dyn Adapter>) {
        let slack = Slack::start().await;
        let desk = Arc::new(Self { base_url: slack.base_url(), ..Self::default() });
        let adapter = (petasos_slack::CONNECTOR.configure)(desk.as_ref()).unwrap();
        (desk, slack, adapter)
    }
}

impl Settings for Desk {
    fn text(&self, key: &str, _: Option<&str>) -> Option<String> {
        (key == "base_url").then(|| self.base_url.clone())
    }
    fn secret(&self, key: &str, _: Option<&str>) -> Option<secrecy::SecretString> {
        Some(if key == "token" { BOT_TOKENS[0] } else { APP_TOKEN }.into())
    }
    fn flag(&self, _: &str, _: Option<&str>) -> Option<bool> {
        None
    }
    fn number(&self, _: &str, _: Option<&str>) -> Option<u64> {
        None
    }
    fn url(&self, _: &str, _: Option<&str>) -> Option<url::Url> {
        None
    }
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn reject(&self, key: &str, _: Option<&str>, problem: &str) {
        panic!("{key}: {problem}");
    }
}

#[async_trait::async_trait]
impl Intake for Desk {
    async fn accept(&self, events: Vec<Inbound>) -> Result<(), NotStored> {
        if self.full.load(Ordering::Relaxed) {
            return Err(NotStored("the disk is full".to_owned()));
        }
        self.events.lock().unwrap().extend(events);
        Ok(())
    }
    async fn would_answer(&self, _: &Inbound) -> Result<bool, NotStored> {
        Ok(true)
    }
    async fn notes(&self) -> Result<BTreeMap<String, String>, NotStored> {
        Ok(BTreeMap::new())
    }
    async fn note(&self, _: &str, _: Option<&str>) -> Result<(), NotStored> {
        Ok(())
    }
    fn connected(&self) {}
}

#[tokio::test]
async fn what_is_not_stored_is_not_acknowledged() {
    let (desk, slack, adapter) = Desk::new().await;
    desk.full.store(true, Ordering::Relaxed);
    let receiving = tokio::spawn(async move { adapter.receive(desk).await });
    slack.connects_after(0).await;

    slack.dm(ADA).says("/new");

    assert!(matches!(in_time("the failure", receiving).await.unwrap(), Err(LinkError::NotStored(_))));
    assert_eq!(slack.unacknowledged_at_close().await, 1);
}

#[tokio::test]
async fn a_file_comes_in_only_from_slack_and_never_as_a_sign_in_page() {
    let (desk, slack, adapter) = Desk::new().await;
    let (receiver, intake) = (adapter.clone(), desk.clone());
    let receiving = tokio::spawn(async move { receiver.receive(intake).await });
    slack.connects_after(0).await;
    slack.dm(ADA).sends_file("cat.png", b"pixels", "Look");
    slack.acknowledged().await;
    receiving.abort();
    assert_eq!(slack.unacknowledged_at_close().await, 0);

    let Content::Post(post) = desk.events.lock().unwrap()[0].content.clone() else { panic!("not a post") };
    let picture = &post.attachments[0];
    assert_eq!((post.text.as_str(), picture.kind, picture.size), ("Look", MediaKind::Image, Some(6)));
    let download = async |source: String| {
        let saved = tempfile::NamedTempFile::new().unwrap();
        let mut file = tokio::fs::File::from_std(saved.reopen().unwrap());
        let outcome = adapter.download(&Attachment { source, ..picture.clone() }, &mut file).await;
        outcome.map_or_else(|error| error.to_string(), |()| std::fs::read_to_string(saved).unwrap())
    };
    let id = picture.source.rsplit('/').next().unwrap();
    assert_eq!(download(picture.source.clone()).await, "pixels");
    assert_eq!(download(format!("D00007101 {id}")).await, "pixels");
    download(format!("D00007101 {}", Slack::start().await.base_url()))
        .await
        .has("not on Slack's file servers");
    slack.withhold_scope("files:read");
    download(picture.source.clone()).await.has("files:read");
}

#[tokio::test]
async fn a_file_goes_to_its_thread_and_can_be_read_back() {
    let (_, slack, adapter) = Desk::new().await;
    let ada = slack.dm(ADA);
    let parent = ada.says("The report, please");
    let thread = Some(petasos_adapter::ThreadId::new(ts(parent)));
    // A user's id stands for their DM.
    let to = Address { platform: Platform::new("slack"), chat: ChatId::new("U7101"), thread };
    let (saved, content) = (tempfile::NamedTempFile::new().unwrap(), vec![7; 200_000]);
    let file = OutgoingFile { path: saved.path().into(), name: "a b.pdf".into(), kind: MediaKind::Document };
    let part = Outgoing { file: Some(file), nonce: "n-1".into(), ..Outgoing::default() };
    adapter.send(&to, &part).await.unwrap_err().to_string().has("is empty");
    assert_eq!(adapter.find_sent(&to, &part).await, Ok(None));

    std::fs::write(&saved, &content).unwrap();
    adapter.send(&to, &part).await.unwrap();

    assert!(*slack.thread(&ada, parent).gets_file("a b.pdf").await.bytes == *content);
    assert!(adapter.find_sent(&to, &part).await.unwrap().is_some());
    assert_eq!(slack.take_refusals(), [""; 0]);
}
