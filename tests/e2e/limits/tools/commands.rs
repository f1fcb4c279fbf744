//! What a command or a script may print and use up.

use std::fs;

use serde_json::json;

use crate::harness::{ADA, Words, World, at_length};
use crate::limits::{KIB, MIB, call, edge};
use crate::terminal::{id_in, world_with};

async fn run(world: &World, command: String) -> String {
    call(world, "terminal", json!({"command": command})).await
}

#[tokio::test]
async fn output_that_is_shown() {
    let world = world_with(json!({})).await;
    edge(50_000, "first*last", "first*cut here: it has 50001 bytes*last", async |n| {
        let result = run(&world, format!("printf 'first%{}s' last", n - "first".len())).await;
        let file = result.split_once(" are in ").and_then(|(_, rest)| rest.split_once(": use"));
        fs::read_to_string(file.expect(&result).0).unwrap()
    })
    .await;
}

#[tokio::test]
async fn output_that_is_kept() {
    let world = world_with(json!({})).await;
    for (bytes, is_whole) in [(256 * KIB, true), (256 * KIB + 1, false)] {
        // 256 lines, and the one that is read lies where the gap opens.
        let command = format!("printf '%1023d\\n' $(seq 255); printf '%{}s' last", bytes - 255 * KIB);
        let start = json!({"command": command, "background": true, "notify_on_complete": false});
        let id = id_in(&call(&world, "terminal", start).await);
        call(&world, "process", json!({"action": "wait", "session_id": id})).await.has("last");
        let log =
            call(&world, "process", json!({"action": "log", "session_id": id, "offset": 30, "limit": 20}))
                .await;
        assert_eq!(
            (log.contains(" 48\n"), log.mentions("cut here")),
            (is_whole, !is_whole),
            "{}",
            log.replace("  ", "")
        );
    }
}

#[tokio::test]
async fn processes() {
    let world = world_with(json!({"terminal.max_processes": 8})).await;
    edge(8, "exit code 0", "killed*terminal.max_processes", async |n| {
        // The shell is one of them.
        run(&world, format!("sleep {} & ", if n == 8 { 1 } else { 600 }).repeat(n - 1) + "wait").await
    })
    .await;
}

#[tokio::test]
async fn memory() {
    let world = world_with(json!({"terminal.max_memory_mb": 96})).await;
    let take = |mib: usize| format!("dd if=/dev/zero bs={mib}M count=1 status=none");

    // The pause lets the keeper see it. The programs themselves take some too.
    run(&world, take(84) + " | { sleep 1; wc -c; }")
        .await
        .has("88080384\n[exit code 0")
        .lacks("max_memory_mb");
    run(&world, take(96) + " of=/dev/null").await.has("exit code 1").has("terminal.max_memory_mb");
    // Each holds its memory for as long as nobody reads.
    let twice = |mib, seconds: u32| format!("{} | sleep {seconds} & ", take(mib)).repeat(2) + "wait";
    run(&world, twice(36, 1)).await.has("exit code 0");
    run(&world, twice(48, 600)).await.has("killed").has("terminal.max_memory_mb");
}

#[tokio::test]
async fn the_size_of_a_file() {
    let world = world_with(json!({"terminal.max_file_mb": 1})).await;
    // The shell reports the first writer's end, and nobody is left to report the second's.
    for writer in ["head", "exec head"] {
        edge(MIB, "exit code 0", "terminal.max_file_mb", async |n| {
            let result = run(&world, format!("{writer} -c {n} /dev/zero > big")).await;
            assert_eq!(world.home.path("workspace/big").metadata().unwrap().len(), MIB as u64);
            result
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs 64 MiB of a /dev/shm that nothing else writes to"]
async fn free_disk() {
    let disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let free = rustix::fs::statvfs(disk.path()).map(|disk| disk.f_bavail * disk.f_frsize).unwrap() as usize;
    // Far too little is free, and then just enough for 40 MiB and a part of one more.
    for (least_free, fits) in [(free / MIB + 1000, 32 * MIB), (free / MIB - 40, 40 * MIB + free % MIB)] {
        let world =
            world_with(json!({"terminal.cwd": disk.path(), "terminal.min_free_disk_mb": least_free})).await;
        edge(fits, "exit code 0", "killed*terminal.min_free_disk_mb", async |n| {
            let seconds = if n == fits { 1 } else { 600 };
            let result = run(&world, format!("head -c {n} /dev/zero > big; sleep {seconds}")).await;
            fs::remove_file(disk.path().join("big")).unwrap();
            result
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "waits over 5 minutes"]
async fn alerts_for_one_pattern() {
    let world = world_with(json!({})).await;
    let ada = world.telegram.dm(ADA);
    // The pause is a minute, so each "early" falls within one.
    let command =
        "for n in 1 2 3 4 5; do echo ping $n; sleep 55; echo ping early; sleep 10; done; echo ping 6";
    world
        .model
        .will_call("terminal", json!({"command": command, "background": true, "watch_patterns": ["ping"]}));
    ada.says("Go");

    at_length(330, "the command's end", || ada.screen().concat().mentions("has ended")).await;

    ada.hears_up_to("has ended").await;
    ada.chats("Hello").await;
    let alerts: Vec<String> = ada.screen().into_iter().filter(|post| post.mentions("printed")).collect();
    let lines: Vec<&str> = alerts.iter().filter_map(|alert| alert.trim().lines().last()).collect();
    assert_eq!(lines, ["ping 1", "ping 2", "ping 3", "ping 4", "ping 5"]);
    alerts[3].lacks("last of");
    alerts[4].has("last of 5 alerts");
}

#[tokio::test]
async fn one_call_of_a_script() {
    let world = World::start().await;
    edge(4_000_000, "the list is empty", "nothing was run*at most 4000000 bytes", async |n| {
        // A line holds a tag of 16 bytes, a space, the call and a line break.
        let code = format!(
            "import json, hermes_tools\n\
             frame = 18 + len(json.dumps({{'call': {{'name': 'todo', 'arguments': {{'note': ''}}}}}}))\n\
             print(hermes_tools.call('todo', note='q' * ({n} - frame)))"
        );
        call(&world, "execute_code", json!({"code": code})).await
    })
    .await;
}
