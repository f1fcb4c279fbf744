//! Arguments and input of the subcommands.

mod pasting;

use std::fs::File;
use std::time::Duration;

use super::{KIB, MIB, edge, letters, nested, numbered, padded, run, write};
use crate::harness::{ADA, Reply, Words, World, in_time, stretched};

#[tokio::test]
async fn arguments() {
    let world = World::stopped().await;
    world.telegram.dm(ADA);
    let number: fn(usize) -> String = |n| n.to_string();
    // `_` stands for the argument.
    type Row = (&'static str, usize, &'static str, fn(usize) -> String);
    let rows: [Row; 15] = [
        ("cron create 30m _", 20_000, "at most 20000 characters*in a file", |n| "é".repeat(n)),
        ("cron create 30m Rest --model _", 1000, "at most 1000 characters", |n| "é".repeat(n)),
        ("cron create 30m Rest --skill _", 20, "at most 20 entries", |n| {
            numbered(n, |n| format!("s{n}")).join(",")
        }),
        ("cron next _", 400, "at most 400 characters", |n| format!("every{}2h", " ".repeat(n - 7))),
        ("cron next _", 9999, "exit 2*last year is 9999", |n| format!("{n}-01-01T00:00:00")),
        ("cron next 30m -n _", 100_000, "exit 2*100000", number),
        ("usage --days _", 3660, "exit 2*3660", number),
        ("sessions search tide --limit _", 10_000, "exit 2*10000", number),
        ("send -t telegram:7101 Hello --timeout _", 86_400, "exit 2*86400", number),
        ("send Hello -t _", 20, "1 to 20 targets", |n| vec!["telegram:7101"; n].join(",")),
        ("profile create _", 64, "64", letters),
        ("webhook subscribe _", 64, "64", letters),
        ("mcp add _ --command true", 64, "64", letters),
        ("slack manifest --name _", 35, "1 to 35 characters", letters),
        ("chat -q Hello --max-turns _", 100_000, "exit 2*100000", number),
    ];
    for (line, limit, refusal, argument) in rows {
        edge(limit, "exit 0", refusal, async |n| {
            let argument = argument(n);
            let words: Vec<_> =
                line.split(' ').map(|word| if word == "_" { &argument } else { word }).collect();
            let output = world.cli(&words).await;
            format!("exit {}: {}", output.code.unwrap(), output.stderr)
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "sends 64 messages"]
async fn the_text_of_a_send() {
    let world = World::stopped().await;
    world.telegram.dm(ADA);
    edge(256 * KIB, "exit 0", "exit 2*256 KiB", async |n| {
        write(&world, "note.txt", &"tide ".repeat(n)[..n]);
        run(&world, &["send", "-t", "telegram:7101", "-f", "note.txt"]).await
    })
    .await;
}

/// Both streams of a run with this on stdin.
async fn piped(world: &World, arguments: &[&str], input: String) -> String {
    write(world, "input", input);
    world.model.otherwise(|_| Reply::say("Read."));
    let mut command = tokio::process::Command::from(world.daemon.command(arguments));
    command.stdin(File::open(world.daemon.current_folder().join("input")).unwrap());
    let output = in_time("the end of the run", command.kill_on_drop(true).output()).await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn prompts_on_stdin() {
    let world = World::stopped().await;
    for (arguments, limit, refusal) in
        [(&["-z", "-"][..], 4 * MIB, "4 MiB*as a file"), (&["chat"], MIB, "1 MiB*as a file")]
    {
        // With wide letters, the limit falls inside one.
        edge(limit, "Read.", refusal, async |n| piped(&world, arguments, "é".repeat(n.div_ceil(2))).await)
            .await;
    }
}

#[tokio::test]
async fn files_in_the_terminal_chat() {
    let world = World::stopped().await;
    let attach = async |count: usize, size: usize| {
        File::create(world.daemon.current_folder().join("a.bin")).unwrap().set_len(size as u64).unwrap();
        piped(&world, &["chat"], "/image a.bin\n".repeat(count) + "Look\n").await
    };
    edge(10, "Read.", "at most 10 files", async |n| attach(n, 1).await).await;
    edge(100_000_000, "Read.", "larger than 100 MB", async |n| attach(1, n).await).await;
}

#[tokio::test]
#[ignore = "reads 64 MiB"]
async fn a_json_file_to_import() {
    let world = World::stopped().await;
    write(&world, ".hermes/SOUL.md", "Be kind.");
    edge(64 * MIB, "exit 0", "jobs.json*at most 64 MiB", async |n| {
        write(&world, ".hermes/cron/jobs.json", stretched("[]".into(), n));
        run(&world, &["import", "hermes", "--dry-run"]).await
    })
    .await;
}

#[tokio::test]
async fn batches() {
    let world = World::stopped().await;
    fn line(length: usize) -> String {
        padded(r#"{"prompt": "Hello", "note": ""#, length - 2) + "\"}"
    }
    type Row = (usize, &'static str, fn(usize) -> String);
    let rows: [Row; 2] = [
        (4 * MIB, "line 1*longer than 4 MiB", |n| line(n) + "\r\n"),
        (64, "line 1*more than 64 levels", |n| {
            format!(r#"{{"prompt": "Hello", "note": {}}}"#, nested(n - 1))
        }),
    ];
    for (number, (limit, refusal, content)) in rows.into_iter().enumerate() {
        edge(limit, "Completed 1 of 1", refusal, async |n| {
            write(&world, "in.jsonl", content(n));
            run(&world, &["batch", "in.jsonl", "-o", &format!("out-{number}-{n}")]).await
        })
        .await;
    }
    write(&world, "in.jsonl", line(40));
    edge(256, "exit 0", "exit 2*256", async |n| {
        run(&world, &["batch", "in.jsonl", "-j", &n.to_string()]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "reads a million prompts twice"]
async fn a_batch_of_a_million() {
    let world = World::stopped().await;
    world.model.otherwise(|_| Reply::error(500, "Down"));
    world.home.set("agent.api_max_retries", 1);
    edge(1_000_000, "5 prompts in a row", "exit 2*1,000,000 prompts*split", async |n| {
        write(&world, "in.jsonl", numbered(n, |n| format!("{{\"prompt\": \"{n}\"}}\n")).concat());
        run(&world, &["batch", "in.jsonl", "-o", &format!("out-{n}")]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "reads 4 MiB byte by byte"]
async fn a_batch_as_one_array() {
    let world = World::stopped().await;
    edge(4 * MIB, "Completed 1 of 1", "longer than 4 MiB", async |n| {
        write(&world, "in.json", padded(r#"[{"prompt": "Hello", "note": ""#, n - 2) + "\"}]");
        run(&world, &["batch", "in.json", "-o", &format!("out-{n}")]).await
    })
    .await;
}

#[tokio::test]
async fn an_answer_to_a_question() {
    let world = World::stopped().await;
    // With its line break.
    edge(64 * KIB - 1, "TEA_TOKEN", "longer than 64 KiB", async |n| {
        piped(&world, &["config", "set", "TEA_TOKEN"], letters(n - 1) + "\n").await
    })
    .await;
}

#[tokio::test]
async fn the_history_of_the_terminal_chat() {
    let world = World::stopped().await;
    for (entries, kept, oldest) in [(2000, 2000, "\"0\""), (2001, 1000, "\"1001\"")] {
        world.home.write("chat_history", numbered(entries, |n| format!("\"{n}\"\n")).concat());
        let mut terminal = world.daemon.in_terminal(&[]);
        terminal.shows("/help lists").await;
        terminal.presses("\x04");
        terminal.exits(0).await;
        let history = world.home.read("chat_history");
        assert_eq!((history.lines().count(), history.lines().next()), (kept, Some(oldest)));
    }
}

#[tokio::test]
async fn prompts_in_a_row_that_the_provider_fails() {
    let world = World::stopped().await;
    world.home.set("agent.api_max_retries", 1);
    world.model.otherwise(|request| match request.said() == ["Fail"] {
        true => Reply::error(503, "Down"),
        false => Reply::echo(request),
    });
    // A prompt that works begins the count anew.
    edge(4, "Completed 2 of 10", "5 prompts in a row*Completed 1 of 11", async |n| {
        let prompts = [vec!["Fail"; 4], vec!["Work"], vec!["Fail"; n], vec!["Work"]].concat();
        let lines = prompts.iter().map(|prompt| format!("{{\"prompt\": \"{prompt}\"}}\n"));
        write(&world, "in.jsonl", lines.collect::<String>());
        run(&world, &["batch", "in.jsonl", "-j", "1", "-o", &format!("out-{n}")]).await
    })
    .await;
}

#[tokio::test]
async fn log_files() {
    let mut world = World::start().await;
    world.daemon.stop().await;
    let first_line = world.home.read("logs/gateway.log").find('\n').unwrap() + 1;

    for (size, rotated) in [(5 * MIB, 5 * MIB), (5 * MIB + 1, 5 * MIB + 1 - first_line)] {
        (1..=3).for_each(|age| world.home.write(&format!("logs/gateway.log.{age}"), format!("Age {age}")));
        File::create(world.home.path("logs/gateway.log"))
            .unwrap()
            .set_len((size - first_line) as u64)
            .unwrap();
        world.daemon.start().await;
        world.daemon.stop().await;

        assert_eq!(world.home.read("logs/gateway.log.1").len(), rotated);
        assert_eq!([2, 3].map(|age| world.home.read(&format!("logs/gateway.log.{age}"))), ["Age 1", "Age 2"]);
        assert!(!world.home.path("logs/gateway.log.4").exists());
    }
}

#[tokio::test]
#[ignore = "waits 15 minutes"]
async fn the_wait_for_the_owners_code() {
    let mut worlds = [World::stopped().await, World::stopped().await];
    for world in &mut worlds {
        world.home.set_env("TELEGRAM_ALLOWED_USERS", "");
        world.daemon.spawn(&["gateway", "setup", "--pair"]);
        world.daemon.logs("Waiting for it").await;
    }
    let [answered, unanswered] = &mut worlds;
    tokio::time::sleep(Duration::from_secs(15 * 60 - 20)).await;

    let log = answered.daemon.log();
    let code = log.split_once("private chat: ").unwrap().1.lines().next().unwrap();
    answered.telegram.dm(ADA).asks(code).await.has("owner");
    assert_eq!(answered.daemon.ended().await.code(), Some(0));
    assert_eq!(unanswered.daemon.ended().await.code(), Some(1));
    unanswered.daemon.log().has("did not arrive in 15 minutes").has("for a new one");
}
