//! Roles, links, export and erasure, beside a running gateway.

mod apart;
mod failures;

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Discord, EVE, Fault, Person, Platform, Reply, Words, World, eventually};

const BOB_T: &str = "telegram:7102";
const BOB_D: &str = "discord:7102";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n walrus picture";

async fn on_two_platforms(settings: Value) -> (World, Discord) {
    let mut world = World::stopped().await;
    let discord = Discord::join(&mut world).await;
    for (key, value) in settings.as_object().unwrap() {
        world.home.set(key, value.clone());
    }
    world.connect().await;
    (world, discord)
}

/// Has the model call a tool for them, and returns the result.
async fn uses(world: &World, person: &Person, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.model.will_say("Finished.");
    person.says("@pbot go on");
    person.hears_up_to("Finished.").await;
    world.model.last_request().result()
}

/// In every way that there is.
async fn saves(world: &World, person: &Person, word: &str) {
    person.chats(&format!("{word} message")).await;
    person.asks(&format!("/title {word} title")).await;
    for (tool, arguments) in [
        ("memory", json!({"action": "add", "target": "user", "content": format!("{word} memory")})),
        ("fact_store", json!({"action": "add", "content": format!("{word} fact")})),
        ("write_file", json!({"path": "notes/a.txt", "content": format!("{word} draft")})),
        ("write_file", json!({"path": "notes/a.txt", "content": format!("{word} file")})),
        (
            "cronjob",
            json!({"action": "create", "schedule": "every 2h", "name": word, "prompt": format!("{word} job")}),
        ),
        ("session_search", json!({"query": word})),
    ] {
        uses(world, person, tool, arguments).await;
    }
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries =
        folder.read_dir().unwrap().flatten().map(|entry| (entry.file_type().unwrap(), entry.path()));
    let below = entries.flat_map(|(kind, path)| match kind.is_dir() {
        true => files_below(&path),
        false => Vec::from_iter(kind.is_file().then_some(path)),
    });
    below.collect()
}

pub fn files_with(world: &World, word: &str) -> Vec<PathBuf> {
    let mut files = files_below(&world.home.path(""));
    files.retain(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains(word));
    files
}

#[tokio::test]
async fn a_role_applies_at_once_and_a_former_owner_leaves_the_owners_scope() {
    let world = World::start().await;
    let (ada, eve) = (world.telegram.dm(ADA), world.telegram.dm(EVE));
    ada.chats("heron").await;
    world.cli(&["people", "role", " Telegram:7666", "Owner"]).await.success().has("owner role");
    eve.asks("/sessions").await.has("heron");
    world.cli(&["people", "role", "telegram:7101", "guest"]).await.success();
    ada.asks("/approvals").await;
    world.cli(&["send", "--to", "telegram", "for the owner"]).await.success();
    eve.hears("for the owner").await;
    ada.asks("/sessions").await.lacks("heron");

    let listed = world.cli(&["people", "list", "--json"]).await.list();
    let roles: Vec<_> = listed.iter().map(|known| json!([known["account"], known["role"]])).collect();
    assert_eq!(
        json!(roles),
        json!([["telegram:7666", "owner"], [BOB_T, "member"], ["telegram:7101", "guest"]])
    );
    world.cli(&["people", "role", "telegram:7666", "default"]).await.success().has("not admitted");
    world.cli(&["people", "role", "7666", "owner"]).await.exits(2).has("telegram:7");
    world.cli(&["people", "link", BOB_T, "telegram:1"]).await.exits(1).has("nothing is known");
}

#[tokio::test]
async fn an_owner_taken_off_the_allowlist_loses_the_home_channel() {
    let mut world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("hello").await;
    world.home.set_env("TELEGRAM_ALLOWED_USERS", "7102");
    world.daemon.restart().await;
    bob.chats("hello").await;
    world.cli(&["send", "--to", "telegram", "for the owner"]).await.success();
    bob.hears("for the owner").await;
}

