//! `petasos import hermes`, from a home that Hermes 0.19 wrote.

mod again;
mod conversations;
mod scopes;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::harness::{Output, User, Words, World, model, telegram};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const ADA: User = User { id: 111_000_111, name: "Ada" };
const MARCH: &str = "20261225_055235_1ddf61c2";

/// An empty home, and a copy of the fixture in `~/.hermes`.
struct Move {
    world: World,
    hermes: PathBuf,
}

impl Move {
    async fn new() -> Self {
        let world = World::stopped().await;
        for name in ["config.yaml", ".env"] {
            fs::remove_file(world.home.path(name)).unwrap();
        }
        let (hermes, fixture) =
            (world.daemon.current_folder().join(".hermes"), Path::new(FIXTURES).join("hermes-home"));
        let this = Self { world, hermes };
        for (path, _) in tree(&fixture).iter().filter(|(path, _)| path.is_file()) {
            this.write(path.strip_prefix(&fixture).unwrap().to_str().unwrap(), fs::read(path).unwrap());
        }
        this
    }

    /// With the fakes in place of its servers, and nothing that depends on the date.
    async fn live() -> Self {
        let this = Self::new().await;
        this.replace("config.yaml", "http://127.0.0.1:18080/v1", &this.world.model.base_url());
        let polling = format!("{}\n      poll_timeout: 1", this.world.telegram.base_url());
        this.replace("config.yaml", "http://127.0.0.1:18081/bot", &polling);
        this.replace("config.yaml", "mock-large", model::NAME);
        this.replace("config.yaml", "mode: idle", "mode: none");
        this.replace("config.yaml", "  cwd: /home/user/garden\n", "");
        // As in every other world: a memory review would call the model beside the test's own turns.
        let quiet = "dashboard: {port: 0}\nstreaming: {enabled: false}\nmemory: {flush_min_turns: 0}";
        this.replace("config.yaml", "timezone:", &format!("{quiet}\ntimezone:"));
        this.replace(".env", "fake-llm-key-not-real", model::KEY);
        this.replace(".env", "7000000001:FAKE-telegram-token-not-real", telegram::TOKEN);
        this.write("cron/jobs.json", "[]");
        this
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.hermes.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        self.write(name, fs::read_to_string(self.hermes.join(name)).unwrap().has(old).replace(old, new));
    }

    fn database(&self) -> Connection {
        Connection::open(self.hermes.join("state.db")).unwrap()
    }

    /// Ada, and after her these.
    fn pair(&self, users: &[User]) {
        let entry = |(user, order): (&User, u32)| {
            (user.id.to_string(), json!({"user_name": user.name, "approved_at": order}))
        };
        let people: serde_json::Map<_, _> = [ADA].iter().chain(users).zip(1..).map(entry).collect();
        self.write("platforms/pairing/telegram-approved.json", json!(people).to_string());
    }

    async fn import(&self) -> Output {
        self.world.cli(&["import", "hermes"]).await
    }

    async fn jobs(&self) -> BTreeMap<String, Value> {
        let jobs = self.world.cli(&["cron", "list", "--all", "--json"]).await.list();
        jobs.into_iter().map(|job| (job["name"].as_str().unwrap().to_owned(), job)).collect()
    }

    fn mode(&self, name: &str) -> u32 {
        self.world.home.path(name).metadata().unwrap().mode() & 0o777
    }
}

fn say(database: &Connection, session: &str, role: &str, content: &str) {
    let sql = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, 1798178000)";
    database.execute(sql, [session, role, content]).unwrap();
}

/// Every path, with its size and its time of change.
fn tree(top: &Path) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let about = top.symlink_metadata().unwrap();
    let inside = top.read_dir().into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    inside.chain([(top.to_owned(), (about.len(), about.ctime(), about.ctime_nsec()))]).collect()
}

fn list(value: &Value) -> &Vec<Value> {
    value.as_array().unwrap()
}

#[tokio::test]
async fn a_recall_service_keeps_its_own_address_and_workspace() {
    let this = Move::new().await;
    let settings = r#"{"baseUrl": "http://127.0.0.1:9", "workspace": "garden"}"#;
    this.write("honcho.json", settings);

    this.import().await.success().has("recall services: 1").lacks("honcho.json");
    assert_eq!(fs::read_to_string(this.world.home.path("honcho.json")).unwrap(), settings);
    assert_eq!(this.mode("honcho.json"), 0o600);
}

#[tokio::test]
async fn the_report_names_a_provider_that_only_hermes_has() {
    let this = Move::new().await;
    this.write("config.yaml", "model: {provider: openai-codex, default: gpt-5}");

    this.world.cli(&["import", "hermes", "--dry-run"]).await.success().has("openai-codex is not supported");
}

