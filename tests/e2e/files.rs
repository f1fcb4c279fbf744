//! The file tools, their boundary, and `/rollback`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{ADA, BOB, Person, Words, World, telegram};

/// What the model gets back for one call.
async fn call_by(person: &Person, world: &World, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.model.will_say("Done.");
    person.asks(&format!("@{} Go", telegram::USERNAME)).await;
    world.model.last_request().result()
}

async fn call(world: &World, tool: &str, arguments: Value) -> String {
    call_by(&world.telegram.dm(ADA), world, tool, arguments).await
}

async fn write(world: &World, path: &str, content: &str) -> String {
    call(world, "write_file", json!({"path": path, "content": content})).await
}

async fn patch(world: &World, body: &str) -> String {
    call(world, "patch", json!({"mode": "patch", "patch": format!("*** Begin Patch\n{body}\n*** End Patch")}))
        .await
}

fn mode(world: &World, name: &str) -> u32 {
    world.home.path(name).metadata().unwrap().permissions().mode() & 0o7777
}

#[tokio::test]
async fn files_and_commands_share_the_workspace() {
    let world = World::start().await;

    write(&world, "lists/shop.txt", "milk\nbread\n").await;
    assert_eq!(world.home.read("workspace/lists/shop.txt"), "milk\nbread\n");
    call(&world, "terminal", json!({"command": "echo tea >> lists/shop.txt"})).await;

    assert_eq!(call(&world, "read_file", json!({"path": "lists/shop.txt"})).await, "1|milk\n2|bread\n3|tea");
    call(&world, "read_file", json!({"path": "lists/shop.text"})).await.has("not exist").has("mean shop.txt");
    call(&world, "read_file", json!({"path": "lists"})).await.has("folder").has("search_files");
    write(&world, "lists", "x").await.has("folder");
}

#[tokio::test]
async fn a_long_file_is_read_in_pages() {
    let world = World::start().await;
    let lines: String = (1..=900).map(|number| format!("{number:0>99}\r\n")).collect();
    world.home.write("workspace/long.txt", format!("\u{feff}{lines}"));
    world.home.write("workspace/line.txt", format!("a{}end\nnext", "好".repeat(10_000)));

    let page = call(&world, "read_file", json!({"path": "long.txt"})).await;
    assert!(page.starts_with("1|000") && page.len() < 30_200 && !page.contains('\r'));
    page.has("900 lines").has("289|").has("offset=290").lacks("290|");
    call(&world, "read_file", json!({"path": "long.txt", "offset": 899, "limit": 1}))
        .await
        .has("899|")
        .has("offset=900");
    call(&world, "read_file", json!({"path": "long.txt", "offset": 901})).await.has("ends at line 900");

    let start = call(&world, "read_file", json!({"path": "line.txt"})).await;
    assert_eq!(start.has("column=29999").matches('好').count(), 9999);
    assert_eq!(
        call(&world, "read_file", json!({"path": "line.txt", "column": 29_999})).await,
        "1|好end\n2|next"
    );
}

#[tokio::test]
async fn huge_binary_and_special_files_do_not_hold_up_a_tool() {
    let world = World::start().await;
    world.home.write("workspace/text.txt", "needle");
    fs::File::create(world.home.path("workspace/disk.img")).unwrap().set_len(50 << 30).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(world.home.path("workspace/pipe"))
            .status()
            .unwrap()
            .success()
    );

    call(&world, "read_file", json!({"path": "disk.img"})).await.has("binary");
    call(&world, "read_file", json!({"path": "pipe"})).await.has("not a regular file");
    write(&world, "pipe", "x").await.has("not a regular file");
    write(&world, "disk.img", "x").await.has("too large for a checkpoint");
    patch(&world, "*** Update File: disk.img\n+x").await.has("at most 10 MiB");
    assert_eq!(call(&world, "search_files", json!({"pattern": "needle"})).await, "text.txt:1:needle");
}

