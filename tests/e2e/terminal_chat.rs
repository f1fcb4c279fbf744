//! `petasos` at a terminal, and `petasos chat` in a pipe.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ADA, Reply, Terminal, Words, World, eventually, model};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

async fn open(world: &World, arguments: &[&str]) -> Terminal {
    let mut terminal = world.daemon.in_terminal(arguments);
    terminal.shows("/help lists").await;
    terminal
}

/// Waits until the answer has come, and the screen has been drawn without the spinner.
async fn asks(terminal: &mut Terminal, keys: &str, answer: &str) {
    terminal.presses(&format!("{keys}\r"));
    terminal.shows(answer).await;
    let is_idle = |screen: String| {
        let last_drawing = screen.rsplit("\x1b[J").next().unwrap().to_owned();
        last_drawing.ends_with("\x1b[?25h")
            && !last_drawing.contains("Working")
            && !last_drawing.contains(" left")
    };
    eventually("an idle prompt", async || is_idle(terminal.screen()).then_some(())).await;
}

async fn leaves(mut terminal: Terminal) -> String {
    terminal.presses(CTRL_D);
    terminal.shows("petasos -r ").await;
    let id = terminal.shows("\r\n").await;
    terminal.exits(0).await;
    assert!(terminal.echoes());
    id
}

fn last_said(world: &World) -> String {
    world.model.last_request().said().pop().unwrap()
}

#[tokio::test]
async fn it_works_on_a_project_beside_a_running_gateway_and_can_be_resumed() {
    let world = World::start().await;
    let folder = world.daemon.current_folder();
    fs::write(folder.join("AGENTS.md"), "Use tabs.").unwrap();
    fs::write(folder.join("a.txt"), "old\n").unwrap();
    world.model.will_call("patch", json!({"path": "a.txt", "old_string": "old", "new_string": "new"}));
    world.model.will_say("It is **changed**. \x1b]0;title\x07 &#27;[?1049h");

    let mut terminal = open(&world, &[]).await;
    asks(&mut terminal, "Edit it", "\x1b[1mchanged\x1b[0m").await;

    terminal.screen().has("\x1b[31m-old").has("\x1b[32m+new").has(model::NAME).has("␛]0;title");
    terminal.screen().lacks("\x1b]0;").lacks("\x1b[?1049h");
    assert_eq!(fs::read_to_string(folder.join("a.txt")).unwrap(), "new\n");
    world.model.last_request().system().has("Use tabs.");
    world.telegram.dm(ADA).asks("Still there?").await.has("echo: Still there?");
    let id = leaves(terminal).await;

    for (arguments, answer) in [(&["-r", &id][..], "By its id."), (&["-c"], "The latest.")] {
        let mut terminal = open(&world, arguments).await;
        world.model.will_say(answer);
        asks(&mut terminal, "More", answer).await;
        assert_eq!(world.model.last_request().said()[0], "Edit it");
        assert_eq!(leaves(terminal).await, id);
    }
    let mut terminal = open(&world, &["-r"]).await;
    terminal.shows("Still there?").await;
    asks(&mut terminal, "edit", "The latest.").await;
    assert_eq!(leaves(terminal).await, id);
}

#[tokio::test]
async fn ctrl_c_stops_the_turn_and_twice_on_an_empty_prompt_leaves() {
    let world = World::stopped().await;
    world.model.will(Reply::say("A long story that never ends").stalled());
    let mut terminal = open(&world, &[]).await;
    terminal.presses("Tell me\r");
    terminal.shows("A long").await;

    terminal.presses(&format!("typed ahead{CTRL_C}"));
    terminal.shows("Stopped.").await;
    asks(&mut terminal, "", "echo: typed ahead").await;
    terminal.presses(&format!("unsent{CTRL_C}{CTRL_C}"));
    terminal.shows("again to leave").await;
    terminal.presses(CTRL_C);

    terminal.exits(0).await;
    assert!(terminal.echoes());
    assert_eq!(world.exit_reasons().await, ["stopped_during_call", "answered"]);
}

