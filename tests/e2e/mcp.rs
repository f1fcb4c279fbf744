//! MCP servers, against the fake in `mcp/server.py`.

use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::harness::{ADA, BOB, ClosedPort, Words, World, eventually, in_time};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/server.py");
const TOKEN: &str = "token-of-the-fake-server";

struct Fake(TempDir);

impl Fake {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn folder(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// Its entry in `mcp_servers`, with further keys.
    fn stdio(&self, mut more: Value) -> Value {
        more["command"] = "python3".into();
        more["args"] = json!([SCRIPT, self.folder()]);
        more
    }

    /// Serves until the child is dropped. Returns the URL too.
    async fn http(&self) -> (Child, String) {
        let mut command = Command::new("python3");
        command.args([SCRIPT, self.folder(), "http"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = in_time("the fake server's address", lines.next_line()).await.unwrap().unwrap();
        (child, url)
    }

    fn count(&self, event: &str) -> usize {
        let events = std::fs::read_to_string(self.0.path().join("events")).unwrap_or_default();
        events.lines().filter(|line| *line == event).count()
    }

    async fn saw(&self, event: &str, times: usize) {
        eventually(event, async || (self.count(event) >= times).then_some(())).await;
    }
}

/// The tools of the server `fake` are offered directly.
pub async fn world_with(server: Value) -> World {
    let mut world = World::stopped().await;
    world.home.set("platform_toolsets.telegram", json!(["fake"]));
    world.home.set("mcp_servers.fake", server);
    world.daemon.start().await;
    // A turn waits only seconds for a server's start, and a busy machine may take longer.
    world.daemon.logs("MCP server fake").await;
    world
}

pub async fn result_of(world: &World, tool: &str, arguments: Value) -> String {
    world.model.will_call(&format!("mcp__fake__{tool}"), arguments);
    world.telegram.dm(ADA).chats("Go").await;
    world.model.last_request().result()
}

async fn adds_up(world: &World) {
    result_of(world, "add_up", json!({"a": 2, "b": "3"})).await.has("sum 5");
}

async fn is_offered(world: &World, tool: &str) -> bool {
    world.telegram.dm(ADA).chats("Hello").await;
    world.model.last_request().tools().contains(&tool)
}

#[tokio::test]
async fn tools_resources_and_prompts_work_for_the_owner() {
    let fake = Fake::new();
    let keys = json!({"env": {"GREETING": "hello-there"}, "tools": {"exclude": ["cr*"]}});
    let world = world_with(fake.stdio(keys)).await;

    adds_up(&world).await;
    world.model.last_request().has("mcp__fake__picture").lacks("mcp__fake__crash").lacks("$ref");
    result_of(&world, "fail", json!({"text": "[masked-secret]"})).await.has("nothing was run");
    result_of(&world, "fail", json!({})).await.has("Error").has("on fire");
    result_of(&world, "environment", json!({}))
        .await
        .has("hello-there")
        .lacks("TELEGRAM")
        .lacks("PETASOS_HOME");
    result_of(&world, "huge", json!({})).await.has("16 MiB");
    let picture = result_of(&world, "picture", json!({})).await;
    let path = picture.has("image/png").split_once("saved as ").unwrap().1.trim_end_matches(']');
    assert_eq!(std::fs::read(path).unwrap(), b"pixels");
    result_of(&world, "list_resources", json!({})).await.has("note://milk");
    result_of(&world, "read_resource", json!({"uri": "note://milk"})).await.has("two litres");
    result_of(&world, "read_resource", json!({"uri": "note://tea"})).await.has("no such thing");
    result_of(&world, "list_prompts", json!({})).await.has("greet");
    result_of(&world, "get_prompt", json!({"name": "greet", "arguments": {"whom": 7}})).await.has("Greet 7");

    world.model.will_call("mcp__fake__add_up", json!({"a": 1, "b": 1}));
    world.telegram.dm(BOB).chats("Go").await;
    world.model.last_request().lacks("mcp__fake__picture");
    assert_eq!((fake.count("call add-up"), fake.count("initialize")), (1, 1));
}

#[tokio::test]
async fn a_server_named_like_a_toolset_has_a_switch_of_its_own() {
    let fake = Fake::new();
    let settings = json!({"mcp_servers.todo": fake.stdio(json!({})), "platform_toolsets.telegram": ["todo"]});
    let world = World::start_with(settings).await;
    world.daemon.logs("connected, with").await;
    assert!(!is_offered(&world, "mcp__todo__grow").await && is_offered(&world, "tool_search").await);

    world.telegram.dm(ADA).asks("/tools disable mcp-todo").await.has("mcp-todo is off");

    assert!(is_offered(&world, "todo").await && !is_offered(&world, "tool_search").await);
}

#[tokio::test]
async fn a_role_opens_a_server_to_members() {
    let fake = Fake::new();
    let world = world_with(fake.stdio(json!({"role": "member"}))).await;

    world.model.will_call("mcp__fake__add_up", json!({"a": 1, "b": 1}));
    world.telegram.dm(BOB).chats("Go").await;

    world.model.last_request().result().has("sum 2");
}

#[tokio::test]
async fn a_call_that_is_given_up_fails_alone_and_is_never_repeated() {
    let fake = Fake::new();
    let world = world_with(fake.stdio(json!({"timeout": 3}))).await;

    result_of(&world, "hang", json!({})).await.has("timed out");
    fake.saw("notifications/cancelled", 1).await;
    adds_up(&world).await;
    assert_eq!(fake.count("initialize"), 1);

    let before = world.model.last_request();
    result_of(&world, "crash", json!({})).await.has("outcome is unknown");
    adds_up(&world).await;
    world.model.last_request().assert_extends(&before);
    assert_eq!(["call hang", "call crash", "initialize"].map(|event| fake.count(event)), [1, 1, 2]);
}

#[tokio::test]
async fn stop_cancels_a_call() {
    let fake = Fake::new();
    let world = world_with(fake.stdio(json!({}))).await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call("mcp__fake__hang", json!({}));
    ada.says("Go");
    fake.saw("call hang", 1).await;

    ada.asks("/stop").await;

    fake.saw("notifications/cancelled", 1).await;
    adds_up(&world).await;
}

#[tokio::test]
async fn a_late_server_and_a_new_tool_are_picked_up() {
    let fake = Fake::new();
    let broken = fake.0.path().join("broken");
    std::fs::write(&broken, "").unwrap();
    let world = world_with(fake.stdio(json!({"env": {"SERVICE_TOKEN": TOKEN}}))).await;
    world.daemon.log().has("cannot log in").lacks(TOKEN);
    world.cli(&["mcp", "test", "fake"]).await.exits(1).has("cannot log in").lacks(TOKEN);
    assert!(!is_offered(&world, "mcp__fake__grow").await);
    world.telegram.dm(ADA).asks("/status").await.has("MCP server fake is down").lacks(TOKEN);
    world.telegram.dm(BOB).asks("/status").await.lacks("MCP");

    std::fs::remove_file(broken).unwrap();
    world.daemon.logs("connected, with").await;
    result_of(&world, "grow", json!({})).await.has("grow done");

    eventually("the new tool", async || is_offered(&world, "mcp__fake__sprout").await.then_some(())).await;
}

#[tokio::test]
async fn a_server_is_tried_again_after_several_failures() {
    let fake = Fake::new();
    let fails_thrice =
        r#"echo try >> "$2/events"; [ "$(grep -c try "$2/events")" -gt 3 ] && exec python3 "$@""#;
    let world =
        world_with(json!({"command": "sh", "args": ["-c", fails_thrice, "sh", SCRIPT, fake.folder()]})).await;

    world.daemon.logs("connected, with").await;

    adds_up(&world).await;
    assert_eq!(fake.count("try"), 4);
}

#[tokio::test]
async fn http_survives_an_expired_session_and_a_lost_answer() {
    let fake = Fake::new();
    let (_server, url) = fake.http().await;
    let mut world =
        world_with(json!({"url": url, "headers": {"Authorization": format!("Bearer {TOKEN}")}})).await;

    result_of(&world, "expire", json!({})).await.has("expire done");
    adds_up(&world).await;
    result_of(&world, "crash", json!({})).await.has("outcome is unknown");
    result_of(&world, "huge", json!({})).await.has("16 MiB");
    adds_up(&world).await;
    assert_eq!(["call add-up", "call crash", "initialize"].map(|event| fake.count(event)), [2, 1, 2]);

    let goodbyes = fake.count("goodbye");
    world.daemon.stop().await;
    fake.saw("goodbye", goodbyes + 1).await;
}

/// A wrapper leaves a child in a session of its own. It holds a named pipe open, whose end proves its end.
#[tokio::test]
async fn a_wrapped_server_ends_whole_at_reload_stop_and_kill() {
    const WRAPPER: &str = r#"python3 -c 'import os, sys, time
os.setsid()
with open(sys.argv[1] + "/alive", "wb", 0) as alive:
    alive.write(b".")
    while os.path.exists(sys.argv[1]): time.sleep(0.1)' "$2" &
python3 "$1" "$2"; wait"#;
    let fake = Fake::new();
    let path = fake.0.path().join("alive");
    assert!(Command::new("mkfifo").arg(&path).status().await.unwrap().success());
    let mut world = World::start().await;
    let wrapped = json!({"command": "sh", "args": ["-c", WRAPPER, "sh", SCRIPT, fake.folder()]});

    for end in ["reload", "stop", "kill"] {
        let mut alive = pipe::OpenOptions::new().open_receiver(&path).unwrap();
        world.home.set("mcp_servers.fake", wrapped.clone());
        world.telegram.dm(ADA).asks("/reload-mcp").await.text.has("fake (added)");
        in_time("the child's start", alive.read_u8()).await.unwrap();
        world.home.set("mcp_servers.fake", Value::Null);
        match end {
            "reload" => drop(world.telegram.dm(ADA).asks("/reload-mcp").await.text.has("fake (removed)")),
            "stop" => world.daemon.restart().await,
            _ => world.daemon.kill().await,
        }
        in_time("the child's end", alive.read_to_end(&mut Vec::new())).await.unwrap();
    }
}

#[tokio::test]
async fn jobs_share_the_one_process_of_a_server() {
    let fake = Fake::new();
    let world = world_with(fake.stdio(json!({}))).await;
    let ada = world.telegram.dm(ADA);
    let create = [
        "cron",
        "create",
        "every 1d",
        "Add",
        "--name",
        "sums",
        "--toolsets",
        "fake",
        "--deliver",
        "telegram:7101",
    ];
    world.cli(&create).await.success();

    for _ in 0..5 {
        world.model.will_call("mcp__fake__add_up", json!({"a": 2, "b": 3}));
        world.model.will_say("Five.");
        ada.says("/cron run sums");
        ada.hears_up_to("Five.").await;
        world.model.last_request().result().has("sum 5");
    }

    assert_eq!((fake.count("initialize"), fake.count("call add-up")), (1, 5));
}

#[tokio::test]
async fn reload_restarts_only_what_changed() {
    let (fake, other) = (Fake::new(), Fake::new());
    let world = world_with(fake.stdio(json!({}))).await;
    let ada = world.telegram.dm(ADA);

    world.home.set("mcp_servers.other", other.stdio(json!({})));
    ada.asks("/reload-mcp").await.text.has("fake (unchanged)").has("other (added): 12 tools");
    world.home.set("mcp_servers.fake.timeout", "soon");
    ada.asks("/reload-mcp").await.text.has("Nothing was changed").has("mcp_servers.fake.timeout");
    adds_up(&world).await;

    world.home.set_env("SERVICE_TOKEN", TOKEN);
    world.home.set("mcp_servers.fake", fake.stdio(json!({"env": {"SERVICE_TOKEN": "${SERVICE_TOKEN}"}})));
    ada.asks("/reload-mcp").await.text.has("fake (restarted)").has("other (unchanged)");
    result_of(&world, "environment", json!({})).await.has("SERVICE_TOKEN").lacks(TOKEN);
    assert_eq!((fake.count("initialize"), other.count("initialize")), (2, 1));
}

#[tokio::test]
async fn servers_are_added_tested_and_removed_from_the_shell() {
    let (fake, world) = (Fake::new(), World::stopped().await);
    let (_server, url) = fake.http().await;
    let closed = ClosedPort::new();
    world.home.append("config.yaml", "# Mine\n");
    let before = world.home.read("config.yaml");
    let (secret, header) = (format!("SERVICE_TOKEN={TOKEN}"), format!("Authorization: Bearer {TOKEN}"));
    let mcp = async |arguments: &[&str]| world.cli(&[&["mcp"], arguments].concat()).await;

    let program =
        ["--command", "python3", "--env", &secret, "MODE=fast", "--args", "-u", SCRIPT, fake.folder()];
    mcp(&[&["add", "local"], &program[..]].concat()).await.success();
    mcp(&["add", "remote", "--url", &url, "--header", &header]).await.success();
    mcp(&["add", "keyless", "--url", &url]).await.success();
    mcp(&["add", "closed", "--url", &format!("{}/?key={TOKEN}", closed.origin())]).await.success();
    mcp(&["add", "absent", "--command", "no-such-program"]).await.success();
    mcp(&["add", "local", "--command", "other"]).await.exits(1).has("remove local");
    mcp(&["add", "bad", "--url", &url, "--auth", "oauth"]).await.exits(2).has("not supported");
    mcp(&["add", "bad", "--url", &url, "--auth", "header"]).await.exits(2).has("stdin");
    mcp(&["add", "bad", "--command", "npx -y thing"]).await.exits(2).has("--args");

    world
        .home
        .read("config.yaml")
        .has("# Mine")
        .has("${MCP_LOCAL_SERVICE_TOKEN}")
        .has("MODE: fast")
        .lacks(TOKEN);
    assert_eq!(world.cli(&["config", "check"]).await.exits(0), "");
    let listed = mcp(&["list", "--json"]).await.list();
    assert_eq!((listed.len(), &listed[1]["name"], &listed[1]["target"]), (5, &json!("remote"), &json!(url)));
    mcp(&["list"]).await.success().has("python3 -u").lacks(TOKEN);
    assert_eq!(fake.count("initialize"), 0);

    for name in ["local", "remote"] {
        mcp(&["test", name]).await.success().has("add-up").has(&format!("mcp__{name}__picture"));
    }
    mcp(&["test", "keyless"]).await.exits(1).has("401").has("headers");
    mcp(&["test", "closed"]).await.exits(1).has("cannot connect").lacks(TOKEN);
    mcp(&["test", "absent"]).await.exits(1).has("no-such-program");
    mcp(&["test", "nobody"]).await.exits(1).has("mcp list");

    for name in ["local", "keyless", "closed", "absent", "remote"] {
        mcp(&["remove", name]).await.success();
    }
    mcp(&["remove", "remote"]).await.exits(1);
    assert!(mcp(&["list", "--json"]).await.list().is_empty());
    assert_eq!(world.home.read("config.yaml").replace("mcp_servers: {}\n", ""), before);
}

#[tokio::test]
async fn a_one_shot_prompt_has_the_servers_too() {
    let (fake, world) = (Fake::new(), World::stopped().await);
    world.home.set("mcp_servers.fake", fake.stdio(json!({})));
    world.home.set("mcp_servers.off", fake.stdio(json!({"enabled": false})));
    world.model.will_call("tool_call", json!({"name": "mcp__fake__add_up", "arguments": {"a": 4, "b": 4}}));

    world.cli(&["-z", "Add"]).await.success();

    world.model.last_request().result().has("sum 8");
    assert_eq!(fake.count("initialize"), 1);
}
