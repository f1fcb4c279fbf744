//! Sub-agents.

use serde_json::{Value, json};

use crate::harness::model::Hold;
use crate::harness::{ADA, BOB, LongCommand, Model, Reply, Request, Words, World, eventually, model};

const TOOL: &str = "delegate_task";
const RISKY: &str = "echo ran >> runs; rm -rf scratch";

fn is_child(request: &Request) -> bool {
    request.system().mentions("You are a sub-agent")
}

fn children(world: &World) -> Vec<Request> {
    world.model.requests().into_iter().filter(is_child).collect()
}

fn goal(request: &Request) -> String {
    request.said()[0].lines().next().unwrap().to_owned()
}

fn steps(request: &Request) -> usize {
    request.texts("tool").len()
}

fn tasks(count: usize) -> Value {
    (0..count).map(|number| json!({"goal": format!("Task {number}")})).collect()
}

/// The conversation's agent delegates once and says "Done."; `child` answers for the sub-agents.
fn delegates(world: &World, arguments: Value, child: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
    world.model.will_call(TOOL, arguments);
    world
        .model
        .otherwise(move |request| if is_child(request) { child(request) } else { Reply::say("Done.") });
}

/// A child that makes one call, and reports its result.
fn tries(tool: &'static str, arguments: Value) -> impl Fn(&Request) -> Reply {
    move |request| match steps(request) {
        0 => Reply::call(tool, arguments.clone()),
        _ => Reply::say(&request.result()),
    }
}

/// A child that works for as long as it may.
fn toils(request: &Request) -> Reply {
    match request.body["tool_choice"] == "none" {
        true => Reply::say("Half done."),
        false => {
            Reply::call("todo", json!({"todos": [{"id": steps(request).to_string(), "content": "More"}]}))
        }
    }
}

fn results(world: &World) -> Vec<Value> {
    let report: Value = serde_json::from_str(&world.model.last_request().result()).unwrap();
    report["results"].as_array().unwrap().clone()
}

fn reasons(world: &World) -> Vec<String> {
    results(world).iter().map(|result| result["exit_reason"].as_str().unwrap().to_owned()).collect()
}

fn summary(world: &World) -> String {
    results(world)[0]["summary"].as_str().unwrap().to_owned()
}

async fn until_children_called(world: &World, times: usize) {
    eventually("the sub-agents' requests", async || (children(world).len() >= times).then_some(())).await;
}

#[tokio::test]
async fn a_child_starts_afresh_and_only_its_summary_returns_with_one_turn_slot() {
    let world = World::start_with(json!({"gateway.max_concurrent_turns": 1})).await;
    world.home.write("memories/MEMORY.md", "The boat is called Petrel.");
    world.home.write("workspace/inner/notes", "a long and dull file");
    let ada = world.telegram.dm(ADA);
    world.model.will_call("terminal", json!({"command": "cd inner"}));
    let arguments = json!({"goal": "Read the notes", "context": "Be quick", "background": true});
    delegates(&world, arguments, |request| match steps(request) {
        0 => Reply::call("read_file", json!({"path": "notes"})),
        _ => Reply::say("Nothing new."),
    });

    ada.asks("Between us: look into it").await.has("Done.");

    let child = children(&world).pop().unwrap();
    child.has("Read the notes").has("Be quick").has("long and dull").lacks("Between us").lacks("Petrel");
    world.model.last_request().has("Petrel").lacks("long and dull");
    assert_eq!((summary(&world), reasons(&world)), ("Nothing new.".to_owned(), vec!["answered".to_owned()]));

    let id = results(&world)[0]["session_id"].as_str().unwrap().to_owned();
    ada.asks("/sessions").await.lacks("Read the notes");
    ada.asks("/resume Read the notes").await;
    ada.asks("Go on").await;
    world.model.last_request().has("Between us");
    let listed = world.cli(&["sessions", "list", "--json"]).await.list();
    assert_eq!(listed.len(), 1);
    world.cli(&["sessions", "list", "--source", "subagent"]).await.success().has(&id);
    world.cli(&["sessions", "export", "-", "--session-id", &id]).await.success().has("long and dull");
    world.cli(&["sessions", "delete", listed[0]["id"].as_str().unwrap(), "--yes"]).await.success();
    assert!(world.sessions().await.is_empty());
}

#[tokio::test]
async fn three_work_at_a_time_and_their_results_keep_the_order_of_the_tasks() {
    let (world, hold) = (World::start().await, Hold::default());
    let (ada, held) = (world.telegram.dm(ADA), hold.clone());
    delegates(&world, json!({"tasks": tasks(5)}), move |request| {
        Reply::Halting("Did ", held.clone(), goal(request))
    });
    ada.says("Go");
    until_children_called(&world, 3).await;
    world.telegram.dm(BOB).asks("Hi").await;
    assert_eq!(children(&world).len(), 3);

    hold.release();

    ada.hears("Done.").await;
    let summaries: Vec<Value> = results(&world).iter().map(|result| result["summary"].clone()).collect();
    assert_eq!(summaries, (0..5).map(|number| json!(format!("Did Task {number}"))).collect::<Vec<_>>());
}

