//! Each imported conversation goes on where it was, and for whom it was.

use serde_json::{Value, json};

use super::{ADA, MARCH, Move, list, say, tree};
use crate::harness::{BOB, Discord, Platform, Reply, Words};

/// A conversation that Hermes would go on with at the next message from `origin`.
pub(super) fn converse(this: &Move, id: &str, origin: Value, words: &str) {
    let (database, key) = (this.database(), format!("agent:main:{id}"));
    let sql = "INSERT INTO sessions (id, source, origin_json, started_at) VALUES (?, ?, ?, 1798178000)";
    database.execute(sql, [id, origin["platform"].as_str().unwrap(), &origin.to_string()]).unwrap();
    let entry = json!({"session_id": id, "origin": origin}).to_string();
    database.execute("INSERT INTO gateway_routing VALUES ('', ?, ?, 0)", [key, entry]).unwrap();
    say(&database, id, "user", words);
    say(&database, id, "assistant", "Noted.");
}

pub(super) fn origin(platform: &str, kind: &str, chat: impl ToString, user: i64) -> Value {
    json!({"platform": platform, "chat_type": kind, "chat_id": chat.to_string(), "user_id": user})
}

#[tokio::test]
async fn everybody_goes_on_in_their_own_conversation() {
    let mut this = Move::live().await;
    let telegram = this.world.telegram.clone();
    this.pair(&[BOB]);
    converse(&this, "bobs", origin("telegram", "dm", BOB.id, BOB.id), "My word is zanzibar");
    converse(
        &this,
        "group",
        origin("telegram", "group", telegram.group(BOB).place.chat, BOB.id),
        "We meet on Friday",
    );
    // While this stays open, what it writes is only in the log.
    let running = this.database();
    running.execute("UPDATE messages SET active = 0, compacted = 1 WHERE session_id = ?", [MARCH]).unwrap();
    say(&running, MARCH, "user", "[CONTEXT COMPACTION] They spoke of peas.");
    say(&running, MARCH, "assistant", "Go on.");
    say(
        &running,
        MARCH,
        "user",
        "\0json:[{\"type\": \"text\", \"text\": \"A persimmon\"}, {\"type\": \"image_url\"}]",
    );
    say(&running, MARCH, "assistant", "");
    let calls = r#"[{"id": "lost", "function": {"name": "terminal", "arguments": "{"}}]"#;
    running.execute("UPDATE messages SET tool_calls = ? WHERE id = last_insert_rowid()", [calls]).unwrap();
    say(&running, MARCH, "user", "A gooseberry");
    running.execute("UPDATE messages SET active = 0 WHERE id = last_insert_rowid()", []).unwrap();
    running
        .execute_batch(
            "UPDATE sessions SET end_reason = 'compression' WHERE id = 'bobs';
             INSERT INTO sessions (id, source, parent_session_id, started_at) VALUES ('child', 'telegram', 'bobs', 1798178001)",
        )
        .unwrap();
    say(&running, "child", "user", "[CONTEXT COMPACTION] Bob has a secret word.");
    say(&running, "child", "assistant", "Go on.");
    let before = tree(&this.hermes);

    this.import().await.success().has("Bob (telegram:7102): member");
    assert_eq!(tree(&this.hermes), before);
    this.world.connect().await;

    let asked = || this.world.model.last_request().body.to_string();
    telegram.dm(ADA).chats("And in April?").await;
    asked().has("spoke of peas").has("A persimmon").has("an image").has("allotment garden");
    asked().lacks("sow in March").lacks("gooseberry").lacks("secret word");
    telegram.dm(BOB).chats("What was it?").await;
    asked().has("secret word").lacks("zanzibar").lacks("peas").lacks("300 litres");
    telegram.group(BOB).asks("@pbot When?").await;
    asked().has("on Friday").lacks("secret word").lacks("300 litres");

    let sessions = this.world.sessions().await;
    let session = |id: &Value| sessions.iter().find(|session| session["id"] == *id).unwrap();
    let originals = session(&session(&json!(MARCH))["parent_session_id"]);
    assert!(list(&originals["messages"]).iter().all(|message| message["active"] == true));
    originals["messages"].to_string().has("sow in March");
    this.world.cli(&["sessions", "search", "zanzibar"]).await.success().has("bobs");
    this.import().await.exits(1).has("gateway");
}

