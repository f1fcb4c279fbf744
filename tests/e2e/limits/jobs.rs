//! Scheduled jobs and the heartbeat.

use serde_json::json;

use super::{KIB, edge, letters, run};
use crate::harness::{BOB, Reply, Words, World, eventually};

#[tokio::test]
async fn a_members_jobs() {
    let world = World::start().await;
    let bob = world.telegram.dm(BOB);
    let create = async |schedule: String| {
        world
            .model
            .will_call("cronjob", json!({"action": "create", "schedule": schedule, "prompt": schedule}));
        bob.chats("Go").await;
        world.model.last_request().result()
    };

    create("every 14m".into()).await.has("every 15 minutes").has("cron.member_min_interval_minutes");
    for minutes in 15..34 {
        create(format!("every {minutes}m")).await.lacks("cron.member");
    }
    edge(20, "created", "20*cron.member_max_jobs", async |n| create(format!("every {n}h")).await).await;
    assert_eq!(world.cli(&["cron", "list", "--json"]).await.list().len(), 20);
}

#[tokio::test]
async fn an_owners_jobs() {
    let world = World::stopped().await;
    let create = async |_| run(&world, &["cron", "create", "every 2h", "Rest"]).await;
    create(1).await;
    let copies = "WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < 19999)
        INSERT INTO jobs (id, scope, creator, plan, state, zone, runs_begun, created_at, state_since)
        SELECT n, scope, creator, plan, 'paused', zone, 0, 0, 0 FROM jobs, copies";
    world.home.database().execute(copies, []).unwrap();
    edge(20_000, "exit 0", "20000 jobs*remove one", create).await;
}

#[tokio::test]
async fn the_heartbeats_checklist() {
    edge(20_000, "qq", "over 20000 characters*shorten", async |n| {
        let mut world = World::stopped().await;
        world.home.set("heartbeat", json!({"interval": "24h", "target": "telegram:7101"}));
        world.home.write("HEARTBEAT.md", letters(n));
        world.model.otherwise(|_| Reply::say("[SILENT]"));
        world.daemon.start().await;
        let refusal = || Some(world.daemon.log()).filter(|log| log.mentions("heartbeat cannot run"));
        let checklist = || world.model.requests().pop().map(|request| request.said().concat());
        eventually("the heartbeat", async || checklist().or_else(refusal)).await
    })
    .await;
}

#[tokio::test]
async fn what_a_jobs_script_prints() {
    let world = World::stopped().await;
    world.home.write("scripts/print.sh", "cat output");
    world.model.otherwise(|_| Reply::say("Read."));
    world
        .cli(&["cron", "create", "every 2h", "Sum up", "--name", "print", "--script", "print.sh"])
        .await
        .success();
    edge(68 * KIB, "qq", "bytes left out", async |n| {
        world.home.write("scripts/output", letters(n));
        world.cli(&["cron", "run", "print"]).await.success();
        world.model.last_request().said().concat()
    })
    .await;
}

#[tokio::test]
async fn another_jobs_output() {
    let world = World::stopped().await;
    world.cli(&["cron", "create", "every 2h", "Gather", "--name", "first"]).await.success();
    world
        .cli(&["cron", "create", "every 2h", "Sum up", "--name", "second", "--context-from", "first"])
        .await
        .success();
    edge(8000, "qq", "q…", async |n| {
        for (job, answer) in [("first", letters(n)), ("second", "Read.".to_owned())] {
            world.model.will_say(&answer);
            world.cli(&["cron", "run", job]).await.success();
        }
        world.model.last_request().said().concat()
    })
    .await;
}
