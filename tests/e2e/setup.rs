//! `petasos setup`, at a terminal and by flags.

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::harness::{
    ADA, BOB, EVE, Platform as _, Slack, Terminal, Words, World, discord, model, serve, slack, telegram,
};

/// Knows only where the fake Telegram is.
async fn new_machine() -> World {
    let world = World::stopped().await;
    world.home.set("model", Value::Null);
    world.home.append("config.yaml", "# Mine\n");
    std::fs::remove_file(world.home.path(".env")).unwrap();
    world
}

async fn owner_code(terminal: &mut Terminal) -> String {
    terminal.shows("in a private chat: ").await;
    terminal.shows("\r\n").await
}

#[tokio::test]
async fn five_answers_and_a_message_lead_to_a_working_bot() {
    let mut world = new_machine().await;
    let (ada, eve) = (world.telegram.dm(ADA), world.telegram.dm(EVE));
    eve.says("/start");

    let mut terminal = world.daemon.in_terminal(&["setup"]);
    terminal.answers("Provider", &world.model.base_url()).await;
    terminal.answers("API key", model::KEY).await;
    terminal.shows(&format!("2. {}", model::NAME)).await;
    terminal.answers("Model", "2").await;
    terminal.answers("Platform", "").await;
    terminal.answers("TELEGRAM_BOT_TOKEN", telegram::TOKEN).await;
    let code = owner_code(&mut terminal).await;
    terminal.shows("Eve (telegram:7666) wrote").await;
    world.telegram.group(BOB).says(&code);
    terminal.shows("Bob (telegram:7102) wrote").await;
    ada.says(&format!("/start {code}"));
    ada.says("Are you there?");
    ada.hears("You are my owner").await;
    terminal.shows("Next: petasos gateway run").await;
    terminal.exits(0).await;

    terminal.screen().has("@pbot").lacks(model::KEY).lacks(telegram::TOKEN);
    world.home.read("config.yaml").has("# Mine").lacks(model::KEY).lacks("7666");
    world.home.read(".env").has("TELEGRAM_HOME_CHANNEL=7101");
    world.daemon.start().await;
    ada.hears("echo: Are you there?").await;
    ada.asks("/whoami").await.has("owner role");
    eve.asks("Hello").await.has("pairing code");
}

#[tokio::test]
async fn a_refused_answer_is_asked_again_and_ctrl_c_keeps_what_worked() {
    let world = new_machine().await;

    let mut terminal = world.daemon.in_terminal(&["setup"]);
    terminal.answers("Provider", "openruter").await;
    terminal.shows("Did you mean openrouter?").await;
    terminal.answers("Provider", &world.model.base_url()).await;
    terminal.answers("API key", "the-wrong-key").await;
    terminal.shows("did not accept the API key").await;
    terminal.answers("API key", model::KEY).await;
    terminal.answers("Model", "scripted").await;
    terminal.answers("Model [scripted-model]", "").await;
    terminal.answers("Platform", "telegram").await;
    terminal.answers("TELEGRAM_BOT_TOKEN", "1:made-up-token").await;
    terminal.shows("refused the bot token").await;
    terminal.shows("(not shown): ").await;
    assert!(!terminal.echoes());
    terminal.interrupt();
    terminal.exits(1).await;

    assert!(terminal.echoes());
    terminal.screen().lacks("the-wrong-key").lacks("made-up");
    world.home.read(".env").lacks("TELEGRAM");
    world.cli(&["-z", "Hello"]).await.success().has("echo: Hello");
}

#[tokio::test]
async fn flags_do_the_same_without_a_terminal() {
    let mut world = new_machine().await;
    let (address, before) = (world.model.base_url(), world.home.read("config.yaml"));
    let with_key = |key| ["setup", "--base-url", &address, "--model", model::NAME, "--api-key", key];

    world.cli(&["setup"]).await.exits(2).has("--provider");
    world.cli(&with_key("the-wrong-key")).await.exits(1).has("API key").lacks("the-wrong-key");
    world
        .cli(&["gateway", "setup", "--platform", "telegram", "--token", "1:made-up"])
        .await
        .exits(1)
        .has("TELEGRAM_BOT_TOKEN");
    assert_eq!(world.home.read("config.yaml"), before);
    assert!(!world.home.path(".env").exists());

    world.daemon.env.insert("TELEGRAM_BOT_TOKEN", telegram::TOKEN.into());
    let rest =
        ["--platform", "telegram", "--owner", "7101", "--home-channel", "-100", "--timezone", "Asia/Tokyo"];
    world.cli(&[&with_key(model::KEY)[..], &rest].concat()).await.success().has("gateway run");

    world.daemon.env.remove("TELEGRAM_BOT_TOKEN");
    assert_eq!(world.cli(&["config", "get", "timezone"]).await.success(), "Asia/Tokyo\n");
    world.daemon.start().await;
    world.telegram.dm(ADA).chats("Hello").await;
    world.telegram.dm(ADA).asks("/status").await.has("telegram:-100");
}

#[tokio::test]
async fn a_second_run_takes_no_message_from_a_bot_that_has_people() {
    let mut world = World::stopped().await;
    world.telegram.dm(BOB).says("Written meanwhile");

    world.cli(&["gateway", "setup", "--pair"]).await.exits(0).has("owner: 7101");

    world.daemon.start().await;
    world.telegram.dm(BOB).hears("Written meanwhile").await;
}

