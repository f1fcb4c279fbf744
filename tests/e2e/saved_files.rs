//! Files as people and their editors save them: the same result as a clean file, or the cause by name.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Words, World, model};

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// "Unicode" in Notepad, PowerShell's `>>` on a UTF-8 file, and "ANSI".
fn in_other_encodings(text: &str) -> [Vec<u8>; 3] {
    [
        utf16(&format!("\u{feff}{text}")),
        [text.as_bytes(), &utf16("# more\r\n")].concat(),
        [text.as_bytes(), b"# caf\xe9\r\n"].concat(),
    ]
}

fn from_notepad(text: &str) -> String {
    format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"))
}

async fn warnings(world: &World) -> String {
    world.cli(&["config", "check"]).await.exits(0)
}

async fn get(world: &World, key: &str) -> Value {
    serde_json::from_str(&world.cli(&["config", "get", key, "--json"]).await.success()).unwrap()
}

async fn system_prompt(world: &World) -> String {
    world.cli(&["-z", "Hello"]).await.success();
    world.model.last_request().system()
}

#[tokio::test]
async fn what_comes_along_with_a_pasted_value_is_no_part_of_it() {
    let world = World::stopped().await;
    let clean = world.home.read("config.yaml");
    for (written, warns) in [
        ("“my-model”", true),
        ("„my-model“", true),
        ("‘my-model’", true),
        ("\u{a0}my-model\u{a0}", false),
        ("my-model\u{200b}", false),
    ] {
        world.home.write("config.yaml", clean.replace(&json!(model::NAME).to_string(), written));
        assert_eq!(get(&world, "model.default").await, "my-model", "{written:?}");
        assert_eq!(warnings(&world).await.mentions("model.default: is in typographic quotes"), warns);
    }

    for prose in ["“Yes” or “no”", "Say “hi”", "With ❤\u{fe0f}"] {
        world.home.write("config.yaml", format!("agent:\n  system_prompt: {prose}\n"));
        assert_eq!(get(&world, "agent.system_prompt").await, prose);
    }
    world.home.write("config.yaml", "model: my-model\u{a0}# cheap\n");
    world.cli(&["config", "check"]).await.exits(78).has("config.yaml:1").has("no-break space");
}

#[tokio::test]
async fn an_allowlist_admits_whom_it_seems_to_or_says_why_not() {
    let mut world = World::stopped().await;
    for list in ["7101;7102", "7101 7102", "7101，7102", "7101,\"7102\""] {
        world.home.set_env("TELEGRAM_ALLOWED_USERS", list);
        warnings(&world).await.has("TELEGRAM_ALLOWED_USERS").has("matches nobody").has("comma");
    }

    world.home.set_env("TELEGRAM_ALLOWED_USERS", "\u{202a}7101\u{202c},\u{a0}\u{200e}7102");
    world.daemon.start().await;
    world.telegram.dm(ADA).asks("/whoami").await.has("owner");
    world.telegram.dm(BOB).asks("/whoami").await.has("member");
}

#[tokio::test]
async fn files_that_were_joined_have_a_mark_each() {
    let world = World::stopped().await;
    world.home.append("config.yaml", "\u{feff}timezone: ${ZONE}\r\n");
    world.home.append(".env", "\u{feff}ZONE=Asia/Tokyo\r\n");

    assert_eq!(warnings(&world).await, "");
}

#[tokio::test]
async fn a_file_under_a_near_name_is_pointed_out() {
    let world = World::stopped().await;
    for (saved, meant) in [
        ("Config.YAML", "config.yaml"),
        ("config.yml.txt", "config.yaml"),
        ("env.txt", ".env"),
        ("soul.md", "SOUL.md"),
        ("SOUL.md.txt", "SOUL.md"),
        ("memories/User.txt", "USER.md"),
    ] {
        fs::remove_file(world.home.path(meant)).ok();
        world.home.write(saved, "");
        warnings(&world).await.has(&format!("{saved}: is not read; rename it to {meant}"));
        fs::remove_file(world.home.path(saved)).unwrap();
    }

    for innocent in ["config.yaml", "config.json", "config.yaml.bak", ".env.example", "env/bin/python"] {
        world.home.write(innocent, "");
    }
    assert_eq!(warnings(&world).await, "");
    world.home.write("config.yaml.txt", "");
    warnings(&world).await.has("config.yaml.txt: is not read");
}

