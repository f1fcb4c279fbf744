//! What a model can ask of a tool.

mod browser;
mod commands;
mod machines;
mod results;
mod times;

use std::fs;

use serde_json::{Value, json};

use super::{KIB, MIB, afresh, call, call_bridged, edge, letters, nested, numbered, padded};
use crate::harness::{ADA, Reply, Words, World};

/// The tool, the limit, what is said at it and past it, and the arguments of a size.
type Row = (&'static str, usize, &'static str, &'static str, fn(usize) -> Value);

async fn try_rows(world: &World, rows: &[Row]) {
    for (tool, limit, works, refusal, arguments) in rows {
        edge(*limit, works, refusal, async |size| call(world, tool, arguments(size)).await).await;
    }
}

#[tokio::test]
async fn lists_and_notes() {
    let world = World::start_with(json!({"memory.provider": "holographic"})).await;
    let rows: &[Row] = &[
        (
            "todo",
            100,
            "99. [pending]",
            "at most 100 items*merge",
            |n| json!({"todos": numbered(n, |id| json!({"id": id, "content": "Rest"}))}),
        ),
        ("todo", 500, "qq", "q…", |n| json!({"todos": [{"id": "1", "content": letters(n)}]})),
        (
            "memory",
            200,
            "saved",
            "at most 200 operations",
            |n| json!({"target": "user", "operations": vec![json!({"action": "add", "content": "Tea"}); n]}),
        ),
        ("memory", 1375, "saved.", "limit is 1375*consolidate", |n| {
            let old = if n == 1375 { "Tea" } else { "qq" };
            json!({"target": "user", "action": "replace", "old_text": old, "content": letters(n)})
        }),
        ("memory", 2200, "saved.", "limit is 2200*consolidate", |n| {
            let action = if n == 2200 { "add" } else { "replace" };
            json!({"target": "memory", "action": action, "old_text": "qq", "content": letters(n)})
        }),
        (
            "fact_store",
            4000,
            "",
            "at most 4000 characters*split",
            |n| json!({"action": "add", "content": "é".repeat(n)}),
        ),
        ("session_search", 500, "", "500 characters", |n| json!({"query": "é".repeat(n)})),
        ("session_search", 32, "", "at most 32 words", |n| json!({"query": "tide ".repeat(n)})),
    ];
    try_rows(&world, rows).await;
    let copies = "WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < 19999)
        INSERT INTO facts (scope, content, category, tags, words, trust, helpful, mirrored, created_at, updated_at)
        SELECT 'owner', n, 'general', '', '', 0.5, 0, 0, 0, 0 FROM copies";
    world
        .home
        .database()
        .execute_batch(&format!("DELETE FROM facts WHERE content NOT LIKE 'é%'; {copies}"))
        .unwrap();
    edge(20_000, "", "20000 facts*remove some", async |n| {
        call(&world, "fact_store", json!({"action": "add", "content": format!("Fact {n}")})).await
    })
    .await;
    assert_eq!(world.home.read("memories/MEMORY.md").trim(), letters(2200));
    assert_eq!(world.home.read("memories/USER.md").trim(), letters(1375));
}

#[tokio::test]
async fn commands_and_scripts() {
    let world = World::start().await;
    let rows: &[Row] = &[
        (
            "terminal",
            120_000,
            "ran",
            "longer than 120000 bytes*save it",
            |n| json!({"command": padded("echo ran #", n)}),
        ),
        (
            "terminal",
            16,
            "background",
            "at most 16",
            |n| json!({"command": "cat", "background": true, "watch_patterns": numbered(n, |n| format!("w{n}"))}),
        ),
        (
            "terminal",
            200,
            "background",
            "up to 200 bytes",
            |n| json!({"command": "cat", "background": true, "watch_patterns": [letters(n)]}),
        ),
        ("terminal", 5000, "exit code 0", "5,000 commands*split", |n| json!({"command": "true;".repeat(n)})),
        (
            "terminal",
            31,
            "exit code 0",
            "31 levels*split",
            |n| json!({"command": padded(&format!("{}true{} #", "( ".repeat(n), " )".repeat(n)), 8001)}),
        ),
        (
            "terminal",
            4096,
            "42",
            "4,096 bytes of arithmetic*split",
            |n| json!({"command": padded(&format!("echo $(({:>n$})) #", "6 * 7"), 8001)}),
        ),
        (
            "execute_code",
            200_000,
            "ran",
            "longer than 200000 bytes*in files",
            |n| json!({"code": padded("print('ran') #", n)}),
        ),
    ];
    try_rows(&world, rows).await;
}

#[tokio::test]
async fn questions() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    // What Ada is asked, or else what the model is told.
    let ask = async |tool: &str, arguments: Value, answer: &str| {
        world.model.will_call(tool, arguments);
        let mut post = ada.asks("Go").await;
        while post.buttons.is_empty() && !post.mentions("echo: Go") {
            post = ada.next().await;
        }
        if post.buttons.is_empty() {
            return world.model.last_request().result();
        }
        ada.presses(&post, answer);
        ada.hears_up_to("echo: Go").await;
        format!("{} buttons", post.buttons.len())
    };

    edge(8, "8 buttons", "at most 8 choices", async |n| {
        ask("clarify", json!({"question": "Which?", "choices": numbered(n, |n| format!("No {n}"))}), "No 7")
            .await
    })
    .await;
    edge(8000, "buttons", "8000 characters*split", async |n| {
        ask("terminal", json!({"command": padded("rm -rf scratch #", n)}), "Deny").await
    })
    .await;
}

