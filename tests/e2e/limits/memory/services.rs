//! A recall service that is slow, or says too much. Honcho stands for both.

use std::sync::Arc;

use axum::Router;
use axum::http::Uri;
use serde_json::{Value, json};

use crate::harness::slow_servers::{Gate, pause};
use crate::harness::{ADA, BOB, Reply, Words, World, eventually, serve, stretched};
use crate::limits::{MIB, call, edge, numbered, run};

/// Fits every route: a card, and a list of so many empty pages.
fn answer(pages: usize) -> String {
    json!({"peer_card": ["Likes oolong"], "items": [], "pages": pages}).to_string()
}

/// A gateway whose Honcho has `special` answer the paths that end in `route`. It gets the request's body.
async fn honcho<F>(
    route: &'static str,
    special: impl Fn(String) -> F + Clone + Send + Sync + 'static,
) -> World
where
    F: Future<Output = String> + Send,
{
    let service = move |uri: Uri, body: String| async move {
        if uri.path().ends_with(route) { special(body).await } else { answer(1) }
    };
    let mut world = World::stopped().await;
    let origin = serve(Router::new().fallback(service)).await;
    world.home.write("honcho.json", json!({"baseUrl": origin, "timeout": 300}).to_string());
    world.home.set("memory.provider", "honcho");
    world.home.set("memory.prefetch_timeout_ms", 30_000);
    world.home.set("memory.user_char_limit", 10_000);
    world.daemon.start().await;
    world.model.otherwise(|_| Reply::say("echo: Go"));
    world
}

async fn holding(route: &'static str) -> (World, Arc<Gate>) {
    let gate = Arc::new(Gate::closed());
    let held = gate.clone();
    let hold = move |body: String| {
        let held = held.clone();
        async move {
            held.pass(&body).await;
            answer(1)
        }
    };
    (honcho(route, hold).await, gate)
}

/// The route takes so many seconds for each of so many pages.
async fn taking(route: &'static str, seconds: f64, pages: usize) -> World {
    honcho(route, move |_| async move {
        pause(seconds).await;
        answer(pages)
    })
    .await
}

#[tokio::test]
async fn the_wait_for_recall() {
    let (mut world, gate) = holding("/context").await;
    let ada = world.telegram.dm(ADA);
    let sent = async |world: &World| {
        ada.asks("Go").await.has("echo: Go");
        world.model.last_request().texts("user").pop().unwrap()
    };
    gate.open();
    sent(&world).await.has("Likes oolong");

    ada.asks("/new").await;
    world.home.set("memory.prefetch_timeout_ms", 100);
    world.daemon.restart().await;
    gate.close();
    sent(&world).await.lacks("Likes oolong");
    world.status().await["faults"].to_string().has("memory.prefetch_timeout_ms (100)");

    gate.open();
    eventually("the late notes", async || sent(&world).await.mentions("Likes oolong").then_some(())).await;
}

#[tokio::test]
async fn open_questions() {
    let (world, gate) = holding("/chat").await;
    let ada = world.telegram.dm(ADA);
    for _ in 0..16 {
        ada.asks("In time").await;
    }
    gate.reached_by(16).await;

    ada.asks("Too late").await;
    world.daemon.logs("16 questions are still open").await;

    gate.open();
    eventually("a question once there is room", async || {
        ada.asks("Once more").await;
        (gate.arrivals().len() > 16).then_some(())
    })
    .await;
    gate.arrivals().concat().has("Once more").lacks("Too late");
}

#[tokio::test]
async fn updates_that_wait() {
    let (world, gate) = holding("/conclusions").await;
    let saves = |first: usize, count: usize| -> Value {
        let operations =
            numbered(count, |n| json!({"action": "add", "content": format!("Pot {}.", first + n)}));
        json!({"target": "user", "operations": operations})
    };
    let ada = world.telegram.dm(ADA);
    world.model.will_call("memory", saves(0, 1));
    let under_way = world.model.will_hold(Reply::call("memory", saves(1, 128)));
    world.model.will_call("memory", saves(129, 128));
    let full = world.model.will_hold(Reply::call("memory", saves(257, 1)));
    ada.says("Go");
    gate.reached_by(1).await;
    under_way.release();
    full.reached().await;
    world.daemon.log().lacks("dropped");

    full.release();
    ada.hears_up_to("echo: Go").await;
    world.daemon.log().has("256 updates wait for it, so newer ones are dropped");

    gate.open();
    gate.reached_by(257).await;
    call(&world, "memory", saves(258, 1)).await;
    gate.reached_by(258).await;
    gate.arrivals().concat().has("Pot 256.").lacks("Pot 257.").has("Pot 258.");
}

#[tokio::test]
async fn the_size_of_an_answer() {
    edge(16 * MIB, "Likes oolong", "Honcho sent more than 16 MiB", async |n| {
        let world = honcho("/card", move |_| async move { stretched(answer(1), n) }).await;
        call(&world, "honcho_profile", json!({})).await
    })
    .await;
}

const EXPORT: [&str; 3] = ["people", "export", "telegram:7102"];

#[tokio::test]
#[ignore = "makes 4,000 requests"]
async fn pages_of_an_export() {
    edge(2000, "exit 0", "exit 1*more than 2000 pages*its own export", async |n| {
        let world = taking("/sessions/list", 0.0, n).await;
        world.telegram.dm(BOB).asks("Go").await;
        run(&world, &EXPORT).await
    })
    .await;
}

#[tokio::test]
#[ignore = "waits ten minutes"]
async fn the_time_for_an_export() {
    let export = async |pages| {
        let world = taking("/sessions/list", 20.0, pages).await;
        world.telegram.dm(BOB).asks("Go").await;
        let mut command = world.daemon.twin();
        command.spawn(&EXPORT);
        pause(580.0).await;
        format!("exit {}: {}", command.ended().await.code().unwrap(), command.log())
    };
    let (within, past) = tokio::join!(export(29), export(31));
    within.has("exit 0");
    past.has("exit 1").has("no answer in 600 s");
}

#[tokio::test]
#[ignore = "waits two minutes"]
async fn the_time_for_a_call() {
    let check = async |seconds| run(&taking("/workspaces/list", seconds, 1).await, &["doctor"]).await;
    let tool = async |seconds| call(&taking("/card", seconds, 1).await, "honcho_profile", json!({})).await;
    let said = tokio::join!(check(55.0), check(65.0), tool(115.0), tool(125.0));
    said.0.has("honcho: connected");
    said.1.has("no answer in 60 s");
    said.2.has("Likes oolong");
    said.3.has("no answer in 120 s");
}
