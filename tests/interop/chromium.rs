//! Chromium walks through the dashboard. `dashboard_walk.py` drives it, and gives the fakes their cues.

use std::process::Stdio;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::from_script;
use crate::harness::{ADA, EVE, Reply, Words, World, in_time, model, telegram};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cue {
    ModelSays(String),
    ModelCalls(String, Value),
    ModelStallsAfter(String),
    ModelWasAsked(String),
    OwnerSays(String),
    OwnerHears(String),
    StrangerSays(String),
}

#[tokio::test]
#[ignore = "needs Chromium; use tests/interop/run"]
async fn a_browser_walks_from_first_run_to_a_reply_and_through_every_page() {
    let mut world = World::stopped().await;
    world.home.write(".env", "");
    world.home.set("model", Value::Null);
    world.daemon.spawn(&["gateway", "run"]);
    world.daemon.logs("#token=").await;
    let log = world.daemon.log();
    let link = log.split_whitespace().find(|word| word.contains("#token=")).unwrap();

    let mut walk = Command::new(from_script("INTEROP_PLAYWRIGHT_PYTHON"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/dashboard_walk.py"))
        .args([link, &world.model.base_url(), model::KEY, model::NAME, telegram::TOKEN])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut cues = BufReader::new(walk.stdout.take().unwrap()).lines();
    let mut done = walk.stdin.take().unwrap();
    let (owner, stranger) = (world.telegram.dm(ADA), world.telegram.dm(EVE));
    let usage = json!({"prompt_tokens": 900, "completion_tokens": 40, "prompt_tokens_details": {"cached_tokens": 600}});
    while let Some(cue) = in_time("the browser's next cue", cues.next_line()).await.unwrap() {
        match serde_json::from_str(&cue).unwrap() {
            Cue::ModelSays(text) => world.model.will(Reply::with_usage(&text, usage.clone())),
            Cue::ModelCalls(tool, arguments) => world.model.will_call(&tool, arguments),
            Cue::ModelStallsAfter(text) => world.model.will(Reply::say(&text).stalled()),
            Cue::ModelWasAsked(words) => _ = world.model.last_request().body.to_string().has(&words),
            Cue::OwnerSays(text) => _ = owner.says(&text),
            Cue::OwnerHears(words) => _ = owner.hears_up_to(&words).await,
            Cue::StrangerSays(text) => _ = stranger.asks(&text).await,
        }
        done.write_all(b"\n").await.unwrap();
    }

    assert!(walk.wait().await.unwrap().success(), "the walk failed; its trace is above");
    world.home.read("workspace/approved").has("yes");
}
