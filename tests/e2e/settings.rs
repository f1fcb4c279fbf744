//! `petasos config`, `petasos profile` and quick commands.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Words, World, model, telegram};

const COMMENTED: &str = "# Mine\nmodel: small  # cheap\nagent:\n  max_turns: 5  # few\n  system_prompt: ${HOME}\n\
                         telegram:\n  allow_from: [1]\n";

async fn with_comments() -> World {
    let world = World::stopped().await;
    world.home.write("config.yaml", COMMENTED);
    world
}

async fn get(world: &World, key: &str) -> Value {
    serde_json::from_str(&world.cli(&["config", "get", key, "--json"]).await.success()).unwrap()
}

#[tokio::test]
async fn set_keeps_comments_references_and_lists() {
    let world = with_comments().await;

    world.cli(&["config", "set", "agent.max_turns", "7"]).await.success();
    let overruled = world.cli(&["config", "set", "telegram.allow_from", "-2"]).await.exits(0);

    overruled.has("TELEGRAM_ALLOWED_USERS is set, and wins");
    assert_eq!(world.home.read("config.yaml"), COMMENTED.replace('5', "7").replace("[1]", "[-2]"));
    world.cli(&["config", "set", "model.provider", "openai"]).await.success();
    assert_eq!(get(&world, "model").await, json!({"default": "small", "provider": "openai"}));
    world.cli(&["config", "set", "model", "1.10"]).await.success();
    assert_eq!(get(&world, "model").await, json!({"default": "1.10", "provider": "openai"}));
    world.home.read("config.yaml").has("# Mine").has("# few").has("# cheap");
    world.cli(&["config", "unset", "agent.max_turns"]).await.success();
    world.cli(&["config", "get", "agent.max_turns"]).await.exits(1).has("default");
    world.cli(&["config", "unset", "agent.max_trns"]).await.exits(1).has("agent.max_turns");
}

#[tokio::test]
async fn set_refuses_a_typo_or_a_bad_value_and_writes_nothing() {
    let world = with_comments().await;
    let env = world.home.read(".env");

    for (key, value, words) in [
        ("agent.max_turns", "banana", "whole number"),
        ("agent.max_trns", "5", "max_turns"),
        ("agnet.max_turns", "5", "`agent`"),
        ("agent", "5", "section"),
        ("model.api_kye", "a-secret-value", "api_key"),
        ("terminal.env_passthrough", "[A, B", "list"),
        ("TELEGRAM_TOKEN", "a-secret-value", "TELEGRAM_BOT_TOKEN"),
        ("TELEGRAM_BOT_TOKEN", "a-secret-value with spaces", "BotFather"),
        ("TELEGRAM_BOT_TOKEN", "[masked-secret]", "mask"),
    ] {
        world.cli(&["config", "set", key, value]).await.exits(78).has(words).lacks("a-secret-value");
    }

    assert_eq!((world.home.read("config.yaml").as_str(), world.home.read(".env")), (COMMENTED, env));
    world.cli(&["config", "set", "later.on", "5", "--force"]).await.exits(0).has("warning");
}

#[tokio::test]
async fn errors_can_be_mended_one_at_a_time() {
    let world = World::stopped().await;
    world.home.set("agent.max_turns", "banana");
    world.home.set("timezone", "Nowhere");

    world.cli(&["config", "set", "agent.max_turns", "apple"]).await.exits(78).lacks("timezone");
    world.cli(&["config", "set", "agent.max_turns", "5"]).await.success();
    world.cli(&["config", "unset", "timezone"]).await.success();

    world.cli(&["config", "check"]).await.success();
}

#[tokio::test]
async fn secrets_go_to_the_env_file_and_are_never_shown() {
    let world = World::stopped().await;
    world.home.set("model.api_key", "tiny");
    world.home.write(
        ".env",
        format!("# Keys\r\n{}export FOR_A_SCRIPT='opaque\r\nvalue' # note\r\n", world.home.read(".env")),
    );
    world.cli(&["config", "show"]).await.success().lacks("tiny").lacks("opaque");

    let mut terminal = world.daemon.in_terminal(&["config", "set", "model.api_key"]);
    terminal.shows("(not shown): ").await;
    terminal.types(model::KEY);
    terminal.exits(0).await;
    world.cli(&["config", "unset", "FOR_A_SCRIPT"]).await.success();

    world.home.read("config.yaml").lacks(model::KEY);
    world.home.read(".env").has("# Keys").has(model::KEY).lacks("FOR_A_SCRIPT").lacks("value").lacks("note");
    world.cli(&["-z", "Hello"]).await.success();
    world.cli(&["config", "show"]).await.success().has("model.default: scripted-model").has("USERS=7101");
    for look in [&["show"][..], &["show", "--json"], &["get", "model"], &["get", "TELEGRAM_BOT_TOKEN"]] {
        let shown = world.cli(&[&["config"], look].concat()).await.success();
        shown.has("masked").lacks(model::KEY).lacks(telegram::TOKEN);
    }
}

