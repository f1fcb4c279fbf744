//! `execute_code`. These need a `python3` in a system folder.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use crate::browsing::{Driver, STAND_IN, world_with};
use crate::harness::{ADA, BOB, EVE, LongCommand, Person, Words, World, serve, telegram};
use crate::terminal::call;

pub async fn run(world: &World, person: &Person, code: &str) -> String {
    call(world, person, "tool_call", json!({"name": "execute_code", "arguments": {"code": code}})).await
}

#[tokio::test]
async fn twenty_steps_cost_one_model_call_also_for_a_member() {
    let world = World::start().await;
    let code = "from hermes_tools import write_file, read_file
for n in range(10): write_file(f'n/{n}.txt', f'{n}\\n')
print(sum(int(read_file(f'n/{n}.txt')['content'].split('|')[1]) for n in range(10)))";

    assert_eq!(run(&world, &world.telegram.dm(BOB), code).await, "45\n[exit code 0; tool calls: 20]");

    assert_eq!(world.model.calls(), 2);
    assert!(!world.home.path("workspace/n").exists());
}

#[tokio::test]
async fn results_have_the_shapes_of_hermes() {
    let results = json!({"results": [{"title": "Tides", "url": "https://a.test/", "content": "Twice a day"}, {"title": "Moon", "url": "https://b.test/"}]});
    let site = Router::new()
        .route("/search", get(async move || Json(results)))
        .route("/page", get(async || "# Tides\n\n---\n\nURL: x"));
    let (site, mut world) = (serve(site).await, World::stopped().await);
    world.home.set("security.allow_private_urls", true);
    world.home.set_env("SEARXNG_URL", &site);
    world.daemon.start().await;
    let code = r#"from hermes_tools import *
from hermes_tools import todo
def same(got, **wanted): assert {key: got[key] for key in wanted} == wanted, got
same(terminal("echo '[exit code 0]'; echo " + shell_quote("it's") + "; exit 3"), output="[exit code 0]\nit's", exit_code=3, error=None)
same(terminal("true"), output="", exit_code=0)
same(terminal("sleep 60", timeout=1), exit_code=124)
same(write_file("a-1-b.txt", "één\ntwo 10:30:00\nthree\n"), success=True, bytes_written=25)
same(patch("a-1-b.txt", "three", "drie"), success=True)
same(patch("a-1-b.txt", "absent", "x"), success=False)
same(read_file("a-1-b.txt"), content="1|één\n2|two 10:30:00\n3|drie", total_lines=3, truncated=False)
same(read_file("a-1-b.txt", 1, 1), content="1|één", total_lines=3, truncated=True)
same(read_file("a-1-b.txt", 9), content="", total_lines=3)
assert read_file("none")["error"]
last = {"path": "a-1-b.txt", "line": 3, "content": "drie"}
same(search_files("drie"), matches=[last], total_count=1)
same(search_files("drie", context=1), matches=[{**last, "line": 2, "content": "two 10:30:00"}, last])
same(search_files(".", limit=1), truncated=True, total_count=1)
same(search_files("absent"), matches=[], total_count=0)
same(search_files("*.txt", target="files"), files=["a-1-b.txt"])
same(search_files(".", output_mode="count"), counts={"a-1-b.txt": 3})
first, second = web_search("tides")["data"]["web"]
same(first, title="Tides", url="https://a.test/", description="Twice a day")
same(second, url="https://b.test/", description="")
page, gone = web_extract(["SITE/page", "SITE/gone"])["results"]
same(page, title="Tides", content="\x23 Tides\n\n---\n\nURL: x", error=None)
assert "404" in gone["error"]
assert "Buy milk" in todo(todos=[{"id": "1", "content": "Buy milk", "status": "pending"}])["output"] + todo()["output"]
tries = iter([0, 0, 1])
assert retry(lambda: 1 / next(tries), delay=0) == 1 and json_parse('"a\tb"') == "a\tb"
print("all well")"#;

    run(&world, &world.telegram.dm(ADA), &code.replace("SITE", &site)).await.has("all well\n[exit code 0");
}

