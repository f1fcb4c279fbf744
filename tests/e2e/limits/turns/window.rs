//! The context window, and compression.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::{BOB, Person, Reply, Request, Words, World};
use crate::limits::{AT_NOON, edge, padded};

fn asks_for_summary(request: &Request) -> bool {
    request.system().mentions("You write the summary")
}

fn obliging(request: &Request) -> Reply {
    Reply::say(if asks_for_summary(request) { "The gist." } else { "Noted." })
}

/// Bob has said a numbered part of each of these lengths.
async fn talked(settings: Value, lengths: &[usize]) -> (World, Person) {
    let world = World::start_with(settings).await;
    world.model.otherwise(obliging);
    let bob = world.telegram.dm(BOB);
    for (n, length) in lengths.iter().enumerate() {
        bob.asks(&padded(&format!("Part {n}."), *length)).await.has("Noted.");
    }
    (world, bob)
}

/// The size in tokens of a certain request, if this window makes the gateway compress it.
async fn compressed_in(window: usize) -> Option<usize> {
    // The prompt spells out the date.
    let settings = json!({"compression.threshold": 1, "model.max_tokens": 1000, "timezone": *AT_NOON});
    let (mut world, bob) = talked(settings, &[3000; 5]).await;
    world.home.set("model.context_length", window);
    world.daemon.restart().await;
    bob.says("More");
    bob.hears_up_to("Noted.").await;
    Some(world.daemon.log().split_once("before=")?.1.split_once(' ')?.0.parse().unwrap())
}

#[tokio::test]
async fn a_request_that_fills_the_window() {
    let size = compressed_in(5000).await.unwrap();
    assert_eq!(compressed_in(size + 1001).await, None);
    assert_eq!(compressed_in(size + 1000).await, Some(size));
}

#[tokio::test]
async fn an_answer_that_fills_the_output() {
    let (world, bob) = talked(json!({"model.max_tokens": 10}), &[]).await;
    assert_eq!(bob.asks("Go").await.text, "Noted.");
    assert_eq!(world.model.last_request().body["max_tokens"], 10);

    world.model.will(Reply::say("Half an ans").finish_reason("length"));
    bob.asks("Go").await.has("Half an ans").has("cut off at the model's output limit");
}

#[tokio::test]
async fn messages_that_are_kept() {
    let mut lengths = [10; 14];
    lengths[2] = 3900;
    // An exchange is two messages. The first ones are rounded up to whole exchanges, and the last ones down.
    for (first, last, summed_up) in [(None, None, 2..4), (Some(2), Some(19), 1..5)] {
        let settings = json!({
            "model.context_length": 100_000, "compression.target_ratio": 0.0001,
            "compression.protect_first_n": first, "compression.protect_last_n": last,
        });
        let (world, bob) = talked(settings, &lengths).await;

        bob.asks("/compress").await.has("Compressed");
        let summary = world.model.last_request();
        bob.asks("More").await;

        for n in 0..lengths.len() {
            let found = [&summary, &world.model.last_request()].map(|it| it.mentions(&format!("Part {n}.")));
            assert_eq!(found, [summed_up.contains(&n), !summed_up.contains(&n)], "part {n}");
        }
    }
}

#[tokio::test]
async fn requests_for_one_summary() {
    // In so small a window, each request takes 500 bytes of the transcript.
    edge(64 * 500, "Compressed*64 requests", "too long for the window*unchanged* 0 requests", async |n| {
        let (world, bob) =
            talked(json!({"model.context_length": 200, "compression.enabled": false}), &[10]).await;
        let first = world.model.last_request().texts("user").remove(0);
        let exchange = "USER: \n\nASSISTANT: Noted.\n\n".len() + first.len() - 10;
        bob.asks(&padded("Tea", n - 2 * exchange - 10)).await.has("Noted.");
        bob.asks("The latest stays").await;

        let answer = bob.asks("/compress").await.text;
        format!("{answer} {} requests", world.model.calls() - 3)
    })
    .await;
}

#[tokio::test]
async fn compressions_for_one_call() {
    for (refusals, outcome) in [(3, "Noted."), (4, "does not fit in the model's context window")] {
        let settings = json!({"compression.protect_first_n": 0, "compression.protect_last_n": 100});
        let mut lengths = vec![3900; 6];
        lengths.extend([2000, 2000, 1000, 1000, 500, 500, 200, 200, 10, 10]);
        let (world, bob) = talked(settings, &lengths).await;
        let calls = AtomicUsize::new(0);
        world.model.otherwise(move |request| {
            match !asks_for_summary(request) && calls.fetch_add(1, SeqCst) < refusals {
                true => Reply::error(400, "This model's maximum context length is 100000 tokens."),
                false => obliging(request),
            }
        });

        bob.asks("More").await.has("I compressed");
        bob.hears(outcome).await;

        assert_eq!(world.sessions().await.len(), 1 + 3);
        // A fourth would have had something to take out.
        bob.asks("/compress").await.has("Compressed");
    }
}
