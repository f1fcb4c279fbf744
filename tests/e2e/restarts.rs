//! Stops, crashes, and other processes on the same home.

use futures_util::future::join_all;

use crate::harness::{ADA, Fault, LongCommand, Reply, Words, World};

#[tokio::test]
async fn a_stored_reply_is_sent_after_a_crash_without_a_new_model_call() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say("Thursday at nine.");
    world.telegram.inject(Fault::RateLimit(1).on("sendMessage"));

    ada.says("When is the dentist?");
    world.telegram.failed("sendMessage", 1).await;
    world.daemon.kill().await;
    world.telegram.heal();
    world.daemon.start().await;

    ada.hears("Thursday at nine.").await;
    assert_eq!(world.model.calls(), 1, "the turn must not run twice");
    ada.chats("Thanks").await;
}

#[tokio::test]
async fn a_wait_that_was_stored_under_a_wrong_clock_holds_no_reply() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::RateLimit(1).on("sendMessage"));
    ada.says("Hello");
    world.telegram.failed("sendMessage", 1).await;
    world.daemon.stop().await;
    let in_a_year = (chrono::Utc::now() + chrono::TimeDelta::days(365)).timestamp_millis();
    assert_eq!(world.home.database().execute("UPDATE outbox SET not_before = ?", [in_a_year]), Ok(1));

    world.telegram.heal();
    world.daemon.start().await;

    ada.hears("echo: Hello").await;
}

#[tokio::test]
async fn a_turn_cut_by_a_crash_resumes_from_its_last_step() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let command = LongCommand::new(&world.home);
    command.finish(&world.home);
    world.model.will(command.call());
    let thinking = world.model.will_hold(Reply::say("Never heard."));

    ada.says("Do the work");
    thinking.reached().await;
    world.daemon.kill().await;
    world.daemon.start().await;

    ada.hears("echo: Do the work").await;
    let requests = world.model.requests();
    assert_eq!(requests[2].body, requests[1].body);
    requests[2].result().has("the work is done");
    assert_eq!(command.runs(&world.home), 1);
}

#[tokio::test]
async fn a_tool_cut_by_a_crash_is_not_run_again() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let mut command = LongCommand::new(&world.home);
    world.model.will(command.call());

    ada.says("Do the work");
    command.started().await;
    world.daemon.kill().await;
    world.daemon.start().await;

    ada.hears("echo: Do the work").await;
    world.model.last_request().result().has("outcome unknown");
    ada.chats("And now?").await;
    assert_eq!(command.runs(&world.home), 1);
}

#[tokio::test]
async fn a_turn_that_dies_again_and_again_is_parked_with_a_word() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let mut attempt = world.model.will_hold(Reply::say("Never heard."));
    ada.says("This one is cursed");

    let notice = loop {
        tokio::select! {
            notice = ada.next() => break notice,
            () = attempt.reached() => assert!(world.model.calls() < 10, "it is never parked"),
        }
        world.daemon.kill().await;
        attempt = world.model.will_hold(Reply::say("Welcome back."));
        world.daemon.start().await;
    };

    notice.has("/retry");
    assert_eq!(world.model.calls(), 4, "it deserves three tries, and one alone");
    assert_eq!(world.exit_reasons().await, ["parked"]);
    attempt.release();
    ada.asks("Hello").await.has("Welcome back.");
}

#[tokio::test]
async fn sigterm_does_not_wait_for_the_model_and_the_turn_resumes() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let mut thinking = world.model.will_hold(Reply::say("Never heard."));
    ada.says("Think hard");

    // Clean stops do not count against a turn, however many there are.
    for _ in 0..5 {
        thinking.reached().await;
        thinking = world.model.will_hold(Reply::say("Done."));
        world.daemon.restart().await;
    }
    thinking.release();

    ada.hears("Done.").await;
    assert_eq!(world.model.last_request().said(), ["Think hard"]);
    assert_eq!(world.exit_reasons().await, ["answered"]);
}

#[tokio::test]
async fn sigterm_ends_a_running_command_and_its_children() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let mut command = LongCommand::new(&world.home);
    world.model.will(command.call());
    ada.says("Do the work");
    command.started().await;

    world.daemon.stop().await;
    command.ended().await;
    world.daemon.start().await;

    ada.hears("echo: Do the work").await;
    assert_eq!(command.runs(&world.home), 1);
}