#[tokio::test]
async fn a_signal_leaves_the_terminal_as_it_was() {
    let world = World::stopped().await;
    for signal in [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT] {
        let mut terminal = open(&world, &[]).await;
        assert!(!terminal.echoes());
        terminal.signal(signal);
        terminal.shows("\x1b[?2004l").await;
        terminal.exits(0).await;
        assert!(terminal.echoes());
    }
}

#[tokio::test]
async fn approvals_and_questions_are_answered_by_key_or_number() {
    let world = World::stopped().await;
    let risky = json!({"command": "echo ran >> runs; rm -rf scratch"});
    let runs =
        || fs::read_to_string(world.daemon.current_folder().join("runs")).unwrap_or_default().lines().count();
    let mut terminal = open(&world, &[]).await;
    for (key, expected) in [("n", 0), ("1", 1)] {
        world.model.will_call("terminal", risky.clone());
        world.model.will_say("Finished.");
        terminal.presses("Tidy up\r");
        terminal.shows("Allow once").await;
        terminal.shows(" left").await.has("14:");
        asks(&mut terminal, key, "Finished.").await;
        assert_eq!(runs(), expected);
    }
    leaves(terminal).await;

    let mut terminal = open(&world, &["--yolo"]).await;
    world.model.will_call("terminal", risky);
    world.model.will_call("clarify", json!({"question": "Which?", "choices": ["Tea", "Coffee"]}));
    world.model.will_say("Finished.");
    terminal.presses("Tidy up\r");
    terminal.shows("Answer, then Enter").await;
    asks(&mut terminal, "2", "Finished.").await;
    world.model.last_request().result().has("Coffee");
    assert_eq!(runs(), 2);
}

#[tokio::test]
async fn what_is_typed_during_a_turn_follows_the_busy_mode() {
    let world = World::stopped().await;
    let mut terminal = open(&world, &[]).await;
    for (mode, sign) in [("queue", "Queued"), ("interrupt", "echo: interrupt too")] {
        asks(&mut terminal, &format!("/busy {mode}"), "while I work").await;
        let hold = world.model.will_hold(Reply::say("First."));
        terminal.presses("Start\r");
        hold.reached().await;
        terminal.presses(&format!("{mode} too\r"));
        terminal.shows(sign).await;
        hold.release();
    }
    leaves(terminal).await;
    assert_eq!(world.exit_reasons().await[..3], ["answered", "answered", "stopped_during_call"]);
}

