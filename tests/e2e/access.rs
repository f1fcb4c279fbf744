//! Who gets in, in which role, and what never gets out.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, ClosedPort, EVE, Person, Reply, User, Words, World, model, telegram};

async fn without_allowlist() -> World {
    let mut world = World::stopped().await;
    world.home.set_env("TELEGRAM_ALLOWED_USERS", "");
    world.daemon.start().await;
    world
}

async fn listed(world: &World, status: &str) -> Vec<Value> {
    let mut rows = world.cli(&["pairing", "list", "--json"]).await.list();
    rows.retain(|row| row["status"] == status);
    rows
}

/// Writes to the bot, and returns the code that both the chat and `pairing list` show.
async fn knock(world: &World, person: &Person) -> String {
    let answer = person.asks("Let me in").await;
    let pending = listed(world, "pending").await;
    let row = pending.iter().find(|row| row["user_id"] == person.user.id.to_string().as_str()).unwrap();
    assert_eq!(row["platform"], "telegram");
    let code = row["code"].as_str().unwrap();
    answer.has(code);
    code.to_owned()
}

async fn pair(world: &World, user: User) -> Person {
    let person = world.telegram.dm(user);
    let code = knock(world, &person).await;
    world.cli(&["pairing", "approve", "telegram", &code]).await.success();
    person.next().await;
    person
}

#[tokio::test]
async fn with_an_allowlist_a_stranger_meets_silence() {
    let world = World::start().await;
    let eve = world.telegram.dm(EVE);
    let namesake = world.telegram.dm(User { id: 7667, ..ADA });

    eve.says("Hello");
    eve.says("/status");
    namesake.says("Hello");
    world.telegram.group(EVE).says(&format!("@{} Hello", telegram::USERNAME));
    world.telegram.dm(ADA).chats("Anyone else here?").await;

    assert_eq!(world.telegram.calls("sendMessage").len(), 1);
    assert_eq!(world.model.calls(), 1);
    assert!(listed(&world, "pending").await.is_empty());
}

#[tokio::test]
async fn with_an_empty_allowlist_a_strangers_file_is_not_fetched() {
    let world = without_allowlist().await;
    let eve = world.telegram.dm(EVE);

    world.telegram.group(EVE).sends_file("invoice.pdf", b"%PDF", "@pbot open this");
    eve.sends_file("invoice.pdf", b"%PDF", "Open this");

    eve.hears("pairing code").await;
    pair(&world, ADA).await.chats("Hello").await;
    assert_eq!((world.telegram.calls("getFile").len(), world.model.calls()), (0, 1));
}

#[tokio::test]
async fn pairing_lets_a_newcomer_in_without_a_restart() {
    let world = without_allowlist().await;
    let ada = world.telegram.dm(ADA);
    let env = world.home.read(".env");

    let code = knock(&world, &ada).await;
    assert!(
        code.len() == 8 && code.chars().all(|sign| "ABCDEFGHJKLMNPQRSTUVWXYZ23456789".contains(sign)),
        "{code}"
    );
    world.cli(&["pairing", "list"]).await.success().has(&code).has("Ada");
    world.cli(&["pairing", "approve", "telegram", &code.to_lowercase()]).await.success();

    ada.next().await.lacks(&code).lacks("echo");
    ada.chats("Hello").await;
    assert_eq!(world.model.last_request().said(), ["Hello"]);
    assert_eq!(listed(&world, "approved").await.len(), 1);
    assert!(listed(&world, "pending").await.is_empty());
    assert_eq!(world.home.read(".env"), env);
    world.cli(&["pairing", "approve", "telegram", &code]).await.exits(1);
}

#[tokio::test]
async fn someone_approved_while_the_gateway_is_down_is_told_at_its_start() {
    let mut world = without_allowlist().await;
    let ada = world.telegram.dm(ADA);
    let code = knock(&world, &ada).await;
    world.daemon.stop().await;

    world.cli(&["pairing", "approve", "telegram", &code]).await.success();
    world.daemon.start().await;

    ada.next().await.lacks(&code);
    ada.chats("Hello").await;
}