#[tokio::test]
async fn an_edit_is_checked_afterwards() {
    let mut world = with_comments().await;
    assert_eq!(
        world.cli(&["config", "path"]).await.success().trim(),
        world.home.path("config.yaml").to_str().unwrap()
    );

    world.daemon.env.insert("EDITOR", "echo 'timezone: Nowhere' >>".into());
    world.cli(&["config", "edit"]).await.exits(78).has("config.yaml:8: timezone");
    world.daemon.env.insert("EDITOR", "echo 'timezone: UTC' >".into());
    world.cli(&["config", "edit"]).await.success().has("valid");
}

#[tokio::test]
async fn a_profile_is_deleted_with_the_read_only_folders_that_commands_leave() {
    use std::os::unix::fs::{PermissionsExt, chown};
    let world = World::stopped().await;
    // No mode stops root, which becomes the home's user. Anyone else is that user already.
    let hand_over = |name: &str| drop(chown(world.home.path(name), Some(54_321), Some(54_321)));
    hand_over("");
    world.cli(&["profile", "create", "work"]).await.success();
    world.home.write("profiles/work/modules/a.go", "");
    hand_over("profiles/work/modules");
    std::fs::set_permissions(world.home.path("profiles/work/modules"), PermissionsExt::from_mode(0o555))
        .unwrap();

    world.cli(&["profile", "delete", "work", "--yes"]).await.success();

    assert!(!world.home.path("profiles/work").exists());
}

#[tokio::test]
async fn a_profile_is_made_chosen_renamed_and_deleted() {
    let mut world = World::stopped().await;
    let profile =
        async |world: &World, arguments: &[&str]| world.cli(&[&["profile"], arguments].concat()).await;

    profile(&world, &["create", "../out"]).await.exits(2);
    profile(&world, &["create", "Work", "--clone"]).await.exits(0).has("same bot");
    profile(&world, &["create", "work"]).await.exits(1).has("already");
    profile(&world, &["use", "work"]).await.success();
    world.daemon.start().await;
    profile(&world, &["show"]).await.success().has("work (in use)").has(model::NAME).has("running");
    profile(&world, &["delete", "work", "--yes"]).await.exits(1).has("running");
    profile(&world, &["rename", "work", "job"]).await.exits(1).has("running");
    world.daemon.stop().await;

    profile(&world, &["rename", "work", "job"]).await.success();
    let listed = profile(&world, &["list", "--json"]).await.list();
    let listed: Vec<Value> =
        listed.iter().map(|profile| json!([profile["name"], profile["active"]])).collect();
    assert_eq!(listed, [json!(["default", false]), json!(["job", true])]);
    profile(&world, &["delete", "default", "--yes"]).await.exits(2);
    profile(&world, &["delete", "job"]).await.exits(2).has("--yes");
    profile(&world, &["delete", "job", "--yes"]).await.success();
    assert!(!world.home.path("profiles/job").exists() && !world.home.path("active_profile").exists());

    world.home.write("active_profile", "gone");
    profile(&world, &["use", "default"]).await.success();
    world.cli(&["config", "check"]).await.success();
}

#[tokio::test]
async fn a_quick_command_is_for_owners_and_takes_arguments_as_text() {
    let world = World::start_with(json!({"quick_commands": {
        "say": {"type": "exec", "command": "printf '<%s>' \"$@\" \"$TELEGRAM_BOT_TOKEN\""},
        "keys": {"type": "exec", "command": "cat .env; exit 3"},
        "slow": {"type": "exec", "command": "echo begun; sleep 600", "timeout": 1},
        "hi": {"type": "alias", "target": "/say hello"},
        "me": {"type": "alias", "target": "whoami"},
        "round": {"type": "alias", "target": "/round"},
        "help": {"type": "exec", "command": "echo mine"},
    }}))
    .await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));

    assert_eq!(ada.asks("/say $(id) ;pwd *").await.text.trim(), "<$(id)><;pwd><*><>");
    ada.asks("/hi you").await.has("<hello><you>");
    ada.asks("/keys").await.has("exit code 3").has("masked").lacks(telegram::TOKEN);
    ada.asks("/slow").await.has("stopped after 1 s");
    ada.asks("/help").await.lacks("mine");
    bob.asks("/say x").await.has("owner role");
    bob.asks("/hi").await.has("owner role");
    bob.asks("/me").await.has("member");

    world.daemon.log().has("quick_commands.help: is ignored").has("quick_commands.round: is ignored");
    assert_eq!(world.model.calls(), 0);
}
