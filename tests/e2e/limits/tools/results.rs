//! What is kept of tools' results, and of the files that they change.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::harness::{ADA, Reply, Words, World};
use crate::limits::{KIB, call, edge, letters, long_step};

#[tokio::test]
async fn the_results_of_one_step() {
    let world = World::start().await;
    edge(64_000, "qq", "all 25000 characters are in", async |n| {
        let arguments = [("a", 20_000), ("b", 25_000), ("c", n - 45_000)].map(|(name, size)| {
            world.home.write(&format!("workspace/{name}"), letters(size - "1|".len()));
            json!({"path": name}).to_string()
        });
        let step = Reply::calls(&arguments.each_ref().map(|arguments| ("read_file", arguments.as_str())));
        let results = long_step(&world, 0, step).await;
        assert_eq!(results.matches("cut here").count(), n - 64_000);
        results
    })
    .await;
}

#[tokio::test]
async fn saved_results() {
    let world = World::start().await;
    let folder = world.home.path("workspace/.tool-output");
    fs::create_dir_all(&folder).unwrap();
    for age in 1..200 {
        let file = File::create(folder.join(format!("aged{age}"))).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60 * age)).unwrap();
    }
    for (mark, keeps_the_oldest) in [("first", true), ("second", false)] {
        call(&world, "terminal", json!({"command": format!("printf '%33000s' {mark}")})).await.has("are in");
        assert_eq!(folder.read_dir().unwrap().count(), 200);
        assert_eq!(folder.join("aged199").exists(), keeps_the_oldest);
    }
}

/// Makes a checkpoint of a file of this size.
async fn replace(world: &World, name: &str, size: usize) {
    world.home.write(&format!("workspace/{name}"), letters(size));
    call(world, "write_file", json!({"path": name, "content": "New"})).await.has("replaced");
}

async fn checkpoints(world: &World) -> String {
    world.telegram.dm(ADA).asks("/rollback").await.text
}

#[tokio::test]
async fn the_size_of_all_checkpoints() {
    let world = World::start_with(json!({"checkpoints.max_total_size_mb": 1})).await;
    replace(&world, "apple", 512 * KIB).await;
    replace(&world, "berry", 512 * KIB).await;
    checkpoints(&world).await.has("apple").has("berry");
    replace(&world, "cherry", 1).await;
    checkpoints(&world).await.lacks("apple").has("berry").has("cherry");
}

#[tokio::test]
async fn the_age_of_a_checkpoint() {
    let mut world = World::start().await;
    replace(&world, "apple", 1).await;
    let only = |folder: std::path::PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    for (minutes, is_kept) in [(-10, true), (1, false)] {
        let checkpoint = only(only(world.home.path("checkpoints")));
        let made = Utc::now() - TimeDelta::days(7) - TimeDelta::minutes(minutes);
        fs::rename(&checkpoint, checkpoint.with_file_name(made.timestamp_micros().to_string())).unwrap();
        // Old ones are looked for once a day, and after a start.
        world.daemon.restart().await;
        assert_eq!(checkpoints(&world).await.mentions("apple"), is_kept);
    }
}
