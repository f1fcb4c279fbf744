//! `petasos plugins` and `/plugins`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Words, World};
use crate::hooks::result_of;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plugin");
const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/server.py");

async fn row(world: &World, name: &str) -> Value {
    let rows = world.cli(&["plugins", "list", "--json"]).await.list();
    rows.into_iter().find(|row| row["name"] == name).unwrap_or_default()
}

#[tokio::test]
async fn the_example_runs_only_while_it_is_enabled() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    let run = async |command: &str| result_of(&world, &ada, "terminal", json!({"command": command})).await;
    world.home.set("plugins.enabled", json!(["careful-git"]));
    world.cli(&["plugins", "install", EXAMPLE]).await.success().has("python3 guard.py").has("It is off");
    world.cli(&["plugins", "install", EXAMPLE]).await.exits(1).has("--force");
    ada.asks("/reload").await.has("reloaded");
    ada.asks("/plugins").await.has("careful-git: off");
    run("echo git push -f").await.lacks("blocked");

    world.cli(&["plugins", "enable", "careful-git"]).await.success().has("skill safe-pushes");
    ada.asks("/reload").await.has("reloaded").lacks("warning");
    ada.asks("/plugins").await.has("careful-git: enabled");
    bob.asks("/plugins").await.has("owner");
    run("echo git push -f").await.has("no forced pushes");
    ada.asks("/git-rules").await.has("rebase");
    result_of(&world, &ada, "skill_view", json!({"name": "safe-pushes"})).await.has("rebase");
    let skill = world.home.path("plugins/careful-git/skills/safe-pushes/SKILL.md");
    run(&format!("cat {0}; echo more >> {0}", skill.display())).await.has("rebase").has("denied");

    world.cli(&["plugins", "disable", "careful-git"]).await.success();
    ada.asks("/reload").await.has("reloaded");
    run("echo git push -f").await.lacks("blocked");
    ada.asks("/git-rules").await.has("do not know");
    world.cli(&["plugins", "remove", "careful-git"]).await.success().has(".archive");
    assert_eq!(row(&world, "careful-git").await, Value::Null);
}

#[tokio::test]
async fn a_plugin_from_git_brings_a_server_that_outlasts_reload_mcp() {
    let mut world = World::stopped().await;
    world.home.set_env("SERVICE_TOKEN", "a-token-for-the-server");
    let manifest = "\u{feff}version: 2\r\nmcp_servers:\r\n  sums:\r\n    command: python3\r\n    args: [server.py, .]\r\n    \
                    env:\r\n      SERVICE_TOKEN: ${SERVICE_TOKEN}\r\n";
    world.home.write("src/sums/Plugin.YAML", manifest);
    world.home.write("src/sums/server.py", std::fs::read(SERVER).unwrap());
    for line in ["init -q", "add -A", "-c user.name=t -c user.email=t@a.test commit -qm first"] {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(world.home.path("src")).args(line.split(' '));
        assert!(git.status().unwrap().success());
    }
    let source = format!("file://{}//sums", world.home.path("src").display());
    let report = world.cli(&["plugins", "install", &source, "--enable"]).await.success();
    report.has("MCP server sums").has("${SERVICE_TOKEN}").has("It is on");
    let listed = row(&world, "sums").await;
    assert_eq!(
        (&listed["state"], &listed["version"], &listed["problems"]),
        (&json!("enabled"), &json!("2"), &json!([]))
    );
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    world.daemon.logs("MCP server sums").await;
    ada.asks("/reload-mcp").await.has("sums").lacks("removed");
    let call = json!({"name": "mcp__sums__add_up", "arguments": {"a": 20, "b": 22}});
    result_of(&world, &ada, "tool_call", call).await.has("42");
    assert!(world.home.path("plugins/sums/events").exists());
}

#[tokio::test]
async fn a_broken_plugin_is_named_and_only_a_lost_guard_blocks() {
    let mut world = World::stopped().await;
    world.home.write("plugins/good/plugin.yaml", "commands: {ping: {command: echo pong}}");
    world.home.write("plugins/torn/plugin.yaml", "commands: [");
    world.home.write("plugins/odd/plugin.yaml", "mcp_servers:\n  a: {timeout: 5}");
    world.home.write("plugins/native/plugin.yaml", "hooks: [post_tool_call]");
    world.home.write("plugins/native/__init__.py", "");
    world.home.set("plugins.enabled", json!(["good", "torn", "odd", "native", "absent"]));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/reload").await.has("reloaded").has("odd/plugin.yaml:2").has("absent is not in plugins/");
    ada.asks("/plugins").await.has("good: enabled").has("torn: broken").has("native: unsupported");
    ada.asks("/ping").await.has("pong");
    result_of(&world, &ada, "todo", json!({})).await.lacks("blocked");
    world.cli(&["plugins", "enable", "odd"]).await.exits(1).has("either `command` or `url`");
    let native = world.home.path("plugins/native");
    world
        .cli(&["plugins", "install", "--force", native.to_str().unwrap()])
        .await
        .exits(1)
        .has("inside Hermes");

    for manifest in [
        "hooks:\n  pre_tool_call: [",
        "hooks:\n  pre_tool_call: [{comand: x}]",
        "hook:\n  pre_tool_call: x",
        "\0",
    ] {
        world.home.write("plugins/torn/plugin.yaml", manifest);
        ada.asks("/reload").await.has("reloaded").has("blocks every call");
        result_of(&world, &ada, "todo", json!({})).await.has("disable torn");
        assert_eq!(row(&world, "torn").await["state"], "broken");
    }
    world.home.set("plugins.disabled", json!(["Torn"]));
    ada.asks("/reload").await.has("reloaded");
    result_of(&world, &ada, "todo", json!({})).await.lacks("blocked");
}

#[tokio::test]
async fn import_and_backup_carry_hooks_their_consent_and_plugins() {
    let (old, world, next) = (World::stopped().await, World::stopped().await, World::stopped().await);
    let command = "sh ~/.hermes/agent-hooks/guard.sh";
    old.home.set("hooks.pre_tool_call", json!([{"command": command}]));
    old.home.write("agent-hooks/guard.sh", r#"echo '{"decision": "block", "reason": "it came along"}'"#);
    let consent = json!({"approvals": [{"event": "pre_tool_call", "command": command}]});
    old.home.write("shell-hooks-allowlist.json", consent.to_string());
    old.home.write("hooks/greet/HOOK.yaml", "events: [agent:start]");
    old.home.write("hooks/greet/handler.py", "def handle(event, context): pass");
    old.home.write("plugins/native/__init__.py", "");
    let report = world.cli(&["import", "hermes", old.home.path("").to_str().unwrap()]).await.success();
    report.has("plugin native is Python");
    world.cli(&["hooks", "doctor"]).await.success().has("ready: 2");
    world.cli(&["hooks", "test", "pre_tool_call"]).await.success().has("it came along");

    let archive = old.home.path("backup.tar.gz");
    world.cli(&["backup", "-o", archive.to_str().unwrap()]).await.success();
    next.cli(&["restore", "--force", archive.to_str().unwrap()]).await.success();
    next.cli(&["hooks", "doctor"]).await.success().has("ready: 2");
    assert_eq!(row(&next, "native").await["state"], "unsupported");
}
