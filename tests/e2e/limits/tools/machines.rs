//! What can be fetched from another machine, and how long it may take.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Reply, Words, World};
use crate::limits::{KIB, MIB, call, edge, letters, long_step};
use crate::other_machines::Far;

/// The other machine is a shell with a home of its own. Its `bin` comes first on the path.
async fn start() -> (World, Far) {
    let far = Far::new();
    let shell =
        r#"cd "${0%/*}"; for last; do :; done; HOME=$PWD/home PATH=$PWD/bin:$PATH exec env sh -c "$last""#;
    fs::write(far.path("shell"), shell).unwrap();
    ["bin", "home/work"].iter().for_each(|name| fs::create_dir(far.path(name)).unwrap());
    let mut world = far.world("ssh", &format!("sh '{}'", far.path("shell").display())).await;
    world.home.set_env("TERMINAL_SSH_HOST", "far.test");
    world.daemon.start().await;
    (world, far)
}

fn install(far: &Far, program: &str, script: &str) {
    let path = far.path(&format!("bin/{program}"));
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// `start`, and then zeros that take no room on the disk.
fn sparse(far: &Far, name: &str, start: &str, size: usize) {
    let path = far.path(&format!("home/work/{name}"));
    fs::write(&path, start).unwrap();
    File::options().write(true).open(path).unwrap().set_len(size as u64).unwrap();
}

#[tokio::test]
#[ignore = "fetches 100 MiB"]
async fn a_file() {
    let (world, far) = start().await;
    edge(100 * MIB, "1|Tea", "over 100 MiB*cut it down", async |n| {
        sparse(&far, "big", &format!("Tea\n{}\n", letters(10_000)), n);
        call(&world, "read_file", json!({"path": "big", "limit": 1})).await
    })
    .await;
}

#[tokio::test]
#[ignore = "fetches 32 MiB"]
async fn a_listing() {
    let (world, far) = start().await;
    edge(16 * MIB, "tea", "over 16777216 bytes*ask for less", async |n| {
        let filling = n - "./tea ./.hidden/".len();
        install(
            &far,
            "find",
            &format!(r"printf './tea\0./.hidden/'; head -c {filling} /dev/zero | tr '\0' q"),
        );
        call(&world, "search_files", json!({"pattern": "tea", "target": "files"})).await
    })
    .await;
}

#[tokio::test]
#[ignore = "fetches 512 MiB"]
async fn files_to_search() {
    let (world, far) = start().await;
    (0..32).for_each(|n| sparse(&far, &format!("zeros{n}"), "", 8 * MIB - KIB));
    // Tar writes records of 10 KiB. These make the last that fits, and one more.
    for (size, told) in [(10 * KIB, "note:1:Tea"), (10 * KIB + 513, "over 268435456 bytes; ask for less")] {
        fs::write(far.path("home/work/note"), format!("Tea\n{}", letters(size - 4))).unwrap();
        call(&world, "search_files", json!({"pattern": "Tea"})).await.has(told);
    }
}

/// Reads a file over there, where the first run of `program` is delayed.
async fn read_with_slow(program: &str, seconds: u64) -> String {
    let (world, far) = start().await;
    fs::write(far.path("home/work/note"), "Tea").unwrap();
    install(&far, program, &format!(r#"rm "$0"; sleep {seconds}; exec {program} "$@""#));
    long_step(&world, seconds, Reply::call("read_file", json!({"path": "note"}))).await
}

#[tokio::test]
#[ignore = "waits 5 minutes"]
async fn the_time_of_a_transfer() {
    let (inside, past) = tokio::join!(read_with_slow("cat", 290), read_with_slow("cat", 310));
    inside.has("1|Tea");
    past.has("gave up after 300 s");
}

#[tokio::test]
#[ignore = "waits 15 minutes"]
async fn the_time_to_start() {
    let (inside, past) = tokio::join!(read_with_slow("sh", 890), read_with_slow("sh", 910));
    inside.has("1|Tea");
    past.has("nothing was done").has("no answer within 900 s");
}