#[tokio::test]
async fn with_no_spare_thread_left_children_run_in_their_parents() {
    let settings = json!({
        "delegation.max_concurrent_children": 9, "delegation.max_spawn_depth": 2, "delegation.max_iterations": 200,
    });
    let (world, hold) = (World::start_with(settings).await, Hold::default());
    let (ada, bob, held) = (world.telegram.dm(ADA), world.telegram.dm(BOB), hold.clone());
    let leads: Value = (0..9).map(|_| json!({"goal": "Lead"})).collect();
    delegates(&world, json!({"tasks": leads, "role": "orchestrator"}), move |request| {
        match (goal(request).as_str(), steps(request)) {
            ("Lead", 0) => Reply::call(TOOL, json!({"tasks": tasks(9)})),
            ("Lead", _) => Reply::say(&request.result().matches("answered").count().to_string()),
            ("Quick", _) => Reply::say("At once."),
            _ => Reply::Halting("Did ", held.clone(), "it".to_owned()),
        }
    });
    ada.says("Go");
    // The leads, and then one worker in the turn's thread and in each of the 64 spare ones.
    until_children_called(&world, 9 + 65).await;

    world.model.will_call(TOOL, json!({"tasks": [{"goal": "Quick"}, {"goal": "Quick"}]}));
    bob.asks("Go").await.has("Done.");
    assert_eq!(reasons(&world), ["answered"; 2]);
    assert_eq!(children(&world).len(), 9 + 65 + 2);

    hold.release();
    ada.hears("Done.").await;
    assert!(results(&world).iter().all(|result| result["summary"] == "9"));
}

#[tokio::test]
async fn the_steps_are_shared_among_children_and_over_depth() {
    let settings = json!({
        "delegation.max_iterations": 6, "delegation.max_spawn_depth": 2, "delegation.max_concurrent_children": 1,
    });
    let world = World::start_with(settings).await;
    let arguments = json!({"tasks": [{"goal": "Lead", "role": "orchestrator"}, {"goal": "Late"}]});
    delegates(&world, arguments, |request| match (goal(request).as_str(), steps(request)) {
        ("Lead", 0) => Reply::call(TOOL, json!({"tasks": tasks(2)})),
        _ => toils(request),
    });

    world.telegram.dm(ADA).asks("Go").await.has("Done.");

    assert_eq!(children(&world).len(), 6 + 2, "each that began also sums up");
    assert_eq!(reasons(&world), ["out_of_steps"; 2]);
    assert_eq!(summary(&world), "Half done.");
    results(&world)[1].to_string().has("not started").has("delegation.max_iterations");
}

#[tokio::test]
async fn a_child_has_at_most_its_parents_tools_and_none_that_reach_out() {
    let world = World::start_with(json!({"agent.disabled_toolsets": ["file"]})).await;
    let ada = world.telegram.dm(ADA);
    for tool in [TOOL, "memory", "clarify", "cronjob", "send_message", "read_file"] {
        let arguments = json!({"goal": "Try", "role": "orchestrator"});
        delegates(&world, arguments, tries(tool, json!({"goal": "Deeper"})));
        ada.asks("Go").await.has("Done.");
        summary(&world).has(&format!("{tool} is not allowed"));
    }
    delegates(
        &world,
        json!({"goal": "Try"}),
        tries("tool_call", json!({"name": "send_message", "arguments": {}})),
    );
    ada.asks("Go").await;
    summary(&world).has("Error").lacks("bad arguments");

    for arguments in [json!({}), json!({"tasks": [{"goal": " "}]}), json!({"tasks": tasks(33)})] {
        world.model.will_call(TOOL, arguments);
        ada.asks("Go").await;
        world.model.last_request().result().has("nothing was started");
    }
}

