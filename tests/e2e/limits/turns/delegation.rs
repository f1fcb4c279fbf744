//! The depth, steps and summaries of sub-agents.

use serde_json::json;

use super::reads;
use crate::harness::{Reply, Request, Words, World};
use crate::limits::{call, edge, letters};

/// `child` gets each sub-agent's goal, which is a number.
fn children(world: &World, child: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static) {
    world.model.otherwise(move |request| match request.said()[0].parse() {
        Ok(goal) => child(goal, request),
        Err(_) => Reply::echo(request),
    });
}

async fn delegate(world: &World, goals: [usize; 2]) -> String {
    call(world, "delegate_task", json!({"tasks": goals.map(|goal| json!({"goal": goal.to_string()}))})).await
}

#[tokio::test]
async fn levels() {
    let task = |level: usize| json!({"goal": level.to_string(), "role": "orchestrator"});
    for (setting, deepest) in [(None, 1), (Some(8), 8)] {
        let world = World::start_with(json!({"delegation.max_spawn_depth": setting})).await;
        children(&world, move |level, request| match request.texts("tool").pop() {
            None => Reply::call("delegate_task", task(level + 1)),
            Some(result) if result.mentions("delegate_task is not allowed") => {
                Reply::say(&format!("Refused at level {level}."))
            }
            Some(report) => Reply::say(&report[report.find("Refused").unwrap()..][..19]),
        });

        call(&world, "delegate_task", task(1)).await.has(&format!("Refused at level {deepest}."));
    }
}

#[tokio::test]
async fn shared_steps() {
    let settings = json!({"delegation.max_iterations": 6, "delegation.max_concurrent_children": 1});
    let world = World::start_with(settings).await;
    children(&world, |steps, request| match request.texts("tool").len() + 1 {
        step if step < steps => reads(step),
        _ => Reply::say(&format!("Took {steps}.")),
    });
    edge(6, "Took 2.*Took 4.", "Took 5.*the 6 steps*delegation.max_iterations", async |n| {
        delegate(&world, [2, n - 2]).await
    })
    .await;
}

#[tokio::test]
async fn summaries() {
    for (setting, each) in [(None, 12_000), (Some(500), 500)] {
        let world = World::start_with(json!({"delegation.max_summary_chars": setting})).await;
        children(&world, |length, _| Reply::say(&letters(length)));
        edge(each, &letters(each), &format!("cut here; all {} characters are in", each + 1), async |n| {
            delegate(&world, [each, n]).await
        })
        .await;
    }
}
