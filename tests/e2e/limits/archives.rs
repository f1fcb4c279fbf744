//! Skills to install, hubs and backups.

use std::fs::File;
use std::io::Read;

use axum::Router;
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{MIB, edge, letters, numbered, padded, run, write};
use crate::harness::{Words, World, serve};

const SKILL: &str = "---\nname: tea\ndescription: Tea.\n---\nBoil.\n";

/// Installs a skill with these further files in a new home, and checks it for updates.
async fn install(files: Vec<(String, Vec<u8>)>) -> String {
    let world = World::stopped().await;
    write(&world, "tea/SKILL.md", SKILL);
    files.iter().for_each(|(name, content)| write(&world, &format!("tea/{name}"), content));
    let said = run(&world, &["skills", "install", "./tea"]).await;
    assert_eq!(world.home.path("skills/tea").exists(), said.starts_with("exit 0"), "{said}");
    said + &run(&world, &["skills", "check"]).await
}

fn long_path(number: usize, length: usize) -> String {
    padded(&format!("{0}/{0}/{number}", letters(200)), length)
}

#[tokio::test]
async fn a_skill_to_install() {
    edge(12, "up to date", "12 levels", async |n| install(vec![("d/".repeat(n - 1) + "a", vec![])]).await)
        .await;
    edge(500, "up to date", "500 bytes", async |n| install(vec![(long_path(0, n), vec![])]).await).await;
}

#[tokio::test]
#[ignore = "syncs 2,000 files, and scans 32 MiB"]
async fn the_largest_skill_to_install() {
    edge(2000, "up to date", "at most 2000 files", async |n| {
        install(numbered(n - 1, |n| (long_path(n, 500), vec![]))).await
    })
    .await;
    edge(32 * MIB, "up to date", "32 MiB", async |n| {
        install(vec![("data".into(), vec![0xff; n - SKILL.len()])]).await
    })
    .await;
}

#[tokio::test]
async fn the_depth_of_a_backup() {
    edge(99, "exit 0", "100 folders deep", async |n| {
        let world = World::stopped().await;
        world.home.write(&format!("{}note", "d/".repeat(n)), "Tea");
        run(&world, &["backup", "-o", "home.tar.gz"]).await
    })
    .await;
}

/// The error of a restore whose entry has this header, and 2 MiB of content.
async fn restore(mut header: tar::Header) -> String {
    let world = World::stopped().await;
    header.set_cksum();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let file = world.daemon.current_folder().join("good.tar.gz");
    world.cli(&["backup", "-o", "good.tar.gz"]).await.success();
    let mut good = tar::Archive::new(flate2::read::GzDecoder::new(File::open(file).unwrap()));
    let mark = good.entries().unwrap().next().unwrap().unwrap();
    archive.append(&mark.header().clone(), mark).unwrap();
    archive.append(&header, std::io::repeat(b'q').take(2 * MIB as u64)).unwrap();
    write(&world, "bad.tar.gz", archive.into_inner().unwrap().finish().unwrap());

    world.cli(&["restore", "bad.tar.gz", "--force"]).await.exits(1)
}

#[tokio::test]
async fn a_restore_does_not_unpack_an_endless_name() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(2 * MIB as u64);
    restore(header).await.has("1 MiB").has("The home is as it was");
}

#[tokio::test]
async fn a_restore_that_no_disk_can_hold() {
    let mut header = tar::Header::new_gnu();
    header.set_path("workspace/film").unwrap();
    header.set_mode(0o600);
    header.set_size(1 << 60);
    restore(header).await.has("no room").has("The home is as it was");
}

/// Installs `tea` from a hub whose index has this size.
async fn install_from_hub(index_size: usize, archive: Vec<u8>) -> String {
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&archive)));
    let index =
        json!({"skills": [{"name": "tea", "type": "archive", "url": "/tea.tar.gz", "digest": digest}]});
    let index = index.to_string() + &" ".repeat(index_size - index.to_string().len());
    let hub = Router::new()
        .route("/.well-known/agent-skills/index.json", get(async move || index))
        .route("/tea.tar.gz", get(async move || archive));
    let world = World::stopped().await;
    let said = run(&world, &["skills", "install", &format!("{}#tea", serve(hub).await)]).await;
    assert_eq!(world.home.path("skills/tea").exists(), said.starts_with("exit 0"), "{said}");
    said
}

/// The skill, so many bytes that are no part of it, and one more file.
fn packed(litter: usize) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in
        [("SKILL.md", SKILL.as_bytes()), (".git/pack", &vec![0; litter]), ("notes.md", b"Steep.")]
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[tokio::test]
async fn a_hubs_index() {
    edge(8 * MIB, "Installed tea", "8 MiB", async |n| install_from_hub(n, packed(0)).await).await;
}

#[tokio::test]
#[ignore = "packs 64 MiB twice"]
async fn an_archive_is_never_installed_in_part() {
    const BLOCK: usize = 512;
    install_from_hub(500, packed(64 * MIB - 7 * BLOCK)).await.has("Installed tea");
    // Its first 64 MiB end just before the last file.
    install_from_hub(500, packed(64 * MIB - 3 * BLOCK)).await.has("64 MiB").has("pack only");
}