#[tokio::test]
async fn sub_agents() {
    let world = World::start().await;
    edge(32, "Task 31", "nothing was started*at most 32 tasks", async |n| {
        call(&world, "delegate_task", json!({"tasks": numbered(n, |n| json!({"goal": format!("Task {n}")}))}))
            .await
    })
    .await;
}

#[tokio::test]
async fn reading_and_searching() {
    let world = World::start().await;
    let write = |name: &str, content: String| world.home.write(&format!("workspace/{name}"), content);
    let search = async |path: &str, pattern: &str| {
        call(&world, "search_files", json!({"path": path, "pattern": pattern})).await
    };

    edge(2000, "no matches", "at most 2000 bytes", async |n| search(".", &letters(n)).await).await;
    edge(30_000, "1|qq", "continue with*column=30001", async |n| {
        write("line", letters(n));
        call(&world, "read_file", json!({"path": "line"})).await
    })
    .await;
    edge(39, "whale", "skipped*40 levels*deeper `path`", async |n| {
        write(&format!("deep{n}/{}sea", "d/".repeat(n)), "whale".into());
        search(&format!("deep{n}"), "whale").await
    })
    .await;
    write("link0", "whale".into());
    for n in 1..=41 {
        let link = world.home.path(&format!("workspace/link{n}"));
        std::os::unix::fs::symlink(format!("link{}", n - 1), link).unwrap();
    }
    edge(40, "whale", "too many levels", async |n| {
        call(&world, "read_file", json!({"path": format!("link{n}")})).await
    })
    .await;
}

#[tokio::test]
async fn patches() {
    let world = World::start().await;
    let edit = async |content: String| {
        world.home.write("workspace/text", &content);
        let result =
            call(&world, "patch", json!({"path": "text", "old_string": "ab", "new_string": "cd"})).await;
        assert_eq!(world.home.read("workspace/text") == content, result.mentions("no file was changed"));
        result
    };

    edge(500_000, "changed text", "500000 lines*sed", async |n| edit(format!("ab{}", "\n".repeat(n))).await)
        .await;
    edge(200, "created", "at most 200 files*split", async |n| {
        let files = numbered(n, |file| format!("*** Add File: {n}/{file}\n+a\n"));
        call(&world, "patch", json!({"mode": "patch", "patch": files.concat()})).await
    })
    .await;
    assert_eq!(fs::read_dir(world.home.path("workspace/200")).unwrap().count(), 200);
    assert!(!world.home.path("workspace/201").exists());
}

