//! Skills to install, hubs and backups.

use std::fs::File;
use std::io::Read;

use axum::Router;
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::EntryType;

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

type Packer = tar::Builder<GzEncoder<Vec<u8>>>;

/// Restores a backup that holds what `pack` adds.
async fn restore(pack: impl FnOnce(&mut Packer)) -> String {
    let world = World::stopped().await;
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let file = world.daemon.current_folder().join("good.tar.gz");
    world.cli(&["backup", "-o", "good.tar.gz"]).await.success();
    let mut good = tar::Archive::new(flate2::read::GzDecoder::new(File::open(file).unwrap()));
    let mark = good.entries().unwrap().next().unwrap().unwrap();
    archive.append(&mark.header().clone(), mark).unwrap();
    pack(&mut archive);
    write(&world, "made.tar.gz", archive.into_inner().unwrap().finish().unwrap());

    run(&world, &["restore", "made.tar.gz", "--force"]).await
}

/// An entry that claims this size, and has at most 2 MiB of it.
fn append(archive: &mut Packer, kind: EntryType, name: &str, size: u64) {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o600);
    header.set_mtime(0);
    header.set_size(size);
    archive.append_data(&mut header, name, std::io::repeat(b'q').take(size.min(2 * MIB as u64))).unwrap();
}

#[tokio::test]
async fn the_header_of_an_entry_in_a_backup() {
    edge(MIB, "exit 0*Restored 2 files", "exit 1*over 1 MiB*The home is as it was", async |n| {
        // The extension and its entry have a block each. The record adds 7 digits, its key and 3 signs.
        let comment = letters(n - 2 * 512 - 7 - "comment".len() - 3);
        restore(|archive| {
            for name in ["first", "second"] {
                archive.append_pax_extensions([("comment", comment.as_bytes())]).unwrap();
                append(archive, EntryType::Regular, name, 3);
            }
        })
        .await
    })
    .await;
}

#[tokio::test]
async fn a_restore_does_not_unpack_an_endless_name() {
    let said = restore(|archive| append(archive, EntryType::GNULongName, "name", 2 * MIB as u64)).await;
    said.has("exit 1").has("1 MiB").has("The home is as it was");
}

#[tokio::test]
async fn a_restore_that_no_disk_can_hold() {
    let said = restore(|archive| append(archive, EntryType::Regular, "workspace/film", 1 << 60)).await;
    said.has("exit 1").has("no room").has("The home is as it was");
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
