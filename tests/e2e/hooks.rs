//! Hooks that guard calls, add context and hear of events.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, LongCommand, Person, Reply, Words, World, eventually};

const SECRET: &str = "the-\"secret\"-of-this-home";

/// A stopped world whose hooks need no consent.
async fn trusting() -> World {
    let world = World::stopped().await;
    world.home.set("hooks_auto_accept", true);
    world
}

fn recorder() -> Value {
    json!([{"command": "sh -c 'cat >> heard'"}])
}

/// What the recorders have written, once `event` is among it.
async fn heard(world: &World, event: &str) -> Vec<Value> {
    eventually(event, async || {
        let text = std::fs::read_to_string(world.home.path("heard")).ok()?;
        let all: Vec<Value> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let all: Vec<Value> = all.into_iter().filter(|it| it["hook_event_name"] == event).collect();
        (!all.is_empty()).then_some(all)
    })
    .await
}

/// What the model is told of one call.
pub async fn result_of(world: &World, user: &Person, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.model.will_say("Done.");
    user.asks("Go on").await.has("Done.");
    world.model.last_request().result()
}

async fn touch(world: &World, user: &Person) -> String {
    result_of(world, user, "terminal", json!({"command": "touch made; echo it ran"})).await
}

#[tokio::test]
async fn a_guard_lets_a_call_pass_only_by_ending_well_without_objection() {
    let mut world = trusting().await;
    world.home.set("hooks.pre_tool_call", json!([{"command": "sh hooks/guard.sh", "matcher": "terminal"}]));
    world.daemon.start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    touch(&world, &ada).await.has("blocked").has("guard.sh");
    touch(&world, &bob).await.has("blocked").lacks("guard.sh");
    for (script, words) in [
        (r#"echo '{"decision": "block", "reason": "not today"}'"#, "a hook blocked this call: not today"),
        (r#"echo '{"action": "block", "message": "nor tomorrow"}'; exit 2"#, "this call: nor tomorrow"),
        ("echo it broke >&2; exit 3", "exit code 3: it broke"),
        ("echo all fine", "no JSON object"),
        (r#"echo '{"decision": "blok"}'"#, "neither"),
        ("yes | head -c 300000", "256 KiB"),
        ("true\r\n", "CRLF"),
    ] {
        world.home.write("hooks/guard.sh", script);
        touch(&world, &ada).await.has(words);
    }
    assert!(!world.home.path("workspace/made").exists());
    result_of(&world, &ada, "todo", json!({})).await.lacks("blocked");
    for script in ["", "echo {}", r#"echo '{"decision": "allow"}'"#] {
        world.home.write("hooks/guard.sh", script);
        touch(&world, &ada).await.has("it ran");
    }
    world.home.set("hooks.pre_tool_call", json!([{"command": "sleep 600", "timeout": "0.2"}]));
    ada.asks("/reload").await.has("reloaded");
    touch(&world, &ada).await.has("timed out").lacks("it ran");
}

#[tokio::test]
async fn a_guard_sees_bridged_calls_and_those_that_would_ask_but_no_secret() {
    let mut world = trusting().await;
    world.home.append(".env", &format!("SERVICE_TOKEN='{SECRET}'\n"));
    world.home.write("hooks/guard.sh", r#"cat >> heard; env > environment; echo '{"action": "block"}'"#);
    world.home.set("hooks.pre_tool_call", json!([{"command": "sh hooks/guard.sh"}]));
    world.home.set("hooks.post_tool_call", recorder());
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    let bridged = json!({"name": "cronjob", "arguments": {"action": "list", "name": SECRET}});
    result_of(&world, &ada, "tool_call", bridged).await.has("a hook blocked");
    let input = &heard(&world, "pre_tool_call").await[0];
    assert_eq!((&input["tool_name"], &input["tool_input"]["action"]), (&json!("cronjob"), &json!("list")));
    assert_eq!(
        (&input["extra"]["role"], &input["session_id"]),
        (&json!("owner"), &world.sessions().await[0]["id"])
    );
    input["cwd"].as_str().unwrap().has("workspace");
    assert_eq!(heard(&world, "post_tool_call").await[0]["extra"]["status"], "blocked");
    world.home.read("heard").lacks("of-this-home");
    world.home.read("environment").has("PETASOS_HOME").lacks("TOKEN");
    result_of(&world, &ada, "clarify", json!({"question": "Tea?"})).await.has("a hook blocked");
}

#[tokio::test]
async fn a_guard_blocks_until_it_is_accepted_and_an_observer_waits() {
    let mut world = World::stopped().await;
    world.home.set("hooks.pre_tool_call", json!([{"command": "true"}]));
    world.home.set("hooks.pre_llm_call", recorder());
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    touch(&world, &ada).await.has("petasos hooks accept").lacks("it ran");
    assert!(!world.home.path("heard").exists());
    world.status().await["faults"].to_string().has("not accepted");
    world.cli(&["hooks", "doctor"]).await.exits(1).has("blocks every call");
    world.cli(&["hooks", "test", "pre_tool_call"]).await.success().has("lets the call pass");
    world.cli(&["hooks", "accept", "false"]).await.exits(1);
    world.cli(&["hooks", "accept"]).await.success().has("pre_tool_call: true");
    assert!(world.cli(&["hooks", "list", "--json"]).await.list().iter().all(|row| row["state"] == "ready"));
    ada.asks("/reload").await.has("reloaded");
    touch(&world, &ada).await.has("it ran");
    heard(&world, "pre_llm_call").await;

    world.cli(&["hooks", "revoke", "true"]).await.success();
    ada.asks("/reload").await.has("not accepted");
    touch(&world, &ada).await.has("blocked");
    world.home.set("hooks.pre_tool_cal", json!([{"command": "true"}]));
    ada.asks("/reload").await.has("changed nothing").has("did you mean `pre_tool_call`");
}

#[tokio::test]
async fn context_joins_the_new_message_and_the_prefix_holds_still() {
    let mut world = trusting().await;
    world.home.set("hooks.pre_llm_call", json!([{"command": "false"}, {"command": "cat hooks/weather"}]));
    world.home.write("hooks/weather", "\u{feff}{\"context\": \"It rains.\"}\r\n");
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("Hello").await;
    let first = world.model.last_request();
    first.texts("user")[0].has("It rains.");
    first.system().lacks("It rains.");
    world.home.write("hooks/weather", r#"{"context": "It snows."}"#);
    world.daemon.restart().await;
    ada.asks("Again").await;
    let second = world.model.last_request();
    second.assert_extends(&first);
    second.texts("user")[1].has("It snows.").lacks("It rains.");
}

#[tokio::test]
async fn stop_ends_a_guard_and_an_observer() {
    for event in ["pre_tool_call", "agent:start"] {
        let mut world = trusting().await;
        let mut long = LongCommand::new(&world.home);
        world.home.write("hooks/slow.sh", format!("cd workspace; {}", LongCommand::SCRIPT));
        world.home.set(&format!("hooks.{event}"), json!([{"command": "sh hooks/slow.sh", "timeout": 300}]));
        world.daemon.start().await;
        let ada = world.telegram.dm(ADA);
        let step = world.model.will_hold(Reply::call("terminal", json!({"command": "touch made"})));
        ada.says("Go");
        step.reached().await;
        if event == "pre_tool_call" {
            step.release();
        }
        long.started().await;
        ada.asks("/stop").await.has("stopped");
        long.ended().await;
        assert!(!world.home.path("workspace/made").exists());
    }
}

#[tokio::test]
async fn a_stuck_observer_delays_nothing_and_its_queue_is_bounded() {
    let mut world = trusting().await;
    world.home.set("hooks.post_tool_call", json!([{"command": "sleep 600", "timeout": 300}]));
    world.home.set("hooks.agent:end", recorder());
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    for step in 0..9 {
        let texts: Vec<String> =
            (0..30).map(|n| json!({"path": format!("absent-{step}-{n}")}).to_string()).collect();
        world
            .model
            .will(Reply::calls(&texts.iter().map(|text| ("read_file", text.as_str())).collect::<Vec<_>>()));
    }
    world.model.will_say("Done.");
    ada.asks("Go").await.has("Done.");
    world.daemon.logs("queue is full").await;
    heard(&world, "agent:end").await;
}

#[tokio::test]
async fn events_reach_commands_and_python_handlers() {
    let mut world = trusting().await;
    let events = "post_tool_call post_llm_call on_session_start on_session_end on_session_reset gateway:startup \
                  session:* agent:*";
    events.split(' ').for_each(|event| world.home.set(&format!("hooks.{event}"), recorder()));
    world.home.set("hooks.pre_verify", recorder());
    world.home.write("hooks/log/HOOK.yaml", "\u{feff}name: log\r\nevents:\r\n  - command:*\r\n");
    let handler = "async def handle(event, context):\r\n    \
                   open('../../handled', 'w').write(f\"{event} {context['args']} {context['platform']}\")\r\n";
    world.home.write("hooks/log/handler.py", handler);
    world.daemon.start().await;
    world.daemon.logs("pre_verify: this Hermes event is not supported").await;
    let ada = world.telegram.dm(ADA);
    touch(&world, &ada).await;
    ada.asks("/reset Taxes").await.has("new conversation");
    for (event, key, value) in [
        ("gateway:startup", "platforms", json!(["telegram"])),
        ("session:start", "user_id", json!(ADA.id.to_string())),
        ("on_session_start", "platform", json!("telegram")),
        ("agent:start", "message", json!("Go on")),
        ("post_tool_call", "status", json!("ok")),
        ("agent:step", "tool_names", json!(["terminal"])),
        ("post_llm_call", "assistant_response", json!("Done.")),
        ("agent:end", "response", json!("Done.")),
        ("on_session_end", "completed", json!(true)),
        ("session:end", "chat_type", json!("dm")),
        ("session:reset", "chat_type", json!("dm")),
        ("on_session_reset", "chat_type", json!("dm")),
    ] {
        let all = heard(&world, event).await;
        assert_eq!((all.len(), &all[0]["extra"][key]), (1, &value), "{event}");
    }
    let handled = || std::fs::read_to_string(world.home.path("handled")).ok().filter(|text| !text.is_empty());
    assert_eq!(eventually("the handler", async || handled()).await, "command:new Taxes telegram");
}

#[tokio::test]
async fn a_one_shot_waits_for_its_observers() {
    let world = trusting().await;
    world.home.set("hooks.on_session_finalize", recorder());
    world.model.will_say("Hi.");
    world.cli(&["-z", "Hello"]).await.success();
    world.home.read("heard").has("on_session_finalize");
}

#[tokio::test]
async fn the_agent_cannot_change_what_a_hook_runs() {
    let mut world = trusting().await;
    world.home.write("hooks/guard.sh", "");
    world.home.write("workspace/linked/plugin.yaml", "name: linked");
    world.home.write("plugins/own/plugin.yaml", "name: own");
    std::os::unix::fs::symlink("../workspace/linked", world.home.path("plugins/linked")).unwrap();
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    for file in ["hooks/guard.sh", "plugins/own/plugin.yaml", "workspace/linked/plugin.yaml"] {
        let path = world.home.path(file);
        result_of(&world, &ada, "write_file", json!({"path": path, "content": "changed"})).await.has("Error");
        world.home.read(file).lacks("changed");
    }
    world.home.write("workspace/guard", "");
    world.home.set("hooks.pre_tool_call", json!([{"command": "sh -e workspace/guard"}]));
    ada.asks("/reload").await.has("the agent can change");
    touch(&world, &ada).await.has("blocked").lacks("it ran");
}

#[tokio::test]
async fn a_guard_sees_the_calls_of_a_script() {
    let mut world = trusting().await;
    world.home.set("hooks.pre_tool_call", json!([{"command": "false", "matcher": "write_file"}]));
    world.daemon.start().await;
    let code = "from hermes_tools import write_file\nprint(write_file('made', 'text'))";
    crate::scripts::run(&world, &world.telegram.dm(ADA), code).await.has("blocked");
    assert!(!world.home.path("workspace/made").exists());
}

#[tokio::test]
async fn a_sub_agent_is_guarded_and_its_start_and_stop_are_told() {
    let mut world = trusting().await;
    let guards =
        json!([{"command": "false", "matcher": "terminal"}, {"command": "false", "matcher": "bash"}]);
    world.home.set("hooks.pre_tool_call", guards);
    world.home.set("hooks.subagent_start", recorder());
    world.home.set("hooks.subagent_stop", recorder());
    world.daemon.start().await;
    world.daemon.logs("`bash`, which fits no built-in tool").await;
    world.daemon.log().lacks("`terminal`, which fits");
    world.model.will_call("delegate_task", json!({"goal": "Make it"}));
    world.model.will_call("terminal", json!({"command": "touch made"}));
    world.model.will_say("I could not.");
    world.model.will_say("Done.");
    world.telegram.dm(ADA).asks("Go").await.has("Done.");

    world.model.requests()[2].result().has("blocked");
    assert!(!world.home.path("workspace/made").exists());
    let start = &heard(&world, "subagent_start").await[0]["extra"];
    let stop = &heard(&world, "subagent_stop").await[0]["extra"];
    assert_eq!((&start["child_goal"], &start["child_role"]), (&json!("Make it"), &json!("leaf")));
    assert_eq!(
        (&stop["child_summary"], &stop["child_status"]),
        (&json!("I could not."), &json!("completed"))
    );
    assert_eq!(start["child_session_id"], stop["child_session_id"]);
    assert_ne!(stop["parent_session_id"], stop["child_session_id"]);
}

#[tokio::test]
async fn a_handler_guards_commands_but_cannot_lock_out_stop_or_its_own_repair() {
    let mut world = World::stopped().await;
    world.home.set("quick_commands.make", json!({"command": "touch made; echo it ran"}));
    world.home.write("hooks/policy/HOOK.yaml", "events: ['command:*']");
    let handles = |world: &World, body: &str| {
        let code = format!("def handle(event, context):\n    print('noise')\n    {body}\n");
        world.home.write("hooks/policy/handler.py", code);
    };
    handles(&world, "pass");
    world.daemon.start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    for (body, words) in [
        ("return {'decision': 'Deny', 'message': 'Not today'}", "Not today"),
        ("return {'decision': 'handled'}", "handled this command"),
        ("return {'decision': 'rewrite', 'command_name': 'help'}", "not supported"),
        ("raise ValueError('it broke')", "it broke"),
    ] {
        handles(&world, body);
        ada.asks("/make").await.has(words);
        ada.asks("/stop").await.has("Nothing of yours");
    }
    bob.asks("/whoami").await.has("blocked").lacks("it broke");

    world.home.write("hooks/policy/HOOK.yaml", "events: ['command:make'");
    ada.asks("/reload").await.has("blocks every command");
    world.cli(&["hooks", "doctor"]).await.exits(1).has("hooks/policy");
    handles(&world, "return {'decision': 'allow'}");
    ada.asks("/make").await.has("blocked");
    assert!(!world.home.path("made").exists());
    world.home.write("hooks/policy/HOOK.yaml", "events: ['command:make']");
    ada.asks("/reload").await.has("reloaded");
    ada.asks("/make").await.has("it ran");
}

#[tokio::test]
async fn stop_ends_a_quick_command_and_a_handler_that_guards_one() {
    for is_guarded in [false, true] {
        let mut world = World::stopped().await;
        let mut long = LongCommand::new(&world.home);
        world.home.write("hooks/slow.sh", format!("cd \"$PETASOS_HOME/workspace\"; {}", LongCommand::SCRIPT));
        let command = format!("cd workspace; {}", LongCommand::SCRIPT);
        world.home.set("quick_commands.slow", json!({"command": command, "timeout": 600}));
        if is_guarded {
            world.home.write("hooks/wait/HOOK.yaml", "events: ['command:slow']");
            world
                .home
                .write("hooks/wait/handler.py", "import os\ndef handle(*_): os.system('sh ../slow.sh')");
        }
        world.daemon.start().await;
        let ada = world.telegram.dm(ADA);
        ada.says("/slow");
        long.started().await;
        world.telegram.dm(BOB).asks("/stop").await.has("Nothing of yours");
        ada.asks("/stop").await.has(if is_guarded { "before it ran" } else { "cut short" });
        ada.hears("Stopped.").await;
        long.ended().await;
        assert_eq!(long.runs(&world.home), 1);
        ada.asks("/stop").await.has("Nothing of yours");
    }
}