#[tokio::test]
async fn a_denial_says_how_to_grant_the_path_and_the_grant_works() {
    let mut world = World::start().await;
    let outside = TempDir::new().unwrap();
    let file = outside.path().join("diary.txt");
    fs::write(&file, "dear diary").unwrap();
    write(&world, "a.txt", "").await;
    symlink(outside.path(), world.home.path("workspace/out")).unwrap();
    symlink(&file, world.home.path("workspace/link.txt")).unwrap();

    for path in [file.to_str().unwrap(), "out/diary.txt", "link.txt"] {
        call(&world, "read_file", json!({"path": path})).await.has("refused").has("terminal.readable_paths");
    }
    call(&world, "read_file", json!({"path": "../.env"})).await.has("cannot be granted").lacks("TELEGRAM");
    call(&world, "search_files", json!({"pattern": "dear"})).await.has("No matches");
    call(&world, "search_files", json!({"pattern": "dear", "path": "out"})).await.has("refused");

    world.home.set("terminal.readable_paths", json!([outside.path()]));
    world.daemon.restart().await;
    call(&world, "read_file", json!({"path": "out/diary.txt"})).await.has("dear diary");
    write(&world, "link.txt", "x").await.has("terminal.writable_paths");
    assert_eq!(fs::read_to_string(file).unwrap(), "dear diary");
}

#[tokio::test]
async fn each_scope_has_its_own_files_and_checkpoints() {
    let outside = TempDir::new().unwrap();
    let world = World::start_with(json!({"terminal.writable_paths": [outside.path()]})).await;
    let (bob, ada_in_group, bob_in_group) =
        (world.telegram.dm(BOB), world.telegram.group(ADA), world.telegram.group(BOB));
    write(&world, "plan.txt", "the ring").await;

    let theirs = json!({"path": world.home.path("workspace/plan.txt")});
    call_by(&bob, &world, "read_file", theirs.clone()).await.has("refused").lacks("the ring");
    call_by(&ada_in_group, &world, "read_file", theirs).await.has("refused");
    bob.asks("/rollback 1").await.has("nothing");
    call_by(&bob, &world, "write_file", json!({"path": "plan.txt", "content": "mine"})).await.has("Wrote");
    assert_eq!(world.home.read("workspace/plan.txt"), "the ring");

    for path in ["shared.txt".into(), outside.path().join("private.txt")] {
        call_by(&ada_in_group, &world, "write_file", json!({"path": path, "content": "ours"}))
            .await
            .has("Wrote");
    }
    bob_in_group.says("/rollback");
    bob_in_group.hears("shared.txt").await.lacks("private.txt").lacks("plan.txt");
}

