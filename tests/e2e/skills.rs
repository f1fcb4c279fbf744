//! Skills in chats and jobs. Their format, filters and edits are tested beside their code.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Person, Words, World, eventually, telegram};

fn text(name: &str) -> String {
    format!("---\nname: {name}\ndescription: All about {name}\n---\nThe steps of {name}.\n")
}

fn add(world: &World, name: &str) {
    world.home.write(&format!("skills/{name}/SKILL.md"), text(name));
}

async fn call(world: &World, person: &Person, tool: &str, arguments: Value) -> String {
    world.model.will_call(tool, arguments);
    world.model.will_say("Done.");
    person.asks(&format!("@{} Go", telegram::USERNAME)).await.has("Done.");
    world.model.last_request().result()
}

fn last_said(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

#[tokio::test]
async fn a_saved_skill_is_a_command_at_once_and_joins_the_next_conversations_index() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hello").await;
    let before = world.model.last_request();
    let create = json!({"action": "create", "name": "ship-it", "content": text("ship-it")});
    call(&world, &ada, "skill_manage", create).await.has("Created");

    ada.asks("/ship_it to staging").await;
    last_said(&world).has("The steps of ship-it.").has("to staging");
    world.model.last_request().assert_extends(&before);
    eventually("the menu", async || {
        world.telegram.menu().await.contains(&"ship_it".to_owned()).then_some(())
    })
    .await;
    ada.asks("/shipit").await.has("Did you mean /ship-it?");
    ada.asks("/new").await;
    call(&world, &ada, "skill_view", json!({"name": "ship-it"})).await.has("The steps of ship-it.");
    world.model.last_request().system().has("ship-it: All about ship-it").lacks("The steps");
    assert_eq!(world.telegram.calls("setMyCommands").len(), 2);
}

#[tokio::test]
async fn hundreds_of_skills_and_a_broken_one_leave_the_commands_working() {
    let mut world = World::stopped().await;
    world.home.set("skills", json!({"disabled": ["skill-7"], "inline_shell": true}));
    (0..300).for_each(|number| add(&world, &format!("skill-{number}")));
    add(&world, "whoami");
    world.home.write("skills/torn/SKILL.md", "---\nname: torn\n");
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    assert_eq!(world.telegram.menu().await.len(), 60);
    world.daemon.logs("torn is not loaded").await;
    ada.asks("/whoami").await.has("owner role");
    ada.asks("/torn now").await.has("has no end");
    ada.asks("/skill-7 now").await.has("disabled");
    ada.asks("/reload-skills").await.has("torn is not loaded").has("/whoami is another command");
    assert_eq!(world.model.calls(), 0);
    call(&world, &ada, "skills_list", json!({"query": "skill-299"}))
        .await
        .has("All about skill-299")
        .lacks("skill-1");
    world.model.last_request().system().has("Left out: the descriptions");
    assert_eq!(world.telegram.calls("setMyCommands").len(), 1);
    world.cli(&["doctor"]).await.stdout.has("torn is not loaded").has("skills.inline_shell");
}

#[tokio::test]
async fn members_read_skills_and_only_an_owner_in_private_changes_them() {
    let mut world = World::stopped().await;
    add(&world, "tidy");
    add(&world, "hidden");
    world.home.set("skills.disabled", json!(["hidden"]));
    world.home.write("workspace/diary", "plums");
    symlink(world.home.path("workspace/diary"), world.home.path("skills/tidy/diary")).unwrap();
    world.daemon.start().await;
    let (bob, folder) = (world.telegram.dm(BOB), world.home.path("skills/tidy"));

    let command = format!("cd {}; cat SKILL.md diary ../hidden/SKILL.md; touch new", folder.display());
    call(&world, &bob, "terminal", json!({"command": command}))
        .await
        .has("steps of tidy")
        .lacks("plums")
        .lacks("steps of hidden");
    assert!(!folder.join("new").exists());
    call(&world, &bob, "read_file", json!({"path": folder.join("diary")}))
        .await
        .has("outside what is granted");
    call(&world, &bob, "skill_view", json!({"name": "tidy", "file_path": "diary"})).await.has("leads out");
    let delete = json!({"action": "delete", "name": "tidy"});
    call(&world, &bob, "skill_manage", delete.clone()).await.has("owner");
    call(&world, &world.telegram.group(ADA), "skill_manage", delete).await.has("private chat");
    let leak = json!({"action": "write_file", "name": "tidy", "file_path": "assets/key", "file_content": telegram::TOKEN});
    call(&world, &world.telegram.dm(ADA), "skill_manage", leak).await.has("holds a secret");
    bob.asks("/tidy").await;
    last_said(&world).has("The steps of tidy.");
}

