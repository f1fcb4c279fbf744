//! Limits that cut or leave out, and refuse nothing.

mod observers;

use serde_json::json;

use super::chats::send_parts;
use super::{KIB, afresh, call, edge, letters, numbered, padded, run};
use crate::harness::{ADA, BOB, EVE, Reply, Words, World, eventually};

#[tokio::test]
async fn in_a_chat() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hello").await;
    edge(100, "qq", "q…", async |n| ada.asks(&format!("/title {}", letters(n))).await.text).await;

    let depth_shown = async |depth: usize| {
        world.model.will_say(&numbered(depth, |level| format!("{}- Level\n", "  ".repeat(level))).concat());
        let answer = ada.asks("Go").await.text;
        assert_eq!(answer.matches("Level").count(), depth);
        answer.lines().last().unwrap().chars().take_while(|sign| sign.is_whitespace()).count()
    };
    // Past the limit, an item stands under the text of the last level.
    let (at, past, far) = (depth_shown(8).await, depth_shown(9).await, depth_shown(12).await);
    assert!(at < past && past == far, "{at} {past} {far}");
}

#[tokio::test]
async fn the_size_of_a_groups_talk() {
    let world = World::start().await;
    let heard = async |remarks: &[String]| {
        remarks.iter().for_each(|remark| _ = world.telegram.group(BOB).says(remark));
        world.telegram.group(ADA).asks("@pbot well?").await;
        world.model.last_request().texts("user").pop().unwrap()
    };
    world.model.otherwise(|_| Reply::say("Read."));

    edge(4000, "qq", "q…", async |n| heard(&[letters(n)]).await).await;
    heard(&["First", "Second", "Third"].map(|mark| padded(mark, 2700)))
        .await
        .has("Second")
        .has("Third")
        .lacks("First");
}

#[tokio::test]
async fn a_guests_files_in_one_message() {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.home.set("display.busy_input_mode", "queue");
    world.daemon.start().await;
    let eve = world.telegram.dm(EVE);
    world.model.otherwise(|_| Reply::say("Read."));
    let files = ["First", "Second", "Third"].map(|mark| {
        let mut fields = world.telegram.media("document", padded(mark, 34_000).as_bytes(), "");
        fields["media_group_id"] = "notes".into();
        fields
    });
    send_parts(&world, &eve, files.into()).await;
    eve.hears_up_to("Read.").await;
    let message = world.model.last_request().said().concat();
    assert_eq!(message.has("Second").lacks("Third").matches("Attached").count(), 3);
}

#[tokio::test]
async fn what_the_cheap_model_gets() {
    let routing = json!({"enabled": true, "cheap_model": {"model": "cheap"}});
    let world = World::start_with(json!({"smart_model_routing": routing})).await;
    let model_for = async |text: String| {
        world.telegram.dm(ADA).asks(&text).await;
        world.model.last_request().body["model"].to_string()
    };
    edge(160, "cheap", "scripted", async |n| model_for(letters(n)).await).await;
    edge(28, "cheap", "scripted", async |n| model_for(vec!["la"; n].join(" ")).await).await;
}

#[tokio::test]
async fn in_the_file_tools() {
    let world = World::start().await;
    let search = async |context: usize| {
        call(&world, "search_files", json!({"pattern": "Line 100$", "context": context})).await
    };

    edge(500, "Line 499", "continue with offset=501", async |n| {
        world.home.write("workspace/lines", numbered(n, |n| format!("Line {n}\n")).concat());
        call(&world, "read_file", json!({"path": "lines"})).await
    })
    .await;
    assert_eq!((search(10).await.lines().count(), search(11).await.lines().count()), (21, 21));
    // Without its last letter, the last rule would still hide the file.
    edge(64 * KIB, "no matches", "Line 100*first 64 KiB of .gitignore", async |n| {
        world.home.write("workspace/.gitignore", padded("#", n - "\nl*s".len()) + "\nl*s");
        search(0).await
    })
    .await;
}

