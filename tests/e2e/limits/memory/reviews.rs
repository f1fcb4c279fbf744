//! The side call that saves memories when a conversation is left.

use serde_json::json;

use crate::harness::model::Hold;
use crate::harness::{ADA, Reply, Request, User, Words, World, eventually};
use crate::limits::{copy_rows, edge, numbered, padded};

fn is_review(request: &Request) -> bool {
    request.system().mentions("You review a conversation")
}

fn reviews(world: &World) -> Vec<Request> {
    world.model.requests().into_iter().filter(is_review).collect()
}

/// What the review reads of exchanges whose messages have these lengths, each with its bracketed line.
async fn reviewed(lengths: &[usize]) -> String {
    let world = World::start_with(json!({"memory.flush_min_turns": 2, "memory.nudge_interval": 0})).await;
    let ada = world.telegram.dm(ADA);
    world.model.otherwise(|_| Reply::say("Noted."));
    ada.asks("Hi").await;
    let bracketed = world.model.last_request().texts("user")[0].len() - "Hi".len();
    for (n, length) in lengths.iter().enumerate() {
        ada.asks(&(padded(&format!("Part {n}."), length - bracketed - 1) + "!")).await;
    }
    ada.asks("/new").await;
    eventually("the review", async || reviews(&world).pop()).await.texts("user").concat()
}

#[tokio::test]
async fn the_talk_that_is_read() {
    let mut lengths = [2000 - "Noted.".len(); 12];
    reviewed(&lengths).await.has("Part 0.");
    lengths[5] += 1;
    reviewed(&lengths).await.lacks("Part 0.").has("Part 1.");

    edge(2000, "q!", "q\n", async |n| reviewed(&[n]).await).await;
}

#[tokio::test]
async fn messages_that_are_read() {
    edge(400, "USER:*Oolong", "<transcript>\nASSISTANT", async |n| {
        let world = World::start_with(json!({"memory.flush_min_turns": 1})).await;
        let ada = world.telegram.dm(ADA);
        ada.chats("Oolong").await;
        let more = "INSERT INTO messages (session_id, role, text, typed, created_at)
            SELECT session_id, 'user', 'More', 'More', messages.created_at FROM copies, messages WHERE opens_turn";
        copy_rows(&world, n - 2, more);
        ada.asks("/new").await;
        eventually("the review", async || reviews(&world).pop()).await.texts("user").concat()
    })
    .await;
}

#[tokio::test]
async fn saves() {
    let world = World::start_with(json!({"memory.flush_min_turns": 1})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hello").await;
    let saves = numbered(17, |n| {
        json!({"target": "user", "action": "add", "content": format!("Pot {n}.")}).to_string()
    });
    world.model.will(Reply::calls(&numbered(17, |n| ("memory", saves[n].as_str()))));
    ada.says("/new");
    ada.hears_up_to("Memory updated").await;
    world.home.read("memories/USER.md").has("Pot 15.").lacks("Pot 16.");
    world.daemon.log().has("only the first 16 saves");
}

#[tokio::test]
async fn reviews_at_once() {
    let (mut world, hold) = (World::stopped().await, Hold::default());
    let users = numbered(34, |n| User { id: 8000 + n as i64, name: "Kim" });
    world.home.set("memory.flush_min_turns", 1);
    world.home.set_env("TELEGRAM_ALLOWED_USERS", &numbered(34, |n| users[n].id.to_string()).join(","));
    world.daemon.start().await;
    let held = hold.clone();
    world.model.otherwise(move |request| match is_review(request) {
        true => Reply::Halting("No", held.clone(), "thing.".to_owned()),
        false => Reply::echo(request),
    });
    let leaves = async |user: User, text: &str| {
        let person = world.telegram.dm(user);
        person.chats(text).await;
        person.asks("/new").await;
    };

    for user in &users[..32] {
        leaves(*user, "In time").await;
    }
    eventually("32 reviews", async || (world.model.calls() == 64).then_some(())).await;
    // Neither of these is due a review.
    world.telegram.dm(users[33]).asks("/new").await;
    leaves(users[0], "Again").await;
    world.daemon.log().lacks("gets no review");
    leaves(users[32], "Too late").await;
    world.daemon.logs("gets no review for memories: 32 others").await;

    hold.release();
    let later = eventually("a review once there is room", async || {
        leaves(users[32], "Once more").await;
        reviews(&world).into_iter().nth(32)
    });
    later.await.has("Once more").lacks("Too late");
}
