//! Backups, restores, upgrades of the database, and old conversations.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::harness::{ADA, BOB, Fault, Words, World};

const FILE: &str = "saved.tar.gz";

fn outside(world: &World, name: &str) -> PathBuf {
    world.daemon.current_folder().join(name)
}

#[tokio::test]
async fn a_backup_of_a_running_gateway_works_in_a_new_home() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Remember me").await;
    let long_name = format!("workspace/{0}/{0}.txt", "é".repeat(60));
    world.home.write(&long_name, "notes");
    world.home.write("profiles/work/.env", "");
    fs::create_dir(outside(&world, "private")).unwrap();
    fs::write(outside(&world, "private/file"), "").unwrap();
    symlink(outside(&world, "private"), world.home.path("workspace/link")).unwrap();

    world.cli(&["backup", "-o", FILE]).await.exits(0).has("keys").has("-p work backup");
    world.cli(&["restore", FILE, "--force"]).await.exits(1).has("running");
    ada.chats("After the backup").await;
    world.daemon.stop().await;

    assert_eq!(outside(&world, FILE).metadata().unwrap().mode() & 0o777, 0o600);
    let new = outside(&world, "new home");
    world.daemon.env.insert("PETASOS_HOME", new.clone().into());
    world.cli(&["restore", FILE]).await.success();
    assert_eq!(fs::read_to_string(new.join(long_name)).unwrap(), "notes");
    assert!(new.join("workspace/link").is_symlink() && !new.join("profiles").exists());
    assert_eq!(new.join("petasos.db").metadata().unwrap().mode() & 0o777, 0o600);
    world.telegram.replace_bot(crate::harness::telegram::TOKEN, 990_000);
    world.daemon.start().await;
    ada.chats("Again").await;
    assert_eq!(world.model.last_request().said(), ["Remember me", "Again"]);
}

#[tokio::test]
async fn a_moved_home_keeps_its_pictures_and_waiting_files_and_works_in_its_new_place() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world
        .model
        .will_call("terminal", serde_json::json!({"command": "echo Sow > plan.txt; mkdir beds; cd beds"}));
    world.model.will_say(&format!("Here.\nMEDIA:{}", world.home.path("workspace/plan.txt").display()));
    world.telegram.inject(Fault::RateLimit(1).on("sendMessage"));
    world.telegram.message(ADA, ada.place, world.telegram.media("photo", b"\x89PNG\r\n\x1a\n", "Look"));
    world.telegram.failed("sendMessage", 1).await;
    world.daemon.stop().await;
    world.telegram.heal();

    let new = outside(&world, "images");
    fs::rename(world.home.path(""), &new).unwrap();
    world.daemon.env.insert("PETASOS_HOME", new.clone().into());
    world.daemon.start().await;

    ada.hears("Here.").await;
    assert_eq!(&*ada.gets_file("plan.txt").await.bytes, b"Sow\n");
    world.model.will_call("terminal", serde_json::json!({"command": "pwd"}));
    ada.chats("Where are you?").await;
    let request = world.model.last_request();
    request.has("data:image/png").result().has("images/workspace");
    request.system().lacks(world.home.path("").to_str().unwrap());
    assert_eq!(new.join("spool").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_used_home_is_replaced_only_when_told_and_is_kept() {
    let world = World::stopped().await;
    world.cli(&["-z", "First"]).await.success();
    world.cli(&["backup", "-o", FILE]).await.success();
    world.cli(&["-z", "Second"]).await.success();
    world.home.write("SOUL.md", "Newer");

    world.cli(&["restore", FILE]).await.exits(1).has("--force");
    let reader = world.home.database();
    reader.execute_batch("SELECT count(*) FROM sessions").unwrap();
    world.cli(&["restore", FILE, "--force"]).await.exits(1).has("another program");
    drop(reader);
    world.cli(&["restore", FILE, "--force"]).await.exits(0).has("before-restore");

    assert_eq!(world.sessions().await.len(), 1);
    assert!(!world.home.path("SOUL.md").exists());
    let aside = world.home.path("backups").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_to_string(aside.join("SOUL.md")).unwrap(), "Newer");
}