#[tokio::test]
async fn the_fixture_imports_to_its_expected_values() {
    let this = Move::new().await;
    let (world, before) = (&this.world, tree(&this.hermes));
    let expected = fs::read_to_string(format!("{FIXTURES}/hermes-home.expected.json")).unwrap();
    let expected: Value = serde_json::from_str(&expected).unwrap();

    let report = this.import().await.success();
    report
        .has("Ada (telegram:111000111): owner")
        .has("the owner's alone")
        .has("messages: 29")
        .lacks("not-real");
    assert_eq!(tree(&this.hermes), before);

    let sessions = world.sessions().await;
    assert_eq!(json!(sessions.len()), expected["session_count"]);
    for wanted in list(&expected["sessions"]) {
        let session = sessions.iter().find(|session| session["id"] == wanted["id"]).unwrap();
        assert_eq!([&session["title"], &session["source"]], [&wanted["title"], &wanted["source"]]);
        assert!(wanted["session_key"].is_null() || wanted["session_key"] == session["session_key"]);
        assert_eq!(session["scope"], "owner");
        let (messages, mut by_role) = (list(&session["messages"]), BTreeMap::new());
        messages
            .iter()
            .for_each(|message| *by_role.entry(message["role"].as_str().unwrap()).or_insert(0) += 1);
        assert_eq!(json!(by_role), wanted["by_role"]);
        let calls = messages.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
        assert_eq!(json!(calls.map(|call| &call["name"]).collect::<Vec<_>>()), wanted["tool_calls"]);
        assert_eq!(messages.last().unwrap()["content"], wanted["last_reply"]);
        session["started_at"].as_str().unwrap().has("2026-12-25T05:5");
    }
    let route =
        |row: &rusqlite::Row| Ok(Value::from_iter([(row.get::<_, String>(0)?, row.get::<_, String>(1)?)]));
    assert_eq!(
        world.home.database().query_one("SELECT key, session_id FROM routes", [], route).unwrap(),
        expected["routing"]
    );

    for wanted in list(&expected["search"]) {
        let hits =
            world.cli(&["sessions", "search", wanted["term"].as_str().unwrap(), "--json"]).await.list();
        assert_eq!(
            json!(hits.iter().filter(|hit| hit["role"] != "tool").count()),
            wanted["user_and_assistant_hits"]
        );
    }

    let jobs = this.jobs().await;
    assert_eq!(jobs.len(), list(&expected["cron_jobs"]).len());
    for wanted in list(&expected["cron_jobs"]) {
        let mut job = jobs[wanted["name"].as_str().unwrap()].clone();
        job["schedule"].as_object_mut().unwrap().remove("display");
        job["origin_chat_id"] = job["origin"]["chat_id"].clone();
        wanted
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(field, value)| assert_eq!(&job[field], value, "{field} of {job}"));
    }
    assert_eq!(jobs["tank-level"]["next_run_at"], "2026-12-25T08:52:10+01:00");

    for (name, entries) in expected["memory"].as_object().unwrap() {
        assert_eq!(
            &json!(world.home.read(&format!("memories/{name}")).split("\n§\n").collect::<Vec<_>>()),
            entries
        );
    }
    for name in [
        "config.yaml",
        ".env",
        "SOUL.md",
        "scripts/tank.sh",
        "skills/garden/frost-check/references/limits.md",
    ] {
        assert_eq!(world.home.read(name), fs::read_to_string(this.hermes.join(name)).unwrap());
        assert_eq!(this.mode(name), 0o600, "{name}");
    }
    world.cli(&["pairing", "list"]).await.success().has("111000111").has("owner");
    world.cli(&["profile", "show"]).await.success().has("default").has("mock-large").has("telegram");
}

#[tokio::test]
async fn a_dry_run_tells_the_same_and_changes_nothing() {
    let this = Move::new().await;
    this.write("profiles/work/SOUL.md", "Be formal.");
    this.write("active_profile", "work\n");
    for _ in 0..2 {
        let homes = || [tree(&this.hermes), tree(&this.world.home.path(""))];
        let before = homes();
        let foretold = this.world.cli(&["import", "hermes", "--dry-run"]).await.success();
        assert_eq!(homes(), before);
        let foretold = foretold.replace("Would bring", "Brought");
        this.import().await.success().has(foretold.split("This was a dry run").next().unwrap());
    }
    assert_eq!(this.world.home.read("profiles/work/SOUL.md"), "Be formal.");
    this.world.cli(&["profile", "show"]).await.success().has("Profile: work");
    assert!(!this.world.home.path("profiles/work/scripts").exists());
}