#[tokio::test]
async fn a_paste_is_one_message_and_the_history_keeps_no_secret() {
    let mut world = World::stopped().await;
    world.daemon.env.insert("NO_COLOR", "1".into());
    world.model.otherwise(|request| Reply::say(&format!("**Answer {}.**", request.said().len())));
    let mut terminal = open(&world, &[]).await;
    asks(&mut terminal, "\x1b[200~one\rtwo\x1b[201~\x1b\rthre你\x7fe", "Answer 1.").await;
    assert_eq!(last_said(&world), "one\ntwo\nthree");
    asks(&mut terminal, &format!("Use {}", model::KEY), "Answer 2.").await;
    asks(&mut terminal, "Use DB_PASSWORD=hunter2", "Answer 3.").await;
    let secrets = [
        "DATABASE_URL=postgres://ada:hunter2@db/shop",
        "Open \"postgres://ada:hunter2@db/shop\"",
        "password: hunter2",
        r#"{"user":"ada","password":"hunter2"}"#,
        "api_key = hunter2",
        "login --password hunter2",
        "Send Bearer hunter2",
    ];
    for (secret, number) in secrets.into_iter().zip(4..) {
        asks(&mut terminal, secret, &format!("Answer {number}.")).await;
    }
    terminal.screen().lacks("\x1b[0m");
    leaves(terminal).await;

    assert_eq!(world.home.read("chat_history"), "\"one\\ntwo\\nthree\"\n");
    assert_eq!(world.home.path("chat_history").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    asks(&mut open(&world, &[]).await, UP, "Answer 1.").await;
    assert_eq!(last_said(&world), "one\ntwo\nthree");
}

#[tokio::test]
async fn the_terminals_own_commands() {
    let mut world = World::stopped().await;
    // The only clipboard in reach is the test's own.
    world.home.write("bin/pbpaste", "#!/bin/sh\nprintf 'from the clipboard'\n");
    fs::set_permissions(world.home.path("bin/pbpaste"), fs::Permissions::from_mode(0o755)).unwrap();
    world.daemon.env.insert("PATH", world.home.path("bin").into());
    world.model.will_say("Hi");
    let mut terminal = open(&world, &[]).await;
    for (keys, answer) in [
        ("Hello", "Hi"),
        ("/hist", "Hi"),
        ("/co", "could be /commands, /compress"),
        ("/cop\t", "\x1b]52;c;SGk=\x07"),
        ("/vers", env!("CARGO_PKG_VERSION")),
        ("/skin purple", "The skins are"),
        ("/skin slate", "\x1b[38;5;111mThe skin is now"),
        ("/config", "model.api_key: [masked-secret]"),
        ("/debug", "Nothing was uploaded"),
        ("/clear", "new conversation"),
        ("/paste", "from the clipboard"),
        ("", "echo: from the clipboard"),
    ] {
        asks(&mut terminal, keys, answer).await;
    }
    assert_eq!(world.model.last_request().said(), ["from the clipboard"]);
    world.home.read("config.yaml").has("slate");
    world.home.read("debug-report.txt").has(model::NAME).lacks(model::KEY);
    terminal.screen().lacks(model::KEY);
}

#[tokio::test]
async fn scripts_get_plain_text_and_honest_exit_codes() {
    let world = World::stopped().await;
    world.cli(&[]).await.success().has("Usage:");
    fs::write(world.daemon.current_folder().join("a.png"), b"\x89PNG\r\n\x1a\npixels").unwrap();
    world.home.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nSweep the floor.");
    world.model.will_say("**Plain**\x1b[2J");

    let flags = ["chat", "-Q", "-q", "Look", "-m", "other", "-t", "file", "-s", "tidy", "--image", "a.png"];
    let output = world.cli(&flags).await;
    assert!(output.stderr.starts_with("session_id: "), "{}", output.stderr);
    assert_eq!(output.success(), "**Plain**␛[2J\n");
    let request = world.model.last_request();
    assert_eq!(request.body["model"], "other");
    assert!(request.tools().contains(&"read_file") && !request.tools().contains(&"terminal"));
    request.body.to_string().has("Sweep the floor.").has("a.png");

    let output = world.cli(&["-c", "-z", "Again"]).await;
    assert_eq!((output.stderr.as_str(), output.stdout.as_str()), ("", "echo: Again\n"));
    assert_eq!(world.model.last_request().said().len(), 2);
    world.cli(&["-m", "other", "-z", "/quit"]).await.success().has("echo: /quit");
    world.cli(&["chat", "-q", "/nosuch"]).await.exits(2).has("no command /nosuch");
    world.home.write("lines", "One\r\n\n/undo\nTwo\n");
    let mut piped = tokio::process::Command::from(world.daemon.command(&["chat"]));
    let output = piped.stdin(fs::File::open(world.home.path("lines")).unwrap()).output().await.unwrap();
    String::from_utf8(output.stdout).unwrap().has("echo: One\nTook back").has("echo: Two\n");

    for (flag, value, code) in [
        ("-t", "nosuch", 2),
        ("-s", "nosuch", 2),
        ("--image", "nosuch", 2),
        ("-r", "nosuch", 1),
        ("--provider", "nosuch", 78),
    ] {
        world.cli(&["chat", "-q", "Hi", flag, value]).await.exits(code).has("nosuch");
    }
    world.model.will_call("read_file", json!({"path": "a.png"}));
    let output = world.cli(&["chat", "-q", "Go", "--max-turns", "1"]).await;
    assert_eq!(output.code, Some(1));
    output.stderr.has("limit of 1 steps");
}

#[tokio::test]
async fn a_mistyped_command_does_not_end_a_plain_chat() {
    let world = World::stopped().await;
    let mut terminal = world.daemon.in_terminal(&["chat", "-Q"]);
    terminal.presses("/co\r");
    terminal.shows("could be").await;
    terminal.presses("Hello\r");
    terminal.shows("echo: Hello").await;
    terminal.presses("/quit\r");
    terminal.exits(0).await;
}

#[tokio::test]
async fn without_a_model_it_says_what_to_do() {
    let world = World::stopped().await;
    world.home.write("config.yaml", "");
    let mut terminal = world.daemon.in_terminal(&[]);
    terminal.shows("petasos setup").await;
    terminal.exits(78).await;
}

#[tokio::test]
async fn a_worktree_goes_only_if_nothing_changed() {
    let world = World::stopped().await;
    let folder = world.daemon.current_folder();
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.org",
        ]);
        let output = git.args(line.split(' ')).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "git {line}");
        String::from_utf8(output.stdout).unwrap()
    };
    let arguments = ["chat", "-w", "--yolo", "-q", "Work"];
    world.cli(&arguments).await.exits(2).has("git repository");
    fs::write(folder.join(".gitignore"), "ignored\n").unwrap();
    for line in ["init", "add .gitignore", "commit -m first"] {
        git(line);
    }

    world.cli(&arguments).await.success();
    assert_eq!([git("worktree list").lines().count(), git("branch").lines().count()], [1, 1]);

    let commit = "git -c user.name=a -c user.email=a@example.org commit --allow-empty -m second";
    let left_behind = format!("git checkout --detach && {commit} && git checkout -");
    let outside = "echo a > new; echo a > ../../stray";
    for (command, trees) in [(outside, 2), ("echo a > ignored", 3), (commit, 4), (left_behind.as_str(), 5)] {
        world.model.will_call("terminal", json!({"command": command}));
        world.cli(&arguments).await.stderr.has("Kept your changes").has(" && petasos -r ");
        assert_eq!(git("worktree list").lines().count(), trees);
    }
    assert_eq!(git("status --porcelain"), "");

    let commit_in = async |place: &std::path::Path| {
        world.model.will_call("terminal", json!({"command": commit}));
        let mut chat = tokio::process::Command::from(world.daemon.command(&["chat", "-c", "-q", "More"]));
        assert!(chat.current_dir(place).output().await.unwrap().status.success());
        world.model.last_request().result()
    };
    let mut trees = fs::read_dir(folder.join(".worktrees")).unwrap().map(|entry| entry.unwrap().path());
    let kept = trees.find(|path| path.join("new").exists()).unwrap();
    let branch = kept.file_name().unwrap().to_str().unwrap();
    commit_in(&kept).await.has(&format!("[petasos/{branch} "));

    // An earlier `cd` does not lead a resumed conversation back to the main checkout.
    world.model.will_call("terminal", json!({"command": "cd .git"}));
    world.cli(&["chat", "-q", "Move"]).await.success();
    world.model.will_call("terminal", json!({"command": "pwd"}));
    world.cli(&["chat", "-c", "-w", "-q", "Where?"]).await.success();
    world.model.last_request().result().has("/.worktrees/petasos-");

    // A folder gets no repository merely by pointing at it.
    let stranger = folder.join("stranger");
    fs::create_dir(&stranger).unwrap();
    fs::copy(kept.join(".git"), stranger.join(".git")).unwrap();
    commit_in(&stranger).await.has("not a git repository");
}