#[tokio::test]
async fn the_soul_and_memories_read_the_same_from_notepad_and_another_encoding_is_named() {
    let world = World::stopped().await;
    let files =
        [("SOUL.md", "You are a pirate.\nSay arr.\n"), ("memories/USER.md", "Likes tea\n§ \nHas a cat\n")];
    files.iter().for_each(|(name, text)| world.home.write(name, text));
    let clean = system_prompt(&world).await;
    clean.has("pirate").has("Has a cat");

    files.iter().for_each(|(name, text)| world.home.write(name, from_notepad(text)));
    assert_eq!(system_prompt(&world).await, clean);

    for (name, text) in files {
        for bytes in in_other_encodings(text) {
            world.home.write(name, &bytes);
            warnings(&world).await.has(name).has("as UTF-8");
            system_prompt(&world).await.lacks("\0");
        }
        world.home.write(name, text);
    }
}

#[tokio::test]
async fn a_memory_file_that_cannot_be_read_is_never_saved_over() {
    let world = World::start().await;
    let bytes = utf16("\u{feff}Likes tea");
    world.home.write("memories/USER.md", &bytes);
    world.model.will_call("memory", json!({"action": "add", "target": "user", "content": "Has a cat"}));

    world.telegram.dm(ADA).chats("Remember my cat").await;

    world.model.last_request().result().has("as UTF-8");
    assert_eq!(fs::read(world.home.path("memories/USER.md")).unwrap(), bytes);
}

#[tokio::test]
async fn a_context_file_that_is_left_out_is_named() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/AGENTS.md.txt", "Use tabs.");
    ada.chats("Hello").await;
    world.daemon.logs("AGENTS.md.txt is not read; rename it to AGENTS.md").await;

    world.home.write("workspace/AGENTS.md", utf16("Use tabs."));
    ada.asks("/new").await;
    ada.chats("Hello").await;
    world.model.last_request().system().has("AGENTS.md is left out").has("UTF-16");
}

#[tokio::test]
async fn a_skill_pasted_from_a_page_is_the_same_skill() {
    let world = World::stopped().await;
    let clean = "---\nname: \"frost\"\ndescription: Checks it\nplatforms: [\"linux\", macos]\n---\nLook.\n";
    let listed = async |content: &[u8]| {
        world.home.write("skills/cold/SKILL.md", content);
        world.cli(&["skills", "list", "--json"]).await.success()
    };
    let expected = listed(clean.as_bytes()).await;
    expected.has("\"frost\"");

    let curly = clean.replace("\"frost\"", "“frost”").replace("\"linux\"", "“linux”");
    for text in [curly, clean.replace(' ', "\u{a0}").replace("---", "---\u{a0}"), from_notepad(clean)] {
        assert_eq!(listed(text.as_bytes()).await, expected, "{text:?}");
    }
    for bytes in in_other_encodings(clean) {
        listed(&bytes).await.has("save it as UTF-8");
    }
}

#[tokio::test]
async fn a_guard_is_not_lost_to_the_way_its_manifest_is_saved() {
    let world = World::stopped().await;
    let clean = "events: [command:new, agent:start]\n";
    world.home.write("hooks/guard/handler.py", "");
    let listed = async |name: &str, content: &[u8]| {
        world.home.write(&format!("hooks/guard/{name}"), content);
        let hooks = world.cli(&["hooks", "list", "--json"]).await.list();
        fs::remove_file(world.home.path(&format!("hooks/guard/{name}"))).unwrap();
        hooks
    };
    let expected = listed("HOOK.yaml", clean.as_bytes()).await;
    assert_eq!(expected.len(), 2);

    for text in
        [&from_notepad(clean), "events: [“command:new”, “agent:start”]", "events: command:new, agent:start"]
    {
        assert_eq!(listed("HOOK.yaml", text.as_bytes()).await, expected, "{text:?}");
    }
    for (name, content, cause) in [
        ("hook.yml", clean.into(), "rename it to HOOK.yaml"),
        ("HOOK.yaml.txt", clean.into(), "rename it to HOOK.yaml"),
        ("HOOK.yaml", utf16(clean), "UTF-16"),
    ] {
        listed(name, &content).await[0]["problem"].to_string().has("blocks every command").has(cause);
    }
}