#[tokio::test]
async fn the_first_person_paired_is_the_owner_and_revoking_works_at_once() {
    let world = without_allowlist().await;
    let (ada, bob) = (pair(&world, ADA).await, pair(&world, BOB).await);
    ada.asks("/whoami").await.has("owner");
    bob.asks("/whoami").await.has("member");

    world.cli(&["pairing", "revoke", "telegram", &BOB.id.to_string()]).await.success();
    bob.asks("Am I still in?").await.has("pairing code");
    ada.hears("asks to be let in").await;
    ada.chats("Hello").await;

    assert_eq!(world.model.calls(), 1);
    assert_eq!(listed(&world, "approved").await.len(), 1);
    world.cli(&["pairing", "revoke", "telegram", &EVE.id.to_string()]).await.exits(1);
}

#[tokio::test]
async fn a_stranger_gets_one_code_and_only_three_may_wait() {
    let world = without_allowlist().await;
    let ada = pair(&world, ADA).await;
    let strangers = [1, 2, 3, 4].map(|id| world.telegram.dm(User { id, ..EVE }));

    let code = knock(&world, &strangers[0]).await;
    strangers[0].says("Hello?");
    knock(&world, &strangers[1]).await;
    knock(&world, &strangers[2]).await;
    strangers[3].says("Let me in");
    ada.chats("Busy day").await;

    assert_eq!(strangers[0].screen().len(), 1);
    assert_eq!(listed(&world, "pending").await.len(), 3);

    world.cli(&["pairing", "clear-pending"]).await.success();
    assert!(listed(&world, "pending").await.is_empty());
    world.cli(&["pairing", "approve", "telegram", &code]).await.exits(1);
    ada.chats("Still in").await;
}

#[tokio::test]
async fn five_wrong_codes_lock_approvals() {
    let world = without_allowlist().await;
    let code = knock(&world, &world.telegram.dm(EVE)).await;

    for _ in 0..5 {
        world.cli(&["pairing", "approve", "telegram", "WRONG234"]).await.exits(1);
    }

    world.cli(&["pairing", "approve", "telegram", &code]).await.exits(1).has("lock");
    assert!(listed(&world, "approved").await.is_empty());
}

#[tokio::test]
async fn pairing_can_be_asked_for_beside_an_allowlist() {
    let world = World::start_with(json!({"telegram.unauthorized_dm_behavior": "pair"})).await;

    pair(&world, EVE).await.asks("/whoami").await.has("member");
}

#[tokio::test]
async fn the_allowlist_gives_roles_and_only_owners_get_an_unconfined_shell() {
    let mut world = World::stopped().await;
    world.home.set("terminal.sandbox", "off");
    world.home.set_env("TELEGRAM_ALLOWED_USERS", &format!("\" {} , {}, * \"", ADA.id, BOB.id));
    world.daemon.start().await;

    for (user, role) in [(ADA, "owner"), (BOB, "member"), (EVE, "guest")] {
        let person = world.telegram.dm(user);
        person.asks("/whoami").await.has(role).has(&user.id.to_string());
        person.chats("Hello").await;
        let request = world.model.last_request();
        assert!(request.tools().contains(&"todo"));
        assert_eq!(request.tools().contains(&"terminal"), user == ADA, "for a {role}");
        assert_eq!(request.tools().contains(&"write_file"), user != EVE, "for a {role}");
    }
}

#[tokio::test]
async fn a_members_call_of_a_tool_that_was_not_offered_does_not_run() {
    let world = World::start_with(json!({"terminal.sandbox": "off"})).await;
    world.model.will_call("terminal", json!({"command": "echo $((6 * 7))000"}));

    world.telegram.dm(BOB).chats("Run it").await;

    world.model.last_request().result().has("terminal").lacks("42000");
}

#[tokio::test]
async fn nobody_lists_or_resumes_the_sessions_of_another() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("The ring is in the attic").await;
    ada.asks("/title Proposal").await;
    let id = world.sessions().await[0]["id"].as_str().unwrap().to_owned();

    for outsider in [bob, world.telegram.group(ADA)] {
        outsider.asks("/sessions").await.lacks("Proposal");
        outsider.asks("/resume Proposal").await;
        outsider.asks(&format!("/resume {id}")).await;
        outsider.asks(&format!("@{} Where is it?", telegram::USERNAME)).await;
        world.model.last_request().has("Where is it?").lacks("attic");
    }
}