#[tokio::test]
async fn edits_keep_the_mode_and_the_line_endings_and_show_a_diff() {
    let world = World::start().await;
    world.home.write("workspace/run.sh", "\u{feff}if a\r\n\techo one\r\nfi\r\n");
    fs::set_permissions(world.home.path("workspace/run.sh"), Permissions::from_mode(0o4750)).unwrap();

    let edit = json!({"mode": "replace", "path": "run.sh", "old_string": "    echo one", "new_string": "    echo two"});
    call(&world, "patch", edit).await.has("-\techo one\n+\techo two");
    assert_eq!(world.home.read("workspace/run.sh"), "\u{feff}if a\r\n\techo two\r\nfi\r\n");

    write(&world, "run.sh", "true").await;
    assert_eq!(mode(&world, "workspace/run.sh"), 0o750);
    assert_eq!(world.home.path("workspace").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_patch_changes_all_files_or_none() {
    let world = World::start().await;
    for name in ["a", "b", "c"] {
        world.home.write(&format!("workspace/{name}"), format!("{name}\n"));
    }
    fs::set_permissions(world.home.path("workspace/c"), Permissions::from_mode(0o711)).unwrap();
    let good = "*** Update File: a\n-a\n+A\n*** Delete File: b\n*** Update File: c\n*** Move to: d/e\n-c\n+E\n*** Add File: f\n+F";
    let assert_untouched = || {
        assert_eq!(
            ["a", "b", "c"].map(|name| world.home.read(&format!("workspace/{name}"))),
            ["a\n", "b\n", "c\n"]
        );
        assert!(!world.home.path("workspace/f").exists() && !world.home.path("workspace/d/e").exists());
        assert_eq!(mode(&world, "workspace/c"), 0o711);
    };

    // The last fails only on disk, when `f` has become a file.
    for (bad, words) in [
        ("Update File: a\n-x\n+y", "not found"),
        ("Add File: ../g\n+G", "refused"),
        ("Add File: f/g\n+G", "f/g"),
    ] {
        patch(&world, &format!("{good}\n*** {bad}")).await.has("Error").has(words);
        assert_untouched();
    }

    patch(&world, good).await.has("Changed a").has("Deleted b").has("Created d/e");
    assert_eq!(
        ["a", "d/e", "f"].map(|name| world.home.read(&format!("workspace/{name}"))),
        ["A\n", "E\n", "F\n"]
    );
    assert_eq!(mode(&world, "workspace/d/e"), 0o711);
    assert!(!world.home.path("workspace/b").exists() && !world.home.path("workspace/c").exists());

    world.telegram.dm(ADA).asks("/rollback").await.has("1.").lacks("2.");
    world.telegram.dm(ADA).asks("/rollback 1").await.has("Rolled back");
    assert_untouched();
}

#[tokio::test]
async fn a_search_finds_text_and_names() {
    let world = World::start().await;
    world.home.write("workspace/.gitignore", "build/\r\n*.log\r\n");
    world.home.write("workspace/src/.gitignore", "!kept.log\n");
    for name in ["build/x.py", "a.log", ".git/x", "src/kept.log"] {
        world.home.write(&format!("workspace/{name}"), "cat\n");
    }
    world.home.write("workspace/src/Pets.py", "\u{feff}cat(1)\r\ndog\r\nfish\r\nbird\r\ncat\r\n");
    world.home.write("workspace/z.txt", format!("{}whale{}", "x".repeat(5000), "y".repeat(5000)));
    let search = async |arguments: Value| call(&world, "search_files", arguments).await;

    assert_eq!(
        search(json!({"pattern": "^cat"})).await,
        "src/Pets.py:1:cat(1)\nsrc/Pets.py:5:cat\nsrc/kept.log:1:cat"
    );
    assert_eq!(
        search(json!({"pattern": "cat$", "output_mode": "count", "file_glob": "*.py"})).await,
        "src/Pets.py:1"
    );
    assert_eq!(
        search(json!({"pattern": "cat", "output_mode": "files_only", "path": "build"})).await,
        "build/x.py"
    );
    let second = search(json!({"pattern": "cat", "offset": 1, "limit": 1, "context": 1})).await;
    assert!(second.has("offset=2").starts_with("src/Pets.py-4-bird\nsrc/Pets.py:5:cat\n["), "{second}");
    search(json!({"pattern": "cat(", "path": "src/Pets.py"})).await.has(":1:cat(1)").has("plain text");
    assert!(search(json!({"pattern": "whale"})).await.has("xwhaley").len() < 400);
    for pattern in ["pets", "*.py", "src/*.{py,rs}"] {
        assert_eq!(search(json!({"pattern": pattern, "target": "files"})).await, "src/Pets.py");
    }
}

#[tokio::test]
async fn no_cut_search_or_diff_shows_a_part_of_a_secret() {
    let world = World::start().await;
    let (token, part) = (telegram::TOKEN, &telegram::TOKEN[5..12]);
    world.home.write("workspace/long", format!("{}{token}", "x".repeat(29_985)));
    world.home.write("workspace/conf", format!("{}{token}\ndebug=0\n", "x".repeat(185)));

    call(&world, "read_file", json!({"path": "long"})).await.has("xxx").lacks(part);
    call(&world, "read_file", json!({"path": "long", "column": 29_988})).await.has("secret]").lacks(part);
    call(&world, "search_files", json!({"pattern": part})).await.has("No matches");
    patch(&world, "*** Update File: conf\n-debug=0\n+debug=1").await.has("+debug=1").lacks(part);
    patch(&world, "*** Add File: copy\n+[masked-secret]").await.has("mask of a secret");
    world.home.read("workspace/conf").has(token);
}

#[tokio::test]
async fn a_rollback_outlives_a_restart_and_can_be_undone() {
    let mut world = World::start_with(json!({"checkpoints.max_snapshots": 3})).await;
    let ada = world.telegram.dm(ADA);
    for content in ["one", "two", "three", "four"] {
        write(&world, "my_notes.txt", content).await;
    }
    world.home.write("checkpoints/gone-quiet/1000/0", "from 1970");
    world.daemon.restart().await;

    ada.asks("/rollback").await.has("3. my_notes.txt").lacks("4.");
    assert!(!world.home.path("checkpoints/gone-quiet/1000").exists());
    for bad in ["0", "4", "all"] {
        ada.asks(&format!("/rollback {bad}")).await.has("1 to 3");
    }
    ada.asks("/rollback 2").await.has("my_notes.txt");
    assert_eq!(world.home.read("workspace/my_notes.txt"), "two");
    ada.asks("/rollback 1").await;
    assert_eq!(world.home.read("workspace/my_notes.txt"), "four");

    world.home.write("workspace/other.txt", "other");
    fs::remove_file(world.home.path("workspace/my_notes.txt")).unwrap();
    symlink("other.txt", world.home.path("workspace/my_notes.txt")).unwrap();
    ada.asks("/rollback 1").await.has("link");
    assert_eq!(world.home.read("workspace/other.txt"), "other");
}
