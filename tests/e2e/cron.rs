//! Scheduled jobs and reminders. The scheduler's arithmetic is tested on a simulated clock, beside its code.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Fault, LongCommand, Person, Reply, Words, World, eventually};

const TO_ADA: [&str; 2] = ["--deliver", "telegram:7101"];

async fn create(world: &World, name: &str, arguments: &[&str]) {
    world
        .cli(&[&["cron", "create", "every 1d", "--name", name], &TO_ADA[..], arguments].concat())
        .await
        .success();
}

async fn job(world: &World, name: &str) -> Value {
    let jobs = world.cli(&["cron", "list", "--all", "--json"]).await.list();
    jobs.into_iter().find(|job| job["name"] == name).unwrap()
}

/// Moves every scheduled job's next slot into the past.
fn overdue(world: &World, minutes: i64) {
    let sql = "UPDATE jobs SET next_run_at = (unixepoch() - ? * 60) * 1000 WHERE state = 'scheduled'";
    world.home.database().execute(sql, [minutes]).unwrap();
}

async fn tool(world: &World, person: &Person, arguments: Value) -> String {
    world.model.will_call("cronjob", arguments);
    world.model.will_say("Done.");
    person.asks("@pbot see to it").await.has("Done.");
    world.model.last_request().result()
}

