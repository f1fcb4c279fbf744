//! The index of skills, the nudge to write one, and the sources that they come from.

use std::fs::{self, File};
use std::process::Command;

use axum::Router;
use axum::routing::get;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::harness::slow_servers::{pause, trickle};
use crate::harness::{Words, World, serve};
use crate::limits::{MIB, afresh, edge, letters, numbered, run, write};

const SKILL: &str = "---\nname: tea\ndescription: Tea.\n---\nBoil.\n";

#[tokio::test]
async fn the_index() {
    let bundled = World::stopped().await.cli(&["skills", "list", "--json"]).await.list();
    let bundled = numbered(bundled.len(), |n| bundled[n]["name"].clone());
    let world = World::start_with(json!({"skills.disabled": bundled})).await;
    let add = |name: &str, length: usize| {
        let head = format!("---\nname: {name}\ndescription: {}\n---\n", letters(length));
        world.home.write(&format!("skills/{name}/SKILL.md"), head);
    };
    let index = async || {
        afresh(&world).await;
        let system = world.model.last_request().system();
        let start = system.find("Skills are instructions").unwrap();
        system[start..].split("\n\n").next().unwrap().trim_end().to_owned()
    };
    (10..56).for_each(|n| add(&format!("tea{n}"), 50));
    add("last", 1);
    let others = index().await.len() - 1;

    // The note of what is left out has 90 of the 3,000 bytes.
    edge(3000 - 90, "tea55: qq", "tea55*Left out: the descriptions*skills_list", async |n| {
        add("last", n - others);
        index().await
    })
    .await;

    (10..60).for_each(|n| add(&format!("{}{n}", letters(60)), 1));
    let crowded = index().await;
    assert!(crowded.has("more skills").len() <= 3000, "{crowded}");
}

#[tokio::test]
async fn steps_before_the_nudge() {
    let world = World::start().await;
    for (steps, nudges) in [(9, 0), (10, 1), (21, 1)] {
        (0..steps)
            .for_each(|step| world.model.will_call("skills_list", json!({"query": format!("q{step}")})));
        afresh(&world).await;
        assert_eq!(world.model.last_request().texts("user").concat().matches("many steps").count(), nudges);
    }
}

async fn install(world: &World, source: &str) -> String {
    let said = run(world, &["skills", "install", source]).await;
    assert_eq!(world.home.path("skills/tea").exists(), said.starts_with("exit 0"), "{said}");
    said
}

#[tokio::test]
#[ignore = "makes 100,000 folders"]
async fn entries_of_a_source() {
    let author = World::stopped().await;
    let folder = author.daemon.current_folder().join("tea");
    write(&author, "tea/SKILL.md", SKILL);
    edge(100_000, "Installed tea", "over 100000 files and folders", async |n| {
        (1..n).for_each(|n| fs::create_dir_all(folder.join(n.to_string())).unwrap());
        install(&World::stopped().await, folder.to_str().unwrap()).await
    })
    .await;
}

#[tokio::test]
#[ignore = "clones 512 MiB twice"]
async fn the_size_of_a_clone() {
    let author = World::stopped().await;
    let folder = author.daemon.current_folder();
    let git = |line: &str| {
        let mut command = Command::new("git");
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(folder);
        command.args(["-c", "user.name=t", "-c", "user.email=t@a.test"]).args(line.split(' '));
        assert!(command.status().unwrap().success(), "git {line}");
    };
    write(&author, "tea/SKILL.md", SKILL);
    // Without compression or deltas, zeros take their full size.
    ["init -q", "config core.compression 0", "config core.bigFileThreshold 1k"].into_iter().for_each(git);
    let install_with = async |sizes: &[usize]| {
        for size in sizes {
            File::create(folder.join(size.to_string())).unwrap().set_len(*size as u64).unwrap();
        }
        ["add -A", "commit -qm more"].into_iter().for_each(git);
        install(&World::stopped().await, &format!("git+file://{}#tea", folder.display())).await
    };

    install_with(&numbered(7, |n| 73 * MIB + n)).await.has("Installed tea");
    install_with(&[MIB]).await.has("passed 512 MiB").has("install from the folder").lacks("Check both");
}

#[tokio::test]
#[ignore = "waits three minutes"]
async fn the_time_for_a_source() {
    let install_in = async |seconds: usize| {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(SKILL)));
        let index =
            json!({"skills": [{"name": "tea", "type": "skill-md", "url": "/tea.md", "digest": digest}]});
        let mut parts = vec![(10.0, " ".to_owned()); seconds / 10];
        parts.push((0.0, index.to_string()));
        let hub = Router::new()
            .route("/.well-known/agent-skills/index.json", get(async move || trickle(parts)))
            .route("/tea.md", get(async || SKILL));
        let mut world = World::stopped().await;
        world.daemon.spawn(&["skills", "install", &format!("{}#tea", serve(hub).await)]);
        pause(170.0).await;
        (world.daemon.ended().await.success(), world.home.path("skills/tea").exists(), world.daemon.log())
    };
    let (within, past) = tokio::join!(install_in(170), install_in(190));
    assert!(within.0 && within.1, "{within:?}");
    assert!(!past.0 && !past.1 && past.2.mentions("took more than 180 s"), "{past:?}");
}