#[tokio::test]
async fn the_next_summary_builds_on_one_that_hermes_wrote_as_a_reply() {
    let mut this = Move::live().await;
    let database = this.database();
    say(&database, MARCH, "user", "And peas?");
    say(&database, MARCH, "assistant", "[CONTEXT COMPACTION] They spoke of peas.");
    for _ in 0..8 {
        say(&database, MARCH, "user", &"Some more words. ".repeat(200));
        say(&database, MARCH, "assistant", "Noted.");
    }
    this.import().await.success();
    this.world.connect().await;
    this.world.model.otherwise(|_| Reply::say("Goal: a garden"));
    this.world.telegram.dm(ADA).asks("/compress").await.has("Compressed");
    this.world.model.last_request().has("<previous_summary>\\n[CONTEXT COMPACTION] They spoke of peas.");
}

#[tokio::test]
async fn keys_are_those_that_our_gateway_computes() {
    let this = Move::new().await;
    this.replace("config.yaml", "timezone:", "group_sessions_per_user: false\ntimezone:");
    let threaded = |mut origin: Value, thread: &str| {
        (origin["thread_id"], origin["parent_chat_id"]) = (thread.into(), "40".into());
        origin
    };
    let cases = [
        (origin("telegram", "group", -5, 9), "group:telegram:-5", "telegram:group:-5"),
        (threaded(origin("telegram", "group", -6, 9), "7"), "group:telegram:-6", "telegram:forum:-6:7"),
        (threaded(origin("telegram", "group", -6, 9), "1"), "group:telegram:-6", "telegram:forum:-6"),
        (threaded(origin("discord", "thread", 41, 9), "41"), "group:discord:40:41", "discord:thread:40:41"),
        (origin("slack", "dm", "G1", 9), "group:slack:G1", "slack:channel:G1"),
        (origin("slack", "dm", "D1", 9), "person:slack:9", "slack:dm:D1"),
        (origin("discord", "dm", 42, 9), "person:discord:9", "discord:dm:42"),
        (threaded(origin("slack", "group", "C1", 9), "1.5"), "group:slack:C1", "slack:channel:C1:1.5"),
        (origin("signal", "dm", "+49", 9), "person:signal:9", "signal:dm:+49"),
    ];
    for (origin, _, key) in &cases {
        converse(&this, key, origin.clone(), "Hello");
    }
    this.import().await.success().has("(discord:9): not admitted");
    for (_, scope, key) in cases {
        let sql = "SELECT scope || ' ' || key FROM routes WHERE session_id = ?";
        let route: String = this.world.home.database().query_one(sql, [key], |row| row.get(0)).unwrap();
        assert_eq!(route, format!("{scope} agent:main:{key}"));
    }
}

#[tokio::test]
async fn a_discord_thread_stays_apart_until_it_proves_public() {
    let mut this = Move::live().await;
    let discord = Discord::join(&mut this.world).await;
    let threads =
        [(discord.thread(BOB, 6001), 6001, "heron"), (discord.private_thread(BOB, 6002), 6002, "walrus")];
    let channel = discord.channel(BOB).place.chat;
    for (_, id, word) in &threads {
        let mut origin = origin("discord", "thread", id, BOB.id);
        (origin["thread_id"], origin["parent_chat_id"]) = (id.to_string().into(), channel.to_string().into());
        converse(&this, word, origin, word);
    }
    this.import().await.success();
    this.world.connect().await;
    for (thread, _, word) in &threads {
        thread.asks("And then?").await;
        this.world.model.last_request().has(word);
    }
    let other = discord.thread(BOB, 6003);
    other.asks("@pbot /resume walrus").await;
    other.asks("@pbot Hello").await;
    this.world.model.last_request().lacks("walrus");
    let sql = "SELECT group_concat(id) FROM sessions WHERE scope = ? AND id IN ('heron', 'walrus')";
    let shared: String = this
        .world
        .home
        .database()
        .query_one(sql, [format!("group:discord:{channel}")], |row| row.get(0))
        .unwrap();
    assert_eq!(shared, "heron");
}

#[tokio::test]
async fn forgetting_an_imported_owner_takes_their_conversations_and_nobody_elses() {
    let mut this = Move::live().await;
    converse(&this, "typed", json!({"platform": "cli"}), "At the keyboard");
    this.import().await.success();
    let account = format!("telegram:{}", ADA.id);
    let sql = "SELECT count(*) FROM chats WHERE account = ?";
    assert_eq!(this.world.home.database().query_one(sql, [&account], |row| row.get(0)), Ok(1));
    this.world.connect().await;
    let ada = this.world.telegram.dm(ADA);
    ada.asks("/resume typed").await;
    ada.chats("Go on").await;
    this.world.model.last_request().has("At the keyboard");
    this.world.cli(&["people", "forget", &account, "--yes"]).await.success();
    json!(this.world.sessions().await).to_string().has("At the keyboard").lacks("sow in March");
}
