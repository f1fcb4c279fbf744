//! A home on a small file system that really fills up.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::harness::{ADA, Person, Reply, Words, World, eventually};

struct Disk(TempDir);

impl Disk {
    async fn with_gateway() -> (Self, World) {
        let disk = Self(TempDir::new_in(super::from_script("INTEROP_SMALL_DISK")).unwrap());
        let mut world = World::stopped().await;
        for file in [".env", "config.yaml"] {
            fs::copy(world.home.path(file), disk.0.path().join(file)).unwrap();
        }
        world.daemon.env.insert("PETASOS_HOME", disk.0.path().into());
        world.daemon.start().await;
        world.telegram.dm(ADA).chats("Hello").await;
        world.telegram.acknowledged().await;
        (disk, world)
    }

    fn ballast(&self) -> PathBuf {
        self.0.path().join("ballast")
    }

    fn fill(&self) {
        let mut ballast = File::create(self.ballast()).unwrap();
        while ballast.write_all(&[0; 4096]).is_ok() {}
    }

    fn free(&self) {
        fs::remove_file(self.ballast()).unwrap();
    }
}

async fn is_healthy_though_full(world: &World) {
    assert_eq!(world.daemon.get("/health").await, (200, r#"{"status":"disk_full"}"#.to_owned()));
    world.daemon.get("/metrics").await.1.has("petasos_disk_full 1");
    world.cli(&["status"]).await.success().has("! The disk is full");
}

/// In any order, and nothing else.
async fn hears_all(person: &Person, expected: &[&str]) {
    let mut heard = String::new();
    for _ in expected {
        heard += &person.next().await.text;
    }
    assert!(expected.iter().all(|words| heard.mentions(words)), "{heard}");
    person.chats("Anything else?").await;
}

#[tokio::test]
#[ignore = "needs a small file system"]
async fn nothing_is_lost_while_the_disk_is_full() {
    let (disk, world) = Disk::with_gateway().await;
    let (ada, group) = (world.telegram.dm(ADA), world.telegram.group(ADA));
    let answer = world.model.will_hold(Reply::say("The held answer."));
    ada.says("Slow");
    answer.reached().await;
    disk.fill();
    answer.release();
    ada.hears("disk is full").await;
    group.says("@pbot Unstored");
    world.daemon.logs("could not store a message").await;
    is_healthy_though_full(&world).await;

    disk.free();
    hears_all(&ada, &["The held answer.", "has room again"]).await;
    group.hears("Unstored").await;
    assert_eq!(world.model.calls(), 4);
}

#[tokio::test]
#[ignore = "needs a small file system"]
async fn what_was_not_stored_was_not_acknowledged() {
    let (disk, mut world) = Disk::with_gateway().await;
    let ada = world.telegram.dm(ADA);
    disk.fill();
    ada.says("Unstored");
    ada.hears("disk is full").await;
    world.daemon.kill().await;
    world.daemon.spawn(&["gateway", "run"]);
    ada.hears("disk is full").await;
    disk.free();
    hears_all(&ada, &["echo: Unstored", "has room again"]).await;
}

#[tokio::test]
#[ignore = "needs a small file system"]
async fn a_start_on_a_full_disk_waits_for_room() {
    let (disk, mut world) = Disk::with_gateway().await;
    let ada = world.telegram.dm(ADA);
    world.daemon.stop().await;
    // The last to close the store removes its side files, which the next start then has no room for.
    world.sessions().await;
    assert!(!disk.0.path().join("petasos.db-shm").exists());
    disk.fill();
    ada.says("Waiting");
    world.daemon.spawn(&["gateway", "run"]);
    ada.hears("disk is full").await;
    is_healthy_though_full(&world).await;

    disk.free();
    hears_all(&ada, &["echo: Waiting", "has room again"]).await;
    eventually("health", async || (world.cli(&["health"]).await.success() == "ok\n").then_some(())).await;
}

#[tokio::test]
#[ignore = "needs a small file system"]
async fn a_restore_may_fill_the_disk_and_no_more() {
    let disk = TempDir::new_in(super::from_script("INTEROP_SMALL_DISK")).unwrap();
    let mut world = World::stopped().await;
    for file in [".env", "config.yaml"] {
        fs::remove_file(world.home.path(file)).unwrap();
    }
    let room = rustix::fs::statvfs(disk.path()).unwrap();
    // The home's lock takes one block.
    let free = (room.f_bavail - 1) * room.f_frsize;
    for (name, size) in [("too-large", free + 1), ("fitting", free)] {
        File::create(world.home.path("film")).unwrap().set_len(size).unwrap();
        world.cli(&["backup", "-o", name]).await.success();
    }

    world.daemon.env.insert("PETASOS_HOME", disk.path().into());
    world.cli(&["restore", "too-large"]).await.exits(1).has("no room").has("The home is as it was");
    world.cli(&["restore", "fitting"]).await.success();
    assert_eq!(disk.path().join("film").metadata().unwrap().len(), free);
}