#[tokio::test]
async fn a_members_child_is_a_member_and_spends_their_budget() {
    let world = World::start_with(json!({"budgets.per_person.daily_tokens": 800})).await;
    world.home.write("workspace/diary", "the owner's words");
    let (bob, path) = (world.telegram.dm(BOB), world.home.path("workspace/diary"));
    delegates(&world, json!({"goal": "Read"}), tries("read_file", json!({"path": path})));
    bob.asks("Go").await.has("Done.");
    summary(&world).has("Error").lacks("the owner's words");

    delegates(&world, json!({"goal": "Toil"}), toils);
    bob.asks("Again").await.has("budget");

    assert_eq!(world.model.calls(), 8, "each is 110 tokens");
    assert_eq!(world.exit_reasons().await.iter().filter(|reason| *reason == "over_budget").count(), 2);
    let sql = "SELECT count(DISTINCT session_id || scope || speaker || chat), count(*) FROM usage";
    let billed: (u32, u32) =
        world.home.database().query_one(sql, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    assert_eq!(billed, (1, 8));
}

#[tokio::test]
async fn a_child_cannot_ask_but_has_what_the_conversation_allowed() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    delegates(&world, json!({"goal": "Tidy"}), tries("terminal", json!({"command": RISKY})));
    ada.asks("Go").await.has("Done.");
    summary(&world).has("needs approval").has("nobody can be asked");
    assert!(!world.home.path("workspace/runs").exists());

    world.model.will_call("terminal", json!({"command": RISKY}));
    ada.asks("Do it yourself").await.has("May I");
    ada.says("/approve session");
    ada.hears_up_to("Done.").await;
    world.model.will_call(TOOL, json!({"goal": "Tidy"}));
    ada.asks("Go").await.has("Done.");
    assert_eq!(world.home.read("workspace/runs").lines().count(), 2);
}

#[tokio::test]
async fn progress_shows_in_the_chat_and_a_stop_ends_the_child_with_its_processes() {
    let settings = json!({"display.tool_progress": "all", "delegation.max_concurrent_children": 1});
    let world = World::start_with(settings).await;
    let (ada, mut command) = (world.telegram.dm(ADA), LongCommand::new(&world.home));
    delegates(&world, json!({"tasks": tasks(2)}), tries("terminal", json!({"command": LongCommand::SCRIPT})));
    ada.says("Go");
    command.started().await;
    let shows = |screen: String| screen.mentions("↳ subagent") && screen.mentions("↳ terminal");
    eventually("the progress", async || shows(ada.screen().concat()).then_some(())).await;

    ada.says("/stop");

    command.ended().await;
    let stopped = async || Some(world.exit_reasons().await).filter(|reasons| reasons.len() == 2);
    assert_eq!(eventually("both ends", stopped).await, ["stopped_during_call"; 2]);
    assert_eq!((children(&world).len(), command.runs(&world.home)), (1, 1));
}

#[tokio::test]
async fn a_childs_background_command_ends_with_it() {
    let (world, hold) = (World::start().await, Hold::default());
    let (ada, mut command, held) = (world.telegram.dm(ADA), LongCommand::new(&world.home), hold.clone());
    delegates(&world, json!({"goal": "Serve"}), move |request| match steps(request) {
        0 => Reply::call("terminal", json!({"command": LongCommand::SCRIPT, "background": true})),
        _ => Reply::Halting("It ", held.clone(), "runs.".to_owned()),
    });
    ada.says("Go");
    command.started().await;
    hold.release();
    command.ended().await;
    ada.ends_with(&["Done."]).await;
}

#[tokio::test]
async fn visitors_see_a_childs_calls_but_not_its_words() {
    let (world, api) = crate::api::client::start(&[]).await;
    delegates(&world, json!({"goal": "Plan"}), tries("todo", json!({})));
    let run = api.ask("POST /v1/runs", json!({"input": "Go"})).await.is(202);
    let route = format!("GET /v1/runs/{}/events", run["run_id"].as_str().unwrap());
    let events = api.stream(&route, Value::Null).await.rest().await;

    let tools: Vec<&str> = events.iter().filter_map(|event| event["tool"].as_str()).collect();
    assert_eq!(tools, [TOOL, "subagent", "todo", "todo", "subagent", TOOL]);
    assert_eq!(events.iter().filter_map(|event| event["delta"].as_str()).collect::<String>(), "Done.");
    world.model.will_call(TOOL, json!({"goal": "Plan"}));
    world.cli(&["chat", "-q", "Go"]).await.success().has("Done.");
    assert_eq!(reasons(&world), ["answered"]);
}

#[tokio::test]
async fn a_silent_child_times_out_alone() {
    for key in ["agent.gateway_timeout", "delegation.child_timeout_seconds"] {
        let world = World::start_with(json!({key: 2})).await;
        delegates(&world, json!({"goal": "Hang"}), |_| Reply::say("Hm").stalled());
        world.telegram.dm(ADA).asks("Go").await.has("Done.");
        assert_eq!(reasons(&world), ["idle_timeout"]);
        results(&world)[0].to_string().has(key);
    }
}