#[tokio::test]
async fn commands_see_no_secrets_and_printed_ones_are_masked() {
    let mut world = World::stopped().await;
    let key = "key-from-the-environment-0123456789";
    world.daemon.env.insert("OPENROUTER_API_KEY", key.into());
    world.home.write("workspace/notes.txt", format!("bot {} model {}", telegram::TOKEN, model::KEY));
    world.daemon.start().await;
    world.model.will_call("terminal", json!({"command": "env; cat notes.txt"}));
    world.model.will_call("read_file", json!({"path": "notes.txt"}));
    world.model.will_say(&format!("The token is `{}`.", telegram::TOKEN));

    let answer = world.telegram.dm(ADA).asks("Look around").await;

    let request = world.model.last_request();
    request.texts("tool")[0].has("PATH=").lacks("OPENROUTER_API_KEY").lacks("TELEGRAM_BOT_TOKEN");
    request.result().has("bot ");
    for secret in [telegram::TOKEN, model::KEY, key] {
        request.lacks(secret);
        answer.lacks(secret);
        world.daemon.log().lacks(secret);
    }
}

#[tokio::test]
async fn a_mask_never_overwrites_the_real_value() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.home.write("workspace/bot.conf", format!("token={}\n", telegram::TOKEN));
    world.model.will_call("read_file", json!({"path": "bot.conf"}));
    ada.chats("Read it").await;
    let result = world.model.last_request().result();
    let masked = result.lines().find_map(|line| Some(&line[line.find("token=")?..])).unwrap();

    world
        .model
        .will_call("write_file", json!({"path": "bot.conf", "content": format!("{masked}\ndebug=1\n")}));
    ada.chats("Add a line").await;

    world.home.read("workspace/bot.conf").has(telegram::TOKEN);
}

#[tokio::test]
async fn a_network_error_does_not_log_the_token() {
    let mut world = World::stopped().await;
    let nowhere = ClosedPort::new();
    world.home.set("platforms.telegram.extra.base_url", format!("{}/bot", nowhere.origin()));

    world.daemon.spawn(&["gateway", "run"]);
    world.daemon.logs("refused").await;
    world.status().await.to_string().has("refused").lacks(telegram::TOKEN.split_once(':').unwrap().1);
    world.daemon.stop().await;

    world.daemon.log().lacks(telegram::TOKEN.split_once(':').unwrap().1);
}

#[tokio::test]
async fn a_key_that_the_provider_echoes_is_masked() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will(Reply::error(401, &format!("Incorrect API key provided: {}", model::KEY)));

    ada.asks("Hello").await.has("key").lacks(model::KEY);
    ada.asks("/status").await.lacks(model::KEY);
    world.daemon.log().lacks(model::KEY);
}

#[tokio::test]
async fn what_a_revoked_person_left_waiting_is_dropped() {
    let world = without_allowlist().await;
    let ada = pair(&world, ADA).await;
    let thinking = world.model.will_hold(crate::harness::Reply::say("Done."));
    ada.says("Think hard");
    thinking.reached().await;
    ada.says("/title");
    ada.sees_reaction_to(ada.says("/queue Tell me everything")).await;

    world.cli(&["pairing", "revoke", "telegram", &ADA.id.to_string()]).await.success();
    thinking.release();

    for words in ["Done.", "access has changed", "access has changed"] {
        ada.hears(words).await;
    }
    assert_eq!(world.model.calls(), 1);
}

#[tokio::test]
async fn a_shell_that_cannot_see_the_allowlist_makes_no_second_owner() {
    let world = World::start_with(json!({"telegram.unauthorized_dm_behavior": "pair"})).await;
    world.home.set_env("TELEGRAM_ALLOWED_USERS", "");

    pair(&world, EVE).await.asks("/whoami").await.has("member");
}

#[tokio::test]
async fn nobody_retries_or_undoes_anothers_words_in_a_shared_topic() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.topic(ADA, 7), world.telegram.topic(BOB, 7));
    ada.asks("@pbot mine").await;
    bob.asks("/undo").await.has("nothing of yours");
    bob.asks("@pbot delete it all").await;

    ada.asks("/retry").await.has("nothing of yours");
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn a_secret_in_a_command_is_not_repeated() {
    let world = World::start().await;
    let token = crate::harness::telegram::TOKEN;

    world.telegram.dm(ADA).asks(&format!("/title {token}")).await.has("masked").lacks(token);
}
