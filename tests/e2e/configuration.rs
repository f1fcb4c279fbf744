//! The home, profiles, `config.yaml` and `.env`.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Words, World, model, telegram};

/// The model that `-z` asks for, after these arguments.
async fn model_used(world: &World, arguments: &[&str]) -> Value {
    world.cli(&[arguments, &["-z", "Hello"]].concat()).await.success();
    world.model.last_request().body["model"].clone()
}

#[tokio::test]
async fn a_sound_configuration_passes_without_a_warning() {
    let world = World::stopped().await;

    let check = world.cli(&["config", "check"]).await;

    check.stderr.lacks("warning");
    check.success().lacks("warning").lacks(model::KEY).lacks(telegram::TOKEN);
}

#[tokio::test]
async fn an_error_names_file_line_and_key_and_starts_nothing() {
    let cases = [
        ("agent:\n  max_turns: banana\n", "max_turns"),
        ("display:\n  busy_input_mode: shout\n", "busy_input_mode"),
        ("agent:\n  max_turns: 5: 6\n", "config.yaml"),
    ];
    for (lines, key) in cases {
        let world = World::stopped().await;
        let line = world.home.append("config.yaml", lines) + 1;

        for command in [["config", "check"], ["gateway", "run"], ["-z", "Hello"]] {
            let message = world.cli(&command).await.exits(78);
            let (_, after_file) = message.has(key).split_once("config.yaml").unwrap();
            after_file.has(&line.to_string());
        }
        assert!(world.telegram.calls("getUpdates").is_empty());
    }
}

#[tokio::test]
async fn a_misspelt_key_is_a_warning_with_the_nearest_name() {
    let mut world = World::stopped().await;
    world.home.append("config.yaml", "agent:\n  max_trns: 5\n");

    let check = world.cli(&["config", "check"]).await;
    format!("{}{}", check.stdout, check.stderr).has("max_trns").has("max_turns");
    check.success();

    world.daemon.start().await;
    world.daemon.log().has("max_trns").has("max_turns");
}

#[tokio::test]
async fn false_disables_however_it_is_written() {
    for spelling in ["false", "\"false\"", "off", "No"] {
        let mut world = World::stopped().await;
        world.home.append("config.yaml", &format!("group_sessions_per_user: {spelling}\n"));
        world.daemon.start().await;

        world.telegram.group(ADA).asks(&format!("@{} One", telegram::USERNAME)).await;
        world.telegram.group(BOB).asks(&format!("@{} Two", telegram::USERNAME)).await;

        assert_eq!(world.model.last_request().said(), ["One", "Two"], "{spelling}");
    }
}

#[tokio::test]
async fn files_from_a_windows_editor_work_in_every_command() {
    let mut world = World::stopped().await;
    world.home.set("model.default", "${FIRST}-${SECOND}");
    world.home.set("agent.max_turns", "5");
    world.home.write(".env", format!("export FIRST=1\n{}SECOND=\"x#y\" # note\n", world.home.read(".env")));
    for file in [".env", "config.yaml"] {
        world.home.write(file, format!("\u{feff}{}", world.home.read(file).replace('\n', "\r\n")));
    }

    assert_eq!(model_used(&world, &[]).await, "1-x#y");
    world.daemon.start().await;
    world.telegram.dm(ADA).chats("Hello").await;
    assert_eq!(world.model.last_request().body["model"], "1-x#y");
}

#[tokio::test]
async fn a_broken_edit_leaves_the_running_gateway_as_it_was() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    world.home.write("config.yaml", "model: [");
    ada.asks("/new").await;

    ada.chats("Hello").await;
    assert_eq!(world.model.last_request().body["model"], model::NAME);
}

#[tokio::test]
async fn the_env_file_beats_the_environment_and_both_beat_a_token_in_yaml() {
    let mut world = World::stopped().await;
    world.home.set("platforms.telegram.token", "1:from-yaml");
    world.daemon.env.insert("TELEGRAM_BOT_TOKEN", "2:from-the-environment".into());
    world.daemon.start().await;
    world.telegram.dm(ADA).chats("From the file").await;

    world.home.set_env("TELEGRAM_BOT_TOKEN", "");
    world.daemon.env.insert("TELEGRAM_BOT_TOKEN", telegram::TOKEN.into());
    world.daemon.restart().await;
    world.telegram.dm(ADA).chats("From the environment").await;
}

#[tokio::test]
async fn openai_base_url_selects_a_compatible_server() {
    let world = World::stopped().await;
    world.home.set("model", "plain-name");
    world.home.set_env("OPENAI_BASE_URL", &world.model.base_url());
    world.home.set_env("OPENAI_API_KEY", model::KEY);

    assert_eq!(model_used(&world, &[]).await, "plain-name");
}

#[tokio::test]
async fn a_profile_is_a_home_of_its_own() {
    let world = World::stopped().await;
    let config = world.home.read("config.yaml").replace(&json!(model::NAME).to_string(), "work-model");
    world.home.write("profiles/work/config.yaml", config);

    assert_eq!(model_used(&world, &["-p", "work"]).await, "work-model");
    assert!(world.sessions().await.is_empty());

    world.home.write("active_profile", "work\n");
    assert_eq!(model_used(&world, &[]).await, "work-model");
    assert_eq!(model_used(&world, &["-p", "default"]).await, model::NAME);

    for name in ["missing", "../work"] {
        let refused = world.cli(&["-p", name, "-z", "Hello"]).await;
        assert_ne!(refused.code, Some(0));
        refused.stderr.has(name);
    }
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let world = World::stopped().await;
    world.home.set("model", Value::Null);
    world.cli(&["-z", "Hello"]).await.exits(78).has("model");
}
