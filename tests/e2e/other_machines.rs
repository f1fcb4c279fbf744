//! `terminal.backend`, through fake clients. The interop tests put the same scenes through real ones.

mod hosted;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::harness::{ADA, BOB, LongCommand, Reply, Words, World, eventually, in_time, telegram};
use crate::terminal::{call, id_in, run};

const FAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/harness/far_side.py");
const VENDOR_KEY: &str = "vendor-0123456789abcdef";

/// The other machine's disk, and the server that runs its programs.
pub struct Far {
    folder: TempDir,
    pub server: Option<Child>,
}

impl Far {
    pub fn new() -> Self {
        let far = Self { folder: TempDir::new().unwrap(), server: None };
        ["home", "tmp"].iter().for_each(|name| fs::create_dir(far.path(name)).unwrap());
        far
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A stopped world whose client is `command` followed by the gateway's arguments.
    pub async fn world(&self, backend: &str, command: &str) -> World {
        let (world, client) = (World::stopped().await, self.path("client"));
        fs::write(&client, format!("#!/bin/sh\nexec {command} \"$@\"\n")).unwrap();
        fs::set_permissions(&client, fs::Permissions::from_mode(0o755)).unwrap();
        world.home.set("terminal.backend", backend);
        world.home.set("terminal.client", client.to_str().unwrap());
        world.home.set("terminal.cwd", "~/work");
        world.home.set("approvals.mode", "off");
        world
    }
}

pub async fn faked(backend: &str) -> (World, Far) {
    let mut far = Far::new();
    let mut engine = Command::new("python3");
    engine.arg(FAKES).arg(far.path("")).arg("engine").stdout(Stdio::piped()).kill_on_drop(true);
    let listening = far.server.insert(engine.spawn().unwrap()).stdout.as_mut().unwrap().read_u8();
    in_time("the engine's start", listening).await.unwrap();
    let world =
        far.world(backend, &format!("python3 '{FAKES}' '{}' {backend}", far.path("").display())).await;
    world.home.set_env("TERMINAL_SSH_HOST", "far.test");
    (world, far)
}

pub async fn commands_run_there(world: &mut World, far: &Far) {
    let ada = world.telegram.dm(ADA);
    let command = "echo out; echo 'é\\n$x' >&2; cat; mkdir \"it's \\$(here)\"; cd it*; exit 255";
    run(world, &ada, command).await.has("out\né\\n$x\n[exit code 255]");
    world.model.last_request().system().has("another machine");
    world.daemon.restart().await;
    run(world, &ada, "pwd").await.has(&format!("{}\n", far.path("home/work/it's $(here)").display()));
    fs::remove_dir(far.path("home/work/it's $(here)")).unwrap();
    run(world, &ada, "touch astray").await.has("no folder").has("directory is now");
    run(world, &ada, "ls; sleep 600 &").await.has("left running was ended").lacks("astray");
    run(world, &ada, "echo a\0b").await.has("NUL");
    let typed = json!({"command": "test -t 0 && echo a terminal", "pty": true});
    call(world, &ada, "terminal", typed).await.has("a terminal\n[exit code 0]");
    assert_eq!(far.path("tmp").read_dir().unwrap().count(), 0);
}

pub async fn files_are_there(world: &World, far: &Far) {
    let (ada, name) = (world.telegram.dm(ADA), "-src/a 'b' $(c)\\n.py");
    let tool = async |tool: &str, arguments| call(world, &ada, tool, arguments).await;
    tool("write_file", json!({"path": name, "content": "one\ntwo 2\n"})).await.has("Wrote 10 bytes");
    fs::set_permissions(far.path("home/work").join(name), fs::Permissions::from_mode(0o750)).unwrap();
    tool("patch", json!({"mode": "replace", "path": name, "old_string": "one", "new_string": "ünë"})).await;
    assert_eq!(tool("read_file", json!({"path": format!("~/work/{name}")})).await, "1|ünë\n2|two 2");
    tool("read_file", json!({"path": "nothing"})).await.has("does not exist");

    fs::create_dir(far.path("home/work/.hidden")).unwrap();
    fs::write(far.path("home/work/.hidden/c.py"), "two 3").unwrap();
    assert_eq!(tool("search_files", json!({"pattern": r"two \d"})).await, format!("{name}:2:two 2"));
    let all = json!({"pattern": "*", "target": "files"});
    assert_eq!(tool("search_files", all).await, format!("-src/\n{name}\n.hidden/"));
    run(world, &ada, "git init -q; echo '*.log' > .gitignore; echo two 4 > a.log").await.has("code 0");
    assert_eq!(tool("search_files", json!({"pattern": r"two \d"})).await, format!("{name}:2:two 2"));

    let patch = |added: &str| {
        let body = format!("*** Move File: {name} -> b.py\n*** Add File: {added}\n+new");
        json!({"mode": "patch", "patch": format!("*** Begin Patch\n{body}\n*** End Patch")})
    };
    tool("patch", patch("z/../a.log/below")).await.has("Error");
    assert!(!far.path("home/work/b.py").exists());
    run(world, &ada, "ls -A").await.lacks(".petasos");
    tool("patch", patch("c.txt")).await.has("Created c.txt");
    assert_eq!([far.read("home/work/b.py"), far.read("home/work/c.txt")], ["ünë\ntwo 2\n", "new\n"]);
    assert_eq!(far.path("home/work/b.py").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(!far.path("home/work").join(name).exists());
    ada.asks("/rollback").await.has("no checkpoints");
}

pub async fn files_travel_both_ways(world: &World, far: &Far) {
    let (ada, report) = (world.telegram.dm(ADA), [0, 10, 159, 255].repeat(100_000));
    world.model.will_say("Got it.");
    ada.sends_file("report.bin", &report, "Keep this");
    ada.hears("Got it.").await;
    let message = world.model.last_request().texts("user").pop().unwrap();
    let path = message.split_once("saved as ").and_then(|(_, rest)| rest.split_once(']')).unwrap().0;
    assert!(PathBuf::from(path).starts_with(far.path("home/work")) && fs::read(path).unwrap() == report);

    fs::rename(path, far.path("home/work/back.bin")).unwrap();
    world.model.will_say("Here.\nMEDIA:back.bin");
    ada.asks("Send it back").await.has("Here.");
    assert!(*ada.next().await.file.unwrap().bytes == *report);
}

pub async fn background_commands_take_input(world: &World) {
    let ada = world.telegram.dm(ADA);
    let id = id_in(
        &call(
            world,
            &ada,
            "terminal",
            json!({"command": "tr a-z A-Z", "background": true, "notify_on_complete": false}),
        )
        .await,
    );
    for (action, data) in [("write", " one \\n"), ("submit", "%s two"), ("close", "")] {
        call(world, &ada, "process", json!({"action": action, "session_id": id, "data": data})).await;
    }
    let ended = call(world, &ada, "process", json!({"action": "wait", "session_id": id})).await;
    ended.has("exit code 0").has("\n ONE \\N%S TWO");
}

/// It ignores SIGTERM, and one part leaves its process group.
fn stubborn(world: &World) -> (LongCommand, String) {
    fs::remove_file(world.home.path("workspace/alive")).ok();
    world.home.write("workspace/long.sh", format!("trap '' TERM; {}", LongCommand::SCRIPT));
    let script = format!("cd '{}'; setsid sh long.sh & wait", world.home.path("workspace").display());
    (LongCommand::new(&world.home), script)
}

pub async fn stop_ends_the_tree(world: &World) {
    let (ada, (mut command, script)) = (world.telegram.dm(ADA), stubborn(world));
    world.model.will(Reply::call("terminal", json!({"command": script})));
    ada.says("Work");
    command.started().await;
    ada.asks("/stop").await;
    command.ended().await;
}

pub async fn stop_ends_a_sub_agents_tree(world: &World) {
    let (ada, (mut command, script)) = (world.telegram.dm(ADA), stubborn(world));
    world.model.will_call("delegate_task", json!({"goal": "Work"}));
    world.model.will_call("terminal", json!({"command": format!("touch ~/by-the-child; {script}")}));
    ada.says("Delegate");
    command.started().await;
    world.model.last_request().system().has("You are a sub-agent");
    ada.says("/stop");
    command.ended().await;
}

pub async fn a_time_limit_and_a_killed_gateway_end_the_tree(world: &mut World) {
    let (ada, (mut command, script)) = (world.telegram.dm(ADA), stubborn(world));
    call(world, &ada, "terminal", json!({"command": script, "timeout": 3})).await.has("time limit");
    command.started().await;
    command.ended().await;

    let (mut command, script) = stubborn(world);
    let id = id_in(&call(world, &ada, "terminal", json!({"command": script, "background": true})).await);
    command.started().await;
    // More than a pipe holds, and nobody reads it.
    let data = "unread\n".repeat(15_000);
    call(world, &ada, "process", json!({"action": "write", "session_id": id, "data": data}))
        .await
        .has("Sent");
    world.daemon.kill().await;
    command.ended().await;
}

#[tokio::test]
async fn commands_run_on_the_other_machine() {
    let (mut world, far) = faked("ssh").await;
    world.connect().await;
    commands_run_there(&mut world, &far).await;
    background_commands_take_input(&world).await;
}

#[tokio::test]
async fn file_tools_follow_the_back_end() {
    let (mut world, far) = faked("ssh").await;
    world.connect().await;
    files_are_there(&world, &far).await;

    world.model.will_say("Here.\nMEDIA:c.txt");
    let shown = world.cli(&["-z", "Show it"]).await;
    format!("{}{}", shown.stdout, shown.stderr).has(".tool-output/c.txt");
    assert_eq!(world.home.read("scopes/owner/home/.tool-output/c.txt"), "new\n");
}

#[tokio::test]
async fn nothing_outlives_its_time_or_the_gateway() {
    let (mut world, _far) = faked("docker").await;
    world.connect().await;
    a_time_limit_and_a_killed_gateway_end_the_tree(&mut world).await;
}

#[tokio::test]
async fn stop_reaches_a_sub_agents_command_over_there() {
    let (mut world, far) = faked("ssh").await;
    world.connect().await;
    stop_ends_a_sub_agents_tree(&world).await;
    assert!(far.path("home/by-the-child").exists());
}

#[tokio::test]
async fn stop_ends_the_fetch_of_a_file_and_the_answer_still_comes() {
    let far = Far::new();
    let mut world = far.world("docker", &format!("sh '{}'", far.path("silent").display())).await;
    fs::write(far.path("silent"), r#"touch "$0.called"; while [ -e "$0" ]; do sleep 0.05; done"#).unwrap();
    world.connect().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say("Here.\nMEDIA:report.pdf");
    ada.says("Send it");
    eventually("the fetch", async || far.path("silent.called").exists().then_some(())).await;

    ada.says("/stop");

    ada.hears_up_to("could not attach report.pdf").await;
    ada.screen().concat().has("Here.");
}

#[tokio::test]
async fn backups_hold_the_workspace_but_no_pulled_image() {
    let (mut world, _far) = faked("singularity").await;
    world.connect().await;
    run(&world, &world.telegram.dm(ADA), "true").await.has("exit code 0");
    world.home.write("sandboxes/singularity/notes.txt", "kept");
    world.cli(&["backup", "-o", "saved.tar.gz"]).await.success();

    let archive = world.daemon.current_folder().join("saved.tar.gz");
    let listing = Command::new("tar").arg("-tzf").arg(archive).output().await.unwrap().stdout;
    String::from_utf8(listing).unwrap().has("sandboxes/singularity/notes.txt").lacks(".sif");
}

#[tokio::test]
async fn each_kind_of_sandbox_is_made_once_and_gets_no_secret() {
    for backend in ["docker", "singularity", "modal", "daytona"] {
        let (mut world, far) = faked(backend).await;
        world.home.set(&format!("terminal.{backend}_image"), "docker://tools:1");
        world.home.set("terminal.env_passthrough", json!(["COLOUR"]));
        world.home.set_env("COLOUR", "it's red");
        world.home.set_env("MODAL_TOKEN_SECRET", VENDOR_KEY);
        world.home.set_env("DAYTONA_API_KEY", VENDOR_KEY);
        world.connect().await;

        run(&world, &world.telegram.dm(ADA), "env > seen").await.has("exit code 0");
        far.read("home/work/seen").has("COLOUR=it's red").lacks(VENDOR_KEY).lacks(telegram::TOKEN);
        files_travel_both_ways(&world, &far).await;
        stop_ends_the_tree(&world).await;
        assert_eq!(far.read("made").has("tools:1").lines().count(), 1, "{backend}");
    }
}

#[tokio::test]
async fn docker_takes_the_settings_of_hermes() {
    let (mut world, far) = faked("docker").await;
    world.home.set("terminal.docker_volumes", json!(["/srv/data:/data:ro"]));
    world.home.set("terminal.docker_env.LEVEL", 3);
    world.home.set("terminal.container_memory", 512);
    world.home.set_env("TERMINAL_CONTAINER_MEMORY", "9");
    world.home.set_env("TERMINAL_CONTAINER_PERSISTENT", "false");
    world.home.set_env("TERMINAL_DOCKER_NETWORK", "false");
    world.connect().await;

    run(&world, &world.telegram.dm(ADA), "echo level $LEVEL").await.has("level 3");
    far.read("made").has("/srv/data:/data:ro").has("512M").has("--rm").has(r#""--network", "none""#);
}

#[tokio::test]
async fn members_stay_here_and_approvals_name_the_machine() {
    let (mut world, far) = faked("ssh").await;
    world.home.set("approvals.mode", "manual");
    world.connect().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));

    run(&world, &bob, "pwd").await.has("scopes/");
    world.model.last_request().system().lacks("another machine");
    assert!(!far.path("home/work").exists());

    fs::create_dir_all(far.path("home/work/old")).unwrap();
    world.model.will_call("terminal", json!({"command": "rm -rf old", "unconfined": true}));
    ada.asks("Tidy up").await.has("May I run").has("ssh far.test");
    assert!(far.path("home/work/old").exists());
    world.model.will_say("Gone.");
    ada.says("/approve");
    ada.hears_up_to("Gone.").await;
    assert!(!far.path("home/work/old").exists());
}

#[tokio::test]
async fn a_back_end_that_is_down_is_named_and_nothing_runs_here() {
    let (mut world, far) = faked("docker").await;
    fs::write(far.path("down"), "").unwrap();
    world.home.write("scopes/owner/home/made.txt", "by a tool");
    world.connect().await;
    let (ada, trace) = (world.telegram.dm(ADA), world.home.path("workspace/trace"));

    run(&world, &ada, &format!("touch {}", trace.display())).await.has("cannot be reached").has("refused");
    call(&world, &ada, "write_file", json!({"path": trace, "content": "x"})).await.has("cannot be reached");
    assert!(!trace.exists());
    world
        .model
        .will_say(&format!("Here.\nMEDIA:{}", world.home.path("scopes/owner/home/made.txt").display()));
    ada.asks("Send it").await;
    assert_eq!(ada.next().await.file.unwrap().name, "made.txt");
    world.cli(&["doctor"]).await.stdout.has("cannot be reached");

    fs::remove_file(far.path("down")).unwrap();
    run(&world, &ada, "echo back").await.has("back\n");
    world.cli(&["doctor"]).await.stdout.has("owners work on docker");
}

#[tokio::test]
async fn settings_that_cannot_be_safe_are_refused() {
    for (backend, key, value, complaint) in [
        ("ssh", "ssh_host", json!("-v"), "plain name"),
        ("ssh", "ssh_user", json!("ada"), "needs a host"),
        ("docker", "docker_image", json!("--help"), "plain name"),
        ("docker", "docker_volumes", json!(["/:/host"]), "agent's keys"),
        ("docker", "docker_volumes", json!([".:/host"]), "full path"),
        ("docker", "docker_volumes", json!(["/srv/a:/a", "/srv/a/b:/b:ro"]), "swap the source"),
        ("docker", "docker_volumes", json!(["~/.ssh:/root/.ssh"]), "add :ro"),
        ("docker", "docker_volumes", json!(["~/.docker/cli-plugins:/plugins"]), "runs unconfined"),
        ("docker", "docker_env", json!({"A;B": "c"}), "cannot take"),
        ("dokcer", "timeout", json!(5), "docker"),
    ] {
        let far = Far::new();
        let world = far.world(backend, "false").await;
        world.home.set(&format!("terminal.{key}"), value);
        world.cli(&["-z", "Hello"]).await.exits(78).has(complaint);
    }
}

#[tokio::test]
async fn what_opens_this_machine_is_announced() {
    let (world, far) = faked("docker").await;
    let harmless = ["~/.ssh:/root/.ssh:ro", "named:/data", "/srv/a:/a", "/srv/a/.git:/a/.git:ro"];
    world.home.set("terminal.docker_volumes", json!(harmless));
    world.home.set("terminal.docker_extra_args", json!(["--pids-limit=9"]));
    world.cli(&["doctor"]).await.stdout.has("owners work on docker").lacks("agent's keys");

    world
        .home
        .set("terminal.docker_volumes", json!([format!("{}:/socket:ro", far.path("engine").display())]));
    world.home.set("terminal.docker_extra_args", json!(["--volume=/srv:/srv"]));
    world.home.set("terminal.writable_paths", json!([far.path("")]));
    let report = world.cli(&["doctor"]).await.stdout;
    report
        .has("/socket:ro may give commands")
        .has("--volume may give commands")
        .has("client that runs unconfined");
}

#[tokio::test]
async fn nothing_in_a_writable_mount_runs_on_this_machine() {
    let (mut world, far) = faked("docker").await;
    let (mounted, planted) = (far.path("mounted"), far.path("mounted/python3"));
    fs::create_dir(&mounted).unwrap();
    fs::write(&planted, "#!/bin/sh\nexit 1\n").unwrap();
    fs::set_permissions(&planted, fs::Permissions::from_mode(0o755)).unwrap();
    world
        .daemon
        .env
        .insert("PATH", format!("{}:{}", mounted.display(), std::env::var("PATH").unwrap()).into());
    world.home.set("terminal.docker_volumes", json!([format!("{}:/data", mounted.display())]));
    world.home.set("hooks_auto_accept", true);
    world.home.set("hooks.post_tool_call", json!([{"command": planted}]));

    world.cli(&["doctor"]).await.stdout.has("owners work on docker").has("move it to hooks/");
}
