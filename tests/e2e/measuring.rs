//! Work for measurements of a release build, which `E2E_BINARY` names. See `docs/performance.md`.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, World};

#[tokio::test]
#[ignore = "traced by benches/hot_code.py"]
async fn everyday_work() {
    let mut world =
        World::start_with(json!({"streaming.enabled": Value::Null, "display.tool_progress": Value::Null}))
            .await;
    for user in [ADA, BOB] {
        for round in 0..3 {
            let person = world.telegram.dm(user);
            person.says(&format!("Round **{round}**"));
            person.hears_up_to(&format!("Round {round}")).await;
        }
        world.daemon.restart().await;
    }
    world.daemon.stop().await;
}