#[tokio::test]
async fn a_chats_bound_skills_are_in_its_prompt_but_not_in_a_guests() {
    let bindings = json!([{"id": ADA.id, "skill": "tidy"}, {"id": BOB.id, "skills": ["tidy"]}]);
    let mut world = World::stopped().await;
    world.home.set("platforms.telegram.extra.channel_skill_bindings", bindings);
    world.home.set(
        "access.roles",
        json!({format!("telegram:{}", ADA.id): "owner", format!("telegram:{}", BOB.id): "guest"}),
    );
    add(&world, "tidy");
    world.daemon.start().await;

    world.telegram.dm(ADA).chats("Hello").await;
    world.model.last_request().system().has("The steps of tidy.");
    let bob = world.telegram.dm(BOB);
    bob.chats("Hello").await;
    world.model.last_request().body.to_string().lacks("tidy").lacks("skill");
    bob.asks("/tidy").await.has("I do not know");
    bob.chats("/tidy the room").await;
    last_said(&world).lacks("The steps");
}

#[tokio::test]
async fn a_job_loads_its_skills_and_reports_a_missing_one() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    add(&world, "digest");
    let run = async |name: &str, skills: &[&str]| {
        let create = ["cron", "create", "every 1d", "--name", name, "--deliver", "telegram:7101"];
        world.cli(&[&create[..], skills].concat()).await.success();
        world.cli(&["cron", "run", name]).await
    };
    world.model.will_say("Nothing new.");
    run("News", &["--skill", "digest", "--skill", "gone"]).await.success();
    ada.hears("Nothing new.").await.has("\"gone\" was not loaded");
    last_said(&world).has("The steps of digest.");
    run("Lost", &["--skill", "gone"]).await.exits(1);
    ada.hears("failed").await.has("not installed");
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn a_long_task_earns_an_owner_one_nudge_and_no_extra_call() {
    let world = World::start_with(json!({"skills": {"creation_nudge_interval": 2}})).await;
    for (person, nudges) in [(ADA, 1), (BOB, 0)] {
        let first = world.model.calls();
        (0..4).for_each(|step| world.model.will_call("skills_list", json!({"query": format!("q{step}")})));
        world.model.will_say("Done.");
        world.telegram.dm(person).asks("Work").await.has("Done.");
        let requests = &world.model.requests()[first..];
        let seen = requests.iter().map(|request| request.body.to_string().matches("many steps").count());
        assert_eq!(seen.collect::<Vec<_>>(), [0, 0, nudges, nudges, nudges]);
        requests.windows(2).for_each(|pair| pair[1].assert_extends(&pair[0]));
    }
}