#[tokio::test]
async fn linked_accounts_share_what_each_had() {
    let (world, discord) = on_two_platforms(json!({"memory.provider": "holographic"})).await;
    let (here, there) = (world.telegram.dm(BOB), discord.dm(BOB));
    saves(&world, &here, "walrus").await;
    saves(&world, &there, "heron").await;
    world.cli(&["people", "link", "telegram:7101", BOB_D]).await.exits(1).has("never changes a role");
    for _ in 0..2 {
        world.cli(&["people", "link", BOB_T, BOB_D]).await.success();
    }

    for bob in [&here, &there] {
        bob.chats("hello").await;
        world.model.last_request().system().has("walrus memory").has("heron memory");
        uses(&world, bob, "search_files", json!({"pattern": "file"}))
            .await
            .has("walrus file")
            .has("heron file");
        uses(&world, bob, "cronjob", json!({"action": "list"})).await.has("walrus").has("heron");
    }
    uses(&world, &here, "fact_store", json!({"action": "search", "query": "heron"})).await.has("heron fact");
    uses(&world, &here, "session_search", json!({"query": "heron"})).await.has("message");
    uses(&world, &here, "send_message", json!({"target": "discord", "message": "over here"})).await;
    there.hears("over here").await;
    here.asks("/resume heron").await.has("heron title");

    world.cli(&["people", "unlink", BOB_T]).await.exits(1).has("main account");
    world.cli(&["people", "unlink", BOB_D]).await.success();
    there.asks("/memory").await.lacks("walrus");
    uses(&world, &there, "cronjob", json!({"action": "list"})).await.has("heron").lacks("walrus");
    here.asks("/memory").await.has("walrus").has("heron");
}

#[tokio::test]
async fn a_new_owner_brings_their_data_but_runs_no_members_job_there() {
    let (world, discord) = on_two_platforms(json!({"memory.provider": "holographic"})).await;
    saves(&world, &discord.dm(BOB), "heron").await;
    world.cli(&["people", "role", BOB_D, "owner"]).await.success();
    world.cli(&["people", "link", "telegram:7101", BOB_D]).await.success();
    world.telegram.dm(ADA).asks("/memory").await.has("heron");
    world.home.read("workspace/from-discord-7102/workspace/notes/a.txt").has("heron file");
    assert_eq!(world.cli(&["cron", "list", "--json"]).await.list()[0]["scope"], "person:discord:7102");

    world.cli(&["people", "role", BOB_D, "member"]).await.success();
    discord.dm(BOB).asks("/memory").await.lacks("heron");
}

#[tokio::test]
async fn an_unlinked_accounts_job_stops_reading_the_others_results() {
    let (world, discord) = on_two_platforms(json!({})).await;
    let (here, there) = (world.telegram.dm(BOB), discord.dm(BOB));
    world.cli(&["people", "link", BOB_T, BOB_D]).await.success();
    for (bob, name, sources) in [(&here, "walrus", vec![]), (&there, "heron", vec!["walrus"])] {
        let job = json!({"action": "create", "schedule": "every 2h", "name": name, "prompt": "News", "context_from": sources});
        uses(&world, bob, "cronjob", job).await;
    }
    let run = async |bob: &Person, name: &str, result: &str| {
        world.model.will_say(result);
        world.cli(&["cron", "run", name]).await.success();
        bob.hears(result).await;
        world.model.last_request()
    };
    run(&here, "walrus", "A private result").await;
    run(&there, "heron", "Linked").await.has("A private result");
    world.cli(&["people", "unlink", BOB_D]).await.success();
    run(&there, "heron", "Apart").await.lacks("A private result");
}

#[tokio::test]
async fn linked_accounts_share_a_budget() {
    let (world, discord) = on_two_platforms(json!({"budgets.per_person.daily_tokens": 1000})).await;
    world.model.will(Reply::with_usage("Spent.", json!({"prompt_tokens": 2000, "completion_tokens": 1})));
    world.telegram.dm(BOB).asks("hello").await;
    discord.dm(BOB).chats("still apart").await;
    world.cli(&["people", "link", BOB_T, BOB_D]).await.success();
    discord.dm(BOB).asks("together").await.has("budget is used up");
}