#[tokio::test]
async fn in_the_prompt() {
    let world = World::start().await;
    edge(22_200, "qq", "q…", async |n| {
        world.home.write("memories/MEMORY.md", letters(n));
        afresh(&world).await;
        world.model.last_request().system()
    })
    .await;
    edge(1024, "qq", "q…", async |n| {
        world.home.write("skills/tea/SKILL.md", format!("---\ndescription: {}\n---\nBoil.", letters(n)));
        run(&world, &["skills", "list", "--json"]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "looks for 500 near names"]
async fn warnings_about_settings() {
    let world = World::stopped().await;
    world.home.append("config.yaml", &numbered(501, |n| format!("odd{n}: 1\n")).concat());
    assert_eq!(run(&world, &["config", "check"]).await.has("exit 0").matches("warning:").count(), 500);
}

#[tokio::test]
async fn a_topic_for_compression() {
    edge(300, "topic: qq", "q…", async |n| {
        let world = World::start().await;
        let ada = world.telegram.dm(ADA);
        world.model.otherwise(|_| Reply::say("Read."));
        for _ in 0..6 {
            ada.asks(&"Some more words. ".repeat(200)).await;
        }
        ada.asks(&format!("/compress {}", letters(n))).await.has("Compressed");
        world.model.last_request().as_ref().to_owned()
    })
    .await;
}

#[tokio::test]
async fn a_local_transcript() {
    let mut world = World::stopped().await;
    // The note's own bytes stand for what is said in it.
    world.home.set_env("PETASOS_LOCAL_STT_COMMAND", "cat {input_path}");
    world.home.set("stt.echo_transcripts", false);
    world.home.set("model.context_length", 1_000_000);
    world.model.otherwise(|_| Reply::say("Heard."));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    for (size, is_whole) in [(200_000, true), (200_001, false)] {
        let note = letters(size - 1) + "z";
        world.telegram.message(ADA, ada.place, world.telegram.media("voice", note.as_bytes(), ""));
        ada.hears_up_to("Heard.").await;
        let message = world.model.last_request().texts("user").pop().unwrap();
        assert_eq!((message.contains(&letters(199_990)), message.contains("qz")), (true, is_whole));
    }
}

#[tokio::test]
async fn what_an_observer_gets() {
    let settings = json!({
        "hooks_auto_accept": true,
        "hooks.post_tool_call": [{"command": "sh -c 'cat > draft; mv draft heard'"}],
    });
    let world = World::start_with(settings).await;
    edge(64_000, "qq", "q…", async |n| {
        call(&world, "write_file", json!({"path": format!("{n}.txt"), "content": letters(n)})).await;
        let heard = async || std::fs::read_to_string(world.home.path("heard")).ok();
        eventually("the hook", async || heard().await.filter(|event| event.contains(&format!("{n}.txt"))))
            .await
    })
    .await;
}

#[tokio::test]
async fn a_list_that_is_edited() {
    for (length, keeps_comments) in [(500, true), (501, false)] {
        let world = World::stopped().await;
        let mut names = numbered(length, |n| format!("s{n}"));
        let items: String = names.iter().map(|name| format!("    - {name} # Noisy\n")).collect();
        world.home.append("config.yaml", &format!("skills:\n  disabled:\n{items}"));
        names.pop();
        world.cli(&["config", "set", "skills.disabled", &json!(names).to_string()]).await.success();
        let text = world.home.read("config.yaml");
        assert_eq!(text.has(names.last().unwrap()).mentions("Noisy"), keeps_comments);
    }
}

#[tokio::test]
#[ignore = "makes 20,000 folders"]
async fn folders_that_are_searched_for_skills() {
    let world = World::stopped().await;
    let make = |n| std::fs::create_dir_all(world.home.path(&format!("skills/f{n}"))).unwrap();
    // `skills` itself is the first.
    (2..20_000).for_each(make);
    edge(20_000, "exit 0", "only 20000 folders*narrower", async |n| {
        make(n);
        run(&world, &["skills", "list"]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "makes 200,000 files"]
async fn entries_of_a_folder_that_is_searched() {
    let world = World::start().await;
    world.home.write("workspace/many/note", "Tea");
    let make = |n| _ = std::fs::File::create(world.home.path(&format!("workspace/many/{n}"))).unwrap();
    (2..200_000).for_each(make);
    edge(200_000, "many/note", "skipped", async |n| {
        make(n);
        call(&world, "search_files", json!({"pattern": "note", "target": "files"})).await
    })
    .await;
}