#[tokio::test]
async fn a_child_retries_and_compresses_and_one_failure_spares_the_rest() {
    let world = World::start_with(json!({"delegation.max_summary_chars": 500})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call(TOOL, json!({"goal": "Survive"}));
    world.model.will(Reply::error(500, "Oops"));
    for number in 0..8 {
        world.model.will_call("terminal", json!({"command": format!("seq {number} 1500")}));
    }
    world.model.will(Reply::error(400, "This model's maximum context length is 12000 tokens."));
    world.model.otherwise(|request| match (is_child(request), request.mentions("\\nFail")) {
        (true, true) => Reply::error(400, "Not this one"),
        (true, false) => Reply::say(&"Alive. ".repeat(200)),
        (false, _) => Reply::say("Done."),
    });

    ada.asks("Go").await.has("Done.");

    let sizes: Vec<usize> = children(&world).iter().map(|request| request.as_ref().len()).collect();
    assert!(sizes.len() == 11 && sizes[10] < sizes[9] / 2, "{sizes:?}");
    children(&world).pop().unwrap().has("Survive");
    assert!(summary(&world).has("Alive.").has("all 1399 characters are in").len() < 800);

    world.model.will_call(TOOL, json!({"tasks": [{"goal": "Fail"}, {"goal": "Live"}]}));
    ada.asks("Again").await.has("Done.");
    assert_eq!(reasons(&world), ["provider_failed", "answered"]);
    results(&world)[0].to_string().has("Not this one");
}

#[tokio::test]
async fn children_can_have_a_model_of_their_own() {
    let other = Model::start().await;
    let settings = json!({
        "delegation.model": "small", "delegation.base_url": other.base_url(), "delegation.api_key": model::KEY,
    });
    let world = World::start_with(settings).await;
    world.model.will_call(TOOL, json!({"goal": "Count"}));
    world.telegram.dm(ADA).asks("Go").await;
    assert_eq!(
        (summary(&world).as_str(), &other.last_request().body["model"]),
        ("echo: Count", &json!("small"))
    );
}

#[tokio::test]
async fn after_a_crash_or_a_restart_nothing_runs_twice_and_finished_work_is_kept() {
    for crashes in [true, false] {
        let settings = json!({"delegation.max_concurrent_children": 1});
        let mut world = World::start_with(settings).await;
        let (ada, mut command) = (world.telegram.dm(ADA), LongCommand::new(&world.home));
        delegates(&world, json!({"tasks": tasks(2)}), |request| match goal(request).as_str() {
            "Task 0" => Reply::say("The first is in."),
            _ => Reply::call("terminal", json!({"command": LongCommand::SCRIPT})),
        });
        ada.says("Go");
        command.started().await;

        if crashes {
            world.daemon.kill().await
        } else {
            world.daemon.stop().await
        }
        command.ended().await;
        world.daemon.start().await;

        ada.hears_up_to("Done.").await;
        assert_eq!(reasons(&world), ["answered", "abandoned"]);
        world.model.last_request().result().has("The first is in.").has("outcome unknown");
        assert_eq!((children(&world).len(), command.runs(&world.home)), (2, 1));
        assert_eq!(world.exit_reasons().await.len(), 3);
    }
}

#[tokio::test]
async fn auto_approval_is_for_an_owners_children_and_inside_the_sandbox() {
    let settings = json!({"delegation.subagent_auto_approve": true, "approvals.deny": ["touch forbidden*"]});
    let world = World::start_with(settings).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    for (person, arguments, outcome) in [
        (&ada, json!({"command": RISKY}), "[exit code 0]"),
        (&ada, json!({"command": "touch forbidden"}), "approvals.deny"),
        (&ada, json!({"command": "true", "unconfined": true}), "Error"),
        (&bob, json!({"command": RISKY}), "Error"),
    ] {
        delegates(&world, json!({"goal": "Tidy"}), tries("terminal", arguments));
        person.asks("Go").await.has("Done.");
        summary(&world).has(outcome);
    }

    world.model.will_call("terminal", json!({"command": RISKY}));
    ada.asks("Do it yourself").await.has("May I");
    assert_eq!(world.home.read("workspace/runs"), "ran\n");
}

#[tokio::test]
async fn forgetting_a_person_erases_their_children_also_one_at_work() {
    let (world, hold) = (World::start().await, Hold::default());
    let (bob, held) = (world.telegram.dm(BOB), hold.clone());
    let arguments = json!({"tasks": [{"goal": "Find the walrus"}, {"goal": "Wait for the walrus"}]});
    delegates(&world, arguments, move |request| match goal(request).as_str() {
        "Find the walrus" => Reply::say("A walrus."),
        _ => Reply::Halting("The ", held.clone(), "walrus came.".to_owned()),
    });
    bob.says("Go");
    until_children_called(&world, 2).await;
    eventually("the first's end", async || world.exit_reasons().await.pop()).await;

    world.cli(&["people", "forget", &format!("telegram:{}", BOB.id), "--yes"]).await.success();
    hold.release();

    assert!(world.sessions().await.is_empty());
    let mut left = crate::people::files_with(&world, "walrus");
    left.retain(|file| !file.starts_with(world.home.path("logs")));
    assert!(left.is_empty(), "{left:?}");
}
