//! Scheduled jobs and the heartbeat.

use chrono::{TimeDelta, Utc};
use serde_json::json;

use super::{KIB, copy_rows, count, edge, letters, numbered, run};
use crate::harness::{ADA, BOB, Reply, Words, World, eventually};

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

#[tokio::test]
async fn jobs_at_once() {
    let mut world = World::stopped().await;
    world.cli(&["cron", "create", "every 1d", "Rest", "--deliver", "local"]).await.success();
    let jobs = "INSERT INTO jobs (id, scope, creator, plan, state, zone, runs_begun, created_at, state_since)
        SELECT n, scope, creator, plan, state, zone, 0, 0, 0 FROM jobs, copies";
    copy_rows(&world, 32, jobs);
    world.home.database().execute("UPDATE jobs SET next_run_at = unixepoch() * 1000", []).unwrap();
    let holds = numbered(32, |_| world.model.will_hold(Reply::say("Done.")));
    world.daemon.start().await;
    for hold in &holds {
        hold.reached().await;
    }

    world.telegram.dm(ADA).chats("Turns go on").await;
    assert_eq!((count(&world, "SELECT count(*) FROM job_runs"), world.model.calls()), (33, 33));
    holds[0].release();
    let ended = || count(&world, "SELECT count(*) FROM job_runs WHERE status = 'ok'");
    eventually("the last job's end", async || (ended() == 2).then_some(())).await;
}

#[tokio::test]
async fn a_late_run() {
    let mut world = World::stopped().await;
    for minutes in [110, 120] {
        let name = minutes.to_string();
        world.cli(&["cron", "create", "every 1d", "Rest", "--name", &name]).await.success();
        let slot = (Utc::now() - TimeDelta::minutes(minutes)).timestamp_millis() - 1;
        let backdate = "UPDATE jobs SET next_run_at = ? WHERE next_run_at > unixepoch() * 1000";
        world.home.database().execute(backdate, [slot]).unwrap();
    }
    world.daemon.start().await;
    let ended = || count(&world, "SELECT count(*) FROM job_runs WHERE status != 'running'");
    eventually("both records", async || (ended() == 2).then_some(())).await;

    for job in world.cli(&["cron", "list", "--json"]).await.list() {
        assert_eq!(job["last_status"], if job["name"] == "110" { "ok" } else { "missed" });
    }
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn output_files() {
    let world = World::stopped().await;
    world.cli(&["cron", "create", "every 2h", "Rest", "--name", "rest"]).await.success();
    let job = world.cli(&["cron", "list", "--json"]).await.list().remove(0);
    let folder = format!("cron/output/{}", job["id"].as_str().unwrap());
    let old = |n: usize| format!("{folder}/2020-01-01_00-00-{n:02}.md");
    (0..49).for_each(|n| world.home.write(&old(n), "Rested."));

    for has_oldest in [true, false] {
        world.cli(&["cron", "run", "rest"]).await.success();
        assert_eq!(world.home.path(&folder).read_dir().unwrap().count(), 50);
        assert_eq!(world.home.path(&old(0)).exists(), has_oldest);
    }
}
