//! Nothing comes into the wrong person's scope, since it would stay there.

use std::fs;

use serde_json::json;

use super::again::job;
use super::conversations::{converse, origin};
use super::{MARCH, Move, say};
use crate::harness::{BOB, Words};

impl Move {
    fn scope_of(&self, session: &str) -> String {
        let sql = "SELECT ifnull((SELECT scope FROM sessions WHERE id = ?), 'absent')";
        self.world.home.database().query_one(sql, [session], |row| row.get(0)).unwrap()
    }

    /// As Hermes records a job's run, a delegated task or one in the background.
    fn without_chat(&self, id: &str, source: &str, parent: Option<&str>) {
        let sql =
            "INSERT INTO sessions (id, source, parent_session_id, started_at) VALUES (?, ?, ?, 1798178000)";
        self.database().execute(sql, (id, source, parent)).unwrap();
        say(&self.database(), id, "user", "A task");
    }

    async fn with_bob() -> Self {
        let this = Self::new().await;
        this.pair(&[BOB]);
        converse(&this, "bobs", origin("telegram", "dm", BOB.id, BOB.id), "My word is zanzibar");
        this
    }

    fn give_bob_a_job(&self, name: &str) {
        let fields = json!({"origin": {"platform": "telegram", "chat_id": BOB.id, "user_id": BOB.id}});
        self.write("cron/jobs.json", json!([job(name, fields)]).to_string());
        self.write(&format!("cron/output/{name}/1.md"), "Done.");
        self.without_chat(&format!("cron_{name}_1"), "cron", None);
    }
}

#[tokio::test]
async fn private_conversations_wait_while_damage_hides_the_owner() {
    let list = "platforms/pairing/telegram-approved.json";
    for (name, damage) in [(list, &b"{"[..]), (list, &b"[1]"[..]), (".env", &b"\xff"[..])] {
        let this = Move::with_bob().await;
        this.write("platforms/pairing/discord-approved.json", r#"{"9": {"approved_at": 99}}"#);
        this.replace("config.yaml", "${ALMANAC_TOKEN}", "none");
        this.replace("config.yaml", "${MOCK_LLM_KEY}", "a-key-in-the-file");
        this.without_chat("task", "subagent", Some("bobs"));
        let whole = fs::read(this.hermes.join(name)).unwrap();
        this.write(name, damage);
        this.import().await.stdout.has("wait until an owner is known").has("pairing of discord:9");
        assert_eq!([MARCH, "bobs", "task"].map(|id| this.scope_of(id)), ["absent"; 3]);

        this.write(name, whole);
        this.import().await.success().has("Ada (telegram:111000111): owner").has("that go on: 2");
        let bobs = "person:telegram:7102";
        assert_eq!([MARCH, "bobs", "task"].map(|id| this.scope_of(id)), ["owner", bobs, bobs]);
        assert_eq!(this.jobs().await.len(), 4);
    }
}

#[tokio::test]
async fn a_home_without_an_owner_is_told_to_name_one() {
    let this = Move::new().await;
    this.write("platforms/pairing/telegram-approved.json", "{}");
    this.import().await.success().has("petasos people role PLATFORM:ID owner");
    this.world.cli(&["people", "role", "telegram:111000111", "owner"]).await.success();
    this.import().await.success();
    assert_eq!(this.scope_of(MARCH), "owner");
}

#[tokio::test]
async fn a_members_tasks_never_fall_to_the_owner() {
    let this = Move::with_bob().await;
    this.give_bob_a_job("stretch");
    this.without_chat("delegated", "subagent", Some("cron_stretch_1"));
    this.without_chat("bg_1", "telegram", None);
    this.without_chat("cron_gone_1", "cron", None);
    this.without_chat("terminal", "cli", None);
    this.import().await.success().has("who began");
    this.world.cli(&["sessions", "delete", "bobs", "--yes"]).await.success();
    this.without_chat("orphan", "subagent", Some("bobs"));
    this.import().await.success();

    let bobs = "person:telegram:7102";
    assert_eq!(
        ["delegated", "orphan", "bg_1", "cron_gone_1", "terminal"].map(|id| this.scope_of(id)),
        [bobs, bobs, "unclaimed", "unclaimed", "owner"]
    );
    this.world.cli(&["sessions", "search", "task"]).await.success().has("bg_1");
}

#[tokio::test]
async fn linked_accounts_share_what_comes_and_the_forgotten_stay_away() {
    let this = Move::with_bob().await;
    let world = &this.world;
    this.write("platforms/pairing/discord-approved.json", r#"{"9": {"approved_at": 99}}"#);
    this.import().await.success();
    world.cli(&["people", "link", "telegram:7102", "discord:9"]).await.success();
    converse(&this, "linked", origin("discord", "dm", 42, 9), "Hello");
    this.import().await.success();
    assert_eq!(this.scope_of("linked"), "person:telegram:7102");

    world.cli(&["people", "forget", "telegram:7102", "--yes"]).await.success();
    // A role in the settings outlives that.
    world.cli(&["config", "set", "access.roles", r#"{"telegram:7102": member}"#]).await.success();
    converse(&this, "later", origin("discord", "dm", 44, 9), "Hello again");
    this.without_chat("task", "subagent", Some("bobs"));
    this.give_bob_a_job("stretch");
    this.import().await.success().has("nothing new").lacks("Bob");
    let sessions = ["bobs", "linked", "later", "task", "cron_stretch_1"];
    assert_eq!(sessions.map(|id| this.scope_of(id)), ["absent"; 5]);

    // An owner's chat is theirs before they have written here.
    world.cli(&["people", "forget", "telegram:111000111", "--yes"]).await.success();
    assert_eq!(this.scope_of(MARCH), "absent");
}
