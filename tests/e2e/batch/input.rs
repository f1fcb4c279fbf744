//! Input files as people save and edit them.

use std::fs;

use super::{RESULTS, batch, column, path, read, results, statistics, write_prompts};
use crate::harness::{Words, World};

#[tokio::test]
async fn bad_lines_are_reported_by_number_and_the_rest_run() {
    let world = World::stopped().await;
    let long = format!("{{\"prompt\": \"{}\"}}", "x".repeat(4 << 20));
    let deep = format!("{{\"prompt\": \"a\", \"b\": {}{}}}", "[".repeat(126), "]".repeat(126));
    let lines: [&[u8]; 10] = [
        b"\xef\xbb\xbf{\"prompt\": \"first\", \"image\": \"debian\"}",
        b"  ",
        b"{\"prompt\": \"unclosed",
        b"{\"question\": \"Why?\"}",
        b"{\"prompt\": 5}",
        b"{\"prompt\": \"caf\xe9\"}",
        long.as_bytes(),
        deep.as_bytes(),
        b"{\"Prompt \": \"second\"}",
        b"{\"prompt\": \"third\"}",
    ];
    fs::write(path(&world, "in.jsonl"), lines.join(&b"\r\n"[..])).unwrap();

    let stderr = batch(&world, &[]).await.exits(1);

    let causes = ["is not one JSON", "has no", "is not text", "is not UTF-8", "longer than", "nested"];
    for (number, cause) in (3..).zip(causes) {
        stderr.lines().find(|line| line.contains(&format!("in.jsonl, line {number}:"))).unwrap().has(cause);
    }
    stderr.has("6 bad line(s)").has("\"image\" has no effect").lacks("line 2");
    assert_eq!(column(&results(&world), "answer"), ["echo: first", "echo: second", "echo: third"]);
    assert_eq!(statistics(&world)["input"]["bad_lines"], 6);
}

#[tokio::test]
async fn an_array_is_read_and_what_cannot_be_read_is_named() {
    let world = World::stopped().await;
    let utf16: Vec<u8> = "{\"prompt\": \"a\"}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    batch(&world, &[]).await.exits(2).has("cannot read in.jsonl");
    for (content, cause) in [
        (utf16.clone(), "UTF-16"),
        ([&b"\xff\xfe"[..], &utf16].concat(), "UTF-16"),
        (b"\n".to_vec(), "has no prompts"),
        (b"{\n\"tags\": [\n\"a\"\n]}".to_vec(), "line 3: skipped"),
        (b"{\"prompt\": \"a\"}\r{\"prompt\": \"b\"}".to_vec(), "CR alone"),
        ("{“prompt”: “a”}".into(), "typographic quote"),
        ("{\"prompt\":\u{a0}\"a\"}".into(), "no-break space"),
        (b"[{\"prompt\": \"a\"},\n{".to_vec(), "line 2"),
    ] {
        fs::write(path(&world, "in.jsonl"), content).unwrap();
        batch(&world, &[]).await.exits(2).has(cause);
    }
    assert_eq!(world.model.calls(), 0);

    fs::write(path(&world, "in.jsonl"), "\u{feff}\r\n[\r\n {\"prompt\": \"a\"},\r\n 7,\r\n \"b\"\r\n]\r\n")
        .unwrap();
    batch(&world, &[]).await.exits(1).has("item 2: skipped");
    assert_eq!(column(&results(&world), "prompt"), ["a", "b"]);
}

#[tokio::test]
async fn after_an_edit_only_new_and_changed_prompts_run() {
    let world = World::stopped().await;
    write_prompts(&world, &["same", "same", "old", "moved"]);
    batch(&world, &[]).await.success();

    write_prompts(&world, &["moved", "new", "same", "same", "same"]);
    let output = batch(&world, &["-j", "1"]).await;

    output.stderr.has("1 earlier result(s) match no prompt").has("3 of 5");
    output.success().has("Completed 5 of 5");
    let asked: Vec<String> = world.model.requests()[4..].iter().flat_map(|request| request.said()).collect();
    assert_eq!(asked, ["new", "same"]);
    assert_eq!(results(&world).len(), 6);
}

#[tokio::test]
async fn a_torn_last_line_is_repaired_and_other_files_are_left_alone() {
    let world = World::stopped().await;
    write_prompts(&world, &["a", "b"]);
    batch(&world, &["-j", "1"]).await.success();
    let whole = read(&world, RESULTS);

    fs::write(path(&world, RESULTS), whole.trim_end()).unwrap();
    batch(&world, &[]).await.success();
    assert_eq!((read(&world, RESULTS), world.model.calls()), (whole.clone(), 2));

    fs::write(path(&world, RESULTS), &whole.as_bytes()[..whole.len() - 50]).unwrap();
    batch(&world, &[]).await.stderr.has("half-written");
    assert_eq!(column(&results(&world), "answer"), ["echo: a", "echo: b"]);
    assert_eq!((&statistics(&world)["results"], world.model.calls()), (&2.into(), 3));

    fs::write(path(&world, RESULTS), format!("oops\n{whole}")).unwrap();
    batch(&world, &[]).await.exits(1).has("line 1 of out/trajectories.jsonl is damaged");
    fs::remove_file(path(&world, "out/run.json")).unwrap();
    batch(&world, &[]).await.exits(2).has("not a batch's");
    assert_eq!(read(&world, RESULTS), format!("oops\n{whole}"));
}