#[tokio::test]
async fn a_job_from_the_shell_wakes_the_gateway_and_runs_in_a_session_of_its_own() {
    let world = World::start_with(json!({"timezone": "Asia/Kathmandu"})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("My secret is plums").await;
    world.model.will_say("Rain at noon.");
    let soon = (chrono::Utc::now() + chrono::TimeDelta::seconds(5)).to_rfc3339();
    let made = world
        .cli(&["cron", "create", &soon, "Brief me", "--name", "Briefing", "--deliver", "telegram"])
        .await;
    made.success().has("Asia/Kathmandu");

    ada.hears("Rain at noon.").await.has("Briefing");
    let request = world.model.last_request();
    request.body.to_string().has("Brief me").has("unattended").lacks("plums");
    assert!(request.tools().contains(&"terminal"));
    assert!(!["cronjob", "clarify", "send_message"].iter().any(|tool| request.tools().contains(tool)));
    ada.asks("What was that?").await;
    world.model.last_request().texts("user").last().unwrap().has("Rain at noon.");

    let job = job(&world, "Briefing").await;
    assert_eq!(
        [&job["state"], &job["last_status"], &job["last_delivery_status"]],
        ["completed", "ok", "delivered"]
    );
    assert_eq!(
        world.cli(&["sessions", "list", "--source", "cron", "--json"]).await.list()[0]["title"],
        "Briefing"
    );
    ada.asks("/sessions").await.lacks("Briefing");
}

#[tokio::test]
async fn a_reminder_needs_no_model_and_can_be_snoozed() {
    let world = World::start().await;
    let bob = world.telegram.dm(BOB);
    let words = "Stretch *now* MEDIA:/etc/hostname";
    let reminder =
        json!({"action": "create", "schedule": "tomorrow 9am", "reminder": words, "prompt": "", "model": ""});
    tool(&world, &bob, reminder).await.has("09:00");
    let calls = world.model.calls();
    overdue(&world, 1);
    world.cli(&["cron", "tick"]).await.success();

    let post = bob.next().await;
    assert_eq!(post.text, words);
    bob.presses(&post, "1 hour");
    eventually("the snooze", async || bob.now_reads(&post).mentions("Snoozed until").then_some(())).await;
    assert_eq!(world.cli(&["cron", "list", "--json"]).await.list().len(), 1);
    assert_eq!((world.model.calls(), world.sessions().await.len()), (calls, 1));

    overdue(&world, 500);
    world.cli(&["cron", "status"]).await.success();
    bob.hears("missed this reminder").await.has("Stretch");
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_its_reason() {
    let world = World::stopped().await;
    world.home.write("outside.sh", "");
    world.home.write("scripts/other.sh", "");
    for (arguments, reason) in [
        (&["61 * * * *", "x"][..], "minute"),
        (&["0 0 30 2 *", "x"], "never"),
        (&["2020-01-01T00:00", "x"], "past"),
        (&["1h"], "nothing to do"),
        (&["1h", "x", "--deliver", "telegarm"], "\"telegram\""),
        (&["1h", "x", "--timezone", "Europe/Berln"], "Europe/Berlin"),
        (&["1h", "x", "--no-agent"], "needs a script"),
        (&["1h", "x", "--script", "../outside.sh"], "no script"),
        (&["1h", "x", "--toolsets", "wbe"], "no toolset"),
        (&["1h", "x", "--provider", "openruoter"], "openrouter"),
        (&["1h", "x", "--workdir", "relative"], "full path"),
    ] {
        world.cli(&[&["cron", "create"], arguments].concat()).await.exits(2).has(reason);
    }
    assert!(world.cli(&["cron", "list", "--all", "--json"]).await.list().is_empty());
    world.cli(&["cron", "pause", "nothing"]).await.exits(1).has("no job");
    let next = [
        "cron",
        "next",
        "0 9 * * 1-5",
        "--from",
        "2027-03-26T08:00",
        "--timezone",
        "Europe/Berlin",
        "--count",
        "2",
    ];
    assert_eq!(world.cli(&next).await.success(), "2027-03-26T09:00:00+01:00\n2027-03-29T09:00:00+02:00\n");
}

#[tokio::test]
async fn without_a_gateway_a_tick_catches_up_once_or_records_a_miss() {
    let world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    create(&world, "water", &["Which beds?", "--model", "small", "--toolsets", "web"]).await;
    world.home.write("workspace/beds.txt", "north bed");
    world.model.will_say("The tomatoes.\nMEDIA:beds.txt");
    overdue(&world, 3);
    world.cli(&["cron", "list"]).await.success().has("water");
    world.cli(&["cron", "tick"]).await.success().has("ok, delivered");
    ada.hears("The tomatoes.").await.lacks("MEDIA");
    assert_eq!(world.telegram.calls("sendDocument").len(), 1);
    assert!(!world.model.last_request().tools().contains(&"terminal"));
    assert_eq!(world.model.last_request().body["model"], "small");
    world.cli(&["cron", "tick"]).await.success().has("Nothing was due");

    overdue(&world, 300);
    world.cli(&["cron", "tick"]).await.success();
    let runs = world.cli(&["cron", "runs", "water", "--json"]).await.list();
    assert_eq!(runs.iter().map(|run| &run["status"]).collect::<Vec<_>>(), ["missed", "ok"]);
    assert_eq!((world.model.calls(), world.telegram.calls("getUpdates").len()), (1, 0));
}

#[tokio::test]
async fn a_slot_that_passed_during_downtime_runs_once_though_its_run_is_cut() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    create(&world, "report", &["Sum up"]).await;
    overdue(&world, 2);
    assert_eq!(job(&world, "report").await, job(&world, "report").await);
    let thinking = world.model.will_hold(Reply::say("Lost."));
    world.model.will_say("All summed up.");

    world.daemon.start().await;
    thinking.reached().await;
    world.daemon.kill().await;
    world.daemon.start().await;

    ada.hears("All summed up.").await;
    world.daemon.stop().await;
    world.cli(&["cron", "tick"]).await.success().has("Nothing was due");
    assert_eq!(
        (world.cli(&["cron", "runs", "report", "--json"]).await.list().len(), world.model.calls()),
        (1, 2)
    );
}

#[tokio::test]
async fn scripts_feed_gate_or_replace_the_model() {
    let world = World::start_with(json!({"cron.wrap_response": false, "cron.output_retention": 2})).await;
    let ada = world.telegram.dm(ADA);
    world.home.write("scripts/tank.sh", "echo \"tank 62% ${TELEGRAM_BOT_TOKEN:-clean}\"");
    create(&world, "tank", &["--script", "tank.sh", "--no-agent"]).await;
    create(&world, "advice", &["Advise"]).await;
    for _ in 0..3 {
        world.cli(&["cron", "run", "tank"]).await.success();
        assert_eq!(ada.next().await.text, "tank 62% clean");
    }
    let folder =
        world.home.path(&format!("cron/output/{}", job(&world, "tank").await["id"].as_str().unwrap()));
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    assert!(files.len() == 2 && files.iter().all(|file| file.mentions("tank 62%")), "{files:?}");

    world.home.write("scripts/gate.sh", "echo calm; echo '{\"wakeAgent\": false}'");
    world.cli(&["cron", "edit", "advice", "--script", "gate.sh", "--context-from", "tank"]).await.success();
    world.cli(&["cron", "run", "advice"]).await.success().has("nothing sent");
    assert_eq!(world.model.calls(), 0);
    world.home.write("scripts/gate.sh", "echo frost");
    world.model.will_say("Nothing new.\n[SILENT]");
    world.cli(&["cron", "run", "advice"]).await.success().has("nothing sent");
    world.model.last_request().texts("user")[0].has("frost").has("tank 62%").has("Advise");
    ada.asks("still there?").await.has("echo:");
}

#[tokio::test]
async fn a_failure_is_told_once_and_so_is_the_recovery() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("scripts/backup.sh", "echo 'disk gone' >&2; exit 3");
    create(&world, "backup", &["--script", "backup.sh", "--no-agent"]).await;
    for _ in 0..2 {
        world.cli(&["cron", "run", "backup"]).await.exits(1);
    }
    ada.hears("disk gone").await.has("backup");
    world.cli(&["cron", "status"]).await.success().has("Failing: backup");
    world.home.write("scripts/backup.sh", "if true; then\r\n  true\r\nfi\r\n");
    world.cli(&["cron", "run", "backup"]).await.stdout.has("CRLF");
    world.home.write("scripts/backup.sh", "true");
    for _ in 0..2 {
        world.cli(&["cron", "run", "backup"]).await.success();
    }
    ada.hears("works again").await;
    ada.asks("good").await.has("echo:");
}

