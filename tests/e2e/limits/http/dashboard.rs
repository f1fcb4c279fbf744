//! The dashboard's trails, its search of the log and its log-in.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::{ADA, World, eventually};
use crate::limits::{MIB, edge};

#[tokio::test]
async fn a_page_of_trails() {
    let world = World::start().await;
    world.telegram.dm(ADA).chats("Hello").await;
    let (browser, session) = (world.browser().await, world.sessions().await.remove(0));
    edge(500, "status 200*Hello", "status 400*500", async |n| {
        let page =
            browser.get(&format!("/api/sessions/{}/trails?limit={n}", session["id"].as_str().unwrap())).await;
        format!("status {}: {}", page.status, page.body)
    })
    .await;
}

#[tokio::test]
async fn the_log_that_is_searched() {
    let world = World::start().await;
    let browser = world.browser().await;
    let current = || world.home.read("logs/gateway.log").len();
    edge(32 * MIB, "Far back*Nearer", r#"[{"level":"error","text":"ERROR Nearer"}]"#, async |size| {
        eventually("a search during which nothing is logged", async || {
            let before = current();
            // Sparse, so it takes no room.
            world.home.write("logs/gateway.log.1", "ERROR Far back\nERROR Nearer\nINFO ");
            let older = File::options().write(true).open(world.home.path("logs/gateway.log.1")).unwrap();
            older.write_all_at(b"\n", (size - before - 1) as u64).unwrap();
            let found = browser.get("/api/logs?level=error").await.is(200);
            (current() == before).then_some(found)
        })
        .await
    })
    .await;
}

#[tokio::test]
#[ignore = "waits a second for each of 9 tries"]
async fn wrong_tokens() {
    let world = World::start().await;
    let browser = world.browser().await;
    let try_at_once = async |tries: usize| {
        let answers = join_all((0..tries).map(|_| browser.ask("POST /api/login", json!({"token": "a"}))));
        let mut statuses: Vec<u16> = answers.await.iter().map(|answer| answer.status).collect();
        statuses.sort();
        statuses
    };
    let start = Instant::now();
    assert_eq!(try_at_once(1).await, [401]);
    assert_eq!(try_at_once(4).await, [401; 4]);
    assert_eq!(try_at_once(5).await, [401, 401, 401, 401, 429]);
    browser.ask("POST /api/login", json!({"token": browser.token})).await.is(200);
    assert!(start.elapsed() >= Duration::from_secs(9));
}