#[tokio::test]
async fn a_new_provider_gets_its_own_key_and_never_the_old_one() {
    let world = World::stopped().await;
    let key = async |headers: HeaderMap| match headers["authorization"].as_bytes() {
        b"Bearer key-for-the-router" => StatusCode::OK,
        b"Bearer the-wrong-key" => StatusCode::UNAUTHORIZED,
        other => panic!("{} came here", String::from_utf8_lossy(other)),
    };
    let answer = json!({"choices": [{"message": {"content": "OK"}, "finish_reason": "stop"}]});
    let router = Router::new()
        .route("/key", get(key))
        .route("/models", get(Json(json!({"data": [{"id": "a/b"}]}))))
        .route("/chat/completions", post(Json(answer)));
    world.home.set_env("OPENROUTER_BASE_URL", &serve(router).await);
    let with_key = |key| ["setup", "--provider", "openrouter", "--api-key", key];

    world.cli(&with_key("the-wrong-key")).await.exits(1).has("OPENROUTER_API_KEY");
    world.cli(&with_key("key-for-the-router")).await.success();

    world.home.read("config.yaml").has("a/b").lacks(model::KEY).lacks("key-for");
    world.home.read(".env").has("OPENROUTER_API_KEY=key-for-the-router");
}

#[tokio::test]
async fn each_of_slacks_tokens_is_checked_as_it_is_typed() {
    let (world, slack) = (World::stopped().await, Slack::start().await);
    world.home.set("platforms.slack.extra.base_url", slack.base_url());

    let mut terminal = world.daemon.in_terminal(&["gateway", "setup", "--platform", "slack"]);
    for (variable, token) in
        [("SLACK_BOT_TOKEN", slack::BOT_TOKENS[0]), ("SLACK_APP_TOKEN", slack::APP_TOKEN)]
    {
        terminal.answers(variable, "made-up-token").await;
        terminal.answers(variable, token).await;
    }
    let code = owner_code(&mut terminal).await;
    slack.connects_after(0).await;
    slack.dm(ADA).asks(&code.to_lowercase()).await.has("owner");
    terminal.exits(0).await;

    world
        .cli(&["doctor", "--fix"])
        .await
        .success()
        .has("@pbot in Acme")
        .has(&format!("owner: {}", slack::user_id(ADA)));
}

#[tokio::test]
async fn the_other_parts_check_their_answers_too() {
    let world = World::stopped().await;
    let mut terminal = world.daemon.in_terminal(&["setup", "agent", "--max-turns", "banana"]);
    terminal.answers("Most model calls", "12").await;
    terminal.exits(0).await;
    assert_eq!(world.cli(&["config", "get", "agent.max_turns"]).await.success(), "12\n");

    world.cli(&["setup", "terminal", "--sandbox", "maybe"]).await.exits(78).has("terminal.sandbox");
    world.cli(&["setup", "terminal", "--sandbox", "off"]).await.exits(0).has("unconfined");

    let search = serve(Router::new().route("/search", get(Json(json!({"results": []}))))).await;
    let elsewhere = format!("{search}/elsewhere");
    world.cli(&["setup", "--search", "searxng", "--search-key", &elsewhere]).await.exits(1).has("404");
    world.cli(&["setup", "--search", "searxng", "--search-key", &search]).await.success();
    world.home.read(".env").has(&search).lacks("elsewhere");
}

#[tokio::test]
async fn the_help_fits_one_screen_and_starts_with_setup() {
    let world = World::stopped().await;

    let help = world.cli(&["--help"]).await.success();

    help.lines().next().unwrap().has("petasos setup");
    assert!(help.has("backup").lines().count() <= 24 && help.lines().all(|line| line.len() <= 80), "{help}");
    for shell in ["bash", "zsh", "fish"] {
        world.cli(&["completions", shell]).await.success().has("env-path").has("restore");
    }
}

#[tokio::test]
async fn discord_learns_its_owner_without_a_terminal() {
    let (mut world, discord) = (World::stopped().await, discord::Discord::start().await);
    world.home.set("platforms.discord.extra.base_url", discord.origin());
    let with_token = |token| ["gateway", "setup", "--platform", "discord", "--pair", "--token", token];
    world.cli(&with_token("NDI0Mg.made.up")).await.exits(1).has("DISCORD_BOT_TOKEN");

    world.daemon.spawn(&with_token(discord::TOKEN));
    world.daemon.logs("Waiting for it").await;
    discord.connects_after(0).await;
    let log = world.daemon.log();
    let code = log.split_once("private chat: ").unwrap().1.lines().next().unwrap();
    discord.dm(ADA).asks(code).await.has("owner");

    let words = world.cli(&["doctor"]).await.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    words.has(&format!("discord pbot; owner: {}", ADA.id));
}

#[tokio::test]
async fn a_bad_credential_is_refused_although_later_ones_are_missing() {
    let world = new_machine().await;
    let mut arguments = vec!["gateway", "setup", "--platform", "email"];
    arguments.extend(["--token", "agent@example.com", "--token", "a-long-password"]);
    world.cli(&arguments).await.exits(2).has("EMAIL_IMAP_HOST is needed");

    arguments.extend(["--token", "not a host"]);
    world.cli(&arguments).await.exits(78).has("EMAIL_IMAP_HOST: write the server's name");
}