#[tokio::test]
async fn a_plugins_manifest_is_read_or_its_fault_named() {
    let world = World::stopped().await;
    let manifest = "name: notes\nversion: 1.10\ndescription: “Keeps notes”\n";
    world.home.write("plugins/a/Plugin.YML", from_notepad(manifest));
    world.home.write("plugins/b/plugin.yaml.txt", manifest);
    world.home.write("plugins/c/plugin.yaml", utf16(manifest));

    let listed = world.cli(&["plugins", "list", "--json"]).await.list();

    assert_eq!([&listed[0]["version"], &listed[0]["description"]], ["1.10", "Keeps notes"]);
    listed[1].to_string().has("rename it to plugin.yaml");
    listed[2].to_string().has("UTF-16");
}

#[tokio::test]
async fn commands_that_edit_keep_the_line_ends_and_leave_an_unreadable_file_alone() {
    let world = World::stopped().await;
    let address = world.model.base_url();
    let commands: [&[&str]; 4] = [
        &["config", "set", "agent.max_turns", "7"],
        &["config", "set", "TELEGRAM_HOME_CHANNEL", "7101"],
        &["skills", "disable", "disk-space"],
        &["setup", "--base-url", &address, "--model", "another-model", "--api-key", model::KEY],
    ];
    let clean = ["config.yaml", ".env"].map(|name| (name, world.home.read(name)));
    let edited = async || {
        for command in commands {
            world.cli(command).await.success();
        }
        clean.each_ref().map(|(name, _)| world.home.read(name).trim_end().to_owned())
    };
    let expected = edited().await.map(|text| text.replace('\n', "\r\n"));

    clean.iter().for_each(|(name, text)| world.home.write(name, from_notepad(text)));
    assert_eq!(edited().await, expected);

    for (name, text) in &clean {
        let [bytes, ..] = in_other_encodings(text);
        world.home.write(name, &bytes);
        for command in commands {
            world.cli(command).await.exits(78).has(name).has("UTF-16");
        }
        assert_eq!(fs::read(world.home.path(name)).unwrap(), bytes);
        world.home.write(name, text);
    }
}

#[tokio::test]
async fn what_stays_in_a_list_or_section_keeps_its_comments() {
    let world = World::stopped().await;
    let lines = "telegram:\n  allow_from: # who may\n    # Family\n    - 1 # Ada\n    - '2' # Bob\n    - 3 # Cat\n  reactions: true # nice\n# The end\n";
    let bracketed = "telegram:\n  allow_from: [\n    1, # Ada\n    2, # Bob\n  ]\n";
    for (before, key, value, after) in [
        (lines, "telegram.allow_from", "[1, '2', 3, 4]", lines.replace("Cat\n", "Cat\n    - 4\n")),
        (lines, "telegram.allow_from", "1,2", lines.replace("'2'", "2").replace("    - 3 # Cat\n", "")),
        (lines, "telegram.allow_from", "1,5,3", lines.replace("'2' # Bob", "5")),
        (lines, "telegram.allow_from", "[5, '2', 3]", lines.replace("1 # Ada", "5")),
        (lines, "telegram", "{allow_from: [1, '2', 3], reactions: false}", lines.replace("true", "false")),
        (lines, "telegram", "{allow_from: [1, '2', 3]}", lines.replace("  reactions: true # nice\n", "")),
        (bracketed, "telegram.allow_from", "2", bracketed.replace("    1, # Ada\n", "")),
    ] {
        for newline in ["\n", "\r\n"] {
            world.home.write("config.yaml", before.replace('\n', newline));
            world.cli(&["config", "set", key, value]).await.success();
            assert_eq!(world.home.read("config.yaml"), after.replace('\n', newline), "{value}");
        }
    }
}