#[tokio::test]
async fn a_crash_resumes_the_turn_and_never_repeats_the_script() {
    let mut world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("scripts/count.sh", "echo run >> ../counted; echo figures");
    create(&world, "report", &["Sum up", "--script", "count.sh"]).await;
    let hold = world.model.will_hold(Reply::say("Lost."));
    ada.asks("/cron run report").await.has("Started");
    hold.reached().await;
    ada.asks("/cron run report").await.has("running already");
    world.daemon.kill().await;
    world.model.will_say("All summed up.");
    world.daemon.start().await;
    ada.hears_up_to("All summed up.").await;
    assert_eq!(world.home.read("counted"), "run\n");

    let mut script = LongCommand::new(&world.home);
    world.home.write("scripts/count.sh", format!("cd ../workspace; {}", LongCommand::SCRIPT));
    ada.asks("/cron run report").await.has("Started");
    script.started().await;
    world.daemon.kill().await;
    script.ended().await;
    world.daemon.start().await;
    ada.hears_up_to("interrupted").await;
    assert_eq!(script.runs(&world.home), 1);
}

#[tokio::test]
async fn a_gateway_takes_over_from_the_shell_and_removing_a_job_stops_its_run() {
    let mut world = World::stopped().await;
    let ada = world.telegram.dm(ADA);
    create(&world, "slow", &["Ponder"]).await;
    let hold = world.model.will_hold(Reply::say("Lost."));
    world.model.will_say("Pondered.");
    let mut shell = world.daemon.twin();
    shell.spawn(&["cron", "run", "slow"]);
    hold.reached().await;
    world.daemon.start().await;
    ada.hears("Pondered.").await;

    let mut command = LongCommand::new(&world.home);
    world.model.will(command.call());
    ada.asks("/cron run slow").await.has("Started");
    command.started().await;
    world.cli(&["cron", "remove", "slow"]).await.success();
    command.ended().await;
    ada.asks("quiet?").await.has("echo:");
}

