//! `session_search` and `petasos sessions search`.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Person, Reply, Words, World, eventually};

async fn recalls(world: &World, person: &Person, arguments: Value) -> String {
    world.model.will_call("session_search", arguments);
    person.chats("Think back").await;
    world.model.last_request().result()
}

async fn found(world: &World, term: &str) -> Vec<Value> {
    world.cli(&["sessions", "search", term, "--json"]).await.list()
}

async fn start() -> World {
    let world = World::start().await;
    world.model.otherwise(|_| Reply::say("Noted."));
    world
}

async fn tell(person: &Person, text: &str) {
    person.asks(text).await;
    person.asks("/new").await;
}

#[tokio::test]
async fn each_person_finds_only_their_own_conversations() {
    let world = World::start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    tell(&ada, "My locker in 北京 is number 4711").await;
    tell(&bob, "My locker is blue").await;
    let hit = found(&world, "北京").await.remove(0);
    hit["snippet"].as_str().unwrap().to_owned().has("4711");
    let around = json!({"session_id": hit["session_id"], "around_message_id": hit["id"]});
    let whole = json!({"session_id": hit["session_id"]});

    for arguments in
        [json!({"query": "locker"}), json!({"query": "北京 OR locker"}), json!({}), whole, around]
    {
        recalls(&world, &ada, arguments.clone()).await.has("4711").lacks("blue");
        recalls(&world, &bob, arguments).await.lacks("4711");
    }
    let own = found(&world, "blue").await.remove(0);
    let mixed = json!({"session_id": own["session_id"], "around_message_id": hit["id"]});
    recalls(&world, &bob, mixed).await.has("blue").lacks("4711");
    recalls(&world, &bob, json!({"query": "locker", "role_filter": "robot"})).await.has("role_filter");
    world.cli(&["sessions", "search", "locker"]).await.success().has("4711").has("blue");
    world.cli(&["sessions", "search", " "]).await.exits(2).has("empty");
}

#[tokio::test]
async fn a_message_is_found_once_for_as_long_as_it_is_in_a_history() {
    let world = start().await;
    let ada = world.telegram.dm(ADA);
    ada.asks("The quince is ripe").await;
    let original = found(&world, "quince").await;
    assert_eq!(original.len(), 1);

    ada.asks("/undo").await;
    assert!(found(&world, "quince").await.is_empty());
    ada.asks("/redo").await;
    ada.asks("/branch").await;
    for number in 0..14 {
        ada.asks(&format!("Pear{number} {}", "and so on ".repeat(200))).await;
    }
    ada.asks("/compress").await;
    assert_eq!(world.sessions().await.len(), 3);
    assert_eq!(found(&world, "pear13").await.len(), 1);
    let again = found(&world, "quince").await;
    assert_eq!((again.len(), &again[0]["id"]), (1, &original[0]["id"]));

    world.cli(&["sessions", "delete", original[0]["session_id"].as_str().unwrap(), "--yes"]).await.success();
    assert_eq!(found(&world, "quince").await.len(), 1, "the branch still has it");
    world.cli(&["sessions", "prune", "--older-than", "0", "--yes"]).await.success();
    let left = world.home.database().query_row("SELECT count(*) FROM search_index", [], |row| row.get(0));
    assert_eq!(left, Ok(0));
}

#[tokio::test]
async fn doctor_rebuilds_a_damaged_index() {
    let world = start().await;
    world.telegram.dm(ADA).asks("The quince is ripe").await;
    found(&world, "quince").await;

    for damage in ["UPDATE search_index_data SET block = x'ffffffffffffff'", "DELETE FROM search_index"] {
        world.home.database().execute_batch(damage).unwrap();
        world.cli(&["doctor"]).await.stdout.has("search index").has("doctor --fix");
        world.cli(&["doctor", "--fix"]).await.stdout.has("rebuilt").lacks("damaged");
        assert_eq!(found(&world, "quince").await.len(), 1);
    }
}

#[tokio::test]
async fn a_job_that_delivers_to_someone_else_reads_no_history() {
    let world = start().await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    tell(&ada, "My locker is number 4711").await;
    bob.asks("Hello").await;

    for (name, user, person, is_open) in [("Hers", ADA, &ada, true), ("His", BOB, &bob, false)] {
        let chat = format!("telegram:{}", user.id);
        world
            .cli(&["cron", "create", "every 1d", "Look", "--name", name, "--deliver", &chat])
            .await
            .success();
        world.model.will_call("session_search", json!({"query": "locker"}));
        world.cli(&["cron", "run", name]).await.success();
        person.hears("Noted.").await;
        let result = world.model.last_request().result();
        assert_eq!((result.contains("4711"), result.contains("closed")), (is_open, !is_open), "{result}");
    }
}

#[tokio::test]
async fn a_member_cannot_look_up_what_an_owners_tools_read_in_a_group() {
    let world = start().await;
    let (ada, bob) = (world.telegram.group(ADA), world.telegram.group(BOB));
    world.model.will_call("terminal", json!({"command": "echo locker 4711"}));
    tell(&ada, "@pbot check my diary").await;
    let hit = found(&world, "4711").await.remove(0);
    let result = async |person: &Person, arguments: &Value| {
        world.model.will_call("session_search", arguments.clone());
        person.asks("@pbot think back").await;
        world.model.last_request().result()
    };
    let ways = [
        json!({"query": "locker", "role_filter": "tool"}),
        json!({"session_id": hit["session_id"], "around_message_id": hit["id"]}),
    ];

    for arguments in ways.iter().chain([&json!({"query": "locker", "role_filter": ","})]) {
        result(&bob, arguments).await.lacks("4711");
    }
    for arguments in &ways {
        result(&ada, arguments).await.has("4711");
    }
}

#[tokio::test]
async fn a_search_does_not_wait_for_a_long_backlog_and_says_so() {
    let world = start().await;
    let ada = world.telegram.dm(ADA);
    tell(&ada, "The quince is ripe").await;
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
                INSERT INTO messages (session_id, role, text, created_at)
                SELECT (SELECT session_id FROM messages LIMIT 1), 'user', iif(i = 10000, 'medlar', 'x'), i FROM n";
    world.home.database().execute(fill, []).unwrap();
    let search = async |word: &str| {
        world.model.will_call("session_search", json!({"query": word}));
        ada.asks("Think back").await;
        world.model.last_request().result()
    };

    search("quince").await.has("still being built").has("ripe");
    let sql = "SELECT count(*) FROM search_index('medlar')";
    let indexed = || world.home.database().query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap();
    eventually("the rest to be indexed", async || (indexed() == 1).then_some(())).await;
    search("medlar").await.has("(match) medlar").lacks("still being built");
}
