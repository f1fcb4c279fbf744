//! What must not grow with use. `benches/run` has the same at full size, with figures.

#![cfg(target_os = "linux")]

use std::fs;

use serde_json::json;

use crate::harness::{ADA, BOB, Reply, Words, World, eventually};

/// The gateway as the kernel sees it.
struct Process(String);

impl Process {
    async fn of(world: &World) -> Self {
        Self(format!("/proc/{}", world.status().await["pid"]))
    }

    fn number(&self, file: &str, name: &str) -> u64 {
        let text = fs::read_to_string(format!("{}/{file}", self.0)).unwrap();
        text.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap().parse().unwrap()
    }

    fn anonymous_kb(&self) -> u64 {
        self.number("status", "RssAnon:")
    }

    fn open_files(&self) -> usize {
        fs::read_dir(format!("{}/fd", self.0)).unwrap().count()
    }
}

fn count(world: &World, rows: &str) -> u32 {
    world.home.database().query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_chat_that_floods_neither_starves_another_nor_grows_memory() {
    let world = World::start_with(json!({"display.busy_input_mode": "queue"})).await;
    let (ada, bob, gateway) = (world.telegram.dm(ADA), world.telegram.dm(BOB), Process::of(&world).await);
    let hold = world.model.will_hold(Reply::say("Never sent."));
    bob.says("First");
    hold.reached().await;

    let (words, mut memory) = ("word ".repeat(600), Vec::new());
    for round in 0..8 {
        for _ in 0..500 {
            bob.says(&words);
        }
        ada.chats(&format!("Round {round}")).await;
        memory.push(gateway.anonymous_kb());
    }
    // The last five rounds had 7.5 MB of text.
    assert!(memory[7] < memory[2] + 5000, "{memory:?}");
    assert_eq!(count(&world, "inbox WHERE state = 'waiting'"), 1000);
    assert_eq!(count(&world, "inbox WHERE state = 'refused'"), 3000);
    bob.hears("did not take").await;

    // Most likely in one poll: the stop makes room, whatever was refused just before it.
    for text in ["One too many", "/stop", "Sorry"] {
        bob.says(text);
    }
    bob.hears_up_to("echo: Sorry").await;
}

#[tokio::test]
async fn sessions_resets_and_job_runs_leave_no_memory_or_files_behind() {
    // Between the two samples that count, the sessions have 6 MB of prompts.
    let world = World::start_with(json!({"agent.system_prompt": "Be quiet. ".repeat(10_000)})).await;
    let (ada, gateway) = (world.telegram.dm(ADA), Process::of(&world).await);
    world.cli(&["cron", "create", "every 1d", "Look around", "--name", "round"]).await.success();

    let mut samples = Vec::new();
    for _ in 0..4 {
        for _ in 0..25 {
            ada.chats("Hello").await;
            ada.asks("/new").await.has("new conversation");
        }
        for _ in 0..5 {
            world.cli(&["cron", "run", "round"]).await.success();
        }
        samples.push((gateway.anonymous_kb(), gateway.open_files()));
    }
    let ((early_kb, early_files), (late_kb, late_files)) = (samples[1], samples[3]);
    assert!(late_kb < early_kb + 4000 && late_files < early_files + 8, "{samples:?}");
    assert!(world.model.last_request().system().len() > 100_000);
    assert_eq!(count(&world, "sessions WHERE source = 'cron'"), 20);
    assert_eq!(count(&world, "prompts JOIN sessions ON id = session_id WHERE source = 'cron'"), 0);
}

#[tokio::test]
async fn no_turn_and_no_overview_reads_a_whole_table() {
    const TABLE_BYTES: u64 = 8_000_000;
    let world = World::start_with(json!({"budgets.total.daily_tokens": 1_000_000})).await;
    let (ada, gateway) = (world.telegram.dm(ADA), Process::of(&world).await);
    let browser = world.browser().await;
    let past = format!(
        "CREATE TEMP TABLE past AS
             WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {TABLE_BYTES} / 2000)
             SELECT n, hex(zeroblob(1000)) AS bulk, unixepoch() * 1000 AS at FROM counted;
         INSERT INTO sessions (id, scope, key, source, title, started_at, active_at)
             SELECT n, 'owner', n, 'telegram', bulk, at, at FROM past;
         INSERT INTO turns (session_id, lane, speaker, envelope, attended, state, process, started_at)
             SELECT n, n, 'telegram:7', json_object('speaker', json_object('name', 'Zed ' || n)), 0, 'ended', bulk, at FROM past;
         INSERT INTO messages (session_id, role, text, created_at) SELECT n, 'user', bulk, at FROM past;
         UPDATE search_progress SET up_to = (SELECT max(id) FROM messages);
         INSERT INTO inbox (account, event, lane, scope, speaker, kind, attended, state, received_at)
             SELECT '', n, n, bulk, '', 'message', 0, 'done', at FROM past;
         INSERT INTO outbox (platform, chat, scope, state, created_at, ended_at)
             SELECT 'telegram', n, bulk, 'sent', at, at FROM past;
         INSERT INTO usage (scope, speaker, session_id, model, input, cached_input, output, day, at)
             SELECT 'owner', '', n, bulk, 1, 0, 1, '2020-01-01', at FROM past;
         PRAGMA wal_checkpoint"
    );
    world.home.database().execute_batch(&past).unwrap();

    let before = gateway.number("io", "rchar:");
    ada.chats("Hello").await;
    world.model.will_call("todo", json!({}));
    ada.asks("Use a tool").await;
    // So long that the gateway waits for its second part.
    ada.says(&"word ".repeat(800));
    eventually("the wait for a second part", async || {
        (count(&world, "inbox WHERE due_at IS NOT NULL") > 0 || world.model.calls() > 3).then_some(())
    })
    .await;
    ada.says("The end");
    ada.hears_up_to("The end").await;
    let (overview, people) =
        (browser.get("/api/overview").await.json(), browser.get("/api/people").await.json());
    let read = gateway.number("io", "rchar:") - before;

    assert!(read < TABLE_BYTES / 2, "it read {read} bytes");
    assert_eq!(overview["spend"]["total"]["calls"], count(&world, "usage"));
    people.to_string().has("Zed 4000");
}