#[tokio::test]
async fn a_skills_dot_files_and_secret_settings_stay_with_the_owner() {
    let mut world = World::stopped().await;
    world.home.set("skills.config.tidy", json!({"api_key": "sk-tidy-0123456789", "room": "attic"}));
    let settings = "metadata: {hermes: {config: [{key: tidy.api_key}, {key: tidy.room}]}}\n---\nThe";
    world.home.write("skills/tidy/SKILL.md", text("tidy").replace("---\nThe", settings));
    world.home.write("skills/tidy/scripts/go.sh", "echo swept");
    world.daemon.start().await;
    let (ada, bob, folder) = (world.telegram.dm(ADA), world.telegram.dm(BOB), world.home.path("skills/tidy"));
    let command = format!("cd {}; ls; sh scripts/go.sh; cat .env .git/config alias", folder.display());
    let command = json!({"command": command});
    call(&world, &bob, "terminal", command.clone()).await.has("swept");

    world.home.write("skills/tidy/.env", "plums");
    world.home.write("skills/tidy/.git/config", "pears");
    symlink(".env", folder.join("alias")).unwrap();
    for person in [&bob, &world.telegram.group(ADA)] {
        let printed = call(&world, person, "terminal", command.clone()).await;
        printed.has("SKILL.md").has("swept").lacks("plums").lacks("pears");
    }
    for file in [".env", "alias"] {
        call(&world, &bob, "skill_view", json!({"name": "tidy", "file_path": file})).await.has("dot files");
        call(&world, &bob, "read_file", json!({"path": folder.join(file)})).await.lacks("plums");
    }
    call(&world, &bob, "read_file", json!({"path": folder.join("scripts/go.sh")})).await.has("swept");
    call(&world, &bob, "skill_view", json!({"name": "tidy", "file_path": "scripts/go.sh"}))
        .await
        .has("swept");
    call(&world, &ada, "terminal", command).await.has("plums").has("pears");

    call(&world, &bob, "skill_view", json!({"name": "tidy"})).await.has("attic").lacks("sk-tidy");
    bob.asks("/tidy").await;
    last_said(&world).has("attic").lacks("sk-tidy");
}

#[tokio::test]
async fn a_skill_installed_beside_the_gateway_serves_a_member_and_a_job_at_once() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Hello").await;
    bob.chats("Hello").await;
    let before = world.model.last_request();
    world.home.write("source/SKILL.md", format!("\u{feff}{}", text("tea").replace('\n', "\r\n")));
    world.home.write("source/scripts/brew", "#!/bin/sh\necho brewed");
    world.cli(&["skills", "install", world.home.path("source").to_str().unwrap()]).await.success();

    let brew = json!({"command": world.home.path("skills/tea/scripts/brew")});
    call(&world, &bob, "terminal", brew).await.has("brewed");
    bob.asks("/tea for two").await;
    last_said(&world).has("The steps of tea.").has("scripts/brew").has("for two");
    world.model.last_request().assert_extends(&before);
    let create =
        ["cron", "create", "every 1d", "--name", "Tea", "--deliver", "telegram:7101", "--skill", "tea"];
    world.cli(&create).await.success();
    world.model.will_say("Poured.");
    world.cli(&["cron", "run", "Tea"]).await.success();
    ada.hears("Poured.").await.lacks("not loaded");
    last_said(&world).has("The steps of tea.");
}

#[tokio::test]
async fn lists_and_installs_say_why_a_skill_is_of_no_use() {
    let mut world = World::stopped().await;
    world.home.set("skills", json!({"disabled": ["old"], "platform_disabled": {"telegram": ["quiet"]}}));
    let with = |name: &str, field: &str| text(name).replace("description", &format!("{field}\ndescription"));
    add(&world, "quiet");
    world.home.write("skills/old/SKILL.md", text("renamed"));
    world.home.write("skills/paint/SKILL.md", with("paint", "platforms: [windows]"));
    world.home.write("skills/notepad/SKILL.md.txt", text("notepad"));
    world.home.write("skills/SKILL.md", text("loose"));
    world.home.write("source/SKILL.md", with("needy", "prerequisites: {commands: [no-such-program]}"));
    let install = world.cli(&["skills", "install", world.home.path("source").to_str().unwrap()]).await;
    install.success().has("needs the program no-such-program");
    world.cli(&["skills", "enable", "renamed"]).await.success();

    let listed = world.cli(&["skills", "list"]).await;
    listed.stderr.has("only for windows").has("rename it to SKILL.md").has("a folder of its own");
    listed.stdout.has("unavailable").has("not set up").lacks("disabled");
    world.daemon.start().await;
    let listed = world.telegram.dm(BOB).asks("/skills").await;
    listed.has("renamed").lacks("quiet").lacks("paint").lacks("needy").lacks("notepad");
}
