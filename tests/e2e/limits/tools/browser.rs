//! What a page can pile up in the browser, here in the stand-in for Chromium.

use std::fs;

use serde_json::{Value, json};

use crate::browsing::{Driver, STAND_IN, folders, site, world_with};
use crate::harness::{Words, World};
use crate::limits::{edge, numbered};

fn event(method: &str, params: Value) -> String {
    format!("{}\n", json!({"method": method, "params": params}))
}

/// Opens a page that sets off these events, in a new browser.
async fn open(world: &World, events: Vec<String>) -> String {
    let ada = Driver::of(world);
    ada.1.asks("/browser disconnect").await;
    ada.open(&format!("{}/events", site(events.concat()).await)).await
}

/// The arguments of each call of `method` that a browser got.
fn calls(world: &World, method: &str) -> Vec<String> {
    let calls = fs::read_to_string(folders(world)[0].join("calls")).unwrap();
    calls.lines().filter_map(|line| Some(line.strip_prefix(method)?.trim().to_owned())).collect()
}

#[tokio::test]
async fn tabs() {
    let world = world_with(STAND_IN, json!({})).await;
    let tab = |number: usize| {
        let about = json!({"type": "page", "openerId": "T", "targetId": format!("T{number}")});
        event("Target.targetCreated", json!({"targetInfo": about}))
            + &event("Page.frameStoppedLoading", json!({"frameId": about["targetId"]}))
    };
    edge(10, "a new tab opened", "oldest tab was closed*10", async |n| {
        open(&world, numbered(n - 1, tab)).await
    })
    .await;
    assert_eq!(calls(&world, "Target.closeTarget"), ["T"]);
}

#[tokio::test]
async fn downloads() {
    let world = world_with(STAND_IN, json!({})).await;
    let download = |id: usize, bytes: usize| {
        let (guid, name) = (id.to_string(), format!("file{id}.txt"));
        event("Browser.downloadWillBegin", json!({"guid": guid, "suggestedFilename": name}))
            + &event(
                "Browser.downloadProgress",
                json!({"guid": guid, "totalBytes": bytes, "state": "completed"}),
            )
    };
    edge(5, "file4", "only 5 downloads*file4", async |n| {
        open(&world, numbered(n, |id| download(id, 10))).await
    })
    .await;
    edge(100_000_000, "downloaded to", "over the limit of 100 MB", async |n| {
        open(&world, vec![download(n, n)]).await
    })
    .await;

    let mut cancelled = calls(&world, "Browser.cancelDownload");
    cancelled.dedup();
    assert_eq!(cancelled, ["5", "100000001"]);
    assert_eq!(world.home.path("workspace/attachments").read_dir().unwrap().count(), 5 + 5 + 1);
    assert_eq!(folders(&world)[0].join("downloads").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn frames() {
    let world = world_with(STAND_IN, json!({})).await;
    edge(20, "Frame 19", "first 20 of 21 frames", async |n| {
        let page =
            Driver::of(&world).open(&site(numbered(n, |n| format!("Frame {n}\n")).concat()).await).await;
        assert_eq!(page.has("Inside 19").matches("Inside").count(), 20);
        page
    })
    .await;
}

#[tokio::test]
async fn the_console() {
    let world = world_with(STAND_IN, json!({})).await;
    let ada = Driver::of(&world);
    let line =
        |n| event("Runtime.consoleAPICalled", json!({"type": "log", "args": [{"value": format!("<{n}>")}]}));
    edge(100, "<0>*<99>", "<100>*last 100 lines*earlier ones: 1.", async |n| {
        open(&world, numbered(n, line)).await;
        let console = ada.call("console", json!({"clear": true})).await;
        assert_eq!(console.matches("log: ").count(), 100);
        console
    })
    .await;
    ada.call("console", json!({})).await.has("empty");
}
