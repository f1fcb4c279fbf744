//! Homes that released versions left behind, in `tests/fixtures/homes`. They are never edited.
//!
//! A home is opened at another path than it was made at, and at any time. So nothing here counts on
//! what expires, or on whether a slot of a job is caught up or missed.

mod making;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{ADA, BOB, EVE, Person, Reply, Words, World, telegram};
use crate::webhooks;

const HOMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/homes");
const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\nthe north bed";
/// Harmless, but it needs a person's leave.
const RISKY: &str = "rm -rf scratch";

/// A home's `config.yaml` names the fakes by these variables, since their ports differ from run to run.
fn use_home(world: &mut World, home: &Path) {
    world.daemon.env.extend([
        ("PETASOS_HOME", home.into()),
        ("FAKE_MODEL_URL", world.model.base_url().into()),
        ("FAKE_TELEGRAM_URL", world.telegram.base_url().into()),
        ("FAKE_TELEGRAM_FILE_URL", world.telegram.base_file_url().into()),
    ]);
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn rows_by_table(world: &World) -> BTreeMap<String, u32> {
    let database = world.home.database();
    let mut tables = database
        .prepare("SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'")
        .unwrap();
    let names = tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    let count = |name: &str| {
        database.query_row(&format!("SELECT count(*) FROM {name}"), [], |row| row.get(0)).unwrap()
    };
    names.filter(|name| !name.starts_with("sqlite_")).map(|name| (name.clone(), count(&name))).collect()
}

/// A stopped world round a copy of each kept home.
async fn kept_homes() -> Vec<World> {
    let mut worlds = Vec::new();
    for kept in Path::new(HOMES).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let mut world = World::stopped().await;
        for file in files_below(&kept) {
            world.home.write(file.strip_prefix(&kept).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        }
        // All that is changed: a question lasts a week at most, and this clock may be behind the maker's.
        let times = "UPDATE questions SET expires_at = (unixepoch() + 3600) * 1000;
                     UPDATE outbox SET not_before = min(not_before, unixepoch() * 1000)";
        world.home.database().execute_batch(times).unwrap();
        let home = world.home.path("");
        use_home(&mut world, &home);
        world.telegram.replace_bot(telegram::TOKEN, 990_000);
        worlds.push(world);
    }
    assert!(!worlds.is_empty());
    worlds
}

async fn result_of(world: &World, person: &Person, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.model.will_say("Done.");
    person.says("@pbot see to it");
    person.hears_up_to("Done.").await;
    world.model.last_request().result()
}

#[tokio::test]
async fn a_kept_home_has_all_that_was_in_it() {
    for world in kept_homes().await {
        let shown = async |command: &str| world.cli(&command.split(' ').collect::<Vec<_>>()).await.success();
        let before = rows_by_table(&world);

        assert_eq!(world.cli(&["config", "check"]).await.exits(0), "");
        let sessions = json!(world.sessions().await).to_string();

        sessions.has("Garden #2").has("Row 0 has beans").has("tool_calls").has("Book a hotel").has("Weather");
        for (table, rows) in rows_by_table(&world) {
            assert!(before.get(&table).is_none_or(|had| rows >= *had), "{table} has lost rows");
        }
        shown("sessions search beans").await.has("Row 0");
        shown("pairing list").await.has("Eve");
        shown("people list").await.has("telegram:7101").has("telegram:7666").has("guest");
        shown("skills list").await.has("frost-check");
        shown("cron list --all").await.has("Weather").has("paused").has("Tank").has("Time capsule");
        shown("cron runs Weather").await.has("ok");
        shown("webhook list").await.has("gate");
        shown("outbox list").await.has("parked").has("Parked words").has("waiting").has("The plan");
        shown("usage --days 3650").await.has("$0.00");
        let verdicts: Vec<Value> =
            serde_json::from_str(&world.cli(&["doctor", "--json"]).await.stdout).unwrap();
        for check in ["database", "search index"] {
            assert_eq!(verdicts.iter().find(|verdict| verdict["check"] == check).unwrap()["status"], "ok");
        }
    }
}

#[tokio::test]
async fn work_goes_on_in_a_kept_home() {
    for mut world in kept_homes().await {
        let (ada, bob, eve) = (world.telegram.dm(ADA), world.telegram.dm(BOB), world.telegram.dm(EVE));
        let topic = world.telegram.topic(ADA, 7);
        // Before the gateway starts, since it clears old parked parcels away.
        world.cli(&["outbox", "retry", "--all"]).await.success();
        world.daemon.start().await;

        topic.hears("Parked words").await;
        ada.hears("The plan is attached.").await;
        assert_eq!(&*ada.gets_file("plan.txt").await.bytes, b"Sow in May.\n");
        eve.hears("echo: A cut turn").await;
        eve.hears("echo: A waiting letter").await;
        bob.says("Porto");
        bob.hears_up_to("echo: Book a hotel").await;
        world.model.last_request().result().has("Porto");
        bob.asks("/memory").await.has("Bob cycles").lacks("oolong");

        result_of(&world, &ada, "terminal", json!({"command": "cat plan.txt"})).await.has("Sow in May.");
        let request = world.model.last_request();
        request.has("The rows are sown.").has("Row 5 has beans").has(&BASE64_STANDARD.encode(PICTURE));
        request.system().has("head gardener").has("oolong").has("frost-check");
        result_of(&world, &ada, "todo", json!({})).await.has("Buy twine");
        result_of(&world, &ada, "fact_store", json!({"action": "search", "query": "well"}))
            .await
            .has("nine metres");
        ada.asks("/approvals").await.has(RISKY);

        world.model.will(Reply::say("Sunny."));
        world.cli(&["cron", "run", "Weather"]).await.success();
        ada.hears("Sunny.").await;
        assert_eq!(webhooks::listener(&world).await.post("gate", &[], r#"{"who": "A fox"}"#).await.0, 202);
        ada.hears("A fox is at the gate").await;
        world.daemon.stop().await;

        // This fake never had the question that is now marked as answered.
        for refusal in world.telegram.take_refusals() {
            refusal.has("not found");
        }
        world.daemon.log().lacks("ERROR");
    }
}