#[cfg(target_env = "gnu")]
#[tokio::test]
async fn the_gateway_shrinks_the_allocators_caches_unless_the_operator_has_tuned_them() {
    let variables = async |world: &World| {
        let file = format!("{}/environ", Process::of(world).await.0);
        fs::read_to_string(file).unwrap()
    };
    let mut world = World::start().await;
    variables(&world).await.has("GLIBC_TUNABLES=glibc.malloc.tcache_max=128");

    world.daemon.env.insert("GLIBC_TUNABLES", "glibc.malloc.tcache_count=1".into());
    world.daemon.restart().await;
    variables(&world).await.has("tcache_count=1").lacks("tcache_max");
}

#[cfg(target_env = "gnu")]
#[tokio::test]
async fn the_gateway_keeps_the_name_that_it_was_started_by() {
    let world = World::stopped().await;
    let link = world.daemon.current_folder().join("linked");
    let usual = world.daemon.command(&[]);
    std::os::unix::fs::symlink(usual.get_program(), &link).unwrap();
    let variables = usual.get_envs().map(|(name, value)| (name, value.unwrap()));
    let mut command = tokio::process::Command::new(link);
    command.args(["gateway", "run", "--quiet"]).env_clear().envs(variables).kill_on_drop(true);
    let gateway = command.spawn().unwrap();

    let read = |file: &str| fs::read_to_string(format!("/proc/{}/{file}", gateway.id().unwrap())).unwrap();
    eventually("the second start", async || read("environ").contains("GLIBC_TUNABLES").then_some(())).await;
    assert_eq!(read("comm"), "linked\n");
}
