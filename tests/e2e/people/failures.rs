//! Linking and forgetting that fail midway, and are run again.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde_json::json;

use super::{BOB_D, BOB_T, files_with, on_two_platforms, saves, uses};
use crate::harness::{ADA, BOB, Discord, Platform, Words, World, eventually};
use crate::recall_services::fakes;

#[tokio::test]
async fn a_link_that_is_cut_short_loses_nothing_and_can_be_finished() {
    let (world, discord) = on_two_platforms(json!({"memory.provider": "holographic"})).await;
    let here = world.telegram.dm(BOB);
    saves(&world, &here, "walrus").await;
    saves(&world, &discord.dm(BOB), "heron").await;
    let file = files_with(&world, "walrus file").into_iter().find(|file| file.ends_with("a.txt")).unwrap();
    let (workspace, aside) = (file.ancestors().nth(2).unwrap(), world.home.path("aside"));
    fs::rename(workspace, &aside).unwrap();
    fs::write(workspace, "in the way").unwrap();
    world.cli(&["people", "link", BOB_T, BOB_D]).await.exits(1).has("run this again");

    fs::remove_file(workspace).unwrap();
    fs::rename(aside, workspace).unwrap();
    world.cli(&["people", "link", BOB_T, BOB_D]).await.success();
    uses(&world, &here, "search_files", json!({"pattern": "file"}))
        .await
        .has("walrus file")
        .has("heron file");
    assert_eq!(world.model.last_request().system().matches("heron memory").count(), 1);
}

#[tokio::test]
async fn a_jobs_results_that_cannot_be_removed_are_found_again() {
    let (mut world, _discord) = on_two_platforms(json!({})).await;
    let bob = world.telegram.dm(BOB);
    let job = json!({"action": "create", "schedule": "every 2h", "name": "news", "prompt": "walrus job"});
    uses(&world, &bob, "cronjob", job).await;
    world.cli(&["cron", "run", "news"]).await.success();
    bob.hears("walrus job").await;
    world.daemon.stop().await;
    let result =
        files_with(&world, "walrus job").into_iter().find(|file| file.starts_with(world.home.path("cron")));
    let (folder, aside) = (result.unwrap().with_file_name(""), world.home.path("aside"));
    let folder = folder.components().as_path();
    fs::rename(folder, &aside).unwrap();
    fs::write(folder, "in the way").unwrap();
    world.cli(&["people", "forget", BOB_T, "--yes"]).await.exits(1).has("run this again");

    fs::remove_file(folder).unwrap();
    fs::rename(aside, folder).unwrap();
    world.cli(&["people", "forget", BOB_T, "--yes"]).await.success();
    assert_eq!(files_with(&world, "walrus"), Vec::<PathBuf>::new());
}

#[tokio::test]
async fn a_recall_service_exports_and_erases_all_their_accounts_even_at_the_second_try() {
    for (name, answer) in [("honcho", fakes::honcho as fakes::Answer), ("supermemory", fakes::supermemory)] {
        let (origin, held) = fakes::serve(answer).await;
        let holds = |word: &str| json!(held.lock().unwrap().rows).to_string().contains(word);
        let mut world = World::stopped().await;
        let discord = Discord::join(&mut world).await;
        let key = format!("{}_API_KEY", name.to_uppercase());
        world.home.set("memory.provider", name);
        world.home.set_env(&format!("{}_BASE_URL", name.to_uppercase()), &origin);
        world.home.set_env(&key, fakes::KEY);
        world.connect().await;
        for (person, word) in [
            (world.telegram.dm(ADA), "heron"),
            (world.telegram.dm(BOB), "walrus"),
            (discord.dm(BOB), "otter"),
        ] {
            person.chats(&format!("My favourite animal has always been the {word}")).await;
            eventually(word, async || holds(word).then_some(())).await;
        }
        world.daemon.stop().await;
        world.cli(&["people", "link", BOB_T, BOB_D]).await.success();

        world.cli(&["people", "export", BOB_D, "-o", "bob.tar.gz"]).await.success();
        let file = fs::File::open(world.daemon.current_folder().join("bob.tar.gz")).unwrap();
        let mut recalled = String::new();
        for mut entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries().unwrap().flatten() {
            if entry.path().unwrap().starts_with("recall") {
                entry.read_to_string(&mut recalled).unwrap();
            }
        }
        recalled.has("walrus").has("otter").lacks("heron");

        world.home.set_env(&key, "a-key-that-has-expired");
        world.cli(&["people", "forget", BOB_T, "--yes"]).await.exits(1).has("recall provider failed");
        world.home.set_env(&key, fakes::KEY);
        world.cli(&["people", "forget", BOB_T, "--yes"]).await.success();
        assert_eq!(["heron", "walrus", "otter"].map(holds), [true, false, false], "{name}");
        world.cli(&["people", "unlink", BOB_D]).await.exits(1);
        let held = held.lock().unwrap();
        assert!(held.refusals.is_empty(), "{:?}", held.requests);
    }
}
