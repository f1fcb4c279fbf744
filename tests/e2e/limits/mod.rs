//! The limits of `docs/limits.md`, each tried at its value and just past it.

mod ages;
mod archives;
mod chats;
mod command_line;
mod cuts;
mod editors;
mod home_files;
mod http;
mod jobs;
mod memory;
mod platforms;
mod queues;
mod servers;
mod tools;
mod turns;

use std::sync::LazyLock;

use chrono::{Timelike, Utc};
use serde_json::{Value, json};

use crate::harness::{ADA, Reply, Words, World, at_length};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A time zone in which the date stays the same while the tests run.
static AT_NOON: LazyLock<String> = LazyLock::new(|| format!("Etc/GMT{:+}", Utc::now().hour() as i32 - 12));

/// `attempt` must say `works` at the limit, and `refusal` only one past it. `*` stands for any words.
async fn edge(limit: usize, works: &str, refusal: &str, attempt: impl AsyncFn(usize) -> String) {
    let says = |text: &str, words: &str| words.split('*').all(|part| text.mentions(part));
    let (at, past) = (attempt(limit).await, attempt(limit + 1).await);
    assert!(!at.starts_with("Error"), "at {limit}:\n{at:.2000}");
    assert!(says(&at, works) && !says(&at, refusal), "at {limit}, expected {works:?} in:\n{at:.2000}");
    assert!(says(&past, refusal), "past {limit}, expected {refusal:?} in:\n{past:.2000}");
}

fn letters(count: usize) -> String {
    "q".repeat(count)
}

/// `start`, filled up to `length` bytes.
fn padded(start: &str, length: usize) -> String {
    format!("{start}{}", letters(length - start.len()))
}

/// Lists inside one another, in JSON or YAML.
fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn numbered<T>(count: usize, item: impl Fn(usize) -> T) -> Vec<T> {
    (0..count).map(item).collect()
}

/// The exit code and both streams.
async fn run(world: &World, arguments: &[&str]) -> String {
    let output = world.cli(arguments).await;
    format!("exit {}: {}{}", output.code.unwrap(), output.stderr, output.stdout)
}

/// Ada's first message in a new conversation, so that large inputs do not add up. Returns the answer.
async fn afresh(world: &World) -> String {
    let ada = world.telegram.dm(ADA);
    ada.asks("/new").await;
    ada.asks("Go").await.text
}

/// What the model gets back for one call.
async fn call(world: &World, tool: &str, arguments: Value) -> String {
    let ada = world.telegram.dm(ADA);
    ada.asks("/new").await;
    world.model.will_call(tool, arguments);
    ada.says("Go");
    ada.hears_up_to("echo: Go").await;
    world.model.last_request().result()
}

/// As `call`, for a tool that is offered only through the bridge.
async fn call_bridged(world: &World, tool: &str, arguments: Value) -> String {
    call(world, "tool_call", json!({"name": tool, "arguments": arguments})).await
}

/// As `call`, for a step that may take `seconds`. Returns all its results.
async fn long_step(world: &World, seconds: u64, step: Reply) -> String {
    let (ada, before) = (world.telegram.dm(ADA), world.model.calls());
    ada.asks("/new").await;
    world.model.will(step);
    ada.says("Go");
    at_length(seconds, "the step's results", || world.model.calls() == before + 2).await;
    ada.hears_up_to("echo: Go").await;
    world.model.last_request().texts("tool").join("\n")
}

/// In the folder where commands run.
fn write(world: &World, name: &str, content: impl AsRef<[u8]>) {
    let path = world.daemon.current_folder().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// The one number that `query` gives.
fn count(world: &World, query: &str) -> usize {
    world.home.database().query_row(query, [], |row| row.get::<_, u32>(0)).unwrap() as usize
}

/// Runs `insert`, which can read the table `copies(n)` of so many rows.
fn copy_rows(world: &World, copies: usize, insert: &str) {
    let table = format!(
        "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {copies})"
    );
    assert_eq!(world.home.database().execute(&format!("{table} {insert}"), []).unwrap(), copies);
}