#[tokio::test]
async fn a_job_keeps_its_topic_and_only_a_failed_send_is_retried() {
    let world = World::start().await;
    let (topic, ada) = (world.telegram.topic(ADA, 7), world.telegram.dm(ADA));
    tool(
        &world,
        &topic,
        json!({"action": "create", "schedule": "@daily", "prompt": "Report", "name": "report"}),
    )
    .await;
    ada.chats("elsewhere").await;
    world.telegram.inject(Fault::SERVER_ERROR.on("sendMessage").in_chat_of(&topic));
    let calls = world.model.calls();
    world.model.will_say("All quiet.");
    ada.asks("/cron run report").await.has("Started");

    let failing = async || {
        Some(job(&world, "report").await).filter(|job| job["last_delivery_status"] == "failed_retrying")
    };
    assert_eq!(eventually("a failed delivery", failing).await["last_status"], "ok");
    world.telegram.heal();
    topic.hears("All quiet.").await;
    assert_eq!(world.model.calls(), calls + 1);
}

#[tokio::test]
async fn a_refused_delivery_is_a_failure_and_its_creator_hears_once() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("hello").await;
    world.telegram.inject(
        Fault::Error(403, "Forbidden: bot was blocked by the user").on("sendMessage").in_chat_of(&bob),
    );
    world
        .cli(&["cron", "create", "@daily", "--reminder", "Bins", "--deliver", "telegram:7102"])
        .await
        .success();
    for _ in 0..2 {
        world.cli(&["cron", "run", "bins"]).await.stdout.has("ok, delivery failed (").has("blocked");
    }
    ada.hears("could not deliver").await;
    ada.asks("I see").await.has("echo:");
}

#[tokio::test]
async fn members_have_only_their_own_jobs_and_only_while_they_are_members() {
    let settings = json!({"cron.member_max_jobs": 1, "platform_toolsets.telegram": ["cronjob", "web"]});
    let mut world = World::start_with(settings).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    world.home.write("scripts/x.sh", "true");
    ada.asks("/cron add “every 2h” Check the safe").await.has("Created");
    let adas = job(&world, "Check the safe").await["id"].clone();
    for (extra, reason) in [
        (json!({"script": "x.sh"}), "only an owner"),
        (json!({"deliver": "telegram:7101"}), "own private chat"),
        (json!({"schedule": "0,5 9 * * *"}), "at most every 15"),
        (json!({"context_from": [adas]}), "no job"),
        (json!({"action": "remove", "job_id": adas}), "no job"),
        (json!({"name": "news"}), "Created"),
        (json!({}), "limit is 1"),
        (json!({"action": "list"}), "1 job(s)"),
    ] {
        let mut arguments = json!({"action": "create", "schedule": "@daily", "prompt": "Read the news"});
        arguments.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        tool(&world, &bob, arguments).await.has(reason).lacks("the safe");
    }
    world.model.will_say("No news.");
    world.cli(&["cron", "run", "news"]).await.success();
    bob.hears("No news.").await;
    assert!(!world.model.last_request().tools().contains(&"terminal"));

    let list = ada.asks("/cron").await.has("safe").lacks("news").clone();
    ada.presses(&list, "Pause 1");
    let paused =
        eventually("the pause", async || Some(ada.now_reads(&list)).filter(|post| post.mentions("paused")))
            .await;
    ada.presses(&paused, "Delete 1");
    eventually("the removal", async || ada.now_reads(&list).mentions("no scheduled jobs").then_some(()))
        .await;

    world.home.set_env("TELEGRAM_ALLOWED_USERS", "7101");
    world.daemon.restart().await;
    let (calls, seen) = (world.model.calls(), bob.screen());
    world.cli(&["cron", "run", "news"]).await.exits(1);
    assert_eq!(job(&world, "news").await["state"], "paused");
    ada.hears_up_to("has lost their role").await;
    assert_eq!((world.model.calls(), bob.screen()), (calls, seen));
}