#[tokio::test]
async fn skills_that_a_model_writes() {
    fn create(name: &str, content: String) -> Value {
        json!({"action": "create", "name": name, "content": content})
    }
    fn head(name: &str) -> String {
        format!("---\nname: {name}\ndescription: Tea.\n")
    }
    let world = World::start().await;
    let rows: &[Row] = &[
        ("skill_manage", 64, "created", "64", |n| create(&letters(n), head(&letters(n)) + "---\nBoil.")),
        ("skill_manage", 32 * KIB, "created", "limit of 32 KiB*shorten", |n| {
            let name = format!("front{n}");
            create(&name, padded(&(head(&name) + "#"), n - 1) + "\n---\nBoil.")
        }),
        ("skill_manage", 100_000, "created", "100000 characters*references/", |n| {
            let name = format!("long{n}");
            create(&name, padded(&(head(&name) + "---\n"), n))
        }),
    ];
    try_rows(&world, rows).await;
}

#[tokio::test]
async fn one_answer_of_the_model() {
    let world = World::start().await;

    edge(256, "echo: Go", "256 tool calls*ask for less", async |n| {
        let arguments = numbered(n, |n| json!({"path": format!("absent{n}")}).to_string());
        let calls: Vec<_> = arguments.iter().map(|arguments| ("read_file", arguments.as_str())).collect();
        world.model.will(Reply::calls(&calls));
        afresh(&world).await
    })
    .await;
    edge(127, "the list is empty", "nothing was run*nested 127 levels deep", async |n| {
        world.model.will(Reply::calls(&[("todo", &format!("{{\"note\": {}}}", nested(n - 1)))]));
        afresh(&world).await;
        world.model.last_request().result()
    })
    .await;
}

#[tokio::test]
async fn pictures() {
    let world = World::start().await;
    let look = async |size: usize, question: String| {
        world.home.write("workspace/a.png", super::chats::png(size));
        world.model.otherwise(|request| match request.tools().is_empty() {
            true => Reply::say("A cat."),
            false => Reply::echo(request),
        });
        call_bridged(&world, "vision_analyze", json!({"image_url": "a.png", "question": question})).await
    };

    edge(32_000, "a cat", "1 to 32000 characters", async |n| look(100, letters(n)).await).await;
    edge(5_000_000, "a cat", "5 MB", async |n| look(n, "What?".into()).await).await;
}

#[tokio::test]
#[ignore = "handles up to 10 MiB at a time"]
async fn the_largest_files_and_answers() {
    let world = World::start().await;
    let call_on = async |content: String, tool: &str, arguments: Value| {
        world.home.write("workspace/text", content);
        call(&world, tool, arguments).await
    };

    edge(8 * MIB, "whale", "skipped*8 MiB", async |n| {
        call_on(padded("whale", n - 1) + "\n", "search_files", json!({"pattern": "whale"})).await
    })
    .await;
    edge(10 * MIB, "changed text", "no file was changed*10 MiB*sed", async |n| {
        call_on(padded("ab\n", n), "patch", json!({"path": "text", "old_string": "ab", "new_string": "cd"}))
            .await
    })
    .await;
    edge(8 * MIB, "Done", "8 MiB*ask for less", async |n| {
        let thoughts =
            [letters(n / 2), letters(n - n / 2 - 4)].map(|text| json!({"reasoning_content": text}));
        world.model.will(Reply::deltas([&thoughts[..], &[json!({"content": "Done"})]].concat()));
        afresh(&world).await
    })
    .await;
}

#[tokio::test]
async fn the_length_of_a_path() {
    let world = World::start().await;
    world.home.write("workspace/plan", "Tea");
    let folder = world.home.path("workspace").canonicalize().unwrap().display().to_string();
    let read = async |length: usize| {
        let folders = format!("/{}", letters(99)).repeat((length - folder.len() - 2) / 100);
        call(&world, "read_file", json!({"path": padded(&format!("{folder}{folders}/"), length)})).await
    };
    read(4096).await.has("exist").lacks("too long");
    read(4097).await.has("too long");
}