#[tokio::test]
async fn a_bad_backup_changes_nothing() {
    let world = World::stopped().await;
    world.cli(&["-z", "Hello"]).await.success();
    world.cli(&["backup", "-o", FILE]).await.success();
    let (whole, config) = (fs::read(outside(&world, FILE)).unwrap(), world.home.read("config.yaml"));
    let refused = async |words: &str| {
        world.cli(&["restore", FILE, "--force"]).await.exits(1).has(words).has("as it was");
        assert_eq!(world.home.read("config.yaml"), config);
    };

    for (bytes, words) in [
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 4], "cut short"),
        (b"PK", "not a file made"),
    ] {
        fs::write(outside(&world, FILE), bytes).unwrap();
        refused(words).await;
    }
    let (folder, escaped) = (world.daemon.current_folder(), outside(&world, "escaped"));
    for (entries, words) in [
        (vec![("../../escaped", EntryType::Regular)], "may not write"),
        (vec![(escaped.to_str().unwrap(), EntryType::Regular)], "may not write"),
        (vec![("profiles/other/.env", EntryType::Regular)], "may not write"),
        (vec![("out", EntryType::Symlink), ("out/escaped", EntryType::Regular)], "exists"),
        (vec![("out", EntryType::Symlink), ("out/escaped", EntryType::Symlink)], "exists"),
        (vec![("out", EntryType::Link)], "hard link"),
        (vec![("petasos.db", EntryType::Regular)], "damaged"),
    ] {
        let mut archive =
            Builder::new(GzEncoder::new(File::create(outside(&world, FILE)).unwrap(), Default::default()));
        for (name, kind) in [("petasos-backup", EntryType::Regular)].into_iter().chain(entries) {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_link_name(folder).unwrap();
            header.set_mode(0o600);
            header.set_size(512);
            header.set_cksum();
            archive.append(&header, &[b'x'; 512][..]).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap();
        refused(words).await;
    }

    assert!(escaped.symlink_metadata().is_err() && !world.home.path("escaped").exists());
    assert_eq!(world.sessions().await.len(), 1);
}

#[tokio::test]
async fn an_upgrade_of_the_database_saves_it_first() {
    let world = World::stopped().await;
    let old = world.home.database();
    old.execute_batch(include_str!("../../src/store/migrations/01_core.sql")).unwrap();
    let session = "INSERT INTO sessions (id, scope, key, source, started_at, active_at) VALUES ('s', 'owner', 'k', 'cli', 1, 1)";
    old.execute_batch(&format!("{session}; PRAGMA user_version = 1")).unwrap();
    drop(old);

    assert_eq!(world.sessions().await.len(), 1);

    let saved = rusqlite::Connection::open(world.home.path("backups/petasos-format-1.db")).unwrap();
    let state = saved
        .query_row("SELECT id, user_version FROM sessions, pragma_user_version", [], |row| row.try_into());
    assert_eq!(state, Ok(("s".to_owned(), 1)));
}

#[tokio::test]
async fn pruning_spares_what_is_recent_or_under_way() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Long ago").await;
    let hold = world.model.will_hold(crate::harness::Reply::say("Still here"));
    bob.says("Slow");
    hold.reached().await;
    world.home.database().execute("UPDATE sessions SET active_at = active_at - 40 * 86400000", []).unwrap();
    world.cli(&["-z", "Just now"]).await.success();

    world.cli(&["sessions", "prune"]).await.success().has("are 0");
    world.cli(&["sessions", "prune", "--older-than", "30", "--source", "cli"]).await.success().has("are 0");
    world.cli(&["sessions", "prune", "--older-than", "30"]).await.exits(2).has("--yes");
    world.cli(&["sessions", "prune", "--older-than", "30d", "--yes"]).await.success().has("Deleted 1 ");

    let stats: Value =
        serde_json::from_str(&world.cli(&["sessions", "stats", "--json"]).await.success()).unwrap();
    assert_eq!(stats["by_source"], json!({"cli": 1, "telegram": 1}));
    hold.release();
    bob.hears("Still here").await;
    ada.chats("Afresh").await;
    assert_eq!(world.model.last_request().said(), ["Afresh"]);
}