#[tokio::test]
async fn an_export_holds_all_that_is_theirs_and_forgetting_leaves_none_of_it() {
    let (world, _discord) = on_two_platforms(json!({"memory.provider": "holographic"})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    saves(&world, &ada, "heron").await;
    saves(&world, &bob, "walrus").await;
    bob.sends_file("a.png", PNG, "look");
    bob.next().await;
    world.cli(&["cron", "run", "walrus"]).await.success();
    bob.hears("walrus job").await;
    world.telegram.group(BOB).says("walrus remark");
    world.telegram.group(ADA).says("heron remark");
    let command = format!(
        "ln -s {} link; mkdir -p ro/x; chmod 500 ro; while [ -e link ]; do echo walrus > \"$PWD/beat\"; sleep 0.05; done",
        files_with(&world, "heron file").iter().find(|file| file.ends_with("a.txt")).unwrap().display()
    );
    uses(&world, &bob, "terminal", json!({"command": command, "background": true})).await.has("proc_");
    eventually("the command", async || {
        files_with(&world, "walrus").into_iter().find(|file| file.ends_with("beat"))
    })
    .await;
    world.telegram.inject(Fault::RateLimit(600).on("sendMessage").in_chat_of(&bob));
    bob.says("walrus parcel");
    world.telegram.failed("sendMessage", 1).await;
    let hold = world.model.will_hold(Reply::say("walrus late"));
    bob.says("walrus running");
    hold.reached().await;

    world.cli(&["people", "export", BOB_T, "-o", "bob.tar.gz"]).await.success();
    let file = std::fs::File::open(world.daemon.current_folder().join("bob.tar.gz")).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut parts = BTreeMap::<String, String>::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries().unwrap() {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        let part = entry.path().unwrap().iter().next().unwrap().to_string_lossy().into_owned();
        parts.entry(part).or_default().push_str(String::from_utf8_lossy(&bytes).lacks("heron"));
    }
    for (part, words) in [
        ("sessions", "message"),
        ("sessions", "title"),
        ("files", "memory"),
        ("files", "file"),
        ("checkpoints", "draft"),
        ("recall", "fact"),
        ("media", "picture"),
        ("job-output", "job"),
        ("records", "job"),
        ("records", "remark"),
        ("records", "parcel"),
    ] {
        parts[part].has(&format!("walrus {words}"));
    }

    let spend = async || -> Value {
        serde_json::from_str::<Value>(&world.cli(&["usage", "--json"]).await.success()).unwrap()
    };
    let before = spend().await;
    world.cli(&["people", "forget", BOB_T]).await.exits(2).has("--yes");
    let report = world.cli(&["people", "forget", BOB_T, "--yes"]).await.success();
    report.has("groups' histories").has("logs").has("backups").has("platform's copy").has("member role");
    hold.release();
    let mut left = files_with(&world, "walrus");
    left.retain(|file| !file.starts_with(world.home.path("logs")));
    assert_eq!(left, Vec::<PathBuf>::new());
    assert!(!files_with(&world, BOB_T).iter().any(|file| file.to_string_lossy().contains("petasos.db")));
    let after = spend().await;
    after.to_string().has("forgotten").lacks("7102");
    assert!(
        after["total"]["input_tokens"].as_i64().unwrap() >= before["total"]["input_tokens"].as_i64().unwrap()
    );

    ada.asks("/memory").await.has("heron");
    uses(&world, &ada, "cronjob", json!({"action": "list"})).await.has("heron");
    ada.asks("/sessions").await.has("heron title");
}

#[tokio::test]
async fn forgetting_an_owner_leaves_what_owners_share() {
    let mut world = World::start_with(json!({"access.roles": {"telegram:7102": "owner"}})).await;
    world.telegram.dm(ADA).chats("heron").await;
    world.telegram.dm(BOB).chats("walrus").await;
    world.home.write("memories/MEMORY.md", "shared");
    world.daemon.stop().await;
    world.cli(&["people", "forget", BOB_T, "--yes"]).await.success().has("1 conversation");
    assert_eq!(files_with(&world, "walrus"), Vec::<PathBuf>::new());
    json!(world.sessions().await).to_string().has("heron");
    world.home.read("memories/MEMORY.md").has("shared");
}

#[tokio::test]
async fn an_owner_lists_and_revokes_a_members_permits() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    world.model.will_call("terminal", json!({"command": "rm -rf scratch"}));
    bob.asks("tidy up").await.has("May I");
    bob.asks("/approve always").await;
    ada.asks("/approvals").await.has("Number 1, for telegram:7102").has("rm -rf scratch");
    ada.asks("/approvals revoke all").await.has("no such");
    ada.asks("/approvals revoke 1").await.has("Revoked");
    bob.asks("/approvals").await.has("Nothing is always allowed");
}

#[tokio::test]
async fn a_job_ends_with_the_discord_role_of_its_creator() {
    let (world, discord) = on_two_platforms(json!({"platforms.discord.allowed_roles": ["77"]})).await;
    let eve = discord.group(EVE);
    discord.give_role(EVE, 77);
    let job = json!({"action": "create", "schedule": "every 2h", "name": "news", "prompt": "the news"});
    uses(&world, &eve, "cronjob", job).await;
    world.cli(&["cron", "run", "news"]).await.success();
    eve.hears("the news").await;

    discord.take_roles(EVE);
    discord.channel(EVE).says("just talking, in another channel");
    discord.dm(ADA).chats("hello").await;
    let calls = world.model.calls();
    world.cli(&["cron", "run", "news"]).await;
    let job = async || world.cli(&["cron", "list", "--all", "--json"]).await.list().remove(0);
    eventually("the job to be paused", async || (job().await["state"] == "paused").then_some(())).await;
    assert_eq!(world.model.calls(), calls);
}
