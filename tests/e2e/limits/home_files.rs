//! Files in the home, and the ranges of settings.

use serde_json::{Value, json};

use super::{KIB, MIB, afresh, call, edge, letters, nested, numbered, padded, run};
use crate::harness::{ADA, Words, World};

const PAGE: &str = include_str!("../../../docs/limits.md");

/// Each "`key` (least to most)" of the page.
fn documented_ranges() -> Vec<(&'static str, i64, i64)> {
    let number = |text: &str| text.replace(',', "").parse().ok();
    let range = |(at, _)| {
        let (least, most) = PAGE[at + 3..].split_once(')')?.0.split_once(" to ")?;
        Some((PAGE[..at].rsplit_once('`')?.1, number(least)?, number(most)?))
    };
    PAGE.match_indices("` (").filter_map(range).filter(|(key, ..)| !key.starts_with("--")).collect()
}

#[tokio::test]
async fn each_setting_has_the_range_that_the_page_gives() {
    let (world, ranges) = (World::stopped().await, documented_ranges());
    assert!(ranges.len() > 50, "{ranges:?}");
    world.home.set("memory.provider", "holographic");
    let check = async |value: fn(i64, i64) -> i64| {
        ranges.iter().for_each(|(key, least, most)| world.home.set(key, value(*least, *most)));
        world.cli(&["config", "check"]).await
    };

    for output in [check(|least, _| least).await, check(|_, most| most).await] {
        output.stderr.lacks("unknown");
        output.success().lacks("unknown");
    }
    for output in [check(|least, _| least - 1).await, check(|_, most| most + 1).await] {
        let errors = output.exits(78);
        for (key, least, most) in &ranges {
            errors.has(&format!("{key}: must be a whole number from {least} to {most}"));
        }
    }
}

#[tokio::test]
async fn the_settings_files() {
    let world = World::stopped().await;
    fn list(count: usize, line: &str) -> String {
        numbered(count, |n| line.replace('N', &n.to_string())).concat()
    }
    type Row = (&'static str, usize, &'static str, fn(usize) -> String);
    let rows: [Row; 11] = [
        ("config.yaml", MIB, "exit 78*limit of 1 MiB*shorten", |n| padded("#", n)),
        (".env", MIB, "exit 78*limit of 1 MiB*shorten", |n| padded("#", n)),
        ("config.yaml", 32, "exit 78*32 levels*flatten", |n| format!("a: {}", nested(n))),
        ("config.yaml", 32, "exit 78*32 levels*flatten", |n| format!("a: &a {}\nb: [*a]", nested(n - 1))),
        ("config.yaml", 1024, "exit 78*1024 bytes", |n| format!("? {}\n: 1", letters(n))),
        // With the text itself and its anchor's copy, 32 of these are 16 MiB.
        ("config.yaml", 29, "exit 78*16 MiB*fewer", |n| {
            format!("a: &a {}\nb: [{}]", letters(512 * KIB), "*a,".repeat(n))
        }),
        (".env", 4, "exit 78*1 MiB", |n| format!("A={}\nB={}", letters(200 * KIB), "${A}".repeat(n))),
        ("config.yaml", 315_360_000, "exit 78*ten years", |n| format!("agent:\n  gateway_timeout: {n}")),
        ("config.yaml", 100, "exit 78*100 servers*delete some", |n| {
            format!("mcp_servers:\n{}", list(n, "  sN: {command: 'true'}\n"))
        }),
        ("config.yaml", 100, "exit 78*100 hooks*delete some", |n| {
            format!("hooks:\n  post_tool_call:\n{}", list(n, "  - command: echo N\n"))
        }),
        ("config.yaml", 86_400, "exit 78*at most 86400", |n| {
            format!("mcp_servers:\n  s: {{command: 'true', timeout: {n}}}")
        }),
    ];
    for (file, limit, refusal, content) in rows {
        let before = world.home.read(file);
        edge(limit, "exit 0", refusal, async |n| {
            world.home.write(file, content(n));
            run(&world, &["config", "check"]).await
        })
        .await;
        world.home.write(file, before);
    }
}

