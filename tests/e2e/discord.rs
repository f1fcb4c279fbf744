//! What is particular to Discord.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use serde_json::json;

use crate::harness::discord::{BOT_ROLE, Hangup, Permission, SEND};
use crate::harness::{ADA, BOB, ClosedPort, Discord, EVE, Fault, Platform, Words, World, eventually};

/// A world that is also on Discord.
struct Server {
    world: World,
    discord: Discord,
}

impl Server {
    async fn stopped() -> Self {
        let mut world = World::stopped().await;
        let discord = Discord::join(&mut world).await;
        Self { world, discord }
    }

    async fn start() -> Self {
        let mut server = Self::stopped().await;
        server.connect().await;
        server
    }

    /// Ends once the server and Ada's DM have cursors.
    async fn warm_up(&self) {
        self.discord.dm(ADA).chats("hello").await;
    }
}

impl Deref for Server {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

#[tokio::test]
async fn a_mention_opens_one_thread_and_only_for_someone_admitted() {
    let server = Server::start().await;
    let discord = &server.discord;
    discord.channel(EVE).says("@pbot let me in");
    discord.channel(ADA).says("just talking");
    let question = discord.channel(ADA).says("@pbot when is lunch?");
    let ada = discord.thread_from(ADA, question).await;
    ada.hears("when is lunch?").await;
    discord.shows_reactions(question, &["✅"]).await;

    discord.last_event()();
    ada.asks("and dinner?").await.has("and dinner?");
    let names: Vec<_> =
        discord.calls("create_thread_from_message").into_iter().map(|call| call.params).collect();
    assert!(names.iter().all(|params| params["name"] == "when is lunch?"), "{names:?}");
    assert_eq!((ada.screen().len(), discord.channel(ADA).screen().len()), (2, 0));
}

#[tokio::test]
async fn the_bots_role_and_an_edit_also_address_it() {
    let server = Server::start().await;
    let (ada, _bob) = (server.discord.group(ADA), server.discord.group(BOB));
    ada.asks(&format!("<@&{BOT_ROLE}> greet <@{}>", BOB.id)).await.has("greet @Bob");
    let message = ada.says("never mind");
    server.discord.edit(message, "<@4242> on second thoughts");
    ada.hears("on second thoughts").await;
}

#[tokio::test]
async fn a_message_that_serenity_cannot_parse_is_still_answered() {
    let server = Server::start().await;
    let ada = server.discord.dm(ADA);
    server.discord.message(ADA, ada.place, json!({"content": "still here", "embeds": "a new shape"}));
    ada.hears("still here").await;
}

#[tokio::test]
async fn downtime_is_caught_up_in_order_but_not_what_came_before_the_first_start() {
    let mut server = Server::stopped().await;
    server.home.set_env("DISCORD_ALLOWED_ROLES", "77");
    server.home.set("display.busy_input_mode", "queue");
    let discord = server.discord.clone();
    let (ada, eve, bob) = (discord.dm(ADA), discord.group(EVE), discord.thread(BOB, 6001));
    discord.give_role(EVE, 77);
    eve.says("@pbot ancient");
    server.connect().await;
    server.warm_up().await;
    server.daemon.stop().await;

    ada.says("first");
    ada.says("second");
    for number in 0..120 {
        bob.says(&format!("chatter {number}"));
    }
    bob.says("@pbot past one page");
    eve.says("@pbot by role");
    server.connect().await;

    let heard: String = ada.hears_up_to("second").await.iter().map(|post| post.text.clone()).collect();
    assert!(heard.find("first").unwrap() < heard.find("second").unwrap(), "{heard}");
    bob.hears("past one page").await;
    eve.hears("by role").await;
    assert_eq!(eve.screen().len(), 1);
}

#[tokio::test]
async fn a_broken_connection_is_resumed_or_else_caught_up() {
    let server = Server::start().await;
    let (discord, ada) = (&server.discord, server.discord.dm(ADA));
    server.warm_up().await;
    discord.hang_up(Hangup::Cut);
    ada.chats("replayed").await;
    discord.hang_up(Hangup::AskToReconnect);
    discord.called("resume", 2).await;
    ada.chats("resumed").await;
    assert_eq!(discord.calls("identify").len(), 1);

    discord.inject(Fault::SERVER_ERROR.on("get_bot_gateway"));
    discord.hang_up(Hangup::CutAndForget);
    ada.says("missed");
    discord.failed("get_bot_gateway", 1).await;
    server.telegram.dm(ADA).asks("/status").await.has("discord: down");
    discord.heal();
    ada.hears("missed").await;
    assert_eq!(discord.calls("identify").len(), 2);
}

#[tokio::test]
async fn a_gateway_that_never_says_hello_is_given_up() {
    let server = Server::start().await;
    let (discord, ada) = (&server.discord, server.discord.dm(ADA));
    server.warm_up().await;
    // The first connection is the resume that fails.
    let given_up = discord.withhold_hello(1);
    discord.hang_up(Hangup::CutAndForget);
    ada.says("anyone there?");
    tokio::time::timeout(Duration::from_secs(60), given_up).await.unwrap();
    ada.hears("anyone there?").await;
}

#[tokio::test]
async fn a_message_that_could_not_be_stored_is_fetched_again() {
    let server = Server::start().await;
    server.warm_up().await;
    let (bob, database) = (server.discord.dm(BOB), server.home.database());
    let fail = "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'disk full'); END";
    database.execute_batch(fail).unwrap();
    bob.says("my first message");
    server.daemon.logs("discord: could not store").await;
    database.execute_batch("DROP TRIGGER full").unwrap();
    bob.hears("my first message").await;
}

#[tokio::test]
async fn the_count_of_identifies_outlives_a_crash() {
    let mut server = Server::start().await;
    server.daemon.kill().await;
    let many_more = "UPDATE account_notes SET value = value + 7200 WHERE name = 'identifies'";
    assert_eq!(server.home.database().execute(many_more, []).unwrap(), 1);
    server.daemon.start().await;
    server.daemon.logs("discord: rate limited").await;
    assert_eq!(server.discord.calls("identify").len(), 1);
}

#[tokio::test]
async fn slash_commands_are_registered_once_and_acknowledged() {
    let mut server = Server::start().await;
    let discord = server.discord.clone();
    assert!(discord.menu().await.contains(&"help".to_owned()));
    server.daemon.stop().await;
    server.connect().await;
    discord.called("list_application_commands", 2).await;

    let (ada, eve) = (discord.thread(ADA, 6001), discord.channel(EVE));
    let response = discord.response_to(discord.command(&eve, "help", "")).await;
    response["data"]["content"].as_str().unwrap().has("may not");
    let response = discord.response_to(discord.command(&ada, "help", "new")).await;
    assert_eq!(
        (&response["data"]["content"], &response["data"]["flags"]),
        (&json!("Got `/help`."), &json!(64))
    );
    ada.hears("/new").await;
    assert_eq!((eve.screen().len(), discord.calls("bulk_set_application_commands").len()), (0, 1));
}

#[tokio::test]
async fn three_hundred_skills_fit_the_menu_which_is_written_again_when_it_changes() {
    let mut server = Server::stopped().await;
    for number in 0..300 {
        server.home.write(&format!("skills/b{number}/SKILL.md"), "Do it.");
    }
    server.connect().await;
    let menu = server.discord.menu().await;
    assert!(
        menu.len() <= 100 && ["help", "b0"].iter().all(|name| menu.contains(&(*name).to_owned())),
        "{menu:?}"
    );

    server.home.write("skills/aaa/SKILL.md", "Do it.");
    server.cli(&["gateway", "reload"]).await.success();

    let listed = async || server.discord.menu().await.contains(&"aaa".to_owned()).then_some(());
    eventually("the new skill's command", listed).await;
    assert_eq!(server.discord.calls("bulk_set_application_commands").len(), 2);
}

#[tokio::test]
async fn a_long_rate_limit_on_commands_does_not_delay_the_chat() {
    let mut server = Server::stopped().await;
    server.discord.inject(Fault::RateLimit(200).on("bulk_set_application_commands"));
    server.connect().await;
    server.discord.failed("bulk_set_application_commands", 1).await;
    server.warm_up().await;
}

#[tokio::test]
async fn a_press_is_acknowledged_without_a_word() {
    let server = Server::start().await;
    let ada = server.discord.dm(ADA);
    server.model.will_call("clarify", json!({"question": "Which drink?", "choices": ["Tea", "Coffee"]}));
    ada.presses(&ada.asks("a drink, please").await, "Tea");
    server.discord.called("create_interaction_response", 1).await;
    assert_eq!(server.discord.calls("create_interaction_response")[0].params["type"], 6);
}

#[tokio::test]
async fn a_slash_calls_the_bot_only_with_one_of_its_commands() {
    let server = Server::start().await;
    let ada = server.discord.group(ADA);
    ada.says("/tmp is full");
    ada.says("/shrug");
    ada.asks("/whoami").await.has("owner");
    ada.asks("@pbot hello").await.has("hello");
    assert_eq!((server.model.calls(), ada.screen().len()), (1, 2));
}

#[tokio::test]
async fn only_the_pings_that_the_operator_allows_ring() {
    let mut server = Server::stopped().await;
    server.home.set("discord.allow_mentions.roles", true);
    server.connect().await;
    server.model.will_say("@everyone <@&77> <@7102>");
    server.discord.group(ADA).asks("@pbot shout").await;
    assert_eq!(server.discord.pings(), ["role 77"]);
}

#[tokio::test]
async fn an_unconfirmed_send_is_settled_by_its_nonce_or_later_from_history() {
    let mut server = Server::start().await;
    let (discord, ada) = (server.discord.clone(), server.discord.dm(ADA));
    discord.inject(Fault::TakenBadGateway.on(SEND).times(1));
    ada.chats("one").await;
    discord.called(SEND, 2).await;
    discord.inject(Fault::TakenUnanswered.on(SEND).times(1));
    ada.chats("two").await;

    server.daemon.kill().await;
    discord.forget_nonces();
    server.home.database().execute("UPDATE outbox SET created_at = created_at - 600000", []).unwrap();
    server.connect().await;
    ada.chats("three").await;
    assert_eq!(ada.screen(), ["echo: one", "echo: two", "echo: three"]);
}

#[tokio::test]
async fn a_missing_permission_is_named() {
    let mut server = Server::start().await;
    let (discord, ada) = (server.discord.clone(), server.discord.channel(ADA));
    discord.deny(Permission::CreatePublicThreads);
    ada.asks("@pbot here then").await.has("here then");
    server.daemon.log().has("Create Public Threads");

    server.daemon.stop().await;
    discord.deny(Permission::ReadMessageHistory);
    ada.says("@pbot unreadable");
    server.connect().await;
    server.daemon.logs("Read Message History").await;
    ada.hears("could not fetch").await;
    ada.asks("@pbot live").await.has("live");

    discord.deny(Permission::SendMessages);
    ada.says("@pbot speak");
    server.daemon.logs("View Channel and Send Messages").await;
}

#[tokio::test]
async fn a_missing_intent_or_bad_token_is_named_and_telegram_runs_on() {
    let mut server = Server::stopped().await;
    server.discord.deny(Permission::MessageContentIntent);
    server.daemon.start().await;
    server.daemon.logs("turn on Message Content Intent").await;
    server.discord.replace_token("another");
    server.daemon.restart().await;
    server.daemon.logs("Discord refused the bot token").await;
    server.telegram.dm(ADA).chats("hello").await;
    assert_eq!(server.discord.calls("identify").len(), 1);
}

#[tokio::test]
async fn requests_and_the_socket_both_take_the_proxy() {
    let mut server = Server::stopped().await;
    let (closed, socket) = (ClosedPort::new(), ClosedPort::new());
    server.discord.name_gateway(&socket.origin().replace("http", "ws"));
    server.home.set_env("DISCORD_PROXY", &server.discord.origin());
    server.home.set("platforms.discord.extra.base_url", closed.origin());
    server.daemon.start().await;
    // The fake serves as the proxy: it knows the API's paths, and has no socket at `/`.
    server.daemon.logs("gateway: it answered 404").await;
}