#[tokio::test]
async fn each_call_passes_the_gate_and_nobody_is_asked() {
    let settings = json!({"agent.disabled_toolsets": ["todo"], "approvals.deny": ["touch forbidden*"]});
    let world = World::start_with(settings).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    world.home.write("workspace/keep/file", "");

    for (person, step, reason) in [
        (&ada, "t.terminal('rm -rf keep')", "nobody can be asked"),
        (&ada, "t.terminal('true', unconfined=True)", "outside the sandbox"),
        (&ada, "t.terminal('touch forbidden')", "approvals.deny"),
        (&ada, "subprocess.run(['rm', '-rf', 'keep'])", "nobody can be asked"),
        (&ada, "subprocess.run('rm -rf keep', shell=True)", "nobody can be asked"),
        (&ada, "os.system('touch forbidden')", "approvals.deny"),
        (&ada, "t.clarify(question='Well?')", "ask"),
        (&ada, "t.todo()", "turned off"),
        (&ada, "t.execute_code(code='print(1)')", "cannot be called from here"),
        (
            &ada,
            "t.tool_call(name='execute_code', arguments={'code': 'print(1)'})",
            "cannot be called from here",
        ),
        (&ada, "t.delegate_task(goal='Think')", "delegate_task"),
        (&bob, "t.skill_manage(action='create', name='x')", "not allowed"),
    ] {
        let result = run(&world, person, &format!("import hermes_tools as t, os, subprocess\n{step}")).await;
        result.split_once("[Failed calls: 1.").expect(&result).1.has(reason);
    }
    assert!(
        world.home.path("workspace/keep/file").exists() && !world.home.path("workspace/forbidden").exists()
    );
    run(&world, &ada, "import subprocess; subprocess.run(['echo', 'harmless'])")
        .await
        .has("harmless\n[exit code 0");
}

#[tokio::test]
async fn guests_and_chats_without_commands_get_no_scripts() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOWED_USERS", &format!("{},*", ADA.id));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    call(&world, &world.telegram.dm(EVE), "execute_code", json!({"code": "print(1)"}))
        .await
        .has("not allowed");

    ada.asks("/tools disable terminal").await;
    run(&world, &ada, "print(6 * 7)").await.has("turned off");
    ada.asks("/tools enable code_execution").await;
    run(&world, &ada, "print(6 * 7)").await.has("42");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_script_is_confined_and_its_pipes_are_its_own() {
    let world = World::start_with(json!({"approvals.mode": "off"})).await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/json.py", "print('planted')");
    world.home.write("workspace/note", telegram::TOKEN);

    run(&world, &ada, &format!("open({:?})", world.home.path(".env"))).await.has("PermissionError");
    run(&world, &world.telegram.dm(BOB), "import socket; socket.socket()")
        .await
        .has("Error")
        .has("exit code 1");
    let code = "import os, json, hermes_tools as t
print(t.terminal(f'echo > /proc/{os.getpid()}/fd/4')['output'])
os.system('echo 2>/dev/null >&4 || echo not inherited')
print(open('note').read(), t.read_file('note')['content'][::-1], dict(os.environ))";
    let result = run(&world, &ada, code).await;
    result.has("Permission denied").has("not inherited").has("[masked-secret] ]terces-deksam[");
    result.lacks("planted").lacks("TELEGRAM");
}