#[tokio::test]
async fn settings_with_a_ceiling_of_their_own() {
    type Row = (&'static str, usize, fn(usize) -> Value);
    let rows: [Row; 6] = [
        ("delegation.max_spawn_depth", 8, Value::from),
        ("delegation.max_concurrent_children", 32, Value::from),
        ("delegation.max_iterations", 100_000, Value::from),
        ("hooks.post_tool_call", 300, |n| json!([{"command": "true", "timeout": n}])),
        ("heartbeat.interval", 24, |n| format!("{n}h").into()),
        ("platforms.telegram.extra.poll_timeout", 50, Value::from),
    ];
    for (key, limit, value) in rows {
        let world = World::stopped().await;
        edge(limit, "exit 0", &format!("{key}* {limit}"), async |n| {
            world.home.set(key, value(n));
            run(&world, &["config", "check"]).await
        })
        .await;
    }
}

#[tokio::test]
async fn an_edit_cannot_make_a_file_too_large_to_read() {
    let world = World::stopped().await;
    for (file, key) in [("config.yaml", "agent.system_prompt"), (".env", "OPENAI_API_KEY")] {
        let full = padded(&(world.home.read(file) + "#"), MIB - 10) + "\n";
        world.home.write(file, &full);
        run(&world, &["config", "set", key, "Be brief"]).await.lacks("exit 0").has("1 MiB").has("shorter");
        assert!(world.home.read(file) == full);
    }
}

#[tokio::test]
async fn files_in_the_prompt() {
    let world = World::start().await;
    for (file, limit, refusal) in [
        ("SOUL.md", 20_000, "only the first 20000 characters"),
        ("SOUL.md", MIB, "left out of the prompt*1 MiB"),
        (
            "workspace/AGENTS.md",
            20_000 - "## AGENTS.md\n\n".len(),
            "truncated*read the file*context_file_max_chars",
        ),
        ("workspace/AGENTS.md", MIB, "left out*1 MiB"),
    ] {
        edge(limit, "Be kind", refusal, async |n| {
            let logged = world.daemon.log().len();
            world.home.write(file, padded("Be kind. ", n));
            afresh(&world).await;
            world.model.last_request().system() + &world.daemon.log()[logged..]
        })
        .await;
        std::fs::remove_file(world.home.path(file)).unwrap();
    }
    edge(64, "Rule 63", "only the first 64", async |n| {
        (0..n).for_each(|n| {
            world.home.write(&format!("workspace/.cursor/rules/{n:02}.mdc"), format!("Rule {n}"))
        });
        afresh(&world).await;
        world.model.last_request().system()
    })
    .await;
}

#[tokio::test]
async fn skills_on_the_disk() {
    let world = World::start().await;
    let head = |name: &str| format!("---\nname: {name}\ndescription: Tea.\n---\n");

    edge(6, "deep6", "not loaded*6 folders*move", async |n| {
        world
            .home
            .write(&format!("skills/{}SKILL.md", format!("d{n}/").repeat(n)), head(&format!("deep{n}")));
        run(&world, &["skills", "list"]).await
    })
    .await;
    edge(MIB, "exit 0", "not loaded*1 MiB*split", async |n| {
        world.home.write("skills/large/SKILL.md", padded(&head("large"), n));
        run(&world, &["skills", "list"]).await
    })
    .await;
    edge(100_000, "qq", "cut at 100000", async |n| {
        world.home.write("skills/large/SKILL.md", head("large") + &letters(n));
        let ada = world.telegram.dm(ADA);
        ada.asks("/new").await;
        world.model.will_say("Read.");
        ada.asks("/large").await;
        world.model.last_request().texts("user").concat()
    })
    .await;
    edge(MIB, "qq", "limit of 1 MiB", async |n| {
        world.home.write("skills/large/notes.md", letters(n));
        call(&world, "skill_view", json!({"name": "large", "file_path": "notes.md"})).await
    })
    .await;
}

#[tokio::test]
async fn a_checkpoint() {
    let world = World::start_with(json!({"checkpoints.max_file_size_mb": 1})).await;
    edge(MIB, "replaced", "too large for a checkpoint", async |n| {
        world.home.write("workspace/text", letters(n));
        call(&world, "write_file", json!({"path": "text", "content": "Tea"})).await
    })
    .await;
}

#[tokio::test]
async fn hooks() {
    let mut world = World::stopped().await;
    world.home.write("hooks/many/handler.py", "def handle(event, context): pass");
    edge(100, "exit 0", "limit of 100 events", async |n| {
        let events = numbered(n, |n| format!("command:c{n}"));
        world.home.write("hooks/many/HOOK.yaml", json!({"events": events}).to_string());
        run(&world, &["config", "check"]).await
    })
    .await;
    std::fs::remove_dir_all(world.home.path("hooks")).unwrap();

    world.home.set("hooks_auto_accept", true);
    world.home.set("hooks.pre_tool_call", json!([{"command": "cat verdict"}]));
    world.home.set("hooks.pre_llm_call", json!([{"command": "cat context"}]));
    world.home.write("context", "");
    world.daemon.start().await;
    edge(256 * KIB, "the list is empty", "blocked*256 KiB", async |n| {
        world.home.write("verdict", " ".repeat(n));
        call(&world, "todo", json!({})).await
    })
    .await;
    edge(2000, "qq", "q…", async |n| {
        world.home.write("verdict", json!({"decision": "block", "reason": letters(n)}).to_string());
        call(&world, "todo", json!({})).await.split_once("blocked this call").unwrap().1.to_owned()
    })
    .await;
    edge(10_000, "qq", "q…", async |n| {
        world.home.write("context", json!({"context": letters(n)}).to_string());
        world.model.will_say("Read.");
        afresh(&world).await;
        world.model.last_request().texts("user").concat()
    })
    .await;
}
