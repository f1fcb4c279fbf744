//! Hosted sandboxes whose service is slow, or whose network fails.

use std::fs;

use serde_json::json;

use super::{Far, VENDOR_KEY, faked};
use crate::harness::{ADA, Words, World};
use crate::terminal::{call, run};

/// Its sandbox has been made.
async fn start(backend: &str) -> (World, Far) {
    let (mut world, far) = faked(backend).await;
    world.home.set_env("MODAL_TOKEN_SECRET", VENDOR_KEY);
    world.home.set_env("DAYTONA_API_KEY", VENDOR_KEY);
    world.connect().await;
    run(&world, &world.telegram.dm(ADA), "echo Tea > note").await.has("exit code 0");
    (world, far)
}

#[tokio::test]
async fn a_daytona_sandbox_is_woken_or_the_reason_is_given() {
    let (world, far) = start("daytona").await;
    for (trouble, outcome) in [
        ("stopping", "Tea\n[exit code 0]"),
        ("another starts it", "Tea\n[exit code 0]"),
        ("no room", "it cannot be started now"),
        ("error", "sb-1 has failed for good: delete it"),
    ] {
        fs::write(far.path("trouble"), trouble).unwrap();
        run(&world, &world.telegram.dm(ADA), "cat note").await.has(outcome);
    }
}

#[tokio::test]
async fn a_long_command_on_daytona_outlasts_network_errors() {
    let (world, far) = start("daytona").await;
    let ada = world.telegram.dm(ADA);
    fs::write(far.path("trouble"), "cut stream").unwrap();
    // The first reset of the idle timer fails too.
    let command = "rm -f ~/kept-awake; for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.05; done
        until [ -e ~/kept-awake ]; do sleep 0.05; done";
    assert_eq!(run(&world, &ada, command).await, "1\n2\n3\n4\n5\n6\n7\n8\n[exit code 0]");

    fs::write(far.path("trouble"), "no stream").unwrap();
    run(&world, &ada, "cat note; sleep 600")
        .await
        .has("output broke off: no route")
        .has("outcome is unknown");
}

#[tokio::test]
async fn input_that_is_not_taken_fails_a_call_unless_the_program_has_ended() {
    for backend in ["modal", "daytona"] {
        let (world, far) = start(backend).await;
        let ada = world.telegram.dm(ADA);
        fs::write(far.path("trouble"), "lost input").unwrap();
        let change = json!({"path": "note", "content": "Undeliverable"});
        call(&world, &ada, "write_file", change).await.has("did not take the input: no route");

        fs::write(far.path("trouble"), "late output").unwrap();
        assert_eq!(call(&world, &ada, "read_file", json!({"path": "note"})).await, "1|Tea");
    }
}