#[tokio::test]
async fn cron_mode_decides_what_would_need_approval() {
    let world = World::stopped().await;
    world.home.write("workspace/sub/keep", "");
    world.telegram.dm(ADA);
    let folder = world.home.path("workspace/sub");
    create(&world, "tidy", &["Tidy up", "--workdir", folder.to_str().unwrap()]).await;
    for (mode, ran) in [("deny", false), ("approve", true)] {
        world.home.set("approvals.cron_mode", mode);
        world.model.will_call("terminal", json!({"command": "touch ran; rm -rf scratch"}));
        world.model.will_say("Finished.");
        world.cli(&["cron", "run", "tidy"]).await.success();
        assert_eq!(folder.join("ran").exists(), ran, "{}", world.model.last_request().result());
    }
}

#[tokio::test]
async fn only_an_owners_always_lets_a_job_leave_the_sandbox() {
    let world = World::start_with(json!({"approvals.cron_mode": "approve"})).await;
    let ada = world.telegram.dm(ADA);
    world.home.write("outside.txt", "three containers");
    let command = format!("cat {}", world.home.path("outside.txt").display());
    let script = || {
        world.model.will_call("terminal", json!({"command": command, "unconfined": true}));
        world.model.will_say("Finished.");
    };
    let run = async |name: &str| {
        script();
        world.cli(&["cron", "run", name]).await.success();
        ada.hears("Finished.").await;
        world.model.last_request().result()
    };
    create(&world, "shell", &["Count them"]).await;
    ada.asks("/cron add @daily chat").await.has("Created");
    run("shell").await.has("Always").lacks("three containers");

    script();
    let question = ada.asks("Count them").await.has("May I run").clone();
    ada.presses(&question, "Always");
    ada.hears("Finished.").await;
    run("shell").await.has("three containers");
    run("chat").await.has("three containers");
}

#[tokio::test]
async fn a_script_that_hangs_is_ended_with_its_children() {
    let world = World::start_with(json!({"cron.script_timeout_seconds": 2})).await;
    let ada = world.telegram.dm(ADA);
    let mut script = LongCommand::new(&world.home);
    world.home.write("scripts/hang.sh", format!("cd ../workspace; {}", LongCommand::SCRIPT));
    create(&world, "hang", &["--script", "hang.sh", "--no-agent"]).await;
    ada.asks("/cron run hang").await.has("Started");
    script.started().await;
    ada.hears("timed out after 2 s").await;
    script.ended().await;

    world.home.write("workspace/chart.txt", "rising");
    world.home.write("scripts/hang.sh", "echo Back; echo MEDIA:chart.txt");
    world.cli(&["cron", "run", "hang"]).await.success().has("ok, delivered");
    assert_eq!(world.telegram.calls("sendDocument").len(), 1);
}

#[tokio::test]
async fn tasks_wait_for_a_seat_also_across_a_reload_but_reminders_do_not_and_mirroring_can_be_off() {
    let world = World::start_with(json!({"cron.max_parallel_jobs": 1, "cron.mirror_delivery": false})).await;
    let ada = world.telegram.dm(ADA);
    create(&world, "first", &["Ponder"]).await;
    create(&world, "second", &["Muse"]).await;
    ada.chats("hello").await;
    world.cli(&["cron", "create", "@daily", "--name", "bins", "--reminder", "Bins out"]).await.success();
    let calls = world.model.calls();
    let hold = world.model.will_hold(Reply::say("Pondered."));
    world.model.will_say("Mused.");
    ada.asks("/cron run first").await.has("Started");
    hold.reached().await;
    ada.asks("/reload").await;
    ada.asks("/cron run second").await.has("Started");
    world.cli(&["cron", "run", "bins"]).await.success();
    ada.hears("Bins out").await;
    ada.asks("/agents").await.has("waiting");
    assert_eq!(world.model.calls(), calls + 1);

    hold.release();
    ada.hears("Pondered.").await;
    ada.hears("Mused.").await;
    ada.asks("What was that?").await;
    world.model.last_request().body.to_string().lacks("Mused.").lacks("Bins out");
}