#[tokio::test]
async fn keys_routes_skills_and_paths_come_and_the_rest_is_named() {
    let this = Move::new().await;
    let key = |token: &str| json!({"auth_type": "api_key", "access_token": token});
    let pool = json!({"openrouter": [key("first-key-0123"), key("second-key-0123")], "nous": [{"auth_type": "oauth", "access_token": "theirs"}]});
    this.write("auth.json", json!({"credential_pool": pool}).to_string());
    this.write("webhook_subscriptions.json", r#"{"frost": {"secret": "a-signing-secret", "prompt": "{a}"}}"#);
    this.write(
        "channel_directory.json",
        r#"{"platforms": {"telegram": [{"id": -42, "name": "Allotment", "type": "group"}]}}"#,
    );
    this.write("gateway.pid", json!({"pid": std::process::id()}).to_string());
    this.write("kanban/board.json", "{}");
    this.replace("config.yaml", "echo pong", "sh ~/.hermes/scripts/tank.sh ~/.hermes/cache/x");
    // Hermes's sum is the MD5 of each file's name and content.
    ["unused", "changed"].iter().for_each(|name| this.write(&format!("skills/{name}/SKILL.md"), "stock"));
    this.write("skills/changed/notes.md", "mine");
    this.write("skills/.bundled_manifest", "changed:0\nunused:dbe4fb22ebaca393da74bcb44fff4624\n");
    symlink("../../.env", this.hermes.join("skills/changed/keys")).unwrap();
    symlink("notes.md", this.hermes.join("skills/changed/alias.md")).unwrap();

    let report = this.import().await.success();
    report
        .has("Hermes seems to be running")
        .has("log-in to nous")
        .has("does not read: kanban")
        .has("1 of Hermes's own skills");
    report.has("skills/changed/keys").has("Line 31 of Hermes's config.yaml").lacks("key-0123");
    let home = &this.world.home;
    home.read(".env").has("OPENROUTER_API_KEY=first-key-0123").has("_POOL=second-key-0123").lacks("theirs");
    home.read("config.yaml").has(&format!("sh {} ~/.hermes/cache/x", home.path("scripts/tank.sh").display()));
    assert_eq!(home.read("skills/changed/alias.md"), "mine");
    assert!(!home.path("skills/changed/keys").exists() && !home.path("skills/unused").exists());
    assert_eq!(this.mode("webhook_subscriptions.json"), 0o600);
    this.world.cli(&["webhook", "list"]).await.success().has("frost");
    this.world.cli(&["send", "--list"]).await.success().has("Allotment");
}

#[tokio::test]
async fn what_is_damaged_is_named_and_the_rest_comes() {
    let this = Move::new().await;
    this.database().execute("UPDATE messages SET tool_calls = '[{' WHERE id = 2", []).unwrap();
    this.write("sessions/sessions.json", "{");
    this.write("memories/USER.md", b"\xff\xfe");
    this.replace("cron/jobs.json", "\"expr\": \"0 18 * * *\"", "\"expr\": \"0 18 * * * *\"");
    this.replace("cron/jobs.json", "3d056d42114d", "../..");
    this.replace("config.yaml", "max_turns: 40", "max_turns: many");

    let first = this.import().await;
    first.stdout.has("config.yaml:9: agent.max_turns").has("USER.md");
    first.exits(78).has("import again");
    assert!(this.world.home.path("scripts/tank.sh").exists());

    this.world.home.write("config.yaml", this.world.home.read("config.yaml").replace("many", "40"));
    let second = this.import().await;
    second
        .stdout
        .has("message 2 of the session")
        .has("sessions.json")
        .has("messages: 28")
        .has("that go on: 1");
    second.stdout.has("frost-watch: a crontab line has five").has("order-seeds: its id").has("jobs: 2");
    second.exits(1);

    this.write("state.db", "not a database, whatever its name says");
    this.import().await.stdout.has("not a database");
}

#[tokio::test]
async fn only_a_hermes_home_outside_ours_is_taken() {
    let mut this = Move::new().await;
    this.world.cli(&["import", "hermes", "missing"]).await.exits(2).has("cannot be read");
    this.world.cli(&["import", "hermes", ".hermes/scripts"]).await.exits(2).has("not a Hermes home");
    let before = tree(&this.hermes);
    this.world.daemon.env.insert("PETASOS_HOME", this.hermes.join("inner").into());
    this.import().await.exits(2).has("would be changed");
    assert_eq!(tree(&this.hermes), before);
}

#[tokio::test]
async fn setup_offers_the_import() {
    let this = Move::new().await;
    let mut terminal = this.world.daemon.in_terminal(&["setup"]);
    terminal.answers("Import it now?", "n").await;
    terminal.shows("Provider").await;
    terminal.interrupt();
    terminal.exits(1).await;
    assert!(!this.world.home.path("SOUL.md").exists());

    let mut terminal = this.world.daemon.in_terminal(&["setup"]);
    terminal.answers("Import it now?", "").await;
    terminal.shows("conversations: 5").await;
    terminal.exits(0).await;
}
