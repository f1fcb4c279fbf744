//! Limits of days, tried by backdating what is stored, and waits that are let run out.

use std::fs::File;

use chrono::{TimeDelta, Utc};
use ring::hmac;

use super::{copy_rows, count, edge, run};
use crate::harness::{ADA, BOB, EVE, Fault, Words, World, eventually};

/// Ten minutes short of so many days ago, and just past them, as the store writes times.
fn around(days: i64) -> [i64; 2] {
    let limit = Utc::now() - TimeDelta::days(days);
    [(limit + TimeDelta::minutes(10)).timestamp_millis(), limit.timestamp_millis() - 1]
}

#[tokio::test]
async fn a_finished_job() {
    let mut world = World::stopped().await;
    for (prompt, time) in ["Young", "Old"].into_iter().zip(around(30)) {
        world.cli(&["cron", "create", "every 2h", prompt]).await.success();
        let finish = "UPDATE jobs SET state = 'completed', next_run_at = NULL, state_since = ? WHERE state = 'scheduled'";
        world.home.database().execute(finish, [time]).unwrap();
    }
    world.daemon.start().await;
    eventually("a job to go", async || (count(&world, "SELECT count(*) FROM jobs") < 2).then_some(())).await;
    world.daemon.stop().await;
    assert_eq!(count(&world, "SELECT count(*) FROM jobs WHERE plan LIKE '%Young%'"), 1);
}

#[tokio::test]
async fn runs_on_record() {
    let world = World::stopped().await;
    world.cli(&["cron", "create", "every 2h", "Rest", "--name", "rest"]).await.success();
    let runs = "INSERT INTO job_runs (job_id, slot, slots, status, started_at, ended_at)
        SELECT id, n, 1, 'ok', n, n FROM jobs, copies";
    copy_rows(&world, 199, runs);
    for oldest in [1, 2] {
        world.cli(&["cron", "run", "rest"]).await.success();
        assert_eq!(count(&world, "SELECT count(*) FROM job_runs"), 200);
        assert_eq!(count(&world, "SELECT min(slot) FROM job_runs"), oldest);
    }
}

#[tokio::test]
async fn a_log_in_to_the_dashboard() {
    let world = World::start().await;
    let (before, mut browser, after) = (Utc::now(), world.browser().await, Utc::now());
    let (name, ticket) = browser.cookie.split_once('=').unwrap();
    let (name, expiry) = (name.to_owned(), ticket.split_once('.').unwrap().0.parse::<i64>().unwrap());
    assert!((before.timestamp()..=after.timestamp()).contains(&(expiry - 30 * 86_400)));

    // The cookies that log-ins of a month ago would have left.
    let key = hmac::Key::new(hmac::HMAC_SHA256, browser.token.as_bytes());
    for (time, status) in around(0).into_iter().zip([200, 401]) {
        let expiry = time / 1000;
        let signature = hex::encode(hmac::sign(&key, format!("log-in until {expiry}").as_bytes()));
        browser.cookie = format!("{name}={expiry}.{signature}");
        browser.get("/api/overview").await.is(status);
    }
}

#[tokio::test]
#[ignore = "waits a minute for the first upkeep"]
async fn idle_conversations_and_parked_replies() {
    let mut world = World::start().await;
    let people = [world.telegram.dm(ADA), world.telegram.dm(BOB)];
    world.telegram.inject(Fault::Error(403, "Forbidden: bot was blocked by the user").on("sendMessage"));
    people.iter().for_each(|person| _ = person.says("Hello"));
    let parked = "SELECT count(*) FROM outbox WHERE state = 'parked'";
    eventually("answers and notices to be parked", async || (count(&world, parked) == 4).then_some(())).await;
    world.daemon.stop().await;

    for ((user, idle), ended) in [ADA, BOB].into_iter().zip(around(90)).zip(around(30)) {
        let database = world.home.database();
        database
            .execute("UPDATE sessions SET active_at = ? WHERE key LIKE '%:' || ?", [idle, user.id])
            .unwrap();
        database.execute("UPDATE outbox SET ended_at = ? WHERE chat = '' || ?", [ended, user.id]).unwrap();
    }
    world.home.set("sessions.auto_prune", true);
    world.daemon.start().await;

    world.daemon.logs("1 old conversation(s)").await;
    assert_eq!(count(&world, "SELECT count(*) FROM sessions WHERE key LIKE '%:7101'"), 1);
    assert_eq!((count(&world, parked), count(&world, &format!("{parked} AND chat = '7101'"))), (2, 2));
}

#[tokio::test]
#[ignore = "waits 10 s for each lock"]
async fn locks_that_another_process_holds() {
    let world = World::stopped().await;
    let create = ["cron", "create", "every 2h", "Rest"];
    let set = ["config", "set", "agent.max_turns", "5"];
    world.cli(&create).await.success();
    let (database, folder) = (world.home.database(), File::open(world.home.path("")).unwrap());

    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    run(&world, &create).await.has("locked").has("try again").lacks("exit 0");
    drop(database);
    folder.lock().unwrap();
    run(&world, &set).await.has("another process").has("try again").lacks("exit 0");
    drop(folder);
    world.cli(&create).await.success();
    world.cli(&set).await.success();
}

#[tokio::test]
async fn pairing_requests_and_their_codes() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOWED_USERS", "");
    world.daemon.start().await;
    let eve = world.telegram.dm(EVE);
    let backdate = |minutes: usize| {
        let time = (Utc::now() - TimeDelta::minutes(minutes as i64)).timestamp_millis();
        world.home.database().execute("UPDATE pairings SET requested_at = ?", [time]).unwrap();
    };
    let code_of = |user: i64| -> String {
        let query = "SELECT code FROM pairings WHERE user_id = '' || ?";
        world.home.database().query_row(query, [user], |row| row.get(0)).unwrap()
    };
    eve.asks("Let me in").await.has("pairing code");
    let first = code_of(EVE.id);

    backdate(9);
    eve.says("Please");
    world.telegram.dm(BOB).asks("Me too").await.has("pairing code");
    assert_eq!((code_of(EVE.id), eve.screen().len()), (first.clone(), 1));
    backdate(10);
    eve.asks("Please").await.has("pairing code").lacks(&first);

    edge(59, "exit 0", "exit 1*codes last an hour", async |minutes| {
        backdate(minutes);
        let user = if minutes == 59 { EVE } else { BOB };
        run(&world, &["pairing", "approve", "telegram", &code_of(user.id)]).await
    })
    .await;
}