#[tokio::test]
async fn without_a_sandbox_each_script_asks_and_a_job_follows_cron_mode() {
    let mut world = World::start_with(json!({"terminal.sandbox": "off"})).await;
    let (ada, script) = (world.telegram.dm(ADA), json!({"code": "open('runs', 'a').write('.')"}));
    call(&world, &world.telegram.dm(BOB), "execute_code", script.clone()).await.has("not allowed");

    world.model.will_call("execute_code", script.clone());
    world.model.will_say("Finished.");
    let question = ada.asks("Count").await;
    question.has("no sandbox confines").has("open('runs'");
    assert!(!world.home.path("workspace/runs").exists());
    ada.presses(&question, "Allow once");
    ada.hears_up_to("Finished.").await;
    assert_eq!(world.home.read("workspace/runs"), ".");

    world
        .cli(&["cron", "create", "every 1d", "Count", "--name", "count", "--deliver", "local"])
        .await
        .success();
    world.daemon.stop().await;
    for (mode, runs) in [("deny", "."), ("approve", "..")] {
        world.home.set("approvals.cron_mode", mode);
        world.model.will_call("execute_code", script.clone());
        world.model.will_say("Finished.");
        world.cli(&["cron", "run", "count"]).await.success();
        assert_eq!(world.home.read("workspace/runs"), runs, "{}", world.model.last_request().result());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_another_machine_the_tools_work_there_and_the_script_gets_nothing_here() {
    let (mut world, far) = crate::other_machines::faked("ssh").await;
    world.home.write("workspace/local", "");
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    let code = "from hermes_tools import *\nwrite_file('note', 'far')\nprint(terminal('cat note')['output'])";
    assert_eq!(run(&world, &ada, code).await, "far\n[exit code 0; tool calls: 2]");
    assert!(far.path("home/work/note").exists());
    run(&world, &ada, &format!("open({:?})", world.home.path("workspace/local")))
        .await
        .has("PermissionError");
    run(&world, &ada, "import socket; socket.socket()").await.has("Error").has("exit code 1");

    world.home.set("terminal.sandbox", "off");
    world.daemon.restart().await;
    run(&world, &ada, "print(1)").await.has("need terminal.sandbox: on");
}

#[tokio::test]
async fn calls_requests_and_output_are_limited() {
    let world = World::start_with(json!({"code_execution.max_tool_calls": 3})).await;
    let ada = world.telegram.dm(ADA);

    let code = "from hermes_tools import *
print(write_file('big', 'x' * 5_000_000)['error'])
print([write_file(f'f{n}', '')['success'] for n in range(4)])";
    let result = run(&world, &ada, code).await;
    result.has("at most 4000000 bytes").has("[True, True, True, False]").has("tool calls: 3]");
    assert!(!world.home.path("workspace/big").exists() && !world.home.path("workspace/f3").exists());

    let result = run(&world, &ada, "print('first'); print('noise\\n' * 500_000); print('last')").await;
    assert!(result.has("first").has("last").has("cut here").len() < 51_000);
    run(&world, &ada, &"#".repeat(200_001)).await.has("longer than");
}

/// The script and its child hold the pipe of a `LongCommand`, or a call of the script does.
fn long_scripts() -> [String; 2] {
    ["subprocess.run(['bash', '-c', SCRIPT])", "hermes_tools.terminal(SCRIPT)"].map(|step| {
        format!(
            "import hermes_tools, subprocess\nSCRIPT = {:?}\nprint('so far')\n{step}",
            LongCommand::SCRIPT
        )
    })
}

#[tokio::test]
async fn stop_ends_the_script_and_the_call_under_way() {
    for code in long_scripts() {
        let world = World::start().await;
        let (ada, mut command) = (world.telegram.dm(ADA), LongCommand::new(&world.home));
        world.model.will_call("execute_code", json!({"code": code}));
        ada.says("Go");
        command.started().await;

        ada.asks("/stop").await;

        command.ended().await;
        ada.chats("Hello").await;
        world.model.last_request().result().has("interrupted");
    }
}

#[tokio::test]
async fn the_time_limit_ends_the_script_and_the_call_under_way() {
    let cases = long_scripts().map(async |code| {
        let world = World::start_with(json!({"code_execution.timeout": 5})).await;
        let mut command = LongCommand::new(&world.home);

        run(&world, &world.telegram.dm(ADA), &code).await.has("so far").has("time limit of 5 s");

        command.started().await;
        command.ended().await;
    });
    let [own, called] = cases;
    tokio::join!(own, called);
}

#[tokio::test]
async fn threads_children_and_prints_do_not_garble_the_calls() {
    let world = World::start_with(json!({"code_execution.max_tool_calls": 100})).await;
    (0..20).for_each(|number| {
        world.home.write(&format!("workspace/{number}"), format!("{number}").repeat(9000))
    });
    let code = "import concurrent.futures, multiprocessing, os, sys
from hermes_tools import read_file
def check(n):
    os.write(1, b'.')
    return read_file(str(n))['content'] == '1|' + str(n) * 9000
assert sys.stdin.read() == ''
threads = list(concurrent.futures.ThreadPoolExecutor(8).map(check, range(20)))
with multiprocessing.get_context('fork').Pool(4) as pool: children = pool.map(check, range(20), 1)
print(sum(threads), sum(children))";

    run(&world, &world.telegram.dm(ADA), code).await.has("20 20\n[exit code 0; tool calls: 40]");
}

#[tokio::test]
async fn a_fault_shows_its_line_and_a_missing_python_is_named() {
    let mut world = World::start_with(json!({"code_execution.mode": "strict"})).await;
    let ada = world.telegram.dm(ADA);

    let result = run(&world, &ada, "import os; print(os.getcwd())\nshare = 1 / 0").await;
    result.has("/tmp\n").has("line 2").has("share = 1 / 0").has("exit code 1").lacks("hermes_tools");
    run(&world, &ada, "def broken(:").await.has("SyntaxError");
    run(&world, &ada, "PY = 4\nPY\nraise SystemExit(PY)").await.has("[exit code 4;");

    world.home.set("code_execution.python", "python2.1");
    world.daemon.restart().await;
    run(&world, &ada, "print(1)").await.has("no python2.1").has("install Python");
}

#[tokio::test]
async fn a_page_that_a_script_opened_stays_open() {
    let site = serve(Router::new().fallback(async || "Tides")).await;
    let world = world_with(STAND_IN, json!({"code_execution.python": "/usr/bin/python3"})).await;
    let ada = Driver::of(&world);

    let code = format!("import hermes_tools as t\nprint(t.browser_navigate(url={site:?}))");
    run(&world, &ada.1, &code).await.has("Tides");

    ada.call("snapshot", json!({})).await.has("Tides");
}