#[tokio::test]
async fn sigterm_does_not_wait_for_a_send_that_hangs() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.telegram.inject(Fault::Stall.on("sendMessage").times(1));
    ada.says("Hello");
    world.telegram.failed("sendMessage", 1).await;

    world.daemon.restart().await;

    ada.hears("echo: Hello").await.has("may be a repeat");
}

#[tokio::test]
async fn a_second_gateway_on_one_home_is_refused() {
    let world = World::start().await;

    world.cli(&["gateway", "run"]).await.exits(1).has("already");

    world.telegram.dm(ADA).chats("Still there?").await;
}

#[tokio::test]
async fn the_gateway_and_shells_write_together_and_a_kill_loses_no_commit() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    let prompts = ["Shell 1", "Shell 2", "Shell 3", "Shell 4"];

    let shells = join_all(prompts.map(async |prompt| world.cli(&["-z", prompt]).await.success()));
    let chat = async {
        for text in ["Chat 1", "Chat 2", "Chat 3"] {
            ada.chats(text).await;
        }
    };
    tokio::join!(shells, chat);
    world.daemon.kill().await;

    assert_eq!(world.exit_reasons().await, ["answered"; 7]);
    let verdict: String =
        world.home.database().query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
}

#[tokio::test]
async fn a_killed_shell_and_upkeep_leave_the_log_of_a_live_database_alone() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("One").await;
    let log = std::fs::File::open(world.home.path("petasos.db-wal")).unwrap();
    world
        .cli(&["cron", "create", "every 1d", "Sum up", "--name", "report", "--deliver", "local"])
        .await
        .success();
    let (mut shell, thinking) = (world.daemon.twin(), world.model.will_hold(Reply::say("Never heard.")));
    shell.spawn(&["-z", "Think hard"]);
    thinking.reached().await;

    tokio::join!(shell.kill(), ada.chats("Two"), async {
        world.cli(&["cron", "run", "report"]).await.success()
    });
    for command in
        [&["doctor", "--fix"][..], &["backup"], &["sessions", "prune", "--yes"], &["gateway", "run"]]
    {
        world.cli(command).await;
    }
    ada.chats("Three").await;
    world.daemon.kill().await;

    assert_eq!(std::os::unix::fs::MetadataExt::nlink(&log.metadata().unwrap()), 1);
    assert_eq!(world.exit_reasons().await.iter().filter(|reason| *reason == "answered").count(), 4);
}

#[tokio::test]
async fn shells_can_create_the_database_together() {
    let world = World::stopped().await;

    join_all(["A", "B", "C", "D"].map(async |prompt| world.cli(&["-z", prompt]).await.success())).await;

    assert_eq!(world.sessions().await.len(), 4);
}

#[tokio::test]
async fn a_starting_gateway_leaves_the_turn_of_a_live_shell_alone() {
    let world = World::stopped().await;
    let thinking = world.model.will_hold(Reply::say("For the shell."));
    let mut gateway = world.daemon.twin();

    let meanwhile = async {
        thinking.reached().await;
        gateway.start().await;
        world.telegram.dm(ADA).chats("Hello").await;
        thinking.release();
    };
    let (shell, ()) = tokio::join!(world.cli(&["-z", "Think hard"]), meanwhile);

    shell.success().has("For the shell.");
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn a_damaged_database_is_reported_and_left_untouched() {
    let world = World::stopped().await;
    let damage = "This is not a database. ".repeat(100);
    world.home.write("petasos.db", &damage);

    world.cli(&["gateway", "run"]).await.exits(1).has("petasos.db");

    assert_eq!(world.home.read("petasos.db"), damage);
}

#[tokio::test]
async fn a_database_from_a_newer_version_is_refused() {
    let world = World::stopped().await;
    world.cli(&["-z", "Hello"]).await.success();
    world.home.database().pragma_update(None, "user_version", 9999).unwrap();

    world.cli(&["gateway", "run"]).await.exits(1).has("newer");

    let version: i64 =
        world.home.database().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    assert_eq!(version, 9999);
}
